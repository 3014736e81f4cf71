//! `rocketmq dubbo`.

mod call;
mod list;

use std::time::Duration;

use rocketmq_stack::dubbo::config::Plane;
use rocketmq_stack::dubbo::{ConsumerConfig, ServiceKey};
use rocketmq_stack::runtime::BoxError;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Call a method, and print its result as JSON
    Call(call::Args),
    /// Show the providers in a registry
    List(list::Args),
}

pub async fn run(args: Args) -> Result<(), BoxError> {
    match args.command {
        Command::Call(args) => call::run(args).await,
        Command::List(args) => list::run(args).await,
    }
}

/// Where a service is, and which of its exports is meant.
#[derive(clap::Args)]
pub struct Target {
    /// The providers, each with tri:// before it if it speaks Triple
    #[arg(long, value_name = "HOST:PORT,...", required_unless_present = "registry")]
    providers: Option<String>,
    /// Find them in a registry: zookeeper://HOST:PORT or nacos://HOST:PORT
    #[arg(long, value_name = "URL", conflicts_with = "providers")]
    registry: Option<String>,
    /// The service's group
    #[arg(long)]
    group: Option<String>,
    /// The service's version
    #[arg(long)]
    version: Option<String>,
    /// How long to wait for a reply
    #[arg(long, default_value = "10s", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

impl Target {
    pub fn service(&self, interface: &str) -> ServiceKey {
        let [group, version] =
            [&self.group, &self.version].map(|part| part.as_deref().unwrap_or_default());
        ServiceKey::new(interface).with_group(group).with_version(version)
    }

    pub fn consumer_config(&self) -> Result<ConsumerConfig, BoxError> {
        let source = match (&self.registry, self.providers.as_deref().unwrap_or_default()) {
            (Some(registry), _) => with_registry(registry)?,
            (None, list) => ConsumerConfig { check: true, ..ConsumerConfig::for_providers(list)? },
        };
        Ok(ConsumerConfig {
            application_name: "rocketmq-cli".into(),
            plane: Plane::TokioDemux,
            timeout: Some(self.timeout),
            max_response_bytes: 256 << 20,
            runtime: Some(tokio::runtime::Handle::current()),
            ..source
        })
    }
}

/// A command only reads the registry, and dials only the provider that it calls.
fn with_registry(address: &str) -> Result<ConsumerConfig, BoxError> {
    let config = ConsumerConfig::for_registry(address)?;
    Ok(ConsumerConfig { registry_check: true, register: false, lazy: true, ..config })
}
