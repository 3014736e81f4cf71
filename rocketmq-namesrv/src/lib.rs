//! RocketMQ's name server: it tells clients which brokers hold a topic.
//!
//! Brokers, ours or Apache's, register with every name server of their cluster. Routes live in
//! memory and name servers never talk to each other, so one that restarts is simply told again.
//!
//! ```
//! use rocketmq_namesrv::{NameServer, NamesrvConfig};
//! use rocketmq_runtime::ServiceContext;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), rocketmq_namesrv::StartError> {
//! let config = NamesrvConfig { port: 0, ..NamesrvConfig::default() };
//! let server = NameServer::start(config, ServiceContext::current().child("namesrv"))?;
//! assert_ne!(server.address().port(), 0);
//! server.shutdown().await;
//! # Ok(()) }
//! ```

mod config;
#[cfg(feature = "controller")]
pub mod controller;
mod kv;
mod metrics;
mod registration;
mod requests;
mod routes;
mod server;

pub use config::NamesrvConfig;
pub use kv::KvError;
pub use server::{NameServer, StartError};
