//! `rocketmq-broker-rust`: a broker alone, which registers with name servers that run elsewhere.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use rocketmq_broker::config::{BrokerConfig, Format, Name, NameServers, ValidatedBrokerConfig};
use rocketmq_broker::{BrokerStartupError, Builder};
use rocketmq_runtime::process::{self, Environment, EnvironmentError, print_line};
use rocketmq_runtime::{BoxError, DEFAULT_DATA_DIRECTORY};

const NAME: &str = "rocketmq-broker-rust";
const HOME: &str = "ROCKETMQ_HOME";
const NAMESRV_ADDR: &str = "NAMESRV_ADDR";
/// What `-m` prints: the keys whose names contain one of these.
const IMPORTANT: [&str; 9] = [
    "brokerIdentity",
    "namesrvAddr",
    "brokerIp1",
    "listenPort",
    "bindAddress",
    "storePath",
    "brokerRole",
    "flushDiskType",
    "fileReservedTime",
];

macro_rules! features {
    ($($name:literal)+) => { &[("local_file_store", true), $(($name, cfg!(feature = $name))),+] };
}

/// The Cargo features that add something to the binary, and whether this build has each.
const FEATURES: &[(&str, bool)] = features!(
    "rocksdb_store" "tieredstore" "prometheus" "otel-metrics" "otel-traces" "otel-logs"
    "otlp-metrics" "otlp-traces" "otlp-logs"
);

/// A RocketMQ broker.
#[derive(Parser)]
#[command(name = NAME)]
struct Args {
    /// Settings, in TOML (.toml) or Apache's properties (.conf, .properties)
    /// [default: $ROCKETMQ_HOME/conf/broker.toml, if there is one]
    #[arg(short, long = "configFile", value_name = "FILE")]
    config_file: Option<PathBuf>,
    /// The file's format, whatever its name
    #[arg(long, value_name = "toml|properties")]
    config_format: Option<Format>,
    /// Where to report what became of each of Apache's properties
    /// [default: the file's name, ending in .conversion.json]
    #[arg(long, value_name = "FILE")]
    conversion_report: Option<PathBuf>,
    /// Check the settings, print them all and exit
    #[arg(short = 'p', long = "printConfigItem")]
    print_all: bool,
    /// Check the settings, print the important ones and exit
    #[arg(short = 'm', long = "printImportantConfig", conflicts_with = "print_all")]
    print_important: bool,
    /// Name servers, joined by `;`; outranks NAMESRV_ADDR and the file [default: 127.0.0.1:9876]
    #[arg(short, long = "namesrvAddr", value_name = "ADDR")]
    name_servers: Option<String>,
    /// What to log, such as `debug`; outranks RUST_LOG and the file
    #[arg(long, value_name = "DIRECTIVE")]
    log_filter: Option<String>,
    /// Print the version
    #[arg(short = 'V', long)]
    version: bool,
    /// With --version, also print how this binary was built
    #[arg(long, requires = "version")]
    verbose: bool,
}

fn main() -> ExitCode {
    process::main(NAME, run(Args::parse()))
}

async fn run(args: Args) -> Result<(), BoxError> {
    if args.version {
        print_version(args.verbose);
        return Ok(());
    }
    let environment = Environment::of_process();
    let config = resolve_config(&args, &environment)?;
    if args.print_all || args.print_important {
        let is_shown =
            |key: &str| args.print_all || IMPORTANT.iter().any(|part| key.contains(part));
        for (key, value) in config.sections().values().iter().filter(|(key, _)| is_shown(key)) {
            print_line(format_args!("{key}={value}"));
        }
        for warning in &config.sections().report().warnings {
            print_line(format_args!("# {warning}"));
        }
        return Ok(());
    }

    let (broker, process) =
        Builder::for_binary(config, &environment, args.log_filter.as_deref(), &[])?;
    let start = async {
        let running = broker.build().initialize().await?.start().await?;
        // Scripts written for Apache's broker wait for the words "boot success".
        let data = running.config().store_root().display();
        print_line(format_args!("RocketMQ is ready (boot success): {running}, data in {data}"));
        Ok::<_, BrokerStartupError>(running)
    };
    process.lifecycle.run(start).await?;
    Ok(())
}

fn print_version(verbose: bool) {
    print_line(format_args!("{NAME} {}", env!("CARGO_PKG_VERSION")));
    if verbose {
        let features: Vec<_> =
            FEATURES.iter().filter_map(|&(name, is_built)| is_built.then_some(name)).collect();
        let profile = if cfg!(debug_assertions) { "debug" } else { "release" };
        print_line(format_args!(
            "target: {ARCH}-{OS}\nprofile: {profile}\nfeatures: {}",
            features.join(", ")
        ));
        print_line(format_args!("remoting protocol version: {}", rocketmq_remoting::VERSION));
    }
}

fn resolve_config(
    args: &Args,
    environment: &Environment,
) -> Result<ValidatedBrokerConfig, BoxError> {
    let home = home(environment)?;
    let discovered = || home.map(|home| home.join("conf/broker.toml")).filter(|path| path.exists());
    let mut config = match args.config_file.clone().or_else(discovered) {
        Some(path) => BrokerConfig::load(path, args.config_format)?,
        None if args.config_format.is_some() => {
            return Err("--config-format needs a file: pass -c".into());
        }
        None => BrokerConfig::default(),
    };
    config.broker.name_servers = name_servers(args, environment, config.broker.name_servers)?;
    if !config.is_set("broker.brokerIdentity.brokerName") {
        let host = gethostname::gethostname();
        config.broker.name = host.to_str().and_then(Name::new).unwrap_or(config.broker.name);
    }
    if let (Some(home), None, None) = (home, &config.broker.root, &config.store.root) {
        config.store.root = Some(home.join(DEFAULT_DATA_DIRECTORY));
    }

    config.store.ha_port = config.store.ha_port.or(Some(config.default_ha_port()));

    config.security.apply_environment(environment)?;
    config.observability.apply_environment(environment)?;
    let config = config.validate()?;
    if let Some(listener) =
        config.listeners().iter().find(|listener| listener.namesrv_port.is_some())
    {
        let problem =
            "only `rocketmq serve` starts name servers; use `namesrvAddr`, not `namesrvPort`";
        return Err(config.sections().error(&listener.key(), problem).into());
    }
    write_report(config.sections(), args.conversion_report.as_deref())?;
    Ok(config)
}

fn home(environment: &Environment) -> Result<Option<&Path>, EnvironmentError> {
    match environment.get(HOME).map(Path::new) {
        Some(home) if !home.is_dir() => {
            Err(EnvironmentError::new(HOME, format!("{home:?} is not a directory")))
        }
        home => Ok(home),
    }
}

fn name_servers(
    args: &Args,
    environment: &Environment,
    from_file: NameServers,
) -> Result<NameServers, BoxError> {
    let chosen = match &args.name_servers {
        Some(text) => {
            let listed =
                text.parse().ok().filter(|listed: &NameServers| !listed.addresses().is_empty());
            listed.ok_or_else(|| {
                format!("--namesrvAddr: {text:?}: expected HOST:PORT, several joined by `;`")
            })?
        }
        // Even an empty variable outranks the file.
        None if environment.get(NAMESRV_ADDR).is_some() => {
            environment.parse(NAMESRV_ADDR)?.unwrap_or_default()
        }
        None => from_file,
    };
    Ok(if chosen.addresses().is_empty() { NameServers::local() } else { chosen })
}

fn write_report(config: &BrokerConfig, destination: Option<&Path>) -> Result<(), BoxError> {
    let Some((source, Format::Properties)) = config.file() else {
        return destination.map_or(Ok(()), |_| {
            Err("--conversion-report needs a file of Apache's properties".into())
        });
    };
    let path = destination.map_or_else(|| source.with_extension("conversion.json"), Path::to_owned);
    if fs::canonicalize(&path)
        .is_ok_and(|path| fs::canonicalize(source).is_ok_and(|source| source == path))
    {
        return Err("--conversion-report names the configuration file itself".into());
    }
    fs::write(&path, serde_json::to_string_pretty(config.report())? + "\n").map_err(|cause| {
        format!("cannot write the conversion report {}: {cause}; --conversion-report names another place", path.display()).into()
    })
}
