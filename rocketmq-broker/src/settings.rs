//! What the messaging core can be told.

use std::time::Duration;

use rocketmq_common::{DELAY_LEVELS, Permission};
pub use rocketmq_store::{Flush, Options as StoreOptions};

/// The settings of a [`Broker`](crate::Broker).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// The cluster that the broker belongs to.
    pub cluster_name: String,
    /// The broker's name in routes and receipts.
    pub broker_name: String,
    /// Whether the broker takes sends, and whether it serves consumers.
    pub permission: Permission,
    /// How the log is written. It is read at start-up only.
    pub store: StoreOptions,
    /// How long messages are kept on the local disk, unless their topic has its own time.
    pub retention: Duration,
    /// How long they are kept in all, if the disk has a tier and that is longer.
    pub tier_retention: Option<Duration>,
    /// How often compacted topics are looked at.
    pub compaction_period: Duration,

    /// Whether a first send creates its topic.
    pub auto_create_topics: bool,
    /// Whether a first consumer creates its group.
    pub auto_create_groups: bool,
    /// The most queues that a topic gets when a send creates it.
    pub default_queues: u32,
    /// Whether a topic is named after the cluster, whose route then lists the cluster's brokers.
    pub cluster_topic: bool,
    /// Whether a topic is named after the broker.
    pub broker_topic: bool,
    /// Whether the topic for clients' message traces is created.
    pub trace_topic: bool,

    /// The largest body, and the largest batch, in bytes.
    pub max_message_bytes: usize,
    /// How long a send may wait for [room](crate::Broker::room) before it is answered busy.
    pub send_wait: Duration,
    /// Whether consumers may use SQL92 filters.
    pub sql_filters: bool,
    /// Whether messages can be looked up by key and by unique id.
    pub key_index: bool,
    /// Whether consumers that read from the disk are sent to a replica.
    pub replica_reads: bool,

    /// The delay of each level, from level 1 on. Not empty.
    pub delay_levels: Vec<Duration>,
    /// The furthest ahead that a timer may be set.
    pub max_delay: Duration,
    /// Whether timer messages may be recalled.
    pub recall: bool,

    /// How long a transaction is left alone before its producer is asked about it.
    pub transaction_timeout: Duration,
    /// How long until it is asked again.
    pub transaction_check_interval: Duration,
    /// How often it is asked before the message is discarded.
    pub transaction_check_max: u32,

    /// The most lite topics on this broker.
    pub max_lite_topics: usize,
    /// The most lite subscriptions on this broker, over all clients.
    pub max_lite_subscriptions: usize,
}

impl Default for Settings {
    fn default() -> Self {
        const DAY: Duration = Duration::from_secs(86_400);
        Self {
            cluster_name: "DefaultCluster".into(),
            broker_name: "broker-a".into(),
            permission: Permission::READ_WRITE,
            store: StoreOptions::default(),
            retention: 3 * DAY,
            tier_retention: None,
            compaction_period: Duration::from_mins(15),
            auto_create_topics: true,
            auto_create_groups: true,
            default_queues: 8,
            cluster_topic: true,
            broker_topic: true,
            trace_topic: true,
            max_message_bytes: 4 << 20,
            send_wait: Duration::from_secs(2),
            sql_filters: true,
            key_index: true,
            replica_reads: false,
            delay_levels: DELAY_LEVELS.into(),
            max_delay: 400 * DAY,
            recall: true,
            transaction_timeout: Duration::from_secs(6),
            transaction_check_interval: Duration::from_secs(30),
            transaction_check_max: 15,
            max_lite_topics: 2_000_000,
            max_lite_subscriptions: 100_000,
        }
    }
}

impl Settings {
    /// The delay of `level`, counted from 1. As in Java, a level past the last means the last.
    pub fn level_delay(&self, level: usize) -> Duration {
        let delay = self.delay_levels.get(level.saturating_sub(1)).or(self.delay_levels.last());
        delay.copied().unwrap_or_default()
    }
}
