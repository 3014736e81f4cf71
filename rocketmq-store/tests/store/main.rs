//! The store through its public API.

mod crashes;
mod damage;
mod directory;
mod forgeries;
mod full_disk;
mod reading;
mod replicas;
mod retention;
mod shortcuts;
mod survey;
#[cfg(feature = "tier")]
mod tier;

use std::sync::Arc;
use std::time::Duration;

use rocketmq_common::{Clock, Timestamp};
use rocketmq_store::{
    Backend, Disk, Error, Key, Label, LocalDisk, Location, Options, QueueId, Retention, State,
    Store,
};
use tempfile::TempDir;

/// Counts the records that have been appended, so that a test can see the two kinds of entry agree.
#[derive(Debug, Default)]
struct Count(u64);

impl State for Count {
    type Change = u64;

    fn apply(&mut self, count: u64) {
        self.0 = count;
    }

    fn restate(&self, emit: &mut dyn FnMut(u64)) {
        emit(self.0);
    }
}

const START: Timestamp = Timestamp(1_000_000);
const HOUR: Duration = Duration::from_hours(1);
const QUEUE: QueueId = QueueId(7);
/// A queue that [`mixed_retention`] keeps for long.
const LASTING: QueueId = QueueId(8);

/// Five hours, and a thousand for [`LASTING`].
fn mixed_retention() -> Retention {
    Retention { exceptions: vec![(LASTING..QueueId(9), 1000 * HOUR)], ..Retention::of(5 * HOUR) }
}

/// A store in a real directory, under a clock that the test moves.
struct Home {
    root: TempDir,
    options: Options,
    clock: Clock,
}

impl Home {
    /// One for each backend of this build.
    fn each(options: Options) -> impl Iterator<Item = Self> {
        let backends = [
            Backend::Files,
            #[cfg(feature = "rocksdb")]
            Backend::RocksDb,
        ];
        backends.into_iter().map(move |backend| Self {
            root: tempfile::tempdir().unwrap(),
            options: Options { backend, ..options.clone() },
            clock: Clock::manual(START),
        })
    }

    fn disk(&self) -> Arc<LocalDisk> {
        LocalDisk::open(&self.root).unwrap().into()
    }

    async fn open(&self) -> Store<Count> {
        Store::open(self.disk(), self.options.clone(), self.clock.clone()).await.unwrap()
    }

    /// The bytes in the log's directory.
    fn size(&self) -> u64 {
        let files = std::fs::read_dir(self.root.path().join("commitlog")).unwrap();
        files.map(|file| file.unwrap().metadata().unwrap().len()).sum()
    }
}

/// Seals the open segment, and waits until retention can see it.
async fn file_all(store: &Store<Count>) -> Result<(), Error> {
    store.lock().log.request_seal();
    while !store.lock().log.is_all_filed() {
        store.lock().log.check_open()?;
        tokio::task::yield_now().await;
    }
    Ok(())
}

/// Moves the clock, and applies `retention` to all that has been written.
async fn age(store: &Store<Count>, clock: &Clock, time: Duration, retention: &Retention) {
    file_all(store).await.unwrap();
    clock.advance(time);
    store.expire(clock.now(), retention).await.unwrap();
    store.tidy(&[]).await.unwrap();
    stored(store).await.unwrap();
}

/// Appends `rounds` records to [`LASTING`], each in a frame with nine of [`QUEUE`].
async fn fill_mixed(store: &Store<Count>, rounds: usize) -> Vec<Location> {
    let mut lasting = Vec::new();
    for _ in 0..rounds {
        lasting.push(append(store, LASTING).unwrap());
        (0..9).for_each(|_| _ = append(store, QUEUE).unwrap());
        stored(store).await.unwrap();
    }
    lasting
}

fn small_segments() -> Options {
    Options { segment_bytes: 16 << 10, cache_bytes: 0, ..Options::default() }
}

async fn open(disk: &(impl Disk + Clone), options: Options) -> Result<Store<Count>, Error> {
    Store::open(Arc::new(disk.clone()), options, Clock::manual(START)).await
}

/// The record at each offset. Sizes vary, and some have whole sectors of zeros, as a lost one has.
fn body(queue: QueueId, offset: u64) -> Vec<u8> {
    let mut body = format!("{}@{offset}", queue.0).into_bytes();
    body.resize([20, 700, 1500, 90, 5000][offset as usize % 5], offset as u8 % 3);
    body
}

fn key(offset: u64) -> Key {
    Key::new(0, &offset.to_le_bytes())
}

/// Appends the queue's next record, and does not wait for it.
fn append(store: &Store<Count>, queue: QueueId) -> Result<Location, Error> {
    let mut locked = store.lock_for_writing()?;
    let offset = locked.log.next_offset(queue);
    let labels = [Label::queue(queue, offset, 0), Label::key(key(offset))];
    let at = locked.log.append(&labels, |_, out| out.extend(body(queue, offset)));
    locked.change(locked.state.0 + 1);
    Ok(at)
}

async fn stored(store: &Store<Count>) -> Result<(), Error> {
    let mark = store.lock().log.mark();
    store.progress().wait(mark).await.map(drop)
}

/// Appends `count` records, each in a frame of its own.
async fn fill(store: &Store<Count>, count: usize) -> Vec<Location> {
    let mut locations = Vec::new();
    for _ in 0..count {
        locations.push(append(store, QUEUE).unwrap());
        stored(store).await.unwrap();
    }
    locations
}

/// Reads all of a queue, checks each record, and returns the offsets.
async fn verify(store: &Store<Count>, queue: QueueId) -> Result<std::ops::Range<u64>, Error> {
    let offsets = store.lock().log.offsets(queue);
    let rows = store.reader().queue(queue, offsets.start, usize::MAX).await?;
    let records = store.reader().records(rows.iter().map(|row| row.at).collect()).await?;
    let expected: Vec<_> = offsets.clone().map(|offset| body(queue, offset)).collect();
    assert!(records.iter().eq(&expected), "the queue does not hold offsets {offsets:?}");
    Ok(offsets)
}
