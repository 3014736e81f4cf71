//! Members of one group that pop with different filters.

use rocketmq_broker::Pop;
use rocketmq_broker::clients::{Consumer, Subscription};
use rocketmq_common::filter::Filter;
use rocketmq_common::property::TAGS;

use crate::rig::*;

fn member(filter: &'static Filter) -> Pop<'static> {
    Pop { filter, ..pop() }
}

/// A member that wants `a` and one that wants `b`, by tag and by condition.
fn pairs() -> [[Pop<'static>; 2]; 2] {
    [[tags("a"), tags("b")], [sql("TAGS = 'a'"), sql("TAGS = 'b'")]].map(|pair| pair.map(member))
}

#[tokio::test]
async fn a_pop_leaves_what_a_live_member_wants_and_passes_over_what_nobody_does() {
    for [a, b] in pairs() {
        let rig = Rig::new().await;
        rig.take(b).await;
        rig.put_each(&["b1", "x", "a1", "b2"], TAGS).await;
        assert_eq!(rig.drain(a).await, ["a1"]);
        assert_eq!(rig.consumption(Some(GROUP), None)[0].pop_filters.len(), 2);

        let left = rig.take(b).await;
        assert_eq!((bodies(&left).join(" "), left[0].reconsume_times), ("b1 b2".into(), 0));
        assert_eq!(rig.consumption(Some(GROUP), None)[0].queues[0].lag, 2);
    }
}

#[tokio::test]
async fn a_member_counts_from_its_heartbeat_even_if_it_has_not_popped() {
    let rig = Rig::new().await;
    let wish = Subscription { filter: tags("b").clone(), version: 1 };
    let consumer = Consumer { subscriptions: [(TOPIC.into(), wish)].into(), ..Consumer::default() };
    rig.clients().join_consumers(&Inbox::of("b").0, GROUP, consumer, START).unwrap();
    rig.put_each(&["b", "a"], TAGS).await;
    assert_eq!(rig.drain(member(tags("a"))).await, ["a"]);
    assert_eq!(rig.drain(member(tags("b"))).await, ["b"]);
}

#[tokio::test]
async fn the_first_member_that_is_back_after_a_restart_still_knows_of_the_others() {
    for [a, b] in pairs() {
        let mut rig = Rig::new().await;
        rig.take(b).await;
        rig.put_each(&["b1", "a1"], TAGS).await;
        assert_eq!(rig.drain(a).await, ["a1"]);
        rig.cut_power_until(START + DAY).await;
        rig.put_each(&["b2", "a2"], TAGS).await;
        assert_eq!(rig.drain(a).await, ["a2"]);
        assert_eq!(rig.drain(b).await, ["b1", "b2"]);
    }
}

#[tokio::test]
async fn much_that_waits_for_one_member_does_not_hold_up_another() {
    for [a, b] in pairs() {
        let rig = Rig::new().await;
        rig.take(b).await;
        rig.put_each(&["b"; 300], TAGS).await;
        rig.put_each(&["a"], TAGS).await;
        assert_eq!(bodies(&rig.take(Pop { wait: MINUTE, ..a }).await), ["a"]);
        assert_eq!(rig.drain(b).await.len(), 300);
    }
}

#[tokio::test]
async fn what_waited_for_a_member_that_is_gone_is_passed_over() {
    for [a, b] in pairs() {
        let rig = Rig::new().await;
        rig.take(b).await;
        rig.put_each(&["b"], TAGS).await;
        for (wait, committed) in [(29 * SECOND, 0), (SECOND, 1)] {
            rig.pass(wait).await;
            assert_eq!(rig.drain(a).await, NOTHING);
            assert_eq!(rig.committed_offset(GROUP, QUEUE), Some(committed));
        }
    }
}

#[tokio::test]
async fn a_delivered_message_comes_back_even_if_the_filter_has_changed() {
    let rig = Rig::new().await;
    rig.put_each(&["b"], TAGS).await;
    rig.take_one(member(tags("b"))).await;
    rig.pass(MINUTE).await;
    assert_eq!(rig.drain(member(tags("a"))).await, ["b"]);
}

#[tokio::test]
async fn an_ordered_pop_stops_at_a_message_that_another_member_wants() {
    let rig = Rig::new().await;
    let [a, b] = pairs()[0].map(|member| Pop { ordered: true, ..member });
    rig.take(b).await;
    rig.put_each(&["a1", "b1", "a2"], TAGS).await;
    for (member, expected) in [(a, "a1"), (b, "b1"), (a, "a2")] {
        assert_eq!(rig.drain(member).await, [expected]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_reaches_the_waiting_member_that_wants_it_while_the_other_rests() {
    for [a, b] in pairs() {
        let rig = Rig::new().await;
        let (a, b) = (rig.park(a).await, rig.park(b).await);
        rig.put_each(&["b"], TAGS).await;
        assert_eq!(bodies(&b.woken().await), ["b"]);
        assert!(a.still_waits().await);
    }
}

#[tokio::test]
async fn a_member_is_not_notified_of_what_was_set_aside_for_another() {
    let rig = Rig::new().await;
    let [a, b] = pairs()[0];
    rig.take(b).await;
    rig.put_each(&["b"], TAGS).await;
    rig.take(a).await;
    assert!(!rig.has_messages(&a).await.unwrap());
    assert!(rig.has_messages(&b).await.unwrap());
}
