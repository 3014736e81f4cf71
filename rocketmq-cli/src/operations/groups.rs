//! Consumer groups: who is in them, and how far behind they are.

use std::collections::{BTreeMap, BTreeSet};

use rocketmq_stack::client::{GroupConfig, Position};
use rocketmq_stack::common::{Attributes, name};
use rocketmq_stack::remoting::body::{
    ConsumeStats, ConsumeType, ConsumerConnections, MessageModel,
};
use serde::Serialize;

use super::{Operator, Page, Result, Selection, if_visible, pair, time};

const POP: &str = "pop";

/// A group. Its figures are absent if the user may not see them.
#[derive(Default, Serialize)]
pub struct Group {
    pub name: String,
    pub max_retries: Option<u32>,
    pub is_ordered: Option<bool>,
    pub lag: Option<u64>,
    pub deliveries_per_second: Option<f64>,
    pub dead_letters: Option<u64>,
    pub topics: Vec<TopicLag>,
    pub clients: Vec<Member>,
    /// The filter for each topic.
    pub subscriptions: BTreeMap<String, String>,
    /// The ways in which its members contradict each other.
    pub conflicts: BTreeSet<String>,
}

#[derive(Serialize)]
pub struct Member {
    pub id: String,
    pub address: String,
    pub language: &'static str,
    pub mode: &'static str,
}

/// How far one group has come in one topic.
#[derive(Serialize)]
pub struct TopicLag {
    pub group: String,
    pub topic: String,
    /// What it has yet to finish.
    pub lag: u64,
    /// How much of that it has fetched.
    pub in_flight: u64,
    /// When the newest message that it has finished was stored.
    pub reached: Option<u64>,
    pub queues: Vec<QueueLag>,
}

#[derive(Serialize)]
pub struct QueueLag {
    pub broker: String,
    pub queue: i32,
    pub offset: u64,
    pub end: u64,
    pub lag: u64,
}

/// Settings of a group. Those that are not given stay as they are.
#[derive(clap::Args)]
pub struct GroupChange {
    /// How often a failed message comes again before it is a dead letter [new groups: 16]
    #[arg(long, value_name = "N")]
    max_retries: Option<u32>,
    /// Deliver each queue in order, one batch at a time
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    ordered: Option<bool>,
    /// Any attribute
    #[arg(long = "attribute", value_name = "NAME=VALUE")]
    attributes: Vec<String>,
}

impl Operator {
    pub async fn groups(&self, selection: &Selection) -> Result<Page<Group>> {
        let mut configs = Vec::from_iter(self.admin.groups().await?.into_values());
        configs.retain(|GroupConfig { name, .. }| selection.admits(name, is_built_in(name)));
        selection.page(&configs, |config| self.listed_group(config)).await
    }

    pub async fn group(&self, name: &str) -> Result<Group> {
        // Asking a broker for the settings of this group alone would create it.
        let config = match if_visible(self.admin.groups().await)? {
            Some(mut all) => Some(all.remove(name).ok_or_else(|| missing(name))?),
            None => None,
        };
        let stats = self.admin.group_stats(name, None).await?;
        self.describe_group(Group::new(name, config.as_ref()), stats).await
    }

    pub async fn create_group(&self, name: &str, change: &GroupChange) -> Result<()> {
        if if_visible(self.admin.groups().await)?.is_some_and(|all| all.contains_key(name)) {
            return Err(format!("the group {name} exists already").into());
        }
        Ok(self.admin.put_group(&change.apply(GroupConfig::new(name))?).await?)
    }

    pub async fn update_group(&self, name: &str, change: &GroupChange) -> Result<()> {
        let config = self.admin.groups().await?.remove(name).ok_or_else(|| missing(name))?;
        let config = change.apply(GroupConfig { attributes: Attributes::new(), ..config })?;
        Ok(self.admin.put_group(&config).await?)
    }

    pub async fn delete_group(&self, name: &str) -> Result<()> {
        self.check_group_exists(name).await?;
        Ok(self.admin.delete_group(name).await?)
    }

    /// For the requests that a broker answers with success even if the name is misspelt.
    pub(super) async fn check_group_exists(&self, name: &str) -> Result<()> {
        if if_visible(self.admin.groups().await)?.is_some_and(|all| !all.contains_key(name)) {
            return Err(missing(name).into());
        }
        Ok(())
    }

    /// Moves a group in a topic, and says where it then stands.
    pub async fn reset(&self, group: &str, topic: &str, to: Position) -> Result<Option<TopicLag>> {
        self.admin.reset_offsets(group, topic, to).await?;
        self.lag_in(group, topic).await
    }

    pub(super) async fn lag_in(&self, group: &str, topic: &str) -> Result<Option<TopicLag>> {
        let stats = if_visible(self.admin.group_stats(group, Some(topic)).await)?;
        Ok(stats.and_then(|stats| TopicLag::of(group, stats).pop()))
    }

    async fn listed_group(&self, config: &GroupConfig) -> Result<Group> {
        let group = Group::new(&config.name, Some(config));
        match if_visible(self.admin.group_stats(&config.name, None).await)? {
            Some(stats) => self.describe_group(group, stats).await,
            None => Ok(group),
        }
    }

    async fn describe_group(&self, mut group: Group, stats: ConsumeStats) -> Result<Group> {
        group.deliveries_per_second = Some(stats.messages_per_second);
        group.topics = TopicLag::of(&group.name, stats);
        group.topics.retain(TopicLag::is_work);
        group.lag = Some(group.topics.iter().map(|topic| topic.lag).sum());
        group.dead_letters = self.dead_letter_queue(&group.name).await?.map(|it| it.waiting);
        for seen in self.admin.members(&group.name).await?.into_values() {
            group.add_members(seen);
        }
        Ok(group)
    }
}

impl Group {
    fn new(name: &str, config: Option<&GroupConfig>) -> Self {
        Self {
            name: name.into(),
            max_retries: config.map(|config| config.max_retries),
            is_ordered: config.map(|config| config.consume_message_orderly),
            ..Self::default()
        }
    }

    /// Adds what one more broker has seen. A client has a connection to each, so its id counts
    /// again only where one broker has it twice.
    fn add_members(&mut self, mut seen: ConsumerConnections) {
        let known: BTreeSet<_> = self.clients.iter().map(|client| client.id.clone()).collect();
        seen.clients.retain(|client| !known.contains(&client.client_id));
        let mode = match (seen.model, seen.consume_type) {
            (MessageModel::Broadcasting, _) => "broadcast",
            (MessageModel::LiteSelective, _) => "lite",
            (_, ConsumeType::Pull) => "pull",
            (_, ConsumeType::Push) => "push",
            (_, ConsumeType::Pop) => POP,
        };
        self.clients.extend(seen.clients.into_iter().map(|client| Member {
            id: client.client_id,
            address: client.address,
            language: client.language.name(),
            mode,
        }));
        let filters = seen.subscriptions.into_iter().map(|(topic, it)| (topic, it.expression));
        self.subscriptions.extend(filters);
        self.conflicts.extend(seen.conflicts);
    }

    /// Offsets there show it too, unless they are left from before the group took to popping.
    pub(super) fn reads_its_retry_topic(&self) -> bool {
        let topic = name::retry_topic(&self.name);
        let pops = self.clients.iter().any(|client| client.mode == POP);
        self.subscriptions.contains_key(&topic)
            || !pops && self.topics.iter().any(|it| it.topic == topic)
    }
}

impl TopicLag {
    /// One for each topic in `stats`.
    pub(super) fn of(group: &str, stats: ConsumeStats) -> Vec<Self> {
        let mut topics = BTreeMap::new();
        for (queue, progress) in stats.queues.0 {
            let topic = topics.entry(queue.topic.clone()).or_insert_with(|| Self {
                group: group.into(),
                topic: queue.topic,
                lag: 0,
                in_flight: 0,
                reached: None,
                queues: Vec::new(),
            });
            let (offset, end) = (progress.consumer_offset, progress.broker_offset);
            let lag = end.saturating_sub(offset);
            topic.lag += lag;
            topic.in_flight += progress.pull_offset.saturating_sub(offset).min(lag);
            topic.reached = topic.reached.max(time(progress.last_timestamp));
            let (broker, queue) = (queue.broker_name, queue.queue_id);
            topic.queues.push(QueueLag { broker, queue, offset, end, lag });
        }
        topics.into_values().collect()
    }

    /// A group's offset in its own dead letters is no consumer's: it marks the redriven ones.
    pub(super) fn is_work(&self) -> bool {
        self.topic.strip_prefix(name::DEAD_LETTER_PREFIX) != Some(&self.group)
    }
}

impl GroupChange {
    fn apply(&self, mut group: GroupConfig) -> Result<GroupConfig> {
        group.max_retries = self.max_retries.unwrap_or(group.max_retries);
        group.consume_message_orderly = self.ordered.unwrap_or(group.consume_message_orderly);
        for attribute in &self.attributes {
            let (name, value) = pair(attribute)?;
            group.attributes.insert(name.into(), value.into());
        }
        Ok(group)
    }
}

pub(super) fn is_built_in(group: &str) -> bool {
    matches!(group, name::TOOLS_GROUP | "SELF_TEST_C_GROUP" | "FILTERSRV_CONSUMER")
        || ["CID_RMQ_SYS_", "CID_ONS"].iter().any(|prefix| group.starts_with(prefix))
}

fn missing(group: &str) -> String {
    format!("the group {group} does not exist")
}
