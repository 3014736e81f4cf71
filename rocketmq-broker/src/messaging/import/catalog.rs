//! Topics, their queues, groups and offsets.

use foldhash::HashMap;
use rocketmq_common::{Attributes, GroupConfig, MessageType, Permission, Timestamp, name};
use rocketmq_store::QueueId;

use super::apache::{self, Bounds, Config, Mode, Source};
use super::error::{Obstacles, Result};
use crate::ledger::topic::{LiteTopic, MAX_QUEUES, Terms, Topic};
use crate::ledger::{Change, Locked};
use crate::messaging::attributes::{self, Values};
use crate::messaging::groups::store_group;
use crate::{Broker, QueueRef};

/// What the names of light queues start with. Lite topics are the only ones that we have.
const LIGHT_QUEUES: &str = "%LMQ%";
/// The longest name that a record's copies and a client's parser have room for.
const LONGEST_TOPIC: usize = 255;

/// Takes out of `source` the topics, groups and attributes that are not to be imported.
pub(super) fn choose(source: &mut Source, obstacles: &mut Obstacles) {
    let Source { config: Config { topics, groups, .. }, queues, .. } = source;
    for (name, queues) in queues.iter().filter(|(name, _)| !apache::is_internal(name)) {
        let holds_messages = queues.values().any(|queue| queue.first_position.is_some());
        if !holds_messages || name::split_lite_queue(name).is_some() {
            continue;
        } else if name.starts_with(LIGHT_QUEUES) {
            obstacles.meet(LIGHT_QUEUES, "light message queues that are not lite topics");
        } else if !topics.contains_key(name) {
            obstacles.meet(name, "a topic that has messages and is not in config/topics.json");
        }
    }
    topics.retain(|name, topic| {
        topic.name.clone_from(name);
        let attribute = |name| topic.attributes.get(name).map(String::as_str);
        let mut queues = queues.get(name).into_iter().flatten();
        let most = queues.clone().map(|(number, _)| number.saturating_add(1)).max().unwrap_or(0);
        if apache::is_internal(name) {
            return false;
        } else if obstacles.is_left(name) {
            obstacles.meet(name, "a topic");
            return false;
        } else if attribute("queue.type") == Some("BatchCQ") {
            obstacles.meet(name, "a topic of batch queues");
        } else if attribute("cleanup.policy") == Some("COMPACTION")
            && queues.any(|(_, queue)| queue.first_offset > 0)
        {
            obstacles.meet(name, "a compacted topic whose oldest values are not in the commit log");
        } else if most.max(topic.read_queues).max(topic.write_queues) > MAX_QUEUES {
            obstacles.meet(name, format!("a topic of more than {MAX_QUEUES} queues"));
        } else if let Some(Err(why)) =
            topic.mapping.as_ref().map(|it| it.check(topic.read_queues.max(topic.write_queues)))
        {
            obstacles.meet(name, format!("a static topic whose mapping is not sound: {why}"));
        } else if name.len() > LONGEST_TOPIC {
            obstacles.meet(name, format!("a name of more than {LONGEST_TOPIC} bytes"));
        } else {
            keep_known(attributes::OF_TOPICS, name, &mut topic.attributes, obstacles);
        }
        true
    });
    groups.retain(|name, group| {
        group.name.clone_from(name);
        keep_known(attributes::OF_GROUPS, name, &mut group.attributes, obstacles);
        name::check_group(name).inspect_err(|error| obstacles.meet(name, error)).is_ok()
    });
}

fn keep_known(known: &[(&str, Values)], of: &str, all: &mut Attributes, obstacles: &mut Obstacles) {
    all.retain(|name, value| {
        let alone = [(name.clone(), value.clone())].into();
        let checked = attributes::update(known, Attributes::new(), alone);
        checked.inspect_err(|error| obstacles.meet(name, format!("of {of}: {error}"))).is_ok()
    });
}

/// Makes the topics and groups, and has each queue start at its first offset. Returns the position
/// of each queue's first message in Apache's log.
pub(super) async fn create(broker: &Broker, source: &Source) -> Result<HashMap<QueueId, u64>> {
    let Source { config, queues, .. } = source;
    for topic in config.topics.values() {
        broker.room().await;
        let locked = &mut broker.write()?;
        let id = broker.store_topic(locked, topic.clone())?;
        let Topic { queues, lite_made, .. } = *locked.state.topic_mut(id);
        if topic.message_type() == MessageType::Priority {
            locked.change(Change::TopicPast { id, queues, lite_made, prioritized: true });
        }
    }
    let mut first_positions = HashMap::default();
    for (topic, queues) in queues {
        broker.room().await;
        let locked = &mut broker.write()?;
        for (&queue_id, &Bounds { first_offset, first_position, .. }) in queues {
            let Some(queue) = provide_queue(locked, QueueRef { topic, queue_id }, broker.now())
            else {
                continue;
            };
            locked.log.start_queue_at(queue, first_offset);
            first_positions.extend(first_position.map(|position| (queue, position)));
        }
    }

    let locked = &mut broker.write()?;
    for group in config.groups.values() {
        store_group(locked, group.clone())?;
    }
    for (topic, modes) in &config.modes {
        for (group, mode) in modes {
            let (pop, pop_share) = (mode.mode == Mode::Pop, mode.pop_share_queue_num);
            set_terms(locked, group, topic, |terms| Terms { pop, pop_share, ..terms });
        }
    }
    for (group, topics) in &config.forbidden {
        for (topic, bits) in topics {
            let barred = bits & u32::from(Permission::READ.0) != 0;
            set_terms(locked, group, topic, |terms| Terms { barred, ..terms });
        }
    }
    Ok(first_positions)
}

fn set_terms(locked: &mut Locked, group: &str, topic: &str, edit: impl FnOnce(Terms) -> Terms) {
    if let (Ok(group), Ok(topic)) = (locked.state.group_id(group), locked.state.topic_id(topic)) {
        let terms = edit(locked.state.topic_mut(topic).subscription(group).terms);
        locked.change(Change::Terms { group, topic, terms: terms.into() });
    }
}

/// The queue, if its topic is imported. That may once have had more queues than it has now.
pub(super) fn provide_queue(
    locked: &mut Locked,
    queue: QueueRef,
    now: Timestamp,
) -> Option<QueueId> {
    let (name, lite) = queue.split();
    let topic = locked.state.topics.get(locked.state.topic_ids.get(name)?)?;
    let Topic { id, queues, lite_made, prioritized, .. } = *topic;
    match lite {
        Some(name) => topic.lite.get(name).map(|lite| lite.queue).or_else(|| {
            let lite =
                LiteTopic { queue: locked.state.topic_mut(id).next_lite_queue(), written_at: now };
            locked.change(Change::LiteTopic { name: name.into(), lite });
            Some(lite.queue)
        }),
        None if queue.queue_id >= MAX_QUEUES => None,
        None => {
            if queue.queue_id >= queues {
                let queues = queue.queue_id + 1;
                locked.change(Change::TopicPast { id, queues, lite_made, prioritized });
            }
            Some(id.queue(queue.queue_id))
        }
    }
}

/// Gives the groups their offsets, once the queues have their messages.
pub(super) async fn commit_offsets(broker: &Broker, config: &Config) -> Result<()> {
    for (key, offsets) in &config.offsets {
        broker.room().await;
        let locked = &mut broker.write()?;
        // The names under which broadcasting consumers' offsets are kept are not valid.
        let is_valid = |(_, group): &(&str, &str)| name::check_group(group).is_ok();
        let Some((topic, group)) = key.split_once('@').filter(is_valid) else { continue };
        for (&queue_id, &offset) in offsets {
            let queue = locked.state.queue(QueueRef { topic, queue_id });
            let (Ok(queue), Ok(offset)) = (queue, u64::try_from(offset)) else { continue };
            let group = locked.state.group_id(group).or_else(|_| {
                let config = GroupConfig::new(group);
                let id = store_group(locked, config.clone())?;
                locked.change(Change::Group { id, config: config.into(), retired: true });
                Ok::<_, crate::Error>(id)
            })?;
            // A crash can take messages that had been consumed. Their successors must not be skipped.
            let offset = offset.min(locked.log.next_offset(queue));
            locked.change(Change::Committed { group, queue, offset });
        }
    }
    Ok(())
}
