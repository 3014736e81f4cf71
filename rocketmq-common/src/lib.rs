//! The vocabulary that every other crate speaks: messages and their record layout, names, ids,
//! queues, filters and the clock. Its only I/O is making directories.
//!
//! ```
//! use rocketmq_common::{Message, Record, Stamp, property};
//!
//! let message = Message::new("orders", b"two coffees").with_properties("TAGS\u{1}paid");
//! let mut bytes = Vec::new();
//! message.encode(&Stamp { queue_offset: 7, ..Stamp::default() }, &mut bytes);
//!
//! let record = Record::parse(&bytes)?;
//! assert_eq!(record.queue_offset(), 7);
//! assert_eq!(record.properties().get(property::TAGS), Some("paid"));
//! # Ok::<(), rocketmq_common::RecordError>(())
//! ```

mod clock;
#[cfg(feature = "compression")]
pub mod compression;
mod directory;
pub mod filter;
mod group;
mod ids;
pub mod mapping;
mod message;
pub mod name;
mod properties;
pub mod property;
mod receipt;
mod record;
pub mod sharding;
pub mod sys_flag;
mod topic;

pub use clock::{Clock, Timestamp};
pub use directory::create_directory;
#[cfg(unix)]
pub use directory::create_private_directory;
pub use group::{DELAY_LEVELS, GroupConfig, MAX_DELAY, RetryPolicy};
pub use ids::{IdError, OffsetId, RecallHandle, UniqueIds};
pub use message::{Message, Stamp};
pub use properties::{Properties, PropertiesBuf};
pub use receipt::{Receipt, ReceiptError};
pub use record::{Record, RecordError, Records};
pub use topic::{Attributes, MessageQueue, MessageType, Permission, TopicConfig};
