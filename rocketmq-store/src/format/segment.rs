//! A segment file: one block of header, and then frames. A byte's position in the log is the
//! segment's base plus its offset in the file. Positions between two segments are unused.
//!
//! A [`thinned`](super::thinned) segment has the same header and positions, and another body.

use bytes::{Buf, BufMut};
use rocketmq_common::Timestamp;
use serde::{Deserialize, Serialize};

use super::entry::Entry;
use super::frame::{self, Flaw};
use super::thinned::{Map, Outline};
use super::{CEILING, Salt, VERSION};
use crate::buffer::BLOCK;
use crate::cache::CHUNK;
use crate::catalog::Segment;
use crate::disk::{Access, Draft, FileName, Folder};
use crate::error::{Error, Result};
use crate::files::{Files, Handle, Wait};
use crate::index::Location;
use crate::index::memory::MemoryIndex;

pub(crate) const HEADER: u64 = BLOCK as u64;
const MAGIC: &[u8; 8] = b"RMQ-LOG\n";
/// How much a scan reads at once.
pub(super) const SCAN_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Header {
    pub salt: Salt,
    pub base: u64,
    /// Where the segment before this one ends, all of it synced. Zero for the very first.
    pub previous_end: u64,
    pub term: Term,
}

/// One unbroken spell of writing by one process. Two copies of a segment that have the same term
/// agree as far as the shorter goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Term {
    /// The election that made the writer the master. It never falls along a log.
    pub epoch: u64,
    pub nonce: u64,
}

impl Term {
    pub fn new(epoch: u64) -> Self {
        Self { epoch, nonce: fastrand::u64(..) }
    }
}

/// How far a segment goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub end: u64,
    pub last_written: Timestamp,
}

impl Header {
    /// Makes the segment's file, durably.
    pub fn create(&self, files: &Files) -> Result<()> {
        files.replace(
            Draft::Segment,
            FileName::Segment(self.base),
            &self.encode(Outline::default()),
        )?;
        files.sync_folder(Folder::Log)
    }

    /// Whether a log could have such a segment.
    pub fn is_possible(&self) -> bool {
        (self.previous_end..CEILING).contains(&self.base) && self.base.is_multiple_of(CHUNK as u64)
    }

    /// The outline of a whole segment is all zeros.
    pub(super) fn encode(&self, outline: Outline) -> [u8; BLOCK] {
        let mut block = [0; BLOCK];
        let mut fields = &mut block[4..];
        fields.put_slice(MAGIC);
        fields.put_u32_le(VERSION);
        let own = [self.salt.0, self.previous_end, self.term.epoch, self.term.nonce];
        own.into_iter().chain(outline.fields()).for_each(|field| fields.put_u64_le(field));
        self.salt.sign(self.base, &mut block);
        block
    }
}

/// A segment of either form, open for reading.
#[derive(Debug)]
pub(crate) struct SegmentFile {
    pub file: Handle,
    pub header: Header,
    pub thinned: Option<Map>,
}

impl SegmentFile {
    pub fn open(files: &Files, base: u64, access: Access) -> Result<Self> {
        let name = FileName::Segment(base);
        let file = files.open(name, access)?;
        let mut block = [0; BLOCK];
        file.read(&mut block, 0, Wait::AsNeeded)?;
        let mut fields = &block[4 + MAGIC.len()..];
        let (version, salt) = (fields.get_u32_le(), Salt(fields.get_u64_le()));
        if !salt.verifies(base, &block) {
            return Err(file.damage(base, 0, "the segment's header fails its checksum"));
        }
        if version != VERSION {
            let reason = format!("the format version is {version}; this release reads {VERSION}");
            return Err(Error::Foreign { path: files.disk.path(name), reason });
        }
        let [previous_end, epoch, nonce] = [(); 3].map(|()| fields.get_u64_le());
        let header = Header { salt, base, previous_end, term: Term { epoch, nonce } };
        let outline = Outline::from_fields(std::array::from_fn(|_| fields.get_u64_le()));
        if !outline.map_or(header.is_possible(), |it| it.segment(header).is_possible()) {
            return Err(file.damage(base, 0, "the segment's header has impossible positions"));
        }
        let thinned = outline.map(|outline| Map::new(file.clone(), header, outline));
        Ok(Self { file, header, thinned })
    }

    /// What the file says of itself, if it is thinned.
    pub fn as_thinned(&self) -> Option<Segment> {
        self.thinned.as_ref().map(|map| map.outline.segment(self.header))
    }

    /// Fills `buffer` with the log from `position` on. What was thinned out reads as zeros.
    pub fn read(&self, position: u64, buffer: &mut [u8], wait: Wait) -> Result<()> {
        match &self.thinned {
            Some(map) => map.fill(position, buffer, wait),
            None => self.file.read(buffer, position - self.header.base, wait),
        }
    }

    /// Hands `visit` every entry, checked. A whole segment is read up to `end` if it is known to
    /// have been synced that far, and otherwise up to a torn tail.
    pub fn entries(
        &self,
        end: Option<u64>,
        mut visit: impl FnMut(Entry<'_>, Location) -> Result<()>,
    ) -> Result<Extent> {
        let Header { salt, base, .. } = self.header;
        let damage = |position: u64, what| self.file.damage(base, position - base, what);
        let mut visit = |position, bytes: &[u8]| {
            let entry = Entry::parse(bytes);
            let entry = entry.ok_or_else(|| damage(position, "the entry is of no known kind"))?;
            visit(entry, Location { position, size: bytes.len() as u32 })
        };
        if let Some(map) = &self.thinned {
            let mut from = base;
            while from < map.outline.extent.end {
                from = map.scan(from, &mut visit)?;
            }
            return Ok(map.outline.extent);
        }

        let mut extent = Extent { end: base + HEADER, last_written: Timestamp(0) };
        let mut window =
            Window { file: &self.file, length: self.file.length()?, at: 0, bytes: Vec::new() };
        while end.is_none_or(|end| extent.end < end) {
            let position = extent.end;
            let head = window.get(position - base, frame::HEADER)?;
            let checked = match frame::Header::parse(salt, position, &head.as_chunks().0[0]) {
                Ok(header) if position - base + header.length > window.length => {
                    Err(Flaw::Unfinished)
                }
                Ok(header) => {
                    let bytes = window.get(position - base, header.length as usize)?;
                    header.verify(salt, bytes).map(|entries| (header, bytes, entries))
                }
                Err(flaw) => Err(flaw),
            };
            let (header, bytes, entries) = match checked {
                Ok(sound) => sound,
                Err(Flaw::Damaged(at)) => return Err(damage(at, "the data fails its checksum")),
                Err(Flaw::Unfinished) if end.is_some() || self.was_synced(position)? => {
                    return Err(damage(position, "data that was synced is missing"));
                }
                Err(Flaw::Unfinished) => break,
            };
            for range in entries {
                visit(position + range.start as u64, &bytes[range])?;
            }
            extent = Extent { end: position + header.length, last_written: header.written_at };
        }
        Ok(extent)
    }

    /// The index of a segment that is known to end at `end`.
    pub fn index(&self, end: u64) -> Result<MemoryIndex> {
        let mut index = MemoryIndex::default();
        self.entries(Some(end), |entry, at| {
            index.insert(entry.labels(), at);
            Ok(())
        })?;
        Ok(index)
    }

    /// Whether a later frame says that the one at `position` had been synced.
    fn was_synced(&self, position: u64) -> Result<bool> {
        let Header { salt, base, .. } = self.header;
        let mut bytes = vec![0; 16 * BLOCK];
        for offset in (position - base..self.file.length()?).step_by(bytes.len()) {
            self.file.read(&mut bytes, offset, Wait::AsNeeded)?;
            let places = (base + offset..).step_by(frame::HEADER).zip(bytes.as_chunks().0);
            let mut headers = places.flat_map(|(at, head)| frame::Header::parse(salt, at, head));
            if headers.any(|later| later.synced > position) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Reads a file forwards in large steps, since each may be a request to a tier.
struct Window<'a> {
    file: &'a Handle,
    length: u64,
    at: u64,
    bytes: Vec<u8>,
}

impl Window<'_> {
    fn get(&mut self, offset: u64, size: usize) -> Result<&[u8]> {
        if offset + size as u64 > self.at + self.bytes.len() as u64 {
            let step = self.length.saturating_sub(offset).min(SCAN_BYTES) as usize;
            self.bytes.resize(step.max(size), 0);
            self.at = offset;
            self.file.read(&mut self.bytes, offset, Wait::AsNeeded)?;
        }
        Ok(&self.bytes[(offset - self.at) as usize..][..size])
    }
}
