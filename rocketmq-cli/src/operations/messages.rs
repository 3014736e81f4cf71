//! Sending a message, finding one, and showing it.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rocketmq_stack::client::{Message, Received, Sent};
use rocketmq_stack::remoting::body::HeldMessage;
use serde::{Deserialize, Serialize};

use super::{Operator, Result, pair};

/// All of a new message but its topic and its body.
#[derive(Default, clap::Args, Deserialize)]
#[serde(default)]
pub struct Draft {
    /// The tag that consumers filter by
    #[arg(short, long)]
    tag: Option<String>,
    /// A key to find it by; may be repeated
    #[arg(short, long = "key", value_name = "KEY")]
    keys: Vec<String>,
    /// A property; may be repeated
    #[arg(short, long = "property", value_name = "NAME=VALUE")]
    properties: Vec<String>,
    /// Messages of one message group keep their order
    #[arg(long, value_name = "NAME")]
    message_group: Option<String>,
    /// Hide it from consumers for this long, such as `90s` or `2h`
    #[arg(long, value_name = "TIME")]
    delay: Option<String>,
}

/// Where a message was stored.
#[derive(Serialize)]
pub struct Receipt {
    pub id: String,
    broker: String,
    queue: i32,
    /// A delayed message has none yet.
    offset: Option<u64>,
}

/// A stored message.
#[derive(Serialize)]
pub struct Shown {
    pub id: String,
    /// For a retry or a dead letter, the one that it was first sent to.
    pub topic: String,
    pub broker: String,
    pub queue: u32,
    pub offset: u64,
    pub stored_at: u64,
    pub sender: String,
    pub tag: Option<String>,
    pub keys: Vec<String>,
    pub retries: u32,
    pub properties: BTreeMap<String, String>,
    /// Of the whole body, decompressed.
    pub size: usize,
    #[serde(flatten)]
    pub body: Body,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_cut: bool,
}

#[derive(Debug, PartialEq, Serialize)]
pub enum Body {
    #[serde(rename = "body")]
    Text(String),
    /// It is not UTF-8.
    #[serde(rename = "body_base64")]
    Binary(String),
    /// It cannot be decompressed.
    #[serde(rename = "body_error")]
    Unreadable(String),
}

/// A message that waits for its time, or for its producer's verdict.
#[derive(Serialize)]
pub struct Held {
    pub id: String,
    pub topic: String,
    pub stored_at: u64,
    /// When it is published, or its producer is next asked.
    pub due: u64,
    pub producer_group: Option<String>,
    pub checks: u32,
}

impl Operator {
    /// Sends one message for each of `bodies`. Several go to one queue, in order.
    pub async fn send(
        &self,
        topic: &str,
        draft: &Draft,
        bodies: Vec<Vec<u8>>,
    ) -> Result<Vec<Receipt>> {
        let messages: Result<Vec<_>> =
            bodies.into_iter().map(|it| draft.message(topic, it)).collect();
        let (messages, producer) = (messages?, self.client.producer());
        let is_delayed = draft.delay.is_some();
        let mut sent = Vec::new();
        if messages.len() > 1 && !is_delayed {
            sent = producer.send_batch(&messages).await?;
        } else {
            for message in &messages {
                sent.push(producer.send(message).await?);
            }
        }
        let receipt = |Sent { id, queue, queue_offset, .. }| {
            let offset = (!is_delayed).then_some(queue_offset);
            Receipt { id, broker: queue.broker_name, queue: queue.queue_id, offset }
        };
        Ok(sent.into_iter().map(receipt).collect())
    }

    /// The messages that have `name` as a key, or else as an id.
    pub async fn find(&self, topic: &str, name: &str) -> Result<Vec<Received>> {
        let with_key = self.admin.find_by_key(topic, name).await?;
        if !with_key.is_empty() {
            return Ok(with_key);
        }
        Ok(Vec::from_iter(self.admin.find_by_id(topic, name).await?))
    }

    pub async fn timers(&self) -> Result<Vec<Held>> {
        Ok(self.admin.timers().await?.into_iter().map(Held::from).collect())
    }

    pub async fn transactions(&self) -> Result<Vec<Held>> {
        Ok(self.admin.transactions().await?.into_iter().map(Held::from).collect())
    }
}

impl Draft {
    fn message(&self, topic: &str, body: Vec<u8>) -> Result<Message> {
        let mut message = Message::new(topic, body).keys(&self.keys);
        for property in &self.properties {
            let (name, value) = pair(property)?;
            message = message.property(name, value);
        }
        if let Some(tag) = &self.tag {
            message = message.tag(tag);
        }
        if let Some(group) = &self.message_group {
            message = message.message_group(group);
        }
        if let Some(delay) = &self.delay {
            let malformed = |_| format!("a delay is a time such as 90s or 2h, not {delay:?}");
            message = message.delay(humantime::parse_duration(delay).map_err(malformed)?);
        }
        Ok(message)
    }
}

impl Shown {
    pub fn whole(message: &Received) -> Self {
        Self::up_to(message, usize::MAX)
    }

    /// With no more than `limit` bytes of the body.
    pub fn up_to(message: &Received, limit: usize) -> Self {
        let record = message.record();
        let (size, body) = match message.body() {
            Ok(bytes) => (bytes.len(), Body::of(&bytes, limit)),
            Err(error) => (record.body().len(), Body::Unreadable(error.to_string())),
        };
        let properties =
            record.properties().iter().map(|(name, value)| (name.into(), value.into()));
        Self {
            id: message.id(),
            topic: record.message().origin().into(),
            broker: message.broker().into(),
            queue: record.stamp().queue_id,
            offset: message.queue_offset(),
            stored_at: record.stamp().stored_at.0,
            sender: record.message().born_host.to_string(),
            tag: message.tag().map(Into::into),
            keys: message.keys().map(Into::into).collect(),
            retries: record.message().reconsume_times,
            properties: properties.collect(),
            size,
            body,
            is_cut: size > limit,
        }
    }
}

impl Body {
    fn of(bytes: &[u8], limit: usize) -> Self {
        match str::from_utf8(bytes) {
            Ok(text) => Self::Text(text[..text.floor_char_boundary(limit)].into()),
            Err(_) => Self::Binary(STANDARD.encode(&bytes[..limit.min(bytes.len())])),
        }
    }
}

impl From<HeldMessage> for Held {
    fn from(held: HeldMessage) -> Self {
        let HeldMessage { id, topic, stored_at, due, producer_group, checks } = held;
        Self { id, topic, stored_at, due, producer_group, checks }
    }
}

#[cfg(test)]
mod tests {
    use super::Body;

    #[test]
    fn text_is_cut_between_characters_and_other_bytes_become_base64() {
        assert_eq!(Body::of("añb".as_bytes(), 2), Body::Text("a".into()));
        assert_eq!(Body::of(b"\xff\x00\x01\x02", 3), Body::Binary("/wAB".into()));
    }
}
