//! A message on its way into a record.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use bytes::BufMut;

use crate::record::{MAGIC_LONG_TOPIC, MAGIC_SHORT_TOPIC};
use crate::{Properties, Timestamp, name, property, sys_flag};

const NOWHERE: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::UNSPECIFIED), 0);

/// What a producer says of a message, borrowed from wherever it arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message<'a> {
    /// The topic.
    pub topic: &'a str,
    /// The body, compressed if `sys_flag` says so.
    pub body: &'a [u8],
    /// User and system properties.
    pub properties: Properties<'a>,
    /// The application's own flag.
    pub flag: i32,
    /// Bits from [`sys_flag`].
    pub sys_flag: i32,
    /// When the producer made it.
    pub born_at: Timestamp,
    /// The producer's address.
    pub born_host: SocketAddr,
    /// The broker's address as the producer knows it, which becomes part of the offset id.
    pub store_host: SocketAddr,
    /// How often consuming it has failed.
    pub reconsume_times: u32,
}

/// What the broker adds when it stores a message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    /// The queue within the topic.
    pub queue_id: u32,
    /// The place in that queue.
    pub queue_offset: u64,
    /// The position in the log, which clients call the physical offset.
    pub position: u64,
    /// When it was stored.
    pub stored_at: Timestamp,
    /// The position of the half message that this one commits, or zero.
    pub prepared_position: u64,
}

impl<'a> Message<'a> {
    /// A message with no properties, from and to nowhere in particular.
    pub fn new(topic: &'a str, body: &'a [u8]) -> Self {
        Self {
            topic,
            body,
            properties: Properties::default(),
            flag: 0,
            sys_flag: 0,
            born_at: Timestamp::default(),
            born_host: NOWHERE,
            store_host: NOWHERE,
            reconsume_times: 0,
        }
    }

    /// The same message with these properties, given in wire form.
    pub fn with_properties(self, properties: &'a str) -> Self {
        Self { properties: Properties::new(properties), ..self }
    }

    /// The topic that it was first sent to. Only a group's own topics hold copies: elsewhere the
    /// property was left by an application that sent a retried message on.
    pub fn origin(&self) -> &'a str {
        let named = name::owning_group(self.topic).and(self.properties.get(property::RETRY_TOPIC));
        named.filter(|topic| name::check_topic(topic).is_ok()).unwrap_or(self.topic)
    }

    /// How many bytes its [`Record`](crate::Record) has.
    pub fn record_size(&self) -> usize {
        let host = |host: SocketAddr| if host.ip().to_canonical().is_ipv6() { 12 } else { 0 };
        let wider = usize::from(self.topic.len() > i8::MAX as usize)
            + host(self.born_host)
            + host(self.store_host);
        91 + wider + self.body.len() + self.topic.len() + self.properties.as_str().len()
    }

    /// Appends the message to `out` as a [`Record`](crate::Record).
    ///
    /// # Panics
    ///
    /// If the properties exceed [`Properties::MAX_BYTES`], or the topic that same length.
    pub fn encode(&self, stamp: &Stamp, out: &mut impl BufMut) {
        let properties = self.properties.as_str().as_bytes();
        let short_topic = i8::try_from(self.topic.len()).ok();
        // An IPv4 peer of a dual-stack socket stays IPv4: the C++ client reads no other form.
        let (born_ip, store_ip) =
            (self.born_host.ip().to_canonical(), self.store_host.ip().to_canonical());
        let mut flags = self.sys_flag & !(sys_flag::BORN_HOST_V6 | sys_flag::STORE_HOST_V6);

        for (ip, flag) in [(born_ip, sys_flag::BORN_HOST_V6), (store_ip, sys_flag::STORE_HOST_V6)] {
            if ip.is_ipv6() {
                flags |= flag;
            }
        }

        // Gathered on the stack, so that `out` checks its capacity once.
        let mut head = [0; 112];
        let mut free = &mut head[..];
        free.put_u32(self.record_size() as u32);
        free.put_u32(if short_topic.is_some() { MAGIC_SHORT_TOPIC } else { MAGIC_LONG_TOPIC });
        free.put_u32(crc32fast::hash(self.body) & 0x7FFF_FFFF);
        free.put_u32(stamp.queue_id);
        free.put_i32(self.flag);
        free.put_u64(stamp.queue_offset);
        free.put_u64(stamp.position);
        free.put_i32(flags);
        free.put_u64(self.born_at.0);
        put_host(&mut free, born_ip, self.born_host.port());
        free.put_u64(stamp.stored_at.0);
        put_host(&mut free, store_ip, self.store_host.port());
        free.put_u32(self.reconsume_times);
        free.put_u64(stamp.prepared_position);
        free.put_u32(self.body.len() as u32);
        let unused = free.len();

        out.put_slice(&head[..head.len() - unused]);
        out.put_slice(self.body);
        match short_topic {
            Some(length) => out.put_i8(length),
            None => out.put_i16(self.topic.len().try_into().expect("the topic was validated")),
        }
        out.put_slice(self.topic.as_bytes());
        out.put_i16(properties.len().try_into().expect("the properties were validated"));
        out.put_slice(properties);
    }
}

pub(crate) fn put_host(out: &mut impl BufMut, ip: IpAddr, port: u16) {
    match ip {
        IpAddr::V4(ip) => out.put_slice(&ip.octets()),
        IpAddr::V6(ip) => out.put_slice(&ip.octets()),
    }
    out.put_u32(port.into());
}
