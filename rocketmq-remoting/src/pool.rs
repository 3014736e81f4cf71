//! The client's side: reaching servers by address.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::sync::OnceCell;

use crate::{CallError, Connection, Endpoints, Frame, Handler, NoRequests, Options, Request};

/// Turns an address into a [`Connection`], which takes typed requests. [`Tcp`] is one way, and
/// [`Server::in_process`](crate::Server::in_process) another.
#[async_trait]
pub trait Connector: Send + Sync + 'static {
    /// Connects to `address`. `handler` answers the requests that the server sends.
    async fn connect(
        &self,
        address: &str,
        options: Options,
        handler: Box<dyn Handler>,
    ) -> io::Result<Connection>;
}

/// Connects to `host:port` over TCP.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tcp;

#[async_trait]
impl Connector for Tcp {
    async fn connect(
        &self,
        address: &str,
        options: Options,
        handler: Box<dyn Handler>,
    ) -> io::Result<Connection> {
        let socket = TcpStream::connect(address).await?;
        let endpoints = Endpoints::prepare(&socket)?;
        Ok(Connection::open(socket, endpoints, options, handler))
    }
}

type NewHandler = dyn Fn(&str) -> Box<dyn Handler> + Send + Sync;

/// One connection for each address, opened on first use and again once it has closed. Dropping the
/// pool closes them all.
pub struct Pool {
    connector: Arc<dyn Connector>,
    options: Options,
    new_handler: Box<NewHandler>,
    slots: Mutex<HashMap<String, Arc<OnceCell<Connection>>>>,
}

/// Over TCP, expecting no requests from the servers.
impl Default for Pool {
    fn default() -> Self {
        Self::new(Arc::new(Tcp), Options::default(), |_| NoRequests)
    }
}

impl Pool {
    /// A pool that calls `new_handler` with the address of each connection that it opens.
    pub fn new<H: Handler>(
        connector: Arc<dyn Connector>,
        options: Options,
        new_handler: impl Fn(&str) -> H + Send + Sync + 'static,
    ) -> Self {
        let new_handler =
            Box::new(move |address: &str| Box::new(new_handler(address)) as Box<dyn Handler>);
        Self { connector, options, new_handler, slots: Mutex::default() }
    }

    /// The connection to `address`. Callers that need a new one at the same time share it.
    pub async fn get(&self, address: &str) -> Result<Connection, CallError> {
        let connect = || self.connector.connect(address, self.options, (self.new_handler)(address));
        match self.slot(address).get_or_try_init(connect).await {
            Ok(connection) => Ok(connection.clone()),
            Err(cause) => Err(CallError::Connect { address: address.to_owned(), cause }),
        }
    }

    /// Connects if need be, sends a request and waits for its reply, all within `timeout`.
    pub async fn call(
        &self,
        address: &str,
        request: &impl Request,
        body: &[u8],
        timeout: Duration,
    ) -> Result<Frame, CallError> {
        let exchange = async {
            let connection = self.get(address).await?;
            connection.ready().await;
            connection.start(request, body)?.await
        };
        tokio::time::timeout(timeout, exchange).await.unwrap_or(Err(CallError::TimedOut(timeout)))
    }

    /// Closes every connection, and waits until what was queued on them is written.
    pub async fn close(&self) {
        for connection in self.start_closing() {
            connection.closed().await;
        }
    }

    fn slot(&self, address: &str) -> Arc<OnceCell<Connection>> {
        let mut slots = self.slots.lock();
        match slots.get(address) {
            Some(slot) if !slot.get().is_some_and(Connection::is_closed) => slot.clone(),
            _ => {
                slots.retain(|_, slot| match slot.get() {
                    Some(connection) => !connection.is_closed(),
                    None => Arc::strong_count(slot) > 1,
                });
                slots.entry(address.to_owned()).or_default().clone()
            }
        }
    }

    fn start_closing(&self) -> Vec<Connection> {
        let slots = std::mem::take(&mut *self.slots.lock());
        slots.values().filter_map(|slot| slot.get().cloned()).inspect(Connection::close).collect()
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.start_closing();
    }
}
