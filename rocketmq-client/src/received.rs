//! A message that came from a broker.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use rocketmq_common::{MessageQueue, Record, Records, compression, property, sys_flag};

use crate::Result;

/// The most that a compressed body may inflate to: 16 times the largest that a broker stores.
const MAX_INFLATED_BYTES: usize = 64 << 20;

/// A stored message. It shares the buffer that it arrived in, so clones are cheap.
#[derive(Clone)]
pub struct Received {
    bytes: Bytes,
    broker: Arc<str>,
    /// How often its group was given it before.
    pub(crate) retries: u32,
}

impl Received {
    /// Splits records that lie end to end, as the named broker stores and sends them.
    pub fn split(records: &Bytes, broker: &str) -> Result<Vec<Self>> {
        let broker = Arc::<str>::from(broker);
        Records(records).map(|record| Ok(Self::new(records, record?, broker.clone()))).collect()
    }

    /// Takes the first of `records`.
    pub(crate) fn first(records: &Bytes, broker: &str) -> Result<Self> {
        Ok(Self::new(records, Record::parse(records)?, broker.into()))
    }

    fn new(buffer: &Bytes, record: Record<'_>, broker: Arc<str>) -> Self {
        let retries = record.message().reconsume_times;
        Self { bytes: buffer.slice_ref(record.as_bytes()), broker, retries }
    }

    /// Every field as it is stored: times, hosts, offsets and flags.
    pub fn record(&self) -> Record<'_> {
        Record::parse(&self.bytes).expect("the record was parsed when it arrived")
    }

    /// The body, decompressed if the producer compressed it.
    ///
    /// A body that is damaged, or inflates to more than 64 MiB, fails here and not on arrival, so
    /// that it holds up no other message.
    pub fn body(&self) -> Result<Bytes> {
        let record = self.record();
        if record.message().sys_flag & sys_flag::COMPRESSED == 0 {
            return Ok(self.bytes.slice_ref(record.body()));
        }
        Ok(compression::inflate(record.body(), MAX_INFLATED_BYTES)?.into())
    }

    /// The [body](Self::body) as text, with U+FFFD in place of what is not UTF-8.
    pub fn text(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.body()?).into_owned())
    }

    /// Which delivery of the message to its group this is, counted from 1.
    pub fn attempt(&self) -> u32 {
        self.retries.saturating_add(1)
    }

    /// The id that the send returned.
    pub fn id(&self) -> String {
        self.record().id()
    }

    /// The topic that the producer sent to, also when the message comes from a retry topic.
    pub fn topic(&self) -> &str {
        let record = self.record();
        let is_retry = record.topic().starts_with(rocketmq_common::name::RETRY_PREFIX);
        if is_retry { record.message().origin() } else { record.topic() }
    }

    /// The queue that holds this copy of the message.
    pub fn queue(&self) -> MessageQueue {
        let record = self.record();
        MessageQueue {
            topic: record.topic().to_owned(),
            broker_name: self.broker.to_string(),
            queue_id: record.stamp().queue_id as i32,
        }
    }

    /// The message's place in that queue.
    pub fn queue_offset(&self) -> u64 {
        self.record().queue_offset()
    }

    /// The name of the broker that it came from.
    pub fn broker(&self) -> &str {
        &self.broker
    }

    /// The value of a property.
    pub fn property(&self, name: &str) -> Option<&str> {
        self.record().properties().get(name)
    }

    /// The tag.
    pub fn tag(&self) -> Option<&str> {
        self.property(property::TAGS)
    }

    /// The look-up keys.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.property(property::KEYS).unwrap_or("").split(' ').filter(|key| !key.is_empty())
    }

    /// The message group.
    pub fn message_group(&self) -> Option<&str> {
        self.record().properties().message_group()
    }

    /// The lite topic.
    pub fn lite_topic(&self) -> Option<&str> {
        self.property(property::LITE_TOPIC)
    }
}

impl fmt::Debug for Received {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Received")
            .field("id", &self.id())
            .field("queue", &self.queue())
            .field("offset", &self.queue_offset())
            .finish_non_exhaustive()
    }
}
