//! A broker under test, and short words for what tests do to it.

use std::future::poll_fn;
use std::ops::Deref;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rocketmq_broker::clients::{Client, Language, Link, Notice};
use rocketmq_broker::{
    Broker, Claim, Error, MemoryDisk, Pop, Popped, Pull, QueueRef, SendOptions, Sent, Settings,
};
use rocketmq_common::filter::Filter;
use rocketmq_common::{
    Clock, GroupConfig, Message, MessageType, PropertiesBuf, Receipt, Record, Records, Stamp,
    Timestamp, TopicConfig, property,
};
use tokio::task::JoinHandle;

pub const START: Timestamp = Timestamp(1_800_000_000_000);
pub const MILLI: Duration = Duration::from_millis(1);
pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_mins(1);
pub const DAY: Duration = Duration::from_hours(24);

/// Every rig has this topic, with one queue that takes every kind of message.
pub const TOPIC: &str = "orders";
pub const QUEUE: QueueRef = QueueRef { topic: TOPIC, queue_id: 0 };
pub const GROUP: &str = "billing";
pub const DEAD_LETTERS: &str = "%DLQ%billing";
pub const NOTHING: [&str; 0] = [];

pub type Pairs<'a> = &'a [(&'a str, &'a str)];

/// Asserts that a result is an error of this pattern, whose text holds these words.
macro_rules! assert_refused {
    ($result:expr, $pattern:pat, $words:expr) => {
        match $result {
            Err(error @ $pattern) => assert!(error.to_string().contains($words), "{error}"),
            other => panic!("expected {}, got {other:?}", stringify!($pattern)),
        }
    };
}
pub(crate) use assert_refused;

pub struct Rig {
    pub broker: Broker,
    pub disk: MemoryDisk,
}

impl Deref for Rig {
    type Target = Broker;

    fn deref(&self) -> &Broker {
        &self.broker
    }
}

impl Rig {
    pub async fn new() -> Self {
        Self::with(|_| ()).await
    }

    pub async fn with(adjust: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = Settings::default();
        adjust(&mut settings);
        let rig = Self::open(settings, MemoryDisk::default(), START).await;
        rig.make_topic(TOPIC, 1).await;
        rig
    }

    async fn open(settings: Settings, disk: MemoryDisk, now: Timestamp) -> Self {
        let opening = Broker::open(settings, Arc::new(disk.clone()), Clock::manual(now));
        Self { broker: opening.await.unwrap(), disk }
    }

    /// Cuts the power without letting the writer run first, and starts again a moment later.
    pub async fn cut_power(&mut self) {
        self.cut_power_until(self.now() + SECOND).await;
    }

    pub async fn cut_power_until(&mut self, time: Timestamp) {
        let settings = self.settings().clone();
        *self = Self::open(settings, self.disk.after_power_cut(1), time).await;
    }

    pub fn now(&self) -> Timestamp {
        self.clock().now()
    }

    /// Moves the clock, and waits until all that has fallen due is done and stored.
    pub async fn pass(&self, time: Duration) {
        self.clock().advance(time);
        self.catch_up().await.unwrap();
    }

    /// Lets retention remove everything that has been written so far.
    pub async fn outlive_retention(&self) {
        let (written, retention) = (self.progress().stored(), self.settings().retention);
        self.pass(retention / 2).await;
        self.pass(retention).await;
        settle().await;
        self.pass(retention).await;
        assert!(self.status().positions.start >= written);
    }

    pub async fn make_topic(&self, name: &str, queues: u32) {
        let config = TopicConfig::new(name, queues).of_type(MessageType::Mixed);
        self.put_topic(config).unwrap().stored().await.unwrap();
    }

    pub async fn edit_topic(&self, edit: impl FnOnce(&mut TopicConfig)) {
        let mut config = TopicConfig::clone(&self.topic(TOPIC).unwrap());
        edit(&mut config);
        self.put_topic(config).unwrap().stored().await.unwrap();
    }

    pub async fn edit_group(&self, edit: impl FnOnce(&mut GroupConfig)) {
        let mut config = GroupConfig::new(GROUP);
        edit(&mut config);
        self.put_group(config).unwrap().stored().await.unwrap();
    }

    pub async fn set_group_attributes(&self, pairs: Pairs<'_>) {
        let pairs = pairs.iter().map(|&(name, value)| (name.into(), value.into()));
        self.edit_group(|group| group.attributes.extend(pairs)).await;
    }

    pub async fn try_put(
        &self,
        topic: &str,
        body: &str,
        pairs: Pairs<'_>,
    ) -> Result<Sent<'static>, Error> {
        put(self, topic, body, pairs, None).await
    }

    /// Sends one message to [`TOPIC`].
    pub async fn put(&self, body: &str, pairs: Pairs<'_>) -> Sent<'static> {
        self.try_put(TOPIC, body, pairs).await.unwrap()
    }

    pub async fn put_all(&self, bodies: &[&str]) {
        self.put_each(bodies, "").await;
    }

    /// Sends messages whose property `name` is the first letter of their body.
    pub async fn put_each(&self, bodies: &[&str], name: &str) {
        for body in bodies {
            self.put(body, &[(name, &body[..1])]).await;
        }
    }

    pub async fn take(&self, pop: Pop<'_>) -> Vec<Taken> {
        taken(&pop, &self.pop(&pop).await.unwrap())
    }

    pub async fn take_one(&self, pop: Pop<'_>) -> Taken {
        self.take(Pop { max_messages: 1, ..pop }).await.pop().expect("there is a message")
    }

    pub async fn finish(&self, taken: &Taken) {
        self.ack(&taken.claim()).unwrap().stored().await.unwrap();
    }

    /// Pops and acknowledges until nothing comes, and returns the bodies.
    pub async fn drain(&self, pop: Pop<'_>) -> Vec<String> {
        let mut all = Vec::new();
        while let batch @ [_, ..] = &self.take(pop).await[..] {
            for taken in batch {
                self.finish(taken).await;
                all.push(taken.body.clone());
            }
        }
        all
    }

    /// All that queue 0 of `topic` holds, if there is such a topic.
    pub async fn read(&self, topic: &str) -> Vec<Stored> {
        read(self, QueueRef { topic, queue_id: 0 }, 0).await.unwrap()
    }

    /// A waiting pop in a task of its own.
    pub async fn park(&self, pop: Pop<'static>) -> Parked<Vec<Taken>> {
        let (broker, pop) = (self.broker.clone(), Pop { wait: MINUTE, ..pop });
        Parked::new(async move { taken(&pop, &broker.pop(&pop).await.unwrap()) }).await
    }
}

pub async fn put(
    broker: &Broker,
    topic: &str,
    body: &str,
    pairs: Pairs<'_>,
    queue_id: Option<u32>,
) -> Result<Sent<'static>, Error> {
    let properties = properties(pairs);
    let message = Message { properties: properties.view(), ..Message::new(topic, body.as_bytes()) };
    let options = SendOptions { queue_id, ..SendOptions::default() };
    let sent = broker.send(&message, &options)?.stored().await?;
    Ok(Sent { unique_id: sent.unique_id.into_owned().into(), ..sent })
}

/// The messages of a queue from `offset` on, as far as retention has left them.
pub async fn read(broker: &Broker, queue: QueueRef<'_>, offset: u64) -> Result<Vec<Stored>, Error> {
    let (mut all, offsets) = (Vec::new(), broker.offsets(queue).unwrap_or(0..0));
    let mut offset = offset.max(offsets.start);
    while offset < offsets.end {
        let pulled = broker.pull(&Pull { group: "reader", queue, ..pull(offset) }).await?;
        assert!(pulled.next_offset > offset, "{queue:?} cannot be read at {offset}");
        all.extend(stored(&pulled.records));
        offset = pulled.next_offset;
    }
    Ok(all)
}

pub fn properties(pairs: Pairs) -> PropertiesBuf {
    let mut properties = PropertiesBuf::default();
    pairs.iter().for_each(|(name, value)| _ = properties.push_str(name, value));
    properties
}

/// A pop of [`GROUP`] on [`TOPIC`], for 30 seconds.
pub fn pop() -> Pop<'static> {
    Pop::new(GROUP, TOPIC)
}

/// A pull of [`GROUP`] on [`QUEUE`].
pub fn pull(offset: u64) -> Pull<'static> {
    let (max_bytes, filter, wait) = (usize::MAX, pop().filter, Duration::ZERO);
    Pull { group: GROUP, queue: QUEUE, offset, max_messages: 32, max_bytes, filter, wait }
}

pub fn tags(expression: &str) -> &'static Filter {
    Box::leak(Filter::tags(expression).unwrap().into())
}

pub fn sql(expression: &str) -> &'static Filter {
    Box::leak(Filter::sql(expression).unwrap().into())
}

/// A record that owns its parts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    pub topic: String,
    pub body: String,
    pub stamp: Stamp,
    pub reconsume_times: u32,
    properties: PropertiesBuf,
}

impl Stored {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.properties.view().get(name)
    }
}

impl From<Record<'_>> for Stored {
    fn from(record: Record) -> Self {
        Self {
            topic: record.topic().into(),
            body: String::from_utf8(record.body().into()).unwrap(),
            stamp: *record.stamp(),
            reconsume_times: record.message().reconsume_times,
            properties: record.properties().into(),
        }
    }
}

impl AsRef<str> for Stored {
    fn as_ref(&self) -> &str {
        &self.body
    }
}

pub fn stored(records: &[u8]) -> Vec<Stored> {
    Records(records).map(|record| record.unwrap().into()).collect()
}

/// A popped message.
#[derive(Clone, Debug)]
pub struct Taken {
    pub group: String,
    pub lite_topic: Option<String>,
    pub receipt: Receipt,
    message: Stored,
}

impl Taken {
    pub fn claim(&self) -> Claim<'_> {
        let lite_topic = self.lite_topic.as_deref();
        Claim { group: &self.group, topic: &self.topic, lite_topic, receipt: &self.receipt }
    }

    pub fn with_receipt(&self, receipt: Receipt) -> Self {
        Self { receipt, ..self.clone() }
    }
}

impl Deref for Taken {
    type Target = Stored;

    fn deref(&self) -> &Stored {
        &self.message
    }
}

impl AsRef<str> for Taken {
    fn as_ref(&self) -> &str {
        &self.body
    }
}

pub fn taken(pop: &Pop, popped: &Popped) -> Vec<Taken> {
    let is_lite = matches!(pop.from, rocketmq_broker::PopFrom::LiteTopicsOf(_));
    let own = |(record, receipt): (Record, _)| Taken {
        group: pop.group.into(),
        lite_topic: record
            .properties()
            .get(property::LITE_TOPIC)
            .filter(|_| is_lite)
            .map(Into::into),
        receipt,
        message: record.into(),
    };
    popped.messages("broker-a").map(own).collect()
}

pub fn bodies(messages: &[impl AsRef<str>]) -> Vec<String> {
    messages.iter().map(|message| message.as_ref().to_owned()).collect()
}

/// On a runtime whose time is paused, returns once no task has anything left to do.
pub async fn settle() {
    tokio::time::sleep(MILLI).await;
}

/// A long poll in a task of its own, which panics if it spins.
pub struct Parked<T>(pub JoinHandle<T>);

impl<T: Send + 'static> Parked<T> {
    pub async fn new(poll: impl Future<Output = T> + Send + 'static) -> Self {
        let parked = Self(tokio::spawn(async {
            let (mut poll, mut turns) = (pin!(poll), 0..50);
            poll_fn(|context| {
                turns.next().expect("the poll does not spin");
                poll.as_mut().poll(context)
            })
            .await
        }));
        assert!(parked.still_waits().await, "the poll did not wait");
        parked
    }

    pub async fn still_waits(&self) -> bool {
        settle().await;
        !self.0.is_finished()
    }

    pub async fn woken(self) -> T {
        assert!(!self.still_waits().await, "the poll was not woken");
        self.0.await.unwrap()
    }
}

/// A client's link, which notes what the broker tells it.
#[derive(Default)]
pub struct Inbox {
    pub checks: Mutex<Vec<Stored>>,
    pub revoked: Mutex<Vec<String>>,
}

impl Inbox {
    pub fn of(id: &str) -> (Client, Arc<Self>) {
        let (link, address) = (Arc::<Self>::default(), ([127, 0, 0, 1], 1).into());
        let language = Language::default();
        (Client { id: id.into(), address, language, version: 0, link: link.clone() }, link)
    }
}

impl Link for Inbox {
    fn notify(&self, notice: Notice<'_>) -> bool {
        match notice {
            Notice::CheckTransaction { half, .. } => self.checks.lock().push((*half).into()),
            Notice::RevokeLite { lite_topic, .. } => self.revoked.lock().push(lite_topic.into()),
            _ => {}
        }
        true
    }
}
