//! Popping: the broker keeps the group's place, and leases each message to one consumer.
//!
//! A pop goes in rounds of three steps: [`plan`] under the lock, [`fetch`] the candidates without it,
//! and [`grant`] under the lock again. Only the last changes what a consumer can see, and it checks
//! that no other pop came first; so pops need no lock of their own, and may be dropped at any time.

mod fetch;
mod grant;
mod judge;
mod lost;
mod plan;

use std::sync::LazyLock;
use std::time::Duration;

use rocketmq_common::filter::Filter;
use rocketmq_common::{Message, Receipt, Record, Records, Timestamp};
use tokio::time::{Instant, sleep_until};

use self::plan::{Plan, Purpose};
use super::budget::Budget;
use super::pull::MAX_WAIT;
use super::receipts::incarnation;
use crate::Broker;
use crate::error::{Error, Result};
use crate::ledger::waiters::Seat;

/// Even a pop that does not wait gets this long to get past what its group does not want.
const SEARCH_TIME: Duration = Duration::from_secs(1);
const MAX_MESSAGES: usize = 32;
const MAX_WAITING: usize = 4096;
const MAX_INVISIBLE: Duration = Duration::from_hours(24 * 400);

/// Which queues a pop takes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PopFrom<'a> {
    /// All those of the topic.
    AllQueues,
    /// One of them.
    Queue(u32),
    /// The lite topics to which the client with this id has subscribed, each in order.
    LiteTopicsOf(&'a str),
}

/// Where a group starts in a queue that it has never consumed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// At the oldest message.
    First,
    /// At the newest, unless the queue is young.
    Last,
}

/// A request for messages to work on.
#[derive(Clone, Copy, Debug)]
pub struct Pop<'a> {
    /// The consumer's group.
    pub group: &'a str,
    /// The topic.
    pub topic: &'a str,
    /// Which of its queues.
    pub from: PopFrom<'a>,
    /// The most messages wanted: 1 to 32.
    pub max_messages: usize,
    /// How long the rest of the group is kept from them.
    pub invisible: Duration,
    /// How long to wait if there are none.
    pub wait: Duration,
    /// Where a new group starts.
    pub start: Start,
    /// Which messages are wanted.
    pub filter: &'a Filter,
    /// Take nothing from a queue while its last batch is out. A group flagged orderly always does.
    pub ordered: bool,
    /// Names an ordered pop, so that repeating it after a lost reply gets the same batch.
    pub attempt_id: Option<&'a str>,
}

impl<'a> Pop<'a> {
    /// Up to 32 messages of any kind from any queue, oldest first, for 30 seconds, without waiting.
    pub fn new(group: &'a str, topic: &'a str) -> Self {
        static EVERYTHING: LazyLock<Filter> = LazyLock::new(Filter::default);
        Self {
            group,
            topic,
            from: PopFrom::AllQueues,
            max_messages: MAX_MESSAGES,
            invisible: Duration::from_secs(30),
            wait: Duration::ZERO,
            start: Start::First,
            filter: &EVERYTHING,
            ordered: false,
            attempt_id: None,
        }
    }
}

/// One popped message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delivery {
    /// Its queue; 0 for a lite topic.
    pub queue_id: u32,
    /// Its offset in that queue or lite topic.
    pub offset: u64,
    /// The first offset that this pop took from there.
    pub start_offset: u64,
    /// How often it has been popped before. Its record's reconsume times include this.
    pub retries: u32,
}

/// The answer to a [`Pop`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Popped {
    /// The [records](Records), end to end: queue by queue, and by offset within each.
    pub records: Vec<u8>,
    /// One for each record.
    pub deliveries: Vec<Delivery>,
    /// For the receipts: when the leases began.
    pub pop_time: Timestamp,
    /// For the receipts: how long they last.
    pub invisible: Duration,
    /// For the receipts: the topic's incarnation.
    pub revive_queue: i32,
    /// How many messages the group has yet to reach in the queues that were looked at.
    pub remaining: u64,
}

impl Popped {
    /// Each message with its receipt.
    pub fn messages(&self, broker_name: &str) -> impl Iterator<Item = (Record<'_>, Receipt)> {
        Records(&self.records).flatten().zip(self.receipts(broker_name))
    }

    /// The receipt of each message.
    pub fn receipts(&self, broker_name: &str) -> impl Iterator<Item = Receipt> {
        self.deliveries.iter().map(move |delivery| Receipt {
            start_offset: delivery.start_offset,
            pop_time: self.pop_time,
            invisible: self.invisible,
            revive_queue: self.revive_queue,
            retry: 0,
            broker_name: broker_name.to_owned(),
            queue_id: delivery.queue_id,
            offset: delivery.offset,
        })
    }
}

/// A pop from its first round to its last.
struct Poll {
    began: Instant,
    wait: Duration,
    seat: Option<Seat>,
}

impl Poll {
    fn of(pop: &Pop) -> Self {
        Self { began: Instant::now(), wait: pop.wait.min(MAX_WAIT), seat: None }
    }
}

/// However a pop ends, the next in line looks for what it left, and for its leases' deadlines.
impl Drop for Poll {
    fn drop(&mut self) {
        self.seat.take().into_iter().for_each(Seat::hand_over);
    }
}

impl Broker {
    /// Leases messages, and waits for some if there are none. The answer is not held back until the
    /// leases are stored: their receipts are good even if a crash loses them.
    pub async fn pop(&self, pop: &Pop<'_>) -> Result<Popped> {
        if !(1..=MAX_MESSAGES).contains(&pop.max_messages) {
            let asked = pop.max_messages;
            return Err(Error::Invalid(format!(
                "a pop takes 1 to {MAX_MESSAGES} messages, not {asked}"
            )));
        }
        check_invisible(pop.invisible)?;
        let mut poll = Poll::of(pop);
        loop {
            let mut plan = self.plan(pop, Purpose::Take, &mut poll.seat)?;
            let mut popped = Popped {
                pop_time: self.now(),
                invisible: pop.invisible,
                revive_queue: incarnation(plan.topic),
                remaining: plan.remaining,
                ..Popped::default()
            };
            if !plan.sources.is_empty() {
                let trace = self.trace_delivery();
                self.progress().wait(plan.tracks_mark).await?;
                plan.again |= match self.fetch(pop, &plan).await? {
                    Some(batches) => self.grant(pop, &plan, &batches, &mut popped)?,
                    None => true,
                };
                trace.into_iter().for_each(|trace| trace.finish(pop.group, &popped.records));
            }
            if !popped.deliveries.is_empty() || !self.pause(&plan, &mut poll).await? {
                return Ok(popped);
            }
        }
    }

    /// The records that a pop would look at first, and how many more there are. Nothing changes.
    pub async fn peek(&self, pop: &Pop<'_>) -> Result<(Vec<u8>, u64)> {
        let pop = &Pop { max_messages: pop.max_messages.clamp(1, MAX_MESSAGES), ..*pop };
        loop {
            let plan = self.plan(pop, Purpose::Look, &mut None)?;
            let Some(batches) = self.fetch(pop, &plan).await? else { continue };
            let (mut records, mut room) = (Vec::new(), Budget::of(pop.max_messages));
            for bytes in batches.iter().flat_map(|batch| batch.records.iter()) {
                if !room.is_spent() && pop.filter.matches(Record::parse(bytes)?.properties()) {
                    records.extend_from_slice(bytes);
                    room.spend(bytes.len());
                }
            }
            let count = pop.max_messages - room.messages;
            return Ok((records, plan.remaining.saturating_sub(count as u64)));
        }
    }

    /// Waits until a pop would have something to look at, and says whether it would.
    pub async fn has_messages(&self, pop: &Pop<'_>) -> Result<bool> {
        let mut poll = Poll::of(pop);
        loop {
            let plan =
                self.plan(&Pop { max_messages: 1, ..*pop }, Purpose::Look, &mut poll.seat)?;
            if !plan.sources.is_empty() || !self.pause(&plan, &mut poll).await? {
                return Ok(!plan.sources.is_empty());
            }
        }
    }

    /// How many pops of `group` wait on this queue, or on the whole topic.
    pub fn waiting_pops(&self, group: &str, topic: &str, queue_id: Option<u32>) -> Result<usize> {
        let mut locked = self.lock();
        let (group, topic) = self.admit_consumer(&mut locked, group, topic)?;
        let topic = &locked.state.topics[&topic];
        queue_id.map(|number| topic.queue(number, topic.config.read_queues)).transpose()?;
        Ok(topic.waiters.pops(queue_id, group))
    }

    /// Waits for a reason to try again, and says whether one came before the poll's time was up.
    async fn pause(&self, plan: &Plan, poll: &mut Poll) -> Result<bool> {
        if let Some(mark) = plan.unstored {
            self.progress().wait(mark).await?;
        }
        if plan.again || plan.unstored.is_some() {
            tokio::task::yield_now().await;
            return Ok(poll.began.elapsed() < poll.wait.max(SEARCH_TIME));
        }
        let Some(seat) = poll.seat.as_mut().filter(|_| !poll.wait.is_zero()) else {
            return Ok(false);
        };
        if seat.crowd() > MAX_WAITING {
            return Err(Error::TooManyWaiting);
        }
        tokio::select! {
            biased;
            () = sleep_until(poll.began + poll.wait) => Ok(false),
            () = seat.woken() => Ok(true),
            () = self.clock().sleep_until(plan.wake_at) => Ok(true),
        }
    }
}

/// The message of `record`, after it has failed `retries` more times.
pub(super) fn retried<'a>(record: &Record<'a>, retries: u32) -> Message<'a> {
    let message = *record.message();
    Message { reconsume_times: message.reconsume_times.saturating_add(retries), ..message }
}

pub(super) fn check_invisible(invisible: Duration) -> Result<()> {
    match invisible <= MAX_INVISIBLE {
        true => Ok(()),
        false => Err(Error::Invalid("the invisible time is longer than 400 days".into())),
    }
}
