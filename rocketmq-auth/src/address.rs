//! Sets of IP addresses, in every spelling that RocketMQ's ACLs have had.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::{ParseError, serde_as_text};

/// Address patterns, separated by `;` or `,`. The empty list holds no address.
///
/// ```
/// let list: rocketmq_auth::AddressList =
///     "10.0.0.7; 10.1.*.*; 10.2.0.1-100; 10.3.0.{1,2}; 10.4.0.1-10.4.3.9; fd00::/8".parse()?;
/// assert!(list.contains([10, 2, 0, 100].into()));
/// assert!(!list.contains([10, 2, 0, 101].into()));
/// # Ok::<(), rocketmq_auth::ParseError>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct AddressList {
    text: String,
    patterns: Vec<Pattern>,
}

#[derive(Clone, PartialEq, Eq)]
enum Pattern {
    Any,
    Range(RangeInclusive<IpAddr>),
    /// What each octet of an IPv4 address may be.
    Octets(Vec<Numbers>),
    /// The first seven groups of an IPv6 address, and what the last may be.
    LastGroup([u16; 7], Numbers),
}

type Numbers = Vec<RangeInclusive<u16>>;

impl AddressList {
    /// Whether it holds no address.
    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    /// Whether any pattern matches `address`.
    pub fn contains(&self, address: IpAddr) -> bool {
        let has =
            |numbers: &Numbers, number: u16| numbers.iter().any(|each| each.contains(&number));
        self.patterns.iter().any(|pattern| match (pattern, address.to_canonical()) {
            (Pattern::Any, _) => true,
            (Pattern::Range(range), address) => range.contains(&address),
            (Pattern::Octets(octets), IpAddr::V4(address)) => octets
                .iter()
                .zip(address.octets())
                .all(|(numbers, octet)| has(numbers, octet.into())),
            (Pattern::LastGroup(first, last), IpAddr::V6(address)) => {
                address.segments().starts_with(first) && has(last, address.segments()[7])
            }
            _ => false,
        })
    }
}

impl FromStr for AddressList {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mut in_braces = false;
        let is_separator = |character| {
            in_braces = character == '{' || (in_braces && character != '}');
            character == ';' || (character == ',' && !in_braces)
        };
        let expected = "an IP address, a range, a CIDR block or a pattern such as `10.1.*.*`";
        let patterns = (text.split(is_separator).map(str::trim).filter(|each| !each.is_empty()))
            .map(|each| pattern(each).ok_or_else(|| ParseError::new(expected, each)));
        Ok(Self { patterns: patterns.collect::<Result<_, _>>()?, text: text.trim().into() })
    }
}

fn pattern(text: &str) -> Option<Pattern> {
    let address = |text: &str| text.trim().parse::<IpAddr>().ok().map(|ip| ip.to_canonical());
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    if text == "*" {
        Some(Pattern::Any)
    } else if let Some((network, bits)) = text.split_once('/') {
        block(address(network)?, bits.parse().ok()?).map(Pattern::Range)
    } else if let (Some(first), Some(last)) = (address(first), address(last)) {
        (first <= last && first.is_ipv4() == last.is_ipv4()).then_some(Pattern::Range(first..=last))
    } else if let Some((groups, last)) = text.rsplit_once(':') {
        let first = *format!("{groups}:0").parse::<Ipv6Addr>().ok()?.segments().first_chunk()?;
        Some(Pattern::LastGroup(first, numbers(last, 16, u16::MAX)?))
    } else {
        let octets: Vec<_> =
            text.split('.').map(|each| numbers(each, 10, 255)).collect::<Option<_>>()?;
        (octets.len() == 4 || octets.len() < 4 && text.ends_with(".*"))
            .then_some(Pattern::Octets(octets))
    }
}

fn block(network: IpAddr, bits: u32) -> Option<RangeInclusive<IpAddr>> {
    match network {
        IpAddr::V4(network) if bits <= 32 => {
            let hosts = std::net::Ipv4Addr::from(u32::MAX.unbounded_shr(bits));
            Some((network & !hosts).into()..=(network | hosts).into())
        }
        IpAddr::V6(network) if bits <= 128 => {
            let hosts = Ipv6Addr::from(u128::MAX.unbounded_shr(bits));
            Some((network & !hosts).into()..=(network | hosts).into())
        }
        _ => None,
    }
}

/// Reads `7`, `*`, `1-100` or `{1,2}`.
fn numbers(text: &str, radix: u32, max: u16) -> Option<Numbers> {
    let number = |text: &str| u16::from_str_radix(text.trim(), radix).ok().filter(|&n| n <= max);
    let range = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let range = if text == "*" { 0..=max } else { number(first)?..=number(last)? };
        Some(range).filter(|range| !range.is_empty())
    };
    let set = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
    set.unwrap_or(text).split(',').map(range).collect()
}

impl fmt::Display for AddressList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Debug for AddressList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

serde_as_text!(AddressList);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_holds_its_last_address_and_not_the_next() {
        for (list, inside, outside) in [
            ("10.0.0.1", "::ffff:10.0.0.1", "10.0.0.10"),
            ("10.1.*.*", "10.1.255.255", "10.2.0.0"),
            ("10.1.*", "10.1.255.255", "10.10.0.0"),
            ("10.0.0.1-100", "10.0.0.100", "10.0.0.101"),
            ("10.0.1-5.*", "10.0.5.255", "10.0.6.0"),
            ("10.0.0.{1, 20},10.0.0.9", "10.0.0.20", "10.0.0.2"),
            ("10.0.0.1 ; 10.0.0.9 ;", "10.0.0.9", "10.0.0.2"),
            ("10.0.0.200-10.0.1.3", "10.0.1.3", "10.0.1.4"),
            ("10.0.0.77/25", "10.0.0.127", "10.0.0.128"),
            ("10.0.0.1/32", "10.0.0.1", "10.0.0.2"),
            ("0.0.0.0/0", "255.255.255.255", "::1"),
            ("fd00::/8", "fdff::1", "fe00::"),
            ("fd00::1-ff", "fd00::ff", "fd00::100"),
            ("fd00::5:*", "fd00::5:ffff", "fd00::6:0"),
        ] {
            let list: AddressList = list.parse().unwrap();
            assert!(list.contains(inside.parse().unwrap()), "{list}");
            assert!(!list.contains(outside.parse().unwrap()), "{list}");
        }
    }

    #[test]
    fn a_pattern_that_would_match_nothing_is_refused() {
        for text in [
            "localhost",
            "10.0.0",
            "10.0.0.256",
            "10.0.0.9-1",
            "10.0.0.0/33",
            "10.0.0.{1",
            "1.2.3.4-::1",
        ] {
            assert!(text.parse::<AddressList>().is_err(), "{text}");
        }
    }
}
