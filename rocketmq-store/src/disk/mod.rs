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
    /// The number by which a controller knows this copy of the log.
    Identity,
    /// Where a file is written before it gets its name.
    Draft(Folder),
}

impl FileName {
    /// The directory that holds it.
    pub fn folder(self) -> Folder {
        match self {
            Self::Segment(_) | Self::Identity => Folder::Log,
            Self::Index(_) | Self::Checkpoint => Folder::Derived,
            Self::Draft(folder) => folder,
        }
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Segment(base) => write!(f, "{base:020}.log"),
            Self::Index(base) => write!(f, "{base:020}.index"),
            Self::Checkpoint => f.write_str("checkpoint"),
            Self::Identity => f.write_str("identity"),
            Self::Draft(_) => f.write_str("draft"),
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
    /// The positions at which the segments start, in any order.
    fn segments(&self) -> io::Result<Vec<u64>>;
    /// Opens a file.
    fn open(&self, name: FileName, access: Access) -> io::Result<Box<dyn File>>;
    /// Gives its folder's [draft](FileName::Draft) this name, replacing any file that has it.
    fn rename_draft(&self, name: FileName) -> io::Result<()>;
    /// Removes a file.
    fn remove(&self, name: FileName) -> io::Result<()>;
    /// Makes creations, renames and removals durable.
    fn sync_folder(&self, folder: Folder) -> io::Result<()>;
    /// Lets another store have the files.
    fn release(&self);
    /// Whether calls can take long. If not, the store uses no threads, and so is deterministic.
    fn blocks(&self) -> bool;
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
