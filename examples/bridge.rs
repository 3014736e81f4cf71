//! Two Dubbo services that know nothing of RocketMQ, joined by a topic: one call publishes an
//! order, and the bridge delivers it to billing until billing takes it.
//!
//! Run it with `cargo run -p rocketmq-examples --example bridge`.

use std::time::Duration;

use rocketmq_dubbo::provider::CallContext;
use rocketmq_dubbo::{
    BoxError, Consumer, ConsumerConfig, Hessian, JavaException, Provider, ProviderConfig,
};
use rocketmq_stack::bridge::{Bridge, BridgeConfig, Deliver, Publish, PublisherClient};
use rocketmq_stack::testing::TestBroker;

#[derive(Debug, Hessian)]
#[hessian(class = "com.example.Order")]
struct Order {
    drink: String,
    cups: i32,
}

#[rocketmq_dubbo::service(interface = "com.example.Billing")]
trait Billing {
    async fn charge(&self, order: Order) -> Result<(), JavaException>;
}

/// Fails at the first attempt for each order.
struct Till;

impl Billing for Till {
    async fn charge(&self, order: Order) -> Result<(), JavaException> {
        let call = CallContext::current().expect("this runs in a call");
        if call.attachments().text("rocketmq-attempt") == Some("1") {
            return Err(JavaException::runtime("the bank did not answer"));
        }
        println!("charged for {} cups of {}", order.cups, order.drink);
        Ok(())
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let mq = TestBroker::start().await;
    let on_a_free_port = ProviderConfig { port: 0, ..ProviderConfig::default() };
    let billing = Provider::serve(on_a_free_port, [BillingBinding::of(Till)]).await?;

    let mut config = BridgeConfig::default();
    config.deliveries.push(Deliver {
        parameter: "com.example.Order".into(),
        ordered: true,
        retry_pause: Duration::from_millis(10),
        ..Deliver::new("billing", "orders", BillingClient::reference_spec().service, "charge")
    });
    config.consumer.providers = ConsumerConfig::for_providers(billing.address())?.providers;
    config.publish = Some(Publish::to(["orders"]));
    config.provider.port = 0;
    // For a cluster: `Client::builder("namesrv:9876")`.
    let bridge = Bridge::start(mq.client_builder(), config).await?;

    let address = bridge.publisher_address().ok_or("the bridge does not publish")?;
    let timeout = Some(Duration::from_secs(30));
    let shop =
        Consumer::new(ConsumerConfig { timeout, ..ConsumerConfig::for_providers(address)? })?;
    let order = r#"{"drink": "cortado", "cups": 2}"#;
    let id = PublisherClient::connect(&shop).await?.publish("orders".into(), order.into()).await?;
    println!("published {id}");

    mq.await_consumed("billing", "orders").await;
    assert!(mq.dead_letters("billing").await.is_empty());
    shop.close().await;
    bridge.shutdown().await;
    billing.shutdown().await;
    Ok(())
}

#[test]
fn it_runs() -> Result<(), BoxError> {
    main()
}
