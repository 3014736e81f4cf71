//! What clients have been told, and so what the broker owes them. It knows nothing of a log.
//!
//! A write that the broker has taken [may](Certainty::Maybe) take effect; one that it has confirmed
//! [must](Certainty::Sure). Each method panics if the broker has broken a promise.

use std::collections::BTreeMap;
use std::time::Duration;

use rocketmq_broker::{QueueRef, Verdict};
use rocketmq_common::name::DISCARDED_TRANSACTIONS_TOPIC;
use rocketmq_common::property::{MESSAGE_GROUP, TAGS, UNIQUE_ID};
use rocketmq_common::{RecallHandle, Timestamp};

use crate::rig::{Stored, TOPIC, Taken};

pub const RETENTION: Duration = Duration::from_mins(5);
pub const MAX_RETRIES: u32 = 1;
pub const RETRIES: &str = "%RETRY%pull";
pub const DISCARDS: &str = DISCARDED_TRANSACTIONS_TOPIC;
pub const LITE_TOPICS: [(&str, &str); 2] = [("a", "%LMQ%$orders$a"), ("b", "%LMQ%$orders$b")];

const fn queue(topic: &str, queue_id: u32) -> QueueRef<'_> {
    QueueRef { topic, queue_id }
}

/// Every queue that a message can reach.
pub const QUEUES: [QueueRef; 9] = [
    queue(TOPIC, 0),
    queue(TOPIC, 1),
    queue(LITE_TOPICS[0].1, 0),
    queue(LITE_TOPICS[1].1, 0),
    queue(RETRIES, 0),
    queue(DISCARDS, 0),
    queue(Group::Plain.dead_letters(), 0),
    queue(Group::Ordered.dead_letters(), 0),
    queue(Group::Lite.dead_letters(), 0),
];

/// A message's number, which is its unique id too.
pub type Id = u32;

pub fn id_of(message: &Stored) -> Id {
    message.get(UNIQUE_ID).unwrap().parse().unwrap()
}

/// The groups that pop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    Plain,
    /// Wants only the tag `a`.
    Ordered,
    Lite,
}

impl Group {
    pub const ALL: [Self; 3] = [Self::Plain, Self::Ordered, Self::Lite];

    pub const fn dead_letters(self) -> &'static str {
        ["%DLQ%plain", "%DLQ%ordered", "%DLQ%lite"][self as usize]
    }

    pub fn name(self) -> &'static str {
        &self.dead_letters()["%DLQ%".len()..]
    }

    /// Where its queues are in [`QUEUES`].
    pub fn queues(self) -> [usize; 2] {
        if self == Self::Lite { [2, 3] } else { [0, 1] }
    }

    pub fn wants(self, message: &Stored) -> bool {
        self != Self::Ordered || message.get(TAGS) == Some("a")
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Certainty {
    #[default]
    Never,
    Maybe,
    Sure,
}

/// Whether a message is to appear in a topic. It may never appear twice.
#[derive(Clone, Debug, Default)]
pub struct Promise {
    pub certainty: Certainty,
    pub not_before: Timestamp,
    /// The queue and offset that the producer was told.
    pub place: Option<(u32, u64)>,
    pub kept: bool,
}

/// A message that a group has popped.
#[derive(Clone, Debug)]
pub struct Lease {
    pub latest: Taken,
    pub deliveries: u32,
    /// Whether the log has a pop of it: `Maybe` if one is on its way, `Never` if a crash may have
    /// lost it.
    pub recorded: Certainty,
    pub finished: Certainty,
    pub hidden_until: Timestamp,
    /// The same, if a crash were to lose all that is unconfirmed.
    pub surely_hidden_until: Timestamp,
}

#[derive(Clone, Debug)]
pub struct Half {
    pub position: u64,
    pub may_be_rolled_back: bool,
}

/// A value that clients set, and read back after a restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Register {
    CommittedOffset,
    ResetOffset,
    GroupSetting,
    Terms,
    /// Of a topic that is deleted and made again.
    Incarnation,
}

#[derive(Clone, Debug, Default)]
pub struct Model {
    pub now: Timestamp,
    last_id: Id,
    pub promises: BTreeMap<(Id, &'static str), Promise>,
    /// The topics that a message is sent to: the parent, and perhaps a lite topic.
    pub topics: BTreeMap<Id, Vec<&'static str>>,
    /// Whatever has been seen in each of [`QUEUES`], by offset.
    pub seen: [Vec<Stored>; QUEUES.len()],
    pub batches: Vec<[Id; 3]>,
    pub handles: Vec<(Id, RecallHandle)>,
    pub halves: BTreeMap<Id, Half>,
    pub leases: BTreeMap<(Group, Id), Lease>,
    /// The last confirmed value of each, and those written since, each with a serial number.
    pub registers: BTreeMap<Register, Vec<(Id, Option<u64>)>>,
}

impl Model {
    pub fn new(now: Timestamp) -> Self {
        Self { now, ..Self::default() }
    }

    pub fn next_id(&mut self) -> Id {
        self.last_id += 1;
        self.last_id
    }

    /// Everything that the broker has taken so far is stored.
    pub fn flush(&mut self) {
        for lease in self.leases.values_mut() {
            lease.surely_hidden_until = lease.hidden_until;
            if lease.recorded == Certainty::Maybe {
                lease.recorded = Certainty::Sure;
            }
        }
    }

    pub fn restart(&mut self, downtime: Duration) {
        self.now = self.now + downtime;
        for lease in self.leases.values_mut() {
            lease.hidden_until = lease.surely_hidden_until;
            if lease.recorded == Certainty::Maybe {
                lease.recorded = Certainty::Never;
            }
        }
    }

    /// Lets a message appear in `topic`, unless something is known of that already.
    pub fn allow(&mut self, id: Id, topic: &'static str, not_before: Timestamp) {
        let promise = Promise { certainty: Certainty::Maybe, not_before, ..Promise::default() };
        self.promises.entry((id, topic)).or_insert(promise);
    }

    pub fn promise(&mut self, id: Id, topic: &'static str, certainty: Certainty) {
        let promise = self.promises.entry((id, topic)).or_default();
        match certainty {
            Certainty::Never => assert!(!promise.kept, "{id} is withdrawn, but is in {topic}"),
            _ => assert_ne!(promise.certainty, Certainty::Never, "{id} was barred from {topic}"),
        }
        promise.certainty = certainty;
    }

    /// The same, for all the topics that the message was sent to.
    pub fn promise_all(&mut self, id: Id, certainty: Certainty) {
        self.topics[&id].clone().into_iter().for_each(|topic| self.promise(id, topic, certainty));
    }

    pub fn is_in(&self, id: Id, topic: &'static str) -> bool {
        self.promises.get(&(id, topic)).is_some_and(|promise| promise.kept)
    }

    /// A producer has learned that this is the transaction's verdict.
    pub fn decide(&mut self, id: Id, verdict: Verdict) {
        if verdict == Verdict::Commit {
            self.promise(id, DISCARDS, Certainty::Never);
            return self.promise_all(id, Certainty::Sure);
        }
        let was_committed = self.promises.get(&(id, TOPIC)).map(|promise| promise.certainty);
        assert_ne!(was_committed, Some(Certainty::Sure), "{id} has had both verdicts");
        self.promise_all(id, Certainty::Never);
    }

    /// The next message of one of [`QUEUES`] has been read.
    pub fn see(&mut self, queue: usize, message: Stored) {
        let (id, QueueRef { topic, queue_id }) = (id_of(&message), QUEUES[queue]);
        let place = (queue_id, self.seen[queue].len() as u64);
        let promise = self.promises.entry((id, topic)).or_default();
        assert_ne!(promise.certainty, Certainty::Never, "{id} must not be in {topic}");
        assert!(!std::mem::replace(&mut promise.kept, true), "{id} is in {topic} twice");
        assert!(promise.not_before <= self.now.min(message.stamp.stored_at), "{id} is early");
        assert_eq!(promise.place.unwrap_or(place), place, "{id} is not where it was put");
        assert_eq!(message.body.trim().parse(), Ok(id));
        if let Some(group) = Group::ALL.into_iter().find(|group| group.dead_letters() == topic) {
            self.leases.get_mut(&(group, id)).unwrap().finished = Certainty::Sure;
        }
        self.seen[queue].push(message);
    }

    /// Whether `group` still owes work on a message. One that it may never have reached is free to
    /// expire.
    pub fn is_unfinished(&self, group: Group, message: &Stored, has_expired: bool) -> bool {
        let lease = self.leases.get(&(group, id_of(message)));
        group.wants(message)
            && lease.is_none_or(|lease| lease.finished == Certainty::Never)
            && (!has_expired || lease.is_some_and(|lease| lease.recorded == Certainty::Sure))
    }

    /// A pop has returned `batch`, at a time when the queues began at the offsets `starts`.
    pub fn deliver(&mut self, group: Group, batch: Vec<Taken>, starts: [u64; QUEUES.len()]) {
        for (at, taken) in batch.iter().enumerate() {
            self.check_order(group, taken, &batch[..at], starts);
            let id = id_of(taken);
            let lease = self.leases.entry((group, id)).or_insert_with(|| Lease {
                latest: taken.clone(),
                deliveries: 0,
                recorded: Certainty::Never,
                finished: Certainty::Never,
                hidden_until: Timestamp(0),
                surely_hidden_until: Timestamp(0),
            });
            assert!(group.wants(taken), "{group:?} did not ask for {id}");
            assert_ne!(lease.finished, Certainty::Sure, "{group:?} got {id} after finishing it");
            assert!(lease.hidden_until <= self.now, "{group:?} got {id} while it was hidden");
            assert!(taken.reconsume_times <= lease.deliveries.min(MAX_RETRIES));
            lease.deliveries += 1;
            (lease.latest, lease.hidden_until) = (taken.clone(), taken.receipt.deadline());
            lease.finished = Certainty::Never;
            if lease.recorded == Certainty::Never {
                lease.recorded = Certainty::Maybe;
            }
            if lease.deliveries > MAX_RETRIES {
                self.allow(id, group.dead_letters(), Timestamp(0));
            }
        }
    }

    fn check_order(
        &self,
        group: Group,
        taken: &Taken,
        with: &[Taken],
        starts: [u64; QUEUES.len()],
    ) {
        let lite = taken.lite_topic.as_deref();
        let queue = group.queues()[usize::from(lite == Some("b") || taken.receipt.queue_id == 1)];
        let line = taken.get(MESSAGE_GROUP);
        for (offset, earlier) in (0..taken.receipt.offset).zip(&self.seen[queue]) {
            let id = id_of(earlier);
            let must_come_first = match group {
                Group::Plain => line.is_some() && earlier.get(MESSAGE_GROUP) == line,
                Group::Ordered | Group::Lite => with.iter().all(|other| id_of(other) != id),
            };
            let may_be_dead = self.promises.contains_key(&(id, group.dead_letters()));
            let is_out = !may_be_dead && self.is_unfinished(group, earlier, offset < starts[queue]);
            assert!(!(must_come_first && is_out), "{group:?} got {} before {id}", id_of(taken));
        }
    }

    /// Returns a serial number with which to confirm the write.
    pub fn write(&mut self, register: Register, value: u64) -> Id {
        let serial = self.next_id();
        self.registers.entry(register).or_insert(vec![(0, None)]).push((serial, Some(value)));
        serial
    }

    pub fn confirm(&mut self, register: Register, serial: Id) {
        self.registers.get_mut(&register).unwrap().retain(|write| write.0 >= serial);
    }

    pub fn read_back(&mut self, register: Register, value: Option<u64>) {
        let writes = self.registers.get_mut(&register).unwrap();
        assert!(
            writes.iter().any(|write| write.1 == value),
            "{register:?} is {value:?}: {writes:?}"
        );
        *writes = vec![(0, value)];
    }
}
