//! The push consumer: it takes its share of a group's queues, and calls a handler for each message.
//!
//! `balance` works out the share, and `tenure` reads one queue for as long as it is ours. They use
//! the requests and the division of Java's push consumer, so the two can be in one group. An offset
//! is committed only when everything before it is settled: handled, or handed back to the broker.

mod balance;
mod handler;
mod tenure;
mod window;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::FutureExt;
use futures_util::future::try_join_all;
pub use handler::Failure;
use handler::Handler;
use parking_lot::Mutex;
use rocketmq_common::filter::Filter;
use rocketmq_common::{MessageQueue, name};
use rocketmq_remoting::body::{ConsumeFrom, ConsumeType, MessageModel};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{PullBuilder, PullConsumer};
use crate::{Client, Error, Position, Received, Result};

/// The settings of a [`PushConsumer`].
#[must_use]
pub struct PushBuilder {
    pull: PullBuilder,
    rules: Rules,
    start: Position,
}

struct Rules {
    concurrency: usize,
    is_ordered: bool,
    is_broadcast: bool,
    max_retries: Option<u32>,
    retry_pause: Duration,
}

/// Calls a handler for each message in its share of the group's queues, at least once.
///
/// Dropping it begins a [`shutdown`](Self::shutdown) that nobody waits for.
#[derive(Debug)]
#[must_use = "dropping it stops the consumer"]
pub struct PushConsumer {
    id: String,
    assigned: watch::Receiver<BTreeSet<MessageQueue>>,
    stop: DropGuard,
    balancer: JoinHandle<()>,
}

/// What the tasks of one consumer share. The last to end takes it out of the group.
struct Shared {
    pull: PullConsumer,
    rules: Rules,
    handler: Handler,
    /// One for each call of the handler that may run.
    turns: Semaphore,
    /// Where to begin in a queue for which the brokers have no offset, if not at the oldest message.
    starts: Mutex<HashMap<MessageQueue, u64>>,
}

impl Client {
    /// Starts building a push consumer in `group`.
    pub fn push_consumer(&self, group: impl Into<String>) -> PushBuilder {
        let rules = Rules {
            concurrency: 20,
            is_ordered: false,
            is_broadcast: false,
            max_retries: None,
            retry_pause: Duration::from_secs(1),
        };
        PushBuilder { pull: self.pull_consumer(group), rules, start: Position::Start }
    }
}

impl PushBuilder {
    /// Subscribes to the messages of `topic` that match `filter`. Give every member of a group the
    /// same subscriptions.
    pub fn subscribe(self, topic: impl Into<String>, filter: Filter) -> Self {
        Self { pull: self.pull.subscribe(topic, filter), ..self }
    }

    /// How many calls of the handler may run at once. 20 by default.
    pub fn concurrency(mut self, calls: usize) -> Self {
        self.rules.concurrency = calls;
        self
    }

    /// Handles the messages of each queue one after another, under a lock that keeps other members
    /// out. A message that fails is retried in place, and holds up those behind it.
    pub fn ordered(mut self) -> Self {
        self.rules.is_ordered = true;
        self
    }

    /// Gives this member every message, and not a share. Its offsets are kept in memory only, a
    /// message that fails is retried in place, and one that is given up is logged and passed over.
    pub fn broadcast(mut self) -> Self {
        self.rules.is_broadcast = true;
        self
    }

    /// How often a message that fails is retried before it becomes a dead letter. By default the
    /// group's limit applies to retries through the broker, and retries in place have none.
    pub fn max_retries(mut self, retries: u32) -> Self {
        self.rules.max_retries = Some(retries);
        self
    }

    /// The pause before a retry in place. 1 s by default.
    pub fn retry_pause(mut self, pause: Duration) -> Self {
        self.rules.retry_pause = pause;
        self
    }

    /// Where to begin in a queue that the group has never read. At the oldest message by default.
    pub fn start_at(self, start: Position) -> Self {
        Self { start, ..self }
    }

    /// Joins the group, and calls `handler` from then on. The topics need not exist yet.
    ///
    /// A message for which the handler fails or panics comes again; see [`Failure`].
    pub async fn start<F>(
        self,
        handler: impl Fn(Received) -> F + Send + Sync + 'static,
    ) -> Result<PushConsumer>
    where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        let Self { mut pull, rules, start } = self;
        if pull.filters.is_empty() || !(1..=Semaphore::MAX_PERMITS).contains(&rules.concurrency) {
            let problem = "a push consumer needs a subscription and a concurrency of at least 1";
            return Err(Error::invalid(problem));
        }
        let starts = find_starts(&pull, start).await?.into();
        let model = if rules.is_broadcast {
            MessageModel::Broadcasting
        } else {
            pull.filters.insert(name::retry_topic(&pull.group), Filter::default());
            MessageModel::Clustering
        };
        let from = match start {
            Position::Start => ConsumeFrom::First,
            Position::End => ConsumeFrom::Last,
            Position::Time(_) => ConsumeFrom::Timestamp,
        };
        let pull = pull.join(ConsumeType::Push, model, from).await?;

        let (id, turns) = (pull.id().to_owned(), Semaphore::new(rules.concurrency));
        let handler: Handler = Box::new(move |message| handler(message).boxed());
        let shared = Arc::new(Shared { pull, rules, handler, turns, starts });
        let (stop, (assign, assigned)) = (CancellationToken::new(), watch::channel([].into()));
        let balancer = tokio::spawn(balance::run(shared, assign, stop.clone()));
        Ok(PushConsumer { id, assigned, stop: stop.drop_guard(), balancer })
    }
}

/// The offsets of `start` now, so that nothing sent from here on is missed. A queue that is made
/// later is read from its beginning.
async fn find_starts(pull: &PullBuilder, start: Position) -> Result<HashMap<MessageQueue, u64>> {
    let (admin, mut queues) = (&pull.client.admin(), Vec::new());
    for topic in pull.filters.keys().filter(|_| start != Position::Start) {
        match pull.client.fetch_route(topic).await {
            Err(Error::TopicNotFound(_)) => {}
            route => queues.extend(route?.readable_queues()),
        }
    }
    let offsets = try_join_all(queues.iter().map(|queue| admin.offset(queue, start))).await?;
    Ok(queues.into_iter().zip(offsets).collect())
}

impl PushConsumer {
    /// The id that the group knows this member by.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// This member's share of a topic's queues now.
    pub fn queues(&self, topic: &str) -> Vec<MessageQueue> {
        self.assigned.borrow().iter().filter(|queue| queue.topic == topic).cloned().collect()
    }

    /// Lets the running calls of the handler end, commits, unlocks its queues and leaves the group.
    pub async fn shutdown(self) {
        drop(self.stop);
        // It fails only if the runtime is ending.
        _ = self.balancer.await;
    }
}
