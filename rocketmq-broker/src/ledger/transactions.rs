//! Transactions that have no verdict yet, and when each is next asked about.

use std::collections::{BTreeMap, BTreeSet};

use rocketmq_common::Timestamp;
use rocketmq_store::Location;
use serde::{Deserialize, Serialize};

use super::topic::TopicId;

/// A half message. Its id is the position at which it was first stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Half {
    /// The message, or its copy if retention has passed it.
    pub at: Location,
    pub topic: TopicId,
    pub checks: u32,
    pub check_at: Timestamp,
}

#[derive(Debug, Default)]
pub(crate) struct Transactions {
    open: BTreeMap<u64, Half>,
    by_check: BTreeSet<(Timestamp, u64)>,
    /// Volatile: when the task that checks back means to wake.
    pub wake_at: Timestamp,
}

impl Transactions {
    pub fn len(&self) -> usize {
        self.open.len()
    }

    pub fn get(&self, id: u64) -> Option<&Half> {
        self.open.get(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, &Half)> {
        self.open.iter().map(|(&id, half)| (id, half))
    }

    /// The transaction that is to be asked about first, and when.
    pub fn next_check(&self) -> Option<(Timestamp, u64)> {
        self.by_check.first().copied()
    }

    pub fn put(&mut self, id: u64, half: Half) {
        self.remove(id);
        self.by_check.insert((half.check_at, id));
        self.open.insert(id, half);
    }

    pub fn remove(&mut self, id: u64) -> Option<Half> {
        self.open.remove(&id).inspect(|half| _ = self.by_check.remove(&(half.check_at, id)))
    }

    pub fn forget_topic(&mut self, topic: TopicId) {
        for (id, half) in self.open.extract_if(.., |_, half| half.topic == topic) {
            self.by_check.remove(&(half.check_at, id));
        }
    }
}
