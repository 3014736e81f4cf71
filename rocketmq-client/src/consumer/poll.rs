//! One pop from one broker.

use std::sync::Arc;
use std::time::Duration;

use rocketmq_common::Timestamp;
use rocketmq_common::filter::Filter;
use rocketmq_remoting::header::{Pop, PopLite};
use rocketmq_remoting::{Frame, ResponseCode};
use tokio::time::Instant;

use super::delivery::Source;
use super::pop::Terms;
use super::{Delivery, Lease, leases};
use crate::membership::Member;
use crate::{Client, Received, Result, millis, now};

/// A pop from all of a topic's queues on one broker, for a host that keeps the leases itself.
#[derive(Clone, Copy, Debug)]
pub struct PopRequest<'a> {
    /// The consumer group.
    pub group: &'a str,
    /// The topic, or the parent of the lite topics.
    pub topic: &'a str,
    /// The member whose lite topics are popped in place of the topic's queues.
    pub lite_client: Option<&'a str>,
    /// Which messages are wanted.
    pub filter: &'a Filter,
    /// How many at most.
    pub max_messages: u32,
    /// How long their leases last.
    pub invisible: Duration,
    /// How long the broker waits if there are none.
    pub wait: Duration,
    /// The time now.
    pub born_at: Timestamp,
    /// Whether a new group starts at the end, unless the broker finds the topic young.
    pub skips_backlog: bool,
    /// Whether a queue gives nothing more until its last batch is acknowledged.
    pub is_ordered: bool,
    /// An ordered pop that is repeated with the same id gets the same batch.
    pub attempt_id: Option<&'a str>,
}

impl Client {
    /// Sends a pop, and returns the reply if it holds messages. [`leases`] reads that.
    pub async fn pop_from(&self, broker: &str, request: PopRequest<'_>) -> Result<Option<Frame>> {
        let PopRequest { group: consumer_group, topic, filter, attempt_id, .. } = request;
        let (invisible_time, poll_time) = (millis(request.invisible), millis(request.wait));
        let (max_messages, born_time) = (request.max_messages as i32, request.born_at.0 as i64);
        let timeout = request.wait.saturating_add(self.timeout());
        let reply = if let Some(client_id) = request.lite_client {
            let pop = PopLite {
                client_id,
                consumer_group,
                topic,
                max_messages,
                invisible_time,
                poll_time,
                born_time,
                attempt_id,
            };
            self.call_broker(broker, &pop, &[], timeout).await?
        } else {
            let pop = Pop {
                consumer_group,
                topic,
                queue_id: -1,
                max_messages,
                invisible_time,
                poll_time,
                born_time,
                init_mode: request.skips_backlog.into(),
                expression_type: Some(filter.kind()),
                expression: Some(filter.expression()),
                order: request.is_ordered,
                attempt_id,
            };
            self.call_broker(broker, &pop, &[], timeout).await?
        };
        match reply.status() {
            ResponseCode::POLLING_TIMEOUT | ResponseCode::PULL_NOT_FOUND => return Ok(None),
            ResponseCode::TOPIC_NOT_EXIST => self.0.routing.forget(topic),
            _ => {}
        }
        Ok(Some(reply.success()?))
    }
}

/// A pop that a [`PopConsumer`](super::PopConsumer) keeps open.
pub(super) struct Poll {
    pub member: Arc<Member>,
    pub source: Arc<Source>,
    pub terms: Arc<Terms>,
    pub broker: String,
    pub attempt_id: String,
    pub started: Instant,
    pub wait: Duration,
}

impl Poll {
    pub async fn run(&self) -> Result<Vec<Delivery>> {
        let Self { member, source, terms, broker, .. } = self;
        member.be_known_to(broker).await?;
        let request = PopRequest {
            group: &source.group,
            topic: &source.topic,
            lite_client: source.is_lite.then_some(&member.id),
            filter: &terms.filter,
            max_messages: terms.batch.into(),
            invisible: terms.invisible,
            wait: self.wait,
            born_at: now(),
            skips_backlog: terms.skips_backlog,
            is_ordered: terms.is_ordered,
            attempt_id: Some(&self.attempt_id),
        };
        let Some(reply) = source.client.pop_from(broker, request).await? else {
            return Ok(Vec::new());
        };
        let leases = leases(&reply, &source.topic, broker, source.is_lite)?;
        let deliver = |(mut message, Lease { receipt, retries, .. }): (Received, _)| {
            message.retries = retries;
            Delivery { source: source.clone(), message, receipt }
        };
        let deliveries = Received::split(&reply.body, broker)?.into_iter().zip(leases).map(deliver);
        // Apache's broker compares only the hashes of tags.
        let (wanted, strays): (Vec<_>, Vec<_>) = deliveries.partition(|each| {
            terms.filter.is_sql() || terms.filter.matches(each.message.record().properties())
        });
        if let Err(error) = Delivery::ack_all(&strays).await {
            tracing::debug!(%error, "could not pass over messages with other tags");
        }
        Ok(wanted)
    }
}
