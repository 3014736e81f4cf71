//! A stored message in RocketMQ's record layout, which is the same in the log and on the wire.

use std::net::{IpAddr, SocketAddr};

use bytes::{Buf, TryGetError};

use crate::{Message, OffsetId, Properties, Stamp, Timestamp, property, sys_flag};

pub(crate) const MAGIC_SHORT_TOPIC: u32 = 0xDAA3_20A7;
pub(crate) const MAGIC_LONG_TOPIC: u32 = 0xDAA3_20AB;

/// Why bytes are not a record.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RecordError {
    /// A length points past the end.
    #[error("the message record is cut short")]
    Truncated,
    /// The second word is not one of the two magic numbers.
    #[error("the message record has the unknown magic number {0:#010x}")]
    Magic(u32),
    /// The topic or the properties are not text.
    #[error("the topic or properties of the message record are not UTF-8")]
    Encoding,
}

impl From<TryGetError> for RecordError {
    fn from(_: TryGetError) -> Self {
        Self::Truncated
    }
}

/// A parsed view of one record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    bytes: &'a [u8],
    body_crc: u32,
    message: Message<'a>,
    stamp: Stamp,
}

impl<'a> Record<'a> {
    /// Parses the record at the start of `bytes`, and ignores what follows it.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, RecordError> {
        let size = { bytes }.try_get_u32()? as usize;
        let bytes = bytes.get(..size).ok_or(RecordError::Truncated)?;
        let rest = &mut { bytes };
        let (_size, magic) = (rest.try_get_u32()?, rest.try_get_u32()?);
        if !matches!(magic, MAGIC_SHORT_TOPIC | MAGIC_LONG_TOPIC) {
            return Err(RecordError::Magic(magic));
        }
        let (body_crc, queue_id, flag) =
            (rest.try_get_u32()?, rest.try_get_u32()?, rest.try_get_i32()?);
        let (queue_offset, position) = (rest.try_get_u64()?, rest.try_get_u64()?);
        let sys_flag = rest.try_get_i32()?;
        let born_at = Timestamp(rest.try_get_u64()?);
        let born_host = take_host(rest, sys_flag & sys_flag::BORN_HOST_V6 != 0)?;
        let stored_at = Timestamp(rest.try_get_u64()?);
        let store_host = take_host(rest, sys_flag & sys_flag::STORE_HOST_V6 != 0)?;
        let (reconsume_times, prepared_position) = (rest.try_get_u32()?, rest.try_get_u64()?);
        let body = take_prefixed(rest, 4)?;
        let topic = text(take_prefixed(rest, if magic == MAGIC_SHORT_TOPIC { 1 } else { 2 })?)?;
        let properties = Properties::new(text(take_prefixed(rest, 2)?)?);
        let message = Message {
            topic,
            body,
            properties,
            flag,
            sys_flag,
            born_at,
            born_host,
            store_host,
            reconsume_times,
        };
        let stamp = Stamp { queue_id, queue_offset, position, stored_at, prepared_position };
        Ok(Self { bytes, body_crc, message, stamp })
    }

    /// The whole record.
    pub fn as_bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// What the producer said.
    pub fn message(&self) -> &Message<'a> {
        &self.message
    }

    /// What the broker added.
    pub fn stamp(&self) -> &Stamp {
        &self.stamp
    }

    /// The topic.
    pub fn topic(&self) -> &'a str {
        self.message.topic
    }

    /// The body as stored.
    pub fn body(&self) -> &'a [u8] {
        self.message.body
    }

    /// The properties.
    pub fn properties(&self) -> Properties<'a> {
        self.message.properties
    }

    /// The place in its queue.
    pub fn queue_offset(&self) -> u64 {
        self.stamp.queue_offset
    }

    /// The recorded CRC-32 of the body, with its top bit cleared.
    pub fn body_crc(&self) -> u32 {
        self.body_crc
    }

    /// Whether the body has that checksum.
    pub fn is_intact(&self) -> bool {
        crc32fast::hash(self.body()) & 0x7FFF_FFFF == self.body_crc
    }

    /// The id that names the broker and the position.
    pub fn offset_id(&self) -> OffsetId {
        OffsetId { broker: self.message.store_host, position: self.stamp.position }
    }

    /// The id that users see.
    pub fn id(&self) -> String {
        let unique = self.properties().get(property::UNIQUE_ID);
        unique.map_or_else(|| self.offset_id().to_string(), str::to_owned)
    }
}

/// Walks records laid end to end, and stops after the first that is bad.
#[derive(Clone, Debug)]
pub struct Records<'a>(pub &'a [u8]);

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>, RecordError>;

    fn next(&mut self) -> Option<Self::Item> {
        let parsed = (!self.0.is_empty()).then(|| Record::parse(self.0))?;
        self.0 = parsed.as_ref().map_or(&[], |record| &self.0[record.bytes.len()..]);
        Some(parsed)
    }
}

fn take_prefixed<'a>(rest: &mut &'a [u8], width: usize) -> Result<&'a [u8], RecordError> {
    let length = rest.try_get_uint(width)? as usize;
    rest.split_off(..length).ok_or(RecordError::Truncated)
}

fn text(bytes: &[u8]) -> Result<&str, RecordError> {
    str::from_utf8(bytes).map_err(|_| RecordError::Encoding)
}

pub(crate) fn take_host(rest: &mut &[u8], v6: bool) -> Result<SocketAddr, TryGetError> {
    let ip = match v6 {
        true => IpAddr::V6(rest.try_get_u128()?.into()),
        false => IpAddr::V4(rest.try_get_u32()?.into()),
    };
    Ok(SocketAddr::new(ip, rest.try_get_u32()? as u16))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encoded(message: &Message) -> Vec<u8> {
        let mut bytes = Vec::new();
        message.encode(&Stamp { queue_id: 3, position: 4096, ..Stamp::default() }, &mut bytes);
        bytes
    }

    #[test]
    fn fields_lie_where_clients_read_them() {
        let bytes = encoded(&Message::new("t", b"123456789"));
        assert_eq!(bytes.len(), 91 + 1 + 9);
        assert_eq!(bytes[4..16], [0xDA, 0xA3, 0x20, 0xA7, 0x4B, 0xF4, 0x39, 0x26, 0, 0, 0, 3]);
        assert_eq!(bytes[28..36], 4096u64.to_be_bytes());
        assert_eq!(&bytes[84..], b"\0\0\0\x09123456789\x01t\0\0");
    }

    #[test]
    fn long_topics_and_ipv6_hosts_come_back_and_mapped_addresses_become_ipv4() {
        let topic = "t".repeat(200);
        let message = Message {
            born_host: "[::ffff:127.0.0.1]:1".parse().unwrap(),
            store_host: "[::1]:2".parse().unwrap(),
            ..Message::new(&topic, b"body").with_properties("a\u{1}b")
        };
        let expected = Message {
            born_host: "127.0.0.1:1".parse().unwrap(),
            sys_flag: sys_flag::STORE_HOST_V6,
            ..message
        };
        assert_eq!(Record::parse(&encoded(&message)).unwrap().message(), &expected);
    }

    #[test]
    fn a_record_cut_anywhere_is_an_error() {
        let bytes = encoded(&Message::new("t", b"body").with_properties("a\u{1}b"));
        for length in 4..bytes.len() {
            let mut cut = bytes[..length].to_vec();
            cut[..4].copy_from_slice(&(length as u32).to_be_bytes());
            assert_eq!(Records(&cut).collect::<Vec<_>>(), [Err(RecordError::Truncated)]);
        }
    }
}
