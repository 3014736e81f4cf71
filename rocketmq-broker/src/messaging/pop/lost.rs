//! Making up for a pop whose record a crash has lost.
//!
//! Its consumer may since have hidden a message for longer, which leaves only word of that in the
//! track. Retention spares leases alone, so the group is moved past that message, and all that it
//! passes is set aside for it.

use rocketmq_common::Record;
use rocketmq_store::{QueueId, Row};

use super::plan::next_offset;
use crate::Broker;
use crate::error::Result;
use crate::ledger::track::{Early, Lease, Track};
use crate::ledger::{Change, GroupId, Locked};
use crate::messaging::budget::Budget;
use crate::messaging::retention::unless_damaged;

const STEP_MESSAGES: usize = 256;

impl Broker {
    /// Gives a lease to every message that is hidden without one.
    pub(in crate::messaging) async fn restore_lost_leases(&self) -> Result<()> {
        while let Some((group, queue)) = { self.lock().state.hidden_early.first().copied() } {
            self.restore_some(group, queue).await?;
        }
        Ok(())
    }

    async fn restore_some(&self, group: GroupId, queue: QueueId) -> Result<()> {
        let (from, last) = {
            let locked = &mut self.lock();
            let Some(gap) = gap(locked, group, queue) else {
                locked.state.hidden_early.remove(&(group, queue));
                return Ok(());
            };
            gap
        };
        let rows = unless_damaged(self.reader().queue(queue, from, STEP_MESSAGES).await)?;
        let mut rows = rows.unwrap_or_default();
        rows.retain(|row| row.order <= last);
        Budget::of(STEP_MESSAGES).trim(&mut rows);
        let records = self.reader().records(rows.iter().map(|row| row.at).collect()).await;
        let records = unless_damaged(records)?;

        let locked = &mut self.write_relief()?;
        let is_unmoved = gap(locked, group, queue).is_some_and(|(now, _)| now == from);
        let Some(track) = locked.state.track(group, queue).filter(|_| is_unmoved) else {
            return Ok(());
        };
        let Some((records, end)) = records.zip(rows.last()) else {
            locked.state.hidden_early.remove(&(group, queue));
            return Ok(());
        };
        let is_orderly =
            locked.state.groups.get(&group).map(|it| it.config.consume_message_orderly);
        let leases = rows.iter().zip(records.iter()).filter_map(|(row, bytes)| {
            // As in a pop, message groups count only where the queue is not in order as a whole.
            let record = Record::parse(bytes).ok().filter(|_| is_orderly != Some(true));
            let line = record.and_then(|it| it.properties().message_group().map(Lease::line_of));
            Some((row.order, Lease { line, ..restored(track, row)? }))
        });
        let (next, leases) = (end.order + 1, leases.collect());
        locked.change(Change::Leased { group, queue, next, leases });
        Ok(())
    }
}

/// Where the group goes on in the queue, and the last offset from there on that is hidden.
fn gap(locked: &Locked, group: GroupId, queue: QueueId) -> Option<(u64, u64)> {
    let track = locked.state.track(group, queue)?;
    let hidden = track.all_early().filter(|(_, early)| *early != Early::Acked);
    let (from, last) = (next_offset(&locked.log, queue, track), hidden.last()?.0);
    (from <= last).then_some((from, last))
}

/// The lease of a message that the lost pop has reached, unless it is finished.
fn restored(track: &Track, row: &Row) -> Option<Lease> {
    let set_aside = Lease { at: row.at, tag: row.tag, ..Lease::default() };
    match track.early(row.order) {
        None => Some(set_aside),
        Some(Early::Acked) => None,
        Some(Early::Hidden { delivered_at, due }) => {
            Some(Lease { deliveries: 1, delivered_at, due, ..set_aside })
        }
    }
}
