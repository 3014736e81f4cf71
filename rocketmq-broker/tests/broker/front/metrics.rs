//! Metrics against known traffic, and the listings and figures that go with them.

use rocketmq_broker::{Claim, EndTransaction, SendOptions, Verdict};
use rocketmq_common::{GroupConfig, Message, TopicConfig};
use rocketmq_remoting::header::{GetAllGroupConfig, GetAllTopicConfig, PageReply};
use rocketmq_runtime::observe::{ObservabilityConfig, Observer};

use super::*;

const SECOND: Duration = Duration::from_secs(1);

struct Scrape(String);

impl Scrape {
    async fn of(fixture: &Fixture) -> Self {
        let (observer, front) = (
            Observer::start(&ObservabilityConfig::default(), "test", "a").unwrap(),
            fixture.front.clone(),
        );
        observer.add_source(move |report| front.clone().report(report, None));
        Self(observer.collect().await.to_string())
    }

    /// The one series that `query` picks: a name, and then some of its labels.
    fn get(&self, query: &str) -> u64 {
        let mut words = query.split(' ');
        let name = format!("rocketmq_{}{{", words.next().unwrap());
        let labels: Vec<_> = words.map(|label| label.replace('=', "=\"") + "\"").collect();
        let is_wanted = |line: &&str| {
            line.starts_with(&name) && labels.iter().all(|label| line.contains(label))
        };
        match self.0.lines().filter(is_wanted).collect::<Vec<_>>()[..] {
            [line] => line.rsplit(' ').next().unwrap().parse().unwrap(),
            _ => panic!("not exactly one {query} in\n{}", self.0),
        }
    }

    /// The lag, the ready and the in-flight messages, and then the two ages.
    fn backlog(&self) -> [u64; 5] {
        [
            "lag_messages",
            "ready_messages",
            "inflight_messages",
            "lag_latency_milliseconds",
            "queueing_latency_milliseconds",
        ]
        .map(|name| self.get(&format!("consumer_{name} topic=t consumer_group=g is_retry=false")))
    }
}

/// Three messages, which are 3, 2 and 1 s old.
async fn three_messages() -> (Fixture, Peer) {
    let fixture = Fixture::start().await;
    let peer = fixture.connect().await;
    for body in ["a", "b", "c"] {
        peer.send("", body).await;
        fixture.advance(SECOND).await;
    }
    (fixture, peer)
}

#[tokio::test]
async fn what_is_sent_and_pulled_is_counted_to_the_byte() {
    let (fixture, peer) = three_messages().await;
    peer.join("c", "*").await;
    let bytes = peer.ok(&pull(0)).await.body.len() as u64;
    peer.send("DELAY\u{1}1\u{2}", "later").await;

    let scrape = Scrape::of(&fixture).await;
    for (query, expected) in [
        (
            "messages_in_total cluster=DefaultCluster node_type=broker node_id=broker-a topic=t message_type=normal",
            3,
        ),
        ("messages_in_total topic=t message_type=delay is_system=false", 1),
        ("throughput_in_total message_type=normal", bytes),
        ("message_size_bucket message_type=normal le=1024.0", 3),
        ("messages_out_total topic=t consumer_group=g", 3),
        ("throughput_out_total topic=t consumer_group=g", bytes),
        ("timer_enqueue_total topic=t", 1),
        ("timer_dequeue_total topic=t", 0),
        ("timing_messages", 1),
        ("delay_message_latency_seconds_sum topic=t", 1),
        ("producer_connections language=rust version=v5_5_1 protocol_type=remoting", 1),
        ("consumer_connections consumer_group=g consume_mode=push", 1),
        ("rpc_latency_milliseconds_count request_code=send_message_v2 response_code=success", 4),
        ("storage_message_reserve_time_milliseconds", 3000),
        ("broker_role role=master", 1),
    ] {
        assert_eq!(scrape.get(query), expected, "{query}");
    }
}

#[tokio::test]
async fn a_pulling_group_lags_by_what_it_has_not_committed() {
    let (fixture, peer) = three_messages().await;
    fixture.broker.ensure_group("g").unwrap().stored().await.unwrap();
    let queue = rocketmq_broker::QueueRef { topic: "t", queue_id: 0 };
    fixture.broker.commit_offset("g", queue, 1).unwrap().stored().await.unwrap();
    peer.ok(&Pull { max_messages: 1, ..pull(1) }).await;

    assert_eq!(Scrape::of(&fixture).await.backlog(), [2, 1, 1, 2000, 1000]);
}

#[tokio::test]
async fn a_popping_group_lags_by_what_it_has_not_acknowledged_and_its_retries_are_told_apart() {
    let (fixture, _) = three_messages().await;
    let broker = &fixture.broker;
    let pop = rocketmq_broker::Pop {
        max_messages: 2,
        invisible: 20 * SECOND,
        ..rocketmq_broker::Pop::new("g", "t")
    };
    let popped = broker.pop(&pop).await.unwrap();
    let (_, receipt) = popped.messages("broker-a").nth(1).unwrap();
    let claim = Claim { group: "g", topic: "t", lite_topic: None, receipt: &receipt };
    broker.ack(&claim).unwrap().stored().await.unwrap();
    assert_eq!(Scrape::of(&fixture).await.backlog(), [2, 1, 1, 3000, 1000]);

    fixture.advance(60 * SECOND).await;
    assert_eq!(broker.pop(&pop).await.unwrap().deliveries.len(), 2);
    let scrape = Scrape::of(&fixture).await;
    assert_eq!(scrape.backlog(), [2, 0, 2, 63_000, 0]);
    assert_eq!(scrape.get("messages_out_total is_retry=false"), 3);
    assert_eq!(scrape.get("messages_out_total is_retry=true"), 1);
    assert_eq!(scrape.get("pop_revive_retry_messages_total topic=t consumer_group=g"), 1);
}

#[tokio::test]
async fn requests_that_create_topics_and_groups_are_timed_by_their_outcome() {
    let fixture = Fixture::start().await;
    let peer = fixture.connect().await;
    for (code, body) in [
        (RequestCode::UpdateTopicList, r#"{"topicConfigList":[{"topicName":"t"}]}"#),
        (RequestCode::UpdateTopicList, "{}"),
        (RequestCode::UpdateGroup, r#"{"groupName":"g"}"#),
        // Its answer comes after the others have been counted.
        (RequestCode::GetBrokerConfig, ""),
    ] {
        peer.connection.call(&code, body.as_bytes(), PATIENCE).await.unwrap();
    }

    let scrape = Scrape::of(&fixture).await;
    for (what, status) in
        [("topic", "success"), ("topic", "failure"), ("consumer_group", "success")]
    {
        let name = format!("{what}_create_execution_time_milliseconds_count");
        assert_eq!(scrape.get(&format!("{name} invocation_status={status}")), 1);
    }
}

#[tokio::test]
async fn transaction_counts_survive_a_restart() {
    let disk = Arc::<MemoryDisk>::default();
    let broker = open(Settings::default(), disk.clone()).await;
    let half = Message::new("t", b"x").with_properties("TRAN_MSG\u{1}true\u{2}PGROUP\u{1}p\u{2}");
    for verdict in [Some(Verdict::Commit), Some(Verdict::Commit), Some(Verdict::Rollback), None] {
        let sent = broker.send(&half, &SendOptions::default()).unwrap().stored().await.unwrap();
        // A verdict that is repeated counts once.
        for verdict in [verdict; 2].into_iter().flatten() {
            let (position, producer_group) = (sent.position, "p");
            let end = EndTransaction {
                position,
                producer_group,
                topic: None,
                unique_id: None,
                verdict,
                from_check: false,
            };
            broker.end_transaction(&end).await.unwrap().stored().await.unwrap();
        }
    }
    broker.close().await.unwrap();

    let scrape = Scrape::of(&Fixture::serve(open(Settings::default(), disk).await).await).await;
    let counts = ["commit_messages_total", "rollback_messages_total", "half_messages"];
    assert_eq!(counts.map(|name| scrape.get(&format!("{name} topic=t"))), [2, 1, 1]);
}

#[tokio::test]
async fn a_client_that_pages_as_apaches_does_gets_every_topic_though_more_keep_coming() {
    let fixture = Fixture::start().await;
    let peer = fixture.connect().await;
    for limit in 1..6 {
        let expected: Vec<_> = fixture.broker.topics().iter().map(|it| it.name.clone()).collect();
        let (mut names, mut version) = (Vec::new(), String::new());
        while names.len() + 1 < expected.len() {
            let first = Some(names.len() as u32);
            let reply = peer
                .ok(&GetAllTopicConfig { first, limit: Some(limit), version: Some(&version) })
                .await;
            assert_eq!(reply.header::<PageReply>().unwrap().topics, Some(expected.len() as u32));
            let page: body::TopicTable = reply.json().unwrap();
            assert!(page.topics.len() <= limit as usize + 1);
            names.extend(page.topics.into_keys());
            version = String::from_utf8(body::encode(&page.version).to_vec()).unwrap();
            let newcomer = TopicConfig::new(format!("A{limit}-{}", names.len()), 1);
            fixture.broker.put_topic(newcomer).unwrap().stored().await.unwrap();
        }
        names.sort();
        assert_eq!(names, expected);
    }
}

#[tokio::test]
async fn a_page_of_groups_has_another_version_only_after_a_change() {
    let fixture = Fixture::start().await;
    let peer = fixture.connect().await;
    let put = async |name| {
        fixture.broker.put_group(GroupConfig::new(name)).unwrap().stored().await.unwrap()
    };
    let first_page = async || {
        let request = GetAllGroupConfig { first: Some(0), limit: Some(1), version: Some("") };
        peer.ok(&request).await.json::<body::GroupTable>().unwrap()
    };
    for name in ["a", "b", "c"] {
        put(name).await;
    }
    let page = first_page().await;
    assert_eq!((page.groups.len(), page.version), (1, first_page().await.version));
    put("d").await;
    assert_ne!(page.version, first_page().await.version);
}
