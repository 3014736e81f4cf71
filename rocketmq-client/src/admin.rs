//! Topics, groups, offsets and look-ups, across every broker that is concerned.

use std::collections::{BTreeMap, BTreeSet};

use rocketmq_common::{
    Attributes, GroupConfig, MessageQueue, OffsetId, Timestamp, TopicConfig, name, property,
};
use rocketmq_remoting::body::{
    self, ConsumerConnections, GroupTable, QueueProgress, QueueStats, ResetOffsets, TopicList,
};
use rocketmq_remoting::header::{
    DeleteGroup, DeleteTopicInNamesrv, GetConsumerConnections, GetMaxOffset, GetMinOffset, OfTopic,
    OffsetReply, QueryMessage, ResetOffset, SearchOffset, UpdateTopic, ViewMessage,
};
use rocketmq_remoting::{Frame, Request, RequestCode, ResponseCode};

use crate::{Client, Error, Received, Result};

/// The most messages that a broker is asked for by one key.
const MAX_FOUND: i32 = 64;

/// Manages a cluster. A change goes to one broker after another and stops at the first failure;
/// repeating it is safe.
#[derive(Clone, Debug)]
pub struct Admin {
    pub(crate) client: Client,
    cluster: Option<String>,
}

/// A place in a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// The oldest message.
    Start,
    /// After the newest message.
    End,
    /// The first message stored at or after this time.
    Time(Timestamp),
}

impl Client {
    /// Manages every broker that the name servers know.
    pub fn admin(&self) -> Admin {
        Admin { client: self.clone(), cluster: None }
    }
}

impl Admin {
    /// Leaves the brokers of other clusters alone.
    #[must_use]
    pub fn cluster(self, cluster: impl Into<String>) -> Self {
        Self { cluster: Some(cluster.into()), ..self }
    }

    /// The names of the brokers.
    pub async fn brokers(&self) -> Result<Vec<String>> {
        let brokers = self.client.cluster_info().await?.brokers.into_values();
        let names: Vec<String> = brokers
            .filter(|broker| self.manages(broker))
            .map(|broker| broker.broker_name)
            .collect();
        if names.is_empty() {
            return Err(Error::NoCluster(self.cluster.clone()));
        }
        Ok(names)
    }

    /// Creates a topic on every broker, or changes it. Attributes that it does not name are kept.
    pub async fn put_topic(&self, topic: &TopicConfig) -> Result<()> {
        self.put_topic_on(self.brokers().await?, topic).await
    }

    /// The same on the named brokers alone.
    pub async fn put_topic_on(&self, brokers: Vec<String>, topic: &TopicConfig) -> Result<()> {
        name::check_topic(&topic.name)?;
        let changes = additions(&topic.attributes)?;
        let changes: Vec<String> =
            changes.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let request = UpdateTopic {
            topic: &topic.name,
            default_topic: name::AUTO_CREATE_TOPIC,
            read_queues: topic.read_queues,
            write_queues: topic.write_queues,
            permission: topic.permission.0.into(),
            filter_type: "SINGLE_TAG",
            sys_flag: topic.sys_flag,
            order: topic.order,
            attributes: Some(&changes.join(",")),
        };
        self.ask_each(brokers, &request, &[]).await?;
        self.client.0.routing.forget(&topic.name);
        Ok(())
    }

    /// Deletes a topic with its messages.
    pub async fn delete_topic(&self, topic: &str) -> Result<()> {
        let Self { client, cluster } = self;
        let request = (RequestCode::DeleteTopicInBroker, &OfTopic { topic });
        self.ask_each(self.brokers().await?, &request, &[]).await?;
        let request = DeleteTopicInNamesrv { topic, cluster: cluster.as_deref() };
        for name_server in &client.0.routing.name_servers {
            client.call(name_server, &request, &[], client.timeout()).await?.success()?;
        }
        client.0.routing.forget(topic);
        Ok(())
    }

    /// Removes a topic's messages. Its settings and groups stay. Apache's brokers refuse.
    pub async fn purge_topic(&self, topic: &str) -> Result<()> {
        self.ask_holders(topic, &(RequestCode::PurgeTopic, &OfTopic { topic })).await.map(drop)
    }

    /// The names of all topics, the built-in ones included.
    pub async fn topics(&self) -> Result<BTreeSet<String>> {
        let reply = match self.cluster.as_deref() {
            Some(cluster) => {
                let request = rocketmq_remoting::header::GetTopicsByCluster { cluster };
                self.client.call_name_server(&request, &[]).await?
            }
            None => self.client.call_name_server(&RequestCode::GetAllTopics, &[]).await?,
        };
        Ok(reply.success()?.json::<TopicList>()?.topics)
    }

    /// A topic's settings on each broker that holds it.
    pub async fn topic(&self, topic: &str) -> Result<BTreeMap<String, TopicConfig>> {
        let replies = self.ask_holders(topic, &OfTopic { topic }).await?;
        replies.into_iter().map(|(broker, reply)| Ok((broker, reply.json()?))).collect()
    }

    /// The offsets that each of a topic's queues holds.
    pub async fn queues(&self, topic: &str) -> Result<BTreeMap<MessageQueue, QueueStats>> {
        Ok(self.topic_stats(topic).await?.queues.0)
    }

    /// The offset of a place in a queue.
    pub async fn offset(&self, queue: &MessageQueue, position: Position) -> Result<u64> {
        let (topic, queue_id, broker) = (queue.topic.as_str(), queue.queue_id, &queue.broker_name);
        let reply = match position {
            Position::Start => {
                self.client.ask(broker, &GetMinOffset { topic, queue_id }, &[]).await?
            }
            Position::End => {
                self.client.ask(broker, &GetMaxOffset { topic, queue_id }, &[]).await?
            }
            Position::Time(time) => {
                let request =
                    SearchOffset { topic, queue_id, timestamp: signed(time), ..Default::default() };
                self.client.ask(broker, &request, &[]).await?
            }
        };
        Ok(reply.header::<OffsetReply>()?.offset.max(0) as u64)
    }

    /// Creates a consumer group on every broker, or changes it. Attributes that it does not name
    /// are kept.
    pub async fn put_group(&self, group: &GroupConfig) -> Result<()> {
        name::check_group(&group.name)?;
        let update = GroupConfig { attributes: additions(&group.attributes)?, ..group.clone() };
        self.ask_each(self.brokers().await?, &RequestCode::UpdateGroup, &body::encode(&update))
            .await
            .map(drop)
    }

    /// Deletes a consumer group and its offsets. Its dead letters stay.
    pub async fn delete_group(&self, group: &str) -> Result<()> {
        self.ask_each(self.brokers().await?, &DeleteGroup { group, clean_offset: true }, &[])
            .await
            .map(drop)
    }

    /// Every consumer group's settings, by name.
    pub async fn groups(&self) -> Result<BTreeMap<String, GroupConfig>> {
        let replies =
            self.ask_each(self.brokers().await?, &RequestCode::GetAllGroupConfig, &[]).await?;
        merge(replies, |reply| Ok(reply.json::<GroupTable>()?.groups))
    }

    /// A group's members and subscriptions on each broker to which one is connected.
    pub async fn members(&self, group: &str) -> Result<BTreeMap<String, ConsumerConnections>> {
        let mut members = BTreeMap::new();
        for broker in self.brokers().await? {
            match self
                .client
                .ask(&broker, &GetConsumerConnections { consumer_group: group }, &[])
                .await
            {
                Err(error) if error.code() == Some(ResponseCode::CONSUMER_NOT_ONLINE) => {}
                reply => drop(members.insert(broker, reply?.json()?)),
            }
        }
        Ok(members)
    }

    /// How far a group has come in each queue of a topic.
    pub async fn progress(
        &self,
        group: &str,
        topic: &str,
    ) -> Result<BTreeMap<MessageQueue, QueueProgress>> {
        Ok(self.group_stats(group, Some(topic)).await?.queues.0)
    }

    /// Moves a group's offsets in a topic, whether or not it is consuming, and returns the new ones.
    pub async fn reset_offsets(
        &self,
        group: &str,
        topic: &str,
        to: Position,
    ) -> Result<BTreeMap<MessageQueue, u64>> {
        let timestamp = match to {
            Position::Start => 0,
            Position::End => -1,
            Position::Time(time) => signed(time),
        };
        let request =
            ResetOffset { topic, group, queue_id: Some(-1), offset: None, timestamp, force: true };
        merge(self.ask_holders(topic, &request).await?, |reply| {
            Ok(reply.json::<ResetOffsets>()?.offsets.0)
        })
    }

    /// The messages of a topic that have this key, oldest first: at most 64 from each broker.
    pub async fn find_by_key(&self, topic: &str, key: &str) -> Result<Vec<Received>> {
        self.query(topic, key, false, |message| message.keys().any(|each| each == key)).await
    }

    /// The message with this id, which is either of the two in [`Sent`](crate::Sent).
    pub async fn find_by_id(&self, topic: &str, id: &str) -> Result<Option<Received>> {
        // Both kinds are 32 digits. An id is only an offset id if it names a broker of the topic,
        // so text from a user never makes the client connect anywhere else.
        if let Ok(OffsetId { broker: address, position }) = id.parse() {
            let route = self.client.fetch_route(topic).await?;
            let address = address.to_string();
            if let Some(broker) =
                route.data().brokers.iter().find(|broker| broker.master() == Some(&address))
            {
                let request = ViewMessage { topic: Some(topic), offset: position as i64 };
                let reply = self.client.ask(&broker.broker_name, &request, &[]).await?;
                return Received::first(&reply.body, &broker.broker_name).map(Some);
            }
        }
        let has_id = |message: &Received| message.property(property::UNIQUE_ID) == Some(id);
        Ok(self.query(topic, id, true, has_id).await?.into_iter().next())
    }

    /// Indexes hold hashes, so `is_wanted` sorts out the messages that merely collide.
    async fn query(
        &self,
        topic: &str,
        key: &str,
        is_unique_id: bool,
        is_wanted: impl Fn(&Received) -> bool,
    ) -> Result<Vec<Received>> {
        let request = QueryMessage {
            topic,
            key,
            max_messages: MAX_FOUND,
            begin_timestamp: 0,
            end_timestamp: i64::MAX,
            is_unique_id,
            index_type: Some(if is_unique_id { "U" } else { "K" }),
        };
        let mut found = Vec::new();
        for broker in self.holders(topic).await? {
            match self.client.ask(&broker, &request, &[]).await {
                Err(error) if error.code() == Some(ResponseCode::QUERY_NOT_FOUND) => {}
                reply => found.extend(Received::split(&reply?.body, &broker)?),
            }
        }
        found.retain(is_wanted);
        found.sort_by_key(|message| {
            (message.record().stamp().stored_at, message.record().stamp().position)
        });
        Ok(found)
    }

    fn manages(&self, broker: &body::BrokerData) -> bool {
        self.cluster.as_ref().is_none_or(|cluster| *cluster == broker.cluster)
    }

    pub(crate) async fn holders(&self, topic: &str) -> Result<Vec<String>> {
        let route = self.client.fetch_route(topic).await?;
        let managed = route.data().brokers.iter().filter(|broker| self.manages(broker));
        let names: Vec<String> = managed.map(|broker| broker.broker_name.clone()).collect();
        if names.is_empty() { Err(Error::TopicNotFound(topic.to_owned())) } else { Ok(names) }
    }

    pub(crate) async fn ask_holders(
        &self,
        topic: &str,
        request: &impl Request,
    ) -> Result<Vec<(String, Frame)>> {
        self.ask_each(self.holders(topic).await?, request, &[]).await
    }

    pub(crate) async fn ask_each(
        &self,
        brokers: Vec<String>,
        request: &impl Request,
        body: &[u8],
    ) -> Result<Vec<(String, Frame)>> {
        let mut replies = Vec::with_capacity(brokers.len());
        for broker in brokers {
            let reply = self.client.ask(&broker, request, body).await?;
            replies.push((broker, reply));
        }
        Ok(replies)
    }
}

pub(crate) fn merge<K: Ord, V>(
    replies: Vec<(String, Frame)>,
    read: impl Fn(&Frame) -> Result<BTreeMap<K, V>>,
) -> Result<BTreeMap<K, V>> {
    let mut merged = BTreeMap::new();
    for (_, reply) in &replies {
        merged.extend(read(reply)?);
    }
    Ok(merged)
}

/// Attributes as the list of changes that sets them.
fn additions(attributes: &Attributes) -> Result<Attributes> {
    let add = |(name, value): (&String, &String)| {
        if name.contains([',', '=']) || value.contains([',', '=']) {
            return Err(Error::Invalid(format!(
                "the attribute {name:?} holds a comma or an equals sign"
            )));
        }
        Ok((format!("+{name}"), value.clone()))
    };
    attributes.iter().map(add).collect()
}

fn signed(time: Timestamp) -> i64 {
    time.0.try_into().unwrap_or(i64::MAX)
}
