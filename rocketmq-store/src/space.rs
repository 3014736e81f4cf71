//! How much room the log has left, and what may still be written.

use crate::buffer::BLOCK;
use crate::disk::Space;
use crate::error::{Error, Result};
use crate::options::Options;

const LEAST_FLOOR: u64 = 512 << 20;

/// What an append is for. As the disk fills up, each is refused in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// It adds records. Refused below the floor.
    Records,
    /// It only changes the state, so its room can be won back. Refused below a quarter of the floor.
    Changes,
    /// It leads to room being freed. Refused below a thirty-second of the floor.
    Relief,
}

/// The last measurement of the disk.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Room {
    pub space: Space,
    /// How far the log had been written then.
    pub written: u64,
}

impl Room {
    /// A small disk gets small segments, so that the floor has room to rewrite one.
    pub fn segment_bytes(&self, options: &Options) -> u64 {
        options.segment_bytes.min(self.space.capacity / 16)
    }

    pub fn floor(&self, options: &Options) -> u64 {
        let roomy = LEAST_FLOOR.max(options.segment_bytes.saturating_mul(2));
        options.free_floor.unwrap_or(roomy.min(self.space.capacity / 8))
    }

    /// What will be left once `unwritten` more bytes are written.
    pub fn check(&self, options: &Options, need: Need, unwritten: u64) -> Result<()> {
        let (free, floor) = (self.space.free.saturating_sub(unwritten), self.floor(options));
        let least = match need {
            Need::Records => floor,
            Need::Changes => floor / 4,
            Need::Relief => floor / 32,
        };
        if free < least { Err(Error::DiskFull { free, floor }) } else { Ok(()) }
    }

    /// How much may be set aside for writes to come.
    pub fn spare(&self, options: &Options) -> u64 {
        let half = self.space.free.saturating_sub(self.floor(options)) / 2;
        half - half % BLOCK as u64
    }
}
