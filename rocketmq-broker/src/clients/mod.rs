//! Who is connected: the members of producer and consumer groups, what they subscribe to, and the
//! queues that they have locked.
//!
//! None of it is stored, since heartbeats rebuild it. A membership ends when its client leaves,
//! disconnects or is silent for [`SILENCE_LIMIT`]. Clients are reached through a [`Link`], and
//! never while a lock is held here.

mod assignment;
mod group;
mod locks;
mod registry;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

pub use assignment::{Sharing, Strategy};
use locks::{MAX_LOCKS, QueueLocks};
use parking_lot::{Mutex, RwLock};
use registry::{Registry, Role};
use rocketmq_common::filter::Filter;
use rocketmq_common::{MessageQueue, Record, Timestamp};
use rocketmq_remoting::Connection;
pub use rocketmq_remoting::Language;
pub use rocketmq_remoting::body::{ConsumeFrom, ConsumeType, MessageModel};

use crate::error::Result;

/// How long a membership outlives its last heartbeat. Clients send one every 30 s.
pub const SILENCE_LIMIT: Duration = Duration::from_secs(120);

/// The way to a client: its connection, or a proxy's session.
pub trait Link: Send + Sync + 'static {
    /// Queues `notice` without blocking. Returns false if it cannot reach the client.
    fn notify(&self, notice: Notice<'_>) -> bool;

    /// The connection of a remoting client, on which it can also be asked questions.
    fn connection(&self) -> Option<&Connection> {
        None
    }
}

/// What a broker tells a client unasked.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Notice<'a> {
    /// The members or subscriptions of `group` have changed.
    Rebalance { group: &'a str },
    /// The transaction of `half` still has no verdict.
    CheckTransaction { producer_group: &'a str, half: &'a Record<'a> },
    /// Another member of `group` has taken `lite_topic` from `client_id`.
    RevokeLite { client_id: &'a str, group: &'a str, lite_topic: &'a str },
}

/// One client on one link. Two that differ in either id or link are different clients.
#[derive(Clone)]
pub struct Client {
    /// The id that it chose.
    pub id: Arc<str>,
    /// Where it connects from.
    pub address: SocketAddr,
    /// What it is written in.
    pub language: Language,
    /// Its remoting version.
    pub version: i32,
    /// How to reach it.
    pub link: Arc<dyn Link>,
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} at {}", self.id, self.address)
    }
}

/// What a member of a consumer group says of itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Consumer {
    /// How it gets its messages.
    pub consume_type: ConsumeType,
    /// Whether it shares them with the other members.
    pub model: MessageModel,
    /// Where it starts in a queue that has no offset.
    pub consume_from: ConsumeFrom,
    /// What it wants, by topic.
    pub subscriptions: BTreeMap<String, Subscription>,
    /// Whether it is told when the group changes.
    pub wants_rebalance_notices: bool,
}

/// What a consumer wants of a topic.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Subscription {
    /// The messages that it wants.
    pub filter: Filter,
    /// Grows each time that the client subscribes or rebalances.
    pub version: i64,
}

/// A consumer group's live members.
#[derive(Clone, Default)]
pub struct GroupStatus {
    /// Sorted by id.
    pub members: Vec<(Client, Arc<Consumer>)>,
    /// Each pair of members that disagree or share an id, in a sentence that names both.
    pub conflicts: Vec<String>,
}

/// The clients of one broker.
#[derive(Default)]
pub struct Clients {
    registry: RwLock<Registry>,
    locks: Mutex<QueueLocks>,
}

impl Clients {
    /// Adds `client` to a producer group, or renews its place there.
    pub fn join_producers(&self, client: &Client, group: &str, now: Timestamp) -> Result<()> {
        self.registry.write().join_producers(client, group, now)
    }

    /// Adds `client` to a consumer group, or renews its place there and its subscriptions.
    pub fn join_consumers(
        &self,
        client: &Client,
        group: &str,
        consumer: Consumer,
        now: Timestamp,
    ) -> Result<()> {
        self.change(|registry| registry.join_consumers(client, group, consumer, now))
    }

    /// Notes how to reach a `client` that reads lite topics for `group`. A proxy sends no
    /// heartbeats for such clients.
    pub fn join_lite_readers(&self, client: &Client, group: &str, now: Timestamp) -> Result<()> {
        self.registry.write().hear(client, (Role::LiteReader, group), 0, now)
    }

    /// Takes `client` out of a producer group.
    pub fn leave_producers(&self, client: &Client, group: &str) {
        self.change(|registry| registry.leave(&client.into(), Role::Producer, group));
    }

    /// Takes `client` out of a consumer group.
    pub fn leave_consumers(&self, client: &Client, group: &str) {
        self.change(|registry| registry.leave(&client.into(), Role::Consumer, group));
    }

    /// Takes `client` out of every group. Its queue locks run out by themselves, because it may
    /// still be working on those queues.
    pub fn disconnect(&self, client: &Client) {
        self.change(|registry| registry.disconnect(&client.into()));
    }

    /// [Disconnects](Self::disconnect) every client on `link`.
    pub fn disconnect_link(&self, link: &Arc<dyn Link>) {
        self.change(|registry| {
            Vec::from_iter(registry.keys_on(link)).iter().for_each(|key| registry.disconnect(key));
        });
    }

    /// Ends the memberships and locks whose time is up, and returns when the next membership's is.
    pub fn expire(&self, now: Timestamp) -> Option<Timestamp> {
        self.locks.lock().expire(now);
        self.change(|registry| registry.expire(now))
    }

    /// Gives every membership and lock `time` more.
    pub(crate) fn excuse(&self, time: Duration) {
        self.locks.lock().extend(time);
        self.registry.write().excuse(time);
    }

    fn change<T>(&self, apply: impl FnOnce(&mut Registry) -> T) -> T {
        let mut registry = self.registry.write();
        let result = apply(&mut registry);
        let to_notify = registry.settle();
        drop(registry);
        for (group, links) in &to_notify {
            for link in links {
                link.notify(Notice::Rebalance { group });
            }
        }
        result
    }

    /// The different filters with which live members of `group` subscribe to `topic`.
    pub fn filters(&self, group: &str, topic: &str) -> Vec<Filter> {
        let registry = self.registry.read();
        registry.group(group).map(|group| group.filters(topic).to_vec()).unwrap_or_default()
    }

    /// The subscription that applies to a pull, and its consumer's model: that of a member on the
    /// link that is `asking` if it has one, and otherwise the newest in the group.
    pub fn subscription(
        &self,
        group: &str,
        topic: &str,
        asking: Option<&Arc<dyn Link>>,
    ) -> Option<(Subscription, MessageModel)> {
        let registry = self.registry.read();
        let asking = asking.into_iter().flat_map(|link| registry.keys_on(link));
        registry.group(group)?.subscription(topic, asking)
    }

    /// The ids of a consumer group's members, sorted. An id that two of them share appears once,
    /// so that they read the same queues rather than leave some unread.
    pub fn member_ids(&self, group: &str) -> Vec<Arc<str>> {
        self.registry.read().group(group).map(group::Group::ids).unwrap_or_default()
    }

    /// A consumer group's members and their conflicts, unless it has no members.
    pub fn group_status(&self, group: &str) -> Option<GroupStatus> {
        self.registry.read().group(group).map(group::Group::status)
    }

    /// The topics that live members of `group` subscribe to.
    pub fn topics_of(&self, group: &str) -> Vec<String> {
        let registry = self.registry.read();
        registry.group(group).into_iter().flat_map(group::Group::topics).cloned().collect()
    }

    /// The groups with a live member that subscribes to `topic`.
    pub fn groups_on(&self, topic: &str) -> Vec<String> {
        let registry = self.registry.read();
        let subscribed = registry.groups().filter(|(_, group)| !group.filters(topic).is_empty());
        subscribed.map(|(name, _)| name.clone()).collect()
    }

    /// Every member of every consumer group, with that group and how it gets its messages.
    pub fn consumers(&self) -> Vec<(String, Client, ConsumeType)> {
        let mut all = Vec::new();
        for (name, group) in self.registry.read().groups() {
            all.extend(
                group.members().map(|(client, it)| (name.clone(), client.clone(), it.consume_type)),
            );
        }
        all
    }

    /// The producer groups that have members.
    pub fn producer_groups(&self) -> Vec<String> {
        self.registry.read().producer_groups().cloned().collect()
    }

    /// A producer group's members, each with the time of its last heartbeat.
    pub fn producers(&self, group: &str) -> Vec<(Client, Timestamp)> {
        self.registry
            .read()
            .producers(group)
            .map(|(client, heard)| (client.clone(), heard))
            .collect()
    }

    /// The client with this id; of several, the one heard from last. Replies are routed by it.
    pub fn find(&self, client_id: &str) -> Option<Client> {
        self.registry.read().find(client_id).cloned()
    }

    /// Asks one member of `producer_group` for its verdict on `half`. Returns false if none can be
    /// reached.
    pub fn check_transaction(&self, producer_group: &str, half: &Record<'_>) -> bool {
        let mut producers = self.producers(producer_group);
        // In a fixed order, one producer that never answers would use up every check.
        fastrand::shuffle(&mut producers);
        let notice = Notice::CheckTransaction { producer_group, half };
        producers.iter().any(|(client, _)| client.link.notify(notice))
    }

    /// Tells a client that it has lost an exclusive lite topic.
    pub fn revoke_lite(&self, client_id: &str, group: &str, lite_topic: &str) {
        if let Some(client) = self.find(client_id) {
            client.link.notify(Notice::RevokeLite { client_id, group, lite_topic });
        }
    }

    /// Takes or renews the locks on `queues` that no other member holds, and returns those queues.
    pub fn lock(
        &self,
        group: &str,
        client_id: &str,
        mut queues: Vec<MessageQueue>,
        now: Timestamp,
    ) -> Vec<MessageQueue> {
        let mut locks = self.locks.lock();
        let asked = queues.len();
        queues.retain(|queue| locks.take(group, client_id, queue, now));
        if queues.len() < asked && locks.is_full() {
            tracing::warn!(
                group,
                client_id,
                "the broker cannot hold more than {MAX_LOCKS} queue locks"
            );
        }
        queues
    }

    /// Gives up those of the locks on `queues` that the client holds.
    pub fn unlock(&self, group: &str, client_id: &str, queues: &[MessageQueue]) {
        let mut locks = self.locks.lock();
        queues.iter().for_each(|queue| locks.release(group, client_id, queue));
    }

    /// Whether any member of `group` holds a queue lock, which shows that it consumes in order.
    pub fn holds_lock(&self, group: &str, now: Timestamp) -> bool {
        self.locks.lock().any_held(group, now)
    }

    /// The share of a topic's `queues` that falls to one member, or `None` if it is not a member.
    pub fn assign(
        &self,
        group: &str,
        client_id: &str,
        mut queues: Vec<MessageQueue>,
        sharing: Sharing,
    ) -> Option<Vec<MessageQueue>> {
        let members = self.member_ids(group);
        let member = members.iter().position(|id| **id == *client_id)?;
        queues.sort_unstable();
        Some(sharing.select(queues, member, members.len()))
    }
}

impl fmt::Debug for Clients {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Clients").finish_non_exhaustive()
    }
}
