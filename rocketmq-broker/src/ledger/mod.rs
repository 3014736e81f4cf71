//! What the broker knows besides messages: topics, groups, how far each group has come, leases and
//! open transactions.
//!
//! No socket, file or clock lives here. All that must last is altered only by applying a
//! [`Change`], which the store appends to the log in the same step and applies again on recovery.
//! Fields marked *volatile* are the exception: a restart may forget them.

mod capacity;
mod change;
pub(crate) mod lite;
mod poppers;
mod possible;
pub(crate) mod tally;
pub(crate) mod topic;
pub(crate) mod track;
pub(crate) mod transactions;
pub(crate) mod waiters;

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use rocketmq_common::{GroupConfig, PropertiesBuf, Timestamp};
use rocketmq_store::QueueId;
use serde::{Deserialize, Serialize};

pub(crate) use self::change::{Change, Json};
use self::tally::TimerCounts;
use self::topic::{Subscription, Topic, TopicId};
use self::track::Track;
use self::transactions::Transactions;
use crate::error::{Error, Result};

pub(crate) type Locked<'a> = rocketmq_store::Locked<'a, Ledger>;

/// One life of a group. A group that is deleted with its offsets gets a new number next time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct GroupId(pub u64);

#[derive(Debug)]
pub(crate) struct Group {
    pub config: Arc<GroupConfig>,
    /// Deleted, but its offsets wait for a group of the same name.
    pub retired: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    pub topics: HashMap<TopicId, Topic>,
    pub topic_ids: HashMap<Box<str>, TopicId>,
    pub groups: HashMap<GroupId, Group>,
    pub group_ids: HashMap<Box<str>, GroupId>,
    pub topics_made: u32,
    pub groups_made: u64,
    pub lite_topics: usize,
    /// Of all groups, in all queues.
    track_count: usize,
    capacity: capacity::Capacity,
    pub transactions: Transactions,
    /// Recalls whose time has come, by the due time, topic and unique id of their timer.
    pub recalled: BTreeSet<(Timestamp, TopicId, String)>,
    /// When the store was made from one of Apache's broker, if it was.
    pub imported_at: Option<Timestamp>,
    /// How many deleted topics may still have timers among those that the log counts as pending.
    pub stray_timers: u32,
    /// The tracks that may have a message which is [hidden](track::Early::Hidden) without a lease.
    pub hidden_early: BTreeSet<(GroupId, QueueId)>,
    /// Volatile: when the timer task means to wake.
    pub timers_wake_at: Timestamp,
    /// Volatile: of all topics, deleted ones included.
    pub timers: TimerCounts,
    /// Volatile: how many timers retention has appended again.
    pub timers_carried: u64,
    /// Volatile.
    pub lite_subscriptions: usize,
    /// Volatile: where a send completes its properties, kept to save an allocation.
    pub scratch: PropertiesBuf,
}

impl Ledger {
    pub fn topic_id(&self, name: &str) -> Result<TopicId> {
        self.topic_ids.get(name).copied().ok_or_else(|| Error::TopicNotFound(name.to_owned()))
    }

    pub fn topic(&self, name: &str) -> Result<&Topic> {
        Ok(&self.topics[&self.topic_id(name)?])
    }

    /// # Panics
    ///
    /// Unless `id` was looked up under the lock that is still held.
    pub fn topic_mut(&mut self, id: TopicId) -> &mut Topic {
        self.topics.get_mut(&id).expect("the topic was found under this lock")
    }

    /// The group of this name, retired or not.
    pub fn group_id(&self, name: &str) -> Result<GroupId> {
        self.group_ids.get(name).copied().ok_or_else(|| Error::GroupNotFound(name.to_owned()))
    }

    pub fn subscription(&self, group: GroupId, topic: TopicId) -> Option<&Subscription> {
        self.topics.get(&topic)?.subscriptions.get(&group)
    }

    pub fn track(&self, group: GroupId, queue: QueueId) -> Option<&Track> {
        self.subscription(group, TopicId::of(queue))?.tracks.get(&queue)
    }

    pub fn track_mut(&mut self, group: GroupId, queue: QueueId) -> Option<&mut Track> {
        let topic = self.topics.get_mut(&TopicId::of(queue))?;
        topic.subscriptions.get_mut(&group)?.tracks.get_mut(&queue)
    }

    pub fn tracks(&self) -> impl Iterator<Item = (GroupId, QueueId, &Track)> {
        let subscriptions = self.topics.values().flat_map(|topic| &topic.subscriptions);
        subscriptions.flat_map(|(&group, subscription)| {
            subscription.tracks.iter().map(move |(&queue, track)| (group, queue, track))
        })
    }
}
