//! RocketMQ and Dubbo in one dependency.
//!
//! Nothing is built by default. Each part is a module here, behind the feature of the same name.
//! The feature `standalone` adds `Standalone`: a whole server in one call.

#[cfg(feature = "standalone")]
mod standalone;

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
