//! What the store knows without reading a file: its segments, each queue's bounds, and how far the
//! timers of each segment have been taken.
//!
//! It follows from the log's labels and [`Note`]s, through the same calls whether they are being
//! appended or replayed. Only the form of a segment, and its reviews, are each node's own affair.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use foldhash::HashMap;
use rocketmq_common::Timestamp;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::format::CEILING;
use crate::format::segment::{self, Header};
use crate::index::{Family, Label, QueueId, Row};

/// The most landmarks of one queue, so that memory does not grow with its backlog.
const LANDMARKS: usize = 32;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Catalog {
    /// Before this position, a record outside the queues is needed only if somebody holds it.
    pub released: u64,
    /// Where the whole state was last restated in the log.
    pub restated_at: u64,
    /// A thinned segment has been passed, so the state is unknown until the next restatement.
    pub is_broken: bool,
    /// A digest of the retention that the segments' [`aged`](Segment::aged) refers to.
    pub retention: u64,
    /// Oldest first. The last may still be open.
    pub segments: Vec<Segment>,
    pub queues: HashMap<QueueId, Queue>,
    pub shelves: BTreeMap<ShelfId, Shelf>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Segment {
    pub header: Header,
    pub end: u64,
    pub last_written: Timestamp,
    /// The size of the records that it holds. After a crash this may be too high.
    pub record_bytes: u64,
    /// It has been rewritten with only some of its records. After a crash, opening it tells.
    pub is_thinned: bool,
    /// Queues that are kept for this long or less have been moved past it.
    pub aged: Duration,
    /// How often it may have lost records since it was last reviewed.
    pub doubts: u32,
}

impl Segment {
    /// One that has no frame yet.
    pub fn new(header: Header) -> Self {
        Self { header, end: header.base + segment::HEADER, ..Self::default() }
    }

    pub fn base(&self) -> u64 {
        self.header.base
    }

    /// Whether a log could have it.
    pub fn is_possible(&self) -> bool {
        self.header.is_possible()
            && (self.base() + segment::HEADER..CEILING).contains(&self.end)
            && self.record_bytes <= self.end - self.base()
    }

    /// About the size of its file.
    pub fn size(&self) -> u64 {
        if self.is_thinned { self.record_bytes } else { self.end - self.base() }
    }

    /// Tells this segment from one that a replica had in its place, or had less of.
    pub fn seal(&self) -> u64 {
        self.header.term.nonce ^ self.end
    }

    /// It only marks positions at which nothing is left.
    pub fn is_empty(&self) -> bool {
        self.size() == 0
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
    /// It includes unwanted timers that have been thinned out, until no other is left.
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
    /// All that earlier notes said. The changes that follow make the owner's state from nothing.
    Restating {
        released: u64,
        /// In order.
        queues: Vec<(QueueId, Range<u64>)>,
        shelves: BTreeMap<ShelfId, Shelf>,
    },
    Released(u64),
    /// Nothing. Once it is stored, so is all that came before it.
    Barrier,
    /// Records at these positions have left their queues.
    Doubt(Range<u64>),
}

/// An entry that no log could hold at this point, whatever its checksum says.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Impossible;

impl Note {
    pub fn is_possible(&self) -> bool {
        match self {
            Self::QueueBounds { first, next, .. } => *first.max(next) < CEILING,
            Self::Restating { queues, shelves, .. } => {
                queues.iter().all(|(_, offsets)| offsets.start.max(offsets.end) < CEILING)
                    && shelves.values().all(Shelf::is_possible)
            }
            _ => true,
        }
    }
}

impl Shelf {
    fn is_possible(&self) -> bool {
        self.pending <= u32::MAX.into()
    }
}

impl Catalog {
    /// Whether some log could add up to it.
    pub fn is_possible(&self) -> bool {
        let fits = |Queue { offsets, landmarks }: &Queue| {
            let places = landmarks.iter().map(|mark| Some(mark.segment));
            (offsets.start..CEILING).contains(&offsets.end)
                && landmarks.len() <= LANDMARKS
                && places.chain([self.segments.last().map(Segment::base)]).is_sorted()
        };
        self.segments.iter().all(Segment::is_possible)
            && self.segments.is_sorted_by(|before, after| before.end <= after.base())
            && self.queues.values().all(fits)
            && self.shelves.values().all(Shelf::is_possible)
    }

    /// Takes in a record of `size` bytes at the end of the last segment.
    pub fn add(
        &mut self,
        size: u32,
        labels: impl Iterator<Item = Label>,
    ) -> Result<(), Impossible> {
        let last = self.segments.last_mut().expect("a record lies in a segment");
        last.record_bytes += u64::from(size);
        let segment = last.base();
        for Label { key, order, .. } in labels {
            match Family::of(key) {
                Family::Queue => self.queue(QueueId(key), order).push(order, segment)?,
                Family::Timer => {
                    let empty = Shelf { cursor: (0, 0), earliest: order, pending: 0 };
                    let shelf = self.shelves.entry(ShelfId { segment, key }).or_insert(empty);
                    shelf.earliest = shelf.earliest.min(order);
                    shelf.pending += 1;
                }
                Family::Hash => {}
            }
        }
        Ok(())
    }

    /// Takes in a thinned segment at the end of the log, with the keys and rows of its index.
    pub fn add_thinned(
        &mut self,
        segment: Segment,
        rows: impl Iterator<Item = (u64, Row)>,
    ) -> Result<(), Impossible> {
        self.is_broken = true;
        self.segments.push(segment);
        for (key, row) in rows.take_while(|(key, _)| Family::of(*key) == Family::Queue) {
            self.queue(QueueId(key), row.order).push(row.order, segment.base())?;
        }
        Ok(())
    }

    pub fn apply(&mut self, note: Note, position: u64) {
        match note {
            Note::Restating { released, queues, shelves } => {
                self.restated_at = position;
                if std::mem::take(&mut self.is_broken) {
                    (self.released, self.shelves) = (released, shelves);
                    self.restore(queues);
                    self.doubt(0..position);
                }
            }
            _ if self.is_broken => {}
            Note::QueueBounds { queue, first, next } => self.queue(queue, first).bound(first, next),
            Note::QueueDropped(queue) => drop(self.queues.remove(&queue)),
            Note::TimersTaken { shelf: id, cursor, count } => {
                if let Some(shelf) = self.shelves.get_mut(&id) {
                    (shelf.cursor, shelf.pending) = (cursor, shelf.pending.saturating_sub(count));
                }
            }
            Note::Released(position) => {
                self.doubt(self.released..position);
                self.released = position;
                self.shelves.retain(|id, shelf| id.segment >= position || shelf.pending > 0);
            }
            Note::Barrier => {}
            Note::Doubt(positions) => self.doubt(positions),
        }
    }

    pub fn restatement(&self) -> Note {
        let queues = self.queues.iter().map(|(id, queue)| (*id, queue.offsets.clone()));
        let mut queues: Vec<_> = queues.collect();
        queues.sort_unstable_by_key(|(id, _)| *id);
        Note::Restating { released: self.released, queues, shelves: self.shelves.clone() }
    }

    fn restore(&mut self, queues: Vec<(QueueId, Range<u64>)>) {
        self.queues.retain(|id, _| queues.binary_search_by_key(id, |(id, _)| *id).is_ok());
        for (id, Range { start, end }) in queues {
            let queue = self.queue(id, start);
            queue.offsets.start = start;
            queue.bound(start, end);
        }
    }

    fn doubt(&mut self, positions: Range<u64>) {
        let places = self.places(positions);
        let segments = self.segments[places].iter_mut().filter(|segment| !segment.is_empty());
        segments.for_each(|segment| segment.doubts = segment.doubts.saturating_add(1));
    }

    fn queue(&mut self, id: QueueId, first: u64) -> &mut Queue {
        self.queues.entry(id).or_insert(Queue { offsets: first..first, landmarks: SmallVec::new() })
    }

    /// The position at which the last segment ends.
    pub fn end(&self) -> u64 {
        self.segments.last().map_or(0, |last| last.end)
    }

    /// Which of the segments overlap `positions`.
    pub fn places(&self, positions: Range<u64>) -> Range<usize> {
        let first = self.segments.partition_point(|segment| segment.end <= positions.start);
        first..self.segments.partition_point(|segment| segment.base() < positions.end).max(first)
    }

    /// The segments that overlap `positions`.
    pub fn within(&self, positions: Range<u64>) -> &[Segment] {
        &self.segments[self.places(positions)]
    }

    /// The segment that holds `position`.
    pub fn segment(&self, position: u64) -> Option<Segment> {
        self.within(position..position.saturating_add(1)).first().copied()
    }

    pub fn segment_mut(&mut self, base: u64) -> Option<&mut Segment> {
        let place = self.segments.binary_search_by_key(&base, Segment::base).ok()?;
        self.segments.get_mut(place)
    }

    /// Lists `thinned` in place of all the segments that it covers.
    pub fn replace(&mut self, thinned: Segment) {
        let covered = self.places(thinned.base()..thinned.end);
        self.segments.splice(covered, [thinned]);
        if thinned.is_empty() {
            self.shelves.retain(|id, _| !(thinned.base()..thinned.end).contains(&id.segment));
        }
    }

    /// Where to look for `offset` of a queue: the positions among which it lies, unless it falls
    /// into a gap, and one that lies past the start of the queue's last segment.
    pub fn whereabouts(&self, queue: QueueId, offset: u64) -> Option<(Range<u64>, u64)> {
        let queue = self.queues.get(&queue).filter(|queue| queue.offsets.contains(&offset))?;
        let landmarks = &queue.landmarks;
        let at = landmarks.partition_point(|mark| mark.first_offset <= offset).saturating_sub(1);
        let limit = landmarks.last()?.segment + 1;
        Some((landmarks[at].segment..landmarks.get(at + 1).map_or(limit, |it| it.segment), limit))
    }

    /// Whether a queue still has this row of `segment`'s index, or its timer is still pending.
    pub fn needs(&self, segment: u64, key: u64, row: &Row) -> bool {
        match Family::of(key) {
            Family::Queue => {
                self.queues.get(&QueueId(key)).is_some_and(|it| it.offsets.start <= row.order)
            }
            Family::Timer => (self.shelves.get(&ShelfId { segment, key }))
                .is_some_and(|shelf| shelf.cursor <= (row.order, row.at.position)),
            Family::Hash => false,
        }
    }
}

impl Queue {
    fn push(&mut self, offset: u64, segment: u64) -> Result<(), Impossible> {
        if !(self.offsets.end..CEILING).contains(&offset) {
            return Err(Impossible);
        }
        self.offsets.end = offset + 1;
        if self.landmarks.last().is_some_and(|last| last.segment == segment) {
            return Ok(());
        }
        if self.landmarks.len() == LANDMARKS {
            let gap_without =
                |&at: &usize| self.landmarks[at + 1].segment - self.landmarks[at - 1].segment;
            let least_missed =
                (1..LANDMARKS - 1).min_by_key(gap_without).expect("there are several");
            self.landmarks.remove(least_missed);
        }
        self.landmarks.push(Landmark { first_offset: offset, segment });
        Ok(())
    }

    fn bound(&mut self, first: u64, next: u64) {
        self.offsets = self.offsets.start.max(first)..self.offsets.end.max(first).max(next);
        let passed = self.landmarks.partition_point(|mark| mark.first_offset <= self.offsets.start);
        let needed = usize::from(!self.offsets.is_empty());
        self.landmarks.drain(..passed.saturating_sub(needed));
    }
}
