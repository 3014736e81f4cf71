//! RocketMQ's remoting protocol: length-prefixed frames, each with a code, a map of text fields
//! and a body. Either end of a connection may send requests.
//!
//! - [`Frame`] is what arrives. [`header`] and [`body`] give its fields and its JSON types.
//! - A [`Handler`] answers the requests of one connection through a [`Responder`]: now, once a
//!   gate opens, or from a future. A [`Server`] makes one handler for each client.
//! - A [`Connection`] sends typed requests. A [`Pool`] keeps one per address, and opens them
//!   through a [`Connector`].
//! - An [`Admission`] bounds the connections of a server, and the memory that they hold.
//! - [`transport`] has TLS for both ends, and the PROXY header.
//!
//! ```
//! use std::time::Duration;
//!
//! use rocketmq_remoting::header::{GetMaxOffset, OffsetReply};
//! use rocketmq_remoting::{Answered, Frame, Handler, Pool, Reply, Responder, Server};
//!
//! struct Offsets;
//!
//! impl Handler for Offsets {
//!     fn handle(&mut self, request: &Frame, responder: Responder<'_>) -> Answered {
//!         responder.send(match request.header::<GetMaxOffset>() {
//!             Ok(_) => Reply::ok().header(&OffsetReply { offset: 42 }),
//!             Err(error) => error.into(),
//!         })
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let server = Server::new(Default::default(), |_connection| Offsets);
//! let address = server.listen(tokio::net::TcpListener::bind("127.0.0.1:0").await?)?;
//!
//! let request = GetMaxOffset { topic: "orders", ..Default::default() };
//! let pool = Pool::default();
//! let reply = pool.call(&address.to_string(), &request, &[], Duration::from_secs(30)).await?;
//! assert_eq!(reply.success()?.header::<OffsetReply>()?.offset, 42);
//! server.shutdown().await;
//! # Ok(()) }
//! ```

mod admission;
pub mod body;
mod code;
mod codec;
mod connection;
mod fields;
mod frame;
mod handler;
pub mod header;
mod pool;
mod reply;
mod served;
mod server;
pub mod transport;

pub use admission::{Admission, Ticket};
pub use code::{Language, RequestCode, ResponseCode};
pub use codec::{Encoding, FrameError, MAX_FRAME_BYTES};
pub use connection::{Call, CallError, Connection, Endpoints, Options, Signer, Stream};
pub use fields::{FieldError, FieldSink, Fields, ReadFields, Request, WriteFields};
pub use frame::{Frame, Refusal};
pub use handler::{Answered, BoxFuture, Handler, NoRequests, Responder};
pub use pool::{Connector, Pool, Tcp};
pub use reply::Reply;
pub use served::Served;
pub use server::{Pipes, Server};

/// The protocol version in our frames: that of Apache RocketMQ 5.5.1.
pub const VERSION: i32 = 515;
