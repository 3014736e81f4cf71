//! Tests of the `rocketmq` binary.

mod bench;
mod metrics;
mod reference;
mod security;
mod serve;
mod server;
mod under_load;
