//! The index of a segment that is being written. Each kind of row is kept as cheaply as it can be.

use std::collections::BTreeSet;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{Family, Label, Location, Query, Row};

#[derive(Debug, Default)]
pub(crate) struct MemoryIndex {
    queues: HashMap<u64, Run>,
    timers: BTreeSet<(u64, Row)>,
    /// Keys and positions, unsorted: every send adds one, and few are ever looked for.
    hashes: Vec<(u64, u64)>,
    rows: usize,
}

/// Consecutive offsets of one queue, as position, size and tag.
#[derive(Debug)]
struct Run {
    first: u64,
    slots: SmallVec<[(u64, u32, u32); 1]>,
}

impl Run {
    fn rows(&self, from: u64) -> impl Iterator<Item = Row> {
        let from = from.max(self.first);
        let slots = self.slots.get((from - self.first) as usize..).unwrap_or_default();
        let row =
            |(order, &(position, size, tag))| Row { order, at: Location { position, size }, tag };
        (from..).zip(slots).map(row)
    }
}

/// A hash row has no size: the entry's header is read instead.
fn hash_row(position: u64) -> Row {
    Row { at: Location { position, size: 0 }, ..Row::default() }
}

impl MemoryIndex {
    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn insert(&mut self, Label { key, order, tag }: Label, at: Location) {
        self.rows += 1;
        match Family::of(key) {
            Family::Queue => {
                let run =
                    self.queues.entry(key).or_insert(Run { first: order, slots: SmallVec::new() });
                run.slots.push((at.position, at.size, tag));
            }
            Family::Timer => drop(self.timers.insert((key, Row { order, at, tag }))),
            Family::Hash => self.hashes.push((key, at.position)),
        }
    }

    pub fn query(&self, Query { key, from: (order, position), limit }: Query) -> Vec<Row> {
        match Family::of(key) {
            Family::Queue => self
                .queues
                .get(&key)
                .map_or_else(Vec::new, |run| run.rows(order).take(limit).collect()),
            Family::Timer => {
                let rows = self.timers.range((key, Row { order, ..hash_row(position) })..);
                rows.take_while(|found| found.0 == key).map(|found| found.1).take(limit).collect()
            }
            Family::Hash => {
                let found =
                    self.hashes.iter().filter(|found| found.0 == key && found.1 >= position);
                found.map(|found| hash_row(found.1)).take(limit).collect()
            }
        }
    }

    /// How many of a queue's rows lie at or after `position`.
    pub fn count_from(&self, queue: u64, position: u64) -> u64 {
        let slots = self.queues.get(&queue).map_or(&[][..], |run| &run.slots);
        slots.iter().rev().take_while(|slot| slot.0 >= position).count() as u64
    }

    /// Every key and row, in order.
    pub fn sorted(&self) -> impl Iterator<Item = (u64, Row)> {
        let mut queues: Vec<_> = self.queues.iter().collect();
        queues.sort_unstable_by_key(|(key, _)| **key);
        let mut hashes = self.hashes.clone();
        hashes.sort_unstable();
        let queues =
            queues.into_iter().flat_map(|(&key, run)| run.rows(0).map(move |row| (key, row)));
        let hashes = hashes.into_iter().map(|(key, position)| (key, hash_row(position)));
        queues.chain(self.timers.iter().copied()).chain(hashes)
    }
}
