//! Deciding what becomes of each message that a pop has read.
//!
//! | The message | Becomes |
//! |---|---|
//! | Is wanted by this consumer, and its message group is free | Leased and delivered |
//! | Is wanted, but an earlier one of its message group is out | Set aside until that one ends |
//! | Is wanted only by another live member | Set aside for that member |
//! | Is wanted by nobody | Passed over |
//! | Has had all its retries | A dead letter |
//!
//! An ordered pop sets nothing aside: it stops at the first message that it cannot have.

use std::time::Duration;

use rocketmq_common::{Message, Record, Timestamp};
use rocketmq_store::Row;

use super::fetch::Batch;
use super::plan::Plan;
use super::{Pop, retried};
use crate::error::Result;
use crate::ledger::track::{Early, Lease, Track};
use crate::messaging::budget::Budget;

/// What is to happen in one queue.
#[derive(Default)]
pub(super) struct Outcome<'a> {
    pub next: u64,
    /// By offset. Those with a record are delivered, and get their times last.
    pub leases: Vec<(u64, Lease, Option<Record<'a>>)>,
    /// Leases that end. Those with a message become dead letters.
    pub ended: Vec<(u64, Option<Message<'a>>)>,
    /// Another pop came first.
    pub overtaken: bool,
}

/// What deciding needs to know, and what it has used up so far.
pub(super) struct Judge<'a> {
    pub pop: &'a Pop<'a>,
    pub plan: &'a Plan,
    pub max_retries: u32,
    pub now: Timestamp,
    pub room: Budget,
    /// Later than every receipt of an earlier delivery of these messages.
    pub pop_time: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Wanted {
    Here,
    Elsewhere,
    Nowhere,
}

impl Judge<'_> {
    /// Decides on a batch from a queue in which the group now goes on at `next`.
    pub fn decide<'a>(
        &mut self,
        track: &Track,
        next: u64,
        batch: &'a Batch,
    ) -> Result<Outcome<'a>> {
        let mut outcome = Outcome { next, ..Outcome::default() };
        let is_blocked =
            self.plan.ordered && track.blocks_ordered_pop(self.pop.attempt_id, self.now);
        if next != batch.source.fresh.start || is_blocked {
            return Ok(Outcome { overtaken: true, ..outcome });
        }
        for (row, bytes) in batch.rows.iter().zip(batch.records.iter()) {
            let record = Record::parse(bytes)?;
            let goes_on = !self.room.is_spent()
                && match row.order < next {
                    true => self.revisit(track, row.order, record, &mut outcome),
                    false => self.visit(track, row, record, &mut outcome),
                };
            if !goes_on {
                return Ok(Outcome { next: next.max(row.order), ..outcome });
            }
        }
        Ok(Outcome { next: batch.scanned_to, ..outcome })
    }

    /// Decides on a message that has a lease, and says whether later ones may be looked at.
    fn revisit<'a>(
        &mut self,
        track: &Track,
        offset: u64,
        record: Record<'a>,
        outcome: &mut Outcome<'a>,
    ) -> bool {
        let ordered = self.plan.ordered;
        let lease = track.get(offset).filter(|_| ordered || track.is_due(offset, self.now));
        let Some(lease) = lease else {
            outcome.overtaken = true;
            return !ordered;
        };
        let attempts = lease.failed_attempts();
        match self.wanted(&record) {
            // An ordered pop is being repeated. It is the same delivery, so its receipts stay good.
            _ if lease.due > self.now => {
                self.pop_time = self.pop_time.max(lease.delivered_at);
                self.deliver(offset, lease, record, outcome);
            }
            _ if attempts > self.max_retries => {
                outcome.ended.push((offset, Some(retried(&record, attempts))));
            }
            Wanted::Elsewhere => return !ordered,
            Wanted::Nowhere if lease.deliveries == 0 => outcome.ended.push((offset, None)),
            // A message that was delivered and not acknowledged comes back, whatever the filter.
            Wanted::Here | Wanted::Nowhere => {
                self.pop_time = self.pop_time.max(lease.due + Duration::from_millis(1));
                self.deliver(offset, anew(lease), record, outcome);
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
        let (offset, ordered) = (row.order, self.plan.ordered);
        let group = record.properties().message_group().filter(|_| !ordered);
        let line = group.map(Lease::line_of);
        let lease = Lease { at: row.at, tag: row.tag, line, ..Lease::default() };
        let is_busy = |line| {
            track.is_in_use(line) || outcome.leases.iter().any(|held| held.1.line == Some(line))
        };
        let follows_hidden = outcome.leases.first().is_some_and(|held| held.2.is_none());
        match (track.early(offset), self.wanted(&record)) {
            (Some(Early::Acked), _) | (None, Wanted::Nowhere) => {}
            (Some(Early::Hidden { .. }), _) if ordered && !outcome.leases.is_empty() => {
                return false;
            }
            (Some(Early::Hidden { delivered_at, due }), _) => {
                let hidden = Lease { deliveries: 1, delivered_at, due, ..lease };
                outcome.leases.push((offset, hidden, None));
            }
            (None, wanted) if ordered && (follows_hidden || wanted != Wanted::Here) => {
                return false;
            }
            (None, Wanted::Here) if !line.is_some_and(is_busy) => {
                self.deliver(offset, anew(lease), record, outcome);
            }
            (None, Wanted::Here | Wanted::Elsewhere) => outcome.leases.push((offset, lease, None)),
        }
        true
    }

    fn deliver<'a>(&mut self, offset: u64, lease: Lease, record: Record<'a>, to: &mut Outcome<'a>) {
        self.room.spend(record.as_bytes().len());
        to.leases.push((offset, lease, Some(record)));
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
    let deliveries = lease.failed_attempts().saturating_add(1);
    Lease { deliveries, excused: false, delivered_at: Timestamp::NEVER, ..lease }
}
