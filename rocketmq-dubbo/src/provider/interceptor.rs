//! The host's own code around every call that a provider serves.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;

use super::executor::Executor;
use super::service::Job;
use super::{CallContext, Outcome, Work};
use crate::{Method, ServiceKey};

/// Wraps each call that has been admitted and decoded, whichever protocol brought it. List it in
/// [`ProviderConfig::interceptors`](crate::ProviderConfig::interceptors).
///
/// ```
/// use rocketmq_dubbo::provider::{Inbound, Interceptor, Outcome};
/// use rocketmq_dubbo::{JavaException, async_trait};
///
/// struct TenantsOnly;
///
/// #[async_trait]
/// impl Interceptor for TenantsOnly {
///     async fn intercept(&self, call: Inbound) -> Outcome {
///         if call.context().attachments().text("tenant").is_none() {
///             return Err(JavaException::illegal_argument("no tenant"));
///         }
///         call.proceed().await
///     }
/// }
/// ```
#[async_trait]
pub trait Interceptor: Send + Sync + 'static {
    /// Lets the call [proceed](Inbound::proceed), or answers in its place. It runs on the
    /// provider's runtime, and must not block.
    async fn intercept(&self, call: Inbound) -> Outcome;
}

impl fmt::Debug for dyn Interceptor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Interceptor")
    }
}

/// A call on its way to its method.
pub struct Inbound {
    service: ServiceKey,
    method: Method,
    context: CallContext,
    work: Work,
    executor: Arc<Executor>,
    chain: Chain,
    passed: usize,
}

impl Inbound {
    /// The service.
    pub fn service(&self) -> &ServiceKey {
        &self.service
    }

    /// The method that will run. For a generic call it is the one that `$invoke` names.
    pub fn method(&self) -> &Method {
        &self.method
    }

    /// The caller, its attachments, and those of the reply.
    pub fn context(&self) -> &CallContext {
        &self.context
    }

    /// Passes the call to the next interceptor, or runs the method.
    pub async fn proceed(mut self) -> Outcome {
        let Some(next) = self.chain.0.get(self.passed).cloned() else {
            return self.executor.perform(self.work, self.context).await;
        };
        self.passed += 1;
        next.intercept(self).await
    }
}

#[derive(Clone)]
pub(super) struct Chain(Arc<[Arc<dyn Interceptor>]>);

impl Chain {
    pub fn new(interceptors: &[Arc<dyn Interceptor>]) -> Self {
        Self(interceptors.into())
    }

    /// `work`, with the interceptors around it.
    pub fn around(
        &self,
        work: Work,
        service: &ServiceKey,
        method: &Method,
        context: &CallContext,
        executor: &Arc<Executor>,
    ) -> Work {
        if self.0.is_empty() {
            return work;
        }
        let call = Inbound {
            service: service.clone(),
            method: method.clone(),
            context: context.clone(),
            work,
            executor: executor.clone(),
            chain: self.clone(),
            passed: 0,
        };
        Work(Job::Future(Box::pin(call.proceed())))
    }
}
