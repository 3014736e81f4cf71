//! Sends to static topics. `interop/run static-topics` reads them across two brokers.

use rocketmq_broker::Error;
use rocketmq_common::TopicConfig;
use rocketmq_common::mapping::QueueMapping;
use serde_json::json;

use crate::rig::*;

/// Logical queue 2 has come from another broker into queue 0, and goes on at `offset`.
fn mapping(epoch: u32, offset: i64) -> QueueMapping {
    let stretches = json!([
        {"gen": 0, "bname": "broker-b", "logicOffset": 0},
        {"gen": 1, "bname": "broker-a", "logicOffset": offset},
    ]);
    let mapping = json!({
        "topic": TOPIC, "bname": "broker-a", "epoch": epoch, "totalQueues": 3,
        "hostedQueues": {"2": stretches},
    });
    serde_json::from_value(mapping).unwrap()
}

async fn map(rig: &Rig, mapping: QueueMapping) -> Result<(), Error> {
    rig.put_static_topic(TopicConfig::new(TOPIC, 1), mapping, false)?.stored().await
}

#[tokio::test]
async fn a_send_speaks_of_logical_queues_and_offsets_also_after_an_update_and_a_power_cut() {
    let mut rig = Rig::new().await;
    map(&rig, mapping(1, -1)).await.unwrap();
    assert_eq!(put(&rig, TOPIC, "a", &[], Some(2)).await.unwrap().queue_offset, u64::MAX);
    map(&rig, mapping(1, 10_000)).await.unwrap();
    rig.make_topic(TOPIC, 2).await;
    rig.cut_power().await;

    let sent = put(&rig, TOPIC, "b", &[], None).await.unwrap();
    assert_eq!((sent.queue_id, sent.queue_offset), (2, 10_001));
    let elsewhere = put(&rig, TOPIC, "c", &[], Some(0)).await;
    assert!(matches!(elsewhere, Err(Error::NotLeader { queue_id: 0, .. })));
    assert_eq!(rig.drain(pop()).await, ["a", "b"]);
}

#[tokio::test]
async fn a_mapping_is_refused_if_it_is_old_or_anothers_and_its_queues_cannot_be_taken_away() {
    let rig = Rig::new().await;
    map(&rig, mapping(2, 10)).await.unwrap();
    let refusal = async |mapping| map(&rig, mapping).await.unwrap_err().to_string();
    assert!(refusal(mapping(1, 10)).await.contains("its epoch 1 is before 2"));
    let anothers = QueueMapping { broker_name: "broker-b".into(), ..mapping(3, 10) };
    assert!(refusal(anothers).await.contains("on \"broker-b\""));
    assert!(rig.put_topic(TopicConfig::new(TOPIC, 0)).is_err());
}
