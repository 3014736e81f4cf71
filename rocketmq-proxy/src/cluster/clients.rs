//! What brokers must know of the proxy's clients, and what they have to tell them.
//!
//! A broker checks back with a member of the transaction's producer group, which for gRPC is named
//! after the topic. So the proxy is a member for each topic that its producers publish.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use rocketmq_remoting::{Frame, Reply, Request, RequestCode, body, header};
use rocketmq_runtime::ChildServiceContext;
use tokio::time::Instant;

use super::Cluster;
use crate::proto::LiteSubscriptionAction;
use crate::proto::offset_option::OffsetType;
use crate::{HalfMessage, LiteChange, Notices, ProxyResult, Session};

/// However many producers a topic has, its brokers hear from the proxy no more often than this.
const HEARTBEAT_PERIOD: Duration = Duration::from_secs(5);

/// By topic: its producers here, and when its brokers were last told that it has some.
pub(super) type Producers = HashMap<String, (HashSet<String>, Option<Instant>)>;

/// Passes on what a broker has to tell a client, if `request` is such a notice.
pub(super) fn pass_notice(
    notices: &Notices,
    request: &Frame,
    tasks: &ChildServiceContext,
) -> Option<Reply> {
    let notices = notices.clone();
    match request.request_code()? {
        RequestCode::CheckTransaction => {
            let check: header::CheckTransaction = request.header().ok()?;
            let half = HalfMessage {
                broker: check.broker_name?.into(),
                queue_offset: check.tran_state_table_offset as u64,
                position: check.commit_log_offset as u64,
            };
            let record = request.body.clone();
            tasks.spawn(async move { notices.check_transaction(&record, &half).await });
        }
        RequestCode::NotifyUnsubscribeLite => {
            let notice: header::NotifyUnsubscribeLite = request.header().ok()?;
            let (client_id, lite_topic) =
                (notice.client_id.to_owned(), notice.lite_topic.to_owned());
            tasks.spawn(async move { notices.unsubscribe_lite(&client_id, &lite_topic).await });
        }
        _ => return None,
    }
    Some(Reply::ok())
}

impl Cluster {
    /// In the background, so that a broker that is down delays no client's heartbeat.
    pub fn announce_producer(self: &Arc<Self>, session: &Session) {
        for topic in session.published_topics() {
            let mut producers = self.producers.lock();
            let (members, announced) = producers.entry(topic.clone()).or_default();
            members.insert(session.client_id().to_owned());
            if announced.is_some_and(|at| at.elapsed() < HEARTBEAT_PERIOD) {
                continue;
            }
            *announced = Some(Instant::now());
            let cluster = self.clone();
            self.tasks.spawn_until_stopped(async move {
                let heartbeat = body::Heartbeat {
                    client_id: cluster.brokers.client.id().into(),
                    producers: vec![body::ProducerData { group: topic.clone() }],
                    consumers: Vec::new(),
                };
                _ = cluster
                    .tell_brokers_of(&topic, &RequestCode::Heartbeat, &body::encode(&heartbeat))
                    .await;
            });
        }
    }

    /// A broker that misses this forgets the client by itself, some minutes later.
    pub async fn withdraw(&self, session: &Session) {
        let client_id = session.client_id();
        let deserted: Vec<_> = (self.producers.lock())
            .extract_if(|_, (members, _)| members.remove(client_id) && members.is_empty())
            .map(|(topic, _)| topic)
            .collect();
        for topic in &deserted {
            let request = header::UnregisterClient {
                client_id: self.brokers.client.id(),
                producer_group: Some(topic),
                consumer_group: None,
            };
            _ = self.tell_brokers_of(topic, &request, &[]).await;
        }
    }

    /// Every broker of the parent is told, since which one holds a lite topic changes with the route.
    pub async fn change_lite_subscription(&self, change: &LiteChange<'_>) -> ProxyResult<()> {
        let body = body::LiteSubscriptionCtl { changes: vec![change.to_remoting()] };
        self.tell_brokers_of(change.topic, &RequestCode::LiteSubscriptionCtl, &body::encode(&body))
            .await
    }

    async fn tell_brokers_of(
        &self,
        topic: &str,
        request: &(impl Request + Sync),
        body: &[u8],
    ) -> ProxyResult<()> {
        let route = self.route(topic).await?;
        let told =
            join_all(route.brokers.iter().map(|it| self.brokers.call(&it.broker, request, body)))
                .await;
        told.into_iter().try_for_each(|reply| reply.map(drop))
    }
}

impl LiteChange<'_> {
    fn to_remoting(&self) -> body::LiteChange {
        let start = self.start.and_then(|start| start.offset_type).map(|start| match start {
            OffsetType::Policy(policy) => (body::OffsetKind::Policy, policy.into()),
            OffsetType::Offset(offset) => (body::OffsetKind::Offset, offset),
            OffsetType::TailN(count) => (body::OffsetKind::Tail, count),
            OffsetType::Timestamp(millis) => (body::OffsetKind::Timestamp, millis),
        });
        body::LiteChange {
            action: match self.action {
                LiteSubscriptionAction::PartialAdd => body::LiteAction::Add,
                LiteSubscriptionAction::PartialRemove => body::LiteAction::Remove,
                LiteSubscriptionAction::CompleteAdd => body::LiteAction::Replace,
                LiteSubscriptionAction::CompleteRemove => body::LiteAction::Clear,
            },
            client_id: self.client_id.into(),
            group: self.group.into(),
            topic: self.topic.into(),
            lite_topics: self.lite_topics.to_vec(),
            start: start.map(|(kind, value)| body::OffsetOption { kind, value }),
            version: 0,
        }
    }
}
