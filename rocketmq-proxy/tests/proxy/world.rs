//! A proxy with its brokers, and a client of the generated stubs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream;
use rocketmq_broker::config::{BrokerConfig, Format, Source};
use rocketmq_broker::{Broker, BrokerBootstrap, Builder, MemoryDisk, Running};
use rocketmq_common::{Clock, GroupConfig, TopicConfig};
use rocketmq_namesrv::{NameServer, NamesrvConfig};
use rocketmq_proxy::proto::receive_message_response::Content;
use rocketmq_proxy::proto::settings::PubSub;
use rocketmq_proxy::proto::telemetry_command::Command;
use rocketmq_proxy::proto::*;
use rocketmq_proxy::{
    Channel, LocalRemotingBackend, LocalServiceManager, Protocol, Proxy, ProxyConfig, ProxyRuntime,
    ProxyRuntimeBuilder, Stubs,
};
use rocketmq_remoting::header::SendMessage;
use rocketmq_remoting::{
    Answered, Connection, Connector, Frame, Handler, Reply, Request, RequestCode, Responder, Tcp,
};
use rocketmq_runtime::{ServiceContext, TelemetryRuntimeGuard};
use tokio::sync::mpsc;

pub const TOPIC: &str = "orders";
pub const GROUP: &str = "baristas";
pub const LEASE: Duration = Duration::from_secs(600);
/// For what must happen. Generous, since the machine may be busy.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Defines a test for each mode from functions that take a [`World`].
macro_rules! in_both_modes {
    ($(async fn $name:ident($world:ident) $body:block)*) => {$(
        mod $name {
            use super::*;

            async fn run($world: &mut World) $body

            #[tokio::test]
            async fn local() {
                run(&mut World::local().await).await;
            }

            #[tokio::test]
            async fn cluster() {
                run(&mut World::cluster().await).await;
            }
        }
    )*};
}
pub(crate) use in_both_modes;

/// Both ports open and free, and receives that may wait for no time or for long.
pub fn config() -> ProxyConfig {
    let mut config = ProxyConfig::default();
    config.remoting.enabled = true;
    config.grpc.listen_addr.set_port(0);
    config.remoting.listen_addr.set_port(0);
    (config.session.min_long_polling_timeout, config.session.max_long_polling_timeout) =
        (Duration::ZERO, PATIENCE);
    (config.cluster.mq_client_api_timeout, config.cluster.send_message_timeout) =
        (PATIENCE, PATIENCE);
    config
}

/// Brokers that store in memory, and a proxy before them, all on one clock that stands still.
pub struct World {
    pub proxy: Proxy,
    pub brokers: Vec<Broker>,
    pub clock: Clock,
    servers: Servers,
}

struct Servers {
    running: Vec<BrokerBootstrap<Running>>,
    /// In cluster mode.
    name_server: Option<NameServer>,
}

impl Servers {
    fn builder(&self, mut config: ProxyConfig, clock: &Clock) -> ProxyRuntimeBuilder {
        config.cluster.namesrv_addr =
            self.name_server.as_ref().map(|server| server.address().to_string());
        let builder = ProxyRuntime::builder(config).with_clock(clock.clone());
        match &self.running[..] {
            [only] => builder
                .with_service_manager(Arc::new(LocalServiceManager::new(
                    only.broker().clone(),
                    only.address(),
                )))
                .with_remoting_backend(Arc::new(LocalRemotingBackend::new(only))),
            _ => builder,
        }
    }
}

impl World {
    pub async fn local() -> Self {
        Self::start(&["broker-a"], None).await
    }

    pub async fn cluster() -> Self {
        let config = NamesrvConfig { port: 0, kv_path: None, ..NamesrvConfig::default() };
        let name_server =
            NameServer::start(config, ServiceContext::current().child("namesrv")).unwrap();
        Self::start(&["broker-a", "broker-b"], Some(name_server)).await
    }

    async fn start(names: &[&str], name_server: Option<NameServer>) -> Self {
        let (clock, mut running) = (Clock::manual(Clock::system().now()), Vec::new());
        for name in names {
            let address =
                name_server.as_ref().map(|server| server.address().to_string()).unwrap_or_default();
            let file = format!("brokerName={name}\nlistenPort=0\nnamesrvAddr={address}");
            let source = Source::parse("test.conf", Format::Properties, file.as_bytes()).unwrap();
            let builder = Builder::new(
                ServiceContext::current().child(name),
                TelemetryRuntimeGuard::inherited(),
            )
            .with_validated_config(BrokerConfig::from_source(source).unwrap().validate().unwrap())
            .with_disk(Arc::new(MemoryDisk::default()))
            .with_clock(clock.clone());
            running.push(builder.build().initialize().await.unwrap().start().await.unwrap());
        }
        // A broker is lenient with receipts from before its start.
        clock.advance(Duration::from_secs(1));
        let brokers = running.iter().map(|each| each.broker().clone()).collect();
        let servers = Servers { running, name_server };
        let proxy = servers.builder(config(), &clock).build().start().await.unwrap();
        Self { proxy, brokers, clock, servers }
    }

    /// Begins another proxy before the same brokers.
    pub fn builder(&self, config: ProxyConfig) -> ProxyRuntimeBuilder {
        self.servers.builder(config, &self.clock)
    }

    /// The name server's address, in cluster mode.
    pub fn name_server(&self) -> Option<String> {
        self.servers.name_server.as_ref().map(|server| server.address().to_string())
    }

    pub async fn restart_proxy(&mut self) {
        let next = self.builder(config()).build().start().await.unwrap();
        std::mem::replace(&mut self.proxy, next).shutdown().await.unwrap();
    }

    pub async fn client(&self, id: &str) -> Client {
        Client::connect(&self.proxy, id).await
    }

    /// Creates a topic on every broker, and waits until it has its whole route.
    pub async fn create(&self, topic: TopicConfig) {
        for broker in &self.brokers {
            broker.put_topic(topic.clone()).unwrap().stored().await.unwrap();
        }
        if let Some(server) = &self.servers.name_server {
            let client = rocketmq_client::Client::new(&server.address().to_string()).unwrap();
            let count = async || {
                client.fetch_route(&topic.name).await.map_or(0, |route| route.brokers().count())
            };
            eventually(async || count().await == self.brokers.len()).await;
        }
    }

    pub async fn create_group(&self, group: GroupConfig) {
        for broker in &self.brokers {
            broker.put_group(group.clone()).unwrap().stored().await.unwrap();
        }
    }

    /// Puts a message on the first broker, past the proxy.
    pub async fn store(&self, message: &rocketmq_common::Message<'_>) {
        self.brokers[0].send(message, &Default::default()).unwrap().stored().await.unwrap();
    }

    pub async fn advance(&self, by: Duration) {
        self.clock.advance(by);
        for broker in &self.brokers {
            broker.catch_up().await.unwrap();
        }
    }

    pub async fn await_in_flight(&self, rpc: &'static str, count: u64) {
        let in_flight =
            || self.proxy.metrics().snapshot().get(&(Protocol::Grpc, rpc)).map(|it| it.in_flight);
        eventually(async || in_flight() == Some(count)).await;
    }
}

/// Repeats `check` until it holds.
pub async fn eventually(mut check: impl AsyncFnMut() -> bool) {
    let polling = async {
        while !check().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, polling).await.expect("it never happened");
}

pub fn named(name: &str) -> Option<Resource> {
    Some(Resource::named(name))
}

pub fn span(duration: Duration) -> Option<prost_types::Duration> {
    duration.try_into().ok()
}

pub fn code(status: &Option<Status>) -> Code {
    status.as_ref().expect("a status is mandatory").code()
}

pub fn system(message: &Message) -> &SystemProperties {
    message.system_properties.as_ref().unwrap()
}

pub fn texts(messages: &[Message]) -> Vec<&str> {
    messages.iter().map(|message| str::from_utf8(&message.body).unwrap()).collect()
}

pub fn message(body: impl Into<Bytes>) -> Message {
    message_with(body, |_| {})
}

pub fn message_with(body: impl Into<Bytes>, edit: impl FnOnce(&mut SystemProperties)) -> Message {
    static SERIAL: AtomicU64 = AtomicU64::new(0);
    let message_id = format!("{:034X}", SERIAL.fetch_add(1, Ordering::Relaxed));
    let mut system = SystemProperties { message_id, ..Default::default() };
    edit(&mut system);
    Message {
        topic: named(TOPIC),
        system_properties: Some(system),
        body: body.into(),
        ..Default::default()
    }
}

pub fn queue(topic: &str, broker: &str, id: i32) -> Option<MessageQueue> {
    let broker = Some(rocketmq_proxy::proto::Broker { name: broker.into(), ..Default::default() });
    Some(MessageQueue { topic: named(topic), id, broker, ..Default::default() })
}

/// A simple consumer's request that waits for `wait`.
pub fn receiving(wait: Duration) -> ReceiveMessageRequest {
    ReceiveMessageRequest {
        group: named(GROUP),
        message_queue: queue(TOPIC, "broker-a", 0),
        batch_size: 32,
        invisible_duration: span(LEASE),
        long_polling_timeout: span(wait),
        ..Default::default()
    }
}

pub fn producer_settings() -> Settings {
    let publishing = Publishing { topics: vec![Resource::named(TOPIC)], ..Default::default() };
    let client_type = Some(ClientType::Producer.into());
    Settings { client_type, pub_sub: Some(PubSub::Publishing(publishing)), ..Default::default() }
}

pub fn consumer_settings(kind: ClientType) -> Settings {
    let subscriptions = vec![SubscriptionEntry { topic: named(TOPIC), expression: None }];
    let subscription = Subscription { group: named(GROUP), subscriptions, ..Default::default() };
    Settings {
        client_type: Some(kind.into()),
        pub_sub: Some(PubSub::Subscription(subscription)),
        ..Default::default()
    }
}

#[derive(Clone)]
pub struct Client(pub Stubs);

impl Client {
    pub async fn connect(proxy: &Proxy, id: &str) -> Self {
        Self(Channel::connect(&proxy.grpc_addr().to_string(), id).await.unwrap())
    }

    pub async fn route(&mut self, topic: &str) -> QueryRouteResponse {
        let request = QueryRouteRequest { topic: named(topic), endpoints: None };
        self.0.query_route(request).await.unwrap().into_inner()
    }

    pub async fn try_send(&mut self, messages: Vec<Message>) -> SendMessageResponse {
        self.0.send_message(SendMessageRequest { messages }).await.unwrap().into_inner()
    }

    pub async fn send(&mut self, message: Message) -> SendResultEntry {
        let mut response = self.try_send(vec![message]).await;
        assert_eq!(response.status, Some(Status::ok()));
        response.entries.remove(0)
    }

    pub async fn try_receive(
        &mut self,
        request: impl tonic::IntoRequest<ReceiveMessageRequest>,
    ) -> (Option<Status>, Vec<Message>) {
        let mut parts = self.0.receive_message(request).await.unwrap().into_inner();
        let (mut status, mut messages) = (None, Vec::new());
        while let Some(part) = parts.message().await.unwrap() {
            match part.content.unwrap() {
                Content::Status(only) => assert_eq!(status.replace(only), None),
                Content::Message(message) => messages.push(message),
                Content::DeliveryTimestamp(_) => {}
            }
        }
        (status, messages)
    }

    /// Receives until `count` messages have come.
    pub async fn receive_with(
        &mut self,
        request: ReceiveMessageRequest,
        count: usize,
    ) -> Vec<Message> {
        let mut received = Vec::new();
        while received.len() < count {
            let (status, messages) = self.try_receive(request.clone()).await;
            assert_eq!(status, Some(Status::ok()), "after {:?}", texts(&received));
            received.extend(messages);
        }
        assert_eq!(received.len(), count, "{:?}", texts(&received));
        received
    }

    pub async fn receive(&mut self, count: usize) -> Vec<Message> {
        self.receive_with(receiving(PATIENCE), count).await
    }

    pub async fn receive_one(&mut self) -> Message {
        self.receive(1).await.remove(0)
    }

    pub async fn expect_nothing(&mut self) {
        let (status, messages) = self.try_receive(receiving(Duration::ZERO)).await;
        assert_eq!((code(&status), texts(&messages)), (Code::MessageNotFound, vec![]));
    }

    pub async fn ack_handles(&mut self, handles: &[&str]) -> AckMessageResponse {
        let entry = |&handle: &&str| AckMessageEntry {
            receipt_handle: handle.into(),
            ..Default::default()
        };
        let entries = handles.iter().map(entry).collect();
        let request = AckMessageRequest { group: named(GROUP), topic: named(TOPIC), entries };
        self.0.ack_message(request).await.unwrap().into_inner()
    }

    pub async fn ack(&mut self, message: &Message) -> Code {
        code(&self.ack_handles(&[system(message).receipt_handle()]).await.status)
    }

    pub async fn hide(
        &mut self,
        message: &Message,
        invisible: Duration,
    ) -> ChangeInvisibleDurationResponse {
        let request = ChangeInvisibleDurationRequest {
            group: named(GROUP),
            topic: named(TOPIC),
            receipt_handle: system(message).receipt_handle().into(),
            invisible_duration: span(invisible),
            ..Default::default()
        };
        self.0.change_invisible_duration(request).await.unwrap().into_inner()
    }

    pub async fn heartbeat(&mut self) -> Code {
        code(&self.0.heartbeat(HeartbeatRequest::default()).await.unwrap().into_inner().status)
    }

    /// Opens a telemetry stream and sends `settings` on it.
    pub async fn open(&mut self, settings: Settings) -> Telemetry {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        let outgoing = stream::poll_fn(move |context| receiver.poll_recv(context));
        let incoming = self.0.telemetry(outgoing).await.unwrap().into_inner();
        let telemetry = Telemetry { sender, incoming };
        telemetry.say(Command::Settings(settings));
        telemetry
    }

    /// The same, and waits for the proxy's settings.
    pub async fn introduce(&mut self, settings: Settings) -> (Telemetry, Settings) {
        let mut telemetry = self.open(settings).await;
        let Command::Settings(settings) = telemetry.hear().await else {
            panic!("expected settings")
        };
        (telemetry, settings)
    }
}

pub struct Telemetry {
    sender: mpsc::UnboundedSender<TelemetryCommand>,
    pub incoming: tonic::Streaming<TelemetryCommand>,
}

impl Telemetry {
    pub fn say(&self, command: Command) {
        self.sender
            .send(TelemetryCommand { status: Some(Status::ok()), command: Some(command) })
            .unwrap();
    }

    pub async fn hear(&mut self) -> Command {
        let heard = tokio::time::timeout(PATIENCE, self.incoming.message())
            .await
            .unwrap()
            .unwrap()
            .unwrap();
        assert_eq!(code(&heard.status), Code::Ok);
        heard.command.unwrap()
    }
}

/// A remoting client.
pub struct Remote {
    connection: Connection,
    heard: mpsc::UnboundedReceiver<RequestCode>,
}

struct Ear(mpsc::UnboundedSender<RequestCode>);

impl Handler for Ear {
    fn handle(&mut self, request: &Frame, responder: Responder<'_>) -> Answered {
        _ = self.0.send(request.request_code().unwrap());
        responder.send(Reply::ok())
    }
}

impl Remote {
    pub async fn connect(proxy: &Proxy) -> Self {
        let (address, (ear, heard)) =
            (proxy.remoting_addr().unwrap().to_string(), mpsc::unbounded_channel());
        Self {
            connection: Tcp
                .connect(&address, Default::default(), Box::new(Ear(ear)))
                .await
                .unwrap(),
            heard,
        }
    }

    pub async fn call(&self, request: &impl Request, body: &[u8]) -> Frame {
        self.connection.call(request, body, PATIENCE).await.unwrap()
    }

    /// The next request from the proxy.
    pub async fn hear(&mut self) -> RequestCode {
        tokio::time::timeout(PATIENCE, self.heard.recv()).await.unwrap().unwrap()
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.connection.close();
    }
}

pub fn sending(broker: &str) -> SendMessage<'_> {
    let broker_name = Some(broker);
    SendMessage {
        topic: TOPIC,
        default_topic: "TBW102",
        default_topic_queues: 1,
        broker_name,
        ..Default::default()
    }
}
