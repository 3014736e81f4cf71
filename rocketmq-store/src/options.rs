//! What a store's owner may choose.

use std::time::Duration;

/// When an append counts as stored, and becomes visible to readers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Flush {
    /// Once it is synced. It survives a power cut.
    #[default]
    Sync,
    /// Once the operating system has it. It survives the death of the process; a power cut loses
    /// what was written since the last sync.
    Async {
        /// How long a write waits for its sync.
        interval: Duration,
    },
}

/// Where indexes and the checkpoint are kept. After a change they are made again from the log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// In files of their own.
    #[default]
    Files,
    /// In a RocksDB database. It needs a disk whose paths are real.
    #[cfg(feature = "rocksdb")]
    RocksDb,
}

/// The settings of a [`Store`](crate::Store). Any of them may change from one start to the next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    /// When an append counts as stored.
    pub flush: Flush,
    /// The size at which a segment is sealed. A crash replays about this much.
    pub segment_bytes: u64,
    /// The number of index rows at which a segment is sealed, which bounds their memory.
    pub segment_rows: usize,
    /// Memory for recently written or read parts of the log.
    pub cache_bytes: usize,
    /// The free bytes below which no records are taken. Unset, it is 512 MiB or two segments,
    /// whichever is more, but at most an eighth of the disk.
    pub free_floor: Option<u64>,
    /// Where derived data is kept.
    pub backend: Backend,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            flush: Flush::Sync,
            segment_bytes: 256 << 20,
            segment_rows: 256 << 10,
            cache_bytes: 12 << 20,
            free_floor: None,
            backend: Backend::Files,
        }
    }
}
