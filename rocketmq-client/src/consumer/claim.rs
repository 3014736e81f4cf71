//! The requests that end or move one lease.

use std::borrow::Cow;
use std::time::Duration;

use rocketmq_common::{Receipt, Timestamp, name};
use rocketmq_remoting::Frame;
use rocketmq_remoting::header::{Ack, ChangeInvisibleTime, ChangeInvisibleTimeReply};

use crate::{Result, millis};

/// What a request about a [`Lease`](crate::Lease) quotes, for a host that keeps the leases itself.
#[derive(Clone, Debug)]
pub struct Claim<'a> {
    group: &'a str,
    topic: Cow<'a, str>,
    lite_topic: Option<&'a str>,
    receipt: &'a Receipt,
    receipt_text: String,
}

impl<'a> Claim<'a> {
    /// The claim of `group` to a message that it popped from `topic`, or a lite topic under that.
    pub fn new(
        group: &'a str,
        topic: &'a str,
        lite_topic: Option<&'a str>,
        receipt: &'a Receipt,
    ) -> Self {
        // Apache's brokers keep retries in a topic of their own.
        let topic = match receipt.retry {
            1 => format!("{}{group}_{topic}", name::RETRY_PREFIX).into(),
            2 => format!("{}{group}+{topic}", name::RETRY_PREFIX).into(),
            _ => topic.into(),
        };
        Self { group, topic, lite_topic, receipt, receipt_text: receipt.to_string() }
    }

    /// The request that finishes the message.
    pub fn ack(&self) -> Ack<'_> {
        Ack {
            consumer_group: self.group,
            topic: &self.topic,
            lite_topic: self.lite_topic,
            queue_id: self.receipt.queue_id as i32,
            offset: self.receipt.offset as i64,
            receipt: &self.receipt_text,
        }
    }

    /// The request that makes the lease end `invisible` from now. With `suspend`, the next
    /// delivery does not count as a retry.
    pub fn change_invisible(&self, invisible: Duration, suspend: bool) -> ChangeInvisibleTime<'_> {
        let Ack { consumer_group, topic, lite_topic, queue_id, offset, receipt } = self.ack();
        let invisible_time = millis(invisible);
        ChangeInvisibleTime {
            consumer_group,
            topic,
            lite_topic,
            queue_id,
            offset,
            receipt,
            invisible_time,
            suspend,
        }
    }

    /// The receipt that the successful `reply` to that request gives.
    pub fn changed_by(&self, reply: &Frame) -> Result<Receipt> {
        let changed: ChangeInvisibleTimeReply = reply.header()?;
        Ok(Receipt {
            // Apache's brokers now hold the message in a batch of its own. Ours do not read this.
            start_offset: self.receipt.offset,
            pop_time: Timestamp(changed.pop_time as u64),
            invisible: Duration::from_millis(changed.invisible_time as u64),
            revive_queue: changed.revive_queue,
            ..self.receipt.clone()
        })
    }
}
