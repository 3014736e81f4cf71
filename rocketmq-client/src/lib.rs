//! An async client for RocketMQ brokers, ours or Apache's, over the remoting protocol.
//!
//! A [`Client`] holds the connections and routes. From it come:
//!
//! - a [`Producer`], and a [`TransactionProducer`] for messages that wait for a verdict;
//! - a [`PopConsumer`], to which brokers lease messages until it acknowledges them, and a
//!   [`LiteConsumer`], which does the same for lite topics;
//! - a [`PullConsumer`], which reads queues by offset;
//! - an [`Admin`], for topics, groups and look-ups.
//!
//! Every future may be dropped: a request is sent whole or not at all, and the client stays usable.
//!
//! ```no_run
//! use rocketmq_client::{Client, Message};
//!
//! # async fn example() -> rocketmq_client::Result<()> {
//! let client = Client::new("127.0.0.1:9876")?;
//! client.producer().send(&Message::new("orders", "two coffees").tag("paid")).await?;
//!
//! let mut consumer = client.pop_consumer("billing", "orders").start().await?;
//! for delivery in consumer.pop().await? {
//!     println!("{:?}", delivery.message().body()?);
//!     delivery.ack().await?;
//! }
//! # Ok(()) }
//! ```

mod admin;
mod client;
mod consumer;
mod error;
mod inbound;
mod membership;
mod message;
mod producer;
mod received;
mod route;
mod routing;
mod users;

pub use admin::{Admin, Position};
pub use client::{Client, ClientBuilder};
pub use consumer::{
    Delivery, Lease, LiteConsumer, LiteStart, PopBuilder, PopConsumer, PullBuilder, PullConsumer,
    Pulled, lease_topic, leases,
};
pub use error::{Error, Result};
pub use message::Message;
pub use producer::{Producer, Sent, Transaction, TransactionProducer, Verdict};
pub use received::Received;
pub use rocketmq_auth::{self as auth, Credentials};
pub use rocketmq_common::compression::Codec;
pub use rocketmq_common::filter::Filter;
pub use rocketmq_common::{GroupConfig, MessageQueue, MessageType, Timestamp, TopicConfig};
pub use rocketmq_remoting::ResponseCode;
pub use rocketmq_remoting::transport::{ClientTls, Identity, Tls, Trust};
pub use route::Route;

fn now() -> Timestamp {
    Timestamp::from(std::time::SystemTime::now())
}

/// A duration as the protocol's signed milliseconds.
fn millis(duration: std::time::Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}
