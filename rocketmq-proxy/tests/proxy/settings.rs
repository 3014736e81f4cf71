//! Each setting has its effect.

use std::future::{pending, poll_fn};
use std::io;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use rocketmq_common::TopicConfig;
use rocketmq_proxy::proto::{Code, ReceiveMessageRequest, SendMessageRequest};
use rocketmq_proxy::{
    Call, ClusterServiceManager, Proxy, ProxyConfig, ProxyHook, ProxyResult, ProxyRuntime,
    RemotingBackend,
};
use rocketmq_remoting::{
    Answered, Connection, Connector, Endpoints, Frame, Handler, Options, Reply, RequestCode,
    Responder, ResponseCode, Server, Tcp,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::world::*;

async fn start(world: &World, edit: impl FnOnce(&mut ProxyConfig)) -> Proxy {
    let mut config = config();
    edit(&mut config);
    world.builder(config).build().start().await.unwrap()
}

async fn await_in_flight(proxy: &Proxy, count: u64) {
    let in_flight = || proxy.metrics().snapshot().values().map(|it| it.in_flight).sum::<u64>();
    eventually(async || in_flight() == count).await;
}

#[tokio::test]
async fn serving_ends_with_its_signal_or_with_what_keeps_it_from_starting() {
    let world = World::local().await;
    world.builder(config()).build().serve_with_shutdown(async {}).await.unwrap();

    let error = ProxyRuntime::builder(config()).build().serve().await.unwrap_err();
    assert!(error.to_string().contains("cluster.namesrvAddr"), "{error}");
}

#[tokio::test]
async fn a_push_consumers_leases_are_renewed_only_if_that_is_on() {
    for (renews, held) in [(true, 1), (false, 0)] {
        let world = World::local().await;
        let proxy = start(&world, |it| it.session.auto_renew_enabled = renews).await;
        let mut client = Client::connect(&proxy, "c").await;
        client.send(message("x")).await;

        let request = ReceiveMessageRequest { auto_renew: true, ..receiving(PATIENCE) };
        client.receive_with(request, 1).await;
        assert_eq!(proxy.sessions().get("c").await.unwrap().renewed_leases(), held);
    }
}

#[tokio::test]
async fn a_receive_waits_no_longer_than_the_most_and_no_shorter_than_the_least() {
    let world = World::local().await;
    let hasty = start(&world, |it| it.session.max_long_polling_timeout = Duration::ZERO).await;
    let mut client = Client::connect(&hasty, "hasty").await;
    let answer = tokio::time::timeout(PATIENCE / 2, client.try_receive(receiving(PATIENCE))).await;
    assert_eq!(code(&answer.unwrap().0), Code::MessageNotFound);

    let patient = start(&world, |it| it.session.min_long_polling_timeout = PATIENCE).await;
    let mut receiver = Client::connect(&patient, "patient").await;
    let waiting =
        tokio::spawn(async move { receiver.try_receive(receiving(Duration::ZERO)).await });
    await_in_flight(&patient, 1).await;
    client.send(message("late")).await;
    assert_eq!(texts(&waiting.await.unwrap().1), ["late"]);
}

#[tokio::test]
async fn a_request_or_a_delivery_over_its_size_does_not_pass() {
    let world = World::local().await;
    let proxy = start(&world, |it| {
        (it.grpc.max_decoding_message_size, it.grpc.max_encoding_message_size) = (1 << 17, 1 << 17);
    })
    .await;
    let (mut client, large) = (Client::connect(&proxy, "c").await, message(vec![b'x'; 1 << 17]));

    let refusal = client.0.send_message(SendMessageRequest { messages: vec![large.clone()] }).await;
    assert_eq!(refusal.unwrap_err().code(), tonic::Code::OutOfRange);

    world.client("roomy").await.send(large).await;
    let delivered = client.receive_one().await;
    assert_eq!(system(&delivered).body_digest.as_ref().unwrap().checksum, "CORRUPTED");
}

#[tokio::test]
async fn a_connection_is_told_how_many_calls_it_may_have_open() {
    let world = World::local().await;
    let proxy = start(&world, |it| it.grpc.concurrency_limit_per_connection = 7).await;
    let socket = TcpStream::connect(proxy.grpc_addr()).await.unwrap();
    let (_streams, mut connection) = h2::client::handshake(socket).await.unwrap();

    let is_told = poll_fn(|context| {
        assert!(std::pin::Pin::new(&mut connection).poll(context).is_pending());
        if connection.max_concurrent_send_streams() == 7 { Poll::Ready(()) } else { Poll::Pending }
    });
    tokio::time::timeout(PATIENCE, is_told).await.unwrap();
}

/// Lets no request end.
struct Stall;

#[async_trait]
impl ProxyHook for Stall {
    async fn before(&self, _: &Call<'_>) -> ProxyResult<()> {
        pending().await
    }
}

#[tokio::test]
async fn routes_and_clients_have_permits_of_their_own() {
    let (world, mut config) = (World::local().await, config());
    (config.runtime.route_permits, config.runtime.client_manager_permits) = (1, 1);
    let proxy = world.builder(config).with_hook(Arc::new(Stall)).build().start().await.unwrap();
    let mut router = Client::connect(&proxy, "c").await;
    let (mut beater, mut first, mut second) = (router.clone(), router.clone(), router.clone());
    let held = tokio::spawn(async move { tokio::join!(first.route(TOPIC), second.heartbeat()) });
    await_in_flight(&proxy, 2).await;

    let (route, beat) = tokio::join!(router.route(TOPIC), beater.heartbeat());
    assert!(route.status.unwrap().message.contains("routePermits"));
    assert_eq!(beat, Code::TooManyRequests);
    held.abort();
}

#[tokio::test]
async fn a_remoting_consumer_that_names_no_strategy_gets_the_configured_one() {
    let world = World::local().await;
    world.create(TopicConfig::new(TOPIC, 1)).await;
    let query = format!(r#"{{"topic":"{TOPIC}","consumerGroup":"{GROUP}","clientId":"c"}}"#);
    for (strategy, expected) in
        [("AVG_BY_CIRCLE", ResponseCode::SUCCESS), ("UNKNOWN", ResponseCode::NOT_SUPPORTED)]
    {
        let proxy =
            start(&world, |it| it.cluster.query_assignment_strategy_name = strategy.into()).await;
        let remote = Remote::connect(&proxy).await;
        let reply = remote.call(&RequestCode::QueryAssignment, query.as_bytes()).await;
        assert_eq!(reply.status(), expected);
    }
}

/// Keeps all that is sent through it.
#[derive(Clone, Default)]
struct Tap(Arc<Mutex<Vec<u8>>>);

#[async_trait]
impl Connector for Tap {
    async fn connect(
        &self,
        address: &str,
        options: Options,
        handler: Box<dyn Handler>,
    ) -> io::Result<Connection> {
        let (listener, sent) = (TcpListener::bind("127.0.0.1:0").await?, self.0.clone());
        let tapped = listener.local_addr()?.to_string();
        let (mut replies, mut server) = TcpStream::connect(address).await?.into_split();
        tokio::spawn(async move {
            let (mut requests, mut client) = listener.accept().await?.0.into_split();
            tokio::spawn(async move { tokio::io::copy(&mut replies, &mut client).await });
            let mut buffer = [0; 1024];
            while let length @ 1.. = requests.read(&mut buffer).await? {
                sent.lock().extend(&buffer[..length]);
                server.write_all(&buffer[..length]).await?;
            }
            io::Result::Ok(())
        });
        Tcp.connect(&tapped, options, handler).await
    }
}

#[tokio::test]
async fn brokers_see_sends_from_the_configured_producer_group() {
    let (world, tap, mut config) = (World::cluster().await, Tap::default(), config());
    config.remoting.enabled = false;
    config.cluster.namesrv_addr = world.name_server();
    (config.cluster.producer_group_prefix, config.cluster.instance_name) =
        ("EDGE".into(), "east".into());
    let services =
        ClusterServiceManager::with_connector(config.cluster.clone(), Arc::new(tap.clone()));
    let proxy = ProxyRuntime::builder(config).with_service_manager(Arc::new(services.unwrap()));
    let proxy = proxy.build().start().await.unwrap();

    Client::connect(&proxy, "c").await.send(message("x")).await;
    assert!(String::from_utf8_lossy(&tap.0.lock()).contains("EDGE_east"));
}

/// One broker, which answers nothing.
struct Deaf(Server);
struct Silence;

impl Handler for Silence {
    fn handle(&mut self, _: &Frame, responder: Responder<'_>) -> Answered {
        responder.later(pending::<Reply>())
    }
}

#[async_trait]
impl RemotingBackend for Deaf {
    async fn brokers(&self) -> ProxyResult<Vec<String>> {
        Ok(vec!["broker-a".into()])
    }

    async fn locate(&self, broker: &str) -> ProxyResult<String> {
        Ok(broker.into())
    }

    async fn connect(
        &self,
        address: &str,
        _: Endpoints,
        handler: Box<dyn Handler>,
    ) -> io::Result<Connection> {
        self.0.in_process().connect(address, Options::default(), handler).await
    }
}

#[tokio::test]
async fn sends_and_other_calls_each_give_up_on_a_broker_after_their_own_time() {
    let (world, short, long) = (World::local().await, Duration::from_millis(1), PATIENCE * 2);
    for (code, timeouts) in
        [(RequestCode::SendV2, (short, long)), (RequestCode::GetMaxOffset, (long, short))]
    {
        let mut config = config();
        (config.cluster.send_message_timeout, config.cluster.mq_client_api_timeout) = timeouts;
        let backend = Arc::new(Deaf(Server::new(Options::default(), |_| Silence)));
        let proxy = world.builder(config).with_remoting_backend(backend).build();
        let proxy = proxy.start().await.unwrap();

        let reply = Remote::connect(&proxy).await.call(&code, b"x").await;
        assert_eq!(reply.status(), ResponseCode::SERVICE_NOT_AVAILABLE, "{}", reply.remark);
    }
}
