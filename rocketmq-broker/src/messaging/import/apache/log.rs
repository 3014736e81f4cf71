//! The commit log: records end to end, with padding at the end of each file.

use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Buf;
use rocketmq_common::{Record, Timestamp};

use super::files::Files;
use crate::messaging::import::error::{Result, unreadable};

const PADDING: u32 = 0xCBD4_3194;
/// A record's size and its magic number.
const HEAD: usize = 8;
const CHUNK: usize = 1 << 20;
/// Far above any message that a client could send, so a larger size is garbage.
const LARGEST_RECORD: usize = 256 << 20;

#[derive(Debug)]
pub(in crate::messaging::import) struct CommitLog {
    directory: PathBuf,
    files: Files,
    buffer: Vec<u8>,
    /// Where the next record starts.
    pub position: u64,
    /// When the last one was stored.
    stored_at: Timestamp,
}

impl CommitLog {
    pub(super) fn open(directories: &[PathBuf]) -> Result<Self> {
        let (files, directory) = (Files::list(directories)?, directories[0].clone());
        let position = files.positions().start;
        Ok(Self { directory, files, buffer: Vec::new(), position, stored_at: Timestamp(0) })
    }

    /// The positions that its files have room for.
    pub fn positions(&self) -> Range<u64> {
        self.files.positions()
    }

    /// Shows `visit` the next few records. Says false at the first bytes that are no sound record.
    pub fn advance(&mut self, mut visit: impl FnMut(&Record) -> Result<()>) -> Result<bool> {
        let Some(end) = self.files.part(self.position).map(|part| part.positions.end) else {
            return Ok(false);
        };
        let (size, magic) = self.head(self.position)?;
        let room = (end - self.position) as usize;
        if magic == PADDING {
            self.position = end;
            return Ok(true);
        }
        self.buffer.resize(size.clamp(CHUNK, LARGEST_RECORD).min(room), 0);
        self.files.read(self.position, &mut self.buffer)?;
        let mut rest = &self.buffer[..];
        while let Some(record) = sound(rest, self.position) {
            visit(&record)?;
            rest.advance(record.as_bytes().len());
            self.position += record.as_bytes().len() as u64;
            self.stored_at = self.stored_at.max(record.stamp().stored_at);
        }
        Ok(rest.len() < self.buffer.len())
    }

    /// Tells the end of the log, which a crash may have torn, from damage before it. The broker had
    /// flushed a message that was stored at `flushed`, and written up to `written`.
    pub(super) fn check_end(&self, flushed: Timestamp, written: u64) -> Result<()> {
        if self.stored_at >= flushed && self.position >= written {
            return Ok(());
        }
        let position = self.position;
        let reason = format!("no sound message is at position {position}, though one was written");
        Err(unreadable(self.path(position), reason))
    }

    /// Reads again a record that has been visited.
    pub fn record(&mut self, position: u64) -> Result<Record<'_>> {
        let (size, _) = self.head(position)?;
        self.buffer.resize(size.min(LARGEST_RECORD), 0);
        self.files.read(position, &mut self.buffer)?;
        sound(&self.buffer, position)
            .ok_or_else(|| unreadable(self.path(position), "it has changed"))
    }

    fn head(&mut self, position: u64) -> Result<(usize, u32)> {
        let mut head = [0; HEAD];
        self.files.read(position, &mut head)?;
        let mut head = &head[..];
        Ok((head.get_u32() as usize, head.get_u32()))
    }

    fn path(&self, position: u64) -> &Path {
        self.files.part(position).map_or(&self.directory, |part| &part.path)
    }
}

/// The record at the start of `bytes`, unless it is damaged or a leftover from another place.
fn sound(bytes: &[u8], position: u64) -> Option<Record<'_>> {
    Record::parse(bytes)
        .ok()
        .filter(|record| record.stamp().position == position && record.is_intact())
}
