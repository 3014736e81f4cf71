use rocketmq_common::{MessageType, TopicConfig};
use rocketmq_remoting::body::{
    BrokerStats, ConsumeStats, ConsumeTimeSpans, CorrectionOffsets, KvTable, ResetOffsets,
};
use rocketmq_remoting::header::*;

use super::*;

/// Each queue's lag and the messages in flight there, as `mqadmin` computes them.
async fn lag(peer: &Peer, consumer_group: &str) -> Vec<(u64, u64)> {
    let stats: ConsumeStats =
        peer.ok(&GetConsumeStats { consumer_group, ..Default::default() }).await.json().unwrap();
    let queues = stats.queues.0.into_values();
    queues
        .map(|queue| {
            (queue.broker_offset - queue.consumer_offset, queue.pull_offset - queue.consumer_offset)
        })
        .collect()
}

fn commit(consumer_group: &str, commit_offset: i64) -> UpdateConsumerOffset<'_> {
    UpdateConsumerOffset { consumer_group, topic: "t", queue_id: 0, commit_offset }
}

/// A topic with three messages, stored a second apart.
async fn three_messages() -> (Fixture, Peer) {
    let fixture = Fixture::start().await;
    let peer = fixture.connect().await;
    for body in ["0", "1", "2"] {
        peer.send("", body).await;
        fixture.advance(Duration::from_secs(1)).await;
    }
    (fixture, peer)
}

#[tokio::test]
async fn a_topic_is_created_with_its_attributes_and_deleted() {
    let fixture = Fixture::start().await;
    let (peer, named) = (fixture.connect().await, OfTopic { topic: "t" });
    let attributes = Some("+message.type=FIFO,-reserve.time");
    peer.ok(&UpdateTopic {
        topic: "t",
        read_queues: 3,
        write_queues: 3,
        permission: 6,
        attributes,
        ..Default::default()
    })
    .await;
    assert_eq!(
        peer.ok(&named).await.json::<TopicConfig>().unwrap(),
        TopicConfig::new("t", 3).of_type(MessageType::Fifo)
    );

    peer.ok(&named.with_code(RequestCode::DeleteTopicInBroker)).await;
    assert_eq!(peer.code(&named).await, ResponseCode::TOPIC_NOT_EXIST);
}

#[tokio::test]
async fn lag_counts_what_is_unfinished_for_pull_and_for_pop_and_is_never_negative() {
    let (fixture, peer) = three_messages().await;
    peer.ok(&commit("behind", 1)).await;
    peer.ok(&commit("ahead", 99)).await;
    assert_eq!([lag(&peer, "behind").await, lag(&peer, "ahead").await], [[(2, 0)], [(0, 0)]]);

    let two = rocketmq_broker::Pop { max_messages: 2, ..rocketmq_broker::Pop::new("g", "t") };
    let popped = fixture.broker.pop(&two).await.unwrap();
    let (_, receipt) = popped.messages("broker-a").nth(1).unwrap();
    peer.ok(&Ack {
        consumer_group: "g",
        topic: "t",
        offset: 1,
        receipt: &receipt.to_string(),
        ..Default::default()
    })
    .await;
    assert_eq!(lag(&peer, "g").await, [(2, 1)]);
}

#[tokio::test]
async fn a_reset_moves_an_offline_group_forward_only_by_force_and_its_next_pull_learns_of_it() {
    let (_fixture, peer) = three_messages().await;
    peer.ok(&commit("g", 1)).await;
    for (force, expected) in [(false, 1), (true, 2)] {
        let reset = ResetOffset {
            topic: "t",
            group: "g",
            timestamp: START.0 as i64 + 2000,
            force,
            ..Default::default()
        };
        let offsets = peer.ok(&reset).await.json::<ResetOffsets>().unwrap().offsets;
        assert_eq!(Vec::from_iter(offsets.0.into_values()), [expected]);
    }
    let moved = peer.call(&pull(1), b"").await;
    assert_eq!(
        (moved.status(), moved.header::<PullReply>().unwrap().next_begin_offset),
        (ResponseCode::PULL_OFFSET_MOVED, 2)
    );
}

#[tokio::test]
async fn offsets_are_cloned_compared_and_shown_as_times() {
    let (_fixture, peer) = three_messages().await;
    peer.ok(&commit("g", 2)).await;
    peer.ok(&CloneGroupOffset {
        source_group: "g",
        destination_group: "copy",
        ..Default::default()
    })
    .await;
    assert_eq!(lag(&peer, "copy").await, [(1, 0)]);

    peer.ok(&commit("slow", 1)).await;
    let correction = peer
        .ok(&QueryCorrectionOffset { topic: "t", compare_group: "g", filter_groups: None })
        .await;
    assert_eq!(correction.json::<CorrectionOffsets>().unwrap().offsets, [(0, 1)].into());

    let spans = peer
        .ok(&OfGroup { group: "g", topic: Some("t") }.with_code(RequestCode::QueryConsumeTimeSpan))
        .await;
    let span = &spans.json::<ConsumeTimeSpans>().unwrap().queues[0];
    assert_eq!(
        [span.oldest, span.consumed, span.newest].map(|time| time - START.0),
        [0, 1000, 2000]
    );
    assert_eq!(span.delay_millis, 1000);
}

#[tokio::test]
async fn a_group_that_is_barred_from_a_topic_is_refused_until_it_is_admitted_again() {
    let (_fixture, peer) = three_messages().await;
    for (readable, expected) in
        [(false, ResponseCode::NO_PERMISSION), (true, ResponseCode::SUCCESS)]
    {
        peer.ok(&UpdateGroupForbidden { group: "g", topic: "t", readable: Some(readable) }).await;
        assert_eq!(peer.code(&pull(0)).await, expected);
    }
}

#[tokio::test]
async fn statistics_follow_the_traffic_and_a_minute_forgets_what_an_hour_keeps() {
    let (fixture, peer) = three_messages().await;
    peer.ok(&pull(1)).await;
    let table = peer.ok(&RequestCode::GetBrokerRuntimeInfo).await.json::<KvTable>().unwrap().table;
    let figures =
        ["msgPutTotalTodayNow", "msgGetTotalTodayNow", "putTps", "earliestMessageTimeStamp"];
    assert_eq!(figures.map(|key| &table[key]), ["3", "2", "1.00 1.00 1.00", &START.to_string()]);

    let mut sampling = std::pin::pin!(fixture.front.run());
    for _ in 0..10 {
        assert!(futures_util::FutureExt::now_or_never(&mut sampling).is_none());
        fixture.advance(Duration::from_secs(10)).await;
    }
    peer.send("", "recent").await;
    for (name, key, expected) in
        [("TOPIC_PUT_NUMS", "t", (1, 4)), ("GROUP_GET_NUMS", "t@g", (0, 2))]
    {
        let stats: BrokerStats = peer.ok(&ViewBrokerStats { name, key }).await.json().unwrap();
        assert_eq!((stats.minute.sum, stats.hour.sum), expected);
    }
}
