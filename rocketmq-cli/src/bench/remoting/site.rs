//! Where a benchmark runs: its topic, its groups, and connections to every broker of the topic.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rocketmq_stack::client::{
    Client, Error, GroupConfig, MessageQueue, MessageType, Position, Route, TopicConfig,
};
use rocketmq_stack::remoting::body::{self, TopicConfigList};
use rocketmq_stack::remoting::{Connection, Encoding, NoRequests, Options, RequestCode};

use super::{Result, Setup};
use crate::bench::ledger::Ledger;

/// A broker of Apache's that has just started may not register a topic for 30 s.
const ROUTE_WAIT: Duration = Duration::from_secs(45);

/// How many topics one request creates.
const TOPICS_AT_ONCE: usize = 2500;

pub struct Site {
    pub topic: String,
    /// More topics to send to, each of one queue.
    pub other_topics: OnceLock<Vec<String>>,
    pub ledger: Ledger,
    pub links: Vec<Link>,
    pub queues: Vec<Queue>,
    /// Random, and part of every name that the benchmark makes up.
    pub mark: u64,
    client: Client,
    owns_topic: bool,
    groups: Mutex<Vec<String>>,
}

/// A connection to a broker.
pub struct Link {
    pub connection: Connection,
    pub broker: String,
    /// How many queues take sends there.
    pub queues: u64,
}

/// A queue to read.
#[derive(Clone)]
pub struct Queue {
    pub name: MessageQueue,
    pub connection: Connection,
    /// Where reading starts.
    pub start: u64,
}

impl Site {
    pub async fn prepare(setup: &Setup, kind: MessageType, from: Position) -> Result<Arc<Self>> {
        let client = setup.servers.client()?.timeout(Duration::from_secs(30)).build()?;
        let mark = fastrand::u64(..);
        let topic = setup.topic.clone().unwrap_or_else(|| format!("bench-{mark:016x}"));
        let config = TopicConfig::new(&topic, setup.queues.get().into()).of_type(kind);
        let route = find_or_create(&client, &config).await?;

        let (mut links, mut queues) = (Vec::new(), Vec::new());
        let writable = route.writable_queues();
        for names in writable.chunk_by(|a, b| a.broker_name == b.broker_name) {
            let broker = &names[0].broker_name;
            let address = match &setup.ingress {
                Some(ingress) => ingress.clone(),
                None => client.broker_address(broker).await?.to_string(),
            };
            let first = links.len();
            for connection in setup.connect(&address).await? {
                links.push(Link { connection, broker: broker.clone(), queues: names.len() as u64 });
            }
            for (name, link) in names.iter().zip(links[first..].iter().cycle()) {
                let start = client.admin().offset(name, from).await?;
                queues.push(Queue {
                    name: name.clone(),
                    connection: link.connection.clone(),
                    start,
                });
            }
        }
        if links.is_empty() {
            return Err(Error::NoQueue(topic).into());
        }
        let (ledger, owns_topic) = (Ledger::new(setup.load.random_body()), setup.topic.is_none());
        Ok(Arc::new(Self {
            topic,
            other_topics: OnceLock::new(),
            ledger,
            links,
            queues,
            mark,
            client,
            owns_topic,
            groups: Mutex::default(),
        }))
    }

    /// Creates those of `count` [other topics](Self::other_topics) that do not exist.
    pub async fn add_topics(&self, count: u32) -> Result<()> {
        let names = (0..count).map(|number| format!("{}-{number}", self.topic));
        let names = self.other_topics.get_or_init(|| names.collect());
        if names.is_empty() {
            return Ok(());
        }
        // Apache's broker drops the whole list if it already has one of them.
        let (admin, known) = (self.client.admin(), self.client.admin().topics().await?);
        let missing: Vec<_> = names.iter().filter(|name| !known.contains(*name)).collect();
        for broker in admin.brokers().await? {
            let address = self.client.broker_address(&broker).await?;
            for names in missing.chunks(TOPICS_AT_ONCE) {
                let topics = names.iter().map(|name| TopicConfig::new(*name, 1)).collect();
                let (code, list) = (RequestCode::UpdateTopicList, TopicConfigList { topics });
                let (list, timeout) = (body::encode(&list), self.client.timeout());
                self.client.call(&address, &code, &list, timeout).await?.success()?;
            }
        }
        Ok(())
    }

    /// Creates a consumer group that has consumed nothing.
    pub async fn new_group(&self) -> Result<Arc<str>> {
        let group = format!("bench-{:016x}-{}", self.mark, self.groups.lock().len());
        self.groups.lock().push(group.clone());
        self.client.admin().put_group(&GroupConfig::new(&group)).await?;
        Ok(group.into())
    }

    /// The queues that have something to read, and how many messages that is.
    pub async fn filled_queues(&self) -> Result<Vec<(&Queue, u64)>> {
        let mut filled = Vec::new();
        for queue in &self.queues {
            let end = self.client.admin().offset(&queue.name, Position::End).await?;
            filled.extend((end > queue.start).then(|| (queue, end - queue.start)));
        }
        if filled.is_empty() {
            return Err(format!("the topic {} holds no message", self.topic).into());
        }
        Ok(filled)
    }

    /// Deletes the groups, and the topics unless the user named them.
    pub async fn tidy(&self) -> Result<()> {
        let groups = std::mem::take(&mut *self.groups.lock());
        for group in groups {
            self.client.admin().delete_group(&group).await?;
        }
        if self.owns_topic {
            for topic in self.other_topics.get().into_iter().flatten().chain([&self.topic]) {
                self.client.admin().delete_topic(topic).await?;
            }
        }
        Ok(())
    }
}

impl Setup {
    /// Opens the chosen number of connections.
    pub async fn connect(&self, address: &str) -> Result<Vec<Connection>> {
        let encoding = if self.binary { Encoding::Binary } else { Encoding::Json };
        let options = Options { encoding, idle_timeout: Duration::MAX, ..Options::default() };
        let (connector, mut connections) = (self.servers.access.connector()?, Vec::new());
        for _ in 0..self.load.connections.get() {
            let opened = connector.connect(address, options, Box::new(NoRequests)).await;
            let failed = |cause| format!("cannot connect to {address}: {cause}");
            connections.push(opened.map_err(failed)?);
        }
        Ok(connections)
    }
}

async fn find_or_create(client: &Client, topic: &TopicConfig) -> Result<Arc<Route>> {
    match client.route(&topic.name).await {
        Err(Error::TopicNotFound(_)) => client.admin().put_topic(topic).await?,
        found => return Ok(found?),
    }
    let (began, brokers) = (Instant::now(), client.admin().brokers().await?.len());
    loop {
        let route = client.fetch_route(&topic.name).await;
        if route.as_ref().is_ok_and(|route| route.brokers().count() >= brokers)
            || began.elapsed() > ROUTE_WAIT
        {
            return Ok(route?);
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
