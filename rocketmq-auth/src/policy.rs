//! Policies, as administration requests describe them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize};

use crate::{AddressList, ParseError, named, serde_as_text};

named! {
    /// Something that can be done to a resource.
    Action {
        /// Each of the others.
        All = "All",
        /// Send messages.
        Pub = "Pub",
        /// Consume messages.
        Sub = "Sub",
        /// Create it, or replace its settings.
        Create = "Create",
        /// Change it: move offsets, say.
        Update = "Update",
        /// Delete it.
        Delete = "Delete",
        /// Read its settings, statistics and messages.
        Get = "Get",
        /// List all of its kind.
        List = "List",
    }

    /// What an entry says.
    Decision {
        /// Yes.
        Allow = "Allow",
        /// No. This wins a tie.
        Deny = "Deny",
    }

    /// Each user has one policy of each type.
    #[derive(Default)]
    PolicyType {
        /// Asked first.
        #[default]
        Custom = "Custom",
        /// Asked if no custom entry applies.
        Default = "Default",
    }

    /// What rights are about.
    ResourceKind {
        /// Servers, their settings and their users.
        Cluster = "Cluster",
        /// Apache's brokers store these, but no request is about one.
        Namespace = "Namespace",
        /// A topic, with its lite topics.
        Topic = "Topic",
        /// A consumer group, with its retry topic.
        Group = "Group",
    }
}

/// What an entry is about: `Topic:orders`, `Topic:orders-*`, `Topic:*` or `*`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Resource {
    pub(crate) kind: Option<ResourceKind>,
    pub(crate) is_prefix: bool,
    pub(crate) name: String,
}

impl FromStr for Resource {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let malformed =
            || ParseError::new("a resource such as `Topic:orders`, `Group:shop-*` or `*`", text);
        let (kind, pattern) = match text.trim() {
            "*" => (None, "*"),
            text => {
                let (kind, pattern) = text.split_once(':').ok_or_else(malformed)?;
                (Some(kind.parse().map_err(|_| malformed())?), pattern.trim())
            }
        };
        let name = pattern.strip_suffix('*').unwrap_or(pattern);
        if pattern.is_empty() || name.contains('*') || name.len() > 255 {
            return Err(malformed());
        }
        Ok(Self { kind, is_prefix: name != pattern, name: name.into() })
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind.iter().try_for_each(|kind| write!(f, "{kind}:"))?;
        write!(f, "{}{}", self.name, if self.is_prefix { "*" } else { "" })
    }
}

serde_as_text!(Resource);

/// Allows or denies some actions on a resource.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// What it is about.
    pub resource: Resource,
    /// Which actions.
    pub actions: Vec<Action>,
    /// From which addresses. With none it applies to all.
    #[serde(default, deserialize_with = "or_default")]
    pub source_ips: Vec<AddressList>,
    /// What it says.
    pub decision: Decision,
}

impl Entry {
    /// Allows `actions` on `resource`, from anywhere.
    pub fn allow(resource: &str, actions: &[Action]) -> Result<Self, ParseError> {
        let (resource, actions) = (resource.parse()?, actions.into());
        Ok(Self { resource, actions, source_ips: Vec::new(), decision: Decision::Allow })
    }

    /// Denies them.
    pub fn deny(resource: &str, actions: &[Action]) -> Result<Self, ParseError> {
        Ok(Self { decision: Decision::Deny, ..Self::allow(resource, actions)? })
    }
}

/// Entries, of which the most specific one that applies decides.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Policy {
    /// When it is asked.
    #[serde(deserialize_with = "or_default")]
    pub policy_type: PolicyType,
    /// In no particular order.
    #[serde(deserialize_with = "or_default")]
    pub entries: Vec<Entry>,
}

/// A user's policies.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Acl {
    /// `User:` and the user's name.
    pub subject: String,
    /// At most one of each type.
    #[serde(deserialize_with = "or_default")]
    pub policies: Vec<Policy>,
}

impl Acl {
    /// The subject that stands for `user`.
    pub fn subject_of(user: &str) -> String {
        format!("User:{user}")
    }

    /// The user that `subject` stands for.
    pub fn user_of(subject: &str) -> Result<&str, ParseError> {
        let parts = subject.split_once(':').filter(|(kind, _)| kind.eq_ignore_ascii_case("User"));
        Ok(parts.ok_or_else(|| ParseError::new("a subject such as `User:shop`", subject))?.1)
    }
}

fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    input: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_default())
}
