//! A disk in memory that keeps only the promises a real one makes, and can lose its power.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;

use super::{Access, Disk, Draft, File, FileName, Folder, Space};
use crate::format::SECTOR;

/// A [`Disk`] for tests. Clones share the same files.
///
/// Every call that changes or syncs something is a *step*. When the power goes, each sector of an
/// unsynced write, and each unsynced truncation, creation, rename or removal, is kept or lost on
/// its own, which drops, tears and reorders them.
#[derive(Clone, Debug, Default)]
pub struct MemoryDisk(Arc<Mutex<Device>>);

#[derive(Clone, Debug, Default)]
struct Device {
    inodes: Vec<Versions<Vec<u8>, Edit>>,
    folders: [Versions<Names, Naming>; 2],
    steps: u64,
    halt_at: Option<u64>,
    fail_next_sync: bool,
    capacity: Option<u64>,
}

type Names = BTreeMap<FileName, usize>;

/// Something as programs see it, and as the medium is sure to hold it.
#[derive(Clone, Debug)]
struct Versions<T, C> {
    seen: T,
    synced: T,
    unsynced: Vec<C>,
}

trait Change<T> {
    fn apply(&self, to: &mut T);
}

#[derive(Clone, Debug)]
enum Edit {
    Write(usize, Vec<u8>),
    Resize(usize),
}

#[derive(Clone, Debug)]
struct Naming {
    unlink: Option<FileName>,
    link: Option<(FileName, usize)>,
}

impl Change<Vec<u8>> for Edit {
    fn apply(&self, file: &mut Vec<u8>) {
        match self {
            Self::Write(offset, bytes) => {
                file.resize(file.len().max(offset + bytes.len()), 0);
                file[*offset..][..bytes.len()].copy_from_slice(bytes);
            }
            Self::Resize(length) => file.resize(*length, 0),
        }
    }
}

impl Change<Names> for Naming {
    fn apply(&self, names: &mut Names) {
        self.unlink.map(|name| names.remove(&name));
        names.extend(self.link);
    }
}

impl<T: Default, C> Default for Versions<T, C> {
    fn default() -> Self {
        Self { seen: T::default(), synced: T::default(), unsynced: Vec::new() }
    }
}

impl<T: Clone, C: Change<T>> Versions<T, C> {
    fn change(&mut self, change: C) {
        change.apply(&mut self.seen);
        self.unsynced.push(change);
    }

    fn sync(&mut self) {
        self.unsynced.drain(..).for_each(|change| change.apply(&mut self.synced));
    }

    fn lose_power(&mut self, rng: &mut Rng) {
        let chance = [0.0, 0.3, 0.9, 1.0][rng.usize(..4)];
        self.unsynced.retain(|_| rng.f64() < chance);
        self.sync();
        self.seen = self.synced.clone();
    }
}

impl Device {
    fn check_power(&self) -> io::Result<()> {
        match self.halt_at {
            Some(step) if self.steps > step => Err(io::Error::other("the power is off")),
            _ => Ok(()),
        }
    }

    /// The step at which the device halts is begun, but reported as failed.
    fn step(&mut self, change: impl FnOnce(&mut Self)) -> io::Result<()> {
        self.check_power()?;
        change(self);
        self.steps += 1;
        self.check_power()
    }

    fn sync(&mut self, sync: impl FnOnce(&mut Self)) -> io::Result<()> {
        self.step(|_| ())?;
        if std::mem::take(&mut self.fail_next_sync) {
            return Err(io::Error::other("the sync failed"));
        }
        sync(self);
        Ok(())
    }

    fn space(&self) -> Space {
        let Some(capacity) = self.capacity else { return Space::UNLIMITED };
        let files = self.folders.iter().flat_map(|folder| folder.seen.values());
        let used: usize = files.map(|&inode| self.inodes[inode].seen.len()).sum();
        Space { free: capacity.saturating_sub(used as u64), capacity }
    }

    fn folder(&mut self, folder: Folder) -> &mut Versions<Names, Naming> {
        &mut self.folders[folder as usize]
    }

    fn inode(&mut self, name: FileName) -> io::Result<usize> {
        self.check_power()?;
        Ok(*self.folder(name.folder()).seen.get(&name).ok_or(ErrorKind::NotFound)?)
    }
}

impl MemoryDisk {
    /// How many steps have been taken.
    pub fn steps(&self) -> u64 {
        self.0.lock().steps
    }

    /// Makes this step, counted from zero, and every call after it fail.
    pub fn halt_at(&self, step: u64) {
        self.0.lock().halt_at = Some(step);
    }

    /// Whether the step given to [`halt_at`](Self::halt_at) has been reached.
    pub fn has_halted(&self) -> bool {
        self.0.lock().check_power().is_err()
    }

    /// Makes the disk hold this many bytes. A write that needs more fails.
    pub fn resize(&self, capacity: u64) {
        self.0.lock().capacity = Some(capacity);
    }

    /// Makes the next sync fail, and only that one.
    pub fn fail_next_sync(&self) {
        self.0.lock().fail_next_sync = true;
    }

    /// A separate disk, as the next process would find this one if its owner were killed now.
    pub fn after_kill(&self) -> Self {
        let Device { inodes, folders, capacity, .. } = self.0.lock().clone();
        Self(Arc::new(Mutex::new(Device { inodes, folders, capacity, ..Device::default() })))
    }

    /// A separate disk, as this one might be found if the power went now.
    pub fn after_power_cut(&self, seed: u64) -> Self {
        let (disk, rng) = (self.after_kill(), &mut Rng::with_seed(seed));
        let mut device = disk.0.lock();
        device.inodes.iter_mut().for_each(|inode| inode.lose_power(rng));
        device.folders.iter_mut().for_each(|folder| folder.lose_power(rng));
        drop(device);
        disk
    }

    /// The files in `folder`, in order.
    pub fn files(&self, folder: Folder) -> Vec<FileName> {
        self.0.lock().folder(folder).seen.keys().copied().collect()
    }

    /// Lets `tamper` see and change a file behind the store's back.
    pub fn tamper<T>(
        &self,
        name: FileName,
        tamper: impl FnOnce(&mut Vec<u8>) -> T,
    ) -> io::Result<T> {
        let mut device = self.0.lock();
        let inode = device.inode(name)?;
        let inode = &mut device.inodes[inode];
        let result = tamper(&mut inode.seen);
        inode.unsynced.clear();
        inode.synced = inode.seen.clone();
        Ok(result)
    }
}

impl Disk for MemoryDisk {
    fn path(&self, name: FileName) -> PathBuf {
        name.to_string().into()
    }

    fn list(&self) -> io::Result<Vec<FileName>> {
        Ok(self.files(Folder::Log))
    }

    fn space(&self) -> io::Result<Space> {
        Ok(self.0.lock().space())
    }

    fn open(&self, name: FileName, access: Access) -> io::Result<Box<dyn File>> {
        let mut device = self.0.lock();
        if access == Access::Create {
            device.step(|device| {
                let link = Some((name, device.inodes.len()));
                device.inodes.push(Versions::default());
                device.folder(name.folder()).change(Naming { unlink: None, link });
            })?;
        }
        Ok(Box::new(MemoryFile { inode: device.inode(name)?, disk: self.clone() }))
    }

    fn rename(&self, draft: Draft, name: FileName) -> io::Result<()> {
        let (mut device, draft) = (self.0.lock(), FileName::Draft(draft));
        let naming = Naming { unlink: Some(draft), link: Some((name, device.inode(draft)?)) };
        device.step(|device| device.folder(name.folder()).change(naming))
    }

    fn remove(&self, name: FileName) -> io::Result<()> {
        let mut device = self.0.lock();
        device.inode(name)?;
        let naming = Naming { unlink: Some(name), link: None };
        device.step(|device| device.folder(name.folder()).change(naming))
    }

    fn sync_folder(&self, folder: Folder) -> io::Result<()> {
        self.0.lock().sync(|device| device.folder(folder).sync())
    }

    fn release(&self) {}

    fn blocks(&self) -> bool {
        false
    }
}

#[derive(Debug)]
struct MemoryFile {
    disk: MemoryDisk,
    inode: usize,
}

impl MemoryFile {
    fn edit(&self, edits: impl IntoIterator<Item = Edit>) -> io::Result<()> {
        self.disk.0.lock().step(|device| {
            edits.into_iter().for_each(|edit| device.inodes[self.inode].change(edit));
        })
    }
}

impl File for MemoryFile {
    fn length(&self) -> io::Result<u64> {
        Ok(self.disk.0.lock().inodes[self.inode].seen.len() as u64)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let device = self.disk.0.lock();
        device.check_power()?;
        let mut rest = device.inodes[self.inode].seen.get(offset as usize..).unwrap_or_default();
        io::Read::read(&mut rest, buffer)
    }

    fn read_cached_at(&self, _: &mut [u8], _: u64) -> bool {
        false
    }

    fn write_at(&self, mut bytes: &[u8], offset: u64) -> io::Result<()> {
        let growth = (offset + bytes.len() as u64).saturating_sub(self.length()?);
        if growth > self.disk.space()?.free {
            return Err(ErrorKind::StorageFull.into());
        }
        let mut offset = offset as usize;
        self.edit(std::iter::from_fn(|| {
            let piece = bytes.split_off(..bytes.len().min(SECTOR - offset % SECTOR))?;
            let edit = Edit::Write(offset, piece.to_vec());
            offset += piece.len();
            (!piece.is_empty()).then_some(edit)
        }))
    }

    fn reserve(&self, _: u64, _: u64) {}

    fn truncate(&self, length: u64) -> io::Result<()> {
        self.edit([Edit::Resize(length as usize)])
    }

    fn sync(&self) -> io::Result<()> {
        self.disk.0.lock().sync(|device| device.inodes[self.inode].sync())
    }
}
