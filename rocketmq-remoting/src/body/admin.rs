//! Bodies of a broker's administration requests. Times are milliseconds since the Unix epoch.

use std::collections::{BTreeMap, BTreeSet};

use rocketmq_common::{GroupConfig, MessageQueue, TopicConfig};

use super::{DataVersion, QueueMap, Subscription, bodies};

bodies! {
    /// Topics to create or change.
    TopicConfigList {
        topics: Vec<TopicConfig> = "topicConfigList",
    }

    /// Groups to create or change.
    GroupConfigList {
        groups: Vec<GroupConfig> = "groupConfigList",
    }

    /// Groups to delete.
    DeleteGroupList {
        groups: Vec<String> = "groupNameList",
        clean_offset: bool = "cleanOffset",
    }

    /// A broker's groups.
    GroupTable {
        groups: BTreeMap<String, GroupConfig> = "subscriptionGroupTable",
        version: DataVersion = "dataVersion",
    }

    /// Names of groups.
    GroupList {
        groups: BTreeSet<String> = "groupList",
    }

    /// Whether a group may read a topic.
    GroupForbidden {
        topic: String = "topic",
        group: String = "group",
        readable: bool = "readable",
    }

    /// The bounds of a topic's queues.
    TopicStats {
        queues: QueueMap<QueueStats> = "offsetTable",
        sends_per_second: f64 = "topicPutTps",
    }

    /// The bounds of one queue.
    QueueStats {
        min_offset: u64 = "minOffset",
        max_offset: u64 = "maxOffset",
        /// When its newest message was stored.
        last_update: u64 = "lastUpdateTimestamp",
    }

    /// A group's progress.
    ConsumeStats {
        queues: QueueMap<QueueProgress> = "offsetTable",
        messages_per_second: f64 = "consumeTps",
    }

    /// A group's progress in one queue.
    QueueProgress {
        /// Where the queue ends.
        broker_offset: u64 = "brokerOffset",
        /// How far the group has acknowledged.
        consumer_offset: u64 = "consumerOffset",
        /// How far it has fetched.
        pull_offset: u64 = "pullOffset",
        /// When the last acknowledged message was stored.
        last_timestamp: u64 = "lastTimestamp",
    }

    /// Every group's progress.
    ConsumeStatsList {
        /// One map for each group, from its name to its progress in each topic.
        groups: Vec<BTreeMap<String, Vec<ConsumeStats>>> = "consumeStatsList",
        broker_address: String = "brokerAddr",
        total_lag: u64 = "totalDiff",
        total_in_flight: u64 = "totalInflightDiff",
    }

    /// A group's offsets after a reset.
    ResetOffsets {
        offsets: QueueMap<u64> = "offsetTable",
    }

    /// The offsets that consumers hold.
    ConsumerStatus {
        /// Filled by one consumer.
        offsets: QueueMap<i64> = "messageQueueTable",
        /// Filled by the broker, by client id.
        consumers: BTreeMap<String, QueueMap<i64>> = "consumerTable",
    }

    /// The offset to correct to in each queue; the largest number where there is none.
    CorrectionOffsets {
        offsets: BTreeMap<u32, i64> = "correctionOffsets",
    }

    /// A group's progress as times.
    ConsumeTimeSpans {
        queues: Vec<QueueTimeSpan> = "consumeTimeSpanSet",
    }

    /// When the messages that bound a queue, and a group's progress in it, were stored.
    QueueTimeSpan {
        queue: MessageQueue = "messageQueue",
        oldest: u64 = "minTimeStamp",
        newest: u64 = "maxTimeStamp",
        consumed: u64 = "consumeTimeStamp",
        /// The age of the next message to consume.
        delay_millis: u64 = "delayTime",
    }

    /// A group's subscription to a topic.
    GroupSubscription {
        group: String = "group",
        topic: String = "topic",
        subscription: Option<Subscription> = "subscriptionData",
    }

    /// Entries of a queue's index.
    QueueEntries {
        entries: Vec<QueueEntry> = "queueData",
        min_offset: u64 = "minQueueIndex",
        max_offset: u64 = "maxQueueIndex",
        subscription: Option<Subscription> = "subscriptionData",
    }

    /// One of those entries.
    QueueEntry {
        position: u64 = "physicOffset",
        size: usize = "physicSize",
        tag_hash: i64 = "tagsCode",
        /// Whether the group's filter accepts the message.
        matches: bool = "eval",
    }

    /// Ours alone: a timer message or a half message, without its content.
    HeldMessage {
        topic: String = "topic",
        id: String = "msgId",
        stored_at: u64 = "storeTimestamp",
        /// When a timer fires, or a transaction's producer is next asked.
        due: u64 = "dueTimestamp",
        /// For a transaction: who is asked.
        producer_group: Option<String> = "producerGroup",
        /// For a transaction: how often it has been asked.
        checks: u32 = "checkTimes",
    }

    /// A counter over three periods.
    BrokerStats {
        minute: PeriodStats = "statsMinute",
        hour: PeriodStats = "statsHour",
        day: PeriodStats = "statsDay",
    }

    /// A counter over one period.
    PeriodStats {
        sum: u64 = "sum",
        per_second: f64 = "tps",
        /// The average that one message added.
        per_message: f64 = "avgpt",
    }
}
