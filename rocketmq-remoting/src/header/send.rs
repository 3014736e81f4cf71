//! Headers of the requests that store messages or decide their fate.

use crate::fields::headers;

headers! {
    /// Stores the body as a message. Also read from codes 10, 320, 324 and 325.
    SendMessage<'a> for SendV2 {
        producer_group: &'a str = "a" | "producerGroup",
        topic: &'a str = "b" | "topic",
        /// The topic on which to model `topic` if that does not exist.
        default_topic: &'a str = "c" | "defaultTopic",
        default_topic_queues: i32 = "d" | "defaultTopicQueueNums",
        /// Negative to let the broker choose.
        queue_id: i32 = "e" | "queueId",
        sys_flag: i32 = "f" | "sysFlag",
        born_timestamp: i64 = "g" | "bornTimestamp",
        flag: i32 = "h" | "flag",
        properties: &'a str = "i" | "properties",
        reconsume_times: i32 = "j" | "reconsumeTimes",
        max_reconsume_times: Option<i32> = "l" | "maxReconsumeTimes",
        /// Whether the body is a [batch](crate::body::Batch). The code does not tell: C++ sends
        /// batches as 310.
        batch: bool = "m" | "batch",
        broker_name: Option<&'a str> = "n" | "bname",
    }

    /// Where a message was stored.
    SendReply<'a> {
        /// The offset id; for a batch, all of them joined by commas.
        msg_id: &'a str = "msgId",
        queue_id: i32 = "queueId",
        queue_offset: i64 = "queueOffset",
        /// The message's unique id.
        transaction_id: Option<&'a str> = "transactionId",
        /// Present for a timer message.
        recall_handle: Option<&'a str> = "recallHandle",
        region: Option<&'a str> = "MSG_REGION",
        /// Always written: Java takes its absence for true, Go and C++ for false.
        trace_on: bool = "TRACE_ON",
    }

    /// Returns a pulled message for a later retry.
    SendBack<'a> for SendBack {
        group: &'a str = "group",
        /// The message's position in the log.
        offset: i64 = "offset",
        /// 0 lets the broker choose, and a negative level asks for the dead letters.
        delay_level: i32 = "delayLevel",
        origin_msg_id: Option<&'a str> = "originMsgId",
        origin_topic: Option<&'a str> = "originTopic",
        max_reconsume_times: Option<i32> = "maxReconsumeTimes",
    }

    /// A producer's verdict on a half message.
    EndTransaction<'a> for EndTransaction {
        /// Go leaves it out.
        topic: Option<&'a str> = "topic",
        producer_group: &'a str = "producerGroup",
        /// The queue offset that the send returned.
        tran_state_table_offset: i64 = "tranStateTableOffset",
        /// The position inside the offset id that the send returned.
        commit_log_offset: i64 = "commitLogOffset",
        /// 8 commits, 12 rolls back and 0 leaves it open.
        commit_or_rollback: i32 = "commitOrRollback",
        from_transaction_check: bool = "fromTransactionCheck",
        msg_id: &'a str = "msgId",
        transaction_id: Option<&'a str> = "transactionId",
    }

    /// Asks a producer about the half message in the body. The answer is an [`EndTransaction`].
    CheckTransaction<'a> for CheckTransaction {
        topic: &'a str = "topic",
        tran_state_table_offset: i64 = "tranStateTableOffset",
        commit_log_offset: i64 = "commitLogOffset",
        msg_id: &'a str = "msgId",
        transaction_id: &'a str = "transactionId",
        offset_msg_id: &'a str = "offsetMsgId",
        broker_name: Option<&'a str> = "bname",
    }

    /// Hands a reply message, which is the body, to the client that waits for it.
    PushReply<'a> for PushReply {
        producer_group: &'a str = "producerGroup",
        topic: &'a str = "topic",
        default_topic: &'a str = "defaultTopic",
        default_topic_queues: i32 = "defaultTopicQueueNums",
        queue_id: i32 = "queueId",
        sys_flag: i32 = "sysFlag",
        born_timestamp: i64 = "bornTimestamp",
        flag: i32 = "flag",
        properties: &'a str = "properties",
        reconsume_times: i32 = "reconsumeTimes",
        unit_mode: bool = "unitMode",
        born_host: &'a str = "bornHost",
        store_host: &'a str = "storeHost",
        store_timestamp: i64 = "storeTimestamp",
    }

    /// Withdraws a timer message.
    Recall<'a> for Recall {
        producer_group: Option<&'a str> = "producerGroup",
        topic: &'a str = "topic",
        recall_handle: &'a str = "recallHandle",
    }

    /// Names the message that was withdrawn.
    RecallReply<'a> {
        msg_id: &'a str = "msgId",
    }
}
