//! The cases of an import that a real broker cannot be made to produce at will.

mod apache;

use std::fs;

use apache::{ApacheStore, STORED_AT};
use rocketmq_broker::import::Import;
use rocketmq_broker::{KeyKind, KeyQuery, Terms};
use rocketmq_common::{Clock, RecallHandle};

use crate::rig::*;

#[tokio::test]
async fn old_messages_keep_their_offsets_and_ids_and_do_not_expire_at_the_first_start() {
    let mut store = ApacheStore::new();
    store.next_offsets.insert(TOPIC.into(), 7);
    let id = store.put(TOPIC, "nameless", &[], 0);
    assert_eq!(store.import(&[]).await.unwrap().messages, 1);

    let rig = store.serve().await;
    rig.pass(DAY).await;
    let read = rig.read(TOPIC).await.remove(0);
    assert_eq!((read.stamp.queue_offset, read.stamp.stored_at), (7, STORED_AT));
    assert_eq!(read.get("UNIQ_KEY"), Some(&*id.to_string()));
    assert!(rig.status().positions.start > store.position);
    assert!(rig.message_at(id.position).await.is_err());
}

#[tokio::test]
async fn a_key_is_found_by_the_time_of_its_message_in_any_segment() {
    let mut store = ApacheStore::new();
    // Enough keys to fill two segments, in more bytes than are read at once.
    let (keys, body) = ("k ".repeat(15_000), "x".repeat(80_000));
    (0..46).for_each(|_| _ = store.put(TOPIC, &body, &[("KEYS", &keys)], 0));
    store.put(TOPIC, "wanted", &[("KEYS", "key")], 0);
    store.import(&[]).await.unwrap();

    let (kind, stored) = (KeyKind::Any, STORED_AT..=STORED_AT);
    let query = KeyQuery { topic: TOPIC, key: "key", kind, stored, max_messages: 1 };
    let found = store.serve().await.find_messages(&query).await.unwrap();
    assert_eq!(bodies(&crate::rig::stored(&found)), ["wanted"]);
}

#[tokio::test]
async fn a_torn_end_is_dropped_after_a_kill_and_no_group_is_left_beyond_it() {
    let mut store = ApacheStore::new();
    store.put(TOPIC, "whole", &[], 0);
    let torn = store.put(TOPIC, "torn", &[], 0);
    store.overwrite_log(torn.position + 88, &[0; 4]);
    store.set_offsets(r#""orders@billing":{0:2}"#);
    store.write("abort", "");
    assert!(store.import(&[]).await.unwrap().was_killed);

    let rig = store.serve().await;
    rig.put("new", &[]).await;
    assert_eq!(bodies(&rig.read(TOPIC).await), ["whole", "new"]);
    assert_eq!(rig.committed_offset(GROUP, QUEUE), Some(1));
}

#[tokio::test]
async fn damage_stops_the_import_and_the_target_opens_only_after_one_that_succeeds() {
    let mut store = ApacheStore::new();
    let first = store.put(TOPIC, "a", &[], 0).position;
    store.put(TOPIC, "b", &[], 0);
    store.overwrite_log(first + 88, b"x");
    let cause = format!("no sound message is at position {first}");
    assert!(store.refusal(&[]).await.contains(&cause));
    // After a kill it is the checkpoint that tells.
    store.write("abort", "");
    store.write("checkpoint", STORED_AT.0.to_be_bytes());
    assert!(store.refusal(&[]).await.contains(&cause));
    assert!(store.disk().unwrap_err().to_string().contains("did not finish"));

    store.overwrite_log(first + 88, b"a");
    store.import(&[]).await.unwrap();
    assert!(store.refusal(&[]).await.contains("already holds a store"));
    assert_eq!(bodies(&store.serve().await.read(TOPIC).await), ["a", "b"]);
}

#[tokio::test]
async fn what_would_be_lost_is_refused_by_name_until_it_is_left_behind() {
    let mut store = ApacheStore::new();
    store.set_topics(&[(TOPIC, r#"{"colour":"red"}"#), ("batches", r#"{"queue.type":"BatchCQ"}"#)]);
    store.write("kvStore/CURRENT", "");
    for topic in [TOPIC, "unlisted", "%LMQ%device"] {
        store.put(topic, "body", &[], 0);
    }
    let names = ["%LMQ%", "batches", "colour", "kvStore", "unlisted"];
    let refusal = store.refusal(&[]).await;
    assert!(names.iter().all(|name| refusal.contains(&format!("{name:?} ("))), "{refusal}");
    assert!(store.refusal(&["typo"]).await.contains(r#"no "typo" to leave"#));
    assert!(!store.plan().target.exists());

    let summary = store.import(&names).await.unwrap();
    assert_eq!((summary.topics, summary.messages, summary.passed_over), (1, 1, 2));
}

#[tokio::test]
async fn of_two_files_of_offsets_the_operator_says_which_is_stale() {
    let mut store = ApacheStore::new();
    store.put(TOPIC, "body", &[], 0);
    store.set_offsets(r#""orders@billing":{0:1}"#);
    store.write("config/lmqConsumerOffset.json", r#"{"offsetTable":{"orders@billing":{0:0}}}"#);
    assert!(store.refusal(&[]).await.contains("one of two files of offsets"));
    store.import(&["config/lmqConsumerOffset.json"]).await.unwrap();
    assert_eq!(store.serve().await.committed_offset(GROUP, QUEUE), Some(1));
}

#[tokio::test]
async fn a_message_that_leaves_no_room_for_a_retry_is_refused() {
    let mut store = ApacheStore::new();
    store.put(TOPIC, "body", &[("long", &"x".repeat(32_700))], 0);
    assert!(store.refusal(&[]).await.contains(r#""orders" (in a message, the property list has"#));
}

#[test]
fn nothing_is_written_into_the_source() {
    let store = ApacheStore::new();
    let import = Import { target: store.path("new/data"), ..store.plan() };
    assert!(import.run(|_| ()).unwrap_err().to_string().contains("lies in the source"));
    assert!(!store.path("new").exists());
}

#[tokio::test]
async fn a_file_that_was_cut_short_gives_way_to_its_backup_only_after_a_kill() {
    let store = ApacheStore::new();
    fs::copy(store.path("config/topics.json"), store.path("config/topics.json.bak")).unwrap();
    store.write("config/topics.json", r#"{"topicConfigTable":{"ord"#);
    assert!(store.refusal(&[]).await.contains("topics.json: "));
    store.write("abort", "");
    store.write("config/consumerOffset.json", "");
    assert!(store.refusal(&[]).await.contains("consumerOffset.json: the file is empty"));
    store.set_offsets("");
    assert_eq!(store.import(&[]).await.unwrap().topics, 1);
}

#[tokio::test]
async fn a_groups_terms_come_along_and_a_deleted_groups_offsets_wait_for_it() {
    let mut store = ApacheStore::new();
    store.put(TOPIC, "body", &[], 0);
    store.set_offsets(
        r#""orders@gone":{0:1},"orders@billing@broadcast":{0:1},"none@billing":{0:1}"#,
    );
    store.write(
        "config/subscriptionGroup.json",
        "\u{feff}{\"subscriptionGroupTable\":{\"billing\":{}},\r\n\"forbiddenTable\":{\"billing\":{\"orders\":4}}}",
    );
    store.write(
        "config/messageRequestMode.json",
        r#"{"messageRequestModeMap":{"orders":{"billing":{"mode":"POP","popShareQueueNum":3}}}}"#,
    );
    assert_eq!(store.import(&[]).await.unwrap().offsets, 1);

    let rig = store.serve().await;
    assert_eq!(rig.terms(GROUP, TOPIC), Terms { pop: true, pop_share: 3, barred: true });
    assert!(rig.group("gone").is_err());
    assert_eq!(rig.committed_offset("gone", QUEUE), Some(1));
}

#[tokio::test]
async fn a_pop_retry_whose_original_has_expired_is_still_delivered() {
    let (mut store, retries) = (ApacheStore::new(), "%RETRY%billing+orders");
    store.set_topics(&[(TOPIC, "{}"), (retries, "{}")]);
    store.next_offsets.insert(TOPIC.into(), 5);
    store.put(TOPIC, "done", &[], 0);
    store.put(retries, "orphan", &[("UNIQ_KEY", "id")], 2);
    store.set_offsets(r#""orders@billing":{0:6}"#);
    assert_eq!(store.import(&[]).await.unwrap().unacknowledged, 1);

    let rig = store.serve().await;
    let taken = rig.take_one(pop()).await;
    assert_eq!((&*taken.topic, &*taken.body, taken.reconsume_times), (TOPIC, "orphan", 2));
    rig.finish(&taken).await;
    assert_eq!(rig.committed_offset(GROUP, QUEUE), Some(6));
    assert!(rig.topic(retries).is_err());
}

#[tokio::test]
async fn a_timer_fires_when_its_slot_ends_unless_apaches_handle_recalls_it() {
    let (mut store, slot) = (ApacheStore::new(), Clock::system().now() + DAY);
    for id in ["kept", "recalled"] {
        let slot = slot.to_string();
        let pairs =
            [("REAL_TOPIC", TOPIC), ("REAL_QID", "0"), ("TIMER_OUT_MS", &slot), ("UNIQ_KEY", id)];
        store.put("rmq_sys_wheel_timer", id, &pairs, 0);
    }
    store.import(&[]).await.unwrap();

    let rig = store.serve().await;
    let (topic, broker_name, unique_id) = (TOPIC.into(), "broker-a".into(), "recalled".into());
    let handle = RecallHandle { topic, broker_name, due: slot + MILLI, unique_id };
    rig.recall(&handle).await.unwrap().stored().await.unwrap();
    rig.pass(slot.since(rig.now()) + SECOND - MILLI).await;
    assert_eq!(bodies(&rig.read(TOPIC).await), NOTHING);
    rig.pass(MILLI).await;
    assert_eq!(bodies(&rig.read(TOPIC).await), ["kept"]);
}

#[tokio::test]
async fn a_position_or_an_offset_that_no_broker_reaches_is_refused() {
    let mut store = ApacheStore::new();
    let position = store.put(TOPIC, "body", &[], 0).position;
    store.overwrite_log(position + 20, &u64::MAX.to_be_bytes());
    fs::remove_dir_all(store.path("consumequeue")).unwrap();
    assert!(store.refusal(&[]).await.contains(&format!("has offset {}", u64::MAX)));

    let store = ApacheStore::new();
    store.write(&format!("timerlog/{:020}", i64::MAX), "x");
    assert!(store.refusal(&[]).await.contains("no position that a broker reaches"));
}

#[tokio::test]
async fn a_json_file_may_be_in_utf_16_and_not_in_a_code_page() {
    let store = ApacheStore::new();
    let json = fs::read_to_string(store.path("config/topics.json")).unwrap();
    store.write("config/topics.json", [json.as_bytes(), b"\xC5\xE4"].concat());
    assert!(store.refusal(&[]).await.ends_with("save the file as UTF-8"));

    let units = "\u{feff}".encode_utf16().chain(json.encode_utf16());
    store.write("config/topics.json", Vec::from_iter(units.flat_map(u16::to_le_bytes)));
    assert_eq!(store.import(&[]).await.unwrap().topics, 1);
}
