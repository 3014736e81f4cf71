//! Pops, and the requests that ask what one would find.
//!
//! A request's `bornTime` is not read. Apache's broker compares it with its own clock, and so
//! starves a consumer whose clock is behind.

use std::fmt::Write;
use std::time::Duration;

use rocketmq_common::name;
use rocketmq_remoting::header::{self, NotificationReply, PollingInfoReply, PopReply};
use rocketmq_remoting::{Frame, Reply, ResponseCode};

use super::{Outcome, Session, codes, invisible, not_negative, short_name, wait};
use crate::{Delivery, Error, Pop, PopFrom, Popped, Start};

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
}

fn queues<'a>(queue_id: i32) -> PopFrom<'a> {
    queue_id.try_into().map_or(PopFrom::AllQueues, PopFrom::Queue)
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
