//! The `tri://` protocol: a unary gRPC call whose messages wrap Hessian streams.
//!
//! This is what the consumer's transport and the provider's front share. Both drive `h2` directly,
//! with all the calls of a connection in its one task.

pub mod headers;
pub mod message;
mod socket;
pub mod status;
pub mod wrapper;

use std::future::poll_fn;
use std::task::Waker;

use bytes::Bytes;
use h2::{Reason, SendStream};
pub use socket::Socket;

/// The flow-control window of a stream and of a connection. It lets one caller fill a fast link.
pub const WINDOW_BYTES: u32 = 8 << 20;

/// Java's limit on a block of headers.
pub const MAX_HEADER_BYTES: u32 = 32 << 10;

/// With this send buffer, a stream has capacity only once all its data has left it.
pub const SEND_BUFFER_BYTES: usize = 1;

/// For polling a connection that will be polled again in the same turn. With the task's own waker,
/// `h2` would wake the task for each frame that is queued in between.
pub const NO_WAKE: &Waker = Waker::noop();

/// Waits until flow control has let through all the data that `stream` was given.
pub async fn emptied(stream: &mut SendStream<Bytes>) -> Result<(), h2::Error> {
    stream.reserve_capacity(1);
    while stream.capacity() == 0 {
        poll_fn(|context| stream.poll_capacity(context)).await.ok_or(Reason::CANCEL)??;
    }
    Ok(())
}
