//! Why the broker refuses a request. Each front turns these into its own codes.

use rocketmq_common::RecordError;
use rocketmq_common::name::NameError;

/// Why a request was not carried out. Only [`Store`](Self::Store) leaves that in doubt.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// A topic, group or lite topic cannot be called that.
    #[error(transparent)]
    Name(#[from] NameError),
    /// A parameter is out of range.
    #[error("{0}")]
    Invalid(String),
    /// The message cannot be stored as it is.
    #[error("{0}")]
    IllegalMessage(String),
    /// A part of the message is past its limit.
    #[error("the {part} has {size} bytes, and the limit is {limit}")]
    TooLarge {
        /// `body`, `batch`, `property list` or `unique id`.
        part: &'static str,
        /// Its size.
        size: usize,
        /// The most it may have.
        limit: usize,
    },
    /// The delay is unreadable or too long.
    #[error("{0}")]
    BadDelay(String),
    /// The filter is of a kind that this broker has turned off.
    #[error("SQL92 filters are turned off on this broker (enablePropertyFilter)")]
    FilterDisabled,
    /// There is no such topic on this broker.
    #[error("the topic {0:?} does not exist")]
    TopicNotFound(String),
    /// There is no such group on this broker, and it may not be created.
    #[error("the consumer group {0:?} does not exist")]
    GroupNotFound(String),
    /// The broker, topic or group does not allow this.
    #[error("{0}")]
    Forbidden(String),
    /// The message or transaction is not there, or no longer.
    #[error("{0}")]
    NoSuchMessage(String),
    /// The receipt is not for the message's current delivery.
    #[error("the receipt is not valid: {0}")]
    BadReceipt(&'static str),
    /// The request does not fit the state of what it names.
    #[error("{0}")]
    IllegalOperation(String),
    /// A queue of a static topic is on another broker, perhaps since a moment ago.
    #[error("this broker does not lead queue {queue_id} of the static topic {topic:?}")]
    NotLeader {
        /// The topic.
        topic: String,
        /// The logical queue.
        queue_id: u32,
    },
    /// The log is behind. The request was not run: wait for [room](crate::Broker::room) and retry.
    #[error("the broker is busy: its disk is behind the producers")]
    Busy,
    /// Too many polls are waiting already.
    #[error("too many polls are waiting on this queue")]
    TooManyWaiting,
    /// There are as many lite topics as there may be.
    #[error("the broker already has its {0} lite topics (maxLmqConsumeQueueNum)")]
    LiteTopicQuota(usize),
    /// There are as many lite subscriptions as there may be.
    #[error("the {holder} may have at most {limit} lite subscriptions")]
    LiteSubscriptionQuota {
        /// `client` or `broker`.
        holder: &'static str,
        /// How many.
        limit: usize,
    },
    /// The broker holds as many of something as it can.
    #[error("the broker cannot hold more than {limit} {things}")]
    Full {
        /// What there are too many of.
        things: &'static str,
        /// How many there may be.
        limit: usize,
    },
    /// The log cannot be written or read, or the broker is closed.
    #[error(transparent)]
    Store(#[from] rocketmq_store::Error),
    /// The log holds something that is not a message where a message should be.
    #[error(transparent)]
    Record(#[from] RecordError),
}

impl Error {
    /// Whether the store refuses writes only for now, which background work simply waits out.
    pub(crate) fn will_pass(&self) -> bool {
        use rocketmq_store::Error::{DiskFull, ReadOnly};
        matches!(self, Self::Store(ReadOnly(_) | DiskFull { .. }))
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
