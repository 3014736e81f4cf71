//! Letting records go, in two steps.
//!
//! 1. [`expiry`] is decided by a master and written to the log. It moves each queue past its old
//!    records, and *releases* the old part of the log. Nothing can be read of what has expired.
//! 2. [`tidying`] is done by each node for itself. It rewrites a segment with only its live
//!    records, and all that remains of a run of segments without any is one header.
//!
//! | A record | Is live |
//! |---|---|
//! | That the owner [holds](crate::State::held) | Always |
//! | In a queue | Until it expires there, or the owner says that it is superseded |
//! | That is a timer | Until it is taken, or no longer [wanted](crate::State::wants_timer) |
//! | Of any other kind | Until its segment is released |
//!
//! Changes and notes are never live: a segment is thinned only once the state is restated after it.

mod expiry;
mod offloading;
mod tidying;

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use crate::index::QueueId;

/// How long records are kept, counted from the last write to their segment.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Retention {
    /// Until a segment is released.
    pub log: Duration,
    /// How long queues keep their records.
    pub queues: Duration,
    /// The queues that keep theirs for another time, in order.
    pub exceptions: Vec<(Range<QueueId>, Duration)>,
}

impl Retention {
    /// The same time for everything.
    pub fn of(time: Duration) -> Self {
        Self { log: time, queues: time, exceptions: Vec::new() }
    }

    fn of_queue(&self, queue: QueueId) -> Duration {
        let place = self.exceptions.partition_point(|(queues, _)| queues.end <= queue);
        let exception = self.exceptions.get(place).filter(|(queues, _)| queues.contains(&queue));
        exception.map_or(self.queues, |(_, time)| *time)
    }

    /// The ages at which some queue loses records.
    fn ages(&self) -> BTreeSet<Duration> {
        self.exceptions.iter().map(|(_, time)| *time).chain([self.queues]).collect()
    }

    fn digest(&self) -> u64 {
        let mut bytes = Vec::new();
        crate::log::encode(self, &mut bytes);
        xxhash_rust::xxh3::xxh3_64(&bytes)
    }
}
