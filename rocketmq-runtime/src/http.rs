//! The small HTTP server behind the probes, the metrics and the console.

use std::{collections::VecDeque, convert::Infallible, time::Duration};

use hyper::{
    Request, Response, StatusCode,
    body::Incoming,
    header::{ALLOW, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio::{
    net::TcpListener,
    sync::oneshot,
    time::{sleep, timeout},
};

use crate::ChildServiceContext;

/// Accepting fails while the process is out of descriptors; trying again at once would spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// One more closes the oldest, so that connections which say nothing cannot keep out a probe.
const MAX_CONNECTIONS: usize = 128;

/// A longer request line and headers are answered 431.
const MAX_HEAD_BYTES: usize = 64 << 10;

/// Answers one request on each connection, which may last for `patience`, until `context` stops.
/// The request's extensions hold the peer's `SocketAddr`.
pub fn serve<F: Future<Output = Response<String>> + Send + 'static>(
    listener: TcpListener,
    context: &ChildServiceContext,
    patience: Duration,
    answer: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static,
) {
    let connections = context.clone();
    context.spawn_until_stopped(async move {
        // Oldest first. Dropping one ends its connection.
        let mut open = VecDeque::<oneshot::Sender<()>>::new();
        loop {
            let Ok((socket, peer)) = listener.accept().await else {
                sleep(ACCEPT_PAUSE).await;
                continue;
            };
            open.retain(|connection| !connection.is_closed());
            if open.len() == MAX_CONNECTIONS {
                tracing::debug!("closing the oldest of {MAX_CONNECTIONS} HTTP connections");
                open.pop_front();
            }
            let (keep, ousted) = oneshot::channel();
            open.push_back(keep);
            let answer = answer.clone();
            let service = service_fn(move |mut request: Request<Incoming>| {
                request.extensions_mut().insert(peer);
                let response = answer(request);
                async { Ok::<_, Infallible>(response.await) }
            });
            let connection = http1::Builder::new()
                .keep_alive(false)
                .max_buf_size(MAX_HEAD_BYTES)
                .serve_connection(TokioIo::new(socket), service);
            connections.spawn_until_stopped(async move {
                tokio::select! {
                    _ = timeout(patience, connection) => {}
                    _ = ousted => {}
                }
            });
            // Lets the ousted connection close before the next is accepted.
            tokio::task::yield_now().await;
        }
    });
}

pub(crate) fn not_allowed(allowed: &'static str) -> Response<String> {
    let mut response = reply(StatusCode::METHOD_NOT_ALLOWED, &format!("use {allowed}"));
    response.headers_mut().insert(ALLOW, HeaderValue::from_static(allowed));
    response
}

pub(crate) fn reply(status: StatusCode, text: &str) -> Response<String> {
    let mut response = Response::new(format!("{text}\n"));
    *response.status_mut() = status;
    response
}

#[cfg(test)]
mod tests {
    use std::future::ready;
    use std::net::SocketAddr;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpStream;

    use super::*;
    use crate::ServiceContext;

    async fn start(context: &ChildServiceContext) -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        serve(listener, context, Duration::from_hours(1), |_| ready(reply(StatusCode::OK, "")));
        address
    }

    async fn status(mut socket: TcpStream, request: &str) -> String {
        socket.write_all(request.as_bytes()).await.unwrap();
        let mut start = [0; 12];
        socket.read_exact(&mut start).await.unwrap();
        String::from_utf8_lossy(&start[9..]).into()
    }

    #[tokio::test]
    async fn one_connection_more_than_the_limit_closes_the_oldest() {
        let context = ServiceContext::current().child("http");
        let (address, mut sockets) = (start(&context).await, VecDeque::new());
        for _ in 0..=MAX_CONNECTIONS {
            sockets.push_back(TcpStream::connect(address).await.unwrap());
        }
        assert_eq!(sockets.pop_front().unwrap().read(&mut [0]).await.unwrap(), 0);
        assert_eq!(status(sockets.pop_front().unwrap(), "GET / HTTP/1.0\r\n\r\n").await, "200");
    }

    #[tokio::test]
    async fn a_head_that_has_not_ended_at_the_limit_is_refused() {
        let context = ServiceContext::current().child("http");
        let address = start(&context).await;
        for (end, expected) in [("\r\n\r\n", "200"), ("more", "431")] {
            let (start, length) = ("GET / HTTP/1.0\r\nlong: ", MAX_HEAD_BYTES - end.len());
            let request = [start, &"x".repeat(length - start.len()), end].concat();
            assert_eq!(
                status(TcpStream::connect(address).await.unwrap(), &request).await,
                expected
            );
        }
    }
}
