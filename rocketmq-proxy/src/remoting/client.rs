//! One remoting client: which broker each of its requests goes to.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use rocketmq_common::Permission;
use rocketmq_remoting::body::{self, BrokerData, QueueData};
use rocketmq_remoting::{Connection, Frame, Pool, Reply, RequestCode, ResponseCode, header};

use super::Ingress;
use super::operations::{Operation, broker_of, topic_of};
use super::upstream::Upstream;
use crate::ProxyConfig;

const LONGEST_POLL: Duration = Duration::from_secs(10 * 60);

/// Either is sent to the client.
type Served = Result<Reply, Reply>;

pub(super) struct Client {
    pub ingress: Arc<Ingress>,
    pub connection: Connection,
    upstream: Arc<Upstream>,
    pool: Pool,
    /// The brokers that it has used, which may lie outside the configured cluster.
    used: Mutex<BTreeSet<String>>,
}

impl Client {
    pub fn new(ingress: Arc<Ingress>, connection: Connection) -> Self {
        let (pool, upstream) = Upstream::pool(&ingress, &connection);
        Self { ingress, connection, upstream, pool, used: Mutex::default() }
    }

    fn config(&self) -> &ProxyConfig {
        &self.ingress.core.processor.config
    }

    pub async fn serve(&self, Operation { code, .. }: Operation, request: &Frame) -> Served {
        use RequestCode::*;
        match code {
            GetRoute => self.route(request.header::<header::GetRoute>()?.topic).await,
            Heartbeat => {
                let beat = (request.clone(), request.json()?);
                let reply = self.tell_every_broker(code, request).await;
                *self.upstream.heartbeat.lock() = Some(beat);
                reply
            }
            UnregisterClient => {
                *self.upstream.heartbeat.lock() = None;
                self.tell_every_broker(code, request).await
            }
            LockQueues | UnlockQueues => {
                let queues = request.json::<body::QueueLocks>()?.queues;
                let Some(first) = queues.first() else {
                    return Ok(Reply::ok().json(&body::LockedQueues::default()));
                };
                if queues.iter().any(|queue| queue.broker_name != first.broker_name) {
                    let remark = "the queues of one request must be on one broker";
                    return Err(Reply::new(ResponseCode::INVALID_PARAMETER, remark));
                }
                self.relay(&first.broker_name, code, request).await
            }
            QueryAssignment => self.assignment(request).await,
            NotifyConsumersChanged | NotifyUnsubscribeLite => self.pass_notice(code, request).await,
            GetConsumerList | CheckClientConfig if broker_of(request).is_none() => {
                self.ask_any(self.ingress.backend.brokers().await?, code, request).await
            }
            _ => self.relay(&self.addressee(request).await?, code, request).await,
        }
    }

    async fn route(&self, topic: &str) -> Served {
        let route = self.ingress.core.processor.services.route(topic).await?;
        if route.provisional {
            return Err(Reply::new(
                ResponseCode::TOPIC_NOT_EXIST,
                format_args!("topic {topic:?} does not exist"),
            ));
        }
        let (mut answer, address) = (body::Route::default(), self.advertised_address());
        for queues in &route.brokers {
            let bit = |count, bit: Permission| if count > 0 { bit.0 } else { 0 };
            answer.queues.push(QueueData {
                broker_name: queues.broker.clone(),
                read_queues: queues.readable,
                write_queues: queues.writable,
                permission: Permission(
                    bit(queues.readable, Permission::READ)
                        | bit(queues.writable, Permission::WRITE),
                ),
                sys_flag: 0,
            });
            answer.brokers.push(BrokerData {
                cluster: self.config().cluster.broker_cluster_name.clone(),
                broker_name: queues.broker.clone(),
                addresses: [(0, address.clone())].into(),
                ..BrokerData::default()
            });
        }
        Ok(Reply::ok().json(&answer))
    }

    fn advertised_address(&self) -> String {
        let reached = self.connection.endpoints().local;
        let Some(named) = &self.config().remoting.advertised_addr else {
            return reached.to_string();
        };
        match named.parse::<std::net::IpAddr>() {
            Ok(ip) => std::net::SocketAddr::new(ip, reached.port()).to_string(),
            Err(_) if named.contains(':') => named.clone(),
            Err(_) => format!("{named}:{}", reached.port()),
        }
    }

    /// The broker that a request names, or else the only one that it can mean.
    async fn addressee(&self, request: &Frame) -> Result<String, Reply> {
        if let Some(broker) = broker_of(request) {
            return Ok(broker.to_owned());
        }
        let candidates = match topic_of(request) {
            Some(topic) => self.brokers_of(topic).await?,
            None => self.ingress.backend.brokers().await?,
        };
        <[_; 1]>::try_from(candidates).map(|[only]| only).map_err(|_| {
            let remark = "the header has no `bname`, which a proxy before several brokers needs; use a 5.x client";
            Reply::new(ResponseCode::INVALID_PARAMETER, remark)
        })
    }

    async fn brokers_of(&self, topic: &str) -> Result<Vec<String>, Reply> {
        let route = self.ingress.core.processor.services.route(topic).await?;
        Ok(route.brokers.iter().map(|queues| queues.broker.clone()).collect())
    }

    async fn relay(&self, broker: &str, code: RequestCode, request: &Frame) -> Served {
        let address = self.ingress.backend.locate(broker).await?;
        if !self.used.lock().contains(broker) {
            self.used.lock().insert(broker.to_owned());
        }
        let cluster = &self.config().cluster;
        let polling =
            ["suspendTimeoutMillis", "pollTime"].iter().find_map(|name| request.fields.get(name));
        let polling =
            Duration::from_millis(polling.and_then(|millis| millis.parse().ok()).unwrap_or(0));
        let timeout = match code {
            RequestCode::Send | RequestCode::SendV2 | RequestCode::SendBatch => {
                cluster.send_message_timeout
            }
            _ => cluster.mq_client_api_timeout + polling.min(LONGEST_POLL),
        };
        match self.pool.call(&address, &(code, &request.fields), &request.body, timeout).await {
            Ok(reply) => Ok(reply.into()),
            Err(error) => Err(Reply::new(
                ResponseCode::SERVICE_NOT_AVAILABLE,
                format_args!("{broker}: {error}"),
            )),
        }
    }

    /// The answer of the first broker that gives one. All proxies ask in the same order.
    async fn ask_any(&self, brokers: Vec<String>, code: RequestCode, request: &Frame) -> Served {
        let mut served = Err(no_broker());
        for broker in &brokers {
            served = self.relay(broker, code, request).await;
            if served.is_ok() {
                break;
            }
        }
        served
    }

    /// Succeeds if any broker does. Their fields are left out, so the client always beats in full.
    async fn tell_every_broker(&self, code: RequestCode, request: &Frame) -> Served {
        let mut brokers = BTreeSet::from_iter(self.ingress.backend.brokers().await?);
        brokers.extend(self.used.lock().iter().cloned());
        let served = join_all(brokers.iter().map(|broker| self.relay(broker, code, request))).await;
        if served.iter().flatten().any(|reply| reply.status() == ResponseCode::SUCCESS) {
            return Ok(Reply::ok());
        }
        served.into_iter().next().unwrap_or_else(|| Err(no_broker()))
    }

    async fn assignment(&self, request: &Frame) -> Served {
        let mut query: body::QueryAssignment = request.json()?;
        let mut request = request.clone();
        if query.strategy.is_empty() {
            query.strategy.clone_from(&self.config().cluster.query_assignment_strategy_name);
            request.body = body::encode(&query).into();
        }
        self.ask_any(self.brokers_of(&query.topic).await?, RequestCode::QueryAssignment, &request)
            .await
    }

    /// A notice that was sent to the proxy itself goes to those of its clients that it concerns.
    async fn pass_notice(&self, code: RequestCode, request: &Frame) -> Served {
        let notice: header::NotifyUnsubscribeLite = request.header()?;
        let is_for_one = code == RequestCode::NotifyUnsubscribeLite;
        if is_for_one {
            let notices = &self.ingress.core.processor.notices;
            notices.unsubscribe_lite(notice.client_id, notice.lite_topic).await;
        }
        let is_concerned = |(_, beat): &(Frame, body::Heartbeat)| {
            beat.consumers.iter().any(|consumer| consumer.group == notice.consumer_group)
                && (!is_for_one || beat.client_id == notice.client_id)
        };
        let clients: Vec<_> =
            self.ingress.clients.lock().values().filter_map(Weak::upgrade).collect();
        for client in clients {
            if client.upstream.heartbeat.lock().as_ref().is_some_and(is_concerned) {
                _ = client.connection.one_way(&(code, &request.fields), &[]);
            }
        }
        Ok(Reply::ok())
    }
}

fn no_broker() -> Reply {
    Reply::new(ResponseCode::SERVICE_NOT_AVAILABLE, "no broker is registered")
}
