//! A store: the log, and the state that its changes add up to, under one lock.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Mutex, MutexGuard};
use rocketmq_common::Clock;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Notify;

use crate::cache::Cache;
use crate::derived::{self, Derived};
use crate::disk::Disk;
use crate::error::{Error, Result};
use crate::files::Files;
use crate::format::Salt;
use crate::format::entry::Kind;
use crate::format::thinned::Thinner;
use crate::index::filter::KeyFilters;
use crate::index::{Location, QueueId};
use crate::log::Log;
use crate::options::Options;
use crate::progress::Progress;
use crate::reader::Reader;
use crate::recovery::{self, Recovered, Role};
use crate::space::{Need, Room};
use crate::writer::Writer;

/// What the owner of a store keeps in it besides records.
pub trait State: Default + Send + 'static {
    /// A step from one state to the next. It is stored in the `postcard` encoding, which names
    /// neither fields nor variants: add variants at the end, and change none.
    type Change: Serialize + DeserializeOwned;

    /// Takes a step.
    fn apply(&mut self, change: Self::Change);

    /// Whether the owner could have made this change now. It is asked of those that are read back,
    /// and one that it could not is damage.
    fn admits(&self, _change: &Self::Change) -> bool {
        true
    }

    /// Emits the changes that make this state from the default one.
    fn restate(&self, emit: &mut dyn FnMut(Self::Change));

    /// Hears that a record was added to `queue` by a replay or by a master.
    fn arrived(&mut self, _queue: QueueId) {}

    /// Emits the records that it refers to, which are kept whatever their age.
    fn held(&self, _emit: &mut dyn FnMut(Location)) {}

    /// Whether pending timers with this tag still matter. Once they do not, they never do again.
    fn wants_timer(&self, _tag: u32) -> bool {
        true
    }
}

/// The parts that do not depend on the owner's state.
#[derive(Debug)]
pub(crate) struct Core {
    pub files: Arc<Files>,
    pub derived: Box<dyn Derived>,
    /// An empty replica takes its master's.
    pub salt: AtomicU64,
    pub log: Mutex<Log>,
    pub cache: Cache,
    pub key_filters: Mutex<KeyFilters>,
    /// How far frames have their checksums, and can be sent to replicas.
    pub finished: Progress,
    /// How far they are stored here.
    pub local: Progress,
    /// How far they are stored on other nodes, if they must be.
    pub confirmed: AtomicU64,
    /// The lesser of those two.
    pub progress: Arc<Progress>,
    /// Ends with the first damage that a read meets.
    pub damage: Progress,
    /// Where the last checkpoint was taken, as far as that is known.
    pub checkpointed: AtomicU64,
    /// Held by a backup, which needs the segments to keep their form, and by whoever changes that.
    pub layout: Arc<tokio::sync::Mutex<()>>,
    /// Held while a thinned segment is being written. Between a master's pieces it rests here.
    pub thinning: Mutex<Option<Thinner>>,
    /// Rung when a segment has been filed while the disk is below its floor.
    pub shortage: Notify,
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
        Self::open_as(Role::Alone, disk, options, clock).await
    }

    pub(crate) async fn open_as(
        role: Role,
        disk: Arc<dyn Disk>,
        options: Options,
        clock: Clock,
    ) -> Result<Self> {
        let (files, backend) = (Files::new(disk), options.backend);
        let recovering = files.clone();
        let recover = move || {
            let derived = derived::open(&recovering, backend)?;
            let recovered = recovery::recover::<S>(&recovering, &*derived, role)?;
            Ok((derived, recovered, recovering.space()?))
        };
        let (derived, Recovered { salt, catalog, state }, space) = files.spawn(recover).await?;
        let (progress, wake) = (Arc::new(Progress::default()), Arc::new(Notify::new()));
        let mut log =
            Log::new(catalog, salt, space, options.clone(), progress.clone(), wake.clone());
        log.term.take_if(|_| role == Role::Replica);
        let end = log.mark();
        let core = Arc::new(Core {
            files,
            derived,
            salt: salt.0.into(),
            log: log.into(),
            cache: Cache::new(options.cache_bytes),
            key_filters: Mutex::default(),
            finished: Progress::default(),
            local: Progress::default(),
            confirmed: AtomicU64::new(if role == Role::Alone { u64::MAX } else { end }),
            progress,
            damage: Progress::default(),
            checkpointed: AtomicU64::new(if role == Role::Alone { end } else { 0 }),
            layout: Arc::default(),
            thinning: Mutex::default(),
            shortage: Notify::new(),
        });
        core.finished.advance(end);
        core.local.advance(end);
        core.publish();
        let writer = Writer::start(core.clone(), state, options.flush, clock, wake);
        Ok(Self { writer, reader: Reader { core } })
    }

    /// Locks the store to look at it. Hold the lock briefly: every request needs it.
    pub fn lock(&self) -> Locked<'_, S> {
        self.writer.lock()
    }

    /// Locks the store to append changes to it, unless it is closed or a write has failed.
    pub fn lock_for_writing(&self) -> Result<Locked<'_, S>> {
        self.lock_for(Need::Changes)
    }

    /// Locks the store to append to it, if appends of this kind are taken now.
    pub fn lock_for(&self, need: Need) -> Result<Locked<'_, S>> {
        let locked = self.lock();
        locked.log.check_for(need).map(|()| locked)
    }

    /// Measures the disk. Each write does so too, but a full disk has none.
    pub async fn measure_room(&self) -> Result<()> {
        let core = self.reader.core.clone();
        self.reader.core.files.spawn(move || core.measure_room()).await
    }

    /// Rings when the disk is below its floor, and [tidying](Self::tidy) has something new to see.
    pub fn shortage(&self) -> &Notify {
        &self.reader.core.shortage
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
        let closed = self.close_keeping_disk().await;
        self.reader.core.files.disk.release();
        closed
    }

    /// The same, but the disk stays locked, to be opened again.
    pub async fn close_keeping_disk(&self) -> Result<()> {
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
        self.finished.stop(why.clone());
        self.local.stop(why.clone());
        self.progress.stop(why);
    }

    pub fn measure_room(&self) -> Result<()> {
        let written = self.local.stored();
        let space = self.files.space()?;
        let log = &mut self.log.lock();
        // The positions before the open segment's first frame take no room.
        let start = log.open.as_ref().filter(|open| open.header.previous_end == written);
        log.room = Room { space, written: start.map_or(written, |open| open.header.base) };
        Ok(())
    }

    pub fn salt(&self) -> Salt {
        Salt(self.salt.load(Ordering::Relaxed))
    }

    /// Call it after moving either of the positions that `progress` is the lesser of.
    pub fn publish(&self) {
        self.progress.advance(self.local.stored().min(self.confirmed.load(Ordering::SeqCst)));
    }
}
