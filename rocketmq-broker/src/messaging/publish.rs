//! Putting a message into its queue: the last step of a send, a commit, a timer and a dead letter.

use rocketmq_common::filter::tag_hash;
use rocketmq_common::{Message, PropertiesBuf, Stamp, Timestamp, name, property};
use rocketmq_store::{Key, Label, QueueId};
use smallvec::SmallVec;

use super::traits::Traits;
use crate::Broker;
use crate::ledger::topic::{LiteTopic, TopicId};
use crate::ledger::{Change, Locked};

/// Where and when a message is published.
#[derive(Clone, Copy, Debug)]
pub(super) struct Target {
    pub topic: TopicId,
    pub queue_id: u32,
    pub now: Timestamp,
    /// The half message that this commits, or zero.
    pub prepared_position: u64,
}

impl Target {
    pub fn new(topic: TopicId, queue_id: u32, now: Timestamp) -> Self {
        Self { topic, queue_id, now, prepared_position: 0 }
    }
}

/// What a look-up key is a key of. Each kind has its own scope within a topic.
#[derive(Clone, Copy, Debug)]
pub(super) enum Keyed {
    Message,
    Timer,
}

impl Keyed {
    pub fn key(self, topic: TopicId, key: &str) -> Key {
        Key::new((self as u64) << 32 | u64::from(topic.0), key.as_bytes())
    }
}

impl Broker {
    /// Publishes a message that was held back. Its topic may have lost queues meanwhile.
    pub(super) fn republish(
        &self,
        locked: &mut Locked,
        mut target: Target,
        message: &Message,
    ) -> Stamp {
        target.queue_id %= locked.state.topics[&target.topic].config.read_queues.max(1);
        self.publish(locked, target, message, &Traits::of(message.properties))
    }

    /// Nothing can fail here: the caller has checked the message.
    pub(super) fn publish(
        &self,
        locked: &mut Locked,
        target: Target,
        message: &Message,
        traits: &Traits,
    ) -> Stamp {
        let Target { topic, queue_id, now, prepared_position } = target;
        let (queue, tag) = (topic.queue(queue_id), traits.tag.map_or(0, tag_hash));
        let queue_offset = locked.log.next_offset(queue);
        let mut labels = SmallVec::<[Label; 4]>::new();
        labels.push(Label::queue(queue, queue_offset, tag));
        if self.settings().key_index {
            let keys = traits.keys.into_iter().flat_map(|keys| keys.split(' '));
            let keys = keys.filter(|key| !key.is_empty()).chain(traits.unique_id);
            labels.extend(keys.map(|key| Label::key(Keyed::Message.key(topic, key))));
        }

        let mut message = *message;
        let mut with_lite: PropertiesBuf;
        let is_copy =
            name::owning_group(message.topic).is_some() || name::is_reserved_topic(message.topic);
        if let Some(lite) = traits.lite_topic.filter(|_| !is_copy) {
            let queue = provide_lite_topic(locked, topic, lite, now);
            let offset = locked.log.next_offset(queue);
            labels.push(Label::queue(queue, offset, tag));
            with_lite = message.properties.into();
            with_lite.push_str(property::LITE_QUEUE, &name::lite_queue(message.topic, lite));
            with_lite.push(property::LITE_OFFSET, offset);
            message.properties = with_lite.view();
            let groups = locked.state.topic_mut(topic).subscriptions.values_mut();
            groups
                .filter_map(|group| group.lite.as_mut())
                .for_each(|readers| readers.stir(lite, now));
        }

        let mut stamp =
            Stamp { queue_id, queue_offset, position: 0, stored_at: now, prepared_position };
        let at = locked.log.append(&labels, |position, out| {
            stamp.position = position;
            message.encode(&stamp, out);
        });
        let topic = locked.state.topic_mut(topic);
        topic.traffic.add(1, at.size as usize);
        topic.waiters.wake(queue_id, None);
        stamp
    }
}

/// The queue of a lite topic that is being written to, new if need be.
fn provide_lite_topic(locked: &mut Locked, topic: TopicId, name: &str, now: Timestamp) -> QueueId {
    let topic = &locked.state.topics[&topic];
    let queue = match topic.lite.get(name) {
        Some(lite) if now <= lite.written_at + LiteTopic::WRITE_PRECISION => return lite.queue,
        Some(lite) => lite.queue,
        None => topic.next_lite_queue(),
    };
    locked.change(Change::LiteTopic {
        name: name.into(),
        lite: LiteTopic { queue, written_at: now },
    });
    queue
}
