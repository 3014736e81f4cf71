//! The `rocketmq` command. Each subcommand is a module with its `Args` and a `run` function.

mod access;
mod bench;
mod controllers;
mod dubbo;
mod import;
mod namesrv;
mod serve;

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
enum Command {
    /// Run a whole server: a name server and a broker
    Serve(serve::Args),
    /// Run a name server alone, for a cluster of several brokers
    Namesrv(namesrv::Args),
    /// Show the failover controllers, or change who they are
    Controllers(controllers::Args),
    /// Turn the store of a stopped Apache RocketMQ broker into one of ours
    Import(import::Args),
    /// Put a load on any RocketMQ server, and measure it
    Bench(bench::Args),
    /// Work with Dubbo services
    Dubbo(dubbo::Args),
}

fn main() -> ExitCode {
    process::main("rocketmq", run(Cli::parse().command))
}

async fn run(command: Command) -> Result<(), BoxError> {
    match command {
        Command::Serve(args) => serve::run(args).await,
        Command::Bench(args) => bench::run(args).await,
        Command::Controllers(args) => controllers::run(args).await,
        Command::Dubbo(args) => dubbo::run(args).await,
        Command::Import(args) => import::run(args).await,
        Command::Namesrv(args) => namesrv::run(args).await,
    }
}
