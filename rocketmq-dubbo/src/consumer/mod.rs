//! Calling providers.
//!
//! A [`Consumer`] owns the connections. A [`Reference`] is its view of one service, with a bulkhead
//! and a [`ProviderList`]. An [`Invoker`] is one method of that, and makes each [`Call`]. The
//! reference picks a provider and hands the call to a [`DubboTransport`].
//!
//! A call whose bytes may have been sent is never repeated, unless it was declared safe.

mod call;
mod error;
mod interceptor;
mod metrics;
mod native;
mod providers;
mod published;
mod reference;
mod ring;
mod routing;
mod spec;
mod transport;

use std::sync::Arc;

pub use call::{Call, Invoker, Response};
pub use error::CallError;
#[cfg(feature = "registry")]
pub(crate) use error::some_of;
pub use interceptor::{Interceptor, Outbound};
pub use metrics::{Metric, Metrics};
pub use providers::{Endpoint, ProviderList};
pub use reference::Reference;
pub use spec::ReferenceSpec;
pub use transport::{DubboTransport, Invocation, Reply};

use crate::ConsumerConfig;
use crate::config::{ConfigError, Plane};
#[cfg(feature = "registry")]
use crate::registry::{Discovery, Survey};
use crate::runtime::Runtime;

/// Opening a session with a registry takes 150 KiB of stack in an unoptimised build.
const REGISTRY_STACK_BYTES: usize = 512 << 10;

/// Why a consumer could not be made.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// A setting is out of range.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The system refused a thread or a file descriptor.
    #[error("cannot start the consumer's runtime: {0}")]
    Runtime(#[from] std::io::Error),
}

/// The connections and threads for calling providers. Make one, and clone it.
///
/// They are released by [`close`](Self::close), or when the last clone and client is dropped.
#[derive(Clone)]
pub struct Consumer(Arc<Shared>);

struct Shared {
    config: Arc<ConsumerConfig>,
    metrics: Arc<Metrics>,
    /// Absent if the consumer is disabled.
    engine: Option<Engine>,
}

struct Engine {
    runtime: Arc<Runtime>,
    transport: Arc<dyn DubboTransport>,
    #[cfg(feature = "registry")]
    discovery: Option<Arc<Discovery>>,
}

impl Consumer {
    /// A consumer on the plane that `config` names. It connects to nothing yet.
    pub fn new(config: ConsumerConfig) -> Result<Self, StartError> {
        Self::start(config, native::transport)
    }

    /// A consumer whose calls are carried by the host's own transport.
    pub fn with_transport(
        config: ConsumerConfig,
        transport: Arc<dyn DubboTransport>,
    ) -> Result<Self, StartError> {
        Self::start(config, |_, _, _| transport)
    }

    fn start(
        config: ConsumerConfig,
        transport: impl FnOnce(
            Arc<ConsumerConfig>,
            Arc<Runtime>,
            Arc<Metrics>,
        ) -> Arc<dyn DubboTransport>,
    ) -> Result<Self, StartError> {
        config.validate()?;
        let (config, metrics) = (Arc::new(config), Arc::<Metrics>::default());
        if let Some(registry) = config.registry.as_ref().filter(|_| !config.providers.is_empty()) {
            tracing::warn!(%registry, "`providers` is set, so calls do not use the registry");
        }
        let mut engine = None;
        if config.enabled {
            // The blocking plane needs a runtime only for its timers.
            let threads = if config.plane == Plane::TokioDemux { config.async_workers } else { 1 };
            let stack_bytes = config.thread_stack_bytes
                + config.registry.as_ref().map_or(0, |_| REGISTRY_STACK_BYTES);
            let runtime = Arc::new(Runtime::new(config.runtime.clone(), threads, stack_bytes)?);
            engine = Some(Engine {
                transport: transport(config.clone(), runtime.clone(), metrics.clone()),
                #[cfg(feature = "registry")]
                discovery: Discovery::new(&config, &runtime),
                runtime,
            });
        }
        Ok(Self(Arc::new(Shared { config, metrics, engine })))
    }

    /// Refers to a service. Unless `lazy`, it connects first; with `check`, it fails if it cannot.
    pub async fn reference(&self, spec: impl Into<ReferenceSpec>) -> Result<Reference, CallError> {
        Reference::open(self.clone(), spec.into()).await
    }

    /// Asks the registry for the providers of one interface, or of all, in every group and version.
    #[cfg(feature = "registry")]
    pub async fn survey(&self, interface: Option<&str>) -> Result<Survey, CallError> {
        let unset =
            || crate::config::invalid("reactor.dubbo.registry-address", "", "it is not set");
        let discovery = self.engine()?.discovery.as_ref();
        discovery.ok_or_else(|| CallError::Config(unset().into()))?.survey(interface).await
    }

    /// The settings in force.
    pub fn config(&self) -> &ConsumerConfig {
        &self.0.config
    }

    /// What the consumer has done so far.
    pub fn metrics(&self) -> &Arc<Metrics> {
        &self.0.metrics
    }

    /// Fails the calls in flight, leaves the registry, closes every socket and ends its threads.
    pub async fn close(&self) {
        let Some(engine) = &self.0.engine else { return };
        let Engine { runtime, transport, .. } = engine;
        transport.close();
        #[cfg(feature = "registry")]
        if let Some(discovery) = &engine.discovery {
            discovery.leave().await;
        }
        runtime.abort_tasks();
        runtime.tasks_ended().await;
        runtime.stop();
    }

    fn engine(&self) -> Result<&Engine, CallError> {
        self.0.engine.as_ref().ok_or(CallError::Disabled)
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.transport.close();
        self.runtime.stop();
    }
}
