//! A store: the log, and the state that its changes add up to, under one lock.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use rocketmq_common::Clock;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Notify;

use crate::cache::Cache;
use crate::disk::Disk;
use crate::error::{Error, Result};
use crate::files::Files;
use crate::format::Salt;
use crate::format::entry::Kind;
use crate::log::Log;
use crate::options::Options;
use crate::progress::Progress;
use crate::reader::Reader;
use crate::recovery;
use crate::writer::Writer;

/// What the owner of a store keeps in it besides records.
pub trait State: Default + Send + 'static {
    /// A step from one state to the next. It is stored in the `postcard` encoding, which names
    /// neither fields nor variants: add variants at the end, and change none.
    type Change: Serialize + DeserializeOwned;

    /// Takes a step. This must accept a change that refers to something unknown, because a replay
    /// can start in the middle of history; a restatement always follows in that case.
    fn apply(&mut self, change: Self::Change);

    /// Emits the changes that make this state from the default one.
    fn restate(&self, emit: &mut dyn FnMut(Self::Change));
}

/// The parts that do not depend on the owner's state.
#[derive(Debug)]
pub(crate) struct Core {
    pub files: Files,
    pub salt: Salt,
    pub log: Mutex<Log>,
    pub cache: Cache,
    pub progress: Arc<Progress>,
}

/// An open store. Dropping it without [closing](Self::close) it is like a crash.
#[derive(Debug)]
pub struct Store<S> {
    pub(crate) writer: Arc<Writer<S>>,
    pub(crate) reader: Reader,
}

/// The state and the log, locked. All that is appended through one of these is stored atomically.
#[derive(Debug)]
pub struct Locked<'a, S> {
    /// The state. Change it directly only in ways that need not survive a restart.
    pub state: MutexGuard<'a, S>,
    /// The log.
    pub log: MutexGuard<'a, Log>,
}

impl<S: State> Locked<'_, S> {
    /// Appends `change` to the log and applies it to the state.
    pub fn change(&mut self, change: S::Change) {
        self.log.append_value(Kind::Change, &change);
        self.state.apply(change);
    }
}

impl<S: State> Store<S> {
    /// Recovers what `disk` holds, and starts the writer on the current runtime.
    pub async fn open(disk: Arc<dyn Disk>, options: Options, clock: Clock) -> Result<Self> {
        let recovering = Files::new(disk.clone());
        let files = Files::new(disk);
        let recovered = files.spawn(move || recovery::recover::<S>(&recovering)).await?;
        let (progress, wake) = (Arc::new(Progress::default()), Arc::new(Notify::new()));
        let log = Log::new(recovered.catalog, options.clone(), progress.clone(), wake.clone());
        let cache = Cache::new(options.cache_bytes);
        let core = Arc::new(Core { files, salt: recovered.salt, log: log.into(), cache, progress });
        let writer = Writer::start(core.clone(), recovered.state, options.flush, clock, wake);
        Ok(Self { writer, reader: Reader { core } })
    }

    /// Locks the store to look at it. Hold the lock briefly: every request needs it.
    pub fn lock(&self) -> Locked<'_, S> {
        self.writer.lock()
    }

    /// Locks the store to append to it, unless it is closed or a write has failed.
    pub fn lock_for_writing(&self) -> Result<Locked<'_, S>> {
        let locked = self.lock();
        locked.log.check_writable().map(|()| locked)
    }

    /// How far the log is stored.
    pub fn progress(&self) -> &Arc<Progress> {
        &self.reader.core.progress
    }

    /// Finds and reads records.
    pub fn reader(&self) -> &Reader {
        &self.reader
    }

    /// Refuses further appends, syncs those made, writes a checkpoint and releases the disk.
    pub async fn close(&self) -> Result<()> {
        let writer = self.writer.clone();
        self.reader.core.files.spawn(move || writer.close()).await
    }
}

impl<S> Drop for Store<S> {
    fn drop(&mut self) {
        self.reader.core.stop(Error::Closed);
    }
}

impl Core {
    pub fn check_running(&self) -> Result<()> {
        self.progress.ended().map_or(Ok(()), |why| Err(why.clone()))
    }

    /// Ends writing for good.
    pub fn stop(&self, why: Error) {
        self.log.lock().refusal = Some(self.progress.ended().unwrap_or(&why).clone());
        self.progress.stop(why);
    }
}
