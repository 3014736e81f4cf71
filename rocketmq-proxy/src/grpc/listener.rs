//! Accepts connections, in TLS or plain text, and runs HTTP/2 on each.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rocketmq_remoting::transport::{Accepted, Acceptor};
use rocketmq_remoting::{Admission, Endpoints, Stream, Ticket};
use rocketmq_runtime::ChildServiceContext;
use tokio::io::BufReader;
use tokio::net::{TcpListener, TcpStream};

use super::account::Account;
use super::http2;
use super::service::ProxyGrpcService;
use crate::proto::messaging_service_server::MessagingServiceServer;
use crate::runtime::Core;

/// How long a new connection may stay silent.
const FIRST_BYTE: Duration = Duration::from_secs(60);
/// By itself `h2` would read 8 KiB at a time.
const READ_BYTES: usize = 64 << 10;

pub(crate) struct GrpcListener(pub Acceptor);

impl GrpcListener {
    /// Serves `listener` until `tasks` is stopped.
    pub fn serve(self, listener: TcpListener, core: Arc<Core>, tasks: &ChildServiceContext) {
        let (this, connections) = (Arc::new(self), tasks.clone());
        let admission = Admission::new(core.processor.config.buffer_limit());
        tasks.spawn_until_stopped(async move {
            loop {
                let (socket, ticket) = admission.accept(&listener).await;
                let (this, core) = (this.clone(), core.clone());
                connections.spawn(async move {
                    let (peer, evicted) = (socket.peer_addr().ok(), ticket.evicted());
                    let served = evicted.run_until_cancelled(this.run(socket, ticket, core)).await;
                    if let Some(Err(error)) = served {
                        tracing::debug!(?peer, %error, "gRPC connection lost");
                    }
                });
            }
        });
    }

    async fn run(&self, socket: TcpStream, ticket: Ticket, core: Arc<Core>) -> io::Result<()> {
        let stopping = core.processor.stopping.child_token();
        match stopping.run_until_cancelled(self.0.accept(socket, FIRST_BYTE)).await.flatten() {
            Some((Accepted::Plain(stream), ends)) => speak_http2(stream, ends, ticket, core).await,
            Some((Accepted::Tls(stream), ends)) => speak_http2(stream, ends, ticket, core).await,
            None => Ok(()),
        }
    }
}

async fn speak_http2(
    stream: impl Stream,
    endpoints: Endpoints,
    ticket: Ticket,
    core: Arc<Core>,
) -> io::Result<()> {
    let config = &core.processor.config;
    let (config, account) = (&config.grpc, Account::new(config.buffer_limit()));
    let service = ProxyGrpcService::new(core.clone(), endpoints, account.clone());
    let service = MessagingServiceServer::new(service)
        .max_decoding_message_size(config.max_decoding_message_size)
        .max_encoding_message_size(config.max_encoding_message_size);
    let stream = BufReader::with_capacity(READ_BYTES, stream);
    let stopping = core.processor.stopping.child_token();
    http2::serve(stream, service, config, (ticket, &account), stopping).await
}
