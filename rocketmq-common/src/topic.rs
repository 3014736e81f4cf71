//! Topics and their queues. Serde gives the field names that RocketMQ's JSON bodies use.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::mapping::QueueMapping;

/// One queue of a topic, on one broker.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct MessageQueue {
    /// The topic.
    pub topic: String,
    /// The broker that holds it.
    pub broker_name: String,
    /// Its number on that broker; in a pop assignment, -1 for all of them.
    pub queue_id: i32,
}

/// Who may do what with a topic or a broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Permission(pub u8);

impl Permission {
    /// New topics may be modelled on this one.
    pub const INHERIT: Self = Self(1);
    /// Producers may send.
    pub const WRITE: Self = Self(2);
    /// Consumers may read.
    pub const READ: Self = Self(4);
    /// Both.
    pub const READ_WRITE: Self = Self(6);

    /// Whether everything in `wanted` is allowed.
    pub fn allows(self, wanted: Self) -> bool {
        self.0 & wanted.0 == wanted.0
    }
}

impl Default for Permission {
    fn default() -> Self {
        Self::READ_WRITE
    }
}

/// The kind of message that a topic is declared for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MessageType {
    /// Plain messages.
    Normal,
    /// Messages in message groups.
    Fifo,
    /// Timer messages.
    Delay,
    /// Half messages.
    Transaction,
    /// Messages with a priority.
    Priority,
    /// Messages for lite topics.
    Lite,
    /// Any of these.
    Mixed,
}

impl MessageType {
    /// Every type.
    pub const ALL: [Self; 7] = {
        use MessageType::*;
        [Normal, Fifo, Delay, Transaction, Priority, Lite, Mixed]
    };

    /// The value of the `message.type` attribute.
    pub fn name(self) -> &'static str {
        match self {
            Self::Normal => "NORMAL",
            Self::Fifo => "FIFO",
            Self::Delay => "DELAY",
            Self::Transaction => "TRANSACTION",
            Self::Priority => "PRIORITY",
            Self::Lite => "LITE",
            Self::Mixed => "MIXED",
        }
    }

    /// The type with this [name](Self::name).
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }
}

/// Settings of a topic or group that have no field of their own.
///
/// An update carries a list of changes in the same type: `+name` with a value, or `-name`.
pub type Attributes = BTreeMap<String, String>;

/// A topic, as one broker holds it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TopicConfig {
    /// The topic's name.
    #[serde(rename = "topicName")]
    pub name: String,
    /// How many queues consumers read.
    #[serde(rename = "readQueueNums")]
    pub read_queues: u32,
    /// How many queues producers write.
    #[serde(rename = "writeQueueNums")]
    pub write_queues: u32,
    /// Who may do what.
    #[serde(rename = "perm")]
    pub permission: Permission,
    /// Flags for unit-based deployments, which routes carry to clients.
    #[serde(rename = "topicSysFlag")]
    pub sys_flag: i32,
    /// Whether the name server holds a fixed order of queues for it.
    pub order: bool,
    /// `message.type` and the like.
    pub attributes: Attributes,
    /// Where its queues are, if it is a static topic.
    #[serde(rename = "mappingDetail", skip_serializing_if = "Option::is_none")]
    pub mapping: Option<Box<QueueMapping>>,
}

impl TopicConfig {
    /// The attribute that holds the [`MessageType`].
    pub const MESSAGE_TYPE: &str = "message.type";
    /// The attribute that says whether it [is compacted](Self::is_compacted).
    pub const CLEANUP_POLICY: &str = "cleanup.policy";
    /// The attribute that holds its [`retention_hours`](Self::retention_hours).
    pub const RETENTION_HOURS: &str = "reserve.time";

    /// A readable and writable topic with `queues` queues.
    pub fn new(name: impl Into<String>, queues: u32) -> Self {
        Self {
            name: name.into(),
            read_queues: queues,
            write_queues: queues,
            permission: Permission::READ_WRITE,
            sys_flag: 0,
            order: false,
            attributes: Attributes::new(),
            mapping: None,
        }
    }

    /// The same topic, declared for `kind`.
    pub fn of_type(mut self, kind: MessageType) -> Self {
        self.attributes.insert(Self::MESSAGE_TYPE.into(), kind.name().into());
        self
    }

    /// What the topic is declared for.
    pub fn message_type(&self) -> MessageType {
        let name = self.attributes.get(Self::MESSAGE_TYPE);
        name.and_then(|name| MessageType::from_name(name)).unwrap_or(MessageType::Normal)
    }

    /// Whether only the newest message of each key is kept.
    pub fn is_compacted(&self) -> bool {
        self.attributes.get(Self::CLEANUP_POLICY).is_some_and(|policy| policy == "COMPACTION")
    }

    /// How long it keeps its messages, if it has a time of its own. The attribute's 0 and -1 are none.
    pub fn retention_hours(&self) -> Option<u64> {
        self.attributes.get(Self::RETENTION_HOURS)?.parse().ok().filter(|&hours| hours > 0)
    }
}

impl Default for TopicConfig {
    fn default() -> Self {
        Self::new("", 16)
    }
}
