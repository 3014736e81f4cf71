//! The directory of a stopped broker of Apache RocketMQ 4 or 5. Nothing here opens a file to write.

mod config;
mod files;
mod log;
mod queues;
mod schedule;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rocketmq_common::{Record, Timestamp, name, property};
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::Errno;

pub(super) use self::config::{Config, Mode};
pub(super) use self::log::CommitLog;
pub(super) use self::queues::{Bounds, Queues};
pub(super) use self::schedule::{Levels, Wheel};
use super::error::{ImportError, Obstacles, Result, if_present, unreadable};

/// No broker gets as far in its log or in a queue, and ours must be able to go on from there.
pub(super) const FARTHEST: u64 = 1 << 60;

pub(super) const LEVEL_TOPIC: &str = "SCHEDULE_TOPIC_XXXX";
pub(super) const TIMER_TOPIC: &str = "rmq_sys_wheel_timer";
pub(super) const HALF_TOPIC: &str = "RMQ_SYS_TRANS_HALF_TOPIC";
pub(super) const VERDICT_TOPIC: &str = "RMQ_SYS_TRANS_OP_HALF_TOPIC";
/// Followed by the cluster's name, the topic that records pops and acks.
pub(super) const POP_LOG_PREFIX: &str = "rmq_sys_REVIVE_LOG_";
/// The database that every broker from 5.4 on makes, and that some keep timers or transactions in.
pub(super) const MESSAGE_DATABASE: &str = "rocksdbstore";
const DATABASE_HALF_TOPIC: &str = "RMQ_SYS_ROCKSDB_TRANS_HALF_TOPIC";

/// What is kept in a form that is not read here.
const UNREAD: &[(&str, &str)] = &[
    ("config/acls", "access rules, in RocksDB"),
    ("config/consumerOffsets", "consumer offsets, in RocksDB"),
    ("config/metadata", "topics, groups and offsets, in RocksDB"),
    ("config/rdb", "topics, groups and offsets, in RocksDB"),
    ("config/subscriptionGroups", "consumer groups, in RocksDB"),
    ("config/tieredStoreMetadata.json", "messages that only a storage tier may hold"),
    ("config/topics", "topics, in RocksDB"),
    ("config/users", "users, in RocksDB"),
    ("consumequeue_rocksdb", "the bounds of queues, in RocksDB"),
    ("kvStore", "unacknowledged pops, in RocksDB"),
];

/// Whether `topic` serves the workings of Apache's broker, and means nothing to ours.
pub(super) fn is_internal(topic: &str) -> bool {
    let prefixes = [TIMER_TOPIC, POP_LOG_PREFIX, "rmq_sys_SYNC_BROKER_MEMBER_", "RMQ_SYS_ROCKSDB_"];
    (name::is_reserved_topic(topic) && topic != name::DISCARDED_TRANSACTIONS_TOPIC)
        || prefixes.iter().any(|prefix| topic.starts_with(prefix))
}

/// Tells a message from all others, through every copy that Apache's broker makes of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Identity(Option<Box<str>>, Timestamp, u32);

impl Identity {
    pub fn of(record: &Record) -> Self {
        let id = record.properties().get(property::UNIQUE_ID);
        Self(id.map(Into::into), record.message().born_at, record.body_crc())
    }
}

#[derive(Debug)]
pub(super) struct Source {
    pub config: Config,
    pub queues: Queues,
    pub log: CommitLog,
    pub levels: Levels,
    pub wheel: Wheel,
    pub extent: Extent,
    /// Keeps a broker from starting on the directory.
    _lock: Option<File>,
}

/// How far the broker had got.
#[derive(Clone, Copy, Debug)]
pub(super) struct Extent {
    pub was_killed: bool,
    /// The position up to which messages have been put into their queues.
    pub dispatched: u64,
    /// When the last message was stored that is known to be on disk: in the log, and in its queue.
    log_flushed: Timestamp,
    queues_flushed: Timestamp,
}

impl Source {
    pub fn open(root: &Path, log: &[PathBuf], obstacles: &mut Obstacles) -> Result<Self> {
        let lock = lock(root)?;
        let names = files::children(root)?;
        if let Some((_, path)) = names.iter().find(|(name, _)| name.starts_with("dledger-")) {
            return Err(unreadable(path, "a DLedger log cannot be imported; migrate it live"));
        }
        for (name, what) in UNREAD.iter().filter(|(name, _)| root.join(name).exists()) {
            obstacles.meet(name, what);
        }
        let was_killed = root.join("abort").exists();
        // What has been met may be the very reason why a file is missing.
        let config = Config::read(root, was_killed, obstacles);
        let mut config = config.or_else(|error| obstacles.check().and(Err(error)))?;

        let own = [root.join("commitlog")];
        let directories = if log.is_empty() { &own } else { log };
        if let Some(missing) = directories.iter().find(|directory| !directory.is_dir()) {
            return Err(unreadable(missing, "no such directory; name the log's with --commitlog"));
        }
        let (log, consume_queues) = (CommitLog::open(directories)?, root.join("consumequeue"));
        let queues = queues::read_all(&consume_queues, log.positions().start)?;
        if queues.contains_key(DATABASE_HALF_TOPIC) {
            obstacles.meet(MESSAGE_DATABASE, "open transactions, in RocksDB");
        }
        let ends = queues.values().flat_map(|topic| topic.values()).map(|queue| queue.end_position);
        let [log_flushed, queues_flushed] =
            files::numbers(&root.join("checkpoint"))?.map(Timestamp);
        Ok(Self {
            extent: Extent {
                was_killed,
                dispatched: ends.max().unwrap_or(0),
                log_flushed,
                queues_flushed,
            },
            levels: Levels::new(&consume_queues, std::mem::take(&mut config.delivered_levels)),
            wheel: Wheel::open(root)?,
            config,
            queues,
            log,
            _lock: lock,
        })
    }

    /// Fails if the log, which has been read as far as it is sound, should have gone on.
    pub fn check_end(&self) -> Result<()> {
        let Extent { was_killed, dispatched, log_flushed, .. } = self.extent;
        self.log.check_end(log_flushed, if was_killed { 0 } else { dispatched })
    }
}

impl Extent {
    /// Whether `record` may be in no queue merely because the broker did not get that far.
    pub fn may_have_missed(&self, record: &Record) -> bool {
        // The margin is the one that Apache's own recovery allows.
        let is_recent = record.stamp().stored_at + Duration::from_secs(3) >= self.queues_flushed;
        record.stamp().position >= self.dispatched || (self.was_killed && is_recent)
    }
}

/// Java takes a POSIX lock on the file. A shared one conflicts with that and needs no write access.
fn lock(root: &Path) -> Result<Option<File>> {
    let path = root.join("lock");
    let Some(file) = if_present(&path, File::open(&path))? else { return Ok(None) };
    match fcntl_lock(&file, FlockOperation::NonBlockingLockShared) {
        Ok(()) => Ok(Some(file)),
        Err(Errno::AGAIN | Errno::ACCESS) => Err(ImportError::InUse(root.to_owned())),
        Err(cause) => Err(unreadable(&path, cause)),
    }
}
