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
use crate::disk::Space;
use crate::error::Error;
use crate::format::entry::{self, Kind};
use crate::format::segment::{self, Header, Term};
use crate::format::{Salt, frame};
use crate::index::memory::MemoryIndex;
use crate::index::{Family, Label, Location, QueueId};
use crate::options::{Flush, Options};
use crate::progress::Progress;
use crate::space::{Need, Room};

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
    /// Set while appends are refused for a reason that will pass.
    pub(crate) pause: Option<&'static str>,
    /// The term of new segments; none while they are copied from a master.
    pub(crate) term: Option<Term>,
    pub(crate) salt: Salt,
    pub(crate) room: Room,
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
    pub header: Header,
    pub index: MemoryIndex,
    pub first_written: Option<Timestamp>,
    pub must_seal: bool,
    /// Which shelf new timers join, counted from the first.
    shelf: u64,
    /// Timers of that shelf may have been handed out up to this order.
    pub timers_seen: Option<u64>,
}

/// What the writer has to do next.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Work {
    /// The segment, as it will be when the work is done.
    pub segment: Segment,
    /// Where the buffer goes. It may be empty.
    pub position: u64,
    /// The frame's length before padding, unless the buffer holds a master's finished frames.
    pub filled: Option<usize>,
    pub seals: bool,
    /// How much room may be set aside after it.
    pub spare: u64,
}

impl Log {
    pub(crate) fn new(
        catalog: Catalog,
        salt: Salt,
        space: Space,
        options: Options,
        progress: Arc<Progress>,
        writer: Arc<Notify>,
    ) -> Self {
        let frame_at = catalog.end();
        let epoch = catalog.segments.last().map_or(0, |segment| segment.header.term.epoch);
        Self {
            catalog,
            salt,
            room: Room { space, written: frame_at },
            term: Some(Term::new(epoch)),
            pause: None,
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
    pub fn check_open(&self) -> Result<(), Error> {
        self.refusal.clone().map_or(Ok(()), Err)
    }

    /// Fails likewise, and also while the store is [read-only](Error::ReadOnly), or has no room
    /// even for [changes](Need::Changes).
    pub fn check_writable(&self) -> Result<(), Error> {
        self.check_for(Need::Changes)
    }

    /// Fails unless appends of this kind are taken now.
    pub fn check_for(&self, need: Need) -> Result<(), Error> {
        self.check_open()?;
        let why = self.pause.or(self.term.is_none().then_some("this node is a replica"));
        why.map_or_else(|| self.check_room(need, 0), |why| Err(Error::ReadOnly(why)))
    }

    /// Fails if, with `more` bytes written, the disk would be too full for `need`.
    pub(crate) fn check_room(&self, need: Need, more: u64) -> Result<(), Error> {
        self.room.check(&self.options, need, self.mark().saturating_sub(self.room.written) + more)
    }

    /// Whether the disk is below its floor.
    pub fn is_short_of_room(&self) -> bool {
        self.check_room(Need::Records, 0).is_err()
    }

    /// The disk as it was last measured, and its floor.
    pub fn space(&self) -> (Space, u64) {
        (self.room.space, self.room.floor(&self.options))
    }

    /// Below the floor, segments are kept small, so that what changes take is soon won back.
    pub(crate) fn seal_if_short_of_room(&mut self) {
        let size = self.open.as_ref().map_or(0, |open| self.mark() - open.header.base);
        if self.term.is_some()
            && size > self.room.floor(&self.options) / 16
            && self.is_short_of_room()
        {
            self.request_seal();
        }
    }

    /// Appends nothing of meaning, so that [`mark`](Self::mark) lies after all that has happened.
    pub fn barrier(&mut self) {
        self.note(Note::Barrier);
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
        let unstored = self.memory_indexes().filter_map(|(_, it)| it.first_from(queue.0, stored));
        *start..unstored.min().map_or(*end, |unstored| unstored.max(*start))
    }

    /// About how many bytes have been appended since a queue's first readable record.
    pub fn bytes_since_first(&self, queue: QueueId) -> u64 {
        let first = self.catalog.whereabouts(queue, self.offsets(queue).start);
        first.map_or(0, |(positions, _)| self.mark() - positions.start)
    }

    /// Makes a new log start at `position` or a little later.
    ///
    /// # Panics
    ///
    /// If anything has been appended.
    pub fn start_at(&mut self, position: u64) {
        assert_eq!(self.mark(), 0, "the log is new");
        self.start_own_segment(base_after(position));
        self.barrier();
    }

    /// Makes a queue go on at `offset`, if that lies past its end. What it holds counts as expired.
    pub fn start_queue_at(&mut self, queue: QueueId, offset: u64) {
        if offset > self.next_offset(queue) {
            self.note(Note::QueueBounds { queue, first: offset, next: offset });
        }
    }

    /// Forgets a queue. Its records stay until they expire.
    pub fn drop_queue(&mut self, queue: QueueId) {
        if self.catalog.queues.contains_key(&queue) {
            self.note(Note::QueueDropped(queue));
        }
    }

    /// The positions that the log spans, from the first segment that holds anything.
    pub fn positions(&self) -> Range<u64> {
        let first = self.catalog.segments.iter().find(|segment| !segment.is_empty());
        first.map_or(self.mark(), Segment::base)..self.mark()
    }

    /// About how many bytes the segments take, here or in a tier.
    pub fn size(&self) -> u64 {
        self.catalog.segments.iter().map(Segment::size).sum()
    }

    /// Whether every segment is sealed, and has its index where retention looks for it.
    pub fn is_all_filed(&self) -> bool {
        self.memory_indexes().next().is_none()
    }

    /// The segments that are sealed and stored, and whose indexes have left memory.
    pub(crate) fn filed(&self) -> &[Segment] {
        self.catalog
            .within(0..self.memory_indexes().map(|(base, _)| base).min().unwrap_or(u64::MAX))
    }

    pub(crate) fn memory_indexes(&self) -> impl Iterator<Item = (u64, &MemoryIndex)> {
        let unfiled = self.unfiled.iter().map(|(base, index)| (*base, &**index));
        self.open.iter().map(|open| (open.header.base, &open.index)).chain(unfiled)
    }

    pub(crate) fn note(&mut self, note: Note) {
        let at = self.append_value(Kind::Note, &note);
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
        if self.open.is_none() {
            self.start_own_segment(base_after(self.frame_at));
        }
        let open = self.open.as_mut().expect("it was just started");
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
        if kind == Kind::Record {
            self.catalog.add(size, labels.clone()).expect("a queue offset is used once");
            open.index.insert(labels, at);
        }
        self.wake_writer();
        at
    }

    fn start_own_segment(&mut self, base: u64) {
        let (term, previous_end) = (self.term.expect("the log is writable"), self.frame_at);
        self.start_segment(Header { salt: self.salt, base, previous_end, term });
    }

    pub(crate) fn start_segment(&mut self, header: Header) {
        self.skip_to(header.base + segment::HEADER);
        self.catalog.segments.push(Segment::new(header));
        self.resume_segment(header, MemoryIndex::default());
    }

    /// Moves the end of the log past positions that the writer has nothing to do for.
    pub(crate) fn skip_to(&mut self, position: u64) {
        self.room.written += position - self.frame_at;
        self.frame_at = position;
    }

    /// Opens the last segment, whose index so far is `index`.
    pub(crate) fn resume_segment(&mut self, header: Header, index: MemoryIndex) {
        self.open = Some(OpenSegment { header, index, ..OpenSegment::default() });
    }

    /// Appends a finished frame of a master's, whose entries have been applied.
    pub(crate) fn append_copy(&mut self, frame: &[u8], written_at: Timestamp) {
        self.frame.end().extend_from_slice(frame);
        self.catalog.segments.last_mut().expect("the open one is listed").last_written = written_at;
        self.wake_writer();
    }

    /// Has the writer seal the open segment, if there is one.
    pub fn request_seal(&mut self) {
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
        self.seal_if_short_of_room();
        let (position, filled) = (self.frame_at, self.frame.len());
        let Some(open) = self.open.as_mut().filter(|open| filled > 0 || open.must_seal) else {
            self.writer_is_busy = false;
            return None;
        };
        let segment = self.catalog.segments.last_mut().expect("the open one is listed");
        let filled = (filled > 0 && self.term.is_some()).then_some(filled);
        if let Some(filled) = filled {
            // A synced block is never written again, so no later write can tear it.
            let alignment = if self.options.flush == Flush::Sync { BLOCK } else { frame::HEADER };
            self.frame.resize(frame::padded(filled, alignment), frame::FILLER);
            open.first_written.get_or_insert(now);
            segment.last_written = now;
        }
        self.frame_at += self.frame.len() as u64;
        segment.end = self.frame_at;
        mem::swap(&mut self.frame, buffer);

        let is_full = segment.end - segment.base() >= self.room.segment_bytes(&self.options)
            || open.index.rows() >= self.options.segment_rows;
        let seals = open.must_seal || (is_full && self.term.is_some());
        let work = Work {
            segment: *segment,
            position,
            filled,
            seals,
            spare: self.room.spare(&self.options),
        };
        if let Some(sealed) = self.open.take_if(|_| seals) {
            self.unfiled.push_back((sealed.header.base, Arc::new(sealed.index)));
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
