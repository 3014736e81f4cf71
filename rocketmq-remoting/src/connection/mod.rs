//! One connection, the same at both ends.
//!
//! A task, the driver, owns the stream: it decodes every frame of a read, hands requests to the
//! handler and replies to their calls, and writes all that is ready at once. [`Connection`] is the
//! handle through which others send requests.

mod byte_queue;
mod driver;
mod input;
mod replies;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use byte_queue::ByteQueue;
pub(crate) use driver::drive;
use foldhash::HashMap;
use parking_lot::Mutex;
pub(crate) use replies::{Replies, ReplyTo, Waiting};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::{Notify, oneshot};
use tokio_util::sync::CancellationToken;

use crate::codec::{self, Head};
use crate::frame::ONE_WAY_FLAG;
use crate::{
    Encoding, Fields, Frame, FrameError, Handler, MAX_FRAME_BYTES, Request, RequestCode,
    WriteFields,
};

/// Unwritten requests past which [`Connection::ready`] waits.
const CROWDED_BYTES: usize = 1 << 20;

/// Any ordered stream of bytes: a socket, a TLS session or a pipe in memory.
pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for S {}

/// Adds credentials to the requests that a connection sends.
pub trait Signer: Send + Sync + 'static {
    /// The fields to send in place of `fields`.
    fn sign(&self, code: RequestCode, fields: Fields, body: &[u8]) -> Fields;
}

/// The two ends of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Endpoints {
    /// This end. On a server, the address that the client reached.
    pub local: SocketAddr,
    /// The other end.
    pub peer: SocketAddr,
}

impl Endpoints {
    /// The ends of a connection that has no socket.
    pub const IN_PROCESS: Self = {
        let nowhere = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);
        Self { local: nowhere, peer: nowhere }
    };

    /// Turns off Nagle's algorithm on `socket` and returns its ends. An IPv4 peer of an IPv6
    /// listener gets its IPv4 form, the only one that the C++ client can read in a record.
    pub fn prepare(socket: &TcpStream) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        let unmap =
            |address: SocketAddr| SocketAddr::new(address.ip().to_canonical(), address.port());
        Ok(Self { local: unmap(socket.local_addr()?), peer: unmap(socket.peer_addr()?) })
    }
}

/// The settings of a connection.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The encoding of the requests that this end sends. Only JSON suits every client.
    pub encoding: Encoding,
    /// How long a connection may move no byte, with no request in progress, before it is closed.
    pub idle_timeout: Duration,
    /// How long a closing connection waits for its last replies.
    pub drain_timeout: Duration,
    /// What all the connections of a [`Server`](crate::Server) may hold of unfinished requests and
    /// unread replies. Past it, those that have been stuck the longest are closed.
    pub max_buffered_bytes: usize,
    /// Whether replies come from other servers. Those arrive whether or not the client reads, so
    /// they are taken at once, which counts them and frees what their requests held.
    pub is_relay: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            encoding: Encoding::Json,
            idle_timeout: Duration::from_secs(120),
            drain_timeout: Duration::from_secs(5),
            max_buffered_bytes: 256 << 20,
            is_relay: false,
        }
    }
}

/// Why a request got no reply.
#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// The request was not sent.
    #[error("cannot connect to {address}: {cause}")]
    Connect {
        /// Where the request was to go.
        address: String,
        /// What the connector reported.
        cause: io::Error,
    },
    /// The request was not sent, and repeating it cannot help.
    #[error("the request cannot be sent: {0}")]
    TooLong(#[from] FrameError),
    /// The request was not sent, because too many before it are still unwritten.
    #[error("the peer is not reading its requests")]
    Backlogged,
    /// The request may or may not have run.
    #[error("the connection closed before the reply came")]
    Closed,
    /// The request may or may not have run.
    #[error("no reply came within {0:?}")]
    TimedOut(Duration),
}

/// A handle on a connection, for sending requests. Clones share it, and dropping them does not
/// close it.
#[derive(Clone)]
pub struct Connection(Arc<Shared>);

struct Shared {
    id: u64,
    endpoints: Endpoints,
    options: Options,
    signer: OnceLock<Arc<dyn Signer>>,
    outbox: Mutex<Outbox>,
    /// Signalled when the driver empties the outbox, or ends.
    emptied: Notify,
    reads: AtomicU64,
    closing: CancellationToken,
    closed: CancellationToken,
}

#[derive(Default)]
struct Outbox {
    frames: Vec<u8>,
    calls: HashMap<i32, oneshot::Sender<Frame>>,
    last_opaque: i32,
    driver: Option<Waker>,
    is_closed: bool,
}

impl Connection {
    /// Runs the protocol over `stream` in a new task. `handler` answers the peer's requests.
    pub fn open(
        stream: impl Stream,
        endpoints: Endpoints,
        options: Options,
        handler: impl Handler,
    ) -> Self {
        let connection = Self::new(endpoints, options, CancellationToken::new());
        tokio::spawn(drive(stream, connection.clone(), handler, None));
        connection
    }

    pub(crate) fn new(endpoints: Endpoints, options: Options, closing: CancellationToken) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Self(Arc::new(Shared {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            endpoints,
            options,
            signer: OnceLock::new(),
            outbox: Mutex::default(),
            emptied: Notify::new(),
            reads: AtomicU64::new(0),
            closing,
            closed: CancellationToken::new(),
        }))
    }

    /// A number that no other connection of this process has.
    pub fn id(&self) -> u64 {
        self.0.id
    }

    /// The addresses of both ends.
    pub fn endpoints(&self) -> Endpoints {
        self.0.endpoints
    }

    /// A count that grows whenever bytes arrive, which tells a slow peer from a lost one.
    pub fn reads(&self) -> u64 {
        self.0.reads.load(Ordering::Relaxed)
    }

    /// Has `signer` sign every request from now on, unless another already does.
    pub fn sign_with(&self, signer: Arc<dyn Signer>) {
        self.0.signer.get_or_init(|| signer);
    }

    /// Sends a request and waits for its reply, whatever outcome that reports.
    pub async fn call(
        &self,
        request: &impl Request,
        body: &[u8],
        timeout: Duration,
    ) -> Result<Frame, CallError> {
        let exchange = async {
            self.ready().await;
            self.start(request, body)?.await
        };
        tokio::time::timeout(timeout, exchange).await.unwrap_or(Err(CallError::TimedOut(timeout)))
    }

    /// Queues a request at once, behind those queued before, and returns the future of its reply.
    /// Await [`ready`](Self::ready) first to keep pace with the peer.
    pub fn start(&self, request: &impl Request, body: &[u8]) -> Result<Call, CallError> {
        let (sender, reply) = oneshot::channel();
        let opaque = self.enqueue(request, body, Some(sender))?;
        Ok(Call { reply, unanswered: Some((self.clone(), opaque)) })
    }

    /// Queues a request that wants no reply.
    pub fn one_way(&self, request: &impl Request, body: &[u8]) -> Result<(), CallError> {
        self.enqueue(request, body, None).map(drop)
    }

    /// Waits until few enough requests are unwritten to queue another.
    pub async fn ready(&self) {
        let is_crowded = || self.0.outbox.lock().frames.len() >= CROWDED_BYTES;
        while is_crowded() {
            let emptied = self.0.emptied.notified();
            if is_crowded() {
                emptied.await;
            }
        }
    }

    /// Starts closing: what is queued is still written, and what is in progress answered.
    pub fn close(&self) {
        self.0.closing.cancel();
    }

    /// Whether the connection has ended or is about to.
    pub fn is_closed(&self) -> bool {
        self.0.closing.is_cancelled()
    }

    /// Waits until the connection has ended.
    pub async fn closed(&self) {
        self.0.closed.cancelled().await;
    }

    fn enqueue(
        &self,
        request: &impl Request,
        body: &[u8],
        reply: Option<oneshot::Sender<Frame>>,
    ) -> Result<i32, CallError> {
        let code = request.code();
        let Some(signer) = self.0.signer.get() else {
            return self.push(code, request, body, reply);
        };
        let mut fields = Fields::with_room(512, 20);
        request.write_fields(&mut fields);
        self.push(code, &signer.sign(code, fields, body), body, reply)
    }

    fn push(
        &self,
        code: RequestCode,
        fields: &impl WriteFields,
        body: &[u8],
        reply: Option<oneshot::Sender<Frame>>,
    ) -> Result<i32, CallError> {
        let mut outbox = self.0.outbox.lock();
        if outbox.is_closed {
            return Err(CallError::Closed);
        }
        if outbox.frames.len() >= MAX_FRAME_BYTES {
            return Err(CallError::Backlogged);
        }
        let opaque = outbox.last_opaque.wrapping_add(1);
        let flag = if reply.is_some() { 0 } else { ONE_WAY_FLAG };
        let encoding = self.0.options.encoding;
        let head = Head { encoding, code: code as i32, opaque, flag, remark: "" };
        codec::encode(&mut outbox.frames, head, fields, &[body])?;
        outbox.last_opaque = opaque;
        outbox.calls.extend(reply.map(|reply| (opaque, reply)));
        let driver = outbox.driver.take();
        drop(outbox);
        driver.into_iter().for_each(Waker::wake);
        Ok(opaque)
    }
}

impl std::fmt::Debug for Connection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Connection").field(&self.0.id).field(&self.0.endpoints).finish()
    }
}

/// The reply to a request that is queued or sent. Dropping it discards the reply.
#[derive(Debug)]
#[must_use = "use `Connection::one_way` for a request that wants no reply"]
pub struct Call {
    reply: oneshot::Receiver<Frame>,
    unanswered: Option<(Connection, i32)>,
}

impl Future for Call {
    type Output = Result<Frame, CallError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let reply = ready!(Pin::new(&mut self.reply).poll(context));
        self.unanswered = None;
        Poll::Ready(reply.map_err(|_| CallError::Closed))
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if let Some((connection, opaque)) = &self.unanswered {
            connection.0.outbox.lock().calls.remove(opaque);
        }
    }
}
