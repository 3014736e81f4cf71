//! A running name server.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use rocketmq_auth::{Guard, Guarded, Security, SecurityError};
use rocketmq_common::Clock;
use rocketmq_remoting::{Connector, Options, Server};
use rocketmq_runtime::observe::Observer;
use rocketmq_runtime::{
    ChildServiceContext, ListenError, Service, ShutdownReport, SideThreads, TaskGuard, listen,
};

use crate::kv::KvStore;
use crate::requests::{Session, State};
use crate::{KvError, NamesrvConfig};

/// How many long listings and registrations run at a time.
const SIDE_THREADS: usize = 2;

/// Why a name server did not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// Its port is taken or forbidden.
    #[error(transparent)]
    Listen(#[from] ListenError),
    /// Its file of keys is unreadable.
    #[error(transparent)]
    Kv(#[from] KvError),
    /// Its controller's settings do not fit together.
    #[error("cannot start the controller: {0}")]
    Controller(String),
    /// An exporter cannot start.
    #[error(transparent)]
    Exporter(rocketmq_runtime::BoxError),
    /// Its users or certificates are unreadable.
    #[error(transparent)]
    Security(#[from] SecurityError),
}

/// A running name server. Dropping it stops it without waiting.
pub struct NameServer {
    address: SocketAddr,
    server: Server,
    #[cfg(feature = "controller")]
    controller: Option<crate::controller::ControllerServer>,
    /// Has no port, and checks nothing.
    in_process: Server,
    state: Arc<State>,
    observer: Observer,
    tasks: TaskGuard,
}

impl NameServer {
    /// Opens the port and serves it on the runtime of `context`.
    pub fn start(config: NamesrvConfig, context: ChildServiceContext) -> Result<Self, StartError> {
        let security = config.security.open("", Clock::system())?;
        context.spawn_until_stopped(security.clone().run());
        Self::start_with(config, security, context)
    }

    /// The same with the users and certificates of another server, in place of the configured ones.
    pub fn start_with(
        config: NamesrvConfig,
        security: Security,
        context: ChildServiceContext,
    ) -> Result<Self, StartError> {
        let _runtime = context.runtime().enter();
        let kv = KvStore::open(config.kv_path.clone())?;
        let (listener, address) = listen("name server", SocketAddr::new(config.bind, config.port))?;
        let observer =
            Observer::start(&config.observability, "rocketmq-namesrv", &address.to_string())
                .map_err(StartError::Exporter)?;
        let options = Options { idle_timeout: config.idle_seconds.seconds(), ..Options::default() };
        #[cfg(feature = "controller")]
        let controller = config
            .controller
            .then(|| {
                crate::controller::ControllerServer::start(
                    &config,
                    &security,
                    context.child("controller"),
                )
            })
            .transpose()?;
        #[cfg(not(feature = "controller"))]
        if config.controller {
            return Err(StartError::Controller("this build lacks the feature `controller`".into()));
        }
        if !config.controller && config.controller_peers.is_some() {
            tracing::warn!(
                "`controllerDLegerPeers` has no effect without `enableControllerInNamesrv`; to run \
                 a controller alone, use `rocketmq namesrv --controller-only`"
            );
        }
        let scan_interval = config.scan_millis.millis();
        let config = NamesrvConfig { port: address.port(), ..config }.into();
        let state = Arc::new(State {
            config,
            routes: Default::default(),
            kv,
            started: Instant::now(),
            requests: Default::default(),
            tracer: Default::default(),
            side: SideThreads::new(SIDE_THREADS),
        });

        let serve = |guard: Option<Guard>| {
            let state = state.clone();
            Server::new(options, move |connection| {
                Guarded::new(guard.clone(), &connection, Session::new(state.clone(), &connection))
            })
        };
        let (server, in_process) = (serve(security.guard), serve(None));
        server.listen_with(listener, security.acceptor).map_err(|source| ListenError {
            role: "name server",
            address,
            source,
        })?;
        let scanned = state.clone();
        context.spawn_until_stopped(async move {
            loop {
                tokio::time::sleep(scan_interval).await;
                scanned.routes.write().expire(Instant::now());
            }
        });
        let running = Self {
            address,
            server,
            in_process,
            state,
            observer,
            #[cfg(feature = "controller")]
            controller,
            tasks: context.guard(),
        };
        running.report_to(&running.observer);
        Ok(running)
    }

    /// Adds its metrics and spans to those of another server of this process.
    pub fn report_to(&self, observer: &Observer) {
        if let Some(tracer) = observer.tracer() {
            self.state.tracer.get_or_init(|| tracer.clone());
        }
        let (state, node_id) = (self.state.clone(), self.address.to_string());
        observer.add_source(move |report| std::future::ready(state.report(report, &node_id)));
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Reaches it through memory, with every right: for a broker of the same process.
    pub fn trusted_connector(&self) -> Arc<dyn Connector> {
        self.in_process.in_process()
    }

    /// Answers the requests in progress and closes every connection.
    pub async fn shutdown(self) {
        self.stop(&mut ShutdownReport::default()).await;
    }
}

impl Service for NameServer {
    async fn stop(self, report: &mut ShutdownReport) {
        let stop = async {
            self.server.shutdown().await;
            self.in_process.shutdown().await;
            self.tasks.stop().await;
        };
        report.finish(self.tasks.name(), stop).await;
        self.observer.stop(report).await;
    }

    #[cfg(feature = "controller")]
    async fn failed(&self) -> rocketmq_runtime::BoxError {
        match &self.controller {
            Some(controller) => controller.failed().await,
            None => std::future::pending().await,
        }
    }
}
