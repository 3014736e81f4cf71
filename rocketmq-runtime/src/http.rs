//! The small HTTP server behind the probes, the metrics and the console.

use std::{convert::Infallible, time::Duration};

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
    time::{sleep, timeout},
};

use crate::ChildServiceContext;

/// Accepting fails while the process is out of descriptors; trying again at once would spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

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
        loop {
            let Ok((socket, peer)) = listener.accept().await else {
                sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let answer = answer.clone();
            let service = service_fn(move |mut request: Request<Incoming>| {
                request.extensions_mut().insert(peer);
                let response = answer(request);
                async { Ok::<_, Infallible>(response.await) }
            });
            let connection = http1::Builder::new()
                .keep_alive(false)
                .serve_connection(TokioIo::new(socket), service);
            connections
                .spawn_until_stopped(async move { drop(timeout(patience, connection).await) });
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
