//! Creating, changing, listing and deleting consumer groups, and what each may consume.

use std::sync::Arc;

use rocketmq_common::filter::Filter;
use rocketmq_common::{GroupConfig, Permission, RetryPolicy, name};

use super::attributes;
use crate::error::{Error, Result};
use crate::ledger::topic::{Terms, TopicId};
use crate::ledger::{Change, GroupId, Json, Ledger, Locked};
use crate::{Broker, Pending};

/// The most delays in a retry policy.
const MAX_RETRY_STEPS: usize = 1024;

/// The groups of Apache's tools, which work even where groups are not created on demand.
fn is_built_in(group: &str) -> bool {
    matches!(group, name::TOOLS_GROUP | "SELF_TEST_C_GROUP") || group.starts_with("CID_RMQ_SYS_")
}

impl Ledger {
    fn live_group(&self, name: &str) -> Result<GroupId> {
        let id = self.group_id(name)?;
        if self.groups[&id].retired { Err(Error::GroupNotFound(name.to_owned())) } else { Ok(id) }
    }
}

impl Broker {
    /// Creates a group or changes it. Its attributes are a list of changes, as
    /// [a topic's](Self::put_topic) are.
    pub fn put_group(&self, mut config: GroupConfig) -> Result<Pending<()>> {
        if matches!(&config.retry_policy, RetryPolicy::Customized(it) if it.len() > MAX_RETRY_STEPS)
        {
            return Err(Error::Invalid(format!(
                "a retry policy may have {MAX_RETRY_STEPS} delays"
            )));
        }
        let mut locked = self.write()?;
        let current = locked.state.live_group(&config.name).map(|id| &locked.state.groups[&id]);
        let attributes = current.map(|group| group.config.attributes.clone()).unwrap_or_default();
        config.attributes =
            attributes::update(attributes::OF_GROUPS, attributes, config.attributes)?;
        store_group(&mut locked, config)?;
        Ok(self.pending(locked, ()))
    }

    /// Deletes a group, if there is one. With `keep_offsets`, a later group of the same name goes
    /// on where this one stopped.
    pub fn delete_group(&self, name: &str, keep_offsets: bool) -> Result<Pending<()>> {
        let mut locked = self.write()?;
        if let Ok(id) = locked.state.group_id(name) {
            let config = Json(locked.state.groups[&id].config.clone());
            let keeps = keep_offsets && locked.state.tracks().any(|(group, ..)| group == id);
            locked.change(match keeps {
                true => Change::Group { id, config, retired: true },
                false => Change::GroupDeleted(id),
            });
        }
        Ok(self.pending(locked, ()))
    }

    /// One group.
    pub fn group(&self, name: &str) -> Result<Arc<GroupConfig>> {
        let ledger = &self.lock().state;
        Ok(ledger.groups[&ledger.live_group(name)?].config.clone())
    }

    /// Every group, in order of name.
    pub fn groups(&self) -> Vec<Arc<GroupConfig>> {
        let mut groups: Vec<_> = {
            let ledger = &self.lock().state;
            ledger.groups.values().filter(|g| !g.retired).map(|g| g.config.clone()).collect()
        };
        groups.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        groups
    }

    /// One group, created with the defaults if there is none and the settings allow it.
    pub fn ensure_group(&self, name: &str) -> Result<Pending<Arc<GroupConfig>>> {
        let mut locked = self.write()?;
        let id = self.provide_group(&mut locked, name)?;
        let config = locked.state.groups[&id].config.clone();
        Ok(self.pending(locked, config))
    }

    /// Makes sure of a group and of its retry topic, as a consumer's heartbeat does, and says
    /// whether the topic is new.
    pub fn ensure_retry_topic(&self, group: &str) -> Result<Pending<bool>> {
        let mut locked = self.write()?;
        let (id, known) = (self.provide_group(&mut locked, group)?, locked.state.topics_made);
        let queues = locked.state.groups[&id].config.retry_queues;
        self.provide_topic(&mut locked, &name::retry_topic(group), queues)?;
        let is_new = locked.state.topics_made > known;
        Ok(self.pending(locked, is_new))
    }

    /// How `group` may consume `topic`.
    pub fn terms(&self, group: &str, topic: &str) -> Terms {
        let ledger = &self.lock().state;
        let ids = ledger.group_id(group).ok().zip(ledger.topic_id(topic).ok());
        let subscription = ids.and_then(|(group, topic)| ledger.subscription(group, topic));
        subscription.map(|subscription| subscription.terms).unwrap_or_default()
    }

    /// Changes how `group` may consume `topic`.
    pub fn set_terms(
        &self,
        group: &str,
        topic: &str,
        edit: impl FnOnce(&mut Terms),
    ) -> Result<Pending<()>> {
        let mut locked = self.write()?;
        let topic = locked.state.topic_id(topic)?;
        let group = self.provide_group(&mut locked, group)?;
        let mut terms = locked.state.topic_mut(topic).subscription(group).terms;
        edit(&mut terms);
        locked.change(Change::Terms { group, topic, terms: terms.into() });
        Ok(self.pending(locked, ()))
    }

    /// Refuses a filter that consumers of this broker may not use.
    pub fn check_filter(&self, filter: &Filter) -> Result<()> {
        if filter.is_sql() && !self.settings().sql_filters {
            Err(Error::FilterDisabled)
        } else {
            Ok(())
        }
    }

    pub(super) fn provide_group(&self, locked: &mut Locked, name: &str) -> Result<GroupId> {
        locked.state.live_group(name).or_else(|missing| {
            name::check_group(name)?;
            locked.log.check_writable()?;
            match self.settings().auto_create_groups || is_built_in(name) {
                true => store_group(locked, GroupConfig::new(name)),
                false => Err(missing),
            }
        })
    }

    /// Checks that `group` may consume `topic` here and now.
    pub(super) fn admit_consumer(
        &self,
        locked: &mut Locked,
        group: &str,
        topic: &str,
    ) -> Result<(GroupId, TopicId)> {
        let forbid = |what: String| Err(Error::Forbidden(what));
        if !self.settings().permission.allows(Permission::READ) {
            return forbid("this broker is not readable".into());
        }
        let topic_id = locked.state.topic_id(topic)?;
        let group_id = self.provide_group(locked, group)?;
        if !locked.state.groups[&group_id].config.consume_enable {
            return forbid(format!("the group {group:?} may not consume"));
        }
        if !locked.state.topics[&topic_id].config.permission.allows(Permission::READ) {
            return forbid(format!("the topic {topic:?} is not readable"));
        }
        if locked.state.subscription(group_id, topic_id).is_some_and(|known| known.terms.barred) {
            return forbid(format!("the group {group:?} is barred from the topic {topic:?}"));
        }
        locked.state.check_room_for_offsets(group_id, topic_id)?;
        Ok((group_id, topic_id))
    }
}

pub(super) fn store_group(locked: &mut Locked, config: GroupConfig) -> Result<GroupId> {
    name::check_group(&config.name)?;
    let ledger = &locked.state;
    let id = match ledger.group_id(&config.name) {
        Ok(id) if !ledger.groups[&id].retired && *ledger.groups[&id].config == config => {
            return Ok(id);
        }
        Ok(id) => id,
        Err(_) => ledger.check_room_for_group().map(|()| GroupId(ledger.groups_made))?,
    };
    locked.change(Change::Group { id, config: config.into(), retired: false });
    Ok(id)
}
