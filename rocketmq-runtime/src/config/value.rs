//! The types that a setting can have.

use std::{
    net::{IpAddr, Ipv4Addr},
    path::PathBuf,
    time::Duration,
};

use crate::LogFilter;

/// A type that reads from, and prints as, the text of a setting.
pub trait Value: Sized {
    /// What the text must be, as the reference page and error messages say it.
    fn expected() -> String;

    /// The value that `text` stands for, if any.
    fn parse(text: &str) -> Option<Self>;

    /// Text that parses back to this value.
    fn print(&self) -> String;
}

/// Implements [`Value`](crate::config::Value) through `FromStr` and `Display`.
#[macro_export]
macro_rules! config_value {
    ($($type:ty: $expected:literal),+ $(,)?) => {$(
        impl $crate::config::Value for $type {
            fn expected() -> String {
                $expected.into()
            }

            fn parse(text: &str) -> Option<Self> {
                text.parse().ok()
            }

            fn print(&self) -> String {
                self.to_string()
            }
        }
    )+};
}

config_value! {
    String: "text",
    LogFilter: "a log filter such as `warn,rocketmq_store=debug`",
}

/// A whole number in any spelling of TOML's.
fn whole_number<T: TryFrom<i128>>(text: &str) -> Option<T> {
    let prefixed = [("0x", 16), ("0o", 8), ("0b", 2)]
        .into_iter()
        .find_map(|(prefix, radix)| Some((text.strip_prefix(prefix)?, radix)));
    let (digits, radix) = prefixed.unwrap_or((text, 10));
    i128::from_str_radix(&digits.replace('_', ""), radix).ok()?.try_into().ok()
}

macro_rules! whole_numbers {
    ($($type:ty: $expected:literal),+) => {$(
        impl Value for $type {
            fn expected() -> String {
                $expected.into()
            }

            fn parse(text: &str) -> Option<Self> {
                whole_number(text)
            }

            fn print(&self) -> String {
                self.to_string()
            }
        }
    )+};
}

whole_numbers!(u16: "a port, 0 to 65535", i64: "a whole number");

impl Value for bool {
    fn expected() -> String {
        "`true` or `false`".into()
    }

    fn parse(text: &str) -> Option<Self> {
        text.to_ascii_lowercase().parse().ok()
    }

    fn print(&self) -> String {
        self.to_string()
    }
}

impl Value for IpAddr {
    fn expected() -> String {
        "an IP address".into()
    }

    fn parse(text: &str) -> Option<Self> {
        if text == "localhost" { Some(Ipv4Addr::LOCALHOST.into()) } else { text.parse().ok() }
    }

    fn print(&self) -> String {
        self.to_string()
    }
}

impl Value for PathBuf {
    fn expected() -> String {
        "a path, without quotes or a comment".into()
    }

    fn parse(text: &str) -> Option<Self> {
        // In a properties file both would become part of the name, and the data would seem lost.
        let is_bare = !text.starts_with(['"', '\'']) && !text.contains(" #");
        (is_bare && !text.is_empty()).then(|| text.into())
    }

    fn print(&self) -> String {
        self.display().to_string()
    }
}

/// A setting that may be left empty.
impl<T: Value> Value for Option<T> {
    fn expected() -> String {
        T::expected()
    }

    fn parse(text: &str) -> Option<Self> {
        if text.is_empty() { Some(None) } else { T::parse(text).map(Some) }
    }

    fn print(&self) -> String {
        self.as_ref().map(T::print).unwrap_or_default()
    }
}

/// A whole number from `MIN` to `MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bounded<const MIN: u64, const MAX: u64>(u64);

impl<const MIN: u64, const MAX: u64> Bounded<MIN, MAX> {
    /// `number`, if it is in range.
    pub fn new(number: u64) -> Option<Self> {
        (MIN..=MAX).contains(&number).then_some(Self(number))
    }

    /// The number.
    pub const fn get(self) -> u64 {
        self.0
    }

    /// The number, taken as milliseconds.
    pub const fn millis(self) -> Duration {
        Duration::from_millis(self.0)
    }

    /// The number, taken as seconds.
    pub const fn seconds(self) -> Duration {
        Duration::from_secs(self.0)
    }
}

impl<const MIN: u64, const MAX: u64> Value for Bounded<MIN, MAX> {
    fn expected() -> String {
        format!("{MIN} to {MAX}")
    }

    fn parse(text: &str) -> Option<Self> {
        Self::new(whole_number(text)?)
    }

    fn print(&self) -> String {
        self.0.to_string()
    }
}
