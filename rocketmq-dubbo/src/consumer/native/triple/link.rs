//! The task of one HTTP/2 connection.
//!
//! A call is queued until this opens a stream for it. If the connection ends, a call that is still
//! queued was never sent, and neither was one that GOAWAY turns back. Any other may have been.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use h2::client::{Builder, Connection, ResponseFuture, SendRequest};
use h2::{Reason, SendStream};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout_at};

use super::exchange::{Failure, Outcome, Outgoing, Received};
use crate::consumer::Metric;
use crate::consumer::native::peer::Peer;
use crate::triple::message::Unreadable;
use crate::triple::{self, MAX_HEADER_BYTES, SEND_BUFFER_BYTES, Socket, WINDOW_BYTES};
use crate::wire::frame::TooLarge;
use crate::{CallError, hessian};

/// Netty closes a connection, calls and all, at 200 resets in 30 s. So ours retires before that.
const MAX_RESETS: usize = 100;

/// The streams to open before the provider has said how many it takes.
const FIRST_STREAMS: usize = 100;

type Done = oneshot::Sender<Outcome>;

pub struct Queued {
    /// Without one, it only waits for the connection.
    pub request: Option<Outgoing>,
    pub done: Done,
}

/// Dials, and carries the queue's calls until the connection fails or retires.
pub async fn run(peer: Arc<Peer>, mut queue: mpsc::Receiver<Queued>, ttl: Duration) {
    let link = Link { peer: &peer, state: Mutex::default(), failure: OnceLock::new() };
    let dialled = link.serve(&mut queue, ttl).await;
    let cause = dialled.err().map(Arc::new);
    queue.close();
    while let Some(Queued { done, .. }) = queue.recv().await {
        let unreachable = |cause| Failure::Final(peer.unreachable(cause));
        _ = done.send(Err(cause.clone().map_or_else(turned_away, unreachable)));
    }
}

fn turned_away() -> Failure {
    let cause = io::Error::new(ErrorKind::ConnectionAborted, "the connection is closing");
    Failure::TurnedAway(cause.into())
}

/// What the streams of a connection share.
struct Link<'a> {
    peer: &'a Peer,
    state: Mutex<State>,
    /// Why the connection ended.
    failure: OnceLock<Arc<io::Error>>,
}

#[derive(Default)]
struct State {
    /// One-way calls whose last frame `h2` has been given.
    handed_over: Vec<Done>,
    resets: usize,
    /// Streams that nobody waits for, kept so that `h2` does not reset them.
    abandoned: Vec<SendStream<Bytes>>,
}

struct Opened {
    /// A one-way call's frame, which is still to be sent, and how long its stream is kept open.
    one_way: Option<(Bytes, Instant)>,
    stream: SendStream<Bytes>,
    response: ResponseFuture,
    done: Done,
}

impl Link<'_> {
    /// Fails only if there never was a connection.
    async fn serve(&self, queue: &mut mpsc::Receiver<Queued>, ttl: Duration) -> io::Result<()> {
        let socket = Socket::new(self.peer.dial().await?);
        let (sender, mut http2) = Builder::new()
            .enable_push(false)
            .initial_max_send_streams(FIRST_STREAMS)
            .max_header_list_size(MAX_HEADER_BYTES)
            .max_send_buffer_size(SEND_BUFFER_BYTES)
            .initial_window_size(WINDOW_BYTES)
            .initial_connection_window_size(WINDOW_BYTES)
            .handshake(socket.clone())
            .await
            .map_err(io::Error::other)?;
        let pings = http2.ping_pong().expect("nobody has taken it");
        let used = AtomicBool::new(true);
        let mut driver = Driver {
            link: self,
            socket: &socket,
            http2,
            sender,
            queue,
            exchange: |opened| self.exchange(opened),
            exchanges: FuturesUnordered::new(),
            unflushed: Vec::new(),
            used: &used,
            is_crowded: false,
        };
        let (mut idle, mut is_idle) = (pin!(idleness(&used, ttl)), false);
        let turns = poll_fn(|context| {
            if !is_idle && idle.as_mut().poll(context).is_ready() {
                is_idle = true;
                self.peer.count(Metric::IdleConnectionsExpired);
                driver.queue.close();
            }
            driver.turn(context)
        });
        let ended = tokio::select! {
            biased;
            ended = turns => ended,
            cause = socket.silence(pings, self.peer.resources.config.heartbeat) => Err(cause),
        };
        driver.finish(ended.err().unwrap_or_else(|| ErrorKind::ConnectionAborted.into())).await;
        Ok(())
    }

    async fn exchange(&self, Opened { one_way, mut stream, response, mut done }: Opened) {
        let reading = Received::read(response, self.peer.resources.config.max_response_bytes);
        if let Some((frame, until)) = one_way {
            let handed_over = tokio::select! {
                biased;
                sent = hand_over(&mut stream, frame) => sent.is_ok(),
                () = done.closed() => false,
            };
            if handed_over {
                self.state.lock().handed_over.push(done);
                if !matches!(timeout_at(until.into(), reading).await, Ok(Ok(_))) {
                    self.abandon(stream);
                }
                return;
            }
        }
        let received = tokio::select! {
            biased;
            received = reading => received,
            () = done.closed() => return self.abandon(stream),
        };
        if received.is_err() {
            self.abandon(stream);
        }
        _ = done.send(received.map(Some).map_err(|why| self.explain(why)));
    }

    /// Cancels a stream by dropping it, if the connection may still reset one.
    fn abandon(&self, stream: SendStream<Bytes>) {
        let mut state = self.state.lock();
        if state.resets < MAX_RESETS {
            state.resets += 1;
        } else {
            state.abandoned.push(stream);
        }
    }

    fn explain(&self, why: Unreadable) -> Failure {
        Failure::Final(match why {
            Unreadable::Stream(cause) if was_never_begun(&cause) => return turned_away(),
            Unreadable::Stream(cause) => match self.failure.get() {
                Some(failure) => self.peer.lost(failure.clone()),
                None => self.peer.lost(io::Error::other(cause)),
            },
            Unreadable::TooLarge(TooLarge { bytes, limit }) => {
                CallError::ResponseTooLarge { bytes, limit }
            }
            Unreadable::Malformed(reason) => CallError::Decode(hessian::Error::mismatch(reason)),
            Unreadable::Crowded => unreachable!("a consumer has room for every reply"),
        })
    }
}

/// `h2` gives the provider's GOAWAY only to the streams that come after the last one it names.
fn was_never_begun(cause: &h2::Error) -> bool {
    cause.is_remote() && (cause.is_go_away() || cause.reason() == Some(Reason::REFUSED_STREAM))
}

async fn hand_over(stream: &mut SendStream<Bytes>, frame: Bytes) -> Result<(), h2::Error> {
    stream.send_data(frame, false)?;
    triple::emptied(stream).await?;
    stream.send_data(Bytes::new(), true)
}

/// Ends when `used` has not been set for `ttl`.
async fn idleness(used: &AtomicBool, ttl: Duration) {
    let mut quarters = 0;
    while quarters < 4 {
        sleep(ttl / 4).await;
        quarters = if used.swap(false, Relaxed) { 0 } else { quarters + 1 };
    }
}

struct Driver<'a, E, F> {
    link: &'a Link<'a>,
    socket: &'a Socket,
    http2: Connection<Socket, Bytes>,
    sender: SendRequest<Bytes>,
    /// Closed once the connection retires: it takes no more calls, and ends with those it has.
    queue: &'a mut mpsc::Receiver<Queued>,
    exchange: E,
    exchanges: FuturesUnordered<F>,
    /// One-way calls that are done once the socket is flushed.
    unflushed: Vec<Done>,
    used: &'a AtomicBool,
    /// Several callers have just been answered, and are likely to call again.
    is_crowded: bool,
}

impl<E, F> Driver<'_, E, F>
where
    E: Fn(Opened) -> F,
    F: Future<Output = ()>,
{
    fn turn(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if std::mem::take(&mut self.is_crowded) {
            context.waker().wake_by_ref(); // They then share one write.
            return Poll::Pending;
        }
        // Reading first learns of a closing connection before more is written to it.
        if let closed @ Poll::Ready(_) = self.poll_http2(&mut Context::from_waker(triple::NO_WAKE))
        {
            return closed;
        }
        while let Poll::Ready(Some(call)) = self.queue.poll_recv(context) {
            self.open(call);
        }
        self.unflushed.append(&mut self.link.state.lock().handed_over);
        if let closed @ Poll::Ready(_) = self.poll_http2(context) {
            return closed;
        }
        let waiting = self.exchanges.len();
        while let Poll::Ready(Some(())) = self.exchanges.poll_next_unpin(context) {}
        self.used.fetch_or(waiting > 0, Relaxed);
        self.is_crowded = waiting > self.exchanges.len() + 1;

        ready!(self.socket.poll_send(context))?;
        self.unflushed.drain(..).for_each(|done| _ = done.send(Ok(None)));
        if self.queue.is_closed() && self.exchanges.is_empty() {
            return Poll::Ready(Ok(()));
        }
        Poll::Pending
    }

    /// Reads and writes, and retires the connection if no more streams should be opened on it.
    fn poll_http2(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let closed = Pin::new(&mut self.http2).poll(context).map_err(io::Error::other);
        if !self.queue.is_closed() {
            if let Poll::Ready(Err(cause)) = self.sender.poll_ready(context) {
                if was_never_begun(&cause) {
                    self.link.peer.shuts_down();
                }
                self.queue.close();
            } else if self.link.state.lock().resets == MAX_RESETS {
                self.queue.close();
            }
        }
        self.socket.take_end().map_or(closed, |cause| Poll::Ready(Err(cause)))
    }

    fn open(&mut self, Queued { request, done }: Queued) {
        let Some(Outgoing { head, frame, one_way_until }) = request.filter(|_| !done.is_closed())
        else {
            _ = done.send(Ok(None));
            return;
        };
        // A clone may go past the provider's limit on streams: `h2` then holds the call back.
        let opened =
            (!self.queue.is_closed()).then(|| self.sender.clone().send_request(head, false));
        let Some(Ok((response, mut stream))) = opened else {
            self.queue.close();
            _ = done.send(Err(turned_away()));
            return;
        };
        let one_way = match one_way_until {
            Some(until) => Some((frame, until)),
            None => {
                _ = stream.send_data(frame, true); // If it fails, so will the response.
                None
            }
        };
        self.exchanges.push((self.exchange)(Opened { one_way, stream, response, done }));
    }

    /// Gives each stream the reply that it already has, or else `cause`.
    async fn finish(self, cause: io::Error) {
        let Self { link, http2, queue, exchanges, mut unflushed, .. } = self;
        let cause = link.failure.get_or_init(|| cause.into());
        queue.close();
        drop(http2);
        exchanges.count().await;
        unflushed.append(&mut link.state.lock().handed_over);
        for done in unflushed {
            _ = done.send(Err(Failure::Final(link.peer.lost(cause.clone()))));
        }
    }
}
