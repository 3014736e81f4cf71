//! The bridge between a real broker and real Dubbo peers. `interop/run bridge` has Java's.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use rocketmq_stack::bridge::{Bridge, BridgeConfig, Deliver, Publish, PublisherClient};
use rocketmq_stack::broker::config::{Format, Source};
use rocketmq_stack::client::{Message, Position};
use rocketmq_stack::dubbo::provider::CallContext;
use rocketmq_stack::dubbo::{
    Bytes, Consumer, ConsumerConfig, Hessian, JavaException, Provider, ProviderConfig, ServiceKey,
    service,
};
use rocketmq_stack::testing::{SendFault, TestBroker};
use tokio::sync::mpsc;

use crate::harness::texts;

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Hessian)]
#[hessian(class = "com.example.Order")]
struct Order {
    cups: i32,
}

#[service(interface = "com.example.Billing")]
trait Billing {
    async fn charge(&self, body: Bytes) -> Result<(), JavaException>;
    async fn note(&self, text: String, properties: BTreeMap<String, String>);
    async fn book(&self, order: Order) -> Result<(), JavaException>;
}

/// Reports each call. `fatal` and `failing` always throw, and `flaky` does at its first attempt.
struct Till(mpsc::UnboundedSender<String>);

impl Billing for Till {
    async fn charge(&self, body: Bytes) -> Result<(), JavaException> {
        let context = CallContext::current().unwrap();
        let attempt = context.attachments().text("rocketmq-attempt").unwrap();
        let body = str::from_utf8(&body).unwrap();
        _ = self.0.send(format!("{body}{attempt}"));
        match (body, attempt) {
            ("fatal", _) => Err(JavaException::illegal_argument("no such customer")),
            ("failing", _) | ("flaky", "1") => Err(JavaException::runtime("out of milk")),
            _ => Ok(()),
        }
    }

    async fn note(&self, text: String, properties: BTreeMap<String, String>) {
        _ = self.0.send(format!("{text} {}", properties["TAGS"]));
    }

    async fn book(&self, order: Order) -> Result<(), JavaException> {
        _ = self.0.send(format!("{} cups", order.cups));
        if order.cups > 0 { Ok(()) } else { Err(JavaException::illegal_argument("no cups")) }
    }
}

struct Shop {
    mq: TestBroker,
    provider: Provider,
    calls: mpsc::UnboundedReceiver<String>,
}

impl Shop {
    async fn open() -> Self {
        let (called, calls) = mpsc::unbounded_channel();
        let config = ProviderConfig { port: 0, ..ProviderConfig::default() };
        let provider = Provider::serve(config, [BillingBinding::of(Till(called))]).await.unwrap();
        Self { mq: TestBroker::start().await, provider, calls }
    }

    async fn bridge_to(&self, provider: SocketAddr, delivery: Deliver) -> Bridge {
        let config = BridgeConfig {
            deliveries: vec![delivery],
            consumer: calling(provider),
            ..BridgeConfig::default()
        };
        Bridge::start(self.mq.client_builder(), config).await.unwrap()
    }

    async fn bridge(&self, delivery: Deliver) -> Bridge {
        self.bridge_to(self.provider.address(), delivery).await
    }

    async fn send(&self, bodies: &[&'static [u8]]) {
        for body in bodies {
            let message = Message::new("orders", *body).tag("paid").message_group("ada");
            self.mq.client().producer().send(&message).await.unwrap();
        }
    }

    async fn calls(&mut self, count: usize) -> String {
        let mut calls = Vec::new();
        while calls.len() < count {
            calls.push(tokio::time::timeout(PATIENCE, self.calls.recv()).await.unwrap().unwrap());
        }
        calls.join(", ")
    }
}

fn calling(provider: SocketAddr) -> ConsumerConfig {
    let providers = ConsumerConfig::for_providers(provider).unwrap().providers;
    ConsumerConfig { providers, timeout: Some(PATIENCE), ..BridgeConfig::default().consumer }
}

fn to(method: &str) -> Deliver {
    Deliver {
        concurrency: 1,
        max_retries: 1,
        retry_pause: Duration::from_millis(2),
        dead_letter_on: vec!["java.lang.IllegalArgumentException".into()],
        ..Deliver::new("billing", "orders", ServiceKey::new("com.example.Billing"), method)
    }
}

#[tokio::test]
async fn an_exception_is_retried_later_and_ends_as_a_dead_letter() {
    let mut shop = Shop::open().await;
    let _bridge = shop.bridge(to("charge")).await;
    shop.send(&[b"fatal", b"failing", b"good"]).await;
    assert_eq!(shop.calls(3).await, "fatal1, failing1, good1");
    shop.mq.await_consumed("billing", "orders").await;

    shop.mq.advance(Duration::from_secs(10)).await;
    assert_eq!(shop.calls(1).await, "failing2");
    assert_eq!(texts(&shop.mq.await_dead_letters("billing", 2).await), ["fatal", "failing"]);
}

#[tokio::test]
async fn in_order_nothing_overtakes_a_message_that_is_being_retried() {
    let mut shop = Shop::open().await;
    shop.send(&[b"flaky", b"failing", b"good"]).await;
    let bridge = shop.bridge(Deliver { ordered: true, concurrency: 8, ..to("charge") }).await;

    assert_eq!(shop.calls(5).await, "flaky1, flaky2, failing1, failing2, good1");
    bridge.shutdown().await;
    assert_eq!(shop.mq.lag("billing", "orders"), 0);
    assert_eq!(texts(&shop.mq.dead_letters("billing").await), ["failing"]);
}

#[tokio::test]
async fn messages_wait_for_a_provider_that_is_down_and_use_up_no_retries() {
    let mut shop = Shop::open().await;
    shop.send(&[b"good"]).await;
    let not_listening = tokio::net::TcpSocket::new_v4().unwrap();
    not_listening.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let delivery = Deliver { max_retries: 0, ..to("charge") };
    let stranded = shop.bridge_to(not_listening.local_addr().unwrap(), delivery.clone()).await;
    tokio::time::sleep(Duration::from_millis(300)).await;
    stranded.shutdown().await;

    let _bridge = shop.bridge(delivery).await;
    assert_eq!(shop.calls(1).await, "good1");
    assert!(shop.mq.dead_letters("billing").await.is_empty());
}

#[tokio::test]
async fn a_body_becomes_text_or_an_object_and_one_that_cannot_is_a_dead_letter() {
    let mut shop = Shop::open().await;
    shop.send(&[b"\xFF", "caf\u{e9}".as_bytes()]).await;
    let as_text =
        Deliver { parameter: "java.lang.String".into(), with_properties: true, ..to("note") };
    let bridge = shop.bridge(as_text).await;
    assert_eq!(shop.calls(1).await, "caf\u{e9} paid");
    bridge.shutdown().await;

    shop.send(&[b"{", br#"{"cups": 0}"#, br#"{"cups": 2}"#]).await;
    let _bridge =
        shop.bridge(Deliver { parameter: "com.example.Order".into(), ..to("book") }).await;
    assert_eq!(shop.calls(2).await, "0 cups, 2 cups");
    let dead = shop.mq.await_dead_letters("billing", 3).await;
    assert_eq!(texts(&dead), ["\u{FFFD}", "{", r#"{"cups": 0}"#]);
}

#[tokio::test]
async fn a_caller_publishes_to_the_listed_topics_and_learns_whether_to_try_again() {
    let mq = TestBroker::start().await;
    let mut config = BridgeConfig { publish: Some(Publish::to(["orders"])), ..Default::default() };
    config.provider.port = 0;
    let bridge = Bridge::start(mq.client_builder(), config).await.unwrap();
    let consumer = Consumer::new(calling(bridge.publisher_address().unwrap())).unwrap();
    let publisher = PublisherClient::connect(&consumer).await.unwrap();
    let publish = async |topic: &str, name: &str| {
        let properties = Some([(name.into(), "true".into())].into());
        let outcome = publisher.publish_with(topic.into(), "x".into(), properties).await;
        outcome.map_err(|error| error.exception().unwrap().class.clone())
    };

    let plain = publisher.publish("orders".into(), "x".into()).await.unwrap();
    let tagged = publish("orders", "TAGS").await.unwrap();
    for (topic, name) in [("secrets", "TAGS"), ("orders", "TRAN_MSG"), ("orders", "a\u{1}b")] {
        assert_eq!(publish(topic, name).await.unwrap_err(), "java.lang.IllegalArgumentException");
    }
    mq.fail_sends("orders", 3, SendFault::Unavailable);
    assert_eq!(publish("orders", "TAGS").await.unwrap_err(), "java.lang.IllegalStateException");

    let stored = mq.messages("orders").await;
    let found: Vec<_> = stored.iter().map(|message| (message.id(), message.tag())).collect();
    assert_eq!(found, [(plain, None), (tagged, Some("true"))]);
}

#[tokio::test]
async fn a_parameter_that_no_method_could_have_stops_the_start() {
    let shop = Shop::open().await;
    let deliveries = vec![Deliver { parameter: "String".into(), ..to("note") }];
    let config = BridgeConfig { deliveries, ..BridgeConfig::default() };

    let error = Bridge::start(shop.mq.client_builder(), config).await.unwrap_err().to_string();
    assert!(error.contains("deliver orders as the group billing: the parameter cannot"), "{error}");
}

fn read(text: &str) -> Result<(Option<BridgeConfig>, Source), String> {
    let mut file = Source::parse("b.conf", Format::Properties, text.as_bytes()).unwrap();
    Ok((BridgeConfig::take_from(&mut file).map_err(|error| error.to_string())?, file))
}

const DELIVERY: &str =
    "bridge.deliver.g.topic=t\nbridge.deliver.g.interface=a.B\nbridge.deliver.g.method=m\n";

#[test]
fn a_file_gives_the_bridge_its_keys_and_leaves_the_brokers() {
    let more = "listenPort=1\nbridge.deliver.g.skipBacklog=true\nbridge.deliver.g.maxRetries=0\n\
        bridge.deliver.g.deadLetterOn=a.X, a.Y\nbridge.deliver.g.serviceVersion=2\n\
        reactor.dubbo.timeout-ms=7\nbridge.publish.topics=a,b\ndubbo.protocol.port=9";
    let (config, rest) = read(&format!("{DELIVERY}{more}")).unwrap();
    let BridgeConfig { deliveries, consumer, publish, provider, .. } = config.unwrap();
    let Deliver { group, start, max_retries, dead_letter_on, service, .. } = &deliveries[0];

    assert_eq!((&**group, *start, *max_retries), ("g", Position::End, 0));
    assert_eq!((dead_letter_on.join("|"), service.version()), ("a.X|a.Y".into(), Some("2")));
    assert_eq!((consumer.timeout, provider.port), (Some(Duration::from_millis(7)), 9));
    assert_eq!(publish.unwrap().topics, ["a", "b"]);
    assert_eq!(Vec::from_iter(rest.assignments.iter().map(|it| &it.key)), ["listenPort"]);
    assert!(read("listenPort=1").unwrap().0.is_none());
}

#[test]
fn a_key_that_is_wrong_or_would_do_nothing_is_refused_at_its_line() {
    for (more, problem) in [
        (
            "bridge.deliver.g.orderd=true",
            ":4: unknown key `orderd`; the nearest valid key is `ordered`",
        ),
        ("bridge.deliver.g.concurrency=0", ":4: `concurrency`: expected 1 to"),
        ("bridge.deliver.g.sql=a >", ":1: `bridge.deliver.g`: "),
        ("bridge.deliver.g.tags=paid # for now", ":4: `bridge.deliver.g.tags` takes no quotes"),
        ("bridge.deliver.h.topic=t", ":4: `bridge.deliver.h`: it needs"),
        ("bridge.deliver.topic=t", ":4: a delivery's keys go under its consumer group"),
        ("bridge.accessKey=a", ":4: `bridge.accessKey` and `bridge.secretKey` go together"),
        ("bridge.publish.interface=a.B", ":4: `bridge.publish` needs `topics`"),
        ("dubbo.protocol.port=9", ":4: `dubbo.protocol.port` has no effect"),
        ("reactor.dubbo.check=true\nreactor.dubbo.timeout=1", ":5: reactor.dubbo.timeout is not"),
    ] {
        let error = read(&format!("{DELIVERY}{more}")).unwrap_err();
        assert!(error.starts_with(&format!("b.conf{problem}")), "{error}");
    }
    assert!(read("reactor.dubbo.check=true").unwrap_err().contains("has no effect"));
}
