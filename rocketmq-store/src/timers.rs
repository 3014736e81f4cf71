//! Records that wait for their turn. A pending timer is a row in its segment's index and takes no
//! memory of its own; each segment's rows are sorted, so the next ones are found by merging.
//!
//! One caller at a time may hold timers: it [lists](Reader::timers) some, acts on the first few,
//! and [takes](Locked::take_timers) those under the same lock.

use std::collections::BTreeMap;

use tokio::sync::Mutex;

use crate::catalog::{Note, Shelf, ShelfId};
use crate::error::Result;
use crate::files::Wait;
use crate::index::{Query, Row};
use crate::log::Log;
use crate::reader::Reader;
use crate::space::Need;
use crate::store::{Core, Locked, State, Store};

/// How many rows a recount holds at a time.
const COUNTED_ROWS: usize = 4096;

/// A record that was appended with a [timer label](crate::Label::timer) and not yet taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timer {
    /// Its order, place and tag.
    pub row: Row,
    shelf: ShelfId,
}

impl Reader {
    /// The first `limit` pending timers whose order is at most `until`, among those that lie
    /// before the position `before`.
    pub async fn timers(&self, until: u64, before: u64, limit: usize) -> Result<Vec<Timer>> {
        self.run(move |core, wait| {
            let shelves: Vec<_> = {
                let log = &mut *core.log.lock();
                if let Some(open) = log.open.as_mut().filter(|open| open.header.base < before) {
                    open.timers_seen = open.timers_seen.max(Some(until));
                }
                let shelves = log.catalog.shelves.iter().filter(|(id, _)| id.segment < before);
                let due = shelves.filter(|(_, shelf)| shelf.pending > 0 && shelf.earliest <= until);
                due.map(|(id, shelf)| (*id, *shelf)).collect()
            };
            let mut timers = Vec::new();
            for (id, seen) in shelves {
                let rows =
                    core.query(id.segment, Query { key: id.key, from: seen.cursor, limit }, wait)?;
                let log = &mut *core.log.lock();
                let shelf = log.catalog.shelves.get_mut(&id);
                // Unless one was added meanwhile, we now know when the shelf is next needed.
                if let Some(shelf) = shelf.filter(|shelf| shelf.pending == seen.pending) {
                    match rows.first() {
                        Some(first) => shelf.earliest = first.order,
                        None => shelf.pending = 0,
                    }
                }
                let due = rows.into_iter().take_while(|row| row.order <= until);
                timers.extend(due.map(|row| Timer { row, shelf: id }));
            }
            timers.sort();
            timers.truncate(limit);
            Ok(timers)
        })
        .await
    }

    /// The first `limit` pending timers, only to be looked at. Anyone may ask at any time.
    pub async fn peek_timers(&self, limit: usize) -> Result<Vec<Row>> {
        self.run(move |core, wait| {
            let mut shelves: Vec<_> = core.log.lock().catalog.shelves.clone().into_iter().collect();
            shelves.retain(|(_, shelf)| shelf.pending > 0);
            shelves.sort_by_key(|(_, shelf)| shelf.earliest);
            let mut rows: Vec<Row> = Vec::new();
            for (id, shelf) in shelves {
                if rows.len() == limit && rows.last().is_none_or(|last| last.order < shelf.earliest)
                {
                    break;
                }
                let query = Query { key: id.key, from: shelf.cursor, limit };
                rows.extend(core.query(id.segment, query, wait)?);
                rows.sort();
                rows.truncate(limit);
            }
            Ok(rows)
        })
        .await
    }
}

impl<S: State> Store<S> {
    /// Takes the timers that are no longer [wanted](State::wants_timer) out of the
    /// [count](Log::pending_timers). `turn` is the lock of those who take timers.
    pub async fn recount_timers(&self, turn: &Mutex<()>) -> Result<()> {
        let ids = Vec::from_iter(self.lock_for(Need::Relief)?.log.catalog.shelves.keys().copied());
        for id in ids {
            let _turn = turn.lock().await;
            let (shelf, mark) = {
                let log = &self.lock().log;
                (log.catalog.shelves.get(&id).copied(), log.mark())
            };
            let Some(shelf) = shelf.filter(|shelf| shelf.pending > 0) else { continue };
            let core = self.reader.core.clone();
            let tags = self.reader.core.files.spawn(move || core.tags(id, shelf, mark)).await?;

            let Locked { state, log } = &mut self.lock_for(Need::Relief)?;
            let wanted = tags.iter().filter(|(tag, _)| state.wants_timer(**tag));
            let count = shelf.pending.saturating_sub(wanted.map(|(_, count)| count).sum());
            if count > 0 {
                log.note(Note::TimersTaken { shelf: id, cursor: shelf.cursor, count });
            }
        }
        Ok(())
    }
}

impl Core {
    /// How many timers of each tag a shelf has that are not taken, and lie before `end`.
    fn tags(&self, id: ShelfId, shelf: Shelf, end: u64) -> Result<BTreeMap<u32, u64>> {
        let (mut tags, mut from) = (BTreeMap::new(), shelf.cursor);
        loop {
            let query = Query { key: id.key, from, limit: COUNTED_ROWS };
            let rows = self.query(id.segment, query, Wait::AsNeeded)?;
            let Some(last) = rows.last() else { return Ok(tags) };
            from = (last.order, last.at.position + 1);
            for row in rows.iter().filter(|row| row.at.position < end) {
                *tags.entry(row.tag).or_default() += 1;
            }
        }
    }
}

impl<S: State> Locked<'_, S> {
    /// Marks as done the first few of what [`Reader::timers`] returned.
    pub fn take_timers(&mut self, timers: &[Timer]) {
        let mut taken = BTreeMap::<ShelfId, ((u64, u64), u64)>::new();
        for Timer { row, shelf } in timers {
            let (cursor, count) = taken.entry(*shelf).or_default();
            *cursor = (row.order, row.at.position + 1);
            // One that is not wanted leaves the count by a recount, which may have come first.
            *count += u64::from(self.state.wants_timer(row.tag));
        }
        for (shelf, (cursor, count)) in taken {
            self.log.note(Note::TimersTaken { shelf, cursor, count });
        }
    }
}

impl Log {
    /// No pending timer has a lower order than this. Listing timers makes it more exact.
    pub fn earliest_timer(&self) -> Option<u64> {
        let shelves = self.catalog.shelves.values();
        shelves.filter(|shelf| shelf.pending > 0).map(|shelf| shelf.earliest).min()
    }

    /// How many timers are pending, with those that have ceased to be wanted since the last
    /// [recount](Store::recount_timers).
    pub fn pending_timers(&self) -> u64 {
        self.catalog.shelves.values().map(|shelf| shelf.pending).sum()
    }
}
