//! A service to call, and the means to start it and to reach it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use rocketmq_dubbo::config::{ExecutorConfig, Plane};
use rocketmq_dubbo::provider::CallContext;
use rocketmq_dubbo::*;
use tokio::sync::watch;

/// Longer than anything takes, even on a loaded machine.
pub const FOREVER: Duration = Duration::from_secs(60);

#[derive(Hessian, Debug, Clone, PartialEq)]
#[hessian(class = "test.Order")]
pub struct Order {
    pub order_id: i64,
    pub state: State,
    pub note: Option<String>,
}

#[derive(Hessian, Debug, Clone, Copy, PartialEq)]
#[hessian(class = "test.State")]
pub enum State {
    Open,
    PartlyPaid,
}

#[service(interface = "test.Named")]
pub trait Named {
    async fn name(&self) -> String;
}

#[service(interface = "test.Counted")]
pub trait Counted {
    async fn call_count(&self) -> i64;
}

#[service(interface = "test.Shop", group = "retail", version = "1.0.0")]
pub trait Shop: Named + Counted {
    async fn echo(&self, bytes: Bytes) -> Bytes;
    async fn pay(&self, order: Order) -> Result<Order, JavaException>;
    #[dubbo(name = "describe")]
    async fn describe_long(&self, value: i64) -> String;
    #[dubbo(name = "describe")]
    async fn describe_boxed(&self, #[dubbo(boxed)] value: i64) -> String;
    async fn zeros(&self, count: i32) -> Bytes;
    #[dubbo(one_way)]
    async fn notify(&self);
    /// Returns once the gate is open.
    async fn write_slowly(&self);
    #[dubbo(idempotent)]
    async fn read_slowly(&self) -> String;
    /// The trace id of the call, and the name of the thread that serves it.
    fn trace(&self) -> Vec<String>;
    fn explode(&self);
}

pub struct TestShop {
    name: String,
    calls: AtomicUsize,
    gate: watch::Sender<bool>,
}

impl TestShop {
    pub fn calls(&self) -> usize {
        self.calls.load(SeqCst)
    }

    pub fn open_gate(&self) {
        self.gate.send_replace(true);
    }
}

impl Named for TestShop {
    async fn name(&self) -> String {
        self.name.clone()
    }
}

impl Counted for TestShop {
    async fn call_count(&self) -> i64 {
        self.calls() as i64
    }
}

impl Shop for TestShop {
    async fn echo(&self, bytes: Bytes) -> Bytes {
        bytes
    }

    async fn pay(&self, order: Order) -> Result<Order, JavaException> {
        if order.state != State::Open {
            let cause = JavaException::illegal_argument("not open");
            return Err(JavaException::new("test.PaymentException", "refused")
                .with_field("code", 42)
                .with_cause(cause));
        }
        Ok(Order { state: State::PartlyPaid, ..order })
    }

    async fn describe_long(&self, value: i64) -> String {
        format!("long {value}")
    }

    async fn describe_boxed(&self, value: i64) -> String {
        format!("Long {value}")
    }

    async fn zeros(&self, count: i32) -> Bytes {
        vec![0; count as usize].into()
    }

    async fn notify(&self) {
        self.calls.fetch_add(1, SeqCst);
    }

    async fn write_slowly(&self) {
        self.notify().await;
        self.gate.subscribe().wait_for(|open| *open).await.unwrap();
    }

    async fn read_slowly(&self) -> String {
        self.write_slowly().await;
        self.name.clone()
    }

    fn trace(&self) -> Vec<String> {
        let context = CallContext::current().unwrap();
        context.attach("served-by", self.name.as_str());
        let names = [
            context.attachments().text("trace-id"),
            context.attachments().text("remote.application"),
        ];
        let thread = std::thread::current();
        names.into_iter().chain([thread.name()]).flatten().map(String::from).collect()
    }

    fn explode(&self) {
        std::panic::resume_unwind(Box::new("a secret"));
    }
}

pub fn provider_config() -> ProviderConfig {
    let executor = ExecutorConfig { max_threads: 1000, ..ExecutorConfig::default() };
    ProviderConfig { port: 0, shutdown_wait: FOREVER, executor, ..ProviderConfig::default() }
}

pub fn new_shop(name: &str) -> Arc<TestShop> {
    Arc::new(TestShop {
        name: name.into(),
        calls: AtomicUsize::new(0),
        gate: watch::Sender::new(false),
    })
}

pub async fn start_with(name: &str, config: ProviderConfig) -> (Provider, Arc<TestShop>) {
    let shop = new_shop(name);
    (Provider::serve(config, [ShopBinding::shared(shop.clone())]).await.unwrap(), shop)
}

pub async fn start(name: &str) -> (Provider, Arc<TestShop>) {
    start_with(name, provider_config()).await
}

/// A port that refuses connections, and that no other test is given while this lives. A provider
/// may still listen on it.
pub struct ReservedPort(tokio::net::TcpSocket);

impl ReservedPort {
    pub fn new() -> Self {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self(socket)
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }

    pub fn config(&self) -> ProviderConfig {
        ProviderConfig { port: self.address().port(), ..provider_config() }
    }
}

pub fn consumer_config(plane: Plane, providers: &[SocketAddr]) -> ConsumerConfig {
    let providers = providers.iter().map(|&address| address.into()).collect();
    ConsumerConfig { plane, providers, timeout: Some(FOREVER), ..ConsumerConfig::default() }
}

pub async fn connect_with(config: ConsumerConfig) -> (Consumer, ShopClient) {
    let consumer = Consumer::new(config).unwrap();
    let client = ShopClient::connect(&consumer).await.unwrap();
    (consumer, client)
}

pub async fn connect(plane: Plane, provider: SocketAddr) -> (Consumer, ShopClient) {
    connect_with(consumer_config(plane, &[provider])).await
}

pub fn triple_config() -> ProviderConfig {
    ProviderConfig { protocol: Protocol::Triple, ..provider_config() }
}

pub fn triple_consumer_config(providers: &[SocketAddr]) -> ConsumerConfig {
    let providers = providers.iter().map(|address| format!("tri://{address}").parse().unwrap());
    ConsumerConfig { providers: providers.collect(), ..consumer_config(Plane::Blocking, &[]) }
}

pub fn refusal<T: std::fmt::Debug>(result: Result<T, CallError>) -> (Status, String) {
    match result {
        Err(CallError::Refused { status, message, .. }) => (status, message),
        other => panic!("expected a refusal, got {other:?}"),
    }
}

pub async fn eventually(mut condition: impl FnMut() -> bool) {
    let waiting = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(FOREVER, waiting).await.expect("the condition comes true");
}

/// Makes each `async fn(Plane)` a test on each plane.
macro_rules! on_both_planes {
    ($(async fn $name:ident($plane:ident) $body:block)*) => {$(
        mod $name {
            use super::*;

            async fn run($plane: Plane) $body

            #[tokio::test]
            async fn blocking() {
                run(Plane::Blocking).await;
            }

            #[tokio::test]
            async fn demux() {
                run(Plane::TokioDemux).await;
            }
        }
    )*};
}

pub(crate) use on_both_planes;
