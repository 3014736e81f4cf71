//! Joins RocketMQ and Dubbo, in either direction.
//!
//! [`Deliver`] calls a Dubbo method for each message of a topic, with retries, order and dead
//! letters. [`Publish`] exports a Dubbo service through which others send messages.

mod deliver;
#[cfg(feature = "runtime")]
mod file;
mod publish;

use std::fmt;
use std::net::SocketAddr;

pub use deliver::Deliver;
use futures_util::future::join_all;
pub use publish::{Publish, Publisher, PublisherBinding, PublisherClient};
use rocketmq_client::{Client, ClientBuilder, Credentials, PushConsumer};
use rocketmq_dubbo::config::{ExecutorConfig, Plane};
use rocketmq_dubbo::{BoxError, Consumer, ConsumerConfig, Provider, ProviderConfig};
use tokio::runtime::Handle;

/// What a [`Bridge`] carries. Its Dubbo side runs on the caller's runtime unless it is given another.
#[derive(Clone, Debug)]
pub struct BridgeConfig {
    /// From topics to methods.
    pub deliveries: Vec<Deliver>,
    /// How the providers of those methods are found and called.
    pub consumer: ConsumerConfig,
    /// From a service to topics.
    pub publish: Option<Publish>,
    /// Where that service listens, and how it is announced.
    pub provider: ProviderConfig,
    /// The RocketMQ user that the bridge acts as.
    pub credentials: Option<Credentials>,
}

/// Carries nothing yet. The Dubbo settings are the usual ones, but for many calls at once.
impl Default for BridgeConfig {
    fn default() -> Self {
        // A send waits for the disk and holds no thread, and sends that wait together share a sync.
        let executor = ExecutorConfig { max_threads: 1024, ..ExecutorConfig::default() };
        Self {
            deliveries: Vec::new(),
            consumer: ConsumerConfig { plane: Plane::TokioDemux, ..ConsumerConfig::default() },
            publish: None,
            provider: ProviderConfig { executor, ..ProviderConfig::default() },
            credentials: None,
        }
    }
}

/// Why a bridge did not start. Whatever had started has been stopped.
#[derive(Debug, thiserror::Error)]
#[error("the Dubbo bridge cannot {task}: {cause}")]
pub struct BridgeError {
    task: String,
    cause: BoxError,
}

impl BridgeError {
    pub(crate) fn new(task: impl Into<String>, cause: impl Into<BoxError>) -> Self {
        Self { task: task.into(), cause: cause.into() }
    }
}

/// A running bridge.
#[must_use = "dropping it stops the bridge"]
pub struct Bridge {
    client: Client,
    deliveries: Vec<PushConsumer>,
    consumer: Option<Consumer>,
    provider: Option<Provider>,
}

impl Bridge {
    /// Starts on the RocketMQ cluster that `client` leads to, ours or Apache's. Neither the topics
    /// nor the providers need exist yet.
    pub async fn start(client: ClientBuilder, config: BridgeConfig) -> Result<Self, BridgeError> {
        let client =
            config.credentials.clone().into_iter().fold(client, ClientBuilder::credentials);
        let client = client.build().map_err(|error| BridgeError::new("reach RocketMQ", error))?;
        let mut bridge = Self { client, deliveries: Vec::new(), consumer: None, provider: None };
        match Box::pin(bridge.open(config)).await {
            Ok(()) => Ok(bridge),
            Err(error) => {
                bridge.shutdown().await;
                Err(error)
            }
        }
    }

    async fn open(&mut self, config: BridgeConfig) -> Result<(), BridgeError> {
        let BridgeConfig { deliveries, mut consumer, publish, mut provider, .. } = config;
        if let Some(publish) = publish {
            provider.runtime.get_or_insert_with(Handle::current);
            let started = publish.start(&self.client, provider).await;
            self.provider = Some(started.map_err(|error| BridgeError::new("publish", error))?);
        }
        if deliveries.is_empty() {
            return Ok(());
        }
        consumer.runtime.get_or_insert_with(Handle::current);
        let consumer = Consumer::new(consumer).map_err(|error| BridgeError::new("call", error))?;
        let consumer = self.consumer.insert(consumer);
        for delivery in deliveries {
            let task = format!("deliver {} as the group {}", delivery.topic, delivery.group);
            let started = delivery.start(&self.client, consumer).await;
            self.deliveries.push(started.map_err(|error| BridgeError::new(task, error))?);
        }
        Ok(())
    }

    /// Where the publishing service listens, if there is one.
    pub fn publisher_address(&self) -> Option<SocketAddr> {
        self.provider.as_ref().map(Provider::address)
    }

    /// Lets the calls in flight end, in both directions, and commits what was delivered.
    pub async fn shutdown(self) {
        join_all(self.deliveries.into_iter().map(PushConsumer::shutdown)).await;
        if let Some(consumer) = self.consumer {
            consumer.close().await;
        }
        if let Some(provider) = self.provider {
            provider.shutdown().await;
        }
        self.client.close().await;
    }
}

impl fmt::Debug for Bridge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bridge")
            .field("deliveries", &self.deliveries.len())
            .field("publisher", &self.publisher_address())
            .finish()
    }
}
