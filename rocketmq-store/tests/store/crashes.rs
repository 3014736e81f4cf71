use std::sync::Arc;

use rocketmq_common::Clock;
use rocketmq_store::{Disk, Error, FileName, Flush, MemoryDisk, Options, Store};

use crate::{
    Count, HOUR, LASTING, QUEUE, START, append, file_all, fill, mixed_retention, open,
    small_segments, stored, verify,
};

/// Writes groups of records with retention running, and counts those that were acknowledged.
async fn work(disk: &MemoryDisk, options: Options, acknowledged: &mut u64) -> Result<(), Error> {
    let clock = Clock::manual(START);
    let store = Store::<Count>::open(Arc::new(disk.clone()), options, clock.clone()).await?;
    for round in 0..18 {
        if round % 7 == 3 {
            append(&store, LASTING)?;
        }
        for _ in 0..=round % 4 {
            append(&store, QUEUE)?;
        }
        stored(&store).await?;
        *acknowledged = store.lock().state.0;
        clock.advance(HOUR);
        store.expire(clock.now(), &mixed_retention()).await?;
        store.tidy(&[]).await?;
    }
    assert!(store.lock().log.offsets(QUEUE).start > 0, "retention has run");
    store.close().await
}

/// Checks that `disk` opens whole, with at least `count` records ever appended, and takes more.
async fn assert_recovers(disk: MemoryDisk, count: u64) {
    let store = open(&disk, small_segments()).await.unwrap();
    let offsets = verify(&store, QUEUE).await.unwrap();
    let lasting = verify(&store, LASTING).await.unwrap();
    let appended = offsets.end + lasting.end;
    assert!(appended >= count, "{count} were acknowledged, and {appended} came back");
    assert_eq!((store.lock().state.0, lasting.start), (appended, 0));

    // What was shown to readers after a recovery is as safe as what was acknowledged.
    let cut = disk.after_power_cut(count);
    if count.is_multiple_of(2) {
        drop(cut.remove(FileName::Checkpoint));
    }
    let again = open(&cut, small_segments()).await.unwrap();
    assert_eq!(verify(&again, QUEUE).await.unwrap(), offsets);
    fill(&store, 1).await;
    assert_eq!(verify(&store, QUEUE).await.unwrap().end, offsets.end + 1);

    // Retention takes up whatever the crash has left half done.
    file_all(&store).await.unwrap();
    store.expire(START + 100 * HOUR, &mixed_retention()).await.unwrap();
    store.tidy(&[]).await.unwrap();
    let later = open(&disk.after_kill(), small_segments()).await.unwrap();
    assert!(verify(&later, QUEUE).await.unwrap().is_empty());
    assert_eq!(verify(&later, LASTING).await.unwrap(), lasting);
}

#[tokio::test]
async fn a_crash_at_any_step_loses_nothing_that_the_flush_mode_promised() {
    for flush in [Flush::Sync, Flush::Async { interval: 2 * HOUR }] {
        for step in 0.. {
            fastrand::seed(step);
            let (disk, mut acknowledged) = (MemoryDisk::default(), 0);
            disk.halt_at(step);
            let _ = work(&disk, Options { flush, ..small_segments() }, &mut acknowledged).await;
            if !disk.has_halted() {
                assert!(step > 100 && acknowledged > 30, "the work ended early");
                break;
            }
            assert_recovers(disk.after_kill(), acknowledged).await;
            for seed in 0..3 {
                let promised = if flush == Flush::Sync { acknowledged } else { 0 };
                assert_recovers(disk.after_power_cut(step * 3 + seed), promised).await;
            }
        }
    }
}

#[tokio::test]
async fn an_async_write_survives_a_power_cut_once_the_interval_has_passed() {
    let (disk, clock) = (MemoryDisk::default(), Clock::manual(START));
    let options = Options { flush: Flush::Async { interval: HOUR }, ..Options::default() };
    let store = Store::open(Arc::new(disk.clone()), options, clock.clone()).await.unwrap();
    fill(&store, 3).await;
    let steps = disk.steps();
    while disk.steps() == steps {
        clock.advance(HOUR);
        tokio::task::yield_now().await;
    }
    for seed in 0..8 {
        assert_recovers(disk.after_power_cut(seed), 3).await;
    }
}

#[tokio::test]
async fn a_failed_sync_is_never_acknowledged_and_ends_writing_but_not_reading() {
    let disk = MemoryDisk::default();
    let store = open(&disk, Options::default()).await.unwrap();
    fill(&store, 2).await;
    disk.fail_next_sync();
    append(&store, QUEUE).unwrap();

    let failure = "cannot sync 00000000000000000000.log: the sync failed";
    assert_eq!(stored(&store).await.unwrap_err().to_string(), failure);
    assert_eq!(append(&store, QUEUE).unwrap_err().to_string(), failure);
    assert_eq!(verify(&store, QUEUE).await.unwrap(), 0..2);
    assert_eq!(store.close().await.unwrap_err().to_string(), failure);
}

#[tokio::test]
async fn closing_stores_what_nobody_waited_for_and_the_next_start_writes_nothing() {
    let disk = MemoryDisk::default();
    let store = open(&disk, Options::default()).await.unwrap();
    append(&store, QUEUE).unwrap();
    store.close().await.unwrap();
    assert!(matches!(append(&store, QUEUE), Err(Error::Closed)));

    let disk = disk.after_kill();
    let store = open(&disk, Options::default()).await.unwrap();
    assert_eq!(verify(&store, QUEUE).await.unwrap(), 0..1);
    assert_eq!(disk.steps(), 1, "only the log's directory is synced");
}
