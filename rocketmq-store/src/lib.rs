//! One append-only log, and everything that is derived from it.
//!
//! The log holds **records**, which are opaque bytes with [`Label`]s that say how to find them
//! again, and **changes** to its owner's [`State`]. Whatever is appended under one
//! [lock](Store::lock_for_writing) survives a crash whole or not at all. Indexes and checkpoints
//! only save time: when one is missing or damaged it is made again from the log.
//!
//! ```
//! # use std::sync::Arc;
//! use rocketmq_common::Clock;
//! use rocketmq_store::{Label, MemoryDisk, Options, QueueId, State, Store};
//!
//! #[derive(Default)]
//! struct Total(u64);
//!
//! impl State for Total {
//!     type Change = u64;
//!     fn apply(&mut self, amount: u64) { self.0 += amount }
//!     fn restate(&self, emit: &mut dyn FnMut(u64)) { emit(self.0) }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), rocketmq_store::Error> {
//! let disk = Arc::new(MemoryDisk::default());
//! let store = Store::<Total>::open(disk, Options::default(), Clock::system()).await?;
//! let mark = {
//!     let mut locked = store.lock_for_writing()?;
//!     locked.log.append(&[Label::queue(QueueId(1), 0, 0)], |_, out| out.extend(b"hello"));
//!     locked.change(5);
//!     locked.log.mark()
//! };
//! store.progress().wait(mark).await?;
//!
//! let rows = store.reader().queue(QueueId(1), 0, 32).await?;
//! assert_eq!(store.reader().record(rows[0].at).await?, b"hello");
//! # Ok(()) }
//! ```
//!
//! To follow a write, read `log.rs` and then `writer.rs`. The bytes are in `format/`.

mod backup;
mod buffer;
mod cache;
mod catalog;
mod derived;
mod disk;
mod error;
mod files;
mod format;
mod index;
mod log;
mod lookup;
mod options;
mod progress;
mod reader;
mod recovery;
mod replica;
mod retention;
mod runway;
mod space;
mod spread;
mod store;
mod survey;
#[cfg(feature = "tier")]
mod tier;
mod timers;
mod writer;

pub use backup::{Backup, Extent};
pub use disk::{Access, Disk, Draft, File, FileName, Folder, LocalDisk, MemoryDisk, Space, Tier};
pub use error::Error;
pub use index::{Key, Label, Location, QueueId, Row};
pub use log::Log;
pub use options::{Backend, Flush, Options};
pub use progress::Progress;
pub use reader::{Fetched, Reader};
pub use replica::{Copier, History, Piece, identity};
pub use retention::Retention;
pub use space::Need;
pub use store::{Locked, State, Store};
pub use survey::{Findings, Form, SegmentFacts, Survey};
#[cfg(feature = "tier")]
pub use tier::{Bucket, Home, ReadLevel, TieredDisk};
pub use timers::Timer;
