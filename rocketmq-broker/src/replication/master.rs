//! A node's reign as the master: streaming the log, confirming it, and stepping down.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rocketmq_remoting::body::{GroupView, SyncSetChange};
use rocketmq_remoting::{
    Answered, Connection, Frame, Handler, Refusal, Reply, RequestCode, Responder, ResponseCode,
};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::protocol::{Fetch, Fetched, Follow, VERSION};
use super::sync_set::SyncSet;
use super::{Mode, Node, Reopen, Role, damaged_segment};
use crate::{Broker, Error};

/// How often replicas are looked at, while there are any.
const REVIEW: Duration = Duration::from_millis(100);
/// How long a replica's request is held when there is nothing to tell.
pub(super) const HOLD: Duration = Duration::from_millis(400);
/// News of a confirmation waits this long for more of the log to travel with.
const LINGER: Duration = Duration::from_millis(5);

#[derive(Debug)]
pub(super) struct Reign {
    broker: Broker,
    epoch: u64,
    /// Clients are served once this is confirmed, and so all that earlier masters left.
    barrier: u64,
    pub set: Mutex<SyncSet>,
    /// Rung when a replica comes or goes.
    news: Notify,
}

impl Reign {
    /// Changes the set, and lets the log's progress follow.
    fn edit<T>(&self, edit: impl FnOnce(&mut SyncSet) -> T) -> T {
        let (store, mut set) = (self.broker.store(), self.set.lock());
        let result = edit(&mut set);
        store.confirm(set.confirmed(store.local_progress().stored()));
        result
    }

    fn mark(&self) -> u64 {
        self.broker.lock().log.mark()
    }
}

/// Ends the reign even if its future is dropped.
struct Abdication<'a>(&'a Node);

impl Drop for Abdication<'_> {
    fn drop(&mut self) {
        self.0.0.reign.send_replace(None);
    }
}

impl Node {
    pub(super) async fn lead(&self, broker: &Broker, view: &GroupView) -> Result<Reopen, Error> {
        let (settings, inherited) = (&self.0.replication, broker.store().history().end());
        if settings.mode != Mode::Master {
            self.take_role(Role::Changing);
            self.0.standing.send_modify(|own| own.handing_over = false);
            broker.lead(view.epoch).await?;
        }
        let set = SyncSet::new(view, settings, inherited, Instant::now());
        let (epoch, barrier) = (view.epoch, broker.lock().log.mark());
        let reign = Arc::new(Reign {
            broker: broker.clone(),
            epoch,
            barrier,
            set: set.into(),
            news: Notify::new(),
        });
        self.0.reign.send_replace(Some(reign.clone()));
        let _abdication = Abdication(self);

        let rule = async {
            let serve = async {
                broker.progress().wait(barrier).await?;
                self.take_role(Role::Master);
                broker.run().await?;
                std::future::pending().await
            };
            let reopen = tokio::select! {
                biased;
                failed = serve => return failed,
                reopen = self.reason_to_go(&reign) => reopen,
            };
            self.take_role(Role::Changing);
            self.0.standing.send_modify(|own| own.handing_over = true);
            broker.store().retire();
            drop(timeout(settings.patience, broker.progress().wait(reign.mark())).await);
            Ok(reopen)
        };
        tokio::select! {
            biased;
            () = self.keep_the_set(&reign, view) => {
                tracing::warn!(epoch, "another broker has been elected");
                self.0.standing.send_modify(|own| own.handing_over = true);
                Ok(Reopen::Deposed)
            }
            never = confirm_own_writes(&reign) => match never {},
            ended = rule => ended,
        }
    }

    /// Reviews the set until the controller has ended this reign.
    async fn keep_the_set(&self, reign: &Reign, first: &GroupView) {
        let mut views = self.0.view.subscribe();
        loop {
            let view = views.borrow_and_update().clone();
            if (view.id, view.epoch, view.master.is_some()) != (first.id, first.epoch, true) {
                return;
            }
            let (end, now) = (reign.mark(), Instant::now());
            let (wanted, has_enough, is_alone) = reign.edit(|set| {
                set.update(&view);
                (
                    set.review(end, now),
                    set.has_enough(now),
                    set.replicas.is_empty() && view.sync_set.len() == 1,
                )
            });
            reign.broker.store().pause((!has_enough).then_some("too few replicas are in sync"));
            if let Some((sync_set, version)) = wanted {
                self.propose(reign, sync_set, version);
            }
            tokio::select! {
                biased;
                _ = views.changed() => {}
                () = reign.news.notified() => {}
                () = sleep(REVIEW), if !is_alone => {}
            }
        }
    }

    /// Asks for another sync-state set. The answer is a view with a later version of it.
    fn propose(&self, reign: &Reign, sync_set: BTreeSet<u64>, sync_set_epoch: u64) {
        if self.0.replication.mode == Mode::Master {
            return self.0.view.send_modify(|view| {
                (view.sync_set, view.sync_set_epoch) = (sync_set, sync_set_epoch + 1)
            });
        }
        let (group, epoch) = (reign.broker.settings().broker_name.clone(), reign.epoch);
        let change = SyncSetChange { group, epoch, sync_set_epoch, sync_set };
        self.0.standing.send_if_modified(|own| own.proposal.replace(change) != own.proposal);
    }

    pub(super) fn has_successor(&self, reign: &Reign) -> bool {
        self.0.replication.mode != Mode::Master && reign.set.lock().copies(Instant::now()) > 1
    }

    /// Waits until this master should step down, and another could take over.
    async fn reason_to_go(&self, reign: &Reign) -> Reopen {
        let (mut views, mut standing) = (self.0.view.subscribe(), self.0.standing.subscribe());
        loop {
            let reopen = tokio::select! {
                biased;
                damage = reign.broker.store().damage() => damaged_segment(&damage).map_or(Reopen::Deposed, Reopen::Damaged),
                _ = async { standing.wait_for(|own| own.leaving).await.is_ok() } => Reopen::Deposed,
                _ = async { views.wait_for(|view| view.handover_wanted).await.is_ok() } => Reopen::Deposed,
            };
            if self.has_successor(reign) {
                return reopen;
            }
            sleep(REVIEW).await;
        }
    }
}

/// The set counts this node too, so its own disk can be the last that a write waits for.
async fn confirm_own_writes(reign: &Reign) -> std::convert::Infallible {
    let local = reign.broker.store().local_progress();
    loop {
        let stored = local.stored();
        let is_unbounded = reign.edit(|set| set.confirmed(stored)) == u64::MAX;
        if is_unbounded || local.wait(stored + 1).await.is_err() {
            return std::future::pending().await;
        }
    }
}

/// One replica's connection.
pub(super) struct Session(Arc<Caller>);

struct Caller {
    node: Node,
    connection: u64,
    address: String,
    /// The reign that it has been accepted in.
    reign: Mutex<Option<Arc<Reign>>>,
}

fn refuse(why: impl ToString) -> Refusal {
    Refusal::new(ResponseCode::SERVICE_NOT_AVAILABLE, why)
}

impl Session {
    pub fn new(node: Node, connection: &Connection) -> Self {
        let address = connection.endpoints().peer.to_string();
        Self(Arc::new(Caller {
            node,
            connection: connection.id(),
            address,
            reign: Mutex::default(),
        }))
    }
}

impl Handler for Session {
    fn handle(&mut self, request: &Frame, responder: Responder<'_>) -> Answered {
        let caller = self.0.clone();
        match request.request_code() {
            Some(RequestCode::Follow) => {
                let follow = request.json();
                responder.long_poll(async move { caller.follow(follow?).await })
            }
            Some(RequestCode::FetchLog) => {
                let fetch = request.json();
                responder.long_poll(async move { caller.fetch(fetch?).await })
            }
            Some(RequestCode::ConfirmLog) => responder.send(caller.confirm(request)),
            _ => responder.send(Reply::not_supported(request)),
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Some(reign) = self.0.reign.lock().take() {
            reign.edit(|set| set.disconnect(self.0.connection));
            reign.news.notify_one();
        }
    }
}

impl Caller {
    async fn follow(&self, follow: Follow) -> Result<Reply, Refusal> {
        // The replica may have heard of the election a moment before this node did.
        let mut reigns = self.node.0.reign.subscribe();
        let is_meant =
            |reign: &Option<Arc<Reign>>| reign.as_ref().is_some_and(|r| r.epoch == follow.epoch);
        let reign = timeout(HOLD, reigns.wait_for(is_meant))
            .await
            .ok()
            .and_then(|found| found.ok()?.clone());
        let reign = reign
            .ok_or_else(|| refuse(format!("it is not the master of epoch {}", follow.epoch)))?;
        let (store, names) = (reign.broker.store(), reign.broker.settings().clone());
        if follow.version != VERSION {
            return Err(refuse(format!("it speaks version {VERSION} of the replication protocol")));
        }
        if (&follow.cluster, &follow.group) != (&names.cluster_name, &names.broker_name) {
            return Err(refuse(format!("it is {} of {}", names.broker_name, names.cluster_name)));
        }
        let Some(history) = follow.history else { return Ok(Reply::ok().json(&0)) };
        if history.epoch() > store.history().epoch() {
            return Err(refuse("the replica's log is of a later epoch than the master's"));
        }
        if let Some(position) = follow.suspect {
            store.scrub(position).await.map_err(refuse)?;
        }
        let shared = store.shared_with(&history).map_err(refuse)?;
        if shared == history.end() {
            let end = reign.mark();
            reign.edit(|set| {
                set.connect(follow.id, self.address.clone(), self.connection, end, Instant::now())
            });
            reign.news.notify_one();
            *self.reign.lock() = Some(reign);
        }
        Ok(Reply::ok().json(&shared))
    }

    /// The reign, provided that it lasts and that no other connection has the replica's id.
    fn hear(
        &self,
        note: impl FnOnce(&mut super::sync_set::Replica),
    ) -> Result<Arc<Reign>, Refusal> {
        let current = self.node.0.reign.borrow().clone();
        let reign = self
            .reign
            .lock()
            .clone()
            .filter(|own| current.is_some_and(|now| Arc::ptr_eq(own, &now)));
        let reign = reign.ok_or_else(|| refuse("it is no longer the master"))?;
        let is_known = reign.edit(|set| set.hear(self.connection, Instant::now(), note));
        is_known.then_some(reign).ok_or_else(|| refuse("another replica has the same id"))
    }

    fn confirm(&self, request: &Frame) -> Result<Reply, Refusal> {
        let stored = request.json()?;
        self.hear(|replica| replica.stored = stored).map(|_| Reply::ok())
    }

    async fn fetch(&self, fetch: Fetch) -> Result<Reply, Refusal> {
        let reign = self.hear(|replica| replica.fetched = fetch.from)?;
        let (store, progress) = (reign.broker.store(), reign.broker.progress());
        let news = async {
            drop(timeout(HOLD, progress.wait(fetch.confirmed.saturating_add(1))).await);
            sleep(LINGER).await;
        };
        // News must not overtake a read of the disk, or a busy master would never finish one.
        let is_level = fetch.from >= store.local_progress().stored();
        let piece = tokio::select! {
            biased;
            piece = store.piece(fetch.from) => Some(piece.map_err(refuse)?),
            () = news, if is_level => None,
        };
        // Looked at after the piece, so that a change travels no later than what followed it.
        let secrets =
            self.node.0.secrets.as_ref().filter(|own| fetch.secrets != Some(own.version()));
        // A log that has just been opened counts as stored here, which does not make it confirmed.
        let confirmed = reign.set.lock().confirmed(0).min(progress.stored());
        let secrets = secrets.map(|secrets| secrets.export());
        Ok(Fetched { piece, confirmed, serving: confirmed >= reign.barrier, secrets }.into_reply())
    }
}
