//! Which of the messages that were held back are still waiting, and until when.
//!
//! Apache's broker keeps them in two topics of its own, and appends a copy to the real topic when
//! the time has come. How far it had got is saved now and then, so after a kill a few come twice.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Buf;
use foldhash::HashSet;
use rocketmq_common::{DELAY_LEVELS, Record, Timestamp, property};

use super::files::{self, Files};
use super::queues::ConsumeQueue;
use super::{Identity, LEVEL_TOPIC};
use crate::messaging::import::error::Result;

/// Messages with a delay level. Each level is a queue, which is delivered in order.
#[derive(Debug)]
pub(in crate::messaging::import) struct Levels {
    directory: PathBuf,
    /// For each level, counted from 1, the first offset that has not been delivered.
    delivered: BTreeMap<u32, u64>,
    /// Each level's queue, and the delay that it was last seen to have.
    queues: BTreeMap<u32, (ConsumeQueue, Duration)>,
}

impl Levels {
    pub(super) fn new(consume_queues: &Path, delivered: BTreeMap<u32, u64>) -> Self {
        Self { directory: consume_queues.join(LEVEL_TOPIC), delivered, queues: BTreeMap::new() }
    }

    /// When `record` is due, unless it has been delivered.
    pub fn due(&mut self, record: &Record) -> Result<Option<Timestamp>> {
        let (number, stored_at) = (record.stamp().queue_id, record.stamp().stored_at);
        let delivered = self.delivered.get(&number.saturating_add(1));
        if delivered.is_some_and(|&next| record.queue_offset() < next) {
            return Ok(None);
        }
        let (queue, delay) = match self.queues.entry(number) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert((
                ConsumeQueue::open(self.directory.join(number.to_string()))?,
                DELAY_LEVELS[(number as usize).min(DELAY_LEVELS.len() - 1)],
            )),
        };
        // The broker's table of levels is in no file of the store, but the queue shows its effect.
        if let Some(Ok(due)) = queue.entry(record.queue_offset())?.map(|entry| entry.tag.try_into())
        {
            *delay = Timestamp(due).since(stored_at);
        }
        Ok(Some(stored_at + *delay))
    }
}

/// An entry of the timer log: where its message is, and what the wheel was to do with it.
#[derive(Clone, Copy, Debug, Default)]
struct Unit {
    position: u64,
    /// The timer was too long for the wheel, and was to be appended again at this time.
    rolls_at: Option<Timestamp>,
}

/// Timer messages.
#[derive(Debug)]
pub(in crate::messaging::import) struct Wheel {
    /// Every slot before this time has been dealt with.
    turned_to: Timestamp,
    /// The first offset of the timer topic that has not been put on the wheel.
    enqueued: u64,
    log: Files,
    log_position: u64,
    unit: Option<Unit>,
    /// Waiting timers that may have been appended again since the wheel was last saved.
    rolling: HashSet<Identity>,
}

impl Wheel {
    const UNIT: usize = 52;
    const ROLLS: u32 = 2;
    /// Far longer than a wheel takes to notice a timer, or to be saved.
    const PATIENCE: Duration = Duration::from_mins(10);

    pub(super) fn open(root: &Path) -> Result<Self> {
        let [turned_to, _, own, masters] = files::numbers(&root.join("config/timercheck"))?;
        let log = Files::list(&[root.join("timerlog")])?;
        let (turned_to, log_position) = (Timestamp(turned_to), log.positions().start);
        let (enqueued, rolling) = (own.min(masters), HashSet::default());
        Ok(Self { turned_to, enqueued, log, log_position, unit: None, rolling })
    }

    /// The start of the slot in which `record` is due, unless it has been delivered, or another
    /// copy of it counts. Records must come in the order of the log.
    pub fn slot(&mut self, record: &Record) -> Result<Option<Timestamp>> {
        let slot = record.properties().get(property::TIMER_SLOT).and_then(|slot| slot.parse().ok());
        let slot = slot.map_or(record.stamp().stored_at, Timestamp);
        if slot < self.turned_to && record.queue_offset() < self.enqueued {
            return Ok(None);
        }
        let rolls_at = self.unit_of(record.stamp().position)?.and_then(|unit| unit.rolls_at);
        let identity = Identity::of(record);
        if rolls_at.is_some_and(|at| at < self.turned_to) || self.rolling.contains(&identity) {
            return Ok(None);
        }
        if rolls_at.is_some_and(|at| at < self.turned_to + Self::PATIENCE) {
            self.rolling.insert(identity);
        }
        Ok(Some(slot))
    }

    /// Whether the wheel went on turning without `record`, as it does when timers are in RocksDB.
    pub fn has_ignored(&self, record: &Record) -> bool {
        record.queue_offset() >= self.enqueued
            && record.stamp().stored_at + Self::PATIENCE < self.turned_to
    }

    /// Units are in the order of their messages, so the two logs are read side by side.
    fn unit_of(&mut self, position: u64) -> Result<Option<Unit>> {
        while self.unit.is_none_or(|unit| unit.position < position) {
            let Some(end) = self.log.part(self.log_position).map(|part| part.positions.end) else {
                return Ok(None);
            };
            let mut bytes = [0; Self::UNIT];
            self.log.read(self.log_position, &mut bytes)?;
            let mut bytes = &bytes[..];
            let (size, _previous, kind) = (bytes.get_u32(), bytes.get_u64(), bytes.get_u32());
            if size as usize != Self::UNIT || !(1..8).contains(&kind) {
                self.log_position = end;
                continue;
            }
            let slot = Timestamp(bytes.get_u64().saturating_add_signed(bytes.get_i32().into()));
            let rolls_at = (kind & Self::ROLLS != 0).then_some(slot);
            self.unit = Some(Unit { position: bytes.get_u64(), rolls_at });
            self.log_position += Self::UNIT as u64;
        }
        Ok(self.unit.filter(|unit| unit.position == position))
    }
}
