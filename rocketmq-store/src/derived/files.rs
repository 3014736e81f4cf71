//! The default home of derived data: a file for each index, and one for the checkpoint.

use std::sync::Arc;

use super::index_file::IndexFile;
use super::{Derived, Place};
use crate::catalog::Segment;
use crate::disk::{Access, Draft, FileName, Folder};
use crate::error::Result;
use crate::files::{Files, Wait};
use crate::index::Row;
use crate::index::memory::MemoryIndex;

#[derive(Debug)]
pub(crate) struct DerivedFiles(pub Arc<Files>);

impl DerivedFiles {
    fn remove(&self, names: impl IntoIterator<Item = FileName>) -> Result<()> {
        names.into_iter().try_for_each(|name| self.0.remove(name))?;
        self.0.sync_folder(Folder::Derived)
    }

    #[cfg(feature = "rocksdb")]
    pub(super) fn clear(&self) -> Result<()> {
        let indexes = self.0.segments()?.into_iter().map(FileName::Index);
        self.remove(indexes.chain([FileName::Checkpoint]))
    }
}

impl Derived for DerivedFiles {
    fn put_index(&self, segment: &Segment, index: &MemoryIndex) -> Result<()> {
        IndexFile::of(&self.0, segment).write(index)
    }

    fn walk(
        &self,
        segment: &Segment,
        start: Place,
        wait: Wait,
        visit: &mut dyn FnMut(u64, Row) -> bool,
    ) -> Result<()> {
        IndexFile::of(&self.0, segment).walk(start, wait, visit)
    }

    fn remove_index(&self, segment: u64) -> Result<()> {
        self.remove([FileName::Index(segment)])
    }

    fn put_checkpoint(&self, bytes: &[u8]) -> Result<()> {
        self.0.replace(Draft::Derived, FileName::Checkpoint, bytes)
    }

    fn checkpoint(&self) -> Option<Vec<u8>> {
        let file = self.0.open(FileName::Checkpoint, Access::Buffered).ok()?;
        let mut bytes = vec![0; file.length().ok()? as usize];
        file.read(&mut bytes, 0, Wait::AsNeeded).ok().map(|()| bytes)
    }

    fn remove_checkpoint(&self) -> Result<()> {
        self.remove([FileName::Checkpoint])
    }
}
