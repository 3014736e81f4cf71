use std::ops::ControlFlow;

use rocketmq_common::Timestamp;
use rocketmq_store::{Error, Label, Options, Retention, Store};

use crate::reading::{set_timers, take_timers};
use crate::{
    Count, HOUR, Home, LASTING, QUEUE, age, body, file_all, fill, fill_mixed, key, mixed_retention,
    small_segments, stored, verify,
};

pub async fn found_by_key(store: &Store<Count>, offset: u64) -> Vec<Vec<u8>> {
    let mut found = Vec::new();
    let collect = |record: &[u8]| {
        found.push(record.to_vec());
        ControlFlow::<()>::Continue(())
    };
    store.reader().find(key(offset), 0, Timestamp(0)..Timestamp::NEVER, collect).await.unwrap();
    found
}

#[tokio::test]
async fn a_lasting_queue_keeps_its_positions_and_not_its_neighbours_bytes() {
    for home in Home::each(Options { segment_bytes: 1 << 20, ..small_segments() }) {
        let store = home.open().await;
        let (brief, lasting) = (fill(&store, 1).await, fill_mixed(&store, 300).await);
        file_all(&store).await.unwrap();
        let before = home.size();
        age(&store, &home.clock, 6 * HOUR, &mixed_retention()).await;
        store.close().await.unwrap();
        assert!(home.size() < before / 9, "{} of {before} bytes are left", home.size());

        for has_derived_data in [true, false] {
            if !has_derived_data {
                std::fs::remove_dir_all(home.root.path().join("derived")).unwrap();
            }
            let store = home.open().await;
            assert_eq!(verify(&store, LASTING).await.unwrap(), 0..300);
            assert_eq!(verify(&store, QUEUE).await.unwrap(), 2701..2701);
            assert_eq!(store.lock().state.0, 3001);
            for (offset, at) in (0..).zip(&lasting).step_by(17) {
                let found = store.reader().queued_at(at.position).await.unwrap();
                assert_eq!(found, Some((LASTING, body(LASTING, offset))));
                assert_eq!(found_by_key(&store, offset).await, [body(LASTING, offset)]);
            }
            assert!(matches!(store.reader().record(brief[0]).await, Err(Error::Expired(_))));
            assert_eq!(store.reader().queued_at(brief[0].position).await.unwrap(), None);
            store.close().await.unwrap();
        }
    }
}

#[tokio::test]
async fn a_brief_queue_goes_early_and_a_change_of_retention_reaches_old_segments() {
    for home in Home::each(small_segments()) {
        let store = home.open().await;
        fill_mixed(&store, 6).await;
        let unqueued = store.lock().log.append(&[], |_, out| out.extend(b"verdict"));
        age(&store, &home.clock, 2 * HOUR, &Retention::of(99 * HOUR)).await;
        assert_eq!(verify(&store, QUEUE).await.unwrap(), 0..54);

        let before = home.size();
        let brief =
            Retention { exceptions: vec![(QUEUE..LASTING, HOUR)], ..Retention::of(99 * HOUR) };
        age(&store, &home.clock, HOUR, &brief).await;
        assert_eq!(verify(&store, QUEUE).await.unwrap(), 54..54);
        assert_eq!(verify(&store, LASTING).await.unwrap(), 0..6);
        assert_eq!(store.reader().record(unqueued).await.unwrap(), b"verdict");
        assert!(home.size() < before * 2 / 3);
    }
}

#[tokio::test]
async fn all_that_is_left_of_segments_without_records_is_one_header_for_each_run() {
    for home in Home::each(small_segments()) {
        let files_before = |end: u64| {
            let names = std::fs::read_dir(home.root.path().join("commitlog")).unwrap();
            let end = std::ffi::OsString::from(format!("{end:020}"));
            names.filter(|file| file.as_ref().unwrap().file_name() < end).count()
        };
        let store = home.open().await;
        fill(&store, 20).await;
        fill_mixed(&store, 1).await;
        let end = fill(&store, 20).await[19].end();
        age(&store, &home.clock, 6 * HOUR, &mixed_retention()).await;
        // The run before, the lasting record, and the run after.
        assert_eq!(files_before(end), 3);

        age(&store, &home.clock, 1000 * HOUR, &mixed_retention()).await;
        assert_eq!(files_before(end), 1);
        store.close().await.unwrap();
        let store = home.open().await;
        assert_eq!((verify(&store, LASTING).await.unwrap(), store.lock().state.0), (1..1, 50));
    }
}

#[tokio::test]
async fn a_pending_timer_outlives_its_segment_and_one_that_was_taken_does_not_come_back() {
    for home in Home::each(small_segments()) {
        let store = home.open().await;
        for orders in [[10, 50], [60, 20], [30, 70]] {
            set_timers(&store, &orders).await;
            fill(&store, 3).await;
        }
        assert_eq!(take_timers(&store, 25, 9).await, [10, 20]);
        age(&store, &home.clock, 6 * HOUR, &mixed_retention()).await;
        assert!(store.lock().log.has_leftovers());
        assert_eq!(take_timers(&store, 55, 9).await, [30, 50]);
        store.close().await.unwrap();

        std::fs::remove_dir_all(home.root.path().join("derived")).unwrap();
        let store = home.open().await;
        assert_eq!(take_timers(&store, 99, 9).await, [60, 70]);
        age(&store, &home.clock, HOUR, &mixed_retention()).await;
        assert!(!store.lock().log.has_leftovers());
    }
}

#[tokio::test]
async fn superseded_records_leave_gaps_that_a_reader_steps_over() {
    for home in Home::each(Options { segment_bytes: 0, ..small_segments() }) {
        let store = home.open().await;
        let records = fill(&store, 80).await;
        let kept = [3, 4, 41, 70, 79];
        let superseded = (0..).zip(records).filter(|(offset, _)| !kept.contains(offset));
        file_all(&store).await.unwrap();
        store.tidy(&Vec::from_iter(superseded.map(|(_, at)| at.position))).await.unwrap();
        let label = Label::queue(QUEUE, 95, 0);
        store.lock().log.append(&[label], |_, out| out.push(0));
        stored(&store).await.unwrap();
        store.close().await.unwrap();

        std::fs::remove_dir_all(home.root.path().join("derived")).unwrap();
        let store = home.open().await;
        assert_eq!(store.lock().log.offsets(QUEUE), 0..96);
        for from in 0..96 {
            let rows = store.reader().queue(QUEUE, from, 2).await.unwrap();
            let expected = kept.into_iter().chain([95]).filter(|&offset| offset >= from).take(2);
            assert!(rows.iter().map(|row| row.order).eq(expected), "from {from}: {rows:?}");
        }
    }
}

#[tokio::test]
async fn a_purged_queue_is_hidden_at_once_and_its_offsets_go_on() {
    for home in Home::each(small_segments()) {
        let store = home.open().await;
        fill_mixed(&store, 6).await;
        store.lock().log.purge([QUEUE]);
        assert_eq!(found_by_key(&store, 2).await, [body(LASTING, 2)]);
        fill(&store, 1).await;
        assert_eq!(verify(&store, QUEUE).await.unwrap(), 54..55);

        file_all(&store).await.unwrap();
        let before = home.size();
        store.tidy(&[]).await.unwrap();
        assert!(home.size() < before * 2 / 3);
    }
}

#[cfg(feature = "rocksdb")]
#[tokio::test]
async fn switching_the_backend_either_way_rebuilds_and_leaves_nothing_of_the_other() {
    use rocketmq_store::Backend::{Files, RocksDb};

    let mut home = Home::each(small_segments()).next().unwrap();
    for (round, backend) in (1..).zip([Files, RocksDb, RocksDb, Files, RocksDb]) {
        home.options.backend = backend;
        let store = home.open().await;
        fill_mixed(&store, 5).await;
        age(&store, &home.clock, 3 * HOUR, &mixed_retention()).await;
        assert_eq!(verify(&store, LASTING).await.unwrap(), 0..5 * round);
        assert_eq!(verify(&store, QUEUE).await.unwrap(), 45 * (round - 1)..45 * round);
        store.close().await.unwrap();

        let derived = std::fs::read_dir(home.root.path().join("derived")).unwrap();
        let is_database = derived.map(|file| file.unwrap().file_name() == "rocksdb");
        assert_eq!(std::collections::BTreeSet::from_iter(is_database), [backend == RocksDb].into());
    }
}
