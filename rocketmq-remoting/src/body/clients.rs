//! Bodies of heartbeats, queue locks, assignments and batch acks.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rocketmq_common::MessageQueue;
use rocketmq_common::filter::Filter;
use rocketmq_common::sharding::java_hash;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Scalar, bodies, java_enum};
use crate::Language;

java_enum! {
    /// How a consumer gets its messages.
    ConsumeType {
        Pull = 0 "CONSUME_ACTIVELY",
        #[default]
        Push = 1 "CONSUME_PASSIVELY",
        Pop = 2 "CONSUME_POP",
    }

    /// Whether a group's members share the messages, or each get all of them.
    MessageModel {
        Broadcasting = 0 "BROADCASTING",
        #[default]
        Clustering = 1 "CLUSTERING",
        LiteSelective = 2 "LITE_SELECTIVE",
    }

    /// Where a consumer starts in a queue that has no offset for its group.
    ConsumeFrom {
        #[default]
        Last = 0 "CONSUME_FROM_LAST_OFFSET",
        First = 4 "CONSUME_FROM_FIRST_OFFSET",
        Timestamp = 5 "CONSUME_FROM_TIMESTAMP",
    }

    /// How a consumer that the broker assigns queues to is to read them.
    RequestMode {
        #[default]
        Pull = 0 "PULL",
        Pop = 1 "POP",
    }
}

bodies! {
    /// The groups that a client belongs to.
    Heartbeat {
        client_id: String = "clientID",
        producers: Vec<ProducerData> = "producerDataSet",
        consumers: Vec<ConsumerData> = "consumerDataSet",
    }

    /// A producer in a heartbeat.
    ProducerData {
        group: String = "groupName",
    }

    /// A consumer in a heartbeat.
    ConsumerData {
        group: String = "groupName",
        consume_type: ConsumeType = "consumeType",
        model: MessageModel = "messageModel",
        consume_from: ConsumeFrom = "consumeFromWhere",
        subscriptions: Vec<Subscription> = "subscriptionDataSet",
    }

    /// What a consumer wants of a topic.
    Subscription {
        topic: String = "topic",
        expression: String = "subString",
        /// `TAG` or `SQL92`. C++ leaves it out, which means `TAG`.
        expression_type: String = "expressionType",
        version: SubVersion = "subVersion",
        /// The tags in `expression`, which Apache's broker needs and ours derives.
        tags: Vec<String> = "tagsSet",
        /// Their Java hash codes. Never read, because Go and C++ fill it wrongly.
        #[serde(skip_deserializing)]
        tag_codes: Vec<i32> = "codeSet",
    }

    /// A filter to validate.
    CheckClientConfig {
        client_id: String = "clientId",
        group: String = "group",
        subscription: Subscription = "subscriptionData",
    }

    /// The client ids of a group's members.
    ConsumerList {
        client_ids: Vec<String> = "consumerIdList",
    }

    /// Queues to lock, or to unlock.
    QueueLocks {
        consumer_group: String = "consumerGroup",
        client_id: String = "clientId",
        queues: Vec<MessageQueue> = "mqSet",
    }

    /// The queues that the client now holds.
    LockedQueues {
        queues: Vec<MessageQueue> = "lockOKMQSet",
    }

    /// Asks which queues a consumer should read.
    QueryAssignment {
        topic: String = "topic",
        consumer_group: String = "consumerGroup",
        client_id: String = "clientId",
        /// `AVG` or `AVG_BY_CIRCLE`.
        strategy: String = "strategyName",
        model: MessageModel = "messageModel",
    }

    /// The queues that a consumer should read.
    Assignments {
        assignments: Vec<Assignment> = "messageQueueAssignments",
    }

    /// One of those queues.
    Assignment {
        queue: MessageQueue = "messageQueue",
        mode: RequestMode = "mode",
    }

    /// Chooses between pull and pop for a group and topic.
    SetRequestMode {
        topic: String = "topic",
        consumer_group: String = "consumerGroup",
        mode: RequestMode = "mode",
        /// How many neighbours' queues each consumer also pops; 0 or less for all queues.
        shared_queues: i32 = "popShareQueueNum",
    }

    /// Leases to end.
    BatchAck {
        broker_name: String = "brokerName",
        acks: Vec<QueueAcks> = "acks",
    }

    /// The leases that one pop granted in one queue.
    QueueAcks {
        consumer_group: String = "c",
        topic: String = "t",
        /// The retry mark of the receipts.
        retry: String = "r",
        start_offset: u64 = "so",
        queue_id: u32 = "q",
        revive_queue: i32 = "rq",
        pop_time: u64 = "pt",
        invisible_time: u64 = "it",
        /// Each message's distance from `start_offset`.
        acked: BitSet = "b",
    }

    /// A connected client.
    ClientInfo {
        client_id: String = "clientId",
        address: String = "clientAddr",
        language: Language = "language",
        version: i32 = "version",
    }

    /// A consumer group's members and what they want.
    ConsumerConnections {
        clients: Vec<ClientInfo> = "connectionSet",
        subscriptions: BTreeMap<String, Subscription> = "subscriptionTable",
        consume_type: ConsumeType = "consumeType",
        model: MessageModel = "messageModel",
        consume_from: ConsumeFrom = "consumeFromWhere",
        /// Our addition: members that disagree, or share an id, each case in a sentence.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        conflicts: Vec<String> = "conflicts",
    }

    /// A producer group's members.
    ProducerConnections {
        clients: Vec<ClientInfo> = "connectionSet",
    }

    /// The members of every producer group.
    AllProducers {
        groups: BTreeMap<String, Vec<ProducerInfo>> = "data",
    }

    /// One of those members.
    ProducerInfo {
        client_id: String = "clientId",
        address: String = "remoteIP",
        language: Language = "language",
        version: i32 = "version",
        last_heartbeat: u64 = "lastUpdateTimestamp",
    }
}

impl Subscription {
    /// A subscription to what `filter` accepts of `topic`.
    pub fn new(topic: &str, filter: &Filter, version: SubVersion) -> Self {
        Self {
            topic: topic.to_owned(),
            expression: filter.expression().to_owned(),
            expression_type: filter.kind().to_owned(),
            version,
            tags: filter.listed_tags().map(str::to_owned).collect(),
            tag_codes: filter.listed_tags().map(java_hash).collect(),
        }
    }
}

/// When a subscription was made. Only one client's versions compare: Go counts nanoseconds and
/// the others milliseconds. C++ writes it as a string.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct SubVersion(pub i64);

impl<'de> Deserialize<'de> for SubVersion {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        match Scalar::deserialize(input)? {
            Scalar::Number(version) => Ok(Self(version)),
            Scalar::Text(text) => text.parse().map(Self).map_err(D::Error::custom),
        }
    }
}

/// Java's `BitSet`: the lowest bit of the first byte is 0. Written in Base64.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BitSet(Vec<u8>);

impl BitSet {
    /// Sets a bit.
    pub fn insert(&mut self, bit: usize) {
        self.0.resize(self.0.len().max(bit / 8 + 1), 0);
        self.0[bit / 8] |= 1 << (bit % 8);
    }

    /// The bits that are set, in rising order.
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        (0..self.0.len() * 8).filter(|bit| self.0[bit / 8] >> (bit % 8) & 1 == 1)
    }
}

impl Serialize for BitSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for BitSet {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        STANDARD.decode(String::deserialize(input)?).map(Self).map_err(D::Error::custom)
    }
}
