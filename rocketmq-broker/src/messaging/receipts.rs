//! Whether a receipt is good, and for what.
//!
//! A receipt is good until its message is acknowledged or delivered again, even past its deadline
//! and after the invisible time was changed. A receipt from before a restart is also good until
//! its deadline, because the crash may have lost the pop that it came from.

use rocketmq_common::{Receipt, Timestamp};
use rocketmq_store::QueueId;

use super::ack::Claim;
use crate::Broker;
use crate::error::{Error, Result};
use crate::ledger::topic::TopicId;
use crate::ledger::track::{Early, Lease, Track};
use crate::ledger::{GroupId, Locked};

/// No crash loses the pops of more messages of one queue than this.
const MOST_UNRECORDED: u64 = 1 << 20;

/// What a good receipt stands for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Verified {
    pub group: GroupId,
    pub queue: QueueId,
    pub offset: u64,
    /// The group's next offset in the queue.
    pub next: u64,
    pub standing: Standing,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Standing {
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
    pub(super) fn verify(
        &self,
        locked: &Locked,
        claim: &Claim,
        now: Timestamp,
    ) -> Result<Verified> {
        let (receipt, offset) = (claim.receipt, claim.receipt.offset);
        let topic = locked.state.topic(claim.topic)?;
        let is_apaches = Some(receipt.pop_time) < locked.state.imported_at && receipt.retry == 0;
        if receipt.revive_queue != incarnation(topic.id) && !is_apaches {
            return Err(Error::BadReceipt("it is for another topic, or one that has been deleted"));
        }
        let queue = match claim.lite_topic.map(|name| topic.lite.get(name)) {
            None => topic.queue(receipt.queue_id, topic.queues)?,
            Some(lite) => lite.ok_or(Error::BadReceipt("its lite topic is gone"))?.queue,
        };
        if offset >= locked.log.next_offset(queue) {
            return Err(Error::NoSuchMessage(format!("the queue has no offset {offset}")));
        }
        let group = locked.state.group_id(claim.group)?;
        let track = topic.subscriptions.get(&group).and_then(|group| group.tracks.get(&queue));
        let track =
            track.ok_or(Error::BadReceipt("the group has popped nothing from this queue"))?;
        let outlived_restart = (track.reset.at..=*self.0.opened_at.lock())
            .contains(&receipt.pop_time)
            && now < receipt.deadline();
        let standing = standing(track, receipt, outlived_restart).map_err(Error::BadReceipt)?;
        Ok(Verified { group, queue, offset, next: track.next, standing })
    }
}

fn standing(
    track: &Track,
    &Receipt { offset, pop_time, .. }: &Receipt,
    outlived_restart: bool,
) -> Result<Standing, &'static str> {
    if let Some(lease) = track.get(offset) {
        let is_current = lease.deliveries > 0 && pop_time >= lease.delivered_at;
        let standing = (is_current || outlived_restart).then_some(Standing::Leased(lease));
        return standing.ok_or("it has expired, and the message was popped again");
    }
    match track.early(offset) {
        _ if offset < track.next => Ok(Standing::Finished),
        Some(Early::Acked) => Ok(Standing::Finished),
        Some(Early::Hidden { delivered_at, .. }) if pop_time >= delivered_at => {
            Ok(Standing::Unrecorded)
        }
        _ if outlived_restart && offset - track.next < MOST_UNRECORDED => Ok(Standing::Unrecorded),
        _ => Err("the message is not on lease"),
    }
}
