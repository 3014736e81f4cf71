//! Accepts connections, in TLS or plain text, and runs HTTP/2 on each.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rocketmq_remoting::transport::{Accepted, Acceptor};
use rocketmq_remoting::{Endpoints, Stream};
use rocketmq_runtime::ChildServiceContext;
use tokio::io::BufReader;
use tokio::net::{TcpListener, TcpStream};

use super::http2;
use super::service::ProxyGrpcService;
use crate::proto::messaging_service_server::MessagingServiceServer;
use crate::runtime::Core;

/// The pause after a failed accept, which most often means that no file descriptor is free.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
/// How long a new connection may stay silent.
const FIRST_BYTE: Duration = Duration::from_secs(60);
/// By itself `h2` would read 8 KiB at a time.
const READ_BYTES: usize = 64 << 10;

pub(crate) struct GrpcListener(pub Acceptor);

impl GrpcListener {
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
        let stopping = core.processor.stopping.child_token();
        match stopping.run_until_cancelled(self.0.accept(socket, FIRST_BYTE)).await.flatten() {
            Some((Accepted::Plain(stream), endpoints)) => {
                speak_http2(stream, endpoints, core).await
            }
            Some((Accepted::Tls(stream), endpoints)) => speak_http2(stream, endpoints, core).await,
            None => Ok(()),
        }
    }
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
