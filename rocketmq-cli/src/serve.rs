//! `rocketmq serve`: all that a client needs, in one process.

use std::net::IpAddr;
use std::path::PathBuf;

use rocketmq_stack::auth::{SecurityConfig, TlsMode};
use rocketmq_stack::bridge::BridgeConfig;
use rocketmq_stack::broker::Builder;
use rocketmq_stack::broker::config::{
    Advertised, BrokerConfig, FlushDiskType, Source, ValidatedBrokerConfig,
};
use rocketmq_stack::runtime::BoxError;
use rocketmq_stack::runtime::process::{Environment, print_line};
use rocketmq_stack::{Ports, Standalone, StandaloneError};

use crate::console;

#[derive(clap::Args)]
pub struct Args {
    /// The broker's settings, in TOML (.toml) or Apache's properties (.conf, .properties); the
    /// other options outrank them
    #[arg(short, long, alias = "configFile", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where messages and log files are kept [default: rocketmq-data]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// When a message is acknowledged [default: sync]
    #[arg(long)]
    flush: Option<Flush>,
    /// The address to listen on [default: 127.0.0.1, or every interface with --advertise]
    #[arg(long, value_name = "ADDR")]
    bind: Option<IpAddr>,
    /// The broker's address as clients must dial it, behind NAT or a forwarded port
    #[arg(long, value_name = "HOST[:PORT]")]
    advertise: Option<Advertised>,
    /// The broker's port; it also takes the one two below. 0 takes a free pair [default: 10911]
    #[arg(long)]
    port: Option<u16>,
    /// The name server's port; 0 takes a free one
    #[arg(long, value_name = "PORT", default_value_t = Ports::default().namesrv)]
    namesrv_port: u16,
    /// The port for gRPC clients, with TLS or without; 0 takes a free one, as does --namesrv-port 0
    #[arg(long, value_name = "PORT", default_value_t = Ports::default().grpc, default_value_if("namesrv_port", "0", "0"))]
    grpc_port: u16,
    /// What to log, such as `debug`; outranks RUST_LOG and the file
    #[arg(long, value_name = "DIRECTIVE")]
    log_filter: Option<String>,
    #[command(flatten)]
    console: console::Options,
    /// Run without the web console
    #[arg(long, conflicts_with = "console")]
    no_console: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Flush {
    /// Once it is on disk
    Sync,
    /// Once the operating system has it: a power cut can lose the last half second
    Async,
}

pub async fn run(args: Args) -> Result<(), BoxError> {
    let environment = Environment::of_process();
    let mut file = args.config.as_deref().map(|path| Source::read(path, None)).transpose()?;
    let bridge = file.as_mut().map(BridgeConfig::take_from).transpose()?.flatten();
    let config = args.broker_config(file, &environment)?;
    let security = config.sections().security.clone();
    let console = args.console(&security);
    let binds = Vec::from_iter(console.as_ref().map(console::Options::bind));
    let (broker, process) =
        Builder::for_binary(config, &environment, args.log_filter.as_deref(), &binds)?;
    let console = console.map(console::Options::listen).transpose()?;

    let start = async {
        let mut server = Standalone::start_with(
            broker.build(),
            Ports { namesrv: args.namesrv_port, grpc: args.grpc_port },
            &process.context,
        )
        .await?;
        if let Some(bridge) = bridge {
            server = server.with_bridge(bridge).await?;
        }
        let (client_for, algorithm) = (server.clients_on_behalf(), security.access.algorithm);
        let console = console
            .map(|port| port.serve(&process.context.child("console"), algorithm, client_for));
        let console = console.map_or(String::new(), |url| format!(", console on {url}"));
        print_line(format_args!("RocketMQ is ready: {server}{console}"));
        Ok::<_, StandaloneError>(server)
    };
    process.lifecycle.run(start).await?;
    Ok(())
}

impl Args {
    /// Where TLS is enforced, a port in plain text must be asked for.
    fn console(&self, security: &SecurityConfig) -> Option<console::Options> {
        let options = self.console.clone();
        let is_wanted = options.are_given() || security.tls.mode != TlsMode::Enforcing;
        (is_wanted && !self.no_console)
            .then(|| if self.namesrv_port == 0 { options.on_free_port() } else { options })
    }

    fn broker_config(
        &self,
        file: Option<Source>,
        environment: &Environment,
    ) -> Result<ValidatedBrokerConfig, BoxError> {
        let mut config = file.map(BrokerConfig::from_source).transpose()?.unwrap_or_default();
        if let Some(directory) = &self.data {
            config.set_data_directory(directory);
        }
        config.store.flush = match self.flush {
            Some(Flush::Sync) => FlushDiskType::Sync,
            Some(Flush::Async) => FlushDiskType::Async,
            None => config.store.flush,
        };
        config.broker.bind = self.bind.or(config.broker.bind);
        config.broker.advertise = self.advertise.clone().or(config.broker.advertise);
        config.broker.port = self.port.unwrap_or(config.broker.port);
        config.security.apply_environment(environment)?;
        config.observability.apply_environment(environment)?;
        Ok(config.validate()?)
    }
}
