//! Leases: a popped message is hidden until it is acknowledged or its time is up.

use rocketmq_broker::{Error, Pop, PopFrom, Start};
use rocketmq_common::property::*;

use crate::rig::*;

#[tokio::test]
async fn an_unacknowledged_message_comes_back_at_its_deadline_and_an_acknowledged_one_never() {
    let rig = Rig::new().await;
    rig.put_all(&["a", "b", "c"]).await;
    rig.finish(&rig.take(pop()).await[1]).await;
    rig.pass(30 * SECOND - MILLI).await;
    assert_eq!(bodies(&rig.take(pop()).await), NOTHING);

    rig.pass(MILLI).await;
    let again = rig.take(pop()).await;
    assert_eq!(bodies(&again), ["a", "c"]);
    assert_eq!((&*again[0].topic, again[0].reconsume_times), (TOPIC, 1));
}

#[tokio::test]
async fn the_committed_offset_waits_for_the_oldest_lease_and_the_lag_counts_each() {
    let rig = Rig::new().await;
    rig.put_all(&["a", "b", "c", "d"]).await;
    let taken = rig.take(Pop { max_messages: 3, ..pop() }).await;
    let progress = || {
        let queue = &rig.consumption(Some(GROUP), Some(TOPIC))[0].queues[0];
        (queue.committed, queue.fetched, queue.lag)
    };
    rig.finish(&taken[1]).await;
    assert_eq!(progress(), (Some(0), 3, 3));
    rig.finish(&taken[0]).await;
    assert_eq!(progress(), (Some(2), 3, 2));
}

#[tokio::test]
async fn each_group_gets_every_message() {
    let rig = Rig::new().await;
    rig.put("a", &[]).await;
    for group in ["one", "two"] {
        assert_eq!(rig.drain(Pop { group, ..pop() }).await, ["a"]);
    }
}

#[tokio::test]
async fn pops_take_from_every_queue_in_turn_or_from_the_one_that_they_name() {
    let rig = Rig::new().await;
    rig.make_topic(TOPIC, 3).await;
    rig.put_all(&["a", "b", "c", "a", "b", "c", "a", "b", "c"]).await;
    let mut firsts = Vec::new();
    for _ in 0..3 {
        firsts.push(rig.take_one(pop()).await.body.clone());
    }
    firsts.sort();
    assert_eq!(firsts, ["a", "b", "c"]);
    assert_eq!(bodies(&rig.take(Pop { from: PopFrom::Queue(1), ..pop() }).await), ["b", "b"]);
    assert_eq!(rig.take(pop()).await.len(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_new_group_that_asks_for_the_last_message_gets_all_of_a_young_queue() {
    let rig = Rig::new().await;
    let last = |group| Pop { group, start: Start::Last, ..pop() };
    rig.put_all(&["a", "b"]).await;
    assert_eq!(rig.drain(last("early")).await, ["a", "b"]);
    rig.outlive_retention().await;
    rig.put_all(&["c", "d"]).await;
    assert_eq!(rig.drain(last("late")).await, ["d"]);
    assert_eq!(rig.drain(pop()).await, ["c", "d"]);
}

#[tokio::test]
async fn a_filtered_pop_gets_past_a_long_run_of_unwanted_messages_at_once() {
    let rig = Rig::new().await;
    rig.put_each(&["x"; 1100], TAGS).await;
    rig.put_each(&["a"], TAGS).await;
    for (group, filter) in [("tags", tags("a")), ("sql", sql("TAGS = 'a'"))] {
        assert_eq!(bodies(&rig.take(Pop { group, filter, wait: MINUTE, ..pop() }).await), ["a"]);
    }
}

#[tokio::test]
async fn large_messages_come_one_to_a_reply() {
    let rig = Rig::new().await;
    rig.make_topic(TOPIC, 2).await;
    rig.put_all(&[&*"x".repeat(1 << 20); 3]).await;
    for _delivery in 0..2 {
        for _ in 0..3 {
            assert_eq!(rig.take(pop()).await.len(), 1);
        }
        rig.pass(MINUTE).await;
    }
}

#[tokio::test]
async fn a_peek_shows_what_a_pop_would_get_and_changes_nothing() {
    let rig = Rig::new().await;
    rig.put_all(&["a", "b", "c"]).await;
    let peek = async || {
        let (records, rest) = rig.peek(&Pop { max_messages: 2, ..pop() }).await.unwrap();
        (bodies(&stored(&records)).join(" "), rest)
    };
    assert_eq!(peek().await, ("a b".into(), 1));
    assert_eq!(rig.committed_offset(GROUP, QUEUE), None);
    rig.take_one(pop()).await;
    assert_eq!(peek().await, ("b c".into(), 0));
}

#[tokio::test(start_paused = true)]
async fn retention_keeps_a_message_that_is_on_lease_and_no_other() {
    let mut rig = Rig::new().await;
    rig.put_all(&["leased", "unread"]).await;
    rig.take_one(pop()).await;
    rig.outlive_retention().await;
    rig.cut_power().await;
    rig.outlive_retention().await;
    assert_eq!(rig.offsets(QUEUE).unwrap(), 2..2);
    assert_eq!(rig.drain(pop()).await, ["leased"]);
}

#[tokio::test]
async fn the_highest_priority_comes_first() {
    let rig = Rig::new().await;
    rig.make_topic(TOPIC, 4).await;
    rig.put_each(&["0", "2a", "1", "9", "2b"], PRIORITY).await;
    assert_eq!(rig.drain(Pop { max_messages: 1, ..pop() }).await, ["9", "2a", "2b", "1", "0"]);
}

#[tokio::test]
async fn the_priority_factor_leaves_a_share_of_pops_to_low_priorities() {
    let rig = Rig::new().await;
    rig.make_topic(TOPIC, 2).await;
    rig.set_group_attributes(&[("priority.factor", "50")]).await;
    rig.put_each(&[["0"; 100], ["1"; 100]].concat(), PRIORITY).await;
    let mut low = 0;
    for _ in 0..100 {
        low += usize::from(rig.take_one(pop()).await.body == "0");
    }
    assert_eq!(low, 25, "half of the pops take turns, and half of those start at the low queue");
}

#[tokio::test]
async fn a_bad_pop_is_refused_with_its_cause() {
    let rig = Rig::with(|settings| settings.auto_create_groups = false).await;
    let try_pop = async |pop| rig.pop(&pop).await;
    assert_refused!(try_pop(pop()).await, Error::GroupNotFound(_), GROUP);
    rig.edit_group(|_| ()).await;
    assert_refused!(try_pop(Pop { topic: "typo", ..pop() }).await, Error::TopicNotFound(_), "typo");
    assert_refused!(try_pop(Pop { max_messages: 33, ..pop() }).await, Error::Invalid(_), "not 33");
    assert_refused!(
        try_pop(Pop { invisible: 401 * DAY, ..pop() }).await,
        Error::Invalid(_),
        "400 days"
    );
    let beyond = Pop { from: PopFrom::Queue(1), ..pop() };
    assert_refused!(try_pop(beyond).await, Error::Invalid(_), "no queue 1");
}

#[tokio::test(start_paused = true)]
async fn a_lease_in_a_removed_queue_comes_back_through_one_that_is_left() {
    for from in [PopFrom::AllQueues, PopFrom::Queue(1)] {
        let rig = Rig::new().await;
        rig.make_topic(TOPIC, 4).await;
        put(&rig, TOPIC, "leased", &[], Some(3)).await.unwrap();
        let first = rig.take_one(pop()).await;
        put(&rig, TOPIC, "unread", &[], Some(3)).await.unwrap();
        rig.make_topic(TOPIC, 2).await;

        let waiting = rig.park(Pop { from, ..pop() }).await;
        rig.hide(&first, SECOND).await;
        rig.pass(SECOND).await;
        let again = waiting.woken().await;
        assert_eq!(bodies(&again), ["leased"]);
        rig.finish(&again[0]).await;
        rig.make_topic(TOPIC, 4).await;
        rig.pass(MINUTE).await;
        assert_eq!(rig.drain(pop()).await, ["unread"]);
    }
}
