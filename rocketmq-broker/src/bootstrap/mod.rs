//! Starting a broker in stages, and stopping it.
//!
//! [`Builder`] makes a [`BrokerBootstrap`], which goes from [`Configured`] through [`Initialized`]
//! (the store is open) to [`Running`] (the ports are open and the name servers told). A stage that
//! fails undoes all before it: no port, lock or task is left. So does dropping a stage, but only
//! [`shutdown`](BrokerBootstrap::shutdown) waits for that and reports on it.
//!
//! ```
//! use rocketmq_broker::Builder;
//! use rocketmq_broker::config::BrokerConfig;
//! use rocketmq_runtime::{ServiceContext, TelemetryRuntimeGuard};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let directory = tempfile::tempdir()?;
//! let mut config = BrokerConfig::default();
//! config.set_data_directory(directory.path());
//! config.broker.port = 0;
//!
//! let context = ServiceContext::current().child("broker");
//! let configured = Builder::new(context, TelemetryRuntimeGuard::inherited())
//!     .with_validated_config(config.validate()?)
//!     .build();
//! let running = configured.initialize().await?.start().await?;
//! assert!(running.readiness().is_ready());
//! assert!(running.shutdown().await.is_healthy());
//! # Ok(()) }
//! ```

mod error;
mod facade;
mod listener;
mod process;
mod replicated;
mod running;

use std::net::SocketAddr;
use std::sync::Arc;

pub use error::{BrokerStartupError, StartupStep};
pub use facade::ProxyBrokerFacade;
pub use listener::ListenerAddresses;
use rocketmq_auth::Security;
use rocketmq_common::Clock;
use rocketmq_remoting::Connector;
use rocketmq_runtime::{
    BoxError, ChildServiceContext, LifecycleError, ServiceLifecycle, ShutdownReport, TaskGuard,
    TelemetryRuntimeGuard,
};
pub use running::{BrokerReadiness, Running};

use crate::config::{RemoteChanges, ValidatedBrokerConfig};
use crate::registration::Connectors;
use crate::replication::Node;
use crate::security::Protection;
use crate::{Broker, Disk};

/// Gathers what a broker is made from.
#[derive(Debug)]
#[must_use]
pub struct Builder(BrokerBootstrap<Configured>);

impl Builder {
    /// A broker with the default settings. Its tasks run in a child of `context`.
    pub fn new(context: ChildServiceContext, telemetry: TelemetryRuntimeGuard) -> Self {
        let state = Configured { clock: Clock::system(), disk: None };
        let host = Host { config: Box::default(), tasks: context.scope().guard(), telemetry };
        Self(BrokerBootstrap { host, state })
    }

    /// Uses these settings.
    pub fn with_validated_config(mut self, config: ValidatedBrokerConfig) -> Self {
        *self.0.host.config = config;
        self
    }

    /// Goes by this clock, which a test can move.
    pub fn with_clock(mut self, clock: Clock) -> Self {
        self.0.state.clock = clock;
        self
    }

    /// Keeps the store on this disk, and not in the configured directories.
    pub fn with_disk(mut self, disk: Arc<dyn Disk>) -> Self {
        self.0.state.disk = Some(disk);
        self
    }

    /// The first stage. Nothing has been opened yet.
    pub fn build(self) -> BrokerBootstrap<Configured> {
        self.0
    }
}

/// A broker at the stage `S` of its start-up.
#[derive(Debug)]
#[must_use = "dropping it stops the broker"]
pub struct BrokerBootstrap<S> {
    state: S,
    host: Host,
}

/// What the host provides, the same at every stage.
#[derive(Debug)]
struct Host {
    /// Boxed, because every future of start-up and shutdown would hold several copies.
    config: Box<ValidatedBrokerConfig>,
    tasks: TaskGuard,
    telemetry: TelemetryRuntimeGuard,
}

/// The stage at which the settings are known and nothing is open.
#[derive(Debug)]
pub struct Configured {
    clock: Clock,
    disk: Option<Arc<dyn Disk>>,
}

/// The stage at which the store is locked and recovered, and no port is open.
#[derive(Debug)]
pub struct Initialized {
    broker: Broker,
    node: Option<Node>,
    security: Security,
    protection: Option<Protection>,
    name_servers: Connectors,
    /// None on a disk of the host's.
    changes: Option<RemoteChanges>,
}

impl<S> BrokerBootstrap<S> {
    /// The settings that the broker starts with.
    pub fn config(&self) -> &ValidatedBrokerConfig {
        &self.host.config
    }
}

impl BrokerBootstrap<Configured> {
    /// Locks the data directory and recovers what it holds.
    pub async fn initialize(self) -> Result<BrokerBootstrap<Initialized>, BrokerStartupError> {
        let Self { host, state: Configured { clock, disk } } = self;
        let mut config = host.config.clone();
        let open = async move {
            let opening_clock = clock.clone();
            let open_files = move || {
                // The store's lock also covers the files of users and of changed settings.
                let (disk, changes) = match disk {
                    Some(disk) => (disk, None),
                    None => (config.open_disk()?, Some(config.restore_remote_changes()?)),
                };
                let security = config
                    .sections()
                    .security
                    .open(&config.settings().cluster_name, opening_clock)?;
                let mut name_servers = Connectors::default();
                for address in config.listeners().iter().flat_map(|it| &it.name_servers) {
                    name_servers.0.insert(address.clone(), security.connector()?);
                }
                let protection = Protection::open(&config, &security)?;
                Ok::<_, BoxError>((config, disk, security, protection, name_servers, changes))
            };
            let (config, disk, security, protection, name_servers, changes) =
                tokio::task::spawn_blocking(open_files).await??;
            let settings = config.settings();
            let (broker, node) = match config.replication().cloned() {
                None => (Broker::open(settings, disk, clock).await?, None),
                Some(ha) => {
                    let users = security.guard.clone().map(|guard| Arc::new(guard) as _);
                    let node =
                        Node::open(ha.node, settings, disk, clock, security.connector()?, users)
                            .await?;
                    (node.broker(), Some(node))
                }
            };
            Ok((config, Initialized { broker, node, security, protection, name_servers, changes }))
        };
        match host.run(open).await {
            Ok((config, state)) => Ok(BrokerBootstrap { host: Host { config, ..host }, state }),
            Err(cause) => {
                Err(BrokerStartupError::new(StartupStep::Storage, cause, ShutdownReport::default()))
            }
        }
    }

    /// Starts the broker, runs it until `lifecycle` is asked to stop or the store fails, and stops
    /// it within that lifecycle's deadline.
    pub async fn boot_with_lifecycle(
        self,
        lifecycle: ServiceLifecycle,
    ) -> Result<ShutdownReport, LifecycleError<BrokerStartupError>> {
        lifecycle.run(async { self.initialize().await?.start().await }).await
    }

    /// Runs the broker until it fails or this future is dropped. An error is only logged.
    pub async fn boot(self) {
        if let Err(error) = self.boot_with_lifecycle(ServiceLifecycle::default()).await {
            tracing::error!("{error}");
        }
    }
}

impl BrokerBootstrap<Initialized> {
    /// The broker's typed API, which works already: to create topics before clients come, say.
    pub fn broker(&self) -> &Broker {
        &self.state.broker
    }

    /// Its users and certificates, for other servers of this process to share.
    pub fn security(&self) -> &Security {
        &self.state.security
    }

    /// Has the listener called `listener` register with a further name server, which `connector` reaches.
    pub fn add_name_server(
        &mut self,
        listener: &str,
        address: SocketAddr,
        connector: Arc<dyn Connector>,
    ) {
        self.state.name_servers.0.insert(address.to_string(), connector);
        self.host.config.add_name_server(listener, address);
    }

    /// Closes the store without having served.
    pub async fn shutdown(self) -> ShutdownReport {
        let mut report = ShutdownReport::default();
        self.host.close(&self.state.broker, self.state.node.as_ref(), &mut report).await;
        report
    }
}

impl Host {
    /// Does `work` on the host's runtime, which need not be the caller's.
    async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, BoxError>> + Send + 'static,
    ) -> Result<T, BoxError> {
        self.tasks.spawn(Box::pin(work)).await?.ok_or("the host has stopped the broker's tasks")?
    }

    /// The last steps of any shutdown. The store goes last, since the rest writes to it.
    async fn close(&self, broker: &Broker, node: Option<&Node>, report: &mut ShutdownReport) {
        let name = self.tasks.name();
        report.finish(&format!("{name}/tasks"), self.tasks.stop()).await;
        let close = async {
            match node {
                Some(node) => node.close().await,
                None => broker.close().await,
            }
        };
        report.stop(&format!("{name}/store"), close).await;
    }
}
