//! The last step of a pop: deciding what becomes of each message that was read.
//!
//! | The message | Becomes |
//! |---|---|
//! | Is wanted by this consumer, and its message group is free | Leased and delivered |
//! | Is wanted, but an earlier one of its message group is out | Set aside until that one ends |
//! | Is wanted only by another live member | Set aside for that member |
//! | Is wanted by nobody | Passed over |
//! | Has had all its retries | A dead letter |

use std::num::NonZeroU64;
use std::time::Duration;

use rocketmq_common::{Message, Record, Timestamp};
use rocketmq_store::Row;

use super::plan::{Plan, next_offset};
use super::{Batch, Delivery, Pop, PopFrom, Popped};
use crate::Broker;
use crate::error::Result;
use crate::ledger::Change;
use crate::ledger::topic::queue_number;
use crate::ledger::track::{Early, Lease, Track};
use crate::messaging::ack;

/// What is to happen in one queue.
#[derive(Default)]
struct Outcome<'a> {
    next: u64,
    /// By offset. Those with a record are delivered, and get their times last.
    leases: Vec<(u64, Lease, Option<Record<'a>>)>,
    /// Leases that end. Those with a message become dead letters.
    ended: Vec<(u64, Option<Message<'a>>)>,
    /// Another pop came first.
    overtaken: bool,
}

/// What deciding needs to know, and what it has used up so far.
struct Judge<'a> {
    pop: &'a Pop<'a>,
    plan: &'a Plan,
    max_retries: u32,
    now: Timestamp,
    room: usize,
    /// Later than every receipt of an earlier delivery of these messages.
    pop_time: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Wanted {
    Here,
    Elsewhere,
    Nowhere,
}

impl Broker {
    /// Also says whether anything moved, so that another round could get further.
    pub(super) fn grant(
        &self,
        pop: &Pop,
        plan: &Plan,
        batches: &[Batch],
    ) -> Result<(Popped, bool)> {
        let (group, invisible, revive_queue) =
            (plan.group, pop.invisible, ack::incarnation(plan.topic));
        let (pop_time, remaining) = (self.now(), plan.remaining);
        let mut popped =
            Popped { pop_time, invisible, revive_queue, remaining, ..Popped::default() };
        if batches.is_empty() {
            return Ok((popped, false));
        }
        let (mut locked, now) = (self.write()?, self.now());
        let Some(max_retries) = locked.state.groups.get(&group).map(|g| g.config.max_retries)
        else {
            return Ok((popped, true));
        };
        let mut judge =
            Judge { pop, plan, max_retries, now, room: pop.max_messages, pop_time: now };
        let (mut outcomes, mut moved) = (Vec::new(), false);
        for batch in batches {
            let queue = batch.source.queue;
            match locked.state.track(group, queue) {
                Some(track) => {
                    let outcome =
                        judge.decide(track, next_offset(&locked.log, queue, track), batch)?;
                    moved |= outcome.overtaken;
                    if outcome.next != track.next || outcome.leases.len() + outcome.ended.len() > 0
                    {
                        outcomes.push((queue, outcome));
                    }
                }
                None => moved = true,
            }
        }

        popped.pop_time = judge.pop_time;
        popped
            .records
            .reserve(batches.iter().flat_map(|b| &b.rows).map(|row| row.at.size as usize).sum());
        for (queue, Outcome { next, leases, ended, .. }) in outcomes {
            moved = true;
            for (offset, dead) in ended {
                dead.map(|message| self.bury(&mut locked, group, &message, now)).transpose()?;
                locked.change(Change::Settled { group, queue, offset });
            }
            let start_offset =
                leases.iter().find(|lease| lease.2.is_some()).map_or(0, |lease| lease.0);
            let leases = leases.into_iter().map(|(offset, mut lease, record)| {
                if let Some(record) = record {
                    lease.delivered_at = lease.delivered_at.min(popped.pop_time);
                    lease.due = popped.pop_time + invisible;
                    let (queue_id, retries) = (queue_number(queue), lease.deliveries - 1);
                    popped.add(&record, Delivery { queue_id, offset, start_offset, retries });
                }
                (offset, lease)
            });
            locked.change(Change::Leased { group, queue, next, leases: leases.collect() });
            if let Some(track) = locked.state.track_mut(group, queue).filter(|_| plan.ordered) {
                track.set_attempt(pop.attempt_id);
            }
            if !matches!(pop.from, PopFrom::LiteTopicsOf(_)) {
                locked.state.topic_mut(plan.topic).stir(group, queue, None, now);
            }
        }
        if let Some(topic) = locked.state.topics.get_mut(&plan.topic) {
            topic.subscription(group).delivered.add(popped.deliveries.len(), popped.records.len());
        }
        Ok((popped, moved))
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

pub(in crate::messaging) fn retried<'a>(record: &Record<'a>, retries: u32) -> Message<'a> {
    let message = *record.message();
    Message { reconsume_times: message.reconsume_times.saturating_add(retries), ..message }
}

impl Judge<'_> {
    fn decide<'a>(&mut self, track: &Track, next: u64, batch: &'a Batch) -> Result<Outcome<'a>> {
        let mut outcome = Outcome { next, ..Outcome::default() };
        let is_repeat = self.plan.ordered && track.is_attempt(self.pop.attempt_id);
        let is_blocked =
            self.plan.ordered && !is_repeat && track.deadlines(self.now).next().is_some();
        if next != batch.source.fresh.start || is_blocked {
            return Ok(Outcome { overtaken: true, ..outcome });
        }
        for (row, bytes) in batch.rows.iter().zip(batch.records.iter()) {
            let record = Record::parse(bytes)?;
            let goes_on = self.room > 0
                && match row.order < next {
                    true => self.revisit(track, row, record, is_repeat, &mut outcome),
                    false => self.visit(track, row, record, &mut outcome),
                };
            if !goes_on {
                outcome.next = next.max(row.order);
                return Ok(outcome);
            }
        }
        Ok(Outcome { next: batch.scanned_to, ..outcome })
    }

    /// Decides on a message that has a lease, and says whether later ones may be looked at.
    fn revisit<'a>(
        &mut self,
        track: &Track,
        row: &Row,
        record: Record<'a>,
        is_repeat: bool,
        outcome: &mut Outcome<'a>,
    ) -> bool {
        let offset = row.order;
        let Some(lease) = track.get(offset).filter(|lease| lease.due <= self.now || is_repeat)
        else {
            outcome.overtaken = true;
            return !self.plan.ordered;
        };
        let attempts = lease.failed_attempts();
        match self.wanted(&record) {
            _ if lease.due > self.now => {
                self.pop_time = self.pop_time.max(lease.delivered_at);
                self.deliver(offset, lease, record, outcome);
            }
            _ if attempts > self.max_retries => {
                outcome.ended.push((offset, Some(retried(&record, attempts))))
            }
            Wanted::Elsewhere => return !self.plan.ordered,
            Wanted::Nowhere if lease.deliveries == 0 => outcome.ended.push((offset, None)),
            // A message that was delivered and not acknowledged comes back, whatever the filter.
            Wanted::Here | Wanted::Nowhere => {
                self.pop_time = self.pop_time.max(lease.due + Duration::from_millis(1));
                self.deliver(
                    offset,
                    anew(Lease { deliveries: attempts, ..lease }),
                    record,
                    outcome,
                );
            }
        }
        true
    }

    /// Decides on a message that the group has not reached, and says whether it may go past it.
    fn visit<'a>(
        &mut self,
        track: &Track,
        row: &Row,
        record: Record<'a>,
        outcome: &mut Outcome<'a>,
    ) -> bool {
        let group = record.properties().message_group().filter(|_| !self.plan.ordered);
        let line = group.map(|name| NonZeroU64::MIN | xxhash_rust::xxh3::xxh3_64(name.as_bytes()));
        let (offset, lease) =
            (row.order, Lease { at: row.at, tag: row.tag, line, ..Lease::default() });
        let is_busy = |line| {
            track.is_in_use(line) || outcome.leases.iter().any(|held| held.1.line == Some(line))
        };
        match (track.early(offset), self.wanted(&record)) {
            (Some(Early::Acked), _) | (None, Wanted::Nowhere) => {}
            (Some(Early::Hidden { delivered_at, due }), _) => {
                if self.plan.ordered && !outcome.leases.is_empty() {
                    return false;
                }
                outcome.leases.push((
                    offset,
                    Lease { deliveries: 1, delivered_at, due, ..lease },
                    None,
                ));
            }
            (None, _)
                if self.plan.ordered && outcome.leases.iter().any(|held| held.2.is_none()) =>
            {
                return false;
            }
            (None, Wanted::Elsewhere) if self.plan.ordered => return false,
            (None, Wanted::Here) if !line.is_some_and(is_busy) => {
                self.deliver(offset, anew(lease), record, outcome)
            }
            (None, Wanted::Here | Wanted::Elsewhere) => outcome.leases.push((offset, lease, None)),
        }
        true
    }

    fn deliver<'a>(
        &mut self,
        offset: u64,
        lease: Lease,
        record: Record<'a>,
        outcome: &mut Outcome<'a>,
    ) {
        self.room -= 1;
        outcome.leases.push((offset, lease, Some(record)));
    }

    fn wanted(&self, record: &Record) -> Wanted {
        if self.pop.filter.matches(record.properties()) {
            Wanted::Here
        } else if self.plan.rivals.iter().any(|rival| rival.matches(record.properties())) {
            Wanted::Elsewhere
        } else {
            Wanted::Nowhere
        }
    }
}

/// The lease of one more delivery, which begins at the pop's time once that is known.
fn anew(lease: Lease) -> Lease {
    Lease {
        deliveries: lease.deliveries + 1,
        excused: false,
        delivered_at: Timestamp::NEVER,
        ..lease
    }
}
