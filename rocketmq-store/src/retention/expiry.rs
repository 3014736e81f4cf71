//! Moving queues past their old records.

use std::ops::Bound::{Excluded, Included};
use std::ops::Range;
use std::time::Duration;

use rocketmq_common::Timestamp;

use super::Retention;
use crate::catalog::{Note, Segment};
use crate::error::{Error, Result};
use crate::files::Wait;
use crate::index::{Family, QueueId};
use crate::log::Log;
use crate::space::Need;
use crate::store::{State, Store};

/// A slowly filling segment is sealed after this share of the retention, or it would never go.
const SEGMENTS_PER_RETENTION: u32 = 8;

impl<S: State> Store<S> {
    /// Hides what `retention` no longer keeps. [`tidy`](Self::tidy) then frees its room.
    pub async fn expire(&self, now: Timestamp, retention: &Retention) -> Result<()> {
        let (ages, digest) = (retention.ages(), retention.digest());
        let age = |segment: &Segment| now.since(segment.last_written);
        let due: Vec<_> = {
            let log = &mut *self.lock_for(Need::Relief)?.log;
            let shortest = ages.first().map_or(retention.log, |age| retention.log.min(*age));
            let first_written = log.open.as_ref().and_then(|open| open.first_written);
            if first_written.is_some_and(|at| now.since(at) >= shortest / SEGMENTS_PER_RETENTION) {
                log.request_seal();
            }
            if std::mem::replace(&mut log.catalog.retention, digest) != digest {
                log.catalog.segments.iter_mut().for_each(|segment| segment.aged = Duration::ZERO);
            }
            let is_due = |it: &&Segment| {
                it.aged < age(it)
                    && ages.range((Excluded(it.aged), Included(age(it)))).next().is_some()
            };
            log.filed().iter().filter(|it| !it.is_empty()).filter(is_due).copied().collect()
        };

        for segment in due {
            let ends = self.ends_of_queues(segment.base()).await?;
            let (log, mut has_lost) = (&mut *self.lock_for(Need::Relief)?.log, false);
            for (queue, end) in ends {
                let is_old = retention.of_queue(queue) <= age(&segment);
                has_lost |= is_old && log.trim(queue, end);
            }
            if has_lost {
                log.note(Note::Doubt(segment.base()..segment.end));
            }
            log.catalog
                .segment_mut(segment.base())
                .into_iter()
                .for_each(|it| it.aged = age(&segment));
        }

        let log = &mut *self.lock_for(Need::Relief)?.log;
        let unreleased = log.filed().iter().skip_while(|it| it.end <= log.catalog.released);
        if let Some(last) = unreleased.take_while(|it| age(it) >= retention.log).last() {
            log.note(Note::Released(last.end));
        }
        Ok(())
    }

    /// Each queue that has records in a segment, with the offset after its last there.
    async fn ends_of_queues(&self, segment: u64) -> Result<Vec<(QueueId, u64)>> {
        let core = self.reader.core.clone();
        let scan = move || {
            core.walk(segment, (0, (0, 0)), Wait::AsNeeded, |ends: &mut Vec<_>, key, row| {
                ends.pop_if(|(queue, _)| *queue == QueueId(key));
                let is_queue = Family::of(key) == Family::Queue;
                ends.extend(is_queue.then_some((QueueId(key), row.order + 1)));
                is_queue
            })
        };
        match self.reader.core.files.spawn(scan).await {
            Err(error @ Error::Damaged { .. }) => {
                tracing::error!(%error, "a segment cannot be read, and retention goes on without it");
                Ok(Vec::new())
            }
            ends => ends,
        }
    }
}

impl Log {
    /// Makes `queues` lose all their records. Their offsets go on where they are.
    pub fn purge(&mut self, queues: impl IntoIterator<Item = QueueId>) {
        let mut hull: Option<Range<u64>> = None;
        for queue in queues {
            let first = self.catalog.whereabouts(queue, self.offsets(queue).start);
            let Some((Range { start, .. }, end)) = first else { continue };
            hull = Some(hull.map_or(start..end, |hull| hull.start.min(start)..hull.end.max(end)));
            self.trim(queue, self.next_offset(queue));
        }
        hull.into_iter().for_each(|hull| self.note(Note::Doubt(hull)));
    }

    /// Has the segments with pending timers reviewed, since some of those are no longer wanted.
    pub fn doubt_timers(&mut self) {
        let shelves = self.catalog.shelves.iter().filter(|(_, shelf)| shelf.pending > 0);
        let mut segments = shelves.map(|(id, _)| id.segment);
        if let Some(first) = segments.next() {
            let last = segments.next_back().unwrap_or(first);
            self.note(Note::Doubt(first..last + 1));
        }
    }

    /// Makes a queue start at `first`, and says whether it started earlier.
    fn trim(&mut self, queue: QueueId, first: u64) -> bool {
        let is_earlier = self.catalog.queues.get(&queue).is_some_and(|it| it.offsets.start < first);
        if is_earlier {
            self.note(Note::QueueBounds { queue, first, next: self.next_offset(queue) });
        }
        is_earlier
    }

    /// The position before which the log is released.
    pub fn released(&self) -> u64 {
        self.catalog.released
    }

    /// Whether some released segment may be waiting for the owner to append again what it holds
    /// there, and the timers that are pending there.
    pub fn has_leftovers(&self) -> bool {
        self.catalog.within(0..self.catalog.released).iter().any(|segment| segment.doubts > 0)
    }
}
