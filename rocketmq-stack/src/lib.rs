//! RocketMQ and Dubbo in one dependency.
//!
//! Nothing is built by default. Each part is behind a feature:
//!
//! | Feature | Gives |
//! |---|---|
//! | `standalone` | `Standalone`: a name server, a broker and a gRPC proxy in one call, and clients that reach it with no socket |
//! | `test-support` | `testing`: the same for one test, with a clock to move and faults to inject |
//! | `client` | `client`: producers, consumers and administration, for any RocketMQ 5 |
//! | `dubbo` | `dubbo`: consumers and providers. The features `dubbo-*` are those of that crate |
//! | `bridge` | `bridge`: topics to Dubbo methods, and a Dubbo service to topics |
//! | `broker`, `namesrv`, `proxy` | Each server alone |
//! | `controller` | The failover controller, in the name server |
//! | `auth`, `runtime` | Users and policies; lifecycle, logging and configuration files |
//! | `prometheus` | The port that Prometheus scrapes |
//!
//! ```
//! # #[cfg(not(feature = "standalone"))] fn main() {}
//! # #[cfg(feature = "standalone")]
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let data = tempfile::tempdir()?;
//! use rocketmq_stack::client::Message;
//! use rocketmq_stack::{Standalone, StandaloneConfig};
//!
//! let server = Standalone::start(StandaloneConfig::new(data.path()).on_free_ports()).await?;
//! let client = server.client();
//! client.producer().send(&Message::new("orders", "two coffees")).await?;
//!
//! let delivery = client.pop_consumer("billing", "orders").start().await?.receive().await?;
//! assert_eq!(delivery.message().text()?, "two coffees");
//! delivery.ack().await?;
//! server.shutdown().await;
//! # Ok(()) }
//! ```

#[cfg(feature = "bridge")]
pub mod bridge;
#[cfg(feature = "standalone")]
mod in_process;
#[cfg(feature = "standalone")]
mod standalone;
#[cfg(feature = "test-support")]
pub mod testing;

#[cfg(feature = "auth")]
pub use rocketmq_auth as auth;
#[cfg(feature = "broker")]
pub use rocketmq_broker as broker;
#[cfg(feature = "client")]
pub use rocketmq_client as client;
#[cfg(feature = "dubbo")]
pub use rocketmq_dubbo as dubbo;
#[cfg(feature = "namesrv")]
pub use rocketmq_namesrv as namesrv;
#[cfg(feature = "proxy")]
pub use rocketmq_proxy as proxy;
#[cfg(feature = "runtime")]
pub use rocketmq_runtime as runtime;
#[cfg(feature = "standalone")]
pub use standalone::{Ports, Standalone, StandaloneConfig, StandaloneError};
#[cfg(any(feature = "broker", feature = "client"))]
pub use {rocketmq_common as common, rocketmq_remoting as remoting};
