//! From a Dubbo service to topics.

use std::collections::BTreeMap;

use rocketmq_client::{Client, Message, Producer};
use rocketmq_common::{name, property};
use rocketmq_dubbo::{BoxError, Bytes, JavaException, Provider, ProviderConfig, ServiceKey};

const ANY_TOPIC: &str = "*";

/// The service that a bridge exports. In Java both methods are called `publish`.
///
/// They return the message's id once it is stored. They throw `IllegalArgumentException` if the
/// call must change, and `IllegalStateException` if it may be tried again.
#[rocketmq_dubbo::service(interface = "rocketmq.bridge.Publisher")]
pub trait Publisher {
    /// Sends a message.
    async fn publish(&self, topic: String, body: Bytes) -> Result<String, JavaException>;

    /// Sends a message with properties: the caller's own, and RocketMQ's such as `TAGS`, `KEYS`,
    /// `__SHARDINGKEY` and `TIMER_DELAY_MS`.
    #[dubbo(name = "publish")]
    async fn publish_with(
        &self,
        topic: String,
        body: Bytes,
        properties: Option<BTreeMap<String, String>>,
    ) -> Result<String, JavaException>;
}

/// Exports a [`Publisher`].
#[derive(Clone, Debug)]
pub struct Publish {
    /// The topics that callers may send to. Dubbo does not say who calls, so whoever reaches the
    /// port can. `*` stands for all but the retry and dead-letter topics.
    pub topics: Vec<String>,
    /// The name under which it is exported.
    pub service: ServiceKey,
}

impl Publish {
    /// Takes messages for `topics` as `rocketmq.bridge.Publisher`.
    pub fn to(topics: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let topics = topics.into_iter().map(Into::into).collect();
        Self { topics, service: ServiceKey::new("rocketmq.bridge.Publisher") }
    }

    pub(super) async fn start(
        self,
        client: &Client,
        config: ProviderConfig,
    ) -> Result<Provider, BoxError> {
        let Self { topics, service } = self;
        if topics.is_empty() {
            return Err("name the topics that callers may send to, or `*`".into());
        }
        topics.iter().filter(|it| *it != ANY_TOPIC).try_for_each(|it| name::check_topic(it))?;
        let sender = Sender { producer: client.producer(), topics };
        Ok(Provider::serve(config, [PublisherBinding::of(sender).with_key(service)]).await?)
    }
}

struct Sender {
    producer: Producer,
    topics: Vec<String>,
}

impl Sender {
    fn allows(&self, topic: &str) -> bool {
        let is_ordinary = name::owning_group(topic).is_none();
        self.topics.iter().any(|allowed| allowed == topic || allowed == ANY_TOPIC && is_ordinary)
    }
}

impl Publisher for Sender {
    async fn publish(&self, topic: String, body: Bytes) -> Result<String, JavaException> {
        self.publish_with(topic, body, None).await
    }

    async fn publish_with(
        &self,
        topic: String,
        body: Bytes,
        properties: Option<BTreeMap<String, String>>,
    ) -> Result<String, JavaException> {
        let properties = properties.unwrap_or_default();
        name::check_topic(&topic).map_err(JavaException::illegal_argument)?;
        if !self.allows(&topic) {
            let problem = format!("this bridge does not publish to the topic {topic}");
            return Err(JavaException::illegal_argument(problem));
        }
        if properties.contains_key(property::TRANSACTIONAL) {
            let problem = "a transaction cannot cross the bridge: nobody could commit it";
            return Err(JavaException::illegal_argument(problem));
        }
        // Setting one property looks at all before it, so their size is checked first.
        let size: usize = properties.iter().map(|(name, value)| name.len() + value.len() + 2).sum();
        if size > rocketmq_common::Properties::MAX_BYTES {
            return Err(JavaException::illegal_argument("the properties take more than 32 KiB"));
        }
        let add =
            |message: Message, (name, value): (&String, &String)| message.property(name, value);
        let message = properties.iter().fold(Message::new(topic, body), add);
        match self.producer.send(&message).await {
            Ok(sent) => Ok(sent.id),
            Err(error) if error.is_retryable() => {
                Err(JavaException::new("java.lang.IllegalStateException", error))
            }
            Err(error) => Err(JavaException::illegal_argument(error)),
        }
    }
}
