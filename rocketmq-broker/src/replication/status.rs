//! What operators see of a node.

use std::ops::Range;

use super::{Node, Role};

/// A node and its replicas.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeStatus {
    /// What it does for clients.
    pub role: Role,
    /// Its id in its group. That of a master by configuration is 0.
    pub id: u64,
    /// The HA address of the master, if that is another node.
    pub master: Option<String>,
    /// Where its log ends.
    pub end: u64,
    /// How far its log is confirmed.
    pub confirmed: u64,
    /// The positions that were written in each epoch.
    pub epochs: Vec<(u64, Range<u64>)>,
    /// For a master, those that have followed it.
    pub replicas: Vec<ReplicaStatus>,
}

/// A replica, as its master sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReplicaStatus {
    /// Its id.
    pub id: u64,
    /// Where it has connected from.
    pub address: String,
    /// How far it has stored the log.
    pub stored: u64,
    /// How far it has been sent the log.
    pub fetched: u64,
    /// Whether it is in the sync-state set, and no request to drop it is under way.
    pub in_sync: bool,
}

impl Node {
    /// How this node and its replicas stand.
    pub fn status(&self) -> NodeStatus {
        let (duty, view) = (self.0.duty.borrow().clone(), self.0.view.borrow().clone());
        let (history, reign) = (duty.broker.store().history(), self.0.reign.borrow().clone());
        let replicas = reign.map(|reign| {
            let set = reign.set.lock();
            let describe = |(&id, replica): (&u64, &super::sync_set::Replica)| ReplicaStatus {
                id,
                address: replica.address.clone(),
                stored: replica.stored,
                fetched: replica.fetched,
                in_sync: set.surely_contains(id),
            };
            set.replicas.iter().map(describe).collect()
        });
        NodeStatus {
            role: duty.role,
            id: view.id,
            master: view
                .master
                .filter(|master| master.id != view.id)
                .map(|master| master.member.ha_address),
            end: history.end(),
            confirmed: duty.broker.progress().stored(),
            epochs: history.epochs(),
            replicas: replicas.unwrap_or_default(),
        }
    }
}
