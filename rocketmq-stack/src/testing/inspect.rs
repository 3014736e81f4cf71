//! Looking at what a [`TestBroker`] holds, without consuming it.

use std::time::Duration;

use rocketmq_broker::{Broker, Pull, QueueRef};
use rocketmq_client::{Filter, Received};
use rocketmq_common::name;
use rocketmq_runtime::BoxError;
use tokio::time::{Instant, sleep};

use super::{PATIENCE, TestBroker};

/// The group that tools read with. It needs no creating, and commits nothing here.
const READER: &str = "TOOLS_CONSUMER";

impl TestBroker {
    /// What consumers can see of a topic, oldest first, consumed or not. Timers that are not due and
    /// transactions that are not committed are not among them. A missing topic has none.
    pub async fn messages(&self, topic: &str) -> Vec<Received> {
        let messages = read(&self.broker(), topic).await;
        messages.unwrap_or_else(|error| panic!("cannot read the topic {topic}: {error}"))
    }

    /// Waits up to a minute for a topic to hold `count` [`messages`](Self::messages) or more.
    pub async fn await_messages(&self, topic: &str, count: u64) -> Vec<Received> {
        self.wait_until(|broker| match held(broker, topic) {
            held if held >= count => Ok(()),
            held => Err(format!("the topic {topic} holds {held} messages, not {count}")),
        })
        .await;
        self.messages(topic).await
    }

    /// The messages that a consumer group has given up.
    pub async fn dead_letters(&self, group: &str) -> Vec<Received> {
        self.messages(&name::dead_letter_topic(group)).await
    }

    /// Waits up to a minute for a group to have `count` dead letters or more.
    pub async fn await_dead_letters(&self, group: &str, count: u64) -> Vec<Received> {
        self.await_messages(&name::dead_letter_topic(group), count).await
    }

    /// How many of a topic's messages a group has yet to acknowledge or commit. One that a push
    /// consumer has handed back for a retry no longer counts.
    pub fn lag(&self, group: &str, topic: &str) -> u64 {
        lag(&self.broker(), group, topic)
    }

    /// Waits up to a minute for that [`lag`](Self::lag) to be zero.
    pub async fn await_consumed(&self, group: &str, topic: &str) {
        self.wait_until(|broker| match lag(broker, group, topic) {
            0 => Ok(()),
            lag => Err(format!("the group {group} has {lag} messages of {topic} left")),
        })
        .await;
    }

    async fn wait_until(&self, holds: impl Fn(&Broker) -> Result<(), String>) {
        let deadline = Instant::now() + PATIENCE;
        let look = || holds(&self.running().ok_or("the test broker is down")?);
        while let Err(state) = look() {
            assert!(Instant::now() < deadline, "after {PATIENCE:?}, {state}");
            sleep(Duration::from_millis(1)).await;
        }
    }
}

fn queues<'a>(broker: &Broker, topic: &'a str) -> impl Iterator<Item = QueueRef<'a>> + use<'a> {
    let count = broker.topic(topic).map_or(0, |config| config.read_queues);
    (0..count).map(move |queue_id| QueueRef { topic, queue_id })
}

fn held(broker: &Broker, topic: &str) -> u64 {
    let offsets = queues(broker, topic).filter_map(|queue| broker.offsets(queue).ok());
    offsets.map(|offsets| offsets.end - offsets.start).sum()
}

fn lag(broker: &Broker, group: &str, topic: &str) -> u64 {
    match broker.consumption(Some(group), Some(topic)).first() {
        Some(consumption) => consumption.queues.iter().map(|queue| queue.lag).sum(),
        None => held(broker, topic),
    }
}

async fn read(broker: &Broker, topic: &str) -> Result<Vec<Received>, BoxError> {
    let (mut records, filter) = (Vec::new(), &Filter::default());
    for queue in queues(broker, topic) {
        let mut unread = broker.offsets(queue)?;
        while !unread.is_empty() {
            let (max_messages, max_bytes, wait) = (usize::MAX, usize::MAX, Duration::ZERO);
            let offset = unread.start;
            let pull = Pull { group: READER, queue, offset, max_messages, max_bytes, filter, wait };
            let pulled = broker.pull(&pull).await?;
            records.extend(pulled.records);
            unread.start = pulled.next_offset;
        }
    }
    let name = broker.settings().broker_name.clone();
    let mut messages = Received::split(&records.into(), &name)?;
    messages.sort_by_cached_key(|message| message.record().stamp().position);
    Ok(messages)
}
