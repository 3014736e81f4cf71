//! Puts a proxy together, starts it and stops it.

use std::future::pending;
use std::net::SocketAddr;
use std::sync::Arc;

use rocketmq_auth::Security;
use rocketmq_common::Clock;
use rocketmq_remoting::Server;
use rocketmq_runtime::observe::Observer;
use rocketmq_runtime::{
    BoxError, ListenError, ReadinessCheck, Service, ServiceContext, ShutdownReport, TaskGuard,
    listen,
};

use crate::gate::Gate;
use crate::grpc::GrpcListener;
use crate::local::{Embedded, start_broker};
use crate::processor::MessagingProcessor;
use crate::{
    ClientSessionRegistry, ClusterServiceManager, InMemorySessionRegistry, LocalRemotingBackend,
    LocalServiceManager, ProxyAuthRuntime, ProxyConfig, ProxyError, ProxyHook, ProxyMetrics,
    ProxyMode, ProxyResult, RemotingBackend, ServiceManager, remoting,
};

const INGRESS: &str = "remoting ingress";

/// What both ports share.
pub(crate) struct Core {
    pub gate: Gate,
    pub processor: MessagingProcessor,
}

/// A proxy that is ready to start.
pub struct ProxyRuntime {
    config: ProxyConfig,
    services: Option<Arc<dyn ServiceManager>>,
    sessions: Arc<dyn ClientSessionRegistry>,
    auth: Option<Arc<dyn ProxyAuthRuntime>>,
    security: Option<Security>,
    observer: Option<Observer>,
    hooks: Vec<Arc<dyn ProxyHook>>,
    metrics: ProxyMetrics,
    remoting_backend: Option<Arc<dyn RemotingBackend>>,
    clock: Clock,
    context: Option<ServiceContext>,
}

/// Replaces parts of a proxy. What is left alone follows the configuration.
#[must_use]
pub struct ProxyRuntimeBuilder(ProxyRuntime);

impl ProxyRuntimeBuilder {
    /// Serves gRPC requests, and remoting routes, from `services` instead of by `mode`.
    pub fn with_service_manager(self, services: Arc<dyn ServiceManager>) -> Self {
        Self(ProxyRuntime { services: Some(services), ..self.0 })
    }

    /// Keeps sessions in `sessions`.
    pub fn with_session_registry(self, sessions: Arc<dyn ClientSessionRegistry>) -> Self {
        Self(ProxyRuntime { sessions, ..self.0 })
    }

    /// Asks `auth` about every request on both ports, in place of the users and policies of `[auth]`.
    pub fn with_auth_runtime(self, auth: Arc<dyn ProxyAuthRuntime>) -> Self {
        Self(ProxyRuntime { auth: Some(auth), ..self.0 })
    }

    /// Shares the users and certificates of another server, in place of `[auth]` and `[tls]`.
    pub fn with_security(self, security: Security) -> Self {
        Self(ProxyRuntime { security: Some(security), ..self.0 })
    }

    /// Adds its metrics and spans to those of another server, in place of `[observability]`.
    pub fn with_observer(self, observer: Observer) -> Self {
        Self(ProxyRuntime { observer: Some(observer), ..self.0 })
    }

    /// Adds a hook, to run after those added before it.
    pub fn with_hook(mut self, hook: Arc<dyn ProxyHook>) -> Self {
        self.0.hooks.push(hook);
        self
    }

    /// Counts requests in `metrics`.
    pub fn with_metrics(self, metrics: ProxyMetrics) -> Self {
        Self(ProxyRuntime { metrics, ..self.0 })
    }

    /// Relays remoting requests through `backend`. With a service manager of the host's own, the
    /// remoting ingress needs this too.
    pub fn with_remoting_backend(self, backend: Arc<dyn RemotingBackend>) -> Self {
        Self(ProxyRuntime { remoting_backend: Some(backend), ..self.0 })
    }

    /// Times sessions and leases by `clock`.
    pub fn with_clock(self, clock: Clock) -> Self {
        Self(ProxyRuntime { clock, ..self.0 })
    }

    /// Runs on the runtime of `context`, and not on that of the caller.
    pub fn with_context(self, context: ServiceContext) -> Self {
        Self(ProxyRuntime { context: Some(context), ..self.0 })
    }

    /// The proxy. It opens nothing until it is started.
    pub fn build(self) -> ProxyRuntime {
        self.0
    }
}

impl ProxyRuntime {
    /// Begins a proxy with these settings.
    pub fn builder(config: ProxyConfig) -> ProxyRuntimeBuilder {
        ProxyRuntimeBuilder(Self {
            config,
            services: None,
            sessions: Arc::new(InMemorySessionRegistry::default()),
            auth: None,
            security: None,
            observer: None,
            hooks: Vec::new(),
            metrics: ProxyMetrics::default(),
            remoting_backend: None,
            clock: Clock::system(),
            context: None,
        })
    }

    /// Serves until the future is dropped or the embedded broker fails.
    pub async fn serve(self) -> ProxyResult<()> {
        self.serve_with_shutdown(pending()).await
    }

    /// Serves until `shutdown` resolves, and then finishes the requests in progress.
    pub async fn serve_with_shutdown(self, shutdown: impl Future<Output = ()>) -> ProxyResult<()> {
        let proxy = self.start().await?;
        let ended = tokio::select! {
            () = shutdown => Ok(()),
            cause = proxy.failed() => Err(ProxyError::Broker(cause)),
        };
        ended.and(proxy.shutdown().await)
    }

    /// Opens the ports, and in local mode starts the broker.
    pub async fn start(mut self) -> ProxyResult<Proxy> {
        let starter =
            self.context.take().unwrap_or_else(ServiceContext::current).child("proxy").guard();
        let started = starter.spawn(self.open()).await.ok().flatten();
        started.ok_or_else(|| ProxyError::Config("the proxy's runtime has stopped".into()))?
    }

    async fn open(mut self) -> ProxyResult<Proxy> {
        self.config.validate()?;
        let tasks = ServiceContext::current().child("proxy").guard();
        // The embedded broker opens the security settings itself.
        let embeds_broker = self.services.is_none() && self.config.mode == ProxyMode::Local;
        if self.security.is_none() && !embeds_broker {
            let (config, clock) = (self.config.clone(), self.clock.clone());
            let open = move || config.security.open(&config.cluster.broker_cluster_name, clock);
            let security = tokio::task::spawn_blocking(open).await.map_err(ProxyError::config)?;
            let security = self.security.insert(security.map_err(ProxyError::config)?);
            tasks.spawn_until_stopped(security.clone().run());
        }
        let ProxyConfig { grpc, remoting, .. } = &self.config;
        let (grpc_socket, grpc_addr) = listen("gRPC proxy", grpc.listen_addr)?;
        let remoting =
            remoting.enabled.then(|| listen(INGRESS, remoting.listen_addr)).transpose()?;
        let remoting_addr = remoting.as_ref().map(|&(_, address)| address);
        let (services, broker) = self.follow_mode().await?;
        let Security { guard, acceptor, .. } = self.security.clone().unwrap_or_default();
        self.auth = self.auth.or(guard.map(|guard| Arc::new(guard) as _));
        self.warn([grpc_addr].into_iter().chain(remoting_addr));

        let shared = self.observer.take().or_else(|| Some(broker.as_ref()?.observer().clone()));
        let (config, name) = (&self.config.observability, &self.config.cluster.instance_name);
        let own = shared.is_none().then(|| Observer::start(config, "rocketmq-proxy", name));
        let observer = own.transpose().map_err(ProxyError::config)?;
        let in_use = shared.as_ref().or(observer.as_ref());
        in_use.inspect(|it| self.metrics.report_to(it, &self.config, self.sessions.clone()));
        let tracer = in_use.and_then(Observer::tracer).cloned();

        let Self { config, sessions, auth, hooks, metrics, remoting_backend, clock, .. } = self;
        let gate = Gate::new(&config.runtime, auth, hooks, metrics.clone(), tracer);
        let processor =
            MessagingProcessor::new(config, services, sessions.clone(), clock, tasks.stopping());
        let core = Arc::new(Core { gate, processor });
        let ingress = remoting.map(|(socket, address)| {
            let lack =
                "with its own service manager, the remoting ingress needs a remoting backend";
            let server = remoting::server(
                core.clone(),
                remoting_backend.ok_or(ProxyError::Config(lack.into()))?,
            );
            server.listen_with(socket, acceptor.clone()).map_err(|source| ListenError {
                role: INGRESS,
                address,
                source,
            })?;
            Ok::<_, ProxyError>(server)
        });
        let ingress = ingress.transpose()?;
        GrpcListener(acceptor).serve(grpc_socket, core.clone(), &tasks);
        tasks.spawn_until_stopped(async move { core.processor.look_after_sessions().await });
        Ok(Proxy { grpc_addr, remoting_addr, sessions, metrics, tasks, ingress, broker, observer })
    }

    /// Supplies the service manager and the remoting backend, where the host has not.
    async fn follow_mode(&mut self) -> ProxyResult<(Arc<dyn ServiceManager>, Option<Embedded>)> {
        match (self.services.take(), self.config.mode) {
            (Some(services), _) => Ok((services, None)),
            (None, ProxyMode::Cluster) => {
                let security = self.security.clone().unwrap_or_default();
                let signs = self.config.enable_acl_rpc_hook_for_cluster_mode;
                let connector = if signs { security.connector() } else { security.transport() };
                let (config, connector) =
                    (self.config.cluster.clone(), connector.map_err(ProxyError::config)?);
                let cluster = Arc::new(ClusterServiceManager::with_connector(config, connector)?);
                if let Some(guard) = security.guard.filter(|_| self.auth.is_none()) {
                    cluster.mirror_users(guard).await;
                }
                self.remoting_backend.get_or_insert(cluster.clone());
                Ok((cluster, None))
            }
            (None, ProxyMode::Local) => {
                let broker = start_broker(&self.config, self.clock.clone()).await?;
                self.security.get_or_insert_with(|| broker.security().clone());
                self.remoting_backend
                    .get_or_insert_with(|| Arc::new(LocalRemotingBackend::new(&broker)));
                let services =
                    LocalServiceManager::new(broker.broker().clone(), broker.store_host());
                Ok((Arc::new(services), Some(broker)))
            }
        }
    }

    fn warn(&self, addresses: impl Iterator<Item = SocketAddr>) {
        let has_credentials = self.security.as_ref().is_some_and(|it| it.credentials.is_some());
        let signs = self.config.enable_acl_rpc_hook_for_cluster_mode;
        let problem = match (self.config.mode, signs, has_credentials) {
            (ProxyMode::Cluster, true, false) => Some("the proxy has no credentials to sign with"),
            (ProxyMode::Cluster, false, true) => {
                Some("it is off, so the proxy's credentials sign nothing")
            }
            (ProxyMode::Cluster, true, true) if self.auth.is_none() => {
                Some("the proxy signs for every client, and checks none")
            }
            _ => None,
        };
        if let Some(problem) = problem {
            tracing::warn!("enableAclRpcHookForClusterMode: {problem}");
        }
        for address in
            addresses.filter(|address| self.auth.is_none() && !address.ip().is_loopback())
        {
            tracing::warn!("the proxy listens on {address} without authentication");
        }
    }
}

/// A running proxy. Dropping it stops it at once; [`shutdown`](Self::shutdown) does so in order.
pub struct Proxy {
    grpc_addr: SocketAddr,
    remoting_addr: Option<SocketAddr>,
    sessions: Arc<dyn ClientSessionRegistry>,
    metrics: ProxyMetrics,
    tasks: TaskGuard,
    ingress: Option<Server>,
    broker: Option<Embedded>,
    /// Unless it shares another server's.
    observer: Option<Observer>,
}

impl Proxy {
    /// Where gRPC is served.
    pub fn grpc_addr(&self) -> SocketAddr {
        self.grpc_addr
    }

    /// Where the remoting ingress is served, if it is enabled.
    pub fn remoting_addr(&self) -> Option<SocketAddr> {
        self.remoting_addr
    }

    /// The sessions of its gRPC clients.
    pub fn sessions(&self) -> &dyn ClientSessionRegistry {
        &*self.sessions
    }

    /// Its counters.
    pub fn metrics(&self) -> &ProxyMetrics {
        &self.metrics
    }

    /// Answers waiting receives, finishes other requests, and closes the ports and any broker.
    pub async fn shutdown(self) -> ProxyResult<()> {
        let mut report = ShutdownReport::default();
        self.stop(&mut report).await;
        if report.is_healthy() { Ok(()) } else { Err(ProxyError::Shutdown(report)) }
    }
}

impl Service for Proxy {
    async fn stop(self, report: &mut ShutdownReport) {
        if let Some(ingress) = &self.ingress {
            report.finish("proxy/remoting", ingress.shutdown()).await;
        }
        report.stop_tasks(&self.tasks).await;
        if let Some(observer) = &self.observer {
            observer.stop(report).await;
        }
        if let Some(broker) = self.broker {
            broker.stop(report).await;
        }
    }

    async fn failed(&self) -> BoxError {
        match &self.broker {
            Some(broker) => broker.failed().await,
            None => pending().await,
        }
    }

    fn readiness_check(&self) -> ReadinessCheck {
        self.broker.as_ref().map_or(Box::new(|| true), Service::readiness_check)
    }
}
