//! A broker inside a program: first stage by stage, and then under a lifecycle.
//!
//! Run it with `cargo run -p rocketmq-broker --example staged_broker`.

use rocketmq_broker::config::BrokerConfig;
use rocketmq_broker::{Builder, SendOptions};
use rocketmq_common::{Message, TopicConfig};
use rocketmq_namesrv::{NameServer, NamesrvConfig};
use rocketmq_runtime::{BoxError, Phase, ServiceContext, ServiceLifecycle, TelemetryRuntimeGuard};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let context = ServiceContext::current();
    let any_port = NamesrvConfig { port: 0, ..NamesrvConfig::default() };
    let name_server = NameServer::start(any_port, context.child("namesrv"))?;

    let directory = tempfile::tempdir()?;
    let mut config = BrokerConfig::default();
    config.set_data_directory(directory.path());
    config.broker.port = 0;
    config.broker.name_servers = name_server.address().to_string().parse()?;
    let config = config.validate()?;
    let configured = || {
        Builder::new(context.child("broker"), TelemetryRuntimeGuard::inherited())
            .with_validated_config(config.clone())
            .build()
    };

    // Between the stages the store is open, and no client can connect yet.
    let initialized = configured().initialize().await?;
    initialized.broker().put_topic(TopicConfig::new("orders", 4))?.stored().await?;

    let running = initialized.start().await?;
    println!("{running}: {:?}", running.readiness());
    assert!(running.readiness().is_ready());
    let order = Message::new("orders", b"two coffees");
    running.broker().send(&order, &SendOptions::default())?.stored().await?;

    let report = running.shutdown().await;
    println!("{report}");
    assert!(report.is_healthy());

    // A lifecycle runs the same stages, and lets any task watch the broker or stop it.
    let lifecycle = ServiceLifecycle::default();
    let broker = tokio::spawn(configured().boot_with_lifecycle(lifecycle.clone()));
    lifecycle.reached(Phase::Running).await;
    assert!(lifecycle.is_ready());
    lifecycle.request_shutdown();
    println!("{}", broker.await??);

    name_server.shutdown().await;
    Ok(())
}

#[test]
fn it_runs_to_a_clean_end() -> Result<(), BoxError> {
    main()
}
