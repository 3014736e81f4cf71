//! What an SQL92 expression means for one message.
//!
//! Logic has three values: a missing property is null, which makes most comparisons unknown, and
//! only a condition that is true selects the message. Properties are text, read as a number or a
//! boolean when they meet one. Text that is no number fails the whole filter, as it does in Java.

use std::cmp::Ordering;

use super::contains;
use crate::Properties;

/// Which orderings of its two sides make a comparison true.
pub(super) type Comparison = fn(Ordering) -> bool;

pub(super) enum Expr {
    /// The literal `NULL`.
    Null,
    /// Null for every message, but not a literal, so the grammar lets it be compared.
    Unknown,
    Bool(bool),
    Number(Number),
    Text(Box<str>),
    Property(Box<str>),
    Not(Box<Expr>),
    All(Vec<Expr>),
    Any(Vec<Expr>),
    IsNull(Box<Expr>),
    Equal(Box<[Expr; 2]>),
    Order(Comparison, Box<[Expr; 2]>),
    /// The value, then its lower and upper bounds.
    Between(Box<[Expr; 3]>),
    In {
        name: Box<str>,
        sorted: Vec<Box<str>>,
    },
    /// Carries its own negation: both forms are false for null and for an empty needle.
    Search {
        value: Box<Expr>,
        search: Search,
        needle: Box<str>,
        negated: bool,
    },
}

#[derive(Clone, Copy)]
pub(super) enum Search {
    Anywhere,
    AtStart,
    AtEnd,
}

#[derive(Clone, Copy)]
pub(super) enum Number {
    Integer(i64),
    Decimal(f64),
}

#[derive(Clone, Copy)]
enum Value<'a> {
    Null,
    Bool(bool),
    Number(Number),
    Text(&'a str),
}

/// The message has a value that the comparison cannot use.
struct Incomparable;

/// True, false, or `None` for unknown.
type Truth = Result<Option<bool>, Incomparable>;

impl Expr {
    pub(super) fn negated_if(self, negated: bool) -> Self {
        if negated { Self::Not(self.into()) } else { self }
    }

    pub(super) fn holds(&self, properties: Properties<'_>) -> bool {
        matches!(self.truth(properties), Ok(Some(true)))
    }

    fn truth(&self, properties: Properties<'_>) -> Truth {
        Ok(match self.value(properties)? {
            Value::Null => None,
            value => Some(matches!(value, Value::Bool(true))),
        })
    }

    fn value<'a>(&'a self, properties: Properties<'a>) -> Result<Value<'a>, Incomparable> {
        let of = |expr: &'a Self| expr.value(properties);
        let truth = match self {
            Self::Null | Self::Unknown => None,
            Self::Bool(value) => Some(*value),
            Self::Number(number) => return Ok(Value::Number(*number)),
            Self::Text(text) => return Ok(Value::Text(text)),
            Self::Property(name) => {
                return Ok(properties.get(name).map_or(Value::Null, Value::Text));
            }
            Self::Not(inner) => inner.truth(properties)?.map(|truth| !truth),
            Self::All(terms) => settle(false, terms.iter().map(|term| term.truth(properties)))?,
            Self::Any(terms) => settle(true, terms.iter().map(|term| term.truth(properties)))?,
            Self::IsNull(inner) => Some(matches!(of(inner)?, Value::Null)),
            Self::Equal(sides) => equal(of(&sides[0])?, of(&sides[1])?)?,
            Self::Order(wanted, sides) => order(of(&sides[0])?, *wanted, of(&sides[1])?)?,
            Self::Between(parts) => {
                let value = of(&parts[0])?;
                let bounds: [(Comparison, _); 2] =
                    [(Ordering::is_ge, &parts[1]), (Ordering::is_le, &parts[2])];
                let within = |(wanted, bound)| order(value, wanted, of(bound)?);
                settle(false, bounds.into_iter().map(within))?
            }
            Self::In { name, sorted } => properties.get(name).map(|text| contains(sorted, text)),
            Self::Search { value, search, needle, negated } => Some(match of(value)? {
                Value::Text(text) if !needle.is_empty() => search.finds(needle, text) != *negated,
                _ => false,
            }),
        };
        Ok(truth.map_or(Value::Null, Value::Bool))
    }
}

/// `OR` when `decisive` is true and `AND` when it is false, stopping at the first decisive term.
fn settle(decisive: bool, terms: impl Iterator<Item = Truth>) -> Truth {
    let mut outcome = Some(!decisive);
    for term in terms {
        match term? {
            Some(truth) if truth == decisive => return Ok(Some(decisive)),
            Some(_) => {}
            None => outcome = None,
        }
    }
    Ok(outcome)
}

/// Java's rule is lopsided: null on the left is unknown, null on the right is unequal, and two
/// nulls are equal.
fn equal(left: Value<'_>, right: Value<'_>) -> Truth {
    use Value::*;
    Ok(Some(match (left, right) {
        (Null, Null) => true,
        (Null, _) => return Ok(None),
        (_, Null) | (Bool(_), Number(_)) | (Number(_), Bool(_)) => false,
        (Text(left), Text(right)) => left == right,
        (Bool(left), Bool(right)) => left == right,
        (Text(text), Bool(wanted)) => text.eq_ignore_ascii_case("true") == wanted,
        (Bool(_), Text(_)) => return Err(Incomparable),
        (Number(_), Number(_) | Text(_)) | (Text(_), Number(_)) => {
            return order(left, Ordering::is_eq, right);
        }
    }))
}

fn order(left: Value<'_>, wanted: Comparison, right: Value<'_>) -> Truth {
    if matches!(left, Value::Null) || matches!(right, Value::Null) {
        return Ok(None);
    }
    let ordering = left.number()?.compare(right.number()?).ok_or(Incomparable)?;
    Ok(Some(wanted(ordering)))
}

impl Value<'_> {
    fn number(self) -> Result<Number, Incomparable> {
        match self {
            Self::Number(number) => Ok(number),
            Self::Text(text) => match text.parse() {
                Ok(integer) => Ok(Number::Integer(integer)),
                Err(_) => {
                    let decimal = text.trim_ascii().parse().ok().filter(|x: &f64| x.is_finite());
                    decimal.map(Number::Decimal).ok_or(Incomparable)
                }
            },
            Self::Null | Self::Bool(_) => Err(Incomparable),
        }
    }
}

impl Number {
    pub(super) fn negated(self) -> Self {
        match self {
            Self::Integer(value) => Self::Integer(value.wrapping_neg()),
            Self::Decimal(value) => Self::Decimal(-value),
        }
    }

    pub(super) fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Integer(left), Self::Integer(right)) => Some(left.cmp(&right)),
            _ => self.to_f64().partial_cmp(&other.to_f64()),
        }
    }

    fn to_f64(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Decimal(value) => value,
        }
    }
}

impl Search {
    fn finds(self, needle: &str, text: &str) -> bool {
        match self {
            Self::Anywhere => text.contains(needle),
            Self::AtStart => text.starts_with(needle),
            Self::AtEnd => text.ends_with(needle),
        }
    }
}
