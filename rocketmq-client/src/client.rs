//! The connections that everything else shares, and typed calls over them.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use rocketmq_auth::Credentials;
use rocketmq_common::UniqueIds;
use rocketmq_remoting::transport::Tls;
use rocketmq_remoting::{
    CallError, Connection, Connector, Frame, Options, Pool, Reply, Request, ResponseCode, Tcp,
};
use tokio::time::error::Elapsed;

use crate::inbound::{Hook, Inbound, Listeners};
use crate::routing::Routing;
use crate::{Error, LocalBroker, Result};

/// Connections to a cluster, and what is known of its routes. Clones share them.
///
/// Connections open on first use, and close when the last clone, producer and consumer is dropped.
#[derive(Clone)]
pub struct Client(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub id: String,
    pub timeout: Duration,
    pub routing: Routing,
    pub listeners: Arc<Listeners>,
    pub unique_ids: UniqueIds,
    pub local: Option<Arc<dyn LocalBroker>>,
    pool: Pool,
}

/// The settings of a [`Client`].
#[must_use]
pub struct ClientBuilder {
    name_servers: String,
    id: Option<String>,
    timeout: Duration,
    route_lifetime: Duration,
    connector: Arc<dyn Connector>,
    credentials: Option<Credentials>,
    hook: Option<Hook>,
    local: Option<Arc<dyn LocalBroker>>,
}

impl ClientBuilder {
    /// The name under which brokers list this client's producers and consumers.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// How long one request may take, beyond any time that it asks a broker to wait. 5 s by default.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// How long a route is used before it is fetched again. 30 s by default.
    pub fn route_lifetime(self, route_lifetime: Duration) -> Self {
        Self { route_lifetime, ..self }
    }

    /// How addresses are reached. [`Tcp`] by default.
    pub fn connector(self, connector: Arc<dyn Connector>) -> Self {
        Self { connector, ..self }
    }

    /// Offers each single send to a broker in this process before it takes a connection.
    pub fn local_broker(self, broker: Arc<dyn LocalBroker>) -> Self {
        Self { local: Some(broker), ..self }
    }

    /// Reaches every server over TLS.
    pub fn tls(self, tls: Tls) -> Self {
        self.connector(Arc::new(tls))
    }

    /// Signs every request.
    pub fn credentials(self, credentials: Credentials) -> Self {
        Self { credentials: Some(credentials), ..self }
    }

    /// Sees each request that a server sends, with that server's address, before the client does.
    /// It answers with a reply, or passes with `None`. It must not block.
    pub fn on_request(
        self,
        hook: impl Fn(&str, &Frame) -> Option<Reply> + Send + Sync + 'static,
    ) -> Self {
        Self { hook: Some(Arc::new(hook)), ..self }
    }

    /// Checks the settings. Nothing is sent yet.
    pub fn build(self) -> Result<Client> {
        if self.timeout.is_zero() {
            return Err(Error::invalid("with a timeout of zero, every request would fail"));
        }
        let routing = Routing::new(&self.name_servers, self.route_lifetime)?;
        let listeners = Arc::new(Listeners::new(self.hook));
        let connector = self.credentials.iter().fold(self.connector, |plain, it| it.sign(plain));
        let pool = Pool::new(connector, Options::default(), {
            let listeners = listeners.clone();
            move |address| Inbound::new(address, listeners.clone())
        });
        let id = self.id.unwrap_or_else(|| format!("rust@{:016x}", fastrand::u64(..)));
        let (timeout, local, unique_ids) = (self.timeout, self.local, UniqueIds::default());
        Ok(Client(Arc::new(Shared { id, timeout, routing, listeners, unique_ids, local, pool })))
    }
}

impl Client {
    /// A client with default settings; see [`builder`](Self::builder).
    pub fn new(name_servers: &str) -> Result<Self> {
        Self::builder(name_servers).build()
    }

    /// Starts from one or more name servers, each `host:port`, separated by `;` or `,`.
    pub fn builder(name_servers: &str) -> ClientBuilder {
        ClientBuilder {
            name_servers: name_servers.to_owned(),
            id: None,
            timeout: Duration::from_secs(5),
            route_lifetime: Duration::from_secs(30),
            connector: Arc::new(Tcp),
            credentials: None,
            hook: None,
            local: None,
        }
    }

    /// The name that brokers know this client by.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// How long one request may take.
    pub fn timeout(&self) -> Duration {
        self.0.timeout
    }

    /// The shared connection to a server, opened if need be.
    pub async fn connection(&self, address: &str) -> Result<Connection> {
        let opened = tokio::time::timeout(self.timeout(), self.0.pool.get(address)).await;
        let opened = opened.unwrap_or_else(|elapsed| Err(unreachable(address, elapsed)));
        opened.map_err(Error::calling(address))
    }

    /// Sends any request to a server and returns its reply, whatever outcome that reports.
    pub async fn call(
        &self,
        address: &str,
        request: &impl Request,
        body: &[u8],
        timeout: Duration,
    ) -> Result<Frame> {
        let mut used = None;
        let exchange = async {
            let connection = self.0.pool.get(address).await?;
            let (_, connection) = used.insert((connection.reads(), connection));
            connection.ready().await;
            connection.start(request, body)?.await
        };
        let reply = match (tokio::time::timeout(timeout, exchange).await, used) {
            (Ok(reply), _) => reply,
            (Err(elapsed), None) => Err(unreachable(address, elapsed)),
            (Err(_), Some((reads, connection))) => {
                // TCP takes a quarter of an hour to give up on a path that a firewall has dropped.
                if connection.reads() == reads && timeout >= self.timeout() {
                    connection.close();
                }
                Err(CallError::TimedOut(timeout))
            }
        };
        reply.map_err(Error::calling(address))
    }

    /// As [`call`](Self::call), to the master of the named broker. A failure makes the client look
    /// for a new master, and send elsewhere for a while.
    pub async fn call_broker(
        &self,
        broker: &str,
        request: &impl Request,
        body: &[u8],
        timeout: Duration,
    ) -> Result<Frame> {
        let address = self.broker_address(broker).await?;
        let reply = self.call(&address, request, body, timeout).await;
        self.note_health(broker, reply.as_ref().map(Frame::status));
        reply
    }

    /// Suspects a broker if its answer, or the lack of one, gives cause.
    pub(crate) fn note_health(&self, broker: &str, answer: Result<ResponseCode, &Error>) {
        let is_ailing = match answer {
            Ok(code) => matches!(code, ResponseCode::GO_AWAY | ResponseCode::SERVICE_NOT_AVAILABLE),
            Err(error) => error.is_retryable(),
        };
        if is_ailing {
            self.suspect(broker);
        }
    }

    /// Writes out what is queued, such as one-way sends, and closes every connection.
    pub async fn close(&self) {
        self.0.pool.close().await;
    }

    pub(crate) async fn broker_connection(&self, broker: &str) -> Result<Connection> {
        let address = self.broker_address(broker).await?;
        self.connection(&address).await.inspect_err(|_| self.suspect(broker))
    }

    /// Asks a broker something that takes no waiting, and expects success.
    pub(crate) async fn ask(
        &self,
        broker: &str,
        request: &impl Request,
        body: &[u8],
    ) -> Result<Frame> {
        Ok(self.call_broker(broker, request, body, self.timeout()).await?.success()?)
    }
}

fn unreachable(address: &str, elapsed: Elapsed) -> CallError {
    CallError::Connect { address: address.to_owned(), cause: elapsed.into() }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(&self.0.id).finish()
    }
}
