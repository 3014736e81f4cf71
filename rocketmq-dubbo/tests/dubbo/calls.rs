//! Calls that reach a healthy provider.

use std::sync::Arc;
use std::time::Instant;

use rocketmq_dubbo::config::{LoadBalance, Plane};
use rocketmq_dubbo::consumer::{Endpoint, Invocation, Metric, Reply};
use rocketmq_dubbo::*;

use crate::support::*;

fn order(state: State) -> Order {
    Order { order_id: 7, state, note: Some("😀".into()) }
}

on_both_planes! {
    async fn a_typed_client_reaches_overloads_and_inherited_methods(plane) {
        let (provider, _) = start("first").await;
        let (_, shop) = connect(plane, provider.address()).await;

        assert_eq!(shop.pay(order(State::Open)).await.unwrap(), order(State::PartlyPaid));
        assert_eq!(shop.describe_long(1).await.unwrap(), "long 1");
        assert_eq!(shop.describe_boxed(1).await.unwrap(), "Long 1");
        assert_eq!(shop.name().await.unwrap(), "first");
        assert_eq!(shop.as_counted().call_count().await.unwrap(), 0);
    }

    async fn a_synchronous_call_needs_no_runtime(plane) {
        let (provider, _) = start("first").await;
        let config = consumer_config(plane, &[provider.address()]);

        let name = std::thread::spawn(|| block_on(connect_with(config)).1.name().wait());

        assert_eq!(name.join().unwrap().unwrap(), "first");
    }

    async fn an_exception_keeps_its_class_fields_and_cause(plane) {
        let (provider, _) = start("first").await;
        let (_, shop) = connect(plane, provider.address()).await;

        let error = shop.pay(order(State::PartlyPaid)).await.unwrap_err();

        let exception = error.exception().unwrap();
        assert_eq!(format!("{exception:#}"), "test.PaymentException: refused\nCaused by: java.lang.IllegalArgumentException: not open");
        assert_eq!(exception.field("code"), Some(&Value::Int(42)));
    }

    async fn a_one_way_call_runs_without_a_reply(plane) {
        let (provider, served) = start("first").await;
        let (_, shop) = connect(plane, provider.address()).await;

        shop.notify().await.unwrap();

        eventually(|| served.calls() == 1).await;
        assert_eq!(shop.name().await.unwrap(), "first");
    }

    async fn a_reply_over_the_limit_fails_only_its_call(plane) {
        let (provider, _) = start("first").await;
        let config = ConsumerConfig { max_response_bytes: 1 << 20, ..consumer_config(plane, &[provider.address()]) };
        let (_, shop) = connect_with(config).await;

        assert!(matches!(shop.zeros(1 << 20).await, Err(CallError::ResponseTooLarge { limit: 0x10_0000, .. })));
        assert_eq!(shop.zeros(1_000_000).await.unwrap().len(), 1_000_000);
    }

    async fn only_the_chosen_plane_gets_pools(plane) {
        let (provider, _) = start("first").await;
        let (consumer, shop) = connect(plane, provider.address()).await;
        shop.name().await.unwrap();

        let metrics: std::collections::HashMap<_, _> = consumer.metrics().iter().collect();
        assert_eq!(metrics["nativeDubboBlockingEndpointPools"], u64::from(plane == Plane::Blocking));
        assert_eq!(metrics["nativeDubboAsyncEndpointPools"], u64::from(plane == Plane::TokioDemux));
        assert_eq!(metrics["nativeDubboConnectionsOpened"], 1);
    }
}

#[tokio::test]
async fn a_plain_method_runs_on_a_worker_and_attachments_travel_both_ways() {
    let (provider, _) = start("first").await;
    let (_, shop) = connect(Plane::TokioDemux, provider.address()).await;

    let response = shop.trace().attach("trace-id", "abc").response().await.unwrap();

    assert_eq!(response.value, ["abc", "rust-java-rest-dubbo-consumer", "dubbo-worker"]);
    assert_eq!(response.attachments.text("served-by"), Some("first"));
}

#[tokio::test]
async fn a_panic_becomes_an_exception_that_tells_nothing() {
    let (provider, _) = start("first").await;
    let (_, shop) = connect(Plane::TokioDemux, provider.address()).await;

    let error = shop.explode().await.unwrap_err();

    assert_eq!(error.to_string(), "java.lang.RuntimeException: the provider's method panicked");
    assert_eq!(shop.name().await.unwrap(), "first");
}

#[tokio::test]
async fn a_refusal_says_what_is_there_instead() {
    let (provider, _) = start("first").await;
    let (consumer, _) = connect(Plane::TokioDemux, provider.address()).await;
    let ungrouped = consumer.reference(ServiceKey::new("test.Shop")).await.unwrap();
    let shop = consumer.reference(ShopClient::reference_spec()).await.unwrap();

    let (status, message) = refusal(ungrouped.method(Method::new("name")).call::<Value>().await);
    assert_eq!(status, Status::SERVICE_NOT_FOUND);
    assert_eq!(message, "test.Shop is not exported here. There is: retail/test.Shop:1.0.0");

    let (_, message) = refusal(
        shop.method(Method::new("describe").parameter("int")).call::<Value>().argument(1).await,
    );
    assert!(message.ends_with("There is: describe(long); describe(java.lang.Long)"), "{message}");

    let (status, message) = refusal(
        shop.method(Method::new("zeros").parameter("int")).call::<Value>().argument(true).await,
    );
    assert_eq!(status, Status::BAD_REQUEST);
    assert!(message.ends_with("argument 1: expected int, found a boolean"), "{message}");
}

#[tokio::test]
async fn the_providers_payload_limit_holds_both_ways_and_keeps_the_connection() {
    let (provider, _) =
        start_with("first", ProviderConfig { payload_bytes: 1000, ..provider_config() }).await;
    let (consumer, shop) = connect(Plane::TokioDemux, provider.address()).await;

    assert_eq!(refusal(shop.echo(vec![0; 100_000].into()).await).0, Status::BAD_REQUEST);
    assert_eq!(refusal(shop.zeros(1000).await).0, Status::BAD_RESPONSE);
    assert_eq!(shop.echo("small".into()).await.unwrap(), "small");
    assert_eq!(consumer.metrics().get(Metric::ConnectionsOpened), 1);
}

#[tokio::test]
async fn every_service_answers_echo_and_generic_calls() {
    let (provider, _) = start("first").await;
    let (consumer, _) = connect(Plane::TokioDemux, provider.address()).await;
    let shop = consumer.reference(ShopClient::reference_spec()).await.unwrap();
    let invoke = |name: &str, argument: Value| {
        shop.method(Method::generic())
            .call::<Value>()
            .argument(name.to_owned())
            .argument(Value::Null)
            .argument(vec![argument])
    };
    let map = |state: &str| {
        Value::Map(None, vec![("orderId".into(), 7.into()), ("state".into(), state.into())])
    };

    assert_eq!(shop.method(Method::echo()).call::<i32>().argument(5).await.unwrap(), 5);

    let paid = invoke("pay", map("OPEN")).await.unwrap();
    assert!(matches!(paid, Value::Map(..)));
    assert_eq!(
        ["class", "state"].map(|key| paid.get(key).unwrap().as_str().unwrap()),
        ["test.Order", "PARTLY_PAID"]
    );
    assert!(matches!(
        invoke("pay", map("OPEN")).attach("generic", "raw.return").await,
        Ok(Value::Object(..))
    ));

    let error = invoke("pay", map("PARTLY_PAID")).await.unwrap_err();
    assert_eq!(
        error.exception().unwrap().field("exceptionClass"),
        Some(&"test.PaymentException".into())
    );
    assert!(refusal(invoke("describe", 1.into()).await).1.contains("needs parameter types"));
}

#[tokio::test]
async fn round_robin_takes_turns_and_follows_a_changed_provider_list() {
    let providers = [start("a").await.0, start("b").await.0, start("c").await.0];
    let [a, b, c] = providers.each_ref().map(Provider::address);
    let config = ConsumerConfig {
        load_balance: Some(LoadBalance::RoundRobin),
        ..consumer_config(Plane::TokioDemux, &[a, b])
    };
    let reference =
        Consumer::new(config).unwrap().reference(ShopClient::reference_spec()).await.unwrap();
    let shop = ShopClient::from_reference(&reference);

    assert_eq!([(); 4].map(|()| shop.name().wait().unwrap()), ["a", "b", "a", "b"]);
    reference.providers().set([c.into()]);
    assert_eq!(shop.name().await.unwrap(), "c");
    reference.providers().set([]);
    assert!(matches!(shop.name().await, Err(CallError::NoProvider { .. })));
}

#[tokio::test]
async fn random_balancing_reaches_every_provider() {
    let providers = [start("a").await.0, start("b").await.0];
    let (_, shop) = connect_with(consumer_config(
        Plane::Blocking,
        &providers.each_ref().map(Provider::address),
    ))
    .await;

    let names: std::collections::BTreeSet<_> =
        (0..64).map(|_| shop.name().wait().unwrap()).collect();

    assert_eq!(Vec::from_iter(names), ["a", "b"]);
}

/// Answers each call with the method's name.
struct Parrot;

#[async_trait::async_trait]
impl DubboTransport for Parrot {
    async fn call(&self, _: &Endpoint, invocation: &Invocation<'_>) -> Result<Reply, CallError> {
        Ok(Reply::value(hessian::to_vec(&invocation.method.to_string()).unwrap().into()))
    }

    async fn connect(&self, _: &Endpoint, _: Instant) -> Result<(), CallError> {
        Ok(())
    }
}

#[tokio::test]
async fn a_host_can_supply_the_transport() {
    let unused = ReservedPort::new();
    let consumer = Consumer::with_transport(
        consumer_config(Plane::Blocking, &[unused.address()]),
        Arc::new(Parrot),
    )
    .unwrap();
    let shop = ShopClient::connect(&consumer).await.unwrap();

    assert_eq!(shop.describe_boxed(1).await.unwrap(), "describe(java.lang.Long)");
}
