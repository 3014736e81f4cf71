//! The last step of start-up, and the broker that results.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::future::{join_all, try_join_all};
use rocketmq_auth::Security;
use rocketmq_remoting::{NoRequests, Options, Pool, Server};
use rocketmq_runtime::observe::Observer;
use rocketmq_runtime::{BoxError, ChildServiceContext, ReadinessCheck, Service, ShutdownReport};
use tokio::sync::watch;

use super::listener::OpenListener;
use super::replicated::Replicated;
use super::{
    BrokerBootstrap, BrokerStartupError, Host, Initialized, ListenerAddresses, ProxyBrokerFacade,
    StartupStep,
};
use crate::Broker;
use crate::config::{LiveConfig, follow_log_filter};
use crate::front::{Front, LogControl, NodeFront};
use crate::registration::Announcer;
use crate::replication::{Duty, Node, Role};

/// The stage at which the broker serves.
pub struct Running {
    facade: ProxyBrokerFacade,
    announcer: Announcer,
    registration: ChildServiceContext,
    addresses: Vec<ListenerAddresses>,
    store_host: SocketAddr,
    servers: Vec<Server>,
    security: Security,
    observer: Observer,
    duty: watch::Receiver<Duty>,
    replicated: Option<Replicated>,
}

/// Whether a broker should be sent traffic. Its ports are open and its requests routed for as long
/// as it is [`Running`], so only what can lapse is here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BrokerReadiness {
    /// The store is sound, and the broker has a role.
    pub storage: bool,
    /// Each listener is known to one of its name servers, if it has any.
    pub registration: bool,
}

impl BrokerReadiness {
    fn of(duty: &Duty, announcer: &Announcer) -> Self {
        Self {
            storage: duty.broker.progress().ended().is_none() && duty.role != Role::Changing,
            registration: announcer.is_registered(),
        }
    }

    /// Whether all of it holds.
    pub fn is_ready(self) -> bool {
        self.storage && self.registration
    }
}

impl BrokerBootstrap<Initialized> {
    /// Opens the ports and registers with the name servers, of which one must answer for each
    /// listener that has any.
    pub async fn start(self) -> Result<BrokerBootstrap<Running>, BrokerStartupError> {
        let listeners = self.host.config.listeners().to_vec();
        let open = async move { Ok(try_join_all(listeners.iter().map(OpenListener::open)).await?) };
        let served = self.host.run(open).await.and_then(|open| self.host.serve(&self.state, open));
        let running = match served {
            Ok(state) => BrokerBootstrap { host: self.host, state },
            Err(cause) => {
                return Err(BrokerStartupError::new(
                    StartupStep::Listeners,
                    cause,
                    self.shutdown().await,
                ));
            }
        };
        match running.state.announcer.first_registration().await {
            Ok(()) => Ok(running),
            Err(cause) => Err(BrokerStartupError::new(
                StartupStep::Registration,
                cause,
                running.shutdown().await,
            )),
        }
    }
}

impl Host {
    fn serve(
        &self,
        Initialized { broker, node, security, protection, name_servers, changes }: &Initialized,
        listeners: Vec<OpenListener>,
    ) -> Result<Running, BoxError> {
        let _runtime = self.tasks.runtime().enter();
        let mut config = self.config.sections().clone();
        let name = broker.settings().broker_name.clone();
        let observer = Observer::start(&config.observability, "rocketmq-broker", &name)?;
        let addresses: Vec<_> =
            listeners.iter().map(|listener| listener.addresses.clone()).collect();
        config.broker.port = addresses[0].address.port();

        let registration = self.tasks.child("registration");
        let bound = self.config.listeners().iter().zip(addresses.iter().map(|open| open.address));
        let replicated = node
            .as_ref()
            .map(|node| Replicated::start(self, node, &addresses[0], security))
            .transpose()?;
        let alone = || {
            watch::channel(Duty {
                broker: broker.clone(),
                role: Role::Master,
                listing: Some((0, 0)),
            })
            .1
        };
        let duty = node.as_ref().map_or_else(alone, Node::duty);
        let (ha_port, seeker) =
            replicated.as_ref().map(|ha| (ha.address.port(), ha.seeker())).unzip();
        let announcer = Announcer::start(
            duty.clone(),
            ha_port,
            seeker.flatten(),
            &config.broker,
            bound,
            name_servers,
            &registration,
        );

        let options = Options {
            idle_timeout: config.broker.idle_seconds.seconds(),
            max_buffered_bytes: config.broker.max_buffered_bytes.get() as usize,
            ..Options::default()
        };
        let make_front = {
            let (announcer, protection) = (announcer.clone(), protection.clone());
            let guard =
                security.guard.clone().filter(|it| it.authorizes() && config.logging.reload);
            let logging =
                guard.map(|guard| LogControl { telemetry: self.telemetry.clone(), guard });
            let tracer = observer.tracer().cloned();
            let pool = |connector| Pool::new(connector, Options::default(), |_| NoRequests);
            let peers = security.connector().map(pool).map(Arc::new);
            let live = LiveConfig::new(broker.clone(), config).keeping(changes.clone());
            move |broker: Broker| {
                tracer.iter().for_each(|tracer| broker.trace_with(tracer));
                Front::new(broker.clone(), announcer.clone(), live.of(broker))
                    .behind(protection.clone())
                    .reaching(peers.clone())
                    .controlling(logging.clone())
            }
        };
        let front = make_front(broker.clone());
        // A request that is passed on keeps its client's signature.
        let relay =
            || security.transport().map(|it| Pool::new(it, Options::default(), |_| NoRequests));
        let node_front = match node.clone() {
            Some(node) => Some(NodeFront::new(node, front.clone(), relay()?, make_front)),
            None => None,
        };
        let server = |store_host| match (front.clone(), node_front.clone()) {
            (_, Some(front)) => {
                Server::new(options, move |connection| front.handler(connection, store_host))
            }
            (front, None) => {
                Server::new(options, move |connection| front.handler(connection, store_host))
            }
        };
        let (mut servers, store_host) = (Vec::new(), listeners[0].store_host);
        for OpenListener { sockets, store_host, .. } in listeners {
            let server = server(store_host);
            sockets.into_iter().try_for_each(|socket| {
                server.listen_with(socket, security.acceptor.clone()).map(drop)
            })?;
            servers.push(server);
        }

        match node_front.clone() {
            Some(front) => observer.add_source(move |report| front.clone().report(report)),
            None => {
                let front = front.clone();
                observer.add_source(move |report| front.clone().report(report, None));
            }
        }
        match node_front {
            Some(front) => self.tasks.spawn_until_stopped(async move { front.run().await }),
            None => self.start_background_work(broker.clone(), front.clone()),
        }
        self.follow_log_filter();
        self.tasks.spawn_until_stopped(security.clone().run());
        let facade = ProxyBrokerFacade { broker: broker.clone(), front, pipes: servers[0].pipes() };
        Ok(Running {
            facade,
            announcer,
            registration,
            addresses,
            store_host,
            servers,
            duty,
            replicated,
            security: security.clone(),
            observer,
        })
    }

    fn start_background_work(&self, broker: Broker, front: Front) {
        self.tasks.spawn_until_stopped(async move { front.run().await });
        self.tasks.spawn_until_stopped(async move {
            if let Err(error) = broker.run().await {
                tracing::error!("the store takes no more writes: {error}");
            }
        });
    }

    fn follow_log_filter(&self) {
        let config = self.config.sections();
        if let Some((path, format)) = config.file().filter(|_| config.logging.reload) {
            let (file, filter) = ((path.to_owned(), format), config.logging.filter.clone());
            self.tasks.spawn_until_stopped(follow_log_filter(file, filter, self.telemetry.clone()));
        }
    }
}

impl BrokerBootstrap<Running> {
    /// The broker's typed API. In a role that [can change](super::ValidatedBrokerConfig::check_role_is_fixed)
    /// this is only the first of several: ask the [node](Self::node) for the current one.
    pub fn broker(&self) -> &Broker {
        self.state.facade.broker()
    }

    /// The broker, for a proxy or a client in this process.
    pub fn facade(&self) -> &ProxyBrokerFacade {
        &self.state.facade
    }

    /// The broker as one of a replica group, and the address of its HA port, if it has one.
    pub fn node(&self) -> Option<(&Node, SocketAddr)> {
        self.state.replicated.as_ref().map(|replicated| (&replicated.node, replicated.address))
    }

    /// Its users and certificates, for other servers of this process to share.
    pub fn security(&self) -> &Security {
        &self.state.security
    }

    /// Its exporters, which other servers of this process may share.
    pub fn observer(&self) -> &Observer {
        &self.state.observer
    }

    /// The address of the main listener.
    pub fn address(&self) -> SocketAddr {
        self.listeners()[0].address
    }

    /// The main listener's address in message ids. An unspecified IP stands for the one reached.
    pub fn store_host(&self) -> SocketAddr {
        self.state.store_host
    }

    /// The addresses of the main listener, and then of the others.
    pub fn listeners(&self) -> &[ListenerAddresses] {
        &self.state.addresses
    }

    /// Whether the broker should be sent traffic now.
    pub fn readiness(&self) -> BrokerReadiness {
        BrokerReadiness::of(&self.state.duty.borrow(), &self.state.announcer)
    }

    /// Leaves the routes, answers or refuses every request in flight, and closes the store, all
    /// within the default deadline. [`Service::stop`] takes another.
    pub async fn shutdown(self) -> ShutdownReport {
        let mut report = ShutdownReport::default();
        self.stop(&mut report).await;
        report
    }
}

impl Service for BrokerBootstrap<Running> {
    async fn stop(self, report: &mut ShutdownReport) {
        let Running { facade, registration, servers, replicated, observer, .. } = self.state;
        if let Some(replicated) = &replicated {
            report
                .finish(&format!("{}/handover", self.host.tasks.name()), replicated.node.leave())
                .await;
        }
        // First out of the routes, so that a client that is turned away is not sent back here.
        report.stop_tasks(&registration).await;
        let drained = async { drop(join_all(servers.iter().map(Server::shutdown)).await) };
        report.finish(&format!("{}/remoting", self.host.tasks.name()), drained).await;
        observer.stop(report).await;
        self.host.close(facade.broker(), replicated.as_ref().map(|ha| &ha.node), report).await;
    }

    async fn failed(&self) -> BoxError {
        match &self.state.replicated {
            Some(replicated) => replicated.failed().await,
            None => self.broker().progress().end().await.into(),
        }
    }

    fn readiness_check(&self) -> ReadinessCheck {
        let (duty, announcer) = (self.state.duty.clone(), self.state.announcer.clone());
        Box::new(move || BrokerReadiness::of(&duty.borrow(), &announcer).is_ready())
    }
}

impl fmt::Debug for Running {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Running").field(&self.addresses).finish()
    }
}

/// The broker's name and addresses, as a ready line gives them.
impl fmt::Display for BrokerBootstrap<Running> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "broker {}", self.broker().settings().broker_name)?;
        for (index, ListenerAddresses { name, address, advertised, .. }) in
            self.listeners().iter().enumerate()
        {
            if index > 0 {
                write!(f, ", listener {name}")?;
            }
            write!(f, " on {address}")?;
            if let Some(advertised) =
                advertised.as_ref().filter(|advertised| **advertised != address.to_string())
            {
                write!(f, " (advertised as {advertised})")?;
            }
        }
        Ok(())
    }
}
