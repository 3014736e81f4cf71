//! Sends, and pushing back on producers that are ahead of the disk.

use std::fmt::Write;
use std::future::pending;
use std::net::SocketAddr;
use std::slice;
use std::sync::Arc;

use rocketmq_common::{Message, OffsetId, Properties, property, sys_flag};
use rocketmq_remoting::body::Batch;
use rocketmq_remoting::header::{SendMessage, SendReply};
use rocketmq_remoting::{Answered, Frame, Reply, Responder, ResponseCode};
use tokio::time::{Instant, timeout};

use super::{Session, timestamp};
use crate::{Error, NewTopic, SendOptions, Sent};

/// From this version (3.4.9) on, a client's limit on retries replaces its group's.
const FIRST_VERSION_WITH_OWN_RETRY_LIMIT: i32 = 121;

/// The reply lists an id for each message, and its header must hold them all.
const MAX_BATCH: usize = 16_384;

/// One connection's sends. A single message to a known topic takes no allocation here.
#[derive(Default)]
pub(super) struct Intake {
    /// The offset ids of the reply being written.
    ids: String,
    /// When sends began to be put off, if none has been taken since.
    blocked_since: Option<Instant>,
}

impl Intake {
    pub fn take(
        &mut self,
        session: &Arc<Session>,
        request: &Frame,
        responder: Responder<'_>,
    ) -> Answered {
        let header: SendMessage = match request.header() {
            Ok(header) => header,
            Err(error) => return responder.send(error),
        };
        let (message, options) = (session.message(&header, request), options(&header, request));
        let refusal = if responder.is_congested() {
            Error::Busy
        } else if header.batch {
            match unpack(&message).and_then(|batch| session.broker.send_batch(&batch, &options)) {
                Ok(sent) => {
                    let (sent, mark) = sent.into_parts();
                    return self.accept(session, &sent, mark, responder);
                }
                Err(error) => error,
            }
        } else {
            match session.broker.send(&message, &options) {
                Ok(sent) => {
                    let (sent, mark) = sent.into_parts();
                    return self.accept(session, slice::from_ref(&sent), mark, responder);
                }
                Err(error) => error,
            }
        };
        match refusal {
            Error::Busy => self.push_back(session, responder),
            other => responder.send(other),
        }
    }

    fn accept(
        &mut self,
        session: &Session,
        sent: &[Sent],
        mark: u64,
        responder: Responder<'_>,
    ) -> Answered {
        self.blocked_since = None;
        let recall_handle = sent[0].recall_handle.as_ref().map(ToString::to_string);
        let header = SendReply {
            recall_handle: recall_handle.as_deref(),
            ..reply_header(sent, session.address, &mut self.ids)
        };
        if !sent[0].created_topic {
            return responder.succeed_after(mark, &header);
        }
        let (reply, announcer) =
            (Reply::ok().header(&header).after(mark), session.announcer.clone());
        responder.send_when(async move { announcer.caught_up().await }, reply)
    }

    /// Stops reading until there is room. Past the limit on that wait it sheds sends instead, so
    /// that the heartbeats, acks and lock renewals behind them get through.
    fn push_back(&mut self, session: &Arc<Session>, responder: Responder<'_>) -> Answered {
        let (now, limit) = (Instant::now(), session.broker.settings().send_wait);
        let waited = now - *self.blocked_since.get_or_insert(now);
        if waited >= limit {
            let remark = format!("[TIMEOUT_CLEAN_QUEUE] no room for {limit:?}: {}", Error::Busy);
            return responder.send(Reply::new(ResponseCode::SYSTEM_BUSY, remark));
        }
        let (broker, is_congested) = (session.broker.clone(), responder.is_congested());
        let room = async move { if is_congested { pending().await } else { broker.room().await } };
        responder.stall(async move { timeout(limit - waited, room).await.unwrap_or(()) })
    }
}

pub(super) fn reply_header<'a>(
    sent: &'a [Sent],
    broker: SocketAddr,
    ids: &'a mut String,
) -> SendReply<'a> {
    ids.clear();
    for &Sent { position, .. } in sent {
        write!(ids, "{},", OffsetId { broker, position }).expect("a string takes any text");
    }
    SendReply {
        msg_id: ids.trim_end_matches(','),
        queue_id: sent[0].queue_id as i32,
        queue_offset: sent[0].queue_offset as i64,
        transaction_id: Some(&sent[0].unique_id),
        recall_handle: None,
        region: Some("DefaultRegion"),
        trace_on: true,
    }
}

pub(super) fn options<'a>(header: &SendMessage<'a>, request: &Frame) -> SendOptions<'a> {
    SendOptions {
        queue_id: header.queue_id.try_into().ok(),
        new_topic: NewTopic {
            template: header.default_topic,
            queues: header.default_topic_queues.max(0) as u32,
        },
        max_retries: retry_limit(header.max_reconsume_times, request),
    }
}

pub(super) fn retry_limit(limit: Option<i32>, request: &Frame) -> Option<u32> {
    limit.filter(|_| request.version >= FIRST_VERSION_WITH_OWN_RETRY_LIMIT)?.try_into().ok()
}

/// The messages in the body of `batch`.
fn unpack<'a>(batch: &Message<'a>) -> Result<Vec<Message<'a>>, Error> {
    let is_delayed = batch.properties.get(property::DELAY_LEVEL).is_some_and(|level| level != "0");
    if is_delayed || batch.sys_flag & (sys_flag::TRANSACTION_MASK | sys_flag::COMPRESSED) != 0 {
        let rule = "a batch as a whole cannot be delayed, transactional or compressed";
        return Err(Error::IllegalMessage(rule.into()));
    }
    Batch::new(batch.body)
        .enumerate()
        .map(|(index, entry)| match entry {
            _ if index == MAX_BATCH => {
                Err(Error::IllegalMessage(format!("a batch may hold {MAX_BATCH} messages")))
            }
            Ok(entry) => Ok(Message {
                body: entry.body,
                properties: entry.properties,
                flag: entry.flag,
                ..*batch
            }),
            Err(error) => Err(Error::IllegalMessage(error.to_string())),
        })
        .collect()
}

impl Session {
    pub(super) fn message<'a>(&self, header: &SendMessage<'a>, request: &'a Frame) -> Message<'a> {
        Message {
            topic: header.topic,
            body: &request.body,
            properties: Properties::new(header.properties),
            flag: header.flag,
            sys_flag: header.sys_flag,
            born_at: timestamp(header.born_timestamp),
            born_host: self.peer,
            store_host: self.address,
            reconsume_times: header.reconsume_times.max(0) as u32,
        }
    }
}
