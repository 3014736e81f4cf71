use rocketmq_common::compression::{Codec, inflate};
use rocketmq_common::{Message, Receipt, Record, sys_flag};
use rocketmq_remoting::body::{
    BatchAck, LiteChange, LiteGroupInfo, LiteSubscriptionCtl, QueueAcks,
};
use rocketmq_remoting::header::*;
use rocketmq_remoting::{Encoding, Endpoints};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;

fn next_offset(reply: &Frame) -> (ResponseCode, i64) {
    (reply.status(), reply.header::<PullReply>().unwrap().next_begin_offset)
}

/// The receipt that a Java client builds for `offset`.
fn receipt(popped: &Frame, offset: u64) -> String {
    let PopReply { pop_time, invisible_time, revive_queue, .. } = popped.header().unwrap();
    let (pop_time, invisible) =
        (Timestamp(pop_time as u64), Duration::from_millis(invisible_time as u64));
    Receipt {
        pop_time,
        invisible,
        revive_queue,
        offset,
        broker_name: "broker-a".into(),
        ..Receipt::default()
    }
    .to_string()
}

#[tokio::test]
async fn each_way_that_a_pull_ends_has_its_code_and_next_offset() {
    let fixture = Fixture::start().await;
    let peer = fixture.connect().await;
    peer.send("TAGS\u{1}a", "").await;
    for (request, expected) in [
        (pull(0), (ResponseCode::SUCCESS, 1)),
        (pull(1), (ResponseCode::PULL_NOT_FOUND, 1)),
        (Pull { subscription: Some("b"), ..pull(0) }, (ResponseCode::PULL_RETRY_IMMEDIATELY, 1)),
        (pull(9), (ResponseCode::PULL_OFFSET_MOVED, 1)),
        (pull(-1), (ResponseCode::PULL_OFFSET_MOVED, 0)),
    ] {
        assert_eq!(next_offset(&peer.call(&request, b"").await), expected);
    }
}

#[tokio::test]
async fn only_a_consumer_that_is_far_behind_is_sent_to_a_replica_and_only_if_that_is_allowed() {
    for replica_reads in [false, true] {
        let mut settings = Settings { replica_reads, ..Settings::default() };
        settings.store.cache_bytes = 1 << 20;
        let fixture = Fixture::serve(open(settings, Arc::default()).await).await;
        let peer = fixture.connect().await;
        for body in ["old", &"x".repeat(2 << 20), "new"] {
            peer.send("", body).await;
        }
        for (offset, expected) in [(0, replica_reads.into()), (2, 0), (3, 0)] {
            let reply = peer.call(&Pull { max_messages: 1, ..pull(offset) }, b"").await;
            assert_eq!(reply.header::<PullReply>().unwrap().suggest_broker_id, expected);
        }
    }
}

#[tokio::test]
async fn a_pull_without_a_subscription_goes_by_its_own_clients_heartbeat() {
    let fixture = Fixture::start().await;
    let (first, second) = (fixture.connect().await, fixture.connect().await);
    first.send("TAGS\u{1}a", "a").await;
    first.send("TAGS\u{1}b", "b").await;
    let bare = Pull { sys_flag: 0, sub_version: 5, ..pull(0) };
    assert_eq!(first.code(&bare).await, ResponseCode::SUBSCRIPTION_NOT_EXIST);

    first.join("first", "a").await;
    second.join("second", "b").await;
    assert_eq!(bodies(&first.ok(&bare).await), ["a"]);
    assert_eq!(bodies(&second.ok(&bare).await), ["b"]);
    assert_eq!(
        first.code(&Pull { sub_version: 6, ..bare }).await,
        ResponseCode::SUBSCRIPTION_NOT_LATEST
    );
}

#[tokio::test]
async fn a_waiting_pull_commits_is_woken_by_a_send_and_is_turned_away_by_a_shutdown() {
    let fixture = Fixture::start().await;
    let peer = fixture.connect().await;
    peer.send("", "old").await;
    let waiting = |offset| {
        let sys_flag = Pull::HAS_SUBSCRIPTION | Pull::SUSPEND | Pull::COMMIT;
        let request = Pull {
            sys_flag,
            commit_offset: offset,
            suspend_timeout_millis: 60_000,
            ..pull(offset)
        };
        peer.connection.start(&request, b"").unwrap()
    };
    let woken = waiting(1);
    peer.send("", "new").await;
    assert_eq!(bodies(&woken.await.unwrap()), ["new"]);

    let interrupted = waiting(2);
    let committed = peer
        .ok(&QueryConsumerOffset { consumer_group: "g", topic: "t", ..Default::default() })
        .await;
    assert_eq!(committed.header(), Ok(OffsetReply { offset: 2 }));
    fixture.server.shutdown().await;
    assert_eq!(interrupted.await.unwrap().status(), ResponseCode::GO_AWAY);
}

#[tokio::test]
async fn a_crowd_of_waiting_polls_holds_up_no_read_and_all_are_woken() {
    let fixture = Fixture::start().await;
    let peer = fixture.connect().await;
    peer.send("", "old").await;
    let sys_flag = Pull::HAS_SUBSCRIPTION | Pull::SUSPEND;
    let waiting = Pull { sys_flag, suspend_timeout_millis: 60_000, ..pull(1) };
    let polls: Vec<_> = (0..500).map(|_| peer.connection.start(&waiting, b"").unwrap()).collect();
    assert_eq!(bodies(&peer.ok(&pull(0)).await), ["old"]);

    peer.send("", "new").await;
    for poll in polls {
        assert_eq!(bodies(&poll.await.unwrap()), ["new"]);
    }
}

#[tokio::test]
async fn a_cpp_consumer_gets_zlib_bodies_and_ipv4_hosts_whatever_was_sent() {
    let fixture = Fixture::start().await;
    let message = Message {
        sys_flag: sys_flag::COMPRESSED | sys_flag::CODEC_ZSTD,
        born_host: "[2001:db8::1]:7".parse().unwrap(),
        ..Message::new("t", &[])
    };
    let message = Message { body: &Codec::Zstd.compress(b"plain"), ..message };
    let options = rocketmq_broker::SendOptions { queue_id: Some(0), ..Default::default() };
    fixture.broker.send(&message, &options).unwrap().stored().await.unwrap();

    // Our own connections always say that they are Rust.
    let header = br#"{"code":11,"language":"CPP","extFields":{"consumerGroup":"g","topic":"t","maxMsgNums":1,"sysFlag":4}}"#;
    let (mut pipe, served) = tokio::io::duplex(1024);
    fixture.server.serve(served, Endpoints::IN_PROCESS);
    pipe.write_u64((header.len() as u64 + 4) << 32 | header.len() as u64).await.unwrap();
    pipe.write_all(header).await.unwrap();
    let mut reply = vec![0; pipe.read_u32().await.unwrap() as usize - 4];
    let header_bytes = pipe.read_u32().await.unwrap() as usize;
    pipe.read_exact(&mut reply).await.unwrap();

    let read = *Record::parse(&reply[header_bytes..]).unwrap().message();
    assert_eq!(
        (read.sys_flag, Codec::detect(read.body)),
        (sys_flag::COMPRESSED | sys_flag::CODEC_ZLIB, Some(Codec::Zlib))
    );
    assert_eq!(inflate(read.body, 100).unwrap(), b"plain");
}

#[tokio::test]
async fn a_message_that_is_sent_back_returns_in_the_retry_topic_or_dies() {
    let fixture = Fixture::start().await;
    let peer = fixture.connect().await;
    peer.send("", "failed").await;
    let offset = Record::parse(&peer.ok(&pull(0)).await.body).unwrap().stamp().position as i64;
    for delay_level in [0, -1] {
        peer.ok(&SendBack { group: "g", offset, delay_level, ..Default::default() }).await;
    }
    fixture.advance(Duration::from_secs(10)).await;
    for topic in ["%RETRY%g", "%DLQ%g"] {
        assert_eq!(bodies(&peer.ok(&Pull { topic, ..pull(0) }).await), ["failed"]);
    }
}

#[tokio::test]
async fn only_the_popped_message_that_was_neither_acked_nor_extended_comes_back() {
    let fixture = Fixture::start().await;
    let mut peer = fixture.connect().await;
    let binary = Options { encoding: Encoding::Binary, ..Options::default() };
    peer.connection = fixture
        .server
        .in_process()
        .connect("", binary, Box::new(rocketmq_remoting::NoRequests))
        .await
        .unwrap();
    for body in ["acked", "extended", "forgotten", "acked in a batch"] {
        peer.send("", body).await;
    }
    let popped = peer.ok(&pop()).await;
    let terms: PopReply = popped.header().unwrap();
    assert_eq!(
        (terms.start_offset_info, terms.msg_offset_info),
        (Some("0 0 0"), Some("0 0 0,1,2,3"))
    );

    let ack = Ack {
        consumer_group: "g",
        topic: "t",
        receipt: &receipt(&popped, 0),
        ..Default::default()
    };
    peer.ok(&ack).await;
    assert_eq!(
        peer.code(&Ack { receipt: "nonsense", ..ack }).await,
        ResponseCode::INVALID_PARAMETER
    );
    let receipt = &receipt(&popped, 1);
    peer.ok(&ChangeInvisibleTime {
        consumer_group: "g",
        topic: "t",
        offset: 1,
        receipt,
        invisible_time: 90_000,
        ..Default::default()
    })
    .await;
    let mut acks = QueueAcks {
        consumer_group: "g".into(),
        topic: "t".into(),
        revive_queue: terms.revive_queue,
        pop_time: terms.pop_time as u64,
        ..Default::default()
    };
    acks.acked.insert(3);
    peer.post(RequestCode::BatchAck, &BatchAck { acks: vec![acks], ..Default::default() })
        .await
        .success()
        .unwrap();

    assert_eq!(peer.code(&pop()).await, ResponseCode::POLLING_TIMEOUT);
    fixture.advance(Duration::from_secs(30)).await;
    assert_eq!(bodies(&peer.ok(&pop()).await), ["forgotten"]);
}

#[tokio::test]
async fn a_notification_waits_and_a_peek_takes_nothing() {
    let fixture = Fixture::start().await;
    let peer = fixture.connect().await;
    peer.send("", "first").await;
    peer.ok(&pop()).await;
    let watch = Notification {
        consumer_group: "g",
        topic: "t",
        queue_id: -1,
        poll_time: 60_000,
        ..Default::default()
    };
    let notified = peer.connection.start(&watch, b"").unwrap();
    peer.send("", "second").await;
    assert_eq!(
        notified.await.unwrap().header(),
        Ok(NotificationReply { has_message: true, polling_full: false })
    );

    let peek = Peek { consumer_group: "g", topic: "t", queue_id: -1, max_messages: 5 };
    assert_eq!(bodies(&peer.ok(&peek).await), ["second"]);
    assert_eq!(bodies(&peer.ok(&pop()).await), ["second"]);
}

#[tokio::test]
async fn an_exclusive_lite_topic_passes_to_its_newest_subscriber_and_the_loser_is_told() {
    let fixture = Fixture::start().await;
    let mut proxy = fixture.connect().await;
    let mut group = rocketmq_common::GroupConfig::new("g");
    group.attributes.insert("+lite.sub.model".into(), "Exclusive".into());
    proxy.post(RequestCode::UpdateGroup, &group).await.success().unwrap();
    proxy.send("__LITE_TOPIC\u{1}room", "hello").await;
    for client_id in ["old", "new"] {
        let (client_id, lite_topics) = (client_id.into(), vec!["room".into()]);
        let changes = vec![LiteChange {
            client_id,
            group: "g".into(),
            topic: "t".into(),
            lite_topics,
            ..Default::default()
        }];
        proxy
            .post(RequestCode::LiteSubscriptionCtl, &LiteSubscriptionCtl { changes })
            .await
            .success()
            .unwrap();
    }
    let lost = NotifyUnsubscribeLite { client_id: "old", consumer_group: "g", lite_topic: "room" };
    assert_eq!(proxy.hear(RequestCode::NotifyUnsubscribeLite).await.header(), Ok(lost));

    let lag = async || {
        let info = proxy.ok(&GetLiteGroupInfo { group: "g", ..Default::default() }).await;
        info.json::<LiteGroupInfo>().unwrap().total_lag
    };
    assert_eq!(lag().await, 1);
    let pop = PopLite {
        client_id: "new",
        consumer_group: "g",
        topic: "t",
        max_messages: 1,
        invisible_time: 30_000,
        ..Default::default()
    };
    let popped = proxy.ok(&pop).await;
    assert_eq!(bodies(&popped), ["hello"]);
    let (lite_topic, receipt) = (Some("room"), &*receipt(&popped, 0));
    let ack = Ack { consumer_group: "g", topic: "t", lite_topic, receipt, ..Default::default() };
    proxy.ok(&(RequestCode::AckLite, &ack)).await;
    assert_eq!(lag().await, 0);
}
