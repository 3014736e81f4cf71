//! Which messages a consumer wants: a list of tags, or an SQL92 condition on properties.
//!
//! Parse a [`Filter`] once for each subscription. While scanning a queue index, skip the entries
//! that [`Filter::may_match`] rules out, then ask [`Filter::matches`] about the rest.
//!
//! ```
//! use rocketmq_common::Properties;
//! use rocketmq_common::filter::Filter;
//!
//! let filter = Filter::sql("region IN ('eu', 'us') AND amount > 100")?;
//! assert!(filter.matches(Properties::new("region\u{1}eu\u{2}amount\u{1}250")));
//! assert!(!filter.matches(Properties::new("region\u{1}eu")));
//! # Ok::<(), rocketmq_common::filter::FilterError>(())
//! ```

mod eval;
mod lexer;
mod parser;
#[cfg(test)]
mod tests;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::{Properties, property};
use eval::Expr;

/// The longest expression accepted, in bytes.
pub const MAX_EXPRESSION_LEN: usize = 256 * 1024;

/// How deeply an SQL92 expression may nest. A chain of `AND` or of `OR` counts as one level.
pub const MAX_DEPTH: usize = 100;

const TAG: &str = "TAG";
const SQL92: &str = "SQL92";

/// The digest of a tag that queue indexes hold. It is stored on disk, so it must never change.
pub fn tag_hash(tag: &str) -> u32 {
    crc32fast::hash(tag.as_bytes())
}

/// A parsed subscription expression. Clones are cheap, and the default matches every message.
///
/// Two filters are equal when their kind and text are.
#[derive(Clone, Default)]
pub struct Filter(Option<Arc<Parsed>>);

struct Parsed {
    expression: Box<str>,
    test: Test,
}

enum Test {
    /// Both lists are sorted.
    Tags {
        tags: Vec<Box<str>>,
        hashes: Vec<u32>,
    },
    Sql(Expr),
}

/// Why an expression was refused. Trying again cannot help.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum FilterError {
    /// The expression type is neither `TAG` nor `SQL92`.
    #[error("unknown filter type {0:?}: use TAG or SQL92")]
    UnknownKind(String),
    /// The expression is longer than [`MAX_EXPRESSION_LEN`].
    #[error("the filter is {0} bytes long, and the limit is {MAX_EXPRESSION_LEN}")]
    TooLong(usize),
    /// A tag expression holds separators and nothing else.
    #[error("the tag filter names no tag: write `a || b`, or `*` for every message")]
    NoTags,
    /// An SQL92 expression breaks the grammar.
    #[error("invalid SQL92 filter at character {position}: {problem}")]
    Syntax {
        /// Where the fault is, counting characters from 1.
        position: usize,
        /// What is wrong there.
        problem: String,
    },
}

impl FilterError {
    fn syntax(source: &str, byte: usize, problem: impl Into<String>) -> Self {
        Self::Syntax { position: source[..byte].chars().count() + 1, problem: problem.into() }
    }
}

impl Filter {
    /// Parses an expression of the type that a client names: `TAG` (also when empty) or `SQL92`.
    pub fn parse(kind: &str, expression: &str) -> Result<Self, FilterError> {
        match kind {
            "" | TAG => Self::tags(expression),
            SQL92 => Self::sql(expression),
            other => Err(FilterError::UnknownKind(excerpt(other).to_owned())),
        }
    }

    /// Parses tags separated by `||`. An empty expression, or `*`, matches every message.
    pub fn tags(expression: &str) -> Result<Self, FilterError> {
        check_len(expression)?;
        if matches!(expression.trim_ascii(), "" | "*") {
            return Ok(Self::default());
        }
        let names = expression.split("||").map(str::trim_ascii).filter(|tag| !tag.is_empty());
        let mut tags: Vec<Box<str>> = names.map(Box::from).collect();
        if tags.is_empty() {
            return Err(FilterError::NoTags);
        }
        tags.sort_unstable();
        let mut hashes: Vec<u32> = tags.iter().map(|tag| tag_hash(tag)).collect();
        hashes.sort_unstable();
        Ok(Self::new(expression, Test::Tags { tags, hashes }))
    }

    /// Parses an SQL92 condition on the properties of a message.
    pub fn sql(expression: &str) -> Result<Self, FilterError> {
        check_len(expression)?;
        Ok(Self::new(expression, Test::Sql(parser::parse(expression)?)))
    }

    fn new(expression: &str, test: Test) -> Self {
        Self(Some(Arc::new(Parsed { expression: expression.into(), test })))
    }

    fn test(&self) -> Option<&Test> {
        self.0.as_deref().map(|parsed| &parsed.test)
    }

    /// Whether every message matches, so that none needs looking at.
    pub fn is_all(&self) -> bool {
        self.0.is_none()
    }

    /// Whether this is an SQL92 condition.
    pub fn is_sql(&self) -> bool {
        matches!(self.test(), Some(Test::Sql(_)))
    }

    /// The expression type as the protocol spells it: `TAG` or `SQL92`.
    pub fn kind(&self) -> &'static str {
        if self.is_sql() { SQL92 } else { TAG }
    }

    /// The text that was parsed, or `*` for the filter that matches everything.
    pub fn expression(&self) -> &str {
        self.0.as_deref().map_or("*", |parsed| &parsed.expression)
    }

    /// The tags of a tag filter, in order.
    pub fn listed_tags(&self) -> impl Iterator<Item = &str> {
        let tags = match self.test() {
            Some(Test::Tags { tags, .. }) => tags.as_slice(),
            Some(Test::Sql(_)) | None => &[],
        };
        tags.iter().map(|tag| &**tag)
    }

    /// False if no message whose tag has this [`tag_hash`] can match.
    pub fn may_match(&self, tag_hash: u32) -> bool {
        match self.test() {
            Some(Test::Tags { hashes, .. }) => hashes.binary_search(&tag_hash).is_ok(),
            Some(Test::Sql(_)) | None => true,
        }
    }

    /// Whether a message with these properties is wanted.
    pub fn matches(&self, properties: Properties<'_>) -> bool {
        match self.test() {
            None => true,
            Some(Test::Tags { tags, .. }) => {
                properties.get(property::TAGS).is_some_and(|tag| contains(tags, tag))
            }
            Some(Test::Sql(condition)) => condition.holds(properties),
        }
    }
}

impl PartialEq for Filter {
    fn eq(&self, other: &Self) -> bool {
        self.kind() == other.kind() && self.expression() == other.expression()
    }
}

impl Eq for Filter {}

impl Hash for Filter {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.kind(), self.expression()).hash(state);
    }
}

impl fmt::Debug for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.kind(), self.expression())
    }
}

fn check_len(expression: &str) -> Result<(), FilterError> {
    match expression.len() {
        0..=MAX_EXPRESSION_LEN => Ok(()),
        len => Err(FilterError::TooLong(len)),
    }
}

fn contains(sorted: &[Box<str>], wanted: &str) -> bool {
    sorted.binary_search_by(|text| (**text).cmp(wanted)).is_ok()
}

/// As much of a client's text as an error should quote.
fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(40)]
}
