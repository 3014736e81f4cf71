//! What the broker itself does for static topics: keeping their mappings, and turning a send to a
//! logical queue into one to a queue of its own. Reads may need other brokers, and are the front's.

use std::sync::Arc;

use rocketmq_common::mapping::QueueMapping;
use rocketmq_common::{TopicConfig, sharding};

use super::send::Sent;
use crate::error::{Error, Result};
use crate::ledger::topic::Topic;
use crate::{Broker, Pending};

impl Broker {
    /// Like [`put_topic`](Self::put_topic), but the topic is static and gets this mapping. Unless
    /// that is `forced`, it must [succeed](QueueMapping::succeed) the one in force. Once it is
    /// stored, so is the last message of every queue that it moves away.
    pub fn put_static_topic(
        &self,
        config: TopicConfig,
        mapping: QueueMapping,
        forced: bool,
    ) -> Result<Pending<()>> {
        if mapping.topic != config.name || mapping.broker_name != self.settings().broker_name {
            let QueueMapping { topic, broker_name, .. } = mapping;
            return Err(refusal(format!("it is for {topic:?} on {broker_name:?}")));
        }
        self.put_mapped_topic(config, |old| match old {
            Some(old) => mapping.succeed(old, forced).map(Some).map_err(refusal),
            None => Ok(Some(mapping)),
        })
    }

    /// The topic, if it is static.
    pub(crate) fn static_topic(&self, name: &str) -> Option<Arc<TopicConfig>> {
        let ledger = &self.lock().state;
        let config = &ledger.topics.get(ledger.topic_ids.get(name)?)?.config;
        config.mapping.is_some().then(|| config.clone())
    }

    pub(crate) fn static_topics(&self) -> Vec<Arc<TopicConfig>> {
        let ledger = &self.lock().state;
        let configs = ledger.topics.values().map(|topic| &topic.config);
        configs.filter(|config| config.mapping.is_some()).cloned().collect()
    }

    /// Takes a stretch out of a logical queue's history, if it is still the first of several.
    pub(crate) fn forget_stretch(
        &self,
        topic: &str,
        queue_id: u32,
        generation: u32,
    ) -> Result<Pending<()>> {
        let mut locked = self.write()?;
        let mut config = TopicConfig::clone(&locked.state.topic(topic)?.config);
        if let Some(stretches) = config.mapping.as_mut().and_then(|it| it.queues.get_mut(&queue_id))
            && matches!(&stretches[..], [first, _, ..] if first.generation == generation)
        {
            stretches.remove(0);
            self.store_topic(&mut locked, config)?;
        }
        Ok(self.pending(locked, ()))
    }
}

pub(super) fn refusal(why: String) -> Error {
    Error::Invalid(format!("the queue mapping is refused: {why}"))
}

/// The queue here that takes a send, if the topic is static. `chosen` is a logical queue.
pub(super) fn queue_for_send(
    topic: &mut Topic,
    chosen: Option<u32>,
    message_group: Option<&str>,
    is_held_back: bool,
) -> Result<Option<u32>> {
    let Some(mapping) = &topic.config.mapping else { return Ok(None) };
    if is_held_back {
        // Its queue could have moved by then, and consumers have left the stretch that it lands in.
        let why = "a static topic takes no delayed or transactional messages";
        return Err(Error::IllegalMessage(why.into()));
    }
    let by_group =
        |group| sharding::queue_for_key(group, mapping.total_queues.max(1).into()) as u32;
    let queue_id = chosen.or(message_group.map(by_group)).unwrap_or_else(|| {
        let next = mapping.leading().find(|(id, _)| *id >= topic.turn).or(mapping.leading().next());
        let id = next.map_or(0, |(id, _)| id);
        topic.turn = id + 1;
        id
    });
    let last = mapping.led(queue_id).and_then(<[_]>::last);
    let not_led = || Error::NotLeader { topic: mapping.topic.clone(), queue_id };
    last.map(|last| Some(last.queue_id)).ok_or_else(not_led)
}

/// `sent` in the terms that the topic's clients know.
pub(super) fn as_logical<'a>(topic: &TopicConfig, sent: Sent<'a>) -> Sent<'a> {
    let is_written = |mapping: &'_ QueueMapping| {
        let (id, last) = mapping.leading().find(|(_, last)| last.queue_id == sent.queue_id)?;
        Some((id, if last.is_placed() { last.logical(sent.queue_offset) } else { u64::MAX }))
    };
    match topic.mapping.as_deref().and_then(is_written) {
        Some((queue_id, queue_offset)) => Sent { queue_id, queue_offset, ..sent },
        None => sent,
    }
}
