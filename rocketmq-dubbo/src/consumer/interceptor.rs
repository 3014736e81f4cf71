//! The host's own code around every call that a consumer makes.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;

use super::call::Input;
use super::{CallError, Reference, Reply};
use crate::{Attachments, Method, ServiceKey};

/// Wraps each call once, outside routing, retries and the timeout. List it in
/// [`ConsumerConfig::interceptors`](crate::ConsumerConfig::interceptors).
///
/// ```
/// use rocketmq_dubbo::consumer::{Interceptor, Outbound, Reply};
/// use rocketmq_dubbo::{CallError, async_trait};
///
/// struct Tenant(&'static str);
///
/// #[async_trait]
/// impl Interceptor for Tenant {
///     async fn intercept(&self, mut call: Outbound<'_>) -> Result<Reply, CallError> {
///         call.attachments().insert("tenant", self.0);
///         call.proceed().await
///     }
/// }
/// ```
#[async_trait]
pub trait Interceptor: Send + Sync + 'static {
    /// Lets the call [proceed](Outbound::proceed), or answers in its place. A synchronous caller
    /// polls this with no runtime.
    async fn intercept(&self, call: Outbound<'_>) -> Result<Reply, CallError>;
}

impl fmt::Debug for dyn Interceptor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Interceptor")
    }
}

/// A call on its way to a provider.
pub struct Outbound<'a> {
    reference: &'a Reference,
    method: &'a Method,
    input: &'a mut Input,
    remaining: &'a [Arc<dyn Interceptor>],
}

impl<'a> Outbound<'a> {
    pub(super) fn new(reference: &'a Reference, method: &'a Method, input: &'a mut Input) -> Self {
        Self { reference, method, input, remaining: &reference.consumer().config().interceptors }
    }

    /// The service.
    pub fn service(&self) -> &'a ServiceKey {
        self.reference.service()
    }

    /// The method.
    pub fn method(&self) -> &'a Method {
        self.method
    }

    /// What will be sent beside the arguments.
    pub fn attachments(&mut self) -> &mut Attachments {
        &mut self.input.attachments
    }

    /// Passes the call to the next interceptor, or makes it.
    pub async fn proceed(mut self) -> Result<Reply, CallError> {
        match self.remaining.split_off_first() {
            Some(next) => next.intercept(self).await,
            None => self.reference.invoke(self.method, self.input).await,
        }
    }
}
