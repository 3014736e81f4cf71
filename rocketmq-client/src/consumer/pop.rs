//! The pop consumer: brokers lease it messages, so members need no share of the queues.
//!
//! It keeps one poll open on every broker of its topic. A poll outlives the call that started it,
//! and the next call takes what it found, so cancelling a call loses nothing.

use std::collections::VecDeque;
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use futures_util::future::join_all;
use rocketmq_common::filter::Filter;
use rocketmq_common::name;
use rocketmq_remoting::body::{ConsumeFrom, ConsumeType, ConsumerData, MessageModel};
use rocketmq_remoting::header::{NotifyUnsubscribeLite, Peek};
use rocketmq_remoting::{RequestCode, ResponseCode};
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::delivery::Source;
use super::poll::Poll;
use super::stream::SHORTEST_ROUND;
use super::{BATCH, Delivery, WAIT};
use crate::backoff::Backoff;
use crate::inbound::Subject;
use crate::membership::{LiteTopics, Membership, subscription};
use crate::{Client, Error, Received, Result, Route};

/// How often a waiting consumer looks whether its topic has been created.
const ROUTE_POLL: Duration = Duration::from_millis(250);

/// The settings of a [`PopConsumer`] or a [`LiteConsumer`](crate::LiteConsumer).
#[must_use]
pub struct PopBuilder {
    client: Client,
    group: String,
    topic: String,
    pub(super) terms: Terms,
}

pub(super) struct Terms {
    pub filter: Filter,
    pub batch: u16,
    pub invisible: Duration,
    wait: Duration,
    pub skips_backlog: bool,
    pub is_ordered: bool,
}

/// Takes messages of one topic on lease, sharing them with the other members of its group.
pub struct PopConsumer {
    pub(super) membership: Membership,
    pub(super) source: Arc<Source>,
    terms: Arc<Terms>,
    polls: JoinSet<Polled>,
    /// The brokers that have a poll in `polls`.
    polling: HashSet<String>,
    /// The ids of ordered polls whose reply was lost. Repeating one gets the same batch at once.
    lost_attempts: HashMap<String, String>,
    /// What the last poll brought and no caller has taken yet, and when it came.
    ready: VecDeque<Delivery>,
    ready_since: Instant,
    backoff: Backoff,
    /// Set when `receive` has to pause before it polls again.
    resume_at: Option<Instant>,
}

struct Polled {
    poll: Poll,
    ended: Instant,
    outcome: Result<Vec<Delivery>>,
}

impl Client {
    /// Starts building a consumer of `topic` in `group`.
    pub fn pop_consumer(&self, group: impl Into<String>, topic: impl Into<String>) -> PopBuilder {
        let terms = Terms {
            filter: Filter::default(),
            batch: BATCH,
            invisible: Duration::from_secs(60),
            wait: WAIT,
            skips_backlog: false,
            is_ordered: false,
        };
        PopBuilder { client: self.clone(), group: group.into(), topic: topic.into(), terms }
    }
}

impl PopBuilder {
    /// Takes only the messages that match. Give every member of a group the same filter.
    pub fn filter(mut self, filter: Filter) -> Self {
        self.terms.filter = filter;
        self
    }

    /// The most messages that one pop returns: from 1 to 32, the default.
    pub fn batch(mut self, messages: u16) -> Self {
        self.terms.batch = messages;
        self
    }

    /// How long a lease lasts. 60 s by default.
    pub fn invisible(mut self, invisible: Duration) -> Self {
        self.terms.invisible = invisible;
        self
    }

    /// How long a pop waits when there is nothing to take. 15 s by default.
    pub fn wait(mut self, wait: Duration) -> Self {
        self.terms.wait = wait;
        self
    }

    /// Lets a new group start at the end of each queue, not at the oldest message. Brokers still
    /// give it all of a young topic.
    pub fn skip_backlog(mut self) -> Self {
        self.terms.skips_backlog = true;
        self
    }

    /// Takes nothing more from a queue until its last batch is acknowledged.
    pub fn ordered(mut self) -> Self {
        self.terms.is_ordered = true;
        self
    }

    /// Joins the group. The topic need not exist yet.
    pub async fn start(self) -> Result<PopConsumer> {
        self.join(None).await
    }

    pub(super) async fn join(self, lite_topics: Option<LiteTopics>) -> Result<PopConsumer> {
        let Self { client, group, topic, terms } = self;
        name::check_group(&group)?;
        name::check_topic(&topic)?;
        if !(1..=BATCH).contains(&terms.batch) {
            return Err(Error::Invalid(format!("a pop takes from 1 to {BATCH} messages")));
        }
        if terms.invisible < Duration::from_millis(1) {
            return Err(Error::invalid("a lease must last at least a millisecond"));
        }
        let is_lite = lite_topics.is_some();
        let held = lite_topics.clone();
        let listening = client.0.listeners.listen(
            Subject::ConsumerGroup(group.clone()),
            move |_, notice| {
                if let (Some(held), Some(RequestCode::NotifyUnsubscribeLite)) =
                    (&held, notice.request_code())
                {
                    held.lock().remove(notice.header::<NotifyUnsubscribeLite>()?.lite_topic);
                }
                Ok(())
            },
        )?;
        let consumer = ConsumerData {
            group: group.clone(),
            consume_type: ConsumeType::Pop,
            model: if is_lite { MessageModel::LiteSelective } else { MessageModel::Clustering },
            consume_from: if terms.skips_backlog { ConsumeFrom::Last } else { ConsumeFrom::First },
            subscriptions: vec![subscription(&topic, &terms.filter)],
        };
        let membership = Membership::of_consumer(&client, consumer, lite_topics, listening);
        membership.member.join().await?;
        Ok(PopConsumer {
            membership,
            source: Arc::new(Source { client, group, topic, is_lite }),
            terms: Arc::new(terms),
            polls: JoinSet::new(),
            polling: HashSet::default(),
            lost_attempts: HashMap::default(),
            ready: VecDeque::new(),
            ready_since: Instant::now(),
            backoff: Backoff::default(),
            resume_at: None,
        })
    }
}

impl PopConsumer {
    /// Returns the next messages as soon as any broker has some, or none when the wait is over.
    ///
    /// It fails only if no broker answered, or if the topic still does not exist. It is safe to
    /// cancel: what arrives meanwhile is kept for the next call, for as long as its lease lasts.
    pub async fn pop(&mut self) -> Result<Vec<Delivery>> {
        self.fill().await?;
        Ok(take(&mut self.ready).into())
    }

    /// Waits for the next message, however long that takes. It is safe to cancel.
    ///
    /// It waits out errors that [may pass](Error::is_retryable), and returns the others.
    pub async fn receive(&mut self) -> Result<Delivery> {
        loop {
            if let Some(time) = self.resume_at {
                sleep_until(time).await;
            }
            let began = Instant::now();
            if let Err(error) = self.fill().await {
                let pause = self.backoff.after(&self.source.group, &error);
                self.resume_at = Some(Instant::now() + pause);
                if error.is_retryable() {
                    continue;
                }
                return Err(error);
            }
            self.backoff = Backoff::default();
            self.resume_at = self.ready.is_empty().then(|| began + SHORTEST_ROUND);
            if let Some(delivery) = self.ready.pop_front() {
                return Ok(delivery);
            }
        }
    }

    /// Waits until `ready` holds messages whose leases still run, or the wait is over.
    async fn fill(&mut self) -> Result<()> {
        if !self.ready.is_empty() && self.ready_since.elapsed() < self.terms.invisible {
            return Ok(());
        }
        self.ready.clear();
        let began = Instant::now();
        let wait = self.terms.wait;
        let time_left = || wait.saturating_sub(began.elapsed());
        let route = self.await_route(time_left).await?;
        for (broker, _) in route.readable() {
            self.poll(broker, time_left());
        }
        let mut quiet = Err(Error::NoQueue(self.source.topic.clone()));
        while let Some(polled) = self.polls.join_next().await {
            let Polled { poll, ended, outcome } = polled.map_err(Error::malformed)?;
            self.polling.remove(&poll.broker);
            if outcome.as_ref().is_err_and(Error::may_have_run) {
                self.lost_attempts.insert(poll.broker.clone(), poll.attempt_id);
            }
            match outcome {
                Ok(found) if !found.is_empty() && ended.elapsed() < self.terms.invisible => {
                    (self.ready, self.ready_since) = (found.into(), ended);
                    return Ok(());
                }
                _ if poll.started < began => self.poll(&poll.broker, time_left()),
                Ok(_) => quiet = Ok(()),
                Err(error) => quiet = quiet.or(Err(error)),
            }
        }
        quiet
    }

    /// Shows up to a batch of what the group would pop next on each broker, and leases nothing.
    /// The filter does not apply.
    pub async fn peek(&self) -> Result<Vec<Received>> {
        let Source { client, group, topic, .. } = &*self.source;
        let max_messages = self.terms.batch.into();
        let request = Peek { consumer_group: group, topic, queue_id: -1, max_messages };
        let mut messages = Vec::new();
        for (broker, _) in client.route(topic).await?.readable() {
            let reply = client.call_broker(broker, &request, &[], client.timeout()).await?;
            if reply.status() != ResponseCode::PULL_NOT_FOUND {
                messages.extend(Received::split(&reply.success()?.body, broker)?);
            }
        }
        Ok(messages)
    }

    async fn await_route(&self, time_left: impl Fn() -> Duration) -> Result<Arc<Route>> {
        loop {
            match self.source.client.route(&self.source.topic).await {
                Err(Error::TopicNotFound(_)) if !time_left().is_zero() => {
                    sleep(time_left().min(ROUTE_POLL)).await
                }
                outcome => return outcome,
            }
        }
    }

    /// Starts a poll of `broker`, unless one is open.
    fn poll(&mut self, broker: &str, wait: Duration) {
        if !self.polling.insert(broker.to_owned()) {
            return;
        }
        let lost = self.lost_attempts.remove(broker);
        let poll = Poll {
            member: self.membership.member.clone(),
            source: self.source.clone(),
            terms: self.terms.clone(),
            broker: broker.to_owned(),
            attempt_id: lost.unwrap_or_else(|| self.source.client.0.unique_ids.next()),
            started: Instant::now(),
            wait,
        };
        self.polls.spawn(async move {
            let outcome = poll.run().await;
            Polled { poll, ended: Instant::now(), outcome }
        });
    }
}

/// Gives back what it has leased and not handed out, and what its open polls still bring.
impl Drop for PopConsumer {
    fn drop(&mut self) {
        let (mut unclaimed, mut polls) = (Vec::from(take(&mut self.ready)), take(&mut self.polls));
        let give_back = async move {
            loop {
                join_all(unclaimed.into_iter().map(Delivery::release)).await;
                let Some(Ok(polled)) = polls.join_next().await else { return };
                unclaimed = polled.outcome.unwrap_or_default();
            }
        };
        if let Ok(runtime) = Handle::try_current() {
            runtime.spawn(give_back);
        }
    }
}
