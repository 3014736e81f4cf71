//! The name server over TCP.

use std::time::Duration;

use rocketmq_common::TopicConfig;
use rocketmq_namesrv::{NameServer, NamesrvConfig};
use rocketmq_remoting::body::*;
use rocketmq_remoting::header::*;
use rocketmq_remoting::{Frame, Pool, Refusal, Request, RequestCode, ResponseCode};
use rocketmq_runtime::ServiceContext;

const BROKER: UnregisterBroker<'_> =
    UnregisterBroker { cluster: "shop", broker_name: "a", broker_id: 0, address: "10.0.0.1:10911" };
const VERSION: DataVersion = DataVersion { state_version: 0, timestamp: 7, counter: 1 };

fn start(config: NamesrvConfig) -> NameServer {
    NameServer::start(
        NamesrvConfig { port: 0, ..config },
        ServiceContext::current().child("namesrv"),
    )
    .unwrap()
}

struct Peer(String, Pool);

impl Peer {
    fn of(server: &NameServer) -> Self {
        Self(server.address().to_string(), Pool::default())
    }

    async fn send(&self, request: impl Request, body: &[u8]) -> Result<Frame, Refusal> {
        self.1.call(&self.0, &request, body, Duration::from_secs(60)).await.unwrap().success()
    }

    async fn ask(&self, request: impl Request) -> Frame {
        self.send(request, &[]).await.unwrap()
    }

    async fn route(&self, topic: &str) -> Result<Route, ResponseCode> {
        self.send(GetRoute { topic }, &[])
            .await
            .map(|reply| reply.json().unwrap())
            .map_err(|refusal| refusal.code)
    }

    async fn topics(&self, request: impl Request) -> Vec<String> {
        self.ask(request).await.json::<TopicList>().unwrap().topics.into_iter().collect()
    }

    /// Registers [`BROKER`] with the topics `orders` and, flagged as a unit's, `units`.
    async fn register(&self, body_crc: i32) -> Result<Frame, Refusal> {
        let topics = [
            TopicConfig::new("orders", 4),
            TopicConfig { sys_flag: 1, ..TopicConfig::new("units", 1) },
        ];
        self.register_topics(topics, body_crc).await
    }

    async fn register_topics(
        &self,
        topics: impl IntoIterator<Item = TopicConfig>,
        body_crc: i32,
    ) -> Result<Frame, Refusal> {
        let topics = TopicTable {
            topics: topics.into_iter().map(|topic| (topic.name.clone(), topic)).collect(),
            version: VERSION,
            ..Default::default()
        };
        let UnregisterBroker { cluster, broker_name, address, .. } = BROKER;
        let header =
            RegisterBroker { cluster, broker_name, address, body_crc, ..Default::default() };
        self.send(header, &encode(&Registration { topics, ..Default::default() })).await
    }
}

async fn with_a_broker() -> (NameServer, Peer) {
    let server = start(NamesrvConfig::default());
    let peer = Peer::of(&server);
    peer.register(0).await.unwrap();
    (server, peer)
}

#[tokio::test]
async fn a_route_is_compact_json_with_quoted_keys_as_every_client_can_read() {
    let (_server, peer) = with_a_broker().await;
    let route = peer.ask(GetRoute { topic: "orders" }).await.body;
    assert!(str::from_utf8(&route).unwrap().contains(r#""brokerAddrs":{"0":"10.0.0.1:10911"}"#));
    assert_eq!(peer.route("orders").await.unwrap().queues[0].write_queues, 4);
    assert_eq!(peer.route("other").await, Err(ResponseCode::TOPIC_NOT_EXIST));
}

#[tokio::test]
async fn a_registration_with_a_wrong_checksum_or_no_name_changes_nothing() {
    let server = start(NamesrvConfig::default());
    let peer = Peer::of(&server);
    assert!(peer.register(1).await.unwrap_err().remark.contains("checksum"));
    assert!(
        peer.send(RegisterBroker::default(), b"{}")
            .await
            .unwrap_err()
            .remark
            .contains("clusterName")
    );
    assert!(peer.topics(RequestCode::GetAllTopics).await.is_empty());
}

#[tokio::test]
async fn a_long_registration_is_whole_when_it_is_answered_and_goes_with_its_connection() {
    let server = start(NamesrvConfig::default());
    let (broker, client) = (Peer::of(&server), Peer::of(&server));
    let names: Vec<_> = (0..2000).map(|number| format!("t{number:04}")).collect();
    broker.register_topics(names.iter().map(|name| TopicConfig::new(name, 1)), 0).await.unwrap();
    assert_eq!(client.topics(RequestCode::GetAllTopics).await, names);

    drop(broker);
    let left = async { while client.route("t0000").await.is_ok() {} };
    tokio::time::timeout(Duration::from_secs(60), left).await.unwrap();
}

#[tokio::test]
async fn a_broker_leaves_when_it_unregisters_or_its_connection_closes() {
    let (server, broker) = with_a_broker().await;
    let client = Peer::of(&server);
    broker.ask(BROKER).await;
    assert_eq!(client.route("orders").await, Err(ResponseCode::TOPIC_NOT_EXIST));

    broker.register(0).await.unwrap();
    assert!(client.route("orders").await.is_ok());
    drop(broker);
    let left = async { while client.route("orders").await.is_ok() {} };
    tokio::time::timeout(Duration::from_secs(60), left).await.unwrap();
}

#[tokio::test]
async fn a_broker_can_ask_about_its_version_and_its_replicas() {
    let (_server, peer) = with_a_broker().await;
    for (version, changed) in [(VERSION, false), (DataVersion { counter: 2, ..VERSION }, true)] {
        let reply = peer
            .send(BROKER.with_code(RequestCode::QueryDataVersion), &encode(&version))
            .await
            .unwrap();
        assert_eq!(
            (reply.header(), reply.json().ok()),
            (Ok(QueryDataVersionReply { changed }), Some(VERSION))
        );
    }
    peer.ask(BROKER.with_code(RequestCode::BrokerHeartbeat)).await;
    let members: BrokerMemberGroup =
        peer.ask(BROKER.with_code(RequestCode::GetBrokerMemberGroup)).await.json().unwrap();
    assert_eq!(members.group.master(), Some(BROKER.address));
}

#[tokio::test]
async fn topics_are_added_listed_and_deleted() {
    let (_server, peer) = with_a_broker().await;
    let add = async |broker| {
        let route = Route {
            queues: vec![QueueData::of(broker, &TopicConfig::default())],
            ..Route::default()
        };
        peer.send(GetRoute { topic: "new" }.with_code(RequestCode::RegisterTopic), &encode(&route))
            .await
    };
    add("unregistered").await.unwrap_err();
    add("a").await.unwrap();
    peer.ask(DeleteTopicInNamesrv { topic: "orders", cluster: None }).await;

    assert_eq!(peer.topics(RequestCode::GetAllTopics).await, ["new", "units"]);
    assert_eq!(peer.topics(GetTopicsByCluster { cluster: "shop" }).await, ["new", "units"]);
    assert_eq!(peer.topics(RequestCode::GetUnitTopics).await, ["units"]);
    assert_eq!(peer.topics(RequestCode::GetSystemTopicsFromNamesrv).await, ["a", "shop"]);
    assert!(peer.topics(RequestCode::GetUnitSubTopics).await.is_empty());
}

#[tokio::test]
async fn keys_survive_a_restart_and_a_damaged_file_stops_the_next() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("new/kv.json");
    let config = NamesrvConfig { port: 0, kv_path: Some(path.clone()), ..NamesrvConfig::default() };
    let [kept, deleted] =
        ["kept", "deleted"].map(|key| PutKv { namespace: "space", key, value: "a\"b" });
    let server = start(config.clone());
    let peer = Peer::of(&server);
    peer.ask(kept).await;
    peer.ask(deleted).await;
    peer.ask(deleted.with_code(RequestCode::DeleteKv)).await;
    server.shutdown().await;

    let server = start(config.clone());
    let peer = Peer::of(&server);
    assert_eq!(
        peer.ask(kept.with_code(RequestCode::GetKv)).await.header(),
        Ok(GetKvReply { value: "a\"b" })
    );
    let missing = peer.send(deleted.with_code(RequestCode::GetKv), &[]).await.unwrap_err();
    assert_eq!(missing.code, ResponseCode::QUERY_NOT_FOUND);

    std::fs::write(&path, "{").unwrap();
    let error =
        NameServer::start(config, ServiceContext::current().child("namesrv")).err().unwrap();
    assert!(error.to_string().contains("kv.json"), "{error}");
}

#[tokio::test]
async fn a_remote_update_takes_effect_whole_and_can_name_no_path() {
    let (_server, peer) = with_a_broker().await;
    peer.ask(PutKv { namespace: "ORDER_TOPIC_CONFIG", key: "orders", value: "a:4" }).await;
    let update =
        async |text: &str| peer.send(RequestCode::UpdateNamesrvConfig, text.as_bytes()).await;

    let path = update("orderMessageEnable=true\nkvConfigPath=other.json").await.unwrap_err();
    assert_eq!(path.code, ResponseCode::NO_PERMISSION);
    update("orderMessageEnable=true\nenableTopicList=perhaps").await.unwrap_err();
    assert_eq!(peer.route("orders").await.unwrap().order_topic_conf, None);

    update("orderMessageEnable=true").await.unwrap();
    assert_eq!(peer.route("orders").await.unwrap().order_topic_conf.as_deref(), Some("a:4"));
    let config = peer.ask(RequestCode::GetNamesrvConfig).await.body;
    assert!(str::from_utf8(&config).unwrap().contains("\norderMessageEnable=true\n"));
}

#[tokio::test]
async fn a_name_server_that_waits_for_brokers_gives_out_no_route_yet() {
    let wait_seconds = rocketmq_runtime::config::Bounded::new(3600).unwrap();
    let server =
        start(NamesrvConfig { wait_for_brokers: true, wait_seconds, ..NamesrvConfig::default() });
    assert_eq!(Peer::of(&server).route("orders").await, Err(ResponseCode::SYSTEM_ERROR));
}

#[tokio::test]
async fn keys_nesting_and_an_inflated_registration_are_refused_past_their_limits() {
    let server = start(NamesrvConfig { kv_path: None, ..NamesrvConfig::default() });
    let (peer, value) = (Peer::of(&server), "x".repeat((512 << 10) - 16));
    let put = async |key: u8| {
        peer.send(PutKv { namespace: "n", key: &key.to_string(), value: &value }, &[]).await
    };
    for key in 0..8 {
        put(key).await.unwrap();
    }
    assert!(put(8).await.unwrap_err().remark.contains("exceed 4 MiB"));

    let register = async |body: &[u8]| {
        let UnregisterBroker { cluster, broker_name, address, .. } = BROKER;
        peer.send(RegisterBroker { cluster, broker_name, address, ..Default::default() }, body)
            .await
    };
    let nested = |depth: usize| {
        let mapping = "[".repeat(depth - 3) + &"]".repeat(depth - 3);
        format!(
            r#"{{"topicConfigSerializeWrapper":{{"topicQueueMappingInfoMap":{{"t":{mapping}}}}}}}"#
        )
    };
    register(nested(127).as_bytes()).await.unwrap();
    assert!(register(nested(128).as_bytes()).await.unwrap_err().remark.contains("recursion limit"));

    let bomb = rocketmq_common::compression::Codec::Zlib.compress(&vec![0; (32 << 20) + 1]);
    assert!(register(&bomb).await.unwrap_err().remark.contains("limit of 33554432 bytes"));
}
