//! A name server, a broker and a gRPC proxy in one process: all that a client needs.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use rocketmq_broker::config::{BrokerConfig, ConfigError, Listener, MAIN_LISTENER};
use rocketmq_broker::{
    Broker, BrokerBootstrap, BrokerStartupError, Builder, Configured, Initialized, Running,
};
use rocketmq_client::{Client, ClientBuilder};
use rocketmq_namesrv::{NameServer, NamesrvConfig, StartError};
use rocketmq_proxy::{LocalServiceManager, Proxy, ProxyConfig, ProxyError, ProxyRuntime};
use rocketmq_runtime::{
    BoxError, ChildServiceContext, ReadinessCheck, Service, ServiceContext, ShutdownReport,
    TelemetryRuntimeGuard,
};

#[cfg(feature = "bridge")]
use crate::bridge::{Bridge, BridgeConfig, BridgeError};
use crate::in_process::{Entrances, Passage};

/// The settings of a [`Standalone`].
#[derive(Clone, Debug)]
pub struct StandaloneConfig {
    /// The broker's. Every port listens on the address of its main listener.
    pub broker: BrokerConfig,
    /// The ports of the other parts.
    pub ports: Ports,
}

/// The ports that a [`Standalone`] opens beside the broker's. 0 takes a free one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ports {
    /// The name server's.
    pub namesrv: u16,
    /// That of the gRPC proxy, which takes TLS and plain text.
    pub grpc: u16,
}

impl Default for Ports {
    fn default() -> Self {
        Self {
            namesrv: NamesrvConfig::default().port,
            grpc: ProxyConfig::default().grpc.listen_addr.port(),
        }
    }
}

impl StandaloneConfig {
    /// The defaults, on loopback and the usual ports, with the data in `directory`.
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        let mut broker = BrokerConfig::default();
        broker.set_data_directory(directory);
        Self { broker, ports: Ports::default() }
    }

    /// The same on free ports, so that many can run side by side.
    #[must_use]
    pub fn on_free_ports(mut self) -> Self {
        self.broker.broker.port = 0;
        self.ports = Ports { namesrv: 0, grpc: 0 };
        self
    }
}

/// Why a [`Standalone`] did not start. Whatever had started has been stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StandaloneError {
    /// The settings contradict each other.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The broker did not start.
    #[error(transparent)]
    Broker(#[from] BrokerStartupError),
    /// A name server did not start.
    #[error(transparent)]
    NameServer(#[from] StartError),
    /// The gRPC proxy did not start.
    #[error(transparent)]
    Proxy(#[from] ProxyError),
    /// The Dubbo bridge did not start.
    #[cfg(feature = "bridge")]
    #[error(transparent)]
    Bridge(#[from] BridgeError),
}

/// What `rocketmq serve` runs: a name server, a broker that is registered with it, and a gRPC
/// proxy before that broker.
///
/// ```
/// use rocketmq_stack::client::Message;
/// use rocketmq_stack::{Standalone, StandaloneConfig};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let directory = tempfile::tempdir()?;
/// let server = Standalone::start(StandaloneConfig::new(directory.path()).on_free_ports()).await?;
/// println!("give any RocketMQ client the name server {}", server.namesrv_address());
/// server.client().producer().send(&Message::new("orders", "two coffees")).await?;
/// assert!(server.shutdown().await.is_healthy());
/// # Ok(()) }
/// ```
#[must_use = "dropping it stops the server"]
pub struct Standalone {
    proxy: Proxy,
    broker: BrokerBootstrap<Running>,
    /// That of the main listener, and then those of the others that ask for one.
    name_servers: Vec<(String, NameServer)>,
    pub(crate) entrances: Arc<Entrances>,
    #[cfg(feature = "bridge")]
    bridges: Vec<Bridge>,
}

impl Standalone {
    /// Starts on the current runtime, and returns once clients can send.
    pub async fn start(config: StandaloneConfig) -> Result<Self, StandaloneError> {
        let context = ServiceContext::current();
        let builder = Builder::new(context.child("broker"), TelemetryRuntimeGuard::inherited());
        let broker = builder.with_validated_config(config.broker.validate()?).build();
        // Boxed, so that a test can start many on its small stack.
        Box::pin(Self::start_with(broker, config.ports, &context)).await
    }

    /// The same around a broker that the caller has built, with its own clock or disk, say.
    pub async fn start_with(
        broker: BrokerBootstrap<Configured>,
        ports: Ports,
        context: &ServiceContext,
    ) -> Result<Self, StandaloneError> {
        Self::assemble(broker, ports, ProxyConfig::default(), context).await
    }

    pub(crate) async fn assemble(
        broker: BrokerBootstrap<Configured>,
        ports: Ports,
        proxy: ProxyConfig,
        context: &ServiceContext,
    ) -> Result<Self, StandaloneError> {
        broker.config().check_role_is_fixed()?;
        // The store comes first: its lock also covers the name servers' files.
        let mut broker = broker.initialize().await?;
        let mut name_servers = Vec::new();
        let started = match start_name_servers(
            &mut broker,
            ports,
            &context.child("namesrv"),
            &mut name_servers,
        ) {
            Ok(()) => broker.start().await.map_err(StandaloneError::from),
            Err(error) => {
                broker.shutdown().await;
                Err(error.into())
            }
        };
        let error = match started {
            Ok(broker) => match start_proxy(&broker, proxy, ports.grpc, context).await {
                Ok(proxy) => {
                    name_servers.iter().for_each(|(_, server)| server.report_to(broker.observer()));
                    let entrances = Arc::new(Entrances::new(&name_servers[0].1, &broker));
                    return Ok(Self {
                        proxy,
                        broker,
                        name_servers,
                        entrances,
                        #[cfg(feature = "bridge")]
                        bridges: Vec::new(),
                    });
                }
                Err(error) => {
                    broker.shutdown().await;
                    error.into()
                }
            },
            Err(error) => error,
        };
        stop_name_servers(name_servers, &mut ShutdownReport::default()).await;
        Err(error)
    }

    /// Adds a Dubbo bridge, which reaches this server with no socket and stops before it does.
    #[cfg(feature = "bridge")]
    pub async fn with_bridge(mut self, config: BridgeConfig) -> Result<Self, StandaloneError> {
        let started = if self.broker.security().guard.is_some() && config.credentials.is_none() {
            let remedy = "authentication is on, so set `bridge.accessKey` and `bridge.secretKey`";
            Err(BridgeError::new("reach the broker", remedy))
        } else {
            Bridge::start(self.client_builder(), config).await
        };
        match started {
            Ok(bridge) => {
                self.bridges.push(bridge);
                Ok(self)
            }
            Err(error) => {
                self.shutdown().await;
                Err(error.into())
            }
        }
    }

    /// A new client that reaches this server with no socket.
    pub fn client(&self) -> Client {
        self.client_builder().build().expect("the default settings are valid")
    }

    /// The same, to be given credentials or other settings. The broker's rules of access apply to
    /// it as to any client; the name server trusts it.
    pub fn client_builder(&self) -> ClientBuilder {
        let passage = Arc::new(Passage::default());
        passage.lead_to(&self.entrances);
        passage.client_builder()
    }

    /// Makes such clients for a gateway. The broker takes each to be at the address that it is made
    /// with, so that policies and the audit log are about the gateway's own client.
    pub fn clients_on_behalf(&self) -> impl Fn(SocketAddr) -> ClientBuilder + Send + Sync + use<> {
        let entrances = Arc::downgrade(&self.entrances);
        move |peer| Arc::new(Passage::new(entrances.clone(), peer)).client_builder()
    }

    /// The address to give to clients in this process or on this host.
    pub fn namesrv_address(&self) -> SocketAddr {
        dialable(self.name_servers[0].1.address())
    }

    /// The broker's own address, which clients learn from the name server.
    pub fn broker_address(&self) -> SocketAddr {
        dialable(self.broker.address())
    }

    /// The endpoint to give to gRPC clients in this process or on this host.
    pub fn grpc_address(&self) -> SocketAddr {
        dialable(self.proxy.grpc_addr())
    }

    /// The gRPC proxy: its sessions and counters.
    pub fn proxy(&self) -> &Proxy {
        &self.proxy
    }

    /// The broker's typed API.
    pub fn broker(&self) -> &Broker {
        self.broker.broker()
    }

    /// The running broker: its settings, listeners, readiness and in-process connector.
    pub fn bootstrap(&self) -> &BrokerBootstrap<Running> {
        &self.broker
    }

    /// Answers or refuses every request in flight, closes the store and frees the ports.
    pub async fn shutdown(self) -> ShutdownReport {
        let mut report = ShutdownReport::default();
        Box::pin(self.stop(&mut report)).await;
        report
    }
}

async fn start_proxy(
    broker: &BrokerBootstrap<Running>,
    mut config: ProxyConfig,
    port: u16,
    context: &ServiceContext,
) -> Result<Proxy, ProxyError> {
    config.grpc.listen_addr = SocketAddr::new(broker.address().ip(), port);
    config.mode = rocketmq_proxy::ProxyMode::Local;
    config.cluster.broker_cluster_name.clone_from(&broker.broker().settings().cluster_name);
    config.cluster.instance_name.clone_from(&broker.broker().settings().broker_name);
    config.runtime.max_buffered_bytes =
        broker.config().sections().broker.max_buffered_bytes.get() as usize;
    config.grpc.allow_bodies_of(broker.broker().settings().max_message_bytes);
    let services = LocalServiceManager::new(broker.broker().clone(), broker.store_host());
    let proxy = ProxyRuntime::builder(config)
        .with_service_manager(Arc::new(services))
        .with_security(broker.security().clone())
        .with_observer(broker.observer().clone())
        .with_clock(broker.broker().clock().clone());
    proxy.with_context(context.clone()).build().start().await
}

fn start_name_servers(
    broker: &mut BrokerBootstrap<Initialized>,
    ports: Ports,
    context: &ChildServiceContext,
    started: &mut Vec<(String, NameServer)>,
) -> Result<(), StartError> {
    let keys = broker.config().store_root().join(NamesrvConfig::KV_FILE);
    for Listener { name, bind, namesrv_port, .. } in broker.config().listeners().to_vec() {
        let (port, kv_path) = match namesrv_port {
            _ if name == MAIN_LISTENER => (ports.namesrv, keys.clone()),
            Some(port) => (port, keys.with_extension(format!("{name}.json"))),
            None => continue,
        };
        let config = NamesrvConfig {
            bind: bind.ip(),
            port,
            kv_path: Some(kv_path),
            ..NamesrvConfig::default()
        };
        let server =
            NameServer::start_with(config, broker.security().clone(), context.child(&name))?;
        broker.add_name_server(&name, dialable(server.address()), server.trusted_connector());
        started.push((name, server));
    }
    Ok(())
}

async fn stop_name_servers(name_servers: Vec<(String, NameServer)>, report: &mut ShutdownReport) {
    for (_, server) in name_servers {
        server.stop(report).await;
    }
}

/// Where this host reaches something that listens on `address`.
pub(crate) fn dialable(address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => (Ipv4Addr::LOCALHOST, address.port()).into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => (Ipv6Addr::LOCALHOST, address.port()).into(),
        _ => address,
    }
}

impl Service for Standalone {
    async fn stop(self, report: &mut ShutdownReport) {
        #[cfg(feature = "bridge")]
        for bridge in self.bridges {
            report.finish("bridge", bridge.shutdown()).await;
        }
        self.proxy.stop(report).await;
        self.broker.stop(report).await;
        stop_name_servers(self.name_servers, report).await;
    }

    async fn failed(&self) -> BoxError {
        self.broker.failed().await
    }

    fn readiness_check(&self) -> ReadinessCheck {
        self.broker.readiness_check()
    }
}

/// Every address, and the data directory.
impl fmt::Display for Standalone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (listener, server) in &self.name_servers {
            match listener.as_str() {
                MAIN_LISTENER => write!(f, "name server on {}, ", server.address())?,
                listener => write!(f, "name server for {listener} on {}, ", server.address())?,
            }
        }
        let (grpc, data) = (self.proxy.grpc_addr(), self.broker.config().store_root().display());
        write!(f, "{}, gRPC on {grpc}, ", self.broker)?;
        #[cfg(feature = "bridge")]
        for address in self.bridges.iter().filter_map(Bridge::publisher_address) {
            write!(f, "Dubbo publisher on {address}, ")?;
        }
        write!(f, "data in {data}")
    }
}

impl fmt::Debug for Standalone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Standalone({self})")
    }
}
