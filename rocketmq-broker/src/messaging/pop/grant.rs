//! The last step of a pop: having each message [judged](super::judge), and recording the outcome.

use rocketmq_common::{Record, Records, Timestamp};
use rocketmq_store::QueueId;

use super::fetch::Batch;
use super::judge::{Judge, Outcome};
use super::plan::{Plan, next_offset};
use super::{Delivery, Pop, PopFrom, Popped, retried};
use crate::Broker;
use crate::error::Result;
use crate::ledger::topic::queue_number;
use crate::ledger::track::Reset;
use crate::ledger::{Change, GroupId, Locked};
use crate::messaging::budget::Budget;

impl Broker {
    /// Adds to `popped` what is the consumer's of `batches`. Says whether anything has moved, so
    /// that another round could get further.
    pub(super) fn grant(
        &self,
        pop: &Pop,
        plan: &Plan,
        batches: &[Batch],
        popped: &mut Popped,
    ) -> Result<bool> {
        let (mut locked, now, group) = (self.write()?, self.now(), plan.group);
        let Some(max_retries) = locked.state.groups.get(&group).map(|g| g.config.max_retries)
        else {
            return Ok(true);
        };
        let room = Budget::of(pop.max_messages);
        let mut judge = Judge { pop, plan, max_retries, now, room, pop_time: now };
        let (mut outcomes, mut overtaken) = (Vec::new(), false);
        for batch in batches {
            let queue = batch.source.queue;
            let Some(track) = locked.state.track(group, queue) else { return Ok(true) };
            let outcome = judge.decide(track, next_offset(&locked.log, queue, track), batch)?;
            overtaken |= outcome.overtaken;
            if outcome.next != track.next || outcome.leases.len() + outcome.ended.len() > 0 {
                outcomes.push((queue, outcome));
            }
        }
        if outcomes.is_empty() {
            return Ok(overtaken);
        }

        popped.pop_time = judge.pop_time;
        popped.records.reserve(room.bytes - judge.room.bytes);
        for (queue, outcome) in outcomes {
            let known = popped.deliveries.len();
            self.record(&mut locked, (group, queue), outcome, popped, now)?;
            if let Some(track) = locked.state.track_mut(group, queue).filter(|_| plan.ordered) {
                track.set_attempt(pop.attempt_id.filter(|_| popped.deliveries.len() > known));
            }
            // Those who wait must learn of the new deadlines, and of what was set aside for them.
            if !matches!(pop.from, PopFrom::LiteTopicsOf(_)) {
                locked.state.topic_mut(plan.topic).stir(group, queue, None, now);
            }
        }
        let subscription = locked.state.topic_mut(plan.topic).subscription(group);
        subscription.delivered.add(popped.deliveries.len(), popped.records.len());
        if popped.deliveries.iter().any(|delivery| delivery.retries > 0) {
            let all = Records(&popped.records).flatten().zip(&popped.deliveries);
            for (record, _) in all.filter(|(_, delivery)| delivery.retries > 0) {
                subscription.redelivered.add(1, record.as_bytes().len());
            }
        }
        Ok(true)
    }

    fn record(
        &self,
        locked: &mut Locked,
        (group, queue): (GroupId, QueueId),
        Outcome { next, leases, ended, .. }: Outcome,
        popped: &mut Popped,
        now: Timestamp,
    ) -> Result<()> {
        for (offset, dead) in ended {
            dead.map(|message| self.bury(locked, group, &message, now)).transpose()?;
            locked.change(Change::Settled { group, queue, offset });
        }
        let start_offset = leases.iter().find(|lease| lease.2.is_some()).map_or(0, |lease| lease.0);
        let leases = leases.into_iter().map(|(offset, mut lease, record)| {
            if let Some(record) = record {
                lease.delivered_at = lease.delivered_at.min(popped.pop_time);
                lease.due = popped.pop_time + popped.invisible;
                let (queue_id, retries) = (queue_number(queue), lease.deliveries - 1);
                popped.add(&record, Delivery { queue_id, offset, start_offset, retries });
            }
            (offset, lease)
        });
        locked.change(Change::Leased { group, queue, next, leases: leases.collect() });
        // A group that pops needs no telling of a reset, and commits must count again.
        if let Some(reset) = locked.state.track(group, queue).map(|t| t.reset).filter(|r| r.untold)
        {
            locked.change(Change::Reset { group, queue, reset: Reset { untold: false, ..reset } });
        }
        Ok(())
    }
}

impl Popped {
    fn add(&mut self, record: &Record, delivery: Delivery) {
        match delivery.retries {
            0 => self.records.extend_from_slice(record.as_bytes()),
            retries => retried(record, retries).encode(record.stamp(), &mut self.records),
        }
        self.remaining = self.remaining.saturating_sub((delivery.retries == 0).into());
        self.deliveries.push(delivery);
    }
}
