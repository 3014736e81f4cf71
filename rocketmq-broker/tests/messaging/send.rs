//! Sends: where they go, when they count, and what is refused.

use rocketmq_broker::{Error, NewTopic, SendOptions};
use rocketmq_common::property::*;
use rocketmq_common::{Message, MessageType, Permission, sharding};

use crate::rig::*;

#[tokio::test]
async fn a_message_gets_the_next_offset_an_id_and_the_clusters_name() {
    let rig = Rig::new().await;
    let (first, second) = (rig.put("a", &[]).await, rig.put("b", &[(UNIQUE_ID, "mine")]).await);
    assert_eq!((first.queue_offset, second.queue_offset, &*second.unique_id), (0, 1, "mine"));

    let read = rig.read(TOPIC).await;
    assert_eq!(read[0].get(UNIQUE_ID), Some(&*first.unique_id));
    assert_eq!(read[0].get(CLUSTER), Some("DefaultCluster"));
    assert_eq!((read[1].stamp.position, read[1].stamp.stored_at), (second.position, START));
}

#[tokio::test]
async fn nobody_sees_a_message_before_it_is_stored() {
    let rig = Rig::new().await;
    let pending = rig.send(&Message::new(TOPIC, b"a"), &SendOptions::default()).unwrap();
    assert_eq!(rig.offsets(QUEUE).unwrap(), 0..0);
    pending.stored().await.unwrap();
    assert_eq!(rig.offsets(QUEUE).unwrap(), 0..1);
}

#[tokio::test]
async fn a_failed_sync_is_never_acknowledged_and_ends_writing() {
    let rig = Rig::new().await;
    rig.put("stored", &[]).await;
    rig.disk.fail_next_sync();
    assert_refused!(rig.try_put(TOPIC, "doubtful", &[]).await, Error::Store(_), "cannot sync");
    assert_refused!(rig.try_put(TOPIC, "later", &[]).await, Error::Store(_), "cannot sync");
    assert_refused!(rig.run().await, Error::Store(_), "cannot sync");
    assert_eq!(rig.offsets(QUEUE).unwrap(), 0..1);
}

#[tokio::test]
async fn a_first_send_creates_a_topic_that_takes_every_kind_of_message() {
    let rig = Rig::new().await;
    let new_topic = NewTopic { queues: 4, ..NewTopic::default() };
    let options = SendOptions { new_topic, ..SendOptions::default() };
    for is_first in [true, false] {
        let sent = rig.send(&Message::new("new", b""), &options).unwrap().stored().await;
        assert_eq!(sent.unwrap().created_topic, is_first);
    }
    let topic = rig.topic("new").unwrap();
    assert_eq!((topic.write_queues, topic.permission), (4, Permission::READ_WRITE));
    assert_eq!(topic.message_type(), MessageType::Mixed);
}

#[tokio::test]
async fn no_topic_is_created_where_that_is_turned_off() {
    let rig = Rig::with(|settings| settings.auto_create_topics = false).await;
    assert_refused!(rig.try_put("new", "", &[]).await, Error::TopicNotFound(_), "\"new\"");
}

#[tokio::test]
async fn messages_of_every_kind_take_turns_and_a_message_group_keeps_to_its_queue() {
    let rig = Rig::new().await;
    rig.make_topic(TOPIC, 4).await;
    for queue_id in [0, 1, 2, 3, 0] {
        assert_eq!(rig.put("", &[(DELAY_SECONDS, "5")]).await.queue_id, queue_id);
        let grouped = rig.put("", &[(MESSAGE_GROUP, "alice")]).await;
        assert_eq!(u64::from(grouped.queue_id), sharding::queue_for_key("alice", 4));
    }
}

#[tokio::test]
async fn a_batch_lies_together_in_one_queue_or_is_refused_whole() {
    let rig = Rig::with(|settings| settings.max_message_bytes = 100).await;
    rig.make_topic(TOPIC, 4).await;
    let send = |batch: &[Message<'static>]| rig.send_batch(batch, &SendOptions::default());
    let plain = Message::new(TOPIC, &[b'x'; 40]);

    let timer = plain.with_properties("DELAY\u{1}3");
    assert_refused!(send(&[plain, timer]), Error::IllegalMessage(_), "delayed");
    assert_refused!(
        send(&[plain, Message::new("other", b"")]),
        Error::IllegalMessage(_),
        "one topic"
    );
    assert_refused!(send(&[plain; 3]), Error::TooLarge { .. }, "batch has 120 bytes");
    assert_refused!(send(&[]), Error::IllegalMessage(_), "empty");

    let sent = send(&[plain; 2]).unwrap().stored().await.unwrap();
    let places: Vec<_> = sent.iter().map(|sent| (sent.queue_id, sent.queue_offset)).collect();
    assert_eq!(places, [(0, 0), (0, 1)]);
}

#[tokio::test]
async fn a_bad_message_is_refused_with_its_cause() {
    let rig = Rig::with(|settings| settings.max_message_bytes = 10).await;
    let with = async |name, value: &str| rig.try_put(TOPIC, "", &[(name, value)]).await;
    let long = "x".repeat(31_000);

    assert_refused!(rig.try_put("a/b", "", &[]).await, Error::Name(_), "holds '/'");
    assert_refused!(rig.try_put("%RETRY%a b", "", &[]).await, Error::Name(_), "group name");
    assert_refused!(rig.try_put("SCHEDULE_TOPIC_XXXX", "", &[]).await, Error::Forbidden(_), "own");
    assert_refused!(
        rig.try_put(TOPIC, &long[..11], &[]).await,
        Error::TooLarge { .. },
        "body has 11"
    );
    assert_refused!(put(&rig, TOPIC, "", &[], Some(1)).await, Error::Invalid(_), "no queue 1");
    assert_refused!(with("note", &long).await, Error::TooLarge { .. }, "property list");
    assert_refused!(with(UNIQUE_ID, &long[..257]).await, Error::TooLarge { .. }, "unique id");
    assert_refused!(with(PRIORITY, "-1").await, Error::IllegalMessage(_), "priority \"-1\"");
    assert_refused!(with(LITE_TOPIC, "a$b").await, Error::Name(_), "lite topic name");
    assert_refused!(with(TRANSACTIONAL, "true").await, Error::IllegalMessage(_), "PGROUP");
    rig.edit_topic(|topic| topic.permission = Permission::READ).await;
    assert_refused!(with(TAGS, "a").await, Error::Forbidden(_), "not writable");
    assert_eq!(rig.offsets(QUEUE).unwrap(), 0..0);
}

#[tokio::test]
async fn a_message_that_is_sent_on_loses_the_marks_of_its_delivery() {
    let rig = Rig::new().await;
    rig.put("a", &[(POP_RECEIPT, "stale"), (LITE_OFFSET, "7"), ("note", "kept")]).await;
    let read = &rig.read(TOPIC).await[0];
    assert_eq!(
        [POP_RECEIPT, LITE_OFFSET, "note"].map(|name| read.get(name)),
        [None, None, Some("kept")]
    );
}

#[tokio::test]
async fn a_saturated_broker_refuses_sends_unrun_and_still_takes_acks_and_commits() {
    let rig = Rig::new().await;
    rig.put("popped", &[]).await;
    let taken = rig.take_one(pop()).await;

    let body = vec![b'x'; 1 << 20];
    let send = || rig.send(&Message::new(TOPIC, &body), &SendOptions::default()).map(drop);
    let accepted = (0..100).take_while(|_| send().is_ok()).count() as u64;
    assert_refused!(send(), Error::Busy, "busy");
    let (acked, committed) = (rig.ack(&taken.claim()), rig.commit_offset("other", QUEUE, 1));

    acked.unwrap().stored().await.unwrap();
    committed.unwrap().stored().await.unwrap();
    assert_eq!(rig.offsets(QUEUE).unwrap(), 0..1 + accepted);
    rig.room().await;
    send().unwrap();
}
