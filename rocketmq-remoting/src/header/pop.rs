//! Headers of pops, leases and lite topics.

use crate::fields::headers;

headers! {
    /// Leases messages.
    Pop<'a> for Pop {
        consumer_group: &'a str = "consumerGroup",
        topic: &'a str = "topic",
        /// Negative for every queue.
        queue_id: i32 = "queueId",
        max_messages: i32 = "maxMsgNums",
        invisible_time: i64 = "invisibleTime",
        poll_time: i64 = "pollTime",
        /// By the client's clock. Apache's broker gives up on a poll that looks too old by its own.
        born_time: i64 = "bornTime",
        /// Where a new group starts: 0 at the oldest message, 1 at the newest.
        init_mode: i32 = "initMode",
        expression_type: Option<&'a str> = "expType",
        expression: Option<&'a str> = "exp",
        order: bool = "order",
        /// A repeated ordered pop with the same id gets the same batch.
        attempt_id: Option<&'a str> = "attemptId",
    }

    /// The terms of the leases on the records in the body. Also the reply to [`PopLite`] and
    /// [`Peek`].
    PopReply<'a> {
        pop_time: i64 = "popTime",
        invisible_time: i64 = "invisibleTime",
        revive_queue: i32 = "reviveQid",
        /// How many messages are left.
        rest: i64 = "restNum",
        /// `retry queue offset`, for each queue, joined by `;`.
        start_offset_info: Option<&'a str> = "startOffsetInfo",
        /// `retry queue offset,offset`, likewise.
        msg_offset_info: Option<&'a str> = "msgOffsetInfo",
        /// `retry qo{queue}%{offset} count`, likewise: the earlier deliveries of each message.
        order_count_info: Option<&'a str> = "orderCountInfo",
    }

    /// Ends a lease.
    Ack<'a> for Ack {
        consumer_group: &'a str = "consumerGroup",
        topic: &'a str = "topic",
        lite_topic: Option<&'a str> = "liteTopic",
        queue_id: i32 = "queueId",
        offset: i64 = "offset",
        receipt: &'a str = "extraInfo",
    }

    /// Moves the end of a lease.
    ChangeInvisibleTime<'a> for ChangeInvisibleTime {
        consumer_group: &'a str = "consumerGroup",
        topic: &'a str = "topic",
        lite_topic: Option<&'a str> = "liteTopic",
        queue_id: i32 = "queueId",
        offset: i64 = "offset",
        receipt: &'a str = "extraInfo",
        invisible_time: i64 = "invisibleTime",
        /// Whether the next delivery is not to count as a retry.
        suspend: bool = "suspend",
    }

    /// The words of the receipt that have changed.
    ChangeInvisibleTimeReply {
        pop_time: i64 = "popTime",
        invisible_time: i64 = "invisibleTime",
        revive_queue: i32 = "reviveQid",
    }

    /// Shows what a pop would lease.
    Peek<'a> for Peek {
        consumer_group: &'a str = "consumerGroup",
        topic: &'a str = "topic",
        queue_id: i32 = "queueId",
        max_messages: i32 = "maxMsgNums",
    }

    /// Waits until a pop would find something.
    Notification<'a> for Notification {
        consumer_group: &'a str = "consumerGroup",
        topic: &'a str = "topic",
        queue_id: i32 = "queueId",
        poll_time: i64 = "pollTime",
        born_time: i64 = "bornTime",
        order: bool = "order",
        attempt_id: Option<&'a str> = "attemptId",
        expression_type: Option<&'a str> = "expType",
        expression: Option<&'a str> = "exp",
        /// Whether to watch the lite topics of `client_id`.
        is_lite_consumer: bool = "isLiteConsumer",
        client_id: Option<&'a str> = "clientId",
    }

    /// How the wait ended.
    NotificationReply {
        has_message: bool = "hasMsg",
        polling_full: bool = "pollingFull",
    }

    /// Counts the pops that wait on a queue.
    PollingInfo<'a> for PollingInfo {
        consumer_group: &'a str = "consumerGroup",
        topic: &'a str = "topic",
        queue_id: i32 = "queueId",
    }

    /// How many pops wait.
    PollingInfoReply {
        waiting: i32 = "pollingNum",
    }

    /// Leases messages from the lite topics that a client subscribes to.
    PopLite<'a> for PopLite {
        client_id: &'a str = "clientId",
        consumer_group: &'a str = "consumerGroup",
        /// The parent topic.
        topic: &'a str = "topic",
        max_messages: i32 = "maxMsgNum",
        invisible_time: i64 = "invisibleTime",
        poll_time: i64 = "pollTime",
        born_time: i64 = "bornTime",
        attempt_id: Option<&'a str> = "attemptId",
    }

    /// Tells a client that another has taken one of its exclusive lite topics.
    NotifyUnsubscribeLite<'a> for NotifyUnsubscribeLite {
        client_id: &'a str = "clientId",
        consumer_group: &'a str = "consumerGroup",
        lite_topic: &'a str = "liteTopic",
    }

    /// Describes a lite topic.
    GetLiteTopicInfo<'a> for GetLiteTopicInfo {
        parent_topic: &'a str = "parentTopic",
        lite_topic: &'a str = "liteTopic",
    }

    /// Lists a client's lite subscriptions.
    GetLiteClientInfo<'a> for GetLiteClientInfo {
        parent_topic: &'a str = "parentTopic",
        group: &'a str = "group",
        client_id: &'a str = "clientId",
        max_count: Option<i32> = "maxCount",
    }

    /// Reads a group's lag in one lite topic, or in the `top` that lag most.
    GetLiteGroupInfo<'a> for GetLiteGroupInfo {
        group: &'a str = "group",
        lite_topic: Option<&'a str> = "liteTopic",
        top: i32 = "topK",
    }
}
