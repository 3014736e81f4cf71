use std::sync::Arc;
use std::time::Duration;

use rocketmq_common::Clock;
use rocketmq_store::{Error, MemoryDisk, Options, Retention, Store};

use crate::{
    Count, HOUR, LASTING, QUEUE, START, age, file_all, fill, fill_mixed, mixed_retention,
    small_segments, stored, verify,
};

async fn open_replica(disk: &MemoryDisk) -> Result<Store<Count>, Error> {
    Store::open_replica(Arc::new(disk.clone()), small_segments(), Clock::manual(START)).await
}

/// Cuts what it must, and copies at most `pieces` pieces.
async fn follow(
    master: &Store<Count>,
    disk: &MemoryDisk,
    pieces: usize,
) -> Result<Store<Count>, Error> {
    let replica = loop {
        let replica = open_replica(disk).await?;
        let shared = master.shared_with(&replica.history())?;
        if shared == replica.history().end() {
            break replica;
        }
        replica.close().await?;
        Store::<Count>::cut(Arc::new(disk.clone()), &small_segments(), shared).await?;
    };
    let (mut copier, mut from) = (replica.copier(), replica.history().end());
    for _ in 0..pieces {
        if from == master.progress().stored() {
            break;
        }
        let piece = master.piece(from).await?;
        copier.copy(&piece).await?;
        from = piece.end();
        replica.confirm(from);
    }
    stored(&replica).await?;
    match replica.tidy(&[]).await {
        Ok(()) | Err(Error::ReadOnly(_)) => Ok(replica),
        Err(error) => Err(error),
    }
}

async fn assert_same(master: &Store<Count>, replica: &Store<Count>) {
    assert!(replica.is_whole());
    for queue in [QUEUE, LASTING] {
        assert_eq!(verify(replica, queue).await.unwrap(), verify(master, queue).await.unwrap());
    }
    assert_eq!(replica.lock().state.0, master.lock().state.0);
}

#[tokio::test]
async fn a_replica_that_comes_and_goes_ends_up_the_same_whatever_was_thinned_meanwhile() {
    for seed in 0..12 {
        fastrand::seed(seed);
        let (clock, mut disk) = (Clock::manual(START), MemoryDisk::default());
        let master = Store::open(Arc::new(MemoryDisk::default()), small_segments(), clock.clone());
        let master = master.await.unwrap();
        for round in 0..30 {
            match fastrand::u8(..6) {
                0 => drop(fill_mixed(&master, 2).await),
                1 => drop(fill(&master, 7).await),
                2 | 3 => age(&master, &clock, fastrand::u32(1..6) * HOUR, &mixed_retention()).await,
                _ => {
                    disk.halt_at(fastrand::u64(..120));
                    let followed = follow(&master, &disk, fastrand::usize(1..9)).await;
                    assert!(followed.is_ok() || disk.has_halted(), "seed {seed}: {followed:?}");
                    disk = disk.after_power_cut(round);
                }
            }
        }
        assert_same(&master, &follow(&master, &disk, usize::MAX).await.unwrap()).await;
        assert_same(&master, &open_replica(&disk.after_kill()).await.unwrap()).await;
    }
}

#[tokio::test]
async fn a_replica_may_not_lead_between_a_thinned_segment_and_the_restatement() {
    let (clock, disk) = (Clock::manual(START), MemoryDisk::default());
    let options = Options { segment_bytes: 64 << 20, ..small_segments() };
    let master =
        Store::open(Arc::new(MemoryDisk::default()), options, clock.clone()).await.unwrap();
    (0..1000).for_each(|_| _ = crate::append(&master, LASTING).unwrap());
    fill(&master, 100).await;
    age(&master, &clock, 6 * HOUR, &mixed_retention()).await;

    let replica = follow(&master, &disk, 2).await.unwrap();
    assert_eq!(verify(&replica, LASTING).await.unwrap(), 0..1000);
    assert!(matches!(replica.lead(1).await, Err(Error::Diverged(_))));
    assert_same(&master, &follow(&master, &disk.after_kill(), usize::MAX).await.unwrap()).await;
}

#[tokio::test]
async fn a_replica_that_was_away_for_longer_than_the_retention_keeps_nothing_that_the_master_dropped()
 {
    let (clock, disk) = (Clock::manual(START), MemoryDisk::default());
    let master = Store::open(Arc::new(MemoryDisk::default()), small_segments(), clock.clone());
    let (master, for_ever) =
        (master.await.unwrap(), Retention { queues: Duration::MAX, ..Retention::of(HOUR) });
    let value = fill(&master, 1).await[0];
    file_all(&master).await.unwrap();
    drop(follow(&master, &disk, usize::MAX).await.unwrap());

    let deletion = fill(&master, 2).await[0];
    age(&master, &clock, 2 * HOUR, &for_ever).await;
    master.tidy(&[value.position, deletion.position]).await.unwrap();
    let replica = follow(&master, &disk.after_kill(), usize::MAX).await.unwrap();
    assert_eq!(replica.reader().queue(QUEUE, 0, 1).await.unwrap()[0].order, 2);
}

#[tokio::test]
async fn a_replica_is_done_with_a_released_segment_that_needs_no_rewrite() {
    let (clock, disk) = (Clock::manual(START), MemoryDisk::default());
    let master = Store::open(Arc::new(MemoryDisk::default()), small_segments(), clock.clone());
    let master = master.await.unwrap();
    (0..200).for_each(|_| _ = crate::append(&master, LASTING).unwrap());
    age(&master, &clock, 6 * HOUR, &mixed_retention()).await;

    let replica = follow(&master, &disk, usize::MAX).await.unwrap();
    tokio::task::yield_now().await;
    replica.tidy(&[]).await.unwrap();
    let log = &replica.lock().log;
    assert!(log.released() > 0 && !log.has_leftovers());
}
