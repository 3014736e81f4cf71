//! Asking the indexes: for a stretch of a queue, or for the records with a key. An index file that
//! is missing or damaged is made again on the spot.

use std::io::ErrorKind;
use std::ops::{ControlFlow, Range};

use rocketmq_common::Timestamp;

use crate::disk::FileName;
use crate::error::{Error, Result};
use crate::files::Wait;
use crate::format::segment::Scan;
use crate::index::file::IndexFile;

use crate::index::{Key, Query, QueueId, Row};
use crate::reader::Reader;
use crate::store::Core;

impl Reader {
    /// Up to `limit` consecutive rows of a queue, starting at `offset`. There are none if that
    /// offset cannot be [read](crate::Log::offsets).
    pub async fn queue(&self, queue: QueueId, offset: u64, limit: usize) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        self.run(move |core, wait| {
            let stored = core.progress.stored();
            while rows.len() < limit {
                let more =
                    core.stretch(queue, offset + rows.len() as u64, limit - rows.len(), wait)?;
                let known = rows.len();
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
    /// Segments that lie before `position`, or outside `written`, are not searched.
    pub async fn find<T>(
        &self,
        key: Key,
        position: u64,
        written: Range<Timestamp>,
        mut visit: impl FnMut(&[u8]) -> ControlFlow<T>,
    ) -> Result<Option<T>> {
        let segments = self.core.log.lock().catalog.segments.clone();
        for (at, segment) in segments.iter().enumerate().rev() {
            if segment.end <= position {
                break;
            }
            // A record is stamped a moment before its frame is written, which may be in the next
            // segment; so the segment two back is the one that surely ended earlier.
            let earlier = at.checked_sub(2).map(|at| segments[at].last_written);
            if segment.last_written < written.start || earlier > Some(written.end) {
                continue;
            }
            let (base, query) =
                (segment.base(), Query { key: key.0, from: (0, 0), limit: usize::MAX });
            let rows = match self.run(move |core, wait| core.query(base, query, wait)).await {
                Err(Error::Expired(_)) => break,
                rows => rows?,
            };
            let stored = self.core.progress.stored();
            let mut positions: Vec<_> = rows.iter().map(|row| row.at.position).collect();
            positions.dedup();
            for position in positions.into_iter().rev().filter(|&position| position < stored) {
                let bytes = self.run(move |core, wait| core.read_unsized(position, wait)).await?;
                let entry = bytes.as_ref().and_then(|bytes| self.core.verified(position, bytes));
                let entry = entry.ok_or_else(|| self.core.damage(position))?;
                if let ControlFlow::Break(found) = visit(entry.payload) {
                    return Ok(Some(found));
                }
            }
        }
        Ok(None)
    }
}

impl Core {
    /// The rows from `offset` on, as far as the segment that holds it goes.
    fn stretch(&self, queue: QueueId, offset: u64, limit: usize, wait: Wait) -> Result<Vec<Row>> {
        let query = Query { key: queue.0, from: (offset, 0), limit };
        let Some(first) = self.log.lock().catalog.candidates(queue, offset).first().copied() else {
            return Ok(Vec::new());
        };
        let rows = self.query(first.base(), query, wait)?;
        if !rows.is_empty() {
            return Ok(rows);
        }
        // Between two landmarks: find the last segment whose part of the queue starts no later.
        let candidates = self.log.lock().catalog.candidates(queue, offset).to_vec();
        let (mut open, mut holder) = (&candidates[..], None);
        while !open.is_empty() {
            let (before, rest) = open.split_at(open.len() / 2);
            open = before;
            for (at, segment) in rest.iter().enumerate() {
                let start =
                    self.query(segment.base(), Query { from: (0, 0), limit: 1, ..query }, wait)?;
                let Some(start) = start.first() else { continue };
                if start.order <= offset {
                    (open, holder) = (&rest[at + 1..], Some(segment.base()));
                }
                break;
            }
        }
        holder.map_or(Ok(Vec::new()), |base| self.query(base, query, wait))
    }

    pub fn query(&self, segment: u64, query: Query, wait: Wait) -> Result<Vec<Row>> {
        if let Some((_, index)) = self.log.lock().memory_indexes().find(|(at, _)| *at == segment) {
            return Ok(index.query(query));
        }
        self.with_index_file(segment, wait, |file| file.query(query, wait))
    }

    /// Runs `read` on a sealed segment's index, and again after repairing it if that fails.
    pub fn with_index_file<T>(
        &self,
        segment: u64,
        wait: Wait,
        mut read: impl FnMut(IndexFile<'_>) -> Result<T>,
    ) -> Result<T> {
        let file = IndexFile::of(&self.files, &self.segment(segment)?);
        match read(file) {
            Err(error) if !error.is(ErrorKind::WouldBlock) => wait.allowed()?,
            done => return done,
        }
        let _deriving = self.files.deriving.lock();
        let end = self.segment(segment)?.end;
        // Another reader may have repaired it while this one waited.
        self.files.forget(FileName::Index(segment));
        read(file).or_else(|error| {
            self.check_running()?;
            tracing::warn!(%error, "rebuilding an index from the log");
            file.write(
                &self.noting_damage(Scan::open(&self.files, segment).and_then(|s| s.index(end)))?,
            )?;
            read(file)
        })
    }
}
