//! What clients have been told, and so what must stay true.

use std::collections::{BTreeMap, BTreeSet};

/// Messages are numbered, and a message's body is its number.
#[derive(Debug, Default)]
pub struct Oracle {
    pub numbered: u64,
    pub acknowledged: u64,
    pub epochs: BTreeSet<u64>,
    /// The message that a producer or a consumer has been shown at each offset.
    offsets: BTreeMap<u64, u64>,
    /// Must be published: stored sends, timers and commits.
    pub owed: BTreeSet<u64>,
    /// Must not be: stored rollbacks.
    pub withdrawn: BTreeSet<u64>,
    /// Stored half messages, by position. Verdicts on them are repeated at random.
    pub halves: Vec<(u64, u64)>,
    /// Must not be popped again.
    pub finished: BTreeSet<u64>,
    /// The highest offset whose commit was stored.
    pub committed: u64,
    /// Users whose revocation was stored.
    pub revoked: BTreeSet<u64>,
    pub violation: Option<String>,
    /// A hash of what was seen when, which shows whether a replay was exact.
    pub digest: u64,
}

pub fn mix(hash: u64, value: u64) -> u64 {
    (hash.rotate_left(23) ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Oracle {
    pub fn require(&mut self, holds: bool, violation: impl FnOnce() -> String) {
        if !holds {
            self.violation.get_or_insert_with(violation);
        }
    }

    pub fn see(&mut self, offset: u64, message: u64) {
        let now = turmoil::sim_elapsed().unwrap_or_default().as_millis() as u64;
        self.digest = [now, offset, message].into_iter().fold(self.digest, mix);
        let first = *self.offsets.entry(offset).or_insert(message);
        self.require(first == message, || {
            format!("offset {offset} held message {first}, and then {message}")
        });
    }

    /// Checks the whole queue, once every timer is due.
    pub fn audit(&mut self, queue: &[u64]) {
        let published = BTreeSet::from_iter(queue.iter().copied());
        let shown = self.offsets.last_key_value().map_or(0, |(&last, _)| last as usize + 1);
        self.require(shown <= queue.len(), || {
            format!("{shown} offsets were shown, and {} remain", queue.len())
        });
        self.require(published.len() == queue.len(), || "a message was published twice".into());
        let lost = self.owed.difference(&published).next().copied();
        self.require(lost.is_none(), || format!("the acknowledged message {lost:?} is lost"));
        let revived = self.withdrawn.intersection(&published).next().copied();
        self.require(revived.is_none(), || {
            format!("the rolled-back message {revived:?} was published")
        });
        (0..).zip(queue).for_each(|(offset, &message)| self.see(offset, message));
    }
}
