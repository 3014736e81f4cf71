//! Counts of the requests that the proxy has served.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::{Outcome, Protocol};

/// Counters in memory. Clones share them, so a host keeps one and gives the proxy another.
#[derive(Clone, Debug, Default)]
pub struct ProxyMetrics(Arc<Mutex<Counters>>);

type Counters = HashMap<(Protocol, &'static str), OperationMetrics, foldhash::fast::RandomState>;

/// The counters at one moment, by protocol and [operation](crate::Call::operation).
pub type MetricsSnapshot = BTreeMap<(Protocol, &'static str), OperationMetrics>;

/// The counters of one operation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct OperationMetrics {
    /// Requests that have begun and not ended.
    pub in_flight: u64,
    /// Requests that were served, a long poll that found nothing included.
    pub succeeded: u64,
    /// Requests that were refused or that failed.
    pub failed: u64,
    /// Requests whose client did not wait for the answer.
    pub abandoned: u64,
    /// The time that all the ended ones took.
    pub total_time: Duration,
    /// The longest that one took.
    pub longest_time: Duration,
}

impl ProxyMetrics {
    /// The counters as they are now.
    pub fn snapshot(&self) -> MetricsSnapshot {
        self.0.lock().clone().into_iter().collect()
    }

    pub(crate) fn begin(&self, protocol: Protocol, operation: &'static str) {
        self.0.lock().entry((protocol, operation)).or_default().in_flight += 1;
    }

    pub(crate) fn end(&self, key: (Protocol, &'static str), outcome: Outcome, took: Duration) {
        let mut counters = self.0.lock();
        let metrics = counters.entry(key).or_default();
        metrics.in_flight -= 1;
        *match outcome {
            Outcome::Succeeded => &mut metrics.succeeded,
            Outcome::Failed(_) => &mut metrics.failed,
            Outcome::Abandoned => &mut metrics.abandoned,
        } += 1;
        metrics.total_time += took;
        metrics.longest_time = metrics.longest_time.max(took);
    }
}
