//! Serving consumers.
//!
//! A [`Provider`] exports an explicit list of [`Service`]s. A listener turns each call into a
//! protocol-neutral [`Request`]; the [`Dispatcher`] finds the method, admits the call and runs it.

mod admission;
mod context;
mod dispatcher;
mod executor;
mod framed;
mod generic;
mod interceptor;
mod listener;
mod metrics;
mod module;
mod refusal;
#[cfg(feature = "registry")]
mod registered;
mod service;
#[cfg(feature = "triple")]
mod triple;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

pub use context::CallContext;
pub use dispatcher::{Answer, Dispatcher, Request};
pub use interceptor::{Inbound, Interceptor};
pub use metrics::{Metric, Metrics};
pub use module::Module;
pub use refusal::Refusal;
pub use service::{Arguments, Outcome, Returns, Service, Work};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use self::admission::Admission;
use crate::config::ConfigError;
use crate::runtime::Runtime;
use crate::{BoxError, Protocol, ProviderConfig, ServiceKey};

/// Implementations run on the provider's threads, so these get Rust's usual stack.
const STACK_BYTES: usize = 2 << 20;

/// Why a provider did not start. The resources that it managed have been closed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// A setting is out of range.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The function that sets up the module failed.
    #[error(transparent)]
    Module(BoxError),
    /// Two services have one key.
    #[error("{0} is exported twice")]
    Duplicate(ServiceKey),
    /// The address is taken, or is not this machine's.
    #[error("cannot listen on {address}: {cause}")]
    Listen {
        /// The address.
        address: SocketAddr,
        /// Why not.
        cause: io::Error,
    },
    /// It could not register, and `registry.check` is set or its own address is unknown.
    #[error("cannot register with {registry}: {cause}")]
    Registry {
        /// The registry's address.
        registry: String,
        /// Why not.
        cause: String,
    },
    /// The system refused a thread or a file descriptor.
    #[error("cannot start the provider's runtime: {0}")]
    Runtime(io::Error),
}

/// A running provider. Dropping it begins a [`shutdown`](Self::shutdown) that nobody waits for.
pub struct Provider {
    server: Arc<Server>,
    /// Begins the shutdown.
    stopping: CancellationToken,
    /// Ends when the shutdown is complete.
    supervisor: JoinHandle<()>,
}

/// What the listeners and their connections share.
struct Server {
    config: ProviderConfig,
    runtime: Runtime,
    dispatcher: Dispatcher,
    admission: Arc<Admission>,
    listeners: Vec<(Protocol, SocketAddr)>,
    draining: CancellationToken,
}

impl Provider {
    /// Exports services that need no resource closed after them.
    pub async fn serve(
        config: ProviderConfig,
        services: impl IntoIterator<Item = Service>,
    ) -> Result<Self, StartError> {
        let mut module = Module::default();
        services.into_iter().for_each(|service| module.export(service));
        Self::launch(config, module).await
    }

    /// Lets `configure` open resources and list services, then listens. If either fails, the
    /// resources opened so far are closed, newest first.
    pub async fn start(
        config: ProviderConfig,
        configure: impl AsyncFnOnce(&mut Module) -> Result<(), BoxError>,
    ) -> Result<Self, StartError> {
        config.validate()?;
        let mut module = Module::default();
        if let Err(cause) = configure(&mut module).await {
            module.close().await;
            return Err(StartError::Module(cause));
        }
        Self::launch(config, module).await
    }

    async fn launch(config: ProviderConfig, module: Module) -> Result<Self, StartError> {
        #[cfg(feature = "registry")]
        if let Some(registration) = config.registration.clone() {
            return Self::listen_and_register(config, registration, module).await;
        }
        Self::listen(config, module).await
    }

    async fn listen(config: ProviderConfig, mut module: Module) -> Result<Self, StartError> {
        match Server::listen(config, module.take_services()) {
            Ok(server) => {
                let supervisor = server
                    .runtime
                    .enter(|| tokio::spawn(server.clone().supervise(module)))
                    .expect("it has just started");
                Ok(Self { stopping: server.draining.clone(), server, supervisor })
            }
            Err(error) => {
                module.close().await;
                Err(error)
            }
        }
    }

    /// The address of its first listener.
    pub fn address(&self) -> SocketAddr {
        self.listeners()[0].1
    }

    /// Each address that it listens on, with the protocol that is spoken there.
    pub fn listeners(&self) -> &[(Protocol, SocketAddr)] {
        &self.server.listeners
    }

    /// What the provider has done so far.
    pub fn metrics(&self) -> &Arc<Metrics> {
        self.server.dispatcher.metrics()
    }

    /// Its services, for a host that brings them calls by some other way.
    pub fn dispatcher(&self) -> &Dispatcher {
        &self.server.dispatcher
    }

    /// Leaves the registry, tells consumers to call elsewhere, stops listening, waits for the calls
    /// in flight, closes the managed resources newest first, and ends the provider's threads.
    pub async fn shutdown(mut self) {
        self.stopping.cancel();
        _ = (&mut self.supervisor).await;
        self.server.runtime.stop();
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        // The supervisor holds the server, whose runtime stops once the supervisor lets go of it.
        self.stopping.cancel();
    }
}

impl Server {
    fn listen(config: ProviderConfig, services: Vec<Service>) -> Result<Arc<Self>, StartError> {
        config.validate()?;
        let dispatcher = Dispatcher::new(services, &config)?;
        let runtime = Runtime::new(config.runtime.clone(), config.executor.io_threads, STACK_BYTES)
            .map_err(StartError::Runtime)?;
        let (mut sockets, mut listeners) = (Vec::new(), Vec::new());
        for (protocol, port) in config.ports()? {
            let address = SocketAddr::new(config.host.unwrap_or(Ipv4Addr::LOCALHOST.into()), port);
            let (socket, address) = runtime
                .enter(|| listener::bind(address))
                .expect("it has just started")
                .map_err(|cause| StartError::Listen { address, cause })?;
            sockets.push((protocol, socket));
            listeners.push((protocol, address));
        }
        let draining = CancellationToken::new();
        let least = config.payload_bytes.saturating_mul(4);
        let admission = Admission::new(config.max_buffered_bytes.max(least));
        let server = Arc::new(Self { config, runtime, dispatcher, admission, listeners, draining });
        for (protocol, socket) in sockets {
            server.runtime.spawn(listener::accept(server.clone(), protocol, socket));
        }
        Ok(server)
    }

    async fn supervise(self: Arc<Self>, module: Module) {
        self.draining.cancelled().await;
        if tokio::time::timeout(self.config.shutdown_wait, self.runtime.tasks_ended())
            .await
            .is_err()
        {
            tracing::warn!(
                "calls were still in flight after {:?}, and are cut off",
                self.config.shutdown_wait
            );
            self.runtime.abort_tasks();
            self.runtime.tasks_ended().await;
        }
        self.dispatcher.close();
        module.close().await;
    }
}
