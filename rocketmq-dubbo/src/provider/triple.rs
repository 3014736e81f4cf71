//! The `tri://` front: HTTP/2 streams in, requests to the dispatcher, replies out.
//!
//! The calls of a connection are polled in its task, so those that one read brings are answered in
//! one write. Only a method that has to wait gets a task, which runs on even if its caller leaves.

use std::future::{pending, poll_fn};
use std::io;
use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use h2::RecvStream;
use h2::server::{Builder, SendResponse};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::task::unconstrained;
use tokio::time::{sleep, timeout};

use super::admission::Ticket;
use super::listener::{DRAIN_QUIET, closing};
use super::{Answer, CallContext, Refusal, Request, Server};
use crate::Status;
use crate::hessian::{self, Encode, excerpt};
use crate::triple::message::{self, PREFIX_BYTES, Unreadable};
use crate::triple::status::{self, Code};
use crate::triple::wrapper::{self, Wrapper};
use crate::triple::{self, MAX_HEADER_BYTES, SEND_BUFFER_BYTES, Socket, WINDOW_BYTES, headers};
use crate::wire::frame::TooLarge;

/// Streams beyond the executor's capacity, so that overload is refused aloud and not left waiting.
const SPARE_STREAMS: usize = 1024;

/// A connection may hold this much of unfinished requests and unread replies, or twice the largest.
const HELD_BYTES: usize = 64 << 20;

/// What an open call is taken to cost. A reply of no more is bounded by the number of streams.
const CALL_BYTES: usize = 2 << 10;

/// What Java sends for an exception of the method's own.
const BUSINESS_EXCEPTION: HeaderValue = HeaderValue::from_static("3");

type Http2 = h2::server::Connection<Socket, Bytes>;

pub(super) async fn serve(
    server: Arc<Server>,
    stream: TcpStream,
    caller: SocketAddr,
    mut ticket: Ticket,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let socket = Socket::new(stream);
    let mut http2 = handshake(&server, &socket).await?;
    let pings = http2.ping_pong().expect("nobody has taken it");
    let connection = Connection { server: &server, caller, held: Arc::default() };
    let mut calls = FuturesUnordered::new();
    let mut turn = |http2: &mut Http2, context: &mut Context<'_>| {
        let end = socket.take_end();
        // Accepting both reads and writes. The second round writes the replies of the first.
        for waker in [triple::NO_WAKE, context.waker()] {
            while let Poll::Ready(accepted) = http2.poll_accept(&mut Context::from_waker(waker)) {
                let Some((request, respond)) = accepted.transpose().map_err(io::Error::other)?
                else {
                    return Poll::Ready(Ok(()));
                };
                calls.push(connection.call(request, respond));
            }
            while let Poll::Ready(Some(())) = calls.poll_next_unpin(context) {
                ticket.note_progress();
            }
        }
        ticket.hold(connection.held.load(Relaxed) + calls.len() * CALL_BYTES);
        if let Some(cause) = end {
            return Poll::Ready(Err(cause));
        }
        ready!(socket.poll_send(context))?;
        Poll::Pending
    };
    let serving = async {
        tokio::select! {
            biased;
            ended = poll_fn(|context| turn(&mut http2, context)) => return ended,
            () = server.draining.cancelled() => http2.graceful_shutdown(),
        }
        poll_fn(|context| turn(&mut http2, context)).await
    };
    tokio::select! {
        biased;
        ended = serving => ended?,
        cause = socket.silence(pings, server.config.heartbeat) => return Err(cause),
    }
    _ = timeout(DRAIN_QUIET, poll_fn(|context| socket.poll_linger(context))).await;
    Ok(())
}

async fn handshake(server: &Server, socket: &Socket) -> io::Result<Http2> {
    let executor = &server.config.executor;
    let streams = executor.max_threads + executor.queue_capacity + SPARE_STREAMS;
    let opening = Builder::new()
        .max_concurrent_streams(streams as u32)
        .max_pending_accept_reset_streams(streams)
        .max_header_list_size(MAX_HEADER_BYTES)
        .max_send_buffer_size(SEND_BUFFER_BYTES)
        .initial_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
        .handshake(socket.clone());
    tokio::select! {
        biased;
        opened = timeout(3 * server.config.heartbeat, opening) => opened?.map_err(io::Error::other),
        cause = poll_fn(|_| socket.take_end().map_or(Poll::Pending, Poll::Ready)) => Err(cause),
        () = closing(server) => Err(io::ErrorKind::ConnectionAborted.into()),
    }
}

/// Why a call gets no answer from its method.
enum Failure {
    Refused(Refusal),
    Expired,
    /// There is nobody left to tell.
    Gone,
}

impl<T: Into<Refusal>> From<T> for Failure {
    fn from(refusal: T) -> Self {
        Self::Refused(refusal.into())
    }
}

fn refusal(status: Status, message: impl ToString) -> Failure {
    Failure::Refused(Refusal { status, message: message.to_string() })
}

struct Connection<'a> {
    server: &'a Server,
    caller: SocketAddr,
    /// Bytes of requests that are still arriving, and of large replies that have not left.
    held: Arc<AtomicUsize>,
}

impl Connection<'_> {
    async fn call(&self, request: http::Request<RecvStream>, mut respond: SendResponse<Bytes>) {
        let (head, mut body) = request.into_parts();
        if !headers::is_grpc(&head.headers) {
            let mut response = Response::new(());
            *response.status_mut() = StatusCode::UNSUPPORTED_MEDIA_TYPE;
            _ = respond.send_response(response, true);
            return;
        }
        let answered = match self.run(&head, &mut body, &mut respond).await {
            Ok(answer) => self.reply(answer, &mut respond),
            Err(failure) => Err(failure),
        };
        let (code, message) = match &answered {
            Ok(()) | Err(Failure::Gone) => return,
            Err(Failure::Refused(refusal)) => (Code::of(refusal.status), &*refusal.message),
            Err(Failure::Expired) => (Code::DEADLINE_EXCEEDED, "the call ran out of time"),
        };
        let mut trailers = headers::grpc(3);
        status::write(code, message, &mut trailers);
        _ = respond.send_response(response(trailers), true);
    }

    async fn run(
        &self,
        head: &Parts,
        body: &mut RecvStream,
        respond: &mut SendResponse<Bytes>,
    ) -> Result<Answer, Failure> {
        let (context, running) = self.dispatch(head, &self.receive(head, body).await?)?;
        let mut running = Box::pin(running);
        // Unconstrained, or Tokio would make the later calls of a batch wait, to be fair to others.
        if let Some(answer) = unconstrained(&mut running).now_or_never() {
            return Ok(answer);
        }
        let (done, answer) = oneshot::channel();
        self.server.runtime.spawn(async move { _ = done.send(running.await) });
        // Boxed, so that the calls which never get here are small.
        Box::pin(await_answer(answer, context, headers::read_timeout(&head.headers), respond)).await
    }

    async fn receive(&self, head: &Parts, body: &mut RecvStream) -> Result<Bytes, Failure> {
        let limit = self.server.config.payload_bytes;
        let (mut held, room) = (Held::new(&*self.held), HELD_BYTES.max(limit.saturating_mul(2)));
        let received = message::receive(body, limit, |bytes| held.add(bytes) <= room).await;
        let frame = received.map_err(|why| match why {
            Unreadable::Stream(_) => Failure::Gone,
            Unreadable::TooLarge(size) => Refusal::request_too_large(size).into(),
            Unreadable::Malformed(reason) => refusal(Status::BAD_REQUEST, reason),
            Unreadable::Crowded => refusal(
                Status::OVERLOADED,
                format!("this connection has {room} bytes of unfinished calls"),
            ),
        })?;
        message::open(frame, &head.headers, limit).map_err(|why| refusal(Status::BAD_REQUEST, why))
    }

    fn dispatch(
        &self,
        head: &Parts,
        message: &[u8],
    ) -> Result<(CallContext, impl Future<Output = Answer> + Send + use<>), Failure> {
        let path = head.uri.path().trim_start_matches('/');
        let (service, method) = path.rsplit_once('/').unwrap_or((path, ""));
        // As "unimplemented", which is how Java learns that a protobuf service is not here.
        let wrapper =
            Wrapper::read(message).map_err(|why| refusal(Status::SERVICE_NOT_FOUND, why))?;
        if !wrapper.is_hessian() {
            return Err(Refusal::serialization(excerpt(wrapper.serialization)).into());
        }
        Ok(self.server.dispatcher.begin(Request {
            service,
            version: "",
            method,
            descriptor: Some(&hessian::descriptor(&wrapper.types)),
            arguments: &wrapper.values,
            attachments: headers::read_attachments(&head.headers),
            caller: self.caller,
        })?)
    }

    fn reply(&self, answer: Answer, respond: &mut SendResponse<Bytes>) -> Result<(), Failure> {
        let (head, mut frame, trailers) =
            encode(answer).map_err(|why| Refusal::unfit_reply(&why))?;
        let (bytes, limit) = (frame.len() - PREFIX_BYTES, self.server.config.payload_bytes);
        if bytes > limit {
            return Err(Refusal::reply_too_large(TooLarge { bytes, limit }).into());
        }
        if bytes > CALL_BYTES {
            let mut held = Held::new(self.held.clone());
            held.add(bytes);
            frame = Bytes::from_owner(Unsent { frame, _held: held });
        }
        let sent = respond.send_response(response(head), false).and_then(|mut stream| {
            stream.send_data(frame, false)?;
            stream.send_trailers(trailers)
        });
        sent.map_err(|_| Failure::Gone)
    }
}

/// Waits for a method's task. If this ends in any other way, or is dropped, the method is told.
async fn await_answer(
    answer: oneshot::Receiver<Answer>,
    context: CallContext,
    time: Option<Duration>,
    respond: &mut SendResponse<Bytes>,
) -> Result<Answer, Failure> {
    let mut cancel = CancelOnDrop(Some(context));
    let expiry = async {
        match time {
            Some(time) => sleep(time).await,
            None => pending().await,
        }
    };
    tokio::select! {
        biased;
        answer = answer => answer.inspect(|_| cancel.0 = None).map_err(|_| Failure::Gone),
        _ = poll_fn(|context| respond.poll_reset(context)) => Err(Failure::Gone),
        () = expiry => Err(Failure::Expired),
    }
}

/// The headers, the message and the trailers of a reply.
fn encode(answer: Answer) -> hessian::Result<(HeaderMap, Bytes, HeaderMap)> {
    let (mut head, mut trailers) = (headers::grpc(2), HeaderMap::with_capacity(1));
    let value: &dyn Encode = match &answer.outcome {
        Ok(value) => &**value,
        Err(exception) => {
            head.insert(headers::EXCEPTION, BUSINESS_EXCEPTION);
            exception
        }
    };
    status::write_ok(&mut trailers);
    headers::write_attachments(&answer.attachments, &mut trailers)?;
    Ok((head, wrapper::write_reply(value)?, trailers))
}

fn response(headers: HeaderMap) -> Response<()> {
    let mut response = Response::new(());
    *response.headers_mut() = headers;
    response
}

struct CancelOnDrop(Option<CallContext>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.iter().for_each(CallContext::cancel);
    }
}

/// A reply, which counts until `h2` has written it.
struct Unsent {
    frame: Bytes,
    _held: Held<Arc<AtomicUsize>>,
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.frame
    }
}

/// One call's part of what its connection holds.
struct Held<T: Deref<Target = AtomicUsize>> {
    total: T,
    own: usize,
}

impl<T: Deref<Target = AtomicUsize>> Held<T> {
    fn new(total: T) -> Self {
        Self { total, own: 0 }
    }

    /// Returns the new total.
    fn add(&mut self, bytes: usize) -> usize {
        self.own += bytes;
        self.total.fetch_add(bytes, Relaxed) + bytes
    }
}

impl<T: Deref<Target = AtomicUsize>> Drop for Held<T> {
    fn drop(&mut self) {
        self.total.fetch_sub(self.own, Relaxed);
    }
}
