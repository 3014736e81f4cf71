//! The loop that keeps a reference's provider list equal to what the registry has.

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::sleep_until;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Survey;
use super::link::{Claim, Connected, Link};
use super::matching::{Grace, choose};
use super::metadata::Revisions;
use super::records::{self, CONSUMERS, Entry, Parameters, Urls};
use super::search::Search;
use super::session::{ANY, Backoff};
use crate::config::RegistryConfig;
use crate::consumer::{Endpoint, ProviderList, ReferenceSpec, some_of};
use crate::runtime::Runtime;
use crate::{CallError, ConsumerConfig, ServiceKey};

/// What the references of one consumer share.
pub(crate) struct Discovery {
    config: Arc<ConsumerConfig>,
    registry: RegistryConfig,
    runtime: Arc<Runtime>,
    /// Started by the first reference that needs it.
    link: OnceLock<Arc<Link>>,
    revisions: Revisions,
    readings: Semaphore,
    incarnation: Parameters,
}

impl Discovery {
    pub fn new(config: &Arc<ConsumerConfig>, runtime: &Arc<Runtime>) -> Option<Arc<Self>> {
        Some(Arc::new(Self {
            registry: config.registry.clone()?,
            config: config.clone(),
            runtime: runtime.clone(),
            link: OnceLock::new(),
            revisions: Revisions::default(),
            readings: Semaphore::new(config.refreshes_at_once),
            incarnation: records::incarnation(),
        }))
    }

    /// A list that follows the registry until the guard is dropped. It waits for the first reading.
    pub async fn follow(
        self: &Arc<Self>,
        spec: &ReferenceSpec,
    ) -> Result<(ProviderList, DropGuard), CallError> {
        let (providers, stop) = (ProviderList::default(), CancellationToken::new());
        providers.set_or_explain(Vec::new(), || format!("{} has not answered yet", self.registry));
        let (ready, first_reading) = oneshot::channel();
        let follower = Follower {
            discovery: self.clone(),
            search: Search::new(spec.service.clone(), spec.provided_by.clone()),
            providers: providers.clone(),
            grace: Grace::default(),
            ready: Some(ready),
        };
        self.runtime
            .spawn(stop.clone().run_until_cancelled_owned(Box::pin(follower.run())).map(drop));
        let guard = stop.drop_guard();

        let mut failure = self.link().connected().await.err();
        if failure.is_none() {
            // One timeout for the registry, and one for the applications' metadata.
            let deadline = Instant::now() + 2 * self.registry.timeout;
            let outcome = self.runtime.until(deadline, first_reading).await;
            failure = outcome.ok().and_then(Result::ok).flatten();
        }
        match failure {
            Some(cause) if self.config.registry_check => Err(self.unusable(cause)),
            _ => Ok((providers, guard)),
        }
    }

    /// Every provider of an interface, or of all interfaces.
    pub async fn survey(self: &Arc<Self>, interface: Option<&str>) -> Result<Survey, CallError> {
        let wanted = ServiceKey::new(interface.unwrap_or(ANY)).with_group(ANY).with_version(ANY);
        let (this, (answer, answered)) = (self.clone(), oneshot::channel());
        self.runtime
            .spawn(Box::pin(async move { _ = answer.send(this.search_once(wanted).await) }));
        answered.await.map_err(|_| CallError::Closed)?.map_err(|cause| self.unusable(cause))
    }

    pub async fn leave(&self) {
        OptionFuture::from(self.link.get().map(|link| link.leave())).await;
    }

    async fn search_once(&self, wanted: ServiceKey) -> Result<Survey, String> {
        let (link, mut search) = (self.link(), Search::new(wanted, Vec::new()));
        search.read(&*link.connected().await?.session, link).await;
        search.failure.take().map_or(Ok(()), Err)?;
        loop {
            if let (survey, true) = search.survey(&self.revisions, (link, &self.runtime)) {
                return Ok(survey);
            }
            search.reader.notified().await;
        }
    }

    fn link(&self) -> &Arc<Link> {
        self.link.get_or_init(|| Link::start(self.registry.clone(), Vec::new(), &self.runtime))
    }

    fn unusable(&self, cause: String) -> CallError {
        CallError::Registry { registry: self.registry.to_string(), cause }
    }

    /// Shows this consumer to those who look at the registry.
    fn register(&self, service: &ServiceKey, host: IpAddr) -> Claim {
        let mut parameters = records::identity(service, &self.config.application_name, "consumer");
        parameters.extend(self.incarnation.clone());
        parameters.insert("category".into(), CONSUMERS.into());
        parameters.insert("check".into(), "false".into());
        let url = Endpoint {
            address: records::address(&host.to_string(), 0).into(),
            protocol: "consumer".into(),
            path: Some(service.interface().into()),
            parameters,
        };
        let urls = Urls { category: CONSUMERS, service: service.clone(), urls: vec![url] };
        self.link().claim(Entry::Urls(urls))
    }
}

struct Follower {
    discovery: Arc<Discovery>,
    search: Search,
    providers: ProviderList,
    grace: Grace,
    /// Told when the list has first been set in full, and whether reading failed.
    ready: Option<oneshot::Sender<Option<String>>>,
}

impl Follower {
    async fn run(mut self) {
        let mut states = self.discovery.link().state.subscribe();
        let mut _registered = None;
        loop {
            let state = states.borrow_and_update().clone();
            self.search.restart();
            let following = async {
                match state {
                    Some(Ok(connected)) => {
                        let Self { discovery, search, .. } = &self;
                        _registered = (discovery.config.register)
                            .then(|| discovery.register(&search.wanted, connected.local_address));
                        self.follow(connected).await;
                    }
                    Some(Err(cause)) => self.do_without(&cause),
                    None => {}
                }
                std::future::pending::<()>().await;
            };
            tokio::select! {
                () = following => {}
                _ = states.changed() => {}
            }
        }
    }

    /// The list stays as it is while the registry is away.
    fn do_without(&self, cause: &str) {
        let why = || format!("cannot use {}: {cause}", self.discovery.registry);
        self.providers.set_or_explain(self.providers.get(), why);
    }

    async fn follow(&mut self, Connected { session, .. }: Connected) {
        let (discovery, mut backoff) = (self.discovery.clone(), Backoff::default());
        loop {
            let is_first = !self.search.has_read();
            let turn = discovery.readings.acquire().await;
            self.search.read(&*session, discovery.link()).await;
            drop(turn);
            let now = Instant::now();
            if is_first {
                self.grace.hold(self.providers.get(), now + discovery.registry.session_timeout);
            }
            self.set_providers(now);

            let retry = self.search.failure.is_some().then(|| now + backoff.next_pause());
            if retry.is_none() {
                backoff = Backoff::default();
            }
            let due = retry.or(self.grace.end()).map(|due| sleep_until(due.into()));
            tokio::select! {
                () = self.search.reader.notified() => {}
                Some(()) = OptionFuture::from(due) => {}
            }
        }
    }

    fn set_providers(&mut self, now: Instant) {
        let Self { discovery, search, .. } = self;
        let (Survey { listings, problems }, is_complete) =
            search.survey(&discovery.revisions, (discovery.link(), &discovery.runtime));
        let (mut chosen, rejected) = choose(&search.wanted, discovery.config.protocol, &listings);
        chosen.extend_from_slice(self.grace.remaining(&listings, now));
        tracing::debug!(service = %search.wanted, providers = chosen.len(), "read the registry");

        self.providers.set_or_explain(chosen, || {
            let failure = search.failure.iter().map(|cause| format!("reading failed: {cause}"));
            let mut findings = some_of(failure.chain(rejected).chain(problems));
            if findings.is_empty() {
                findings = "nothing is registered there".into();
            }
            format!("in {} it tried {}: {findings}", discovery.registry, search.places())
        });
        if let Some(ready) = self.ready.take_if(|_| is_complete) {
            _ = ready.send(search.failure.clone());
        }
    }
}
