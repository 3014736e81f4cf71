//! Caches and filters change what a read costs, and never what it finds.

use std::ops::ControlFlow;

use rocketmq_common::Timestamp;
use rocketmq_store::Options;

use crate::{Home, QUEUE, append, body, fill, key, small_segments, stored};

#[tokio::test]
async fn every_key_is_still_found_once_searching_has_made_filters() {
    for home in Home::each(small_segments()) {
        let store = home.open().await;
        fill(&store, 20).await;
        for offset in (0..25).cycle().take(1000) {
            let (ever, first) =
                (Timestamp(0)..Timestamp::NEVER, |it: &[u8]| ControlFlow::Break(it.to_vec()));
            let found = store.reader().find(key(offset), 0, ever, first).await.unwrap();
            assert_eq!(found, (offset < 20).then(|| body(QUEUE, offset)));
        }
    }
}

#[tokio::test]
async fn records_read_the_same_however_they_are_spread_and_wherever_they_are_cached() {
    for home in Home::each(Options { segment_bytes: 1 << 20, cache_bytes: 0, ..Options::default() })
    {
        let (store, mut all) = (home.open().await, Vec::new());
        for _ in 0..20 {
            all.extend((0..130).map(|_| append(&store, QUEUE).unwrap()));
            stored(&store).await.unwrap();
        }
        // The first pass meets the disk, and the second the system's cache.
        for (run, step) in [(1, 8), (1, 1), (1, 3), (8, 64), (1, 100)].repeat(2) {
            let offsets: Vec<_> = (0..all.len()).filter(|offset| offset % step < run).collect();
            for offsets in offsets.chunks(32) {
                let read = store.reader().records(offsets.iter().map(|&it| all[it]).collect());
                let expected: Vec<_> = offsets.iter().map(|&it| body(QUEUE, it as u64)).collect();
                assert!(read.await.unwrap().iter().eq(&expected), "{run} in {step}: {offsets:?}");
            }
        }
    }
}
