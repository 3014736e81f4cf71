//! Opening a store and reading all of it, when one of its files is not what was written.

use std::fs;
use std::hint::black_box;
use std::ops::ControlFlow;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use rocketmq_broker::{Broker, Settings, StoreSurvey};
use rocketmq_common::{Clock, Timestamp};
use rocketmq_store::{
    Error, FileName, Flush, Form, Key, Label, MemoryDisk, Options, QueueId, Retention, State,
    Store, Survey,
};

use crate::block_on;
use crate::image::{Image, Kind};

const SEGMENT: Kind = |name| matches!(name, FileName::Segment(_));
const INDEX: Kind = |name| matches!(name, FileName::Index(_));
const CHECKPOINT: Kind = |name| matches!(name, FileName::Checkpoint);

const BRIEF: QueueId = QueueId(7);
const LASTING: QueueId = QueueId(8);
const HOUR: Duration = Duration::from_hours(1);

/// The least of states, so that the time goes to the store.
#[derive(Debug, Default)]
pub struct Count(u64);

impl State for Count {
    type Change = u64;

    fn apply(&mut self, count: u64) {
        self.0 = count;
    }

    fn restate(&self, emit: &mut dyn FnMut(u64)) {
        emit(self.0);
    }
}

pub fn options() -> Options {
    Options { flush: Flush::Async { interval: HOUR }, ..Options::default() }
}

pub fn clock() -> Clock {
    Clock::manual(Timestamp(1_000_000))
}

pub async fn open(disk: &MemoryDisk) -> Result<Store<Count>, Error> {
    Store::open(Arc::new(disk.clone()), options(), clock()).await
}

/// A store with a segment of each form, and an index of several pages.
pub static SOUND: LazyLock<MemoryDisk> = LazyLock::new(|| {
    fastrand::seed(1);
    let disk = MemoryDisk::default();
    block_on(fill(&disk)).unwrap();
    let survey = Survey::<Count>::of(Arc::new(disk.clone())).unwrap();
    let forms = Vec::from_iter(survey.segments.iter().map(|segment| segment.form));
    assert_eq!(forms[..3], [Form::Empty, Form::Thinned, Form::Whole]);
    disk
});

static IMAGE: LazyLock<Image> = LazyLock::new(|| Image::of(&SOUND));

async fn fill(disk: &MemoryDisk) -> Result<(), Error> {
    let store = open(disk).await?;
    append(&store, BRIEF, 9, &[]);
    file(&store).await;
    for queue in [LASTING, BRIEF, LASTING] {
        append(&store, queue, if queue == BRIEF { 64 << 10 } else { 9 }, &[key_label()]);
    }
    file(&store).await;

    let exceptions = vec![(LASTING..QueueId(9), 1000 * HOUR)];
    store
        .expire(clock().now() + 9 * HOUR, &Retention { exceptions, ..Retention::of(HOUR) })
        .await?;
    append(&store, BRIEF, 9, &[key_label(); 130]);
    file(&store).await;
    store.tidy(&[]).await?;

    append(&store, LASTING, 9, &[Label::timer(5, 0)]);
    append(&store, BRIEF, 9, &[Label::timer(6, 0)]);
    let mark = store.lock().log.mark();
    store.progress().wait(mark).await?;
    let timers = store.reader().timers(5, u64::MAX, 1).await?;
    store.lock().take_timers(&timers);
    store.lock().log.start_queue_at(QueueId(1), 3);
    store.lock().log.drop_queue(QueueId(1));
    store.close().await
}

fn key() -> Key {
    Key::new(0, b"key")
}

fn key_label() -> Label {
    Label::key(key())
}

fn append(store: &Store<Count>, queue: QueueId, size: usize, more: &[Label]) {
    let mut locked = store.lock();
    let labels = [&[Label::queue(queue, locked.log.next_offset(queue), 0)], more].concat();
    locked.log.append(&labels, |_, out| out.resize(out.len() + size, b'x'));
    locked.change(locked.state.0.wrapping_add(1));
}

async fn file(store: &Store<Count>) {
    store.lock().log.request_seal();
    while !store.lock().log.is_all_filed() {
        tokio::task::yield_now().await;
    }
}

/// Reads in every way. Each may fail, but must end.
pub async fn read_all(store: &Store<Count>) {
    let reader = store.reader();
    for queue in [BRIEF, LASTING] {
        let first = store.lock().log.offsets(queue).start;
        store.lock().log.bytes_since_first(queue);
        let rows = reader.queue(queue, first, usize::MAX).await.unwrap_or_default();
        for row in rows.iter().take(4) {
            drop(reader.queued_at(row.at.position).await);
        }
        drop(reader.records(rows.iter().map(|row| row.at).collect()).await);
    }
    let ever = Timestamp(0)..Timestamp::NEVER;
    drop(reader.find(key(), 0, ever, |_| ControlFlow::<()>::Continue(())).await);
    for timer in reader.timers(u64::MAX, u64::MAX, 9).await.unwrap_or_default() {
        drop(reader.record(timer.row.at).await);
    }
    let log = &store.lock().log;
    black_box((log.size(), log.pending_timers()));
}

fn recover(disk: &MemoryDisk) {
    Survey::<Count>::verify(Arc::new(disk.clone()), |_, _| ()).unwrap();
    block_on(async {
        if let Ok(store) = open(disk).await {
            read_all(&store).await;
        }
    });
}

pub fn segments(input: &[u8]) {
    recover(&IMAGE.disk_with(SEGMENT, input));
}

pub fn segment_seeds() -> Vec<Vec<u8>> {
    IMAGE.seeds(SEGMENT)
}

pub fn indexes(input: &[u8]) {
    recover(&IMAGE.disk_with(INDEX, input));
}

pub fn index_seeds() -> Vec<Vec<u8>> {
    IMAGE.seeds(INDEX)
}

pub fn checkpoints(input: &[u8]) {
    recover(&IMAGE.disk_with(CHECKPOINT, input));
}

pub fn checkpoint_seeds() -> Vec<Vec<u8>> {
    IMAGE.seeds(CHECKPOINT)
}

/// The store that the broker's tests keep: it has something of each kind of state.
static BROKERS: LazyLock<Image> = LazyLock::new(|| {
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/../rocketmq-broker/tests/fixtures/format-1");
    let read = |folder, name: FileName| {
        Some((name, fs::read(format!("{root}/local/{folder}/{name}")).ok()?))
    };
    let files = (0..4).map(|number| number << 19).flat_map(|base| {
        [read("commitlog", FileName::Segment(base)), read("derived", FileName::Index(base))]
    });
    Image(files.chain([read("derived", FileName::Checkpoint)]).flatten().collect())
});

const WITH_CHANGES: Kind = |name| !INDEX(name);

/// The same for a broker's state, which its changes and its checkpoint add up to.
pub fn ledger(input: &[u8]) {
    let disk = Arc::new(BROKERS.disk_with(WITH_CHANGES, input));
    drop(StoreSurvey::of(disk.clone()));
    block_on(async {
        let settings = Settings { store: options(), ..Settings::default() };
        if let Ok(broker) = Broker::open(settings, disk, clock()).await {
            drop((broker.status(), broker.close().await));
        }
    });
}

pub fn ledger_seeds() -> Vec<Vec<u8>> {
    BROKERS.seeds(WITH_CHANGES)
}
