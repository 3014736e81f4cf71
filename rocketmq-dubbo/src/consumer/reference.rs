//! A consumer's view of one service: its bulkhead, its providers, and when to try again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::sync::Semaphore;

use super::call::Input;
use super::routing::Router;
use super::{CallError, Consumer, Endpoint, Invocation, Invoker, Metric, ProviderList, Reply};
use crate::config::{Cluster, LoadBalance};
use crate::runtime::Interrupted;
use crate::{ConsumerConfig, Method, ServiceKey, Status, hessian};

/// Stands in for "no timeout", which a clock cannot add.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 86_400);

/// Which service to refer to, and where its settings differ from the consumer's.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ReferenceSpec {
    /// The service.
    pub service: ServiceKey,
    /// Whether every method is safe to repeat.
    pub retry_reads: bool,
    /// A property that, if set, decides `retry_reads`.
    pub retry_property: Option<&'static str>,
    /// Replaces [`ConsumerConfig::providers`].
    pub providers: Option<ProviderList>,
    /// Replaces [`ConsumerConfig::timeout`].
    pub timeout: Option<Duration>,
    /// Replaces [`ConsumerConfig::retries`].
    pub retries: Option<u32>,
    /// Replaces [`ConsumerConfig::check`].
    pub check: Option<bool>,
    /// Replaces [`ConsumerConfig::lazy`].
    pub lazy: Option<bool>,
    /// Replaces [`ConsumerConfig::cluster`].
    pub cluster: Option<Cluster>,
    /// Replaces [`ConsumerConfig::load_balance`].
    pub load_balance: Option<LoadBalance>,
    /// Replaces [`ConsumerConfig::max_inflight`].
    pub max_inflight: Option<usize>,
}

impl ReferenceSpec {
    /// A service with the consumer's settings.
    pub fn new(service: ServiceKey) -> Self {
        Self {
            service,
            retry_reads: false,
            retry_property: None,
            providers: None,
            timeout: None,
            retries: None,
            check: None,
            lazy: None,
            cluster: None,
            load_balance: None,
            max_inflight: None,
        }
    }
}

impl From<ServiceKey> for ReferenceSpec {
    fn from(service: ServiceKey) -> Self {
        Self::new(service)
    }
}

/// One service, as a consumer calls it. Clones share its bulkhead.
#[derive(Clone)]
pub struct Reference(Arc<Shared>);

struct Shared {
    consumer: Consumer,
    service: ServiceKey,
    providers: ProviderList,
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
        if config.enabled && spec.providers.is_none() && config.providers.is_empty() {
            let reason = "`reactor.dubbo.providers` is not set".into();
            return Err(CallError::NoProvider { service: spec.service.into(), reason });
        }
        let shared = Shared {
            service: spec.service,
            providers: spec
                .providers
                .unwrap_or_else(|| ProviderList::new(config.providers.clone())),
            router: Router::new(spec.load_balance.unwrap_or(config.load_balance)),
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

    /// Its providers, which may be changed.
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
        let (providers, timeout) = (self.providers.get(), self.timeout(None));
        let deadline = Instant::now() + timeout;
        let attempts = providers.iter().map(async |provider| {
            let outcome =
                engine.runtime.until(deadline, engine.transport.connect(provider, deadline)).await;
            outcome.unwrap_or_else(|why| Err(interrupted(why, provider, timeout)))
        });
        join_all(attempts)
            .await
            .into_iter()
            .reduce(Result::or)
            .unwrap_or_else(|| Err(self.no_provider()))
    }

    async fn attempts(&self, method: &Method, input: &Input) -> Result<Reply, CallError> {
        let engine = self.consumer.engine()?;
        if input.arguments.len() != method.parameter_types().len() {
            let message = format!("{method} was given {} arguments", input.arguments.len());
            return Err(CallError::Encode(hessian::Error::mismatch(message)));
        }
        let _admitted =
            self.bulkhead.try_acquire().map_err(|_| CallError::Overloaded("max-inflight"))?;
        let timeout = self.timeout(input.timeout);
        let mut invocation = Invocation {
            service: &self.service,
            method,
            arguments: &input.arguments,
            attachments: &input.attachments,
            application: &self.consumer.config().application_name,
            timeout,
            deadline: Instant::now() + timeout,
            may_block: input.may_block,
        };
        let safe = self.retry_reads || method.is_idempotent();
        let mut repeats = if safe { self.retries.unwrap_or(0).max(1) } else { 0 };
        let mut tried = Vec::new();
        loop {
            let providers = self.providers.get();
            let untried = providers.iter().filter(|provider| !tried.contains(&provider.address));
            let provider = (self.router.pick(untried, &*engine.transport))
                .or_else(|| self.router.pick(providers.iter(), &*engine.transport))
                .ok_or_else(|| self.no_provider())?;
            let error = match engine
                .runtime
                .until(invocation.deadline, engine.transport.call(provider, &invocation))
                .await
            {
                Ok(Ok(reply)) => return Ok(reply),
                Ok(Err(error)) => error,
                Err(why) => interrupted(why, provider, timeout),
            };
            tried.push(provider.address.clone());

            // Nothing was sent, so moving on is not a repeat, and it gets no new time.
            let others = providers.iter().any(|provider| !tried.contains(&provider.address));
            if matches!(error, CallError::Unreachable { .. })
                && others
                && Instant::now() < invocation.deadline
            {
                continue;
            }
            if repeats == 0 || !self.is_worth_repeating(&error) {
                return Err(error);
            }
            repeats -= 1;
            invocation.deadline = Instant::now() + timeout;
            self.consumer.metrics().count(Metric::Retries);
        }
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

    fn timeout(&self, of_call: Option<Duration>) -> Duration {
        of_call.or(self.timeout).unwrap_or(ConsumerConfig::DEFAULT_TIMEOUT).min(LONGEST_TIMEOUT)
    }

    fn no_provider(&self) -> CallError {
        CallError::NoProvider {
            service: self.service.clone().into(),
            reason: "its provider list is empty".into(),
        }
    }
}

fn interrupted(why: Interrupted, provider: &Endpoint, timeout: Duration) -> CallError {
    match why {
        Interrupted::Deadline => {
            CallError::Timeout { address: provider.address.clone(), after: timeout }
        }
        Interrupted::Stopped => CallError::Closed,
    }
}
