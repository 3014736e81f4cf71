//! Topics: what they hold, and their settings.

use std::collections::BTreeSet;
use std::num::NonZeroU32;

use rocketmq_stack::client::{self, MessageType, TopicConfig};
use rocketmq_stack::common::{Attributes, Permission, name};
use rocketmq_stack::remoting::body::TopicStats;
use serde::{Deserialize, Serialize};

use super::{Operator, Page, Result, Selection, TopicLag, each, if_visible, pair, time};

const NEW_TOPIC_QUEUES: u32 = 8;

/// A topic. Its figures are absent if the user may not see them.
#[derive(Serialize)]
pub struct Topic {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: &'static str,
    pub permission: Access,
    /// Absent if the broker's applies.
    pub retention_hours: Option<u64>,
    pub is_compacted: bool,
    pub attributes: Attributes,
    pub queue_count: Option<usize>,
    /// Compaction may have removed some of them.
    pub messages: Option<u64>,
    /// In its whole life.
    published: Option<u64>,
    pub sends_per_second: Option<f64>,
    pub last_message_at: Option<u64>,
}

#[derive(Serialize)]
pub struct TopicDetail {
    #[serde(flatten)]
    pub topic: Topic,
    pub queues: Vec<Queue>,
    pub groups: Vec<TopicLag>,
}

#[derive(Serialize)]
pub struct Queue {
    pub broker: String,
    pub queue: i32,
    pub start: u64,
    pub end: u64,
    pub last_message_at: Option<u64>,
}

/// What clients may do with a topic.
#[derive(Clone, Copy, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Access {
    ReadWrite = 6,
    ReadOnly = 4,
    WriteOnly = 2,
    Closed = 0,
}

/// Settings of a topic. Those that are not given stay as they are.
#[derive(Default, clap::Args, Deserialize)]
#[serde(default)]
pub struct TopicChange {
    /// Queues on each broker [new topics: 8]
    #[arg(short, long)]
    queues: Option<NonZeroU32>,
    /// The messages that it takes: normal, fifo, delay, transaction, priority, lite, or mixed for all
    /// [new topics: mixed]
    #[arg(long = "type", value_name = "TYPE")]
    kind: Option<String>,
    /// What clients may do with it
    #[arg(long)]
    permission: Option<Access>,
    /// How long messages are kept, in whole hours such as `12h` or `30d`; `default` is the broker's
    #[arg(long, value_name = "TIME")]
    retention: Option<String>,
    /// Keep only the newest message of each key
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    compact: Option<bool>,
    /// Any other attribute
    #[arg(long = "attribute", value_name = "NAME=VALUE")]
    attributes: Vec<String>,
}

impl Operator {
    pub async fn topics(&self, selection: &Selection) -> Result<Page<Topic>> {
        let cluster = self.client.cluster_info().await?;
        let mut own: BTreeSet<_> = cluster.brokers.into_keys().collect();
        own.extend(cluster.clusters.into_keys().flat_map(|it| [name::reply_topic(&it), it]));
        let mut configs = Vec::from_iter(self.admin.topic_configs().await?.into_values());
        configs.retain(|TopicConfig { name, .. }| {
            let is_built_in = own.contains(name) || name::is_system_topic(name);
            selection.admits(name, is_built_in || name::owning_group(name).is_some())
        });
        selection.page(&configs, |config| self.listed_topic(config)).await
    }

    pub async fn topic(&self, name: &str) -> Result<TopicDetail> {
        let config = self.admin.topic(name).await?.into_values().next().unwrap_or_default();
        let stats = self.admin.topic_stats(name).await?;
        let groups = Vec::from_iter(self.admin.groups_of(name).await?);
        let groups = each(&groups, |group| self.lag_in(group, name)).await?;
        let queues = stats.queues.0.iter().map(|(queue, stats)| Queue {
            broker: queue.broker_name.clone(),
            queue: queue.queue_id,
            start: stats.min_offset,
            end: stats.max_offset,
            last_message_at: time(stats.last_update),
        });
        Ok(TopicDetail {
            topic: Topic::new(&config, Some(&stats)),
            queues: queues.collect(),
            groups: groups.into_iter().flatten().collect(),
        })
    }

    pub async fn create_topic(&self, name: &str, change: &TopicChange) -> Result<()> {
        match self.client.fetch_route(name).await {
            Ok(_) => return Err(format!("the topic {name} exists already").into()),
            Err(client::Error::TopicNotFound(_)) => {}
            Err(error) => return Err(error.into()),
        }
        let topic =
            change.apply(TopicConfig::new(name, NEW_TOPIC_QUEUES).of_type(MessageType::Mixed))?;
        Ok(self.admin.put_topic(&topic).await?)
    }

    /// Each broker that holds the topic keeps what is particular to it.
    pub async fn update_topic(&self, name: &str, change: &TopicChange) -> Result<()> {
        for (broker, config) in self.admin.topic(name).await? {
            let topic = change.apply(TopicConfig { attributes: Attributes::new(), ..config })?;
            self.admin.put_topic_on(vec![broker], &topic).await?;
        }
        Ok(())
    }

    /// Unlike a broker, it reports a name that is misspelt.
    pub async fn delete_topic(&self, name: &str) -> Result<()> {
        self.client.fetch_route(name).await?;
        Ok(self.admin.delete_topic(name).await?)
    }

    async fn listed_topic(&self, config: &TopicConfig) -> Result<Topic> {
        Ok(Topic::new(config, if_visible(self.admin.topic_stats(&config.name).await)?.as_ref()))
    }
}

impl Topic {
    fn new(config: &TopicConfig, stats: Option<&TopicStats>) -> Self {
        let queues = stats.map(|stats| stats.queues.0.values());
        Self {
            name: config.name.clone(),
            kind: config.message_type().name(),
            permission: match [Permission::READ, Permission::WRITE]
                .map(|it| config.permission.allows(it))
            {
                [true, true] => Access::ReadWrite,
                [true, false] => Access::ReadOnly,
                [false, true] => Access::WriteOnly,
                [false, false] => Access::Closed,
            },
            retention_hours: config.retention_hours(),
            is_compacted: config.is_compacted(),
            attributes: config.attributes.clone(),
            queue_count: queues.clone().map(Iterator::count),
            messages: (queues.clone())
                .map(|all| all.map(|it| it.max_offset.saturating_sub(it.min_offset)).sum()),
            published: queues.clone().map(|all| all.map(|it| it.max_offset).sum()),
            sends_per_second: stats.map(|stats| stats.sends_per_second),
            last_message_at: queues.and_then(|all| all.filter_map(|it| time(it.last_update)).max()),
        }
    }
}

impl TopicChange {
    fn apply(&self, mut topic: TopicConfig) -> Result<TopicConfig> {
        if let Some(queues) = self.queues {
            (topic.read_queues, topic.write_queues) = (queues.get(), queues.get());
        }
        if let Some(access) = self.permission {
            topic.permission.0 = topic.permission.0 & Permission::INHERIT.0 | access as u8;
        }
        let mut set = |name: &str, value: &str| topic.attributes.insert(name.into(), value.into());
        if let Some(kind) = &self.kind {
            set(TopicConfig::MESSAGE_TYPE, &kind.to_uppercase());
        }
        if let Some(retention) = &self.retention {
            set(TopicConfig::RETENTION_HOURS, &hours(retention)?.to_string());
        }
        if let Some(compact) = self.compact {
            set(TopicConfig::CLEANUP_POLICY, if compact { "COMPACTION" } else { "DELETE" });
        }
        for attribute in &self.attributes {
            let (name, value) = pair(attribute)?;
            set(name, value);
        }
        Ok(topic)
    }
}

fn hours(retention: &str) -> Result<i64> {
    match humantime::parse_duration(retention).map(|time| time.as_secs()) {
        _ if retention == "default" => Ok(-1),
        Ok(seconds @ 1..) if seconds.is_multiple_of(3600) => Ok((seconds / 3600) as i64),
        _ => {
            Err(format!("a retention is whole hours, such as 12h or 30d, not {retention:?}").into())
        }
    }
}
