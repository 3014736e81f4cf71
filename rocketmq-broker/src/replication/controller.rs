//! A node's conversation with the controller.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use rocketmq_remoting::body::{self, Beat, GroupMember, GroupView, SyncSetChange};
use rocketmq_remoting::{Connection, NoRequests, Options, Refusal, RequestCode, ResponseCode};
use rocketmq_runtime::BoxError;
use tokio::time::{sleep, timeout};

use super::{Mode, Node};

/// How long a controller may take, beyond the time for which it may hold an answer back.
const TIMEOUT: Duration = Duration::from_millis(700);
const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// The settings of [`Mode::Controlled`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Controlled {
    /// The controllers' addresses. One that is up is enough to find the others.
    pub controllers: Vec<String>,
    /// How often the controller hears from this node.
    pub interval: Duration,
    /// How long this node may be silent before it is taken for dead.
    pub timeout: Duration,
    /// Among equal logs the lowest is elected.
    pub priority: u32,
}

/// A connection that closes when it is dropped, which tells the other end at once.
pub(super) struct Line(pub Connection);

impl Drop for Line {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Node {
    pub(super) async fn dial(&self, address: &str, patience: Duration) -> Result<Line, BoxError> {
        let options = Options { drain_timeout: Duration::ZERO, ..Options::default() };
        let connecting = self.0.connector.connect(address, options, Box::new(NoRequests));
        Ok(Line(timeout(patience, connecting).await??))
    }

    /// Keeps the view of the group up to date, from whichever controller leads.
    pub(super) async fn stay_in_touch(&self, addresses: [String; 2]) -> Infallible {
        let Mode::Controlled(settings) = &self.0.replication.mode else {
            return std::future::pending().await;
        };
        let (mut turns, mut hint, mut failures) = (settings.controllers.iter().cycle(), None, 0u32);
        loop {
            let address = hint.take().or_else(|| turns.next().cloned()).unwrap_or_default();
            let Err(error) = self.converse(&address, settings, &addresses, &mut failures).await;
            self.0.controller.lock().take();
            let refusal =
                error.downcast_ref::<Refusal>().filter(|r| r.code == ResponseCode::NOT_LEADER);
            hint =
                refusal.map(|refusal| refusal.remark.clone()).filter(|leader| !leader.is_empty());
            failures += 1;
            if failures.is_power_of_two() && failures >= 16 {
                tracing::warn!(address, %error, "no controller answers; roles stay as they are");
            }
            // A leader that is gone is still named for a while, and must not be the only one tried.
            if hint.is_none() || failures.is_multiple_of(4) {
                sleep(RETRY_PAUSE).await;
            }
        }
    }

    async fn converse(
        &self,
        address: &str,
        settings: &Controlled,
        addresses: &[String; 2],
        failures: &mut u32,
    ) -> Result<Infallible, BoxError> {
        let Line(connection) = &self.dial(address, TIMEOUT).await?;
        let addresses = addresses.clone().map(|own| match own.parse::<SocketAddr>() {
            Ok(own) if own.ip().is_unspecified() => {
                SocketAddr::new(connection.endpoints().local.ip(), own.port()).to_string()
            }
            _ => own,
        });
        let (mut standing, mut seen) = (self.0.standing.subscribe(), None);
        loop {
            standing.mark_unchanged();
            let beat = Beat { seen: seen.clone(), ..self.beat(settings, addresses.clone()) };
            let (limit, beat) =
                (if seen.is_some() { beat.hold + TIMEOUT } else { TIMEOUT }, body::encode(&beat));
            tokio::select! {
                biased;
                reply = connection.call(&RequestCode::Beat, &beat, limit) => {
                    let mut view: GroupView = reply?.success()?.json()?;
                    seen = Some(view.clone());
                    view.min_copies = view.min_copies.max(self.0.replication.min_copies);
                    (*self.0.controller.lock(), *failures) = (Some(connection.clone()), 0);
                    self.0.view.send_if_modified(|old| std::mem::replace(old, view) != *old);
                }
                _ = standing.changed() => {}
                () = self.0.news.notified() => {}
            }
        }
    }

    fn beat(&self, settings: &Controlled, [address, ha_address]: [String; 2]) -> Beat {
        let (broker, own) = (self.broker(), *self.0.standing.borrow());
        let (history, is_whole) = (broker.store().history(), broker.store().is_whole());
        let names = broker.settings();
        Beat {
            member: GroupMember { identity: own.identity, address, ha_address },
            cluster: names.cluster_name.clone(),
            group: names.broker_name.clone(),
            incarnation: own.incarnation,
            log_epoch: history.epoch(),
            log_end: history.end(),
            priority: settings.priority,
            fit: is_whole && own.damaged.is_none() && !own.leaving,
            patience: settings.timeout,
            hold: settings.interval.min(settings.timeout / 2),
            seen: None,
        }
    }

    /// Asks for another sync-state set. The answer is a new view, or else the master asks again.
    pub(super) fn propose(&self, epoch: u64, sync_set: BTreeSet<u64>, sync_set_epoch: u64) {
        if self.0.replication.mode == Mode::Master {
            return self.0.view.send_modify(|view| {
                (view.sync_set, view.sync_set_epoch) = (sync_set, sync_set_epoch + 1)
            });
        }
        let group = self.broker().settings().broker_name.clone();
        let change = body::encode(&SyncSetChange { group, epoch, sync_set_epoch, sync_set });
        if let Some(controller) = &*self.0.controller.lock() {
            drop(controller.one_way(&RequestCode::ChangeSyncSet, &change));
        }
    }
}
