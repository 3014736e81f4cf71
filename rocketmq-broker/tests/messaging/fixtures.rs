//! Stores that a release wrote, which every later one must open whole.
//!
//! Never change what is in `tests/fixtures`. For a new format, add a folder: `WRITE_FIXTURE=DIR` makes
//! the test of today's format leave its store there.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use rocketmq_broker::{
    Broker, Disk, Flush, Form, KeyKind, KeyQuery, LocalDisk, MemoryDisk, Pop, Settings,
    StoreSurvey, Verdict,
};
use rocketmq_common::property::*;
use rocketmq_common::{Clock, MessageType, Timestamp, TopicConfig};

use crate::rig::*;
use crate::transactions::{HALF, verdict};

/// A store in a folder named `tiered` has its old segments only in `tier`, beside the log.
const FOLDERS: &[&str] = &[
    "local",
    #[cfg(feature = "tieredstore")]
    "tiered",
];

fn disk(root: &Path) -> Arc<dyn Disk> {
    let local = Arc::new(LocalDisk::open(root).unwrap());
    #[cfg(feature = "tieredstore")]
    if root.ends_with("tiered") {
        let home = rocketmq_store::Home::Directory(root.join("tier"));
        return Arc::new(
            rocketmq_store::TieredDisk::new(local, &home, "a", Default::default()).unwrap(),
        );
    }
    local
}

async fn open(root: &Path, flush: Flush, now: Timestamp) -> Rig {
    let mut settings = Settings { transaction_check_max: u32::MAX, ..Settings::default() };
    settings.store.flush = flush;
    let broker = Broker::open(settings, disk(root), Clock::manual(now)).await.unwrap();
    Rig { broker, disk: MemoryDisk::default() }
}

/// Leaves segments of every form, frames of both flush modes, and something of each kind of state.
async fn write(root: &Path) {
    let rig = open(root, Flush::Async { interval: DAY }, START).await;
    rig.try_put("brief", "expired", &[]).await.unwrap();
    rig.close().await.unwrap();

    let rig = open(root, Flush::Async { interval: DAY }, START).await;
    let mut lasting = TopicConfig::new(TOPIC, 1).of_type(MessageType::Mixed);
    lasting.attributes.insert("reserve.time".into(), "720".into());
    rig.put_topic(lasting).unwrap().stored().await.unwrap();
    rig.put_each(&["acked", "leased", "unread"], KEYS).await;
    rig.put("timer", &[(DELAY_SECONDS, "864000")]).await;
    rig.finish(&rig.take_one(pop()).await).await;
    rig.take_one(Pop { invisible: 6 * DAY, ..pop() }).await;
    rig.close().await.unwrap();

    let rig = open(root, Flush::Async { interval: DAY }, START + 4 * DAY).await;
    rig.pass(SECOND).await;
    rig.put("lite", &[(LITE_TOPIC, "l")]).await;
    let committed = rig.put("committed", &HALF).await.position;
    drop(rig.end_transaction(&verdict(committed, Verdict::Commit)).await.unwrap());
    let recalled = rig.put("recalled", &[(DELAY_SECONDS, "600")]).await;
    drop(rig.recall(&recalled.recall_handle.unwrap()).await.unwrap());
    rig.edit_group(|group| group.max_retries = 3).await;
    drop(rig.set_terms("reader", TOPIC, |terms| terms.pop = true));
    drop(rig.commit_offset("reader", QUEUE, 2).unwrap());
    drop(rig.delete_topic("brief").unwrap());
    rig.close().await.unwrap();

    let rig = open(root, Flush::Sync, START + 4 * DAY + MINUTE).await;
    rig.pass(SECOND).await;
    rig.put("open", &HALF).await;
    rig.close().await.unwrap();
}

async fn assert_whole(fixture: &Path) {
    for has_derived_data in [true, false] {
        let scratch = tempfile::tempdir().unwrap();
        let root = &scratch.path().join(fixture.file_name().unwrap());
        copy(fixture, root);
        if !has_derived_data {
            fs::remove_dir_all(root.join("derived")).unwrap();
        }
        let surveyed = disk(root);
        let survey =
            move || (StoreSurvey::of(surveyed.clone()), StoreSurvey::verify(surveyed, |_, _| ()));
        let (survey, findings) = tokio::task::spawn_blocking(survey).await.unwrap();
        let forms = Vec::from_iter(survey.unwrap().segments.iter().map(|segment| segment.form));
        assert_eq!(forms, [Form::Empty, Form::Thinned, Form::Whole, Form::Whole]);
        assert!(findings.unwrap().faults.is_empty());

        let rig = open(root, Flush::Sync, START + 5 * DAY).await;
        let status = rig.status();
        assert_eq!(
            (status.open_transactions, status.pending_timers, status.lite_topics),
            (1, 3, 1)
        );
        assert!(rig.topic("brief").is_err() && rig.terms("reader", TOPIC).pop);
        assert_eq!(
            (rig.committed_offset("reader", QUEUE), rig.committed_offset(GROUP, QUEUE)),
            (Some(2), Some(1))
        );
        let ever = Timestamp(0)..=Timestamp::NEVER;
        let query =
            KeyQuery { topic: TOPIC, key: "a", kind: KeyKind::Any, stored: ever, max_messages: 9 };
        assert_eq!(bodies(&stored(&rig.find_messages(&query).await.unwrap())), ["acked"]);
        assert_eq!(rig.drain(pop()).await, ["unread", "lite", "committed"]);
        rig.pass(6 * DAY).await;
        assert_eq!(rig.drain(pop()).await, ["leased", "timer"]);
        rig.close().await.unwrap();
    }
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy(&entry.path(), &to.join(entry.file_name())),
            false => drop(fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

#[tokio::test]
async fn a_store_of_format_1_opens_whole() {
    for folder in FOLDERS {
        assert_whole(
            &Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1").join(folder),
        )
        .await;
    }
}

#[tokio::test]
async fn so_does_one_that_this_release_writes() {
    let scratch = tempfile::tempdir().unwrap();
    let parent = std::env::var_os("WRITE_FIXTURE").map_or(scratch.path().to_owned(), Into::into);
    for folder in FOLDERS {
        write(&parent.join(folder)).await;
        assert_whole(&parent.join(folder)).await;
    }
}
