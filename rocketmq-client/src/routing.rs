//! What the name servers have said: routes and the addresses of brokers.
//!
//! Only the first use of a topic waits for a name server. After that an old route is used while a
//! new one is fetched, so messages keep flowing when every name server is down.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use rocketmq_remoting::body::{BrokerData, ClusterInfo};
use rocketmq_remoting::header::GetRoute;
use rocketmq_remoting::{Frame, Request, RequestCode, ResponseCode};
use tokio::time::Instant;

use crate::{Client, Error, Result, Route};

/// How long producers prefer other brokers to one that failed.
const SHUN_FOR: Duration = Duration::from_secs(10);

/// The least time between two searches for one broker's new master.
const SEARCH_PAUSE: Duration = Duration::from_millis(250);

pub(crate) struct Routing {
    pub name_servers: Vec<String>,
    /// The name server that answered last.
    preferred: AtomicUsize,
    lifetime: Duration,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// Each with the time at which it was last asked for.
    routes: HashMap<String, (Arc<Route>, Instant)>,
    masters: HashMap<String, Arc<str>>,
    /// When each suspect broker last failed.
    failures: HashMap<String, Instant>,
}

impl Routing {
    pub fn new(list: &str, lifetime: Duration) -> Result<Self> {
        let addresses = list.split([';', ',']).map(str::trim).filter(|each| !each.is_empty());
        let name_servers: Vec<String> = addresses.map(str::to_owned).collect();
        let has_port = |address: &str| {
            let parts = address.rsplit_once(':');
            parts.is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok())
        };
        if name_servers.is_empty() || !name_servers.iter().all(|address| has_port(address)) {
            let problem = format!("{list:?} is not a list of name servers, such as 127.0.0.1:9876");
            return Err(Error::Invalid(problem));
        }
        let preferred = fastrand::usize(..name_servers.len()).into();
        Ok(Self { name_servers, preferred, lifetime, known: Mutex::default() })
    }

    /// The next queue of `route` for a message that may go anywhere.
    pub fn queue_in_turn<'a>(&self, route: &'a Route, turn: u64) -> Option<(&'a str, u32)> {
        let mut known = self.known.lock();
        known.failures.retain(|_, failed| failed.elapsed() < SHUN_FOR);
        route.queue_in_turn(turn, |broker| known.failures.contains_key(broker))
    }

    /// Makes the next use of `topic` ask a name server.
    pub fn forget(&self, topic: &str) {
        self.known.lock().routes.remove(topic);
    }

    fn learn<'a>(&self, brokers: impl IntoIterator<Item = &'a BrokerData>) {
        let mut known = self.known.lock();
        for broker in brokers {
            match broker.master() {
                Some(master) => known.masters.insert(broker.broker_name.clone(), master.into()),
                None => known.masters.remove(&broker.broker_name),
            };
        }
    }
}

impl Client {
    /// A topic's route, from the cache if it is there.
    pub async fn route(&self, topic: &str) -> Result<Arc<Route>> {
        let routing = &self.0.routing;
        let cached = routing.known.lock().routes.get_mut(topic).map(|(route, asked)| {
            let is_old = asked.elapsed() >= routing.lifetime;
            if is_old {
                *asked = Instant::now();
            }
            (route.clone(), is_old)
        });
        let Some((route, is_old)) = cached else { return self.look_up(topic).await };
        if is_old {
            self.refresh(vec![topic.to_owned()]);
        }
        Ok(route)
    }

    /// A topic's route as the name servers have it now.
    pub async fn fetch_route(&self, topic: &str) -> Result<Arc<Route>> {
        let route = self.look_up(topic).await;
        if let Err(Error::TopicNotFound(_)) = route {
            self.0.routing.forget(topic);
        }
        route
    }

    /// Every cluster and broker that a name server knows now.
    pub async fn cluster_info(&self) -> Result<ClusterInfo> {
        let reply = self.call_name_server(&RequestCode::GetClusterInfo, &[]).await?;
        let info: ClusterInfo = reply.success()?.json()?;
        self.0.routing.learn(info.brokers.values());
        Ok(info)
    }

    /// The address of the named broker's master.
    pub async fn broker_address(&self, broker: &str) -> Result<Arc<str>> {
        let known = || self.0.routing.known.lock().masters.get(broker).cloned();
        if let Some(address) = known() {
            return Ok(address);
        }
        self.cluster_info().await?;
        known().ok_or_else(|| Error::NoBroker(broker.to_owned()))
    }

    /// Sends any request to the name servers in turn, and returns the first reply.
    ///
    /// "No such topic" counts only if no other knows better: a name server that has just started
    /// knows nothing yet.
    pub async fn call_name_server(&self, request: &impl Request, body: &[u8]) -> Result<Frame> {
        let Routing { name_servers, preferred, .. } = &self.0.routing;
        let first = preferred.load(Relaxed);
        let mut best = None;
        for index in (first..name_servers.len()).chain(0..first) {
            let reply = self.call(&name_servers[index], request, body, self.timeout()).await;
            let is_final = reply.as_ref().is_ok_and(|reply| {
                !matches!(
                    reply.status(),
                    ResponseCode::TOPIC_NOT_EXIST
                        | ResponseCode::SYSTEM_ERROR
                        | ResponseCode::SYSTEM_BUSY
                        | ResponseCode::GO_AWAY
                )
            });
            if is_final {
                preferred.store(index, Relaxed);
                return reply;
            }
            if !matches!(best, Some(Ok(_))) {
                best = Some(reply);
            }
        }
        best.expect("a client has at least one name server")
    }

    /// Notes that a broker failed, and looks for its new master in the background.
    pub(crate) fn suspect(&self, broker: &str) {
        let mut known = self.0.routing.known.lock();
        if known.failures.get(broker).is_some_and(|failed| failed.elapsed() < SEARCH_PAUSE) {
            return;
        }
        known.failures.insert(broker.to_owned(), Instant::now());
        let topics: Vec<String> = (known.routes.iter())
            .filter(|(_, (route, _))| route.brokers().any(|each| each == broker))
            .map(|(topic, _)| topic.clone())
            .collect();
        if topics.is_empty() {
            known.masters.remove(broker);
        }
        self.refresh(topics);
    }

    fn refresh(&self, topics: Vec<String>) {
        let client = self.clone();
        tokio::spawn(async move {
            for topic in topics {
                if let Err(error) = client.look_up(&topic).await {
                    tracing::debug!(topic, %error, "keeping an old route");
                }
            }
        });
    }

    pub(crate) async fn look_up(&self, topic: &str) -> Result<Arc<Route>> {
        let reply = self.call_name_server(&GetRoute { topic }, &[]).await?;
        if reply.status() == ResponseCode::TOPIC_NOT_EXIST {
            return Err(Error::TopicNotFound(topic.to_owned()));
        }
        let route = Arc::new(Route::new(topic, reply.success()?.json()?));
        let routing = &self.0.routing;
        routing.learn(&route.data().brokers);
        routing.known.lock().routes.insert(topic.to_owned(), (route.clone(), Instant::now()));
        Ok(route)
    }
}
