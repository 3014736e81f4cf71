//! The proxy as a process.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use rocketmq_proxy::config::parse_listen_addr;
use rocketmq_proxy::{ProxyConfig, ProxyMode, ProxyRuntime};
use rocketmq_runtime::config::Value;
use rocketmq_runtime::process::{self, Environment, Process};
use rocketmq_runtime::{BoxError, LogFilter, TelemetryRuntimeGuard};

const NAME: &str = "rocketmq-proxy-rust";

/// Serves RocketMQ's gRPC protocol, and optionally remoting, before a cluster or an embedded broker.
#[derive(Parser)]
#[command(name = NAME, version, rename_all = "camelCase")]
struct Options {
    /// A TOML, YAML or JSON file, or the rmq-proxy.json of Apache's proxy. Options override it
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where the messages are [default: cluster]
    #[arg(long, value_name = "cluster|local", value_parser = mode)]
    mode: Option<ProxyMode>,
    /// Where to serve gRPC [default: 127.0.0.1:8081]
    #[arg(long, value_name = "IP:PORT", value_parser = address)]
    grpc_listen_addr: Option<SocketAddr>,
    /// Open the remoting ingress
    #[arg(long)]
    enable_remoting: bool,
    /// Where to serve it [default: 127.0.0.1:8080]
    #[arg(long, value_name = "IP:PORT", value_parser = address)]
    remoting_listen_addr: Option<SocketAddr>,
    /// Name servers, separated by `;` [default: the file's, else those in NAMESRV_ADDR]
    #[arg(short, long, value_name = "HOST:PORT")]
    namesrv_addr: Option<String>,
    /// Print the effective settings as TOML, and open no port
    #[arg(long)]
    print_config: bool,
}

fn mode(text: &str) -> Result<ProxyMode, String> {
    Value::parse(text).ok_or_else(|| format!("expected {}", ProxyMode::expected()))
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    parse_listen_addr(text).ok_or("expected an IP address and a port, such as 0.0.0.0:8081")
}

fn main() -> ExitCode {
    process::main(NAME, run(Options::parse()))
}

async fn run(options: Options) -> Result<(), BoxError> {
    let environment = Environment::of_process();
    let _telemetry =
        TelemetryRuntimeGuard::install(environment.log_filter(None, LogFilter::default())?, None)?;
    let config = options.configuration(&environment)?;
    if options.print_config {
        process::print_line(config.to_toml().trim_end());
        return Ok(());
    }

    let mut binds = vec![config.grpc.listen_addr.ip()];
    binds.extend(config.remoting.enabled.then(|| config.remoting.listen_addr.ip()));
    binds.extend(config.observability.prometheus_address().map(|address| address.ip()));
    let mut protection = config.security.protection();
    if config.mode == ProxyMode::Local {
        let broker = config.embedded_broker()?;
        binds.extend(broker.bind_addresses());
        protection = broker.sections().security.protection();
    }
    let process = Process::start_with(&environment, &binds, protection)?;
    let start = async {
        let mode = config.mode.print();
        let proxy = ProxyRuntime::builder(config).build().start().await?;
        let remoting = proxy.remoting_addr().map(|address| format!(", remoting on {address}"));
        let grpc = proxy.grpc_addr();
        process::print_line(format_args!(
            "{NAME} is ready in {mode} mode: gRPC on {grpc}{}",
            remoting.unwrap_or_default()
        ));
        Ok::<_, rocketmq_proxy::ProxyError>(proxy)
    };
    process.lifecycle.run(start).await?;
    Ok(())
}

impl Options {
    fn configuration(&self, environment: &Environment) -> Result<ProxyConfig, BoxError> {
        let loaded = self.config.as_deref().map(ProxyConfig::load).transpose()?;
        let mut config = loaded
            .inspect(|loaded| loaded.report.log())
            .map(|loaded| loaded.config)
            .unwrap_or_default();
        config.mode = self.mode.unwrap_or(config.mode);
        config.grpc.listen_addr = self.grpc_listen_addr.unwrap_or(config.grpc.listen_addr);
        config.remoting.enabled |= self.enable_remoting;
        config.remoting.listen_addr =
            self.remoting_listen_addr.unwrap_or(config.remoting.listen_addr);
        if self.remoting_listen_addr.is_some() && !config.remoting.enabled {
            return Err("--remotingListenAddr needs --enableRemoting".into());
        }
        let inherited = environment.text("NAMESRV_ADDR").map(Into::into);
        config.cluster.namesrv_addr =
            self.namesrv_addr.clone().or(config.cluster.namesrv_addr).or(inherited);
        config.security.apply_environment(environment)?;
        config.observability.apply_environment(environment)?;
        config.validate()?;
        Ok(config)
    }
}
