//! What runs besides the usual when a broker is one of a replica group.

use std::net::SocketAddr;

use rocketmq_auth::Security;
use rocketmq_remoting::{Options, Server};
use rocketmq_runtime::{BoxError, listen};
use tokio::sync::watch;

use super::{Host, ListenerAddresses};
use crate::Error;
use crate::registration::ha_address;
use crate::replication::{Mode, Node};
use crate::security::HaPort;

pub(super) struct Replicated {
    pub node: Node,
    /// The HA port's.
    pub address: SocketAddr,
    seeks_master: bool,
    failure: watch::Receiver<Option<Error>>,
    _server: Server,
}

impl Replicated {
    /// Opens the HA port and lets the node take its role.
    pub fn start(
        host: &Host,
        node: &Node,
        main: &ListenerAddresses,
        security: &Security,
    ) -> Result<Self, BoxError> {
        let (config, replication) =
            (host.config.sections(), host.config.replication().ok_or("no HA port")?);
        let (socket, address) = listen("HA port", replication.bind)?;
        let (serving, guard) = (node.clone(), security.guard.clone());
        let server = Server::new(Options::default(), move |connection| {
            HaPort::handler(&serving, guard.clone(), &connection)
        });
        server.listen_with(socket, security.acceptor.clone())?;

        let master = config.store.ha_master.as_ref();
        master.inspect(|master| node.follow(&master.with_port(DEFAULT_HA_PORT)));
        let seeks_master =
            master.is_none() && matches!(replication.node.mode, Mode::Replica { .. });

        let own = main.advertised.clone().unwrap_or_else(|| main.address.to_string());
        let addresses =
            [own.clone(), ha_address(&own, &(address.port(), config.broker.ha_advertise.clone()))];
        let ((fail, failure), running) = (watch::channel(None), node.clone());
        host.tasks.spawn_until_stopped(async move {
            drop(fail.send(Some(running.run(addresses).await)))
        });
        Ok(Self { node: node.clone(), address, seeks_master, failure, _server: server })
    }

    /// The node, if it relies on the name servers to learn where its master is.
    pub fn seeker(&self) -> Option<&Node> {
        self.seeks_master.then_some(&self.node)
    }

    pub async fn failed(&self) -> BoxError {
        let failure =
            self.failure.clone().wait_for(Option::is_some).await.map(|error| error.clone());
        failure
            .ok()
            .flatten()
            .map_or_else(|| "the host has stopped the broker's tasks".into(), Into::into)
    }
}

const DEFAULT_HA_PORT: u16 = 10912;
