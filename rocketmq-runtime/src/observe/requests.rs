//! How long a server takes to answer, by kind of request and outcome.

use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::{Histogram, Report};

const BOUNDS: &[f64] = &[1.0, 3.0, 5.0, 7.0, 10.0, 100.0, 1000.0, 2000.0, 3000.0];
const LABELS: [&str; 5] =
    ["protocol_type", "request_code", "response_code", "is_long_polling", "result"];

crate::instruments! {
    /// The time from reading a request until its reply is ready to be written.
    RPC_LATENCY: Histogram(BOUNDS) = "rpc_latency" in "milliseconds";
}

/// The values of the labels `protocol_type`, `request_code`, `response_code`, `is_long_polling` and
/// `result`. None is a client's own text, so there are only so many.
pub type RequestLabels = [&'static str; 5];

/// The histograms of `rocketmq_rpc_latency`.
#[derive(Debug, Default)]
pub struct RequestTimes(Mutex<HashMap<RequestLabels, Histogram>>);

impl RequestTimes {
    /// Counts `requests` that each took so long.
    pub fn record(&self, labels: RequestLabels, took: Duration, requests: u64) {
        self.0.lock().entry(labels).or_default().record(BOUNDS, took.as_secs_f64() * 1e3, requests);
    }

    /// Adds them to `report`.
    pub fn report(&self, report: &mut Report) {
        let mut all = Vec::from_iter(self.0.lock().clone());
        all.sort_unstable_by_key(|(labels, _)| *labels);
        for (values, histogram) in all {
            let values = values.map(str::to_ascii_lowercase);
            let labels: Vec<_> =
                LABELS.into_iter().zip(values.iter().map(String::as_str)).collect();
            report.add_histogram(RPC_LATENCY, &labels, &histogram);
        }
    }
}
