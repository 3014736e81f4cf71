//! Memberships, indexed both by client and by group.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use rocketmq_common::Timestamp;

use super::group::Group;
use super::{Client, Consumer, Link, SILENCE_LIMIT};
use crate::error::{Error, Result};

/// What memberships and their subscriptions may weigh: those of one link, which may be a proxy's
/// with all its clients, and those of all.
const MAX_LINK_WEIGHT: usize = 128 << 20;
const MAX_WEIGHT: usize = 1 << 30;

/// A client's identity. It sorts by id, so that clients with the same id are neighbours.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub id: Arc<str>,
    /// The link's address, which is unique for as long as the registry holds the link.
    link: usize,
}

impl From<&Client> for Key {
    fn from(client: &Client) -> Self {
        Self { id: client.id.clone(), link: address_of(&client.link) }
    }
}

fn address_of(link: &Arc<dyn Link>) -> usize {
    Arc::as_ptr(link).addr()
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Role {
    Producer,
    Consumer,
    LiteReader,
}

struct Presence {
    client: Client,
    memberships: HashMap<(Role, String), Membership>,
}

#[derive(Clone, Copy, Default)]
struct Membership {
    /// When it was last renewed.
    heard: Timestamp,
    /// Roughly the bytes that it takes.
    weight: usize,
}

#[derive(Default)]
pub(super) struct Registry {
    clients: BTreeMap<Key, Presence>,
    /// The ids of `clients`, by link.
    links: HashMap<usize, BTreeSet<Arc<str>>>,
    /// That of the memberships on each link, and on all.
    link_weights: HashMap<usize, usize>,
    weight: usize,
    producers: HashMap<String, BTreeSet<Key>>,
    consumers: HashMap<String, Group>,
    /// The consumer groups that have changed since [`Registry::settle`].
    changed: HashSet<String>,
}

impl Registry {
    pub fn join_producers(&mut self, client: &Client, group: &str, now: Timestamp) -> Result<()> {
        self.hear(client, (Role::Producer, group), 0, now)?;
        self.producers.entry(group.to_owned()).or_default().insert(client.into());
        Ok(())
    }

    pub fn join_consumers(
        &mut self,
        client: &Client,
        group: &str,
        consumer: Consumer,
        now: Timestamp,
    ) -> Result<()> {
        let subscriptions = consumer.subscriptions.iter();
        // A parsed filter is several times its text.
        let weights =
            subscriptions.map(|(topic, it)| 128 + topic.len() + 8 * it.filter.expression().len());
        self.hear(client, (Role::Consumer, group), weights.sum(), now)?;
        if self.consumers.entry(group.to_owned()).or_default().insert(client, consumer) {
            self.changed.insert(group.to_owned());
        }
        Ok(())
    }

    /// Begins or renews a membership whose subscriptions weigh `extra`, unless it would grow past
    /// a limit.
    pub fn hear(
        &mut self,
        client: &Client,
        (role, group): (Role, &str),
        extra: usize,
        now: Timestamp,
    ) -> Result<()> {
        let (key, name) = (Key::from(client), (role, group.to_owned()));
        let known = self.clients.get(&key).and_then(|presence| presence.memberships.get(&name));
        let before = known.copied().unwrap_or_default();
        let weight = 512 + client.id.len() + group.len() + extra;
        let on_link = self.link_weights.get(&key.link).unwrap_or(&0) - before.weight + weight;
        let on_all = self.weight - before.weight + weight;
        if on_link > MAX_LINK_WEIGHT {
            let things = "bytes of memberships and subscriptions for one connection";
            return Err(Error::Full { things, limit: MAX_LINK_WEIGHT });
        }
        if on_all > MAX_WEIGHT {
            let things = "bytes of memberships and subscriptions";
            return Err(Error::Full { things, limit: MAX_WEIGHT });
        }
        self.weight = on_all;
        self.link_weights.insert(key.link, on_link);
        self.links.entry(key.link).or_default().insert(client.id.clone());
        let arrival = || Presence { client: client.clone(), memberships: HashMap::default() };
        let presence = self.clients.entry(key).or_insert_with(arrival);
        presence.memberships.insert(name, Membership { heard: now.max(before.heard), weight });
        Ok(())
    }

    pub fn excuse(&mut self, time: Duration) {
        let all = self.clients.values_mut().flat_map(|presence| presence.memberships.values_mut());
        all.for_each(|membership| membership.heard = membership.heard + time);
    }

    pub fn leave(&mut self, key: &Key, role: Role, group: &str) {
        let Some(presence) = self.clients.get_mut(key) else { return };
        let Some(ended) = presence.memberships.remove(&(role, group.to_owned())) else { return };
        self.weight -= ended.weight;
        self.link_weights.entry(key.link).and_modify(|weight| *weight -= ended.weight);
        if presence.memberships.is_empty() {
            self.clients.remove(key);
            remove_from(&mut self.links, &key.link, &key.id);
        }
        if !self.links.contains_key(&key.link) {
            self.link_weights.remove(&key.link);
        }
        match role {
            Role::LiteReader => {}
            Role::Producer => remove_from(&mut self.producers, group, key),
            Role::Consumer => {
                self.consumers.get_mut(group).into_iter().for_each(|members| members.remove(key));
                self.changed.insert(group.to_owned());
            }
        }
    }

    pub fn disconnect(&mut self, key: &Key) {
        let Some(presence) = self.clients.get(key) else { return };
        for (role, group) in Vec::from_iter(presence.memberships.keys().cloned()) {
            self.leave(key, role, &group);
        }
    }

    pub fn expire(&mut self, now: Timestamp) -> Option<Timestamp> {
        let mut silent = Vec::new();
        let mut next = None;
        for (key, presence) in &self.clients {
            for ((role, group), membership) in &presence.memberships {
                let deadline = membership.heard + SILENCE_LIMIT;
                if deadline <= now {
                    tracing::info!(client = %presence.client, group, "a member fell silent");
                    silent.push((key.clone(), *role, group.clone()));
                } else {
                    next = Some(deadline.min(next.unwrap_or(Timestamp::NEVER)));
                }
            }
        }
        silent.iter().for_each(|(key, role, group)| self.leave(key, *role, group));
        next
    }

    /// Brings the changed groups up to date, and returns whom to tell about each.
    pub fn settle(&mut self) -> Vec<(String, Vec<Arc<dyn Link>>)> {
        let mut to_notify = Vec::new();
        for name in self.changed.drain() {
            match self.consumers.get_mut(&name) {
                Some(group) if !group.is_empty() => {
                    group.refresh(&name);
                    to_notify.push((name, group.links_to_notify()));
                }
                _ => drop(self.consumers.remove(&name)),
            }
        }
        to_notify
    }

    pub fn keys_on(&self, link: &Arc<dyn Link>) -> impl Iterator<Item = Key> {
        let link = address_of(link);
        self.links.get(&link).into_iter().flatten().map(move |id| Key { id: id.clone(), link })
    }

    pub fn group(&self, name: &str) -> Option<&Group> {
        self.consumers.get(name)
    }

    pub fn groups(&self) -> impl Iterator<Item = (&String, &Group)> {
        self.consumers.iter()
    }

    pub fn producer_groups(&self) -> impl Iterator<Item = &String> {
        self.producers.keys()
    }

    pub fn producers(&self, group: &str) -> impl Iterator<Item = (&Client, Timestamp)> {
        let membership = (Role::Producer, group.to_owned());
        self.producers.get(group).into_iter().flatten().filter_map(move |key| {
            let presence = self.clients.get(key)?;
            Some((&presence.client, presence.memberships.get(&membership)?.heard))
        })
    }

    pub fn find(&self, id: &str) -> Option<&Client> {
        let from_id = self.clients.range(Key { id: id.into(), link: 0 }..);
        let namesakes = from_id.take_while(|(key, _)| *key.id == *id).map(|(_, presence)| presence);
        let last_heard = |it: &&Presence| it.memberships.values().map(|each| each.heard).max();
        namesakes.max_by_key(last_heard).map(|found| &found.client)
    }
}

/// Takes `item` out of the set under `name`, and drops that set if it is then empty.
fn remove_from<K, N, T>(sets: &mut HashMap<K, BTreeSet<T>>, name: &N, item: &T)
where
    K: Borrow<N> + Eq + Hash,
    N: Eq + Hash + ?Sized,
    T: Ord,
{
    if sets.get_mut(name).is_some_and(|set| set.remove(item) && set.is_empty()) {
        sets.remove(name);
    }
}
