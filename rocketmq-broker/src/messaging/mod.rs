//! The requests of the [`Broker`](crate::Broker), a file for each kind.
//!
//! Each has the same shape: lock the ledger, check, append the records and changes that follow, and
//! unlock. Everything under one lock is stored atomically, so a request checks all it must before
//! its first append. One that needs a stored message reads it first, unlocked, and checks again.

mod ack;
mod attributes;
mod budget;
mod compaction;
mod figures;
mod groups;
mod held;
#[cfg(feature = "import")]
pub mod import;
mod lite;
mod lookup;
mod offsets;
mod pop;
mod publish;
mod pull;
mod receipts;
mod rehearsal;
mod retention;
mod retry;
mod send;
mod static_topics;
mod status;
mod timers;
mod topics;
mod traces;
mod traits;
mod transactions;

pub use ack::Claim;
pub(crate) use figures::{Backlog, GroupFigures, TopicFigures};
pub use held::Held;
pub use lite::{LiteAction, LiteClientStatus, LiteStart, LiteSubscription, LiteTopicStatus};
pub use lookup::{KeyKind, KeyQuery};
pub use offsets::{Boundary, QueueRef, ResetTo};
pub use pop::{Delivery, Pop, PopFrom, Popped, Start};
pub use pull::{Pull, PullStatus, Pulled};
pub(crate) use rehearsal::Faults;
pub use rehearsal::SendFault;
pub(crate) use retention::{Keeper, PERIOD_WHEN_FULL};
pub use retry::{Retry, SendBack};
pub use send::{NewTopic, SendOptions, Sent};
pub use status::{Consumption, QueueProgress, Status, TopicTraffic};
pub use transactions::{EndTransaction, Verdict};
