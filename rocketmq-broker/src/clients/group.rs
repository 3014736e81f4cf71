//! One consumer group's live members, and the ways in which they contradict each other.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use rocketmq_common::filter::Filter;
use rocketmq_common::name;

use super::registry::Key;
use super::{Client, Consumer, GroupStatus, Link, MessageModel, Subscription};

/// How many conflicts a group reports. A rolling upgrade would otherwise list every member.
const MAX_CONFLICTS: usize = 8;

type Member = (Client, Arc<Consumer>);

#[derive(Default)]
pub(super) struct Group {
    members: BTreeMap<Key, Member>,
    /// By topic, without repeats. Like `conflicts`, this is derived by [`Group::refresh`].
    filters: HashMap<String, Vec<Filter>>,
    conflicts: Vec<String>,
}

impl Group {
    /// Returns whether the members must rebalance. A new version alone is no reason: each rebalance
    /// makes one.
    pub fn insert(&mut self, client: &Client, consumer: Consumer) -> bool {
        let consumer = Arc::new(consumer);
        let before = self.members.insert(client.into(), (client.clone(), consumer.clone()));
        before.is_none_or(|(_, before)| {
            before.model != consumer.model || !wants(&before).eq(wants(&consumer))
        })
    }

    pub fn remove(&mut self, key: &Key) {
        self.members.remove(key);
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.members.values()
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// Recomputes what depends on the members, and logs the conflicts that are new.
    pub fn refresh(&mut self, group: &str) {
        self.filters.clear();
        for (topic, filter) in self.members.values().flat_map(|(_, consumer)| wants(consumer)) {
            let filters = self.filters.entry(topic.clone()).or_default();
            if !filters.contains(filter) {
                filters.push(filter.clone());
            }
        }
        let conflicts =
            Vec::from_iter(self.shared_ids().chain(self.disagreements()).take(MAX_CONFLICTS));
        for conflict in conflicts.iter().filter(|conflict| !self.conflicts.contains(conflict)) {
            tracing::warn!(group, "{conflict}");
        }
        self.conflicts = conflicts;
    }

    fn shared_ids(&self) -> impl Iterator<Item = String> {
        neighbours(self.members.values()).filter(|(a, b)| a.0.id == b.0.id).map(
            |((a, _), (b, _))| {
                format!(
                    "the clients at {} and {} share the id {:?}, so both read the same queues; \
                 give each its own instance name",
                    a.address, b.address, a.id
                )
            },
        )
    }

    /// Members that share messages must want the same ones, or each drops what another wants.
    fn disagreements(&self) -> impl Iterator<Item = String> {
        let subscribed =
            self.members.values().filter(|(_, consumer)| !consumer.subscriptions.is_empty());
        neighbours(subscribed).filter_map(|((a, a_wants), (b, b_wants))| {
            if a_wants.model != b_wants.model {
                let (a_model, b_model) = (a_wants.model.name(), b_wants.model.name());
                return Some(format!("{a} consumes in {a_model} mode, but {b} in {b_model} mode"));
            }
            let topics: BTreeSet<_> = wants(a_wants).chain(wants(b_wants)).map(|(topic, _)| topic).collect();
            let topic = topics.into_iter().find(|topic| {
                a_wants.model == MessageModel::Clustering
                    && !topic.starts_with(name::RETRY_PREFIX)
                    && filter_of(a_wants, topic) != filter_of(b_wants, topic)
            })?;
            let [a_wants, b_wants] = [a_wants, b_wants].map(|consumer| {
                filter_of(consumer, topic).map_or("nothing".to_owned(), |filter| format!("{filter:?}"))
            });
            Some(format!(
                "members have different subscriptions: of topic {topic:?}, {a} wants {a_wants}, but {b} wants {b_wants}"
            ))
        })
    }

    pub fn links_to_notify(&self) -> Vec<Arc<dyn Link>> {
        let listening =
            self.members.values().filter(|(_, consumer)| consumer.wants_rebalance_notices);
        listening.map(|(client, _)| client.link.clone()).collect()
    }

    pub fn filters(&self, topic: &str) -> &[Filter] {
        self.filters.get(topic).map_or(&[], Vec::as_slice)
    }

    pub fn topics(&self) -> impl Iterator<Item = &String> {
        self.filters.keys()
    }

    pub fn subscription(
        &self,
        topic: &str,
        mut asking: impl Iterator<Item = Key>,
    ) -> Option<(Subscription, MessageModel)> {
        let of = |(_, consumer): &Member| {
            Some((consumer.subscriptions.get(topic)?.clone(), consumer.model))
        };
        let newest = || self.members.values().filter_map(of).max_by_key(|found| found.0.version);
        asking.find_map(|key| of(self.members.get(&key)?)).or_else(newest)
    }

    pub fn ids(&self) -> Vec<Arc<str>> {
        let mut ids: Vec<_> = self.members.keys().map(|key| key.id.clone()).collect();
        ids.dedup();
        ids
    }

    pub fn status(&self) -> GroupStatus {
        GroupStatus {
            members: self.members.values().cloned().collect(),
            conflicts: self.conflicts.clone(),
        }
    }
}

fn wants(consumer: &Consumer) -> impl Iterator<Item = (&String, &Filter)> {
    consumer.subscriptions.iter().map(|(topic, subscription)| (topic, &subscription.filter))
}

fn filter_of<'a>(consumer: &'a Consumer, topic: &str) -> Option<&'a Filter> {
    consumer.subscriptions.get(topic).map(|subscription| &subscription.filter)
}

fn neighbours<T>(items: impl Iterator<Item = T> + Clone) -> impl Iterator<Item = (T, T)> {
    items.clone().zip(items.skip(1))
}
