//! The last step of start-up, and the broker that results.

use std::fmt;
use std::net::SocketAddr;

use futures_util::future::{join_all, try_join_all};
use rocketmq_remoting::{Options, Server};
use rocketmq_runtime::{BoxError, ChildServiceContext, ReadinessCheck, Service, ShutdownReport};

use super::listener::OpenListener;
use super::{
    BrokerBootstrap, BrokerStartupError, Host, Initialized, ListenerAddresses, ProxyBrokerFacade,
    StartupStep,
};
use crate::Broker;
use crate::config::{LiveConfig, follow_log_filter};
use crate::front::Front;
use crate::registration::Announcer;

/// The stage at which the broker serves.
pub struct Running {
    facade: ProxyBrokerFacade,
    announcer: Announcer,
    registration: ChildServiceContext,
    addresses: Vec<ListenerAddresses>,
    store_host: SocketAddr,
    servers: Vec<Server>,
}

/// Whether a broker should be sent traffic. Its ports are open and its requests routed for as long
/// as it is [`Running`], so only what can lapse is here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BrokerReadiness {
    /// The store takes writes.
    pub storage: bool,
    /// Each listener is known to one of its name servers, if it has any.
    pub registration: bool,
}

impl BrokerReadiness {
    fn of(broker: &Broker, announcer: &Announcer) -> Self {
        Self {
            storage: broker.progress().ended().is_none(),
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
        let served =
            self.host.run(open).await.and_then(|open| self.host.serve(self.broker(), open));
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
    fn serve(&self, broker: &Broker, listeners: Vec<OpenListener>) -> Result<Running, BoxError> {
        let _runtime = self.tasks.runtime().enter();
        let mut config = self.config.sections().clone();
        let addresses: Vec<_> =
            listeners.iter().map(|listener| listener.addresses.clone()).collect();
        config.broker.port = addresses[0].address.port();

        let registration = self.tasks.child("registration");
        let bound = self.config.listeners().iter().zip(addresses.iter().map(|open| open.address));
        let announcer = Announcer::start(broker, &config.broker, bound, &registration);

        let options =
            Options { idle_timeout: config.broker.idle_seconds.seconds(), ..Options::default() };
        let front =
            Front::new(broker.clone(), announcer.clone(), LiveConfig::new(broker.clone(), config));
        let server = |store_host| {
            let front = front.clone();
            Server::new(options, move |connection| front.handler(connection, store_host))
        };
        let (mut servers, store_host) = (Vec::new(), listeners[0].store_host);
        for OpenListener { sockets, store_host, .. } in listeners {
            let server = server(store_host);
            sockets.into_iter().try_for_each(|socket| server.listen(socket).map(drop))?;
            servers.push(server);
        }

        self.start_background_work(broker.clone(), front.clone());
        let facade =
            ProxyBrokerFacade { broker: broker.clone(), front, connector: servers[0].in_process() };
        Ok(Running { facade, announcer, registration, addresses, store_host, servers })
    }

    fn start_background_work(&self, broker: Broker, front: Front) {
        self.tasks.spawn_until_stopped(async move { front.run().await });
        self.tasks.spawn_until_stopped(async move {
            if let Err(error) = broker.run().await {
                tracing::error!("the store takes no more writes: {error}");
            }
        });
        let config = self.config.sections();
        if let Some((path, format)) = config.file().filter(|_| config.logging.reload) {
            let (file, filter) = ((path.to_owned(), format), config.logging.filter.clone());
            self.tasks.spawn_until_stopped(follow_log_filter(file, filter, self.telemetry.clone()));
        }
    }
}

impl BrokerBootstrap<Running> {
    /// The broker's typed API.
    pub fn broker(&self) -> &Broker {
        self.state.facade.broker()
    }

    /// The broker, for a proxy or a client in this process.
    pub fn facade(&self) -> &ProxyBrokerFacade {
        &self.state.facade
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
        BrokerReadiness::of(self.broker(), &self.state.announcer)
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
        let Running { facade, registration, servers, .. } = self.state;
        // First out of the routes, so that a client that is turned away is not sent back here.
        report.stop_tasks(&registration).await;
        let drained = async { drop(join_all(servers.iter().map(Server::shutdown)).await) };
        report.finish(&format!("{}/remoting", self.host.tasks.name()), drained).await;
        self.host.close(facade.broker(), report).await;
    }

    async fn failed(&self) -> BoxError {
        self.broker().progress().end().await.into()
    }

    fn readiness_check(&self) -> ReadinessCheck {
        let (broker, announcer) = (self.broker().clone(), self.state.announcer.clone());
        Box::new(move || BrokerReadiness::of(&broker, &announcer).is_ready())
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
