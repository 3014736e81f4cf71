//! A consumer's counters and gauges.

use std::sync::atomic::Ordering::Relaxed;

use crate::metrics::metrics;

metrics! {
    prefix "nativeDubbo";

    /// Calls begun.
    Calls,
    /// Calls that got no reply, or a refusal.
    Errors,
    /// Errors that were time-outs.
    Timeouts,
    /// Errors that met a limit of the consumer.
    Rejected,
    /// Attempts that repeated a call which may have been sent.
    Retries,
    /// Connections made.
    ConnectionsOpened,
    /// Providers that the blocking plane has a pool for now.
    BlockingEndpointPools: gauge,
    /// Providers that the `tokio-demux` plane has a pool for now.
    AsyncEndpointPools: gauge,
    /// Triple providers that there is a pool for now.
    TripleEndpointPools: gauge,
    /// Connections closed for being idle too long.
    IdleConnectionsExpired,
    /// Idle connections that the blocking plane checked before reuse.
    IdleConnectionValidations,
    /// Checked connections that the provider had closed or was about to.
    StaleIdleConnectionsDiscarded,
    /// Calls moved to another connection because a pooled one was dead before they were sent.
    StaleConnectionRetries,
}

impl Metrics {
    pub(super) fn set(&self, gauge: Metric, value: usize) {
        self.cell(gauge).store(value as u64, Relaxed);
    }
}
