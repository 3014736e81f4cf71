//! The remoting front, over real sockets.

mod admin;
mod consuming;
mod limits;
mod members;
mod metrics;
mod sending;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use rocketmq_broker::config::{BrokerConfig, LiveConfig};
use rocketmq_broker::front::Front;
use rocketmq_broker::registration::Announcer;
use rocketmq_broker::{Broker, MemoryDisk, Settings};
use rocketmq_common::filter::Filter;
use rocketmq_common::{Clock, Records, Timestamp, name};
use rocketmq_remoting::body::{
    self, ConsumerData, Heartbeat, ProducerData, SubVersion, Subscription,
};
use rocketmq_remoting::header::{Pop, Pull, SendMessage};
use rocketmq_remoting::{
    Answered, Connection, Connector, Frame, Handler, Options, Reply, Request, RequestCode,
    Responder, ResponseCode, Server, Tcp,
};
use tokio::net::TcpListener;
use tokio::sync::mpsc;

const PATIENCE: Duration = Duration::from_secs(60);
const START: Timestamp = Timestamp(1_700_000_000_000);
/// The port in message ids, which is not the one that the tests dial.
const ADVERTISED_PORT: u16 = 10911;

struct Fixture {
    broker: Broker,
    front: Front,
    address: SocketAddr,
    server: Server,
}

async fn open(settings: Settings, disk: Arc<MemoryDisk>) -> Broker {
    Broker::open(settings, disk, Clock::manual(START)).await.unwrap()
}

impl Fixture {
    async fn start() -> Self {
        Self::serve(open(Settings::default(), Arc::default()).await).await
    }

    async fn serve(broker: Broker) -> Self {
        let config = LiveConfig::new(broker.clone(), BrokerConfig::default());
        let front = Front::new(broker.clone(), Announcer::default(), config);
        let (serving, advertised) =
            (front.clone(), (Ipv4Addr::UNSPECIFIED, ADVERTISED_PORT).into());
        let server = Server::new(Options::default(), move |connection| {
            serving.handler(connection, advertised)
        });
        let address = server.listen(TcpListener::bind("127.0.0.1:0").await.unwrap()).unwrap();
        Self { broker, front, address, server }
    }

    async fn connect(&self) -> Peer {
        let (sender, inbox) = mpsc::unbounded_channel();
        let (address, handler) = (self.address.to_string(), Box::new(Recorder(sender)));
        Peer {
            connection: Tcp.connect(&address, Options::default(), handler).await.unwrap(),
            inbox,
        }
    }

    async fn advance(&self, by: Duration) {
        self.broker.clock().advance(by);
        self.broker.catch_up().await.unwrap();
    }
}

/// Passes the broker's requests to the test, and answers each with its own body.
struct Recorder(mpsc::UnboundedSender<Frame>);

impl Handler for Recorder {
    fn handle(&mut self, request: &Frame, responder: Responder<'_>) -> Answered {
        self.0.send(request.clone()).ok();
        responder.send(Reply::ok().body(request.body.clone()))
    }
}

struct Peer {
    connection: Connection,
    inbox: mpsc::UnboundedReceiver<Frame>,
}

impl Peer {
    async fn call(&self, request: &impl Request, body: &[u8]) -> Frame {
        self.connection.call(request, body, PATIENCE).await.unwrap()
    }

    async fn ok(&self, request: &impl Request) -> Frame {
        self.call(request, b"").await.success().unwrap()
    }

    async fn code(&self, request: &impl Request) -> ResponseCode {
        self.call(request, b"").await.status()
    }

    async fn post(&self, code: RequestCode, body: &impl serde::Serialize) -> Frame {
        self.call(&code, &body::encode(body)).await
    }

    async fn send(&self, properties: &str, body: &str) -> Frame {
        self.call(&send(properties), body.as_bytes()).await.success().unwrap()
    }

    /// Joins the producer group `p`, and the consumer group `g` with `tags` on the topic `t`.
    async fn join(&self, client_id: &str, tags: &str) {
        let subscriptions =
            vec![Subscription::new("t", &Filter::tags(tags).unwrap(), SubVersion(5))];
        let heartbeat = Heartbeat {
            client_id: client_id.into(),
            producers: vec![ProducerData { group: "p".into() }],
            consumers: vec![ConsumerData {
                group: "g".into(),
                subscriptions,
                ..Default::default()
            }],
        };
        self.post(RequestCode::Heartbeat, &heartbeat).await.success().unwrap();
    }

    /// The next request of this kind from the broker.
    async fn hear(&mut self, code: RequestCode) -> Frame {
        loop {
            let request = tokio::time::timeout(PATIENCE, self.inbox.recv()).await.unwrap().unwrap();
            if request.request_code() == Some(code) {
                return request;
            }
        }
    }
}

/// A send to the only queue of the topic `t`.
fn send(properties: &str) -> SendMessage<'_> {
    SendMessage {
        producer_group: "p",
        topic: "t",
        default_topic: name::AUTO_CREATE_TOPIC,
        default_topic_queues: 1,
        properties,
        ..Default::default()
    }
}

/// A pull of everything by the group `g`.
fn pull(queue_offset: i64) -> Pull<'static> {
    Pull {
        consumer_group: "g",
        topic: "t",
        queue_offset,
        max_messages: 32,
        sys_flag: Pull::HAS_SUBSCRIPTION,
        ..Default::default()
    }
}

fn pop() -> Pop<'static> {
    Pop {
        consumer_group: "g",
        topic: "t",
        queue_id: -1,
        max_messages: 32,
        invisible_time: 30_000,
        ..Default::default()
    }
}

fn bodies(reply: &Frame) -> Vec<&str> {
    Records(&reply.body).map(|record| str::from_utf8(record.unwrap().body()).unwrap()).collect()
}
