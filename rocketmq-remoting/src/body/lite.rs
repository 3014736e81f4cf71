//! Bodies of lite subscriptions and their inspection.

use std::collections::{BTreeMap, BTreeSet};

use super::{QueueProgress, QueueStats, bodies, java_enum};

java_enum! {
    /// How a request changes a client's set of lite topics.
    LiteAction {
        #[default]
        Add = 0 "PARTIAL_ADD",
        Remove = 1 "PARTIAL_REMOVE",
        Replace = 2 "COMPLETE_ADD",
        Clear = 3 "COMPLETE_REMOVE",
    }

    /// What the value of an [`OffsetOption`] means.
    OffsetKind {
        /// 0 goes on from the group's offset, 1 starts at the oldest message, and 2 at the end.
        #[default]
        Policy = 0 "POLICY",
        Offset = 1 "OFFSET",
        /// So many messages before the end.
        Tail = 2 "TAIL_N",
        Timestamp = 3 "TIMESTAMP",
    }
}

bodies! {
    /// Changes to lite subscriptions.
    LiteSubscriptionCtl {
        changes: Vec<LiteChange> = "subscriptionSet",
    }

    /// A change to one client's lite subscriptions.
    LiteChange {
        action: LiteAction = "action",
        client_id: String = "clientId",
        group: String = "group",
        /// The parent topic.
        topic: String = "topic",
        lite_topics: Vec<String> = "liteTopicSet",
        #[serde(skip_serializing_if = "Option::is_none")]
        start: Option<OffsetOption> = "offsetOption",
        version: i64 = "version",
    }

    /// Where a new lite subscription starts.
    OffsetOption {
        kind: OffsetKind = "type",
        value: i64 = "value",
    }

    /// A broker's lite totals.
    BrokerLiteInfo {
        store_type: String = "storeType",
        max_lite_topics: usize = "maxLmqNum",
        lite_topics: usize = "currentLmqNum",
        subscriptions: usize = "liteSubscriptionCount",
        /// Each parent topic's expiry, in minutes.
        parents: BTreeMap<String, i64> = "topicMeta",
        /// The groups bound to each parent topic.
        groups: BTreeMap<String, BTreeSet<String>> = "groupMeta",
    }

    /// A parent of lite topics.
    ParentTopicInfo {
        topic: String = "topic",
        /// -1 for never.
        expiry_minutes: i64 = "ttl",
        groups: BTreeSet<String> = "groups",
        broker_lite_topics: usize = "lmqNum",
        lite_topics: usize = "liteTopicCount",
    }

    /// A lite topic.
    LiteTopicInfo {
        parent_topic: String = "parentTopic",
        lite_topic: String = "liteTopic",
        subscribers: Vec<LiteSubscriber> = "subscriber",
        offsets: QueueStats = "topicOffset",
        is_on_this_broker: bool = "shardingToBroker",
    }

    /// A client that subscribes to a lite topic.
    LiteSubscriber {
        client_id: String = "clientId",
        group: String = "group",
    }

    /// A client's lite subscriptions.
    LiteClientInfo {
        parent_topic: String = "parentTopic",
        group: String = "group",
        client_id: String = "clientId",
        last_access_time: u64 = "lastAccessTime",
        lite_topic_count: usize = "liteTopicCount",
        lite_topics: Vec<String> = "liteTopicSet",
    }

    /// A group's lag in lite topics.
    LiteGroupInfo {
        group: String = "group",
        parent_topic: String = "parentTopic",
        lite_topic: Option<String> = "liteTopic",
        /// -1 if nothing is unconsumed.
        earliest_unconsumed: i64 = "earliestUnconsumedTimestamp",
        total_lag: u64 = "totalLagCount",
        /// The progress in `lite_topic`.
        progress: Option<QueueProgress> = "liteTopicOffsetWrapper",
        most_behind: Vec<LiteLag> = "lagCountTopK",
        longest_behind: Vec<LiteLag> = "lagTimestampTopK",
    }

    /// A group's lag in one lite topic.
    LiteLag {
        lite_topic: String = "liteTopic",
        lag: u64 = "lagCount",
        earliest_unconsumed: i64 = "earliestUnconsumedTimestamp",
    }
}
