//! SendMessage, EndTransaction and RecallMessage.

use std::sync::atomic::Ordering;

use rocketmq_common::{Message, RecallHandle, sys_flag};

use super::incoming::Incoming;
use super::routes::accepted_types;
use super::{Caller, MessagingProcessor, check, fan_out, overall};
use crate::proto::{self, Code, MessageType, Status, TransactionResolution, TransactionSource};
use crate::{HalfMessage, ProxyError, ProxyResult, Route, Verdict};

const MAX_MESSAGES: usize = 10_000;

impl MessagingProcessor {
    /// Nothing is stored unless every message is valid.
    pub async fn send_message(
        &self,
        caller: Caller<'_>,
        request: &proto::SendMessageRequest,
    ) -> ProxyResult<proto::SendMessageResponse> {
        let (topic, messages) = self.check_messages(&request.messages)?;
        let route = self.services.route(topic).await?;
        let accepted = accepted_types(route.message_type);
        if let Some(other) = messages.iter().find(|message| !accepted.contains(&message.kind)) {
            let (declared, found) = (route.message_type.name(), other.kind.as_str_name());
            let problem = format_args!("topic {topic} takes {declared} messages, not {found}");
            return Err(ProxyError::field(
                Code::MessagePropertyConflictWithType,
                "message_type",
                problem,
            ));
        }

        let send = |index: usize| self.send_one(caller, topic, &route, &messages[index]);
        let mut results = Vec::with_capacity(messages.len());
        if messages.len() == 1 || messages.iter().any(|message| message.order_key.is_some()) {
            for index in 0..messages.len() {
                results.push(match results.last() {
                    Some(Err(_)) => Err(ProxyError::new(
                        Code::PreconditionFailed,
                        "not sent, because an earlier message of this ordered batch failed",
                    )),
                    _ => send(index).await,
                });
            }
        } else {
            results = fan_out(messages.len(), send).await;
        }

        let entries: Vec<_> = std::iter::zip(results, &messages)
            .map(|(result, message)| proto::SendResultEntry {
                message_id: message.id.to_owned(),
                ..result.unwrap_or_else(|error| proto::SendResultEntry {
                    status: Some(error.into()),
                    ..Default::default()
                })
            })
            .collect();
        let status = overall(entries.iter().map(|entry| &entry.status));
        Ok(proto::SendMessageResponse { status, entries })
    }

    fn check_messages<'a>(
        &self,
        messages: &'a [proto::Message],
    ) -> ProxyResult<(&'a str, Vec<Incoming<'a>>)> {
        if !(1..=MAX_MESSAGES).contains(&messages.len()) {
            return Err(check::bad_request(
                "messages",
                format_args!("expected 1 to {MAX_MESSAGES}"),
            ));
        }
        let topic = check::topic("topic", &messages[0].topic)?;
        let (now, grpc) = (self.clock.now(), &self.config.grpc);
        let mut checked = Vec::with_capacity(messages.len());
        let mut room = grpc.max_decoding_message_size;
        for message in messages {
            if check::name_of(&message.topic) != topic {
                return Err(check::bad_request(
                    "topic",
                    "the messages of one request must share it",
                ));
            }
            let message = Incoming::check(message, now, grpc.max_accepted_body())?;
            room = room.checked_sub(message.body.len()).ok_or_else(|| {
                let problem = "inflated, they exceed grpc.maxDecodingMessageSize";
                ProxyError::field(Code::PayloadTooLarge, "messages", problem)
            })?;
            checked.push(message);
        }
        Ok((topic, checked))
    }

    async fn send_one(
        &self,
        caller: Caller<'_>,
        topic: &str,
        route: &Route,
        incoming: &Incoming<'_>,
    ) -> ProxyResult<proto::SendResultEntry> {
        let is_half = incoming.kind == MessageType::Transaction;
        let message = Message {
            properties: incoming.properties.view(),
            sys_flag: if is_half { sys_flag::TRANSACTION_PREPARED } else { 0 },
            born_at: incoming.born_at,
            born_host: caller.peer,
            store_host: caller.local,
            ..Message::new(topic, &incoming.body)
        };
        let turn = self.turn.fetch_add(1, Ordering::Relaxed);
        let queue = incoming
            .order_key
            .map_or_else(|| route.queue_in_turn(turn), |key| route.queue_for_key(key));
        let (mut broker, queue_id) = queue.ok_or_else(|| {
            ProxyError::field(Code::Forbidden, "topic", "it has no writable queue")
        })?;

        let mut sent = self.services.send(broker, queue_id, message).await;
        if sent.as_ref().is_err_and(ProxyError::is_transient) && incoming.order_key.is_none() {
            // A client retries on another queue, but here it is the proxy that picks the queue.
            if let Some((other, queue_id)) = route.queue_elsewhere(broker, turn) {
                (broker, sent) = (other, self.services.send(other, queue_id, message).await);
            }
        }
        let sent = sent?;

        let mut transaction_id = String::new();
        if is_half {
            Box::pin(self.remember_transaction(caller, topic, incoming.id)).await;
            let (queue_offset, position) = (sent.queue_offset, sent.position);
            transaction_id =
                HalfMessage { broker: broker.into(), queue_offset, position }.to_string();
        }
        Ok(proto::SendResultEntry {
            status: Some(Status::ok()),
            message_id: String::new(),
            transaction_id,
            offset: sent.queue_offset as i64,
            recall_handle: sent.recall_handle.unwrap_or_default(),
        })
    }

    /// Makes the caller the one to ask about this half message. One without a session cannot be
    /// asked, but can still give its verdict.
    async fn remember_transaction(&self, caller: Caller<'_>, topic: &str, message_id: &str) {
        if let Ok(session) = self.session(caller).await
            && session.prepare(self.clock.now(), topic, message_id)
        {
            self.services.client_seen(&session, &self.notices).await;
        }
    }

    pub async fn end_transaction(
        &self,
        caller: Caller<'_>,
        request: &proto::EndTransactionRequest,
    ) -> ProxyResult<proto::EndTransactionResponse> {
        let topic = check::topic("topic", &request.topic)?;
        let half = request.transaction_id.parse()?;
        // A producer that does not know yet says so, and is asked again later.
        if request.resolution() != TransactionResolution::Unspecified {
            let verdict = Verdict {
                topic,
                message_id: &request.message_id,
                half,
                commit: request.resolution() == TransactionResolution::Commit,
                checked: request.source() == TransactionSource::SourceServerCheck,
            };
            self.services.end_transaction(&verdict).await?;
            if let Some(session) = self.sessions().get(caller.client_id).await {
                session.settle(&request.message_id);
            }
        }
        Ok(proto::EndTransactionResponse { status: Some(Status::ok()) })
    }

    pub async fn recall_message(
        &self,
        _: Caller<'_>,
        request: &proto::RecallMessageRequest,
    ) -> ProxyResult<proto::RecallMessageResponse> {
        let topic = check::topic("topic", &request.topic)?;
        let handle: RecallHandle = request
            .recall_handle
            .parse()
            .map_err(|error| check::bad_request("recall_handle", error))?;
        if handle.topic != topic {
            return Err(check::bad_request("recall_handle", "it belongs to another topic"));
        }
        self.services.recall(&handle).await?;
        Ok(proto::RecallMessageResponse {
            status: Some(Status::ok()),
            message_id: handle.unique_id,
        })
    }
}
