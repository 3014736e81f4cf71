//! Which brokers are alive, and which queues each holds.
//!
//! No socket or clock lives here. A broker's topics belong to its replica set and vanish with the
//! last member, so a route never names a broker that has no address.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use rocketmq_common::Permission;
use rocketmq_remoting::body::{BrokerData, ClusterInfo, DataVersion, QueueData, Route, TopicList};
use rocketmq_remoting::header::RegisterBroker;
use serde::Serialize;
use serde_json::Value;

use crate::registration::Topics;

const MASTER: u64 = 0;
const DEFAULT_SILENCE: Duration = Duration::from_secs(120);

const MAX_BROKERS: usize = 10_000;
/// Each topic counts once for each broker name that has it.
const MAX_ROUTES: usize = 10_000_000;
const MAX_NAME_BYTES: usize = 1024;

pub(crate) struct Routes {
    sets: BTreeMap<String, ReplicaSet>,
    max_brokers: usize,
    max_routes: usize,
}

impl Default for Routes {
    fn default() -> Self {
        Self { sets: BTreeMap::new(), max_brokers: MAX_BROKERS, max_routes: MAX_ROUTES }
    }
}

/// The brokers that share one name: a master and its replicas.
#[derive(Default)]
struct ReplicaSet {
    cluster: String,
    zone: Option<String>,
    may_act_as_master: bool,
    /// Set by an operator to steer producers away. It outlasts registrations.
    write_wiped: bool,
    members: BTreeMap<u64, Member>,
    topics: BTreeMap<String, QueueData>,
    mappings: BTreeMap<String, Value>,
}

struct Member {
    address: String,
    ha_address: String,
    /// It listens on every interface of this very host.
    is_wherever_we_are: bool,
    version: DataVersion,
    connection: u64,
    heard: Instant,
    allowed_silence: Duration,
}

/// A broker's registration, and how it arrived.
pub(crate) struct Registration<'a> {
    pub broker: RegisterBroker<'a>,
    pub zone: Option<&'a str>,
    pub topics: Topics,
    pub connection: u64,
}

/// What has registered under one broker name.
pub(crate) struct Census<'a> {
    pub cluster: &'a str,
    pub name: &'a str,
    pub members: usize,
    pub has_master: bool,
    pub topics: usize,
}

/// Why a registration changes nothing.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Rejected {
    #[error("a broker with newer state holds this name and id")]
    Superseded,
    #[error("the broker {0:?} must first register with all its topics")]
    Unknown(String),
    #[error("a name or an address has {0} bytes, and the limit is {MAX_NAME_BYTES}")]
    LongName(usize),
    #[error("the name server cannot hold more than {0} {1}")]
    Full(usize, &'static str),
}

/// What depends on who asks.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    /// The address at which the client reached us, and so can reach a broker on this host.
    pub reached: IpAddr,
    /// Leaves out the brokers of other zones, unless they have lost their master.
    pub zone: Option<&'a str>,
    /// Shows a willing replica in its lost master's place.
    pub acting_masters: bool,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct TopicRoute {
    #[serde(flatten)]
    pub route: Route,
    #[serde(rename = "topicQueueMappingByBroker", skip_serializing_if = "BTreeMap::is_empty")]
    pub mappings: BTreeMap<String, Value>,
}

impl Routes {
    pub fn register(
        &mut self,
        now: Instant,
        registration: Registration<'_>,
    ) -> Result<(), Rejected> {
        self.check_room(&registration)?;
        let Registration { broker, zone, topics, connection } = registration;
        let RegisterBroker { broker_name: name, broker_id: id, address, .. } = broker;
        match self.sets.get(name).and_then(|set| set.members.get(&id)) {
            // Apache's broker announces a single change in the same form as its whole table.
            None if topics.configs.len() == 1 && !broker.all_topics => {
                return Err(Rejected::Unknown(name.to_owned()));
            }
            None => tracing::info!(name, id, address, "a broker has joined"),
            Some(holder) if holder.address == address => {}
            Some(holder) if holder.version.state_version > topics.version.state_version => {
                return Err(Rejected::Superseded);
            }
            Some(holder) if holder.version.state_version < topics.version.state_version => {
                tracing::info!(name, id, address, was = holder.address, "a broker has taken over");
            }
            Some(holder) => tracing::warn!(
                name,
                id,
                address,
                was = holder.address,
                "two brokers claim one name and id"
            ),
        }

        let set = self.sets.entry(name.to_owned()).or_default();
        set.cluster = broker.cluster.to_owned();
        set.zone = zone.map(str::to_owned);
        set.may_act_as_master = broker.enable_acting_master == Some(true);
        // After a failover the same process returns under another id.
        set.members.retain(|_, member| member.address != address);
        let silence = broker.heartbeat_timeout_millis.and_then(|millis| millis.try_into().ok());
        let member = Member {
            address: address.to_owned(),
            ha_address: broker.ha_address.to_owned(),
            is_wherever_we_are: broker.every_interface,
            version: topics.version,
            connection,
            heard: now,
            allowed_silence: silence.map_or(DEFAULT_SILENCE, Duration::from_millis),
        };
        set.members.insert(id, member);

        // Only release 5 sends `enableActingMaster`, and only its replicas know the topics.
        let is_first = set.members.keys().next() == Some(&id);
        if id == MASTER || (is_first && broker.enable_acting_master.is_some()) {
            if broker.all_topics {
                set.topics.clear();
                set.mappings.clear();
            }
            set.topics.extend(
                topics
                    .configs
                    .into_iter()
                    .map(|(topic, config)| (topic, QueueData::of(name, &config))),
            );
            set.mappings.extend(topics.mappings);
        }
        Ok(())
    }

    fn check_room(
        &self,
        Registration { broker, zone, topics, .. }: &Registration<'_>,
    ) -> Result<(), Rejected> {
        let own = [broker.cluster, broker.broker_name, broker.address, broker.ha_address];
        let named = topics.configs.keys().chain(topics.mappings.keys()).map(String::as_str);
        check_names(named.chain(own).chain(*zone))?;

        let set = self.sets.get(broker.broker_name);
        let is_known = set.is_some_and(|set| set.members.contains_key(&broker.broker_id));
        if !is_known && self.census().map(|it| it.members).sum::<usize>() >= self.max_brokers {
            return Err(Rejected::Full(self.max_brokers, "brokers"));
        }
        let (configs, mappings) = (&topics.configs, &topics.mappings);
        self.check_growth(match set {
            None => configs.len() + mappings.len(),
            Some(set) if broker.all_topics => {
                (configs.len() + mappings.len()).saturating_sub(set.routes())
            }
            Some(set) => {
                configs.keys().filter(|topic| !set.topics.contains_key(*topic)).count()
                    + mappings.keys().filter(|topic| !set.mappings.contains_key(*topic)).count()
            }
        })
    }

    fn check_growth(&self, more: usize) -> Result<(), Rejected> {
        let routes = || self.sets.values().map(ReplicaSet::routes).sum::<usize>();
        match more > 0 && routes() + more > self.max_routes {
            true => Err(Rejected::Full(self.max_routes, "routes")),
            false => Ok(()),
        }
    }

    pub fn register_topic(&mut self, topic: &str, queues: Vec<QueueData>) -> Result<(), Rejected> {
        if let Some(stray) =
            queues.iter().find(|queues| !self.sets.contains_key(&queues.broker_name))
        {
            return Err(Rejected::Unknown(stray.broker_name.clone()));
        }
        check_names([topic])?;
        let is_new = |it: &&QueueData| !self.sets[&it.broker_name].topics.contains_key(topic);
        self.check_growth(queues.iter().filter(is_new).count())?;
        for queues in queues {
            self.sets.entry(queues.broker_name.clone()).and_modify(|set| {
                set.topics.insert(topic.to_owned(), queues);
            });
        }
        Ok(())
    }

    pub fn delete_topic(&mut self, topic: &str, cluster: Option<&str>) {
        for set in self
            .sets
            .values_mut()
            .filter(|set| cluster.is_none_or(|cluster| cluster == set.cluster))
        {
            set.topics.remove(topic);
            set.mappings.remove(topic);
        }
    }

    /// Notes a sign of life, and returns the version of the topics that this broker registered.
    pub fn hear(&mut self, now: Instant, name: &str, address: &str) -> Option<DataVersion> {
        let member = self
            .sets
            .get_mut(name)?
            .members
            .values_mut()
            .find(|member| member.address == address)?;
        member.heard = now;
        Some(member.version)
    }

    pub fn unregister(&mut self, name: &str, address: &str) {
        self.remove("it unregistered", |set, member| set == name && member.address == address);
    }

    pub fn disconnect(&mut self, connection: u64) {
        self.remove("its connection closed", |_, member| member.connection == connection);
    }

    pub fn expire(&mut self, now: Instant) {
        self.remove("it fell silent", |_, member| {
            now.duration_since(member.heard) > member.allowed_silence
        });
    }

    fn remove(&mut self, why: &str, is_gone: impl Fn(&str, &Member) -> bool) {
        self.sets.retain(|name, set| {
            for (id, member) in set.members.extract_if(.., |_, member| is_gone(name, member)) {
                tracing::info!(name, id, address = member.address, "a broker has left: {why}");
            }
            !set.members.is_empty()
        });
    }

    /// Hides the queues of `name` from producers, or shows them again. Returns how many topics it has.
    pub fn wipe_write(&mut self, name: &str, wiped: bool) -> usize {
        self.sets.get_mut(name).map_or(0, |set| {
            set.write_wiped = wiped;
            set.topics.len()
        })
    }

    pub fn route(&self, topic: &str, view: View<'_>) -> Option<TopicRoute> {
        let mut found: Option<TopicRoute> = None;
        for (name, set) in &self.sets {
            let Some(queues) = set.topics.get(topic) else { continue };
            let TopicRoute { route, mappings } = found.get_or_insert_default();
            let has_master = set.members.contains_key(&MASTER);
            let is_in =
                |zone: &str| set.zone.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(zone));
            if has_master && !view.zone.is_none_or(is_in) {
                continue;
            }
            let (mut broker, mut queues) = (set.describe(name, view.reached), queues.clone());
            let is_acting = !has_master && set.may_act_as_master;
            if set.write_wiped || is_acting {
                queues.permission.0 &= !Permission::WRITE.0;
            }
            // Replicas learn of each other through this topic's route, so it must tell the truth.
            if is_acting && view.acting_masters && !topic.starts_with("rmq_sys_SYNC_BROKER_MEMBER_")
            {
                let first = broker.addresses.pop_first();
                broker.addresses.extend(first.map(|(_, address)| (MASTER, address)));
            }
            route.brokers.push(broker);
            route.queues.push(queues);
            mappings.extend(set.mappings.get(topic).map(|mapping| (name.clone(), mapping.clone())));
        }
        found
    }

    pub fn broker(&self, name: &str, reached: IpAddr) -> Option<BrokerData> {
        self.sets.get(name).map(|set| set.describe(name, reached))
    }

    /// The addresses at which the master of `name` serves clients and replicas.
    pub fn master(&self, name: &str) -> Option<(&str, &str)> {
        let master = self.sets.get(name)?.members.get(&MASTER)?;
        Some((&master.address, &master.ha_address))
    }

    pub fn census(&self) -> impl Iterator<Item = Census<'_>> {
        self.sets.iter().map(|(name, set)| Census {
            cluster: &set.cluster,
            name,
            members: set.members.len(),
            has_master: set.members.contains_key(&MASTER),
            topics: set.topics.len(),
        })
    }

    pub fn clusters(&self, reached: IpAddr) -> ClusterInfo {
        let mut info = ClusterInfo::default();
        for (name, set) in &self.sets {
            info.clusters.entry(set.cluster.clone()).or_default().insert(name.clone());
            info.brokers.insert(name.clone(), set.describe(name, reached));
        }
        info
    }

    /// The topics for whose cluster and system flag `is_wanted` holds, in order.
    pub fn topics(&self, is_wanted: impl Fn(&str, i32) -> bool) -> Vec<&str> {
        let mut topics = Vec::new();
        for set in self.sets.values() {
            let wanted =
                set.topics.iter().filter(|(_, queues)| is_wanted(&set.cluster, queues.sys_flag));
            topics.extend(wanted.map(|(topic, _)| topic.as_str()));
        }
        // Each set's are in order already, so this only merges them.
        if self.sets.len() > 1 {
            topics.sort();
            topics.dedup();
        }
        topics
    }

    /// The topics that are named after clusters and brokers, and a broker to ask for the rest.
    pub fn system_topics(&self, reached: IpAddr) -> TopicList {
        let any_member = self.sets.values().flat_map(|set| set.members.values()).next();
        TopicList {
            topics: self
                .sets
                .iter()
                .flat_map(|(name, set)| [name.clone(), set.cluster.clone()])
                .collect(),
            broker_address: any_member.map(|member| member.address_for(reached)),
        }
    }
}

fn check_names<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<(), Rejected> {
    let long = names.into_iter().find(|name| name.len() > MAX_NAME_BYTES);
    long.map_or(Ok(()), |name| Err(Rejected::LongName(name.len())))
}

impl ReplicaSet {
    fn routes(&self) -> usize {
        self.topics.len() + self.mappings.len()
    }

    fn describe(&self, name: &str, reached: IpAddr) -> BrokerData {
        BrokerData {
            cluster: self.cluster.clone(),
            broker_name: name.to_owned(),
            addresses: self
                .members
                .iter()
                .map(|(&id, member)| (id, member.address_for(reached)))
                .collect(),
            zone: self.zone.clone(),
            enable_acting_master: self.may_act_as_master,
        }
    }
}

impl Member {
    fn address_for(&self, reached: IpAddr) -> String {
        match self.address.parse::<SocketAddr>() {
            Ok(own) if self.is_wherever_we_are => SocketAddr::new(reached, own.port()).to_string(),
            _ => self.address.clone(),
        }
    }
}

#[cfg(test)]
mod tests;
