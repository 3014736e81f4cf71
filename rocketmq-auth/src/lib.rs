//! Who is asking a RocketMQ server, and may they.
//!
//! A client needs only [`Credentials`], which sign its requests, and the types in which
//! administrators describe a [`User`] and its [`Policy`].
//!
//! With the feature `server`, a `SecurityConfig` opens into a `Security`: the acceptor of a
//! server's ports, the connector of its own calls, and its `Guard`, which judges every request of
//! either protocol by the one table in `guard/rules.rs`.
//!
//! ```
//! use std::sync::Arc;
//!
//! use rocketmq_auth::Credentials;
//! use rocketmq_remoting::{NoRequests, Options, Pool, Tcp};
//!
//! let connector = Credentials::new("shop", "its secret").sign(Arc::new(Tcp));
//! let pool = Pool::new(connector, Options::default(), |_| NoRequests);
//! ```

mod address;
#[cfg(feature = "server")]
mod config;
mod credentials;
#[cfg(feature = "server")]
mod guard;
mod policy;
mod signature;
mod user;

pub use address::AddressList;
#[cfg(feature = "server")]
pub use config::keys::{
    AccessConfig, ClientAuth, INAPPLICABLE_KEYS, REFUSED_KEYS, TlsConfig, TlsMode, expansion,
};
#[cfg(feature = "server")]
pub use config::{Security, SecurityConfig, SecurityError};
pub use credentials::{Credentials, Secret};
#[cfg(feature = "server")]
pub use guard::{
    Attempt, Budget, ChangeError, Denial, Envelope, Gatekeeper, GrpcCall, Guard, Guarded,
    MaintenancePolicy, Roster,
};
pub use policy::{Acl, Action, Decision, Entry, Policy, PolicyType, Resource, ResourceKind};
pub use signature::Algorithm;
pub use user::{User, UserStatus, UserType};

/// Text is not what its place calls for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected {expected}, found {found:?}")]
pub struct ParseError {
    expected: &'static str,
    found: String,
}

impl ParseError {
    fn new(expected: &'static str, found: &str) -> Self {
        Self { expected, found: found.chars().take(80).collect() }
    }
}

/// Declares an enum that is written by name, and read in any case.
macro_rules! named {
    ($(
        $(#[$meta:meta])*
        $name:ident { $($(#[$each:meta])* $variant:ident = $text:literal,)+ }
    )+) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            $($(#[$each])* $variant,)+
        }

        impl std::str::FromStr for $name {
            type Err = $crate::ParseError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let mut all = [$(($text, Self::$variant)),+].into_iter();
                let found = all.find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
                let expected = concat!("one of", $(" `", $text, "`"),+);
                Ok(found.ok_or_else(|| Self::Err::new(expected, text))?.1)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(match self { $(Self::$variant => $text,)+ })
            }
        }

        $crate::serde_as_text!($name);
    )+};
}
use named;

macro_rules! serde_as_text {
    ($name:ident) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                out.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                String::deserialize(input)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
use serde_as_text;
