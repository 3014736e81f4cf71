//! A node's life as a replica: copying the master's log, and repairing its own.

use std::convert::Infallible;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rocketmq_remoting::body::{self, GroupMaster, GroupView};
use rocketmq_remoting::{Connection, RequestCode};
use rocketmq_runtime::BoxError;
use rocketmq_store::History;
use tokio::time::{Instant, sleep};

use super::controller::Line;
use super::master::HOLD;
use super::protocol::{Fetch, Fetched, Follow, VERSION};
use super::{Mode, Node, Reopen, Role, damaged_segment};
use crate::{Broker, Error, StoreError};

const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// What outlasts one master, while the log stays open.
pub(super) struct Stint {
    /// Where the log ended when it was opened. Reads wait until that is confirmed.
    unconfirmed: u64,
    forwarding_until: Option<Instant>,
}

impl Stint {
    pub fn new(broker: &Broker) -> Self {
        Self { unconfirmed: broker.progress().stored(), forwarding_until: None }
    }
}

/// What outlasts one connection to the master.
struct Pupil<'a> {
    node: &'a Node,
    broker: &'a Broker,
    view: &'a GroupView,
    master: &'a GroupMaster,
    stint: &'a mut Stint,
    suspect: Option<u64>,
    /// The last connection ended for want of room.
    is_full: bool,
    /// Set once the master has confirmed all that this node had.
    is_vouched_for: &'a AtomicBool,
}

impl Node {
    /// Copies from the master in `view`, through any failure, until the log must be opened anew.
    pub(super) async fn copy_from_master(
        &self,
        broker: &Broker,
        view: &GroupView,
        stint: &mut Stint,
    ) -> Reopen {
        let is_vouched_for = &AtomicBool::new(false);
        let copy = async {
            let Some(master) = view.master.as_ref().filter(|master| master.id != view.id) else {
                if view.epoch > 0 && view.sync_set.is_empty() {
                    tracing::warn!(
                        "no broker is known to have the whole log; if none is elected, \
                         `mqadmin cleanBrokerMetadata` starts the group afresh"
                    );
                }
                return std::future::pending().await;
            };
            let (node, suspect, is_full) = (self, None, false);
            let mut pupil =
                Pupil { node, broker, view, master, stint, suspect, is_full, is_vouched_for };
            let mut last_complaint = String::new();
            loop {
                let error = match pupil.attend().await {
                    Ok(shared) => return Reopen::Cut(shared),
                    Err(error) => error.to_string(),
                };
                if error != last_complaint {
                    tracing::warn!(
                        master = master.member.ha_address,
                        error,
                        "cannot copy from the master"
                    );
                    // If an election follows, it should go by where this log ends now.
                    self.0.standing.send_modify(|_| ());
                    last_complaint = error;
                }
                pupil.review_role(false);
                sleep(RETRY_PAUSE).await;
            }
        };
        tokio::select! {
            biased;
            damage = broker.store().damage() => {
                tracing::error!(%damage, "the log will be repaired from the master");
                damaged_segment(&damage).map_or(Reopen::Deposed, Reopen::Damaged)
            }
            reopen = copy => reopen,
            // Until it is known to be a master's, the end of the log is no ground for removing anything.
            _closed = broker.keep_disk(|| is_vouched_for.load(Relaxed)) => Reopen::Deposed,
        }
    }

    /// Returns once the damaged part of the log may go: when a master answers that has it all, and
    /// this node has stopped being the one that the controller knows to have it too.
    pub(super) async fn prepare_repair(&self, segment: u64) -> Result<Reopen, Error> {
        self.take_role(Role::Changing);
        loop {
            let view = self.0.view.borrow().clone();
            let master = view.master.as_ref().filter(|master| master.id != view.id);
            if let Some(master) = master
                && self.introduce(master, &view, None, None).await.is_ok()
            {
                break;
            }
            sleep(RETRY_PAUSE).await;
        }
        if let Mode::Controlled(_) = self.0.replication.mode {
            let identity = rocketmq_store::identity(self.0.disk.clone(), true).await?;
            self.0.standing.send_modify(|own| own.identity = identity);
            // Until the controller has given it a new id, it must not confirm under the old one.
            let old = self.0.view.borrow().id;
            drop(self.0.view.subscribe().wait_for(|view| view.id != old).await);
        }
        Ok(Reopen::Cut(segment))
    }

    /// Connects to the master, and learns how much of the log the two share.
    async fn introduce(
        &self,
        master: &GroupMaster,
        view: &GroupView,
        history: Option<History>,
        suspect: Option<u64>,
    ) -> Result<(Line, u64), BoxError> {
        let (patience, names) = (self.0.replication.patience, self.broker().settings().clone());
        let line = self.dial(&master.member.ha_address, patience).await?;
        let (cluster, group) = (names.cluster_name, names.broker_name);
        let follow = Follow {
            version: VERSION,
            cluster,
            group,
            id: view.id,
            epoch: view.epoch,
            history,
            suspect,
        };
        let reply =
            line.0.call(&RequestCode::Follow, &body::encode(&follow), HOLD + patience).await?;
        Ok((line, reply.success()?.json()?))
    }
}

impl Pupil<'_> {
    /// Copies over one connection. Returns only to fail, or with the position to cut the log at.
    async fn attend(&mut self) -> Result<u64, BoxError> {
        let mut history = self.broker.store().history();
        // A member of the set may be elected for what it has, and so must not give that up.
        let is_member = self.node.0.view.borrow().sync_set.contains(&self.view.id);
        if std::mem::take(&mut self.is_full) && !is_member {
            history = history.of_full_disk();
        }
        let end = history.end();
        let (line, shared) =
            self.node.introduce(self.master, self.view, Some(history), self.suspect.take()).await?;
        if shared != end {
            tracing::warn!(from = shared, to = end, "cutting the log, to copy the master's");
            return Ok(shared);
        }
        let Err(error) = tokio::select! {
            biased;
            failed = confirm_what_is_stored(self.broker, &line.0) => failed,
            failed = self.fetch_and_copy(&line.0, end) => failed,
        };
        match error.downcast_ref() {
            Some(StoreError::Damaged { position, .. }) => self.suspect = Some(*position),
            Some(StoreError::DiskFull { .. }) => {
                self.is_full = true;
                // Only a write measures the disk, so room that others make would go unnoticed.
                self.broker.store().measure_room().await?;
            }
            _ => {}
        }
        Err(error)
    }

    async fn fetch_and_copy(
        &mut self,
        master: &Connection,
        mut from: u64,
    ) -> Result<Infallible, BoxError> {
        let (store, secrets) = (self.broker.store(), self.node.0.secrets.clone());
        let (mut copier, limit) = (store.copier(), HOLD + self.node.0.replication.patience);
        let ask = |from, confirmed| {
            let secrets = secrets.as_ref().map(|secrets| secrets.version());
            master.start(&RequestCode::FetchLog, &body::encode(&Fetch { from, confirmed, secrets }))
        };
        let mut call = ask(from, 0)?;
        loop {
            let fetched =
                Fetched::from_reply(&tokio::time::timeout(limit, call).await??.success()?)?;
            if let Some(exported) = &fetched.secrets {
                let own = secrets
                    .as_ref()
                    .ok_or("the master has users, and this node has no authentication")?;
                own.import(exported).await?;
            }
            from = fetched.piece.as_ref().map_or(from, |piece| piece.end());
            call = ask(from, fetched.confirmed)?;
            if let Some(piece) = &fetched.piece {
                copier.copy(piece).await?;
            }
            // The master's word is about its own log, so it counts only as far as this one is a copy.
            store.confirm(fetched.confirmed.min(from));
            self.review_role(fetched.serving && fetched.confirmed >= self.stint.unconfirmed);
        }
    }

    /// `is_current` says that the master serves, and has confirmed all that this node had.
    fn review_role(&mut self, is_current: bool) {
        self.is_vouched_for.fetch_or(is_current, Relaxed);
        let (node, now) = (self.node, Instant::now());
        if is_current && node.0.standing.borrow().handing_over {
            node.0.standing.send_modify(|own| own.handing_over = false);
            self.stint.forwarding_until = Some(now + node.0.replication.forwarding);
        }
        let was_forwarding = matches!(node.0.duty.borrow().role, Role::Forwarding(_));
        if self.stint.forwarding_until.is_some_and(|until| now < until) {
            node.take_role(Role::Forwarding(self.master.member.address.clone()));
        } else if was_forwarding || (is_current && self.broker.store().is_whole()) {
            node.take_role(if self.broker.store().is_whole() {
                Role::Replica
            } else {
                Role::Changing
            });
        }
    }
}

async fn confirm_what_is_stored(
    broker: &Broker,
    master: &Connection,
) -> Result<Infallible, BoxError> {
    let local = broker.store().local_progress();
    loop {
        let stored = local.stored();
        master.one_way(&RequestCode::ConfirmLog, &body::encode(&stored))?;
        local.wait(stored + 1).await?;
    }
}
