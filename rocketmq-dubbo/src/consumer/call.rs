//! A call, from its arguments to its result.

use std::future::IntoFuture;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use smallvec::SmallVec;

use super::{CallError, Outbound, Reference, Reply};
use crate::hessian::{Encode, Hessian};
use crate::{Attachments, Method, Value};

/// One method of a [`Reference`]. Make it once, and use it for every call.
///
/// ```no_run
/// # use rocketmq_dubbo::{Bytes, CallError, Consumer, Method, ServiceKey};
/// # async fn example(consumer: Consumer) -> Result<(), CallError> {
/// let customers = consumer.reference(ServiceKey::new("com.example.catalog.CustomerCommandApi")).await?;
/// let patch = customers.method(Method::new("patchCustomer").parameter("long").parameter("byte[]"));
/// let json: Bytes = patch.call().argument(7_i64).argument(Bytes::from("{}")).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Invoker(Arc<(Reference, Method)>);

impl Invoker {
    pub(super) fn new(reference: Reference, method: Method) -> Self {
        Self(Arc::new((reference, method)))
    }

    /// Begins a call whose result is a `T`. [`Value`] fits any method.
    pub fn call<T: Hessian>(&self) -> Call<T> {
        Call { invoker: self.clone(), input: Input::default(), result: PhantomData }
    }
}

#[derive(Default)]
pub(super) struct Input {
    pub arguments: SmallVec<[Box<dyn Encode>; 2]>,
    pub attachments: Attachments,
    pub timeout: Option<Duration>,
    pub may_block: bool,
}

/// A call that is ready to go: `.await` it, or [`wait`](Self::wait) for it.
#[must_use = "a call does nothing until it is awaited or waited for"]
pub struct Call<T> {
    invoker: Invoker,
    input: Input,
    result: PhantomData<fn() -> T>,
}

/// A result with what came beside it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Response<T> {
    /// The result.
    pub value: T,
    /// What the provider attached.
    pub attachments: Attachments,
}

impl<T: Hessian> Call<T> {
    /// Adds the next argument. A generated client has added them all.
    pub fn argument(mut self, value: impl Hessian) -> Self {
        self.input.arguments.push(Box::new(value));
        self
    }

    /// Sends a named value beside the arguments.
    pub fn attach(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.input.attachments.insert(key, value);
        self
    }

    /// Sets how long each attempt of this call may take.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.input.timeout = Some(timeout);
        self
    }

    /// Makes the call, and blocks the thread until it ends. In async code, use `.await`.
    pub fn wait(mut self) -> Result<T, CallError> {
        self.input.may_block = true;
        crate::block_on(self.into_future())
    }

    /// Makes the call, and also reads the provider's attachments.
    pub async fn response(mut self) -> Result<Response<T>, CallError> {
        let reply = self.reply().await?;
        Ok(Response { value: reply.decode()?, attachments: reply.attachments()? })
    }

    fn reply(&mut self) -> impl Future<Output = Result<Reply, CallError>> {
        let (reference, method) = &*self.invoker.0;
        Outbound::new(reference, method, &mut self.input).proceed()
    }
}

impl<T: Hessian> IntoFuture for Call<T> {
    type Output = Result<T, CallError>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(mut self) -> Self::IntoFuture {
        Box::pin(async move { self.reply().await?.decode() })
    }
}
