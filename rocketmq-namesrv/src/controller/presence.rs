//! Which brokers the leading controller hears from, and whom to elect when a master is gone.
//!
//! None of this is replicated: a new leader starts with nothing, and gives everybody time to call.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use rocketmq_remoting::body::Beat;
use tokio::time::Instant;

use super::groups::{Command, Group};

/// How long a new leader waits for a broker that it has not heard from.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct Presence {
    since: Instant,
    /// By group and identity.
    heard: BTreeMap<(String, u64), Heard>,
    /// For each group, the epoch that an operator wants ended, and who is to follow.
    pub handovers: BTreeMap<String, (u64, u64)>,
}

#[derive(Debug)]
struct Heard {
    beat: Beat,
    at: Instant,
    /// None once it has closed.
    connection: Option<u64>,
}

impl Presence {
    pub fn new(now: Instant) -> Self {
        Self { since: now, heard: BTreeMap::new(), handovers: BTreeMap::new() }
    }

    pub fn hear(&mut self, beat: &Beat, connection: u64, now: Instant) {
        let heard = Heard {
            beat: Beat { seen: None, ..beat.clone() },
            at: now,
            connection: Some(connection),
        };
        self.heard.insert((beat.group.clone(), beat.member.identity), heard);
    }

    /// Says whether a broker was on the connection.
    pub fn hang_up(&mut self, connection: u64) -> bool {
        let lost = self
            .heard
            .values_mut()
            .filter_map(|heard| heard.connection.take_if(|c| *c == connection));
        lost.count() > 0
    }

    fn of(&self, name: &str, group: &Group, id: u64) -> Option<&Heard> {
        self.heard.get(&(name.to_owned(), group.members.get(&id)?.identity))
    }

    /// The last beat of a member that is alive.
    pub fn alive(&self, name: &str, group: &Group, id: u64, now: Instant) -> Option<&Beat> {
        let heard = self.of(name, group, id)?;
        (heard.connection.is_some() && now < heard.at + heard.beat.patience).then_some(&heard.beat)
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
        let is_patient = now < self.since + GRACE;
        let old = group.master.map(|(id, _)| id);
        if let Some((id, incarnation)) = group.master {
            let is_unheard = group.members.contains_key(&id) && self.of(name, group, id).is_none();
            let reigns =
                self.alive(name, group, id, now).is_some_and(|b| b.incarnation == incarnation);
            if reigns || (is_unheard && is_patient) {
                return None;
            }
        }
        let may_lead =
            |id| group.sync_set.contains(&id) || group.epoch == 0 || (unclean && !is_patient);
        let candidates = group.members.keys().copied().filter(|&id| may_lead(id));
        let candidates = candidates
            .filter_map(|id| Some((id, self.alive(name, group, id, now).filter(|b| b.fit)?)));
        let (id, beat) = candidates.max_by_key(|&(id, beat)| {
            let preferred = (
                group.sync_set.contains(&id),
                self.successor(name, group) == Some(id),
                old != Some(id),
            );
            (preferred, beat.log_epoch, beat.log_end, Reverse((beat.priority, id)))
        })?;
        let Beat { incarnation, log_epoch, .. } = *beat;
        let sync_set_epoch = group.sync_set_epoch;
        Some(Command::Elect { group: name.to_owned(), sync_set_epoch, id, incarnation, log_epoch })
    }
}
