//! The broker itself: opening, locking and closing. Its requests are in `messaging/`.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use parking_lot::{RwLock, RwLockReadGuard};
use rocketmq_common::{Clock, Timestamp, TopicConfig, UniqueIds};
use rocketmq_runtime::observe::Tracer;
use rocketmq_store::{Disk, Need, Progress, Reader, Store};
use tokio::sync::{Mutex, Notify, watch};

use crate::clients::Clients;
use crate::error::{Error, Result};
use crate::ledger::{Ledger, Locked};
use crate::messaging::{Faults, Keeper};
use crate::pending::Pending;
use crate::settings::Settings;

/// A broker's typed API, which knows no wire format. Clones share one broker.
#[derive(Clone)]
pub struct Broker(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub store: Store<Ledger>,
    pub settings: RwLock<Settings>,
    pub clock: Clock,
    pub clients: Clients,
    pub unique_ids: UniqueIds,
    pub faults: Faults,
    /// When this broker began to take writes.
    pub opened_at: parking_lot::Mutex<Timestamp>,
    pub topic_version: watch::Sender<u64>,
    /// The topics that the latest versions stored, one each, since any other kind of change.
    pub recent_topics: parking_lot::Mutex<VecDeque<Arc<TopicConfig>>>,
    /// Held by whoever has listed timers and not yet taken them.
    pub timer_turn: Mutex<()>,
    /// Held by whoever applies retention.
    pub keeper: Mutex<Keeper>,
    /// Held by whoever copies segments to the tier.
    pub tier_turn: Mutex<()>,
    /// Why that last failed, unless it has succeeded since.
    pub tier_failure: parking_lot::Mutex<Option<String>>,
    /// Rung when a timer or a check-back is due sooner than its task means to wake.
    pub timer_alarm: Notify,
    pub check_alarm: Notify,
    pub tracer: OnceLock<Tracer>,
}

impl std::fmt::Debug for Broker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Broker").field(&self.settings().broker_name).finish()
    }
}

impl Broker {
    /// Recovers the broker that `disk` holds, or starts a new one. Timers, check-backs and
    /// retention need [`run`](Self::run) as well.
    pub async fn open(settings: Settings, disk: Arc<dyn Disk>, clock: Clock) -> Result<Self> {
        check_settings(&settings)?;
        let store = Store::open(disk, settings.store.clone(), clock.clone()).await?;
        let broker = Self::on(store, settings, clock);
        broker.provide_built_in_topics()?.stored().await?;
        Ok(broker)
    }

    /// Opens a broker that takes no writes until it is told to [lead](Self::lead).
    pub(crate) async fn open_replica(
        settings: Settings,
        disk: Arc<dyn Disk>,
        clock: Clock,
    ) -> Result<Self> {
        check_settings(&settings)?;
        let store = Store::open_replica(disk, settings.store.clone(), clock.clone()).await?;
        Ok(Self::on(store, settings, clock))
    }

    pub(crate) async fn lead(&self, epoch: u64) -> Result<()> {
        self.store().lead(epoch).await?;
        *self.0.opened_at.lock() = self.now();
        self.announce_topics(None);
        self.provide_built_in_topics().map(drop)
    }

    pub(crate) fn on(store: Store<Ledger>, settings: Settings, clock: Clock) -> Self {
        Self(Arc::new(Shared {
            store,
            settings: settings.into(),
            opened_at: clock.now().into(),
            clock,
            clients: Clients::default(),
            unique_ids: UniqueIds::default(),
            faults: Faults::default(),
            topic_version: watch::Sender::new(0),
            recent_topics: Default::default(),
            timer_turn: Mutex::default(),
            keeper: Mutex::default(),
            tier_turn: Mutex::default(),
            tier_failure: Default::default(),
            timer_alarm: Notify::new(),
            check_alarm: Notify::new(),
            tracer: OnceLock::new(),
        }))
    }

    /// Refuses further writes, stores those made, ends waiting polls and releases the directory.
    pub async fn close(&self) -> Result<()> {
        self.ending_polls(self.store().close().await)
    }

    pub(crate) async fn close_keeping_disk(&self) -> Result<()> {
        self.ending_polls(self.store().close_keeping_disk().await)
    }

    fn ending_polls(&self, closed: Result<(), rocketmq_store::Error>) -> Result<()> {
        self.lock().state.topics.values_mut().for_each(|topic| topic.wake_all());
        Ok(closed?)
    }

    /// The settings in force. Do not call the broker while holding them.
    pub fn settings(&self) -> RwLockReadGuard<'_, Settings> {
        self.0.settings.read_recursive()
    }

    /// Changes settings until the next start. The names and the store's options cannot change.
    pub fn reconfigure(&self, settings: Settings) -> Result<Pending<()>> {
        check_settings(&settings)?;
        let fixed = |s: &Settings| (s.cluster_name.clone(), s.broker_name.clone(), s.store.clone());
        if fixed(&settings) != fixed(&self.settings()) {
            return Err(Error::Invalid("names and store options change only at start-up".into()));
        }
        *self.0.settings.write() = settings;
        self.announce_topics(None);
        self.provide_built_in_topics()
    }

    /// The clock that leases, timers and retention go by.
    pub fn clock(&self) -> &Clock {
        &self.0.clock
    }

    /// The connected producers and consumers.
    pub fn clients(&self) -> &Clients {
        &self.0.clients
    }

    /// How far the log is stored, for those who wait on the marks of [`Pending`] writes.
    pub fn progress(&self) -> &Arc<Progress> {
        self.0.store.progress()
    }

    /// Waits until a send would not be refused as [busy](Error::Busy).
    pub async fn room(&self) {
        loop {
            let stored = self.progress().stored();
            if self.lock().log.has_room() || self.progress().wait(stored + 1).await.is_err() {
                return;
            }
        }
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.0.clock.now()
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn store(&self) -> &Store<Ledger> {
        &self.0.store
    }

    pub(crate) fn reader(&self) -> &Reader {
        self.0.store.reader()
    }

    pub(crate) fn lock(&self) -> Locked<'_> {
        self.0.store.lock()
    }

    pub(crate) fn write(&self) -> Result<Locked<'_>> {
        Ok(self.0.store.lock_for_writing()?)
    }

    /// For a write that adds messages, which a full disk refuses first.
    pub(crate) fn write_records(&self) -> Result<Locked<'_>> {
        Ok(self.0.store.lock_for(Need::Records)?)
    }

    /// For a write by which an operator can free a full disk, which refuses it last.
    pub(crate) fn write_relief(&self) -> Result<Locked<'_>> {
        Ok(self.0.store.lock_for(Need::Relief)?)
    }

    /// Unlocks, and ties `value` to everything that has been appended so far: even a request that
    /// changed nothing may rest on a write that is not yet stored.
    pub(crate) fn pending<T>(&self, locked: Locked<'_>, value: T) -> Pending<T> {
        Pending { value, mark: locked.log.mark(), progress: self.progress().clone() }
    }
}

fn check_settings(settings: &Settings) -> Result<()> {
    for (what, name) in [("cluster", &settings.cluster_name), ("broker", &settings.broker_name)] {
        // Both are written into properties and receipts, and become the names of topics.
        let is_bad = |c: char| c.is_whitespace() || c.is_control();
        if name.is_empty() || name.len() > 115 || name.contains(is_bad) {
            let rule = "must have 1 to 115 bytes, and no blanks";
            return Err(Error::Invalid(format!("the {what} name {name:?} {rule}")));
        }
    }
    Ok(())
}
