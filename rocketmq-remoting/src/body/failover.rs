//! What brokers and the failover controller tell each other. This is ours alone: neither end can be
//! one of Apache's.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A broker's sign of life. The [`BeatAnswer`] is held back until it has a view that differs from
/// `seen`, or for `hold`. A broker whose connection closes is taken for dead at once.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Beat {
    /// Who it is.
    pub member: GroupMember,
    /// Its cluster.
    pub cluster: String,
    /// The broker name that the members of its replica group share.
    pub group: String,
    /// Changes whenever it opens its log. An election is for one incarnation.
    pub incarnation: u64,
    /// The highest epoch in its log.
    pub log_epoch: u64,
    /// Where its log ends.
    pub log_end: u64,
    /// Among equal logs the lowest is elected.
    pub priority: u32,
    /// Whether it could lead: its log is sound and whole, and it is not shutting down.
    pub fit: bool,
    /// How long it may be silent before it is taken for dead.
    pub patience: Duration,
    /// How long the answer may be held back.
    pub hold: Duration,
    /// The last view that it has had.
    pub seen: GroupView,
    /// What a master asks for. It learns the outcome from the view.
    pub proposal: Option<SyncSetChange>,
}

/// Any controller's answer to a [`Beat`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BeatAnswer {
    /// Its address, as the controllers list it.
    pub from: String,
    /// The leader's, if it knows of one.
    pub leader: Option<String>,
    /// Only a leader has one to give.
    pub view: Option<GroupView>,
}

/// One copy of a replica group's log.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupMember {
    /// Kept with the log, so that a broker that has lost its log is a stranger.
    pub identity: u64,
    /// Where clients reach it.
    pub address: String,
    /// Where replicas reach it.
    pub ha_address: String,
}

/// What the controller has decided about a replica group, as told to one member.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupView {
    /// The member's own id, from 1.
    pub id: u64,
    /// Counts elections.
    pub epoch: u64,
    /// Who won the last.
    pub master: Option<GroupMaster>,
    /// The ids of those that hold everything acknowledged. Only they can be elected.
    pub sync_set: BTreeSet<u64>,
    /// Counts changes of that set, elections included.
    pub sync_set_epoch: u64,
    /// On how many members a write must be stored, at least.
    pub min_copies: usize,
    /// An operator wants the master to step down.
    pub handover_wanted: bool,
}

/// The winner of an election.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupMaster {
    /// Its id.
    pub id: u64,
    /// The incarnation that was elected.
    pub incarnation: u64,
    /// Its addresses.
    pub member: GroupMember,
}

/// A master's request for another sync-state set. It is refused unless both epochs are current.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SyncSetChange {
    /// The replica group.
    pub group: String,
    /// The epoch in which the sender was elected.
    pub epoch: u64,
    /// The version of the set that is to be replaced.
    pub sync_set_epoch: u64,
    /// The new set.
    pub sync_set: BTreeSet<u64>,
}
