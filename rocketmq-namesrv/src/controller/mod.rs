//! The failover controller: it numbers the brokers of each replica group, keeps the group's
//! sync-state set, and elects its master.
//!
//! Controllers agree through Raft on what is in `groups.rs`. All listen to brokers (`presence.rs`),
//! and their leader decides (`requests.rs`). While there is no leader, masters go on; only
//! failovers and changes of the set wait.

mod admin;
mod groups;
mod hosted;
mod network;
mod peers;
mod presence;
mod requests;
mod roster;
mod storage;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::errors::{InitializeError, RaftError};
use openraft::{ReadPolicy, SnapshotPolicy};
use parking_lot::{Mutex, MutexGuard};
use rocketmq_remoting::{
    Connection, Connector, Handler, NoRequests, Options, Pool, Refusal, ResponseCode,
};
use rocketmq_runtime::BoxError;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use self::groups::{Command, Groups};
pub use self::hosted::ControllerServer;
use self::peers::Id;
pub use self::peers::Peers;
use self::presence::Presence;
use self::roster::Roster;
pub use self::storage::{MemoryFile, StateFile};

/// How often the leader looks for masters that have fallen silent.
const SCAN: Duration = Duration::from_millis(200);
/// Replicas that lose their master say where their logs end. Electing the longest spares the
/// others a cut, and the reopening that it takes.
const BALLOT: Duration = Duration::from_millis(10);
/// A leader that cannot reach a majority within this time sends its caller elsewhere.
const QUORUM_TIMEOUT: Duration = Duration::from_millis(500);
/// A follower stands for election once its leader has been silent for twice this many milliseconds.
/// Each controller draws its own, so that they take turns.
const ELECTION_TIMEOUT: std::ops::Range<u64> = 400..700;

mod types {
    openraft::declare_raft_types!(pub Types: D = super::Command, R = bool, NodeId = super::Id);
}
use types::Types;
type Raft = openraft::Raft<Types, storage::Machine>;

/// The settings of a [`Controller`].
#[derive(Clone, Debug)]
pub struct ControllerSettings {
    /// The name that the controllers share.
    pub group: String,
    /// This controller's id.
    pub id: String,
    /// The controllers at the very first start. Afterwards the stored list counts.
    pub peers: Peers,
    /// Wait to be added to running controllers, and do not found a group with `peers`.
    pub join: bool,
    /// When no member of a sync-state set is alive, elect another and lose what it lacks.
    pub unclean_elections: bool,
}

/// A running controller. Clones share it.
#[derive(Clone)]
pub struct Controller(Arc<Shared>);

struct Shared {
    settings: ControllerSettings,
    raft: Raft,
    storage: storage::Storage,
    /// So that a stream of messages is refused with one line in the log.
    last_refusal: Mutex<String>,
    groups: watch::Sender<Groups>,
    presence: Mutex<Presence>,
    /// Rung when a beat or a hang-up may call for an election.
    news: Notify,
}

impl Controller {
    /// Recovers the controller that `file` holds, or starts a new one. It needs its
    /// [handler](Self::handler) served on its address, and [`run`](Self::run).
    pub async fn open(
        settings: ControllerSettings,
        file: Arc<dyn StateFile>,
        connector: Arc<dyn Connector>,
    ) -> Result<Self, BoxError> {
        let (storage, machine) = storage::open(file.clone())
            .await
            .map_err(|e| format!("cannot read the controller's {file:?}: {e}"))?;
        storage
            .learn(Roster::draw(&settings.id))
            .await
            .map_err(|e| format!("cannot write the controller's {file:?}: {e}"))?;
        // Drawn here and not by Raft, whose generator cannot be seeded.
        let election_timeout = fastrand::u64(ELECTION_TIMEOUT);
        let config = openraft::Config {
            cluster_name: settings.group.clone(),
            heartbeat_interval: 100,
            election_timeout_min: election_timeout,
            election_timeout_max: election_timeout + 1,
            install_snapshot_timeout: 2000,
            snapshot_policy: SnapshotPolicy::LogsSinceLast(16),
            max_in_snapshot_log_to_keep: 8,
            enable_pre_vote: Some(true),
            ..Default::default()
        };
        let pool = Arc::new(Pool::new(connector, Options::default(), |_| NoRequests));
        let network = network::Network {
            pool,
            group: settings.group.clone(),
            id: settings.id.clone(),
            storage: storage.clone(),
        };
        let groups = machine.groups.clone();
        let raft =
            Raft::new(Id(settings.id.clone()), Arc::new(config), network, storage.clone(), machine)
                .await?;
        if !settings.join {
            match raft.initialize(settings.peers.nodes()).await {
                Ok(()) | Err(RaftError::APIError(InitializeError::NotAllowed(_))) => {}
                Err(error) => return Err(error.into()),
            }
        }
        let (last_refusal, presence, news) = Default::default();
        Ok(Self(Arc::new(Shared { settings, raft, storage, last_refusal, groups, presence, news })))
    }

    /// Answers the brokers, controllers and tools on one connection.
    pub fn handler(&self, connection: &Connection) -> impl Handler + use<> {
        requests::Session { controller: self.clone(), connection: connection.id() }
    }

    /// Holds elections whenever this controller leads. It returns why Raft has stopped, as it does
    /// when the state cannot be written.
    pub async fn run(&self) -> BoxError {
        loop {
            if let Err(fatal) = self.0.raft.metrics().borrow_watched().running_state.clone() {
                return fatal.into();
            }
            let _ = timeout(SCAN, self.0.news.notified()).await;
            if !self.is_leader() || self.elections().is_empty() {
                continue;
            }
            if tokio::join!(sleep(BALLOT), self.confirm_lead()).1.is_err() {
                continue;
            }
            for election in self.elections() {
                if let Ok(true) = self.propose(election.clone()).await {
                    tracing::info!(?election, "elected a master");
                }
            }
        }
    }

    /// Stops taking part.
    pub async fn shutdown(&self) {
        if let Err(error) = self.0.raft.shutdown().await {
            tracing::error!(%error, "the controller did not stop cleanly");
        }
    }

    /// Whether this controller takes itself for the leader.
    pub fn is_leader(&self) -> bool {
        let metrics = self.0.raft.server_metrics();
        metrics
            .borrow_watched()
            .current_leader
            .as_ref()
            .is_some_and(|id| id.0 == self.0.settings.id)
    }

    fn elections(&self) -> Vec<Command> {
        let (unclean, now) = (self.0.settings.unclean_elections, Instant::now());
        let (groups, presence) = (self.0.groups.borrow(), self.presence());
        let needed = |(name, group): (&String, _)| presence.election(name, group, unclean, now);
        groups.0.iter().filter_map(needed).collect()
    }

    /// The leader's id and address, as far as this controller knows.
    fn leader(&self) -> Option<(String, String)> {
        let Id(id) = self.0.raft.server_metrics().borrow_watched().current_leader.clone()?;
        self.address_of(&id).map(|address| (id, address))
    }

    fn address_of(&self, id: &str) -> Option<String> {
        let members = self.0.raft.server_metrics().borrow_watched().membership_config.clone();
        Some(members.membership().get_node(&Id(id.to_owned()))?.addr.clone())
    }

    /// Its remark is the leader's address, or empty.
    fn not_leader(&self) -> Refusal {
        let other = self.leader().filter(|(id, _)| *id != self.0.settings.id);
        Refusal::new(
            ResponseCode::NOT_LEADER,
            other.map(|(_, address)| address).unwrap_or_default(),
        )
    }

    /// Whoever needs the groups too borrows those first.
    fn presence(&self) -> MutexGuard<'_, Presence> {
        self.0.presence.lock()
    }

    /// Makes sure that this controller still leads, and so that its groups are up to date.
    async fn confirm_lead(&self) -> Result<(), Refusal> {
        match timeout(QUORUM_TIMEOUT, self.0.raft.ensure_linearizable(ReadPolicy::ReadIndex)).await
        {
            Ok(Ok(_)) => Ok(()),
            _ => Err(self.not_leader()),
        }
    }

    /// Says whether the command had an effect. After a refusal it may still have one.
    async fn propose(&self, command: Command) -> Result<bool, Refusal> {
        match timeout(QUORUM_TIMEOUT, self.0.raft.client_write(command)).await {
            Ok(Ok(written)) => Ok(written.data),
            _ => Err(self.not_leader()),
        }
    }
}

impl std::fmt::Debug for Controller {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Controller").field(&self.0.settings).finish()
    }
}
