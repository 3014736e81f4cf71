//! A store's directory on a real file system.

use std::fs::{self, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rocketmq_common::create_private_directory;

use super::{Access, Disk, Draft, File, FileName, Folder, Space};
use crate::buffer::BLOCK;
use crate::error::{Error, Result};
use crate::format::VERSION;

/// A file that stands in a directory for as long as an import into it has not finished.
const UNFINISHED: &str = "unfinished-import";

/// A directory, locked for as long as this value lives or until its store is closed.
#[derive(Debug)]
pub struct LocalDisk {
    log: PathBuf,
    derived: PathBuf,
    /// The log's first.
    locks: Vec<fs::File>,
    is_writable: bool,
}

impl LocalDisk {
    /// Creates `root` if need be, locks it and checks its format version.
    pub fn open(root: impl AsRef<Path>) -> Result<Self> {
        Self::open_with_log(&root, root.as_ref().join("commitlog"))
    }

    /// The same, with the log in a directory of its own, such as one on another device.
    pub fn open_with_log(root: impl AsRef<Path>, log: impl Into<PathBuf>) -> Result<Self> {
        let disk = Self::lock(root.as_ref(), log.into())?;
        if root.as_ref().join(UNFINISHED).exists() {
            let reason = "an import into it did not finish; run `rocketmq import` again".into();
            return Err(Error::Foreign { path: root.as_ref().to_owned(), reason });
        }
        Ok(disk)
    }

    /// Opens a directory that holds no store, or an unfinished import, which is removed. It opens
    /// in no other way until [`finish_import`](Self::finish_import) is called.
    pub fn begin_import(root: &Path) -> Result<Self> {
        let (disk, marker) = (Self::lock(root, root.join("commitlog"))?, root.join(UNFINISHED));
        let segments = disk.list().map_err(|cause| Error::io("list", &disk.log, cause))?;
        if !segments.is_empty() && !marker.exists() {
            let reason = "it already holds a store; import into a new directory".into();
            return Err(Error::Foreign { path: root.to_owned(), reason });
        }
        let marked = fs::File::create(&marker).and_then(|_| fs::File::open(root)?.sync_all());
        marked.map_err(|cause| Error::io("create", &marker, cause))?;
        let index = |name: &FileName| {
            if let FileName::Segment(at) = *name { Some(FileName::Index(at)) } else { None }
        };
        let indexes: Vec<_> = segments.iter().filter_map(index).collect();
        for name in [FileName::Checkpoint].into_iter().chain(indexes).chain(segments) {
            match disk.remove(name) {
                Err(cause) if cause.kind() != ErrorKind::NotFound => {
                    return Err(Error::io("remove", disk.path(name), cause));
                }
                _ => {}
            }
        }
        Ok(disk)
    }

    /// Declares the store in `root` complete. All of it must be synced.
    pub fn finish_import(root: &Path) -> Result<()> {
        let marker = root.join(UNFINISHED);
        let removed = fs::remove_file(&marker).and_then(|()| fs::File::open(root)?.sync_all());
        removed.map_err(|cause| Error::io("remove", marker, cause))
    }

    /// Opens the directory of a store that is not running, only to read it.
    pub fn visit(root: &Path, log: impl Into<PathBuf>) -> Result<Self> {
        let log = log.into();
        refuse_apache_store(&log)?;
        let locks = vec![lock(root, &log)?];
        Ok(Self { log, derived: root.join("derived"), locks, is_writable: false })
    }

    fn lock(root: &Path, log: PathBuf) -> Result<Self> {
        let derived = root.join("derived");
        let provide = |directory: &Path| {
            create_private_directory(directory)
                .map_err(|cause| Error::io("create", directory, cause))?;
            lock(root, directory)
        };
        refuse_apache_store(&log)?;
        let locks = vec![provide(&log)?, provide(&derived)?];
        check_format(root)?;
        let disk = Self { log, derived, locks, is_writable: true };
        for draft in [Draft::Segment, Draft::Thinned, Draft::Derived].map(FileName::Draft) {
            // Found now, and not by the first send. It also frees what a crash has left.
            let probe = disk.open(draft, Access::Create).and_then(|_| disk.remove(draft));
            probe.map_err(|cause| Error::io("write to", disk.directory(draft.folder()), cause))?;
        }
        Ok(disk)
    }

    fn directory(&self, folder: Folder) -> &Path {
        match folder {
            Folder::Log => &self.log,
            Folder::Derived => &self.derived,
        }
    }
}

fn lock(root: &Path, directory: &Path) -> Result<fs::File> {
    let file = fs::File::open(directory).map_err(|cause| Error::io("open", directory, cause))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Error::Locked(root.to_owned())),
        Err(TryLockError::Error(cause)) => Err(Error::io("lock", directory, cause)),
    }
}

fn refuse_apache_store(log: &Path) -> Result<()> {
    let is_theirs = |name: &str| name.len() == 20 && name.bytes().all(|byte| byte.is_ascii_digit());
    let mut entries = fs::read_dir(log).into_iter().flatten().flatten();
    if entries.any(|entry| entry.file_name().to_str().is_some_and(is_theirs)) {
        let reason = "it holds a store of Apache RocketMQ, which `rocketmq import` converts".into();
        return Err(Error::Foreign { path: log.to_owned(), reason });
    }
    Ok(())
}

/// Segments carry the version too, so a lost or empty file can simply be written again.
fn check_format(root: &Path) -> Result<()> {
    let path = root.join("format");
    let mut found = String::new();
    let mut options = OpenOptions::new();
    let file = options.read(true).append(true).create(true).open(&path);
    let file =
        file.and_then(|mut file| io::Read::read_to_string(&mut file, &mut found).map(|_| file));
    let mut file = file.map_err(|cause| Error::io("open", &path, cause))?;
    match found.trim() {
        "" => writeln!(file, "{VERSION}").map_err(|cause| Error::io("write", &path, cause)),
        version if version == VERSION.to_string() => Ok(()),
        version => {
            let reason = format!("the format version is {version:?}; this release reads {VERSION}");
            Err(Error::Foreign { path, reason })
        }
    }
}

impl Disk for LocalDisk {
    fn path(&self, name: FileName) -> PathBuf {
        self.directory(name.folder()).join(name.to_string())
    }

    fn list(&self) -> io::Result<Vec<FileName>> {
        let parse = |name: &str| {
            let base = name.split_once('.')?.0.parse().ok()?;
            let kinds = [FileName::Segment, FileName::Receipt, FileName::Covering];
            kinds.into_iter().map(|kind| kind(base)).find(|known| known.to_string() == name)
        };
        let names = fs::read_dir(&self.log)?.map(|entry| Ok(entry?.file_name()));
        let names = names.collect::<io::Result<Vec<_>>>()?;
        Ok(names.iter().filter_map(|name| parse(name.to_str()?)).collect())
    }

    fn space(&self) -> io::Result<Space> {
        let found = rustix::fs::fstatvfs(&self.locks[0])?;
        let [free, capacity] =
            [found.f_bavail, found.f_blocks].map(|n| n.saturating_mul(found.f_frsize));
        Ok(if capacity == 0 { Space::UNLIMITED } else { Space { free, capacity } })
    }

    fn open(&self, name: FileName, access: Access) -> io::Result<Box<dyn File>> {
        let create = access == Access::Create;
        let mut options = OpenOptions::new();
        options.read(true).write(self.is_writable).create(create).truncate(create);
        let file = options.open(self.path(name))?;
        hints::advise(&file, access);
        Ok(Box::new(LocalFile(file)))
    }

    fn rename(&self, draft: Draft, name: FileName) -> io::Result<()> {
        fs::rename(self.path(FileName::Draft(draft)), self.path(name))
    }

    fn remove(&self, name: FileName) -> io::Result<()> {
        if name != FileName::Database {
            return fs::remove_file(self.path(name));
        }
        // Without this file the rest is no database, however much of it a crash leaves.
        match fs::remove_file(self.path(name).join("CURRENT")) {
            Ok(()) => fs::File::open(self.path(name))?.sync_all()?,
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
        fs::remove_dir_all(self.path(name))
    }

    fn sync_folder(&self, folder: Folder) -> io::Result<()> {
        fs::File::open(self.directory(folder))?.sync_all()
    }

    fn release(&self) {
        for lock in &self.locks {
            // If this fails, closing the file will unlock it.
            let _ = lock.unlock();
        }
    }

    fn blocks(&self) -> bool {
        true
    }
}

#[derive(Debug)]
struct LocalFile(fs::File);

impl File for LocalFile {
    fn length(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.0.read_at(&mut buffer[filled..], offset + filled as u64) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) => return Err(error),
            }
            // A direct read that stopped inside a block met the end, and cannot go on from there.
            if filled % BLOCK != 0 && offset + filled as u64 >= self.length()? {
                break;
            }
        }
        Ok(filled)
    }

    fn read_cached_at(&self, buffer: &mut [u8], offset: u64) -> bool {
        hints::read_cached(&self.0, buffer, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.0.write_all_at(bytes, offset)
    }

    fn reserve(&self, offset: u64, length: u64) {
        hints::reserve(&self.0, offset, length);
    }

    fn truncate(&self, length: u64) -> io::Result<()> {
        self.0.set_len(length)
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync_data()
    }
}

/// Calls that only make things faster, so that a file system may refuse any of them.
#[cfg(target_os = "linux")]
mod hints {
    use std::fs::File;
    use std::io::IoSliceMut;

    use rustix::fs::{Advice, FallocateFlags, OFlags};
    use rustix::io::ReadWriteFlags;

    use super::Access;

    pub fn advise(file: &File, access: Access) {
        let _ = match access {
            Access::Direct => rustix::fs::fcntl_setfl(file, OFlags::DIRECT),
            Access::Scattered => rustix::fs::fadvise(file, 0, None, Advice::Random),
            Access::Create | Access::Buffered => Ok(()),
        };
    }

    pub fn read_cached(file: &File, buffer: &mut [u8], offset: u64) -> bool {
        let wanted = buffer.len();
        let slices = &mut [IoSliceMut::new(buffer)];
        rustix::io::preadv2(file, slices, offset, ReadWriteFlags::NOWAIT) == Ok(wanted)
    }

    pub fn reserve(file: &File, offset: u64, length: u64) {
        let _ = rustix::fs::fallocate(file, FallocateFlags::empty(), offset, length);
    }
}

#[cfg(not(target_os = "linux"))]
mod hints {
    use std::fs::File;

    pub fn advise(_: &File, _: super::Access) {}

    pub fn read_cached(_: &File, _: &mut [u8], _: u64) -> bool {
        false
    }

    pub fn reserve(_: &File, _: u64, _: u64) {}
}
