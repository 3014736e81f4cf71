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
//! ```no_run
//! use rocketmq_proxy::{ProxyConfig, ProxyRuntime};
//!
//! #[tokio::main]
//! async fn main() -> rocketmq_proxy::ProxyResult<()> {
//!     let mut config = ProxyConfig::default();
//!     config.cluster.namesrv_addr = Some("127.0.0.1:9876".into());
//!
//!     ProxyRuntime::builder(config).build().serve().await
//! }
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
