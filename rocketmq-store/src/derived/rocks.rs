//! Derived data in one RocksDB database.
//!
//! A row's key is its segment, key, order and position, big-endian so that they sort; its value is
//! its size and tag. Under the segment alone lies the seal of the index, which is written in the
//! same batch as the rows, so an index is there whole or not at all.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use bytes::Buf;
use parking_lot::RwLock;
use rocksdb::{BlockBasedOptions, Cache, DB, Options, ReadOptions, WriteBatch, WriteOptions};

use super::{Derived, Place};
use crate::catalog::Segment;
use crate::error::{Error, Result};
use crate::files::Wait;
use crate::index::memory::MemoryIndex;
use crate::index::{Location, Row};

/// It sorts before every segment.
const CHECKPOINT: &[u8] = b"";
const WRITE_BUFFER_BYTES: usize = 16 << 20;
const CACHE_BYTES: usize = 8 << 20;
const OPEN_FILES: i32 = 128;

#[derive(Debug)]
pub(super) struct Rocks {
    path: PathBuf,
    database: RwLock<Option<DB>>,
}

fn key(segment: u64, (key, (order, position)): Place) -> [u8; 32] {
    let mut bytes = [0; 32];
    bytes.copy_from_slice([segment, key, order, position].map(u64::to_be_bytes).as_flattened());
    bytes
}

fn without_index(segment: u64) -> WriteBatch {
    let mut batch = WriteBatch::default();
    batch.delete_range(segment.to_be_bytes(), (segment + 1).to_be_bytes());
    batch
}

impl Rocks {
    pub fn open(path: PathBuf) -> Result<Self> {
        let mut table = BlockBasedOptions::default();
        table.set_block_cache(&Cache::new_lru_cache(CACHE_BYTES));
        table.set_cache_index_and_filter_blocks(true);
        let mut options = Options::default();
        options.create_if_missing(true);
        options.set_block_based_table_factory(&table);
        options.set_write_buffer_size(WRITE_BUFFER_BYTES);
        options.set_max_open_files(OPEN_FILES);
        options.set_keep_log_file_num(2);
        let opened = DB::open(&options, &path).or_else(|error| {
            tracing::warn!(%error, "RocksDB does not open, and is made again from the log");
            DB::destroy(&options, &path).and_then(|()| DB::open(&options, &path))
        });
        let database = opened.map_err(|cause| Error::io("open", &path, io::Error::other(cause)))?;
        Ok(Self { path, database: Some(database).into() })
    }

    fn with<T>(&self, call: impl FnOnce(&DB) -> Result<T, rocksdb::Error>) -> Result<T> {
        let result = call(self.database.read().as_ref().ok_or(Error::Closed)?);
        result.map_err(|cause| Error::io("use", &self.path, io::Error::other(cause)))
    }

    fn write_durably(&self, batch: WriteBatch) -> Result<()> {
        let mut options = WriteOptions::default();
        options.set_sync(true);
        self.with(|database| database.write_opt(batch, &options))
    }
}

impl Derived for Rocks {
    fn put_index(&self, segment: &Segment, index: &MemoryIndex) -> Result<()> {
        let (base, mut batch) = (segment.base(), without_index(segment.base()));
        batch.put(base.to_be_bytes(), segment.seal().to_be_bytes());
        for (name, Row { order, at, tag }) in index.sorted() {
            let value = [at.size, tag].map(u32::to_be_bytes);
            batch.put(key(base, (name, (order, at.position))), value.as_flattened());
        }
        self.with(|database| database.write(batch))
    }

    fn walk(
        &self,
        segment: &Segment,
        start: Place,
        wait: Wait,
        visit: &mut dyn FnMut(u64, Row) -> bool,
    ) -> Result<()> {
        wait.allowed()?;
        let base = segment.base();
        let is_sealed = self.with(|database| {
            let mut options = ReadOptions::default();
            options.set_iterate_upper_bound((base + 1).to_be_bytes());
            // One iterator sees one state of the database, so the seal vouches for the rows.
            let mut rows = database.raw_iterator_opt(options);
            rows.seek(base.to_be_bytes());
            if rows.item() != Some((&base.to_be_bytes(), &segment.seal().to_be_bytes())) {
                return rows.status().map(|()| false);
            }
            rows.seek(key(base, start));
            while let Some((mut key, mut value)) = rows.item() {
                let [_, name, order, position] = [(); 4].map(|()| key.get_u64());
                let at = Location { position, size: value.get_u32() };
                if !visit(name, Row { order, at, tag: value.get_u32() }) {
                    break;
                }
                rows.next();
            }
            rows.status().map(|()| true)
        })?;
        let missing = || Error::io("find an index in", &self.path, ErrorKind::NotFound.into());
        is_sealed.then_some(()).ok_or_else(missing)
    }

    fn remove_index(&self, segment: u64) -> Result<()> {
        self.write_durably(without_index(segment))
    }

    fn put_checkpoint(&self, bytes: &[u8]) -> Result<()> {
        self.with(|database| database.put(CHECKPOINT, bytes))
    }

    fn checkpoint(&self) -> Option<Vec<u8>> {
        self.with(|database| database.get(CHECKPOINT)).ok()?
    }

    fn remove_checkpoint(&self) -> Result<()> {
        let mut batch = WriteBatch::default();
        batch.delete(CHECKPOINT);
        self.write_durably(batch)
    }

    fn close(&self) {
        self.database.write().take();
    }
}
