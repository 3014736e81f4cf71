//! Accepts connections and gives each a handler.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use crate::connection::drive;
use crate::transport::{Accepted, Acceptor};
use crate::{Admission, Connection, Connector, Endpoints, Handler, Options, Stream, Ticket};

/// The room in each direction of an in-process connection.
const PIPE_BYTES: usize = 256 << 10;

/// Serves any number of listeners and streams. Dropping it starts a shutdown and does not wait.
pub struct Server {
    shared: Arc<Shared>,
    _stop_on_drop: DropGuard,
}

struct Shared {
    options: Options,
    admission: Admission,
    new_handler: Box<dyn Fn(Connection) -> Box<dyn Handler> + Send + Sync>,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

impl Server {
    /// A server that calls `new_handler` for each connection.
    pub fn new<H: Handler>(
        options: Options,
        new_handler: impl Fn(Connection) -> H + Send + Sync + 'static,
    ) -> Self {
        let shared = Shared {
            options,
            admission: Admission::new(options.max_buffered_bytes),
            new_handler: Box::new(move |connection| Box::new(new_handler(connection))),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
        };
        Self { _stop_on_drop: shared.stopping.clone().drop_guard(), shared: Arc::new(shared) }
    }

    /// Accepts plain text from `listener` until shutdown, and returns its address.
    pub fn listen(&self, listener: TcpListener) -> io::Result<SocketAddr> {
        self.listen_with(listener, Acceptor::default())
    }

    /// The same for the kinds of connection that `acceptor` takes.
    pub fn listen_with(&self, listener: TcpListener, acceptor: Acceptor) -> io::Result<SocketAddr> {
        let address = listener.local_addr()?;
        let accepting = Arc::clone(&self.shared).accept_from(listener, acceptor);
        self.shared.tasks.spawn(self.shared.stopping.clone().run_until_cancelled_owned(accepting));
        Ok(address)
    }

    /// Serves a stream that was accepted elsewhere.
    pub fn serve(&self, stream: impl Stream, endpoints: Endpoints) {
        if let Some(ticket) = self.shared.admission.admit(endpoints.peer) {
            self.shared.serve(stream, endpoints, Some(ticket));
        }
    }

    /// A connector that reaches this server through memory, whatever address it is given.
    pub fn in_process(&self) -> Arc<dyn Connector> {
        self.pipes().connector_for(Endpoints::IN_PROCESS.peer)
    }

    /// Makes such connectors for a program that acts on behalf of others.
    pub fn pipes(&self) -> Pipes {
        Pipes(self.shared.clone())
    }

    /// Stops accepting, answers or refuses every request in progress, and waits until all
    /// connections have closed, which [`Options::drain_timeout`] bounds.
    pub async fn shutdown(&self) {
        self.shared.stopping.cancel();
        self.shared.tasks.close();
        self.shared.tasks.wait().await;
    }
}

impl Shared {
    async fn accept_from(self: Arc<Self>, listener: TcpListener, acceptor: Acceptor) {
        loop {
            let (socket, ticket) = self.admission.accept(&listener).await;
            let opening = self.clone().open(socket, acceptor.clone(), ticket);
            self.tasks.spawn(self.stopping.child_token().run_until_cancelled_owned(opening));
        }
    }

    async fn open(self: Arc<Self>, socket: TcpStream, acceptor: Acceptor, ticket: Ticket) {
        let ticket = Some(ticket);
        match acceptor.accept(socket, self.options.idle_timeout).await {
            Some((Accepted::Plain(stream), endpoints)) => self.serve(stream, endpoints, ticket),
            Some((Accepted::Tls(stream), endpoints)) => self.serve(stream, endpoints, ticket),
            None => {}
        }
    }

    /// A pipe has no ticket: its other end is this process.
    fn serve(&self, stream: impl Stream, endpoints: Endpoints, ticket: Option<Ticket>) {
        let connection = Connection::new(endpoints, self.options, self.stopping.child_token());
        let handler = (self.new_handler)(connection.clone());
        self.tasks.spawn(drive(stream, connection, handler, ticket));
    }
}

/// The way to a [`Server`] through memory.
#[derive(Clone)]
pub struct Pipes(Arc<Shared>);

impl Pipes {
    /// A connector whose connections the server takes to come from `peer`.
    pub fn connector_for(&self, peer: SocketAddr) -> Arc<dyn Connector> {
        Arc::new(Pipe { server: self.0.clone(), peer })
    }
}

struct Pipe {
    server: Arc<Shared>,
    peer: SocketAddr,
}

#[async_trait]
impl Connector for Pipe {
    async fn connect(
        &self,
        _: &str,
        options: Options,
        handler: Box<dyn Handler>,
    ) -> io::Result<Connection> {
        if self.server.stopping.is_cancelled() {
            return Err(io::Error::new(io::ErrorKind::ConnectionRefused, "the server has stopped"));
        }
        let (client_end, server_end) = tokio::io::duplex(PIPE_BYTES);
        self.server.serve(server_end, Endpoints { peer: self.peer, ..Endpoints::IN_PROCESS }, None);
        Ok(Connection::open(client_end, Endpoints::IN_PROCESS, options, handler))
    }
}
