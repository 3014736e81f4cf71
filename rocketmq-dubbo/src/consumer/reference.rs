//! A consumer's view of one service: its bulkhead, its providers, and when to try again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::sync::Semaphore;
use tokio_util::sync::DropGuard;

use super::call::Input;
use super::providers::Candidate;
use super::routing::{Router, prefer};
use super::{
    CallError, Consumer, Endpoint, Invocation, Invoker, Metric, ProviderList, ReferenceSpec, Reply,
};
use crate::config::Cluster;
use crate::runtime::Interrupted;
use crate::{ConsumerConfig, Method, ServiceKey, Status, hessian};

/// Stands in for "no timeout", which a clock cannot add.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 86_400);

/// One service, as a consumer calls it. Clones share its bulkhead.
#[derive(Clone)]
pub struct Reference(Arc<Shared>);

struct Shared {
    consumer: Consumer,
    service: ServiceKey,
    providers: ProviderList,
    /// Ends the task that keeps them equal to the registry.
    _following: Option<DropGuard>,
    router: Router,
    bulkhead: Semaphore,
    retry_reads: bool,
    timeout: Option<Duration>,
    retries: Option<u32>,
    cluster: Cluster,
}

impl Reference {
    pub(super) async fn open(consumer: Consumer, spec: ReferenceSpec) -> Result<Self, CallError> {
        let config = consumer.config();
        let (check, lazy) = (spec.check.unwrap_or(config.check), spec.lazy.unwrap_or(config.lazy));
        let switch = spec.retry_property.map_or(Ok(None), |key| config.properties.flag(key));
        let (providers, _following) = match &spec.providers {
            Some(providers) => (providers.clone(), None),
            None if config.enabled && config.providers.is_empty() => {
                discover(&consumer, &spec).await?
            }
            None => (ProviderList::new(config.providers.clone()), None),
        };
        let shared = Shared {
            service: spec.service,
            providers,
            _following,
            router: Router::new(
                spec.load_balance.or(config.load_balance),
                spec.tag.or(config.tag.clone()),
                config.force_tag,
            ),
            bulkhead: Semaphore::new(
                spec.max_inflight.unwrap_or(config.max_inflight).min(Semaphore::MAX_PERMITS),
            ),
            retry_reads: switch
                .map_err(|error| CallError::Config(error.into()))?
                .unwrap_or(spec.retry_reads),
            timeout: spec.timeout.or(config.timeout),
            retries: spec.retries.or(config.retries),
            cluster: spec.cluster.unwrap_or(config.cluster),
            consumer: consumer.clone(),
        };
        if config.enabled && (check || !lazy) {
            shared.connect().await.or_else(|error| if check { Err(error) } else { Ok(()) })?;
        }
        Ok(Self(Arc::new(shared)))
    }

    /// The service.
    pub fn service(&self) -> &ServiceKey {
        &self.0.service
    }

    /// Its providers, which may be changed unless they come from a registry.
    pub fn providers(&self) -> &ProviderList {
        &self.0.providers
    }

    /// One of its methods.
    pub fn method(&self, method: Method) -> Invoker {
        Invoker::new(self.clone(), method)
    }

    pub(super) fn consumer(&self) -> &Consumer {
        &self.0.consumer
    }

    pub(super) async fn invoke(&self, method: &Method, input: &Input) -> Result<Reply, CallError> {
        let metrics = self.0.consumer.metrics();
        metrics.count(Metric::Calls);
        self.0.attempts(method, input).await.inspect_err(|error| {
            metrics.count(Metric::Errors);
            match error {
                CallError::Timeout { .. } => metrics.count(Metric::Timeouts),
                CallError::Overloaded(_) => metrics.count(Metric::Rejected),
                _ => {}
            }
        })
    }
}

impl Shared {
    /// Connects to every provider, and succeeds if one is reached.
    async fn connect(&self) -> Result<(), CallError> {
        let engine = self.consumer.engine()?;
        let roster = self.providers.roster();
        let attempts =
            roster.candidates.iter().map(async |Candidate { endpoint, published, .. }| {
                let timeout = self.timeout(None, published.advice("").timeout);
                let deadline = Instant::now() + timeout;
                let outcome = engine
                    .runtime
                    .until(deadline, engine.transport.connect(endpoint, deadline))
                    .await;
                outcome.unwrap_or_else(|why| Err(interrupted(why, endpoint, timeout)))
            });
        join_all(attempts)
            .await
            .into_iter()
            .reduce(Result::or)
            .unwrap_or_else(|| Err(self.no_provider(roster.why_empty())))
    }

    async fn attempts(&self, method: &Method, input: &Input) -> Result<Reply, CallError> {
        let engine = self.consumer.engine()?;
        if input.arguments.len() != method.parameter_types().len() {
            let message = format!("{method} was given {} arguments", input.arguments.len());
            return Err(CallError::Encode(hessian::Error::mismatch(message)));
        }
        let _admitted =
            self.bulkhead.try_acquire().map_err(|_| CallError::Overloaded("max-inflight"))?;
        let (mut tried, mut repeats, mut time) = (Vec::new(), 0, None);
        loop {
            let roster = self.providers.roster();
            let mut candidates = (self.router.eligible(&roster, &input.attachments))
                .map_err(|reason| self.no_provider(reason))?;
            prefer(&mut candidates, &tried, &*engine.transport);
            let provider =
                self.router.balance(&roster, candidates, method.name(), &input.arguments);
            let advice = provider.published.advice(method.name());
            let (timeout, deadline) = *time.get_or_insert_with(|| {
                let timeout = self.timeout(input.timeout, advice.timeout);
                (timeout, Instant::now() + timeout)
            });
            let error = match self.attempt(provider, method, input, (timeout, deadline)).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            tried.push(provider.endpoint.address.clone());

            // Nothing was sent, so moving on is not a repeat, and it gets no new time.
            if matches!(error, CallError::Unreachable { .. })
                && Instant::now() < deadline
                && self.has_untried(input, &tried)
            {
                continue;
            }
            let is_safe = self.retry_reads || method.is_idempotent();
            let most = self.retries.or(advice.retries).unwrap_or(0).max(1);
            if !is_safe || repeats >= most || !self.is_worth_repeating(&error) {
                return Err(error);
            }
            (repeats, time) = (repeats + 1, None);
            self.consumer.metrics().count(Metric::Retries);
        }
    }

    async fn attempt(
        &self,
        provider: &Candidate,
        method: &Method,
        input: &Input,
        (timeout, deadline): (Duration, Instant),
    ) -> Result<Reply, CallError> {
        let (engine, endpoint) = (self.consumer.engine()?, &provider.endpoint);
        let is_named = || endpoint.parameters.contains_key("interface");
        let export = (self.service.is_pattern() && is_named()).then(|| endpoint.service());
        let with_token = provider.published.token.as_deref().map(|token| {
            let mut attachments = input.attachments.clone();
            attachments.insert("token", token);
            attachments
        });
        let invocation = Invocation {
            service: export.as_ref().unwrap_or(&self.service),
            method,
            arguments: &input.arguments,
            attachments: with_token.as_ref().unwrap_or(&input.attachments),
            application: &self.consumer.config().application_name,
            timeout,
            deadline,
            may_block: input.may_block,
        };
        let _active = provider.begin_call();
        let outcome = engine.runtime.until(deadline, engine.transport.call(endpoint, &invocation));
        outcome.await.unwrap_or_else(|why| Err(interrupted(why, endpoint, timeout)))
    }

    /// It looks at the list anew, since a provider that has just gone may have been replaced.
    fn has_untried(&self, input: &Input, tried: &[Arc<str>]) -> bool {
        (self.router.eligible(&self.providers.roster(), &input.attachments))
            .is_ok_and(|all| all.iter().any(|it| !tried.contains(&it.endpoint.address)))
    }

    fn is_worth_repeating(&self, error: &CallError) -> bool {
        match error {
            CallError::ConnectionLost { .. } => true,
            // The result would be just as unfit the next time.
            CallError::Refused { status: Status::BAD_RESPONSE, .. } => false,
            CallError::Timeout { .. }
            | CallError::Unreachable { .. }
            | CallError::Refused { .. } => self.cluster == Cluster::Failover,
            _ => false,
        }
    }

    fn timeout(&self, of_call: Option<Duration>, published: Option<Duration>) -> Duration {
        let timeout = of_call.or(self.timeout).or(published);
        timeout.unwrap_or(ConsumerConfig::DEFAULT_TIMEOUT).min(LONGEST_TIMEOUT)
    }

    fn no_provider(&self, reason: String) -> CallError {
        CallError::NoProvider { service: self.service.clone().into(), reason }
    }
}

async fn discover(
    consumer: &Consumer,
    spec: &ReferenceSpec,
) -> Result<(ProviderList, Option<DropGuard>), CallError> {
    let _engine = consumer.engine()?;
    #[cfg(feature = "registry")]
    if let Some(discovery) = &_engine.discovery {
        return discovery.follow(spec).await.map(|(list, following)| (list, Some(following)));
    }
    let reason =
        "neither `reactor.dubbo.providers` nor `reactor.dubbo.registry-address` is set".into();
    Err(CallError::NoProvider { service: spec.service.clone().into(), reason })
}

fn interrupted(why: Interrupted, provider: &Endpoint, timeout: Duration) -> CallError {
    match why {
        Interrupted::Deadline => {
            CallError::Timeout { address: provider.address.clone(), after: timeout }
        }
        Interrupted::Stopped => CallError::Closed,
    }
}
