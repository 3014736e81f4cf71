//! A frame: a header, entries, and filler. It counts whole or not at all.
//!
//! Frames are only ever written over zeros, so a sector that a power cut lost reads as zeros. The
//! header says how many sectors were written that way. That is how recovery tells a torn frame,
//! which has more, from a damaged one, even if it is the last.

use std::ops::Range;

use bytes::{Buf, BufMut};
use rocketmq_common::Timestamp;

use super::{SECTOR, Salt, entry};

/// The header's size. Frames start at multiples of it, so no header lies across two sectors.
pub(crate) const HEADER: usize = 64;
pub(crate) const FILLER: u8 = 0xFF;

/// The length of a frame with `filled` bytes of header and entries. There is always some filler,
/// so that no frame ends in a zero.
pub(crate) fn padded(filled: usize, alignment: usize) -> usize {
    (filled + 1).next_multiple_of(alignment)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    pub position: u64,
    /// The bytes of header and entries.
    pub filled: u64,
    /// The bytes of the whole frame.
    pub length: u64,
    /// Everything before this position had been synced when the frame was written.
    pub synced: u64,
    pub written_at: Timestamp,
}

/// How bytes compare with the frame that should be there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flaw {
    /// A write that never finished would look like this.
    Unfinished,
    /// No write would; the number is the position.
    Damaged(u64),
}

impl Header {
    /// Fills in the checksums and the header of a padded `frame`.
    pub fn seal(&self, salt: Salt, frame: &mut [u8]) {
        let mut offset = HEADER;
        while let Some(size) = entry::size(&frame[offset..self.filled as usize]) {
            salt.sign(self.position + offset as u64, &mut frame[offset..][..size]);
            offset += size;
        }
        let blank_sectors = self.blank_sectors(frame);
        let mut header = &mut frame[4..HEADER];
        header.put_u32_le(blank_sectors);
        for field in [self.position ^ salt.0, self.filled, self.length, self.synced] {
            header.put_u64_le(field);
        }
        header.put_u64_le(self.written_at.0);
        header.fill(FILLER);
        salt.sign(self.position, &mut frame[..HEADER]);
    }

    /// Puts this node's own `synced` into each of `frames`, which a master sealed with its own.
    pub fn restamp(salt: Salt, mut position: u64, mut frames: &mut [u8], synced: u64) {
        while let Some(header) = frames.first_chunk_mut::<HEADER>() {
            let length = (&header[24..]).get_u64_le();
            (&mut header[32..]).put_u64_le(synced);
            salt.sign(position, header);
            position += length;
            frames = &mut frames[length as usize..];
        }
    }

    pub fn parse(salt: Salt, position: u64, bytes: &[u8; HEADER]) -> Result<Self, Flaw> {
        let mut fields = &bytes[8..];
        // A few wrong bits in the salted position leave no doubt that a header was written here.
        let wrong_bits = (fields.get_u64_le() ^ salt.0 ^ position).count_ones();
        if wrong_bits > 8 || bytes[HEADER - 1] == 0 {
            return Err(Flaw::Unfinished);
        }
        if !salt.verifies(position, bytes) {
            return Err(Flaw::Damaged(position));
        }
        let [filled, length, synced, written_at] = [(); 4].map(|()| fields.get_u64_le());
        let is_possible = (HEADER as u64..length).contains(&filled)
            && length.is_multiple_of(HEADER as u64)
            && length <= u32::MAX.into();
        let header = Self { position, filled, length, synced, written_at: Timestamp(written_at) };
        is_possible.then_some(header).ok_or(Flaw::Damaged(position))
    }

    /// Checks every byte of `frame`, and lists where its entries lie in it.
    pub fn verify(&self, salt: Salt, frame: &[u8]) -> Result<Vec<Range<usize>>, Flaw> {
        let flaw = |offset: usize| {
            let lost_sectors = self.blank_sectors(frame) > (&frame[4..]).get_u32_le();
            match lost_sectors || frame.ends_with(&[0]) {
                true => Flaw::Unfinished,
                false => Flaw::Damaged(self.position + offset as u64),
            }
        };
        let (filled, filler) = frame.split_at(self.filled as usize);
        let (mut entries, mut offset) = (Vec::new(), HEADER);
        while offset < filled.len() {
            let rest = &filled[offset..];
            let entry = entry::size(rest).and_then(|size| rest.get(..size));
            let sound = entry.filter(|entry| salt.verifies(self.position + offset as u64, entry));
            let end = offset + sound.ok_or_else(|| flaw(offset))?.len();
            entries.push(offset..end);
            offset = end;
        }
        match filler.iter().position(|&byte| byte != FILLER) {
            Some(wrong) => Err(flaw(offset + wrong)),
            None => Ok(entries),
        }
    }

    /// Counts the sectors, after the header's own, whose share of `frame` is all zeros.
    fn blank_sectors(&self, frame: &[u8]) -> u32 {
        let rest = frame.get(SECTOR - self.position as usize % SECTOR..).unwrap_or_default();
        rest.chunks(SECTOR).filter(|share| *share == &[0; SECTOR][..share.len()]).count() as u32
    }
}
