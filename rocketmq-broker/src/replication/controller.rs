//! A node's conversations with the controllers.
//!
//! It talks to all of them at once, though only their leader tells it anything. So a new leader
//! knows from the start which brokers are alive, and nobody has to search for it.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::future::{join, join_all};
use rocketmq_remoting::body::{self, Beat, BeatAnswer, GroupMember, GroupView};
use rocketmq_remoting::{Connection, NoRequests, Options, RequestCode};
use rocketmq_runtime::BoxError;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::{Mode, Node};

/// How long a controller may take, beyond the time for which it may hold an answer back. Hanging
/// up on one that is only slow would tell it that this node is dead.
const TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

/// The settings of [`Mode::Controlled`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Controlled {
    /// The controllers' addresses. One that is up is enough to find their leader.
    pub controllers: Vec<String>,
    /// How often the controllers hear from this node.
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

/// What the conversations share.
struct Liaison<'a> {
    node: &'a Node,
    settings: &'a Controlled,
    /// This node's own, for clients and for replicas.
    addresses: [String; 2],
    known: watch::Sender<Known>,
}

/// Controllers by the addresses that they call each other at, which the settings need not use.
#[derive(Default)]
struct Known {
    listed: BTreeSet<String>,
    leader: Option<String>,
}

impl Known {
    fn unlisted_leader(&self) -> Option<String> {
        self.leader.clone().filter(|leader| !self.listed.contains(leader))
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
        let known = Known { listed: settings.controllers.iter().cloned().collect(), leader: None };
        let liaison = Liaison { node: self, settings, addresses, known: watch::Sender::new(known) };
        let listed = settings.controllers.iter().map(|address| liaison.keep_calling(address));
        join(join_all(listed), liaison.call_unlisted_leaders()).await.1
    }
}

impl Liaison<'_> {
    async fn keep_calling(&self, address: &str) -> Infallible {
        let mut last_trouble = None;
        let mut report = |trouble: Option<String>| {
            if let Some(trouble) = trouble.as_ref().filter(|_| trouble != last_trouble) {
                tracing::warn!(address, trouble, "a controller is of no use for now");
            }
            last_trouble = trouble;
        };
        loop {
            let note = |answer: &BeatAnswer| {
                self.known.send_if_modified(|known| known.listed.insert(answer.from.clone()));
                report(answer.leader.is_none().then(|| "it knows of no leader".into()));
                true
            };
            let ended = self.converse(address, note).await;
            report(ended.err().map(|error| error.to_string()));
            sleep(RETRY_PAUSE).await;
        }
    }

    /// Talks to a leader that the settings lack, for as long as it leads.
    async fn call_unlisted_leaders(&self) -> Infallible {
        let mut changes = self.known.subscribe();
        loop {
            drop(changes.wait_for(|known| known.unlisted_leader().is_some()).await);
            let Some(address) = changes.borrow().unlisted_leader() else { continue };
            let leads = |answer: &BeatAnswer| answer.leader.as_ref() == Some(&answer.from);
            if let Err(error) = self.converse(&address, leads).await {
                tracing::debug!(address, %error, "cannot reach the leading controller");
                sleep(RETRY_PAUSE).await;
            }
        }
    }

    /// Beats over one connection, while `goes_on` says so.
    async fn converse(
        &self,
        address: &str,
        mut goes_on: impl FnMut(&BeatAnswer) -> bool,
    ) -> Result<(), BoxError> {
        let Line(connection) = &self.node.dial(address, TIMEOUT).await?;
        let addresses = self.addresses.clone().map(|own| match own.parse::<SocketAddr>() {
            Ok(own) if own.ip().is_unspecified() => {
                SocketAddr::new(connection.endpoints().local.ip(), own.port()).to_string()
            }
            _ => own,
        });
        let mut standing = self.node.0.standing.subscribe();
        loop {
            standing.mark_unchanged();
            let beat = self.beat(addresses.clone());
            let request = body::encode(&beat);
            let answer: BeatAnswer = tokio::select! {
                biased;
                reply = connection.call(&RequestCode::Beat, &request, beat.hold + TIMEOUT) => {
                    reply?.success()?.json()?
                }
                _ = standing.changed() => continue,
            };
            let goes_on = goes_on(&answer);
            answer.view.into_iter().for_each(|view| self.adopt(view, &beat.seen));
            self.known.send_if_modified(|known| {
                std::mem::replace(&mut known.leader, answer.leader) != known.leader
            });
            if !goes_on {
                return Ok(());
            }
        }
    }

    /// An answer is at least as new as what was `seen` when it was asked for. If another view has
    /// come since, this one may be a former leader's, and older.
    fn adopt(&self, view: GroupView, seen: &GroupView) {
        self.node.0.view.send_if_modified(|current| {
            current == seen && std::mem::replace(current, view) != *current
        });
    }

    fn beat(&self, [address, ha_address]: [String; 2]) -> Beat {
        let Self { node, settings, .. } = self;
        let (broker, own) = (node.broker(), node.0.standing.borrow().clone());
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
            seen: node.0.view.borrow().clone(),
            proposal: own.proposal,
        }
    }
}
