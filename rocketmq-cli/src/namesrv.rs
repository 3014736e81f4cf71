//! `rocketmq namesrv`: a name server in a process of its own.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use rocketmq_stack::common::Clock;
use rocketmq_stack::namesrv::controller::ControllerServer;
use rocketmq_stack::namesrv::{NameServer, NamesrvConfig, StartError};
use rocketmq_stack::runtime::config::{Loaded, Source};
use rocketmq_stack::runtime::process::{Environment, Process, print_line};
use rocketmq_stack::runtime::{BoxError, DEFAULT_DATA_DIRECTORY, TelemetryRuntimeGuard};

#[derive(clap::Args)]
pub struct Args {
    /// Settings, in TOML (.toml) or Apache's properties (.conf, .properties)
    #[arg(short, long, alias = "configFile", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The address to listen on [default: 127.0.0.1]
    #[arg(long, value_name = "ADDR")]
    bind: Option<IpAddr>,
    /// The port to listen on; 0 takes a free one [default: 9876]
    #[arg(long)]
    port: Option<u16>,
    /// Run only the file's failover controller, as Apache's mqcontroller does
    #[arg(long, requires = "config", conflicts_with = "port")]
    controller_only: bool,
    /// What to log, such as `debug`; outranks RUST_LOG and the file
    #[arg(long, value_name = "DIRECTIVE")]
    log_filter: Option<String>,
}

pub async fn run(args: Args) -> Result<(), BoxError> {
    let Loaded { mut config, report, .. } = match &args.config {
        Some(path) => {
            NamesrvConfig::SCHEMA.load(&Source::read(path, None)?, NamesrvConfig::default())?
        }
        None => Loaded::default(),
    };
    config.bind = args.bind.unwrap_or(config.bind);
    config.port = args.port.unwrap_or(config.port);
    config
        .kv_path
        .get_or_insert_with(|| Path::new(DEFAULT_DATA_DIRECTORY).join(NamesrvConfig::KV_FILE));

    let environment = Environment::of_process();
    config.log_filter = environment.log_filter(args.log_filter.as_deref(), config.log_filter)?;
    TelemetryRuntimeGuard::install(config.log_filter.clone(), None)?;
    report.log();

    config.security.conf_directory = args.config.as_deref().and_then(Path::parent).map(Into::into);
    config.security.apply_environment(&environment)?;
    config.observability.apply_environment(&environment)?;
    let mut binds = vec![config.bind];
    binds.extend(config.observability.prometheus_address().map(|address| address.ip()));
    let process = Process::start_with(&environment, &binds, config.security.protection())?;
    if args.controller_only {
        let start = async {
            let security = config.security.open("", Clock::system())?;
            let context = process.context.child("controller");
            context.spawn_until_stopped(security.clone().run());
            let server = ControllerServer::start(&config, &security, context)?;
            print_line(format_args!("Controller ready on {}", server.address()));
            Ok::<_, StartError>(server)
        };
        process.lifecycle.run(start).await?;
        return Ok(());
    }
    let start = async {
        let server = NameServer::start(config, process.context.child("namesrv"))?;
        print_line(format_args!("Name server ready on {}", server.address()));
        Ok::<_, StartError>(server)
    };
    process.lifecycle.run(start).await?;
    Ok(())
}
