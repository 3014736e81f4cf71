//! How far one group has come in one queue.
//!
//! Everything before [`Track::next`] is consumed unless it has a [`Lease`]. A group that pulls has
//! no leases, so `next` is its committed offset. A popped message stays where it is and is
//! delivered from there again; no retry topic is involved.
//!
//! Leases of one message group stand in a line, and only the first of a line can fall due.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU64;

use rocketmq_common::Timestamp;
use rocketmq_store::Location;
use serde::{Deserialize, Serialize};

/// With this many messages unfinished, a queue hands out no new ones. It bounds memory when a
/// consumer fails every message of a backlog.
pub(crate) const MAX_LEASES: usize = 1 << 16;

/// A message that the group has reached and not finished.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Lease {
    /// The message, or its copy if retention has passed it.
    pub at: Location,
    pub tag: u32,
    /// The hash of its message group.
    pub line: Option<NonZeroU64>,
    /// Zero for a message that was set aside without being delivered.
    pub deliveries: u32,
    /// The last delivery does not count as an attempt.
    pub excused: bool,
    /// Receipts of this delivery are no older than this, and those of earlier ones are.
    pub delivered_at: Timestamp,
    /// When it may be delivered.
    pub due: Timestamp,
}

impl Lease {
    pub fn line_of(message_group: &str) -> NonZeroU64 {
        NonZeroU64::MIN | xxhash_rust::xxh3::xxh3_64(message_group.as_bytes())
    }

    pub fn failed_attempts(&self) -> u32 {
        self.deliveries.saturating_sub(self.excused.into())
    }
}

/// Word about a message at or after `next`. Pops are answered before they are stored, so after a
/// crash a consumer can hold a good receipt for a pop that the log never saw.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Early {
    Acked,
    Hidden { delivered_at: Timestamp, due: Timestamp },
}

/// The last time that an operator moved the group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Reset {
    pub at: Timestamp,
    /// No consumer has been told yet, so their commits are out of date.
    pub untold: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Track {
    pub next: u64,
    pub reset: Reset,
    /// Volatile: where the last pull ended.
    pub pulled: u64,
    /// Absent when there is nothing in it, because there can be millions of tracks.
    open: Option<Box<Open>>,
}

#[derive(Debug, Default)]
struct Open {
    leases: BTreeMap<u64, Lease>,
    /// Those that are in no line, or first in theirs.
    by_due: BTreeSet<(Timestamp, u64)>,
    lines: BTreeSet<(NonZeroU64, u64)>,
    early: BTreeMap<u64, Early>,
    /// Volatile: names the ordered pop that holds the leases, so that it can be repeated.
    attempt: Option<Box<str>>,
}

impl Track {
    /// Everything before this offset is consumed.
    pub fn committed(&self) -> u64 {
        self.leases().next().map_or(self.next, |(offset, _)| offset)
    }

    /// In the order of their offsets.
    pub fn leases(&self) -> impl Iterator<Item = (u64, Lease)> {
        self.open.iter().flat_map(|open| &open.leases).map(|(&offset, &lease)| (offset, lease))
    }

    pub fn lease_count(&self) -> usize {
        self.open.as_ref().map_or(0, |open| open.leases.len())
    }

    pub fn get(&self, offset: u64) -> Option<Lease> {
        self.open.as_ref()?.leases.get(&offset).copied()
    }

    /// The leases that can be delivered now, longest due first.
    pub fn due(&self, now: Timestamp) -> impl Iterator<Item = (u64, Lease)> {
        self.open.iter().flat_map(move |open| {
            open.by_due.range(..=(now, u64::MAX)).map(|&(_, offset)| (offset, open.leases[&offset]))
        })
    }

    /// Whether the lease on `offset` is among those that are [due](Self::due).
    pub fn is_due(&self, offset: u64, now: Timestamp) -> bool {
        let due = self.get(offset).map(|lease| lease.due).filter(|&due| due <= now);
        due.zip(self.open.as_ref()).is_some_and(|(due, open)| open.by_due.contains(&(due, offset)))
    }

    /// When each of the other leases falls due, soonest first.
    pub fn deadlines(&self, now: Timestamp) -> impl Iterator<Item = Timestamp> {
        let later = self.open.iter().flat_map(move |open| open.by_due.range((now, u64::MAX)..));
        later.map(|&(due, _)| due)
    }

    pub fn is_in_use(&self, line: NonZeroU64) -> bool {
        self.open.as_ref().is_some_and(|open| open.first_in(line).is_some())
    }

    pub fn early(&self, offset: u64) -> Option<Early> {
        self.open.as_ref()?.early.get(&offset).copied()
    }

    pub fn all_early(&self) -> impl Iterator<Item = (u64, Early)> {
        self.open.iter().flat_map(|open| &open.early).map(|(&offset, &early)| (offset, early))
    }

    /// A batch is out, and it is not that of the pop named `attempt`.
    pub fn blocks_ordered_pop(&self, attempt: Option<&str>, now: Timestamp) -> bool {
        let holder = self.open.as_ref().and_then(|open| open.attempt.as_deref());
        self.deadlines(now).next().is_some() && (attempt.is_none() || attempt != holder)
    }

    pub fn set_attempt(&mut self, attempt: Option<&str>) {
        if let Some(open) = &mut self.open {
            open.attempt = attempt.map(Into::into);
        }
    }

    pub fn commit(&mut self, offset: u64) {
        (self.next, self.open) = (offset, None);
    }

    /// Moves `next`, and adds or replaces leases. New ones come in the order of their offsets.
    pub fn lease(&mut self, next: u64, leases: Vec<(u64, Lease)>) {
        self.next = next;
        self.edit(|open| {
            open.early = open.early.split_off(&next);
            for (offset, lease) in leases {
                if let Some(old) = open.leases.insert(offset, lease) {
                    open.by_due.remove(&(old.due, offset));
                    if let Some(left) = old.line.filter(|_| old.line != lease.line) {
                        open.lines.remove(&(left, offset));
                    }
                }
                open.lines.extend(lease.line.map(|line| (line, offset)));
                if lease.line.is_none_or(|line| open.first_in(line) == Some(offset)) {
                    open.by_due.insert((lease.due, offset));
                }
            }
        });
    }

    /// Ends a lease for good, and lets the next of its line step up.
    pub fn settle(&mut self, offset: u64) {
        self.edit(|open| {
            let Some(lease) = open.leases.remove(&offset) else { return };
            open.by_due.remove(&(lease.due, offset));
            let Some(line) = lease.line else { return };
            open.lines.remove(&(line, offset));
            if let Some(first) = open.first_in(line) {
                open.by_due.insert((open.leases[&first].due, first));
            }
        });
    }

    pub fn note_early(&mut self, offset: u64, early: Early) {
        self.edit(|open| _ = open.early.insert(offset, early));
    }

    fn edit(&mut self, edit: impl FnOnce(&mut Open)) {
        edit(self.open.get_or_insert_default());
        self.open.take_if(|open| open.leases.is_empty() && open.early.is_empty());
    }
}

impl Open {
    fn first_in(&self, line: NonZeroU64) -> Option<u64> {
        self.lines.range((line, 0)..=(line, u64::MAX)).next().map(|&(_, offset)| offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn due(track: &Track, now: u64) -> Vec<u64> {
        track.due(Timestamp(now)).map(|(offset, _)| offset).collect()
    }

    #[test]
    fn only_the_first_of_a_line_falls_due_and_the_committed_offset_waits_for_it() {
        let waiting = Lease { line: NonZeroU64::new(7), ..Lease::default() };
        let held = Lease { due: Timestamp(30), ..waiting };
        let mut track = Track::default();
        track.lease(3, vec![(0, held), (1, waiting), (2, Lease { line: None, ..held })]);
        assert_eq!((due(&track, 29), due(&track, 30)), (vec![], vec![0, 2]));

        track.settle(2);
        assert_eq!(track.committed(), 0);
        track.settle(0);
        assert_eq!((due(&track, 0), track.committed()), (vec![1], 1));
        track.settle(1);
        assert_eq!((track.committed(), track.open.is_none()), (3, true));
    }
}
