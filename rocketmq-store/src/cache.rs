//! Recently written or read parts of the log. The log is written past the system's cache, so
//! consumers that keep up are served from here.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};

use crate::error::Result;
use crate::files::Wait;

/// The unit of caching. Segments start at multiples of it, so a chunk lies in one file.
pub(crate) const CHUNK: usize = 512 << 10;

#[derive(Debug)]
pub(crate) struct Cache {
    capacity: usize,
    chunks: Mutex<Chunks>,
}

#[derive(Debug, Default)]
struct Chunks {
    /// By position, with the value of `uses` when each was last used.
    held: HashMap<u64, (Arc<RwLock<Chunk>>, u64)>,
    uses: u64,
}

#[derive(Debug, Default)]
struct Chunk {
    bytes: Vec<u8>,
    /// How much of it is known.
    filled: usize,
}

/// The position of the chunk that holds `position`.
pub(crate) fn chunk_of(position: u64) -> u64 {
    position - position % CHUNK as u64
}

/// Splits `range` into chunk positions and the part of each chunk.
fn pieces(range: Range<u64>) -> impl Iterator<Item = (u64, Range<usize>)> {
    (chunk_of(range.start)..range.end).step_by(CHUNK).map(move |chunk| {
        let from = range.start.saturating_sub(chunk) as usize;
        (chunk, from..(range.end - chunk).min(CHUNK as u64) as usize)
    })
}

impl Cache {
    pub fn new(bytes: usize) -> Self {
        Self { capacity: (bytes / CHUNK).max(2), chunks: Mutex::default() }
    }

    fn get(&self, position: u64) -> Option<Arc<RwLock<Chunk>>> {
        let Chunks { held, uses } = &mut *self.chunks.lock();
        let (chunk, used) = held.get_mut(&position)?;
        *uses += 1;
        *used = *uses;
        Some(chunk.clone())
    }

    /// The chunk at `position`, and whether it is new. A new one takes over the memory of the one
    /// that has been unused the longest.
    fn claim(&self, position: u64) -> (Arc<RwLock<Chunk>>, bool) {
        let Chunks { held, uses } = &mut *self.chunks.lock();
        *uses += 1;
        let mut spare = Chunk::default();
        let is_new = !held.contains_key(&position);
        if is_new && held.len() >= self.capacity {
            let oldest = held.iter().min_by_key(|(_, (_, used))| *used).map(|(at, _)| *at);
            let evicted = oldest.and_then(|at| Arc::into_inner(held.remove(&at)?.0));
            spare.bytes = evicted.unwrap_or_default().into_inner().bytes;
        }
        let slot = held.entry(position).or_insert_with(|| (Arc::new(spare.into()), 0));
        slot.1 = *uses;
        (slot.0.clone(), is_new)
    }

    /// Keeps a frame that has just been written. The segment's header, if that is all that lies
    /// before it, is never read through the cache.
    pub fn append(&self, position: u64, mut frame: &[u8], follows_header: bool) {
        for (at, part) in pieces(position..position + frame.len() as u64) {
            let bytes = frame.split_off(..part.len()).expect("the pieces add up to the frame");
            let starts_it = part.start == 0 || follows_header;
            let chunk = if starts_it { Some(self.claim(at).0) } else { self.get(at) };
            // The writer does not wait for a reader's disk.
            let Some(mut chunk) = chunk.as_ref().and_then(|chunk| chunk.try_write_for(COPY_TIME))
            else {
                continue;
            };
            if starts_it || chunk.filled >= part.start {
                chunk.grow(part.end)[part.clone()].copy_from_slice(bytes);
                chunk.filled = part.end;
            }
        }
    }

    /// Appends `range` of the log to `out`, if all of it is at hand.
    pub fn copy(&self, range: Range<u64>, out: &mut Vec<u8>) -> bool {
        let length = out.len();
        let complete = pieces(range).all(|(at, part)| {
            let chunk = self.get(at);
            let chunk = chunk.as_ref().and_then(|chunk| chunk.try_read());
            let chunk = chunk.filter(|chunk| chunk.filled >= part.end);
            chunk.map(|chunk| out.extend_from_slice(&chunk.bytes[part])).is_some()
        });
        out.truncate(if complete { out.len() } else { length });
        complete
    }

    /// Hands `take` the parts of `range`. A chunk that is lacking is given to `read`, with its
    /// position, and `read` says how much of it is stored. Readers of one chunk share one read.
    pub fn load(
        &self,
        range: Range<u64>,
        wait: Wait,
        read: impl Fn(u64, &mut [u8]) -> Result<usize>,
        mut take: impl FnMut(&[u8]),
    ) -> Result<()> {
        for (at, part) in pieces(range) {
            let (chunk, _) = self.claim(at);
            // Whoever holds it may be waiting for the disk.
            let free = chunk.try_write();
            let mut chunk = free.map_or_else(|| wait.allowed().map(|()| chunk.write()), Ok)?;
            if chunk.filled < part.end {
                chunk.filled = 0;
                chunk.filled = read(at, chunk.grow(CHUNK))?;
            }
            take(&chunk.bytes[part]);
        }
        Ok(())
    }

    /// Whether the chunk at `position` is here, or on its way.
    pub fn has(&self, position: u64) -> bool {
        self.chunks.lock().held.contains_key(&position)
    }

    /// The chunks of `range` that nobody has asked for yet. The caller should load them.
    pub fn claim_missing(&self, range: Range<u64>) -> Vec<u64> {
        pieces(range).map(|(at, _)| at).filter(|&at| self.claim(at).1).collect()
    }
}

/// Longer than any copy to or from a chunk, and shorter than a read from the disk.
const COPY_TIME: std::time::Duration = std::time::Duration::from_micros(100);

impl Chunk {
    /// Memory is touched only as it is needed, so that a quiet store stays small.
    fn grow(&mut self, length: usize) -> &mut [u8] {
        if self.bytes.len() < length {
            self.bytes.reserve_exact(CHUNK - self.bytes.len());
            self.bytes.resize(length, 0);
        }
        &mut self.bytes
    }
}
