//! Reading records. Each read is first tried in place, from memory, and only goes to a thread if it
//! would have to wait for the disk. Every entry's checksum is checked on the way out.

use std::io::ErrorKind;
use std::ops::Range;
use std::sync::Arc;

use crate::cache::{CHUNK, chunk_of};
use crate::catalog::Segment;
use crate::disk::Access;
use crate::error::{Error, Result};
use crate::files::Wait;
use crate::format::entry::{self, Entry, Kind};
use crate::format::segment::SegmentFile;
use crate::index::{Family, Location, QueueId};
use crate::spread::{Spread, first_run};
use crate::store::Core;

const READ_AHEAD: u64 = 4 * CHUNK as u64;
/// Enough of an entry of unknown size that most need no second read.
const FIRST_LOOK: usize = 2 << 10;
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
        let spread = Spread::of(&wanted);
        let bytes = Vec::with_capacity(wanted.iter().map(|at| at.size as usize).sum());
        let mut fetched = Fetched { bytes, ends: Vec::with_capacity(wanted.len()) };
        self.run(move |core, wait| {
            if let (Some(first), Some(last)) = (wanted.first(), wanted.last())
                && spread != Spread::Scattered
                && (wait == Wait::AsNeeded || chunk_of(first.position) != chunk_of(last.end()))
            {
                core.read_ahead(last.end());
            }
            while fetched.ends.len() < wanted.len() {
                core.fetch_run(&wanted[fetched.ends.len()..], spread, wait, &mut fetched)?;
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
        let mut read_up_to = |size: usize| {
            let range = position + bytes.len() as u64..position + size as u64;
            if !range.is_empty() && !self.cache.copy(range.clone(), &mut bytes) {
                self.read(range, Spread::Scattered, wait, &mut bytes)?;
            }
            Ok::<_, Error>(entry::size(&bytes))
        };
        let claimed = read_up_to(room.min(FIRST_LOOK))?;
        let Some(size) = claimed.filter(|&size| size <= room.min(LARGEST_ENTRY)) else {
            return Ok(None);
        };
        read_up_to(size)?;
        bytes.truncate(size);
        Ok(Some(bytes))
    }

    /// Adds the first of `wanted` to `fetched`, and those after it that the same read can bring.
    fn fetch_run(
        &self,
        wanted: &[Location],
        spread: Spread,
        wait: Wait,
        Fetched { bytes, ends }: &mut Fetched,
    ) -> Result<()> {
        let (start, from) = (ends.last().copied().unwrap_or(0), wanted[0].position);
        bytes.truncate(start);
        let mut run = &wanted[..1];
        if !self.cache.copy(from..run[0].end(), bytes) {
            run = first_run(wanted);
            self.read(from..run[run.len() - 1].end(), spread, wait, bytes)?;
        }
        // Each record moves up over its entry's header, and over whatever lay between them.
        let mut end = start;
        for at in run {
            let entry = start + (at.position - from) as usize;
            let length =
                self.verified(at.position, &bytes[entry..][..at.size as usize])?.payload.len();
            bytes.copy_within(entry + entry::HEADER..entry + entry::HEADER + length, end);
            end += length;
            ends.push(end);
        }
        bytes.truncate(end);
        Ok(())
    }

    /// Appends a range that our cache lacks to `out`.
    fn read(&self, range: Range<u64>, spread: Spread, wait: Wait, out: &mut Vec<u8>) -> Result<()> {
        if spread.is_read_by_chunks(wait) {
            return self.load_chunks(range, wait, |bytes| out.extend_from_slice(bytes));
        }
        let (segment, start) = (self.segment(range.start)?, out.len());
        let access = match spread {
            Spread::Scattered => Access::Scattered,
            Spread::Dense | Spread::Packed => self.sequential_access(&segment),
        };
        let file = self.file(&segment, access, wait)?;
        out.resize(start + (range.end - range.start) as usize, 0);
        self.noting_damage(file.read(range.start, &mut out[start..], wait))
    }

    /// The system may read ahead only where the writer, which goes past its cache, will write no
    /// more.
    fn sequential_access(&self, segment: &Segment) -> Access {
        let last = self.log.lock().catalog.segments.last().map(Segment::base);
        let is_finished = last != Some(segment.base()) && segment.end <= self.local.stored();
        if is_finished { Access::Buffered } else { Access::Scattered }
    }

    pub fn load(&self, range: Range<u64>, take: impl FnMut(&[u8])) -> Result<()> {
        self.load_chunks(range, Wait::AsNeeded, take)
    }

    /// Chunks come through the system's cache, which serves consumers that drift apart.
    fn load_chunks(&self, range: Range<u64>, wait: Wait, take: impl FnMut(&[u8])) -> Result<()> {
        let read = |position: u64, chunk: &mut [u8]| {
            let stored = self.local.stored();
            let segment = self.segment(position)?;
            let known = (segment.end.min(stored).saturating_sub(position) as usize).min(CHUNK);
            let file = self.file(&segment, self.sequential_access(&segment), wait)?;
            self.noting_damage(file.read(position, &mut chunk[..known], wait))?;
            Ok(known)
        };
        self.cache.load(range, wait, read, take)
    }

    /// Starts to load the chunks after `position`, unless the farthest is in memory already.
    fn read_ahead(self: &Arc<Self>, position: u64) {
        let from = position.next_multiple_of(CHUNK as u64);
        let ahead = from..self.progress.stored().min(from + READ_AHEAD);
        let is_in_memory = |chunk: u64| {
            self.cache.has(chunk)
                || self.read(chunk..chunk + 1, Spread::Dense, Wait::Never, &mut Vec::new()).is_ok()
        };
        if ahead.is_empty() || is_in_memory(chunk_of(ahead.end - 1)) {
            return;
        }
        for chunk in self.cache.claim_missing(ahead) {
            let core = self.clone();
            // A failure is met again, and reported, by whoever needs the chunk.
            drop(self.files.spawn(move || core.load(chunk..chunk + 1, |_| ())));
        }
    }
}
