//! The settings that a client is told to use.

use std::time::Duration;

use rocketmq_common::{DELAY_LEVELS, GroupConfig, RetryPolicy};

use super::{MessagingProcessor, check, outgoing};
use crate::proto::retry_policy::Strategy;
use crate::proto::settings::PubSub;
use crate::proto::{self, ClientType, Code, Language, Settings};
use crate::{ProxyError, ProxyResult};

const MAX_LITE_TOPIC_BYTES: i32 = 64;
/// Any delay that grows has reached its limit by then.
const MAX_STEPS: u32 = 64;
/// A session keeps the settings, so their size is bounded.
const MAX_SETTINGS_BYTES: usize = 1 << 20;

impl MessagingProcessor {
    /// The client's own settings with ours over them.
    pub(super) async fn merged_settings(&self, own: &Settings) -> ProxyResult<Settings> {
        if own.client_type() == ClientType::Unspecified {
            return Err(ProxyError::field(
                Code::UnrecognizedClientType,
                "client_type",
                "is not set",
            ));
        }
        if prost::Message::encoded_len(own) > MAX_SETTINGS_BYTES {
            return Err(ProxyError::field(Code::PayloadTooLarge, "settings", "they exceed 1 MiB"));
        }
        check_client_properties(own)?;
        let language = own.user_agent.as_ref().map(proto::Ua::language).unwrap_or_default();
        let mut merged = Settings { metric: Some(proto::Metric::default()), ..own.clone() };
        let backoff = match &mut merged.pub_sub {
            Some(PubSub::Publishing(publishing)) => {
                for topic in &publishing.topics {
                    check::topic_name("publishing.topics", &topic.name)?;
                }
                publishing.max_body_size = self.config.grpc.max_accepted_body() as i32;
                publishing.validate_message_type = true;
                let strategy = exponential(Duration::from_millis(10), Duration::from_secs(1), 2.0);
                proto::RetryPolicy { max_attempts: 3, strategy: Some(strategy) }
            }
            Some(PubSub::Subscription(subscription)) => {
                for entry in &subscription.subscriptions {
                    check::topic("subscription.subscriptions", &entry.topic)?;
                }
                let group = self.services.group(check::group(&subscription.group)?).await?;
                subscription.fifo = Some(group.consume_message_orderly);
                subscription.receive_batch_size = Some(check::MAX_BATCH as i32);
                subscription.long_polling_timeout =
                    Some(span(self.config.session.max_long_polling_timeout));
                subscription.lite_subscription_quota =
                    Some(group.lite_quota().try_into().unwrap_or(i32::MAX));
                subscription.max_lite_topic_size = Some(MAX_LITE_TOPIC_BYTES);
                let strategy = Some(consumer_backoff(&group, language));
                proto::RetryPolicy { max_attempts: outgoing::attempt(group.max_retries), strategy }
            }
            None => {
                return Err(check::bad_request("settings", "expected publishing or subscription"));
            }
        };
        Ok(Settings { backoff_policy: Some(backoff), ..merged })
    }
}

/// The group's retry delays, in a form that the client understands: Python's knows only a list,
/// and Node's only a curve.
fn consumer_backoff(group: &GroupConfig, language: Language) -> Strategy {
    let steps: Vec<_> = match &group.retry_policy {
        &RetryPolicy::Exponential { initial, max, multiplier } if language != Language::Python => {
            return exponential(initial, max, multiplier as f32);
        }
        policy @ RetryPolicy::Exponential { .. } => {
            (0..MAX_STEPS).map(|retries| policy.delay(retries, &[])).collect()
        }
        RetryPolicy::Customized(steps) => steps.clone(),
        RetryPolicy::Levels => DELAY_LEVELS.to_vec(),
    };
    match (language, &steps[..]) {
        (Language::NodeJs, &[only]) => exponential(only, only, 1.0),
        (Language::NodeJs, &[first, .., last]) => {
            let first = first.max(Duration::from_millis(1));
            let growth =
                last.max(first).div_duration_f64(first).powf(1.0 / (steps.len() - 1) as f64);
            exponential(first, last.max(first), growth as f32)
        }
        _ => Strategy::CustomizedBackoff(proto::CustomizedBackoff {
            next: steps.into_iter().map(span).collect(),
        }),
    }
}

fn exponential(initial: Duration, max: Duration, multiplier: f32) -> Strategy {
    let (initial, max) = (Some(span(initial)), Some(span(max)));
    Strategy::ExponentialBackoff(proto::ExponentialBackoff { initial, max, multiplier })
}

/// A consumer retries by making the message invisible, so no delay may exceed the limit on that.
fn span(duration: Duration) -> prost_types::Duration {
    duration.min(super::leases::MAX_INVISIBLE).try_into().unwrap_or_default()
}

fn check_client_properties(settings: &Settings) -> ProxyResult<()> {
    let properties = &settings.client_properties;
    let is_sound = |(name, value): (&String, &String)| {
        name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.chars().all(|each| each.is_ascii_alphanumeric() || "_.-".contains(each))
            && name.len() <= 64
            && value.chars().count() <= 256
    };
    let bytes: usize = properties.iter().map(|(name, value)| name.len() + value.len()).sum();
    if properties.len() <= 32 && bytes <= 4096 && properties.iter().all(is_sound) {
        return Ok(());
    }
    let problem = "expected up to 32 in 4 KiB, with names like `app.name` of up to 64 characters \
        and values of up to 256";
    Err(ProxyError::field(Code::InvalidClientProperties, "client_properties", problem))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    fn group(retry_policy: RetryPolicy) -> GroupConfig {
        GroupConfig { retry_policy, ..GroupConfig::new("g") }
    }

    #[test]
    fn node_gets_a_curve_through_the_first_and_last_step_of_a_list() {
        let group = group(RetryPolicy::Customized(vec![seconds(1), seconds(2), seconds(9)]));

        assert_eq!(
            consumer_backoff(&group, Language::NodeJs),
            exponential(seconds(1), seconds(9), 3.0)
        );
    }

    #[test]
    fn python_gets_the_steps_of_a_curve_and_java_the_curve() {
        let group =
            group(RetryPolicy::Exponential { initial: seconds(1), max: seconds(5), multiplier: 2 });
        let Strategy::CustomizedBackoff(steps) = consumer_backoff(&group, Language::Python) else {
            panic!("expected a list");
        };

        assert_eq!(steps.next[..5], [1, 2, 4, 5, 5].map(|count| span(seconds(count))));
        assert_eq!(
            consumer_backoff(&group, Language::Java),
            exponential(seconds(1), seconds(5), 2.0)
        );
    }
}
