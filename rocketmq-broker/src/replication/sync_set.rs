//! A master's rule for how far its log is confirmed, and for who belongs in the sync-state set.
//!
//! What must stay true: every member of the set that the controller holds has everything that was
//! confirmed. So a replica is waited for from before it is proposed, and until the controller has
//! been seen to drop it. No socket or clock lives here.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rocketmq_remoting::body::GroupView;
use tokio::time::Instant;

use super::Replication;

/// A replica that is no further behind than this is about to join.
const NEAR: Duration = Duration::from_millis(300);

#[derive(Debug)]
pub(super) struct SyncSet {
    own: u64,
    since: Instant,
    /// How long a replica may hold everybody up.
    patience: Duration,
    /// False if nothing waits for replicas, and the set only says who keeps up.
    waits: bool,
    agreed: BTreeSet<u64>,
    version: u64,
    /// Everybody in any proposal for this version: one of those may have been accepted.
    proposed: BTreeSet<u64>,
    /// The members that one of those proposals leaves out.
    leaving: BTreeSet<u64>,
    /// The fewest copies that the settings allow.
    configured_copies: usize,
    /// The fewest that the size of the group does.
    required_copies: usize,
    pub replicas: BTreeMap<u64, Replica>,
    confirmed: u64,
    /// Earlier masters may have acknowledged this much.
    inherited: u64,
}

#[derive(Clone, Debug)]
pub(super) struct Replica {
    pub address: String,
    /// None once it has closed.
    connection: Option<u64>,
    /// How far it has stored the log.
    pub stored: u64,
    /// Where its last request for more began.
    pub fetched: u64,
    heard: Instant,
    /// Where the log ended at some time, until the replica gets there.
    goal: (u64, Instant),
    /// When the log last ended at a place that it has since reached.
    caught_up: Option<Instant>,
    joining: bool,
}

impl SyncSet {
    pub fn new(view: &GroupView, settings: &Replication, inherited: u64, now: Instant) -> Self {
        Self {
            own: view.id,
            since: now,
            patience: settings.patience,
            waits: settings.waits,
            agreed: view.sync_set.clone(),
            version: view.sync_set_epoch,
            proposed: BTreeSet::new(),
            leaving: BTreeSet::new(),
            configured_copies: settings.min_copies,
            required_copies: view.min_copies,
            replicas: BTreeMap::new(),
            confirmed: 0,
            inherited,
        }
    }

    pub fn update(&mut self, view: &GroupView) {
        self.required_copies = view.min_copies;
        if view.sync_set_epoch > self.version {
            (self.agreed, self.version) = (view.sync_set.clone(), view.sync_set_epoch);
            self.proposed.clear();
            self.leaving.clear();
        }
    }

    fn min_copies(&self) -> usize {
        self.configured_copies.max(self.required_copies)
    }

    pub fn connect(&mut self, id: u64, address: String, connection: u64, end: u64, now: Instant) {
        let (connection, goal) = (Some(connection), (end, now));
        let replica = Replica {
            address,
            connection,
            stored: 0,
            fetched: 0,
            heard: now,
            goal,
            caught_up: None,
            joining: false,
        };
        self.replicas.insert(id, replica);
    }

    pub fn disconnect(&mut self, connection: u64) {
        self.on(connection)
            .into_iter()
            .for_each(|replica| (replica.connection, replica.joining) = (None, false));
    }

    /// Says whether the connection is still a replica's.
    pub fn hear(&mut self, connection: u64, now: Instant, note: impl FnOnce(&mut Replica)) -> bool {
        let Some(replica) = self.on(connection) else { return false };
        replica.heard = now;
        note(replica);
        if replica.stored >= replica.goal.0 {
            replica.caught_up = Some(replica.goal.1);
        }
        true
    }

    fn on(&mut self, connection: u64) -> Option<&mut Replica> {
        self.replicas.values_mut().find(|replica| replica.connection == Some(connection))
    }

    /// How far the log counts as stored, given that it is stored here up to `local`.
    pub fn confirmed(&mut self, local: u64) -> u64 {
        if !self.waits {
            return u64::MAX;
        }
        if self.agreed.len() >= self.min_copies() {
            let joining =
                self.replicas.iter().filter(|(_, replica)| replica.joining).map(|(id, _)| id);
            let awaited = self
                .agreed
                .iter()
                .chain(&self.proposed)
                .chain(joining)
                .filter(|&&id| id != self.own);
            let stored =
                awaited.map(|id| self.replicas.get(id).map_or(0, |replica| replica.stored));
            self.confirmed = self.confirmed.max(stored.fold(local, u64::min));
        }
        self.confirmed
    }

    /// Whether the controller is sure to have `id` in the set, and so could elect it.
    pub fn surely_contains(&self, id: u64) -> bool {
        self.agreed.contains(&id) && !self.leaving.contains(&id)
    }

    /// Whether `id` answers and keeps up. Just after an election, one that has not called yet may.
    fn is_well(&self, id: u64, now: Instant) -> bool {
        match self.replicas.get(&id) {
            None => id == self.own || now < self.since + self.patience,
            Some(replica) => {
                let waited =
                    if replica.stored >= replica.goal.0 { replica.heard } else { replica.goal.1 };
                replica.connection.is_some() && now < waited + self.patience
            }
        }
    }

    /// How many members of the set are well, the master included.
    pub fn copies(&self, now: Instant) -> usize {
        self.agreed.iter().filter(|&&id| self.is_well(id, now)).count()
    }

    /// Whether a write could be confirmed.
    pub fn has_enough(&self, now: Instant) -> bool {
        !self.waits || self.copies(now) >= self.min_copies()
    }

    /// Given where the log ends now, the set to ask for and the version that it is to replace.
    pub fn review(&mut self, end: u64, now: Instant) -> Option<(BTreeSet<u64>, u64)> {
        let mut wanted: BTreeSet<_> =
            self.agreed.iter().copied().filter(|&id| self.is_well(id, now)).collect();
        for id in self.replicas.keys().copied().collect::<Vec<_>>() {
            let (is_well, is_member) = (self.is_well(id, now), self.agreed.contains(&id));
            let replica = self.replicas.get_mut(&id).expect("it was just listed");
            let is_near = replica.caught_up.is_some_and(|at| now < at + NEAR);
            replica.joining = is_well && !is_member && (replica.joining || is_near);
            if replica.joining && replica.stored >= self.confirmed.max(self.inherited) {
                wanted.insert(id);
            }
            if replica.stored >= replica.goal.0 {
                replica.goal = (end, now);
                replica.caught_up = replica.caught_up.max((replica.stored >= end).then_some(now));
            }
        }
        // A member that is down still has everything, and may be the only one to elect later.
        let missing = self.min_copies().saturating_sub(wanted.len());
        wanted.extend(self.agreed.difference(&wanted.clone()).take(missing));
        // Only a new version frees the master from a proposal whose fate it does not know.
        (wanted != self.agreed || !self.proposed.is_empty()).then(|| {
            self.proposed.extend(&wanted);
            self.leaving.extend(self.agreed.difference(&wanted));
            (wanted, self.version)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATIENCE: Duration = Duration::from_secs(2);

    fn view<const N: usize>(version: u64, ids: [u64; N], min_copies: usize) -> GroupView {
        GroupView {
            id: 1,
            sync_set: ids.into(),
            sync_set_epoch: version,
            min_copies,
            ..GroupView::default()
        }
    }

    /// Master 1 and replica 2, which has stored up to 100.
    fn pair(view: &GroupView, now: Instant) -> SyncSet {
        let (mode, forwarding) = (crate::replication::Mode::Master, Duration::ZERO);
        let settings =
            Replication { mode, waits: true, min_copies: 1, patience: PATIENCE, forwarding };
        let mut set = SyncSet::new(view, &settings, 0, now);
        set.connect(2, String::new(), 22, 100, now);
        set.hear(22, now, |replica| replica.stored = 100);
        set
    }

    #[test]
    fn a_lost_replica_is_waited_for_until_the_controller_has_dropped_it() {
        let now = Instant::now();
        let mut set = pair(&view(1, [1, 2], 1), now);
        set.disconnect(22);
        assert_eq!((set.review(200, now), set.confirmed(200)), (Some(([1].into(), 1)), 100));
        set.update(&view(2, [1], 1));
        assert_eq!((set.review(200, now), set.confirmed(200)), (None, 200));
    }

    #[test]
    fn a_replica_that_returns_is_not_in_sync_while_the_controller_may_have_dropped_it() {
        let now = Instant::now();
        let mut set = pair(&view(1, [1, 2], 1), now);
        set.disconnect(22);
        assert!(set.surely_contains(2) && set.review(100, now).is_some());

        set.connect(2, String::new(), 23, 100, now);
        set.hear(23, now, |replica| replica.stored = 100);
        assert_eq!(
            (set.review(100, now), set.surely_contains(2)),
            (Some(([1, 2].into(), 1)), false)
        );
        set.update(&view(2, [1, 2], 1));
        assert!(set.surely_contains(2));
    }

    #[test]
    fn a_proposed_replica_is_waited_for_even_if_it_is_lost_before_the_answer() {
        let now = Instant::now();
        let mut set = pair(&view(1, [1], 1), now);
        assert_eq!(set.review(100, now), Some(([1, 2].into(), 1)));
        set.disconnect(22);
        assert_eq!((set.review(200, now), set.confirmed(200)), (Some(([1].into(), 1)), 100));
    }

    #[test]
    fn the_set_never_shrinks_below_the_least_number_of_copies() {
        let now = Instant::now();
        let mut set = pair(&view(1, [1, 2], 2), now);
        assert_eq!((set.review(200, now), set.has_enough(now)), (None, true));
        assert_eq!(
            (set.review(200, now + PATIENCE), set.has_enough(now + PATIENCE)),
            (None, false)
        );
    }
}
