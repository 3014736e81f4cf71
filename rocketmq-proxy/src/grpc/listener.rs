//! Accepts connections, tells TLS from plain text by the first byte, and runs HTTP/2 on each.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rocketmq_remoting::{Endpoints, Stream};
use rocketmq_runtime::ChildServiceContext;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tonic::codegen::Service;

use super::service::ProxyGrpcService;
use super::tls;
use crate::ProxyResult;
use crate::config::{GrpcConfig, TlsMode};
use crate::proto::messaging_service_server::MessagingServiceServer;
use crate::runtime::Core;

const TLS_HANDSHAKE_RECORD: u8 = 0x16;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// The pause after a failed accept, which most often means that no file descriptor is free.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
/// A peer that has vanished is noticed after this much silence and an unanswered ping.
const PING_AFTER: Duration = Duration::from_secs(60);
/// How long the requests in progress get to finish when the proxy stops.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
/// Lets one producer fill a fast link, and bounds what a connection can make the proxy buffer.
const WINDOW_BYTES: u32 = 4 << 20;

pub(crate) struct GrpcListener {
    mode: TlsMode,
    tls: TlsAcceptor,
}

impl GrpcListener {
    pub fn new(config: &GrpcConfig) -> ProxyResult<Self> {
        Ok(Self { mode: config.tls_mode, tls: tls::acceptor(config)? })
    }

    /// Serves `listener` until `tasks` is stopped.
    pub fn serve(self, listener: TcpListener, core: Arc<Core>, tasks: &ChildServiceContext) {
        let (this, connections) = (Arc::new(self), tasks.clone());
        tasks.spawn_until_stopped(async move {
            loop {
                match listener.accept().await {
                    Ok((socket, peer)) => {
                        let (this, core) = (this.clone(), core.clone());
                        connections.spawn(async move {
                            if let Err(error) = this.run(socket, core).await {
                                tracing::debug!(%peer, %error, "gRPC connection lost");
                            }
                        });
                    }
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a gRPC connection");
                        tokio::time::sleep(ACCEPT_RETRY).await;
                    }
                }
            }
        });
    }

    async fn run(&self, socket: TcpStream, core: Arc<Core>) -> io::Result<()> {
        let endpoints = Endpoints::prepare(&socket)?;
        let (stopping, mut first) = (core.processor.stopping.clone(), [0]);
        opening(&stopping, socket.peek(&mut first)).await?;
        match (first == [TLS_HANDSHAKE_RECORD], self.mode) {
            (true, TlsMode::Disabled) | (false, TlsMode::Enforcing) => {
                return Err(io::Error::other(
                    "grpc.tlsMode does not allow this kind of connection",
                ));
            }
            (true, _) => {
                let stream = opening(&stopping, self.tls.accept(socket)).await?;
                speak_http2(stream, endpoints, core).await
            }
            (false, _) => speak_http2(socket, endpoints, core).await,
        }
        .map_err(io::Error::other)
    }
}

/// Runs a step that comes before HTTP/2, unless the client dawdles or the proxy stops.
async fn opening<T>(
    stopping: &CancellationToken,
    step: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let done = stopping.run_until_cancelled(timeout(HANDSHAKE_TIMEOUT, step)).await;
    done.ok_or(io::ErrorKind::ConnectionAborted)??
}

async fn speak_http2(
    stream: impl Stream,
    endpoints: Endpoints,
    core: Arc<Core>,
) -> hyper::Result<()> {
    let config = &core.processor.config.grpc;
    let service = MessagingServiceServer::new(ProxyGrpcService::new(core.clone(), endpoints))
        .max_decoding_message_size(config.max_decoding_message_size)
        .max_encoding_message_size(config.max_encoding_message_size);
    let connection = http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .auto_date_header(false)
        .keep_alive_interval(PING_AFTER)
        .max_concurrent_streams(config.concurrency_limit_per_connection)
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
        .serve_connection(
            TokioIo::new(stream),
            service_fn(move |request: hyper::Request<hyper::body::Incoming>| {
                service.clone().call(request)
            }),
        );
    let mut connection = pin!(connection);
    tokio::select! {
        ended = &mut connection => return ended,
        () = core.processor.stopping.child_token().cancelled_owned() => {}
    }
    connection.as_mut().graceful_shutdown();
    timeout(DRAIN_TIMEOUT, connection).await.unwrap_or(Ok(()))
}
