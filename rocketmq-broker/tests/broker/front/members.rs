use rocketmq_common::MessageQueue;
use rocketmq_remoting::body::{ConsumerConnections, ConsumerList, LockedQueues, QueueLocks};
use rocketmq_remoting::header::{
    ConsumeDirectly, GetConsumerConnections, GetConsumerList, SendReply, UnregisterClient,
};

use super::*;

const LIST: GetConsumerList = GetConsumerList { consumer_group: "g" };

#[tokio::test]
async fn a_closed_connection_ends_its_membership_and_the_others_are_told() {
    let fixture = Fixture::start().await;
    let (mut staying, leaving) = (fixture.connect().await, fixture.connect().await);
    leaving.join("leaving", "*").await;
    staying.join("staying", "*").await;
    staying.hear(RequestCode::NotifyConsumersChanged).await;

    leaving.connection.close();
    staying.hear(RequestCode::NotifyConsumersChanged).await;
    assert_eq!(staying.ok(&LIST).await.json::<ConsumerList>().unwrap().client_ids, ["staying"]);

    staying
        .ok(&UnregisterClient {
            client_id: "staying",
            consumer_group: Some("g"),
            producer_group: None,
        })
        .await;
    assert_eq!(staying.code(&LIST).await, ResponseCode::SYSTEM_ERROR);
}

#[tokio::test]
async fn a_groups_status_names_both_peers_of_a_conflict() {
    let fixture = Fixture::start().await;
    let peers = [fixture.connect().await, fixture.connect().await];
    let ask = GetConsumerConnections { consumer_group: "g" };
    assert_eq!(peers[0].code(&ask).await, ResponseCode::CONSUMER_NOT_ONLINE);

    peers[0].join("first", "a").await;
    peers[1].join("second", "b").await;
    let status: ConsumerConnections = peers[0].ok(&ask).await.json().unwrap();
    for peer in peers {
        assert!(
            status.conflicts[0].contains(&peer.connection.endpoints().local.to_string()),
            "{status:?}"
        );
    }
}

#[tokio::test]
async fn only_queues_that_exist_and_are_free_are_locked() {
    let fixture = Fixture::start().await;
    let peer = fixture.connect().await;
    peer.send("", "").await;
    let queues = [0, 7].map(|queue_id| MessageQueue {
        topic: "t".into(),
        broker_name: "broker-a".into(),
        queue_id,
    });
    let locks = |id: &str| QueueLocks {
        consumer_group: "g".into(),
        client_id: id.into(),
        queues: queues.to_vec(),
    };
    let lock = async |id| {
        peer.post(RequestCode::LockQueues, &locks(id)).await.json::<LockedQueues>().unwrap().queues
    };

    assert_eq!(lock("a").await, queues[..1]);
    assert_eq!(lock("b").await, []);
    peer.post(RequestCode::UnlockQueues, &locks("a")).await.success().unwrap();
    assert_eq!(lock("b").await, queues[..1]);
}

#[tokio::test]
async fn a_question_for_a_consumer_is_passed_on_and_its_answer_comes_back() {
    let fixture = Fixture::start().await;
    let (tool, consumer) = (fixture.connect().await, fixture.connect().await);
    consumer.join("c", "*").await;
    let sent = tool.send("", "try this").await;
    let msg_id = sent.header::<SendReply>().unwrap().msg_id;
    let echoed = tool
        .ok(&ConsumeDirectly { consumer_group: "g", client_id: "c", msg_id, ..Default::default() })
        .await;
    assert_eq!(bodies(&echoed), ["try this"]);
}
