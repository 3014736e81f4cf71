//! What a provider has published for its consumers, read once so that no call parses it.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use foldhash::HashMap;

use crate::config::LoadBalance;

const DEFAULT_WEIGHT: u32 = 100;
const DEFAULT_WARMUP: Duration = Duration::from_secs(600);
const MOST_RETRIES: u32 = 100;

#[derive(Debug)]
pub(super) struct Published {
    pub tag: Option<String>,
    pub token: Option<String>,
    started: Option<SystemTime>,
    warmup: Duration,
    of_service: Advice,
    /// Only the methods that differ.
    of_methods: HashMap<String, Advice>,
}

/// The settings that a provider may give for its service, and again for each method.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Advice {
    weight: Option<u32>,
    pub timeout: Option<Duration>,
    pub retries: Option<u32>,
    pub load_balance: Option<LoadBalance>,
}

impl Advice {
    /// Takes a parameter in, and says whether it was one of these, with a usable value.
    fn take(&mut self, name: &str, value: &str) -> bool {
        match (name, count(value)) {
            ("weight", Some(weight)) => self.weight = Some(weight),
            ("timeout", Some(millis @ 1..)) => {
                self.timeout = Some(Duration::from_millis(millis.into()));
            }
            ("retries", Some(retries)) => self.retries = Some(retries.min(MOST_RETRIES)),
            ("loadbalance", _) => self.load_balance = LoadBalance::named(value),
            _ => return false,
        }
        true
    }
}

/// A Java `int`, of which a negative one counts as 0.
fn count(text: &str) -> Option<u32> {
    text.parse().ok().map(|number: i32| number.max(0).unsigned_abs())
}

impl Published {
    pub fn new(parameters: &BTreeMap<String, String>) -> Self {
        let mut of_service = Advice::default();
        for (name, value) in parameters {
            of_service.take(name, value);
        }
        let mut of_methods = HashMap::default();
        for (key, value) in parameters {
            let Some((method, name)) = key.split_once('.') else { continue };
            let mut advice = *of_methods.get(method).unwrap_or(&of_service);
            if advice.take(name, value) {
                of_methods.insert(method.to_owned(), advice);
            }
        }
        let text = |name| parameters.get(name).filter(|value| !value.is_empty());
        let started = text("timestamp").and_then(|millis| millis.parse().ok());
        let warmup = text("warmup").and_then(|millis| count(millis));
        Self {
            tag: text("dubbo.tag").cloned(),
            token: text("token").cloned(),
            started: started.and_then(|at| UNIX_EPOCH.checked_add(Duration::from_millis(at))),
            warmup: warmup.map_or(DEFAULT_WARMUP, |millis| Duration::from_millis(millis.into())),
            of_service,
            of_methods,
        }
    }

    pub fn advice(&self, method: &str) -> &Advice {
        self.of_methods.get(method).unwrap_or(&self.of_service)
    }

    /// Its share of the calls, which grows evenly from 1 while it warms up.
    pub fn weight(&self, method: &str, now: SystemTime) -> u64 {
        let weight = self.advice(method).weight.unwrap_or(DEFAULT_WEIGHT);
        match self.started.map(|started| now.duration_since(started).unwrap_or_default()) {
            Some(uptime) if weight > 0 && uptime < self.warmup => {
                ((f64::from(weight) * uptime.div_duration_f64(self.warmup)) as u64).max(1)
            }
            _ => weight.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn published(parameters: &[(&str, &str)]) -> Published {
        Published::new(&parameters.iter().map(|&(key, value)| (key.into(), value.into())).collect())
    }

    #[test]
    fn a_weight_grows_from_one_over_the_warm_up() {
        let provider = published(&[("timestamp", "1000000"), ("weight", "200")]);
        let at = |second| provider.weight("find", UNIX_EPOCH + Duration::from_secs(second));

        assert_eq!([0, 1000, 1150, 1599, 1600, 9000].map(at), [1, 1, 50, 199, 200, 200]);
    }

    #[test]
    fn a_method_overrides_its_service_and_nonsense_is_passed_over() {
        let provider = published(&[
            ("timeout", "300"),
            ("retries", "7000"),
            ("weight", "heavy"),
            ("find.weight", "-5"),
            ("find.timeout", "0"),
        ]);
        let advice = provider.advice("find");

        assert_eq!((advice.timeout, advice.retries), (Some(Duration::from_millis(300)), Some(100)));
        assert_eq!(["find", "save"].map(|method| provider.weight(method, UNIX_EPOCH)), [0, 100]);
    }
}
