//! What the example programs share. The programs are in `src/bin`.

pub mod catalog;

use std::path::PathBuf;
use std::process::ExitCode;

use rocketmq_dubbo::config::ConfigError;
use rocketmq_dubbo::{BoxError, Properties};

/// Where a Dubbo example finds its settings.
#[derive(clap::Args)]
pub struct Settings {
    /// A properties file. Environment variables override its keys
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Settings {
    /// The file's properties, if there is one, under the environment's.
    pub fn properties(&self) -> Result<Properties, ConfigError> {
        Ok(self
            .config
            .as_ref()
            .map(Properties::load)
            .transpose()?
            .unwrap_or_default()
            .with_environment())
    }
}

/// Runs `program` with the command line's arguments, and prints why it failed, if it did.
#[tokio::main(flavor = "current_thread")]
pub async fn run_program<A: clap::Parser>(
    program: impl AsyncFnOnce(A) -> Result<(), BoxError>,
) -> ExitCode {
    let outcome = program(A::parse()).await.inspect_err(|error| eprintln!("error: {error}"));
    outcome.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// Catches Ctrl-C and SIGTERM from now on, and resolves at the first.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let (mut interrupt, mut terminate) = {
        use tokio::signal::unix::{SignalKind, signal};
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    #[cfg(windows)]
    let (mut interrupt, mut terminate) =
        (tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_close()?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
