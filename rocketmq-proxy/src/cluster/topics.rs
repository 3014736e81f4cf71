//! Routes, and the creation of a topic by its first send.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use rocketmq_common::{MessageType, TopicConfig, name};
use rocketmq_remoting::header;

use super::Cluster;
use super::brokers::malformed;
use crate::proto::Code;
use crate::{BrokerQueues, ProxyError, ProxyResult, Route};

/// How soon a topic that is created elsewhere is noticed.
pub(super) const MISSING_TOPIC_TTL: Duration = Duration::from_millis(200);

impl Cluster {
    pub async fn route(&self, topic: &str) -> ProxyResult<Arc<Route>> {
        self.routes.get(topic, || self.load_route(topic)).await
    }

    async fn load_route(&self, topic: &str) -> ProxyResult<(Arc<Route>, Duration)> {
        let ttl = self.brokers.config.route_cache_ttl;
        if let Some(brokers) = self.registered(topic, None).await? {
            let message_type = self.message_type(topic, &brokers).await?;
            return Ok((Arc::new(Route { brokers, message_type, provisional: false }), ttl));
        }
        // Brokers that create topics on demand say so by registering this one.
        let cluster = Some(&*self.brokers.config.broker_cluster_name);
        let brokers =
            self.registered(name::AUTO_CREATE_TOPIC, cluster).await?.ok_or_else(|| {
                let problem = format_args!(
                    "{topic:?} does not exist, and no broker creates topics on demand"
                );
                ProxyError::field(Code::TopicNotFound, "topic", problem)
            })?;
        let route = Route { brokers, message_type: MessageType::Mixed, provisional: true };
        Ok((Arc::new(route), ttl.min(MISSING_TOPIC_TTL)))
    }

    /// The queues of `topic` on brokers that have a master, in `cluster` if one is named.
    async fn registered(
        &self,
        topic: &str,
        cluster: Option<&str>,
    ) -> ProxyResult<Option<Vec<BrokerQueues>>> {
        let found = match self.brokers.client.fetch_route(topic).await {
            Err(rocketmq_client::Error::TopicNotFound(_)) => return Ok(None),
            found => found?,
        };
        let route = found.data();
        let counts = |name: &str| {
            let broker = route.brokers.iter().find(|broker| broker.broker_name == name);
            broker.is_some_and(|it| {
                it.master().is_some() && cluster.is_none_or(|name| it.cluster == name)
            })
        };
        let mut brokers: Vec<_> = (route
            .queues
            .iter()
            .filter(|queues| counts(&queues.broker_name)))
        .map(|it| {
            BrokerQueues::new(&it.broker_name, it.read_queues, it.write_queues, it.permission)
        })
        .collect();
        brokers.sort_by(|one, other| one.broker.cmp(&other.broker));
        match (brokers.is_empty(), cluster) {
            (false, _) => Ok(Some(brokers)),
            (true, Some(_)) => Ok(None),
            (true, None) => Err(ProxyError::field(
                Code::HaNotAvailable,
                "topic",
                "none of its brokers has a master",
            )),
        }
    }

    async fn message_type(
        &self,
        topic: &str,
        brokers: &[BrokerQueues],
    ) -> ProxyResult<MessageType> {
        let load = || async {
            let names: Vec<_> = brokers.iter().map(|queues| queues.broker.clone()).collect();
            let reply = self.brokers.call_any(&names, &header::OfTopic { topic }).await?;
            let config: TopicConfig = reply.json().map_err(malformed)?;
            Ok((config.message_type(), self.brokers.config.metadata_cache_ttl))
        };
        self.message_types.get(topic, load).await
    }

    /// Creates `topic` on all the brokers of its provisional route. Were each to create it on its
    /// own first send, the route would at first have one broker, and message groups would move.
    pub async fn create_if_missing(&self, topic: &str) -> ProxyResult<()> {
        if !self.route(topic).await?.provisional {
            return Ok(());
        }
        let _one_at_a_time = self.creating.lock().await;
        let route = self.route(topic).await?;
        if !route.provisional {
            return Ok(());
        }
        let look = |it: &'_ BrokerQueues| self.stored_type(it.broker.clone(), topic);
        let stored = join_all(route.brokers.iter().map(look)).await;
        if stored.iter().flatten().flatten().any(|&kind| kind != MessageType::Mixed) {
            // An operator has just created it, and the name servers are about to hear.
            return Ok(());
        }
        let create = |(queues, stored)| self.create_on(queues, topic, stored);
        let created = join_all(route.brokers.iter().zip(stored).map(create)).await;
        let Some(&message_type) = created.iter().flatten().next() else {
            return created.into_iter().try_for_each(|failed| failed.map(drop));
        };
        let brokers = route.brokers.iter().zip(created).filter(|(_, created)| created.is_ok());
        let brokers = brokers.map(|(queues, _)| queues.clone()).collect();
        let route = Route { brokers, message_type, provisional: false };
        self.routes.put(topic, Arc::new(route), self.brokers.config.route_cache_ttl).await;
        Ok(())
    }

    async fn stored_type(&self, broker: String, topic: &str) -> ProxyResult<Option<MessageType>> {
        match self.brokers.call(&broker, &header::OfTopic { topic }, &[]).await {
            Ok(reply) => Ok(Some(reply.json::<TopicConfig>().map_err(malformed)?.message_type())),
            Err(error) if error.code() == Code::TopicNotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn create_on(
        &self,
        queues: &BrokerQueues,
        topic: &str,
        stored: ProxyResult<Option<MessageType>>,
    ) -> ProxyResult<MessageType> {
        if let Some(message_type) = stored? {
            return Ok(message_type);
        }
        let request = header::UpdateTopic {
            topic,
            default_topic: name::AUTO_CREATE_TOPIC,
            read_queues: queues.writable,
            write_queues: queues.writable,
            permission: rocketmq_common::Permission::READ_WRITE.0.into(),
            filter_type: "SINGLE_TAG",
            attributes: Some("+message.type=MIXED"),
            ..Default::default()
        };
        match self.brokers.call(&queues.broker, &request, &[]).await {
            // Apache's brokers take mixed topics only with `enableMixedMessageType`.
            Err(error) if error.code() == Code::BadRequest => {
                let plain = header::UpdateTopic { attributes: None, ..request };
                self.brokers.call(&queues.broker, &plain, &[]).await.map(|_| MessageType::Normal)
            }
            created => created.map(|_| MessageType::Mixed),
        }
    }
}
