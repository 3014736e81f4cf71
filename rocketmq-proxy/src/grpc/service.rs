//! `MessagingService`: each RPC passes the gate, goes to the processor, and has any error put in
//! the response's own status, which is where clients look.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{self, BoxStream, StreamExt};
use rocketmq_common::property;
use rocketmq_remoting::Endpoints;
use tonic::metadata::MetadataMap;
use tonic::{Request, Response, Streaming};

use super::account::Account;
use super::telemetry;
use crate::gate::Area;
use crate::processor::check::name_of;
use crate::processor::{Caller, Parts};
use crate::proto::messaging_service_server::MessagingService;
use crate::proto::*;
use crate::runtime::Core;
use crate::{Call, Envelope, Outcome, ProxyResult};

type Answer<T> = Result<Response<T>, tonic::Status>;
pub(super) type Streamed<T> = BoxStream<'static, Result<T, tonic::Status>>;

/// The service of one connection.
#[derive(Clone)]
pub(super) struct ProxyGrpcService {
    pub core: Arc<Core>,
    endpoints: Endpoints,
    account: Account,
}

impl ProxyGrpcService {
    pub fn new(core: Arc<Core>, endpoints: Endpoints, account: Account) -> Self {
        Self { core, endpoints, account }
    }

    pub fn caller<'a>(&self, metadata: &'a MetadataMap) -> Caller<'a> {
        let header = |name| str::from_utf8(metadata.get(name)?.as_encoded_bytes()).ok();
        Caller {
            client_id: header("x-mq-client-id").unwrap_or_default(),
            peer: self.endpoints.peer,
            local: self.endpoints.local,
            timeout: header("grpc-timeout").and_then(parse_timeout),
        }
    }

    pub fn call<'a>(
        &self,
        operation: &'static str,
        metadata: &'a MetadataMap,
        (topics, group): (&'a [&'a str], &'a str),
    ) -> Call<'a> {
        Call {
            operation,
            peer: self.endpoints.peer,
            topics: if topics == [""] { &[] } else { topics },
            group: Some(group).filter(|group| !group.is_empty()),
            envelope: Envelope::Grpc(metadata),
        }
    }

    /// Runs `work` if the gate lets it. `code` reads the status of what it returns.
    pub async fn gated<'a, T>(
        &self,
        (operation, area): (&'static str, Area),
        metadata: &MetadataMap,
        (topics, group): (&[&str], &str),
        traceparent: impl FnOnce() -> Option<&'a str>,
        work: Pin<&mut impl Future<Output = ProxyResult<T>>>,
        code: impl FnOnce(&T) -> Code,
    ) -> ProxyResult<T> {
        let call = self.call(operation, metadata, (topics, group));
        let mut passage = self.core.gate.begin(&call, traceparent);
        let result = match passage.admit(area).await {
            Ok(()) if area == Area::LongPoll => {
                self.core.gate.unless_revoked(&call, work).await.flatten()
            }
            Ok(()) => work.await,
            Err(refusal) => Err(refusal),
        };
        passage.outcome = match result.as_ref().map_or_else(|error| error.code(), code) {
            Code::Ok => Outcome::Succeeded,
            code => Outcome::Failed(code.into()),
        };
        result
    }
}

/// Reads `grpc-timeout`: a number and a letter for its unit.
fn parse_timeout(text: &str) -> Option<Duration> {
    let (count, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    Some(unit * count.parse().ok()?)
}

fn queue_topic(queue: &Option<MessageQueue>) -> &str {
    queue.as_ref().map_or("", |queue| name_of(&queue.topic))
}

fn traceparent(message: &Message) -> Option<&str> {
    let in_property = message.user_properties.get(property::TRACEPARENT);
    in_property.or(message.system_properties.as_ref()?.trace_context.as_ref()).map(String::as_str)
}

/// Implements the service from a table of its RPCs, each with the area whose permits it takes and
/// the topic and group that it is about, and for a send the trace that it belongs to.
macro_rules! messaging_service {
    (
        unary { $(
            $name:ident $method:ident($request:ident: $input:ty) -> $output:ident
                in $area:ident, $topic:expr, $group:expr $(, $trace:expr)?;
        )* }
        long_polls { $(
            $poll:ident $poll_method:ident($poll_input:ty) -> $stream:ident of $part:ident
                with $content:ty;
        )* }
    ) => {
        #[async_trait::async_trait]
        impl MessagingService for ProxyGrpcService {
            $(async fn $method(&self, call: Request<$input>) -> Answer<$output> {
                let (metadata, $request) = (call.metadata(), call.get_ref());
                let work = pin!(self.core.processor.$method(self.caller(metadata), $request));
                let code = |answer: &$output| answer.status.as_ref().map_or(Code::Ok, Status::code);
                let rpc = (stringify!($name), Area::$area);
                let trace = || None$(.or($trace))?;
                let result = self.gated(rpc, metadata, (&[$topic], $group), trace, work, code).await;
                Ok(Response::new(result.unwrap_or_else(|error| {
                    let mut answer = $output::default();
                    answer.status.replace(error.into());
                    answer
                })))
            })*

            $(type $stream = Streamed<$part>;

            async fn $poll_method(&self, call: Request<$poll_input>) -> Answer<Self::$stream> {
                let (metadata, request) = (call.metadata(), call.get_ref());
                let work = pin!(self.core.processor.$poll_method(self.caller(metadata), request));
                let about = (&[queue_topic(&request.message_queue)][..], name_of(&request.group));
                let rpc = (stringify!($poll), Area::LongPoll);
                let parts = self.gated(rpc, metadata, about, || None, work, |_| Code::Ok).await;
                let Parts { parts, bytes } = parts.unwrap_or_else(|error| {
                    Parts::new(0, [<$content>::Status(error.into())])
                });
                let unread = self.account.charge(bytes);
                let parts = parts.map(move |part| {
                    let _until_the_end = &unread;
                    Ok($part { content: Some(part) })
                });
                Ok(Response::new(stream::iter(parts).boxed()))
            })*

            type TelemetryStream = Streamed<TelemetryCommand>;

            async fn telemetry(&self, call: Request<Streaming<TelemetryCommand>>) -> Answer<Self::TelemetryStream> {
                Ok(Response::new(telemetry::serve(self.clone(), call)))
            }
        }
    };
}

messaging_service! {
    unary {
        QueryRoute query_route(it: QueryRouteRequest) -> QueryRouteResponse
            in Route, name_of(&it.topic), "";
        QueryAssignment query_assignment(it: QueryAssignmentRequest) -> QueryAssignmentResponse
            in Route, name_of(&it.topic), name_of(&it.group);
        SendMessage send_message(it: SendMessageRequest) -> SendMessageResponse
            in Producer, it.messages.first().map_or("", |first| name_of(&first.topic)), "",
            it.messages.first().and_then(traceparent);
        EndTransaction end_transaction(it: EndTransactionRequest) -> EndTransactionResponse
            in Producer, name_of(&it.topic), "";
        RecallMessage recall_message(it: RecallMessageRequest) -> RecallMessageResponse
            in Producer, name_of(&it.topic), "";
        AckMessage ack_message(it: AckMessageRequest) -> AckMessageResponse
            in Consumer, name_of(&it.topic), name_of(&it.group);
        ChangeInvisibleDuration change_invisible_duration(it: ChangeInvisibleDurationRequest)
            -> ChangeInvisibleDurationResponse
            in Consumer, name_of(&it.topic), name_of(&it.group);
        ForwardMessageToDeadLetterQueue
            forward_message_to_dead_letter_queue(it: ForwardMessageToDeadLetterQueueRequest)
            -> ForwardMessageToDeadLetterQueueResponse
            in Consumer, name_of(&it.topic), name_of(&it.group);
        UpdateOffset update_offset(it: UpdateOffsetRequest) -> UpdateOffsetResponse
            in Consumer, queue_topic(&it.message_queue), name_of(&it.group);
        GetOffset get_offset(it: GetOffsetRequest) -> GetOffsetResponse
            in Consumer, queue_topic(&it.message_queue), name_of(&it.group);
        QueryOffset query_offset(it: QueryOffsetRequest) -> QueryOffsetResponse
            in Consumer, queue_topic(&it.message_queue), "";
        Heartbeat heartbeat(it: HeartbeatRequest) -> HeartbeatResponse
            in ClientManager, "", name_of(&it.group);
        SyncLiteSubscription sync_lite_subscription(it: SyncLiteSubscriptionRequest)
            -> SyncLiteSubscriptionResponse
            in ClientManager, name_of(&it.topic), name_of(&it.group);
        NotifyClientTermination notify_client_termination(it: NotifyClientTerminationRequest)
            -> NotifyClientTerminationResponse
            in ClientManager, "", name_of(&it.group);
    }
    long_polls {
        ReceiveMessage receive_message(ReceiveMessageRequest)
            -> ReceiveMessageStream of ReceiveMessageResponse with receive_message_response::Content;
        PullMessage pull_message(PullMessageRequest)
            -> PullMessageStream of PullMessageResponse with pull_message_response::Content;
    }
}
