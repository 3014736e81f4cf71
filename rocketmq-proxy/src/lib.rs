//! The RocketMQ proxy: the gRPC protocol of the 5.x clients, and a remoting ingress, before an
//! embedded broker (local mode) or a cluster of ours or Apache's (cluster mode).
//!
//! ```text
//! gRPC ──────┐  permits, authorization,  ┌─ processor ── ServiceManager
//! remoting ──┘  hooks, metrics           └─ relay ────── RemotingBackend
//! ```
//!
//! [`ProxyRuntime::builder`] replaces any of these parts, and the [`ClientSessionRegistry`].
//!
//! ```
//! use rocketmq_proxy::{ProxyConfig, ProxyMode, ProxyRuntime};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let data = tempfile::tempdir()?;
//! // Before a cluster, keep the default mode and set `config.cluster.namesrv_addr`.
//! let mut config = ProxyConfig { mode: ProxyMode::Local, ..ProxyConfig::default() };
//! config.local.store_root_dir = Some(data.path().into());
//! config.local.broker_listen_port = Some(0);
//! config.grpc.listen_addr.set_port(0);
//!
//! let proxy = ProxyRuntime::builder(config).build().start().await?;
//! println!("gRPC clients connect to {}", proxy.grpc_addr());
//! proxy.shutdown().await?;
//! # Ok(()) }
//! ```

mod auth;
mod cluster;
pub mod config;
mod error;
mod gate;
mod grpc;
mod local;
mod metrics;
mod processor;
pub mod proto;
mod remoting;
mod runtime;
mod service;
mod session;

pub use cluster::ClusterServiceManager;
pub use config::{ProxyConfig, ProxyMode};
pub use error::{ProxyError, ProxyResult};
pub use gate::{Call, Envelope, Outcome, Protocol, ProxyAuthRuntime, ProxyHook};
pub use grpc::{Channel, Stubs};
pub use local::{LocalRemotingBackend, LocalServiceManager};
pub use metrics::{MetricsSnapshot, OperationMetrics, ProxyMetrics};
pub use remoting::RemotingBackend;
pub use runtime::{Proxy, ProxyRuntime, ProxyRuntimeBuilder};
pub use service::{
    BrokerQueues, Delivery, HalfMessage, Lease, LeaseHandle, LiteChange, Place, Pull, Pulled,
    Receive, Route, Sent, ServiceManager, Verdict,
};
pub use session::{ClientSessionRegistry, InMemorySessionRegistry, Notices, Session};
pub use tonic;
