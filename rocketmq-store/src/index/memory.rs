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

/// The rows of one queue, as offset, position, size and tag.
#[derive(Debug, Default)]
struct Run(SmallVec<[(u64, u64, u32, u32); 1]>);

impl Run {
    fn rows(&self, from: u64) -> impl Iterator<Item = Row> {
        let slots = self.0[self.0.partition_point(|slot| slot.0 < from)..].iter();
        slots.map(|&(order, position, size, tag)| Row {
            order,
            at: Location { position, size },
            tag,
        })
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

    pub fn insert(&mut self, labels: impl Iterator<Item = Label>, at: Location) {
        for Label { key, order, tag } in labels {
            self.rows += 1;
            match Family::of(key) {
                Family::Queue => {
                    self.queues.entry(key).or_default().0.push((order, at.position, at.size, tag))
                }
                Family::Timer => drop(self.timers.insert((key, Row { order, at, tag }))),
                Family::Hash => self.hashes.push((key, at.position)),
            }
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

    /// The offset of a queue's first row that lies at or after `position`.
    pub fn first_from(&self, queue: u64, position: u64) -> Option<u64> {
        let slots = self.queues.get(&queue)?.0.iter().rev();
        slots.take_while(|slot| slot.1 >= position).last().map(|slot| slot.0)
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
