//! Taking messages from producers.

use std::borrow::Cow;
use std::{mem, slice};

use rocketmq_common::{
    Message, MessageType, Permission, RecallHandle, Timestamp, name, property, sharding, sys_flag,
};

use super::publish::Target;
use super::static_topics;
use super::traits::{Delay, OF_A_DELIVERY, Traits};
use crate::error::{Error, Result};
use crate::ledger::topic::{Topic, TopicId};
use crate::ledger::{Change, Locked};
use crate::{Broker, Pending};

/// What a producer says besides its messages.
#[derive(Clone, Copy, Debug, Default)]
pub struct SendOptions<'a> {
    /// The queue. Without one, a message group keeps to one queue and other messages take turns.
    pub queue_id: Option<u32>,
    /// How to create the topic if there is none.
    pub new_topic: NewTopic<'a>,
    /// For a message that a consumer sends to its own retry topic: its limit on retries, if that
    /// is to replace the group's.
    pub max_retries: Option<u32>,
}

/// How a first send creates its topic.
#[derive(Clone, Copy, Debug)]
pub struct NewTopic<'a> {
    /// The topic that it is modelled on, which must allow that.
    pub template: &'a str,
    /// How many queues it gets, if the template has as many.
    pub queues: u32,
}

impl Default for NewTopic<'_> {
    fn default() -> Self {
        Self { template: name::AUTO_CREATE_TOPIC, queues: u32::MAX }
    }
}

/// Where a message went.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sent<'a> {
    /// Its queue.
    pub queue_id: u32,
    /// Its offset there. A timer or half message has none yet, and shows the queue's next. In
    /// a static topic both are logical, and this is `u64::MAX` while the queue is being moved.
    pub queue_offset: u64,
    /// Its position in the log, which also names a half message's transaction.
    pub position: u64,
    /// The producer's id for it, or the broker's if it came without.
    pub unique_id: Cow<'a, str>,
    /// For a timer message that can be recalled.
    pub recall_handle: Option<Box<RecallHandle>>,
    /// Whether this send created a topic, which name servers have yet to learn.
    pub created_topic: bool,
}

/// A message that has passed every check that needs no lock.
struct Checked<'a, 'm> {
    message: &'m Message<'a>,
    traits: Traits<'a>,
    delay: Option<Delay>,
    priority: Option<u32>,
}

impl Checked<'_, '_> {
    fn kind(&self) -> MessageType {
        match self {
            Self { traits: Traits { transactional: true, .. }, .. } => MessageType::Transaction,
            Self { traits: Traits { message_group: Some(_), .. }, .. } => MessageType::Fifo,
            Self { delay: Some(_), .. } => MessageType::Delay,
            Self { traits: Traits { lite_topic: Some(_), .. }, .. } => MessageType::Lite,
            Self { priority: Some(_), .. } => MessageType::Priority,
            _ => MessageType::Normal,
        }
    }
}

impl Broker {
    /// Stores a message. Its properties make it a timer, half, priority or lite message.
    pub fn send<'a>(
        &self,
        message: &Message<'a>,
        options: &SendOptions,
    ) -> Result<Pending<Sent<'a>>> {
        let messages = slice::from_ref(message);
        let Some(trace) = self.trace_send(messages) else { return self.take(message, options) };
        let sent =
            trace.around(messages, |it| Ok(self.take(&it[0], options)?.map(|it| vec![it])))?;
        Ok(sent.map(|mut sent| sent.remove(0)))
    }

    /// Stores messages of one topic in one queue, all or none. None may be a timer or half message.
    pub fn send_batch<'a>(
        &self,
        messages: &[Message<'a>],
        options: &SendOptions,
    ) -> Result<Pending<Vec<Sent<'a>>>> {
        match self.trace_send(messages) {
            Some(trace) => trace.around(messages, |messages| self.take_batch(messages, options)),
            None => self.take_batch(messages, options),
        }
    }

    fn take<'a>(&self, message: &Message<'a>, options: &SendOptions) -> Result<Pending<Sent<'a>>> {
        let now = self.now();
        let checked = self.check(message, now)?;
        if let Some(group) = message.topic.strip_prefix(name::RETRY_PREFIX)
            && let Some(dead) = self.divert_to_dead_letters(group, message, options.max_retries)?
        {
            return Ok(dead);
        }
        let mut locked = self.write_records()?;
        let known = locked.state.topics_made;
        let target = self.admit(&mut locked, slice::from_ref(&checked), options, now)?;
        let sent = self.accept(&mut locked, target, &checked);
        let created_topic = locked.state.topics_made > known;
        self.0.faults.after_storing(message.topic)?;
        Ok(self.pending(locked, Sent { created_topic, ..sent }))
    }

    fn take_batch<'a>(
        &self,
        messages: &[Message<'a>],
        options: &SendOptions,
    ) -> Result<Pending<Vec<Sent<'a>>>> {
        let illegal = |why: &str| Err(Error::IllegalMessage(why.to_owned()));
        let Some(first) = messages.first() else { return illegal("the batch is empty") };
        if first.topic.starts_with(name::RETRY_PREFIX) {
            return illegal("a batch cannot be sent to a retry topic");
        }
        if messages.iter().any(|message| message.topic != first.topic) {
            return illegal("the messages of a batch must have one topic");
        }
        // Each record has this much besides its body, so a batch of empty messages is bounded too.
        let limit = self.settings().max_message_bytes;
        let size = messages.iter().map(|m| m.body.len().max(22)).sum();
        if size > limit {
            return Err(Error::TooLarge { part: "batch", size, limit });
        }
        let now = self.now();
        let batch = messages.iter().map(|m| self.check(m, now)).collect::<Result<Vec<_>>>()?;
        if batch.iter().any(|checked| checked.delay.is_some() || checked.traits.transactional) {
            return illegal("a batch cannot hold delayed or transactional messages");
        }
        let mut locked = self.write_records()?;
        let known = locked.state.topics_made;
        let target = self.admit(&mut locked, &batch, options, now)?;
        let created_topic = locked.state.topics_made > known;
        let store = |checked| Sent { created_topic, ..self.accept(&mut locked, target, checked) };
        let sent = batch.iter().map(store).collect();
        self.0.faults.after_storing(first.topic)?;
        Ok(self.pending(locked, sent))
    }

    fn check<'a, 'm>(&self, message: &'m Message<'a>, now: Timestamp) -> Result<Checked<'a, 'm>> {
        let settings = self.settings();
        if !settings.permission.allows(Permission::WRITE) {
            return Err(Error::Forbidden("this broker is not writable".into()));
        }
        if name::is_reserved_topic(message.topic) {
            return Err(Error::Forbidden(format!(
                "the topic {:?} is the broker's own",
                message.topic
            )));
        }
        let (size, limit) = (message.body.len(), settings.max_message_bytes);
        if size > limit {
            return Err(Error::TooLarge { part: "body", size, limit });
        }
        let mut traits = Traits::of(message.properties);
        traits.check(message.properties)?;
        let delay = traits.delay(now, &settings)?;
        // A committed message that a consumer sends back may still carry the mark.
        traits.transactional &= message.reconsume_times == 0;
        if traits.transactional {
            super::transactions::check_half(message, delay.is_some())?;
        }
        Ok(Checked { message, traits, delay, priority: traits.priority()? })
    }

    /// Makes the checks that need the ledger, creates the topic if need be, and picks the queue.
    fn admit(
        &self,
        locked: &mut Locked,
        batch: &[Checked],
        options: &SendOptions,
        now: Timestamp,
    ) -> Result<Target> {
        if !locked.log.has_room() {
            return Err(Error::Busy);
        }
        let (first, name) = (&batch[0], batch[0].message.topic);
        self.0.faults.before_storing(name)?;
        if first.traits.transactional {
            locked.state.check_room_for_transaction()?;
        }
        let id = match (locked.state.topic_ids.get(name), name.starts_with(name::RETRY_PREFIX)) {
            (Some(&id), _) => id,
            (None, true) => self.provide_topic(locked, name, 1)?,
            (None, false) => self.auto_create(locked, name, options.new_topic)?,
        };
        let config = &locked.state.topics[&id].config;
        if !config.permission.allows(Permission::WRITE) || config.write_queues == 0 {
            return Err(Error::Forbidden(format!("the topic {name:?} is not writable")));
        }
        let is_unfit = |it: &Checked| {
            it.traits.keys.is_none_or(|keys| keys.trim().is_empty())
                || it.traits.lite_topic.is_some()
        };
        if config.is_compacted() && batch.iter().any(is_unfit) {
            return Err(Error::IllegalMessage(format!(
                "the topic {name:?} is compacted: a message needs a key, and no lite topic"
            )));
        }
        let lite_topics = batch.iter().filter_map(|checked| checked.traits.lite_topic);
        if lite_topics.clone().next().is_some() {
            self.check_lite_quota(locked, id, lite_topics)?;
        }

        let topic = locked.state.topic_mut(id);
        let queues = topic.config.write_queues;
        let (group, is_held_back) =
            (first.traits.message_group, first.delay.is_some() || first.traits.transactional);
        let mapped = static_topics::queue_for_send(topic, options.queue_id, group, is_held_back)?;
        let priority = first.priority.filter(|_| ranks_messages(topic) && mapped.is_none());
        let queue_id = match (priority, mapped.or(options.queue_id), group) {
            (Some(priority), ..) => priority.min(queues - 1),
            (_, Some(chosen), _) => chosen,
            (_, _, Some(group)) => sharding::queue_for_key(group, queues.into()) as u32,
            _ => {
                let turn = topic.turn % queues;
                topic.turn = turn + 1;
                turn
            }
        };
        topic.queue(queue_id, queues.max(topic.config.read_queues))?;
        if priority.is_some() && !topic.prioritized {
            let Topic { queues, lite_made, .. } = *topic;
            locked.change(Change::TopicPast { id, queues, lite_made, prioritized: true });
        }
        Ok(Target::new(id, queue_id, now))
    }

    fn check_lite_quota<'a>(
        &self,
        locked: &Locked,
        topic: TopicId,
        names: impl Iterator<Item = &'a str>,
    ) -> Result<()> {
        let (known, limit) = (&locked.state.topics[&topic].lite, self.settings().max_lite_topics);
        let new: foldhash::HashSet<_> = names.filter(|name| !known.contains_key(*name)).collect();
        match !new.is_empty() && locked.state.lite_topics + new.len() > limit {
            true => Err(Error::LiteTopicQuota(limit)),
            false => Ok(()),
        }
    }

    fn accept<'a>(
        &self,
        locked: &mut Locked,
        target: Target,
        checked: &Checked<'a, '_>,
    ) -> Sent<'a> {
        let Checked { message, traits, delay, .. } = *checked;
        let mut properties = mem::take(&mut locked.state.scratch);
        match traits.was_delivered {
            true => properties = message.properties.without(OF_A_DELIVERY),
            false => properties.reset_to(message.properties),
        }
        let unique_id = traits.unique_id.map(Cow::Borrowed).unwrap_or_else(|| {
            let id = self.0.unique_ids.next();
            properties.push_str(property::UNIQUE_ID, &id);
            Cow::Owned(id)
        });
        let settings = self.settings();
        if traits.cluster != Some(&settings.cluster_name) {
            properties.push_str(property::CLUSTER, &settings.cluster_name);
        }
        let sys_flag = message.sys_flag & !sys_flag::TRANSACTION_MASK;
        let message = Message { properties: properties.view(), sys_flag, ..*message };
        let mut traits = traits;
        traits.unique_id = Some(&unique_id);

        let queue_offset = locked.log.next_offset(target.topic.queue(target.queue_id));
        let position = match delay {
            Some(delay) => self.set_timer(locked, target, &message, delay.due),
            None if traits.transactional => self.prepare(locked, target, &message),
            None => self.publish(locked, target, &message, &traits).position,
        };
        locked.state.topic_mut(target.topic).tally.receive(checked.kind(), message.record_size());
        let recall_handle = delay.filter(|delay| delay.recallable).map(|Delay { due, .. }| {
            let (topic, broker_name) = (message.topic.to_owned(), settings.broker_name.clone());
            Box::new(RecallHandle { topic, broker_name, due, unique_id: unique_id.to_string() })
        });
        locked.state.scratch = properties;
        let queue_id = target.queue_id;
        let sent = Sent {
            queue_id,
            queue_offset,
            position,
            unique_id,
            recall_handle,
            created_topic: false,
        };
        static_topics::as_logical(&locked.state.topics[&target.topic].config, sent)
    }
}

/// Whether a priority picks the queue. In other topics it would only unbalance them.
fn ranks_messages(topic: &Topic) -> bool {
    matches!(topic.config.message_type(), MessageType::Priority | MessageType::Mixed)
}
