//! A service as a table of methods. The `service` attribute fills one; so can a host, by hand.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use subtle::ConstantTimeEq;

use crate::hessian::{self, Encode, Hessian, Reader};
use crate::{Attachments, JavaException, Method, ServiceKey};

/// What a method returned or threw.
pub type Outcome = Result<Box<dyn Encode>, JavaException>;

/// What a provider's method may return: a value, or a `Result` whose error is thrown in Java.
#[diagnostic::on_unimplemented(
    message = "a Dubbo method cannot return `{Self}`",
    note = "return a type that implements `Hessian`, or a `Result` of one with an error that is `Into<JavaException>`"
)]
pub trait Returns {
    /// What the caller gets.
    type Value: Hessian;

    /// Separates the value from the exception.
    fn into_outcome(self) -> Outcome;
}

impl<T: Hessian> Returns for T {
    type Value = T;

    fn into_outcome(self) -> Outcome {
        Ok(Box::new(self))
    }
}

impl<T: Hessian, E: Into<JavaException>> Returns for Result<T, E> {
    type Value = T;

    fn into_outcome(self) -> Outcome {
        self.map_err(Into::into)?.into_outcome()
    }
}

/// A call whose arguments are decoded, and which has not begun.
pub struct Work(pub(super) Job);

pub(super) enum Job {
    Future(BoxFuture<'static, Outcome>),
    Blocking(Box<dyn FnOnce() -> Outcome + Send>),
}

impl Work {
    /// Runs on the provider's runtime, and must not block it.
    pub fn future(call: impl Future<Output: Returns> + Send + 'static) -> Self {
        Self(Job::Future(Box::pin(async move { call.await.into_outcome() })))
    }

    /// Runs on a worker thread.
    pub fn blocking<R: Returns>(call: impl FnOnce() -> R + Send + 'static) -> Self {
        Self(Job::Blocking(Box::new(move || call().into_outcome())))
    }
}

/// A call's encoded arguments, to be read in order.
pub struct Arguments<'r, 'a> {
    reader: &'r mut Reader<'a>,
    /// For a protocol that gives each argument a stream of its own, those not yet begun.
    streams: &'r [&'a [u8]],
    count: usize,
}

impl<'r, 'a> Arguments<'r, 'a> {
    pub(super) fn new(reader: &'r mut Reader<'a>, streams: &'r [&'a [u8]]) -> Self {
        Self { reader, streams, count: 0 }
    }

    /// Decodes the next argument.
    pub fn read<T: Hessian>(&mut self) -> hessian::Result<T> {
        self.advance().read().map_err(|error| error.within(&format!("argument {}", self.count)))
    }

    pub(super) fn advance(&mut self) -> &mut Reader<'a> {
        if let Some(stream) = self.streams.split_off_first() {
            *self.reader = Reader::new(stream);
        }
        self.count += 1;
        self.reader
    }
}

type Handler = dyn Fn(&mut Arguments<'_, '_>) -> hessian::Result<Work> + Send + Sync;

/// An implementation of a Java interface, ready to be exported.
#[derive(Clone)]
pub struct Service {
    key: ServiceKey,
    methods: Vec<(Method, Arc<Handler>)>,
    token: Option<String>,
    /// Whether it is Dubbo's own, which the program's interceptors know nothing of.
    pub(crate) is_internal: bool,
}

impl Service {
    /// A service with no methods yet.
    pub fn new(key: ServiceKey) -> Self {
        Self { key, methods: Vec::new(), token: None, is_internal: false }
    }

    /// Exports it under another group or version than its trait declares.
    #[must_use]
    pub fn with_key(self, key: ServiceKey) -> Self {
        Self { key, ..self }
    }

    /// Refuses the calls that do not have this as their attachment `token`.
    #[must_use]
    pub fn with_token(self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// Adds a method, in place of any with the same name and parameters.
    #[must_use]
    pub fn method(
        self,
        method: Method,
        handler: impl Fn(&mut Arguments<'_, '_>) -> hessian::Result<Work> + Send + Sync + 'static,
    ) -> Self {
        self.with((method, Arc::new(handler)))
    }

    /// Adds the methods of a parent interface.
    #[must_use]
    pub fn inherit(self, parent: Self) -> Self {
        parent.methods.into_iter().fold(self, Self::with)
    }

    fn with(mut self, entry: (Method, Arc<Handler>)) -> Self {
        self.methods.retain(|(other, _)| {
            (other.name(), other.descriptor()) != (entry.0.name(), entry.0.descriptor())
        });
        self.methods.push(entry);
        self
    }

    /// The key under which it is exported.
    pub fn key(&self) -> &ServiceKey {
        &self.key
    }

    /// What its callers must attach as `token`.
    pub fn token(&self) -> Option<&str> {
        self.token.as_deref()
    }

    pub(super) fn admits(&self, attachments: &Attachments) -> bool {
        self.token().is_none_or(|token| {
            let shown = attachments.text("token").unwrap_or_default();
            token.as_bytes().ct_eq(shown.as_bytes()).into()
        })
    }

    /// Its methods.
    pub fn methods(&self) -> impl Iterator<Item = &Method> {
        self.methods.iter().map(|(method, _)| method)
    }

    pub(super) fn overloads(&self, name: &str) -> impl Iterator<Item = (&Method, &Handler)> {
        self.methods
            .iter()
            .filter(move |(method, _)| method.name() == name)
            .map(|(method, handler)| (method, &**handler))
    }
}
