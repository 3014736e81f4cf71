//! The host's code around calls, and trace context.

use std::sync::Arc;

use parking_lot::Mutex;
use rocketmq_dubbo::config::Plane;
use rocketmq_dubbo::consumer::{Outbound, Reply};
use rocketmq_dubbo::provider::{CallContext, Inbound, Outcome};
use rocketmq_dubbo::*;

use crate::support::*;

const PARENT: &str = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01";

/// Notes each call and its outcome, and stops those that have its name attached.
struct Recorder(&'static str, Arc<Mutex<Vec<String>>>);

impl Recorder {
    fn note(&self, what: impl std::fmt::Display) {
        self.1.lock().push(format!("{} {what}", self.0));
    }
}

#[async_trait]
impl consumer::Interceptor for Recorder {
    async fn intercept(&self, mut call: Outbound<'_>) -> Result<Reply, CallError> {
        if call.attachments().get(self.0).is_some() {
            return Err(CallError::Intercepted(self.0.into()));
        }
        self.note(call.method().name());
        call.proceed().await.inspect(|_| self.note("done"))
    }
}

#[async_trait]
impl provider::Interceptor for Recorder {
    async fn intercept(&self, call: Inbound) -> Outcome {
        if call.context().attachments().get(self.0).is_some() {
            return Err(JavaException::runtime(self.0));
        }
        self.note(format!("{} {}", call.service(), call.method()));
        call.proceed().await.inspect(|_| self.note("done")).inspect_err(|_| self.note("threw"))
    }
}

async fn recorded() -> (Provider, Arc<TestShop>, Consumer, ShopClient, Arc<Mutex<Vec<String>>>) {
    let notes = Arc::<Mutex<_>>::default();
    let recorder = |name| Arc::new(Recorder(name, Arc::clone(&notes)));
    let config =
        ProviderConfig { interceptors: vec![recorder("c"), recorder("d")], ..provider_config() };
    let (provider, served) = start_with("first", config).await;
    let (consumer, shop) = connect_with(ConsumerConfig {
        interceptors: vec![recorder("a"), recorder("b")],
        ..consumer_config(Plane::TokioDemux, &[provider.address()])
    })
    .await;
    (provider, served, consumer, shop, notes)
}

#[tokio::test]
async fn interceptors_nest_in_order_and_see_a_panic_as_an_exception() {
    let (_provider, _, _, shop, notes) = recorded().await;

    shop.explode().await.unwrap_err();

    assert_eq!(
        notes.lock().join(", "),
        "a explode, b explode, c retail/test.Shop:1.0.0 explode(), \
         d retail/test.Shop:1.0.0 explode(), d threw, c threw, b done, a done"
    );
}

#[tokio::test]
async fn an_interceptor_on_either_side_can_stop_a_call() {
    let (_provider, served, _, shop, _) = recorded().await;

    let stopped_by = async |name| shop.write_slowly().attach(name, true).await.unwrap_err();

    assert!(matches!(stopped_by("b").await, CallError::Intercepted(_)));
    assert_eq!(stopped_by("d").await.to_string(), "java.lang.RuntimeException: d");
    assert_eq!(served.calls(), 0);
}

#[tokio::test]
async fn a_generic_call_cannot_hide_its_method_from_an_interceptor() {
    let (_provider, _, consumer, _, notes) = recorded().await;
    let shop = consumer.reference(ShopClient::reference_spec()).await.unwrap();

    let call = shop.method(Method::generic()).call::<Value>().argument(Value::from("name"));
    call.argument(()).argument(()).await.unwrap();

    assert_eq!(notes.lock()[2], "c retail/test.Shop:1.0.0 name()");
}

#[service(interface = "test.Hop")]
trait Hop {
    /// The trace context that reaches the last hop.
    fn follow(&self) -> Vec<String>;
}

struct Relay(Option<HopClient>);

impl Hop for Relay {
    fn follow(&self) -> Vec<String> {
        let context = CallContext::current().unwrap();
        let seen = ["traceparent", "baggage"].map(|key| context.attachments().text(key));
        match &self.0 {
            Some(next) => next.follow().wait().unwrap(),
            None => seen.into_iter().flatten().map(String::from).collect(),
        }
    }
}

async fn hop(protocol: Protocol, next: Option<HopClient>) -> (Provider, HopClient) {
    let config =
        ProviderConfig { protocol, interceptors: vec![Arc::new(Tracing)], ..provider_config() };
    let provider = Provider::serve(config, [HopBinding::of(Relay(next))]).await.unwrap();
    let consumer = Consumer::new(ConsumerConfig {
        interceptors: vec![Arc::new(Tracing)],
        timeout: Some(FOREVER),
        ..ConsumerConfig::for_providers(format!("{protocol}://{}", provider.address())).unwrap()
    });
    (provider, HopClient::connect(&consumer.unwrap()).await.unwrap())
}

#[tokio::test]
async fn a_trace_follows_nested_calls_across_protocols() {
    let (_last, next) = hop(Protocol::Triple, None).await;
    let (_first, client) = hop(Protocol::Dubbo, Some(next)).await;
    let header = |name: &str| Some(if name == "traceparent" { PARENT } else { "user=7" });

    let traced = TraceContext::extract(header).unwrap().scope(client.follow().into_future());

    assert_eq!(traced.await.unwrap(), [PARENT, "user=7"]);
    assert_eq!(client.follow().await.unwrap(), [""; 0]);
}

#[test]
fn only_a_well_formed_traceparent_is_a_context() {
    let trace_id =
        |parent: &str| Some(TraceContext::extract(|_| Some(parent))?.trace_id().to_owned());

    assert_eq!(trace_id(PARENT).as_deref(), Some(&PARENT[3..35]));
    assert_eq!(trace_id(&format!("01{}-more", &PARENT[2..])), trace_id(PARENT));
    let zeros = PARENT.replace(&PARENT[3..35], &"0".repeat(32));
    for bad in ["", &PARENT[1..], &PARENT.to_uppercase(), &format!("{PARENT}-more"), &zeros] {
        assert_eq!(trace_id(bad), None, "{bad}");
    }
}
