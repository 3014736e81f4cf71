//! Finding a message by key, unique id or position.

use rocketmq_broker::{Error, KeyKind, KeyQuery};
use rocketmq_common::Timestamp;
use rocketmq_common::property::*;

use crate::rig::*;

fn query(key: &str) -> KeyQuery<'_> {
    let stored = Timestamp(0)..=Timestamp::NEVER;
    KeyQuery { topic: TOPIC, key, kind: KeyKind::Any, stored, max_messages: 32 }
}

impl Rig {
    async fn find(&self, query: KeyQuery<'_>) -> Vec<String> {
        bodies(&stored(&self.find_messages(&query).await.unwrap()))
    }
}

#[tokio::test]
async fn a_key_finds_the_newest_messages_of_its_topic_within_a_span_of_time() {
    let rig = Rig::with(|settings| settings.store.segment_rows = 1).await;
    for (body, keys) in [("a", "red"), ("b", "blue red red"), ("c", "reddish"), ("d", "red")] {
        rig.put(body, &[(KEYS, keys)]).await;
        rig.try_put("other", "x", &[(KEYS, keys)]).await.unwrap();
        rig.pass(SECOND).await;
    }
    assert_eq!(rig.find(query("red")).await, ["d", "b", "a"]);
    assert_eq!(rig.find(KeyQuery { max_messages: 1, ..query("red") }).await, ["d"]);
    let stored = START + SECOND..=START + SECOND;
    assert_eq!(rig.find(KeyQuery { stored, ..query("red") }).await, ["b"]);
}

#[tokio::test]
async fn a_unique_id_finds_its_message_once_that_is_published() {
    let rig = Rig::new().await;
    rig.put("by key", &[(KEYS, "id")]).await;
    rig.put("by id", &[(UNIQUE_ID, "id"), (DELAY_SECONDS, "1")]).await;
    let by_id = || KeyQuery { kind: KeyKind::UniqueId, ..query("id") };
    assert_eq!(rig.find(by_id()).await, NOTHING);
    rig.pass(SECOND).await;
    assert_eq!(rig.find(by_id()).await, ["by id"]);
    assert_eq!(rig.find(query("id")).await, ["by id", "by key"]);
}

#[tokio::test(start_paused = true)]
async fn a_position_finds_a_message_only_at_its_start_and_only_while_it_can_be_read() {
    let rig = Rig::new().await;
    let (first, second) = (rig.put("a", &[(KEYS, "k")]).await, rig.put("b", &[]).await);
    assert_eq!(bodies(&stored(&rig.message_at(first.position).await.unwrap())), ["a"]);
    for position in (first.position + 1..second.position).step_by(7) {
        assert_refused!(rig.message_at(position).await, Error::NoSuchMessage(_), "no message");
    }
    drop(rig.delete_topic(TOPIC));
    rig.make_topic(TOPIC, 1).await;
    assert_refused!(rig.message_at(first.position).await, Error::NoSuchMessage(_), "no message");
    assert_eq!(rig.find(query("k")).await, NOTHING);

    let expired = rig.put("c", &[]).await.position;
    rig.outlive_retention().await;
    assert_refused!(rig.message_at(expired).await, Error::NoSuchMessage(_), "no message");
}

#[tokio::test]
async fn a_search_is_refused_where_keys_are_not_indexed() {
    let rig = Rig::with(|settings| settings.key_index = false).await;
    assert_refused!(
        rig.find_messages(&query("k")).await,
        Error::Forbidden(_),
        "messageIndexEnable"
    );
}
