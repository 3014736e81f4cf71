//! Tests of the `rocketmq` binary.

mod bench;
mod reference;
mod security;
mod serve;
mod server;
mod under_load;
