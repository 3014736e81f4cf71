//! Removing old segments, in three steps so that nothing in use goes with them:
//!
//! 1. [`Store::expire`] moves every queue past them, so that nobody starts on their records.
//! 2. The owner appends again whatever it still needs of them, pending timers included.
//! 3. [`Store::remove_expired`] makes sure that the rest of the log states everything, and syncs
//!    that before it removes a file.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::time::Duration;

use rocketmq_common::Timestamp;

use crate::catalog::{Catalog, Note};
use crate::disk::{FileName, Folder};
use crate::error::Result;
use crate::files::Wait;
use crate::format::entry::Kind;
use crate::index::{Family, QueueId};
use crate::store::{Locked, State, Store};

/// A slowly filling segment is sealed after this share of the retention, or it would never go.
const SEGMENTS_PER_RETENTION: u32 = 8;
/// The most segments that go at once, which bounds the memory and the pause.
const SEGMENTS_PER_ROUND: usize = 16;

impl<S: State> Store<S> {
    /// Hides the oldest segments whose last write is older than `retention`, and returns the
    /// position before which they lie. Call it again after removing them: there may be more.
    pub async fn expire(&self, now: Timestamp, retention: Duration) -> Result<Option<u64>> {
        self.sweep().await?;
        let (expired, cut) = {
            let log = &mut *self.lock_for_writing()?.log;
            let first_written = log.open.as_ref().and_then(|open| open.first_written);
            if first_written.is_some_and(|at| at + retention / SEGMENTS_PER_RETENTION <= now) {
                log.request_seal();
            }
            let in_memory = log.memory_indexes().map(|(base, _)| base).min().unwrap_or(u64::MAX);
            let expired: Vec<_> = (log.catalog.segments.iter().take(SEGMENTS_PER_ROUND))
                .take_while(|old| old.base() < in_memory && old.last_written + retention <= now)
                .copied()
                .collect();
            let Some(last) = expired.last() else { return Ok(None) };
            let cut = crate::log::base_after(last.end);
            (expired, cut)
        };

        let core = self.reader.core.clone();
        let scan = move || {
            let mut firsts = BTreeMap::new();
            for segment in expired {
                core.with_index_file(segment.base(), Wait::AsNeeded, |file| {
                    file.walk((0, (0, 0)), Wait::AsNeeded, |key, row| {
                        let is_queue = Family::of(key) == Family::Queue;
                        firsts.extend(is_queue.then_some((QueueId(key), row.order + 1)));
                        is_queue
                    })
                })?;
            }
            Ok(firsts)
        };
        let firsts = self.reader.core.files.spawn(scan).await?;
        let log = &mut *self.lock_for_writing()?.log;
        for (queue, first) in firsts {
            if log.catalog.queues.get(&queue).is_some_and(|queue| queue.offsets.start < first) {
                log.note(&Note::QueueBounds { queue, first, next: log.next_offset(queue) });
            }
        }
        Ok(Some(cut))
    }

    /// Removes the segments before `cut`, which [`expire`](Self::expire) returned.
    ///
    /// # Panics
    ///
    /// If one of them has a pending timer.
    pub async fn remove_expired(&self, cut: u64) -> Result<()> {
        let mark = {
            let mut locked = self.lock_for_writing()?;
            let mut shelves = locked.log.catalog.shelves.iter();
            assert!(shelves.all(|(id, shelf)| id.segment >= cut || shelf.pending == 0));
            if locked.log.catalog.restated_at < cut {
                locked.restate();
            }
            locked.log.note(&Note::Expired(cut));
            locked.log.mark()
        };
        self.progress().wait(mark).await?;
        self.sweep().await
    }

    /// Removes the files of expired segments once their expiry is stored, which may not have been
    /// so before a crash. They go oldest first, each durably, so that no crash leaves a hole.
    pub(crate) async fn sweep(&self) -> Result<()> {
        let (writer, core) = (self.writer.clone(), self.reader.core.clone());
        let Catalog { start, expired_at, .. } = core.log.lock().catalog;
        if start <= core.swept.load(Ordering::Relaxed) || expired_at >= core.progress.stored() {
            return Ok(());
        }
        let remove = move || {
            writer.sync()?;
            let _deriving = core.files.deriving.lock();
            core.check_running()?;
            for base in core.files.segments()?.into_iter().take_while(|&base| base < start) {
                core.files.remove(FileName::Index(base))?;
                core.files.remove(FileName::Segment(base))?;
                core.files.sync_folder(Folder::Log)?;
            }
            core.swept.store(start, Ordering::Relaxed);
            Ok(())
        };
        self.reader.core.files.spawn(remove).await
    }
}

impl<S: State> Locked<'_, S> {
    /// Appends all that a replay from here would not otherwise learn.
    fn restate(&mut self) {
        let Self { state, log } = self;
        log.note(&Note::Restating);
        let queues = log.catalog.queues.iter().map(|(id, queue)| (*id, queue.offsets.clone()));
        let mut queues: Vec<_> = queues.collect();
        queues.sort_unstable_by_key(|(id, _)| *id);
        for (queue, offsets) in queues {
            log.note(&Note::QueueBounds { queue, first: offsets.start, next: offsets.end });
        }
        state.restate(&mut |change| _ = log.append_value(Kind::Change, &change));
    }
}
