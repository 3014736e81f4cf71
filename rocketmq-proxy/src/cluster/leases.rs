//! Ending and changing leases on a cluster's brokers.

use std::time::Duration;

use rocketmq_client::lease_topic;
use rocketmq_common::{Receipt, Timestamp};
use rocketmq_remoting::{Frame, header};

use super::Cluster;
use super::brokers::{is_apaches, malformed};
use crate::proto::Code;
use crate::{Lease, ProxyError, ProxyResult};

/// The delay level that asks for the dead-letter topic.
const DEAD: i32 = -1;
/// If dead-lettering fails half way, the message comes back after this long.
const DEAD_LETTER_LEASE: Duration = Duration::from_secs(30);

impl Cluster {
    pub async fn ack(&self, lease: &Lease) -> ProxyResult<()> {
        let receipt = &lease.handle.receipt;
        let request = header::Ack {
            consumer_group: &lease.group,
            topic: &lease_topic(receipt, &lease.topic, &lease.group),
            lite_topic: lease.handle.lite_topic.as_deref(),
            queue_id: receipt.queue_id as i32,
            offset: receipt.offset as i64,
            receipt: &receipt.to_string(),
        };
        let asked_at = self.clock.now();
        in_time(&self.brokers.call(&receipt.broker_name, &request, &[]).await?, receipt, asked_at)
    }

    pub async fn change_invisible(
        &self,
        lease: &Lease,
        invisible: Duration,
        suspend: bool,
    ) -> ProxyResult<Receipt> {
        let receipt = &lease.handle.receipt;
        let request = header::ChangeInvisibleTime {
            consumer_group: &lease.group,
            topic: &lease_topic(receipt, &lease.topic, &lease.group),
            lite_topic: lease.handle.lite_topic.as_deref(),
            queue_id: receipt.queue_id as i32,
            offset: receipt.offset as i64,
            receipt: &receipt.to_string(),
            invisible_time: invisible.as_millis() as i64,
            suspend,
        };
        let asked_at = self.clock.now();
        let reply = self.brokers.call(&receipt.broker_name, &request, &[]).await?;
        in_time(&reply, receipt, asked_at)?;
        let changed: header::ChangeInvisibleTimeReply = reply.header().map_err(malformed)?;
        Ok(Receipt {
            // Apache's brokers now hold the message in a batch of its own.
            start_offset: if is_apaches(&reply) { receipt.offset } else { receipt.start_offset },
            pop_time: Timestamp(changed.pop_time as u64),
            invisible: Duration::from_millis(changed.invisible_time as u64),
            revive_queue: changed.revive_queue,
            ..receipt.clone()
        })
    }

    /// Remoting has no one request for this. The copy is made before the ack, so a failure between
    /// the two repeats the message and never loses it.
    pub async fn dead_letter(&self, lease: &Lease) -> ProxyResult<()> {
        // A send-back does not look at the receipt, so this goes first to have it checked.
        let mut lease = lease.clone();
        lease.handle.receipt = self.change_invisible(&lease, DEAD_LETTER_LEASE, false).await?;
        let request = header::SendBack {
            group: &lease.group,
            offset: lease.handle.position as i64,
            delay_level: DEAD,
            origin_topic: Some(&lease.topic),
            ..Default::default()
        };
        self.brokers.call(&lease.handle.receipt.broker_name, &request, &[]).await?;
        self.ack(&lease).await
    }
}

/// Apache's brokers report success for a lease that has run out, and deliver the message again.
fn in_time(reply: &Frame, receipt: &Receipt, asked_at: Timestamp) -> ProxyResult<()> {
    if is_apaches(reply) && receipt.deadline() <= asked_at {
        return Err(ProxyError::field(
            Code::InvalidReceiptHandle,
            "receipt_handle",
            "its lease has expired",
        ));
    }
    Ok(())
}
