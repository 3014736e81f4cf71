//! Settings, in code or from Java-style properties.
//!
//! A key that is unknown, or that would have no effect, is an error.

mod consumer;
mod properties;
mod provider;
mod registration;
mod registry;

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

pub use consumer::{Cluster, ConsumerConfig, LoadBalance, Plane};
pub use properties::Properties;
pub use provider::{ExecutorConfig, ProviderConfig, ThreadPool};
pub use registration::{RegisterMode, RegistrationConfig, Token};
#[cfg(feature = "registry")]
pub(crate) use registration::{check_name, check_token};
pub use registry::{Credentials, RegistryConfig, RegistryKind};

/// A setting that cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// A value is malformed or out of range.
    #[error("{key}={value}: {reason}")]
    Invalid {
        /// The property.
        key: String,
        /// Its value.
        value: String,
        /// What is wrong, or what is expected.
        reason: String,
    },
    /// A property or environment variable under one of our prefixes means nothing here.
    #[error("{0} is not a known setting")]
    Unknown(String),
    /// A properties file could not be read.
    #[error("cannot read {}: {source}", path.display())]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// Why.
        source: std::io::Error,
    },
}

pub(crate) fn invalid(key: impl Display, value: impl Display, reason: impl Display) -> ConfigError {
    ConfigError::Invalid {
        key: key.to_string(),
        value: value.to_string(),
        reason: reason.to_string(),
    }
}

/// The longest time that Java's settings can hold, in milliseconds.
const MAX_MILLIS: usize = i32::MAX as usize;

fn millis(duration: Duration) -> usize {
    duration.as_millis().try_into().unwrap_or(usize::MAX)
}

fn check_ranges<const N: usize>(
    prefix: &str,
    settings: [(&str, usize, RangeInclusive<usize>); N],
) -> Result<(), ConfigError> {
    match settings.into_iter().find(|(_, value, range)| !range.contains(value)) {
        None => Ok(()),
        Some((name, value, range)) => Err(invalid(
            format!("{prefix}{name}"),
            value,
            format!("expected {} to {}", range.start(), range.end()),
        )),
    }
}

/// Reads the keys under one prefix, and remembers them so that the rest can be refused.
struct Section<'a> {
    properties: &'a Properties,
    prefix: &'static str,
    known: Vec<String>,
}

impl<'a> Section<'a> {
    fn new(properties: &'a Properties, prefix: &'static str) -> Self {
        Self { properties, prefix, known: Vec::new() }
    }

    fn get<T, E: Display>(
        &mut self,
        name: &str,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>, ConfigError> {
        let key = format!("{}{name}", self.prefix);
        let value = self.properties.parse_with(&key, parse);
        self.known.push(key);
        value
    }

    fn number<T: FromStr>(&mut self, name: &str) -> Result<Option<T>, ConfigError> {
        self.get(name, |text| {
            text.replace('_', "")
                .parse()
                .map_err(|_| "expected a whole number in range, with no unit")
        })
    }

    fn millis(&mut self, name: &str) -> Result<Option<Duration>, ConfigError> {
        Ok(self.number(name)?.map(Duration::from_millis))
    }

    fn choice<T: Copy>(
        &mut self,
        name: &str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>, ConfigError> {
        self.get(name, |text| choose(text, choices))
    }

    fn flag(&mut self, name: &str) -> Result<Option<bool>, ConfigError> {
        self.choice(name, FLAG)
    }

    fn refuse(&mut self, name: &str, reason: &str) -> Result<(), ConfigError> {
        self.get(name, |_| Err::<(), _>(reason)).map(drop)
    }

    /// Refuses the keys that would do nothing without the one called `missing`.
    fn refuse_without(&mut self, missing: &str, names: &[&str]) -> Result<(), ConfigError> {
        let reason = format!("this has no effect without `{}{missing}`", self.prefix);
        names.iter().try_for_each(|name| match self.get(name, str::parse::<String>)? {
            // One of them may be a secret.
            Some(_) => Err(invalid(format!("{}{name}", self.prefix), "...", &reason)),
            None => Ok(()),
        })
    }

    /// Refuses what was not read: properties under the prefix, and variables for `variable_prefix`.
    fn finish(self, variable_prefix: &str) -> Result<(), ConfigError> {
        let stray = self.properties.stray(self.prefix, variable_prefix, &self.known);
        stray.map_or(Ok(()), |key| Err(ConfigError::Unknown(key.into())))
    }
}

const FLAG: &[(&str, bool)] = &[("true", true), ("false", false)];

fn choose<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    found.map(|(_, choice)| *choice).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        format!("expected {}", names.join(" or "))
    })
}
