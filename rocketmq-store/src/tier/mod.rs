//! Tiered storage: a [`Disk`] whose sealed segments also lie, or only lie, in an object store.
//!
//! A copy counts once it has been read back, and a [`Receipt`] beside the log says so. Only then
//! may the local file go. The receipt also holds the segment's header, so a store starts, and takes
//! writes, while the tier is away. Where a local file and a receipt disagree, the file is right.

mod bucket;
mod file;
mod objects;
mod receipt;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

pub use self::bucket::Bucket;
use self::file::TieredFile;
pub use self::objects::Home;
use self::objects::Objects;
use self::receipt::Receipt;
use crate::disk::{Access, Disk, Draft, File, FileName, Folder, Space, Tier};
use crate::error::{Error, Result};

/// Which reads go to the tier. One that fails there is served from the local file, if there is one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReadLevel {
    /// Those of segments that have left the local disk.
    #[default]
    NotInDisk,
    /// Also those that the system's cache cannot serve.
    NotInMemory,
    /// All those of segments that it has.
    Force,
}

/// A local disk with a tier behind it.
#[derive(Debug)]
pub struct TieredDisk {
    local: Arc<dyn Disk>,
    objects: Arc<Objects>,
    level: ReadLevel,
    /// Held while a segment's file or receipt is replaced or removed; never while the tier is called.
    books: Mutex<Books>,
    /// Held through each upload and sweep, or a sweep could take an upload's objects for strays.
    turn: Mutex<()>,
}

#[derive(Debug, Default)]
struct Books {
    /// Segments that are known to have a copy, and whether they have a local file too.
    copied: BTreeMap<u64, bool>,
    /// Segments that may have a copy that is out of date. Until the first sweep, any may.
    changed: Option<BTreeSet<u64>>,
}

impl Books {
    fn change(&mut self, base: u64) {
        self.copied.remove(&base);
        self.changed.iter_mut().for_each(|changed| _ = changed.insert(base));
    }
}

fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

impl TieredDisk {
    /// Puts a tier behind `local`, in the folder `name` of `home`. It calls the tier on the current
    /// runtime, and not yet.
    pub fn new(local: Arc<dyn Disk>, home: &Home, name: &str, level: ReadLevel) -> Result<Self> {
        let objects = Objects::new(local.clone(), home, name);
        let path = local.path(FileName::TierFolder);
        let objects = objects.map_err(|cause| Error::io("set up", path, cause))?.into();
        Ok(Self { local, objects, level, books: Mutex::default(), turn: Mutex::default() })
    }

    /// The local file of a segment, and what a receipt for it would say.
    fn open_local(
        &self,
        base: u64,
        access: Access,
    ) -> io::Result<Option<(Box<dyn File>, Receipt)>> {
        let file = if_found(self.local.open(FileName::Segment(base), access))?;
        file.map(|file| Receipt::of(base, &*file).map(|receipt| (file, receipt))).transpose()
    }

    /// The segment's receipt, after removing one that its local file has outdated.
    fn current_receipt(&self, base: u64) -> io::Result<Option<Receipt>> {
        let _books = self.books.lock();
        match (self.open_local(base, Access::Scattered)?, Receipt::read(&*self.local, base)) {
            (None, receipt) => receipt,
            (Some((_, local)), Ok(Some(receipt))) if local == receipt => Ok(Some(receipt)),
            (Some(_), Ok(None)) => Ok(None),
            (Some(_), _) => {
                // A crash must not bring back the old file's absence without its receipt.
                self.local.sync_folder(Folder::Log)?;
                self.local.remove(FileName::Receipt(base)).map(|()| None)
            }
        }
    }
}

impl Tier for TieredDisk {
    fn offload(&self, base: u64, stay: bool) -> io::Result<bool> {
        let _turn = self.turn.lock();
        if self.books.lock().copied.get(&base).is_some_and(|&is_local| stay || !is_local) {
            return Ok(false);
        }
        let Some((file, receipt)) = self.open_local(base, Access::Buffered)? else {
            self.books.lock().copied.insert(base, false);
            return Ok(false);
        };
        let has_receipt = self.current_receipt(base)?.is_some();
        // Days may have passed since the upload, and others may remove objects.
        if !has_receipt || !(stay || self.objects.has_all(&receipt)?) {
            self.objects.upload(&receipt, &*file)?;
        }

        let books = &mut *self.books.lock();
        if self.open_local(base, Access::Scattered)?.is_none_or(|(_, now)| now != receipt) {
            books.change(base);
            return Ok(false);
        }
        if !has_receipt {
            receipt.write(&*self.local)?;
        }
        self.local.sync_folder(Folder::Log)?;
        if !stay {
            self.local.remove(FileName::Segment(base))?;
        }
        books.copied.insert(base, stay);
        Ok(true)
    }

    fn has_only_copy(&self, base: u64) -> bool {
        matches!(if_found(self.local.open(FileName::Segment(base), Access::Scattered)), Ok(None))
    }

    fn sweep(&self) -> io::Result<()> {
        let _turn = self.turn.lock();
        let changed = self.books.lock().changed.replace(BTreeSet::new());
        if changed.as_ref().is_some_and(BTreeSet::is_empty) {
            return Ok(());
        }
        // Whatever has made a copy needless must outlast a crash.
        let swept = self.local.sync_folder(Folder::Log).and_then(|()| {
            let bases = changed.map_or_else(|| self.objects.segments(), Ok)?;
            let sweep =
                |base| self.objects.remove_others(base, self.current_receipt(base)?.as_ref());
            bases.into_iter().try_for_each(sweep)
        });
        swept.inspect_err(|_| self.books.lock().changed = None)
    }
}

impl Disk for TieredDisk {
    fn path(&self, name: FileName) -> PathBuf {
        self.local.path(name)
    }

    fn list(&self) -> io::Result<Vec<FileName>> {
        let anywhere =
            |name| if let FileName::Receipt(base) = name { FileName::Segment(base) } else { name };
        let names: BTreeSet<_> = self.local.list()?.into_iter().map(anywhere).collect();
        Ok(names.into_iter().collect())
    }

    fn space(&self) -> io::Result<Space> {
        self.local.space()
    }

    fn open(&self, name: FileName, access: Access) -> io::Result<Box<dyn File>> {
        let (FileName::Segment(base), Access::Buffered | Access::Scattered) = (name, access) else {
            return self.local.open(name, access);
        };
        let (local, receipt) = match self.open_local(base, access)? {
            None => (None, Receipt::read(&*self.local, base)?.ok_or(ErrorKind::NotFound)?),
            Some((file, _)) if self.level == ReadLevel::NotInDisk => return Ok(file),
            Some((file, own)) => match Receipt::read(&*self.local, base) {
                Ok(Some(receipt)) if receipt == own => (Some(file), receipt),
                _ => return Ok(file),
            },
        };
        Ok(Box::new(TieredFile {
            local,
            receipt,
            objects: self.objects.clone(),
            level: self.level,
        }))
    }

    fn rename(&self, draft: Draft, name: FileName) -> io::Result<()> {
        match (draft, name) {
            (Draft::Thinned, FileName::Segment(base)) => {
                let mut books = self.books.lock();
                books.change(base);
                self.local.rename(draft, name)
            }
            _ => self.local.rename(draft, name),
        }
    }

    fn remove(&self, name: FileName) -> io::Result<()> {
        let FileName::Segment(base) = name else { return self.local.remove(name) };
        let mut books = self.books.lock();
        books.change(base);
        if_found(self.local.remove(FileName::Receipt(base)))?;
        self.local.remove(name)
    }

    fn sync_folder(&self, folder: Folder) -> io::Result<()> {
        self.local.sync_folder(folder)
    }

    fn release(&self) {
        self.local.release();
    }

    fn blocks(&self) -> bool {
        true
    }

    fn tier(&self) -> Option<&dyn Tier> {
        Some(self)
    }

    fn interrupt(&self) {
        self.objects.interrupt();
        // The next store may have cut a segment.
        self.books.lock().copied.clear();
    }
}
