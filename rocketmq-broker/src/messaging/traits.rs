//! What a message's properties ask of the broker, read in one pass.

use std::time::Duration;

use rocketmq_common::{Properties, Timestamp, name, property};

use crate::Settings;
use crate::error::{Error, Result};

/// Properties that describe one delivery. A consumer that sends a message on copies them, and the
/// next consumer's client would take them for its own.
pub(super) const OF_A_DELIVERY: &[&str] =
    &[property::POP_RECEIPT, property::LITE_QUEUE, property::LITE_OFFSET];

const MAX_ID_BYTES: usize = 256;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Traits<'a> {
    pub tag: Option<&'a str>,
    pub keys: Option<&'a str>,
    pub unique_id: Option<&'a str>,
    pub cluster: Option<&'a str>,
    pub message_group: Option<&'a str>,
    pub lite_topic: Option<&'a str>,
    pub transactional: bool,
    pub was_delivered: bool,
    priority: Option<&'a str>,
    level: Option<&'a str>,
    /// In seconds, in milliseconds, and as a time: the first that is given counts.
    timer: [Option<&'a str>; 3],
}

/// When a message is to be published.
#[derive(Clone, Copy, Debug)]
pub(super) struct Delay {
    pub due: Timestamp,
    /// As in Java, a delay level gives no recall handle.
    pub recallable: bool,
}

impl<'a> Traits<'a> {
    pub fn of(properties: Properties<'a>) -> Self {
        let mut traits = Self::default();
        for (name, value) in properties.iter() {
            let field = match name {
                property::TAGS => &mut traits.tag,
                property::KEYS => &mut traits.keys,
                property::UNIQUE_ID => &mut traits.unique_id,
                property::CLUSTER => &mut traits.cluster,
                property::MESSAGE_GROUP | property::MESSAGE_GROUP_GO => &mut traits.message_group,
                property::LITE_TOPIC => &mut traits.lite_topic,
                property::PRIORITY => &mut traits.priority,
                property::DELAY_LEVEL => &mut traits.level,
                property::DELAY_SECONDS => &mut traits.timer[0],
                property::DELAY_MILLIS => &mut traits.timer[1],
                property::DELIVER_AT => &mut traits.timer[2],
                property::TRANSACTIONAL => {
                    traits.transactional = value.eq_ignore_ascii_case("true");
                    continue;
                }
                _ => {
                    traits.was_delivered |= OF_A_DELIVERY.contains(&name);
                    continue;
                }
            };
            *field = Some(value);
        }
        traits
    }

    /// Refuses what could not be stored, now or as a later copy.
    pub fn check(&self, properties: Properties) -> Result<()> {
        let sizes = [
            ("property list", properties.as_str().len(), Properties::MAX_SENT_BYTES),
            ("unique id", self.unique_id.map_or(0, str::len), MAX_ID_BYTES),
        ];
        if let Some((part, size, limit)) = sizes.into_iter().find(|(_, size, limit)| size > limit) {
            return Err(Error::TooLarge { part, size, limit });
        }
        Ok(self.lite_topic.map_or(Ok(()), name::check_lite_topic)?)
    }

    /// The priority. As in Java, a message group overrules it.
    pub fn priority(&self) -> Result<Option<u32>> {
        let parse = |text: &str| {
            let bad = |_| Error::IllegalMessage(format!("the priority {text:?} is not 0 or more"));
            text.parse().map_err(bad)
        };
        self.priority.filter(|_| self.message_group.is_none()).map(parse).transpose()
    }

    /// The delay, unless there is none or its time has come.
    pub fn delay(&self, now: Timestamp, settings: &Settings) -> Result<Option<Delay>> {
        let number = |text: &str| {
            let bad = |_| Error::BadDelay(format!("the delay {text:?} is not a whole number"));
            text.trim().parse::<i64>().map(|number| number.max(0) as u64).map_err(bad)
        };
        let level = self.level.map(number).transpose()?.unwrap_or(0);
        let due = match self.timer {
            _ if level > 0 => now + settings.level_delay(level as usize),
            [Some(seconds), ..] => now + Duration::from_secs(number(seconds)?),
            [_, Some(millis), _] => now + Duration::from_millis(number(millis)?),
            [.., Some(time)] => Timestamp(number(time)?),
            [None, None, None] => return Ok(None),
        };
        if level == 0 && due > now + settings.max_delay {
            let (asked, limit) = (due.since(now).as_secs(), settings.max_delay.as_secs());
            return Err(Error::BadDelay(format!(
                "the delay is {asked} s, and the limit is {limit} s"
            )));
        }
        Ok((due > now).then_some(Delay { due, recallable: level == 0 }))
    }
}
