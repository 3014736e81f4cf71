//! Headers of pulls, offsets and look-ups.

use crate::fields::headers;

headers! {
    /// Reads records from a queue. Also read from code 361.
    Pull<'a> for Pull {
        consumer_group: &'a str = "consumerGroup",
        topic: &'a str = "topic",
        lite_topic: Option<&'a str> = "liteTopic",
        queue_id: i32 = "queueId",
        queue_offset: i64 = "queueOffset",
        max_messages: i32 = "maxMsgNums",
        max_bytes: Option<i32> = "maxMsgBytes",
        /// [`Pull::COMMIT`], [`Pull::SUSPEND`] and [`Pull::HAS_SUBSCRIPTION`].
        sys_flag: i32 = "sysFlag",
        commit_offset: i64 = "commitOffset",
        suspend_timeout_millis: i64 = "suspendTimeoutMillis",
        subscription: Option<&'a str> = "subscription",
        sub_version: i64 = "subVersion",
        /// Counts only with a `subscription`: Go's push consumer says `TAG` even for SQL92.
        expression_type: Option<&'a str> = "expressionType",
    }

    /// Comes with codes 0, 19, 20 and 21. The body is records, end to end.
    PullReply {
        next_begin_offset: i64 = "nextBeginOffset",
        min_offset: i64 = "minOffset",
        max_offset: i64 = "maxOffset",
        suggest_broker_id: i64 = "suggestWhichBrokerId",
        /// In a static topic, what to add to each record's offset to get its logical one.
        offset_delta: Option<i64> = "offsetDelta",
    }

    /// Reads a group's offset, into an [`OffsetReply`].
    QueryConsumerOffset<'a> for QueryConsumerOffset {
        consumer_group: &'a str = "consumerGroup",
        topic: &'a str = "topic",
        queue_id: i32 = "queueId",
        /// Unless false, a group with no offset reads a young queue from its start.
        set_zero_if_not_found: Option<bool> = "setZeroIfNotFound",
    }

    /// Commits a group's offset.
    UpdateConsumerOffset<'a> for UpdateConsumerOffset {
        consumer_group: &'a str = "consumerGroup",
        topic: &'a str = "topic",
        queue_id: i32 = "queueId",
        commit_offset: i64 = "commitOffset",
    }

    /// Reads where a queue ends, into an [`OffsetReply`].
    GetMaxOffset<'a> for GetMaxOffset {
        topic: &'a str = "topic",
        queue_id: i32 = "queueId",
    }

    /// Reads where a queue starts, into an [`OffsetReply`].
    GetMinOffset<'a> for GetMinOffset {
        topic: &'a str = "topic",
        queue_id: i32 = "queueId",
    }

    /// Finds the offset at a time, into an [`OffsetReply`].
    SearchOffset<'a> for SearchOffset {
        topic: &'a str = "topic",
        lite_topic: Option<&'a str> = "liteTopic",
        queue_id: i32 = "queueId",
        timestamp: i64 = "timestamp",
        /// `UPPER` asks for the last message until then, not the first from then on.
        boundary_type: Option<&'a str> = "boundaryType",
    }

    /// An offset in a queue.
    OffsetReply {
        offset: i64 = "offset",
    }

    /// Reads when a queue's oldest message was stored, into a [`TimestampReply`].
    GetEarliestStoreTime<'a> for GetEarliestStoreTime {
        topic: &'a str = "topic",
        queue_id: i32 = "queueId",
    }

    /// A time, or -1 for none.
    TimestampReply {
        timestamp: i64 = "timestamp",
    }

    /// Finds messages by key or unique id.
    QueryMessage<'a> for QueryMessage {
        topic: &'a str = "topic",
        key: &'a str = "key",
        max_messages: i32 = "maxNum",
        begin_timestamp: i64 = "beginTimestamp",
        end_timestamp: i64 = "endTimestamp",
        /// Whether `key` is a unique id.
        is_unique_id: bool = "_UNIQUE_KEY_QUERY",
        /// `K` for a key, `U` for a unique id or `T` for a tag.
        index_type: Option<&'a str> = "indexType",
    }

    /// How far the index reaches. The body is records, end to end.
    QueryMessageReply {
        index_last_update_timestamp: i64 = "indexLastUpdateTimestamp",
        index_last_update_position: i64 = "indexLastUpdatePhyoffset",
    }

    /// Reads the record at a position in the log.
    ViewMessage<'a> for ViewMessage {
        topic: Option<&'a str> = "topic",
        offset: i64 = "offset",
    }
}

impl Pull<'_> {
    /// `commit_offset` is to be committed.
    pub const COMMIT: i32 = 1;
    /// The broker may wait for messages.
    pub const SUSPEND: i32 = 2;
    /// `subscription` applies, not the one in the group's heartbeats.
    pub const HAS_SUBSCRIPTION: i32 = 4;

    /// Whether `flag` is set in `sys_flag`.
    pub fn has(&self, flag: i32) -> bool {
        self.sys_flag & flag != 0
    }
}
