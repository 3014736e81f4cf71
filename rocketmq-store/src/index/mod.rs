//! How entries are found again. Each segment has one index: its entries' labels, sorted. It is in
//! [`memory`] while the segment is written, and [filed](crate::derived) once it is sealed.

pub(crate) mod filter;
pub(crate) mod memory;

use serde::{Deserialize, Serialize};

const TIMER_KEYS: u64 = 1 << 62;
pub(crate) const HASH_KEYS: u64 = 1 << 63;

/// Where an entry lies in the log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Location {
    /// Its first byte. This never changes, and is a message's physical offset.
    pub position: u64,
    /// Its size, which is a little more than its record's.
    pub size: u32,
}

impl Location {
    /// The position after its last byte.
    pub fn end(self) -> u64 {
        self.position + u64::from(self.size)
    }
}

/// A queue's number, below 2^62. The owner chooses it, and never uses one again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct QueueId(pub u64);

/// The hash of a look-up key. Whoever finds a record by it checks that it is the right one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(pub(crate) u64);

impl Key {
    /// The key `name` within `scope`.
    pub fn new(scope: u64, name: &[u8]) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64_with_seed(name, scope) | HASH_KEYS)
    }
}

/// One way to find an entry. It is stored with the entry, so an index needs only its own segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label {
    pub(crate) key: u64,
    pub(crate) order: u64,
    pub(crate) tag: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    Queue,
    Timer,
    Hash,
}

impl Family {
    pub fn of(key: u64) -> Self {
        match key {
            ..TIMER_KEYS => Self::Queue,
            TIMER_KEYS..HASH_KEYS => Self::Timer,
            HASH_KEYS.. => Self::Hash,
        }
    }
}

impl Label {
    /// Puts the entry at `offset`, which is the queue's [next](crate::Log::next_offset) or later.
    pub fn queue(queue: QueueId, offset: u64, tag: u32) -> Self {
        assert_eq!(Family::of(queue.0), Family::Queue);
        Self { key: queue.0, order: offset, tag }
    }

    /// Makes the entry a pending [`Timer`](crate::Timer). Those with a lower `order` come first.
    pub fn timer(order: u64, tag: u32) -> Self {
        Self { key: TIMER_KEYS, order, tag }
    }

    /// Lets the entry be [found](crate::Reader::find) by `key`.
    pub fn key(key: Key) -> Self {
        Self { key: key.0, order: 0, tag: 0 }
    }
}

/// What an index says of an entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Row {
    /// The offset in a queue, or the order of a timer.
    pub order: u64,
    /// Where the entry is.
    pub at: Location,
    /// The tag of its label.
    pub tag: u32,
}

/// Asks an index for the rows of one key.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Query {
    pub key: u64,
    /// The least order and position that is wanted.
    pub from: (u64, u64),
    pub limit: usize,
}

impl Query {
    /// Adds a row that a walk has met, if it is wanted, and says whether the next may be.
    pub fn gather(self, rows: &mut Vec<Row>, key: u64, row: Row) -> bool {
        rows.extend((key == self.key).then_some(row));
        key == self.key && rows.len() < self.limit
    }
}
