//! What topics, groups and lite topics may be called, and the names that have a meaning.

/// The topic whose route a producer borrows to create a new one.
pub const AUTO_CREATE_TOPIC: &str = "TBW102";
/// Where clients write their message traces.
pub const TRACE_TOPIC: &str = "RMQ_SYS_TRACE_TOPIC";
/// Where a half message goes when its producer never gives a verdict.
pub const DISCARDED_TRANSACTIONS_TOPIC: &str = "TRANS_CHECK_MAX_TIME_TOPIC";
/// The consumer group in which tools look at messages.
pub const TOOLS_GROUP: &str = "TOOLS_CONSUMER";
/// Followed by a group's name, the topic of its retries.
pub const RETRY_PREFIX: &str = "%RETRY%";
/// Followed by a group's name, the topic of its dead letters.
pub const DEAD_LETTER_PREFIX: &str = "%DLQ%";
/// Followed by `parent$lite`, the queue name of a lite topic.
pub const LITE_PREFIX: &str = "%LMQ%$";

/// Why a name is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NameError {
    /// There is no name.
    #[error("the {0} name is empty")]
    Empty(&'static str),
    /// It is too long.
    #[error("the {kind} name has {length} bytes, and the limit is {limit}")]
    #[expect(missing_docs, reason = "the message explains them")]
    TooLong { kind: &'static str, length: usize, limit: usize },
    /// It holds a character that clients or tools cannot handle.
    #[error("the {kind} name {name:?} holds {found:?}; use letters, digits and any of {signs}")]
    #[expect(missing_docs, reason = "the message explains them")]
    Character { kind: &'static str, name: String, found: char, signs: &'static str },
}

fn check(
    kind: &'static str,
    name: &str,
    limit: usize,
    signs: &'static str,
) -> Result<(), NameError> {
    if name.is_empty() {
        return Err(NameError::Empty(kind));
    }
    if name.len() > limit {
        return Err(NameError::TooLong { kind, length: name.len(), limit });
    }
    match name.chars().find(|&c| !c.is_ascii_alphanumeric() && !signs.contains(c)) {
        Some(found) => Err(NameError::Character { kind, name: name.to_owned(), found, signs }),
        None => Ok(()),
    }
}

/// Checks a topic's name: 127 bytes at most, or 255 for retries and dead letters.
pub fn check_topic(name: &str) -> Result<(), NameError> {
    check("topic", name, if owning_group(name).is_some() { 255 } else { 127 }, "%|_-")
}

/// Checks a consumer group's name: 120 bytes at most.
pub fn check_group(name: &str) -> Result<(), NameError> {
    check("group", name, 120, "%|_-")
}

/// Checks a lite topic's name: 64 bytes at most.
pub fn check_lite_topic(name: &str) -> Result<(), NameError> {
    check("lite topic", name, 64, "_-")
}

/// The topic of `group`'s retries.
pub fn retry_topic(group: &str) -> String {
    format!("{RETRY_PREFIX}{group}")
}

/// The topic of `group`'s dead letters.
pub fn dead_letter_topic(group: &str) -> String {
    format!("{DEAD_LETTER_PREFIX}{group}")
}

/// The topic to which replies are sent in `cluster`.
pub fn reply_topic(cluster: &str) -> String {
    format!("{cluster}_REPLY_TOPIC")
}

/// The group whose retries or dead letters `topic` holds.
pub fn owning_group(topic: &str) -> Option<&str> {
    topic.strip_prefix(RETRY_PREFIX).or_else(|| topic.strip_prefix(DEAD_LETTER_PREFIX))
}

/// The queue name of the lite topic `lite` under `parent`.
pub fn lite_queue(parent: &str, lite: &str) -> String {
    format!("{LITE_PREFIX}{parent}${lite}")
}

/// The parent and the lite topic in a name made by [`lite_queue`].
pub fn split_lite_queue(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix(LITE_PREFIX)?.split_once('$')
}

/// Whether Apache RocketMQ keeps this name for its own use, so that tools hide it.
pub fn is_system_topic(name: &str) -> bool {
    is_reserved_topic(name)
        || name.starts_with("rmq_sys_")
        || matches!(name, AUTO_CREATE_TOPIC | TRACE_TOPIC | "BenchmarkTest")
}

/// Whether producers are barred from this topic, as they are by Apache RocketMQ.
pub fn is_reserved_topic(name: &str) -> bool {
    matches!(
        name,
        DISCARDED_TRANSACTIONS_TOPIC
            | "SCHEDULE_TOPIC_XXXX"
            | "RMQ_SYS_TRANS_HALF_TOPIC"
            | "RMQ_SYS_TRANS_OP_HALF_TOPIC"
            | "SELF_TEST_TOPIC"
            | "OFFSET_MOVED_EVENT"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_depend_on_the_kind_of_name() {
        assert_eq!(check_topic(&"t".repeat(127)), Ok(()));
        assert_eq!(check_topic(&retry_topic(&"g".repeat(200))), Ok(()));
        assert!(matches!(
            check_topic(&"t".repeat(128)),
            Err(NameError::TooLong { limit: 127, .. })
        ));
        assert!(matches!(check_group("a/b"), Err(NameError::Character { found: '/', .. })));
        assert!(matches!(check_lite_topic("a%b"), Err(NameError::Character { found: '%', .. })));
    }
}
