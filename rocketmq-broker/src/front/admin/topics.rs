//! Topics, their queues and single messages.

use std::time::Duration;

use rocketmq_common::filter::{Filter, tag_hash};
use rocketmq_common::{
    Attributes, Message, OffsetId, Permission, Record, Records, TopicConfig, name, property,
};
use rocketmq_remoting::body::{self, DataVersion, QueueEntry, QueueMap, QueueStats, TopicList};
use rocketmq_remoting::{Frame, Reply, header};

use super::clients::describe_subscription;
use super::pages::Wanted;
use super::statistics::Counter;
use crate::front::{Outcome, Session, codes, not_negative, queue};
use crate::{Broker, Error, Pending, Pull, QueueRef, SendOptions};

impl Session {
    pub(in crate::front) async fn update_topic(&self, request: &Frame) -> Outcome {
        self.change_topics([described_topic(request)?], Broker::put_topic).await
    }

    pub(in crate::front) async fn update_static_topic(&self, request: &Frame) -> Outcome {
        let forced = request.fields.get("force") == Some("true");
        let put =
            |broker: &Broker, (config, mapping)| broker.put_static_topic(config, mapping, forced);
        self.change_topics([(described_topic(request)?, request.json()?)], put).await
    }

    pub(in crate::front) async fn update_topic_list(&self, request: &Frame) -> Outcome {
        self.change_topics(request.json::<body::TopicConfigList>()?.topics, Broker::put_topic).await
    }

    pub(in crate::front) async fn delete_topic(&self, request: &Frame) -> Outcome {
        self.change_topics([request.header::<header::OfTopic>()?.topic], Broker::delete_topic).await
    }

    pub(in crate::front) async fn purge_topic(&self, request: &Frame) -> Outcome {
        self.broker.purge_topic(request.header::<header::OfTopic>()?.topic)?.stored().await?;
        Ok(Reply::ok())
    }

    pub(in crate::front) async fn delete_topic_list(&self, request: &Frame) -> Outcome {
        let names = request.json::<TopicList>()?.topics;
        self.change_topics(names, |broker, name| broker.delete_topic(&name)).await
    }

    /// Applies `change` to each item, up to the first that is refused.
    async fn change_topics<T>(
        &self,
        items: impl IntoIterator<Item = T>,
        change: impl Fn(&Broker, T) -> Result<Pending<()>, Error>,
    ) -> Outcome {
        let last =
            items.into_iter().try_fold(None, |_, item| change(&self.broker, item).map(Some))?;
        last.ok_or_else(|| codes::invalid("the list of topics is empty"))?.stored().await?;
        // A client asks for the route next.
        self.announcer.caught_up().await;
        Ok(Reply::ok())
    }

    pub(in crate::front) fn topic_config(&self, request: &Frame) -> Outcome {
        Ok(Reply::ok().json(&self.broker.topic(request.header::<header::OfTopic>()?.topic)?))
    }

    pub(in crate::front) fn all_topic_configs(&self, request: &Frame) -> Outcome {
        let header::GetAllTopicConfig { first, limit, version } = request.header()?;
        let list = || (self.data_version(), self.broker.topics());
        let page = self.topic_pages.page(Wanted::new(first, limit, version), list);
        let topics = page.items().map(|topic| (topic.name.clone(), topic.clone())).collect();
        let header = header::PageReply { topics: Some(page.total()), groups: None };
        Ok(Reply::ok().header(&header).json(&body::TopicTable {
            topics,
            version: page.version(),
            ..Default::default()
        }))
    }

    /// Differs after every start, and after every change to topics or settings.
    pub(super) fn data_version(&self) -> DataVersion {
        let counter = (*self.broker.watch_topics().borrow() % (1 << 31)) as i64;
        DataVersion { state_version: 0, timestamp: self.statistics.started_at.0 as i64, counter }
    }

    pub(in crate::front) fn system_topics(&self, _: &Frame) -> Outcome {
        let cluster = self.broker.settings().cluster_name.clone();
        let own = [name::reply_topic(&cluster), cluster, self.broker_name.clone()];
        let names = self.broker.topics().into_iter().map(|topic| topic.name.clone());
        let topics = names.filter(|it| name::is_system_topic(it) || own.contains(it)).collect();
        Ok(Reply::ok().json(&TopicList { topics, broker_address: None }))
    }

    pub(in crate::front) async fn topic_stats(&self, request: &Frame) -> Outcome {
        let header::OfTopic { topic } = request.header()?;
        let count = match name::split_lite_queue(topic) {
            Some(_) => 1,
            None => self
                .broker
                .topic(topic)
                .map(|config| config.read_queues.max(config.write_queues))?,
        };
        let mut queues = QueueMap::default();
        for queue_id in 0..count {
            queues.0.insert(
                self.message_queue(topic, queue_id),
                self.queue_stats(QueueRef { topic, queue_id }).await?,
            );
        }
        let sends_per_second = self.statistics.rate(&Counter::Sent(topic.into()));
        Ok(Reply::ok().json(&body::TopicStats { queues, sends_per_second }))
    }

    /// Whether the topic has so few queues that listing them costs less than changing threads.
    pub(in crate::front) fn names_narrow_topic(&self, request: &Frame) -> bool {
        const FEW_QUEUES: u32 = 16;
        let topic = request.fields.get("topic").and_then(|name| self.broker.topic(name).ok());
        topic.is_some_and(|topic| topic.read_queues.max(topic.write_queues) <= FEW_QUEUES)
    }

    pub(in crate::front) async fn queue_stats(&self, queue: QueueRef<'_>) -> Outcome<QueueStats> {
        let (offsets, last_stored) = self.broker.extent(queue).await?;
        let last_update = last_stored.unwrap_or_default().0;
        Ok(QueueStats { min_offset: offsets.start, max_offset: offsets.end, last_update })
    }

    pub(in crate::front) async fn queue_entries(&self, request: &Frame) -> Outcome {
        let header: header::QueryConsumeQueue = request.header()?;
        let pull = Pull {
            group: name::TOOLS_GROUP,
            queue: queue(header.topic, header.queue_id)?,
            offset: not_negative("index", header.offset)?,
            max_messages: not_negative("count", header.count)?,
            max_bytes: usize::MAX,
            filter: &Filter::default(),
            wait: Duration::ZERO,
        };
        let pulled = self.broker.pull(&pull).await?;
        let subscription = header
            .consumer_group
            .and_then(|group| self.broker.clients().subscription(group, header.topic, None));
        let entries = Records(&pulled.records).flatten().map(|record| QueueEntry {
            position: record.stamp().position,
            size: record.as_bytes().len(),
            tag_hash: record.properties().get(property::TAGS).map_or(0, tag_hash).into(),
            matches: subscription
                .as_ref()
                .is_some_and(|(wanted, _)| wanted.filter.matches(record.properties())),
        });
        Ok(Reply::ok().json(&body::QueueEntries {
            entries: entries.collect(),
            min_offset: pulled.offsets.start,
            max_offset: pulled.offsets.end,
            subscription: subscription
                .map(|(wanted, _)| describe_subscription(header.topic, &wanted)),
        }))
    }

    /// Sends a discarded half message again, as a new transaction of the same producer group.
    pub(in crate::front) async fn resume_half_message(&self, request: &Frame) -> Outcome {
        let bytes = self
            .message_with_id(request.header::<header::ResumeCheckHalfMessage>()?.msg_id)
            .await?;
        let discarded = Record::parse(&bytes).map_err(Error::from)?;
        let topic = discarded.properties().get(property::REAL_TOPIC);
        let topic = topic.filter(|_| discarded.topic() == name::DISCARDED_TRANSACTIONS_TOPIC);
        let topic =
            topic.ok_or_else(|| codes::invalid("the message is not a discarded half message"))?;
        let mut properties = discarded.properties().without(&[
            property::REAL_TOPIC,
            property::TRANSACTION_CHECK_TIMES,
            property::TRANSACTIONAL,
        ]);
        let properties = properties.push_str(property::TRANSACTIONAL, "true").view();
        let half = Message { topic, properties, ..*discarded.message() };
        Ok(Reply::ok().after(self.broker.send(&half, &SendOptions::default())?.into_parts().1))
    }

    pub(super) async fn message_with_id(&self, offset_id: &str) -> Outcome<Vec<u8>> {
        let OffsetId { position, .. } = offset_id.parse().map_err(codes::invalid)?;
        Ok(self.broker.message_at(position).await?)
    }
}

fn described_topic(request: &Frame) -> Outcome<TopicConfig> {
    let header: header::UpdateTopic = request.header()?;
    Ok(TopicConfig {
        name: header.topic.into(),
        read_queues: header.read_queues,
        write_queues: header.write_queues,
        permission: Permission(header.permission.try_into().unwrap_or(u8::MAX)),
        sys_flag: header.sys_flag,
        order: header.order,
        attributes: attribute_changes(header.attributes.unwrap_or_default()),
        mapping: None,
    })
}

/// Splits `+name=value,-name`.
fn attribute_changes(list: &str) -> Attributes {
    let changes = list.split(',').filter(|change| !change.trim().is_empty());
    let pairs = changes.map(|change| change.split_once('=').unwrap_or((change, "")));
    pairs.map(|(name, value)| (name.trim().into(), value.trim().into())).collect()
}
