//! The attributes of topics and groups: which there are, and what they may be set to.

use std::ops::RangeInclusive;
use std::time::Duration;

use rocketmq_common::{Attributes, GroupConfig, MessageType, TopicConfig, name};

use crate::error::{Error, Result};

const LITE_EXPIRATION: &str = "lite.topic.expiration";
const PRIORITY_FACTOR: &str = "priority.factor";
const LITE_MODEL: &str = "lite.sub.model";
const LITE_WILDCARD: &str = "lite.sub.wildcard";
const LITE_REWIND_ON_TAKEOVER: &str = "lite.sub.reset.offset.exclusive";
const LITE_REWIND_ON_LEAVING: &str = "lite.sub.reset.offset.unsubscribe";

pub(super) enum Values {
    OneOf(&'static [&'static str]),
    Within(RangeInclusive<i64>),
    MessageType,
    TopicName,
    Any,
}

const FLAG: Values = Values::OneOf(&["true", "false"]);

/// There is one kind of queue, so only its name passes.
pub(super) const OF_TOPICS: &[(&str, Values)] = &[
    (TopicConfig::MESSAGE_TYPE, Values::MessageType),
    (LITE_EXPIRATION, Values::Within(-1..=30 * 24 * 60)),
    ("queue.type", Values::OneOf(&["SimpleCQ"])),
    (TopicConfig::CLEANUP_POLICY, Values::OneOf(&["DELETE", "COMPACTION"])),
    (TopicConfig::RETENTION_HOURS, Values::Within(-1..=1_000_000)),
];

pub(super) const OF_GROUPS: &[(&str, Values)] = &[
    (PRIORITY_FACTOR, Values::Within(0..=100)),
    (GroupConfig::LITE_PARENT, Values::TopicName),
    (LITE_MODEL, Values::OneOf(&["Shared", "Exclusive"])),
    (GroupConfig::LITE_QUOTA, Values::Within(-1..=i64::MAX)),
    (LITE_WILDCARD, Values::Any),
    (LITE_REWIND_ON_TAKEOVER, FLAG),
    (LITE_REWIND_ON_LEAVING, FLAG),
    // Apache's broker drops a client's wake-ups past this many. Ours drops none, which meets it.
    ("lite.sub.client.max.event.cnt", Values::Within(10..=i64::MAX)),
];

/// Applies `changes`, in which `-name` removes and `+name` or plain `name` sets.
pub(super) fn update(
    known: &[(&str, Values)],
    mut current: Attributes,
    changes: Attributes,
) -> Result<Attributes> {
    for (change, value) in changes {
        let name = change.trim_start_matches(['+', '-']);
        let Some((_, values)) = known.iter().find(|(known, _)| *known == name) else {
            let known: Vec<_> = known.iter().map(|(name, _)| *name).collect();
            return Err(Error::Invalid(format!(
                "no attribute is called {name:?}; there are {known:?}"
            )));
        };
        if change.starts_with('-') {
            current.remove(name);
        } else if let Some(expected) = values.refusal(&value) {
            return Err(Error::Invalid(format!("{name} must be {expected}, not {value:?}")));
        } else {
            current.insert(name.to_owned(), value);
        }
    }
    Ok(current)
}

impl Values {
    /// What was expected, if `value` is not that.
    fn refusal(&self, value: &str) -> Option<String> {
        let one_of = |choices: &[&str]| (!choices.contains(&value)).then(|| choices.join(" or "));
        match self {
            Self::OneOf(choices) => one_of(choices),
            Self::MessageType => one_of(&MessageType::ALL.map(MessageType::name)),
            Self::Within(range) => (!value.parse().is_ok_and(|n| range.contains(&n)))
                .then(|| format!("a number from {} to {}", range.start(), range.end())),
            Self::TopicName => name::check_topic(value).err().map(|_| "a topic's name".into()),
            Self::Any => (value.len() > 255).then(|| "at most 255 bytes".into()),
        }
    }
}

/// How long a topic keeps its messages, if not for as long as the broker does.
pub(super) fn retention(topic: &TopicConfig) -> Option<Duration> {
    topic
        .retention_hours()
        .map(Duration::from_hours)
        .or(topic.is_compacted().then_some(Duration::MAX))
}

/// How long a lite topic lasts after its last write.
pub(super) fn lite_expiration(topic: &TopicConfig) -> Option<Duration> {
    let minutes = topic.attributes.get(LITE_EXPIRATION)?.parse().ok();
    minutes.filter(|&minutes| minutes > 0).map(Duration::from_mins)
}

/// In how many pops out of a hundred the group takes the highest priority first.
pub(super) fn priority_factor(group: &GroupConfig) -> u32 {
    group.attributes.get(PRIORITY_FACTOR).and_then(|factor| factor.parse().ok()).unwrap_or(100)
}

/// How a group reads lite topics.
pub(super) struct LiteRules {
    pub exclusive: bool,
    pub wildcard: bool,
    pub client_quota: usize,
    pub rewind_on_takeover: bool,
    pub rewind_on_leaving: bool,
}

impl LiteRules {
    pub fn of(group: &GroupConfig) -> Self {
        let get = |name| group.attributes.get(name).map(String::as_str);
        Self {
            exclusive: get(LITE_MODEL) == Some("Exclusive"),
            wildcard: get(LITE_WILDCARD).is_some_and(|value| !value.eq_ignore_ascii_case("false")),
            client_quota: group.lite_quota(),
            rewind_on_takeover: get(LITE_REWIND_ON_TAKEOVER) == Some("true"),
            rewind_on_leaving: get(LITE_REWIND_ON_LEAVING) == Some("true"),
        }
    }
}
