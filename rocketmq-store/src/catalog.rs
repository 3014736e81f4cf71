//! What the store knows without reading a file: its segments, each queue's bounds, and how far the
//! timers of each segment have been taken.
//!
//! It follows from the log's labels and [`Note`]s alone, through the same calls whether they are
//! being appended or replayed.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use rocketmq_common::Timestamp;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::format::segment::Header;
use crate::index::{Family, Label, QueueId};

/// The most landmarks of one queue, so that memory does not grow with its backlog.
const LANDMARKS: usize = 32;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Catalog {
    /// Everything before this position has expired.
    pub start: u64,
    /// Where that was decided. The files stay until the decision is stored everywhere.
    pub expired_at: u64,
    /// Where the whole state was last restated in the log.
    pub restated_at: u64,
    /// Oldest first. The last may still be open.
    pub segments: Vec<Segment>,
    pub queues: HashMap<QueueId, Queue>,
    pub shelves: BTreeMap<ShelfId, Shelf>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Segment {
    pub header: Header,
    pub end: u64,
    pub last_written: Timestamp,
}

impl Segment {
    pub fn base(&self) -> u64 {
        self.header.base
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Queue {
    pub offsets: Range<u64>,
    /// Some of the segments that hold a part of the queue, the first and the last among them.
    landmarks: SmallVec<[Landmark; 1]>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Landmark {
    first_offset: u64,
    segment: u64,
}

/// The timers under one key in one segment. They are taken in order, so a cursor is all the state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ShelfId {
    pub segment: u64,
    pub key: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Shelf {
    /// The least order and position not yet taken.
    pub cursor: (u64, u64),
    /// No pending timer has a lower order.
    pub earliest: u64,
    pub pending: u64,
}

/// A change to the catalog. These are stored: add variants at the end, and change none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Note {
    /// A queue holds no offset before `first`, and has used those before `next`.
    QueueBounds {
        queue: QueueId,
        first: u64,
        next: u64,
    },
    QueueDropped(QueueId),
    TimersTaken {
        shelf: ShelfId,
        cursor: (u64, u64),
        count: u64,
    },
    /// The changes that follow make the owner's state from nothing.
    Restating,
    /// The segments before this position may go.
    Expired(u64),
    /// Nothing. Once it is stored, so is all that came before it.
    Barrier,
}

impl Catalog {
    /// Takes in a label of an entry in `segment`, which is the last.
    pub fn add(&mut self, segment: u64, Label { key, order, .. }: Label) {
        match Family::of(key) {
            Family::Queue => self.queue(QueueId(key), order).push(order, segment),
            Family::Timer => {
                let empty = Shelf { cursor: (0, 0), earliest: order, pending: 0 };
                let shelf = self.shelves.entry(ShelfId { segment, key }).or_insert(empty);
                shelf.earliest = shelf.earliest.min(order);
                shelf.pending += 1;
            }
            Family::Hash => {}
        }
    }

    pub fn apply(&mut self, note: &Note, position: u64) {
        match *note {
            Note::QueueBounds { queue, first, next } => self.queue(queue, first).bound(first, next),
            Note::QueueDropped(queue) => drop(self.queues.remove(&queue)),
            Note::TimersTaken { shelf: id, cursor, count } => {
                if let Some(shelf) = self.shelves.get_mut(&id) {
                    (shelf.cursor, shelf.pending) = (cursor, shelf.pending - count);
                }
            }
            Note::Restating => self.restated_at = position,
            Note::Barrier => {}
            Note::Expired(start) => {
                (self.start, self.expired_at) = (start, position);
                self.segments.retain(|segment| segment.base() >= start);
                self.shelves.retain(|id, _| id.segment >= start);
            }
        }
    }

    fn queue(&mut self, id: QueueId, first: u64) -> &mut Queue {
        self.queues.entry(id).or_insert(Queue { offsets: first..first, landmarks: SmallVec::new() })
    }

    /// Whether the log goes back to its start. A new replica's does not until it has caught up.
    pub fn is_whole(&self) -> bool {
        self.segments.first().is_none_or(|first| first.base() == self.start)
    }

    /// The segment that holds `position`.
    pub fn segment(&self, position: u64) -> Option<Segment> {
        let after = self.segments.partition_point(|segment| segment.base() <= position);
        self.segments[..after].last().copied().filter(|segment| position < segment.end)
    }

    /// The segments among which `offset` of a queue lies, oldest first.
    pub fn candidates(&self, queue: QueueId, offset: u64) -> &[Segment] {
        let queue = self.queues.get(&queue).filter(|queue| queue.offsets.contains(&offset));
        let landmarks = queue.map_or(&[][..], |queue| &queue.landmarks);
        let (before, after) =
            landmarks.split_at(landmarks.partition_point(|l| l.first_offset <= offset));
        let Some(from) = before.last().map(|landmark| landmark.segment) else { return &[] };
        let until = after.first().map_or(from + 1, |landmark| landmark.segment);
        let index = |base| self.segments.partition_point(|segment| segment.base() < base);
        &self.segments[index(from)..index(until)]
    }
}

impl Queue {
    fn push(&mut self, offset: u64, segment: u64) {
        assert_eq!(offset, self.offsets.end, "queue offsets are consecutive");
        self.offsets.end += 1;
        if self.landmarks.last().is_some_and(|last| last.segment == segment) {
            return;
        }
        if self.landmarks.len() == LANDMARKS {
            let gap_without =
                |&at: &usize| self.landmarks[at + 1].segment - self.landmarks[at - 1].segment;
            let least_missed =
                (1..LANDMARKS - 1).min_by_key(gap_without).expect("there are several");
            self.landmarks.remove(least_missed);
        }
        self.landmarks.push(Landmark { first_offset: offset, segment });
    }

    fn bound(&mut self, first: u64, next: u64) {
        self.offsets = self.offsets.start.max(first)..self.offsets.end.max(next);
        let passed = self.landmarks.partition_point(|mark| mark.first_offset <= self.offsets.start);
        let needed = usize::from(!self.offsets.is_empty());
        self.landmarks.drain(..passed.saturating_sub(needed));
    }
}
