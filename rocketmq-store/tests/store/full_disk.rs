use std::sync::Arc;

use rocketmq_common::Clock;
use rocketmq_store::{Error, Label, MemoryDisk, Need, Options, Retention, Store};

use crate::{Count, HOUR, QUEUE, START, append, file_all, stored, verify};

const CAPACITY: u64 = 8 << 20;

/// A store whose disk has reached its floor, with a pending timer in every frame.
async fn full() -> (Store<Count>, MemoryDisk, Clock) {
    let (disk, clock) = (MemoryDisk::default(), Clock::manual(START));
    disk.resize(CAPACITY);
    let store =
        Store::open(Arc::new(disk.clone()), Options::default(), clock.clone()).await.unwrap();
    while store.lock_for(Need::Records).is_ok() {
        store.lock().log.append(&[Label::timer(u64::MAX / 2, 0)], |_, out| out.push(0));
        (0..100).for_each(|_| _ = append(&store, QUEUE).unwrap());
        stored(&store).await.unwrap();
    }
    (store, disk, clock)
}

#[tokio::test]
async fn changes_go_on_below_the_floor_for_many_times_its_size_and_no_record_is_lost() {
    let (store, _, _) = full().await;
    let refusal = store.lock_for(Need::Records).unwrap_err();
    assert!(matches!(refusal, Error::DiskFull { floor, .. } if floor == CAPACITY / 8), "{refusal}");

    let offsets = verify(&store, QUEUE).await.unwrap();
    for step in 0..CAPACITY / 4096 {
        store.lock_for_writing().unwrap().change(step);
        stored(&store).await.unwrap();
        store.tidy(&[]).await.unwrap();
    }
    assert_eq!((offsets.start, verify(&store, QUEUE).await.unwrap()), (0, offsets));
}

#[tokio::test]
async fn expiry_frees_a_full_disk_although_every_segment_has_a_pending_timer() {
    let (store, _, clock) = full().await;
    let timers = store.lock().log.pending_timers();
    file_all(&store).await.unwrap();
    clock.advance(2 * HOUR);
    store.expire(clock.now(), &Retention::of(HOUR)).await.unwrap();
    store.tidy(&[]).await.unwrap();

    assert!(store.lock_for(Need::Records).unwrap().log.space().0.free > CAPACITY * 7 / 8);
    let pending = store.reader().timers(u64::MAX, u64::MAX, usize::MAX).await.unwrap();
    let records = store.reader().records(pending.iter().map(|it| it.row.at).collect()).await;
    assert_eq!(records.unwrap().iter().count() as u64, timers);
}

#[tokio::test]
async fn a_disk_that_others_fill_refuses_writes_and_takes_them_again_without_a_restart() {
    let (store, disk, _) = full().await;
    disk.resize(CAPACITY * 7 / 8);
    store.measure_room().await.unwrap();
    assert!(matches!(store.lock_for_writing(), Err(Error::DiskFull { .. })));
    let offsets = verify(&store, QUEUE).await.unwrap();

    disk.resize(CAPACITY * 2);
    store.measure_room().await.unwrap();
    append(&store, QUEUE).unwrap();
    stored(&store).await.unwrap();
    assert_eq!(verify(&store, QUEUE).await.unwrap(), 0..offsets.end + 1);
}
