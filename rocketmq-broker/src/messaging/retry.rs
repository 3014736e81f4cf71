//! Retries and dead letters of consumers that pull. They hand a failed message back, and a copy
//! reaches the group's retry topic after a delay, or its dead-letter topic in the end.

use rocketmq_common::{Message, PropertiesBuf, Record, Stamp, Timestamp, name, property, sys_flag};

use super::publish::Target;
use super::send::Sent;
use super::traits::OF_A_DELIVERY;
use crate::error::{Error, Result};
use crate::ledger::{GroupId, Locked};
use crate::{Broker, Pending};

/// When a failed message is to come again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// When the group's retry policy says.
    ByPolicy,
    /// After this delay level.
    Level(u32),
    /// Never: it is a dead letter.
    Never,
}

/// A consumer's report that it could not consume a message.
#[derive(Clone, Copy, Debug)]
pub struct SendBack<'a> {
    /// The consumer's group.
    pub group: &'a str,
    /// The message's position in the log.
    pub position: u64,
    /// When it is to come again.
    pub retry: Retry,
    /// The consumer's limit on retries, if that is to replace the group's.
    pub max_retries: Option<u32>,
}

impl Broker {
    /// Schedules a retry of a message, or makes it a dead letter if it has had all its retries.
    /// Says whether that created a topic.
    pub async fn send_back(&self, request: &SendBack<'_>) -> Result<Pending<bool>> {
        let bytes = self.message_at(request.position).await?;
        let record = Record::parse(&bytes)?;
        let (mut locked, now) = (self.write_records()?, self.now());
        let known = locked.state.topics_made;
        let group = self.provide_group(&mut locked, request.group)?;
        let config = locked.state.groups[&group].config.clone();
        let retries = record.message().reconsume_times;
        let failed = Message { reconsume_times: retries.saturating_add(1), ..*record.message() };
        let delay = match request.retry {
            _ if retries >= request.max_retries.unwrap_or(config.max_retries) => None,
            Retry::Never => None,
            Retry::Level(level) => Some(self.settings().level_delay(level as usize)),
            Retry::ByPolicy => {
                Some(config.retry_policy.delay(retries, &self.settings().delay_levels))
            }
        };
        match delay {
            None => drop(self.bury(&mut locked, group, &failed, now)?),
            Some(_) if config.retry_queues == 0 => {
                return Err(Error::Forbidden(format!(
                    "the group {:?} has no retry queues",
                    config.name
                )));
            }
            Some(delay) => {
                let name = name::retry_topic(&config.name);
                let topic = self.provide_topic(&mut locked, &name, config.retry_queues)?;
                let properties = properties_of_copy(&failed);
                let target =
                    Target::new(topic, (request.position / 64) as u32 % config.retry_queues, now);
                self.set_timer(
                    &mut locked,
                    target,
                    &copy(&failed, &name, &properties),
                    now + delay,
                );
            }
        }
        if let Ok(topic) = locked.state.topic_id(failed.origin()) {
            locked.state.topic_mut(topic).subscription(group).sent_back += 1;
        }
        let created_topic = locked.state.topics_made > known;
        Ok(self.pending(locked, created_topic))
    }

    /// Takes a message that a consumer sends to its own retry topic, if it is a dead letter: it has
    /// had all its retries, or its group consumes in order and has retried it in place.
    pub(super) fn divert_to_dead_letters<'a>(
        &self,
        group: &str,
        message: &Message<'a>,
        max_retries: Option<u32>,
    ) -> Result<Option<Pending<Sent<'a>>>> {
        let now = self.now();
        let in_order = self.clients().holds_lock(group, now);
        let mut locked = self.write_records()?;
        let group = self.provide_group(&mut locked, group)?;
        let max_retries = max_retries.unwrap_or(locked.state.groups[&group].config.max_retries);
        if !in_order && message.reconsume_times <= max_retries {
            return Ok(None);
        }
        let known = locked.state.topics_made;
        let Stamp { queue_id, queue_offset, position, .. } =
            self.bury(&mut locked, group, message, now)?;
        let unique_id = message.properties.get(property::UNIQUE_ID).unwrap_or_default().into();
        let created_topic = locked.state.topics_made > known;
        let sent = Sent {
            queue_id,
            queue_offset,
            position,
            unique_id,
            recall_handle: None,
            created_topic,
        };
        Ok(Some(self.pending(locked, sent)))
    }

    /// Publishes a copy of `message` in the group's dead-letter topic.
    pub(super) fn bury(
        &self,
        locked: &mut Locked,
        group: GroupId,
        message: &Message,
        now: Timestamp,
    ) -> Result<Stamp> {
        let name = name::dead_letter_topic(&locked.state.groups[&group].config.name);
        let target = Target::new(self.provide_topic(locked, &name, 1)?, 0, now);
        if let Ok(topic) = locked.state.topic_id(message.origin()) {
            locked.state.topic_mut(topic).subscription(group).dead_letters += 1;
        }
        Ok(self.republish(locked, target, &copy(message, &name, &properties_of_copy(message))))
    }
}

fn properties_of_copy(message: &Message) -> PropertiesBuf {
    let stale = [OF_A_DELIVERY, &[property::DELAY_LEVEL, property::RETRY_TOPIC]].concat();
    let mut properties = message.properties.without(&stale);
    properties.push_str(property::RETRY_TOPIC, message.origin());
    let get = |name| message.properties.get(name);
    if let (None, Some(id)) = (get(property::ORIGIN_MESSAGE_ID), get(property::UNIQUE_ID)) {
        properties.push_str(property::ORIGIN_MESSAGE_ID, id);
    }
    properties
}

fn copy<'a>(message: &Message<'a>, topic: &'a str, properties: &'a PropertiesBuf) -> Message<'a> {
    let sys_flag = message.sys_flag & !sys_flag::TRANSACTION_MASK;
    Message { topic, properties: properties.view(), sys_flag, ..*message }
}
