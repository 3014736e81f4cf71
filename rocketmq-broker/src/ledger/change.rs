//! Every way in which the ledger changes, and how to restate it as such changes.

use std::sync::Arc;

use rocketmq_common::filter::Filter;
use rocketmq_common::{GroupConfig, Timestamp, TopicConfig};
use rocketmq_store::{Location, QueueId, State};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::tally::Verdicts;
use super::topic::{LiteTopic, Subscription, Terms, Topic, TopicId};
use super::track::{Early, Lease, Reset, Track};
use super::transactions::Half;
use super::{Group, GroupId, Ledger};

/// These are the stored format: add variants at the end, and change neither a variant nor the
/// types in it. Each says what is so from now on, so applying one takes no decision.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Change {
    /// How many numbers have been given out, those of deleted topics and groups included.
    Made {
        topics: u32,
        groups: u64,
    },
    Topic {
        id: TopicId,
        config: Json<TopicConfig>,
    },
    /// What the topic's past has left: the most queues it has had, its next lite topic's number,
    /// and whether it has held a priority message.
    TopicPast {
        id: TopicId,
        queues: u32,
        lite_made: u64,
        prioritized: bool,
    },
    TopicDeleted(TopicId),
    LiteTopic {
        name: Box<str>,
        lite: LiteTopic,
    },
    LiteTopicDeleted {
        topic: TopicId,
        name: Box<str>,
    },
    Group {
        id: GroupId,
        config: Json<GroupConfig>,
        retired: bool,
    },
    GroupDeleted(GroupId),
    Terms {
        group: GroupId,
        topic: TopicId,
        terms: Json<Terms>,
    },
    /// Everything before `offset` is consumed, and nothing after it.
    Committed {
        group: GroupId,
        queue: QueueId,
        offset: u64,
    },
    Reset {
        group: GroupId,
        queue: QueueId,
        reset: Reset,
    },
    /// Everything before `next` is consumed unless it has a lease.
    Leased {
        group: GroupId,
        queue: QueueId,
        next: u64,
        leases: Vec<(u64, Lease)>,
    },
    Settled {
        group: GroupId,
        queue: QueueId,
        offset: u64,
    },
    Early {
        group: GroupId,
        queue: QueueId,
        offset: u64,
        early: Early,
    },
    Half {
        id: u64,
        half: Half,
    },
    HalfDecided(u64),
    /// A recall has come due.
    Recalled {
        due: Timestamp,
        topic: TopicId,
        unique_id: String,
    },
    /// Members of the group pop with this filter, or do so no longer.
    Popper {
        group: GroupId,
        topic: TopicId,
        kind: String,
        expression: String,
        live: bool,
    },
    Verdicts {
        topic: TopicId,
        verdicts: Verdicts,
    },
    /// All that came before was imported from Apache's broker, by this time.
    Imported(Timestamp),
    /// How many deleted topics may still have timers among those that the log counts as pending.
    StrayTimers(u32),
}

impl Change {
    pub fn popper(group: GroupId, topic: TopicId, filter: &Filter, live: bool) -> Self {
        let (kind, expression) = (filter.kind().into(), filter.expression().into());
        Self::Popper { group, topic, kind, expression, live }
    }
}

/// Stored as JSON text, so that the type can gain fields.
#[derive(Debug)]
pub(crate) struct Json<T>(pub Arc<T>);

impl<T> Clone for Json<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> From<T> for Json<T> {
    fn from(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<T: Serialize> Serialize for Json<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::to_string(&*self.0).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Json<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        serde_json::from_str::<T>(Deserialize::deserialize(deserializer)?)
            .map(Self::from)
            .map_err(Error::custom)
    }
}

impl State for Ledger {
    type Change = Change;

    fn apply(&mut self, change: Change) {
        self.apply_if_known(change);
    }

    fn admits(&self, change: &Change) -> bool {
        self.could_have_made(change)
    }

    fn arrived(&mut self, queue: QueueId) {
        if let Some(topic) = self.topics.get_mut(&TopicId::of(queue)) {
            topic.waiters.wake(super::topic::queue_number(queue), None);
        }
    }

    fn held(&self, emit: &mut dyn FnMut(Location)) {
        self.transactions.iter().for_each(|(_, half)| emit(half.at));
        self.tracks().flat_map(|(.., track)| track.leases()).for_each(|(_, lease)| emit(lease.at));
    }

    fn wants_timer(&self, topic: u32) -> bool {
        self.topics.contains_key(&TopicId(topic))
    }

    fn restate(&self, emit: &mut dyn FnMut(Change)) {
        emit(Change::Made { topics: self.topics_made, groups: self.groups_made });
        self.imported_at.map(Change::Imported).into_iter().for_each(&mut *emit);
        if self.stray_timers > 0 {
            emit(Change::StrayTimers(self.stray_timers));
        }
        for (&id, Group { config, retired }) in &self.groups {
            emit(Change::Group { id, config: Json(config.clone()), retired: *retired });
        }
        for (&id, topic) in &self.topics {
            emit(Change::Topic { id, config: Json(topic.config.clone()) });
            emit(topic.past());
            if topic.verdicts != Verdicts::default() {
                emit(Change::Verdicts { topic: id, verdicts: topic.verdicts });
            }
            for (name, &lite) in &topic.lite {
                emit(Change::LiteTopic { name: name.clone(), lite });
            }
            for (&group, subscription) in &topic.subscriptions {
                if subscription.terms != Terms::default() {
                    emit(Change::Terms { group, topic: id, terms: subscription.terms.into() });
                }
                for filter in subscription.poppers.all() {
                    emit(Change::popper(group, id, filter, true));
                }
            }
        }
        for (group, queue, track) in self.tracks() {
            if track.reset != Reset::default() {
                emit(Change::Reset { group, queue, reset: track.reset });
            }
            emit(Change::Leased {
                group,
                queue,
                next: track.next,
                leases: track.leases().collect(),
            });
            for (offset, early) in track.all_early() {
                emit(Change::Early { group, queue, offset, early });
            }
        }
        for (id, half) in self.transactions.iter() {
            emit(Change::Half { id, half: half.clone() });
        }
        for (due, topic, unique_id) in self.recalled.iter().cloned() {
            emit(Change::Recalled { due, topic, unique_id });
        }
    }
}

impl Ledger {
    fn apply_if_known(&mut self, change: Change) -> Option<()> {
        match change {
            Change::Made { topics, groups } => {
                (self.topics_made, self.groups_made) = (topics, groups)
            }
            Change::Topic { id, config: Json(config) } => {
                self.topics_made = self.topics_made.max(id.0 + 1);
                self.topic_ids.insert(config.name.as_str().into(), id);
                let topic = self.topics.entry(id).or_insert_with(|| Topic::new(id, config.clone()));
                topic.queues = topic.queues.max(config.read_queues).max(config.write_queues);
                topic.config = config;
            }
            Change::TopicPast { id, queues, lite_made, prioritized } => {
                let topic = self.topics.get_mut(&id)?;
                (topic.queues, topic.lite_made, topic.prioritized) =
                    (queues, lite_made, prioritized);
            }
            Change::TopicDeleted(id) => {
                self.transactions.forget_topic(id);
                let mut topic = self.topics.remove(&id)?;
                self.topic_ids.remove(topic.config.name.as_str());
                self.lite_topics -= topic.lite.len();
                self.track_count -= topic.track_count();
                self.lite_subscriptions -=
                    topic.subscriptions.values().map(Subscription::lite_count).sum::<usize>();
                topic.wake_all();
            }
            Change::LiteTopic { name, lite } => {
                let topic = self.topics.get_mut(&TopicId::of(lite.queue))?;
                self.lite_topics += usize::from(topic.put_lite(name, lite));
            }
            Change::LiteTopicDeleted { topic, name } => {
                let topic = self.topics.get_mut(&topic)?;
                let tracks = topic.track_count();
                topic.remove_lite(&name)?;
                self.track_count -= tracks - topic.track_count();
                self.lite_topics -= 1;
            }
            Change::Group { id, config: Json(config), retired } => {
                self.groups_made = self.groups_made.max(id.0 + 1);
                self.group_ids.insert(config.name.as_str().into(), id);
                self.groups.insert(id, Group { config, retired });
            }
            Change::GroupDeleted(id) => {
                for gone in self.topics.values_mut().filter_map(|t| t.subscriptions.remove(&id)) {
                    self.lite_subscriptions -= gone.lite_count();
                    self.track_count -= gone.tracks.len();
                }
                self.group_ids.remove(self.groups.remove(&id)?.config.name.as_str());
            }
            Change::Terms { group, topic, terms } => {
                self.topics.get_mut(&topic)?.subscription(group).terms = *terms.0;
            }
            Change::Committed { group, queue, offset } => self.follow(group, queue)?.commit(offset),
            Change::Reset { group, queue, reset } => self.follow(group, queue)?.reset = reset,
            Change::Leased { group, queue, next, leases } => {
                self.follow(group, queue)?.lease(next, leases);
            }
            Change::Settled { group, queue, offset } => self.follow(group, queue)?.settle(offset),
            Change::Early { group, queue, offset, early } => {
                self.follow(group, queue)?.note_early(offset, early);
                self.hidden_early.extend((early != Early::Acked).then_some((group, queue)));
            }
            Change::Half { id, half } => {
                let is_new = self.transactions.get(id).is_none();
                self.topics.get_mut(&half.topic)?.open_transactions += u64::from(is_new);
                self.transactions.put(id, half);
            }
            Change::HalfDecided(id) => {
                let topic = self.transactions.remove(id)?.topic;
                self.topics.get_mut(&topic)?.open_transactions -= 1;
            }
            Change::Verdicts { topic, verdicts } => {
                self.topics.get_mut(&topic)?.verdicts = verdicts
            }
            Change::Recalled { due, topic, unique_id } => {
                // Timers fire in order, so earlier recalls have met all that they ever will.
                while self.recalled.first().is_some_and(|stale| stale.0 < due) {
                    self.recalled.pop_first();
                }
                self.recalled.insert((due, topic, unique_id));
            }
            Change::Imported(at) => self.imported_at = Some(at),
            Change::StrayTimers(topics) => self.stray_timers = topics,
            Change::Popper { group, topic, kind, expression, live } => {
                let filter = Filter::parse(&kind, &expression).ok()?;
                self.topics.get_mut(&topic)?.subscription(group).poppers.set(filter, live);
            }
        }
        Some(())
    }

    /// The group's track on a queue, new if need be.
    fn follow(&mut self, group: GroupId, queue: QueueId) -> Option<&mut Track> {
        let subscription = self.topics.get_mut(&TopicId::of(queue))?.subscription(group);
        Some(subscription.tracks.entry(queue).or_insert_with(|| {
            self.track_count += 1;
            Track::default()
        }))
    }
}
