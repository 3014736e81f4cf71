//! Exports `CatalogProviderApi` and `CustomerCommandApi` to Java and Rust consumers.

use std::net::IpAddr;
use std::process::ExitCode;

use clap::Parser;
use rocketmq_dubbo::config::ExecutorConfig;
use rocketmq_dubbo::{BoxError, Bytes, Protocol, Provider, ProviderConfig};
use rocketmq_examples::catalog::*;
use rocketmq_examples::{Settings, run_program, stop_signal};

const CATALOG: &str =
    r#"{"categories":[{"name":"Tea","items":[{"sku":"T-1","name":"Longjing","price":12.50}]}]}"#;

struct Catalog;

impl CatalogProviderApi for Catalog {
    async fn nested_catalog_json(&self) -> Bytes {
        CATALOG.into()
    }
}

/// Answers each command with its own JSON.
struct Customers;

impl CustomerCommandApi for Customers {
    async fn create_customer(&self, command_json: Bytes) -> Bytes {
        command_json
    }

    async fn patch_customer(&self, _customer_id: i64, command_json: Bytes) -> Bytes {
        command_json
    }
}

/// A Dubbo provider of the catalog interfaces
#[derive(Parser)]
struct Args {
    /// The address, in place of dubbo.protocol.host [default: 127.0.0.1, or the one that leads to
    /// the registry]
    #[arg(long)]
    host: Option<IpAddr>,
    /// The port, in place of dubbo.protocol.port [default: 20880, or 50051 for tri]
    #[arg(long)]
    port: Option<u16>,
    /// dubbo or tri, in place of dubbo.protocol.name [default: dubbo]
    #[arg(long, value_parser = Protocol::from_scheme)]
    protocol: Option<Protocol>,
    /// Where to register, in place of dubbo.registry.address: zookeeper://HOST:PORT or
    /// nacos://HOST:PORT
    #[arg(long, value_name = "URL")]
    registry: Option<String>,
    #[command(flatten)]
    settings: Settings,
}

fn main() -> ExitCode {
    run_program(run)
}

async fn run(args: Args) -> Result<(), BoxError> {
    // These flags count as variables, and so come before the file.
    let protocol = args.protocol.map(|name| ("DUBBO_PROTOCOL_NAME".into(), name.to_string()));
    let registry = args.registry.map(|url| ("DUBBO_REGISTRY_ADDRESS".into(), url));
    let mut properties =
        args.settings.properties()?.with_variables(protocol).with_variables(registry);
    if let [Some(_), None] =
        ["dubbo.registry.address", "dubbo.application.name"].map(|key| properties.get(key))
    {
        properties.set("dubbo.application.name", "dubbo-provider");
    }
    let executor =
        ExecutorConfig { max_threads: 256, queue_capacity: 0, ..ExecutorConfig::default() };
    let mut config =
        ProviderConfig { executor, ..ProviderConfig::default() }.overridden_by(&properties)?;
    config.host = args.host.or(config.host);
    config.port = args.port.unwrap_or(config.port);

    let stop = stop_signal()?;
    let services =
        [CatalogProviderApiBinding::of(Catalog), CustomerCommandApiBinding::of(Customers)];
    let provider = Provider::serve(config, services).await?;
    println!("dubbo-provider is ready on {}", provider.address());
    if provider.address().ip().is_loopback() {
        // Java turns 127.0.0.1 and localhost into the machine's network address.
        let port = provider.address().port();
        println!("Java on this machine must dial [::ffff:127.0.0.1]:{port}; others need --host");
    }

    stop.await;
    provider.shutdown().await;
    Ok(())
}
