//! Serving consumers.
//!
//! A [`Provider`] exports an explicit list of [`Service`]s. Its listener turns each frame into a
//! protocol-neutral [`Request`]; the [`Dispatcher`] finds the method, admits the call and runs it.

mod context;
mod dispatcher;
mod executor;
mod listener;
mod module;
mod service;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

pub use context::CallContext;
pub use dispatcher::{Answer, Dispatcher, Refusal, Request};
pub use module::Module;
pub use service::{Arguments, Outcome, Returns, Service, Work};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::config::ConfigError;
use crate::runtime::Runtime;
use crate::{BoxError, ProviderConfig, ServiceKey};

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
    /// The system refused a thread or a file descriptor.
    #[error("cannot start the provider's runtime: {0}")]
    Runtime(io::Error),
}

/// A running provider. Dropping it begins a [`shutdown`](Self::shutdown) that nobody waits for.
pub struct Provider {
    address: SocketAddr,
    server: Arc<Server>,
    /// Ends when the shutdown is complete.
    supervisor: JoinHandle<()>,
}

/// What the listener and its connections share.
struct Server {
    config: ProviderConfig,
    runtime: Runtime,
    dispatcher: Dispatcher,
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

    async fn launch(config: ProviderConfig, mut module: Module) -> Result<Self, StartError> {
        match Server::listen(config, module.take_services()) {
            Ok((server, address)) => {
                let supervisor = server
                    .runtime
                    .enter(|| tokio::spawn(server.clone().supervise(module)))
                    .expect("it has just started");
                Ok(Self { address, server, supervisor })
            }
            Err(error) => {
                module.close().await;
                Err(error)
            }
        }
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Its services, for a host that brings them calls by some other way.
    pub fn dispatcher(&self) -> &Dispatcher {
        &self.server.dispatcher
    }

    /// Tells consumers to call elsewhere, stops listening, waits for the calls in flight, closes
    /// the managed resources newest first, and ends the provider's threads.
    pub async fn shutdown(mut self) {
        self.server.draining.cancel();
        _ = (&mut self.supervisor).await;
        self.server.runtime.stop();
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        // The supervisor holds the server, whose runtime stops once the supervisor lets go of it.
        self.server.draining.cancel();
    }
}

impl Server {
    fn listen(
        config: ProviderConfig,
        services: Vec<Service>,
    ) -> Result<(Arc<Self>, SocketAddr), StartError> {
        config.validate()?;
        let dispatcher = Dispatcher::new(services, &config.executor)?;
        let runtime = Runtime::new(config.runtime.clone(), config.executor.io_threads, STACK_BYTES)
            .map_err(StartError::Runtime)?;
        let address = SocketAddr::new(config.host, config.port);
        let (socket, address) = runtime
            .enter(|| listener::bind(address))
            .expect("it has just started")
            .map_err(|cause| StartError::Listen { address, cause })?;
        let server =
            Arc::new(Self { config, runtime, dispatcher, draining: CancellationToken::new() });
        server.runtime.spawn(listener::accept(server.clone(), socket));
        Ok((server, address))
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
