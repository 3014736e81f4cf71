//! Timer messages: published once, never early, unless they are recalled.

use std::time::Duration;

use rocketmq_broker::Error;
use rocketmq_common::RecallHandle;
use rocketmq_common::property::*;

use crate::rig::*;

impl Rig {
    async fn set(&self, body: &str, delay: Duration) -> RecallHandle {
        let due = (self.now() + delay).to_string();
        *self.put(body, &[(DELIVER_AT, &due), (UNIQUE_ID, &body[..1])]).await.recall_handle.unwrap()
    }

    async fn published(&self) -> Vec<String> {
        bodies(&self.read(TOPIC).await)
    }

    async fn withdraw(&self, handle: &RecallHandle) -> Result<(), Error> {
        self.recall(handle).await?.stored().await
    }
}

#[tokio::test]
async fn each_way_of_giving_a_delay_is_exact_and_a_level_comes_before_the_others() {
    let at = (START + 1234 * MILLI).to_string();
    let cases: [(Pairs, u32); 5] = [
        (&[(DELIVER_AT, &at)], 1234),
        (&[(DELIVER_AT, &at), (DELAY_MILLIS, "7")], 7),
        (&[(DELAY_MILLIS, "7"), (DELAY_SECONDS, "2")], 2000),
        (&[(DELAY_SECONDS, "2"), (DELAY_LEVEL, "2")], 5000),
        (&[(DELAY_LEVEL, "19")], 7_200_000),
    ];
    for (pairs, millis) in cases {
        let rig = Rig::new().await;
        rig.put("a", pairs).await;
        rig.pass((millis - 1) * MILLI).await;
        assert_eq!(rig.published().await, NOTHING, "{pairs:?}");
        rig.pass(MILLI).await;
        assert_eq!(rig.published().await, ["a"], "{pairs:?}");
    }
}

#[tokio::test]
async fn a_time_that_has_come_delays_nothing() {
    let rig = Rig::new().await;
    for pair in [(DELIVER_AT, "1"), (DELAY_MILLIS, "-5"), (DELAY_LEVEL, "0")] {
        assert_eq!(rig.put("a", &[pair]).await.recall_handle, None);
    }
    assert_eq!(rig.published().await.len(), 3);
}

#[tokio::test]
async fn a_bad_delay_is_refused_with_its_cause() {
    let rig = Rig::new().await;
    let with = async |name, value: String| rig.try_put(TOPIC, "", &[(name, &value)]).await;
    let too_late = (START + 400 * DAY + MILLI).to_string();
    assert_refused!(with(DELIVER_AT, too_late).await, Error::BadDelay(_), "limit is 34560000 s");
    assert_refused!(with(DELAY_SECONDS, i64::MAX.to_string()).await, Error::BadDelay(_), "limit");
    assert_refused!(with(DELAY_LEVEL, "soon".into()).await, Error::BadDelay(_), "\"soon\"");
}

#[tokio::test]
async fn timers_of_many_segments_fire_once_each_in_order_of_time_and_then_of_sending() {
    let mut rig = Rig::with(|settings| settings.store.segment_rows = 200).await;
    let mut expected = Vec::new();
    for number in 0..700 {
        let second = number * 37 % 50 + 1;
        rig.set(&number.to_string(), second * SECOND).await;
        expected.push((second, number.to_string()));
    }
    expected.sort_by_key(|(second, _)| *second);
    rig.pass(10 * SECOND).await;
    rig.cut_power().await;
    rig.pass(MINUTE).await;
    assert_eq!(rig.published().await, Vec::from_iter(expected.into_iter().map(|(_, body)| body)));
    assert_eq!(rig.status().pending_timers, 0);
}

#[tokio::test(start_paused = true)]
async fn a_timer_waits_400_days_through_retention_and_can_be_recalled_until_then() {
    let mut rig = Rig::new().await;
    rig.set("kept", 400 * DAY).await;
    rig.withdraw(&rig.set("early", 400 * DAY).await).await.unwrap();
    let late = rig.set("late", 400 * DAY).await;
    for _ in 0..3 {
        rig.outlive_retention().await;
        rig.cut_power().await;
    }
    rig.withdraw(&late).await.unwrap();
    rig.pass(late.due.since(rig.now()) - MILLI).await;
    assert_eq!(rig.published().await, NOTHING);
    rig.pass(MILLI).await;
    assert_eq!(rig.published().await, ["kept"]);
}

#[tokio::test(start_paused = true)]
async fn a_recall_finds_a_timer_that_retention_is_carrying_forward() {
    let rig = Rig::new().await;
    let handle = rig.set("a", 400 * DAY).await;
    rig.pass(DAY).await;
    settle().await;
    let ((), recalled) = tokio::join!(rig.pass(3 * DAY), async {
        assert!(rig.status().unstored_bytes > 0, "the copy is under way");
        rig.withdraw(&handle).await
    });
    recalled.unwrap();
    rig.pass(400 * DAY).await;
    assert_eq!(rig.published().await, NOTHING);
}

#[tokio::test]
async fn a_timer_at_the_size_limit_blocks_no_other() {
    let rig = Rig::new().await;
    let largest = "x".repeat(rig.settings().max_message_bytes);
    for body in ["a", &largest, "b"] {
        rig.set(body, SECOND).await;
    }
    rig.pass(SECOND).await;
    assert_eq!(Vec::from_iter(rig.published().await.iter().map(String::len)), [1, 4 << 20, 1]);
}

#[tokio::test]
async fn a_clock_that_is_set_back_neither_repeats_a_timer_nor_loses_a_new_one() {
    let mut rig = Rig::new().await;
    let fired = rig.set("fired", MINUTE).await;
    rig.set("pending", 10 * MINUTE).await;
    rig.pass(5 * MINUTE).await;
    rig.cut_power_until(START).await;
    assert_refused!(rig.withdraw(&fired).await, Error::IllegalOperation(_), "already due");
    rig.set("new", SECOND).await;
    rig.pass(6 * MINUTE).await;
    assert_eq!(rig.published().await, ["fired", "new"]);
    rig.pass(4 * MINUTE).await;
    assert_eq!(rig.published().await, ["fired", "new", "pending"]);
}

#[tokio::test(start_paused = true)]
async fn a_running_broker_fires_a_timer_that_is_due_before_the_one_that_it_waits_for() {
    let rig = Rig::new().await;
    let broker = rig.broker.clone();
    let running = Parked::new(async move { broker.run().await }).await;
    for (body, delay) in [("far", DAY), ("near", SECOND)] {
        rig.set(body, delay).await;
        settle().await;
    }
    let parked = rig.park(pop()).await;
    rig.clock().advance(SECOND);
    assert_eq!(bodies(&parked.woken().await), ["near"]);
    rig.close().await.unwrap();
    running.woken().await.unwrap();
}

#[tokio::test]
async fn a_timer_goes_with_its_topic_and_moves_if_only_its_queue_goes() {
    let rig = Rig::new().await;
    rig.set("of the old topic", SECOND).await;
    drop(rig.delete_topic(TOPIC));
    rig.make_topic(TOPIC, 2).await;
    put(&rig, TOPIC, "moved", &[(DELAY_SECONDS, "1")], Some(1)).await.unwrap();
    rig.make_topic(TOPIC, 1).await;
    rig.pass(SECOND).await;
    assert_eq!(rig.published().await, ["moved"]);
}

#[tokio::test]
async fn a_recall_withdraws_every_copy_that_a_producers_retries_made_and_nothing_else() {
    let rig = Rig::new().await;
    let handle = rig.set("a", MINUTE).await;
    rig.set("b", MINUTE).await;
    rig.set("a, repeated", MINUTE).await;
    rig.set("a, for another time", 2 * MINUTE).await;
    for _ in 0..2 {
        rig.withdraw(&handle).await.unwrap();
    }
    rig.pass(2 * MINUTE).await;
    assert_eq!(rig.published().await, ["b", "a, for another time"]);
}

#[tokio::test]
async fn a_bad_recall_is_refused_with_its_cause() {
    let rig = Rig::new().await;
    let handle = rig.set("a", MINUTE).await;
    let refusal = async |edit: fn(&mut RecallHandle)| {
        let mut handle = handle.clone();
        edit(&mut handle);
        rig.withdraw(&handle).await
    };
    assert_refused!(refusal(|h| h.topic.push('s')).await, Error::TopicNotFound(_), "orderss");
    assert_refused!(
        refusal(|h| h.broker_name.clear()).await,
        Error::IllegalOperation(_),
        "another broker"
    );
    assert_refused!(refusal(|h| h.unique_id.clear()).await, Error::IllegalOperation(_), "no timer");
    assert_refused!(refusal(|h| h.due.0 += 1).await, Error::IllegalOperation(_), "no timer");
    rig.clock().advance(MINUTE);
    assert_refused!(refusal(|_| ()).await, Error::IllegalOperation(_), "already due");

    let off = Rig::with(|settings| settings.recall = false).await;
    assert_refused!(off.withdraw(&handle).await, Error::Forbidden(_), "recallMessageEnable");
}

#[tokio::test]
async fn the_timers_of_a_deleted_topic_leave_the_count_once_and_for_good() {
    let mut rig = Rig::new().await;
    for seconds in ["60", "180"] {
        rig.try_put("doomed", "never", &[(DELAY_SECONDS, seconds)]).await.unwrap();
    }
    for seconds in ["120", "240"] {
        rig.put(seconds, &[(DELAY_SECONDS, seconds)]).await;
    }
    rig.delete_topic("doomed").unwrap().stored().await.unwrap();

    for pending in [2, 2, 1, 1, 0] {
        rig.cut_power().await;
        rig.catch_up().await.unwrap();
        assert_eq!(rig.status().pending_timers, pending);
        rig.pass(MINUTE).await;
    }
    assert_eq!(rig.drain(pop()).await, ["120", "240"]);
}
