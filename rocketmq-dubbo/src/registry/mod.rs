//! Finding providers and being found, in ZooKeeper or Nacos, laid out as Apache Dubbo does it.
//!
//! Set [`ConsumerConfig::registry`](crate::ConsumerConfig::registry) or
//! [`ProviderConfig::registration`](crate::ProviderConfig::registration), and the rest follows.
//!
//! Nothing here handles an event. Two loops each make one thing agree with another, and an event
//! only wakes them: one makes the registry hold what this process wants published, the other makes
//! a reference's provider list hold what the registry has. So a lost session, a restart and a
//! failed request need no code of their own.

// With neither server's feature there is no session to open, and `validate` refuses every address.
#![cfg_attr(not(any(feature = "zookeeper", feature = "nacos")), allow(unused))]

mod announcement;
mod discovery;
#[cfg(feature = "zookeeper")]
#[doc(hidden)]
pub mod fuzzing;
mod link;
mod matching;
mod metadata;
#[cfg(feature = "nacos")]
mod nacos;
#[cfg(feature = "triple")]
mod protobuf;
mod records;
mod search;
mod session;
mod watched;
#[cfg(feature = "zookeeper")]
mod zookeeper;

pub(crate) use announcement::Announcement;
pub(crate) use discovery::Discovery;
pub(crate) use link::Link;

use crate::ServiceKey;
use crate::consumer::Endpoint;

/// One provider of one service, as a registry has it.
#[derive(Debug, Clone)]
pub struct Listing {
    /// The service.
    pub service: ServiceKey,
    /// The provider. Its parameters include its token, if it has one.
    pub endpoint: Endpoint,
    /// How it is registered.
    pub level: Level,
    /// The same for the listings of one process at one level.
    process: String,
}

/// The two ways to be registered.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// With a URL under the interface.
    Interface,
    /// As an instance of an application, whose metadata has the service.
    Application,
}

/// What a registry has.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Survey {
    /// The providers. One that is registered both ways appears twice.
    pub listings: Vec<Listing>,
    /// The entries that could not be understood, each with the reason.
    pub problems: Vec<String>,
}
