//! Popping: the broker keeps the group's place, and leases each message to one consumer.
//!
//! A pop goes in rounds of three steps: [`plan`] under the lock, read the candidates without it,
//! and [`grant`] under the lock again. Only the last changes what a consumer can see, and it checks
//! that no other pop came first; so pops need no lock of their own, and may be dropped at any time.

mod grant;
mod plan;

use std::sync::LazyLock;
use std::time::Duration;

use rocketmq_common::filter::Filter;
use rocketmq_common::{Receipt, Record, Records, Timestamp};
use rocketmq_store::{Fetched, Row};
use tokio::time::{Instant, sleep_until};

pub(super) use self::grant::retried;
use self::plan::{Plan, Purpose, Source};
use super::pull::{MAX_BYTES, MAX_WAIT, SCANNED_ROWS, within};
use crate::Broker;
use crate::error::{Error, Result};
use crate::ledger::waiters::Seat;

const MAX_MESSAGES: usize = 32;
const MAX_WAITING: usize = 4096;
pub(super) const MAX_INVISIBLE: Duration = Duration::from_hours(24 * 400);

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

/// What was read of one [`Source`].
struct Batch {
    source: Source,
    /// The source's held rows, and then fresh ones.
    rows: Vec<Row>,
    records: Fetched,
    /// Fresh offsets before this one that are not in `rows` are wanted by nobody.
    scanned_to: u64,
}

/// However a pop ends, the next in line looks for what it left, and for its leases' deadlines.
struct Baton(Option<Seat>);

impl Drop for Baton {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Seat::hand_over);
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
        let (deadline, mut baton) = (Instant::now() + pop.wait.min(MAX_WAIT), Baton(None));
        loop {
            let mut plan = self.plan(pop, Purpose::Take, &mut baton.0)?;
            let (popped, moved) = match self.fetch(pop, &mut plan).await {
                Err(Error::Store(rocketmq_store::Error::Expired(_))) => continue,
                batches => self.grant(pop, &plan, &batches?)?,
            };
            plan.again |= moved;
            if !popped.deliveries.is_empty()
                || !self.pause(pop, &plan, &mut baton.0, deadline).await?
            {
                return Ok(popped);
            }
        }
    }

    /// The records that a pop would look at first, and how many more there are. Nothing changes.
    pub async fn peek(&self, pop: &Pop<'_>) -> Result<(Vec<u8>, u64)> {
        let pop = &Pop { max_messages: pop.max_messages.clamp(1, MAX_MESSAGES), ..*pop };
        let mut plan = self.plan(pop, Purpose::Look, &mut None)?;
        let (mut records, mut count) = (Vec::new(), 0);
        for batch in self.fetch(pop, &mut plan).await? {
            for bytes in batch.records.iter() {
                if count < pop.max_messages
                    && pop.filter.matches(Record::parse(bytes)?.properties())
                {
                    records.extend_from_slice(bytes);
                    count += 1;
                }
            }
        }
        Ok((records, plan.remaining.saturating_sub(count as u64)))
    }

    /// Waits until a pop would have something to look at, and says whether it would.
    pub async fn has_messages(&self, pop: &Pop<'_>) -> Result<bool> {
        let (deadline, mut seat) = (Instant::now() + pop.wait.min(MAX_WAIT), None);
        loop {
            let plan = self.plan(&Pop { max_messages: 1, ..*pop }, Purpose::Look, &mut seat)?;
            if !plan.sources.is_empty() || !self.pause(pop, &plan, &mut seat, deadline).await? {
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

    /// Waits for a reason to try again, and says whether one came before `deadline`.
    async fn pause(
        &self,
        pop: &Pop<'_>,
        plan: &Plan,
        seat: &mut Option<Seat>,
        deadline: Instant,
    ) -> Result<bool> {
        if let Some(mark) = plan.unstored {
            self.progress().wait(mark).await?;
        }
        if plan.again || plan.unstored.is_some() {
            tokio::task::yield_now().await;
            // Even a pop that does not wait gets past what its group does not want, for a while.
            return Ok(Instant::now() < deadline + Duration::from_secs(1));
        }
        let Some(seat) = seat.as_mut().filter(|_| !pop.wait.is_zero()) else { return Ok(false) };
        if seat.crowd() > MAX_WAITING {
            return Err(Error::TooManyWaiting);
        }
        tokio::select! {
            biased;
            () = sleep_until(deadline) => Ok(false),
            () = seat.woken() => Ok(true),
            () = self.clock().sleep_until(plan.wake_at) => Ok(true),
        }
    }

    /// Reads candidates from the plan's sources, in their order, until there are enough.
    async fn fetch(&self, pop: &Pop<'_>, plan: &mut Plan) -> Result<Vec<Batch>> {
        let (mut batches, mut bytes) = (Vec::new(), MAX_BYTES);
        // Only reading tells what a condition, or a rival's filter, leaves for this pop.
        let is_sure = !pop.filter.is_sql() && plan.rivals.is_empty();
        let mut room = if is_sure { pop.max_messages } else { pop.max_messages * 4 };
        for source in std::mem::take(&mut plan.sources) {
            if room == 0 || bytes == 0 {
                plan.again |= is_sure;
                break;
            }
            let mut rows: Vec<_> = source.held.iter().copied().take(room).collect();
            // Messages that are left for rivals stay held, and must not crowd out fresh ones.
            let (held, mut scanned_to) = (if is_sure { 0 } else { rows.len() }, source.fresh.start);
            if !source.fresh.is_empty() && rows.len() < room + held {
                let limit = if pop.filter.is_all() {
                    room - rows.len().min(room - 1)
                } else {
                    SCANNED_ROWS
                };
                let fresh = self.reader().queue(source.queue, source.fresh.start, limit).await?;
                scanned_to += fresh.len() as u64;
                rows.extend(fresh.into_iter().filter(|row| plan.anyone_may_want(pop, row.tag)));
            }
            let free = if is_sure {
                bytes
            } else {
                bytes
                    + rows[..held]
                        .iter()
                        .map(|row| row.at.size as usize)
                        .sum::<usize>()
                        .min(MAX_BYTES)
            };
            let fitting = within(free, rows.iter().map(|row| row.at)).min(room + held);
            scanned_to =
                rows.get(fitting).map_or(scanned_to, |left| left.order.max(source.fresh.start));
            rows.truncate(fitting);
            room -= rows.len().saturating_sub(held);
            bytes =
                bytes.saturating_sub(rows.iter().skip(held).map(|row| row.at.size as usize).sum());
            let records = self.reader().records(rows.iter().map(|row| row.at).collect()).await?;
            batches.push(Batch { source, rows, records, scanned_to });
        }
        Ok(batches)
    }
}

pub(super) fn check_invisible(invisible: Duration) -> Result<()> {
    match invisible <= MAX_INVISIBLE {
        true => Ok(()),
        false => Err(Error::Invalid("the invisible time is longer than 400 days".into())),
    }
}
