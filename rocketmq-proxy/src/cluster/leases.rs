//! Ending and changing leases on a cluster's brokers.

use std::time::Duration;

use rocketmq_client::Claim;
use rocketmq_common::Receipt;
use rocketmq_remoting::{Frame, Request, header};

use super::Cluster;
use super::brokers::is_apaches;
use crate::proto::Code;
use crate::{Lease, ProxyError, ProxyResult};

/// The delay level that asks for the dead-letter topic.
const DEAD: i32 = -1;
/// If dead-lettering fails half way, the message comes back after this long.
const DEAD_LETTER_LEASE: Duration = Duration::from_secs(30);

impl Cluster {
    pub async fn ack(&self, lease: &Lease) -> ProxyResult<()> {
        self.call_about(lease, &claim(lease).ack()).await.map(drop)
    }

    pub async fn change_invisible(
        &self,
        lease: &Lease,
        invisible: Duration,
        suspend: bool,
    ) -> ProxyResult<Receipt> {
        let claim = claim(lease);
        let reply = self.call_about(lease, &claim.change_invisible(invisible, suspend)).await?;
        Ok(claim.changed_by(&reply)?)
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

    async fn call_about(
        &self,
        lease: &Lease,
        request: &(impl Request + Sync),
    ) -> ProxyResult<Frame> {
        let (receipt, asked_at) = (&lease.handle.receipt, self.clock.now());
        let reply = self.brokers.call(&receipt.broker_name, request, &[]).await?;
        // Apache's brokers report success for a lease that has run out, and deliver it again.
        if is_apaches(&reply) && receipt.deadline() <= asked_at {
            let problem = "its lease has expired";
            return Err(ProxyError::field(Code::InvalidReceiptHandle, "receipt_handle", problem));
        }
        Ok(reply)
    }
}

fn claim(Lease { topic, group, handle }: &Lease) -> Claim<'_> {
    Claim::new(group, topic, handle.lite_topic.as_deref(), &handle.receipt)
}
