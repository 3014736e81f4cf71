//! The seam between the store and its files, so that a test can cut the power.

mod local;
mod memory;

use std::path::PathBuf;
use std::{fmt, io};

pub use local::LocalDisk;
pub use memory::MemoryDisk;

/// The two directories of a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Folder {
    /// The segments of the log.
    Log,
    /// Indexes and the checkpoint, all of which can be made again.
    Derived,
}

/// The files of a store. A number is the position at which a segment starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FileName {
    /// A part of the log.
    Segment(u64),
    /// The index of a sealed segment.
    Index(u64),
    /// The state at the end of some segment.
    Checkpoint,
    /// The directory of the database that holds indexes and checkpoint in their stead.
    Database,
    /// The number by which a controller knows this copy of the log.
    Identity,
    /// Stands while an empty segment takes the place of those after it.
    Covering(u64),
    /// Says that a tier has a verified copy of a segment.
    Receipt(u64),
    /// The name of this log's folder in a tier.
    TierFolder,
    /// Where a file is written before it gets its name.
    Draft(Draft),
}

/// The kinds of file that can be in the making at one time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Draft {
    /// The header of a new segment, or the identity.
    Segment,
    /// A thinned segment.
    Thinned,
    /// One of the tier's files.
    Tier,
    /// An index or the checkpoint.
    Derived,
}

impl FileName {
    /// The directory that holds it.
    pub fn folder(self) -> Folder {
        match self {
            Self::Index(_) | Self::Checkpoint | Self::Database | Self::Draft(Draft::Derived) => {
                Folder::Derived
            }
            _ => Folder::Log,
        }
    }
}

/// The size of the file system that holds the log, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Space {
    /// What is left to an ordinary user.
    pub free: u64,
    /// All of it.
    pub capacity: u64,
}

impl Space {
    /// That of a disk that cannot fill up, or does not say.
    pub const UNLIMITED: Self = Self { free: u64::MAX, capacity: u64::MAX };
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Segment(base) => write!(f, "{base:020}.log"),
            Self::Index(base) => write!(f, "{base:020}.index"),
            Self::Checkpoint => f.write_str("checkpoint"),
            Self::Identity => f.write_str("identity"),
            Self::Database => f.write_str("rocksdb"),
            Self::Covering(base) => write!(f, "{base:020}.covering"),
            Self::Receipt(base) => write!(f, "{base:020}.tiered"),
            Self::TierFolder => f.write_str("tier"),
            Self::Draft(draft) => write!(f, "draft-{}", *draft as u8),
        }
    }
}

/// How a file will be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Made anew, to be written.
    Create,
    /// Written, or read from start to end.
    Buffered,
    /// Read here and there, so that reading ahead would be waste.
    Scattered,
    /// In whole, aligned blocks only, past the system's cache where the file system allows it.
    Direct,
}

/// Where a store keeps its files. Nothing is durable until it has been synced: a file's contents
/// by [`File::sync`], and its name by [`Disk::sync_folder`].
pub trait Disk: fmt::Debug + Send + Sync + 'static {
    /// The file's path, for messages.
    fn path(&self, name: FileName) -> PathBuf;
    /// The files in the log's folder that are named after a segment, in any order.
    fn list(&self) -> io::Result<Vec<FileName>>;
    /// How full the log's file system is.
    fn space(&self) -> io::Result<Space>;
    /// Opens a file.
    fn open(&self, name: FileName, access: Access) -> io::Result<Box<dyn File>>;
    /// Gives a draft this name in the same folder, replacing any file that has it.
    fn rename(&self, draft: Draft, name: FileName) -> io::Result<()>;
    /// Removes a file.
    fn remove(&self, name: FileName) -> io::Result<()>;
    /// Makes creations, renames and removals durable.
    fn sync_folder(&self, folder: Folder) -> io::Result<()>;
    /// Lets another store have the files.
    fn release(&self);
    /// Whether calls can take long. If not, the store uses no threads, and so is deterministic.
    fn blocks(&self) -> bool;
    /// The tier that sealed segments are copied to, if there is one.
    fn tier(&self) -> Option<&dyn Tier> {
        None
    }
    /// Makes the calls that are waiting for a tier fail.
    fn interrupt(&self) {}
}

/// A second home for sealed segments. Its [`Disk`] finds a segment wherever it lies. The calls
/// block.
pub trait Tier {
    /// Makes sure that the tier has a verified copy of a segment, and unless it is to `stay`,
    /// removes the local one. Says whether anything has changed.
    fn offload(&self, segment: u64, stay: bool) -> io::Result<bool>;
    /// Whether a segment has left the local disk.
    fn has_only_copy(&self, segment: u64) -> bool;
    /// Removes the copies of segments that have since been rewritten or removed.
    fn sweep(&self) -> io::Result<()>;
}

/// An open file.
pub trait File: fmt::Debug + Send + Sync {
    /// The length in bytes.
    fn length(&self) -> io::Result<u64>;
    /// Fills `buffer`, or as much of it as lies before the end, and says how much that was.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    /// Fills `buffer` if that can be done at once, from memory.
    fn read_cached_at(&self, buffer: &mut [u8], offset: u64) -> bool;
    /// Writes all of `bytes`.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// Sets room aside, if the file system can. It reads as zeros.
    fn reserve(&self, offset: u64, length: u64);
    /// Cuts the file.
    fn truncate(&self, length: u64) -> io::Result<()>;
    /// Makes the contents and the length durable.
    fn sync(&self) -> io::Result<()>;
}
