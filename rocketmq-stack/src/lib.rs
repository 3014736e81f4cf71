//! RocketMQ and Dubbo in one dependency.
//!
//! Nothing is built by default. Each part is a module here, behind the feature of the same name.

#[cfg(feature = "namesrv")]
pub use rocketmq_namesrv as namesrv;
#[cfg(feature = "runtime")]
pub use rocketmq_runtime as runtime;
#[cfg(feature = "client")]
pub use {rocketmq_client as client, rocketmq_common as common, rocketmq_remoting as remoting};
