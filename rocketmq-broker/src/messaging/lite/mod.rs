//! Lite topics.
//!
//! A lite topic is a named, ordered queue that appears with its first message. That message is
//! stored once and indexed twice: in a queue of the parent topic, and in the lite topic.

mod inspect;
mod subscribe;

use rocketmq_common::{GroupConfig, MessageType, Timestamp};

pub use self::inspect::{LiteClientStatus, LiteTopicStatus};
pub use self::subscribe::{LiteAction, LiteStart, LiteSubscription};
use super::attributes;
use crate::Broker;
use crate::error::{Error, Result};
use crate::ledger::lite::LiteReaders;
use crate::ledger::topic::{LiteTopic, Topic, TopicId};
use crate::ledger::{Change, GroupId, Ledger, Locked};

/// A million lite topics can expire together, and must not hold up sends meanwhile.
const DELETIONS_PER_STEP: usize = 1024;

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
    let Some(other) = group.lite_parent().filter(|parent| *parent != topic) else {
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
    pub(crate) async fn expire_lite(&self) -> Result<()> {
        let idle = {
            let (ledger, now) = (&mut *self.write()?.state, self.now());
            let groups =
                ledger.topics.values_mut().flat_map(|topic| topic.subscriptions.values_mut());
            let readers = groups.filter_map(|group| group.lite.as_mut());
            ledger.lite_subscriptions = readers.map(|readers| readers.expire(now)).sum();
            Vec::from_iter(ledger.topics.values().flat_map(|topic| idle_lite_topics(topic, now)))
        };
        for some in idle.chunks(DELETIONS_PER_STEP) {
            self.room().await;
            self.delete_unless_written(some)?;
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    fn delete_unless_written(&self, idle: &[(Box<str>, LiteTopic)]) -> Result<()> {
        let mut locked = self.write()?;
        for (name, lite) in idle {
            let topic = TopicId::of(lite.queue);
            if locked.state.topics.get(&topic).and_then(|topic| topic.lite.get(name)) == Some(lite)
            {
                locked.log.drop_queue(lite.queue);
                locked.change(Change::LiteTopicDeleted { topic, name: name.clone() });
            }
        }
        Ok(())
    }
}

fn idle_lite_topics(topic: &Topic, now: Timestamp) -> impl Iterator<Item = (Box<str>, LiteTopic)> {
    attributes::lite_expiration(&topic.config).into_iter().flat_map(move |life| {
        let is_idle =
            move |lite: &LiteTopic| lite.written_at + LiteTopic::WRITE_PRECISION + life <= now;
        let idle = topic.lite.iter().filter(move |(_, lite)| is_idle(lite));
        idle.map(|(name, lite)| (name.clone(), *lite))
    })
}
