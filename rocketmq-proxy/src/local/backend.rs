//! The remoting ingress's way to a broker in this process.

use std::io;

use async_trait::async_trait;
use rocketmq_broker::{BrokerBootstrap, Running};
use rocketmq_remoting::{Connection, Endpoints, Handler, Options, Server};

use crate::proto::Code;
use crate::{ProxyError, ProxyResult, RemotingBackend};

/// The room in each direction between the ingress and the broker, for one client.
const PIPE_BYTES: usize = 256 << 10;

/// The [`RemotingBackend`] of local mode: a broker in this process, reached through memory.
pub struct LocalRemotingBackend {
    name: String,
    server: Server,
}

impl LocalRemotingBackend {
    /// Relays to `broker`, which the caller stops.
    pub fn new(broker: &BrokerBootstrap<Running>) -> Self {
        let (facade, address) = (broker.facade().clone(), broker.store_host());
        let server =
            Server::new(Options::default(), move |connection| facade.handler(connection, address));
        Self { name: broker.broker().settings().broker_name.clone(), server }
    }
}

#[async_trait]
impl RemotingBackend for LocalRemotingBackend {
    async fn brokers(&self) -> ProxyResult<Vec<String>> {
        Ok(vec![self.name.clone()])
    }

    async fn locate(&self, broker: &str) -> ProxyResult<String> {
        let unknown = || {
            ProxyError::new(Code::BadRequest, format_args!("there is no broker {broker:?} here"))
        };
        (broker == self.name).then(|| broker.to_owned()).ok_or_else(unknown)
    }

    async fn connect(
        &self,
        _: &str,
        client: Endpoints,
        handler: Box<dyn Handler>,
    ) -> io::Result<Connection> {
        let (near, far) = tokio::io::duplex(PIPE_BYTES);
        self.server.serve(far, client);
        Ok(Connection::open(near, Endpoints::IN_PROCESS, Options::default(), handler))
    }
}
