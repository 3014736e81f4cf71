//! The index of a segment that is being written. Each kind of row is kept as cheaply as it can be.

use std::collections::BTreeSet;
use std::{iter, mem};

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{Family, Label, Location, Query, Row};

#[derive(Debug, Default)]
pub(crate) struct MemoryIndex {
    queues: HashMap<u64, Run>,
    timers: BTreeSet<(u64, Row)>,
    hashes: Hashes,
    rows: usize,
}

/// Keys and positions in the order of the log, chained by the last bits of the key. Every send adds
/// one and few are ever looked for, so adding one never moves or compares the others.
#[derive(Debug, Default)]
struct Hashes {
    rows: Vec<(u64, u64)>,
    /// For each row, the one before it in its chain. Rows are numbered from 1, and 0 ends a chain.
    earlier: Vec<u32>,
    /// The last row of each chain. There are none while the rows are few enough to look through.
    last: Vec<u32>,
}

impl Hashes {
    /// Their table stays in a core's cache, and a full segment puts 8 to 16 rows in each.
    const CHAINS: usize = 16 << 10;
    const UNCHAINED_ROWS: usize = 1 << 10;

    fn push(&mut self, key: u64, position: u64) {
        self.rows.push((key, position));
        if self.rows.len() > Self::UNCHAINED_ROWS {
            self.last.resize(Self::CHAINS, 0);
            for &(key, _) in &self.rows[self.earlier.len()..] {
                let number = self.earlier.len() as u32 + 1;
                self.earlier
                    .push(mem::replace(&mut self.last[key as usize % Self::CHAINS], number));
            }
        }
    }

    /// The positions of `key`, in order.
    fn positions(&self, key: u64) -> Vec<u64> {
        let position = |&(found, position): &(u64, u64)| (found == key).then_some(position);
        let Some(&last) = self.last.get(key as usize % Self::CHAINS) else {
            return self.rows.iter().filter_map(position).collect();
        };
        let index = |number: u32| (number as usize).checked_sub(1);
        let chain = iter::successors(index(last), |&at| index(self.earlier[at]));
        let mut positions: Vec<_> = chain.filter_map(|at| position(&self.rows[at])).collect();
        positions.reverse();
        positions
    }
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
                Family::Hash => self.hashes.push(key, at.position),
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
                let found = self.hashes.positions(key).into_iter();
                found.filter(|&found| found >= position).map(hash_row).take(limit).collect()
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
        let mut hashes = self.hashes.rows.clone();
        hashes.sort_unstable();
        let queues =
            queues.into_iter().flat_map(|(&key, run)| run.rows(0).map(move |row| (key, row)));
        let hashes = hashes.into_iter().map(|(key, position)| (key, hash_row(position)));
        queues.chain(self.timers.iter().copied()).chain(hashes)
    }
}
