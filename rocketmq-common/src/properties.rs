//! Message properties, kept in their wire form: name, `0x01`, value, `0x02`, and so on.

use std::fmt::{Display, Write};

use crate::property;

const AFTER_NAME: char = '\u{1}';
const AFTER_VALUE: char = '\u{2}';

/// A view of properties in wire form. As in Java, a pair with an empty name or value is absent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Properties<'a>(&'a str);

impl<'a> Properties<'a> {
    /// The most bytes that a record has room for.
    pub const MAX_BYTES: usize = i16::MAX as usize;
    /// The most that a producer may send. Retries and dead letters gain more, and must still fit.
    pub const MAX_SENT_BYTES: usize = Self::MAX_BYTES - 2048;

    /// Views `text`, which need not end in a separator.
    pub fn new(text: &'a str) -> Self {
        Self(text)
    }

    /// The wire form.
    pub fn as_str(self) -> &'a str {
        self.0
    }

    /// Every name and value, in order.
    pub fn iter(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let text = self.0;
        let mut start = 0;
        let ends = memchr::memchr_iter(AFTER_VALUE as u8, text.as_bytes()).chain([text.len()]);
        ends.filter_map(move |end| {
            let pair = &text[std::mem::replace(&mut start, end + 1)..end];
            let split = pair.bytes().position(|byte| byte == AFTER_NAME as u8)?;
            let (name, value) = (&pair[..split], &pair[split + 1..]);
            (!name.is_empty() && !value.is_empty()).then_some((name, value))
        })
    }

    /// The value of `name`. If it is repeated the last one counts, as it does for clients.
    pub fn get(self, name: &str) -> Option<&'a str> {
        self.iter().filter(|pair| pair.0 == name).last().map(|pair| pair.1)
    }

    /// The message group, under whichever name the producer's client uses.
    pub fn message_group(self) -> Option<&'a str> {
        self.iter()
            .find(|pair| matches!(pair.0, property::MESSAGE_GROUP | property::MESSAGE_GROUP_GO))
            .map(|pair| pair.1)
    }

    /// The values of the properties that may hold a trace context.
    pub fn trace_contexts(self) -> impl Iterator<Item = &'a str> {
        let is_context = |name| matches!(name, property::TRACEPARENT | property::TRACE_CONTEXT);
        self.iter().filter(move |&(name, _)| is_context(name)).map(|(_, value)| value)
    }

    /// A copy that leaves out `names`.
    pub fn without(self, names: &[&str]) -> PropertiesBuf {
        let mut kept = PropertiesBuf(String::with_capacity(self.0.len() + 64));
        self.iter().filter(|pair| !names.contains(&pair.0)).for_each(|(name, value)| {
            kept.push_str(name, value);
        });
        kept
    }

    /// Whether `text` can be a name or a value, which it cannot if it holds a separator.
    pub fn can_hold(text: &str) -> bool {
        memchr::memchr2(AFTER_NAME as u8, AFTER_VALUE as u8, text.as_bytes()).is_none()
    }
}

/// Properties being written. Callers check users' text with [`Properties::can_hold`] first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PropertiesBuf(String);

impl PropertiesBuf {
    /// No properties yet, and room for `bytes` of them.
    pub fn with_capacity(bytes: usize) -> Self {
        Self(String::with_capacity(bytes))
    }

    /// A view of what has been written.
    pub fn view(&self) -> Properties<'_> {
        Properties(&self.0)
    }

    /// Starts again from `properties`, keeping the allocation.
    pub fn reset_to(&mut self, properties: Properties<'_>) {
        self.0.clear();
        self.0.push_str(properties.0);
        if !self.0.is_empty() && !self.0.ends_with(AFTER_VALUE) {
            self.0.push(AFTER_VALUE);
        }
    }

    /// Adds a property.
    pub fn push_str(&mut self, name: &str, value: &str) -> &mut Self {
        self.0.push_str(name);
        self.0.push(AFTER_NAME);
        self.0.push_str(value);
        self.0.push(AFTER_VALUE);
        self
    }

    /// Adds a property whose value is formatted.
    pub fn push(&mut self, name: &str, value: impl Display) -> &mut Self {
        write!(self.0, "{name}{AFTER_NAME}{value}{AFTER_VALUE}").expect("a string takes any text");
        self
    }
}

impl From<Properties<'_>> for PropertiesBuf {
    fn from(properties: Properties<'_>) -> Self {
        let mut copy = Self::default();
        copy.reset_to(properties);
        copy
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn broken_and_empty_pairs_are_absent_and_the_last_separator_is_optional() {
        let properties = Properties::new("a\u{1}1\u{2}junk\u{2}b\u{1}\u{2}\u{1}x\u{2}é\u{1}ü");
        assert_eq!(properties.iter().collect::<Vec<_>>(), [("a", "1"), ("é", "ü")]);
    }

    #[test]
    fn an_added_property_overrides_an_earlier_one() {
        let mut properties = PropertiesBuf::from(Properties::new("a\u{1}1"));
        properties.push("a", 2);
        assert_eq!(properties.view().get("a"), Some("2"));
        assert_eq!(properties.view().without(&["a"]).view().as_str(), "");
    }
}
