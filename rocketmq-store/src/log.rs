//! The end of the log, in memory: appends gather in a frame until the writer takes it.
//!
//! No file or clock lives here. An append gets its position and enters the index at once; readers
//! are kept from it until [`Progress`] has passed it.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use rocketmq_common::Timestamp;
use serde::Serialize;
use tokio::sync::Notify;

use crate::buffer::{BLOCK, Buffer};
use crate::cache::CHUNK;
use crate::catalog::{Catalog, Note, Segment};
use crate::error::Error;
use crate::format::entry::{self, Kind};
use crate::format::{frame, segment};
use crate::index::memory::MemoryIndex;
use crate::index::{Family, Label, Location, QueueId};
use crate::options::{Flush, Options};
use crate::progress::Progress;

/// With this much waiting for the writer, a larger group would be no faster, only later.
const FULL_FRAME: usize = 2 << 20;

/// The log as seen under the [store's lock](crate::Store::lock).
#[derive(Debug)]
pub struct Log {
    pub(crate) catalog: Catalog,
    pub(crate) open: Option<OpenSegment>,
    /// Sealed segments whose index is not yet in a file.
    pub(crate) unfiled: VecDeque<(u64, Arc<MemoryIndex>)>,
    /// Set once nothing more may be appended.
    pub(crate) refusal: Option<Error>,
    frame: Buffer,
    /// The position of `frame`.
    frame_at: u64,
    options: Options,
    progress: Arc<Progress>,
    writer: Arc<Notify>,
    writer_is_busy: bool,
}

#[derive(Debug, Default)]
pub(crate) struct OpenSegment {
    pub base: u64,
    pub previous_end: u64,
    pub index: MemoryIndex,
    pub first_written: Option<Timestamp>,
    pub must_seal: bool,
    /// Which shelf new timers join, counted from the first.
    shelf: u64,
    /// Timers of that shelf may have been handed out up to this order.
    pub timers_seen: Option<u64>,
}

/// What the writer has to do next.
#[derive(Debug)]
pub(crate) struct Work {
    pub base: u64,
    pub previous_end: u64,
    /// The frame's position, and the frame's length before padding, which is zero if there is none.
    pub position: u64,
    pub filled: usize,
    pub seals: bool,
}

impl Log {
    pub(crate) fn new(
        catalog: Catalog,
        options: Options,
        progress: Arc<Progress>,
        writer: Arc<Notify>,
    ) -> Self {
        let frame_at = catalog.segments.last().map_or(0, |segment| segment.end);
        progress.advance(frame_at);
        Self {
            catalog,
            open: None,
            unfiled: VecDeque::new(),
            refusal: None,
            frame: Buffer::default(),
            frame_at,
            options,
            progress,
            writer,
            writer_is_busy: false,
        }
    }

    /// Appends the record that `write` adds to its vector, given the entry's position.
    pub fn append(&mut self, labels: &[Label], write: impl FnOnce(u64, &mut Vec<u8>)) -> Location {
        self.append_entry(Kind::Record, labels, write)
    }

    /// The position that [`Progress`] must reach for everything so far to be stored.
    pub fn mark(&self) -> u64 {
        self.frame_at + self.frame.len() as u64
    }

    /// Fails if the store is closed or a write has failed.
    pub fn check_writable(&self) -> Result<(), Error> {
        self.refusal.clone().map_or(Ok(()), Err)
    }

    /// Whether the writer keeps up. Appends are taken regardless: the caller holds back those
    /// that can wait.
    pub fn has_room(&self) -> bool {
        self.frame.len() < FULL_FRAME
    }

    /// The offset that a queue's next record gets.
    pub fn next_offset(&self, queue: QueueId) -> u64 {
        self.catalog.queues.get(&queue).map_or(0, |queue| queue.offsets.end)
    }

    /// The offsets of a queue that can be read: stored, and not expired.
    pub fn offsets(&self, queue: QueueId) -> Range<u64> {
        let Some(Range { start, end }) = self.catalog.queues.get(&queue).map(|q| &q.offsets) else {
            return 0..0;
        };
        let stored = self.progress.stored();
        let unstored = self.memory_indexes().map(|(_, index)| index.count_from(queue.0, stored));
        *start..end - unstored.sum::<u64>()
    }

    /// About how many bytes have been appended since a queue's first readable record.
    pub fn bytes_since_first(&self, queue: QueueId) -> u64 {
        let segments = self.catalog.candidates(queue, self.offsets(queue).start);
        segments.first().map_or(0, |segment| self.mark() - segment.base)
    }

    /// Forgets a queue. Its records stay until they expire.
    pub fn drop_queue(&mut self, queue: QueueId) {
        if self.catalog.queues.contains_key(&queue) {
            self.note(&Note::QueueDropped(queue));
        }
    }

    /// The positions that the log spans.
    pub fn positions(&self) -> Range<u64> {
        self.catalog.start..self.mark()
    }

    pub(crate) fn memory_indexes(&self) -> impl Iterator<Item = (u64, &MemoryIndex)> {
        let unfiled = self.unfiled.iter().map(|(base, index)| (*base, &**index));
        self.open.iter().map(|open| (open.base, &open.index)).chain(unfiled)
    }

    pub(crate) fn note(&mut self, note: &Note) {
        let at = self.append_value(Kind::Note, note);
        self.catalog.apply(note, at.position);
    }

    pub(crate) fn append_value(&mut self, kind: Kind, value: &impl Serialize) -> Location {
        self.append_entry(kind, &[], |_, out| encode(value, out))
    }

    fn append_entry(
        &mut self,
        kind: Kind,
        labels: &[Label],
        write: impl FnOnce(u64, &mut Vec<u8>),
    ) -> Location {
        let open = self.open.get_or_insert_with(|| {
            let previous_end = self.frame_at;
            let base = base_after(previous_end);
            self.frame_at = base + segment::HEADER;
            self.catalog.segments.push(Segment {
                base,
                end: self.frame_at,
                last_written: Timestamp(0),
            });
            OpenSegment { base, previous_end, ..OpenSegment::default() }
        });
        if self.frame.len() == 0 {
            self.frame.resize(frame::HEADER, 0);
        }
        // A timer behind its shelf's cursor would never be taken. That needs a clock that was
        // set back, or an overdue timer that is carried forward; it gets a new shelf.
        let is_timer = |label: &Label| Family::of(label.key) == Family::Timer;
        if labels.iter().any(|label| is_timer(label) && Some(label.order) < open.timers_seen) {
            (open.shelf, open.timers_seen) = (open.shelf + 1, None);
        }
        let shelf = open.shelf;
        let labels = labels.iter().map(|&label| match is_timer(&label) {
            true => Label { key: label.key + shelf, ..label },
            false => label,
        });

        let position = self.frame_at + self.frame.len() as u64;
        let size = entry::append(&mut self.frame, kind, labels.clone(), |out| write(position, out));
        let at = Location { position, size };
        for label in labels {
            self.catalog.add(open.base, label);
            open.index.insert(label, at);
        }
        self.wake_writer();
        at
    }

    /// Has the writer seal the open segment, if there is one.
    pub(crate) fn request_seal(&mut self) {
        if let Some(open) = &mut self.open {
            open.must_seal = true;
            self.wake_writer();
        }
    }

    fn wake_writer(&mut self) {
        if !mem::replace(&mut self.writer_is_busy, true) {
            self.writer.notify_one();
        }
    }

    /// Swaps the frame for the writer's empty `buffer`. With nothing to do, the writer must sleep
    /// until it is woken.
    pub(crate) fn take_work(&mut self, buffer: &mut Buffer, now: Timestamp) -> Option<Work> {
        let (position, filled) = (self.frame_at, self.frame.len());
        let Some(open) = self.open.as_mut().filter(|open| filled > 0 || open.must_seal) else {
            self.writer_is_busy = false;
            return None;
        };
        if filled > 0 {
            // A synced block is never written again, so no later write can tear it.
            let alignment = if self.options.flush == Flush::Sync { BLOCK } else { frame::HEADER };
            self.frame.resize(frame::padded(filled, alignment), frame::FILLER);
            self.frame_at += self.frame.len() as u64;
            mem::swap(&mut self.frame, buffer);
            open.first_written.get_or_insert(now);
            let segment = self.catalog.segments.last_mut().expect("the open one is listed");
            (segment.end, segment.last_written) = (self.frame_at, now);
        }
        let seals = open.must_seal
            || self.frame_at - open.base >= self.options.segment_bytes
            || open.index.rows() >= self.options.segment_rows;
        let work =
            Work { base: open.base, previous_end: open.previous_end, position, filled, seals };
        if let Some(sealed) = self.open.take_if(|_| seals) {
            self.unfiled.push_back((sealed.base, Arc::new(sealed.index)));
        }
        Some(work)
    }
}

/// Where the segment starts that follows one that ends at `end`.
pub(crate) fn base_after(end: u64) -> u64 {
    end.next_multiple_of(CHUNK as u64)
}

pub(crate) fn encode(value: &impl Serialize, out: &mut Vec<u8>) {
    *out = postcard::to_extend(value, mem::take(out)).expect("changes are plain data");
}
