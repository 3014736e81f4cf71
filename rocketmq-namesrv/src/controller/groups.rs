//! What the controllers agree on: the members, the master and the sync-state set of each replica
//! group. This is Raft's state machine, so it looks at nothing but the commands that it is given.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use rocketmq_remoting::body::{GroupMaster, GroupMember, GroupView, SyncSetChange};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Groups(pub BTreeMap<String, Group>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    pub cluster: String,
    pub members: BTreeMap<u64, GroupMember>,
    ids_given: u64,
    pub epoch: u64,
    /// The id and the incarnation that were elected. While there is none, anybody may be.
    pub master: Option<(u64, u64)>,
    pub sync_set: BTreeSet<u64>,
    pub sync_set_epoch: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Command {
    /// Adds a member or updates its addresses. It replaces any other at the same address.
    Join {
        group: String,
        cluster: String,
        member: GroupMember,
    },
    /// Has no effect unless `sync_set_epoch` is still current, so that the choice was well made.
    Elect {
        group: String,
        sync_set_epoch: u64,
        id: u64,
        incarnation: u64,
        log_epoch: u64,
    },
    Change(SyncSetChange),
    Forget {
        group: String,
        ids: BTreeSet<u64>,
    },
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl Groups {
    /// Says whether the command had an effect.
    pub fn apply(&mut self, command: Command) -> bool {
        match command {
            Command::Join { group, cluster, member } => {
                self.0.entry(group).or_default().join(cluster, member);
                true
            }
            Command::Elect { group, sync_set_epoch, id, incarnation, log_epoch } => {
                let group = self.0.get_mut(&group).filter(|g| g.sync_set_epoch == sync_set_epoch);
                group.map(|group| group.elect(id, incarnation, log_epoch)).is_some()
            }
            Command::Change(change) => {
                self.0.get_mut(&change.group).is_some_and(|g| g.change(change))
            }
            Command::Forget { group, ids } => {
                self.0.get_mut(&group).map(|g| g.forget(&ids)).is_some()
            }
        }
    }
}

impl Group {
    pub fn id_of(&self, identity: u64) -> Option<u64> {
        self.members.iter().find(|(_, member)| member.identity == identity).map(|(&id, _)| id)
    }

    /// With three or more, one copy is never enough. With two, that would forbid any failover.
    fn min_copies(&self) -> usize {
        if self.members.len() >= 3 { 2 } else { 1 }
    }

    pub fn view(&self, id: u64) -> GroupView {
        let master = self.master.and_then(|(id, incarnation)| {
            Some(GroupMaster { id, incarnation, member: self.members.get(&id)?.clone() })
        });
        GroupView {
            id,
            epoch: self.epoch,
            master,
            sync_set: self.sync_set.clone(),
            sync_set_epoch: self.sync_set_epoch,
            min_copies: self.min_copies(),
            handover_wanted: false,
        }
    }

    fn join(&mut self, cluster: String, member: GroupMember) {
        let is_replaced =
            |old: &GroupMember| old.identity != member.identity && old.address == member.address;
        let replaced = self.members.iter().filter(|(_, old)| is_replaced(old)).map(|(&id, _)| id);
        self.forget(&replaced.collect());
        let id = self.id_of(member.identity).unwrap_or(self.ids_given + 1);
        (self.cluster, self.ids_given) = (cluster, self.ids_given.max(id));
        self.members.insert(id, member);
    }

    fn elect(&mut self, id: u64, incarnation: u64, log_epoch: u64) {
        if !self.sync_set.contains(&id) {
            self.sync_set = [id].into();
        }
        // The new master would only wait for the old one, and then ask for this.
        if let Some((old, _)) = self.master.filter(|&(old, _)| old != id)
            && self.sync_set.len() > self.min_copies()
        {
            self.sync_set.remove(&old);
        }
        self.master = Some((id, incarnation));
        self.epoch = self.epoch.max(log_epoch) + 1;
        self.sync_set_epoch += 1;
    }

    /// This is the fence. A deposed master cannot get its successor out of the set, and without
    /// the successor's confirmation it can acknowledge nothing.
    pub fn is_current(&self, change: &SyncSetChange) -> bool {
        (change.epoch, change.sync_set_epoch) == (self.epoch, self.sync_set_epoch)
    }

    fn change(&mut self, change: SyncSetChange) -> bool {
        let is_current = self.is_current(&change);
        let is_sound = self.master.is_some_and(|(id, _)| change.sync_set.contains(&id))
            && change.sync_set.iter().all(|id| self.members.contains_key(id));
        if is_current {
            // Even an unsound request ends this version, so that its sender can stop wondering.
            self.sync_set_epoch += 1;
        }
        if is_current && is_sound {
            self.sync_set = change.sync_set;
        }
        is_current && is_sound
    }

    fn forget(&mut self, ids: &BTreeSet<u64>) {
        self.members.retain(|id, _| !ids.contains(id));
        self.sync_set_epoch += u64::from(!ids.is_empty());
        self.sync_set.retain(|id| !ids.contains(id));
        self.master.take_if(|_| self.members.is_empty());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn join(groups: &mut Groups, identity: u64, address: &str) {
        let member = GroupMember { identity, address: address.into(), ha_address: String::new() };
        groups.apply(Command::Join { group: "g".into(), cluster: "c".into(), member });
    }

    fn elect(groups: &mut Groups, id: u64) {
        let sync_set_epoch = groups.0["g"].sync_set_epoch;
        assert!(groups.apply(Command::Elect {
            group: "g".into(),
            sync_set_epoch,
            id,
            incarnation: 0,
            log_epoch: 0
        }));
    }

    fn change<const N: usize>(groups: &mut Groups, epoch: u64, ids: [u64; N]) -> bool {
        let sync_set_epoch = groups.0["g"].sync_set_epoch;
        groups.apply(Command::Change(SyncSetChange {
            group: "g".into(),
            epoch,
            sync_set_epoch,
            sync_set: ids.into(),
        }))
    }

    #[test]
    fn a_deposed_master_cannot_change_the_set() {
        let mut groups = Groups::default();
        ["a", "b", "c"]
            .into_iter()
            .zip(10..)
            .for_each(|(at, identity)| join(&mut groups, identity, at));
        elect(&mut groups, 1);
        assert!(change(&mut groups, 1, [1, 2, 3]));
        elect(&mut groups, 2);
        assert!(!change(&mut groups, 1, [1, 2]));
        assert_eq!(groups.0["g"].sync_set, [2, 3].into());
    }

    #[test]
    fn a_group_whose_members_are_all_forgotten_starts_afresh_in_a_later_epoch() {
        let mut groups = Groups::default();
        join(&mut groups, 10, "a");
        elect(&mut groups, 1);
        groups.apply(Command::Forget { group: "g".into(), ids: [1].into() });
        assert_eq!(groups.0["g"].master, None);
        join(&mut groups, 11, "a");
        elect(&mut groups, 2);
        assert_eq!((groups.0["g"].epoch, &groups.0["g"].sync_set), (2, &[2].into()));
    }

    #[test]
    fn a_broker_that_lost_its_log_comes_back_as_a_stranger() {
        let mut groups = Groups::default();
        ["a", "b"].into_iter().zip(10..).for_each(|(at, identity)| join(&mut groups, identity, at));
        elect(&mut groups, 1);
        assert!(change(&mut groups, 1, [1, 2]));
        join(&mut groups, 99, "b");
        assert_eq!((groups.0["g"].id_of(99), &groups.0["g"].sync_set), (Some(3), &[1].into()));
    }
}
