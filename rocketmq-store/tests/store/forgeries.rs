//! Files whose checksums are right and whose numbers are not, as fuzzing found them.

use std::ops::Range;
use std::sync::Arc;

use bytes::Buf;
use rocketmq_common::Clock;
use rocketmq_store::{Disk, Error, FileName, MemoryDisk, Options, Piece, Store, Survey};

use crate::{
    Count, HOUR, QUEUE, START, age, fill, fill_mixed, mixed_retention, open, small_segments, verify,
};

const SEGMENT: FileName = FileName::Segment(0);
const BLOCK: usize = 4096;

fn number(disk: &MemoryDisk, at: usize) -> u64 {
    disk.tamper(SEGMENT, |file| (&file[at..]).get_u64_le()).unwrap()
}

fn sign(salt: u64, position: u64, bytes: &mut [u8]) {
    let seed = xxhash_rust::xxh3::xxh3_64_with_seed(&position.to_le_bytes(), salt);
    let mut hasher = crc32fast::Hasher::new_with_initial(seed as u32);
    hasher.update(&bytes[4..]);
    bytes[..4].copy_from_slice(&hasher.finalize().to_le_bytes());
}

/// A copy of `sound` with `value` at `at` in the `part` of its first segment.
fn forged(sound: &MemoryDisk, part: Range<usize>, at: usize, value: u64) -> MemoryDisk {
    let (disk, salt) = (sound.after_kill(), number(sound, 16));
    let forge = |file: &mut Vec<u8>| {
        file[part.start + at..][..8].copy_from_slice(&value.to_le_bytes());
        sign(salt, part.start as u64, &mut file[part]);
    };
    disk.tamper(SEGMENT, forge).unwrap();
    disk
}

fn assert_damaged(disk: MemoryDisk, cause: &str) {
    let findings = Survey::<Count>::verify(Arc::new(disk), |_, _| ()).unwrap();
    let [fault @ Error::Damaged { .. }, ..] = &findings.faults[..] else { panic!("{findings:?}") };
    assert!(fault.to_string().contains(cause), "{fault}");
}

/// A closed store of one segment, and where its second record lies.
async fn closed() -> (MemoryDisk, Range<usize>) {
    let disk = MemoryDisk::default();
    let store = open(&disk, Options::default()).await.unwrap();
    let second = fill(&store, 3).await[1];
    store.close().await.unwrap();
    (disk, second.position as usize..second.end() as usize)
}

#[tokio::test]
async fn impossible_lengths_positions_and_offsets_in_a_segment_are_damage() {
    let (sound, record) = closed().await;
    sound.remove(FileName::Checkpoint).unwrap();
    sound.remove(FileName::Index(0)).unwrap();
    let (frame, offset) = (BLOCK..BLOCK + 64, record.len() - 32);
    for (part, at, value, cause) in [
        (0..BLOCK, 24, 1, "impossible positions"),
        (0..BLOCK, 48, u64::MAX, "impossible positions"),
        (frame.clone(), 16, 0, "at position 4096"),
        (frame.clone(), 16, 5000, "at position 4096"),
        (frame.clone(), 24, 0, "at position 4096"),
        (frame.clone(), 24, 1 << 40, "at position 4096"),
        (frame, 24, 1 << 31, "data that was synced is missing"),
        (record.clone(), offset, 0, "offset goes back"),
        (record, offset, u64::MAX, "out of range"),
    ] {
        assert_damaged(forged(&sound, part, at, value), cause);
    }
}

#[tokio::test]
async fn an_impossible_map_of_a_thinned_segment_is_damage() {
    let (sound, clock) = (MemoryDisk::default(), Clock::manual(START));
    let store = Store::open(Arc::new(sound.clone()), small_segments(), clock.clone());
    let store = store.await.unwrap();
    fill_mixed(&store, 3).await;
    age(&store, &clock, 6 * HOUR, &mixed_retention()).await;
    store.close().await.unwrap();

    let map_at = number(&sound, 72) as usize;
    let map = map_at..map_at + 20;
    for (part, at, value, cause) in [
        (0..BLOCK, 80, u64::MAX, "beyond the end of the file"),
        (map.clone(), 4, u64::MAX, "out of order"),
        (map, 12, u64::MAX, "out of order"),
        (BLOCK..map_at, 4, u64::MAX, "out of place"),
    ] {
        assert_damaged(forged(&sound, part, at, value), cause);
    }
}

#[tokio::test]
async fn an_index_that_leads_nowhere_is_made_again() {
    let (sound, _) = closed().await;
    let seal = number(&sound, 40) ^ sound.tamper(SEGMENT, |file| file.len() as u64).unwrap();
    // A branch that lists itself, one that lists nothing, too many rows, and a row past the log.
    let edits: [(usize, &[u8]); 4] = [(4, &[1]), (4, &[1, 1, 0]), (6, &[255]), (53, &[1])];
    for (at, bytes) in edits {
        let disk = sound.after_kill();
        let forge = |page: &mut Vec<u8>| {
            page[at..][..bytes.len()].copy_from_slice(bytes);
            sign(seal, 0, page);
        };
        disk.tamper(FileName::Index(0), forge).unwrap();

        let store = open(&disk, Options::default()).await.unwrap();
        assert_eq!(verify(&store, QUEUE).await.unwrap(), 0..3);
    }
}

#[tokio::test]
async fn a_checkpoint_that_no_log_adds_up_to_is_passed_over() {
    let (disk, _) = closed().await;
    let salt = number(&disk, 16);
    let forge = |file: &mut Vec<u8>| {
        // The queue's id and its offsets, which then end before they start.
        let at = file.windows(3).rposition(|bytes| bytes == [7, 0, 3]).unwrap();
        file[at + 1] = 9;
        sign(salt, 2, file);
    };
    disk.tamper(FileName::Checkpoint, forge).unwrap();

    let store = open(&disk, Options::default()).await.unwrap();
    assert_eq!(verify(&store, QUEUE).await.unwrap(), 0..3);
}

#[tokio::test]
async fn a_replica_refuses_a_segment_that_ends_before_it_starts() {
    let disk = Arc::new(MemoryDisk::default());
    let replica = Store::<Count>::open_replica(disk, Options::default(), Clock::manual(START));
    let replica = replica.await.unwrap();
    // A header's five numbers, the position, and a thinned segment's end, time and reach.
    let piece: Piece = postcard::from_bytes(&[0, 0, 0, 0, 0, 0x80, 0x20, 1, 9, 0, 9]).unwrap();

    let error = replica.copier().copy(&piece).await.unwrap_err();
    assert!(error.to_string().contains("what no log can hold"), "{error}");
}
