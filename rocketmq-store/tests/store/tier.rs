use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rocketmq_common::Clock;
use rocketmq_store::{
    Disk, Error, FileName, Folder, Home, MemoryDisk, ReadLevel, Retention, Store, TieredDisk,
};

use crate::retention::found_by_key;
use crate::{
    Count, HOUR, LASTING, QUEUE, START, age, body, file_all, fill, fill_mixed, open,
    small_segments, verify,
};

/// Five hours here, fifty in all, and a thousand for [`LASTING`].
fn retention() -> Retention {
    Retention { queues: 50 * HOUR, ..crate::mixed_retention() }
}

struct Rig {
    store: Store<Count>,
    disk: MemoryDisk,
    clock: Clock,
}

impl Rig {
    async fn open(disk: MemoryDisk, tier: &Path, level: ReadLevel) -> Result<Self, Error> {
        let tiered =
            TieredDisk::new(Arc::new(disk.clone()), &Home::Directory(tier.into()), "a/b", level)?;
        let clock = Clock::manual(START);
        Ok(Self {
            store: Store::open(Arc::new(tiered), small_segments(), clock.clone()).await?,
            disk,
            clock,
        })
    }

    async fn new(tier: &Path) -> Self {
        let rig = Self::open(MemoryDisk::default(), tier, ReadLevel::NotInDisk).await.unwrap();
        fill_mixed(&rig.store, 6).await;
        rig
    }

    async fn pass(&self, hours: u32) -> Result<(), Error> {
        age(&self.store, &self.clock, hours * HOUR, &retention()).await;
        self.store.offload(self.clock.now(), retention().log).await
    }

    fn local_segments(&self) -> usize {
        self.disk.files(Folder::Log).iter().filter(|it| matches!(it, FileName::Segment(_))).count()
    }

    /// Lets all expire that has been written, which must leave no object and no receipt behind.
    async fn assert_all_goes(&self, tier: &Path) {
        let end = self.store.progress().stored();
        self.pass(2000).await.unwrap();
        assert!(objects(tier).iter().all(|it| segment_of(it) >= Some(end)), "{:?}", objects(tier));
        assert!(
            !self
                .disk
                .files(Folder::Log)
                .iter()
                .any(|it| matches!(*it, FileName::Receipt(base) if base < end))
        );
    }

    async fn assert_whole(&self) {
        assert_eq!(verify(&self.store, LASTING).await.unwrap(), 0..6);
        assert_eq!(verify(&self.store, QUEUE).await.unwrap().start, 0);
        assert_eq!(found_by_key(&self.store, 20).await, [body(QUEUE, 20)]);
    }
}

fn segment_of(object: &Path) -> Option<u64> {
    object.parent()?.file_name()?.to_str()?.parse().ok()
}

fn objects(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { objects(&path) } else { vec![path] }).collect()
}

#[tokio::test]
async fn a_segment_is_copied_when_sealed_leaves_when_old_and_goes_from_the_tier_in_the_end() {
    let tier = tempfile::tempdir().unwrap();
    let rig = Rig::new(tier.path()).await;
    rig.pass(1).await.unwrap();
    let sealed = rig.local_segments();
    assert!(sealed > 2 && objects(tier.path()).len() == sealed - 1);

    rig.pass(5).await.unwrap();
    assert!(!rig.disk.files(Folder::Log).contains(&FileName::Segment(0)));
    for has_derived_data in [true, false] {
        let disk = rig.disk.after_kill();
        disk.files(Folder::Derived)
            .into_iter()
            .filter(|_| !has_derived_data)
            .for_each(|it| disk.remove(it).unwrap());
        Rig::open(disk, tier.path(), ReadLevel::NotInDisk).await.unwrap().assert_whole().await;
    }
    let refusal = open(&rig.disk.after_kill(), small_segments()).await.unwrap_err().to_string();
    assert!(refusal.contains("lies in tiered storage, which is not configured"), "{refusal}");

    // Retention's own notes make further segments, how many depending on the writer's pace.
    let end = rig.store.progress().stored();
    let size = || {
        let old = objects(tier.path()).into_iter().filter(|it| segment_of(it) < Some(end));
        old.map(|it| it.metadata().unwrap().len()).sum::<u64>()
    };
    let before = size();
    rig.pass(50).await.unwrap();
    assert!(verify(&rig.store, QUEUE).await.unwrap().is_empty() && size() < before / 2);
    assert_eq!(verify(&rig.store, LASTING).await.unwrap(), 0..6);
    rig.assert_all_goes(tier.path()).await;
}

#[tokio::test]
async fn nothing_leaves_the_local_disk_while_the_tier_is_away_or_has_lost_its_copy() {
    let parent = tempfile::tempdir().unwrap();
    let tier = parent.path().join("tier");
    let rig = Rig::new(&tier).await;
    rig.pass(1).await.unwrap();
    fs::remove_dir_all(&tier).unwrap();
    fs::write(&tier, "not a directory").unwrap();
    let before = rig.local_segments();
    assert!(rig.pass(5).await.unwrap_err().to_string().contains("the tier failed"));
    assert!(rig.local_segments() >= before);
    fill(&rig.store, 1).await;

    fs::remove_file(&tier).unwrap();
    rig.pass(0).await.unwrap();
    assert!(rig.local_segments() < before);
    Rig::open(rig.disk.after_kill(), &tier, ReadLevel::NotInDisk)
        .await
        .unwrap()
        .assert_whole()
        .await;
}

#[tokio::test]
async fn a_store_starts_and_takes_writes_while_its_tier_is_away_and_that_is_not_damage() {
    let tier = tempfile::tempdir().unwrap();
    let rig = Rig::new(tier.path()).await;
    rig.pass(6).await.unwrap();
    let away = Rig::open(rig.disk.after_kill(), &tier.path().join("away"), ReadLevel::NotInDisk)
        .await
        .unwrap();
    fill(&away.store, 1).await;
    assert!(matches!(verify(&away.store, LASTING).await, Err(Error::Io { .. })));
}

#[tokio::test]
async fn the_level_says_which_copy_is_read_and_the_local_one_stands_in_for_the_tier() {
    let tier = tempfile::tempdir().unwrap();
    let rig = Rig::new(tier.path()).await;
    rig.pass(1).await.unwrap();
    for (level, reads_the_tier) in
        [(ReadLevel::NotInDisk, false), (ReadLevel::NotInMemory, true), (ReadLevel::Force, true)]
    {
        let disk = rig.disk.after_kill();
        Rig::open(disk.after_kill(), &tier.path().join("away"), level)
            .await
            .unwrap()
            .assert_whole()
            .await;
        disk.tamper(FileName::Segment(0), |file| file[4096..].fill(1)).unwrap();
        let rig = Rig::open(disk, tier.path(), level).await.unwrap();
        assert_eq!(verify(&rig.store, QUEUE).await.is_ok(), reads_the_tier, "{level:?}");
    }
}

#[tokio::test]
async fn a_crash_at_any_step_of_offloading_loses_nothing_and_leaves_no_stray_object() {
    for step in 0.. {
        let tier = tempfile::tempdir().unwrap();
        let rig =
            Rig::open(MemoryDisk::default(), tier.path(), ReadLevel::NotInDisk).await.unwrap();
        fill_mixed(&rig.store, 2).await;
        file_all(&rig.store).await.unwrap();
        rig.disk.halt_at(rig.disk.steps() + step);
        let work = async {
            for hours in [6, 60] {
                rig.store.expire(START + hours * HOUR, &retention()).await?;
                rig.store.tidy(&[]).await?;
                rig.store.offload(START + hours * HOUR, retention().log).await?;
            }
            Ok::<_, Error>(())
        };
        if work.await.is_ok() && !rig.disk.has_halted() {
            assert!(step > 20);
            break;
        }
        let rig = Rig::open(rig.disk.after_power_cut(step), tier.path(), ReadLevel::NotInDisk)
            .await
            .unwrap();
        assert_eq!(verify(&rig.store, LASTING).await.unwrap(), 0..2);
        verify(&rig.store, QUEUE).await.unwrap();
        rig.assert_all_goes(tier.path()).await;
    }
}

#[tokio::test]
async fn a_directory_is_private_and_keeps_nothing_of_an_upload_that_a_crash_cut_short() {
    use std::os::unix::fs::PermissionsExt;

    let tier = tempfile::tempdir().unwrap();
    let rig = Rig::new(tier.path()).await;
    rig.pass(6).await.unwrap();
    let object = objects(tier.path()).remove(0);
    let folder = object.ancestors().nth(2).unwrap();
    assert_eq!(fs::metadata(folder).unwrap().permissions().mode() & 0o77, 0);

    fs::write(format!("{}#1", object.display()), "unfinished").unwrap();
    rig.assert_all_goes(tier.path()).await;
}
