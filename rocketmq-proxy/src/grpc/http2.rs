//! Runs the calls of one connection on `h2`, all in that connection's task.
//!
//! A general HTTP server spawns a task for each call. Without that, the calls that one read brings
//! or one sync completes are handled together, and their answers leave in one write.

use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use h2::server::{Connection, SendResponse};
use h2::{Ping, PingPong, Reason, RecvStream, SendStream};
use hyper::body::{Body, Frame};
use hyper::{Request, Response};
use rocketmq_remoting::Stream;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tonic::codegen::Service;

const PREFACE_TIMEOUT: Duration = Duration::from_secs(10);
/// A peer that has vanished is noticed by a ping that it leaves unanswered for this long.
const PING_PERIOD: Duration = Duration::from_secs(60);
/// How long the calls in progress get to finish when the proxy stops.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
/// Lets one producer fill a fast link.
const WINDOW_BYTES: u32 = 4 << 20;
const MAX_HEADER_BYTES: u32 = 16 << 10;

/// Serves `stream` until the client leaves, or `stopping` is cancelled and its calls are done.
pub(super) async fn serve<S>(
    stream: impl Stream,
    mut service: S,
    max_calls: u32,
    stopping: CancellationToken,
) -> io::Result<()>
where
    S: Service<Request<RequestBody>, Response = Response<tonic::body::Body>, Error = Infallible>,
{
    let handshake = h2::server::Builder::new()
        .max_concurrent_streams(max_calls)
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
    let mut drive = |connection: &mut Connection<_, Bytes>, context: &mut Context<'_>| {
        while let Poll::Ready(accepted) = connection.poll_accept(context) {
            let Some((request, respond)) = accepted.transpose().map_err(io::Error::other)? else {
                return Poll::Ready(Ok(()));
            };
            calls.push(answer(service.call(request.map(RequestBody)), respond));
        }
        // A call fails only by being reset, which is the client's business.
        while let Poll::Ready(Some(_)) = calls.poll_next_unpin(context) {}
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
    mut respond: SendResponse<Bytes>,
) -> Result<(), h2::Error> {
    let mut call = pin!(call);
    let Ok(response) = poll_fn(|context| {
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
                if !std::mem::take(&mut is_first) {
                    room(&mut output).await?;
                }
                output.send_data(data, false)?;
            }
            Some(Err(last)) => {
                return output.send_trailers(last.into_trailers().unwrap_or_default());
            }
            None => return output.send_data(Bytes::new(), true),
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
async fn room(output: &mut SendStream<Bytes>) -> Result<(), h2::Error> {
    output.reserve_capacity(1);
    while output.capacity() == 0 {
        poll_fn(|context| output.poll_capacity(context)).await.ok_or(Reason::CANCEL)??;
    }
    Ok(())
}

/// The data of a request. gRPC clients send no trailers.
pub(super) struct RequestBody(RecvStream);

impl Body for RequestBody {
    type Data = Bytes;
    type Error = h2::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, h2::Error>>> {
        let data = ready!(self.0.poll_data(context));
        Poll::Ready(data.map(|data| {
            let data = data?;
            self.0.flow_control().release_capacity(data.len())?;
            Ok(Frame::data(data))
        }))
    }
}
