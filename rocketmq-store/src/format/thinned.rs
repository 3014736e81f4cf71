//! A segment that was rewritten with only some of its records, each still at its old position.
//!
//! After the header come blocks, each a checksum (4 bytes) and then entries that are preceded by
//! their positions (8). Last is the map: a checksum, and each block's first position and offset.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::{Buf, BufMut};
use parking_lot::Mutex;
use rocketmq_common::Timestamp;

use super::entry::{self, Entry};
use super::segment::{Extent, HEADER, Header, SCAN_BYTES};
use crate::catalog::Segment;
use crate::disk::Draft;
use crate::error::Result;
use crate::files::{Files, Handle, Wait};
use crate::index::Location;
use crate::index::memory::MemoryIndex;

/// Reading one record reads its block, and an open file keeps 16 bytes in memory for each.
const BLOCK_BYTES: usize = 32 << 10;
/// A rewrite is synced in steps, or its one large sync would hold up those of the log.
const WRITE_BYTES: usize = 4 << 20;
const CHECKSUM: usize = 4;

/// What the header says of a thinned segment.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Outline {
    pub extent: Extent,
    pub record_bytes: u64,
    map_at: u64,
    blocks: u64,
}

impl Outline {
    pub(super) fn fields(self) -> [u64; 5] {
        let Self { extent: Extent { end, last_written }, record_bytes, map_at, blocks } = self;
        [end, last_written.0, record_bytes, map_at, blocks]
    }

    pub(super) fn from_fields([end, time, record_bytes, map_at, blocks]: [u64; 5]) -> Option<Self> {
        let extent = Extent { end, last_written: Timestamp(time) };
        (end > 0).then_some(Self { extent, record_bytes, map_at, blocks })
    }

    pub fn segment(self, header: Header) -> Segment {
        let Self { extent: Extent { end, last_written }, record_bytes, .. } = self;
        Segment { header, end, last_written, record_bytes, is_thinned: true, ..Segment::default() }
    }
}

/// Appends an entry with its position, as blocks hold them and replicas are sent them.
pub(crate) fn put_placed(out: &mut Vec<u8>, position: u64, entry: &[u8]) {
    out.put_u64_le(position);
    out.extend_from_slice(entry);
}

/// Takes one such off the front of `bytes`, if there is a complete one.
pub(crate) fn take_placed<'a>(bytes: &mut &'a [u8]) -> Option<(u64, &'a [u8])> {
    let (position, rest) = bytes.split_first_chunk()?;
    let entry;
    (entry, *bytes) = rest.split_at_checked(entry::size(rest)?)?;
    Some((u64::from_le_bytes(*position), entry))
}

/// Finds the records of a thinned segment.
#[derive(Debug)]
pub(crate) struct Map {
    pub outline: Outline,
    file: Handle,
    header: Header,
    /// The first position and the offset of each. They are read when needed, since a start opens
    /// files that may lie in a tier that is away.
    blocks: OnceLock<Vec<(u64, u64)>>,
    /// The block that was last read alone: a consumer's next record is likely in it.
    recent: Mutex<Option<(usize, Arc<Vec<u8>>)>>,
}

impl Map {
    pub(super) fn new(file: Handle, header: Header, outline: Outline) -> Self {
        Self { outline, file, header, blocks: OnceLock::new(), recent: Mutex::default() }
    }

    fn read_map(&self, wait: Wait) -> Result<()> {
        let (Header { salt, base, .. }, Outline { map_at, blocks, .. }) =
            (self.header, self.outline);
        if self.blocks.get().is_none() {
            let size = blocks.saturating_mul(16).saturating_add(CHECKSUM as u64);
            if map_at.saturating_add(size) > self.file.length()? {
                return Err(self.file.damage(base, 0, "the map lies beyond the end of the file"));
            }
            let mut bytes = vec![0; size as usize];
            self.file.read(&mut bytes, map_at, wait)?;
            if !salt.verifies(base + map_at, &bytes) {
                return Err(self.file.damage(base, map_at, "the map fails its checksum"));
            }
            let pairs = bytes[CHECKSUM..].chunks_exact(16);
            let blocks = Vec::from_iter(pairs.map(|mut it| (it.get_u64_le(), it.get_u64_le())));
            let starts = blocks.iter().copied().chain([(self.outline.extent.end, map_at)]);
            let follows = |a: &(u64, u64), b: &(u64, u64)| {
                a.0 < b.0 && a.1.saturating_add(CHECKSUM as u64) < b.1
            };
            if blocks.first().is_some_and(|first| first.0 < base) || !starts.is_sorted_by(follows) {
                return Err(self.file.damage(base, map_at, "the map is out of order"));
            }
            self.blocks.get_or_init(|| blocks);
        }
        Ok(())
    }

    fn blocks(&self) -> &[(u64, u64)] {
        self.blocks.get().expect("the map has been read")
    }

    pub(super) fn fill(&self, start: u64, buffer: &mut [u8], wait: Wait) -> Result<()> {
        self.read_map(wait)?;
        let end = start + buffer.len() as u64;
        buffer.fill(0);
        let blocks = self.holding(start)..self.blocks().partition_point(|block| block.0 < end);
        self.visit(blocks, wait, |position, entry| {
            let (from, to) = (position.max(start), (position + entry.len() as u64).min(end));
            if from < to {
                buffer[(from - start) as usize..(to - start) as usize]
                    .copy_from_slice(&entry[(from - position) as usize..(to - position) as usize]);
            }
            Ok(())
        })
    }

    /// Visits some entries from the position `from` on, and returns where to go on.
    pub fn scan(&self, from: u64, mut visit: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<u64> {
        self.read_map(Wait::AsNeeded)?;
        let first = self.holding(from);
        let next = self.blocks().partition_point(|block| block.1 < self.offset(first) + SCAN_BYTES);
        self.visit(first..next, Wait::AsNeeded, |position, entry| {
            if position < from { Ok(()) } else { visit(position, entry) }
        })?;
        Ok(self.blocks().get(next).map_or(self.outline.extent.end, |block| block.0))
    }

    fn holding(&self, position: u64) -> usize {
        self.blocks().partition_point(|block| block.0 <= position).saturating_sub(1)
    }

    fn offset(&self, block: usize) -> u64 {
        self.blocks().get(block).map_or(self.outline.map_at, |block| block.1)
    }

    fn visit(
        &self,
        blocks: Range<usize>,
        wait: Wait,
        mut visit: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let bytes = self.load(blocks.clone(), wait)?;
        let (base, end) = (self.header.base, self.outline.extent.end);
        let mut reached = base;
        for (offset, mut entries) in self.split(blocks, &bytes) {
            entries.advance(CHECKSUM);
            while let Some((position, entry)) = take_placed(&mut entries) {
                if position < reached || position.saturating_add(entry.len() as u64) > end {
                    return Err(self.file.damage(base, offset, "an entry is out of place"));
                }
                reached = position + entry.len() as u64;
                visit(position, entry)?;
            }
        }
        Ok(())
    }

    fn load(&self, blocks: Range<usize>, wait: Wait) -> Result<Arc<Vec<u8>>> {
        let recent = self.recent.lock().clone();
        if let Some((_, bytes)) = recent.filter(|&(block, _)| blocks == (block..block + 1)) {
            return Ok(bytes);
        }
        let (Header { salt, base, .. }, start) = (self.header, self.offset(blocks.start));
        let mut bytes = vec![0; (self.offset(blocks.end) - start) as usize];
        self.file.read(&mut bytes, start, wait)?;
        let unsound =
            self.split(blocks.clone(), &bytes).find(|(at, it)| !salt.verifies(base + at, it));
        if let Some((offset, _)) = unsound {
            return Err(self.file.damage(base, offset, "the data fails its checksum"));
        }
        let bytes = Arc::new(bytes);
        if blocks.len() == 1 && bytes.len() <= 2 * BLOCK_BYTES {
            *self.recent.lock() = Some((blocks.start, bytes.clone()));
        }
        Ok(bytes)
    }

    /// The offset and the share of `bytes` of each of `blocks`.
    fn split<'a>(
        &self,
        blocks: Range<usize>,
        mut bytes: &'a [u8],
    ) -> impl Iterator<Item = (u64, &'a [u8])> {
        blocks.map_while(move |block| {
            let (start, end) = (self.offset(block), self.offset(block + 1));
            Some((start, bytes.split_off(..(end - start) as usize)?))
        })
    }
}

/// Writes a thinned segment into [`Draft::Thinned`].
#[derive(Debug)]
pub(crate) struct Thinner {
    pub header: Header,
    /// No further entry may start before this position.
    pub reached: u64,
    draft: Handle,
    outline: Outline,
    index: MemoryIndex,
    map: Vec<u8>,
    /// What is not yet written. It ends with the open block, if there is one.
    unwritten: Vec<u8>,
    written: u64,
    block_start: usize,
}

impl Thinner {
    pub fn start(files: &Files, header: Header, extent: Extent) -> Result<Self> {
        Ok(Self {
            header,
            reached: header.base + HEADER,
            draft: files.draft(Draft::Thinned)?,
            outline: Outline { extent, ..Outline::default() },
            index: MemoryIndex::default(),
            map: vec![0; CHECKSUM],
            unwritten: Vec::new(),
            written: HEADER,
            block_start: 0,
        })
    }

    pub fn add(&mut self, entry: Entry, position: u64) -> Result<()> {
        if self.block_start == self.unwritten.len() {
            self.map.put_u64_le(position);
            self.map.put_u64_le(self.written + self.block_start as u64);
            self.unwritten.put_bytes(0, CHECKSUM);
            self.outline.blocks += 1;
        }
        let at = Location { position, size: entry.bytes.len() as u32 };
        put_placed(&mut self.unwritten, position, entry.bytes);
        self.index.insert(entry.labels(), at);
        self.outline.record_bytes += u64::from(at.size);
        self.reached = at.end();
        if self.unwritten.len() - self.block_start >= BLOCK_BYTES {
            self.close_block();
        }
        if self.block_start >= WRITE_BYTES { self.write() } else { Ok(()) }
    }

    /// Completes the draft and syncs it.
    pub fn finish(mut self) -> Result<(Segment, MemoryIndex)> {
        self.close_block();
        self.outline.map_at = self.written + self.unwritten.len() as u64;
        self.unwritten.append(&mut self.map);
        self.close_block();
        self.draft.write(&self.header.encode(self.outline), 0)?;
        self.write()?;
        Ok((self.outline.segment(self.header), self.index))
    }

    fn close_block(&mut self) {
        let position = self.header.base + self.written + self.block_start as u64;
        if let block @ [_, ..] = &mut self.unwritten[self.block_start..] {
            self.header.salt.sign(position, block);
        }
        self.block_start = self.unwritten.len();
    }

    fn write(&mut self) -> Result<()> {
        self.draft.write(&self.unwritten, self.written)?;
        self.written += self.unwritten.len() as u64;
        self.unwritten.clear();
        self.block_start = 0;
        self.draft.sync()
    }
}
