//! A segment file: one block of header, and then frames. A byte's position in the log is the
//! segment's base plus its offset in the file. Positions between two segments are unused.

use bytes::{Buf, BufMut};
use rocketmq_common::Timestamp;
use serde::{Deserialize, Serialize};

use super::entry::Entry;
use super::frame::{self, Flaw};
use super::{Salt, VERSION};
use crate::buffer::BLOCK;
use crate::disk::{Access, FileName, Folder};
use crate::error::{Error, Result};
use crate::files::{Files, Handle, Wait};
use crate::index::Location;
use crate::index::memory::MemoryIndex;

pub(crate) const HEADER: u64 = BLOCK as u64;
const MAGIC: &[u8; 8] = b"RMQ-LOG\n";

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

impl Header {
    /// Makes the segment's file, durably.
    pub fn create(&self, files: &Files) -> Result<()> {
        let mut block = [0; BLOCK];
        let mut fields = &mut block[4..];
        fields.put_slice(MAGIC);
        fields.put_u32_le(VERSION);
        for field in [self.salt.0, self.previous_end, self.term.epoch, self.term.nonce] {
            fields.put_u64_le(field);
        }
        self.salt.sign(self.base, &mut block);
        files.replace(FileName::Segment(self.base), |draft| {
            draft.write(&block, 0)?;
            draft.sync()
        })?;
        files.sync_folder(Folder::Log)
    }
}

/// A segment that is read from its start.
#[derive(Debug)]
pub(crate) struct Scan<'a> {
    files: &'a Files,
    pub file: Handle,
    pub header: Header,
}

/// What a [`Scan`] found.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extent {
    pub end: u64,
    pub last_written: Timestamp,
}

impl<'a> Scan<'a> {
    pub fn open(files: &'a Files, base: u64) -> Result<Self> {
        let name = FileName::Segment(base);
        let file = files.open(name, Access::Buffered)?;
        let mut block = [0; BLOCK];
        file.read(&mut block, 0, Wait::AsNeeded)?;
        let mut fields = &block[4 + MAGIC.len()..];
        let (version, salt) = (fields.get_u32_le(), Salt(fields.get_u64_le()));
        if !salt.verifies(base, &block) {
            return Err(files.damage(base, base, "the segment's header fails its checksum"));
        }
        if version != VERSION {
            let reason = format!("the format version is {version}; this release reads {VERSION}");
            return Err(Error::Foreign { path: files.disk.path(name), reason });
        }
        let [previous_end, epoch, nonce] = [(); 3].map(|()| fields.get_u64_le());
        let header = Header { salt, base, previous_end, term: Term { epoch, nonce } };
        Ok(Self { files, file, header })
    }

    /// Hands `visit` the entries of each sound frame, up to `end` if the segment is known to have
    /// been synced that far, and otherwise up to a torn tail.
    pub fn entries(
        &self,
        end: Option<u64>,
        mut visit: impl FnMut(Entry<'_>, Location) -> Result<()>,
    ) -> Result<Extent> {
        let Header { salt, base, .. } = self.header;
        let damage = |position, what| self.files.damage(base, position, what);
        let mut extent = Extent { end: base + HEADER, last_written: Timestamp(0) };
        let mut bytes = Vec::new();
        while end.is_none_or(|end| extent.end < end) {
            let position = extent.end;
            let mut head = [0; frame::HEADER];
            self.file.read(&mut head, position - base, Wait::AsNeeded)?;
            let checked = match frame::Header::parse(salt, position, &head) {
                Ok(header) => {
                    bytes.resize(header.length as usize, 0);
                    self.file.read(&mut bytes, position - base, Wait::AsNeeded)?;
                    header.verify(salt, &bytes).map(|entries| (header, entries))
                }
                Err(flaw) => Err(flaw),
            };
            let (header, entries) = match checked {
                Ok(sound) => sound,
                Err(Flaw::Damaged(at)) => return Err(damage(at, "the data fails its checksum")),
                Err(Flaw::Unfinished) if end.is_some() || self.was_synced(position)? => {
                    return Err(damage(position, "data that was synced is missing"));
                }
                Err(Flaw::Unfinished) => break,
            };
            for range in entries {
                let at =
                    Location { position: position + range.start as u64, size: range.len() as u32 };
                let entry = Entry::parse(&bytes[range]);
                visit(
                    entry.ok_or_else(|| damage(at.position, "the entry is of no known kind"))?,
                    at,
                )?;
            }
            extent = Extent { end: position + header.length, last_written: header.written_at };
        }
        Ok(extent)
    }

    /// The index of a segment that is known to end at `end`.
    pub fn index(&self, end: u64) -> Result<MemoryIndex> {
        let mut index = MemoryIndex::default();
        self.entries(Some(end), |entry, at| {
            entry.labels().for_each(|label| index.insert(label, at));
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
