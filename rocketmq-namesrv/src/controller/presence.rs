//! Which brokers this controller hears from, and whom to elect when a master is gone.
//!
//! None of this is replicated: brokers call every controller, and each keeps its own account.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use rocketmq_remoting::body::Beat;
use tokio::time::Instant;

use super::groups::{Command, Group};

/// How long a broker that has hung up is remembered.
const MEMORY: Duration = Duration::from_hours(1);

/// Of brokers that are heard or remembered, and of those that the groups have.
pub const MAX_BROKERS: usize = 10_000;
const MAX_NAME_BYTES: usize = 1024;

#[derive(Debug, Default)]
pub struct Presence {
    /// By group and identity.
    heard: BTreeMap<(String, u64), Heard>,
    /// For each group, the epoch that an operator wants ended, and who is to follow.
    pub handovers: BTreeMap<String, (u64, u64)>,
}

#[derive(Debug)]
struct Heard {
    beat: Beat,
    at: Instant,
    /// It has been heard without a break since then.
    since: Instant,
    /// None once it has closed.
    connection: Option<u64>,
}

impl Heard {
    fn is_alive(&self, now: Instant) -> bool {
        self.connection.is_some() && now < self.at + self.beat.patience
    }

    /// Whether it has been heard for so long that any other broker would have been too.
    fn is_settled(&self, now: Instant) -> bool {
        now >= self.since + self.beat.patience
    }
}

impl Presence {
    /// Says what keeps `beat` from being [heard](Self::hear).
    pub fn check(&self, beat: &Beat) -> Result<(), String> {
        let names = [&beat.cluster, &beat.group, &beat.member.address, &beat.member.ha_address];
        let is_new = || !self.heard.contains_key(&(beat.group.clone(), beat.member.identity));
        if names.iter().any(|name| name.len() > MAX_NAME_BYTES) {
            Err(format!("a name or an address may have {MAX_NAME_BYTES} bytes"))
        } else if beat.log_epoch > u32::MAX.into() {
            // Each election adds one to it.
            Err(format!("a log's epoch is at most {}, not {}", u32::MAX, beat.log_epoch))
        } else if self.heard.len() >= MAX_BROKERS && is_new() {
            Err(format!("the controller cannot hold more than {MAX_BROKERS} brokers"))
        } else {
            Ok(())
        }
    }

    pub fn hear(&mut self, beat: &Beat, connection: u64, now: Instant) {
        let key = (beat.group.clone(), beat.member.identity);
        let last = self.heard.get(&key).filter(|last| last.is_alive(now));
        // What was still on its way over an abandoned connection is no news.
        if last.is_none_or(|last| last.connection <= Some(connection)) {
            let (since, connection) = (last.map_or(now, |last| last.since), Some(connection));
            // An election reads neither, and they can be of any size.
            let beat = Beat { seen: Default::default(), proposal: None, ..beat.clone() };
            self.heard.insert(key, Heard { beat, at: now, since, connection });
        }
    }

    /// Says whether a broker was on the connection.
    pub fn hang_up(&mut self, connection: u64, now: Instant) -> bool {
        self.heard.retain(|_, heard| heard.connection.is_some() || now < heard.at + MEMORY);
        let lost = self
            .heard
            .values_mut()
            .filter_map(|heard| heard.connection.take_if(|c| *c == connection));
        lost.count() > 0
    }

    fn of(&self, name: &str, group: &Group, id: u64) -> Option<&Heard> {
        self.heard.get(&(name.to_owned(), group.members.get(&id)?.identity))
    }

    pub fn is_alive(&self, name: &str, group: &Group, id: u64, now: Instant) -> bool {
        self.of(name, group, id).is_some_and(|heard| heard.is_alive(now))
    }

    /// The member that an operator wants to take over.
    pub fn successor(&self, name: &str, group: &Group) -> Option<u64> {
        self.handovers.get(name).filter(|(epoch, _)| *epoch == group.epoch).map(|(_, id)| *id)
    }

    /// The election that `group` needs, if it needs one and can have it. With `unclean`, a member
    /// that lacks acknowledged messages is better than none.
    pub fn election(
        &self,
        name: &str,
        group: &Group,
        unclean: bool,
        now: Instant,
    ) -> Option<Command> {
        let (old, elected_as) = group.master.unzip();
        let master = old.filter(|id| group.members.contains_key(id));
        // A controller that was itself cut off has lost everybody, and must not blame the master.
        let is_vacant_for = |candidate: &Heard| match master.map(|id| self.of(name, group, id)) {
            None => true,
            Some(Some(master)) if master.is_alive(now) => {
                Some(master.beat.incarnation) != elected_as
            }
            Some(Some(master)) if candidate.since <= master.at => true,
            Some(_) => candidate.is_settled(now),
        };
        let may_lead = |(id, heard): &(u64, &Heard)| {
            let is_complete = group.sync_set.contains(id) || old.is_none();
            heard.is_alive(now)
                && heard.beat.fit
                && (is_complete || (unclean && heard.is_settled(now)))
                && is_vacant_for(heard)
        };
        let members = group.members.keys().filter_map(|&id| Some((id, self.of(name, group, id)?)));
        let (id, heard) = members.filter(may_lead).max_by_key(|&(id, Heard { beat, .. })| {
            let preferred = (
                group.sync_set.contains(&id),
                self.successor(name, group) == Some(id),
                old != Some(id),
            );
            (preferred, beat.log_epoch, beat.log_end, Reverse((beat.priority, id)))
        })?;
        let Beat { incarnation, log_epoch, .. } = heard.beat;
        let sync_set_epoch = group.sync_set_epoch;
        Some(Command::Elect { group: name.to_owned(), sync_set_epoch, id, incarnation, log_epoch })
    }
}

#[cfg(test)]
mod tests {
    use rocketmq_remoting::body::GroupMember;

    use super::*;

    /// Master 1 and replica 2, which a controller has heard once, at second 0.
    struct Scene {
        presence: Presence,
        group: Group,
        start: Instant,
    }

    fn member(identity: u64) -> GroupMember {
        GroupMember { identity, ..GroupMember::default() }
    }

    impl Scene {
        fn new() -> Self {
            let mut group = Group::default();
            group.members = [1, 2].map(|id| (id, member(id))).into();
            (group.master, group.sync_set) = (Some((1, 0)), [1, 2].into());
            let mut scene = Self { presence: Presence::default(), group, start: Instant::now() };
            scene.hear(1, 10, 0);
            scene.hear(2, 20, 0);
            scene
        }

        fn hear(&mut self, id: u64, connection: u64, second: u64) {
            let (group, patience) = ("g".into(), Duration::from_secs(2));
            let beat = Beat { member: member(id), group, fit: true, patience, ..Beat::default() };
            self.presence.hear(&beat, connection, self.start + Duration::from_secs(second));
        }

        fn elects(&self, second: u64) -> bool {
            let now = self.start + Duration::from_secs(second);
            self.presence.election("g", &self.group, false, now).is_some()
        }
    }

    #[test]
    fn a_master_that_hangs_up_is_replaced_at_once_and_a_silent_one_after_its_patience() {
        let mut scene = Scene::new();
        scene.hear(2, 20, 1);
        assert_eq!((scene.elects(1), scene.elects(2)), (false, true));
        scene.presence.hang_up(10, scene.start);
        assert!(scene.elects(1));
    }

    #[test]
    fn a_controller_that_has_heard_nobody_gives_the_master_time_to_call() {
        let mut scene = Scene::new();
        scene.hear(2, 21, 10);
        scene.hear(2, 21, 11);
        assert_eq!((scene.elects(11), scene.elects(12)), (false, true));
    }

    #[test]
    fn a_beat_past_a_limit_is_refused_and_a_known_broker_is_still_heard() {
        let (mut presence, now) = (Presence::default(), Instant::now());
        let beat = |identity| Beat { member: member(identity), ..Beat::default() };
        let with = |bytes, log_epoch| Beat { group: "x".repeat(bytes), log_epoch, ..beat(0) };
        assert_eq!(presence.check(&with(1024, u32::MAX.into())), Ok(()));
        assert!(presence.check(&with(1025, 0)).unwrap_err().contains("1024 bytes"));
        assert!(presence.check(&with(1, u64::MAX)).unwrap_err().contains("epoch"));

        for beat in (0..10_000).map(beat) {
            presence.check(&beat).unwrap();
            presence.hear(&beat, 1, now);
        }
        assert!(presence.check(&beat(10_000)).unwrap_err().contains("10000 brokers"));
        assert_eq!(presence.check(&beat(0)), Ok(()));
    }

    #[test]
    fn the_end_of_an_abandoned_connection_deposes_nobody() {
        let mut scene = Scene::new();
        scene.hear(1, 11, 1);
        scene.hear(1, 10, 1);
        scene.presence.hang_up(10, scene.start);
        assert!(!scene.elects(1));
    }
}
