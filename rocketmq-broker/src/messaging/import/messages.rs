//! What becomes of each record of Apache's commit log.
//!
//! | Its topic | Becomes |
//! |---|---|
//! | Any of the users' | A message at the same offset of the same queue |
//! | That of delay levels, or of timers | A timer or a recall, if it is still waiting |
//! | Those of half messages and verdicts | Word for [`Halves`] |
//! | That of pops and acks, or a timer for it | Word for [`Pops`] |

use std::time::Duration;

use foldhash::HashMap;
use rocketmq_common::{
    Message, Properties, PropertiesBuf, Record, Timestamp, name, property, sys_flag,
};
use rocketmq_store::QueueId;

use super::Summary;
use super::apache::{self, Config, Extent, Identity, Levels, Wheel};
use super::catalog::provide_queue;
use super::error::{Obstacles, Result};
use super::halves::Halves;
use super::pops::Pops;
use crate::ledger::Locked;
use crate::ledger::topic::TopicId;
use crate::messaging::publish::Target;
use crate::messaging::timers;
use crate::messaging::traits::{OF_A_DELIVERY, Traits};
use crate::{Broker, QueueRef};

const REAL_QUEUE: &str = "REAL_QID";
/// On a recall, the unique id of its target, perhaps after the topic and a plus sign.
const RECALLS: &str = "TIMER_DEL_UNIQKEY";
/// Apache's wheel fires a slot when it has ended, and none is longer than this.
const SLOT: Duration = Duration::from_secs(1);

pub(super) struct Copier<'a, 'o> {
    broker: &'a Broker,
    config: &'a Config,
    levels: &'a mut Levels,
    wheel: &'a mut Wheel,
    extent: Extent,
    /// Records before these belong to an earlier topic of the same name.
    first_positions: HashMap<QueueId, u64>,
    pub obstacles: Obstacles<'o>,
    pub summary: Summary,
    pub halves: Halves,
    pub pops: Pops,
}

/// A message that was held back in one of Apache's own topics, on its way to the real one.
pub(super) struct Held<'a> {
    record: Record<'a>,
    topic: &'a str,
    properties: PropertiesBuf,
    pub target: Target,
}

impl<'a> Held<'a> {
    /// None if the real topic is not imported, or cannot take the message.
    pub fn of(locked: &Locked, record: &Record<'a>, obstacles: &mut Obstacles) -> Option<Self> {
        let topic = record.properties().get(property::REAL_TOPIC)?;
        let queue_id = record.properties().get(REAL_QUEUE)?.parse().unwrap_or(0);
        let target =
            Target::new(*locked.state.topic_ids.get(topic)?, queue_id, record.stamp().stored_at);
        let properties = with_id(record, &[property::REAL_TOPIC, REAL_QUEUE]);
        let fits = fits(topic, &Traits::of(properties.view()), properties.view(), obstacles);
        fits.then_some(Self { record: *record, topic, properties, target })
    }

    pub fn message(&self) -> Message<'_> {
        Message { topic: self.topic, properties: self.properties.view(), ..*self.record.message() }
    }
}

impl<'a, 'o> Copier<'a, 'o> {
    pub fn new(
        broker: &'a Broker,
        config: &'a Config,
        levels: &'a mut Levels,
        wheel: &'a mut Wheel,
        extent: Extent,
        first_positions: HashMap<QueueId, u64>,
        obstacles: Obstacles<'o>,
    ) -> Self {
        let (summary, halves, pops) = Default::default();
        Self {
            broker,
            config,
            levels,
            wheel,
            extent,
            first_positions,
            obstacles,
            summary,
            halves,
            pops,
        }
    }

    pub fn take(&mut self, locked: &mut Locked, record: &Record) -> Result<()> {
        match record.topic() {
            apache::LEVEL_TOPIC => {
                self.levels.due(record)?.inspect(|&due| self.set_timer(locked, record, due));
            }
            apache::TIMER_TOPIC => self.take_timer(locked, record)?,
            apache::HALF_TOPIC => self.halves.open(record),
            apache::VERDICT_TOPIC => self.halves.decide(record),
            topic if topic.starts_with(apache::POP_LOG_PREFIX) => {
                self.pops.note_unless_handled(record, self.config)?;
            }
            topic => match record.message().sys_flag & sys_flag::TRANSACTION_MASK {
                sys_flag::TRANSACTION_PREPARED | sys_flag::TRANSACTION_ROLLBACK => {}
                state => {
                    if state != 0 || topic == name::DISCARDED_TRANSACTIONS_TOPIC {
                        self.halves.close(&Identity::of(record));
                    }
                    match self.publish(locked, record) {
                        Some(()) => self.summary.messages += 1,
                        None => self.summary.passed_over += u64::from(!apache::is_internal(topic)),
                    }
                }
            },
        }
        Ok(())
    }

    fn publish(&mut self, locked: &mut Locked, record: &Record) -> Option<()> {
        let (topic, stamp) = (record.topic(), record.stamp());
        let place = QueueRef { topic, queue_id: stamp.queue_id };
        let queue = self.reach(locked, record, place, stamp.queue_offset)?;
        let (mut message, mut traits) = (*record.message(), Traits::of(record.properties()));
        let rewritten;
        if traits.was_delivered || traits.unique_id.is_none() {
            rewritten = with_id(record, &[]);
            (message.properties, traits) = (rewritten.view(), Traits::of(rewritten.view()));
        }
        traits.lite_topic = traits.lite_topic.filter(|lite| {
            let topic = &name::lite_queue(topic, lite);
            let place = QueueRef { topic, queue_id: 0 };
            lite_offset(record, topic)
                .and_then(|at| self.reach(locked, record, place, at))
                .is_some()
        });
        fits(topic, &traits, message.properties, &mut self.obstacles).then(|| {
            let target = Target::new(TopicId::of(queue), stamp.queue_id, stamp.stored_at);
            self.broker.publish(locked, target, &message, &traits);
        })
    }

    /// The queue, made to go on at `offset`, if `record` belongs in it.
    fn reach(
        &mut self,
        locked: &mut Locked,
        record: &Record,
        place: QueueRef,
        offset: u64,
    ) -> Option<QueueId> {
        let position = record.stamp().position;
        let known = locked.state.queue(place).ok();
        let queue = match known.and_then(|queue| Some((queue, self.first_positions.get(&queue)?))) {
            Some((queue, &first)) => (position >= first).then_some(queue)?,
            None if self.extent.may_have_missed(record) => {
                let queue = provide_queue(locked, place, self.broker.now())?;
                locked.log.start_queue_at(queue, offset.min(apache::FARTHEST));
                self.first_positions.insert(queue, position);
                queue
            }
            None => return None,
        };
        let next = locked.log.next_offset(queue);
        if offset != next {
            let QueueRef { topic, queue_id } = place;
            let why = format!(
                "at position {position}, queue {queue_id} of {topic} has offset {offset} for {next}"
            );
            self.obstacles.meet(record.topic(), why);
        }
        (offset == next).then_some(queue)
    }

    fn take_timer(&mut self, locked: &mut Locked, record: &Record) -> Result<()> {
        if self.wheel.has_ignored(record) {
            self.obstacles.meet(apache::MESSAGE_DATABASE, "which timers have fired, in RocksDB");
        }
        let Some(slot) = self.wheel.slot(record)? else { return Ok(()) };
        let topic = record.properties().get(property::REAL_TOPIC).unwrap_or_default();
        match record.properties().get(RECALLS) {
            _ if topic.starts_with(apache::POP_LOG_PREFIX) => self.pops.note(record)?,
            Some(key) => {
                let id = key.strip_prefix(topic).and_then(|rest| rest.strip_prefix('+'));
                if let Ok(topic) = locked.state.topic_id(topic) {
                    timers::set_recall(locked, topic, slot + SLOT, id.unwrap_or(key));
                }
            }
            None => self.set_timer(locked, record, slot + SLOT),
        }
        Ok(())
    }

    fn set_timer(&mut self, locked: &mut Locked, record: &Record, due: Timestamp) {
        match Held::of(locked, record, &mut self.obstacles) {
            Some(held) => {
                self.broker.set_timer(locked, held.target, &held.message(), due);
                self.summary.timers += 1;
            }
            None => self.summary.passed_over += 1,
        }
    }
}

/// The properties without `stale` ones. A message that has no unique id has been known by its
/// position, which is about to change, so that name becomes its id.
fn with_id(record: &Record, stale: &[&str]) -> PropertiesBuf {
    let mut properties = record.properties().without(&[stale, OF_A_DELIVERY].concat());
    if properties.view().get(property::UNIQUE_ID).is_none() {
        properties.push(property::UNIQUE_ID, record.offset_id());
    }
    properties
}

/// Whether there is room for what retries and dead letters add.
fn fits(topic: &str, traits: &Traits, properties: Properties, obstacles: &mut Obstacles) -> bool {
    let checked = traits.check(properties);
    checked.inspect_err(|error| obstacles.meet(topic, format!("in a message, {error}"))).is_ok()
}

/// The offset of `record` in the light queue of this name.
fn lite_offset(record: &Record, queue: &str) -> Option<u64> {
    let list = |name| record.properties().get(name).map(|list| list.split(','));
    let mut places = list(property::LITE_QUEUE)?.zip(list(property::LITE_OFFSET)?);
    places.find(|(name, _)| *name == queue)?.1.parse().ok()
}
