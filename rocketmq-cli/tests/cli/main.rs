//! Tests of the `rocketmq` binary.

mod reference;
mod serve;
mod server;
mod under_load;
