//! ReceiveMessage.

use std::time::Duration;

use rocketmq_common::{GroupConfig, Record};

use super::leases::MAX_INVISIBLE;
use super::{Caller, MessagingProcessor, check, outgoing};
use crate::proto::receive_message_response::Content;
use crate::proto::{self, ClientType, Code, Resource, Status};
use crate::session::HeldLeases;
use crate::{Delivery, Lease, ProxyError, ProxyResult, Receive, Session};

const MIN_INVISIBLE: Duration = Duration::from_secs(10);
const MAX_ATTEMPT_ID_BYTES: usize = 128;
/// How long before the caller's deadline an empty answer leaves, at most.
const ANSWER_MARGIN: Duration = Duration::from_secs(1);

/// The parts of a streamed answer. Messages are converted as the client takes them, so a batch of
/// compressed bodies is never inflated all at once.
pub(crate) struct Parts<T> {
    pub parts: Box<dyn Iterator<Item = T> + Send>,
    /// The size of the records that they are made from.
    pub bytes: usize,
}

impl<T> Parts<T> {
    pub fn new(bytes: usize, parts: impl IntoIterator<Item = T, IntoIter: Send + 'static>) -> Self {
        Self { parts: Box::new(parts.into_iter()), bytes }
    }
}

impl MessagingProcessor {
    pub async fn receive_message(
        &self,
        caller: Caller<'_>,
        request: &proto::ReceiveMessageRequest,
    ) -> ProxyResult<Parts<Content>> {
        let queue = check::required("message_queue", &request.message_queue)?;
        let topic = check::topic("message_queue.topic", &queue.topic)?;
        let group = check::group(&request.group)?;
        let filter = check::filter(&request.filter_expression)?;
        let max_messages = check::batch_size(request.batch_size)?;
        let wait = self.polling_time(caller, request.long_polling_timeout)?;
        let invisible = match (request.auto_renew, request.invisible_duration) {
            (true, _) => HeldLeases::TERM,
            (false, asked) => {
                let range = MIN_INVISIBLE..=MAX_INVISIBLE;
                check::duration(Code::IllegalInvisibleTime, "invisible_duration", asked, range)?
            }
        };
        if request.attempt_id().len() > MAX_ATTEMPT_ID_BYTES {
            let problem = format_args!("is longer than {MAX_ATTEMPT_ID_BYTES} bytes");
            return Err(check::bad_request("attempt_id", problem));
        }

        let session = self.session(caller).await?;
        let config = self.services.group(group).await?;
        let receive = Receive {
            topic,
            group: &config,
            client_id: caller.client_id,
            // A push consumer waits on each broker. Others pick a queue blindly, one at a time.
            broker: queue
                .broker
                .as_ref()
                .filter(|_| request.auto_renew)
                .map(|broker| &*broker.name),
            filter,
            max_messages,
            invisible,
            wait,
            attempt_id: request.attempt_id.as_deref().filter(|id| !id.is_empty()),
            lite: is_lite(&session, &config),
        };
        let received = self.stopping.run_until_cancelled(self.services.receive(&receive)).await;
        let deliveries = received.transpose()?.unwrap_or_default();
        if deliveries.is_empty() {
            let status = ProxyError::new(Code::MessageNotFound, "no new message").into();
            return Ok(Parts::new(0, [Content::Status(status)]));
        }

        let now = self.clock.now();
        if request.auto_renew && self.config.session.auto_renew_enabled {
            for Delivery { handle, .. } in &deliveries {
                let lease =
                    Lease { topic: topic.into(), group: group.into(), handle: handle.clone() };
                session.leases.hold(now, handle.to_string(), lease);
            }
        }
        let (topic, max_body) = (queue.topic.clone(), self.notices.max_body_bytes);
        let bytes = deliveries.iter().map(|delivery| delivery.record.len()).sum();
        let messages =
            deliveries.into_iter().filter_map(move |each| deliver(&each, &topic, max_body));
        let parts =
            [Content::Status(Status::ok())].into_iter().chain(messages.map(Content::Message));
        Ok(Parts::new(bytes, parts.chain([Content::DeliveryTimestamp(outgoing::timestamp(now))])))
    }

    /// How long to wait for a first message, so that the answer still comes before the deadline.
    pub(super) fn polling_time(
        &self,
        caller: Caller<'_>,
        asked: Option<prost_types::Duration>,
    ) -> ProxyResult<Duration> {
        let limits = &self.config.session;
        let asked = asked
            .map_or(Some(limits.max_long_polling_timeout), check::not_negative)
            .ok_or_else(|| {
                ProxyError::field(Code::IllegalPollingTime, "long_polling_timeout", "is negative")
            })?;
        let wait = asked.clamp(limits.min_long_polling_timeout, limits.max_long_polling_timeout);
        let in_time = |timeout: Duration| wait.min(timeout - ANSWER_MARGIN.min(timeout / 4));
        Ok(caller.timeout.map_or(wait, in_time))
    }
}

/// A receive does not say whether it is a lite one. After a restart it may come before the
/// client's settings, and then the group has to tell.
fn is_lite(session: &Session, group: &GroupConfig) -> bool {
    match session.client_type() {
        ClientType::LitePushConsumer | ClientType::LiteSimpleConsumer => true,
        ClientType::Unspecified => group.lite_parent().is_some(),
        _ => false,
    }
}

fn deliver(
    delivery: &Delivery,
    topic: &Option<Resource>,
    max_body: usize,
) -> Option<proto::Message> {
    let record = Record::parse(&delivery.record)
        .inspect_err(|error| tracing::error!(%error, "a broker delivered a damaged record"))
        .ok()?;
    let mut message = outgoing::message(&delivery.record, &record, max_body);
    message.topic.clone_from(topic);
    let system = message.system_properties.get_or_insert_default();
    system.receipt_handle = Some(delivery.handle.to_string());
    system.invisible_duration = delivery.handle.receipt.invisible.try_into().ok();
    system.delivery_attempt = Some(outgoing::attempt(delivery.retries));
    Some(message)
}
