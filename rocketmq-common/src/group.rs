//! Consumer groups. Serde gives the field names that RocketMQ's JSON bodies use.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Attributes;

/// The 18 delay levels, from 1 s to 2 h. Clients count them from 1.
pub const DELAY_LEVELS: [Duration; 18] = {
    let seconds =
        [1, 5, 10, 30, 60, 120, 180, 240, 300, 360, 420, 480, 540, 600, 1200, 1800, 3600, 7200];
    let mut levels = [Duration::ZERO; 18];
    let mut level = 0;
    while level < levels.len() {
        levels[level] = Duration::from_secs(seconds[level]);
        level += 1;
    }
    levels
};

/// The furthest ahead that any broker sets a timer.
pub const MAX_DELAY: Duration = Duration::from_hours(400 * 24);

/// A consumer group, as one broker holds it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct GroupConfig {
    /// The group's name.
    #[serde(rename = "groupName")]
    pub name: String,
    /// Whether it may consume at all.
    pub consume_enable: bool,
    /// Whether it may start from a queue's first message. Tools show it; no broker reads it.
    pub consume_from_min_enable: bool,
    /// Whether it may consume in broadcast mode.
    pub consume_broadcast_enable: bool,
    /// Whether it takes one batch of a queue at a time.
    pub consume_message_orderly: bool,
    /// How many queues its retry topic has.
    #[serde(rename = "retryQueueNums")]
    pub retry_queues: u32,
    /// How often a message is retried before it becomes a dead letter.
    #[serde(rename = "retryMaxTimes")]
    pub max_retries: u32,
    /// How long each retry waits.
    #[serde(rename = "groupRetryPolicy")]
    pub retry_policy: RetryPolicy,
    /// The member of a replica group that it is told to read from.
    pub broker_id: u64,
    /// The same, when it has fallen far behind.
    pub which_broker_when_consume_slowly: u64,
    /// Whether its members are told when one joins or leaves.
    pub notify_consumer_ids_changed_enable: bool,
    /// Flags for unit-based deployments.
    pub group_sys_flag: i32,
    /// How long a consumer may take over one message, in minutes.
    pub consume_timeout_minute: u32,
    /// `lite.bind.topic` and the like.
    pub attributes: Attributes,
}

impl GroupConfig {
    /// The attribute that holds the [`lite_parent`](Self::lite_parent).
    pub const LITE_PARENT: &str = "lite.bind.topic";
    /// The attribute that holds the [`lite_quota`](Self::lite_quota).
    pub const LITE_QUOTA: &str = "lite.sub.client.quota";

    /// A group with RocketMQ's defaults.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            consume_enable: true,
            consume_from_min_enable: true,
            consume_broadcast_enable: true,
            consume_message_orderly: false,
            retry_queues: 1,
            max_retries: 16,
            retry_policy: RetryPolicy::default(),
            broker_id: 0,
            which_broker_when_consume_slowly: 1,
            notify_consumer_ids_changed_enable: true,
            group_sys_flag: 0,
            consume_timeout_minute: 15,
            attributes: Attributes::new(),
        }
    }

    /// The topic whose lite topics it reads, if it reads any.
    pub fn lite_parent(&self) -> Option<&str> {
        self.attributes.get(Self::LITE_PARENT).map(String::as_str)
    }

    /// The most lite topics that one member may subscribe to. The attribute's -1 is no limit.
    pub fn lite_quota(&self) -> usize {
        self.attributes.get(Self::LITE_QUOTA).map_or(2000, |it| it.parse().unwrap_or(usize::MAX))
    }
}

impl Default for GroupConfig {
    fn default() -> Self {
        Self::new("")
    }
}

/// How long a group waits before each retry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "PolicyJson", into = "PolicyJson")]
pub enum RetryPolicy {
    /// The broker's delay levels, from the third on.
    #[default]
    Levels,
    /// A list of levels of the group's own. As in Java, the first retry takes the third.
    Customized(Vec<Duration>),
    /// A delay that grows by a factor each time.
    Exponential {
        /// The first delay.
        initial: Duration,
        /// The longest.
        max: Duration,
        /// The factor.
        multiplier: u32,
    },
}

impl RetryPolicy {
    /// The wait before a message that has been retried `retries` times is retried again.
    pub fn delay(&self, retries: u32, levels: &[Duration]) -> Duration {
        let levels = match self {
            Self::Levels => levels,
            Self::Customized(own) => own,
            Self::Exponential { initial, max, multiplier } => {
                return initial.saturating_mul(multiplier.saturating_pow(retries)).min(*max);
            }
        };
        let level = (retries as usize).saturating_add(2);
        levels.get(level).or(levels.last()).copied().unwrap_or_default()
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct PolicyJson {
    r#type: PolicyKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    customized_retry_policy: Option<CustomizedJson>,
    #[serde(skip_serializing_if = "Option::is_none")]
    exponential_retry_policy: Option<ExponentialJson>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum PolicyKind {
    #[default]
    Customized,
    Exponential,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct CustomizedJson {
    next: Vec<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(default)]
struct ExponentialJson {
    initial: u64,
    max: u64,
    multiplier: u32,
}

impl Default for ExponentialJson {
    fn default() -> Self {
        Self { initial: 5_000, max: 7_200_000, multiplier: 2 }
    }
}

impl From<PolicyJson> for RetryPolicy {
    fn from(json: PolicyJson) -> Self {
        let millis = Duration::from_millis;
        match (json.r#type, json.customized_retry_policy) {
            (PolicyKind::Exponential, _) => {
                let ExponentialJson { initial, max, multiplier } =
                    json.exponential_retry_policy.unwrap_or_default();
                Self::Exponential { initial: millis(initial), max: millis(max), multiplier }
            }
            (PolicyKind::Customized, Some(own)) if !own.next.is_empty() => {
                Self::Customized(own.next.into_iter().map(millis).collect())
            }
            (PolicyKind::Customized, _) => Self::Levels,
        }
    }
}

impl From<RetryPolicy> for PolicyJson {
    fn from(policy: RetryPolicy) -> Self {
        let millis = |duration: Duration| duration.as_millis() as u64;
        let mut json = Self::default();
        match policy {
            RetryPolicy::Levels => {}
            RetryPolicy::Customized(own) => {
                let next = own.into_iter().map(millis).collect();
                json.customized_retry_policy = Some(CustomizedJson { next });
            }
            RetryPolicy::Exponential { initial, max, multiplier } => {
                json.r#type = PolicyKind::Exponential;
                json.exponential_retry_policy = Some(ExponentialJson {
                    initial: millis(initial),
                    max: millis(max),
                    multiplier,
                });
            }
        }
        json
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds(policy: &str) -> [u64; 4] {
        let policy: RetryPolicy = serde_json::from_str(policy).unwrap();
        assert_eq!(
            serde_json::from_value::<RetryPolicy>(serde_json::json!(policy)).unwrap(),
            policy
        );
        [0, 1, 2, u32::MAX].map(|retries| policy.delay(retries, &DELAY_LEVELS).as_secs())
    }

    #[test]
    fn each_policy_gives_javas_delays() {
        assert_eq!(seconds(r#"{"type":"CUSTOMIZED"}"#), [10, 30, 60, 7200]);
        assert_eq!(seconds(r#"{"type":"EXPONENTIAL"}"#), [5, 10, 20, 7200]);
        assert_eq!(seconds(r#"{"customizedRetryPolicy":{"next":[1,1,3000,4000]}}"#), [3, 4, 4, 4]);
    }
}
