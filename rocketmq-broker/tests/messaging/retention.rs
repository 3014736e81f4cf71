//! Each topic's own retention, purging, compaction, and a full disk.

use std::time::Duration;

use rocketmq_broker::{Boundary, Disk, Error, KeyKind, KeyQuery, Pop, StoreError};
use rocketmq_common::property::*;
use rocketmq_common::{MessageType, Timestamp, TopicConfig};

use crate::rig::*;
use crate::transactions::HALF;

const HOUR: Duration = Duration::from_hours(1);
const COMPACTED: (&str, &str) = ("cleanup.policy", "COMPACTION");

impl Rig {
    async fn try_topic_with(&self, name: &str, (key, value): (&str, &str)) -> Result<(), Error> {
        let mut config = TopicConfig::new(name, 1).of_type(MessageType::Mixed);
        config.attributes.insert(key.into(), value.into());
        self.put_topic(config)?.stored().await
    }

    /// Lets `time` pass in steps, between which sealed segments are filed.
    async fn idle(&self, time: Duration) {
        for _ in 0..8 {
            self.pass(time / 8).await;
            settle().await;
        }
    }

    async fn with_key(&self, topic: &str, key: &str) -> Vec<String> {
        let query = KeyQuery {
            topic,
            key,
            kind: KeyKind::Any,
            stored: Timestamp(0)..=Timestamp::NEVER,
            max_messages: 32,
        };
        bodies(&stored(&self.find_messages(&query).await.unwrap()))
    }

    async fn compacted() -> Self {
        let rig = Self::new().await;
        rig.delete_topic(TOPIC).unwrap().stored().await.unwrap();
        rig.try_topic_with(TOPIC, COMPACTED).await.unwrap();
        rig
    }
}

#[tokio::test(start_paused = true)]
async fn a_topic_kept_for_a_month_keeps_its_ids_and_not_its_neighbours_bytes() {
    let mut rig = Rig::new().await;
    rig.try_topic_with(TOPIC, ("reserve.time", "720")).await.unwrap();
    let (filler, mut positions) = ("x".repeat(100_000), Vec::new());
    for body in ["a", "b", "c"] {
        rig.try_put("busy", &filler, &[]).await.unwrap();
        positions.push(rig.put(body, &[(KEYS, body)]).await.position);
    }
    rig.idle(29 * DAY).await;
    rig.cut_power().await;

    assert!(rig.status().log_bytes < 20_000, "{:?}", rig.status());
    assert_eq!(
        (bodies(&rig.read("busy").await), rig.with_key(TOPIC, "b").await),
        (vec![], vec!["b".into()])
    );
    assert_eq!(bodies(&stored(&rig.message_at(positions[2]).await.unwrap())), ["c"]);
    assert_eq!(rig.drain(pop()).await, ["a", "b", "c"]);
    rig.idle(2 * DAY).await;
    assert_eq!(rig.offsets(QUEUE).unwrap(), 3..3);
}

#[tokio::test(start_paused = true)]
async fn a_topic_kept_for_an_hour_goes_first_except_for_what_somebody_waits_for() {
    let rig = Rig::new().await;
    rig.try_topic_with(TOPIC, ("reserve.time", "1")).await.unwrap();
    rig.put_all(&["leased", &"x".repeat(100_000)]).await;
    let keyed = rig.put("keyed", &[(KEYS, "k")]).await;
    rig.put("timer", &[(DELAY_SECONDS, "9000")]).await;
    rig.try_put("other", "stays", &[]).await.unwrap();
    rig.take_one(Pop { invisible: 2 * HOUR, ..pop() }).await;
    rig.idle(2 * HOUR).await;

    assert_eq!((rig.offsets(QUEUE).unwrap(), rig.with_key(TOPIC, "k").await), (3..3, vec![]));
    assert_refused!(rig.message_at(keyed.position).await, Error::NoSuchMessage(_), "no message");
    assert!(rig.status().log_bytes < 50_000, "{:?}", rig.status());
    rig.pass(HOUR).await;
    assert_eq!(rig.drain(pop()).await, ["leased", "timer"]);
    assert_eq!(bodies(&rig.read("other").await), ["stays"]);
}

#[tokio::test(start_paused = true)]
async fn a_purge_ends_messages_and_leases_and_keeps_offsets_timers_and_transactions() {
    let mut rig = Rig::new().await;
    rig.put_all(&["leased", &"x".repeat(100_000)]).await;
    rig.put("timer", &[(DELAY_SECONDS, "60")]).await;
    rig.put("half", &HALF).await;
    let leased = rig.take_one(pop()).await;
    rig.purge_topic(TOPIC).unwrap().stored().await.unwrap();
    rig.finish(&leased).await;
    rig.idle(SECOND).await;
    assert!(rig.status().log_bytes < 20_000, "{:?}", rig.status());

    rig.cut_power().await;
    assert_eq!((rig.offsets(QUEUE).unwrap(), rig.committed_offset(GROUP, QUEUE)), (2..2, Some(2)));
    assert_eq!(rig.status().open_transactions, 1);
    rig.pass(MINUTE).await;
    assert_eq!(rig.drain(pop()).await, ["timer"]);
    assert_refused!(rig.purge_topic("none"), Error::TopicNotFound(_), "none");
}

#[tokio::test(start_paused = true)]
async fn a_compacted_topic_keeps_the_newest_of_each_key_at_its_offset_for_ever() {
    let mut rig = Rig::compacted().await;
    for body in ["a1", "b1", "a2", "c1", "b2", "a3"] {
        rig.put(body, &[(KEYS, &body[..1])]).await;
        rig.pass(SECOND).await;
    }
    rig.idle(400 * DAY).await;
    rig.cut_power().await;

    let left = rig.read(TOPIC).await;
    assert_eq!(
        Vec::from_iter(left.iter().map(|it| (it.stamp.queue_offset, &it.body[..]))),
        [(3, "c1"), (4, "b2"), (5, "a3")]
    );
    assert_eq!(rig.with_key(TOPIC, "a").await, ["a3"]);
    assert_eq!(rig.offset_at(QUEUE, START + 4 * SECOND, Boundary::Lower).await.unwrap(), 4);
    assert_eq!(rig.drain(pop()).await, ["c1", "b2", "a3"]);
}

#[tokio::test(start_paused = true)]
async fn an_empty_message_deletes_its_key_and_stays_for_the_brokers_retention() {
    let rig = Rig::compacted().await;
    for (body, key) in [("a1", "a"), ("b1", "b"), ("", "a"), ("c1", "c")] {
        rig.put(body, &[(KEYS, key)]).await;
    }
    rig.idle(2 * DAY).await;
    assert_eq!(bodies(&rig.read(TOPIC).await), ["b1", "", "c1"]);
    rig.idle(4 * DAY).await;
    assert_eq!(bodies(&rig.read(TOPIC).await), ["b1", "c1"]);
}

#[tokio::test(start_paused = true)]
async fn compaction_spares_a_message_that_is_on_lease() {
    let rig = Rig::compacted().await;
    rig.put_each(&["a1", "a2", "a3"], KEYS).await;
    rig.take_one(pop()).await;
    rig.idle(8 * DAY).await;
    assert_eq!(rig.drain(pop()).await, ["a1", "a3"]);
}

#[tokio::test]
async fn compaction_needs_keys_and_is_chosen_once() {
    let rig = Rig::compacted().await;
    for pairs in [&[][..], &[(KEYS, " ")], &[(KEYS, "k"), (LITE_TOPIC, "l")]] {
        assert_refused!(
            rig.try_put(TOPIC, "x", pairs).await,
            Error::IllegalMessage(_),
            "needs a key"
        );
    }
    rig.make_topic("plain", 1).await;
    for (topic, change) in [("plain", COMPACTED), (TOPIC, ("-cleanup.policy", ""))] {
        assert_refused!(
            rig.try_topic_with(topic, change).await,
            Error::Invalid(_),
            "cannot change"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_full_disk_refuses_sends_serves_consumers_holds_timers_back_and_recovers_unaided() {
    let rig = Rig::new().await;
    rig.disk.resize(16 << 20);
    let (body, mut sent, mut timers) = ("x".repeat(60_000), 0, 0);
    let refusal = loop {
        let is_timer = (sent + timers) % 8 == 0;
        let delay = [(DELAY_SECONDS, if timers == 0 { "60" } else { "900000" })];
        match rig
            .try_put(TOPIC, if is_timer { "timer" } else { &body }, &delay[..is_timer.into()])
            .await
        {
            Ok(_) if is_timer => timers += 1,
            Ok(_) => sent += 1,
            refusal => break refusal,
        }
    };
    assert_refused!(refusal, Error::Store(StoreError::DiskFull { .. }), "the disk is nearly full");
    let disk = rig.status().disk.unwrap();
    assert!(disk.capacity == 16 << 20 && disk.free < 4 << 20, "operators are told {disk:?}");
    // Others take what tidying would win back.
    rig.disk.resize(rig.disk.space().unwrap().capacity - (512 << 10));

    rig.pass(MINUTE).await;
    let mut taken = 0;
    while let batch @ [_, ..] = &rig.take(pop()).await[..] {
        for message in batch {
            rig.finish(message).await;
        }
        taken += batch.len() as u64;
        rig.pass(SECOND).await;
    }
    assert_eq!((taken, rig.status().pending_timers), (sent, timers));
    assert_eq!(rig.offsets(QUEUE).unwrap(), 0..sent);

    rig.idle(4 * DAY).await;
    rig.put("again", &[]).await;
    rig.pass(8 * DAY).await;
    assert_eq!(rig.offsets(QUEUE).unwrap().end, sent + timers + 1);
}

#[tokio::test(start_paused = true)]
async fn deleting_a_topic_frees_a_disk_that_its_timers_have_filled() {
    let rig = Rig::new().await;
    rig.disk.resize(16 << 20);
    rig.put("stays", &[(DELAY_SECONDS, "600")]).await;
    while rig.try_put("runaway", &"x".repeat(60_000), &[(DELAY_SECONDS, "900000")]).await.is_ok() {}
    rig.delete_topic("runaway").unwrap().stored().await.unwrap();
    rig.idle(8 * SECOND).await;

    assert!(rig.status().log_bytes < 2 << 20, "{:?}", rig.status());
    rig.pass(10 * MINUTE).await;
    assert_eq!(rig.drain(pop()).await, ["stays"]);
    rig.pass(11 * DAY).await;
    assert_eq!(rig.status().pending_timers, 0);
}
