//! A backup is the log up to a stored position. Those bytes never change, so writers go on while
//! it is copied, and all else is derived again when a store opens it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::OwnedMutexGuard;

use crate::derived::DerivedFiles;
use crate::disk::{Access, Disk, FileName, Folder, LocalDisk};
use crate::error::{Error, Result};
use crate::files::Files;
use crate::recovery::{self, Role};
use crate::store::{State, Store};

const CHUNK_BYTES: u64 = 1 << 20;

/// Which store a log belongs to, and where it ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Extent {
    /// The store's salt. Whoever knows it can forge entries, so show no more than a digest of it.
    pub secret: u64,
    /// The position after its last byte.
    pub end: u64,
}

/// What to copy for a backup.
pub struct Backup {
    disk: Arc<dyn Disk>,
    /// The base and the length of each segment.
    segments: Vec<(u64, u64)>,
    /// Keeps the segments from being rewritten.
    _layout: OwnedMutexGuard<()>,
    /// What the copy will hold.
    pub extent: Extent,
}

impl<S: State> Store<S> {
    /// The log as it is stored now.
    pub fn extent(&self) -> Extent {
        Extent { secret: self.reader.core.salt().0, end: self.progress().stored() }
    }

    /// Plans a backup of all that has been appended so far. No room is won back while it lives.
    pub async fn plan_backup(&self) -> Result<Backup> {
        let (_layout, mark) =
            (self.reader.core.layout.clone().lock_owned().await, self.lock().log.mark());
        self.progress().wait(mark).await?;
        let (extent, files) = (self.extent(), self.reader.core.files.clone());
        let stored = self.lock().log.catalog.within(0..extent.end).to_vec();
        let plan = move || {
            let mut segments = Vec::new();
            for segment in &stored {
                let base = segment.base();
                let length = files.open(FileName::Segment(base), Access::Buffered)?.length()?;
                let is_finished = segment.end < extent.end;
                segments
                    .push((base, if is_finished { length } else { length.min(extent.end - base) }));
            }
            let end = segments.last().map_or(0, |(base, length)| base + length);
            Ok(Backup {
                disk: files.disk.clone(),
                segments,
                _layout,
                extent: Extent { end, ..extent },
            })
        };
        self.reader.core.files.spawn(plan).await
    }
}

impl Backup {
    /// How much there is to copy.
    pub fn bytes(&self) -> u64 {
        self.segments.iter().map(|(_, length)| length).sum()
    }

    /// Makes `root` a store's directory that holds the copy, synced, and returns its segments. It
    /// blocks, and fails if `go_on` does between two chunks.
    pub fn copy_to<E: From<Error>>(
        &self,
        root: &Path,
        go_on: impl Fn() -> Result<(), E>,
    ) -> Result<Vec<PathBuf>, E> {
        let (source, target) =
            (Files::new(self.disk.clone()), Files::new(Arc::new(LocalDisk::open(root)?)));
        let (mut buffer, mut paths) = (vec![0; CHUNK_BYTES as usize], Vec::new());
        for &(base, length) in &self.segments {
            let name = FileName::Segment(base);
            let (from, to) =
                (source.open(name, Access::Buffered)?, target.open(name, Access::Create)?);
            for offset in (0..length).step_by(CHUNK_BYTES as usize) {
                go_on()?;
                let chunk = &mut buffer[..CHUNK_BYTES.min(length - offset) as usize];
                // A segment that is sealed meanwhile loses the zeros after its end.
                let read = from.file.read_at(chunk, offset);
                let read = read.map_err(|cause| Error::io("read", self.disk.path(name), cause))?;
                to.write(&chunk[..read], offset)?;
            }
            to.sync()?;
            paths.push(target.disk.path(name));
        }
        target.sync_folder(Folder::Log)?;
        Ok(paths)
    }

    /// Recovers the copy in `root` as a start would, and says what it holds. It blocks.
    pub fn rehearse<S: State>(root: &Path) -> Result<Extent> {
        let files = Files::new(Arc::new(LocalDisk::open(root)?));
        let recovered = recovery::recover::<S>(&files, &DerivedFiles(files.clone()), Role::Alone)?;
        Ok(Extent { secret: recovered.salt.0, end: recovered.catalog.end() })
    }
}
