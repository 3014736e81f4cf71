use rocketmq_common::{MessageQueue, Properties};

use super::*;

fn queue(topic: &str, queue_id: i32) -> MessageQueue {
    MessageQueue { topic: topic.into(), broker_name: "b".into(), queue_id }
}

#[test]
fn a_cpp_heartbeat_has_ordinals_a_quoted_version_and_no_empty_lists() {
    let heartbeat: Heartbeat = decode(
        br#"{"clientID":"c","consumerDataSet":[{"groupName":"g","consumeType":1,"messageModel":0,
        "consumeFromWhere":4,"subscriptionDataSet":[{"topic":"t","subString":"a","codeSet":[0],
        "subVersion":"1700000000000"}]}]}"#,
    )
    .unwrap();
    let consumer = &heartbeat.consumers[0];
    assert_eq!(
        (consumer.consume_type, consumer.model, consumer.consume_from),
        (ConsumeType::Push, MessageModel::Broadcasting, ConsumeFrom::First)
    );
    assert_eq!(consumer.subscriptions[0].version, SubVersion(1_700_000_000_000));
}

#[test]
fn a_go_heartbeat_has_nulls_quoted_codes_and_an_unknown_start() {
    let heartbeat: Heartbeat = decode(
        br#"{"clientID":"c","producerDataSet":null,"consumerDataSet":[{"groupName":"g",
        "consumeFromWhere":"UNKNOWN","subscriptionDataSet":[{"topic":"t","tagsSet":null,
        "codeSet":["97"],"subVersion":1700000000000000000}]}]}"#,
    )
    .unwrap();
    assert_eq!(heartbeat.producers, []);
    assert_eq!(heartbeat.consumers[0].consume_from, ConsumeFrom::Last);
}

#[test]
fn a_route_is_written_compactly_with_quoted_keys_and_read_with_bare_ones() {
    let route: Route =
        decode(br#"{"brokerDatas":[{"brokerAddrs":{0:"a:1", 1 :"b,{2:"},"cluster":"\"{1:"}]}"#)
            .unwrap();
    assert_eq!(route.brokers[0].cluster, "\"{1:");
    let written = String::from_utf8(encode(&route)).unwrap();
    assert!(written.contains(r#""brokerAddrs":{"0":"a:1","1":"b,{2:"}"#), "{written}");
}

#[test]
fn queues_as_keys_are_objects_and_survive_a_round_trip() {
    let reset = ResetOffsets { offsets: [(queue("t", 0), 7)].into_iter().collect() };
    assert_eq!(
        encode(&reset),
        br#"{"offsetTable":{{"topic":"t","brokerName":"b","queueId":0}:7}}"#
    );

    let offsets: QueueMap<i64> =
        [(queue("\"}:\\", 0), -1), (queue("t", 1), 2)].into_iter().collect();
    let status = ConsumerStatus { consumers: [("c".into(), offsets)].into(), ..Default::default() };
    assert_eq!(decode::<ConsumerStatus>(&encode(&status)).unwrap(), status);
}

#[test]
fn a_bit_set_is_base64_with_its_lowest_bit_first() {
    let acks: QueueAcks = decode(br#"{"b":"BQE="}"#).unwrap();
    assert_eq!(acks.acked.iter().collect::<Vec<_>>(), [0, 2, 8]);

    let mut built = BitSet::default();
    [8, 0, 2].into_iter().for_each(|bit| built.insert(bit));
    assert_eq!(encode(&built), br#""BQE=""#);
}

#[test]
fn a_batch_yields_its_messages_and_names_the_one_that_is_cut_short() {
    let entry = BatchEntry { flag: 3, body: b"body", properties: Properties::new("k\u{1}v") };
    let mut body = Vec::new();
    entry.encode(&mut body);
    assert_eq!(body[..4], (body.len() as u32).to_be_bytes());
    entry.encode(&mut body);
    assert_eq!(Batch::new(&body).map(Result::unwrap).collect::<Vec<_>>(), [entry; 2]);

    for length in body.len() / 2 + 1..body.len() {
        let read: Vec<_> = Batch::new(&body[..length]).collect();
        assert!(matches!(read[..], [Ok(_), Err(BodyError::Batch(2))]));
    }
}
