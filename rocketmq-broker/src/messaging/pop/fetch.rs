//! The second step of a pop: reading what the plan has found, without the lock.

use rocketmq_store::{Error, Fetched, Row};

use super::Pop;
use super::plan::{Plan, Source};
use crate::Broker;
use crate::ledger::Change;
use crate::messaging::budget::{Budget, SCANNED_ROWS};

/// What was read of one [`Source`].
pub(super) struct Batch<'a> {
    pub source: &'a Source,
    /// The source's held rows, and then fresh ones.
    pub rows: Vec<Row>,
    pub records: Fetched,
    /// Fresh offsets before this one that are not in `rows` are wanted by nobody.
    pub scanned_to: u64,
}

impl Broker {
    /// Reads candidates from the plan's sources, in their order, until there are enough. Returns
    /// none if retention has come between, so that the plan is out of date.
    pub(super) async fn fetch<'a>(
        &self,
        pop: &Pop<'_>,
        plan: &'a Plan,
    ) -> Result<Option<Vec<Batch<'a>>>, Error> {
        let (mut batches, mut budget) = (Vec::new(), Budget::of(plan.candidates(pop)));
        for source in &plan.sources {
            match self.fetch_from(source, pop, plan, &mut budget).await {
                Err(Error::Expired(position)) => {
                    return self.end_lease_at(position, source, plan).map(|()| None);
                }
                batch => batches.push(batch?),
            }
            if budget.is_spent() {
                break;
            }
        }
        Ok(Some(batches))
    }

    /// Ends the lease on a message that is gone, which compaction can do just as it is popped.
    fn end_lease_at(&self, position: u64, source: &Source, plan: &Plan) -> Result<(), Error> {
        let (mut locked, group, queue) =
            (self.store().lock_for_writing()?, plan.group, source.queue);
        let lease = |offset| locked.state.track(group, queue)?.get(offset);
        let is_gone =
            |offset: &u64| lease(*offset).is_some_and(|lease| lease.at.position == position);
        if let Some(offset) = source.held.iter().map(|row| row.order).find(is_gone) {
            locked.change(Change::Settled { group, queue, offset });
        }
        Ok(())
    }

    async fn fetch_from<'a>(
        &self,
        source: &'a Source,
        pop: &Pop<'_>,
        plan: &Plan,
        budget: &mut Budget,
    ) -> Result<Batch<'a>, Error> {
        let (mut rows, mut scanned_to) = (source.held.clone(), source.fresh.start);
        match plan.rivals.is_empty() {
            true => budget.trim(&mut rows),
            // These may all be left for a rival again, and must not crowd out the rest.
            false => Budget::of(rows.len()).trim(&mut rows),
        };
        if !source.fresh.is_empty() && !budget.is_spent() {
            let limit = if pop.filter.is_all() { budget.messages } else { SCANNED_ROWS };
            let mut fresh = self.reader().queue(source.queue, scanned_to, limit).await?;
            scanned_to = fresh.last().map_or(scanned_to, |last| last.order + 1);
            fresh.retain(|row| plan.anyone_may_want(pop, row.tag));
            scanned_to = budget.trim(&mut fresh).unwrap_or(scanned_to);
            rows.append(&mut fresh);
        }
        let records = self.reader().records(rows.iter().map(|row| row.at).collect()).await?;
        Ok(Batch { source, rows, records, scanned_to })
    }
}
