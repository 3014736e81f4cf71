//! Acks, and changes of a lease's end.

use std::time::Duration;

use rocketmq_common::{Receipt, Timestamp};
use rocketmq_remoting::body::BatchAck;
use rocketmq_remoting::header::{self, ChangeInvisibleTimeReply};
use rocketmq_remoting::{Frame, Reply};

use super::{Outcome, Session, codes, confirm, invisible, not_negative};
use crate::Claim;

/// The most leases in one batch ack. Apache's proxy sends those of a few pops.
const MAX_BATCH_ACKS: usize = 65_536;

impl Session {
    pub(super) fn ack(&self, request: &Frame) -> Outcome {
        let header::Ack { consumer_group: group, topic, lite_topic, queue_id, offset, receipt } =
            request.header()?;
        let receipt = &parse_receipt(receipt, queue_id, offset)?;
        Ok(confirm(self.broker.ack(&Claim { group, topic, lite_topic, receipt })?))
    }

    /// Ends every lease that it can, and reports the first that it cannot.
    pub(super) fn batch_ack(&self, request: &Frame) -> Outcome {
        let batch: BatchAck = request.json()?;
        if batch.acks.iter().flat_map(|acks| acks.acked.iter()).nth(MAX_BATCH_ACKS).is_some() {
            return Err(codes::invalid(format!(
                "a batch ack may hold at most {MAX_BATCH_ACKS} messages"
            )));
        }
        let (mut mark, mut refusal) = (0, None);
        for acks in &batch.acks {
            let mut receipt = Receipt {
                start_offset: acks.start_offset,
                pop_time: Timestamp(acks.pop_time),
                invisible: Duration::from_millis(acks.invisible_time),
                revive_queue: acks.revive_queue,
                queue_id: acks.queue_id,
                ..Receipt::default()
            };
            for distance in acks.acked.iter() {
                receipt.offset = acks.start_offset.saturating_add(distance as u64);
                let claim = Claim {
                    group: &acks.consumer_group,
                    topic: &acks.topic,
                    lite_topic: None,
                    receipt: &receipt,
                };
                match self.broker.ack(&claim) {
                    Ok(acked) => mark = acked.into_parts().1,
                    Err(error) => refusal = refusal.or(Some(error)),
                }
            }
        }
        Ok(refusal.map_or_else(Reply::ok, Reply::from).after(mark))
    }

    pub(super) fn change_invisible_time(&self, request: &Frame) -> Outcome {
        let header: header::ChangeInvisibleTime = request.header()?;
        let receipt = &parse_receipt(header.receipt, header.queue_id, header.offset)?;
        let claim = Claim {
            group: header.consumer_group,
            topic: header.topic,
            lite_topic: header.lite_topic,
            receipt,
        };
        let changed = self.broker.change_invisible(
            &claim,
            invisible(header.invisible_time)?,
            header.suspend,
        )?;
        let (receipt, mark) = changed.into_parts();
        Ok(Reply::ok().after(mark).header(&ChangeInvisibleTimeReply {
            pop_time: receipt.pop_time.0 as i64,
            invisible_time: receipt.invisible.as_millis() as i64,
            revive_queue: receipt.revive_queue,
        }))
    }
}

/// As in Java, the header says which message is meant, and the receipt which lease.
fn parse_receipt(text: &str, queue_id: i32, offset: i64) -> Outcome<Receipt> {
    let (queue_id, offset) = (not_negative("queue id", queue_id)?, not_negative("offset", offset)?);
    Ok(Receipt { queue_id, offset, ..text.parse().map_err(codes::invalid)? })
}
