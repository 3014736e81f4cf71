//! Which clients of one group read which lite topics of one parent. All of it is volatile: clients
//! repeat their subscriptions every 30 seconds.
//!
//! A client may follow thousands of lite topics, so a pop does not look at them all. Each client
//! has an [`Agenda`] of those that may have something for it, and from when.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use rocketmq_common::Timestamp;
use smallvec::SmallVec;
use tokio::sync::Notify;

/// A client that has neither popped nor subscribed for this long is forgotten.
const CLIENT_LIFE: Duration = Duration::from_secs(180);

type Name = Arc<str>;
/// A time, and a number that puts the latest comer last among those of that time.
type Turn = (Timestamp, u64);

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
    by_turn: BTreeMap<Turn, Name>,
    turns: HashMap<Name, Turn>,
    /// How many turns have been given out.
    made: u64,
    pub bell: Arc<Notify>,
}

impl Agenda {
    /// Makes sure that `name` is looked at from `now` on.
    pub fn stir(&mut self, name: &str, now: Timestamp) {
        if self.turns.get(name).is_none_or(|&(at, _)| at > now) {
            self.put_off(name, now);
        }
        self.bell.notify_one();
    }

    /// Looks at `name` again at `until`, which may be never.
    pub fn put_off(&mut self, name: &str, until: Timestamp) {
        let known = self.turns.remove(name).and_then(|turn| self.by_turn.remove(&turn));
        if until != Timestamp::NEVER {
            let (name, turn) = (known.unwrap_or_else(|| name.into()), (until, self.made));
            self.made += 1;
            self.by_turn.insert(turn, name.clone());
            self.turns.insert(name, turn);
        }
    }

    /// Those whose time has come, longest waiting first.
    pub fn due(&self, now: Timestamp) -> impl Iterator<Item = Name> {
        self.by_turn.range(..=(now, u64::MAX)).map(|(_, name)| name.clone())
    }

    /// When the time of the next of the others comes.
    pub fn next_after(&self, now: Timestamp) -> Timestamp {
        self.by_turn.range((now, u64::MAX)..).next().map_or(Timestamp::NEVER, |(turn, _)| turn.0)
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

    /// Notes that the client is alive and returns its agenda, if it has subscribed.
    pub fn visit(&mut self, client: &str, now: Timestamp) -> Option<&mut Agenda> {
        let client = self.clients.get_mut(client)?;
        client.seen_at = now;
        Some(self.everything.as_mut().unwrap_or(&mut client.agenda))
    }

    pub fn wake_all(&self) {
        let agendas = self.clients.values().map(|client| &client.agenda).chain(&self.everything);
        agendas.for_each(|agenda| agenda.bell.notify_waiters());
        self.newcomer.notify_waiters();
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

    /// Takes `name` from its readers other than `winner`, and returns them.
    pub fn evict(&mut self, name: &str, winner: &str) -> Vec<Name> {
        let others = self.readers(name).iter().filter(|reader| ***reader != *winner);
        let losers: Vec<_> = others.cloned().collect();
        for loser in &losers {
            self.remove(loser, name);
            self.clients.entry(loser.clone()).or_default().lost.insert(name.into());
        }
        losers
    }

    /// Leaves the client with none but the lite topics in `wanted`.
    pub fn narrow(&mut self, client: &str, wanted: &HashSet<&str>, now: Timestamp) {
        let entry = self.meet(client, now);
        entry.lost.retain(|name| wanted.contains(&**name));
        let unwanted = entry.topics.iter().filter(|name| !wanted.contains(&***name));
        for name in unwanted.cloned().collect::<Vec<_>>() {
            self.remove(client, &name);
        }
    }

    pub fn forget(&mut self, client: &str) {
        let topics = self.clients.get(client).map(|client| client.topics.clone());
        topics.into_iter().flatten().for_each(|name| _ = self.remove(client, &name));
        self.clients.remove(client);
        self.everything.take_if(|_| self.clients.is_empty());
        // A pop of this client must leave the shared line, or it would swallow another's wake-up.
        self.everything.iter().for_each(|agenda| agenda.bell.notify_waiters());
    }

    /// Lets every client be silent for `time` longer.
    pub fn excuse(&mut self, time: Duration) {
        self.clients.values_mut().for_each(|client| client.seen_at = client.seen_at + time);
    }

    /// Forgets silent clients, and says how many subscriptions are left.
    pub fn expire(&mut self, now: Timestamp) -> usize {
        let silent = self.clients.iter().filter(|(_, client)| client.seen_at + CLIENT_LIFE <= now);
        silent.map(|(id, _)| id.clone()).collect::<Vec<_>>().iter().for_each(|id| self.forget(id));
        self.count
    }
}
