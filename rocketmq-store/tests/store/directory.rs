use std::fs;
use std::path::Path;
use std::sync::Arc;

use rocketmq_common::Clock;
use rocketmq_store::{Flush, Label, LocalDisk, Options, QueueId, Store};

use crate::{Count, QUEUE, append, stored, verify};

async fn open(root: &Path, options: Options) -> Store<Count> {
    Store::open(Arc::new(LocalDisk::open(root).unwrap()), options, Clock::system()).await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn real_files_read_back_through_a_cache_too_small_for_them_in_either_flush_mode() {
    let root = tempfile::tempdir().unwrap();
    let large: Vec<u8> = (0..3_000_001u32).map(|n| (n % 251) as u8).collect();
    let modes = [Flush::Sync, Flush::Async { interval: Default::default() }, Flush::Sync];
    for (round, flush) in (0..).zip(modes) {
        let options =
            Options { flush, segment_bytes: 5 << 20, cache_bytes: 0, ..Options::default() };
        let store = open(root.path(), options).await;
        for _ in 0..20 {
            (0..100).for_each(|_| _ = append(&store, QUEUE).unwrap());
            stored(&store).await.unwrap();
        }
        let label = Label::queue(QueueId(1), round, 0);
        let at =
            store.lock_for_writing().unwrap().log.append(&[label], |_, out| out.extend(&large));

        assert!(store.reader().record(at).await.unwrap() == large);
        assert_eq!(verify(&store, QUEUE).await.unwrap(), 0..2000 * (round + 1));
        store.close().await.unwrap();
    }
}

#[tokio::test]
async fn a_directory_is_locked_until_its_store_is_closed() {
    let root = tempfile::tempdir().unwrap();
    let store = open(root.path(), Options::default()).await;
    let in_use =
        format!("the data directory {} is in use by another process", root.path().display());
    assert_eq!(LocalDisk::open(root.path()).unwrap_err().to_string(), in_use);
    store.close().await.unwrap();
    LocalDisk::open(root.path()).unwrap();
}

#[test]
fn a_directory_that_holds_something_else_is_refused_with_the_cause() {
    for (file, contents, cause) in [
        ("format", "2\n", "the format version is \"2\"; this release reads 1"),
        ("commitlog/00000000000000000000", "", "it holds a store of Apache RocketMQ"),
        ("derived", "a file", "derived: File exists"),
    ] {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("commitlog")).unwrap();
        fs::write(root.path().join(file), contents).unwrap();
        let error = LocalDisk::open(root.path()).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn an_import_opens_only_once_it_has_finished_and_starts_where_it_was_told_to() {
    let root = tempfile::tempdir().unwrap();
    for attempt in 0..2 {
        let disk = Arc::new(LocalDisk::begin_import(root.path()).unwrap());
        let store = Store::open(disk, Options::default(), Clock::system()).await.unwrap();
        store.lock().log.start_at(5_000_000);
        store.lock().log.start_queue_at(QUEUE, 40 + attempt);
        assert!(append(&store, QUEUE).unwrap().position > 5_000_000);
        store.close().await.unwrap();
        let refusal = LocalDisk::open(root.path()).unwrap_err().to_string();
        assert!(refusal.contains("an import into it did not finish"), "{refusal}");
    }
    LocalDisk::finish_import(root.path()).unwrap();
    let refusal = LocalDisk::begin_import(root.path()).unwrap_err().to_string();
    assert!(refusal.contains("already holds a store"), "{refusal}");

    fs::remove_dir_all(root.path().join("derived")).unwrap();
    let store = open(root.path(), Options::default()).await;
    assert_eq!(verify(&store, QUEUE).await.unwrap(), 41..42);
}

#[test]
fn other_users_of_the_machine_cannot_read_the_messages() {
    use std::os::unix::fs::PermissionsExt;

    let root = tempfile::tempdir().unwrap();
    LocalDisk::open(root.path()).unwrap();
    for folder in ["commitlog", "derived"] {
        assert_eq!(fs::metadata(root.path().join(folder)).unwrap().permissions().mode() & 0o77, 0);
    }
}
