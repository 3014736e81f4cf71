//! The `rocketmq` command. Each subcommand is a module with its `Args` and a `run` function.

mod access;
mod bench;
mod commands;
mod console;
mod controllers;
mod dubbo;
mod import;
mod namesrv;
mod operations;
mod serve;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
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
    /// Run a whole server: a name server, a broker, a gRPC proxy and the web console
    Serve(serve::Args),
    /// Send a message, or each line of standard input
    Send(commands::send::Args),
    /// Print a topic's messages, without moving any group's offsets
    Consume(commands::consume::Args),
    /// List, create, change, purge and delete topics
    Topic(commands::topic::Args),
    /// See consumer groups and their lag, and reset their offsets
    Group(commands::group::Args),
    /// Find a message, or list the newest and the pending ones
    Message(commands::message::Args),
    /// List dead letters, and redrive them
    Dlq(commands::dlq::Args),
    /// Manage users and their rights
    User(commands::user::Args),
    /// Show the brokers, their roles and their replicas
    Cluster(commands::cluster::Args),
    /// Look for what is wrong with a cluster
    Doctor(commands::doctor::Args),
    /// Run the web console alone, for a cluster of several brokers
    Console(console::Args),
    /// Run a name server alone, for a cluster of several brokers
    Namesrv(namesrv::Args),
    /// Show the failover controllers, or change who they are
    Controllers(controllers::Args),
    /// Turn the store of a stopped Apache RocketMQ broker into one of ours
    Import(import::Args),
    /// Check or show the data directory of a broker that is not running
    Store(commands::store::Args),
    /// Put a load on any RocketMQ server, and measure it
    Bench(bench::Args),
    /// Work with Dubbo services
    Dubbo(dubbo::Args),
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    process::main("rocketmq", run(Cli::parse().command))
}

async fn run(command: Command) -> Result<(), BoxError> {
    match command {
        Command::Serve(args) => serve::run(args).await,
        Command::Send(args) => commands::send::run(args).await,
        Command::Consume(args) => commands::consume::run(args).await,
        Command::Topic(args) => commands::topic::run(args).await,
        Command::Group(args) => commands::group::run(args).await,
        Command::Message(args) => commands::message::run(args).await,
        Command::Dlq(args) => commands::dlq::run(args).await,
        Command::User(args) => commands::user::run(args).await,
        Command::Cluster(args) => commands::cluster::run(args).await,
        Command::Doctor(args) => commands::doctor::run(args).await,
        Command::Console(args) => console::run(args).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "rocketmq", &mut script);
            process::print_line(String::from_utf8(script)?.trim_end());
            Ok(())
        }
        Command::Store(args) => commands::store::run(args).await,
        Command::Bench(args) => bench::run(args).await,
        Command::Controllers(args) => controllers::run(args).await,
        Command::Dubbo(args) => dubbo::run(args).await,
        Command::Import(args) => import::run(args).await,
        Command::Namesrv(args) => namesrv::run(args).await,
    }
}

#[test]
fn no_two_options_of_a_command_clash() {
    Cli::command().debug_assert();
}
