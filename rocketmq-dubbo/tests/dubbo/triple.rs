//! Our consumer and our provider over Triple.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use futures_util::future::join_all;
use rocketmq_dubbo::config::{ExecutorConfig, Plane};
use rocketmq_dubbo::consumer::Metric;
use rocketmq_dubbo::provider::CallContext;
use rocketmq_dubbo::*;

use crate::support::*;

async fn pair(config: ProviderConfig) -> (Provider, Arc<TestShop>, Consumer, ShopClient) {
    let (provider, served) = start_with("first", config).await;
    let (consumer, shop) = connect_with(triple_consumer_config(&[provider.address()])).await;
    (provider, served, consumer, shop)
}

#[service(interface = "test.Probe")]
trait Probe {
    /// Sends back the attachments that it got.
    async fn reflect(&self);
    async fn until_cancelled(&self);
}

#[derive(Default)]
struct Counts {
    begun: AtomicUsize,
    cancelled: AtomicUsize,
}

impl Probe for Counts {
    async fn reflect(&self) {
        let context = CallContext::current().unwrap();
        context.attachments().iter().for_each(|(key, value)| context.attach(key, value.clone()));
    }

    async fn until_cancelled(&self) {
        self.begun.fetch_add(1, SeqCst);
        CallContext::current().unwrap().cancelled().await;
        self.cancelled.fetch_add(1, SeqCst);
    }
}

async fn probe() -> (Provider, Arc<Counts>, Consumer, ProbeClient) {
    let counts = Arc::<Counts>::default();
    let services = [ProbeBinding::shared(counts.clone())];
    let provider = Provider::serve(triple_config(), services).await.unwrap();
    let consumer = Consumer::new(triple_consumer_config(&[provider.address()])).unwrap();
    let client = ProbeClient::connect(&consumer).await.unwrap();
    (provider, counts, consumer, client)
}

#[tokio::test]
async fn one_implementation_answers_on_both_protocols() {
    let config = ProviderConfig { triple_port: Some(0), ..provider_config() };
    let (provider, served) = start_with("first", config).await;
    let open = Order { order_id: 7, state: State::Open, note: None };

    for (protocol, address) in provider.listeners() {
        let providers = vec![format!("{protocol}://{address}").parse().unwrap()];
        let config = ConsumerConfig { providers, ..consumer_config(Plane::Blocking, &[]) };
        let (_, shop) = connect_with(config).await;

        let paid = shop.pay(open.clone()).await.unwrap();
        let error = shop.pay(paid).await.unwrap_err();
        assert_eq!(error.exception().unwrap().field("code"), Some(&Value::Int(42)));
        assert_eq!(shop.describe_boxed(1).await.unwrap(), "Long 1");
        assert_eq!(shop.trace().await.unwrap()[0], "rust-java-rest-dubbo-consumer");
        let notifying = std::thread::spawn(move || shop.notify().wait());
        notifying.join().unwrap().unwrap();
    }
    eventually(|| served.calls() == 2).await;
}

#[tokio::test]
async fn large_calls_share_a_connection_beyond_its_window() {
    let (_provider, _, consumer, shop) = pair(triple_config()).await;
    let bodies = [1, 2, 3, 4].map(|byte| Bytes::from(vec![byte; 3 << 20]));

    let echoes = join_all(bodies.iter().map(|body| shop.echo(body.clone()).into_future())).await;

    assert!(echoes.into_iter().map(Result::unwrap).eq(bodies));
    assert_eq!(consumer.metrics().get(Metric::ConnectionsOpened), 1);
}

#[tokio::test]
async fn attachments_keep_their_case_and_their_bytes() {
    let (_provider, _, _, probe) = probe().await;
    let bytes = Value::Binary(vec![0, 255].into());

    let call =
        probe.reflect().attach("traceId", "café").attach("Raw", bytes.clone()).attach("n", 7);
    let seen = call.response().await.unwrap().attachments;

    assert_eq!(seen.get("Raw"), Some(&bytes));
    let texts = ["traceId", "n", "timeout"].map(|key| seen.text(key).unwrap());
    assert_eq!(texts, ["café", "7", "60000"]);
}

#[tokio::test]
async fn an_attachment_that_no_header_can_hold_fails_its_call_by_name() {
    let (_provider, _, _, probe) = probe().await;
    let long = "x".repeat(40_000);

    for (key, value) in [
        ("a", "中"),
        ("a", "x\r\ny"),
        ("a b", ""),
        ("grpc-status", "0"),
        ("a-bin", ""),
        ("a", &long),
    ] {
        let error = probe.reflect().attach(key, value).await.unwrap_err();
        assert!(matches!(error, CallError::Encode(_)), "{error}");
        assert!(error.to_string().contains(&format!("Triple cannot send `{key}`")), "{error}");
    }
}

#[tokio::test]
async fn each_limit_fails_only_its_call() {
    let config = ProviderConfig { payload_bytes: 200_000, ..triple_config() };
    let (provider, _) = start_with("first", config).await;
    let config = triple_consumer_config(&[provider.address()]);
    let (consumer, shop) =
        connect_with(ConsumerConfig { max_response_bytes: 100_000, ..config }).await;
    let ungrouped = consumer.reference(ServiceKey::new("test.Shop")).await.unwrap();

    let (status, message) = refusal(shop.echo(vec![0; 10 << 20].into()).await);
    assert_eq!(status, Status::BAD_REQUEST);
    assert!(message.ends_with("is over `dubbo.protocol.payload`, 200000"), "{message}");
    assert_eq!(refusal(shop.zeros(200_000).await).0, Status::BAD_RESPONSE);
    assert!(matches!(shop.zeros(100_000).await, Err(CallError::ResponseTooLarge { .. })));
    assert_eq!(
        refusal(ungrouped.method(Method::new("name")).call::<Value>().await),
        (
            Status::SERVICE_NOT_FOUND,
            "test.Shop is not exported here. There is: retail/test.Shop:1.0.0".into()
        )
    );
    assert_eq!(shop.name().await.unwrap(), "first");
    assert_eq!(consumer.metrics().get(Metric::ConnectionsOpened), 1);
}

#[tokio::test]
async fn a_full_provider_says_that_it_is_overloaded() {
    let executor = ExecutorConfig { max_threads: 1, queue_capacity: 0, ..Default::default() };
    let (_provider, served, _, shop) = pair(ProviderConfig { executor, ..triple_config() }).await;
    let slow = tokio::spawn(shop.write_slowly().into_future());
    eventually(|| served.calls() == 1).await;

    assert!(shop.name().await.unwrap_err().is_overload());

    served.open_gate();
    slow.await.unwrap().unwrap();
}

#[tokio::test]
async fn a_method_learns_that_its_caller_dropped_the_call_or_left() {
    let (_provider, counts, consumer, probe) = probe().await;
    let [dropped, left] = [(); 2]
        .map(|()| tokio::spawn(probe.until_cancelled().timeout(Duration::MAX).into_future()));
    eventually(|| counts.begun.load(SeqCst) == 2).await;

    dropped.abort();
    eventually(|| counts.cancelled.load(SeqCst) == 1).await;
    consumer.close().await;

    assert!(matches!(left.await.unwrap(), Err(CallError::Closed)));
    eventually(|| counts.cancelled.load(SeqCst) == 2).await;
}

#[tokio::test]
async fn a_timeout_fails_only_its_call() {
    let (_provider, _, _, probe) = probe().await;

    let late = probe.until_cancelled().timeout(Duration::from_millis(20)).await;

    assert!(matches!(late, Err(CallError::Timeout { .. })), "{late:?}");
    probe.reflect().await.unwrap();
}

#[tokio::test]
async fn a_connection_retires_after_many_cancellations_and_finishes_its_calls() {
    let (_provider, served, consumer, shop) = pair(triple_config()).await;
    let patient = tokio::spawn(shop.write_slowly().into_future());
    while consumer.metrics().get(Metric::ConnectionsOpened) < 2 {
        let before = served.calls();
        let hasty = [(); 20].map(|()| tokio::spawn(shop.write_slowly().into_future()));
        eventually(|| served.calls() >= before + 20).await;
        join_all(hasty.map(|call| (call.abort(), call).1)).await;
    }

    served.open_gate();

    patient.await.unwrap().unwrap();
}

#[tokio::test]
async fn a_one_way_call_survives_the_closing_of_its_consumer() {
    let (provider, served) = start_with("first", triple_config()).await;

    for _ in 0..20 {
        let (consumer, shop) = connect_with(triple_consumer_config(&[provider.address()])).await;
        shop.notify().await.unwrap();
        consumer.close().await;
    }

    eventually(|| served.calls() == 20).await;
}

#[tokio::test]
async fn a_shutdown_finishes_the_calls_in_flight_and_sends_the_rest_elsewhere() {
    let (first, served, _, alone) = pair(triple_config()).await;
    let (second, _) = start_with("second", triple_config()).await;
    let (_, either) =
        connect_with(triple_consumer_config(&[first.address(), second.address()])).await;
    let slow = tokio::spawn(alone.write_slowly().into_future());
    eventually(|| served.calls() == 1).await;

    let stopping = tokio::spawn(first.shutdown());
    while alone.name().await.is_ok() {
        join_all((0..8).map(async |_| either.name().await.unwrap())).await;
    }
    assert!(!stopping.is_finished());
    served.open_gate();

    slow.await.unwrap().unwrap();
    stopping.await.unwrap();
    assert_eq!(either.name().await.unwrap(), "second");
}

#[tokio::test]
async fn a_call_that_is_cut_off_after_goaway_is_not_sent_again() {
    let config = ProviderConfig { shutdown_wait: Duration::from_millis(100), ..triple_config() };
    let (provider, served, _, shop) = pair(config).await;
    let slow = tokio::spawn(shop.write_slowly().into_future());
    eventually(|| served.calls() == 1).await;

    provider.shutdown().await;

    let lost = slow.await.unwrap();
    assert!(matches!(lost, Err(CallError::ConnectionLost { .. })), "{lost:?}");
    assert_eq!(served.calls(), 1);
}

#[tokio::test]
async fn calls_resume_when_the_provider_is_back() {
    let port = ReservedPort::new();
    let (_, shop) = connect_with(triple_consumer_config(&[port.address()])).await;
    assert!(matches!(shop.name().await, Err(CallError::Unreachable { .. })));

    let config = ProviderConfig { protocol: Protocol::Triple, ..port.config() };
    let _provider = start_with("back", config).await;

    assert_eq!(shop.name().await.unwrap(), "back");
}

#[tokio::test]
async fn a_provider_that_answers_no_ping_is_given_up() {
    let mute = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let config = triple_consumer_config(&[mute.local_addr().unwrap()]);
    let heartbeat = Duration::from_millis(10);
    let (_, shop) = connect_with(ConsumerConfig { heartbeat, lazy: true, ..config }).await;

    let error = shop.name().await.unwrap_err().to_string();

    assert!(error.ends_with("the peer answers no ping"), "{error}");
}

#[test]
fn the_protocol_brings_its_own_default_port() {
    let read = |text: &str| ProviderConfig::from_properties(&Properties::parse(text).unwrap());

    let alone = read("dubbo.protocol.name=tri").unwrap();
    assert_eq!((alone.protocol, alone.port), (Protocol::Triple, 50051));
    let both = read("dubbo.protocols.tri.port=9000").unwrap();
    assert_eq!((both.protocol, both.port, both.triple_port), (Protocol::Dubbo, 20880, Some(9000)));
    assert!(read("dubbo.protocol.name=tri\ndubbo.protocols.tri.port=9000").is_err());
}
