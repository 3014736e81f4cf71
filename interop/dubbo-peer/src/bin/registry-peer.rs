//! The Rust side of the suites with a registry. Its settings come from the environment.
//!
//! ```text
//! registry-peer provide GROUP NAME   exports registry.Greeter until SIGTERM
//! registry-peer ask GROUP [MILLIS]   prints who answers for each of 40 keys
//! registry-peer load GROUP           calls until SIGTERM, and prints each change in how that goes
//! ```

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rocketmq_dubbo::config::Plane;
use rocketmq_dubbo::*;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;

const CALLERS: usize = 6;

/// Not declared safe, so that no call which may have been sent is repeated.
#[service(interface = "registry.Greeter")]
trait Greeter {
    async fn name(&self, key: String, after_millis: i32) -> String;
}

struct Named(String);

impl Greeter for Named {
    async fn name(&self, _key: String, after_millis: i32) -> String {
        sleep(Duration::from_millis(after_millis.unsigned_abs().into())).await;
        self.0.clone()
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let properties = Properties::default().with_environment();
    let mut terminate = signal(SignalKind::terminate())?;
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["provide", group, name] => {
            let mut config = ProviderConfig::from_properties(&properties)?;
            config.executor.max_threads = 100;
            let service = GreeterBinding::of(Named(name.into()));
            let key = service.key().clone().with_group(group);
            let provider = Provider::serve(config, [service.with_key(key)]).await;
            let provider = provider.map_err(|error| error.to_string())?;
            println!("ready on {}", provider.address());
            terminate.recv().await;
            provider.shutdown().await;
        }
        ["ask", group] => ask(&properties, group, 0).await?,
        ["ask", group, millis] => ask(&properties, group, millis.parse()?).await?,
        ["load", group] => {
            let (consumer, greeter) = connect(&properties, group).await?;
            let outcomes = Arc::default();
            for _ in 0..CALLERS {
                tokio::spawn(keep_calling(greeter.clone(), Arc::clone(&outcomes)));
            }
            terminate.recv().await;
            println!("{} calls", consumer.metrics().get(consumer::Metric::Calls));
        }
        _ => return Err("usage: registry-peer provide|ask|load GROUP ...".into()),
    }
    Ok(())
}

async fn connect(
    properties: &Properties,
    group: &str,
) -> Result<(Consumer, GreeterClient), BoxError> {
    let mut config = ConsumerConfig::from_properties(properties)?;
    (config.plane, config.max_inflight, config.async_queue_capacity) =
        (Plane::TokioDemux, 100, 100);
    let (consumer, mut spec) = (Consumer::new(config)?, GreeterClient::reference_spec());
    spec.service = spec.service.with_group(group);
    let greeter = GreeterClient::from_reference(&consumer.reference(spec).await?);
    Ok((consumer, greeter))
}

async fn ask(properties: &Properties, group: &str, millis: i32) -> Result<(), BoxError> {
    let (consumer, greeter) = connect(properties, group).await?;
    let calls = (0..40).map(|key| greeter.name(format!("key-{key}"), millis).into_future());
    for call in Vec::from_iter(calls.map(tokio::spawn)) {
        println!("{}", call.await?.unwrap_or_else(|error| format!("failed: {error}")));
    }
    consumer.close().await;
    Ok(())
}

async fn keep_calling(greeter: GreeterClient, outcomes: Arc<Mutex<HashSet<String>>>) {
    loop {
        let outcome = match greeter.name(String::new(), 20).await {
            Ok(name) => format!("answered by {name}"),
            Err(error) => format!("failed: {error}"),
        };
        if outcomes.lock().expect("no holder panics").insert(outcome.clone()) {
            println!("{outcome}");
        }
        sleep(Duration::from_millis(5)).await;
    }
}
