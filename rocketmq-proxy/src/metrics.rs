//! Counts of the requests that the proxy has served.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use rocketmq_remoting::ResponseCode;
use rocketmq_runtime::config::Value;
use rocketmq_runtime::observe::{Observer, RequestLabels, RequestTimes};

use crate::proto::Code;
use crate::{Call, ClientSessionRegistry, Envelope, Outcome, Protocol, ProxyConfig};

rocketmq_runtime::instruments! {
    /// 1 while the proxy runs.
    UP: Gauge = "proxy_up";
    /// The gRPC clients that it knows.
    SESSIONS: Gauge = "proxy_sessions";
    /// Requests that have begun and not ended, waiting receives included.
    IN_FLIGHT: Gauge = "proxy_requests_in_flight";
}

/// Counters in memory. Clones share them, so a host keeps one and gives the proxy another.
#[derive(Clone, Debug, Default)]
pub struct ProxyMetrics(Arc<Mutex<Counters>>, Arc<RequestTimes>);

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

    pub(crate) fn report_to(
        &self,
        observer: &Observer,
        config: &ProxyConfig,
        sessions: Arc<dyn ClientSessionRegistry>,
    ) {
        let (cluster, name) =
            (config.cluster.broker_cluster_name.clone(), config.cluster.instance_name.clone());
        let (metrics, mode) = (self.clone(), config.mode.print());
        observer.add_source(move |mut report| {
            report.describe(&cluster, "proxy", &name);
            report.add(UP, &[("proxy_mode", &mode)], 1);
            report.add(IN_FLIGHT, &[], metrics.0.lock().values().map(|it| it.in_flight).sum());
            metrics.1.report(&mut report);
            let sessions = sessions.clone();
            async move {
                for session in sessions.all().await {
                    let kind = session.client_type().as_str_name().to_lowercase();
                    report.add(SESSIONS, &[("client_type", &kind)], 1);
                }
                report
            }
        });
    }

    pub(crate) fn end(&self, call: &Call<'_>, outcome: Outcome, took: Duration) {
        self.1.record(labels(call, outcome), took, 1);
        let mut counters = self.0.lock();
        let metrics = counters.entry((call.protocol(), call.operation)).or_default();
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

/// A request of a kind that may wait counts as a long poll, whether or not it did.
pub(crate) fn labels(call: &Call<'_>, outcome: Outcome) -> RequestLabels {
    let code = if let Outcome::Failed(code) = outcome { Some(code) } else { None };
    let (protocol, request, response) = match call.envelope {
        Envelope::Grpc(_) => {
            let code = code.map_or(Code::Ok, |code| code.try_into().unwrap_or_default());
            ("grpc", call.operation, code.as_str_name())
        }
        Envelope::Remoting(frame) => {
            let request = frame.request_code().map_or(call.operation, |code| code.label());
            ("remoting", request, code.map_or(ResponseCode::SUCCESS, ResponseCode).label())
        }
    };
    let waits = matches!(
        call.operation,
        "ReceiveMessage" | "PullMessage" | "Pull" | "LitePull" | "Pop" | "PopLite" | "Notification"
    );
    let result = if outcome == Outcome::Abandoned { "cancelled" } else { "success" };
    [protocol, request, response, if waits { "true" } else { "false" }, result]
}
