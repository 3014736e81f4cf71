//! The `rocketmq` command. Each subcommand is a module with its `Args` and a `run` function.

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use rocketmq_stack::runtime::{BoxError, process};

/// A RocketMQ server and its tools.
#[derive(Parser)]
#[command(name = "rocketmq", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {}

fn main() -> ExitCode {
    process::main("rocketmq", run())
}

async fn run() -> Result<(), BoxError> {
    match Cli::try_parse().map(|cli| cli.command) {
        Err(usage) => usage.exit(),
    }
}
