//! Creating, changing, listing and deleting topics.

use std::sync::Arc;

use rocketmq_common::mapping::QueueMapping;
use rocketmq_common::{MessageType, Permission, TopicConfig, name};
use tokio::sync::watch;

use super::attributes;
use super::send::NewTopic;
use super::static_topics;
use crate::error::{Error, Result};
use crate::ledger::topic::{MAX_QUEUES, TopicId};
use crate::ledger::{Change, Ledger, Locked};
use crate::{Broker, Pending};

/// A name server that is further behind than this is sent the whole table.
const RECENT_TOPICS: usize = 1024;

impl Broker {
    /// Creates a topic or changes it. Its attributes are a list of changes: `+name` or `name` sets
    /// one, `-name` removes one, and the others stay. So does a static topic's mapping.
    pub fn put_topic(&self, config: TopicConfig) -> Result<Pending<()>> {
        self.put_mapped_topic(config, |mapping| Ok(mapping.cloned()))
    }

    /// The same, with what `remap` makes of its mapping.
    pub(super) fn put_mapped_topic(
        &self,
        mut config: TopicConfig,
        remap: impl FnOnce(Option<&QueueMapping>) -> Result<Option<QueueMapping>>,
    ) -> Result<Pending<()>> {
        let mut locked = self.write_relief()?;
        let current = locked.state.topic(&config.name).ok().map(|topic| topic.config.clone());
        if current.is_none() {
            name::check_topic(&config.name)?;
        }
        if name::is_reserved_topic(&config.name) {
            return Err(Error::Invalid(format!("the topic {:?} is the broker's own", config.name)));
        }
        if config.read_queues.max(config.write_queues) > MAX_QUEUES {
            return Err(Error::Invalid(format!("a topic has at most {MAX_QUEUES} queues")));
        }
        config.mapping =
            remap(current.as_ref().and_then(|it| it.mapping.as_deref()))?.map(Box::new);
        if let Some(mapping) = &config.mapping {
            mapping
                .check(config.read_queues.max(config.write_queues))
                .map_err(static_topics::refusal)?;
        }
        if config.permission.0 > 7 {
            return Err(Error::Invalid(format!(
                "the permission {} is not 0 to 7",
                config.permission.0
            )));
        }
        let attributes =
            current.as_ref().map(|current| current.attributes.clone()).unwrap_or_default();
        config.attributes =
            attributes::update(attributes::OF_TOPICS, attributes, config.attributes)?;
        // Either way round, the change would remove messages that were sent to be kept.
        if current.is_some_and(|it| it.is_compacted() != config.is_compacted()) {
            return Err(Error::Invalid(
                "cleanup.policy is set when a topic is made, and cannot change".into(),
            ));
        }
        self.store_topic(&mut locked, config)?;
        Ok(self.pending(locked, ()))
    }

    /// Deletes a topic, if there is one, with its offsets, leases, timers and open transactions.
    pub fn delete_topic(&self, name: &str) -> Result<Pending<()>> {
        let mut locked = self.write_relief()?;
        if name::is_reserved_topic(name) {
            return Err(Error::Invalid(format!("the topic {name:?} is the broker's own")));
        }
        self.remove_topic(&mut locked, name);
        Ok(self.pending(locked, ()))
    }

    /// Removes a topic's messages, and moves every group past them. Its offsets go on where they
    /// are, and its pending timers and open transactions stay.
    pub fn purge_topic(&self, name: &str) -> Result<Pending<()>> {
        let mut locked = self.write_relief()?;
        let Locked { state, log } = &mut locked;
        let topic = state.topic(name)?;
        log.purge(topic.all_queues());
        log.request_seal();
        let groups = topic.subscriptions.iter();
        let tracks =
            groups.flat_map(|(&group, it)| it.tracks.keys().map(move |&queue| (group, queue)));
        let skip =
            |(group, queue)| Change::Committed { group, queue, offset: log.next_offset(queue) };
        let (id, skips) = (topic.id, Vec::from_iter(tracks.map(skip)));
        skips.into_iter().for_each(|skip| locked.change(skip));
        locked.state.topic_mut(id).wake_all();
        Ok(self.pending(locked, ()))
    }

    /// One topic.
    pub fn topic(&self, name: &str) -> Result<Arc<TopicConfig>> {
        Ok(self.lock().state.topic(name)?.config.clone())
    }

    /// The topic that a first send to `name` would create, unless the settings rule that out.
    pub fn topic_to_be(&self, name: &str) -> Result<TopicConfig> {
        modelled(&self.lock().state, name, NewTopic::default())
    }

    /// Every topic, in order of name.
    pub fn topics(&self) -> Vec<Arc<TopicConfig>> {
        let mut topics: Vec<_> =
            self.lock().state.topics.values().map(|t| t.config.clone()).collect();
        topics.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        topics
    }

    /// A number that grows whenever something changes that routes are made of.
    pub fn watch_topics(&self) -> watch::Receiver<u64> {
        self.0.topic_version.subscribe()
    }

    /// The present version and the topics stored after `version`, unless there is more to tell.
    pub(crate) fn topics_since(&self, version: u64) -> Option<(u64, Vec<Arc<TopicConfig>>)> {
        let recent = self.0.recent_topics.lock();
        let present = *self.0.topic_version.borrow();
        let known = recent.len().checked_sub((present - version).try_into().ok()?)?;
        Some((present, recent.range(known..).cloned().collect()))
    }

    /// Starts a new version, in which `stored` is all that changed, or else anything may have.
    pub(crate) fn announce_topics(&self, stored: Option<Arc<TopicConfig>>) {
        let mut recent = self.0.recent_topics.lock();
        if recent.len() == RECENT_TOPICS {
            recent.pop_front();
        }
        match stored {
            Some(topic) => recent.push_back(topic),
            None => recent.clear(),
        }
        self.0.topic_version.send_modify(|version| *version += 1);
    }

    /// Makes the topics that the settings call for, and removes those that they rule out.
    pub(crate) fn provide_built_in_topics(&self) -> Result<Pending<()>> {
        let settings = self.settings().clone();
        let template = TopicConfig {
            permission: Permission(7),
            ..TopicConfig::new(name::AUTO_CREATE_TOPIC, settings.default_queues.min(MAX_QUEUES))
        };
        let switched = [
            (settings.auto_create_topics, template),
            (settings.cluster_topic, TopicConfig::new(&settings.cluster_name, 16)),
            (settings.broker_topic, TopicConfig::new(&settings.broker_name, 1)),
            (settings.trace_topic, TopicConfig::new(name::TRACE_TOPIC, 1)),
            (true, TopicConfig::new(name::reply_topic(&settings.cluster_name), 1)),
            (true, TopicConfig::new(name::DISCARDED_TRANSACTIONS_TOPIC, 1)),
        ];
        let mut locked = self.write_relief()?;
        for (wanted, config) in switched {
            // The others may hold messages, so they stay as they are once they exist.
            let follows_settings = config.name == name::AUTO_CREATE_TOPIC;
            if wanted && (follows_settings || locked.state.topic(&config.name).is_err()) {
                self.store_topic(&mut locked, config)?;
            } else if follows_settings {
                self.remove_topic(&mut locked, &config.name);
            }
        }
        Ok(self.pending(locked, ()))
    }

    /// Creates a topic that a client has named, modelled on another, if that is allowed.
    pub(super) fn auto_create(
        &self,
        locked: &mut Locked,
        name: &str,
        new: NewTopic,
    ) -> Result<TopicId> {
        name::check_topic(name)?;
        let config = modelled(&locked.state, name, new)?;
        self.store_topic(locked, config)
    }

    /// The topic of this name, made with `queues` queues if there is none.
    pub(super) fn provide_topic(
        &self,
        locked: &mut Locked,
        name: &str,
        queues: u32,
    ) -> Result<TopicId> {
        let missing = |_| TopicConfig::new(name, queues.clamp(1, MAX_QUEUES));
        locked.state.topic_id(name).map_err(missing).or_else(|new| self.store_topic(locked, new))
    }

    pub(super) fn store_topic(&self, locked: &mut Locked, config: TopicConfig) -> Result<TopicId> {
        let ledger = &locked.state;
        let id = match ledger.topic(&config.name) {
            Ok(topic) if *topic.config == config => return Ok(topic.id),
            Ok(topic) => topic.id,
            Err(_) => ledger.check_room_for_topic().map(|()| TopicId(ledger.topics_made))?,
        };
        locked.change(Change::Topic { id, config: config.into() });
        locked.state.topic_mut(id).wake_all();
        self.announce_topics(Some(locked.state.topic_mut(id).config.clone()));
        Ok(id)
    }

    pub(super) fn remove_topic(&self, locked: &mut Locked, name: &str) {
        let Ok(topic) = locked.state.topic(name) else { return };
        locked.log.purge(topic.all_queues());
        topic.all_queues().for_each(|queue| locked.log.drop_queue(queue));
        locked.change(Change::TopicDeleted(topic.id));
        if locked.log.pending_timers() > 0 {
            locked.change(Change::StrayTimers(locked.state.stray_timers.saturating_add(1)));
        }
        // Otherwise its timers go when they are due, or with their segments.
        if locked.log.is_short_of_room() {
            locked.log.doubt_timers();
        }
        self.announce_topics(None);
    }
}

/// A topic after a template, which must allow that.
fn modelled(ledger: &Ledger, name: &str, new: NewTopic) -> Result<TopicConfig> {
    let template = ledger.topic(new.template).ok().map(|topic| &topic.config);
    let template = template.filter(|model| model.permission.allows(Permission::INHERIT));
    let template = template.ok_or_else(|| Error::TopicNotFound(name.to_owned()))?;
    let queues = new.queues.min(template.write_queues).max(1);
    Ok(TopicConfig {
        permission: Permission(template.permission.0 & !Permission::INHERIT.0),
        ..TopicConfig::new(name, queues).of_type(MessageType::Mixed)
    })
}
