//! A broker as one of a replica group: it leads, follows, and changes from one to the other.
//!
//! A [`Node`] does what its view of the group says. The controller supplies that view
//! (`controller.rs`), or else it is fixed by the settings. As a master (`master.rs`) it streams its
//! log and confirms what the sync-state set has stored (`sync_set.rs`). As a replica (`replica.rs`)
//! it copies the log, and with it offsets, leases, timers and verdicts.
//!
//! A replica becomes the master in place. A master never becomes a replica: its [`Broker`] is
//! closed, which fails every write that was not confirmed, and another is opened on the same disk.

mod controller;
mod master;
mod protocol;
mod replica;
mod status;
mod sync_set;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rocketmq_common::Clock;
use rocketmq_remoting::body::{GroupMaster, GroupMember, GroupView, SyncSetChange};
use rocketmq_remoting::{Connection, Connector, Handler};
use rocketmq_runtime::BoxError;
use rocketmq_store::Store;
use tokio::sync::watch;

pub use self::controller::Controlled;
pub use self::status::{NodeStatus, ReplicaStatus};
use crate::ledger::Ledger;
use crate::{Broker, Disk, Error, MemoryDisk, Settings, StoreError};

/// Who decides which node is the master.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The settings: this one is.
    Master,
    /// The settings: another is, and [`Node::follow`] says where.
    Replica {
        /// This node's id in routes, from 1.
        id: u64,
    },
    /// The controller.
    Controlled(Controlled),
}

/// The settings of a [`Node`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Replication {
    /// Who decides which node is the master.
    pub mode: Mode,
    /// Whether a write waits for every member of the sync-state set, or only for the master's disk.
    pub waits: bool,
    /// If it does: the fewest members, the master included, with which writes are taken.
    pub min_copies: usize,
    /// How long a replica may be silent or behind before it is dropped from the set.
    pub patience: Duration,
    /// How long a former master passes its clients' requests on.
    pub forwarding: Duration,
}

/// Users and policies, which lie outside the log and travel to replicas beside it.
#[async_trait]
pub trait Secrets: Send + Sync + 'static {
    /// A hash of what [`export`](Self::export) would return.
    fn version(&self) -> u64;
    /// All of them.
    fn export(&self) -> String;
    /// Replaces all of them, and returns once that is durable.
    async fn import(&self, exported: &str) -> Result<(), BoxError>;
}

/// What a node does for clients.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    /// Nothing, for the moment.
    Changing,
    /// It serves reads.
    Replica,
    /// It serves everything.
    Master,
    /// It is a replica that has just given way to the master at this address.
    Forwarding(String),
}

/// A node's broker and role, which change together.
#[derive(Clone, Debug)]
pub struct Duty {
    /// The broker. It is closed when another takes its place.
    pub broker: Broker,
    /// What it does for clients.
    pub role: Role,
    /// Its id in routes, which is 0 for a master, and the epoch; if it belongs in routes.
    pub listing: Option<(u64, u64)>,
}

/// One member of a replica group. Clones share it.
#[derive(Clone)]
pub struct Node(Arc<Shared>);

struct Shared {
    replication: Replication,
    disk: Arc<dyn Disk>,
    connector: Arc<dyn Connector>,
    secrets: Option<Arc<dyn Secrets>>,
    duty: watch::Sender<Duty>,
    view: watch::Sender<GroupView>,
    standing: watch::Sender<Standing>,
    reign: watch::Sender<Option<Arc<master::Reign>>>,
}

/// What the controllers need to know besides the log. They hear of any change at once.
#[derive(Clone, Debug, Default)]
struct Standing {
    identity: u64,
    incarnation: u64,
    /// The start of a segment that must be copied again.
    damaged: Option<u64>,
    leaving: bool,
    /// Clients still take this node for the master, and are passed on once its successor serves.
    handing_over: bool,
    proposal: Option<SyncSetChange>,
}

/// Why a broker is closed and another opened.
enum Reopen {
    Deposed,
    Cut(u64),
    Damaged(u64),
}

/// The start of the segment that `error` is about, if it is damage.
fn damaged_segment(error: &StoreError) -> Option<u64> {
    if let StoreError::Damaged { position, byte, .. } = error {
        Some(position - byte)
    } else {
        None
    }
}

impl Node {
    /// Opens the log, and takes no role yet: that needs [`run`](Self::run), and the
    /// [handler](Self::handler) served on the HA port.
    pub async fn open(
        replication: Replication,
        settings: Settings,
        disk: Arc<dyn Disk>,
        clock: Clock,
        connector: Arc<dyn Connector>,
        secrets: Option<Arc<dyn Secrets>>,
    ) -> Result<Self, Error> {
        let (broker, damaged) = open(&replication.mode, settings, &disk, clock).await?;
        let identity = match replication.mode {
            Mode::Controlled(_) => rocketmq_store::identity(disk.clone(), false).await?,
            Mode::Master | Mode::Replica { .. } => 0,
        };
        let incarnation = fastrand::u64(..);
        let view = match replication.mode {
            Mode::Master => {
                let master =
                    Some(GroupMaster { id: 0, incarnation, member: GroupMember::default() });
                GroupView { master, sync_set: [0].into(), ..GroupView::default() }
            }
            Mode::Replica { id } => GroupView { id, ..GroupView::default() },
            Mode::Controlled(_) => GroupView::default(),
        };
        let standing = Standing { identity, incarnation, damaged, ..Standing::default() };
        let node = Self(Arc::new(Shared {
            replication,
            disk,
            connector,
            secrets,
            duty: watch::Sender::new(Duty { broker, role: Role::Changing, listing: None }),
            view: watch::Sender::new(view),
            standing: watch::Sender::new(standing),
            reign: watch::Sender::new(None),
        }));
        if node.0.replication.mode == Mode::Master {
            node.broker().lead(0).await?;
            node.take_role(Role::Master);
            if !node.0.replication.waits {
                node.broker().store().confirm(u64::MAX);
            }
        }
        Ok(node)
    }

    /// Plays this node's part until its log fails, and returns why. `addresses` are its own, for
    /// clients and for replicas. An unspecified IP stands for the one that the controller sees.
    pub async fn run(&self, addresses: [String; 2]) -> Error {
        tokio::select! {
            biased;
            Err(error) = self.play_roles() => error,
            never = self.stay_in_touch(addresses) => match never {},
        }
    }

    async fn play_roles(&self) -> Result<std::convert::Infallible, Error> {
        loop {
            let (broker, damaged) = (self.broker(), self.0.standing.borrow().damaged);
            let reopen = match damaged {
                Some(segment) => self.prepare_repair(segment).await?,
                None => tokio::select! {
                    biased;
                    ended = broker.progress().end() => return Err(ended.into()),
                    reopen = self.serve(&broker) => reopen?,
                },
            };
            self.take_role(Role::Changing);
            let damaged = if let Reopen::Damaged(segment) = reopen { Some(segment) } else { None };
            self.0
                .standing
                .send_modify(|own| (own.incarnation, own.damaged) = (fastrand::u64(..), damaged));
            broker.close_keeping_disk().await?;
            match reopen {
                Reopen::Damaged(_) => continue,
                Reopen::Cut(position) => {
                    let options = broker.settings().store.clone();
                    Store::<Ledger>::cut(self.0.disk.clone(), &options, position).await?
                }
                Reopen::Deposed => {}
            }
            let (settings, clock) = (broker.settings().clone(), broker.clock().clone());
            let (broker, damaged) =
                open(&self.0.replication.mode, settings, &self.0.disk, clock).await?;
            self.0.duty.send_replace(Duty { broker, role: Role::Changing, listing: None });
            self.0.standing.send_modify(|own| own.damaged = damaged);
        }
    }

    /// Follows one master after another, until this node is elected or must start over.
    async fn serve(&self, broker: &Broker) -> Result<Reopen, Error> {
        let (mut views, mut stint) = (self.0.view.subscribe(), replica::Stint::new(broker));
        if let Mode::Replica { .. } = self.0.replication.mode {
            // No other can be elected in its master's place, so what it has is as good as final.
            self.take_role(if broker.store().is_whole() { Role::Replica } else { Role::Changing });
        }
        loop {
            let view = views.borrow_and_update().clone();
            let incarnation = self.0.standing.borrow().incarnation;
            let master = view.master.as_ref();
            if master
                .is_some_and(|master| master.id == view.id && master.incarnation == incarnation)
            {
                return self.lead(broker, &view).await;
            }
            let is_other = |new: &GroupView| {
                (new.id, new.epoch, &new.master) != (view.id, view.epoch, &view.master)
            };
            tokio::select! {
                biased;
                _ = async { views.wait_for(is_other).await.is_ok() } => {}
                reopen = self.copy_from_master(broker, &view, &mut stint) => return Ok(reopen),
            }
        }
    }

    fn take_role(&self, role: Role) {
        let (id, epoch) = {
            let view = self.0.view.borrow();
            (view.id, view.epoch)
        };
        let listing = match (&role, &self.0.replication.mode) {
            (Role::Master, _) => Some((0, epoch)),
            // It finds its master by registering, so it must do so from the start.
            (Role::Replica | Role::Forwarding(_), _) | (_, Mode::Replica { .. }) => {
                Some((id, epoch))
            }
            (Role::Changing, _) => None,
        };
        self.0.duty.send_if_modified(|duty| {
            let changed = (&duty.role, duty.listing) != (&role, listing);
            if duty.role != role
                && role != Role::Changing
                && self.0.replication.mode != Mode::Master
            {
                tracing::info!(?role, id, epoch, "took a role");
            }
            (duty.role, duty.listing) = (role, listing);
            changed
        });
    }

    /// Tells a [`Mode::Replica`] the address of its master's HA port.
    pub fn follow(&self, ha_address: &str) {
        let member = GroupMember { ha_address: ha_address.to_owned(), ..GroupMember::default() };
        let master = Some(GroupMaster { id: 0, incarnation: 0, member });
        self.0.view.send_if_modified(|view| {
            matches!(self.0.replication.mode, Mode::Replica { .. })
                && std::mem::replace(&mut view.master, master.clone()) != master
        });
    }

    /// Answers one connection of the HA port.
    pub fn handler(&self, connection: &Connection) -> impl Handler + use<> {
        master::Session::new(self.clone(), connection)
    }

    /// The broker that is open now.
    pub fn broker(&self) -> Broker {
        self.0.duty.borrow().broker.clone()
    }

    /// The broker and its role, as they change.
    pub fn duty(&self) -> watch::Receiver<Duty> {
        self.0.duty.subscribe()
    }

    /// Stands for election no more. A master that has a successor hands over, and this returns when
    /// clients have had the time to learn of that. [`run`](Self::run) must go on meanwhile.
    pub async fn leave(&self) {
        let (mut duty, patience) = (self.duty(), self.0.replication.patience);
        let has_successor =
            self.0.reign.borrow().as_ref().is_some_and(|reign| self.has_successor(reign));
        self.0.standing.send_modify(|own| own.leaving = true);
        if has_successor {
            let handed_over = duty.wait_for(|duty| matches!(duty.role, Role::Forwarding(_)));
            drop(tokio::time::timeout(patience * 3, handed_over).await);
        }
        drop(duty.wait_for(|duty| !matches!(duty.role, Role::Forwarding(_))).await);
    }

    /// Closes the log and releases the disk, once [`run`](Self::run) has been dropped.
    pub async fn close(&self) -> Result<(), Error> {
        self.take_role(Role::Changing);
        let closed = self.broker().close_keeping_disk().await;
        self.0.disk.release();
        closed
    }
}

/// Opens the broker. If its log is damaged and a master could mend it, an empty one stands in.
async fn open(
    mode: &Mode,
    settings: Settings,
    disk: &Arc<dyn Disk>,
    clock: Clock,
) -> Result<(Broker, Option<u64>), Error> {
    match Broker::open_replica(settings.clone(), disk.clone(), clock.clone()).await {
        Err(Error::Store(error)) if *mode != Mode::Master && damaged_segment(&error).is_some() => {
            tracing::error!(%error, "the log will be repaired from the master");
            let empty =
                Broker::open_replica(settings, Arc::new(MemoryDisk::default()), clock).await?;
            Ok((empty, damaged_segment(&error)))
        }
        opened => Ok((opened?, None)),
    }
}

impl std::fmt::Debug for Node {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Node").field(&*self.0.duty.borrow()).finish()
    }
}
