//! Segments as objects, named `<folder>/<base>/<version>-<part>`. Each part is an object of its
//! own, so an upload needs little memory, and one that is cut short leaves no hidden parts on S3.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, fs, io};

use bytes::Bytes;
use futures_util::TryStreamExt;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::bucket::Bucket;
use super::if_found;
use super::receipt::{self, Receipt};
use crate::disk::{Disk, File};

const PART_BYTES: u64 = 4 << 20;
/// How long a call may take that nobody waits for.
const BACKGROUND_TIME: Duration = Duration::from_secs(60);
/// Each call holds a thread or two, of which the log's writer needs one too.
const MOST_CALLS: usize = 96;

/// How a read bears with a tier that fails.
#[derive(Clone, Copy, Debug)]
pub(super) struct Patience {
    /// How long it may take.
    pub time: Duration,
    /// For how long after a failure it is not even tried.
    pub rest: Duration,
}

/// Where a tier lies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Home {
    /// In a directory, such as one on a network file system.
    Directory(PathBuf),
    /// On S3, or a server that speaks its protocol.
    S3(Bucket),
}

pub(super) struct Objects {
    store: Arc<dyn ObjectStore>,
    is_directory: bool,
    /// Keeps the number of the folder.
    local: Arc<dyn Disk>,
    parent: Path,
    folder: Mutex<Option<Path>>,
    runtime: Handle,
    interruption: Mutex<CancellationToken>,
    calls: Arc<Semaphore>,
    last_failure: Mutex<Option<(Instant, String)>>,
}

impl fmt::Debug for Objects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", self.parent, self.store)
    }
}

fn part_name(receipt: &Receipt, part: u64) -> String {
    format!("{:016x}-{part:04}", receipt.version())
}

/// Each part's number, offset and size.
fn parts(receipt: &Receipt) -> impl Iterator<Item = (u64, u64, u64)> {
    let offsets = (0..receipt.length).step_by(PART_BYTES as usize);
    offsets.map(|offset| (offset / PART_BYTES, offset, PART_BYTES.min(receipt.length - offset)))
}

/// Removes the files `<name>#<number>` that a crash has left of uploads. No listing shows them.
fn remove_unfinished(directory: &std::path::Path) -> io::Result<()> {
    for entry in if_found(fs::read_dir(directory))?.into_iter().flatten() {
        let entry = entry?;
        if entry.file_name().as_encoded_bytes().contains(&b'#') {
            if_found(fs::remove_file(entry.path()))?;
        }
    }
    // It fails unless nothing else was there.
    _ = fs::remove_dir(directory);
    Ok(())
}

impl Objects {
    pub fn new(local: Arc<dyn Disk>, home: &Home, name: &str) -> io::Result<Self> {
        let (store, root): (Arc<dyn ObjectStore>, _) = match home {
            Home::Directory(path) => {
                let root = Path::from_absolute_path(std::path::absolute(path)?)
                    .map_err(io::Error::other)?;
                (
                    Arc::new(LocalFileSystem::new().with_fsync(true).with_automatic_cleanup(true)),
                    root,
                )
            }
            Home::S3(bucket) => (Arc::new(bucket.connect()?), Path::default()),
        };
        Ok(Self {
            store,
            is_directory: matches!(home, Home::Directory(_)),
            local,
            parent: root.parts().chain(Path::from(name).parts()).collect(),
            folder: Mutex::default(),
            runtime: Handle::current(),
            interruption: Mutex::default(),
            calls: Semaphore::new(MOST_CALLS).into(),
            last_failure: Mutex::default(),
        })
    }

    fn folder(&self) -> io::Result<Path> {
        let folder = &mut *self.folder.lock();
        if folder.is_none() {
            *folder = Some(
                self.parent.clone().join(format!("{:016x}", receipt::folder_number(&*self.local)?)),
            );
        }
        Ok(folder.clone().expect("it was just set"))
    }

    fn segment(&self, base: u64) -> io::Result<Path> {
        Ok(self.folder()?.join(format!("{base:020}")))
    }

    /// Makes one call, for at most `time`, unless `interruption` comes first.
    fn call<T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send + 'static>(
        &self,
        interruption: &CancellationToken,
        time: Duration,
        call: impl FnOnce(Arc<dyn ObjectStore>) -> F,
    ) -> io::Result<T> {
        let busy =
            |_| io::Error::other(format!("{MOST_CALLS} calls are waiting for the tier already"));
        let (permit, call) =
            (self.calls.clone().try_acquire_owned().map_err(busy)?, call(self.store.clone()));
        let call = async move {
            let _permit = permit;
            call.await.map_err(|error| io::Error::other(format!("the tier failed: {error}")))
        };
        let timed = async {
            // A call to a hung file system cannot be given up, so it keeps its permit.
            let answer =
                async { if self.is_directory { tokio::spawn(call).await? } else { call.await } };
            let late = |_| io::Error::other(format!("the tier gave no answer in {time:?}"));
            tokio::time::timeout(time, answer).await.map_err(late)?
        };
        let ended = self.runtime.block_on(interruption.run_until_cancelled(timed));
        ended.unwrap_or_else(|| Err(io::Error::other("the store is closing")))
    }

    /// In a tier that is a directory, does what the library cannot with the one at `path`.
    fn in_directory(
        &self,
        path: &Path,
        act: fn(&std::path::Path) -> io::Result<()>,
    ) -> io::Result<()> {
        if !self.is_directory {
            return Ok(());
        }
        let directory = LocalFileSystem::new().path_to_filesystem(path)?;
        self.call(&self.interruption(), BACKGROUND_TIME, |_| async move {
            let done = tokio::task::spawn_blocking(move || act(&directory)).await?;
            done.map_err(|cause| object_store::Error::Generic {
                store: "directory",
                source: cause.into(),
            })
        })
    }

    /// What the next [`interrupt`](Self::interrupt) cancels.
    fn interruption(&self) -> CancellationToken {
        self.interruption.lock().clone()
    }

    pub fn interrupt(&self) {
        std::mem::take(&mut *self.interruption.lock()).cancel();
    }

    pub fn read(
        &self,
        receipt: &Receipt,
        mut buffer: &mut [u8],
        mut offset: u64,
        patience: Patience,
    ) -> io::Result<()> {
        if let Some((_, why)) =
            self.last_failure.lock().as_ref().filter(|it| it.0.elapsed() < patience.rest)
        {
            return Err(io::Error::other(why.clone()));
        }
        let note = |error: &io::Error| {
            *self.last_failure.lock() = Some((Instant::now(), error.to_string()))
        };
        while !buffer.is_empty() {
            let (part, start) = (offset / PART_BYTES, offset % PART_BYTES);
            let size = (PART_BYTES - start).min(buffer.len() as u64);
            let path = self.segment(receipt.base)?.join(part_name(receipt, part));
            let get = |store: Arc<dyn ObjectStore>| async move {
                store.get_range(&path, start..start + size).await
            };
            let bytes = self.call(&self.interruption(), patience.time, get).inspect_err(note)?;
            if bytes.len() as u64 != size {
                return Err(io::Error::other("the tier has too little of the segment"));
            }
            offset += io::Write::write(&mut buffer, &bytes)? as u64;
        }
        Ok(())
    }

    /// Copies `file` to the tier, and reads it back.
    pub fn upload(&self, receipt: &Receipt, file: &dyn File) -> io::Result<()> {
        let interruption = self.interruption();
        self.in_directory(&self.folder()?, rocketmq_common::create_private_directory)?;
        for (part, offset, size) in parts(receipt) {
            let mut bytes = vec![0; size as usize];
            file.read_at(&mut bytes, offset)?;
            let (path, bytes) =
                (self.segment(receipt.base)?.join(part_name(receipt, part)), Bytes::from(bytes));
            let is_sound = self.call(&interruption, BACKGROUND_TIME, |store| async move {
                store.put(&path, bytes.clone().into()).await?;
                Ok(store.get(&path).await?.bytes().await? == bytes)
            })?;
            if !is_sound {
                return Err(io::Error::other("the tier returns other bytes than it was given"));
            }
        }
        Ok(())
    }

    fn list(&self, base: u64) -> io::Result<Vec<ObjectMeta>> {
        let segment = self.segment(base)?;
        self.call(&self.interruption(), BACKGROUND_TIME, |store| {
            store.list(Some(&segment)).try_collect()
        })
    }

    pub fn has_all(&self, receipt: &Receipt) -> io::Result<bool> {
        let found = self.list(receipt.base)?;
        let has = |name: &str, size| {
            found.iter().any(|it| it.location.filename() == Some(name) && it.size == size)
        };
        Ok(parts(receipt).all(|(part, _, size)| has(&part_name(receipt, part), size)))
    }

    /// The segments of which the tier has anything.
    pub fn segments(&self) -> io::Result<BTreeSet<u64>> {
        let folder = self.folder()?;
        let found = self.call(&self.interruption(), BACKGROUND_TIME, |store| async move {
            store.list_with_delimiter(Some(&folder)).await
        })?;
        Ok(found.common_prefixes.iter().filter_map(|it| it.filename()?.parse().ok()).collect())
    }

    /// Removes what the tier has of a segment, except for the copy that `kept` is the receipt of.
    pub fn remove_others(&self, base: u64, kept: Option<&Receipt>) -> io::Result<()> {
        self.in_directory(&self.segment(base)?, remove_unfinished)?;
        let names = kept.into_iter().flat_map(|it| parts(it).map(|(part, ..)| part_name(it, part)));
        let (kept, found): (Vec<_>, _) = (names.collect(), self.list(base)?);
        let is_kept =
            |it: &ObjectMeta| kept.iter().any(|name| it.location.filename() == Some(name));
        found.into_iter().filter(|it| !is_kept(it)).try_for_each(|it| {
            self.call(&self.interruption(), BACKGROUND_TIME, |store| async move {
                store.delete(&it.location).await
            })
        })
    }
}
