//! Long polls: each is woken by all that concerns it, and rests otherwise.

use std::sync::Arc;

use rocketmq_broker::{Error, Pop, PopFrom, Pull, PullStatus, Pulled, ResetTo};
use rocketmq_common::property::*;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::rig::*;

async fn park_pull(rig: &Rig, pull: Pull<'static>) -> Parked<Result<Pulled, Error>> {
    let broker = rig.broker.clone();
    Parked::new(async move { broker.pull(&Pull { wait: MINUTE, ..pull }).await }).await
}

#[tokio::test(start_paused = true)]
async fn a_message_wakes_every_pull_that_wants_it() {
    let rig = Rig::new().await;
    let (one, two) = (park_pull(&rig, pull(0)).await, park_pull(&rig, pull(0)).await);
    let choosy = park_pull(&rig, Pull { filter: tags("b"), ..pull(0) }).await;
    rig.put_each(&["a"], TAGS).await;
    for pull in [one, two] {
        assert_eq!(bodies(&stored(&pull.woken().await.unwrap().records)), ["a"]);
    }
    assert!(choosy.still_waits().await);
    rig.put_each(&["b"], TAGS).await;
    assert_eq!(choosy.woken().await.unwrap().next_offset, 2);
}

#[tokio::test(start_paused = true)]
async fn a_poll_ends_empty_when_its_time_is_up() {
    let rig = Rig::new().await;
    let (pull, pop) = (park_pull(&rig, pull(0)).await, rig.park(pop()).await);
    tokio::time::sleep(59 * SECOND).await;
    assert!(pull.still_waits().await && pop.still_waits().await);
    tokio::time::sleep(SECOND).await;
    assert_eq!(pull.woken().await.unwrap().status, PullStatus::NothingNew);
    assert_eq!(bodies(&pop.woken().await), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_reset_wakes_pulls_and_pops() {
    let rig = Rig::new().await;
    rig.put("a", &[]).await;
    let pull = park_pull(&rig, pull(1)).await;
    rig.reset(ResetTo::Offset(0)).await;
    let pulled = pull.woken().await.unwrap();
    assert_eq!((pulled.status, pulled.next_offset), (PullStatus::OffsetMoved, 0));

    rig.drain(pop()).await;
    let pop = rig.park(pop()).await;
    rig.reset(ResetTo::Offset(0)).await;
    assert_eq!(bodies(&pop.woken().await), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn deleting_the_topic_or_closing_the_broker_ends_a_poll() {
    let rig = Rig::new().await;
    let parked = park_pull(&rig, pull(0)).await;
    drop(rig.delete_topic(TOPIC));
    assert_refused!(parked.woken().await, Error::TopicNotFound(_), TOPIC);

    rig.make_topic(TOPIC, 1).await;
    let (pull, mut pops) = (park_pull(&rig, pull(0)).await, Vec::new());
    for from in [PopFrom::AllQueues, PopFrom::LiteTopicsOf("client")] {
        let (broker, pop) = (rig.broker.clone(), Pop { from, wait: MINUTE, ..pop() });
        pops.push(Parked::new(async move { broker.pop(&pop).await }).await);
    }
    rig.close().await.unwrap();
    assert_refused!(pull.woken().await, Error::Store(_), "closed");
    for pop in pops {
        assert_refused!(pop.woken().await, Error::Store(_), "closed");
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_goes_to_one_waiting_pop_of_each_group() {
    let rig = Rig::new().await;
    let (first, second) = (rig.park(pop()).await, rig.park(pop()).await);
    let other = rig.park(Pop { group: "other", from: PopFrom::Queue(0), ..pop() }).await;
    assert_eq!(rig.waiting_pops(GROUP, TOPIC, None).unwrap(), 2);
    assert_eq!(rig.waiting_pops("other", TOPIC, Some(0)).unwrap(), 1);

    rig.put("a", &[]).await;
    assert_eq!(bodies(&other.woken().await), ["a"]);
    assert_ne!(first.still_waits().await, second.still_waits().await);
}

#[tokio::test(start_paused = true)]
async fn a_pop_that_leaves_something_behind_wakes_the_next() {
    let rig = Rig::new().await;
    rig.put_all(&["a", "b", "c"]).await;
    rig.drain(pop()).await;
    let one = Pop { max_messages: 1, ..pop() };
    let parked = [rig.park(one).await, rig.park(one).await, rig.park(one).await];
    rig.reset(ResetTo::Offset(0)).await;
    for pop in parked {
        assert_eq!(pop.woken().await.len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pop_that_is_dropped_as_it_is_woken_leases_nothing_and_passes_the_wake_up_on() {
    let rig = Rig::new().await;
    let (dropped, other) = (rig.park(pop()).await, rig.park(pop()).await);
    drop(rig.send(&rocketmq_common::Message::new(TOPIC, b"a"), &Default::default()));
    dropped.0.abort();
    assert_eq!(other.woken().await[0].reconsume_times, 0);
}

#[tokio::test(start_paused = true)]
async fn a_waiting_pop_gets_a_message_whose_lease_began_and_ended_while_it_waited() {
    let rig = Rig::new().await;
    let parked = [rig.park(pop()).await, rig.park(pop()).await];
    rig.put("a", &[]).await;
    settle().await;
    rig.pass(30 * SECOND).await;
    let mut deliveries = Vec::new();
    for pop in parked {
        deliveries.push(pop.woken().await[0].reconsume_times);
    }
    deliveries.sort();
    assert_eq!(deliveries, [0, 1]);
}

#[tokio::test(start_paused = true)]
async fn shortening_a_lease_wakes_a_pop_at_the_new_deadline() {
    let rig = Rig::new().await;
    rig.put("a", &[]).await;
    let (taken, parked) = (rig.take_one(pop()).await, rig.park(pop()).await);
    rig.hide(&taken, SECOND).await;
    assert!(parked.still_waits().await);
    rig.pass(SECOND).await;
    assert_eq!(bodies(&parked.woken().await), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn an_ack_wakes_the_pop_that_waits_for_its_message_group_or_its_queue() {
    for ordered in [false, true] {
        let (rig, pop) = (Rig::new().await, Pop { ordered, ..pop() });
        rig.put_each(&["a1", "a2"], MESSAGE_GROUP).await;
        let (taken, parked) = (rig.take_one(pop).await, rig.park(pop).await);
        rig.finish(&taken).await;
        assert_eq!(bodies(&parked.woken().await), ["a2"]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_ordered_pop_does_not_wait_for_the_deadline_of_an_acknowledged_message() {
    let (rig, pop) = (Rig::new().await, Pop { ordered: true, ..pop() });
    rig.put_all(&["a", "b"]).await;
    let extended = rig.hide(&rig.take(pop).await[0], DAY).await;
    let parked = rig.park(pop).await;
    rig.finish(&extended).await;
    rig.pass(30 * SECOND).await;
    assert_eq!(bodies(&parked.woken().await), ["b"]);
}

#[tokio::test(start_paused = true)]
async fn a_notification_waits_for_a_message_and_takes_nothing() {
    let rig = Rig::new().await;
    assert!(!rig.has_messages(&pop()).await.unwrap());
    let (broker, waiting) = (rig.broker.clone(), Pop { wait: MINUTE, ..pop() });
    let notification = Parked::new(async move { broker.has_messages(&waiting).await }).await;
    rig.put("a", &[]).await;
    assert!(notification.woken().await.unwrap());
    assert_eq!(rig.drain(pop()).await, ["a"]);
}

#[tokio::test(start_paused = true)]
async fn only_so_many_pops_wait_on_one_queue() {
    let (rig, waiting) = (Rig::new().await, Pop { wait: MINUTE, ..pop() });
    for _ in 0..4096 {
        let broker = rig.broker.clone();
        tokio::spawn(async move { broker.pop(&waiting).await });
    }
    settle().await;
    assert_refused!(rig.pop(&waiting).await, Error::TooManyWaiting, "too many polls");
}

/// The clock stands still, so a lost wake-up would leave a pop waiting until it ends empty.
#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn racing_consumers_get_each_message_once_and_each_message_group_in_order() {
    const KEYS: [&str; 5] = ["a", "b", "c", "d", "e"];
    const EACH: usize = 200;
    for ordered in [false, true] {
        let rig = Arc::new(Rig::new().await);
        rig.make_topic(TOPIC, 3).await;
        let ((done, mut consumed), mut tasks) = (mpsc::unbounded_channel(), JoinSet::new());
        for max_messages in 1..=6 {
            let (rig, done) = (rig.clone(), done.clone());
            tasks.spawn(async move {
                let pop = Pop { ordered, max_messages, wait: MINUTE, ..pop() };
                while let batch @ [_, ..] = &rig.take(pop).await[..] {
                    batch.iter().for_each(|taken| _ = done.send(Some(taken.clone())));
                    batch.iter().for_each(|taken| drop(rig.ack(&taken.claim()).unwrap()));
                }
                _ = done.send(None);
            });
        }
        for key in KEYS {
            let rig = rig.clone();
            tasks.spawn(async move {
                for number in 0..EACH {
                    rig.put(&number.to_string(), &[(MESSAGE_GROUP, key)]).await;
                }
            });
        }
        let mut next = KEYS.map(|key| (key, 0));
        for _ in 0..KEYS.len() * EACH {
            let taken = consumed.recv().await.flatten().expect("no pop ends empty");
            let next =
                next.iter_mut().find(|next| taken.get(MESSAGE_GROUP) == Some(next.0)).unwrap();
            assert_eq!(taken.body, next.1.to_string());
            next.1 += 1;
        }
    }
}
