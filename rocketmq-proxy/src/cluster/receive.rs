//! A receive that waits on one broker, or on all of a topic's.
//!
//! One broker gets a waiting pop. Several cannot, since each would lease messages and only one
//! answer is used. They are asked to notify instead, once for all the receives that wait alike.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_all;
use rocketmq_client::{PopRequest, leases};
use rocketmq_common::filter::Filter;
use rocketmq_remoting::{Frame, header};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tokio_util::sync::CancellationToken;

use super::Cluster;
use super::brokers::is_apaches;
use super::topics::MISSING_TOPIC_TTL;
use crate::proto::Code;
use crate::{Delivery, Lease, LeaseHandle, ProxyResult, Receive};

/// Apache's brokers do not notify when an ordered queue is unblocked, so all are asked this often.
const LONGEST_WATCH: Duration = Duration::from_secs(2);
/// Keeps a broker that answers "nothing" at once from being asked in a tight loop.
const SHORTEST_ROUND: Duration = Duration::from_millis(10);
const ALL_QUEUES: i32 = -1;

/// What makes receives wait alike.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Interest {
    broker: String,
    group: String,
    topic: String,
    filter: (&'static str, String),
    lite_client: Option<String>,
}

/// A [`Receive`] that a task can own.
struct Wanted {
    topic: String,
    group: String,
    lite_client: Option<String>,
    filter: Filter,
    orderly: bool,
    max_retries: u32,
    max_messages: u32,
    invisible: Duration,
    attempt_id: Option<String>,
}

impl Cluster {
    pub async fn receive(self: &Arc<Self>, request: &Receive<'_>) -> ProxyResult<Vec<Delivery>> {
        let wanted = Arc::new(Wanted {
            topic: request.topic.into(),
            group: request.group.name.clone(),
            lite_client: request.lite.then(|| request.client_id.into()),
            filter: request.filter.clone(),
            orderly: request.group.consume_message_orderly,
            max_retries: request.group.max_retries,
            max_messages: request.max_messages,
            invisible: request.invisible,
            attempt_id: request.attempt_id.map(Into::into),
        });
        let deadline = Instant::now() + request.wait;
        let mut first = fastrand::usize(..u32::MAX as usize);
        loop {
            let began = Instant::now();
            let brokers = self.brokers_to_ask(request).await?;
            let wait = if brokers.len() == 1 { deadline - began } else { Duration::ZERO };
            let (found, pause) = match self.pop_any(&brokers, first, &wanted, wait).await {
                Err(error) if error.code() == Code::TopicNotFound => {
                    (Vec::new(), MISSING_TOPIC_TTL)
                }
                popped => (popped?, SHORTEST_ROUND),
            };
            if !found.is_empty() {
                return Ok(found);
            }
            if brokers.len() > 1 && pause == SHORTEST_ROUND && Instant::now() < deadline {
                let watches =
                    brokers.iter().map(|it| Box::pin(self.watch(it, &wanted).cancelled_owned()));
                let Ok((_, notified, _)) = timeout_at(deadline, select_all(watches)).await else {
                    return Ok(found);
                };
                first = notified;
            }
            sleep_until(deadline.min(began + pause)).await;
            if Instant::now() >= deadline {
                return Ok(found);
            }
        }
    }

    async fn brokers_to_ask(&self, request: &Receive<'_>) -> ProxyResult<Vec<String>> {
        let route = self.route(request.topic).await?;
        let readable = route.brokers.iter().filter(|it| it.readable > 0).map(|it| &it.broker);
        Ok(match readable.clone().find(|broker| Some(broker.as_str()) == request.broker) {
            Some(assigned) => vec![assigned.clone()],
            None => readable.cloned().collect(),
        })
    }

    /// Asks the brokers in turn, from the one at `first`. Fails only if they all do.
    async fn pop_any(
        self: &Arc<Self>,
        brokers: &[String],
        first: usize,
        wanted: &Arc<Wanted>,
        wait: Duration,
    ) -> ProxyResult<Vec<Delivery>> {
        let mut result =
            Err(crate::ProxyError::field(Code::Forbidden, "topic", "it has no readable queue"));
        for index in first..first + brokers.len() {
            match self
                .pop_or_give_back(brokers[index % brokers.len()].clone(), wanted.clone(), wait)
                .await
            {
                Ok(found) if !found.is_empty() => return Ok(found),
                nothing => result = result.or(nothing),
            }
        }
        result
    }

    /// A pop cannot be called off. If the consumer has gone when it ends, its messages go back to
    /// the group at once, instead of staying hidden for their whole lease.
    async fn pop_or_give_back(
        self: &Arc<Self>,
        broker: String,
        wanted: Arc<Wanted>,
        wait: Duration,
    ) -> ProxyResult<Vec<Delivery>> {
        let (cluster, (consumer, popped)) = (self.clone(), oneshot::channel());
        self.tasks.spawn_until_stopped(async move {
            if let Err(Ok(unclaimed)) = consumer.send(cluster.pop(&broker, &wanted, wait).await) {
                for delivery in unclaimed {
                    _ = cluster
                        .change_invisible(&wanted.lease(delivery.handle), Duration::ZERO, true)
                        .await;
                }
            }
        });
        popped.await.unwrap_or(Ok(Vec::new()))
    }

    async fn pop(
        &self,
        broker: &str,
        wanted: &Wanted,
        wait: Duration,
    ) -> ProxyResult<Vec<Delivery>> {
        let request = PopRequest {
            group: &wanted.group,
            topic: &wanted.topic,
            lite_client: wanted.lite_client.as_deref(),
            filter: &wanted.filter,
            max_messages: wanted.max_messages,
            invisible: wanted.invisible,
            wait,
            born_at: self.clock.now(),
            skips_backlog: true,
            is_ordered: wanted.orderly,
            attempt_id: wanted.attempt_id.as_deref(),
        };
        match self.brokers.client.pop_from(broker, request).await? {
            Some(reply) => self.sift(&reply, broker, wanted).await,
            None => Ok(Vec::new()),
        }
    }

    /// Does what Apache's brokers leave to a proxy: they match tags only by hash, and never give up
    /// on a message. If one of these calls fails, the message comes back and is dealt with then.
    async fn sift(
        &self,
        reply: &Frame,
        broker: &str,
        wanted: &Wanted,
    ) -> ProxyResult<Vec<Delivery>> {
        let is_lite = wanted.lite_client.is_some();
        let mut kept = Vec::new();
        for rocketmq_client::Lease { record, receipt, retries } in
            leases(reply, &wanted.topic, broker, is_lite)?
        {
            let handle = LeaseHandle::of(&record, receipt, is_lite);
            if !is_lite && !wanted.filter.is_sql() && !wanted.filter.matches(record.properties()) {
                _ = self.ack(&wanted.lease(handle)).await;
            } else if retries > wanted.max_retries && is_apaches(reply) {
                _ = self.dead_letter(&wanted.lease(handle)).await;
            } else {
                kept.push(Delivery {
                    record: reply.body.slice_ref(record.as_bytes()),
                    handle,
                    retries,
                });
            }
        }
        Ok(kept)
    }

    /// A token that is cancelled when `broker` is worth asking again.
    fn watch(self: &Arc<Self>, broker: &str, wanted: &Arc<Wanted>) -> CancellationToken {
        let interest = Interest {
            broker: broker.into(),
            group: wanted.group.clone(),
            topic: wanted.topic.clone(),
            filter: (wanted.filter.kind(), wanted.filter.expression().into()),
            lite_client: wanted.lite_client.clone(),
        };
        let mut watches = self.watches.lock();
        let watch = watches.entry(interest).or_insert_with_key(|interest| {
            let (cluster, interest, order) = (self.clone(), interest.clone(), wanted.orderly);
            self.tasks.spawn_until_stopped(async move {
                if cluster.notification(&interest, order).await.is_err() {
                    sleep(MISSING_TOPIC_TTL).await;
                }
                cluster.watches.lock().remove(&interest).inspect(CancellationToken::cancel);
            });
            CancellationToken::new()
        });
        watch.clone()
    }

    async fn notification(&self, interest: &Interest, order: bool) -> ProxyResult<()> {
        let request = header::Notification {
            consumer_group: &interest.group,
            topic: &interest.topic,
            queue_id: ALL_QUEUES,
            poll_time: LONGEST_WATCH.as_millis() as i64,
            born_time: self.clock.now().0 as i64,
            order,
            attempt_id: None,
            expression_type: Some(interest.filter.0),
            expression: Some(&interest.filter.1),
            is_lite_consumer: interest.lite_client.is_some(),
            client_id: interest.lite_client.as_deref(),
        };
        let timeout = LONGEST_WATCH + self.brokers.config.mq_client_api_timeout;
        self.brokers.exchange(&interest.broker, &request, &[], timeout).await?.success()?;
        Ok(())
    }
}

impl Wanted {
    fn lease(&self, handle: LeaseHandle) -> Lease {
        Lease { topic: self.topic.clone(), group: self.group.clone(), handle }
    }
}
