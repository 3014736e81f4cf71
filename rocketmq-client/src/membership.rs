//! Being a member of a producer or consumer group.
//!
//! A broker knows a member by its heartbeats on one connection, and forgets it when that closes. So
//! a member greets each broker of its topics before it first needs it, again on every new
//! connection, and every [`HEARTBEAT_INTERVAL`].

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use rocketmq_common::filter::Filter;
use rocketmq_remoting::body::{
    self, ConsumerData, Heartbeat, LiteAction, LiteChange, LiteSubscriptionCtl, OffsetOption,
    ProducerData, SubVersion, Subscription,
};
use rocketmq_remoting::header::UnregisterClient;
use rocketmq_remoting::{Connection, RequestCode};
use tokio::sync::Notify;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use crate::inbound::Listening;
use crate::{Client, Error, Result, now};

/// Brokers drop a member after 120 s of silence.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(30);

/// The pause before greeting again after a failure or a lost connection.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// The lite topics that a member subscribes to.
pub(crate) type LiteTopics = Arc<Mutex<BTreeSet<String>>>;

/// Keeps a [`Member`] in its group until it is dropped.
pub(crate) struct Membership {
    pub member: Arc<Member>,
    _heartbeats: AbortOnDropHandle<()>,
    _listening: Option<Listening>,
}

pub(crate) struct Member {
    pub client: Client,
    pub group: String,
    /// Unique to this member, because brokers keep some state by id alone.
    pub id: String,
    consumer: Option<ConsumerData>,
    topics: Mutex<BTreeSet<String>>,
    lite_topics: Option<LiteTopics>,
    /// Held while lite subscriptions are sent, so that an old list never undoes a newer change.
    pub lite_turn: tokio::sync::Mutex<()>,
    /// The connection on which each broker was last greeted.
    greeted: Mutex<HashMap<String, Connection>>,
    /// Those of them that may have forgotten it.
    doubted: Mutex<BTreeSet<String>>,
    newly_greeted: Notify,
}

impl Membership {
    pub fn of_producer(client: &Client, group: &str, listening: Option<Listening>) -> Self {
        Self::start(Member::new(client, group), listening)
    }

    pub fn of_consumer(
        client: &Client,
        consumer: ConsumerData,
        lite_topics: Option<LiteTopics>,
        listening: Listening,
    ) -> Self {
        let member = Member::new(client, &consumer.group);
        member.topics.lock().extend(consumer.subscriptions.iter().map(|each| each.topic.clone()));
        Self::start(Member { consumer: Some(consumer), lite_topics, ..member }, Some(listening))
    }

    fn start(member: Member, listening: Option<Listening>) -> Self {
        let member = Arc::new(member);
        let heartbeats = AbortOnDropHandle::new(tokio::spawn(member.clone().keep_alive()));
        Self { member, _heartbeats: heartbeats, _listening: listening }
    }
}

/// Leaves the group, so that the others rebalance at once.
impl Drop for Membership {
    fn drop(&mut self) {
        let Member { id, group, consumer, greeted, lite_topics, .. } = &*self.member;
        let request = UnregisterClient {
            client_id: id,
            producer_group: consumer.is_none().then_some(group),
            consumer_group: consumer.is_some().then_some(group),
        };
        // If these cannot be sent, the connection has closed, and that says the same.
        for connection in greeted.lock().values() {
            if lite_topics.is_some() {
                let clear = self.member.lite_change(LiteAction::Clear, Vec::new(), None);
                let _ = connection.one_way(&RequestCode::LiteSubscriptionCtl, &clear);
            }
            let _ = connection.one_way(&request, &[]);
        }
    }
}

impl Member {
    fn new(client: &Client, group: &str) -> Self {
        Self {
            client: client.clone(),
            group: group.to_owned(),
            id: format!("{}#{:08x}", client.id(), fastrand::u32(..)),
            consumer: None,
            topics: Mutex::default(),
            lite_topics: None,
            lite_turn: Default::default(),
            greeted: Mutex::default(),
            doubted: Mutex::default(),
            newly_greeted: Notify::new(),
        }
    }

    /// Keeps in touch with the brokers of `topic` too.
    pub fn follow(&self, topic: &str) {
        let mut topics = self.topics.lock();
        if !topics.contains(topic) {
            topics.insert(topic.to_owned());
        }
    }

    /// Greets the brokers of every topic, and fails only if none of them could be greeted.
    /// A topic that does not exist yet is no failure.
    pub async fn join(&self) -> Result<()> {
        let outcomes = self.greet_all().await;
        if outcomes.iter().any(Result::is_ok) {
            return Ok(());
        }
        outcomes.into_iter().filter(|each| !matches!(each, Err(Error::TopicNotFound(_)))).collect()
    }

    /// Makes sure that `broker` knows this member.
    pub async fn be_known_to(&self, broker: &str) -> Result<()> {
        let is_known = self.greeted.lock().get(broker).is_some_and(|each| !each.is_closed());
        let is_doubted = self.doubted.lock().remove(broker);
        if is_known && !is_doubted { Ok(()) } else { self.greet(broker).await }
    }

    /// Has the next request to `broker` greet it again.
    pub fn doubt(&self, broker: &str) {
        self.doubted.lock().insert(broker.to_owned());
    }

    /// The body of a request that changes this member's lite subscriptions.
    pub fn lite_change(
        &self,
        action: LiteAction,
        lite_topics: Vec<String>,
        start: Option<OffsetOption>,
    ) -> Vec<u8> {
        let change = LiteChange {
            action,
            client_id: self.id.clone(),
            group: self.group.clone(),
            topic: self.topics.lock().first().cloned().unwrap_or_default(),
            lite_topics,
            start,
            version: now().0 as i64,
        };
        body::encode(&LiteSubscriptionCtl { changes: vec![change] })
    }

    async fn keep_alive(self: Arc<Self>) {
        let mut pause = RETRY_PAUSE;
        loop {
            tokio::select! {
                () = sleep(pause) => {}
                () = self.connection_lost() => sleep(RETRY_PAUSE).await,
            }
            pause = HEARTBEAT_INTERVAL;
            for error in self.greet_all().await.into_iter().filter_map(Result::err) {
                tracing::debug!(group = self.group, %error, "a heartbeat failed");
                pause = RETRY_PAUSE;
            }
            self.greeted.lock().retain(|_, connection| !connection.is_closed());
        }
    }

    async fn connection_lost(&self) {
        loop {
            let connections: Vec<Connection> = self.greeted.lock().values().cloned().collect();
            let mut closings: FuturesUnordered<_> =
                connections.iter().map(Connection::closed).collect();
            tokio::select! {
                Some(()) = closings.next() => return,
                () = self.newly_greeted.notified() => {}
            }
        }
    }

    async fn greet_all(&self) -> Vec<Result<()>> {
        let topics = self.topics.lock().clone();
        let (mut outcomes, mut brokers) = (Vec::new(), BTreeSet::new());
        for topic in &topics {
            match self.client.route(topic).await {
                Ok(route) => brokers.extend(route.brokers().map(str::to_owned)),
                Err(error) => outcomes.push(Err(error)),
            }
        }
        outcomes.extend(join_all(brokers.iter().map(|broker| self.greet(broker))).await);
        outcomes
    }

    async fn greet(&self, broker: &str) -> Result<()> {
        let client = &self.client;
        let producer = self.consumer.is_none().then(|| ProducerData { group: self.group.clone() });
        let heartbeat = body::encode(&Heartbeat {
            client_id: self.id.clone(),
            producers: Vec::from_iter(producer),
            consumers: Vec::from_iter(self.consumer.clone()),
        });
        // Taken first: if it is replaced meanwhile, it shows as closed and the greeting is repeated.
        let connection = client.broker_connection(broker).await?;
        client.ask(broker, &RequestCode::Heartbeat, &heartbeat).await?;
        if let Some(lite_topics) = &self.lite_topics {
            let _turn = self.lite_turn.lock().await;
            let all = lite_topics.lock().iter().cloned().collect();
            let replace = self.lite_change(LiteAction::Replace, all, None);
            client.ask(broker, &RequestCode::LiteSubscriptionCtl, &replace).await?;
        }
        self.greeted.lock().insert(broker.to_owned(), connection);
        self.newly_greeted.notify_one();
        Ok(())
    }
}

/// A subscription as heartbeats carry it.
pub(crate) fn subscription(topic: &str, filter: &Filter) -> Subscription {
    Subscription::new(topic, filter, SubVersion(now().0 as i64))
}
