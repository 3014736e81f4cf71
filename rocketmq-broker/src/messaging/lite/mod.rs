//! Lite topics.
//!
//! A lite topic is a named, ordered queue that appears with its first message. That message is
//! stored once and indexed twice: in a queue of the parent topic, and in the lite topic.

mod inspect;
mod subscribe;

use rocketmq_common::{GroupConfig, MessageType};

pub use self::inspect::{LiteClientStatus, LiteTopicStatus};
pub use self::subscribe::{LiteAction, LiteStart, LiteSubscription};
use super::attributes::{self, LITE_PARENT};
use crate::Broker;
use crate::error::{Error, Result};
use crate::ledger::lite::LiteReaders;
use crate::ledger::topic::{LiteTopic, Topic, TopicId};
use crate::ledger::{Change, GroupId, Ledger, Locked};

pub(super) fn readers<'a>(
    locked: &'a mut Locked,
    group: GroupId,
    topic: TopicId,
) -> &'a mut LiteReaders {
    locked.state.topic_mut(topic).subscription(group).lite.get_or_insert_default()
}

/// Refuses a topic that has no lite topics, and a group that reads those of another.
pub(super) fn check_binding(ledger: &Ledger, group: GroupId, topic: TopicId) -> Result<()> {
    let topic = &ledger.topics[&topic].config;
    if !matches!(topic.message_type(), MessageType::Lite | MessageType::Mixed) {
        return Err(Error::Invalid(format!("the topic {:?} is not of type LITE", topic.name)));
    }
    check_parent(&ledger.groups[&group].config, &topic.name)
}

fn check_parent(group: &GroupConfig, topic: &str) -> Result<()> {
    let Some(other) = group.attributes.get(LITE_PARENT).filter(|parent| *parent != topic) else {
        return Ok(());
    };
    Err(Error::Invalid(format!("the group {:?} is bound to the topic {other:?}", group.name)))
}

impl Broker {
    /// Has the clients of `group`, or one of them, look at all their lite topics again.
    pub fn redispatch_lite(
        &self,
        group: &str,
        parent: &str,
        client_id: Option<&str>,
    ) -> Result<()> {
        let (mut locked, now) = (self.lock(), self.now());
        let (group, topic) = (locked.state.group_id(group)?, locked.state.topic_id(parent)?);
        let Topic { lite, subscriptions, .. } = locked.state.topic_mut(topic);
        let Some(readers) = subscriptions.get_mut(&group).and_then(|group| group.lite.as_mut())
        else {
            return Ok(());
        };
        if let Some(agenda) = &mut readers.everything {
            lite.keys().for_each(|name| agenda.stir(name, now));
        }
        for (id, client) in &mut readers.clients {
            if client_id.is_none_or(|only| only == &**id) {
                client.topics.iter().for_each(|name| client.agenda.stir(name, now));
            }
        }
        Ok(())
    }

    /// Forgets silent clients, and deletes the lite topics that have been idle for too long.
    pub(crate) fn expire_lite(&self) -> Result<()> {
        let (mut locked, now) = (self.write()?, self.now());
        let (mut idle, mut subscriptions) = (Vec::new(), 0);
        for topic in locked.state.topics.values_mut() {
            for readers in topic.subscriptions.values_mut().filter_map(|group| group.lite.as_mut())
            {
                readers.expire(now);
                subscriptions += readers.count();
            }
            let Some(life) = attributes::lite_expiration(&topic.config) else { continue };
            let is_idle =
                |lite: &LiteTopic| lite.written_at + LiteTopic::WRITE_PRECISION + life <= now;
            let expired = topic.lite.iter().filter(|(_, lite)| is_idle(lite));
            idle.extend(expired.map(|(name, lite)| (name.clone(), lite.queue)));
        }
        locked.state.lite_subscriptions = subscriptions;
        for (name, queue) in idle {
            locked.log.drop_queue(queue);
            locked.change(Change::LiteTopicDeleted { topic: TopicId::of(queue), name });
        }
        Ok(())
    }
}
