//! What a consumer can do with a receipt.
//!
//! A receipt is good until its message is acknowledged or delivered again, even past its deadline
//! and after the invisible time was changed. A receipt from before a restart is also good until
//! its deadline, because the crash may have lost the pop that it came from.

use std::time::Duration;

use rocketmq_common::{Receipt, Record, Timestamp};
use rocketmq_store::QueueId;

use super::pop;
use crate::error::{Error, Result};
use crate::ledger::topic::TopicId;
use crate::ledger::track::{Early, Lease, MAX_LEASES};
use crate::ledger::{Change, GroupId, Locked};
use crate::{Broker, Pending};

/// A consumer's claim to a popped message.
#[derive(Clone, Copy, Debug)]
pub struct Claim<'a> {
    /// The consumer's group.
    pub group: &'a str,
    /// The message's topic.
    pub topic: &'a str,
    /// The lite topic, if it was popped from one.
    pub lite_topic: Option<&'a str>,
    /// Its receipt.
    pub receipt: &'a Receipt,
}

/// What a good receipt stands for.
#[derive(Clone, Copy, Debug)]
struct Held {
    group: GroupId,
    queue: QueueId,
    offset: u64,
    next: u64,
    standing: Standing,
}

#[derive(Clone, Copy, Debug)]
enum Standing {
    Leased(Lease),
    /// The log never saw the pop.
    Unrecorded,
    Finished,
}

/// What receipts carry to tell one life of a topic from the next. It avoids the numbers that mean
/// something to Apache's brokers and proxies.
pub(super) fn incarnation(topic: TopicId) -> i32 {
    Receipt::ORDERED + 1 + topic.0 as i32
}

impl Broker {
    /// Finishes a message, so that the group never gets it again. Repeating this succeeds.
    pub fn ack(&self, claim: &Claim) -> Result<Pending<()>> {
        let (mut locked, now) = (self.write()?, self.now());
        let held = self.verify(&locked, claim, now)?;
        finish(&mut locked, claim, held, now);
        Ok(self.pending(locked, ()))
    }

    /// Hides a message for `invisible` from now on, and returns its new receipt. With `suspend`,
    /// this delivery does not count as an attempt.
    pub fn change_invisible(
        &self,
        claim: &Claim,
        invisible: Duration,
        suspend: bool,
    ) -> Result<Pending<Receipt>> {
        pop::check_invisible(invisible)?;
        let (mut locked, now) = (self.write()?, self.now());
        let Held { group, queue, offset, next, standing } = self.verify(&locked, claim, now)?;
        let mut pop_time = now.max(claim.receipt.pop_time.min(now + Duration::from_secs(1)));
        let change = match standing {
            Standing::Finished => return Err(Error::BadReceipt("the message is already finished")),
            Standing::Leased(lease) => {
                pop_time = pop_time.max(lease.delivered_at);
                let (due, excused) = (pop_time + invisible, lease.excused || suspend);
                let lease = Lease { due, excused, deliveries: lease.deliveries.max(1), ..lease };
                Change::Leased { group, queue, next, leases: vec![(offset, lease)] }
            }
            Standing::Unrecorded => {
                let early = Early::Hidden {
                    delivered_at: claim.receipt.pop_time,
                    due: pop_time + invisible,
                };
                Change::Early { group, queue, offset, early }
            }
        };
        locked.change(change);
        locked.state.topic_mut(TopicId::of(queue)).stir(group, queue, claim.lite_topic, now);
        Ok(self.pending(locked, Receipt { pop_time, invisible, ..claim.receipt.clone() }))
    }

    /// Finishes a message and publishes it in the group's dead-letter topic, as one step.
    pub async fn dead_letter(&self, claim: &Claim<'_>) -> Result<Pending<()>> {
        let held = self.verify(&self.lock(), claim, self.now())?;
        let at = match held.standing {
            Standing::Finished => return Ok(self.pending(self.lock(), ())),
            Standing::Leased(lease) => Some(lease.at),
            Standing::Unrecorded => {
                self.reader().queue(held.queue, held.offset, 1).await?.pop().map(|row| row.at)
            }
        };
        let bytes =
            self.reader().record(at.ok_or(Error::BadReceipt("the message has expired"))?).await?;
        let record = Record::parse(&bytes)?;

        let (mut locked, now) = (self.write()?, self.now());
        let held = self.verify(&locked, claim, now)?;
        let attempts = match held.standing {
            Standing::Finished => return Ok(self.pending(locked, ())),
            Standing::Leased(lease) => lease.deliveries,
            Standing::Unrecorded => 1,
        };
        self.bury(&mut locked, held.group, &pop::retried(&record, attempts), now)?;
        finish(&mut locked, claim, held, now);
        Ok(self.pending(locked, ()))
    }

    fn verify(&self, locked: &Locked, claim: &Claim, now: Timestamp) -> Result<Held> {
        let (receipt, offset) = (claim.receipt, claim.receipt.offset);
        let topic = locked.state.topic(claim.topic)?;
        if receipt.revive_queue != incarnation(topic.id) {
            return Err(Error::BadReceipt("it is for another topic, or one that has been deleted"));
        }
        let queue = match claim.lite_topic {
            None => topic.queue(receipt.queue_id, topic.queues)?,
            Some(name) => {
                topic.lite.get(name).ok_or(Error::BadReceipt("its lite topic is gone"))?.queue
            }
        };
        if offset >= locked.log.next_offset(queue) {
            return Err(Error::NoSuchMessage(format!("the queue has no offset {offset}")));
        }
        let group = locked.state.group_id(claim.group)?;
        let track = topic.subscriptions.get(&group).and_then(|group| group.tracks.get(&queue));
        let track =
            track.ok_or(Error::BadReceipt("the group has popped nothing from this queue"))?;

        let outlived_restart = (track.reset.at..=self.0.opened_at).contains(&receipt.pop_time)
            && now < receipt.deadline();
        let standing = match (track.get(offset), track.early(offset)) {
            (Some(lease), _) if lease.deliveries > 0 && receipt.pop_time >= lease.delivered_at => {
                Standing::Leased(lease)
            }
            (Some(lease), _) if outlived_restart => Standing::Leased(lease),
            (Some(_), _) => {
                return Err(Error::BadReceipt("it has expired, and the message was popped again"));
            }
            (None, Some(Early::Acked)) => Standing::Finished,
            (None, Some(Early::Hidden { delivered_at, .. }))
                if receipt.pop_time >= delivered_at =>
            {
                Standing::Unrecorded
            }
            (None, _) if offset < track.next => Standing::Finished,
            (None, _) if outlived_restart && offset - track.next < MAX_LEASES as u64 * 16 => {
                Standing::Unrecorded
            }
            (None, _) => return Err(Error::BadReceipt("the message is not on lease")),
        };
        Ok(Held { group, queue, offset, next: track.next, standing })
    }
}

fn finish(locked: &mut Locked, claim: &Claim, held: Held, now: Timestamp) {
    let Held { group, queue, offset, standing, .. } = held;
    match standing {
        Standing::Finished => {}
        Standing::Unrecorded => {
            locked.change(Change::Early { group, queue, offset, early: Early::Acked })
        }
        Standing::Leased(lease) => {
            locked.change(Change::Settled { group, queue, offset });
            // Only these can free something: the next of a line, or a queue that was held up.
            let left = locked.state.track(group, queue).map_or(0, |track| track.lease_count());
            let is_stalled =
                |track: &crate::ledger::track::Track| track.deadlines(now).next().is_none();
            if lease.line.is_some()
                || left + 1 >= MAX_LEASES
                || locked.state.track(group, queue).is_some_and(is_stalled)
            {
                locked.state.topic_mut(TopicId::of(queue)).stir(
                    group,
                    queue,
                    claim.lite_topic,
                    now,
                );
            }
        }
    }
}
