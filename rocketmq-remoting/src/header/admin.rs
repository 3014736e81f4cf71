//! Headers of a broker's administration requests.

use crate::fields::headers;

headers! {
    /// Creates or changes a topic.
    UpdateTopic<'a> for UpdateTopic {
        topic: &'a str = "topic",
        default_topic: &'a str = "defaultTopic",
        read_queues: u32 = "readQueueNums",
        write_queues: u32 = "writeQueueNums",
        permission: u32 = "perm",
        /// Apache's broker requires `SINGLE_TAG` here.
        filter_type: &'a str = "topicFilterType",
        sys_flag: i32 = "topicSysFlag",
        order: bool = "order",
        /// A list of changes: `+name=value,-name`.
        attributes: Option<&'a str> = "attributes",
    }

    /// Names the topic of code 351, and [`with_code`](crate::Request::with_code) that of codes
    /// 202, 215, 300 and 200075.
    OfTopic<'a> for GetTopicConfig {
        topic: &'a str = "topic",
    }

    /// Names the group of code 352, and [`with_code`](crate::Request::with_code) that of codes
    /// 303, 343, 345 and 200079.
    OfGroup<'a> for GetGroupConfig {
        group: &'a str = "group",
        /// For codes 303 and 345.
        topic: Option<&'a str> = "topic",
    }

    /// Deletes a consumer group.
    DeleteGroup<'a> for DeleteGroup {
        group: &'a str = "groupName",
        clean_offset: bool = "cleanOffset",
    }

    /// Reads a group's progress, into [`ConsumeStats`](crate::body::ConsumeStats).
    GetConsumeStats<'a> for GetConsumeStats {
        consumer_group: &'a str = "consumerGroup",
        topic: Option<&'a str> = "topic",
        /// Several topics, joined by `;`.
        topic_list: Option<&'a str> = "topicList",
    }

    /// Reads every group's progress, into a [`ConsumeStatsList`](crate::body::ConsumeStatsList).
    GetBrokerConsumeStats for GetBrokerConsumeStats {
        only_ordered_topics: bool = "isOrder",
    }

    /// Moves a group's offsets. A consumer gets it as code 220.
    ResetOffset<'a> for ResetOffset {
        topic: &'a str = "topic",
        group: &'a str = "group",
        /// Absent or negative for every queue.
        queue_id: Option<i32> = "queueId",
        /// For one queue, and unless it is -1, this replaces `timestamp`.
        offset: Option<i64> = "offset",
        /// -1 for the end of each queue.
        timestamp: i64 = "timestamp",
        /// Whether an offset may also move forward.
        force: bool = "isForce",
    }

    /// Copies one group's offsets to another.
    CloneGroupOffset<'a> for CloneGroupOffset {
        source_group: &'a str = "srcGroup",
        destination_group: &'a str = "destGroup",
        topic: Option<&'a str> = "topic",
        /// Whether to include topics that the source's live members do not subscribe to.
        offline: bool = "offline",
    }

    /// Finds the lowest offset of any group in each of a topic's queues.
    QueryCorrectionOffset<'a> for QueryCorrectionOffset {
        topic: &'a str = "topic",
        compare_group: &'a str = "compareGroup",
        /// Groups to leave out, joined by commas.
        filter_groups: Option<&'a str> = "filterGroups",
    }

    /// Reads or changes whether a group may read a topic.
    UpdateGroupForbidden<'a> for UpdateGroupForbidden {
        group: &'a str = "group",
        topic: &'a str = "topic",
        readable: Option<bool> = "readable",
    }

    /// Reads a counter, into [`BrokerStats`](crate::body::BrokerStats).
    ViewBrokerStats<'a> for ViewBrokerStats {
        name: &'a str = "statsName",
        /// A topic, `topic@group` or the cluster, depending on the counter.
        key: &'a str = "statsKey",
    }

    /// Reads entries of a queue's index.
    QueryConsumeQueue<'a> for QueryConsumeQueue {
        topic: &'a str = "topic",
        queue_id: i32 = "queueId",
        offset: i64 = "index",
        count: i32 = "count",
        /// The group whose filter to try on each entry.
        consumer_group: Option<&'a str> = "consumerGroup",
    }

    /// Restarts the checks of a discarded half message.
    ResumeCheckHalfMessage<'a> for ResumeCheckHalfMessage {
        /// The offset id of the discarded copy.
        msg_id: &'a str = "msgId",
    }

    /// Asks for a page of a broker's topics, or without any field for all.
    GetAllTopicConfig<'a> for GetAllTopicConfig {
        first: Option<u32> = "topicSeq",
        limit: Option<u32> = "maxTopicNum",
        /// That of the earlier pages, as JSON.
        version: Option<&'a str> = "dataVersion",
    }

    /// The same for its groups.
    GetAllGroupConfig<'a> for GetAllGroupConfig {
        first: Option<u32> = "groupSeq",
        limit: Option<u32> = "maxGroupNum",
        version: Option<&'a str> = "dataVersion",
    }

    /// Comes with a page: how long the whole list is.
    PageReply {
        topics: Option<u32> = "totalTopicNum",
        groups: Option<u32> = "totalGroupNum",
    }

    /// Comes with a server's settings, which the body holds as Java properties.
    ConfigReply<'a> {
        version: &'a str = "version",
    }
}
