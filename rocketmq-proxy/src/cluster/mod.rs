//! Cluster mode: requests go over remoting to brokers, ours or Apache's, found through name servers.

mod brokers;
mod cache;
mod clients;
mod leases;
mod receive;
mod topics;
mod users;

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use rocketmq_client::Client;
use rocketmq_common::{
    Clock, GroupConfig, Message, MessageQueue, MessageType, OffsetId, RecallHandle, Receipt,
    Records, sys_flag,
};
use rocketmq_remoting::{
    Connection, Connector, Endpoints, Frame, Handler, Options, ResponseCode, Tcp, header,
};
use rocketmq_runtime::{ChildServiceContext, ServiceContext, TaskGuard};
use tokio_util::sync::CancellationToken;

use self::brokers::{Brokers, malformed};
use self::cache::Cache;
use self::clients::{Producers, pass_notice};
use crate::config::ClusterConfig;
use crate::{
    Delivery, Lease, LiteChange, Notices, Place, ProxyError, ProxyResult, Pull, Pulled, Receive,
    RemotingBackend, Route, Sent, ServiceManager, Session, Verdict,
};

/// The [`ServiceManager`] and [`RemotingBackend`] of cluster mode.
pub struct ClusterServiceManager {
    cluster: Arc<Cluster>,
    connector: Arc<dyn Connector>,
    _tasks: TaskGuard,
}

/// What the manager shares with its background tasks.
struct Cluster {
    brokers: Brokers,
    clock: Clock,
    tasks: ChildServiceContext,
    routes: Cache<Arc<Route>>,
    message_types: Cache<MessageType>,
    groups: Cache<Arc<GroupConfig>>,
    creating: tokio::sync::Mutex<()>,
    watches: Mutex<HashMap<receive::Interest, CancellationToken>>,
    producers: Mutex<Producers>,
    notices: Arc<OnceLock<Notices>>,
}

impl ClusterServiceManager {
    /// A manager whose tasks run on the current Tokio runtime. It connects when it first needs to.
    pub fn new(config: ClusterConfig) -> ProxyResult<Self> {
        Self::with_connector(config, Arc::new(Tcp))
    }

    /// The same, reaching every server through `connector`, which may sign and encrypt.
    pub fn with_connector(
        config: ClusterConfig,
        connector: Arc<dyn Connector>,
    ) -> ProxyResult<Self> {
        let addresses = config.namesrv_addr.as_deref().ok_or_else(|| {
            let advice = "cluster mode needs name servers: give --namesrvAddr or cluster.namesrvAddr, or use --mode local";
            ProxyError::Config(advice.into())
        })?;
        let notices = Arc::<OnceLock<Notices>>::default();
        let tasks = ServiceContext::current().child("proxy/cluster");
        let (for_clients, spawner) = (notices.clone(), tasks.clone());
        let client = Client::builder(addresses)
            .id(format!("{}@{:016x}", config.instance_name, fastrand::u64(..)))
            .timeout(config.mq_client_api_timeout)
            .connector(connector.clone())
            .on_request(move |_, request| pass_notice(for_clients.get()?, request, &spawner))
            .build()
            .map_err(|error| ProxyError::Config(format!("cluster.namesrvAddr: {error}")))?;
        let cluster = Cluster {
            brokers: Brokers { config, client, by_cluster: Cache::default() },
            clock: Clock::system(),
            tasks: tasks.clone(),
            routes: Cache::default(),
            message_types: Cache::default(),
            groups: Cache::default(),
            creating: Default::default(),
            watches: Mutex::default(),
            producers: Mutex::default(),
            notices,
        };
        Ok(Self { cluster: Arc::new(cluster), connector, _tasks: tasks.guard() })
    }

    fn brokers(&self) -> &Brokers {
        &self.cluster.brokers
    }
}

fn offset_in(reply: &Frame) -> ProxyResult<u64> {
    reply.header::<header::OffsetReply>().map_err(malformed)?.offset.try_into().map_err(malformed)
}

#[async_trait]
impl ServiceManager for ClusterServiceManager {
    async fn route(&self, topic: &str) -> ProxyResult<Arc<Route>> {
        self.cluster.route(topic).await
    }

    async fn group(&self, group: &str) -> ProxyResult<Arc<GroupConfig>> {
        let brokers = self.brokers();
        let load = || async {
            let request = header::OfGroup { group, topic: None };
            let reply = brokers.call_any(&brokers.of_cluster().await?, &request).await?;
            Ok((Arc::new(reply.json().map_err(malformed)?), brokers.config.metadata_cache_ttl))
        };
        self.cluster.groups.get(group, load).await
    }

    async fn send(&self, broker: &str, queue_id: u32, message: Message<'_>) -> ProxyResult<Sent> {
        self.cluster.create_if_missing(message.topic).await?;
        let config = &self.brokers().config;
        let producer_group = match message.sys_flag & sys_flag::TRANSACTION_MASK {
            0 => &format!("{}_{}", config.producer_group_prefix, config.instance_name),
            _ => message.topic,
        };
        let request = header::SendMessage {
            producer_group,
            topic: message.topic,
            // Naming no model keeps the broker from creating the topic in a shape of its own.
            default_topic: message.topic,
            default_topic_queues: 0,
            queue_id: queue_id as i32,
            sys_flag: message.sys_flag,
            born_timestamp: message.born_at.0 as i64,
            flag: message.flag,
            properties: message.properties.as_str(),
            broker_name: Some(broker),
            ..Default::default()
        };
        let reply = self
            .brokers()
            .exchange(broker, &request, message.body, config.send_message_timeout)
            .await?;
        if reply.status() == ResponseCode::TOPIC_NOT_EXIST {
            self.cluster.routes.expire(message.topic);
        }
        let reply = reply.success()?;
        let stored: header::SendReply = reply.header().map_err(malformed)?;
        Ok(Sent {
            queue_offset: stored.queue_offset as u64,
            position: stored.msg_id.parse::<OffsetId>().map_err(malformed)?.position,
            recall_handle: stored.recall_handle.map(Into::into),
        })
    }

    async fn receive(&self, request: &Receive<'_>) -> ProxyResult<Vec<Delivery>> {
        self.cluster.receive(request).await
    }

    async fn ack(&self, lease: &Lease) -> ProxyResult<()> {
        self.cluster.ack(lease).await
    }

    async fn change_invisible(
        &self,
        lease: &Lease,
        invisible: Duration,
        suspend: bool,
    ) -> ProxyResult<Receipt> {
        self.cluster.change_invisible(lease, invisible, suspend).await
    }

    async fn dead_letter(&self, lease: &Lease) -> ProxyResult<()> {
        self.cluster.dead_letter(lease).await
    }

    async fn pull(&self, pull: &Pull<'_>) -> ProxyResult<Pulled> {
        let request = header::Pull {
            consumer_group: pull.group,
            topic: &pull.queue.topic,
            queue_id: pull.queue.queue_id,
            queue_offset: pull.offset as i64,
            max_messages: pull.max_messages as i32,
            sys_flag: header::Pull::SUSPEND | header::Pull::HAS_SUBSCRIPTION,
            suspend_timeout_millis: pull.wait.as_millis() as i64,
            subscription: Some(pull.filter.expression()),
            expression_type: Some(pull.filter.kind()),
            ..Default::default()
        };
        let timeout = pull.wait + self.brokers().config.mq_client_api_timeout;
        let mut reply =
            self.brokers().exchange(&pull.queue.broker_name, &request, &[], timeout).await?;
        let out_of_range = reply.status() == ResponseCode::PULL_OFFSET_MOVED;
        if !out_of_range
            && !matches!(
                reply.status(),
                ResponseCode::PULL_NOT_FOUND | ResponseCode::PULL_RETRY_IMMEDIATELY
            )
        {
            reply = reply.success()?;
        }
        let mut records = Vec::new();
        for record in Records(&reply.body) {
            let record = record.map_err(malformed)?;
            if pull.filter.is_sql() || pull.filter.matches(record.properties()) {
                records.push(reply.body.slice_ref(record.as_bytes()));
            }
        }
        let next_offset =
            reply.header::<header::PullReply>().map_err(malformed)?.next_begin_offset as u64;
        Ok(Pulled { records, next_offset, out_of_range })
    }

    async fn commit_offset(
        &self,
        group: &str,
        queue: &MessageQueue,
        offset: u64,
    ) -> ProxyResult<()> {
        let request = header::UpdateConsumerOffset {
            consumer_group: group,
            topic: &queue.topic,
            queue_id: queue.queue_id,
            commit_offset: offset as i64,
        };
        self.brokers().call(&queue.broker_name, &request, &[]).await.map(drop)
    }

    async fn committed_offset(
        &self,
        group: &str,
        queue: &MessageQueue,
    ) -> ProxyResult<Option<u64>> {
        let request = header::QueryConsumerOffset {
            consumer_group: group,
            topic: &queue.topic,
            queue_id: queue.queue_id,
            set_zero_if_not_found: Some(false),
        };
        let timeout = self.brokers().config.mq_client_api_timeout;
        let reply = self.brokers().exchange(&queue.broker_name, &request, &[], timeout).await?;
        match reply.status() {
            ResponseCode::QUERY_NOT_FOUND => Ok(None),
            _ => offset_in(&reply.success()?).map(Some),
        }
    }

    async fn find_offset(&self, queue: &MessageQueue, place: Place) -> ProxyResult<u64> {
        let (brokers, broker, topic, queue_id) =
            (self.brokers(), &queue.broker_name, &*queue.topic, queue.queue_id);
        offset_in(&match place {
            Place::Beginning => {
                brokers.call(broker, &header::GetMinOffset { topic, queue_id }, &[]).await?
            }
            Place::End => {
                brokers.call(broker, &header::GetMaxOffset { topic, queue_id }, &[]).await?
            }
            Place::Time(time) => {
                let timestamp = time.0 as i64;
                let request =
                    header::SearchOffset { topic, queue_id, timestamp, ..Default::default() };
                brokers.call(broker, &request, &[]).await?
            }
        })
    }

    async fn end_transaction(&self, verdict: &Verdict<'_>) -> ProxyResult<()> {
        let request = header::EndTransaction {
            topic: Some(verdict.topic),
            producer_group: verdict.topic,
            tran_state_table_offset: verdict.half.queue_offset as i64,
            commit_log_offset: verdict.half.position as i64,
            commit_or_rollback: match verdict.commit {
                true => sys_flag::TRANSACTION_COMMIT,
                false => sys_flag::TRANSACTION_ROLLBACK,
            },
            from_transaction_check: verdict.checked,
            msg_id: verdict.message_id,
            transaction_id: Some(verdict.message_id),
        };
        self.brokers().call(&verdict.half.broker, &request, &[]).await.map(drop)
    }

    async fn recall(&self, handle: &RecallHandle) -> ProxyResult<()> {
        let topic = &*handle.topic;
        let request = header::Recall {
            producer_group: Some(topic),
            topic,
            recall_handle: &handle.to_string(),
        };
        self.brokers().call(&handle.broker_name, &request, &[]).await.map(drop)
    }

    async fn change_lite_subscription(&self, change: &LiteChange<'_>) -> ProxyResult<()> {
        self.cluster.change_lite_subscription(change).await
    }

    async fn client_seen(&self, session: &Arc<Session>, notices: &Notices) {
        self.cluster.notices.get_or_init(|| notices.clone());
        self.cluster.announce_producer(session);
    }

    async fn client_left(&self, session: &Session) {
        self.cluster.withdraw(session).await;
    }
}

#[async_trait]
impl RemotingBackend for ClusterServiceManager {
    async fn brokers(&self) -> ProxyResult<Vec<String>> {
        self.cluster.brokers.of_cluster().await
    }

    async fn locate(&self, broker: &str) -> ProxyResult<String> {
        Ok(self.cluster.brokers.client.broker_address(broker).await?.to_string())
    }

    async fn connect(
        &self,
        address: &str,
        _: Endpoints,
        handler: Box<dyn Handler>,
    ) -> io::Result<Connection> {
        self.connector.connect(address, Options::default(), handler).await
    }
}
