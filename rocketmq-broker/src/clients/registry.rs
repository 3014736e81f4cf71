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
    /// When each of its memberships was last renewed.
    heard: HashMap<(Role, String), Timestamp>,
}

#[derive(Default)]
pub(super) struct Registry {
    clients: BTreeMap<Key, Presence>,
    /// The ids of `clients`, by link.
    links: HashMap<usize, BTreeSet<Arc<str>>>,
    producers: HashMap<String, BTreeSet<Key>>,
    consumers: HashMap<String, Group>,
    /// The consumer groups that have changed since [`Registry::settle`].
    changed: HashSet<String>,
}

impl Registry {
    pub fn join_producers(&mut self, client: &Client, group: &str, now: Timestamp) {
        self.hear(client, Role::Producer, group, now);
        self.producers.entry(group.to_owned()).or_default().insert(client.into());
    }

    pub fn join_consumers(
        &mut self,
        client: &Client,
        group: &str,
        consumer: Consumer,
        now: Timestamp,
    ) {
        self.hear(client, Role::Consumer, group, now);
        if self.consumers.entry(group.to_owned()).or_default().insert(client, consumer) {
            self.changed.insert(group.to_owned());
        }
    }

    pub fn hear(&mut self, client: &Client, role: Role, group: &str, now: Timestamp) {
        self.links.entry(address_of(&client.link)).or_default().insert(client.id.clone());
        let arrival = || Presence { client: client.clone(), heard: HashMap::default() };
        let presence = self.clients.entry(client.into()).or_insert_with(arrival);
        let heard = presence.heard.entry((role, group.to_owned())).or_default();
        *heard = now.max(*heard);
    }

    pub fn excuse(&mut self, time: Duration) {
        let heard = self.clients.values_mut().flat_map(|presence| presence.heard.values_mut());
        heard.for_each(|heard| *heard = *heard + time);
    }

    pub fn leave(&mut self, key: &Key, role: Role, group: &str) {
        let Some(presence) = self.clients.get_mut(key) else { return };
        if presence.heard.remove(&(role, group.to_owned())).is_none() {
            return;
        }
        if presence.heard.is_empty() {
            self.clients.remove(key);
            remove_from(&mut self.links, &key.link, &key.id);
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
        for (role, group) in Vec::from_iter(presence.heard.keys().cloned()) {
            self.leave(key, role, &group);
        }
    }

    pub fn expire(&mut self, now: Timestamp) -> Option<Timestamp> {
        let mut silent = Vec::new();
        let mut next = None;
        for (key, presence) in &self.clients {
            for ((role, group), &heard) in &presence.heard {
                let deadline = heard + SILENCE_LIMIT;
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
            Some((&presence.client, *presence.heard.get(&membership)?))
        })
    }

    pub fn find(&self, id: &str) -> Option<&Client> {
        let from_id = self.clients.range(Key { id: id.into(), link: 0 }..);
        let namesakes = from_id.take_while(|(key, _)| *key.id == *id).map(|(_, presence)| presence);
        namesakes.max_by_key(|presence| presence.heard.values().max()).map(|found| &found.client)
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
