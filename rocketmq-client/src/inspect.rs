//! What an operator's tools ask: figures, lists, and messages read without joining a group.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rocketmq_common::filter::Filter;
use rocketmq_common::{MessageQueue, TopicConfig, name};
use rocketmq_remoting::body::{
    ClusterInfo, ConsumeStats, ConsumeStatsList, GroupList, HeldMessage, KvTable, TopicStats,
    TopicTable,
};
use rocketmq_remoting::header::{
    GetBrokerConsumeStats, GetConsumeStats, OfTopic, Pull, SendBack, UnregisterClient,
    UpdateConsumerOffset,
};
use rocketmq_remoting::{Frame, Request, RequestCode, ResponseCode};
use serde::{Deserialize, Serialize};

use crate::{Admin, Received, Result, millis};

/// A read of one queue that no consumer group notices.
#[derive(Clone, Copy, Debug)]
pub struct Look<'a> {
    /// The queue.
    pub queue: &'a MessageQueue,
    /// The first offset wanted.
    pub offset: u64,
    /// The most messages wanted.
    pub count: u16,
    /// Which of them are wanted.
    pub filter: &'a Filter,
    /// How long to wait at the end of the queue.
    pub wait: Duration,
}

/// A replica, as its master sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replica {
    /// Where it has connected from.
    #[serde(alias = "addr")]
    pub address: String,
    /// Whether a failover could use it.
    #[serde(alias = "inSync")]
    pub is_in_sync: bool,
    /// How much of the log it has yet to store.
    #[serde(alias = "diff")]
    pub lag_bytes: i64,
}

impl Admin {
    /// Fails if a broker does not know who this client is. It needs no right, and changes nothing.
    pub async fn check_credentials(&self, address: &str) -> Result<()> {
        let request = UnregisterClient { client_id: self.client.id(), ..Default::default() };
        self.ask_at(address, &request).await.map(drop)
    }

    /// Each name server, with the brokers that it knows or the reason why it did not say.
    pub async fn name_server_views(&self) -> Vec<(String, Result<ClusterInfo>)> {
        let mut views = Vec::new();
        for address in &self.client.0.routing.name_servers {
            let reply = self.ask_at(address, &RequestCode::GetClusterInfo).await;
            views.push((address.clone(), reply.and_then(|reply| Ok(reply.json()?))));
        }
        views
    }

    /// Every topic's settings, as the first broker that holds it has them.
    pub async fn topic_configs(&self) -> Result<BTreeMap<String, TopicConfig>> {
        let mut replies = self.ask_all(&RequestCode::GetAllTopicConfig).await?;
        replies.reverse();
        crate::admin::merge(replies, |reply| Ok(reply.json::<TopicTable>()?.topics))
    }

    /// A topic's queues, and how fast it has been written in the last minute.
    pub async fn topic_stats(&self, topic: &str) -> Result<TopicStats> {
        let mut all = TopicStats::default();
        let request = (RequestCode::GetTopicStats, &OfTopic { topic });
        for (_, reply) in self.ask_holders(topic, &request).await? {
            let TopicStats { queues, sends_per_second } = reply.json()?;
            all.queues.0.extend(queues.0);
            all.sends_per_second += sends_per_second;
        }
        Ok(all)
    }

    /// The groups that consume a topic, or have offsets in it.
    pub async fn groups_of(&self, topic: &str) -> Result<BTreeSet<String>> {
        let mut groups = BTreeSet::new();
        let request = (RequestCode::QueryTopicConsumers, &OfTopic { topic });
        for (_, reply) in self.ask_holders(topic, &request).await? {
            groups.extend(reply.json::<GroupList>()?.groups);
        }
        Ok(groups)
    }

    /// A group's progress in one topic, or in all in which it has offsets, and how fast it has
    /// consumed in the last minute.
    pub async fn group_stats(&self, group: &str, topic: Option<&str>) -> Result<ConsumeStats> {
        let request = GetConsumeStats { consumer_group: group, topic, topic_list: None };
        let replies = match topic {
            Some(topic) => self.ask_holders(topic, &request).await?,
            None => self.ask_all(&request).await?,
        };
        let mut all = ConsumeStats::default();
        for (_, reply) in replies {
            let ConsumeStats { queues, messages_per_second } = reply.json()?;
            all.queues.0.extend(queues.0);
            all.messages_per_second += messages_per_second;
        }
        Ok(all)
    }

    /// Every group's progress on the broker at `address`.
    pub async fn progress_at(&self, address: &str) -> Result<ConsumeStatsList> {
        let request = GetBrokerConsumeStats { only_ordered_topics: false };
        Ok(self.ask_at(address, &request).await?.json()?)
    }

    /// The figures of the broker at `address`, as `mqadmin brokerStatus` names them.
    pub async fn status_at(&self, address: &str) -> Result<BTreeMap<String, String>> {
        Ok(self.ask_at(address, &RequestCode::GetBrokerRuntimeInfo).await?.json::<KvTable>()?.table)
    }

    /// The settings of the broker at `address`, as a properties file.
    pub async fn settings_at(&self, address: &str) -> Result<String> {
        let reply = self.ask_at(address, &RequestCode::GetBrokerConfig).await?;
        Ok(String::from_utf8_lossy(&reply.body).into_owned())
    }

    /// The replicas that have followed the master at `address`.
    pub async fn replicas_at(&self, address: &str) -> Result<Vec<Replica>> {
        #[derive(Deserialize)]
        struct HaStatus {
            #[serde(rename = "haConnectionInfo", default)]
            replicas: Vec<Replica>,
        }
        match self.ask_at(address, &RequestCode::GetHaStatus).await {
            // It is in no replica group.
            Err(error) if error.code() == Some(ResponseCode::NOT_SUPPORTED) => Ok(Vec::new()),
            reply => Ok(reply?.json::<HaStatus>()?.replicas),
        }
    }

    /// The timer messages that are due first, up to 100 of each broker. Apache's brokers refuse.
    pub async fn timers(&self) -> Result<Vec<HeldMessage>> {
        let mut timers = self.held(RequestCode::ListTimers).await?;
        timers.sort_by_key(|timer| timer.due);
        Ok(timers)
    }

    /// The oldest open transactions, up to 100 of each broker. Apache's brokers refuse.
    pub async fn transactions(&self) -> Result<Vec<HeldMessage>> {
        let mut halves = self.held(RequestCode::ListTransactions).await?;
        halves.sort_by_key(|half| half.stored_at);
        Ok(halves)
    }

    /// Reads some messages, and returns them with the offset to go on from.
    pub async fn look(&self, look: Look<'_>) -> Result<(Vec<Received>, u64)> {
        let Look { queue, offset, count, filter, wait } = look;
        let request = Pull {
            consumer_group: name::TOOLS_GROUP,
            topic: &queue.topic,
            queue_id: queue.queue_id,
            queue_offset: offset as i64,
            max_messages: count.into(),
            sys_flag: Pull::HAS_SUBSCRIPTION | if wait.is_zero() { 0 } else { Pull::SUSPEND },
            suspend_timeout_millis: millis(wait),
            subscription: Some(filter.expression()),
            expression_type: Some(filter.kind()),
            ..Pull::default()
        };
        let pulled = self.client.pull(&queue.broker_name, &request, filter).await?;
        Ok((pulled.messages, pulled.next_offset))
    }

    /// Sets a group's offset in one queue, as one of its members would.
    pub async fn commit(&self, group: &str, queue: &MessageQueue, offset: u64) -> Result<()> {
        let request = UpdateConsumerOffset {
            consumer_group: group,
            topic: &queue.topic,
            queue_id: queue.queue_id,
            commit_offset: offset as i64,
        };
        self.client.ask(&queue.broker_name, &request, &[]).await.map(drop)
    }

    /// Copies a message to a group's retry topic after the shortest delay, however often it has
    /// failed. Only consumers that pull read that topic.
    pub async fn retry(&self, group: &str, message: &Received) -> Result<()> {
        let request = SendBack {
            group,
            offset: message.record().stamp().position as i64,
            delay_level: 1,
            origin_msg_id: Some(&message.id()),
            origin_topic: Some(message.record().topic()),
            max_reconsume_times: Some(i32::MAX),
        };
        self.client.ask(message.broker(), &request, &[]).await.map(drop)
    }

    async fn held(&self, code: RequestCode) -> Result<Vec<HeldMessage>> {
        let mut held = Vec::new();
        for (_, reply) in self.ask_all(&code).await? {
            held.extend(reply.json::<Vec<HeldMessage>>()?);
        }
        Ok(held)
    }

    async fn ask_all(&self, request: &impl Request) -> Result<Vec<(String, Frame)>> {
        self.ask_each(self.brokers().await?, request, &[]).await
    }

    async fn ask_at(&self, address: &str, request: &impl Request) -> Result<Frame> {
        Ok(self.client.call(address, request, &[], self.client.timeout()).await?.success()?)
    }
}
