//! Asking the indexes: for a stretch of a queue, or for the records with a key. An index that is
//! missing or damaged is made again on the spot.

use std::io::ErrorKind;
use std::ops::{ControlFlow, Range};

use rocketmq_common::Timestamp;

use crate::catalog::Segment;
use crate::derived::Place;
use crate::disk::Access;
use crate::error::{Error, Result};
use crate::files::Wait;
use crate::format::entry::Entry;
use crate::format::segment::SegmentFile;
use crate::index::filter::KeyFilter;
use crate::index::{Family, HASH_KEYS, Key, Query, QueueId, Row};
use crate::reader::Reader;
use crate::store::Core;

impl Reader {
    /// Up to `limit` rows of a queue from `offset` on. Compaction leaves gaps between them. There
    /// are none if that offset cannot be [read](crate::Log::offsets).
    pub async fn queue(&self, queue: QueueId, offset: u64, limit: usize) -> Result<Vec<Row>> {
        let mut rows = Vec::<Row>::new();
        self.run(move |core, wait| {
            let stored = core.progress.stored();
            while rows.len() < limit {
                let (known, from) =
                    (rows.len(), rows.last().map_or(offset, |last| last.order.saturating_add(1)));
                let more = core.stretch(queue, from, limit - known, wait)?;
                rows.extend(more.into_iter().take_while(|row| row.at.end() <= stored));
                if rows.len() == known {
                    break;
                }
            }
            Ok(std::mem::take(&mut rows))
        })
        .await
    }

    /// Shows `visit` the stored records that are labelled `key`, newest first, until it breaks.
    /// Segments that lie before `position`, or outside `written`, are not searched, and records
    /// that have left their queues are not shown.
    pub async fn find<T>(
        &self,
        key: Key,
        position: u64,
        written: Range<Timestamp>,
        mut visit: impl FnMut(&[u8]) -> ControlFlow<T>,
    ) -> Result<Option<T>> {
        let query = Query { key: key.0, from: (0, 0), limit: usize::MAX };
        let (mut segments, filed) = self.core.written_within(position, written);
        let earned = self.core.key_filters.lock().narrow(key.0, &mut segments, filed);
        if let Some(segment) = earned {
            let core = self.core.clone();
            // A failure is met again, and reported, by the search itself.
            drop(self.core.files.spawn(move || core.make_key_filter(&segment)));
        }
        for base in segments.into_iter().rev().map(|segment| segment.start) {
            let rows = self.run(move |core, wait| core.query(base, query, wait)).await?;
            let stored = self.core.progress.stored();
            let mut positions: Vec<_> = rows.iter().map(|row| row.at.position).collect();
            positions.dedup();
            for position in positions.into_iter().rev().filter(|&position| position < stored) {
                let bytes =
                    match self.run(move |core, wait| core.read_unsized(position, wait)).await {
                        Err(Error::Expired(_)) => continue,
                        bytes => bytes?.unwrap_or_default(),
                    };
                let entry = match self.core.verified(position, &bytes) {
                    Ok(entry) if self.core.has_left_its_queues(&entry) => continue,
                    Err(Error::Expired(_)) => continue,
                    entry => visit(entry?.payload),
                };
                if let ControlFlow::Break(found) = entry {
                    return Ok(Some(found));
                }
            }
        }
        Ok(None)
    }
}

impl Core {
    /// The segments from `position` on that may hold records of these times, and the position up
    /// to which segments are filed.
    fn written_within(&self, position: u64, written: Range<Timestamp>) -> (Vec<Range<u64>>, u64) {
        let log = self.log.lock();
        let catalog = &log.catalog;
        let may_hold = |&at: &usize| {
            // A record is stamped a moment before its frame is written, which may be in the next
            // segment; so the segment two back is the one that surely ended earlier.
            let earlier = at.checked_sub(2).map(|at| catalog.segments[at].last_written);
            catalog.segments[at].last_written >= written.start && earlier <= Some(written.end)
        };
        let places = catalog.places(position..u64::MAX).filter(may_hold);
        let segments = places.map(|at| &catalog.segments[at]).filter(|it| !it.is_empty());
        (segments.map(|it| it.base()..it.end).collect(), log.filed().last().map_or(0, |it| it.end))
    }

    fn make_key_filter(&self, segment: &Range<u64>) -> Result<()> {
        let add = |filter: &mut KeyFilter, key, _| {
            filter.add(key);
            true
        };
        let filter = self.walk(segment.start, (HASH_KEYS, (0, 0)), Wait::AsNeeded, add)?;
        self.key_filters.lock().insert(segment, filter);
        Ok(())
    }

    fn has_left_its_queues(&self, entry: &Entry) -> bool {
        let catalog = &self.log.lock().catalog;
        let labels = entry.labels().filter(|label| Family::of(label.key) == Family::Queue);
        let needed =
            labels.map(|it| catalog.needs(0, it.key, &Row { order: it.order, ..Row::default() }));
        needed.max() == Some(false)
    }

    /// The first rows from `offset` on, as far as the segment that holds them goes.
    fn stretch(&self, queue: QueueId, offset: u64, limit: usize, wait: Wait) -> Result<Vec<Row>> {
        let query = Query { key: queue.0, from: (offset, 0), limit };
        let Some((likely, end)) = self.log.lock().catalog.whereabouts(queue, offset) else {
            return Ok(Vec::new());
        };
        let rows = self.query(likely.start, query, wait)?;
        if !rows.is_empty() {
            return Ok(rows);
        }
        // Between two landmarks: find the last segment whose part of the queue starts no later.
        let mut from = likely.start;
        let candidates: Vec<_> =
            self.log.lock().catalog.within(likely).iter().map(Segment::base).collect();
        let mut open = &candidates[..];
        while !open.is_empty() {
            let (before, rest) = open.split_at(open.len() / 2);
            open = before;
            for (at, &base) in rest.iter().enumerate() {
                let start = self.query(base, Query { from: (0, 0), limit: 1, ..query }, wait)?;
                let Some(start) = start.first() else { continue };
                if start.order <= offset {
                    (open, from) = (&rest[at + 1..], base);
                }
                break;
            }
        }
        // That holds the offset, unless it falls into a gap.
        while let Some(segment) = { self.log.lock().catalog.within(from..end).first().copied() } {
            let rows = self.query(segment.base(), query, wait)?;
            if !rows.is_empty() {
                return Ok(rows);
            }
            from = segment.end;
        }
        Ok(Vec::new())
    }

    pub fn query(&self, segment: u64, query: Query, wait: Wait) -> Result<Vec<Row>> {
        if let Some((_, index)) = self.log.lock().memory_indexes().find(|(at, _)| *at == segment) {
            return Ok(index.query(query));
        }
        self.walk(segment, (query.key, query.from), wait, |rows, key, row| {
            query.gather(rows, key, row)
        })
    }

    /// Lets `gather` see the rows of a filed segment from `start` on, for as long as it wants more.
    /// If the index fails, it is made again, and the gathering starts over.
    pub fn walk<T: Default>(
        &self,
        segment: u64,
        start: Place,
        wait: Wait,
        mut gather: impl FnMut(&mut T, u64, Row) -> bool,
    ) -> Result<T> {
        let mut walk = || {
            let (segment, mut gathered) = (self.segment(segment)?, T::default());
            if !segment.is_empty() {
                self.derived
                    .walk(&segment, start, wait, &mut |key, row| gather(&mut gathered, key, row))?;
            }
            Ok::<_, Error>(gathered)
        };
        match walk() {
            Err(error) if !error.is(ErrorKind::WouldBlock) => wait.allowed()?,
            done => return done,
        }
        let _deriving = self.files.deriving.lock();
        // Another reader may have repaired it while this one waited.
        walk().or_else(|error| {
            self.check_running()?;
            tracing::warn!(%error, "rebuilding an index from the log");
            let segment = self.segment(segment)?;
            let file = SegmentFile::open(&self.files, segment.base(), Access::Buffered);
            let index = self.noting_damage(file.and_then(|file| file.index(segment.end)))?;
            self.derived.put_index(&segment, &index)?;
            walk()
        })
    }
}
