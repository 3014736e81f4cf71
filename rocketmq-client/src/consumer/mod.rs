//! Reading messages: by offset, or on lease.

mod delivery;
mod lease;
mod lite;
mod pop;
mod pull;

pub use delivery::Delivery;
pub use lease::{Lease, lease_topic, leases};
pub use lite::{LiteConsumer, LiteStart};
pub use pop::{PopBuilder, PopConsumer};
pub use pull::{PullBuilder, PullConsumer, Pulled};

/// The most messages that one request asks for unless told otherwise, and the most that a pop may.
const BATCH: u16 = 32;

/// How long a broker holds a request that finds nothing, unless told otherwise.
const WAIT: std::time::Duration = std::time::Duration::from_secs(15);
