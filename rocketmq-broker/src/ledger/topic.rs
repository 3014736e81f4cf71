//! A topic, its queues and lite topics, and what each group has to do with it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use rocketmq_common::{Timestamp, TopicConfig};
use rocketmq_store::QueueId;
use serde::{Deserialize, Serialize};

use super::lite::LiteReaders;
use super::poppers::Poppers;
use super::tally::{Tally, Verdicts};
use super::track::Track;
use super::waiters::Waiters;
use super::{Change, GroupId};
use crate::error::{Error, Result};

/// A queue's id is its topic's, followed by this many bits of its own number.
const QUEUE_BITS: u32 = 36;
/// The most queues of one topic. Lite topics are numbered from here on.
pub(crate) const MAX_QUEUES: u32 = 1 << 16;

/// One life of a topic. A topic that is deleted and made again gets a new number, so nothing that
/// named the old one (an offset, a timer, a receipt) can touch it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct TopicId(pub u32);

impl TopicId {
    /// How many there can ever be in one store.
    pub const LIMIT: u32 = 1 << (62 - QUEUE_BITS);

    pub fn of(queue: QueueId) -> Self {
        Self((queue.0 >> QUEUE_BITS) as u32)
    }

    pub fn queue(self, number: u32) -> QueueId {
        QueueId(u64::from(self.0) << QUEUE_BITS | u64::from(number))
    }

    /// The ids that its queues can have.
    pub fn queues(self) -> Range<QueueId> {
        self.queue(0)..Self(self.0 + 1).queue(0)
    }
}

/// The number by which clients know a queue. A lite topic has one queue, number 0.
pub(crate) fn queue_number(queue: QueueId) -> u32 {
    u32::try_from(queue.0 % (1 << QUEUE_BITS)).ok().filter(|&n| n < MAX_QUEUES).unwrap_or(0)
}

#[derive(Debug)]
pub(crate) struct Topic {
    pub id: TopicId,
    pub config: Arc<TopicConfig>,
    /// The most queues it has ever had.
    pub queues: u32,
    /// It has held a priority message, so its queues are popped from the highest down.
    pub prioritized: bool,
    pub lite: BTreeMap<Box<str>, LiteTopic>,
    pub lite_made: u64,
    pub subscriptions: HashMap<GroupId, Subscription>,
    /// Volatile.
    pub waiters: Waiters,
    /// Volatile: what has been published since the start.
    pub traffic: Traffic,
    /// Volatile.
    pub tally: Tally,
    pub verdicts: Verdicts,
    pub open_transactions: u64,
    /// Volatile: counts the sends that named no queue, so that they take turns.
    pub turn: u32,
    /// Volatile: by queue number, the newest offset whose time has been asked for, and that time.
    pub last_stored: Vec<Option<(u64, Timestamp)>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LiteTopic {
    pub queue: QueueId,
    /// No write is more than [`WRITE_PRECISION`](Self::WRITE_PRECISION) later than this.
    pub written_at: Timestamp,
}

impl LiteTopic {
    /// Recording every write would double the entries in the log.
    pub const WRITE_PRECISION: Duration = Duration::from_secs(10);
}

/// Messages and their bytes, counted since the broker started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// How many messages.
    pub messages: u64,
    /// The size of their records.
    pub bytes: u64,
}

impl Traffic {
    pub(crate) fn add(&mut self, messages: usize, bytes: usize) {
        self.messages += messages as u64;
        self.bytes += bytes as u64;
    }
}

/// How a group may consume one topic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    /// Members that ask for an assignment are told to pop, not to pull.
    pub pop: bool,
    /// How many other members' queues each popping member shares; 0 or less for all.
    pub pop_share: i32,
    /// The group may not read the topic.
    pub barred: bool,
}

/// One group on one topic.
#[derive(Debug, Default)]
pub(crate) struct Subscription {
    pub terms: Terms,
    pub tracks: HashMap<QueueId, Track>,
    pub poppers: Poppers,
    /// Volatile: every track that a pop has begun is stored once the log has reached this mark.
    pub tracks_mark: u64,
    /// Volatile: counts pops, so that each starts at another queue.
    pub pops: u32,
    /// Volatile.
    pub lite: Option<Box<LiteReaders>>,
    /// Volatile: what has been delivered since the start, and how much of it came back.
    pub delivered: Traffic,
    pub redelivered: Traffic,
    pub sent_back: u64,
    pub dead_letters: u64,
}

impl Topic {
    pub fn new(id: TopicId, config: Arc<TopicConfig>) -> Self {
        Self {
            id,
            config,
            queues: 0,
            prioritized: false,
            lite: BTreeMap::new(),
            lite_made: 0,
            subscriptions: HashMap::default(),
            waiters: Waiters::default(),
            traffic: Traffic::default(),
            tally: Tally::default(),
            verdicts: Verdicts::default(),
            open_transactions: 0,
            turn: 0,
            last_stored: Vec::new(),
        }
    }

    pub fn past(&self) -> Change {
        let Self { id, queues, lite_made, prioritized, .. } = *self;
        Change::TopicPast { id, queues, lite_made, prioritized }
    }

    /// The queue with this number, which must be below `count`.
    pub fn queue(&self, number: u32, count: u32) -> Result<QueueId> {
        if number >= count {
            let name = &self.config.name;
            return Err(Error::Invalid(format!(
                "there is no queue {number}: {name:?} has {count}"
            )));
        }
        Ok(self.id.queue(number))
    }

    /// Those with a number, and those of its lite topics.
    pub fn all_queues(&self) -> impl Iterator<Item = QueueId> {
        let numbered = (0..self.queues).map(|number| self.id.queue(number));
        numbered.chain(self.lite.values().map(|lite| lite.queue))
    }

    pub fn subscription(&mut self, group: GroupId) -> &mut Subscription {
        self.subscriptions.entry(group).or_default()
    }

    pub fn next_lite_queue(&self) -> QueueId {
        QueueId(self.id.queue(MAX_QUEUES).0 + self.lite_made)
    }

    /// Says whether the lite topic is new.
    pub fn put_lite(&mut self, name: Box<str>, lite: LiteTopic) -> bool {
        self.lite_made += (lite.queue.0 + 1).saturating_sub(self.next_lite_queue().0);
        self.lite.insert(name, lite).is_none()
    }

    pub fn remove_lite(&mut self, name: &str) -> Option<()> {
        let queue = self.lite.remove(name)?.queue;
        self.subscriptions.values_mut().for_each(|group| drop(group.tracks.remove(&queue)));
        Some(())
    }

    /// Has every poll that waits on the topic, or on its lite topics, look again.
    pub fn wake_all(&mut self) {
        self.waiters.wake_all();
        let readers = self.subscriptions.values().filter_map(|group| group.lite.as_ref());
        readers.for_each(|readers| readers.wake_all());
    }

    /// Tells a group's waiting members that a queue may have something for them.
    pub fn stir(&mut self, group: GroupId, queue: QueueId, lite: Option<&str>, now: Timestamp) {
        let readers = self.subscriptions.get_mut(&group).and_then(|group| group.lite.as_mut());
        match (lite, readers) {
            (Some(name), Some(readers)) => readers.stir(name, now),
            (Some(_), None) => {}
            // The leases of a removed queue come back through one that is left.
            (None, _) => {
                let number = queue_number(queue) % self.config.read_queues.max(1);
                self.waiters.wake(number, Some(group));
            }
        }
    }
}

impl Subscription {
    pub fn lite_count(&self) -> usize {
        self.lite.as_ref().map_or(0, |readers| readers.count())
    }
}
