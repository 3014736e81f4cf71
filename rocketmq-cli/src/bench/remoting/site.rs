//! Where a benchmark runs: its topic, its groups, and connections to every broker of the topic.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rocketmq_stack::client::{
    Client, Error, GroupConfig, MessageQueue, MessageType, Position, Route, TopicConfig,
};
use rocketmq_stack::remoting::{Connection, NoRequests, Options};

use super::{Result, Setup};
use crate::bench::ledger::Ledger;

/// A broker of Apache's that has just started may not register a topic for 30 s.
const ROUTE_WAIT: Duration = Duration::from_secs(45);

pub struct Site {
    pub topic: String,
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
    /// Where it ended before the benchmark sent anything.
    pub start: u64,
}

impl Site {
    pub async fn prepare(setup: &Setup, kind: MessageType) -> Result<Arc<Self>> {
        let client = setup.servers.client()?.timeout(Duration::from_secs(30)).build()?;
        let mark = fastrand::u64(..);
        let topic = setup.topic.clone().unwrap_or_else(|| format!("bench-{mark:016x}"));
        let config = TopicConfig::new(&topic, setup.queues.get().into()).of_type(kind);
        let route = find_or_create(&client, &config).await?;

        let (mut links, mut queues) = (Vec::new(), Vec::new());
        let writable = route.writable_queues();
        for names in writable.chunk_by(|a, b| a.broker_name == b.broker_name) {
            let broker = &names[0].broker_name;
            let address = client.broker_address(broker).await?;
            let first = links.len();
            for _ in 0..setup.load.connections.get() {
                let options = Options { idle_timeout: Duration::MAX, ..Options::default() };
                let connection = (setup
                    .servers
                    .access
                    .connector()?
                    .connect(&address, options, Box::new(NoRequests))
                    .await)
                    .map_err(|cause| format!("cannot connect to {address}: {cause}"))?;
                links.push(Link { connection, broker: broker.clone(), queues: names.len() as u64 });
            }
            for (name, link) in names.iter().zip(links[first..].iter().cycle()) {
                let start = client.admin().offset(name, Position::End).await?;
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
            ledger,
            links,
            queues,
            mark,
            client,
            owns_topic,
            groups: Mutex::default(),
        }))
    }

    /// Creates a consumer group that has consumed nothing.
    pub async fn new_group(&self) -> Result<Arc<str>> {
        let group = format!("bench-{:016x}-{}", self.mark, self.groups.lock().len());
        self.groups.lock().push(group.clone());
        self.client.admin().put_group(&GroupConfig::new(&group)).await?;
        Ok(group.into())
    }

    /// The queues that have received something.
    pub async fn filled_queues(&self) -> Result<Vec<&Queue>> {
        let mut filled = Vec::new();
        for queue in &self.queues {
            if self.client.admin().offset(&queue.name, Position::End).await? > queue.start {
                filled.push(queue);
            }
        }
        Ok(filled)
    }

    /// Deletes the groups, and the topic unless the user named it.
    pub async fn tidy(&self) -> Result<()> {
        let groups = std::mem::take(&mut *self.groups.lock());
        for group in groups {
            self.client.admin().delete_group(&group).await?;
        }
        if self.owns_topic {
            self.client.admin().delete_topic(&self.topic).await?;
        }
        Ok(())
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
