//! Writes a directory as Apache's broker would. `interop/run import` has the real one do it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use rocketmq_broker::import::{Import, ImportError, Summary};
use rocketmq_broker::{Broker, LocalDisk, MemoryDisk, Settings, StoreError};
use rocketmq_common::{Clock, Message, OffsetId, Stamp, Timestamp};
use tempfile::TempDir;

use crate::rig::{Pairs, Rig, properties};

/// When every message was stored, long before any run of these tests.
pub const STORED_AT: Timestamp = Timestamp(1_600_000_000_000);
const FILE_BYTES: u64 = 8 << 20;

/// A store with the topic `orders` and the group `billing`, whose log's first file has expired.
pub struct ApacheStore {
    root: TempDir,
    pub position: u64,
    pub next_offsets: BTreeMap<String, u64>,
}

impl ApacheStore {
    pub fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let store = Self { root, position: FILE_BYTES, next_offsets: BTreeMap::new() };
        store.set_topics(&[("orders", "{}")]);
        store
            .write("config/subscriptionGroup.json", r#"{"subscriptionGroupTable":{"billing":{}}}"#);
        store.write_at(&Self::log_file(), FILE_BYTES - 1, &[0]);
        store
    }

    fn log_file() -> String {
        format!("commitlog/{FILE_BYTES:020}")
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join("apache").join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let _ = fs::remove_file(self.path(name));
        self.write_at(name, 0, contents.as_ref());
    }

    fn write_at(&self, name: &str, at: u64, bytes: &[u8]) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        let file =
            fs::File::options().create(true).truncate(false).write(true).open(self.path(name));
        file.unwrap().write_all_at(bytes, at).unwrap();
    }

    pub fn overwrite_log(&self, position: u64, bytes: &[u8]) {
        self.write_at(&Self::log_file(), position - FILE_BYTES, bytes);
    }

    /// Each topic has one queue, and these attributes.
    pub fn set_topics(&self, topics: &[(&str, &str)]) {
        let entry = |(name, attributes): &(&str, &str)| {
            format!(
                r#""{name}":{{"readQueueNums":1,"writeQueueNums":1,"attributes":{attributes}}}"#
            )
        };
        let table: Vec<_> = topics.iter().map(entry).collect();
        self.write(
            "config/topics.json",
            format!(r#"{{"topicConfigTable":{{{}}}}}"#, table.join(",")),
        );
    }

    pub fn set_offsets(&self, table: &str) {
        self.write("config/consumerOffset.json", format!(r#"{{"offsetTable":{{{table}}}}}"#));
    }

    /// Appends a message to the log and to queue 0, and returns its offset id.
    pub fn put(&mut self, topic: &str, body: &str, pairs: Pairs, reconsume_times: u32) -> OffsetId {
        let (position, properties, mut record) = (self.position, properties(pairs), Vec::new());
        let next = self.next_offsets.entry(topic.into()).or_default();
        let (queue_offset, message) =
            (std::mem::replace(next, *next + 1), Message::new(topic, body.as_bytes()));
        let stamp = Stamp { queue_offset, position, stored_at: STORED_AT, ..Stamp::default() };
        Message { properties: properties.view(), reconsume_times, ..message }
            .encode(&stamp, &mut record);
        self.overwrite_log(position, &record);
        self.position += record.len() as u64;

        let entry = |position: u64, size: u32| {
            [&position.to_be_bytes()[..], &size.to_be_bytes(), &[0; 8]].concat()
        };
        let queue = format!("consumequeue/{topic}/0/{:020}", 0);
        if !self.path(&queue).exists() {
            self.write(&queue, entry(0, i32::MAX as u32).repeat(queue_offset as usize));
        }
        self.write_at(&queue, queue_offset * 20, &entry(position, record.len() as u32));
        OffsetId { broker: message.store_host, position }
    }

    pub fn plan(&self) -> Import {
        Import::new(self.path(""), self.root.path().join("ours"))
    }

    pub async fn import(&self, leave: &[&str]) -> Result<Summary, ImportError> {
        let import =
            Import { leave: leave.iter().map(|&name| name.into()).collect(), ..self.plan() };
        tokio::task::spawn_blocking(move || import.run(|_| ())).await.unwrap()
    }

    pub async fn refusal(&self, leave: &[&str]) -> String {
        self.import(leave).await.unwrap_err().to_string()
    }

    pub fn disk(&self) -> Result<LocalDisk, StoreError> {
        LocalDisk::open(self.plan().target)
    }

    /// Our broker on the imported store, with a clock that stands at the present.
    pub async fn serve(&self) -> Rig {
        let (disk, clock) = (Arc::new(self.disk().unwrap()), Clock::manual(Clock::system().now()));
        let broker = Broker::open(Settings::default(), disk, clock).await.unwrap();
        Rig { broker, disk: MemoryDisk::default() }
    }
}
