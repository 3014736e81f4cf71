//! Tests of the `rocketmq` binary.

mod bench;
mod bridge;
#[cfg(all(feature = "otlp-logs", feature = "otlp-metrics", feature = "otlp-traces"))]
mod collector;
mod commands;
mod console;
mod metrics;
#[cfg(all(feature = "otlp-logs", feature = "otlp-metrics", feature = "otlp-traces"))]
mod otlp;
mod reference;
mod security;
mod serve;
mod server;
mod shell;
mod store;
mod under_load;
