//! The response code of each way in which a request can fail.

use rocketmq_common::filter::Filter;
use rocketmq_remoting::{Refusal, Reply, ResponseCode};

use super::Outcome;
use crate::{Error, StoreError};

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::Name(_) | Error::Invalid(_) => ResponseCode::INVALID_PARAMETER,
            Error::IllegalMessage(_) | Error::TooLarge { .. } | Error::BadDelay(_) => {
                ResponseCode::MESSAGE_ILLEGAL
            }
            Error::TopicNotFound(_) => ResponseCode::TOPIC_NOT_EXIST,
            Error::GroupNotFound(_) => ResponseCode::GROUP_NOT_EXIST,
            Error::Forbidden(_) => ResponseCode::NO_PERMISSION,
            Error::NoSuchMessage(_) | Error::BadReceipt(_) => ResponseCode::NO_MESSAGE,
            Error::IllegalOperation(_) => ResponseCode::ILLEGAL_OPERATION,
            Error::NotLeader { .. } => ResponseCode::NOT_LEADER_FOR_QUEUE,
            Error::Busy => ResponseCode::SYSTEM_BUSY,
            Error::TooManyWaiting => ResponseCode::POLLING_FULL,
            Error::LiteTopicQuota(_) => ResponseCode::LITE_TOPIC_QUOTA_EXCEEDED,
            Error::LiteSubscriptionQuota { .. } => ResponseCode::LITE_SUBSCRIPTION_QUOTA_EXCEEDED,
            Error::Full { .. }
            | Error::Store(
                StoreError::Closed | StoreError::ReadOnly(_) | StoreError::DiskFull { .. },
            ) => ResponseCode::SERVICE_NOT_AVAILABLE,
            Error::FilterDisabled | Error::Store(_) | Error::Record(_) => {
                ResponseCode::SYSTEM_ERROR
            }
        };
        Self::new(code, error)
    }
}

impl From<Error> for Reply {
    fn from(error: Error) -> Self {
        Refusal::from(error).into()
    }
}

/// To a consumer, a group whose name is not valid is one that does not exist.
pub(super) fn of_consumer(error: Error) -> Refusal {
    match error {
        Error::Name(_) => Refusal::new(ResponseCode::GROUP_NOT_EXIST, error),
        other => other.into(),
    }
}

pub(super) fn invalid(remark: impl ToString) -> Refusal {
    Refusal::new(ResponseCode::INVALID_PARAMETER, remark)
}

/// A failure that has no code of its own.
pub(super) fn failed(remark: impl ToString) -> Refusal {
    Refusal::new(ResponseCode::SYSTEM_ERROR, remark)
}

/// Parses a filter as a request gives it. Without an expression it matches everything.
pub(super) fn filter(kind: Option<&str>, expression: Option<&str>) -> Outcome<Filter> {
    let Some(expression) = expression else { return Ok(Filter::default()) };
    Filter::parse(kind.unwrap_or_default(), expression)
        .map_err(|error| Refusal::new(ResponseCode::SUBSCRIPTION_PARSE_FAILED, error))
}
