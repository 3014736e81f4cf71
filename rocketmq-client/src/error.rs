//! What can go wrong, sorted by what the caller should do next.

use std::time::Duration;

use rocketmq_common::RecordError;
use rocketmq_common::compression::InflateError;
use rocketmq_common::filter::FilterError;
use rocketmq_common::name::NameError;
use rocketmq_remoting::body::BodyError;
use rocketmq_remoting::{CallError, FieldError, Refusal, ResponseCode};

use crate::Sent;

/// The result of a client operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. Ask [`is_retryable`](Self::is_retryable) whether to try again, and
/// [`may_have_run`](Self::may_have_run) whether that could do the work twice.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The caller's input breaks a rule, and nothing was sent.
    #[error("{0}")]
    Invalid(String),
    /// No name server knows the topic.
    #[error("the topic {0} does not exist")]
    TopicNotFound(String),
    /// The topic exists, but its permissions or its brokers' state leave no queue to use.
    #[error("the topic {0} has no queue that is open for this")]
    NoQueue(String),
    /// No name server knows a master for the broker.
    #[error("the broker {0} has no master")]
    NoBroker(String),
    /// No broker is registered with the name servers, or none in the named cluster.
    #[error("the name server knows no broker{}", .0.as_ref().map_or(String::new(), |name| format!(" in the cluster {name}")))]
    NoCluster(Option<String>),
    /// A server could not be reached, or did not answer.
    #[error("{}", describe_call(address, cause))]
    Call {
        /// The server.
        address: String,
        /// What happened.
        cause: CallError,
    },
    /// A server answered with an error.
    #[error("the server refused: {0}")]
    Refused(#[from] Refusal),
    /// The broker has the message, but could not sync or replicate it as its settings promise.
    #[error("message {} was stored, but is not yet safe (code {code})", sent.id)]
    Unconfirmed {
        /// Where the message is.
        sent: Box<Sent>,
        /// Which promise was not kept.
        code: ResponseCode,
    },
    /// A request message was sent, but nobody replied to it.
    #[error("no consumer replied within {0:?}")]
    NoReply(Duration),
    /// A server's answer makes no sense.
    #[error("the server's answer is malformed: {0}")]
    Malformed(String),
    /// A message's body cannot be decompressed.
    #[error(transparent)]
    Inflate(#[from] InflateError),
}

fn describe_call(address: &str, cause: &CallError) -> String {
    match cause {
        CallError::Connect { .. } => cause.to_string(),
        _ => format!("{address}: {cause}"),
    }
}

impl Error {
    /// Whether the same operation may succeed later with no change by the caller.
    pub fn is_retryable(&self) -> bool {
        match self {
            Self::Invalid(_) | Self::Malformed(_) | Self::Inflate(_) => false,
            Self::Call { cause, .. } => !matches!(cause, CallError::TooLong(_)),
            Self::Refused(refusal) => matches!(
                refusal.code,
                ResponseCode::SYSTEM_ERROR
                    | ResponseCode::SYSTEM_BUSY
                    | ResponseCode::SERVICE_NOT_AVAILABLE
                    | ResponseCode::TOPIC_NOT_EXIST
                    | ResponseCode::SUBSCRIPTION_NOT_EXIST
                    | ResponseCode::SUBSCRIPTION_NOT_LATEST
                    | ResponseCode::POLLING_FULL
                    | ResponseCode::FLOW_CONTROL
                    | ResponseCode::GO_AWAY
            ),
            Self::TopicNotFound(_)
            | Self::NoQueue(_)
            | Self::NoBroker(_)
            | Self::NoCluster(_)
            | Self::Unconfirmed { .. }
            | Self::NoReply(_) => true,
        }
    }

    /// Whether the server may have done the work all the same.
    pub fn may_have_run(&self) -> bool {
        match self {
            Self::Call { cause, .. } => matches!(cause, CallError::Closed | CallError::TimedOut(_)),
            Self::Refused(refusal) => refusal.code == ResponseCode::SYSTEM_ERROR,
            Self::Unconfirmed { .. } | Self::NoReply(_) | Self::Malformed(_) => true,
            _ => false,
        }
    }

    /// The code that a server answered with, if one did.
    pub fn code(&self) -> Option<ResponseCode> {
        match self {
            Self::Refused(Refusal { code, .. }) | Self::Unconfirmed { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub(crate) fn invalid(problem: impl ToString) -> Self {
        Self::Invalid(problem.to_string())
    }

    pub(crate) fn malformed(problem: impl ToString) -> Self {
        Self::Malformed(problem.to_string())
    }

    /// Turns the failure of a call to `address` into an error.
    pub(crate) fn calling(address: &str) -> impl FnOnce(CallError) -> Self {
        move |cause| Self::Call { address: address.to_owned(), cause }
    }
}

macro_rules! convert {
    ($constructor:ident: $($source:ty),*) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self::$constructor(error)
            }
        }
    )*};
}

convert!(invalid: NameError, FilterError);
convert!(malformed: FieldError, BodyError, RecordError);
