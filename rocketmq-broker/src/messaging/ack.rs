//! What a consumer can do with a [good receipt](super::receipts).

use std::time::Duration;

use rocketmq_common::{Receipt, Record, Timestamp};

use super::pop;
use super::receipts::{Standing, Verified};
use super::retention::unless_moved;
use crate::error::{Error, Result};
use crate::ledger::topic::TopicId;
use crate::ledger::track::{Early, Lease, MAX_LEASES};
use crate::ledger::{Change, Locked};
use crate::{Broker, Pending};

const EXPIRED: Error = Error::BadReceipt("the message has expired");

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

impl Broker {
    /// Finishes a message, so that the group never gets it again. Repeating this succeeds.
    pub fn ack(&self, claim: &Claim) -> Result<Pending<()>> {
        let (mut locked, now) = (self.write()?, self.now());
        let verified = self.verify(&locked, claim, now)?;
        finish(&mut locked, claim, verified, now);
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
        let Verified { group, queue, offset, next, standing } = self.verify(&locked, claim, now)?;
        let mut pop_time = now;
        let change = match standing {
            Standing::Finished => return Err(Error::BadReceipt("the message is already finished")),
            Standing::Leased(lease) => {
                pop_time = pop_time.max(lease.delivered_at);
                let (due, excused) = (pop_time + invisible, lease.excused || suspend);
                let lease = Lease { due, excused, deliveries: lease.deliveries.max(1), ..lease };
                Change::Leased { group, queue, next, leases: vec![(offset, lease)] }
            }
            Standing::Unrecorded => {
                let delivered_at = claim.receipt.pop_time.min(now);
                let early = Early::Hidden { delivered_at, due: now + invisible };
                Change::Early { group, queue, offset, early }
            }
        };
        locked.change(change);
        locked.state.topic_mut(TopicId::of(queue)).stir(group, queue, claim.lite_topic, now);
        Ok(self.pending(locked, Receipt { pop_time, invisible, ..claim.receipt.clone() }))
    }

    /// Finishes a message and publishes it in the group's dead-letter topic, as one step.
    pub async fn dead_letter(&self, claim: &Claim<'_>) -> Result<Pending<()>> {
        let Some(bytes) = self.read_claimed(claim).await? else {
            return Ok(self.pending(self.lock(), ()));
        };
        let record = Record::parse(&bytes)?;

        let (mut locked, now) = (self.write()?, self.now());
        let verified = self.verify(&locked, claim, now)?;
        let attempts = match verified.standing {
            Standing::Finished => return Ok(self.pending(locked, ())),
            Standing::Leased(lease) => lease.deliveries,
            Standing::Unrecorded => 1,
        };
        self.bury(&mut locked, verified.group, &pop::retried(&record, attempts), now)?;
        finish(&mut locked, claim, verified, now);
        Ok(self.pending(locked, ()))
    }

    /// The record of a claim, unless its message is finished.
    async fn read_claimed(&self, claim: &Claim<'_>) -> Result<Option<Vec<u8>>> {
        let mut missed = None;
        loop {
            let verified = self.verify(&self.lock(), claim, self.now())?;
            let at = match verified.standing {
                Standing::Finished => return Ok(None),
                Standing::Leased(lease) => lease.at,
                Standing::Unrecorded => {
                    let row = self.reader().queue(verified.queue, verified.offset, 1).await?.pop();
                    row.filter(|row| row.order == verified.offset).ok_or(EXPIRED)?.at
                }
            };
            if missed.replace(at) == Some(at) {
                return Err(EXPIRED);
            }
            if let Some(bytes) = unless_moved(self.reader().record(at).await).await? {
                return Ok(Some(bytes));
            }
        }
    }
}

fn finish(locked: &mut Locked, claim: &Claim, verified: Verified, now: Timestamp) {
    let Verified { group, queue, offset, next, standing } = verified;
    let lease = match standing {
        Standing::Leased(lease) => lease,
        Standing::Finished => return,
        Standing::Unrecorded => {
            return locked.change(Change::Early { group, queue, offset, early: Early::Acked });
        }
    };
    locked.change(Change::Settled { group, queue, offset });
    let Some(track) = locked.state.track(group, queue) else { return };
    // Most acks free nothing, and must not wake a poll.
    let has_more = track.lease_count() > 0 || locked.log.next_offset(queue) > next;
    let frees_line = lease.line.is_some_and(|line| track.is_in_use(line));
    let frees_queue =
        track.deadlines(now).next().is_none() || track.lease_count() + 1 >= MAX_LEASES;
    if frees_line || (frees_queue && has_more) {
        locked.state.topic_mut(TopicId::of(queue)).stir(group, queue, claim.lite_topic, now);
    }
}
