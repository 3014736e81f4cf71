//! The bytes of the log, which `docs/storage.md` describes. Integers are little-endian.
//!
//! A [`segment`] file is a header and then [`frame`]s. A frame is what one write put there, and
//! holds [`entry`]s. Every checksum covers the position and the store's salt, so that bytes from
//! another place or another store, or made up by a client, do not pass.
//!
//! A checksum says who wrote a number, not that it is right. So whatever sizes a buffer, leads
//! somewhere or is added to is checked as it is read, and an impossible value is damage.

pub(crate) mod entry;
pub(crate) mod frame;
pub(crate) mod segment;
pub(crate) mod thinned;

/// The format version.
pub(crate) const VERSION: u32 = 1;

/// No position or queue offset is as large, so a sum of two cannot overflow.
pub(crate) const CEILING: u64 = 1 << 62;

/// The least that a device is taken to write whole or not at all.
pub(crate) const SECTOR: usize = 512;

/// A random number that tells one store's files from another's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Salt(pub u64);

impl Salt {
    /// Writes a checksum of the rest of `bytes` into its first four.
    pub fn sign(self, position: u64, bytes: &mut [u8]) {
        let checksum = self.checksum(position, &bytes[4..]);
        bytes[..4].copy_from_slice(&checksum);
    }

    /// Whether `bytes` is what [`sign`](Self::sign) left for this position.
    pub fn verifies(self, position: u64, bytes: &[u8]) -> bool {
        bytes.split_first_chunk().is_some_and(|(sum, rest)| *sum == self.checksum(position, rest))
    }

    fn checksum(self, position: u64, bytes: &[u8]) -> [u8; 4] {
        let seed = xxhash_rust::xxh3::xxh3_64_with_seed(&position.to_le_bytes(), self.0);
        let mut hasher = crc32fast::Hasher::new_with_initial(seed as u32);
        hasher.update(bytes);
        hasher.finalize().to_le_bytes()
    }
}
