//! A message on lease, and the ways to end or move that lease.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join, join_all};
use rocketmq_common::Receipt;
use rocketmq_remoting::RequestCode;
use rocketmq_remoting::body::{self, BatchAck, QueueAcks};

use super::Claim;
use crate::{Client, Received, Result, millis};

/// The furthest from its start offset that a batch ack carries a message. A selective filter can
/// put them millions apart, and the request spends a bit on every offset between.
const MAX_BATCH_SPAN: u64 = 4096;

/// Where a consumer's leases come from.
pub(super) struct Source {
    pub client: Client,
    pub group: String,
    pub topic: String,
    pub is_lite: bool,
}

/// A popped message, hidden from the rest of its group until its lease ends. Unless it is
/// acknowledged by then, it is delivered again.
#[must_use = "a message that is not acknowledged is delivered again"]
pub struct Delivery {
    pub(super) source: Arc<Source>,
    pub(super) message: Received,
    pub(super) receipt: Receipt,
}

impl Delivery {
    /// The message.
    pub fn message(&self) -> &Received {
        &self.message
    }

    /// Which delivery of the message to this group this is, counted from 1.
    pub fn attempt(&self) -> u32 {
        self.message.attempt()
    }

    /// Tells the broker that the message is done with.
    pub async fn ack(&self) -> Result<()> {
        self.source.client.ask(self.message.broker(), &self.claim().ack(), &[]).await.map(drop)
    }

    /// Acknowledges several messages, with one request to each broker where the protocol allows.
    /// It tries all of them, and returns the first error.
    pub async fn ack_all(deliveries: &[Self]) -> Result<()> {
        let (mut batches, mut singles) = (BTreeMap::<_, Vec<&Self>>::new(), Vec::new());
        for delivery in deliveries {
            let Receipt { start_offset, offset, .. } = delivery.receipt;
            if delivery.source.is_lite || offset.wrapping_sub(start_offset) > MAX_BATCH_SPAN {
                singles.push(delivery.ack());
            } else {
                let consumer = Arc::as_ptr(&delivery.source).addr();
                batches.entry((consumer, delivery.message.broker())).or_default().push(delivery);
            }
        }
        let batches = batches.into_values().map(Self::ack_batch);
        let (batches, singles) = join(join_all(batches), join_all(singles)).await;
        batches.into_iter().chain(singles).collect()
    }

    /// Makes the lease end `invisible` from now: later to gain time, or sooner to retry.
    pub async fn change_invisible(&mut self, invisible: Duration) -> Result<()> {
        self.move_lease(invisible, false).await
    }

    /// Gives back a message that nobody has looked at. If that fails, its lease runs out.
    pub(super) async fn release(mut self) {
        _ = self.move_lease(Duration::ZERO, true).await;
    }

    async fn move_lease(&mut self, invisible: Duration, suspend: bool) -> Result<()> {
        let claim = self.claim();
        let request = claim.change_invisible(invisible, suspend);
        let reply = self.source.client.ask(self.message.broker(), &request, &[]).await?;
        self.receipt = claim.changed_by(&reply)?;
        Ok(())
    }

    fn claim(&self) -> Claim<'_> {
        let Source { group, topic, is_lite, .. } = &*self.source;
        Claim::new(
            group,
            topic,
            is_lite.then(|| self.message.lite_topic()).flatten(),
            &self.receipt,
        )
    }

    /// Acknowledges deliveries of one consumer from one broker.
    async fn ack_batch(deliveries: Vec<&Self>) -> Result<()> {
        let (source, broker) = (&deliveries[0].source, deliveries[0].message.broker());
        let mut acks = BTreeMap::new();
        for Self { receipt, .. } in &deliveries {
            let Receipt { start_offset, pop_time, revive_queue, retry, queue_id, .. } = *receipt;
            let new_entry = || QueueAcks {
                consumer_group: source.group.clone(),
                topic: source.topic.clone(),
                retry: retry.to_string(),
                start_offset,
                queue_id,
                revive_queue,
                pop_time: pop_time.0,
                invisible_time: millis(receipt.invisible) as u64,
                acked: Default::default(),
            };
            let pop = (retry, queue_id, start_offset, pop_time, receipt.invisible, revive_queue);
            let entry = acks.entry(pop).or_insert_with(new_entry);
            entry.acked.insert((receipt.offset - start_offset) as usize);
        }
        let batch = BatchAck { broker_name: broker.to_owned(), acks: acks.into_values().collect() };
        source.client.ask(broker, &RequestCode::BatchAck, &body::encode(&batch)).await.map(drop)
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery")
            .field("message", &self.message)
            .field("attempt", &self.attempt())
            .finish_non_exhaustive()
    }
}
