//! Telling name servers where this broker is and which topics it has.
//!
//! Each name server has a task of its own, so one that is down or slow holds up no other. A name
//! server that restarts closes its connection, and is told everything again as soon as it is back.

mod link;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use link::Link;
pub(crate) use link::ha_address;
use rocketmq_remoting::body::Route;
use rocketmq_remoting::header::GetRoute;
use rocketmq_remoting::{Connection, Connector, ResponseCode};
use rocketmq_runtime::ChildServiceContext;
use tokio::sync::watch;

use crate::config::{BrokerSection, Listener};
use crate::replication::{Duty, Node};

/// How long a client's request waits on a name server. Clients give up after 3 s.
const PATIENCE: Duration = Duration::from_secs(2);

/// What one name server knows.
#[derive(Clone, Debug)]
enum Standing {
    /// The first attempt is under way.
    Connecting,
    /// It has the topics as of `version`.
    Told { version: u64, connection: Connection },
    /// The last attempt failed for this reason.
    Unreachable(String),
}

/// How each name server is reached, by its address.
#[derive(Default)]
pub(crate) struct Connectors(pub HashMap<String, Arc<dyn Connector>>);

impl std::fmt::Debug for Connectors {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

/// No name server of a listener took the registration.
#[derive(Debug, thiserror::Error)]
#[error("cannot register with any name server: {0}")]
pub struct RegistrationError(String);

/// The registration of a broker with its name servers, as others see it. Clones share it. The
/// default one has no name servers.
#[derive(Clone, Debug, Default)]
pub struct Announcer {
    duty: Option<watch::Receiver<Duty>>,
    /// For each listener, the standing of each of its name servers.
    listeners: Arc<[Vec<watch::Receiver<Standing>>]>,
}

impl Announcer {
    /// Keeps each listener, bound at the address beside it, registered until `context` stops.
    /// A `seeker` is told where its master is.
    pub(crate) fn start<'a>(
        duty: watch::Receiver<Duty>,
        ha_port: Option<u16>,
        seeker: Option<&Node>,
        config: &BrokerSection,
        listeners: impl Iterator<Item = (&'a Listener, SocketAddr)>,
        connectors: &Connectors,
        context: &ChildServiceContext,
    ) -> Self {
        let link_to = |name_server: &String, listener: &Listener, bound| {
            let (standing, watcher) = watch::channel(Standing::Connecting);
            let link = Link {
                duty: duty.clone(),
                ha: ha_port.map(|port| (port, config.ha_advertise.clone())),
                node: seeker.cloned(),
                name_server: name_server.clone(),
                connector: connectors.0[name_server].clone(),
                advertise: listener.advertise.clone(),
                bound,
                period: config.register_period.millis(),
                timeout: config.register_timeout.millis(),
                standing,
            };
            context.spawn(link.run(context.stopping()));
            watcher
        };
        let links = listeners.map(|(listener, bound)| {
            listener
                .name_servers
                .iter()
                .map(|name_server| link_to(name_server, listener, bound))
                .collect()
        });
        Self { listeners: links.collect(), duty: Some(duty) }
    }

    /// Waits until each listener is known to one of its name servers, if it has any.
    pub(crate) async fn first_registration(&self) -> Result<(), RegistrationError> {
        for links in self.listeners.iter() {
            let attempt = async |mut link: watch::Receiver<Standing>| {
                let _ = link.wait_for(|standing| !matches!(standing, Standing::Connecting)).await;
                link.borrow().clone()
            };
            let mut attempts: FuturesUnordered<_> = links.iter().cloned().map(attempt).collect();
            let mut failures = Vec::new();
            while let Some(Standing::Unreachable(why)) = attempts.next().await {
                failures.push(why);
            }
            if !links.is_empty() && failures.len() == links.len() {
                return Err(RegistrationError(failures.join("; ")));
            }
        }
        self.caught_up().await;
        Ok(())
    }

    /// Whether each listener is known to one of its name servers, if it has any.
    pub fn is_registered(&self) -> bool {
        let is_told =
            |link: &watch::Receiver<Standing>| matches!(*link.borrow(), Standing::Told { .. });
        self.listeners.iter().all(|links| links.is_empty() || links.iter().any(is_told))
    }

    /// Waits until every reachable name server has the topics as they are now, or for two seconds.
    /// A request that made a topic is answered after this, so that its client finds the route.
    pub async fn caught_up(&self) {
        let wanted =
            self.duty.as_ref().map_or(0, |duty| *duty.borrow().broker.watch_topics().borrow());
        let is_done = |standing: &Standing| match standing {
            Standing::Connecting => false,
            Standing::Told { version, .. } => *version >= wanted,
            Standing::Unreachable(_) => true,
        };
        let all_done = async {
            for link in self.listeners.iter().flatten() {
                let _ = link.clone().wait_for(is_done).await;
            }
        };
        let _ = tokio::time::timeout(PATIENCE, all_done).await;
    }

    /// The route of `topic` in the whole cluster, if a name server of the main listener has one.
    pub async fn route(&self, topic: &str) -> Option<Route> {
        for link in self.listeners.first()? {
            let Standing::Told { connection, .. } = link.borrow().clone() else { continue };
            match connection.call(&GetRoute { topic }, &[], PATIENCE).await {
                Ok(reply) if reply.status() == ResponseCode::SUCCESS => return reply.json().ok(),
                _ => continue,
            }
        }
        None
    }
}
