//! What a [`Reference`](super::Reference) is opened with.

use std::time::Duration;

use super::ProviderList;
#[cfg(doc)]
use crate::ConsumerConfig;
use crate::ServiceKey;
use crate::config::{Cluster, LoadBalance};

/// Which service to refer to, and where its settings differ from the consumer's.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ReferenceSpec {
    /// The service. With a registry, its group or version may be `*`, or its group a list: `a,b`.
    pub service: ServiceKey,
    /// Whether every method is safe to repeat.
    pub retry_reads: bool,
    /// A property that, if set, decides `retry_reads`.
    pub retry_property: Option<&'static str>,
    /// Replaces [`ConsumerConfig::providers`] and the registry.
    pub providers: Option<ProviderList>,
    /// The applications that export it, in place of those in the registry's mapping.
    pub provided_by: Vec<String>,
    /// Replaces [`ConsumerConfig::tag`].
    pub tag: Option<String>,
    /// Replaces [`ConsumerConfig::timeout`].
    pub timeout: Option<Duration>,
    /// Replaces [`ConsumerConfig::retries`].
    pub retries: Option<u32>,
    /// Replaces [`ConsumerConfig::check`].
    pub check: Option<bool>,
    /// Replaces [`ConsumerConfig::lazy`].
    pub lazy: Option<bool>,
    /// Replaces [`ConsumerConfig::cluster`].
    pub cluster: Option<Cluster>,
    /// Replaces [`ConsumerConfig::load_balance`].
    pub load_balance: Option<LoadBalance>,
    /// Replaces [`ConsumerConfig::max_inflight`].
    pub max_inflight: Option<usize>,
}

impl ReferenceSpec {
    /// A service with the consumer's settings.
    pub fn new(service: ServiceKey) -> Self {
        Self {
            service,
            retry_reads: false,
            retry_property: None,
            providers: None,
            provided_by: Vec::new(),
            tag: None,
            timeout: None,
            retries: None,
            check: None,
            lazy: None,
            cluster: None,
            load_balance: None,
            max_inflight: None,
        }
    }
}

impl From<ServiceKey> for ReferenceSpec {
    fn from(service: ServiceKey) -> Self {
        Self::new(service)
    }
}
