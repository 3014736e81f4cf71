//! The store's way to its [`Disk`]: errors that name the file, a bound on open files, and threads
//! for calls that block.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::derived::index_file::OpenIndex;
use crate::disk::{Access, Disk, Draft, File, FileName, Folder, Space};
use crate::error::{Error, Result};
use crate::format::segment::SegmentFile;

/// How many segments stay open for readers, and as many indexes.
const OPEN_FILES: usize = 48;

/// Whether a read may wait for the disk. If it may not but would have to, it fails with
/// [`ErrorKind::WouldBlock`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wait {
    Never,
    AsNeeded,
}

impl Wait {
    pub fn allowed(self) -> Result<()> {
        match self {
            Self::Never => Err(Error::io("read", "", ErrorKind::WouldBlock.into())),
            Self::AsNeeded => Ok(()),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Files {
    pub disk: Arc<dyn Disk>,
    segments: Shared<SegmentFile>,
    indexes: Shared<OpenIndex>,
    /// Held while derived data is being written, or a segment is changing its form.
    pub deriving: Mutex<()>,
}

#[derive(Clone, Debug)]
pub(crate) struct Handle {
    disk: Arc<dyn Disk>,
    name: FileName,
    pub file: Arc<dyn File>,
}

/// Open files that readers share.
#[derive(Debug)]
struct Shared<T>(Mutex<Open<T>>);

#[derive(Debug)]
struct Open<T> {
    /// Most recently opened first.
    files: VecDeque<((FileName, Access), Arc<T>)>,
    /// How often one has been forgotten. A file that was opened meanwhile may be the old one.
    changes: u64,
}

impl<T> Shared<T> {
    fn new() -> Self {
        Self(Mutex::new(Open { files: VecDeque::new(), changes: 0 }))
    }

    fn get(
        &self,
        key: (FileName, Access),
        wait: Wait,
        open: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let changes = {
            let shared = self.0.lock();
            match shared.files.iter().find(|(found, _)| *found == key) {
                Some((_, file)) => return Ok(file.clone()),
                None => shared.changes,
            }
        };
        wait.allowed()?;
        let (file, mut shared) = (Arc::new(open()?), self.0.lock());
        if shared.changes == changes {
            shared.files.truncate(OPEN_FILES - 1);
            shared.files.push_front((key, file.clone()));
        }
        Ok(file)
    }

    fn forget(&self, is_stale: impl Fn(FileName) -> bool) {
        let mut shared = self.0.lock();
        shared.changes += 1;
        let (stale, fresh): (VecDeque<_>, _) =
            shared.files.drain(..).partition(|it| is_stale(it.0.0));
        shared.files = fresh;
        // Closing a removed file frees its blocks, which readers should not wait for.
        drop(shared);
        drop(stale);
    }
}

impl Files {
    pub fn new(disk: Arc<dyn Disk>) -> Arc<Self> {
        let (segments, indexes) = (Shared::new(), Shared::new());
        Arc::new(Self { disk, segments, indexes, deriving: Mutex::default() })
    }

    fn named<T>(&self, action: &'static str, name: FileName, result: io::Result<T>) -> Result<T> {
        result.map_err(|cause| Error::io(action, self.disk.path(name), cause))
    }

    /// The files in the log's folder, in order.
    pub fn list(&self) -> Result<Vec<FileName>> {
        let mut names =
            self.named("list the directory of", FileName::Segment(0), self.disk.list())?;
        names.sort_unstable();
        Ok(names)
    }

    /// The positions at which the segments start, in order.
    pub fn segments(&self) -> Result<Vec<u64>> {
        let base = |name| if let FileName::Segment(base) = name { Some(base) } else { None };
        Ok(self.list()?.into_iter().filter_map(base).collect())
    }

    /// Fails if a segment lies only in a tier that the disk does not have. Receipts for segments
    /// that are also here are then removed, if wanted.
    pub fn check_tier(&self, tidy: bool) -> Result<()> {
        let names = self.list()?;
        let receipts = names.iter().filter_map(|&name| match name {
            FileName::Receipt(base) => {
                Some((name, names.binary_search(&FileName::Segment(base)).is_ok()))
            }
            _ => None,
        });
        if let Some((receipt, _)) = receipts.clone().find(|(_, is_here)| !is_here) {
            let reason = "the segment lies in tiered storage, which is not configured".into();
            return Err(Error::Foreign { path: self.disk.path(receipt), reason });
        }
        receipts.filter(|_| tidy).try_for_each(|(receipt, _)| self.remove(receipt))
    }

    pub fn space(&self) -> Result<Space> {
        self.named("measure the disk of", FileName::Segment(0), self.disk.space())
    }

    pub fn open(&self, name: FileName, access: Access) -> Result<Handle> {
        let file = self.named("open", name, self.disk.open(name, access))?.into();
        Ok(Handle { disk: self.disk.clone(), name, file })
    }

    pub fn shared_segment(
        &self,
        base: u64,
        access: Access,
        wait: Wait,
    ) -> Result<Arc<SegmentFile>> {
        self.segments
            .get((FileName::Segment(base), access), wait, || SegmentFile::open(self, base, access))
    }

    pub fn shared_index(&self, base: u64, wait: Wait) -> Result<Arc<OpenIndex>> {
        let (name, access) = (FileName::Index(base), Access::Buffered);
        self.indexes.get((name, access), wait, || OpenIndex::new(self.open(name, access)?))
    }

    /// Starts a file that gets its name once it is complete.
    pub fn draft(&self, draft: Draft) -> Result<Handle> {
        self.open(FileName::Draft(draft), Access::Create)
    }

    pub fn rename(&self, draft: Draft, name: FileName) -> Result<()> {
        let renamed = self.named("rename a draft to", name, self.disk.rename(draft, name));
        self.forget(name);
        renamed
    }

    /// Writes a file that appears whole or not at all.
    pub fn replace(&self, draft: Draft, name: FileName, bytes: &[u8]) -> Result<()> {
        let file = self.draft(draft)?;
        file.write(bytes, 0)?;
        file.sync()?;
        self.rename(draft, name)
    }

    pub fn remove(&self, name: FileName) -> Result<()> {
        let removed = self.named("remove", name, self.disk.remove(name));
        self.forget(name);
        removed.or_else(|error| if error.is(ErrorKind::NotFound) { Ok(()) } else { Err(error) })
    }

    /// Removes the segments that the empty one at `base` covers, and then the mark that says so.
    pub fn remove_covered(&self, base: u64, covered: impl IntoIterator<Item = u64>) -> Result<()> {
        covered.into_iter().try_for_each(|base| self.remove(FileName::Segment(base)))?;
        self.sync_folder(Folder::Log)?;
        self.remove(FileName::Covering(base))
    }

    pub fn forget(&self, name: FileName) {
        match name {
            FileName::Segment(_) => self.segments.forget(|open| open == name),
            FileName::Index(_) => self.indexes.forget(|open| open == name),
            _ => {}
        }
    }

    pub fn sync_folder(&self, folder: Folder) -> Result<()> {
        let name = if folder == Folder::Log { FileName::Segment(0) } else { FileName::Checkpoint };
        self.named("sync the directory of", name, self.disk.sync_folder(folder))
    }

    pub fn close_all(&self) {
        self.segments.forget(|_| true);
        self.indexes.forget(|_| true);
    }

    pub fn damage(&self, segment: u64, position: u64, what: &'static str) -> Error {
        let path = self.disk.path(FileName::Segment(segment));
        Error::Damaged { path, position, byte: position - segment, what }
    }

    /// Starts `job` where it may block. It runs to its end even if the result is not awaited.
    pub fn spawn<T, F>(&self, job: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce() -> Result<T> + Send + 'static,
    {
        let started =
            if self.disk.blocks() { Err(tokio::task::spawn_blocking(job)) } else { Ok(job()) };
        async move {
            match started {
                Ok(finished) => finished,
                Err(running) => {
                    running.await.unwrap_or_else(|error| match error.try_into_panic() {
                        Ok(panic) => std::panic::resume_unwind(panic),
                        Err(_runtime_is_gone) => Err(Error::Closed),
                    })
                }
            }
        }
    }
}

impl Handle {
    fn named<T>(&self, action: &'static str, result: io::Result<T>) -> Result<T> {
        result.map_err(|cause| Error::io(action, self.disk.path(self.name), cause))
    }

    /// The error for a flaw at `byte` of this file, which belongs to the segment at `base`.
    pub fn damage(&self, base: u64, byte: u64, what: &'static str) -> Error {
        Error::Damaged { path: self.disk.path(self.name), position: base + byte, byte, what }
    }

    pub fn length(&self) -> Result<u64> {
        self.named("read", self.file.length())
    }

    /// Fills `buffer`, with zeros past the end of the file: checksums will tell.
    pub fn read(&self, buffer: &mut [u8], offset: u64, wait: Wait) -> Result<()> {
        if wait == Wait::Never && self.file.read_cached_at(buffer, offset) {
            return Ok(());
        }
        wait.allowed()?;
        let filled = self.named("read", self.file.read_at(buffer, offset))?;
        buffer[filled..].fill(0);
        Ok(())
    }

    pub fn write(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.named("write", self.file.write_at(bytes, offset))
    }

    pub fn truncate(&self, length: u64) -> Result<()> {
        self.named("truncate", self.file.truncate(length))
    }

    pub fn sync(&self) -> Result<()> {
        self.named("sync", self.file.sync())
    }
}
