//! A RocketMQ broker.
//!
//! [`Broker`] is the typed API. It knows no wire format: a front decodes a request, calls it and
//! encodes the answer. A call that writes returns at once with a [`Pending`] result, which may be
//! confirmed when it is stored.
//!
//! ```
//! # use std::sync::Arc;
//! # use std::time::Duration;
//! use rocketmq_broker::{Broker, Claim, MemoryDisk, Pop, SendOptions, Settings};
//! use rocketmq_common::{Clock, Message};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), rocketmq_broker::Error> {
//! let disk = Arc::new(MemoryDisk::default());
//! let broker = Broker::open(Settings::default(), disk, Clock::system()).await?;
//! broker.send(&Message::new("orders", b"two coffees"), &SendOptions::default())?.stored().await?;
//!
//! let popped = broker.pop(&Pop::new("baristas", "orders")).await?;
//! for (record, receipt) in popped.messages("broker-a") {
//!     assert_eq!(record.body(), b"two coffees");
//!     let claim = Claim { group: "baristas", topic: "orders", lite_topic: None, receipt: &receipt };
//!     broker.ack(&claim)?.stored().await?;
//! }
//! # assert_eq!(popped.deliveries.len(), 1);
//! broker.close().await
//! # }
//! ```
//!
//! The rules are in `messaging/`, a file for each kind of request, and the state that they change
//! is in `ledger/`.

mod background;
mod bootstrap;
mod broker;
pub mod clients;
pub mod config;
mod error;
pub mod front;
mod ledger;
mod messaging;
mod metrics;
mod pending;
pub mod registration;
pub mod replication;
mod security;
mod settings;
mod survey;

pub use bootstrap::*;
pub use broker::Broker;
pub use error::Error;
pub use ledger::tally::TimerCounts;
pub use ledger::topic::{Terms, Traffic};
pub use messaging::*;
pub use pending::Pending;
pub use rocketmq_store::{
    Disk, Error as StoreError, Findings, Form, LocalDisk, MemoryDisk, Progress, SegmentFacts, Space,
};
pub use settings::{Flush, Settings, StoreOptions};
pub use survey::StoreSurvey;
