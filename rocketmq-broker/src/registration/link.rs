//! The conversation with one name server.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use rocketmq_common::{Permission, TopicConfig};
use rocketmq_remoting::body::{self, DataVersion, QueueData, Registration, Route, TopicTable};
use rocketmq_remoting::header::{GetRoute, RegisterBroker, RegisterBrokerReply, UnregisterBroker};
use rocketmq_remoting::{
    Connection, Connector, Frame, NoRequests, Options, Pool, Request, RequestCode,
};
use rocketmq_runtime::{BoxError, SideThreads};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::Standing;
use crate::Broker;
use crate::config::Advertised;
use crate::replication::{Duty, Node};

/// A replica learns of its master, or of its moving, only in the answer to a registration.
const MASTER_SEARCH_PERIOD: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// A name server also forgets a broker whose connection closes, so this need not succeed.
const FAREWELL_TIMEOUT: Duration = Duration::from_millis(200);
/// So many fit in a frame even with the longest names.
const TOPICS_PER_REQUEST: usize = 20_000;
/// Fewer topics are listed and encoded within a millisecond.
const MANY_TOPICS: usize = 500;

pub(super) struct Link {
    pub duty: watch::Receiver<Duty>,
    /// The HA port, and the host to give for it if that is not the one for clients.
    pub ha: Option<(u16, Option<Advertised>)>,
    /// A replica that must be told where its master's HA port is.
    pub node: Option<Node>,
    pub name_server: String,
    pub connector: Arc<dyn Connector>,
    pub advertise: Option<Advertised>,
    pub bound: SocketAddr,
    pub period: Duration,
    pub timeout: Duration,
    pub standing: watch::Sender<Standing>,
}

impl Link {
    /// Stays registered until `stopping` is cancelled, and then unregisters.
    pub async fn run(self, stopping: CancellationToken) {
        let pool = Pool::new(self.connector.clone(), Options::default(), |_| NoRequests);
        stopping.run_until_cancelled(self.stay_registered(&pool)).await;
        let last =
            self.standing.send_replace(Standing::Unreachable("the broker is stopping".into()));
        let farewell = async {
            if let Standing::Told { connection, .. } = last {
                let duty = self.duty.borrow().clone();
                let _ = Session::new(&self, connection, duty).unregister().await;
            }
            pool.close().await;
        };
        let _ = timeout(FAREWELL_TIMEOUT, farewell).await;
    }

    /// Registers anew whenever a failover changes the broker or its id.
    async fn follow_duty(&self, connection: &Connection) -> Result<Infallible, BoxError> {
        let mut duties = self.duty.clone();
        loop {
            let duty = duties.borrow_and_update().clone();
            let session = Session::new(self, connection.clone(), duty.clone());
            let is_other = |new: &Duty| new.listing != duty.listing || !new.broker.is(&duty.broker);
            tokio::select! {
                biased;
                true = async { duties.wait_for(is_other).await.is_ok() } => {}
                failed = session.keep_told() => return failed,
            }
        }
    }

    async fn stay_registered(&self, pool: &Pool) {
        loop {
            let error = match timeout(self.timeout, pool.get(&self.name_server)).await {
                Ok(Ok(connection)) => {
                    let Err(error) = self.follow_duty(&connection).await;
                    connection.close();
                    format!("{}: {error}", self.name_server)
                }
                Ok(Err(error)) => error.to_string(),
                Err(_) => format!("{}: no connection within {:?}", self.name_server, self.timeout),
            };
            // Start-up reports a failed first attempt itself, unless it can go on without.
            let before = self.standing.send_replace(Standing::Unreachable(error.clone()));
            sleep(RETRY_PAUSE).await;
            if !matches!(before, Standing::Unreachable(_)) {
                tracing::warn!("not registered, and trying again: {error}");
            }
        }
    }
}

/// One connection to the name server.
struct Session<'a> {
    link: &'a Link,
    connection: Connection,
    broker: Broker,
    /// The id and the epoch, unless the broker has no role to register.
    listing: Option<(u64, u64)>,
    cluster: String,
    broker_name: String,
    address: String,
    ha_address: String,
    /// The broker listens on every interface and the operator has named none of them.
    every_interface: bool,
    opened: u64,
}

impl<'a> Session<'a> {
    fn new(link: &'a Link, connection: Connection, Duty { broker, listing, .. }: Duty) -> Self {
        let Link { advertise, bound, .. } = link;
        let every_interface = advertise.is_none() && bound.ip().is_unspecified();
        let host = match connection.endpoints().local.ip() {
            _ if !every_interface => bound.ip(),
            towards_name_server if towards_name_server.is_loopback() && bound.is_ipv4() => {
                Ipv4Addr::LOCALHOST.into()
            }
            towards_name_server => towards_name_server,
        };
        let own = || SocketAddr::new(host, bound.port()).to_string();
        let address =
            advertise.as_ref().map_or_else(own, |advertised| advertised.with_port(bound.port()));
        // The field is required even of a broker that has no such port.
        let ha_address = link.ha.as_ref().map_or(address.clone(), |ha| ha_address(&address, ha));
        let opened = broker.clock().now().0;
        let settings = broker.settings().clone();
        let (cluster, broker_name) = (settings.cluster_name, settings.broker_name);
        Self {
            link,
            connection,
            broker,
            listing,
            cluster,
            broker_name,
            address,
            ha_address,
            every_interface,
            opened,
        }
    }

    async fn keep_told(&self) -> Result<Infallible, BoxError> {
        if self.listing.is_none() {
            let connection = self.connection.clone();
            self.link.standing.send_replace(Standing::Told { version: u64::MAX, connection });
            self.connection.closed().await;
            return Err("it closed the connection".into());
        }
        let mut changes = self.broker.watch_topics();
        let mut told = self.register_all().await?;
        self.greet();
        let mut renewal = Instant::now() + self.period();
        loop {
            self.link.standing.send_replace(Standing::Told {
                version: told,
                connection: self.connection.clone(),
            });
            tokio::select! {
                biased;
                () = self.connection.closed() => return Err("it closed the connection".into()),
                () = sleep_until(renewal) => {
                    told = self.register_all().await?;
                    renewal = Instant::now() + self.period();
                }
                Ok(()) = changes.changed() => told = self.register_changes(told).await?,
            }
        }
    }

    fn period(&self) -> Duration {
        let period = self.link.period;
        if self.link.node.is_some() { period.min(MASTER_SEARCH_PERIOD) } else { period }
    }

    fn greet(&self) {
        let (name_server, address) = (&self.link.name_server, &self.address);
        if self.link.bound.ip().is_loopback()
            && !self.connection.endpoints().peer.ip().is_loopback()
        {
            tracing::warn!(
                name_server,
                address,
                "registered, but listening on loopback alone: set `brokerIP1` or `bindAddress`"
            );
        } else {
            tracing::info!(name_server, address, "registered");
        }
    }

    /// Returns the version of the topics that the name server now has.
    async fn register_all(&self) -> Result<u64, BoxError> {
        let version = *self.broker.watch_topics().borrow();
        let (broker_id, epoch) = self.listing.unwrap_or_default();
        // Only a master defines queues. A replica sends one part, with none.
        let (side, broker) = (SideThreads::new(1), self.broker.clone());
        let is_long = broker_id == 0 && broker.status().topics > MANY_TOPICS;
        let list = async move { if broker_id == 0 { broker.topics() } else { Vec::new() } };
        let topics = side.run_if(is_long, list).await;
        let parts = topics.chunks(TOPICS_PER_REQUEST).chain(topics.is_empty().then_some(&[][..]));
        for (number, part) in (0..).zip(parts) {
            // Apache's name server takes changes only under a version that it has not just seen.
            let counter = (version as i64 * 64 + number) & i64::from(i32::MAX);
            let version =
                DataVersion { state_version: epoch as i64, timestamp: self.opened as i64, counter };
            let (broker, own) = (self.broker.clone(), part.to_vec());
            let encode = async move {
                let routed =
                    own.iter().map(|topic| (topic.name.clone(), as_routed(&broker, topic)));
                let mappings = own.iter().flat_map(|topic| &topic.mapping);
                let mappings = mappings.map(|it| (it.topic.clone(), it.as_routed())).collect();
                let topics = TopicTable { topics: routed.collect(), version, mappings };
                body::encode(&Registration { topics, ..Default::default() })
            };
            let body = side.run_if(is_long, encode).await;
            let header = RegisterBroker {
                cluster: &self.cluster,
                broker_name: &self.broker_name,
                address: &self.address,
                broker_id,
                ha_address: &self.ha_address,
                enable_acting_master: Some(false),
                body_crc: RegisterBroker::checksum(&body),
                all_topics: broker_id == 0 && part.len() == topics.len(),
                every_interface: self.every_interface,
                ..RegisterBroker::default()
            };
            let reply = self.call(&header, &body).await?;
            let master = reply.header::<RegisterBrokerReply>()?.ha_address;
            self.link.node.iter().zip(master).for_each(|(node, master)| node.follow(master));
        }
        Ok(version)
    }

    /// Sends only what is new since `told`, so that making a topic costs the same however many
    /// there are. Returns the version that the name server now has.
    async fn register_changes(&self, told: u64) -> Result<u64, BoxError> {
        // Only a whole registration carries the mappings of static topics.
        let changes = self.broker.topics_since(told);
        let changes = changes.filter(|(_, topics)| topics.iter().all(|it| it.mapping.is_none()));
        let Some((version, topics)) = changes else {
            return self.register_all().await;
        };
        for topic in topics {
            let route = Route {
                queues: vec![QueueData::of(&self.broker_name, &as_routed(&self.broker, &topic))],
                ..Route::default()
            };
            let header = GetRoute { topic: &topic.name };
            // Release 4 lacks this request, and any name server refuses it once it has forgotten us.
            if self
                .call(&header.with_code(RequestCode::RegisterTopic), &body::encode(&route))
                .await
                .is_err()
            {
                return self.register_all().await;
            }
        }
        Ok(version)
    }

    async fn unregister(&self) -> Result<(), BoxError> {
        let Self { cluster, broker_name, address, .. } = self;
        let (broker_id, _) = self.listing.unwrap_or_default();
        self.call(&UnregisterBroker { cluster, broker_name, broker_id, address }, &[])
            .await
            .map(drop)
    }

    async fn call(&self, request: &impl Request, body: &[u8]) -> Result<Frame, BoxError> {
        Ok(self.connection.call(request, body, self.link.timeout).await?.success()?)
    }
}

/// `topic` without what routes do not carry, and allowing no more than `broker` does.
fn as_routed(broker: &Broker, topic: &TopicConfig) -> TopicConfig {
    let allowed = broker.settings().permission.0 | Permission::INHERIT.0;
    let permission = Permission(topic.permission.0 & allowed);
    TopicConfig {
        name: topic.name.clone(),
        permission,
        attributes: Default::default(),
        mapping: None,
        ..*topic
    }
}

/// The address of the HA port of the broker that clients reach at `address`.
pub(crate) fn ha_address(address: &str, (port, host): &(u16, Option<Advertised>)) -> String {
    let beside =
        || format!("{}:{port}", address.rsplit_once(':').map_or(address, |(host, _)| host));
    host.as_ref().map_or_else(beside, |host| host.with_port(*port))
}
