//! Turning the store of a stopped broker of Apache RocketMQ into one of ours.
//!
//! ```no_run
//! # use rocketmq_broker::import::Import;
//! let summary = Import::new("/home/rocketmq/store", "data").run(|_| {})?;
//! println!("{} messages", summary.messages);
//! # Ok::<(), rocketmq_broker::import::ImportError>(())
//! ```
//!
//! Apache's files are read in `apache/`. Topics and groups come first (`catalog`), and then the
//! commit log in one pass (`messages`), which also finds the open transactions (`halves`) and the
//! pops that were never acknowledged (`pops`). Those two are all that is kept in memory.

mod apache;
mod catalog;
mod error;
mod halves;
mod messages;
mod pops;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rocketmq_common::Clock;
use rocketmq_store::{LocalDisk, Store};

use self::apache::Source;
pub use self::error::ImportError;
use self::error::{Obstacles, Result, unreadable};
use self::messages::Copier;
use crate::ledger::Change;
use crate::{Broker, Settings};

/// An import to be run.
#[derive(Clone, Debug)]
pub struct Import {
    /// The `storePathRootDir` of Apache's broker. It is only read.
    pub source: PathBuf,
    /// Its `storePathCommitLog`, if that is not `commitlog` in the source.
    pub commit_log: Vec<PathBuf>,
    /// The new store's directory. It may hold an unfinished import, but no store.
    pub target: PathBuf,
    /// Topics to do without, and whatever else [a refusal](ImportError::CannotCarry) has named.
    pub leave: BTreeSet<String>,
}

/// How much of the commit log has been read, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// So far.
    pub done: u64,
    /// In all, as far as that is known.
    pub total: u64,
}

/// What an import has carried over.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// Whether Apache's broker had been killed, so that consumers may see some messages again.
    pub was_killed: bool,
    /// The bytes of its commit log.
    pub bytes: u64,
    /// Topics.
    pub topics: u64,
    /// Consumer groups.
    pub groups: u64,
    /// Messages in queues.
    pub messages: u64,
    /// Consumer offsets, one for each group and queue.
    pub offsets: u64,
    /// Messages that wait for a time or a delay level, recalled or not.
    pub timers: u64,
    /// Transactions without a verdict.
    pub transactions: u64,
    /// Popped messages that have not been acknowledged.
    pub unacknowledged: u64,
    /// Messages that were passed over, because their topic was deleted or is left behind.
    pub passed_over: u64,
}

impl Import {
    /// An import of all that `source` holds.
    pub fn new(source: impl Into<PathBuf>, target: impl Into<PathBuf>) -> Self {
        let (source, target) = (source.into(), target.into());
        Self { source, target, commit_log: Vec::new(), leave: BTreeSet::new() }
    }

    /// Runs it, and tells `report` how it goes. This blocks, so call it outside async code.
    pub fn run(&self, report: impl FnMut(Progress)) -> Result<Summary> {
        self.check_target()?;
        let mut obstacles = Obstacles::new(&self.leave);
        let mut source = Source::open(&self.source, &self.commit_log, &mut obstacles)?;
        catalog::choose(&mut source, &mut obstacles);
        // Only the log can show whether that database is in the way.
        if let Some(name) = obstacles.unmet().find(|&name| name != apache::MESSAGE_DATABASE) {
            return Err(ImportError::Invalid(format!("there is no {name:?} to leave behind")));
        }
        obstacles.check()?;

        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
        let runtime = runtime.map_err(|cause| ImportError::Invalid(cause.to_string()))?;
        runtime.block_on(async {
            let (settings, clock) = (Settings::default(), Clock::system());
            let disk = Arc::new(LocalDisk::begin_import(&self.target)?);
            let store = Store::open(disk, settings.store.clone(), clock.clone()).await?;
            let broker = Broker::on(store, settings, clock);
            let summary = fill(&broker, source, obstacles, report).await?;
            broker.close_keeping_disk().await?;
            LocalDisk::finish_import(&self.target)?;
            Ok(summary)
        })
    }

    fn check_target(&self) -> Result<()> {
        let existing = self.target.ancestors().find(|path| path.exists());
        let real = |path: &Path| path.canonicalize().map_err(|cause| unreadable(path, cause));
        let target = real(existing.unwrap_or(Path::new(".")))?;
        for source in [&self.source].into_iter().chain(&self.commit_log) {
            if target.starts_with(real(source)?) {
                let (target, source) = (self.target.display(), source.display());
                return Err(ImportError::Invalid(format!("{target} lies in the source, {source}")));
            }
        }
        Ok(())
    }
}

async fn fill(
    broker: &Broker,
    mut source: Source,
    obstacles: Obstacles<'_>,
    mut report: impl FnMut(Progress),
) -> Result<Summary> {
    let start = source.log.positions().start;
    // So no position that a client still holds can name another message.
    broker.write()?.log.start_at(source.log.positions().end);
    let first_positions = catalog::create(broker, &source).await?;

    let Source { config, log, levels, wheel, extent, .. } = &mut source;
    let mut copier =
        Copier::new(broker, config, levels, wheel, *extent, first_positions, obstacles);
    loop {
        broker.room().await;
        let goes_on = {
            let locked = &mut broker.write_records()?;
            log.advance(|record| copier.take(locked, record))?
        };
        copier.obstacles.check()?;
        let total = extent.dispatched.max(log.position) - start;
        report(Progress { done: log.position - start, total });
        if !goes_on {
            break;
        }
        // The writer is a task of this thread.
        tokio::task::yield_now().await;
    }
    let Copier { mut summary, mut obstacles, halves, pops, .. } = copier;
    source.check_end()?;

    catalog::commit_offsets(broker, &source.config).await?;
    summary.transactions = halves.reopen(broker, &mut source, &mut obstacles).await?;
    summary.unacknowledged = pops.lease(broker, &source.config, &mut obstacles).await?;
    obstacles.check()?;
    let mut locked = broker.write()?;
    locked.change(Change::Imported(broker.now()));
    Ok(Summary {
        was_killed: source.extent.was_killed,
        bytes: source.log.position - start,
        topics: locked.state.topics.len() as u64,
        groups: locked.state.groups.values().filter(|group| !group.retired).count() as u64,
        offsets: locked.state.tracks().count() as u64,
        ..summary
    })
}
