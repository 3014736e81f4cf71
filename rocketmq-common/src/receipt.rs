//! The receipt of a popped message. Remoting clients take it apart, so its form is Java's.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::Timestamp;

/// Why text is not a receipt.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the receipt is malformed: its {0} is missing or invalid")]
pub struct ReceiptError(&'static str);

/// Proof of a lease, as eight words separated by spaces. Further words are ignored.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Receipt {
    /// The first offset popped from this queue in the same batch.
    pub start_offset: u64,
    /// When the lease was granted or last changed.
    pub pop_time: Timestamp,
    /// How long it lasts from then.
    pub invisible: Duration,
    /// Apache's brokers name an internal queue here; ours, the topic's incarnation.
    pub revive_queue: i32,
    /// 0 for the topic itself, 1 or 2 for a pop retry topic of one of Apache's brokers.
    pub retry: u8,
    /// The broker that granted it.
    pub broker_name: String,
    /// The message's queue.
    pub queue_id: u32,
    /// The message's offset in that queue.
    pub offset: u64,
}

impl Receipt {
    /// The `revive_queue` by which Apache's brokers mark an ordered pop.
    pub const ORDERED: i32 = 999;

    /// When the message becomes visible again.
    pub fn deadline(&self) -> Timestamp {
        self.pop_time + self.invisible
    }
}

impl fmt::Display for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { start_offset, pop_time, revive_queue, retry, broker_name, .. } = self;
        let invisible = self.invisible.as_millis();
        write!(f, "{start_offset} {pop_time} {invisible} {revive_queue} {retry} {broker_name} ")?;
        write!(f, "{} {}", self.queue_id, self.offset)
    }
}

impl FromStr for Receipt {
    type Err = ReceiptError;

    fn from_str(text: &str) -> Result<Self, ReceiptError> {
        fn word<T: FromStr>(word: Option<&str>, name: &'static str) -> Result<T, ReceiptError> {
            word.and_then(|word| word.parse().ok()).ok_or(ReceiptError(name))
        }
        let mut words = text.split(' ');
        Ok(Self {
            start_offset: word(words.next(), "start offset")?,
            pop_time: Timestamp(word(words.next(), "pop time")?),
            invisible: Duration::from_millis(word(words.next(), "invisible time")?),
            revive_queue: word(words.next(), "revive queue")?,
            retry: word(words.next(), "retry mark")?,
            broker_name: word(words.next(), "broker name")?,
            queue_id: word(words.next(), "queue id")?,
            offset: word(words.next(), "offset")?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_receipt_reads_back_and_a_bad_one_names_the_word() {
        let receipt: Receipt = "5 1000 30000 7 0 broker-a 2 6 4096".parse().unwrap();
        assert_eq!((receipt.deadline(), receipt.offset), (Timestamp(31_000), 6));
        assert_eq!(receipt.to_string(), "5 1000 30000 7 0 broker-a 2 6");
        assert_eq!("5 soon".parse::<Receipt>(), Err(ReceiptError("pop time")));
    }
}
