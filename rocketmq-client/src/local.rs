//! A short cut to a broker in this process: a send is a call, with nothing encoded or copied.

use rocketmq_common::{Message, OffsetId};
use rocketmq_remoting::{BoxFuture, Refusal};

/// Takes single sends for a broker of this process. `rocketmq-stack` supplies one.
pub trait LocalBroker: Send + Sync + 'static {
    /// Appends `message` to a queue of the named broker, and returns the wait until it is stored.
    ///
    /// `None` means that nothing was done, and the message takes the connection like any request.
    fn send(
        &self,
        broker: &str,
        queue_id: u32,
        message: Message<'_>,
    ) -> Option<BoxFuture<Result<Stored, Refusal>>>;
}

/// Where a [`LocalBroker`] has put a message.
#[derive(Clone, Debug)]
pub struct Stored {
    /// The broker's address, and the position in its log.
    pub offset_id: OffsetId,
    /// The queue.
    pub queue_id: u32,
    /// The place in that queue.
    pub queue_offset: u64,
    /// For a timer message, what recalls it.
    pub recall_handle: Option<String>,
}
