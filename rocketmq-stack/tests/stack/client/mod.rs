//! The client against a real server: ours, or the one whose name server `CLIENT_TEST_NAMESRV`
//! names, which is how `interop/run --against apache rust-client` aims these tests at Apache's.

mod admin;
mod failover;
mod java;
mod pop;
mod producer;
mod pull;
mod push;
mod stream;

use std::time::Duration;

use rocketmq_stack::client::{
    Client, Delivery, Filter, GroupConfig, Message, MessageQueue, MessageType, PopBuilder,
    PopConsumer, PullConsumer, Received, TopicConfig,
};
use rocketmq_stack::{Standalone, StandaloneConfig};
use tempfile::TempDir;

/// How long anything may take that is sure to happen.
const PATIENCE: Duration = Duration::from_secs(90);

/// A short long poll.
const BRIEF: Duration = Duration::from_millis(200);

/// A server, and a topic and a group that no other test uses.
struct Scene {
    client: Client,
    namesrv: String,
    topic: String,
    group: String,
    server: Option<(Standalone, TempDir)>,
}

impl Scene {
    /// The topic does not exist yet.
    async fn bare() -> Self {
        let (namesrv, server) = match std::env::var("CLIENT_TEST_NAMESRV") {
            Ok(namesrv) => (namesrv, None),
            Err(_) => {
                let directory = TempDir::new().unwrap();
                let server = Standalone::start(on_free_ports(&directory)).await.unwrap();
                (server.namesrv_address().to_string(), Some((server, directory)))
            }
        };
        let name = format!("{:x}", fastrand::u64(..));
        let (topic, group) = (format!("topic-{name}"), format!("group-{name}"));
        Self { client: connect(&namesrv), namesrv, topic, group, server }
    }

    async fn new(queues: u32) -> Self {
        Self::of_type(queues, MessageType::Normal).await
    }

    async fn of_type(queues: u32, kind: MessageType) -> Self {
        let scene = Self::bare().await;
        let admin = scene.client.admin();
        admin.put_topic(&TopicConfig::new(&scene.topic, queues).of_type(kind)).await.unwrap();
        let mut group = GroupConfig::new(&scene.group);
        if kind == MessageType::Lite {
            group.attributes.insert("lite.bind.topic".into(), scene.topic.clone());
        }
        admin.put_group(&group).await.unwrap();
        scene.queues(&scene.topic).await;
        scene
    }

    fn message(&self, body: &str) -> Message {
        Message::new(&self.topic, body.to_owned())
    }

    async fn send(&self, bodies: &[&str]) {
        for body in bodies {
            self.client.producer().send(&self.message(body)).await.unwrap();
        }
    }

    /// Waits for the topic to be routable.
    async fn queues(&self, topic: &str) -> Vec<MessageQueue> {
        eventually(async || self.client.fetch_route(topic).await.ok()).await.readable_queues()
    }

    fn popper(&self) -> PopBuilder {
        self.client.pop_consumer(&self.group, &self.topic).wait(BRIEF)
    }

    /// A member of the group, on a client of its own.
    async fn puller(&self, filter: Filter) -> PullConsumer {
        let builder = connect(&self.namesrv).pull_consumer(&self.group).wait(Duration::ZERO);
        builder.subscribe(&self.topic, filter).start().await.unwrap()
    }

    /// Reads `topic` from its start until it holds `count` messages.
    async fn read(&self, topic: &str, count: usize) -> Vec<Received> {
        let queues = self.queues(topic).await;
        let builder = connect(&self.namesrv).pull_consumer(format!("{}-reader", self.group));
        let reader =
            builder.subscribe(topic, Filter::default()).wait(Duration::ZERO).start().await.unwrap();
        eventually(async || {
            let mut messages = Vec::new();
            for queue in &queues {
                messages.extend(reader.pull(queue, 0).await.unwrap().messages);
            }
            (messages.len() >= count).then_some(messages)
        })
        .await
    }

    /// Moves our broker's clock. Apache's has to be waited for, which the caller does anyway.
    async fn skip(&self, time: Duration) {
        if let Some((server, _)) = &self.server {
            server.broker().skip(time).await.unwrap();
        }
    }
}

fn on_free_ports(directory: &TempDir) -> StandaloneConfig {
    StandaloneConfig::new(directory.path()).on_free_ports()
}

fn connect(namesrv: &str) -> Client {
    Client::builder(namesrv).timeout(PATIENCE).build().unwrap()
}

/// Tries until `attempt` returns something.
async fn eventually<T>(mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    let trying = async {
        loop {
            match attempt().await {
                Some(outcome) => return outcome,
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    };
    tokio::time::timeout(PATIENCE, trying).await.expect("it never happened")
}

async fn pop(consumer: &mut PopConsumer, count: usize) -> Vec<Delivery> {
    let mut deliveries = Vec::new();
    eventually(async || {
        deliveries.extend(consumer.pop().await.unwrap());
        (deliveries.len() >= count).then_some(())
    })
    .await;
    deliveries
}

fn text(message: &Received) -> String {
    message.text().unwrap()
}

fn texts(messages: &[Received]) -> Vec<String> {
    messages.iter().map(text).collect()
}

fn delivered(deliveries: &[Delivery]) -> Vec<String> {
    deliveries.iter().map(|delivery| text(delivery.message())).collect()
}
