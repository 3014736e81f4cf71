//! A message to send.

use std::fmt::Display;
use std::time::Duration;

use bytes::Bytes;
use rocketmq_common::{Properties, PropertiesBuf, Timestamp, name, property};

use crate::{Error, Result, millis};

/// A message to send. What its methods cannot accept is reported by the send.
///
/// ```
/// use std::time::Duration;
///
/// let reminder = rocketmq_client::Message::new("orders", "pay for order 17")
///     .tag("reminder")
///     .keys(["order-17"])
///     .property("region", "eu")
///     .delay(Duration::from_secs(3600));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Message {
    pub(crate) topic: String,
    pub(crate) body: Bytes,
    pub(crate) flag: i32,
    properties: PropertiesBuf,
    /// The first thing that was wrong.
    fault: Option<String>,
}

impl Message {
    /// A message with no properties yet.
    pub fn new(topic: impl Into<String>, body: impl Into<Bytes>) -> Self {
        let (topic, body) = (topic.into(), body.into());
        Self { topic, body, flag: 0, properties: PropertiesBuf::default(), fault: None }
    }

    /// Sets the tag that tag filters match.
    pub fn tag(self, tag: &str) -> Self {
        self.property(property::TAGS, tag)
    }

    /// Sets the keys by which the message can be looked up. A key holds no space.
    pub fn keys<K: AsRef<str>>(mut self, keys: impl IntoIterator<Item = K>) -> Self {
        let keys: Vec<K> = keys.into_iter().collect();
        let keys: Vec<&str> = keys.iter().map(K::as_ref).collect();
        if let Some(key) = keys.iter().find(|key| key.contains(' ')) {
            self.refuse(format!("the key {key:?} holds a space, which separates keys"));
        }
        self.property(property::KEYS, &keys.join(" "))
    }

    /// Sets a property, which consumers and SQL92 filters can read. An empty value removes it.
    pub fn property(mut self, name: &str, value: &str) -> Self {
        if name.is_empty() || !Properties::can_hold(name) || !Properties::can_hold(value) {
            self.refuse(format!("the property {name:?} has no name, or holds byte 0x01 or 0x02"));
            return self;
        }
        if self.properties.view().get(name).is_some() {
            self.properties = self.properties.view().without(&[name]);
        }
        if !value.is_empty() {
            self.properties.push_str(name, value);
        }
        self
    }

    /// Sets a number that is the application's own.
    pub fn flag(self, flag: i32) -> Self {
        Self { flag, ..self }
    }

    /// Puts the message in a message group, whose messages share a queue and keep their order.
    pub fn message_group(self, group: &str) -> Self {
        self.property(property::MESSAGE_GROUP, group)
    }

    /// Hides the message from consumers for this long after the broker has it.
    pub fn delay(self, delay: Duration) -> Self {
        self.number(property::DELAY_MILLIS, millis(delay))
    }

    /// Hides the message from consumers until this time.
    pub fn deliver_at(self, time: impl Into<Timestamp>) -> Self {
        self.number(property::DELIVER_AT, time.into())
    }

    /// Hides the message for one of the broker's delay levels, counted from 1.
    pub fn delay_level(self, level: u32) -> Self {
        self.number(property::DELAY_LEVEL, level)
    }

    /// Lets the message overtake those with a lower priority, in a topic made for priorities.
    pub fn priority(self, priority: u16) -> Self {
        self.number(property::PRIORITY, priority)
    }

    /// Puts the message in a lite topic under its topic.
    pub fn lite_topic(mut self, lite_topic: &str) -> Self {
        if let Err(problem) = name::check_lite_topic(lite_topic) {
            self.refuse(problem.to_string());
        }
        self.property(property::LITE_TOPIC, lite_topic)
    }

    fn number(self, name: &str, value: impl Display) -> Self {
        self.property(name, &value.to_string())
    }

    fn refuse(&mut self, problem: String) {
        self.fault.get_or_insert(problem);
    }

    /// The text that decides the message's queue, if any does.
    pub(crate) fn sharding_key(&self) -> Option<&str> {
        let properties = self.properties.view();
        properties.get(property::LITE_TOPIC).or_else(|| properties.message_group())
    }

    pub(crate) fn is_timed(&self) -> bool {
        use property::{DELAY_LEVEL, DELAY_MILLIS, DELAY_SECONDS, DELIVER_AT};
        let mut names = self.properties.view().iter().map(|(name, _)| name);
        names.any(|name| matches!(name, DELAY_LEVEL | DELAY_SECONDS | DELAY_MILLIS | DELIVER_AT))
    }

    /// Checks the message, and returns its properties as they are sent.
    pub(crate) fn properties_with(
        &self,
        id: &str,
        extra: &[(&str, &str)],
    ) -> Result<PropertiesBuf> {
        if let Some(problem) = &self.fault {
            return Err(Error::invalid(problem));
        }
        name::check_topic(&self.topic)?;
        if self.body.is_empty() {
            return Err(Error::invalid("the message has an empty body"));
        }
        let mut properties = self.properties.view().without(&[property::UNIQUE_ID]);
        properties.push_str(property::UNIQUE_ID, id);
        for (name, value) in extra {
            properties.push_str(name, value);
        }
        match properties.view().as_str().len() {
            0..=Properties::MAX_BYTES => Ok(properties),
            length => Err(Error::Invalid(format!(
                "the message's properties take {length} bytes, and the limit is {}",
                Properties::MAX_BYTES
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(message: Message) -> Result<String, String> {
        let properties = message.properties_with("ID", &[]).map_err(|error| error.to_string())?;
        Ok(properties.view().as_str().replace('\u{1}', "=").replace('\u{2}', ";"))
    }

    fn order() -> Message {
        Message::new("orders", "body")
    }

    #[test]
    fn setting_a_property_again_replaces_it() {
        let message =
            order().tag("a").keys(["k", "l"]).tag("b").property("x", "1").property("x", "");
        assert_eq!(sent(message).unwrap(), "KEYS=k l;TAGS=b;UNIQ_KEY=ID;");
    }

    #[test]
    fn what_would_change_meaning_on_the_wire_is_refused() {
        for (message, problem) in [
            (order().tag("a\u{2}DELAY\u{1}3"), "holds byte 0x01 or 0x02"),
            (order().keys(["two words"]), "holds a space"),
            (order().lite_topic("a$b"), "lite topic name"),
            (order().property("big", &"x".repeat(32_767)), "the limit is 32767"),
            (Message::new("no spaces", "body"), "topic name"),
            (Message::new("orders", ""), "empty body"),
        ] {
            assert!(sent(message).unwrap_err().contains(problem), "{problem}");
        }
    }
}
