//! Order: within a message group for any pop, and within a queue for an ordered one.

use rocketmq_broker::Pop;
use rocketmq_common::property::{MESSAGE_GROUP, MESSAGE_GROUP_GO};

use crate::rig::*;

fn ordered() -> Pop<'static> {
    Pop { ordered: true, max_messages: 2, ..pop() }
}

#[tokio::test]
async fn while_an_ack_is_withheld_nobody_gets_more_of_its_message_group_and_others_flow() {
    for name in [MESSAGE_GROUP, MESSAGE_GROUP_GO] {
        let mut rig = Rig::new().await;
        rig.put_each(&["a1", "a2", "b1", "a3", "b2"], name).await;
        rig.put("loose", &[]).await;
        let withheld = rig.take_one(pop()).await;
        assert_eq!(rig.drain(pop()).await, ["b1", "loose", "b2"]);

        rig.cut_power().await;
        assert_eq!(rig.drain(pop()).await, NOTHING);
        rig.finish(&withheld).await;
        let next = rig.take(pop()).await;
        assert_eq!((bodies(&next), next[0].reconsume_times), (vec!["a2".into()], 0));
    }
}

#[tokio::test]
async fn other_messages_flow_past_a_long_backlog_of_one_message_group() {
    let rig = Rig::new().await;
    rig.put_each(&["a"; 300], MESSAGE_GROUP).await;
    rig.put("loose", &[]).await;
    assert_eq!(bodies(&rig.take(pop()).await), ["a"]);
    assert_eq!(bodies(&rig.take(Pop { wait: MINUTE, ..pop() }).await), ["loose"]);
}

#[tokio::test]
async fn a_failing_message_is_retried_before_its_successor_until_it_is_a_dead_letter() {
    let rig = Rig::new().await;
    rig.edit_group(|group| group.max_retries = 1).await;
    rig.put_each(&["a1", "a2"], MESSAGE_GROUP).await;
    for expected in ["a1", "a1", "a2"] {
        assert_eq!(bodies(&rig.take(pop()).await), [expected]);
        rig.pass(MINUTE).await;
    }
    assert_eq!(bodies(&rig.read(DEAD_LETTERS).await), ["a1"]);
}

#[tokio::test(start_paused = true)]
async fn retention_keeps_the_messages_that_wait_in_line() {
    let rig = Rig::new().await;
    rig.put_each(&["a1", "a2", "a3"], MESSAGE_GROUP).await;
    rig.take(pop()).await;
    rig.outlive_retention().await;
    assert_eq!(rig.drain(pop()).await, ["a1", "a2", "a3"]);
}

#[tokio::test]
async fn an_ordered_queue_gives_nothing_until_its_whole_batch_is_acknowledged() {
    let rig = Rig::new().await;
    rig.put_each(&["a1", "a2", "a3"], MESSAGE_GROUP).await;
    let batch = rig.take(ordered()).await;
    assert_eq!(bodies(&batch), ["a1", "a2"]);
    for taken in &batch {
        assert_eq!(bodies(&rig.take(ordered()).await), NOTHING);
        rig.finish(taken).await;
    }
    assert_eq!(bodies(&rig.take(ordered()).await), ["a3"]);
}

#[tokio::test]
async fn what_is_left_of_an_expired_batch_comes_back_before_anything_new() {
    let rig = Rig::new().await;
    rig.edit_group(|group| group.consume_message_orderly = true).await;
    rig.put_all(&["a", "b", "c", "d"]).await;
    let batch = rig.take(Pop { max_messages: 3, ..pop() }).await;
    rig.finish(&batch[0]).await;
    rig.hide(&batch[1], 2 * MINUTE).await;
    rig.pass(MINUTE).await;
    assert_eq!(bodies(&rig.take(pop()).await), NOTHING);
    rig.pass(MINUTE).await;
    assert_eq!(bodies(&rig.take(pop()).await), ["b", "c"]);
}

#[tokio::test]
async fn repeating_an_ordered_pop_gets_the_same_delivery() {
    let rig = Rig::new().await;
    rig.put_all(&["a", "b", "c"]).await;
    let attempt = |id| Pop { attempt_id: Some(id), ..ordered() };
    let lost = rig.take(attempt("one")).await;
    rig.pass(SECOND).await;
    assert_eq!(bodies(&rig.take(attempt("two")).await), NOTHING);

    let repeated = rig.take(attempt("one")).await;
    assert_eq!((bodies(&repeated), repeated[0].reconsume_times), (bodies(&lost), 0));
    rig.finish(&lost[0]).await;
    rig.finish(&repeated[1]).await;
    assert_eq!(rig.drain(attempt("two")).await, ["c"]);
}

#[tokio::test]
async fn a_blocked_queue_holds_up_no_other() {
    let rig = Rig::new().await;
    rig.make_topic(TOPIC, 2).await;
    rig.put_all(&["a", "b", "a", "b"]).await;
    let (first, second) = (rig.take_one(ordered()).await, rig.take_one(ordered()).await);
    assert_ne!(first.body, second.body);
    assert_eq!(bodies(&rig.take(ordered()).await), NOTHING);
}
