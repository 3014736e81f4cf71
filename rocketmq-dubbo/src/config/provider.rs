//! The `dubbo.*` keys of a provider.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;

use super::{
    ConfigError, MAX_MILLIS, Properties, RegistrationConfig, Section, check_ranges, choose,
    invalid, millis,
};
use crate::Protocol;
use crate::provider::Interceptor;

const PREFIX: &str = "dubbo.";

/// A provider's settings. Each field names its key under `dubbo.`.
#[derive(Debug, Clone)]
pub struct ProviderConfig {
    /// `protocol.host`: the address to listen on. If unset, it is loopback or, with a registry,
    /// this machine's address on the way there.
    pub host: Option<IpAddr>,
    /// `protocol.name`: what is spoken on `port`.
    pub protocol: Protocol,
    /// `protocol.port`. 0 picks a free one.
    pub port: u16,
    /// `protocols.tri.port`: a second port, on which the same services answer over Triple.
    pub triple_port: Option<u16>,
    /// `protocol.payload`: the largest request or reply, in bytes.
    pub payload_bytes: usize,
    /// `protocol.max-buffered-bytes`: what all connections may hold of unfinished requests and
    /// unread replies. It counts as four payloads at least.
    pub max_buffered_bytes: usize,
    /// `protocol.heartbeat`: a connection that is silent for three times this long is closed.
    pub heartbeat: Duration,
    /// `service.shutdown.wait`: how long shutting down waits for calls in flight.
    pub shutdown_wait: Duration,
    /// `provider.executor.*`.
    pub executor: ExecutorConfig,
    /// Set by `registry.address`.
    pub registration: Option<RegistrationConfig>,
    /// The host's runtime, with I/O and time enabled. Without one, the provider builds its own.
    pub runtime: Option<Handle>,
    /// What every call passes through, the outermost first.
    pub interceptors: Vec<Arc<dyn Interceptor>>,
}

/// How many calls a provider takes on. Each field names its key under `dubbo.provider.executor.`.
#[derive(Debug, Clone)]
pub struct ExecutorConfig {
    /// `thread-pool`.
    pub thread_pool: ThreadPool,
    /// `core-threads`: the workers that an eager pool keeps when idle.
    pub core_threads: usize,
    /// `max-threads`: the calls that run at once. Only a method that is not `async` takes a thread.
    pub max_threads: usize,
    /// `queue-capacity`: the calls that wait for their turn. One more is refused as overload.
    pub queue_capacity: usize,
    /// `idle-timeout-ms`: when an eager pool lets a further worker go.
    pub idle_timeout: Duration,
    /// `io-threads`: the threads of the provider's own runtime.
    pub io_threads: usize,
}

/// What becomes of idle workers. Every kind starts them on demand, before it queues a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ThreadPool {
    /// `eager`: those beyond the core end after the idle timeout.
    Eager,
    /// `fixed` or `limited`: they stay.
    Fixed,
}

impl Default for ProviderConfig {
    fn default() -> Self {
        Self {
            host: None,
            protocol: Protocol::Dubbo,
            port: Protocol::Dubbo.default_port(),
            triple_port: None,
            payload_bytes: 8 << 20,
            max_buffered_bytes: 512 << 20,
            heartbeat: Duration::from_secs(60),
            shutdown_wait: Duration::from_secs(10),
            executor: ExecutorConfig::default(),
            registration: None,
            runtime: None,
            interceptors: Vec::new(),
        }
    }
}

impl Default for ExecutorConfig {
    fn default() -> Self {
        Self {
            thread_pool: ThreadPool::Eager,
            core_threads: 1,
            max_threads: 8,
            queue_capacity: 16,
            idle_timeout: Duration::from_secs(30),
            io_threads: 1,
        }
    }
}

impl ProviderConfig {
    /// Reads the `dubbo.*` keys.
    pub fn from_properties(properties: &Properties) -> Result<Self, ConfigError> {
        Self::default().overridden_by(properties)
    }

    /// These settings, except for those that `properties` has a key for.
    pub fn overridden_by(self, properties: &Properties) -> Result<Self, ConfigError> {
        let mut keys = Section::new(properties, PREFIX);
        let protocol = keys.get("protocol.name", Protocol::from_scheme)?.unwrap_or(self.protocol);
        let is_usual_port = self.port == self.protocol.default_port();
        let port = if is_usual_port { protocol.default_port() } else { self.port };
        keys.choice("protocol.serialization", &[("hessian2", ())])?;
        let config = Self {
            host: keys.get("protocol.host", str::parse)?.or(self.host),
            protocol,
            port: keys.number("protocol.port")?.unwrap_or(port),
            triple_port: keys.number("protocols.tri.port")?.or(self.triple_port),
            payload_bytes: keys.number("protocol.payload")?.unwrap_or(self.payload_bytes),
            max_buffered_bytes: keys
                .number("protocol.max-buffered-bytes")?
                .unwrap_or(self.max_buffered_bytes),
            heartbeat: keys.millis("protocol.heartbeat")?.unwrap_or(self.heartbeat),
            shutdown_wait: keys.millis("service.shutdown.wait")?.unwrap_or(self.shutdown_wait),
            executor: self.executor.overridden_by(&mut keys)?,
            registration: RegistrationConfig::read(self.registration, &mut keys)?,
            runtime: self.runtime,
            interceptors: self.interceptors,
        };
        // Not every `DUBBO_` variable: Kubernetes sets several for a service named `dubbo-provider`.
        keys.finish("dubbo.provider.executor.")?;
        config.validate().map(|()| config)
    }

    /// Each port to listen on, with its protocol.
    pub(crate) fn ports(&self) -> Result<Vec<(Protocol, u16)>, ConfigError> {
        let mut ports = vec![(self.protocol, self.port)];
        if let Some(port) = self.triple_port {
            let refuse = |reason| invalid("dubbo.protocols.tri.port", port, reason);
            let triple = Protocol::from_scheme("tri").map_err(refuse)?;
            if triple == self.protocol {
                return Err(refuse("`dubbo.protocol.name` is tri already"));
            }
            ports.push((triple, port));
        }
        Ok(ports)
    }

    pub(crate) fn validate(&self) -> Result<(), ConfigError> {
        self.ports()?;
        self.registration.iter().try_for_each(RegistrationConfig::validate)?;
        let executor = &self.executor;
        check_ranges(
            PREFIX,
            [
                ("protocol.payload", self.payload_bytes, 1..=i32::MAX as usize),
                ("protocol.max-buffered-bytes", self.max_buffered_bytes, 1..=usize::MAX),
                ("protocol.heartbeat", millis(self.heartbeat), 10..=MAX_MILLIS),
                ("service.shutdown.wait", millis(self.shutdown_wait), 0..=MAX_MILLIS),
                ("provider.executor.max-threads", executor.max_threads, 1..=1 << 20),
                ("provider.executor.core-threads", executor.core_threads, 0..=executor.max_threads),
                ("provider.executor.queue-capacity", executor.queue_capacity, 0..=1 << 24),
                (
                    "provider.executor.idle-timeout-ms",
                    millis(executor.idle_timeout),
                    1..=MAX_MILLIS,
                ),
                ("provider.executor.io-threads", executor.io_threads, 1..=1024),
            ],
        )
    }
}

impl ExecutorConfig {
    fn overridden_by(self, keys: &mut Section<'_>) -> Result<Self, ConfigError> {
        let thread_pool = keys.get("provider.executor.thread-pool", |name| match name {
            "cached" => {
                Err("a cached pool has no bound. Use eager, and raise `max-threads`".into())
            }
            _ => choose(
                name,
                &[
                    ("eager", ThreadPool::Eager),
                    ("fixed", ThreadPool::Fixed),
                    ("limited", ThreadPool::Fixed),
                ],
            ),
        })?;
        Ok(Self {
            thread_pool: thread_pool.unwrap_or(self.thread_pool),
            core_threads: keys
                .number("provider.executor.core-threads")?
                .unwrap_or(self.core_threads),
            max_threads: keys.number("provider.executor.max-threads")?.unwrap_or(self.max_threads),
            queue_capacity: keys
                .number("provider.executor.queue-capacity")?
                .unwrap_or(self.queue_capacity),
            idle_timeout: keys
                .millis("provider.executor.idle-timeout-ms")?
                .unwrap_or(self.idle_timeout),
            io_threads: keys.number("provider.executor.io-threads")?.unwrap_or(self.io_threads),
        })
    }
}
