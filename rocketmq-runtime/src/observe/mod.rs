//! Metrics, traces and logs, for Prometheus or an OpenTelemetry collector.
//!
//! A server starts an [`Observer`] from its [`ObservabilityConfig`] and gives it sources, which
//! copy the server's own counters into a [`Report`] whenever one is wanted. Spans go through the
//! observer's [`Tracer`]. Servers in one process may share an observer. Nothing here is global, and
//! no request waits for an exporter.
//!
//! ```
//! use rocketmq_runtime::observe::{ObservabilityConfig, Observer};
//!
//! rocketmq_runtime::instruments! {
//!     /// Cups poured.
//!     CUPS: Counter = "cups_total";
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), rocketmq_runtime::BoxError> {
//! let observer = Observer::start(&ObservabilityConfig::default(), "cafe", "counter-1")?;
//! observer.add_source(|mut report| async {
//!     report.add(CUPS, &[("size", "tall")], 3);
//!     report
//! });
//! assert!(observer.collect().await.to_string().contains("rocketmq_cups_total{size=\"tall\"} 3"));
//! # Ok(()) }
//! ```

mod config;
mod export;
#[cfg(feature = "otel-logs")]
mod logs;
#[cfg(any(feature = "otlp-logs", feature = "otlp-metrics", feature = "otlp-traces"))]
mod otlp;
#[cfg(feature = "prometheus")]
mod prometheus;
mod queue;
mod report;
mod requests;
mod text;
mod traces;
mod values;

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

pub use config::{ObservabilityConfig, ObservabilityError};
use export::{BoxFuture, Outlet, Sink, sink};
#[cfg(feature = "otel-logs")]
pub use logs::LogTap;
use parking_lot::Mutex;
use queue::Queue;
pub use report::{Family, Histogram, Instrument, Kind, Labels, Report};
pub use requests::{RequestLabels, RequestTimes};
use traces::Recorded;
pub use traces::{Attribute, Span, SpanContext, TRACEPARENT, Tracer};
pub use values::{Exporter, Headers, Pairs, Ratio};

use crate::{BoxError, ServiceContext, ShutdownReport, SideThreads, TaskGuard};

/// How many spans may wait for their export.
const SPAN_QUEUE: usize = 8192;
/// The target under which metrics and spans are logged.
const LOG_TARGET: &str = "rocketmq_telemetry";

crate::instruments! {
    /// Spans and log events that found their queue full, or whose export failed.
    LOST: Counter = "telemetry_lost_total";
}

type Source = Arc<dyn Fn(Report) -> BoxFuture<Report> + Send + Sync>;

struct Sources {
    config: Arc<ObservabilityConfig>,
    all: Mutex<Vec<Source>>,
    /// However many scrape at once, they take one thread from the server.
    thread: SideThreads,
}

impl Sources {
    async fn collect(&self) -> Report {
        let (mut report, all) = (Report::new(self.config.clone()), self.all.lock().clone());
        let collect = async move {
            for source in all {
                report = source(report).await;
            }
            report
        };
        self.thread.run(collect).await
    }
}

/// The running exporters of a server. Clones share them, and dropping the last ends them.
#[derive(Clone)]
pub struct Observer {
    sources: Arc<Sources>,
    tracer: Option<Tracer>,
    prometheus: Option<SocketAddr>,
    tasks: Arc<TaskGuard>,
}

impl Observer {
    /// Starts what `config` asks for on the current runtime, for the server `name` of the kind
    /// `service`. It does not wait for a collector, nor mind if there is none yet.
    pub fn start(
        config: &ObservabilityConfig,
        service: &str,
        name: &str,
    ) -> Result<Self, BoxError> {
        config.validate()?;
        if config.metrics_ratio.get() < 1.0 {
            tracing::warn!("`observability.metrics.sampleRatio` is below 1, but all is counted");
        }
        let config = Arc::new(config.clone().with_resource(service, name));
        let sources = Sources { config, all: Mutex::default(), thread: SideThreads::new(1) }.into();
        let tasks = ServiceContext::current().child("exporters").guard().into();
        let mut observer = Self { sources, tracer: None, prometheus: None, tasks };
        observer.export_metrics()?;
        observer.export_traces()?;
        #[cfg(feature = "otel-logs")]
        observer.export_logs()?;
        Ok(observer)
    }

    /// Has `source` add to every report. It runs on a thread of its own.
    pub fn add_source<F: Future<Output = Report> + Send + 'static>(
        &self,
        source: impl Fn(Report) -> F + Send + Sync + 'static,
    ) {
        self.sources.all.lock().push(Arc::new(move |report| Box::pin(source(report))));
    }

    /// The metrics as they are now, whether or not they are exported. They print in Prometheus'
    /// format, for a host that has a `/metrics` of its own.
    pub async fn collect(&self) -> Report {
        self.sources.collect().await
    }

    /// The tracer, if spans are exported.
    pub fn tracer(&self) -> Option<&Tracer> {
        self.tracer.as_ref()
    }

    /// Where Prometheus is served, if it is.
    pub fn prometheus_address(&self) -> Option<SocketAddr> {
        self.prometheus
    }

    /// Frees the port and exports what is left. That gets the time of one export, and at most half
    /// of what `shutdown` still has. A silent collector is no fault of the server's, so the report
    /// says nothing of it.
    pub async fn stop(&self, shutdown: &ShutdownReport) {
        let config = &self.sources.config;
        let one_export = config.export_timeout.millis().max(config.otlp_timeout.millis());
        let patience = one_export.min(shutdown.time_left() / 2);
        let _ = tokio::time::timeout(patience, self.tasks.stop()).await;
    }

    fn export_metrics(&mut self) -> Result<(), BoxError> {
        let config = &self.sources.config;
        #[cfg(feature = "prometheus")]
        if let Some(address) = config.prometheus_address() {
            self.prometheus = Some(prometheus::serve(address, self.sources.clone(), &self.tasks)?);
        }
        let sink = match config.metrics {
            Exporter::Log => sink(|report: Report| async move {
                for series in report.to_string().lines().filter(|line| !line.starts_with('#')) {
                    tracing::info!(target: LOG_TARGET, "{series}");
                }
                Ok(())
            }),
            #[cfg(feature = "otlp-metrics")]
            Exporter::OtlpGrpc => otlp::metrics::exporter(config)?,
            _ => return Ok(()),
        };
        let outlet = Outlet::new("metrics", sink, config.export_timeout.millis());
        self.tasks.spawn(outlet.repeat(self.sources.clone(), self.tasks.stopping()));
        Ok(())
    }

    fn export_traces(&mut self) -> Result<(), BoxError> {
        let config = self.sources.config.clone();
        let sink = match config.traces {
            Exporter::Log => sink(|spans: Vec<Recorded>| async {
                spans.into_iter().for_each(Recorded::log);
                Ok(())
            }),
            #[cfg(feature = "otlp-traces")]
            Exporter::OtlpGrpc => otlp::traces::exporter(&config)?,
            _ => return Ok(()),
        };
        let queue = Arc::new(Queue::new(SPAN_QUEUE));
        self.tasks.spawn(self.drain("traces", queue.clone(), sink));
        self.tracer = Some(Tracer { config, queue, runtime: self.tasks.runtime().clone() });
        Ok(())
    }

    #[cfg(feature = "otel-logs")]
    fn export_logs(&self) -> Result<(), BoxError> {
        let sink = match self.sources.config.logs {
            Exporter::Log => logs::to_standard_output(),
            #[cfg(feature = "otlp-logs")]
            Exporter::OtlpGrpc => otlp::logs::exporter(&self.sources.config)?,
            _ => return Ok(()),
        };
        let (queue, claim) = LogTap::claim()?;
        let drain = self.drain("logs", queue, sink);
        self.tasks.spawn(async move {
            drain.await;
            drop(claim);
        });
        Ok(())
    }

    /// The task that empties `queue` into `sink`. Its losses become a metric.
    fn drain<T: Send + 'static>(
        &self,
        signal: &'static str,
        queue: Arc<Queue<T>>,
        sink: Sink<Vec<T>>,
    ) -> impl Future<Output = ()> + use<T> {
        let counted = queue.clone();
        self.add_source(move |mut report| {
            report.add(LOST, &[("signal", signal)], counted.lost());
            std::future::ready(report)
        });
        let patience = self.sources.config.otlp_timeout.millis();
        Outlet::new(signal, sink, patience).drain(queue, self.tasks.stopping())
    }
}

impl fmt::Debug for Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Observer").field(&self.prometheus).finish()
    }
}
