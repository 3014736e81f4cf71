//! Messages that wait for their time, and recalling them.
//!
//! A pending timer is its message in the log, labelled with its due time. Firing it publishes a
//! copy and takes the timer in one atomic append, so it is published exactly once. A recall is a
//! timer too, due just before its target: neither takes memory while it waits.

use std::ops::ControlFlow;

use rocketmq_common::{Message, Permission, RecallHandle, Record, Stamp, Timestamp, property};
use rocketmq_store::{Key, Label, Timer};

use super::budget::Budget;
use super::publish::{Keyed, Target};
use crate::error::{Error, Result};
use crate::ledger::topic::TopicId;
use crate::ledger::{Change, Locked};
use crate::{Broker, Pending};

/// One step handles at most this many timers, so that sends are never held up for long.
const STEP_TIMERS: usize = 512;

/// Timers are ordered by twice their due time, plus one unless they are recalls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Recall,
    Message,
}

fn order(due: Timestamp, kind: Kind) -> u64 {
    due.0.saturating_mul(2) | kind as u64
}

pub(super) fn from_order(order: u64) -> (Timestamp, Kind) {
    (Timestamp(order / 2), if order.is_multiple_of(2) { Kind::Recall } else { Kind::Message })
}

/// No pending timer is due before this.
pub(super) fn next_due(locked: &Locked) -> Timestamp {
    locked.log.earliest_timer().map_or(Timestamp::NEVER, |order| from_order(order).0)
}

/// Withdraws the timers of `topic` that have this unique id and time.
pub(super) fn set_recall(locked: &mut Locked, topic: TopicId, due: Timestamp, unique_id: &str) {
    let label = Label::timer(order(due, Kind::Recall), topic.0);
    locked.log.append(&[label], |_, out| out.extend(unique_id.as_bytes()));
}

impl Broker {
    /// Withdraws a timer message that is not yet due.
    pub async fn recall(&self, handle: &RecallHandle) -> Result<Pending<()>> {
        let RecallHandle { topic: name, broker_name, due, unique_id } = handle;
        let refuse = |why: &str| Err(Error::IllegalOperation(format!("cannot recall: {why}")));
        {
            let settings = self.settings();
            if !settings.recall {
                return Err(Error::Forbidden("recall is turned off (recallMessageEnable)".into()));
            }
            if !settings.permission.allows(Permission::WRITE) {
                return Err(Error::Forbidden("this broker is not writable".into()));
            }
            if *broker_name != settings.broker_name {
                return refuse("the handle is for another broker");
            }
        }
        let topic = self.lock().state.topic_id(name)?;
        let found = self.find_timer(topic, handle).await?;
        // The clock may have been set back since the timer fired.
        let is_copy = |copy: &Record| copy.stamp().stored_at >= *due && copy.id() == *unique_id;
        let copy = self.find_record(Keyed::Message.key(topic, unique_id), *due, is_copy).await?;

        let mut locked = self.write()?;
        // The clock is read under the lock, as it is for firing, so one of the two comes first.
        if copy.is_some() || *due <= self.now() {
            return refuse("the message is already due");
        }
        let Some(due) = found else { return refuse("no timer message matches the handle") };
        set_recall(&mut locked, topic, due, unique_id);
        Ok(self.pending(locked, ()))
    }

    /// When the timer of `handle` is due, if the log has it. Retention may be carrying it forward,
    /// and its copy is found only once that is stored.
    async fn find_timer(&self, topic: TopicId, handle: &RecallHandle) -> Result<Option<Timestamp>> {
        let RecallHandle { due, unique_id, .. } = handle;
        let key = Keyed::Timer.key(topic, unique_id);
        let is_target = |timer: &Record| {
            // For an imported timer, Apache's handle names the first millisecond after its slot.
            let slot = timer.properties().get(property::TIMER_SLOT).and_then(|at| at.parse().ok());
            let is_named = timer.queue_offset() == due.0 || slot == Some(due.0.wrapping_sub(1));
            is_named && timer.id() == *unique_id
        };
        loop {
            let (mark, carried) = {
                let locked = self.lock();
                (locked.log.mark(), locked.state.timers_carried)
            };
            self.progress().wait(mark).await?;
            let found = self.find_record(key, Timestamp(0), is_target).await?;
            if found.is_some() || self.lock().state.timers_carried == carried {
                return Ok(found.map(|timer| Timestamp(timer.queue_offset)));
            }
        }
    }

    /// The stamp of the newest record with this key, written at `since` or later, that passes `test`.
    pub(super) async fn find_record(
        &self,
        key: Key,
        since: Timestamp,
        test: impl Fn(&Record) -> bool,
    ) -> Result<Option<Stamp>> {
        let visit = |bytes: &[u8]| match Record::parse(bytes).ok().filter(&test) {
            Some(record) => ControlFlow::Break(*record.stamp()),
            None => ControlFlow::Continue(()),
        };
        Ok(self.reader().find(key, 0, since..Timestamp::NEVER, visit).await?)
    }

    /// Holds `message` back until `due`, and returns its position.
    pub(super) fn set_timer(
        &self,
        locked: &mut Locked,
        target: Target,
        message: &Message,
        due: Timestamp,
    ) -> u64 {
        // It has no offset yet, so that field keeps the due time, for a recall to check.
        let (queue_id, stored_at) = (target.queue_id, target.now);
        let stamp = Stamp { queue_id, queue_offset: due.0, stored_at, ..Stamp::default() };
        let labels = labels(target.topic, due, message.properties.get(property::UNIQUE_ID));
        let at = locked.log.append(&labels, |position, out| {
            message.encode(&Stamp { position, ..stamp }, out);
        });
        locked.state.timers.set += 1;
        locked.state.topic_mut(target.topic).tally.set_timer(due.since(target.now));
        if due < locked.state.timers_wake_at {
            locked.state.timers_wake_at = due;
            self.0.timer_alarm.notify_one();
        }
        at.position
    }

    /// Publishes some of the timers that are due, and says when to do so next.
    pub(crate) async fn fire_timers(&self) -> Result<Timestamp> {
        let now = {
            let locked = self.lock();

            if locked.log.is_short_of_room() {
                return Ok(self.now() + super::PERIOD_WHEN_FULL);
            }
            self.now()
        };
        self.step(order(now, Kind::Message), u64::MAX, |locked, timer, bytes| {
            self.fire(locked, timer, bytes, self.now().max(now))
        })
        .await?;
        let mut locked = self.lock();
        let next = next_due(&locked);
        locked.state.timers_wake_at = next;
        Ok(next)
    }

    /// Takes the timers of deleted topics out of the count of those that are pending.
    pub(super) async fn discount_stray_timers(&self) -> Result<()> {
        let deleted = self.lock().state.stray_timers;
        if deleted > 0 {
            self.store().recount_timers(&self.0.timer_turn).await?;
            let mut locked = self.write_relief()?;
            locked.change(Change::StrayTimers(locked.state.stray_timers - deleted));
        }
        Ok(())
    }

    /// Appends again the pending timers that lie before `cut`.
    pub(super) async fn carry_timers_forward(&self, cut: u64) -> Result<()> {
        let carry = |locked: &mut Locked, timer: &Timer, bytes: &[u8]| {
            let (topic, (due, kind)) = (TopicId(timer.row.tag), from_order(timer.row.order));
            let labels = match kind {
                _ if !locked.state.topics.contains_key(&topic) => return Ok(()),
                Kind::Recall => [Label::timer(timer.row.order, topic.0)].into_iter().collect(),
                Kind::Message => {
                    labels(topic, due, Record::parse(bytes)?.properties().get(property::UNIQUE_ID))
                }
            };
            locked.log.append(&labels, |_, out| out.extend(bytes));
            locked.state.timers_carried += 1;
            Ok(())
        };
        while self.step(u64::MAX, cut, &carry).await? {}
        Ok(())
    }

    /// Takes the first few timers up to the order `until` that lie before the position `before`,
    /// lets `act` deal with each in the same append, and says whether there were any.
    async fn step(
        &self,
        until: u64,
        before: u64,
        act: impl Fn(&mut Locked, &Timer, &[u8]) -> Result<()>,
    ) -> Result<bool> {
        let _turn = self.0.timer_turn.lock().await;
        let mut timers = self.reader().timers(until, before, STEP_TIMERS).await?;
        timers.truncate(Budget::of(STEP_TIMERS).pay_for(timers.iter().map(|timer| &timer.row)));
        let Some(&first) = timers.first() else { return Ok(false) };
        self.room().await;
        let records = match self.reader().records(timers.iter().map(|t| t.row.at).collect()).await {
            // One damaged timer must not hold up all that come after it.
            Err(rocketmq_store::Error::Damaged { .. }) => {
                timers.truncate(1);
                super::retention::unless_damaged(self.reader().records(vec![first.row.at]).await)?
            }
            records => Some(records?),
        };
        let mut locked = self.write_records()?;
        for (timer, bytes) in timers.iter().zip(records.iter().flat_map(|records| records.iter())) {
            if let Err(error) = act(&mut locked, timer, bytes) {
                tracing::error!(%error, position = timer.row.at.position, "a timer is unreadable");
            }
        }
        locked.take_timers(&timers);
        Ok(true)
    }

    fn fire(&self, locked: &mut Locked, timer: &Timer, bytes: &[u8], now: Timestamp) -> Result<()> {
        let (topic, (due, kind)) = (TopicId(timer.row.tag), from_order(timer.row.order));
        if !locked.state.topics.contains_key(&topic) {
            return Ok(());
        }
        if kind == Kind::Recall {
            let unique_id = String::from_utf8_lossy(bytes).into_owned();
            locked.change(Change::Recalled { due, topic, unique_id });
            return Ok(());
        }
        let record = Record::parse(bytes)?;
        // A recall meets every copy that a producer's retries have made of its message.
        let recalled = &locked.state.recalled;
        if recalled.last().is_some_and(|last| last.0 >= due)
            && recalled.contains(&(due, topic, record.id()))
        {
            return Ok(());
        }
        let properties = record.properties().without(&[property::DELAY_LEVEL]);
        let message = Message { properties: properties.view(), ..*record.message() };
        self.republish(locked, Target::new(topic, record.stamp().queue_id, now), &message);
        locked.state.timers.fired += 1;
        locked.state.topic_mut(topic).tally.timers.fired += 1;
        Ok(())
    }
}

fn labels(
    topic: TopicId,
    due: Timestamp,
    unique_id: Option<&str>,
) -> smallvec::SmallVec<[Label; 2]> {
    let key = unique_id.map(|id| Label::key(Keyed::Timer.key(topic, id)));
    [Label::timer(order(due, Kind::Message), topic.0)].into_iter().chain(key).collect()
}
