//! The status code of each of the broker's refusals.

use rocketmq_broker::Error;

use crate::ProxyError;
use crate::proto::Code;

impl From<Error> for ProxyError {
    fn from(error: Error) -> Self {
        let (code, field) = match &error {
            Error::TooLarge { part: "body" | "batch", .. } => (Code::MessageBodyTooLarge, "body"),
            Error::TooLarge { .. } => (Code::MessagePropertiesTooLarge, "user_properties"),
            Error::BadDelay(_) => (Code::IllegalDeliveryTime, "delivery_timestamp"),
            Error::FilterDisabled => (Code::IllegalFilterExpression, "filter_expression"),
            Error::TopicNotFound(_) => (Code::TopicNotFound, "topic"),
            Error::GroupNotFound(_) => (Code::ConsumerGroupNotFound, "group"),
            Error::BadReceipt(_) => (Code::InvalidReceiptHandle, "receipt_handle"),
            Error::LiteTopicQuota(_) => (Code::LiteTopicQuotaExceeded, "lite_topic"),
            Error::LiteSubscriptionQuota { .. } => {
                (Code::LiteSubscriptionQuotaExceeded, "lite_topic_set")
            }
            Error::Name(_)
            | Error::Invalid(_)
            | Error::IllegalMessage(_)
            | Error::NotLeader { .. }
            | Error::IllegalOperation(_) => {
                return Self::new(Code::BadRequest, error);
            }
            Error::Forbidden(_) => return Self::new(Code::Forbidden, error),
            Error::NoSuchMessage(_) => return Self::new(Code::NotFound, error),
            Error::Busy | Error::TooManyWaiting | Error::Full { .. } => {
                return Self::new(Code::TooManyRequests, error);
            }
            Error::Store(_) | Error::Record(_) => {
                return Self::new(Code::InternalServerError, error);
            }
        };
        Self::field(code, field, error)
    }
}

/// For a request in which only `field` can be what is missing or out of range.
pub(super) fn blame(code: Code, field: &'static str) -> impl Fn(Error) -> ProxyError {
    move |error| match error {
        Error::NoSuchMessage(_) | Error::Invalid(_) | Error::IllegalOperation(_) => {
            ProxyError::field(code, field, error)
        }
        _ => error.into(),
    }
}
