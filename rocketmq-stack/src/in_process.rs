//! How a client reaches a [`Standalone`](crate::Standalone) of its own process, with no socket.
//!
//! Requests go through a pipe in memory to the handler that the ports use. A single send, where no
//! rule of access applies to it, is a plain call of the broker.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use parking_lot::RwLock;
use rocketmq_broker::{Broker, BrokerBootstrap, Error, NewTopic, Running, SendOptions, Sent};
use rocketmq_client::{Client, ClientBuilder, LocalBroker, Stored};
use rocketmq_common::{Message, OffsetId};
use rocketmq_namesrv::NameServer;
use rocketmq_remoting::{
    BoxFuture, Connection, Connector, Endpoints, Handler, Options, Pipes, Refusal,
};

use crate::standalone::dialable;

/// What such a client calls its name server.
const NAME_SERVER: &str = "in-process:0";

/// The ways into a running server, which owns this.
pub(crate) struct Entrances {
    name_server: Arc<dyn Connector>,
    broker: Pipes,
    /// What routes may call the broker.
    addresses: Vec<String>,
    /// For other brokers that have registered with the name server.
    others: io::Result<Arc<dyn Connector>>,
    direct: Option<Direct>,
}

struct Direct {
    broker: Broker,
    name: String,
    store_host: SocketAddr,
}

impl Entrances {
    pub fn new(name_server: &NameServer, running: &BrokerBootstrap<Running>) -> Self {
        let (main, broker) = (&running.listeners()[0], running.broker());
        let reached = SocketAddr::new(Endpoints::IN_PROCESS.local.ip(), main.address.port());
        let addresses = [dialable(main.address), reached].map(|address| address.to_string());
        // In a replica group, the broker's name may stand for another node.
        let is_direct = running.security().guard.is_none() && running.node().is_none();
        Self {
            name_server: name_server.trusted_connector(),
            broker: running.facade().pipes().clone(),
            addresses: main.advertised.clone().into_iter().chain(addresses).collect(),
            others: running.security().transport().map_err(io::Error::other),
            direct: is_direct.then(|| Direct {
                broker: broker.clone(),
                name: broker.settings().broker_name.clone(),
                store_host: dialable(running.store_host()),
            }),
        }
    }

    fn to(&self, address: &str, peer: SocketAddr) -> io::Result<Arc<dyn Connector>> {
        match &self.others {
            _ if address == NAME_SERVER => Ok(self.name_server.clone()),
            _ if self.addresses.iter().any(|own| own == address) => {
                Ok(self.broker.connector_for(peer))
            }
            Ok(others) => Ok(others.clone()),
            Err(why) => Err(io::Error::other(why.to_string())),
        }
    }
}

/// What clients hold. It keeps no server alive, and can be led to the one that follows a restart.
pub(crate) struct Passage {
    entrances: RwLock<Weak<Entrances>>,
    /// Where the broker takes the clients to be.
    peer: SocketAddr,
}

impl Default for Passage {
    fn default() -> Self {
        Self::new(Weak::new(), Endpoints::IN_PROCESS.peer)
    }
}

impl Passage {
    pub fn new(entrances: Weak<Entrances>, peer: SocketAddr) -> Self {
        Self { entrances: entrances.into(), peer }
    }

    pub fn lead_to(&self, entrances: &Arc<Entrances>) {
        *self.entrances.write() = Arc::downgrade(entrances);
    }

    pub fn client_builder(self: Arc<Self>) -> ClientBuilder {
        Client::builder(NAME_SERVER).connector(self.clone()).local_broker(self)
    }

    fn entrances(&self) -> Option<Arc<Entrances>> {
        self.entrances.read().upgrade()
    }
}

#[async_trait]
impl Connector for Passage {
    async fn connect(
        &self,
        address: &str,
        options: Options,
        handler: Box<dyn Handler>,
    ) -> io::Result<Connection> {
        let stopped = || io::Error::new(io::ErrorKind::ConnectionRefused, "the server has stopped");
        let connector = self.entrances().ok_or_else(stopped)?.to(address, self.peer)?;
        connector.connect(address, options, handler).await
    }
}

impl LocalBroker for Passage {
    fn send(
        &self,
        name: &str,
        queue_id: u32,
        message: Message<'_>,
    ) -> Option<BoxFuture<Result<Stored, Refusal>>> {
        let entrances = self.entrances()?;
        let Direct { broker, store_host, .. } =
            entrances.direct.as_ref().filter(|it| it.name == name)?;
        let message = Message { born_host: self.peer, store_host: *store_host, ..message };
        // With no template, no topic is created.
        let new_topic = NewTopic { template: "", queues: 0 };
        let options = SendOptions { queue_id: Some(queue_id), new_topic, ..SendOptions::default() };
        let (Sent { queue_id, queue_offset, position, recall_handle, .. }, mark) =
            match broker.send(&message, &options) {
                Ok(pending) => pending.into_parts(),
                // The front waits for room, and for the name server to learn of a new topic.
                Err(Error::Busy | Error::TopicNotFound(_)) => return None,
                Err(error) => return Some(Box::pin(async { Err(error.into()) })),
            };
        let stored = Stored {
            offset_id: OffsetId { broker: *store_host, position },
            queue_id,
            queue_offset,
            recall_handle: recall_handle.map(|handle| handle.to_string()),
        };
        let progress = broker.progress().clone();
        Some(Box::pin(async move {
            progress.wait(mark).await.map_err(Error::from)?;
            Ok(stored)
        }))
    }
}
