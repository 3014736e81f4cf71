//! The store through its public API.

mod crashes;
mod damage;
mod directory;
mod reading;

use std::sync::Arc;

use rocketmq_common::{Clock, Timestamp};
use rocketmq_store::{Disk, Error, Key, Label, Location, Options, QueueId, State, Store};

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
const QUEUE: QueueId = QueueId(7);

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
