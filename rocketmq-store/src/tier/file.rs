//! A segment that the tier has, and perhaps the local disk too.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use super::ReadLevel;
use super::objects::{Objects, Patience};
use super::receipt::Receipt;
use crate::disk::File;

/// The rest keeps the readers of a tier that is away from each holding a thread.
const ONLY_COPY: Patience = Patience { time: Duration::from_secs(5), rest: Duration::from_secs(1) };
/// Timers and replicas read such files too, and must hardly notice an outage.
const SECOND_COPY: Patience =
    Patience { time: Duration::from_millis(500), rest: Duration::from_secs(60) };

#[derive(Debug)]
pub(super) struct TieredFile {
    pub local: Option<Box<dyn File>>,
    pub receipt: Receipt,
    pub objects: Arc<Objects>,
    pub level: ReadLevel,
}

impl TieredFile {
    fn writable(&self) -> io::Result<&dyn File> {
        let refusal =
            || io::Error::new(ErrorKind::Unsupported, "the segment lies only in the tier");
        self.local.as_deref().ok_or_else(refusal)
    }
}

impl File for TieredFile {
    fn length(&self) -> io::Result<u64> {
        self.local.as_ref().map_or(Ok(self.receipt.length), |local| local.length())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let size = self.length()?.saturating_sub(offset).min(buffer.len() as u64) as usize;
        let buffer = &mut buffer[..size];
        if self.read_cached_at(buffer, offset) {
            return Ok(size);
        }
        let patience = if self.local.is_some() { SECOND_COPY } else { ONLY_COPY };
        match (self.objects.read(&self.receipt, buffer, offset, patience), &self.local) {
            (Err(_), Some(local)) => local.read_at(buffer, offset),
            (read, _) => read.map(|()| size),
        }
    }

    fn read_cached_at(&self, buffer: &mut [u8], offset: u64) -> bool {
        if let Some(known) =
            self.receipt.header.get(offset as usize..offset as usize + buffer.len())
        {
            buffer.copy_from_slice(known);
            return true;
        }
        let local = self.local.as_ref().filter(|_| self.level != ReadLevel::Force);
        local.is_some_and(|local| local.read_cached_at(buffer, offset))
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.writable()?.write_at(bytes, offset)
    }

    fn reserve(&self, _: u64, _: u64) {}

    fn truncate(&self, length: u64) -> io::Result<()> {
        if length == self.length()? { Ok(()) } else { self.writable()?.truncate(length) }
    }

    fn sync(&self) -> io::Result<()> {
        self.local.as_ref().map_or(Ok(()), |local| local.sync())
    }
}
