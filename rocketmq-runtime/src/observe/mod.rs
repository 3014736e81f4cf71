//! Metrics, for Prometheus or for a host that serves them itself.
//!
//! A server starts an [`Observer`] from its [`ObservabilityConfig`] and gives it sources, which
//! copy the server's own counters into a [`Report`] whenever one is wanted. Servers in one process
//! may share an observer. Nothing here is global, and no request waits for an exporter.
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
//! let observer = Observer::start(&ObservabilityConfig::default())?;
//! observer.add_source(|mut report| async {
//!     report.add(CUPS, &[("size", "tall")], 3);
//!     report
//! });
//! assert!(observer.collect().await.to_string().contains("rocketmq_cups_total{size=\"tall\"} 3"));
//! # Ok(()) }
//! ```

mod config;
#[cfg(feature = "prometheus")]
mod prometheus;
mod report;
mod requests;
mod text;
mod values;

use std::fmt;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;

pub use config::{ObservabilityConfig, ObservabilityError};
use parking_lot::Mutex;
pub use report::{Family, Histogram, Instrument, Kind, Labels, Report};
pub use requests::{RequestLabels, RequestTimes};
pub use values::{Exporter, Pairs};

use crate::{BoxError, ServiceContext, TaskGuard};

type Source = Arc<dyn Fn(Report) -> Pin<Box<dyn Future<Output = Report> + Send>> + Send + Sync>;

struct Sources {
    config: Arc<ObservabilityConfig>,
    all: Mutex<Vec<Source>>,
    /// However many scrape at once, they take one thread from the server.
    turn: tokio::sync::Mutex<()>,
}

impl Sources {
    async fn collect(&self) -> Report {
        let _turn = self.turn.lock().await;
        let (mut report, all) = (Report::new(self.config.clone()), self.all.lock().clone());
        for source in all {
            report = source(report).await;
        }
        report
    }
}

/// The metrics of a server, and their exporter. Clones share it, and dropping the last ends it.
#[derive(Clone)]
pub struct Observer {
    sources: Arc<Sources>,
    prometheus: Option<SocketAddr>,
    tasks: Arc<TaskGuard>,
}

impl Observer {
    /// Starts what `config` asks for, on the current runtime.
    pub fn start(config: &ObservabilityConfig) -> Result<Self, BoxError> {
        config.validate()?;
        let (all, turn) = Default::default();
        let sources = Arc::new(Sources { config: config.clone().into(), all, turn });
        let tasks = Arc::new(ServiceContext::current().child("metrics").guard());
        let address = config.prometheus_address();
        #[cfg(feature = "prometheus")]
        let address = address
            .map(|address| prometheus::serve(address, sources.clone(), &tasks))
            .transpose()?;
        Ok(Self { sources, prometheus: address, tasks })
    }

    /// Has `source` add to every report.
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

    /// Where Prometheus is served, if it is.
    pub fn prometheus_address(&self) -> Option<SocketAddr> {
        self.prometheus
    }

    /// Frees the port, without waiting for a scrape in progress.
    pub async fn stop(&self) {
        self.tasks.stop().await;
    }
}

impl fmt::Debug for Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Observer").field(&self.prometheus).finish()
    }
}
