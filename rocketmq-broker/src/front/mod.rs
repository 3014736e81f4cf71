//! The remoting front: it decodes requests, calls the [`Broker`] and encodes what that answers.
//!
//! Every request passes through one exhaustive table, in `dispatch`. No messaging rule lives here,
//! only what the protocol and its clients need: codes, defaults, quirks and push-back.

mod ack;
mod admin;
mod codes;
mod dispatch;
mod link;
mod lite;
mod logical;
mod lookup;
mod members;
mod metrics;
mod offsets;
mod pop;
mod pull;
mod records;
mod reply;
mod roles;
mod send;
mod verdicts;

use std::borrow::Cow;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use admin::LogControl;
use admin::{Pages, Statistics};
use rocketmq_common::{GroupConfig, MessageQueue, Timestamp, TopicConfig, name};
use rocketmq_remoting::{Connection, Frame, Handler, Pool, Refusal, Reply};
use rocketmq_runtime::SideThreads;
use tokio::sync::Semaphore;

use self::logical::Peers;
pub use self::roles::NodeFront;
use crate::clients::{Client, Link};
use crate::config::{ConfigError, LiveConfig};
use crate::registration::Announcer;
use crate::security::{Membership, Protection, Screen};
use crate::{Broker, Pending, QueueRef};

/// The longest client id or producer group. Other names are the broker's to check.
const MAX_NAME_BYTES: usize = 1024;

/// How many of one connection's requests may read messages at a time. It bounds the memory of
/// replies that a client has asked for and does not take.
const CONCURRENT_READS: usize = 64;

/// How many long requests of all connections run at a time. One that is slow holds up no other.
const SIDE_THREADS: usize = 2;

type Outcome<T = Reply> = Result<T, Refusal>;

/// Makes the handlers of a broker's remoting connections. Clones share their statistics.
#[derive(Clone)]
pub struct Front {
    broker: Broker,
    announcer: Announcer,
    config: LiveConfig,
    statistics: Arc<Statistics>,
    side: SideThreads,
    protection: Option<Protection>,
    logging: Option<LogControl>,
    peers: Peers,
}

impl Front {
    /// The front of `broker`. Its rates need [`run`](Self::run) as well.
    pub fn new(broker: Broker, announcer: Announcer, config: LiveConfig) -> Self {
        Self {
            statistics: Arc::new(Statistics::new(broker.clone())),
            peers: Peers::new(announcer.clone(), Ok(Arc::default())),
            broker,
            announcer,
            config,
            side: SideThreads::new(SIDE_THREADS),
            protection: None,
            logging: None,
        }
    }

    /// Has every request pass `protection` first.
    pub(crate) fn behind(self, protection: Option<Protection>) -> Self {
        Self { protection, ..self }
    }

    /// Reaches other brokers through `pool`, or tells clients why it cannot.
    pub(crate) fn reaching(self, pool: Result<Arc<Pool>, ConfigError>) -> Self {
        Self { peers: Peers::new(self.announcer.clone(), pool), ..self }
    }

    /// Lets requests change the log filter.
    pub(crate) fn controlling(self, logging: Option<LogControl>) -> Self {
        Self { logging, ..self }
    }

    /// The handler of one connection. `address` is the broker's, and goes into message ids. If its
    /// IP is unspecified, the one that the client reached takes its place.
    pub fn handler(&self, connection: Connection, mut address: SocketAddr) -> impl Handler + use<> {
        let endpoints = connection.endpoints();
        if address.ip().is_unspecified() {
            address.set_ip(endpoints.local.ip());
        }
        let Self { broker, announcer, config, statistics, side, protection, logging, peers } =
            self.clone();
        let broker_name = broker.settings().broker_name.clone();
        let peer = endpoints.peer;
        let membership = protection.as_ref().map(|it| Membership::new(it.guard.clone(), peer));
        let remote = link::Remote {
            connection,
            broker_name: broker_name.clone(),
            membership: membership.clone(),
        };
        let link: Arc<dyn Link> = Arc::new(remote);
        let screen = (protection.zip(membership)).map(|(protection, membership)| {
            Box::new(Screen::new(broker.clone(), protection, membership, link.clone()))
        });
        dispatch::Dispatcher::new(
            screen,
            Session {
                broker,
                announcer,
                config,
                statistics,
                side,
                logging,
                peers,
                broker_name,
                link,
                reads: Semaphore::new(CONCURRENT_READS),
                topic_pages: Pages::default(),
                group_pages: Pages::default(),
                peer,
                address,
            },
        )
    }

    /// Samples the counters that rates are computed from, and shortens the histories of static
    /// topics, until it is dropped.
    pub async fn run(&self) {
        tokio::join!(self.statistics.keep_sampling(), self.peers.keep_pruning(&self.broker));
    }
}

impl std::fmt::Debug for Front {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Front").field(&self.broker).finish()
    }
}

/// What the requests of one connection need. Each request is a method, in the file of its kind.
struct Session {
    broker: Broker,
    announcer: Announcer,
    config: LiveConfig,
    statistics: Arc<Statistics>,
    side: SideThreads,
    logging: Option<LogControl>,
    peers: Peers,
    broker_name: String,
    link: Arc<dyn Link>,
    reads: Semaphore,
    topic_pages: Pages<TopicConfig>,
    group_pages: Pages<GroupConfig>,
    peer: SocketAddr,
    /// The broker's address, as this client knows it.
    address: SocketAddr,
}

impl Session {
    /// The sender of `request`, which calls itself `id`.
    fn client(&self, request: &Frame, id: &str) -> Outcome<Client> {
        let (id, link) = (short_name("client id", id)?.into(), self.link.clone());
        Ok(Client {
            id,
            address: self.peer,
            language: request.language,
            version: request.version,
            link,
        })
    }

    /// Runs a read in its turn.
    async fn read<T>(&self, read: impl Future<Output = T>) -> T {
        let _turn = self.reads.acquire().await;
        read.await
    }

    fn message_queue(&self, topic: &str, queue_id: u32) -> MessageQueue {
        MessageQueue {
            topic: topic.into(),
            broker_name: self.broker_name.clone(),
            queue_id: queue_id as i32,
        }
    }
}

/// Success, once `write` is stored.
fn confirm(write: Pending<()>) -> Reply {
    Reply::ok().after(write.into_parts().1)
}

fn short_name<'a>(what: &str, name: &'a str) -> Outcome<&'a str> {
    match name.len() {
        1..=MAX_NAME_BYTES => Ok(name),
        length => Err(codes::invalid(format!(
            "the {what} must have 1 to {MAX_NAME_BYTES} bytes, not {length}"
        ))),
    }
}

fn not_negative<S: Copy + std::fmt::Display, U: TryFrom<S>>(what: &str, number: S) -> Outcome<U> {
    U::try_from(number).map_err(|_| codes::invalid(format!("the {what} is negative: {number}")))
}

fn queue(topic: &str, queue_id: i32) -> Outcome<QueueRef<'_>> {
    Ok(QueueRef { topic, queue_id: not_negative("queue id", queue_id)? })
}

fn queue_name<'a>(topic: &'a str, lite_topic: Option<&str>) -> Cow<'a, str> {
    lite_topic.map_or(topic.into(), |lite| name::lite_queue(topic, lite).into())
}

fn invisible(millis: i64) -> Outcome<Duration> {
    not_negative("invisible time", millis).map(Duration::from_millis)
}

/// A wait, of which a negative one is none.
fn wait(millis: i64) -> Duration {
    Duration::from_millis(millis.max(0) as u64)
}

fn timestamp(millis: i64) -> Timestamp {
    Timestamp(millis.max(0) as u64)
}
