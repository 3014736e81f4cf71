//! The strings that clients hand back. Each says all that is needed to act on it.

use std::fmt;
use std::str::FromStr;

use rocketmq_common::{Receipt, Record, property};

use crate::ProxyError;
use crate::proto::Code;

/// A receipt handle. Up to the position it is the same as that of Apache's proxy.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LeaseHandle {
    /// The broker's proof of the lease.
    pub receipt: Receipt,
    /// The message's position in the broker's log.
    pub position: u64,
    /// The lite topic that it was read from.
    pub lite_topic: Option<String>,
}

impl LeaseHandle {
    /// The handle of `record`, which was popped from a lite topic or else from its queue.
    pub(crate) fn of(record: &Record<'_>, receipt: Receipt, is_lite: bool) -> Self {
        let lite_topic = is_lite.then(|| record.properties().get(property::LITE_TOPIC)).flatten();
        Self { receipt, position: record.stamp().position, lite_topic: lite_topic.map(Into::into) }
    }
}

impl fmt::Display for LeaseHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.receipt, self.position)?;
        self.lite_topic.iter().try_for_each(|lite_topic| write!(f, " {lite_topic}"))
    }
}

impl FromStr for LeaseHandle {
    type Err = ProxyError;

    fn from_str(text: &str) -> Result<Self, ProxyError> {
        let invalid = |problem: &dyn fmt::Display| {
            ProxyError::field(Code::InvalidReceiptHandle, "receipt_handle", problem)
        };
        let receipt = text.parse().map_err(|error| invalid(&error))?;
        let mut rest = text.splitn(10, ' ').skip(8);
        let position = rest.next().and_then(|word| word.parse().ok());
        let position = position.ok_or_else(|| invalid(&"its position is missing or invalid"))?;
        Ok(Self { receipt, position, lite_topic: rest.next().map(str::to_owned) })
    }
}

/// Where a half message waits for its verdict. Clients know it as the transaction id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HalfMessage {
    /// The broker that holds it.
    pub broker: String,
    /// The broker's number for it.
    pub queue_offset: u64,
    /// Its position in the broker's log.
    pub position: u64,
}

impl fmt::Display for HalfMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}@{}", self.position, self.queue_offset, self.broker)
    }
}

impl FromStr for HalfMessage {
    type Err = ProxyError;

    fn from_str(text: &str) -> Result<Self, ProxyError> {
        let parse = || {
            let mut parts = text.splitn(3, '@');
            Some(Self {
                position: parts.next()?.parse().ok()?,
                queue_offset: parts.next()?.parse().ok()?,
                broker: parts.next()?.to_owned(),
            })
        };
        let problem = "not one that a send or a check-back gave";
        parse()
            .ok_or_else(|| ProxyError::field(Code::InvalidTransactionId, "transaction_id", problem))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_handle_of_apaches_proxy_is_read_and_written_back_unchanged() {
        let text = "3 1700000000000 60000 5 1 broker-a 2 4 9876";
        let handle: LeaseHandle = text.parse().unwrap();

        assert_eq!((handle.receipt.offset, handle.position), (4, 9876));
        assert_eq!(handle.to_string(), text);
    }

    #[test]
    fn a_handle_remembers_its_lite_topic() {
        let handle: LeaseHandle = "3 1 60000 999 0 broker-a 0 4 9876 room-7".parse().unwrap();

        assert_eq!(handle.lite_topic.as_deref(), Some("room-7"));
        assert_eq!(handle.to_string().parse::<LeaseHandle>().unwrap(), handle);
    }

    #[test]
    fn a_transaction_id_survives_any_broker_name() {
        let half = HalfMessage { broker: "a@b".into(), queue_offset: 1, position: 2 };

        assert_eq!(half.to_string().parse::<HalfMessage>().unwrap(), half);
    }
}
