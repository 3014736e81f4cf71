//! What the proxy remembers of each gRPC client.
//!
//! No request depends on a session having survived: losing them all, as a restart does, only ends
//! the renewal of leases.

mod leases;
mod notices;
mod registry;
mod telemetry;

use std::collections::{BTreeSet, HashMap};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rocketmq_common::Timestamp;
use tokio::sync::OwnedSemaphorePermit;

pub(crate) use self::leases::{Held, HeldLeases};
pub use self::notices::Notices;
pub use self::registry::{ClientSessionRegistry, InMemorySessionRegistry};
pub(crate) use self::telemetry::Telemetry;
use crate::proto::settings::PubSub;
use crate::proto::{ClientType, LiteSubscriptionAction, Settings};

/// Brokers have given up checking on a transaction by then.
const TRANSACTION_MEMORY: Duration = Duration::from_secs(60 * 60);

/// About a further half message, any producer of its topic may be asked.
const MAX_PREPARED: usize = 100_000;

/// One client, from its first request until it says goodbye or falls silent.
#[derive(Debug)]
pub struct Session {
    client_id: String,
    state: Mutex<State>,
    pub(crate) leases: HeldLeases,
    pub(crate) telemetry: Telemetry,
}

#[derive(Debug, Default)]
struct State {
    last_seen: Timestamp,
    peer: Option<SocketAddr>,
    client_type: ClientType,
    group: Option<String>,
    settings: Option<Arc<Settings>>,
    /// Their share of what all sessions may keep.
    settings_room: Option<OwnedSemaphorePermit>,
    /// The topics to which it has sent half messages.
    transactional_topics: BTreeSet<String>,
    /// The ids of its half messages that await a verdict, and when each was sent.
    prepared: HashMap<String, Timestamp>,
    lite_parent: Option<String>,
    lite_topics: BTreeSet<String>,
}

impl Session {
    /// The session of a client first seen at `now`.
    pub fn new(client_id: &str, now: Timestamp) -> Self {
        Self {
            client_id: client_id.to_owned(),
            state: Mutex::new(State { last_seen: now, ..State::default() }),
            leases: HeldLeases::default(),
            telemetry: Telemetry::default(),
        }
    }

    /// The id that the client chose.
    pub fn client_id(&self) -> &str {
        &self.client_id
    }

    /// When it last gave a sign of life.
    pub fn last_seen(&self) -> Timestamp {
        self.state.lock().last_seen
    }

    /// Where that came from.
    pub fn peer(&self) -> Option<SocketAddr> {
        self.state.lock().peer
    }

    /// What kind of client it is, once its settings or a heartbeat have said.
    pub fn client_type(&self) -> ClientType {
        self.state.lock().client_type
    }

    /// A consumer's group.
    pub fn group(&self) -> Option<String> {
        self.state.lock().group.clone()
    }

    /// The settings as the client last sent them.
    pub fn settings(&self) -> Option<Arc<Settings>> {
        self.state.lock().settings.clone()
    }

    /// The topics that a producer has declared, or has sent half messages to.
    pub fn published_topics(&self) -> BTreeSet<String> {
        let state = self.state.lock();
        let mut topics = state.transactional_topics.clone();
        if let Some(PubSub::Publishing(declared)) =
            state.settings.as_ref().and_then(|settings| settings.pub_sub.as_ref())
        {
            topics.extend(declared.topics.iter().map(|topic| topic.name.clone()));
        }
        topics
    }

    /// The ids of its half messages that await a verdict.
    pub fn prepared_transactions(&self) -> Vec<String> {
        self.state.lock().prepared.keys().cloned().collect()
    }

    /// The parent of a lite consumer's lite topics.
    pub fn lite_parent(&self) -> Option<String> {
        self.state.lock().lite_parent.clone()
    }

    /// The lite topics that it subscribes to.
    pub fn lite_topics(&self) -> BTreeSet<String> {
        self.state.lock().lite_topics.clone()
    }

    /// How many leases the proxy is renewing for it.
    pub fn renewed_leases(&self) -> usize {
        self.leases.len()
    }

    pub(crate) fn touch(&self, now: Timestamp, peer: SocketAddr) {
        let mut state = self.state.lock();
        (state.last_seen, state.peer) = (now, Some(peer));
    }

    /// Records what a request says of the client, and keeps what it leaves out.
    pub(crate) fn identify(&self, client_type: ClientType, group: Option<&str>) {
        let mut state = self.state.lock();
        if client_type != ClientType::Unspecified {
            state.client_type = client_type;
        }
        if let Some(group) = group {
            state.group = Some(group.to_owned());
        }
    }

    pub(crate) fn set_settings(&self, settings: Settings, room: OwnedSemaphorePermit) {
        let mut state = self.state.lock();
        (state.settings, state.settings_room) = (Some(Arc::new(settings)), Some(room));
    }

    /// Returns whether this is its first half message on `topic`.
    pub(crate) fn prepare(&self, now: Timestamp, topic: &str, message_id: &str) -> bool {
        let mut state = self.state.lock();
        if state.prepared.len() < MAX_PREPARED {
            state.prepared.insert(message_id.to_owned(), now);
        }
        state.transactional_topics.insert(topic.to_owned())
    }

    pub(crate) fn settle(&self, message_id: &str) {
        self.state.lock().prepared.remove(message_id);
    }

    pub(crate) fn forget_old_transactions(&self, now: Timestamp) {
        self.state.lock().prepared.retain(|_, sent| now.since(*sent) < TRANSACTION_MEMORY);
    }

    /// How likely it is to know the verdict on a half message; `None` if it cannot.
    fn claim_to(&self, topic: &str, message_id: &str) -> Option<u8> {
        let state = self.state.lock();
        if state.prepared.contains_key(message_id) {
            return Some(2);
        }
        if state.transactional_topics.contains(topic) {
            return Some(1);
        }
        drop(state);
        self.published_topics().contains(topic).then_some(0)
    }

    pub(crate) fn change_lite_topics(
        &self,
        parent: &str,
        action: LiteSubscriptionAction,
        names: &[String],
    ) {
        use LiteSubscriptionAction::*;
        let mut state = self.state.lock();
        state.lite_parent = Some(parent.to_owned());
        match action {
            PartialAdd => state.lite_topics.extend(names.iter().cloned()),
            PartialRemove => names.iter().for_each(|name| _ = state.lite_topics.remove(name)),
            CompleteAdd => state.lite_topics = names.iter().cloned().collect(),
            CompleteRemove => state.lite_topics.clear(),
        }
    }
}
