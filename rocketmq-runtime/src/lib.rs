//! What every RocketMQ process needs, whatever it serves.
//!
//! | For | Use |
//! |---|---|
//! | Reading a TOML or Java-properties file | [`config`] |
//! | Tasks that end with their owner | [`ServiceContext`], [`ChildServiceContext`] |
//! | Start, readiness and one shutdown deadline | [`ServiceLifecycle`], [`Service`], [`ShutdownReport`] |
//! | Logging | [`TelemetryRuntimeGuard`] |
//! | Metrics, traces and the export of logs | [`observe`] |
//! | Long work that must delay no request | [`SideThreads`] |
//! | A binary's `main`: runtime, signals, probes, exit code | [`process`] |
//!
//! Only [`process`] and [`TelemetryRuntimeGuard::install`] touch what a whole process shares.
//!
//! ```
//! use std::time::Duration;
//! use rocketmq_runtime::ServiceContext;
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let sweeper = ServiceContext::current().child("sweeper");
//! sweeper.spawn_until_stopped(async {
//!     loop {
//!         tokio::time::sleep(Duration::from_secs(60)).await;
//!     }
//! });
//! sweeper.stop().await;
//! assert_eq!(sweeper.task_count(), 0);
//! # }
//! ```

pub mod config;
mod context;
mod directory;
pub mod http;
mod lifecycle;
mod listen;
pub mod observe;
mod probes;
pub mod process;
mod report;
pub mod security;
mod side;
mod telemetry;

pub use context::{ChildServiceContext, ServiceContext, TaskGuard};
pub use directory::{DEFAULT_DATA_DIRECTORY, replace_file};
pub use lifecycle::{
    DEFAULT_SHUTDOWN_TIMEOUT, LifecycleError, Phase, ReadinessCheck, Service, ServiceLifecycle,
};
pub use listen::{ListenError, listen};
pub use report::{ComponentReport, Outcome, ShutdownReport};
pub use rocketmq_common::create_directory;
pub use side::SideThreads;
pub use telemetry::{LogFilter, TelemetryError, TelemetryRuntimeGuard};

/// An error that its receiver can only report.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
