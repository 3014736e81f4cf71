//! Accepts connections, tells TLS from plain text by the first byte, and runs HTTP/2 on each.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rocketmq_remoting::{Endpoints, Stream};
use rocketmq_runtime::ChildServiceContext;
use tokio::io::BufReader;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::service::ProxyGrpcService;
use super::{http2, tls};
use crate::ProxyResult;
use crate::config::{GrpcConfig, TlsMode};
use crate::proto::messaging_service_server::MessagingServiceServer;
use crate::runtime::Core;

const TLS_HANDSHAKE_RECORD: u8 = 0x16;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// The pause after a failed accept, which most often means that no file descriptor is free.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
/// By itself `h2` would read 8 KiB at a time.
const READ_BYTES: usize = 64 << 10;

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
                Err(io::Error::other("grpc.tlsMode does not allow this kind of connection"))
            }
            (true, _) => {
                let stream = opening(&stopping, self.tls.accept(socket)).await?;
                speak_http2(stream, endpoints, core).await
            }
            (false, _) => speak_http2(socket, endpoints, core).await,
        }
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

async fn speak_http2(stream: impl Stream, endpoints: Endpoints, core: Arc<Core>) -> io::Result<()> {
    let config = &core.processor.config.grpc;
    let service = MessagingServiceServer::new(ProxyGrpcService::new(core.clone(), endpoints))
        .max_decoding_message_size(config.max_decoding_message_size)
        .max_encoding_message_size(config.max_encoding_message_size);
    let stream = BufReader::with_capacity(READ_BYTES, stream);
    let stopping = core.processor.stopping.child_token();
    http2::serve(stream, service, config.concurrency_limit_per_connection, stopping).await
}
