use rocketmq_store::{Disk, Error, FileName, Folder, MemoryDisk, Options};

use crate::{QUEUE, fill, open, small_segments, verify};

/// A store that was killed, and the position at which its log ends.
async fn killed(options: Options, records: usize) -> (MemoryDisk, u64) {
    let disk = MemoryDisk::default();
    let store = open(&disk, options).await.unwrap();
    fill(&store, records).await;
    (disk.after_kill(), store.progress().stored())
}

#[tokio::test]
async fn a_bit_flipped_anywhere_in_the_tail_is_an_error_that_names_the_place() {
    let (sound, end) = killed(Options::default(), 3).await;
    let last_frame = end - 4096;
    for byte in (0..last_frame).step_by(61).chain(last_frame..end) {
        let disk = sound.after_kill();
        disk.tamper(FileName::Segment(0), |file| file[byte as usize] ^= 1 << (byte % 8)).unwrap();
        let before = disk.tamper(FileName::Segment(0), |file| file.clone()).unwrap();

        let error = open(&disk, Options::default()).await.unwrap_err();
        let Error::Damaged { position, .. } = error else { panic!("byte {byte}: {error}") };
        assert!(position <= byte && byte - position < 4096, "byte {byte}: {error}");
        assert!(error.to_string().starts_with("00000000000000000000.log is damaged at position"));
        assert_eq!(disk.tamper(FileName::Segment(0), |file| *file == before).ok(), Some(true));
    }
}

#[tokio::test]
async fn a_lost_sector_is_a_torn_tail_only_if_no_later_frame_says_it_was_synced() {
    let (sound, end) = killed(Options::default(), 3).await;
    for (sector, survivors) in
        [(end - 4096, Some(0..2)), (end - 512, Some(0..2)), (end - 8192, None)]
    {
        let disk = sound.after_kill();
        disk.tamper(FileName::Segment(0), |file| file[sector as usize..][..512].fill(0)).unwrap();
        match open(&disk, Options::default()).await {
            Ok(store) => assert_eq!(verify(&store, QUEUE).await.ok(), survivors),
            Err(error) => assert!(survivors.is_none() && matches!(error, Error::Damaged { .. })),
        }
    }
}

#[tokio::test]
async fn a_tail_cut_at_any_byte_or_followed_by_rubbish_is_dropped() {
    let (sound, end) = killed(Options::default(), 2).await;
    for length in (end - 4096..end).step_by(7).chain([end]) {
        let disk = sound.after_kill();
        let tear = |file: &mut Vec<u8>| {
            file.truncate(length as usize);
            file.extend(b"rubbish".repeat(if length == end { 99 } else { 0 }));
        };
        disk.tamper(FileName::Segment(0), tear).unwrap();
        let store = open(&disk, Options::default()).await.unwrap();
        assert_eq!(verify(&store, QUEUE).await.unwrap(), 0..1 + u64::from(length == end));
    }
}

#[tokio::test]
async fn damage_in_a_sealed_segment_fails_only_the_reads_that_meet_it() {
    let disk = MemoryDisk::default();
    let store = open(&disk, small_segments()).await.unwrap();
    let records = fill(&store, 9).await;
    store.close().await.unwrap();
    disk.tamper(FileName::Segment(0), |file| file[records[1].position as usize + 99] ^= 4).unwrap();

    let store = open(&disk, small_segments()).await.unwrap();
    let error = store.reader().record(records[1]).await.unwrap_err();
    assert!(matches!(error, Error::Damaged { position, .. } if position == records[1].position));
    store.reader().record(records[0]).await.unwrap();
}

#[tokio::test]
async fn any_missing_segment_is_an_error_with_or_without_a_checkpoint() {
    let disk = MemoryDisk::default();
    let store = open(&disk, small_segments()).await.unwrap();
    fill(&store, 9).await;
    store.close().await.unwrap();
    let segments = disk.files(Folder::Log);
    for (&segment, has_checkpoint) in segments.iter().flat_map(|name| [(name, true), (name, false)])
    {
        if !has_checkpoint && Some(&segment) == segments.last() {
            continue; // Nothing is left to say that it ever existed.
        }
        let disk = disk.after_kill();
        disk.remove(segment).unwrap();
        if !has_checkpoint {
            disk.remove(FileName::Checkpoint).unwrap();
        }
        let error = open(&disk, small_segments()).await.unwrap_err();
        assert!(error.to_string().contains("missing"), "{segment}: {error}");
    }
}

#[tokio::test]
async fn derived_files_are_made_again_whatever_happened_to_them() {
    let (sound, _) = killed(small_segments(), 14).await;
    let harms: [fn(&mut Vec<u8>); 4] = [
        |file| file.clear(),
        |file| file.truncate(file.len() / 2),
        |file| file[40] ^= 1,
        |file| file.extend_from_within(..),
    ];
    for harm in harms.map(Some).into_iter().chain([None]) {
        for spared in [None, Some(FileName::Checkpoint)] {
            let disk = sound.after_kill();
            for name in disk.files(Folder::Derived).into_iter().filter(|&name| Some(name) != spared)
            {
                harm.map_or_else(|| disk.remove(name), |harm| disk.tamper(name, harm)).unwrap();
            }
            let store = open(&disk, small_segments()).await.unwrap();
            assert_eq!(verify(&store, QUEUE).await.unwrap(), 0..14);
            assert_eq!(store.lock().state.0, 14);
        }
    }
}
