//! Runs the calls of one connection on `h2`, all in that connection's task.
//!
//! A general HTTP server spawns a task for each call. Without that, the calls that one read brings
//! or one sync completes are handled together, and their answers leave in one write.

use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use h2::server::{Connection, SendResponse};
use h2::{Ping, PingPong, Reason, SendStream};
use hyper::body::{Body, Frame};
use hyper::{Request, Response};
use rocketmq_remoting::{Stream, Ticket};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tonic::codegen::Service;

use super::account::{Account, Charge};
use super::request::RequestBody;
use crate::config::GrpcConfig;

const PREFACE_TIMEOUT: Duration = Duration::from_secs(10);
/// A peer that has vanished is noticed by a ping that it leaves unanswered for this long.
const PING_PERIOD: Duration = Duration::from_secs(60);
/// How long the calls in progress get to finish when the proxy stops.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
/// Lets one producer fill a fast link.
const WINDOW_BYTES: u32 = 4 << 20;
const MAX_HEADER_BYTES: u32 = 16 << 10;

/// What an open call is taken to cost at least.
const CALL_BYTES: usize = 4 << 10;

/// Serves `stream` until the client leaves, or `stopping` is cancelled and its calls are done.
pub(super) async fn serve<S>(
    stream: impl Stream,
    mut service: S,
    config: &GrpcConfig,
    (mut ticket, account): (Ticket, &Account),
    stopping: CancellationToken,
) -> io::Result<()>
where
    S: Service<Request<RequestBody>, Response = Response<tonic::body::Body>, Error = Infallible>,
{
    let max_calls = config.concurrency_limit_per_connection;
    let handshake = h2::server::Builder::new()
        .max_concurrent_streams(max_calls)
        // By default, 21 cancelled calls in one read would end the connection.
        .max_pending_accept_reset_streams(max_calls as usize)
        .max_header_list_size(MAX_HEADER_BYTES)
        .initial_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
        .handshake(stream);
    let mut connection = tokio::select! {
        opened = timeout(PREFACE_TIMEOUT, handshake) => opened?.map_err(io::Error::other)?,
        () = stopping.cancelled() => return Ok(()),
    };
    let pings = connection.ping_pong();
    let mut calls = FuturesUnordered::new();
    let mut drive = |connection: &mut Connection<_, Unsent>, context: &mut Context<'_>| {
        while let Poll::Ready(accepted) = connection.poll_accept(context) {
            let Some((request, respond)) = accepted.transpose().map_err(io::Error::other)? else {
                return Poll::Ready(Ok(()));
            };
            let charge = Arc::new(account.charge(CALL_BYTES));
            let request =
                RequestBody::of(request, config.max_decoding_message_size, charge.clone());
            calls.push(answer(service.call(request), respond, charge, account));
        }
        // A call fails only by being reset, which is the client's business.
        while let Poll::Ready(Some(_)) = calls.poll_next_unpin(context) {
            ticket.note_progress();
        }
        ticket.hold(account.bytes());
        Poll::Pending
    };

    tokio::select! {
        biased;
        ended = poll_fn(|context| drive(&mut connection, context)) => return ended,
        () = vanished(pings) => return Err(io::ErrorKind::TimedOut.into()),
        () = stopping.cancelled() => connection.graceful_shutdown(),
    }
    timeout(DRAIN_TIMEOUT, poll_fn(|context| drive(&mut connection, context))).await?
}

async fn vanished(pings: Option<PingPong>) {
    let Some(mut pings) = pings else { return std::future::pending().await };
    loop {
        sleep(PING_PERIOD).await;
        if !matches!(timeout(PING_PERIOD, pings.ping(Ping::opaque())).await, Ok(Ok(_))) {
            return;
        }
    }
}

/// Writes what `call` answers. A reset drops the call, so that an abandoned receive leases nothing.
async fn answer(
    call: impl Future<Output = Result<Response<tonic::body::Body>, Infallible>>,
    mut respond: SendResponse<Unsent>,
    request: Arc<Charge>,
    account: &Account,
) -> Result<(), h2::Error> {
    let mut call = pin!(call);
    let Ok(response) = poll_fn(|context| {
        if account.is_overdrawn() {
            return Poll::Ready(Err(Reason::ENHANCE_YOUR_CALM.into()));
        }
        unless_reset(respond.poll_reset(context), || call.as_mut().poll(context))
    })
    .await?;
    let (head, mut body) = response.into_parts();
    let mut output = respond.send_response(Response::from_parts(head, ()), body.is_end_stream())?;
    let mut is_first = true;
    while !body.is_end_stream() {
        let next = poll_fn(|context| match Pin::new(&mut body).poll_frame(context) {
            Poll::Pending => unless_reset(output.poll_reset(context), || Poll::Pending),
            Poll::Ready(frame) => Poll::Ready(Ok(frame)),
        });
        match next.await?.transpose().map_err(|_| Reason::INTERNAL_ERROR)?.map(Frame::into_data) {
            Some(Ok(data)) => {
                let data = Unsent::new(data, account);
                if !std::mem::take(&mut is_first) {
                    // A request that is still open is not read meanwhile, and can fill the window.
                    let is_open = Arc::strong_count(&request) > 1;
                    let _unread = is_open.then(|| account.charge(WINDOW_BYTES as usize));
                    room(&mut output).await?;
                }
                output.send_data(data, false)?;
            }
            Some(Err(last)) => {
                return output.send_trailers(last.into_trailers().unwrap_or_default());
            }
            None => return output.send_data(Unsent::new(Bytes::new(), account), true),
        }
    }
    Ok(())
}

fn unless_reset<T>(
    reset: Poll<Result<Reason, h2::Error>>,
    poll: impl FnOnce() -> Poll<T>,
) -> Poll<Result<T, h2::Error>> {
    match reset {
        Poll::Ready(reason) => Poll::Ready(Err(reason?.into())),
        Poll::Pending => poll().map(Ok),
    }
}

/// Waits until the client has taken what was written before.
async fn room(output: &mut SendStream<Unsent>) -> Result<(), h2::Error> {
    output.reserve_capacity(1);
    while output.capacity() == 0 {
        poll_fn(|context| output.poll_capacity(context)).await.ok_or(Reason::CANCEL)??;
    }
    Ok(())
}

/// Part of an answer, which counts until `h2` has written it.
struct Unsent {
    data: Bytes,
    _charge: Charge,
}

impl Unsent {
    fn new(data: Bytes, account: &Account) -> Self {
        Self { _charge: account.charge(data.len()), data }
    }
}

impl Buf for Unsent {
    fn remaining(&self) -> usize {
        self.data.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.data
    }

    fn advance(&mut self, count: usize) {
        self.data.advance(count);
    }
}
