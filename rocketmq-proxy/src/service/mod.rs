//! The seam between the proxy and whatever holds the messages.
//!
//! Requests reach a [`ServiceManager`] authorized and validated. Everything that outlives a request
//! is in the handle that the client is given, so any proxy can finish what another began.

mod handles;
mod route;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use rocketmq_common::filter::Filter;
use rocketmq_common::{GroupConfig, Message, MessageQueue, RecallHandle, Receipt, Timestamp};

pub use self::handles::{HalfMessage, LeaseHandle};
pub use self::route::{BrokerQueues, Route};
use crate::proto::{LiteSubscriptionAction, OffsetOption};
use crate::{Notices, ProxyResult, Session};

/// Routes, metadata, messages, offsets and transactions: all that the proxy needs from brokers.
#[async_trait]
pub trait ServiceManager: Send + Sync + 'static {
    /// Where `topic` lives, or where its first send will create it. Creates nothing.
    async fn route(&self, topic: &str) -> ProxyResult<Arc<Route>>;

    /// The settings of a consumer group.
    async fn group(&self, group: &str) -> ProxyResult<Arc<GroupConfig>>;

    /// Stores a message in one queue of its topic's route, creating the topic if that is allowed.
    async fn send(&self, broker: &str, queue_id: u32, message: Message<'_>) -> ProxyResult<Sent>;

    /// Leases messages to a consumer, waiting for the first. Empty if none came in time.
    async fn receive(&self, request: &Receive<'_>) -> ProxyResult<Vec<Delivery>>;

    /// Ends a lease: the message is consumed.
    async fn ack(&self, lease: &Lease) -> ProxyResult<()>;

    /// Makes a lease end `invisible` from now. If `suspend`, its end does not count as a retry.
    async fn change_invisible(
        &self,
        lease: &Lease,
        invisible: Duration,
        suspend: bool,
    ) -> ProxyResult<Receipt>;

    /// Ends a lease by moving the message to the group's dead letters.
    async fn dead_letter(&self, lease: &Lease) -> ProxyResult<()>;

    /// Reads a queue from an offset, waiting for the first message.
    async fn pull(&self, request: &Pull<'_>) -> ProxyResult<Pulled>;

    /// Records how far `group` has read `queue`.
    async fn commit_offset(
        &self,
        group: &str,
        queue: &MessageQueue,
        offset: u64,
    ) -> ProxyResult<()>;

    /// How far `group` has read `queue`, if it has said.
    async fn committed_offset(&self, group: &str, queue: &MessageQueue)
    -> ProxyResult<Option<u64>>;

    /// The offset of a place in `queue`.
    async fn find_offset(&self, queue: &MessageQueue, place: Place) -> ProxyResult<u64>;

    /// Publishes or discards a half message.
    async fn end_transaction(&self, verdict: &Verdict<'_>) -> ProxyResult<()>;

    /// Withdraws a timer message that is not yet due.
    async fn recall(&self, handle: &RecallHandle) -> ProxyResult<()>;

    /// Changes which lite topics a client receives.
    async fn change_lite_subscription(&self, change: &LiteChange<'_>) -> ProxyResult<()>;

    /// A client is alive. Called at each heartbeat, and when its session gains a topic.
    /// What brokers have to tell clients goes to `notices`.
    async fn client_seen(&self, session: &Arc<Session>, notices: &Notices);

    /// A client has said goodbye, or its session has expired.
    async fn client_left(&self, session: &Session);
}

/// What became of a sent message.
#[derive(Clone, Debug, Default)]
pub struct Sent {
    /// Its place in the queue, or for a half message the broker's number for it.
    pub queue_offset: u64,
    /// Its position in the broker's log.
    pub position: u64,
    /// Present for a timer message.
    pub recall_handle: Option<String>,
}

/// A consumer's request for messages.
#[derive(Clone, Debug)]
pub struct Receive<'a> {
    /// The topic.
    pub topic: &'a str,
    /// The consumer's group.
    pub group: &'a GroupConfig,
    /// The consumer.
    pub client_id: &'a str,
    /// The one broker to ask, when the consumer has a request waiting for each. Otherwise all.
    pub broker: Option<&'a str>,
    /// Which messages it wants.
    pub filter: Filter,
    /// How many at most.
    pub max_messages: u32,
    /// How long each is hidden from the rest of the group.
    pub invisible: Duration,
    /// How long to wait if there is none.
    pub wait: Duration,
    /// Repeated by a consumer that got no answer, which lets it past its own ordered leases.
    pub attempt_id: Option<&'a str>,
    /// Whether to read the client's lite topics instead of the topic's queues.
    pub lite: bool,
}

/// A message on lease.
#[derive(Clone, Debug)]
pub struct Delivery {
    /// The message, in the layout that [`rocketmq_common::Record`] reads.
    pub record: Bytes,
    /// What ends the lease.
    pub handle: LeaseHandle,
    /// How often it was delivered before.
    pub retries: u32,
}

/// One group's hold on one message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    /// The message's topic.
    pub topic: String,
    /// The group.
    pub group: String,
    /// What the delivery came with, its receipt brought up to date.
    pub handle: LeaseHandle,
}

/// A request to read one queue.
#[derive(Clone, Debug)]
pub struct Pull<'a> {
    /// The reader's group.
    pub group: &'a str,
    /// The queue.
    pub queue: MessageQueue,
    /// Where to start.
    pub offset: u64,
    /// Which messages to return.
    pub filter: Filter,
    /// How many at most.
    pub max_messages: u32,
    /// How long to wait if there is none.
    pub wait: Duration,
}

/// What a [`Pull`] found.
#[derive(Clone, Debug, Default)]
pub struct Pulled {
    /// The messages, one record each.
    pub records: Vec<Bytes>,
    /// Where to go on.
    pub next_offset: u64,
    /// Whether the offset asked for lies outside the queue.
    pub out_of_range: bool,
}

/// A place in a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// The oldest message that is kept.
    Beginning,
    /// Where the next message will go.
    End,
    /// The first message stored at or after this time.
    Time(Timestamp),
}

/// A producer's decision on a half message.
#[derive(Clone, Debug)]
pub struct Verdict<'a> {
    /// The message's topic, which is also the producer group.
    pub topic: &'a str,
    /// Its id.
    pub message_id: &'a str,
    /// Where it is held.
    pub half: HalfMessage,
    /// Whether to publish it.
    pub commit: bool,
    /// Whether this answers a check-back.
    pub checked: bool,
}

/// A change to one client's lite subscriptions.
#[derive(Clone, Debug)]
pub struct LiteChange<'a> {
    /// The client.
    pub client_id: &'a str,
    /// Its group.
    pub group: &'a str,
    /// The parent of the lite topics.
    pub topic: &'a str,
    /// What to do with them.
    pub action: LiteSubscriptionAction,
    /// Their names.
    pub lite_topics: &'a [String],
    /// Where added ones start.
    pub start: Option<OffsetOption>,
}
