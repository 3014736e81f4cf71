//! The name server's side of the remoting protocol.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::RwLock;
use rocketmq_remoting::body::{BrokerData, BrokerMemberGroup, DataVersion, KvTable, Route};
use rocketmq_remoting::header::*;
use rocketmq_remoting::{
    Answered, Connection, Endpoints, Frame, Handler, Refusal, Reply, RequestCode, Responder,
    ResponseCode, Served,
};
use rocketmq_runtime::SideThreads;
use rocketmq_runtime::config::UpdateError;
use rocketmq_runtime::observe::{RequestTimes, Tracer};

use crate::NamesrvConfig;
use crate::kv::KvStore;
use crate::registration::Topics;
use crate::routes::{Registration, Routes, View};

/// The namespace of the keys that hold topics' queue orders.
const ORDERS: &str = "ORDER_TOPIC_CONFIG";
const ZONE_NAME: &str = "__ZONE_NAME";
const ZONE_MODE: &str = "__ZONE_MODE";
/// Bits of a topic's system flag.
const UNIT: i32 = 1;
const UNIT_SUBSCRIPTION: i32 = 2;
/// A shorter registration is applied within a millisecond.
const LONG_REGISTRATION_BYTES: usize = 32 << 10;

type Answer = Result<Reply, Refusal>;

/// What all connections share. Whoever holds both locks takes `config` first.
pub(crate) struct State {
    pub config: RwLock<NamesrvConfig>,
    pub routes: RwLock<Routes>,
    pub kv: KvStore,
    pub started: Instant,
    pub requests: RequestTimes,
    pub tracer: OnceLock<Tracer>,
    /// For the work that grows with the number of topics.
    pub side: SideThreads,
}

/// One connection, from a client, a tool or a broker.
pub(crate) struct Session {
    state: Arc<State>,
    reached: IpAddr,
    origin: Arc<Origin>,
}

/// Where registrations come from.
struct Origin {
    connection: u64,
    is_same_host: bool,
    /// From the first one until the connection ends.
    is_registering: AtomicBool,
}

impl Handler for Session {
    fn handle(&mut self, request: &Frame, responder: Responder<'_>) -> Answered {
        match request.request_code() {
            Some(code @ (RequestCode::PutKv | RequestCode::DeleteKv)) => {
                match self.change_kv(code, request) {
                    Ok(stored) => responder.later(stored),
                    Err(refusal) => responder.send(refusal),
                }
            }
            Some(RequestCode::RegisterBroker) => {
                let (origin, is_long) =
                    (self.origin.clone(), request.body.len() > LONG_REGISTRATION_BYTES);
                origin.is_registering.store(true, Relaxed);
                responder.later(
                    self.aside(is_long, request, move |state, it| state.register(it, &origin)),
                )
            }
            Some(
                code @ (RequestCode::GetAllTopics
                | RequestCode::GetTopicsByCluster
                | RequestCode::GetUnitTopics
                | RequestCode::GetUnitSubTopics
                | RequestCode::GetUnitSubNonUnitTopics),
            ) => {
                responder.later(self.aside(true, request, move |state, it| state.topics(code, it)))
            }
            Some(code) => responder.send(self.answer(code, request)),
            None => responder.send(Reply::not_supported(request)),
        }
    }

    fn served(&mut self, served: &Served) {
        self.state.record(served);
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.origin.is_registering.swap(false, Relaxed) {
            self.state.routes.write().disconnect(self.origin.connection);
        }
    }
}

impl Session {
    pub fn new(state: Arc<State>, connection: &Connection) -> Self {
        let Endpoints { local, peer } = connection.endpoints();
        let is_same_host = peer.ip().is_loopback() || peer.ip() == local.ip();
        let origin =
            Origin { connection: connection.id(), is_same_host, is_registering: false.into() };
        Self { state, reached: local.ip(), origin: origin.into() }
    }

    /// Runs `answer` on another thread if it `is_long`.
    fn aside<F: FnOnce(&State, &Frame) -> Answer + Send + 'static>(
        &self,
        is_long: bool,
        request: &Frame,
        answer: F,
    ) -> impl Future<Output = Answer> + use<F> {
        let (side, state, request) = (self.state.side.clone(), self.state.clone(), request.clone());
        async move { side.run_if(is_long, async move { answer(&state, &request) }).await }
    }

    fn answer(&self, code: RequestCode, request: &Frame) -> Answer {
        use RequestCode as Code;
        let routes = &self.state.routes;
        match code {
            Code::GetRoute => self.route(request),
            Code::GetClusterInfo => Ok(Reply::ok().json(&routes.read().clusters(self.reached))),
            Code::GetBrokerMemberGroup => self.members(request.header()?),

            Code::RegisterTopic => {
                let (GetRoute { topic }, Route { queues, .. }) =
                    (request.header()?, request.json()?);
                routes
                    .write()
                    .register_topic(required("topic", topic)?, queues)
                    .map_err(failure)?;
                Ok(Reply::ok())
            }
            Code::BrokerHeartbeat => self.hear(request).map(|_| Reply::ok()),
            Code::QueryDataVersion => {
                let known = self.hear(request)?;
                let reply = Reply::ok()
                    .header(&QueryDataVersionReply { changed: known != Some(request.json()?) });
                Ok(known.iter().fold(reply, Reply::json))
            }
            Code::UnregisterBroker => {
                let UnregisterBroker { broker_name, address, .. } = request.header()?;
                routes.write().unregister(broker_name, address);
                Ok(Reply::ok())
            }

            Code::DeleteTopicInNamesrv => {
                let DeleteTopicInNamesrv { topic, cluster } = request.header()?;
                routes.write().delete_topic(topic, cluster);
                Ok(Reply::ok())
            }
            Code::WipeWritePerm | Code::AddWritePerm => {
                let (WipeWritePerm { broker_name }, wipe) =
                    (request.header()?, code == Code::WipeWritePerm);
                let count =
                    routes.write().wipe_write(broker_name, wipe).try_into().unwrap_or(i32::MAX);
                let (wiped, added) = (wipe.then_some(count), (!wipe).then_some(count));
                Ok(Reply::ok().header(&WritePermReply { wiped, added }))
            }

            Code::GetSystemTopicsFromNamesrv => {
                Ok(Reply::ok().json(&routes.read().system_topics(self.reached)))
            }

            Code::GetKv => {
                let PutKv { namespace, key, .. } = request.header()?;
                let value = self.state.kv.get(namespace, key);
                let value =
                    value.ok_or_else(|| not_found(format!("no key {key:?} in {namespace:?}")))?;
                Ok(Reply::ok().header(&GetKvReply { value: &value }))
            }
            Code::GetKvList => {
                let PutKv { namespace, .. } = request.header()?;
                let table = self.state.kv.list(namespace);
                let table =
                    table.ok_or_else(|| not_found(format!("no namespace {namespace:?}")))?;
                Ok(Reply::ok().json(&KvTable { table }))
            }

            Code::GetNamesrvConfig => {
                Ok(Reply::ok().body(NamesrvConfig::SCHEMA.to_properties(&self.state.config.read())))
            }
            Code::UpdateNamesrvConfig => self.update_config(&request.body),
            _ => Ok(Reply::not_supported(request)),
        }
    }

    fn route(&self, request: &Frame) -> Answer {
        let GetRoute { topic } = request.header()?;
        let config = self.state.config.read();
        if config.wait_for_brokers && self.state.started.elapsed() < config.wait_seconds.seconds() {
            return Err(failure("the name server is still waiting for brokers to register"));
        }
        let is_zoned = request.fields.get(ZONE_MODE) == Some("true");
        let zone = request.fields.get(ZONE_NAME).filter(|zone| is_zoned && !zone.trim().is_empty());
        let view = View { reached: self.reached, zone, acting_masters: config.acting_masters };
        let Some(mut found) = self.state.routes.read().route(topic, view) else {
            return Err(Refusal::new(
                ResponseCode::TOPIC_NOT_EXIST,
                format!("no broker has the topic {topic:?}"),
            ));
        };
        if config.order_in_routes {
            found.route.order_topic_conf = self.state.kv.get(ORDERS, topic);
        }
        Ok(Reply::ok().json(&found))
    }

    fn members(
        &self,
        UnregisterBroker { cluster, broker_name, .. }: UnregisterBroker<'_>,
    ) -> Answer {
        let empty = || BrokerData {
            cluster: cluster.into(),
            broker_name: broker_name.into(),
            ..BrokerData::default()
        };
        let group =
            self.state.routes.read().broker(broker_name, self.reached).unwrap_or_else(empty);
        Ok(Reply::ok().json(&BrokerMemberGroup { group }))
    }

    fn hear(&self, request: &Frame) -> Result<Option<DataVersion>, Refusal> {
        let UnregisterBroker { broker_name, address, .. } = request.header()?;
        Ok(self.state.routes.write().hear(Instant::now(), broker_name, address))
    }

    fn change_kv(
        &self,
        code: RequestCode,
        request: &Frame,
    ) -> Result<impl Future<Output = Answer> + use<>, Refusal> {
        let PutKv { namespace, key, value } = request.header()?;
        let (namespace, key) =
            (required("namespace", namespace)?.to_owned(), required("key", key)?.to_owned());
        let value = (code == RequestCode::PutKv).then(|| value.to_owned());
        let state = self.state.clone();
        Ok(async move {
            let stored = tokio::task::spawn_blocking(move || state.kv.set(namespace, key, value));
            stored.await.map_err(failure)?.map_err(failure)?;
            Ok(Reply::ok())
        })
    }

    /// Applies all of the change or none of it, until the next restart.
    fn update_config(&self, properties: &[u8]) -> Answer {
        let mut config = self.state.config.write();
        let updated = NamesrvConfig::SCHEMA.update(
            config.clone(),
            properties,
            &NamesrvConfig::REMOTELY_SETTABLE,
        );
        *config = updated.map_err(|error| match error {
            UpdateError::NotAllowed { .. } => Refusal::new(ResponseCode::NO_PERMISSION, error),
            UpdateError::Invalid(_) => Refusal::new(ResponseCode::INVALID_PARAMETER, error),
        })?;
        tracing::info!("settings changed remotely: {}", String::from_utf8_lossy(properties).trim());
        Ok(Reply::ok())
    }
}

impl State {
    fn register(&self, request: &Frame, origin: &Origin) -> Answer {
        let mut broker: RegisterBroker<'_> = request.header()?;
        required("clusterName", broker.cluster)?;
        required("brokerName", broker.broker_name)?;
        // Go's client cuts the addresses out of a route at commas, without regard to quotes.
        if required("brokerAddr", broker.address)?.contains([',', '"', '\\', '{', '}']) {
            let rule = "`brokerAddr` must be HOST:PORT";
            return Err(Refusal::new(ResponseCode::INVALID_PARAMETER, rule));
        }
        let topics = Topics::decode(&broker, &request.body)?;
        let config = self.config.read();
        // Apache's broker registers a static topic alone when its mapping changes.
        broker.all_topics |= config.registrations_are_complete && topics.mappings.is_empty();
        broker.every_interface &= origin.is_same_host;

        let mut routes = self.routes.write();
        if !origin.is_registering.load(Relaxed) {
            return Err(failure("the connection has ended meanwhile"));
        }
        let zone = request.fields.get(ZONE_NAME);
        let registration = Registration { broker, zone, topics, connection: origin.connection };
        routes.register(Instant::now(), registration).map_err(failure)?;

        let (master_address, ha_address) =
            routes.master(broker.broker_name).filter(|_| broker.broker_id != 0).unzip();
        let reply = Reply::ok().header(&RegisterBrokerReply { master_address, ha_address });
        let orders = self.kv.list(ORDERS).filter(|_| config.order_to_brokers);
        Ok(orders.map(|table| KvTable { table }).iter().fold(reply, Reply::json))
    }

    fn topics(&self, code: RequestCode, request: &Frame) -> Answer {
        let (key, is_on) = match code {
            RequestCode::GetAllTopics => ("enableAllTopicList", self.config.read().list_all_topics),
            _ => ("enableTopicList", self.config.read().list_topics),
        };
        if !is_on {
            return Err(failure(format!("`{key}` is off")));
        }
        let by_cluster = (code == RequestCode::GetTopicsByCluster).then(|| request.header());
        let wanted = by_cluster.transpose()?.map(|GetTopicsByCluster { cluster }| cluster);
        let routes = self.routes.read();
        let names = routes.topics(|cluster, flag| match code {
            RequestCode::GetUnitTopics => flag & UNIT != 0,
            RequestCode::GetUnitSubTopics => flag & UNIT_SUBSCRIPTION != 0,
            RequestCode::GetUnitSubNonUnitTopics => {
                flag & (UNIT | UNIT_SUBSCRIPTION) == UNIT_SUBSCRIPTION
            }
            _ => wanted.is_none_or(|wanted| wanted == cluster),
        });
        // A `TopicList` would own its names, and copying them takes longer than writing them.
        Ok(Reply::ok().json(&BTreeMap::from([("topicList", names)])))
    }
}

fn required<'a>(field: &str, value: &'a str) -> Result<&'a str, Refusal> {
    let missing = || {
        Refusal::new(ResponseCode::INVALID_PARAMETER, format!("header field `{field}` is missing"))
    };
    (!value.is_empty()).then_some(value).ok_or_else(missing)
}

pub(crate) fn failure(problem: impl ToString) -> Refusal {
    Refusal::new(ResponseCode::SYSTEM_ERROR, problem)
}

fn not_found(what: String) -> Refusal {
    Refusal::new(ResponseCode::QUERY_NOT_FOUND, what)
}
