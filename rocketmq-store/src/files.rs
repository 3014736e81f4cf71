//! The store's way to its [`Disk`]: errors that name the file, a bound on open files, and threads
//! for calls that block.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::disk::{Access, Disk, File, FileName, Folder};
use crate::error::{Error, Result};

/// How many files stay open for readers.
const OPEN_FILES: usize = 96;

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
    /// Most recently opened first.
    shared: Mutex<VecDeque<(Access, Handle)>>,
    /// Held while the draft of a derived file is being written.
    pub deriving: Mutex<()>,
}

#[derive(Clone, Debug)]
pub(crate) struct Handle {
    disk: Arc<dyn Disk>,
    name: FileName,
    pub file: Arc<dyn File>,
}

impl Files {
    pub fn new(disk: Arc<dyn Disk>) -> Self {
        Self { disk, shared: Mutex::default(), deriving: Mutex::default() }
    }

    fn named<T>(&self, action: &'static str, name: FileName, result: io::Result<T>) -> Result<T> {
        result.map_err(|cause| Error::io(action, self.disk.path(name), cause))
    }

    /// The positions at which the segments start, in order.
    pub fn segments(&self) -> Result<Vec<u64>> {
        let mut bases = self.named("list", FileName::Segment(0), self.disk.segments())?;
        bases.sort_unstable();
        Ok(bases)
    }

    pub fn open(&self, name: FileName, access: Access) -> Result<Handle> {
        let file = self.named("open", name, self.disk.open(name, access))?.into();
        Ok(Handle { disk: self.disk.clone(), name, file })
    }

    /// A handle that readers share.
    pub fn shared(&self, name: FileName, access: Access, wait: Wait) -> Result<Handle> {
        let is_wanted = |open: &&(Access, Handle)| open.0 == access && open.1.name == name;
        if let Some((_, handle)) = self.shared.lock().iter().find(is_wanted) {
            return Ok(handle.clone());
        }
        wait.allowed()?;
        let handle = self.open(name, access)?;
        let mut shared = self.shared.lock();
        shared.truncate(OPEN_FILES - 1);
        shared.push_front((access, handle.clone()));
        Ok(handle)
    }

    /// Writes a file that appears whole or not at all, provided that `write` syncs it.
    pub fn replace(&self, name: FileName, write: impl FnOnce(&Handle) -> Result<()>) -> Result<()> {
        write(&self.open(FileName::Draft(name.folder()), Access::Create)?)?;
        self.named("rename a draft to", name, self.disk.rename_draft(name))?;
        self.forget(name);
        Ok(())
    }

    pub fn remove(&self, name: FileName) -> Result<()> {
        let removed = self.named("remove", name, self.disk.remove(name));
        self.forget(name);
        removed.or_else(|error| if error.is(ErrorKind::NotFound) { Ok(()) } else { Err(error) })
    }

    pub fn forget(&self, name: FileName) {
        self.shared.lock().retain(|(_, handle)| handle.name != name);
    }

    pub fn sync_folder(&self, folder: Folder) -> Result<()> {
        self.named("sync the directory of", FileName::Draft(folder), self.disk.sync_folder(folder))
    }

    pub fn close_all(&self) {
        self.shared.lock().clear();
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
