//! Each part that a host can replace.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use rocketmq_common::Timestamp;
use rocketmq_proxy::proto::Code;
use rocketmq_proxy::{
    Call, ClientSessionRegistry, Envelope, InMemorySessionRegistry, Outcome, Protocol,
    ProxyAuthRuntime, ProxyError, ProxyHook, ProxyMetrics, ProxyResult, ProxyRuntime,
    RemotingBackend, Session,
};
use rocketmq_remoting::header::{GetMaxOffset, OffsetReply};
use rocketmq_remoting::{
    Answered, Connection, Endpoints, Frame, Handler, Reply, Responder, ResponseCode, Server,
};
use tokio::sync::Semaphore;

use crate::world::*;

/// Lets in the gRPC client "friend", and nobody else on either port.
struct Doorman;

#[async_trait]
impl ProxyAuthRuntime for Doorman {
    async fn authorize(&self, call: &Call<'_>) -> ProxyResult<()> {
        match call.envelope {
            Envelope::Grpc(metadata)
                if metadata.get("x-mq-client-id").is_some_and(|id| id == "friend") =>
            {
                Ok(())
            }
            _ => Err(ProxyError::new(Code::Unauthorized, "friends only")),
        }
    }
}

#[derive(Default)]
struct Diary(Mutex<Vec<String>>);

#[async_trait]
impl ProxyHook for Diary {
    async fn before(&self, call: &Call<'_>) -> ProxyResult<()> {
        self.0.lock().push(format!("before {} {:?} {:?}", call.operation, call.topics, call.group));
        Ok(())
    }

    fn after(&self, call: &Call<'_>, outcome: Outcome, _: Duration) {
        self.0.lock().push(format!("after {:?} {} {outcome:?}", call.protocol(), call.operation));
    }
}

#[tokio::test]
async fn what_the_auth_runtime_refuses_reaches_no_hook_and_no_broker_on_either_port() {
    let (world, diary) = (World::local().await, Arc::new(Diary::default()));
    let proxy =
        world.builder(config()).with_auth_runtime(Arc::new(Doorman)).with_hook(diary.clone());
    let proxy = proxy.build().start().await.unwrap();

    let mut stranger = Client::connect(&proxy, "stranger").await;
    assert_eq!(code(&stranger.try_send(vec![message("x")]).await.status), Code::Unauthorized);
    let refusal = stranger.open(producer_settings()).await.incoming.message().await.unwrap_err();
    assert_eq!(refusal.code(), tonic::Code::Unauthenticated);
    let reply = Remote::connect(&proxy).await.call(&sending("broker-a"), b"x").await;
    assert_eq!(reply.status(), ResponseCode::NO_PERMISSION);
    assert!(world.brokers[0].topic(TOPIC).is_err() && proxy.sessions().all().await.is_empty());

    Client::connect(&proxy, "friend").await.expect_nothing().await;
    let expected = [
        "after Grpc SendMessage Failed(40100)",
        "after Grpc Telemetry Failed(40100)",
        "after Remoting SendV2 Failed(16)",
        r#"before ReceiveMessage ["orders"] Some("baristas")"#,
        "after Grpc ReceiveMessage Succeeded",
    ];
    assert_eq!(*diary.0.lock(), expected);
}

#[tokio::test]
async fn the_hosts_metrics_count_each_outcome() {
    let (world, metrics) = (World::local().await, ProxyMetrics::default());
    let proxy =
        world.builder(config()).with_metrics(metrics.clone()).build().start().await.unwrap();
    let mut client = Client::connect(&proxy, "c").await;
    for topic in [TOPIC, TOPIC, "not a name"] {
        client.route(topic).await;
    }

    let counted = &metrics.snapshot()[&(Protocol::Grpc, "QueryRoute")];
    assert_eq!((counted.succeeded, counted.failed, counted.in_flight), (2, 1, 0));
}

/// Holds sends until it is opened.
struct Barrier(Semaphore);

#[async_trait]
impl ProxyHook for Barrier {
    async fn before(&self, call: &Call<'_>) -> ProxyResult<()> {
        if call.operation == "SendMessage" {
            drop(self.0.acquire().await);
        }
        Ok(())
    }
}

#[tokio::test]
async fn a_full_area_refuses_more_while_other_areas_and_long_polls_go_on() {
    let (world, barrier, mut config) =
        (World::local().await, Arc::new(Barrier(Semaphore::new(0))), config());
    (config.runtime.producer_permits, config.runtime.consumer_permits) = (1, 1);
    let proxy = world.builder(config).with_hook(barrier.clone()).build().start().await.unwrap();
    let mut client = Client::connect(&proxy, "c").await;
    let (mut sender, mut receiver) = (client.clone(), client.clone());
    tokio::spawn(async move { sender.send(message("held")).await });
    let waiting = tokio::spawn(async move { receiver.receive(1).await });
    eventually(async || {
        proxy.metrics().snapshot().values().map(|it| it.in_flight).sum::<u64>() == 2
    })
    .await;

    let refusal = client.try_send(vec![message("refused")]).await.status.unwrap();
    assert!(refusal.code() == Code::TooManyRequests && refusal.message.contains("producerPermits"));
    client.expect_nothing().await;

    barrier.0.close();
    assert_eq!(texts(&waiting.await.unwrap()), ["held"]);
}

/// Has room for one session.
#[derive(Default)]
struct OneSeat(InMemorySessionRegistry);

#[async_trait]
impl ClientSessionRegistry for OneSeat {
    async fn open(&self, client_id: &str, now: Timestamp) -> ProxyResult<Arc<Session>> {
        if self.all().await.iter().any(|session| session.client_id() != client_id) {
            return Err(ProxyError::new(Code::TooManyRequests, "the seat is taken"));
        }
        self.0.open(client_id, now).await
    }

    async fn get(&self, client_id: &str) -> Option<Arc<Session>> {
        self.0.get(client_id).await
    }

    async fn remove(&self, client_id: &str) -> Option<Arc<Session>> {
        self.0.remove(client_id).await
    }

    async fn all(&self) -> Vec<Arc<Session>> {
        self.0.all().await
    }
}

#[tokio::test]
async fn the_hosts_registry_holds_the_sessions_and_may_refuse_one() {
    let (world, registry) = (World::local().await, Arc::new(OneSeat::default()));
    let proxy = world
        .builder(config())
        .with_session_registry(registry.clone())
        .build()
        .start()
        .await
        .unwrap();

    assert_eq!(Client::connect(&proxy, "first").await.heartbeat().await, Code::Ok);
    assert_eq!(Client::connect(&proxy, "second").await.heartbeat().await, Code::TooManyRequests);
    assert!(registry.get("first").await.is_some());
}

/// One broker, in memory, whose every queue ends at 42.
struct Oracle(Server);
struct FortyTwo;

impl Handler for FortyTwo {
    fn handle(&mut self, _: &Frame, responder: Responder<'_>) -> Answered {
        responder.send(Reply::ok().header(&OffsetReply { offset: 42 }))
    }
}

#[async_trait]
impl RemotingBackend for Oracle {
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
        self.0.in_process().connect(address, Default::default(), handler).await
    }
}

#[tokio::test]
async fn the_hosts_backend_answers_remoting_requests() {
    let world = World::local().await;
    let backend = Arc::new(Oracle(Server::new(Default::default(), |_| FortyTwo)));
    let proxy =
        world.builder(config()).with_remoting_backend(backend).build().start().await.unwrap();

    let reply =
        Remote::connect(&proxy).await.call(&GetMaxOffset { topic: TOPIC, queue_id: 0 }, &[]).await;
    assert_eq!(reply.header::<OffsetReply>().unwrap().offset, 42);
}

#[tokio::test]
async fn the_hosts_service_manager_replaces_the_mode_but_gives_the_ingress_no_backend() {
    let world = World::local().await;
    let services = Arc::new(rocketmq_proxy::LocalServiceManager::new(
        world.brokers[0].clone(),
        config().grpc.listen_addr,
    ));
    let start = |config| {
        ProxyRuntime::builder(config).with_service_manager(services.clone()).build().start()
    };
    let mut config = config();
    assert!(
        start(config.clone()).await.err().unwrap().to_string().contains("needs a remoting backend")
    );

    config.remoting.enabled = false;
    let proxy = start(config).await.unwrap();
    Client::connect(&proxy, "c").await.send(message("x")).await;
    assert!(world.brokers[0].topic(TOPIC).is_ok());
}

#[tokio::test]
async fn local_mode_runs_a_broker_of_its_own_whose_messages_outlive_it() {
    let (folder, mut config) = (tempfile::tempdir().unwrap(), config());
    config.mode = rocketmq_proxy::ProxyMode::Local;
    (config.local.store_root_dir, config.local.broker_listen_port) =
        (Some(folder.path().into()), Some(0));
    let proxy = ProxyRuntime::builder(config.clone()).build().start().await.unwrap();
    let reply = Remote::connect(&proxy).await.call(&sending("rocketmq-proxy-local"), b"kept").await;
    assert_eq!(reply.status(), ResponseCode::SUCCESS);
    proxy.shutdown().await.unwrap();

    let proxy = ProxyRuntime::builder(config).build().start().await.unwrap();
    assert_eq!(texts(&Client::connect(&proxy, "c").await.receive(1).await), ["kept"]);
    proxy.shutdown().await.unwrap();
}
