//! An async client for RocketMQ brokers, ours or Apache's, over the remoting protocol.
//!
//! A [`Client`] holds the connections and routes. From it come:
//!
//! - a [`Producer`], and a [`TransactionProducer`] for messages that wait for a verdict;
//! - a [`PushConsumer`], which calls a handler for each message in its share of a group's queues;
//! - a [`PopConsumer`], a stream of messages that brokers lease to it until it acknowledges them,
//!   and a [`LiteConsumer`], which is the same for lite topics;
//! - a [`PullConsumer`], which reads queues by offset;
//! - an [`Admin`], for topics, groups and look-ups.
//!
//! Every future may be dropped: a request is sent whole or not at all, and the client stays usable.
//!
//! ```
//! use futures_util::TryStreamExt;
//! use rocketmq_client::{Client, Message};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> rocketmq_client::Result<()> {
//! # let server = rocketmq_stack::testing::TestBroker::start().await;
//! # let name_server = server.namesrv_address().to_string();
//! let client = Client::new(&name_server)?; // such as "127.0.0.1:9876"
//! client.producer().send(&Message::new("orders", "two coffees").tag("paid")).await?;
//!
//! let mut orders = client.pop_consumer("billing", "orders").start().await?.into_stream();
//! while let Some(delivery) = orders.try_next().await? {
//!     assert_eq!(delivery.message().text()?, "two coffees");
//!     delivery.ack().await?;
//! #   break;
//! }
//! # Ok(()) }
//! ```

mod admin;
mod backoff;
mod client;
mod consumer;
mod error;
mod inbound;
mod inspect;
mod local;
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
    Claim, Delivery, Failure, Lease, LiteConsumer, LiteStart, PopBuilder, PopConsumer, PopRequest,
    PullBuilder, PullConsumer, Pulled, PushBuilder, PushConsumer, leases,
};
pub use error::{Error, Result};
pub use inspect::{Look, Replica};
pub use local::{LocalBroker, Stored};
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
