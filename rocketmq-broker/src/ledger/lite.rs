//! Which clients of one group read which lite topics of one parent. All of it is volatile: clients
//! repeat their subscriptions every 30 seconds.
//!
//! A client may follow thousands of lite topics, so a pop does not look at them all. Each client
//! has an [`Agenda`] of those that may have something for it, and from when.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use rocketmq_common::Timestamp;
use smallvec::SmallVec;
use tokio::sync::Notify;

/// A client that has neither popped nor subscribed for this long is forgotten.
const CLIENT_LIFE: Duration = Duration::from_secs(180);

type Name = Arc<str>;

#[derive(Debug, Default)]
pub(crate) struct LiteReaders {
    pub clients: HashMap<Name, LiteClient>,
    readers: HashMap<Name, SmallVec<[Name; 1]>>,
    count: usize,
    /// For a wildcard group: every lite topic of the parent, shared by all its clients.
    pub everything: Option<Agenda>,
    /// Rung when a client subscribes, for pops that came before it did.
    pub newcomer: Arc<Notify>,
}

#[derive(Debug, Default)]
pub(crate) struct LiteClient {
    pub topics: HashSet<Name>,
    /// Taken over by another client. Repeating the whole subscription does not take them back.
    pub lost: HashSet<Name>,
    pub agenda: Agenda,
    pub seen_at: Timestamp,
}

#[derive(Debug, Default)]
pub(crate) struct Agenda {
    by_time: BTreeSet<(Timestamp, Name)>,
    times: HashMap<Name, Timestamp>,
    pub bell: Arc<Notify>,
}

impl Agenda {
    /// Makes sure that `name` is looked at from `now` on.
    pub fn stir(&mut self, name: &str, now: Timestamp) {
        if self.times.get(name).is_none_or(|&at| at > now) {
            self.put_off(name, now);
        }
        self.bell.notify_one();
    }

    /// Looks at `name` again at `until`, which may be never.
    pub fn put_off(&mut self, name: &str, until: Timestamp) {
        let known = self.times.remove_entry(name);
        if let Some((name, at)) = known.clone() {
            self.by_time.remove(&(at, name));
        }
        if until != Timestamp::NEVER {
            let name = known.map_or_else(|| name.into(), |(name, _)| name);
            self.by_time.insert((until, name.clone()));
            self.times.insert(name, until);
        }
    }

    /// Longest waiting first.
    pub fn entries(&self) -> impl Iterator<Item = &(Timestamp, Name)> {
        self.by_time.iter()
    }
}

impl Drop for Agenda {
    fn drop(&mut self) {
        self.bell.notify_waiters();
    }
}

impl LiteReaders {
    pub fn count(&self) -> usize {
        self.count
    }

    /// The clients that have subscribed to `name`.
    pub fn readers(&self, name: &str) -> &[Name] {
        self.readers.get(name).map_or(&[], |readers| readers)
    }

    pub fn agenda(&mut self, client: &str) -> Option<&mut Agenda> {
        let own = &mut self.clients.get_mut(client)?.agenda;
        Some(self.everything.as_mut().unwrap_or(own))
    }

    pub fn stir(&mut self, name: &str, now: Timestamp) {
        self.everything.iter_mut().for_each(|agenda| agenda.stir(name, now));
        for reader in self.readers.get(name).into_iter().flatten() {
            self.clients
                .get_mut(reader)
                .into_iter()
                .for_each(|client| client.agenda.stir(name, now));
        }
    }

    /// The client's entry, new if need be.
    pub fn meet(&mut self, client: &str, now: Timestamp) -> &mut LiteClient {
        if !self.clients.contains_key(client) {
            self.newcomer.notify_waiters();
        }
        let client = self.clients.entry(client.into()).or_default();
        client.seen_at = now;
        client
    }

    pub fn add(&mut self, client: &str, name: &str, now: Timestamp) {
        let (name, entry) = (Name::from(name), self.meet(client, now));
        entry.lost.remove(&name);
        if entry.topics.insert(name.clone()) {
            entry.agenda.stir(&name, now);
            let (client, _) = self.clients.get_key_value(client).expect("it was just met");
            self.readers.entry(name).or_default().push(client.clone());
            self.count += 1;
        }
    }

    /// Says whether the client had subscribed to it.
    pub fn remove(&mut self, client: &str, name: &str) -> bool {
        let Some(entry) = self.clients.get_mut(client).filter(|c| c.topics.contains(name)) else {
            return false;
        };
        entry.topics.remove(name);
        entry.agenda.put_off(name, Timestamp::NEVER);
        let readers = self.readers.entry(name.into()).or_default();
        readers.retain(|reader| **reader != *client);
        if readers.is_empty() {
            self.readers.remove(name);
        }
        self.count -= 1;
        true
    }

    pub fn forget(&mut self, client: &str) {
        let topics = self.clients.get(client).map(|client| client.topics.clone());
        topics.into_iter().flatten().for_each(|name| _ = self.remove(client, &name));
        self.clients.remove(client);
        self.everything.take_if(|_| self.clients.is_empty());
    }

    pub fn expire(&mut self, now: Timestamp) {
        let silent = self.clients.iter().filter(|(_, client)| client.seen_at + CLIENT_LIFE <= now);
        silent.map(|(id, _)| id.clone()).collect::<Vec<_>>().iter().for_each(|id| self.forget(id));
    }
}
