//! The broker as a proxy in the same process sees it.

use std::net::SocketAddr;
use std::sync::Arc;

use rocketmq_remoting::{Connection, Connector, Endpoints, Handler, Pipes};

use crate::Broker;
use crate::front::Front;

/// Reaches a running broker without a socket. Requests take the same path as those from its ports.
#[derive(Clone)]
pub struct ProxyBrokerFacade {
    pub(super) broker: Broker,
    pub(super) front: Front,
    pub(super) pipes: Pipes,
}

impl ProxyBrokerFacade {
    /// The typed API, for a front that has decoded its requests already.
    pub fn broker(&self) -> &Broker {
        &self.broker
    }

    /// A connector for remoting clients. Whatever address it is given, it leads to this broker.
    pub fn connector(&self) -> Arc<dyn Connector> {
        self.pipes.connector_for(Endpoints::IN_PROCESS.peer)
    }

    /// Makes connectors for clients that act on behalf of others.
    pub fn pipes(&self) -> &Pipes {
        &self.pipes
    }

    /// Answers the remoting requests of a connection that the caller has accepted. `store_host` is
    /// the address for message ids; an unspecified IP stands for the one that the client reached.
    pub fn handler(&self, connection: Connection, store_host: SocketAddr) -> impl Handler + use<> {
        self.front.handler(connection, store_host)
    }
}

impl std::fmt::Debug for ProxyBrokerFacade {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("ProxyBrokerFacade").field(&self.broker).finish()
    }
}
