//! The ids and handles that name a message.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;
use std::sync::atomic::{AtomicU64, Ordering};

use base64::Engine;
use base64::engine::general_purpose::{URL_SAFE, URL_SAFE_NO_PAD};

use crate::Timestamp;
use crate::message::put_host;
use crate::record::take_host;

/// Why text is not the id that it should be.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum IdError {
    /// Not an [`OffsetId`].
    #[error("an offset message id is 32 or 56 hexadecimal digits")]
    OffsetId,
    /// Not a [`RecallHandle`].
    #[error("the recall handle is not one that a send returned")]
    RecallHandle,
}

/// A broker's address and a position in its log, written in upper-case hexadecimal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OffsetId {
    /// Where a client connects to view the message.
    pub broker: SocketAddr,
    /// The physical offset.
    pub position: u64,
}

impl fmt::Display for OffsetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ip = self.broker.ip().to_canonical();
        let host_bytes = if ip.is_ipv4() { 8 } else { 20 };
        let mut bytes = [0; 28];
        put_host(&mut &mut bytes[..], ip, self.broker.port());
        bytes[host_bytes..][..8].copy_from_slice(&self.position.to_be_bytes());
        let digits = bytes.map(hex_digits);
        f.write_str(
            str::from_utf8(digits[..host_bytes + 8].as_flattened()).map_err(|_| fmt::Error)?,
        )
    }
}

/// Every send formats two ids, and `{:X}` costs five times as much.
fn hex_digits(byte: u8) -> [u8; 2] {
    [byte >> 4, byte & 15].map(|n| b"0123456789ABCDEF"[n as usize])
}

impl FromStr for OffsetId {
    type Err = IdError;

    fn from_str(text: &str) -> Result<Self, IdError> {
        let digit = |byte: u8| char::from(byte).to_digit(16);
        let pairs = matches!(text.len(), 32 | 56).then(|| text.as_bytes().chunks(2));
        let bytes: Vec<u8> = pairs
            .and_then(|pairs| {
                pairs.map(|p| Some((digit(p[0])? << 4 | digit(p[1])?) as u8)).collect()
            })
            .ok_or(IdError::OffsetId)?;
        let (mut host, position) = bytes.split_last_chunk().ok_or(IdError::OffsetId)?;
        let broker = take_host(&mut host, text.len() == 56).map_err(|_| IdError::OffsetId)?;
        Ok(Self { broker, position: u64::from_be_bytes(*position) })
    }
}

/// Makes values for [`UNIQUE_ID`](crate::property::UNIQUE_ID): a random prefix and a counter.
#[derive(Debug)]
pub struct UniqueIds {
    prefix: u128,
    count: AtomicU64,
}

impl UniqueIds {
    /// The next id: 32 hexadecimal digits, like those of the Java client.
    pub fn next(&self) -> String {
        let count = self.count.fetch_add(1, Ordering::Relaxed);
        // Java's look-up reads bytes 10 to 13 as milliseconds into the month, and searches from
        // that time on, so they stay zero. The counter lies on both sides of them.
        let id = self.prefix.wrapping_add(u128::from(count));
        let digits = (id >> 16 << 48 | id & 0xFFFF).to_be_bytes().map(hex_digits);
        String::from_utf8(digits.as_flattened().into()).expect("digits are ASCII")
    }
}

impl Default for UniqueIds {
    fn default() -> Self {
        Self { prefix: fastrand::u128(..), count: AtomicU64::new(0) }
    }
}

/// What a producer needs to withdraw a timer message before it is due.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecallHandle {
    /// The message's topic.
    pub topic: String,
    /// The broker that holds it.
    pub broker_name: String,
    /// When it is due.
    pub due: Timestamp,
    /// Its unique id.
    pub unique_id: String,
}

impl fmt::Display for RecallHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { topic, broker_name, due, unique_id } = self;
        f.write_str(&URL_SAFE.encode(format!("v1 {topic} {broker_name} {due} {unique_id}")))
    }
}

impl FromStr for RecallHandle {
    type Err = IdError;

    fn from_str(handle: &str) -> Result<Self, IdError> {
        let parse = || {
            let text =
                String::from_utf8(URL_SAFE_NO_PAD.decode(handle.trim_end_matches('=')).ok()?);
            let mut words = text.as_ref().ok()?.strip_prefix("v1 ")?.splitn(4, ' ');
            Some(Self {
                topic: words.next()?.to_owned(),
                broker_name: words.next()?.to_owned(),
                due: Timestamp(words.next()?.parse().ok()?),
                unique_id: words.next()?.to_owned(),
            })
        };
        parse().ok_or(IdError::RecallHandle)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_id_is_address_port_and_position() {
        let id = OffsetId { broker: "127.0.0.1:10911".parse().unwrap(), position: 0xABC };
        assert_eq!(id.to_string(), "7F00000100002A9F0000000000000ABC");
        for id in [id, OffsetId { broker: "[::1]:1".parse().unwrap(), ..id }] {
            assert_eq!(id.to_string().parse(), Ok(id));
        }
        assert_eq!("é".repeat(16).parse::<OffsetId>(), Err(IdError::OffsetId));
    }

    #[test]
    fn unique_ids_differ_past_the_low_counter() {
        let ids = UniqueIds::default();
        let made: std::collections::HashSet<_> = (0..70_000).map(|_| ids.next()).collect();
        assert_eq!(made.len(), 70_000);
        assert!(made.iter().all(|id| id.len() == 32 && id[20..28] == *"00000000"));
    }

    #[test]
    fn a_recall_handle_is_base64_of_five_words() {
        let handle: RecallHandle = "djEgdCBiIDUgSUQ=".parse().unwrap();
        assert_eq!((&*handle.topic, &*handle.broker_name, handle.due), ("t", "b", Timestamp(5)));
        assert_eq!(handle.to_string(), "djEgdCBiIDUgSUQ=");
        assert_eq!("djEgdA==".parse::<RecallHandle>(), Err(IdError::RecallHandle));
    }
}
