//! Where indexes and the checkpoint are kept: in [`files`], or in RocksDB. Either may lose or
//! garble anything, as long as it notices: all of it can be made again from the log.

pub(crate) mod checkpoint;
mod files;
pub(crate) mod index_file;
#[cfg(feature = "rocksdb")]
mod rocks;

use std::fmt::Debug;
use std::sync::Arc;

pub(crate) use self::files::DerivedFiles;
use crate::catalog::Segment;
use crate::disk::FileName;
use crate::error::Result;
use crate::files::{Files, Wait};
use crate::index::Row;
use crate::index::memory::MemoryIndex;
use crate::options::Backend;

/// A key, an order and a position: what the rows of an index are sorted by.
pub(crate) type Place = (u64, (u64, u64));

/// Once a store is open, callers of the methods that write hold [`Files::deriving`].
pub(crate) trait Derived: Debug + Send + Sync {
    fn put_index(&self, segment: &Segment, index: &MemoryIndex) -> Result<()>;

    /// Visits the rows from `start` on, for as long as `visit` wants more. It fails unless the
    /// index is sound, and was made for a segment of this term and end.
    fn walk(
        &self,
        segment: &Segment,
        start: Place,
        wait: Wait,
        visit: &mut dyn FnMut(u64, Row) -> bool,
    ) -> Result<()>;

    /// Durably, because an index may be sound and yet out of date.
    fn remove_index(&self, segment: u64) -> Result<()>;

    /// If a crash loses it, the one before stays.
    fn put_checkpoint(&self, bytes: &[u8]) -> Result<()>;

    fn checkpoint(&self) -> Option<Vec<u8>>;

    /// Durably.
    fn remove_checkpoint(&self) -> Result<()>;

    /// Lets another store have it.
    fn close(&self) {}
}

/// Opens `backend`, and removes what the other has left, which would fall behind the log.
pub(crate) fn open(files: &Arc<Files>, backend: Backend) -> Result<Box<dyn Derived>> {
    let in_files = DerivedFiles(files.clone());
    match backend {
        Backend::Files => {
            files.remove(FileName::Database)?;
            Ok(Box::new(in_files))
        }
        #[cfg(feature = "rocksdb")]
        Backend::RocksDb => {
            in_files.clear()?;
            Ok(Box::new(rocks::Rocks::open(files.disk.path(FileName::Database))?))
        }
    }
}
