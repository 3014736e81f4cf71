//! A consumer's counters and gauges.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

macro_rules! metrics {
    ($($(#[$doc:meta])+ $name:ident,)*) => {
        /// Something that a consumer counts.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Metric {
            $($(#[$doc])+ $name,)*
        }

        impl Metric {
            /// Every metric.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// Its name for exporters, such as `nativeDubboAsyncEndpointPools`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$name => concat!("nativeDubbo", stringify!($name)),)*
                }
            }
        }
    };
}

metrics! {
    /// Calls begun.
    Calls,
    /// Calls that got no reply, or a refusal.
    Errors,
    /// Of those, the ones that timed out.
    Timeouts,
    /// Of those, the ones that met a limit of the consumer.
    Rejected,
    /// Attempts that repeated a call which may have been sent.
    Retries,
    /// Connections made.
    ConnectionsOpened,
    /// Providers that the blocking plane has a pool for now.
    BlockingEndpointPools,
    /// Providers that the `tokio-demux` plane has a pool for now.
    AsyncEndpointPools,
    /// Triple providers that there is a pool for now.
    TripleEndpointPools,
    /// Connections closed for being idle too long.
    IdleConnectionsExpired,
    /// Idle connections that the blocking plane checked before reuse.
    IdleConnectionValidations,
    /// Of those, the ones that the provider had closed or was about to.
    StaleIdleConnectionsDiscarded,
    /// Calls moved to another connection because a pooled one was dead before they were sent.
    StaleConnectionRetries,
}

/// The value of each [`Metric`].
#[derive(Debug, Default)]
pub struct Metrics([AtomicU64; Metric::ALL.len()]);

impl Metrics {
    /// One value.
    pub fn get(&self, metric: Metric) -> u64 {
        self.0[metric as usize].load(Relaxed)
    }

    /// Every name with its value.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, u64)> {
        Metric::ALL.iter().map(|&metric| (metric.name(), self.get(metric)))
    }

    pub(super) fn count(&self, metric: Metric) {
        self.0[metric as usize].fetch_add(1, Relaxed);
    }

    pub(super) fn set(&self, gauge: Metric, value: usize) {
        self.0[gauge as usize].store(value as u64, Relaxed);
    }
}
