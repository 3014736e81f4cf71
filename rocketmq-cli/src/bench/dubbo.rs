//! `rocketmq bench dubbo`: echoes bytes through any Dubbo provider.

use rocketmq_stack::dubbo::consumer::Invoker;
use rocketmq_stack::dubbo::{Bytes, Consumer, ConsumerConfig, Method};

use super::{Load, Result};
use crate::dubbo::Target;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The Java interface
    #[arg(long, default_value = "com.example.catalog.CustomerCommandApi")]
    interface: String,
    /// Its method, which takes a byte[] and returns it
    #[arg(long, default_value = "createCustomer")]
    method: String,
    #[command(flatten)]
    load: Load,
}

pub async fn run(args: Args) -> Result<()> {
    let load = &args.load;
    // A consumer for each connection keeps the same number of calls in flight on all of them.
    let mut connections = Vec::new();
    for _ in 0..load.connections.get() {
        let (max_inflight, async_queue_capacity) = (load.in_flight.get(), load.in_flight.get());
        let consumer = Consumer::new(ConsumerConfig {
            max_inflight,
            async_queue_capacity,
            ..args.target.consumer_config()?
        })?;
        let reference = consumer.reference(args.target.service(&args.interface)).await?;
        connections.push(reference.method(Method::new(&args.method).parameter("byte[]")));
    }
    let body = Bytes::from(load.random_body());
    let echo = move |invoker: Invoker, _| {
        let body = body.clone();
        async move {
            match invoker.call::<Bytes>().argument(body.clone()).await {
                Ok(reply) if reply == body => Ok(1),
                Ok(_) => Err("the method did not return its argument".into()),
                Err(error) if error.is_overload() => Ok(0),
                Err(error) => Err(error.into()),
            }
        }
    };
    let report = load
        .measure("dubbo", async |meter| meter.drive(connections.clone(), echo.clone()).await)
        .await?;
    report.conclude(load)
}
