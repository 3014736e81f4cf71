//! Reading messages: by offset, on lease, or pushed to a handler.

mod claim;
mod delivery;
mod lease;
mod lite;
mod poll;
mod pop;
mod pull;
mod push;
mod stream;

pub use claim::Claim;
pub use delivery::Delivery;
pub use lease::{Lease, leases};
pub use lite::{LiteConsumer, LiteStart};
pub use poll::PopRequest;
pub use pop::{PopBuilder, PopConsumer};
pub use pull::{PullBuilder, PullConsumer, Pulled};
pub use push::{Failure, PushBuilder, PushConsumer};

/// The most messages that one request asks for unless told otherwise, and the most that a pop may.
const BATCH: u16 = 32;

/// How long a broker holds a request that finds nothing, unless told otherwise.
const WAIT: std::time::Duration = std::time::Duration::from_secs(15);
