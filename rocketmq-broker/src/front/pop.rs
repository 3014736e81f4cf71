//! Pops and receipts.
//!
//! A request's `bornTime` is not read. Apache's broker compares it with its own clock, and so
//! starves a consumer whose clock is behind.

use std::fmt::Write;
use std::time::Duration;

use rocketmq_common::{Receipt, Timestamp, name};
use rocketmq_remoting::body::BatchAck;
use rocketmq_remoting::header::{
    self, ChangeInvisibleTimeReply, NotificationReply, PollingInfoReply, PopReply,
};
use rocketmq_remoting::{Frame, Reply, ResponseCode};

use super::{Outcome, Session, codes, confirm, not_negative, short_name, wait};
use crate::{Claim, Delivery, Error, Pop, PopFrom, Popped, Start};

/// The most leases in one batch ack. Apache's proxy sends those of a few pops.
const MAX_BATCH_ACKS: usize = 65_536;

impl Session {
    pub(super) async fn pop(&self, request: &Frame) -> Outcome {
        let header: header::Pop = request.header()?;
        let filter = codes::filter(header.expression_type, header.expression)?;
        let pop = Pop {
            max_messages: not_negative("message count", header.max_messages)?,
            invisible: invisible(header.invisible_time)?,
            wait: wait(header.poll_time),
            start: if header.init_mode == 0 { Start::First } else { Start::Last },
            ordered: header.order,
            attempt_id: header.attempt_id,
            from: queues(header.queue_id),
            filter: &filter,
            group: header.consumer_group,
            topic: header.topic,
        };
        let popped = self.lease(&pop).await?;
        let (starts, offsets) = offset_lists(header.topic, &popped.deliveries);
        let lists = PopReply {
            start_offset_info: Some(&starts),
            msg_offset_info: Some(&offsets),
            ..PopReply::default()
        };
        Ok(self.pop_reply(popped, lists))
    }

    pub(super) async fn pop_lite(&self, request: &Frame) -> Outcome {
        let header: header::PopLite = request.header()?;
        let group = header.consumer_group;
        let pop = Pop {
            max_messages: not_negative("message count", header.max_messages)?,
            invisible: invisible(header.invisible_time)?,
            wait: wait(header.poll_time),
            ordered: true,
            attempt_id: header.attempt_id,
            from: PopFrom::LiteTopicsOf(header.client_id),
            ..Pop::new(group, header.topic)
        };
        self.broker.clients().join_lite_readers(
            &self.client(request, header.client_id)?,
            group,
            self.broker.now(),
        )?;
        let popped = self.lease(&pop).await?;
        // Java puts these counts in place of the records' own.
        let counts: Vec<_> =
            popped.deliveries.iter().map(|each| each.retries.to_string()).collect();
        Ok(self.pop_reply(
            popped,
            PopReply { order_count_info: Some(&counts.join(";")), ..PopReply::default() },
        ))
    }

    /// Like a pull, it takes a turn to read and none to wait.
    async fn lease(&self, pop: &Pop<'_>) -> Outcome<Popped> {
        // It is kept for as long as the leases.
        pop.attempt_id
            .filter(|id| !id.is_empty())
            .map(|id| short_name("attempt id", id))
            .transpose()?;
        let at_once = self.read(self.broker.pop(&Pop { wait: Duration::ZERO, ..*pop })).await;
        match at_once.map_err(codes::of_consumer)? {
            nothing if nothing.deliveries.is_empty() && !pop.wait.is_zero() => {
                Ok(self.broker.pop(pop).await?)
            }
            popped => Ok(popped),
        }
    }

    fn pop_reply(&self, popped: Popped, lists: PopReply) -> Reply {
        let is_found = !popped.deliveries.is_empty();
        self.statistics.count_read(is_found);
        let code = if is_found { ResponseCode::SUCCESS } else { ResponseCode::POLLING_TIMEOUT };
        let header = PopReply {
            pop_time: popped.pop_time.0 as i64,
            invisible_time: popped.invisible.as_millis() as i64,
            revive_queue: popped.revive_queue,
            rest: popped.remaining as i64,
            ..lists
        };
        Reply::new(code, "").header(&header).body(popped.records)
    }

    pub(super) async fn peek(&self, request: &Frame) -> Outcome {
        let header: header::Peek = request.header()?;
        let pop = Pop {
            max_messages: not_negative("message count", header.max_messages)?,
            from: queues(header.queue_id),
            ..Pop::new(header.consumer_group, header.topic)
        };
        let (records, rest) = self.read(self.broker.peek(&pop)).await?;
        let code =
            if records.is_empty() { ResponseCode::PULL_NOT_FOUND } else { ResponseCode::SUCCESS };
        Ok(Reply::new(code, "")
            .header(&PopReply { rest: rest as i64, ..PopReply::default() })
            .body(records))
    }

    pub(super) async fn notification(&self, request: &Frame) -> Outcome {
        let header: header::Notification = request.header()?;
        let filter = codes::filter(header.expression_type, header.expression)?;
        let lite_reader = header.client_id.filter(|_| header.is_lite_consumer);
        let from = lite_reader.map_or(queues(header.queue_id), PopFrom::LiteTopicsOf);
        let pop = Pop {
            wait: wait(header.poll_time),
            ordered: header.order,
            attempt_id: header.attempt_id,
            from,
            filter: &filter,
            ..Pop::new(header.consumer_group, header.topic)
        };
        let (has_message, polling_full) = match self.broker.has_messages(&pop).await {
            Err(Error::TooManyWaiting) => (false, true),
            other => (other?, false),
        };
        Ok(Reply::ok().header(&NotificationReply { has_message, polling_full }))
    }

    pub(super) fn polling_info(&self, request: &Frame) -> Outcome {
        let header: header::PollingInfo = request.header()?;
        let waiting = self.broker.waiting_pops(
            header.consumer_group,
            header.topic,
            header.queue_id.try_into().ok(),
        )?;
        Ok(Reply::ok().header(&PollingInfoReply { waiting: waiting as i32 }))
    }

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

fn queues<'a>(queue_id: i32) -> PopFrom<'a> {
    queue_id.try_into().map_or(PopFrom::AllQueues, PopFrom::Queue)
}

fn invisible(millis: i64) -> Outcome<Duration> {
    not_negative("invisible time", millis).map(Duration::from_millis)
}

/// As in Java, the header says which message is meant, and the receipt which lease.
fn parse_receipt(text: &str, queue_id: i32, offset: i64) -> Outcome<Receipt> {
    let (queue_id, offset) = (not_negative("queue id", queue_id)?, not_negative("offset", offset)?);
    Ok(Receipt { queue_id, offset, ..text.parse().map_err(codes::invalid)? })
}

/// The two lists from which a client builds its receipts.
fn offset_lists(topic: &str, deliveries: &[Delivery]) -> (String, String) {
    // Java looks each record up under a mark that it derives from the topic's name.
    let retry = u8::from(topic.starts_with(name::RETRY_PREFIX));
    let (mut starts, mut offsets) = (String::new(), String::new());
    for queue in deliveries.chunk_by(|a, b| a.queue_id == b.queue_id) {
        let Delivery { queue_id, start_offset, offset, .. } = queue[0];
        let separator = if starts.is_empty() { "" } else { ";" };
        write!(starts, "{separator}{retry} {queue_id} {start_offset}")
            .and_then(|()| write!(offsets, "{separator}{retry} {queue_id} {offset}"))
            .and_then(|()| {
                queue[1..].iter().try_for_each(|next| write!(offsets, ",{}", next.offset))
            })
            .expect("a string takes any text");
    }
    (starts, offsets)
}
