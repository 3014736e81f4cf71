//! Cluster mode: requests go over remoting to brokers, ours or Apache's, found through name servers.

mod brokers;
mod cache;
mod clients;
mod leases;
mod offsets;
mod producer;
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
    Clock, GroupConfig, Message, MessageQueue, MessageType, RecallHandle, Receipt,
};
use rocketmq_remoting::{Connection, Connector, Endpoints, Handler, Options, Tcp, header};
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
}

#[async_trait]
impl ServiceManager for ClusterServiceManager {
    async fn route(&self, topic: &str) -> ProxyResult<Arc<Route>> {
        self.cluster.route(topic).await
    }

    async fn group(&self, group: &str) -> ProxyResult<Arc<GroupConfig>> {
        let brokers = &self.cluster.brokers;
        let load = || async {
            let request = header::OfGroup { group, topic: None };
            let reply = brokers.call_any(&brokers.of_cluster().await?, &request).await?;
            Ok((Arc::new(reply.json().map_err(malformed)?), brokers.config.metadata_cache_ttl))
        };
        self.cluster.groups.get(group, load).await
    }

    async fn send(&self, broker: &str, queue_id: u32, message: Message<'_>) -> ProxyResult<Sent> {
        self.cluster.send(broker, queue_id, message).await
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
        self.cluster.pull(pull).await
    }

    async fn commit_offset(
        &self,
        group: &str,
        queue: &MessageQueue,
        offset: u64,
    ) -> ProxyResult<()> {
        self.cluster.commit_offset(group, queue, offset).await
    }

    async fn committed_offset(
        &self,
        group: &str,
        queue: &MessageQueue,
    ) -> ProxyResult<Option<u64>> {
        self.cluster.committed_offset(group, queue).await
    }

    async fn find_offset(&self, queue: &MessageQueue, place: Place) -> ProxyResult<u64> {
        self.cluster.find_offset(queue, place).await
    }

    async fn end_transaction(&self, verdict: &Verdict<'_>) -> ProxyResult<()> {
        self.cluster.end_transaction(verdict).await
    }

    async fn recall(&self, handle: &RecallHandle) -> ProxyResult<()> {
        self.cluster.recall(handle).await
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
