//! Reading records. Each read is first tried in place, from memory, and only goes to a thread if it
//! would have to wait for the disk. Every entry's checksum is checked on the way out.

use std::io::ErrorKind;
use std::ops::Range;
use std::sync::Arc;

use crate::cache::CHUNK;
use crate::catalog::Segment;
use crate::disk::Access;
use crate::error::{Error, Result};
use crate::files::Wait;
use crate::format::entry::{self, Entry, Kind};
use crate::format::segment::SegmentFile;
use crate::index::{Family, Location, QueueId};
use crate::store::Core;

/// Records are read a chunk at a time when they are at least this share of what they span.
const DENSE: u64 = 32;
const READ_AHEAD: u64 = 4 * CHUNK as u64;
/// No record is larger, so a position that claims more is not an entry's.
const LARGEST_ENTRY: usize = 32 << 20;

/// Finds and reads the records of a [`Store`](crate::Store).
#[derive(Clone, Debug)]
pub struct Reader {
    pub(crate) core: Arc<Core>,
}

/// Records laid end to end.
#[derive(Clone, Debug, Default)]
pub struct Fetched {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Fetched {
    /// Each record, in the order asked for.
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        starts.zip(&self.ends).map(|(start, &end)| &self.bytes[start..end])
    }

    /// All of them.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}

impl Reader {
    /// Runs `job` in place, and again on a thread if it must wait for the disk.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        mut job: impl FnMut(&Arc<Core>, Wait) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match job(&self.core, Wait::Never) {
            Err(error) if error.is(ErrorKind::WouldBlock) => {
                let core = self.core.clone();
                self.core.files.spawn(move || job(&core, Wait::AsNeeded)).await
            }
            done => done,
        }
    }

    /// Reads the records at `wanted`, once they are stored.
    pub async fn records(&self, wanted: Vec<Location>) -> Result<Fetched> {
        self.core.progress.wait(wanted.iter().map(|at| at.end()).max().unwrap_or(0)).await?;
        let size: u64 = wanted.iter().map(|at| u64::from(at.size)).sum();
        let dense = match (wanted.first(), wanted.last()) {
            (Some(first), Some(last)) if wanted.len() > 2 || size > CHUNK as u64 / 4 => {
                wanted.is_sorted() && last.end() - first.position <= size * DENSE
            }
            _ => false,
        };
        let bytes = Vec::with_capacity(size as usize);
        let mut fetched = Fetched { bytes, ends: Vec::with_capacity(wanted.len()) };
        self.run(move |core, wait| {
            if let Some(last) = wanted.last().filter(|_| dense && wait == Wait::Never) {
                core.read_ahead(last.end());
            }
            for &at in &wanted[fetched.ends.len()..] {
                let start = fetched.ends.last().copied().unwrap_or(0);
                fetched.bytes.truncate(start);
                core.read(at, dense, wait, &mut fetched.bytes)?;
                let length = core.verified(at.position, &fetched.bytes[start..])?.payload.len();
                fetched
                    .bytes
                    .copy_within(start + entry::HEADER..start + entry::HEADER + length, start);
                fetched.bytes.truncate(start + length);
                fetched.ends.push(start + length);
            }
            Ok(std::mem::take(&mut fetched))
        })
        .await
    }

    /// Reads one record, once it is stored.
    pub async fn record(&self, at: Location) -> Result<Vec<u8>> {
        Ok(self.records(vec![at]).await?.into_bytes())
    }

    /// The record at a position that a client supplied, and its queue, provided that a queue's
    /// index confirms that a readable record starts there.
    pub async fn queued_at(&self, position: u64) -> Result<Option<(QueueId, Vec<u8>)>> {
        let Some(bytes) = self.run(move |core, wait| core.read_unsized(position, wait)).await?
        else {
            return Ok(None);
        };
        let Some(entry) = Entry::parse(&bytes) else { return Ok(None) };
        let Some(label) = entry.labels().find(|label| Family::of(label.key) == Family::Queue)
        else {
            return Ok(None);
        };
        let queue = QueueId(label.key);
        match self.queue(queue, label.order, 1).await?.first() {
            Some(row) if row.at.position == position => {
                Ok(Some((queue, self.record(row.at).await?)))
            }
            _ => Ok(None),
        }
    }
}

impl Core {
    pub fn segment(&self, position: u64) -> Result<Segment> {
        self.log.lock().catalog.segment(position).ok_or(Error::Expired(position))
    }

    /// The record that `bytes` should be.
    pub fn verified<'a>(&self, position: u64, bytes: &'a [u8]) -> Result<Entry<'a>> {
        let entry = Entry::parse(bytes).filter(|entry| entry.kind == Kind::Record);
        if let Some(entry) = entry.filter(|_| self.salt().verifies(position, bytes)) {
            return Ok(entry);
        }
        let segment = self.segment(position)?;
        // The checksum of its block has vouched for the absence.
        if segment.is_thinned && bytes.iter().take(entry::HEADER).all(|&byte| byte == 0) {
            return Err(Error::Expired(position));
        }
        self.noting_damage(Err(self.files.damage(
            segment.base(),
            position,
            "the data fails its checksum",
        )))
    }

    /// The file of a segment, unless nothing is left of that.
    pub fn file(&self, segment: &Segment, access: Access, wait: Wait) -> Result<Arc<SegmentFile>> {
        let file = self.noting_damage(self.files.shared_segment(segment.base(), access, wait));
        let is_gone = || self.segment(segment.base()).is_ok_and(|now| now.is_empty());
        let file =
            file.map_err(|error| if is_gone() { Error::Expired(segment.base()) } else { error })?;
        if file.thinned.is_some() && !segment.is_thinned {
            let catalog = &mut self.log.lock().catalog;
            catalog.segment_mut(segment.base()).into_iter().for_each(|it| it.is_thinned = true);
        }
        Ok(file)
    }

    /// Keeps the first damage that any read has met, for a node that can repair itself.
    pub fn noting_damage<T>(&self, read: Result<T>) -> Result<T> {
        read.inspect_err(|error| {
            if let Error::Damaged { .. } = error {
                self.damage.stop(error.clone());
            }
        })
    }

    /// Reads what claims to be an entry at `position`, if that lies within the stored log.
    pub fn read_unsized(&self, position: u64, wait: Wait) -> Result<Option<Vec<u8>>> {
        let Some(segment) = self.segment(position).ok().filter(|it| !it.is_empty()) else {
            return Ok(None);
        };
        let room = segment.end.min(self.progress.stored()).saturating_sub(position) as usize;
        if room < entry::HEADER {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        self.read(Location { position, size: entry::HEADER as u32 }, false, wait, &mut bytes)?;
        let Some(size) = entry::size(&bytes).filter(|&size| size <= room.min(LARGEST_ENTRY)) else {
            return Ok(None);
        };
        bytes.clear();
        self.read(Location { position, size: size as u32 }, false, wait, &mut bytes)?;
        Ok(Some(bytes))
    }

    fn read(&self, at: Location, dense: bool, wait: Wait, out: &mut Vec<u8>) -> Result<()> {
        if self.cache.copy(at.position..at.end(), out) {
            return Ok(());
        }
        if dense {
            wait.allowed()?;
            return self.load(at.position..at.end(), |bytes| out.extend_from_slice(bytes));
        }
        let (file, start) =
            (self.file(&self.segment(at.position)?, Access::Scattered, wait)?, out.len());
        out.resize(start + at.size as usize, 0);
        self.noting_damage(file.read(at.position, &mut out[start..], wait))
    }

    pub fn load(&self, range: Range<u64>, take: impl FnMut(&[u8])) -> Result<()> {
        let read = |position: u64, chunk: &mut [u8]| {
            let stored = self.local.stored();
            let segment = self.segment(position)?;
            // Through the system's cache, which serves consumers that drift apart from each other.
            // It may read ahead only where the writer, which goes past it, will write no more.
            let is_last =
                self.log.lock().catalog.segments.last().map(Segment::base) == Some(segment.base());
            let is_finished = !is_last && segment.end <= stored;
            let access = if is_finished { Access::Buffered } else { Access::Scattered };
            let known = (segment.end.min(stored).saturating_sub(position) as usize).min(CHUNK);
            let file = self.file(&segment, access, Wait::AsNeeded)?;
            self.noting_damage(file.read(position, &mut chunk[..known], Wait::AsNeeded))?;
            Ok(known)
        };
        self.cache.load(range, read, take)
    }

    /// Starts to load the chunks after `position`, which a reader of dense records wants next.
    fn read_ahead(self: &Arc<Self>, position: u64) {
        let from = position.next_multiple_of(CHUNK as u64);
        for chunk in self.cache.claim_missing(from..self.progress.stored().min(from + READ_AHEAD)) {
            let core = self.clone();
            // A failure is met again, and reported, by whoever needs the chunk.
            drop(self.files.spawn(move || core.load(chunk..chunk + 1, |_| ())));
        }
    }
}
