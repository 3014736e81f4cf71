use std::ops::ControlFlow;

use rocketmq_common::Timestamp;
use rocketmq_store::{Label, MemoryDisk, Options, QueueId, Store};

use crate::{Count, Home, QUEUE, append, body, fill, key, open, small_segments, stored, verify};

#[tokio::test]
async fn a_record_is_hidden_until_it_is_stored() {
    let store = open(&MemoryDisk::default(), Options::default()).await.unwrap();
    let at = append(&store, QUEUE).unwrap();
    assert_eq!(store.lock().log.offsets(QUEUE), 0..0);
    assert_eq!(store.reader().queue(QUEUE, 0, 1).await.unwrap(), []);
    assert_eq!(store.reader().queued_at(at.position).await.unwrap(), None);

    stored(&store).await.unwrap();
    assert_eq!(store.reader().queued_at(at.position).await.unwrap(), Some((QUEUE, body(QUEUE, 0))));
}

#[tokio::test]
async fn only_the_start_of_a_queued_record_is_a_position() {
    for home in Home::each(small_segments()) {
        let store = home.open().await;
        let unqueued =
            store.lock_for_writing().unwrap().log.append(&[], |_, out| out.extend(b"half"));
        let starts: Vec<_> = fill(&store, 2).await.iter().map(|at| at.position).collect();
        for position in (unqueued.position - 99..store.progress().stored() + 9).chain([u64::MAX]) {
            let found = store.reader().queued_at(position).await.unwrap();
            assert_eq!(found.is_some(), starts.contains(&position), "at {position}");
        }
    }
}

#[tokio::test]
async fn busy_and_sparse_queues_are_found_across_more_segments_than_are_remembered() {
    for home in Home::each(Options { segment_bytes: 0, ..small_segments() }) {
        let store = home.open().await;
        let (mut rng, chances) = (fastrand::Rng::with_seed(1), [100, 50, 25, 3]);
        for _ in 0..200 {
            for (queue, _) in (0..).zip(chances).filter(|(_, chance)| rng.u32(..100) < *chance) {
                append(&store, QueueId(queue)).unwrap();
            }
            stored(&store).await.unwrap();
        }
        for queue in (0..4).map(QueueId) {
            assert!(!verify(&store, queue).await.unwrap().is_empty());
        }
    }
}

#[tokio::test]
async fn a_key_is_found_in_open_and_sealed_segments_newest_first() {
    for home in Home::each(small_segments()) {
        let store = home.open().await;
        fill(&store, 8).await;
        (0..2).for_each(|_| _ = append(&store, QueueId(8)).unwrap());
        stored(&store).await.unwrap();

        let mut found = Vec::new();
        let collect = |record: &[u8]| {
            found.push(record.to_vec());
            ControlFlow::<()>::Continue(())
        };
        store.reader().find(key(1), 0, Timestamp(0)..Timestamp::NEVER, collect).await.unwrap();
        assert_eq!(found, [body(QueueId(8), 1), body(QUEUE, 1)]);
    }
}

pub async fn set_timers(store: &Store<Count>, orders: &[u64]) {
    for &order in orders {
        store
            .lock_for_writing()
            .unwrap()
            .log
            .append(&[Label::timer(order, 0)], |_, out| out.push(0));
        stored(store).await.unwrap();
    }
}

pub async fn take_timers(store: &Store<Count>, until: u64, limit: usize) -> Vec<u64> {
    let timers = store.reader().timers(until, u64::MAX, limit).await.unwrap();
    store.lock_for_writing().unwrap().take_timers(&timers);
    stored(store).await.unwrap();
    timers.iter().map(|timer| timer.row.order).collect()
}

#[tokio::test]
async fn timers_come_in_order_and_once_across_segments_and_restarts() {
    for home in Home::each(small_segments()) {
        let store = home.open().await;
        set_timers(&store, &[50, 10, 90, 30, 30, 70, 20]).await;
        assert_eq!(take_timers(&store, 30, 3).await, [10, 20, 30]);

        store.close().await.unwrap();
        let store = home.open().await;
        assert_eq!(take_timers(&store, 60, 9).await, [30, 50]);
        assert!(take_timers(&store, 60, 9).await.is_empty());
        let log = &store.lock().log;
        assert_eq!((log.earliest_timer(), log.pending_timers()), (Some(70), 2));
    }
}

#[tokio::test]
async fn a_timer_set_before_those_already_taken_is_not_passed_over() {
    let store = open(&MemoryDisk::default(), Options::default()).await.unwrap();
    set_timers(&store, &[50, 90]).await;
    assert_eq!(take_timers(&store, 60, 9).await, [50]);
    set_timers(&store, &[5, 50]).await;
    assert_eq!(take_timers(&store, 99, 9).await, [5, 50, 90]);
}
