//! What producers ask: sends, replies, verdicts and recalls; and a consumer's send-back.

use std::fmt::Write;
use std::future::pending;
use std::net::SocketAddr;
use std::slice;
use std::sync::Arc;

use rocketmq_common::{Message, OffsetId, Properties, RecallHandle, property, sys_flag};
use rocketmq_remoting::body::Batch;
use rocketmq_remoting::header::{self, PushReply, RecallReply, SendMessage, SendReply};
use rocketmq_remoting::{Answered, Frame, Refusal, Reply, Responder, ResponseCode};
use tokio::time::{Instant, timeout};

use super::{Outcome, Session, codes, confirm, link, not_negative, timestamp};
use crate::{EndTransaction, Error, NewTopic, Retry, SendBack, SendOptions, Sent, Verdict};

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
            ..send_reply(sent, session.address, &mut self.ids)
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

fn send_reply<'a>(sent: &'a [Sent], broker: SocketAddr, ids: &'a mut String) -> SendReply<'a> {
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

fn options<'a>(header: &SendMessage<'a>, request: &Frame) -> SendOptions<'a> {
    SendOptions {
        queue_id: header.queue_id.try_into().ok(),
        new_topic: NewTopic {
            template: header.default_topic,
            queues: header.default_topic_queues.max(0) as u32,
        },
        max_retries: retry_limit(header.max_reconsume_times, request),
    }
}

fn retry_limit(limit: Option<i32>, request: &Frame) -> Option<u32> {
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
    fn message<'a>(&self, header: &SendMessage<'a>, request: &'a Frame) -> Message<'a> {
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

    /// Stores a reply message, and hands it to the client that waits for it.
    pub(super) async fn send_reply(&self, request: &Frame) -> Outcome {
        let header: SendMessage = request.header()?;
        let (message, now) = (self.message(&header, request), self.broker.now());
        let requester = message.properties.get(property::REPLY_TO_CLIENT);
        let requester =
            requester.ok_or_else(|| codes::failed("the reply has no REPLY_TO_CLIENT"))?;
        let (sent, mark) = self.broker.send(&message, &options(&header, request))?.into_parts();
        let gone = || codes::failed(format!("the requester {requester:?} is not connected"));
        let requester = self.broker.clients().find(requester).ok_or_else(gone)?;

        let mut properties = message.properties.without(&[property::PUSH_REPLY_TIME]);
        let push = PushReply {
            producer_group: header.producer_group,
            topic: header.topic,
            default_topic: header.default_topic,
            default_topic_queues: header.default_topic_queues,
            queue_id: sent.queue_id as i32,
            sys_flag: header.sys_flag,
            born_timestamp: header.born_timestamp,
            flag: header.flag,
            properties: properties.push(property::PUSH_REPLY_TIME, now).view().as_str(),
            reconsume_times: header.reconsume_times,
            unit_mode: false,
            born_host: &self.peer.to_string(),
            store_host: &self.address.to_string(),
            store_timestamp: now.0 as i64,
        };
        let answer = link::ask(&requester, &push, message.body).await?.success();
        answer.map_err(|refusal| {
            codes::failed(format!("{requester} refused the reply: {refusal}"))
        })?;
        Ok(Reply::ok().header(&send_reply(&[sent], self.address, &mut String::new())).after(mark))
    }

    pub(super) async fn send_back(&self, request: &Frame) -> Outcome {
        let header: header::SendBack = request.header()?;
        let retry = match header.delay_level {
            ..0 => Retry::Never,
            0 => Retry::ByPolicy,
            level => Retry::Level(level as u32),
        };
        let position = not_negative("offset", header.offset)?;
        let max_retries = retry_limit(header.max_reconsume_times, request);
        let send_back = SendBack { group: header.group, position, retry, max_retries };
        let (created_topic, mark) = self.broker.send_back(&send_back).await?.into_parts();
        if created_topic {
            self.announcer.caught_up().await;
        }
        Ok(Reply::ok().after(mark))
    }

    pub(super) async fn end_transaction(&self, request: &Frame) -> Outcome {
        let header: header::EndTransaction = request.header()?;
        let verdict = match header.commit_or_rollback {
            0 => return Ok(Reply::ok()),
            sys_flag::TRANSACTION_COMMIT => Verdict::Commit,
            sys_flag::TRANSACTION_ROLLBACK => Verdict::Rollback,
            other => {
                return Err(codes::invalid(format!("commitOrRollback is 0, 8 or 12, not {other}")));
            }
        };
        let end = EndTransaction {
            position: not_negative("commit log offset", header.commit_log_offset)?,
            producer_group: header.producer_group,
            topic: header.topic,
            unique_id: Some(header.msg_id).filter(|id| !id.is_empty()),
            verdict,
            from_check: header.from_transaction_check,
        };
        // Clients send this one way, so only the log can tell of a refusal.
        let ended = self.broker.end_transaction(&end).await.inspect_err(|error| {
            tracing::warn!(peer = %self.peer, group = end.producer_group, %error, "verdict refused");
        });
        Ok(confirm(ended?))
    }

    pub(super) async fn recall(&self, request: &Frame) -> Outcome {
        let header: header::Recall = request.header()?;
        let illegal =
            |why: &dyn ToString| Refusal::new(ResponseCode::ILLEGAL_OPERATION, why.to_string());
        let handle: RecallHandle = header.recall_handle.parse().map_err(|error| illegal(&error))?;
        if handle.topic != header.topic {
            return Err(illegal(&"the recall handle is for another topic"));
        }
        Ok(confirm(self.broker.recall(&handle).await?)
            .header(&RecallReply { msg_id: &handle.unique_id }))
    }
}
