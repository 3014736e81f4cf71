//! Why a call failed, sorted by what the caller may do next.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use crate::config::ConfigError;
use crate::{JavaException, ServiceKey, Status, hessian};

/// Why a call has no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CallError {
    /// The method ran, and threw.
    #[error(transparent)]
    Exception(Box<JavaException>),
    /// No reply came in time. The method may have run.
    #[error("no reply from {address} within {after:?}")]
    Timeout {
        /// The provider.
        address: Arc<str>,
        /// The call's timeout.
        after: Duration,
    },
    /// The connection broke after the call began to be sent. The method may have run.
    #[error("lost the connection to {address}: {cause}")]
    ConnectionLost {
        /// The provider.
        address: Arc<str>,
        /// How it broke.
        cause: Arc<io::Error>,
    },
    /// No provider could be reached, and nothing was sent.
    #[error("cannot reach {address}: {cause}")]
    Unreachable {
        /// The last provider that was tried.
        address: Arc<str>,
        /// Why not.
        cause: Arc<io::Error>,
    },
    /// The provider answered with a failure of its own, not the method's.
    #[error("{address} refused the call with {status}: {message}")]
    Refused {
        /// The provider.
        address: Arc<str>,
        /// The kind of failure.
        status: Status,
        /// Its explanation, which from Java is often a stack trace.
        message: String,
    },
    /// The consumer is at one of its own limits, and sent nothing.
    #[error("too many calls at once: the limit `{0}` is reached")]
    Overloaded(&'static str),
    /// There is nobody to call.
    #[error("no provider for {service}: {reason}")]
    NoProvider {
        /// The service.
        service: Box<ServiceKey>,
        /// Why not.
        reason: String,
    },
    /// The registry cannot be read, and `registry-check` is set or a survey was asked for.
    #[error("cannot use {registry}: {cause}")]
    Registry {
        /// Its address.
        registry: String,
        /// Why not.
        cause: String,
    },
    /// The method ran, but its result is larger than `max-response-bytes`.
    #[error("a reply of {bytes} bytes is over `max-response-bytes`, {limit}")]
    ResponseTooLarge {
        /// The size of the reply.
        bytes: usize,
        /// The limit.
        limit: usize,
    },
    /// The arguments could not be encoded, and nothing was sent.
    #[error("cannot encode the call: {0}")]
    Encode(hessian::Error),
    /// The reply is malformed, or does not fit the result type.
    #[error("cannot decode the reply: {0}")]
    Decode(hessian::Error),
    /// An [`Interceptor`](super::Interceptor) stopped the call.
    #[error(transparent)]
    Intercepted(crate::BoxError),
    /// A setting of the reference cannot be used.
    #[error(transparent)]
    Config(Box<ConfigError>),
    /// `enabled` is false.
    #[error("Dubbo is disabled by `reactor.dubbo.enabled`")]
    Disabled,
    /// The consumer was closed. If that was during the call, the method may have run.
    #[error("the consumer is closed")]
    Closed,
}

impl CallError {
    /// Whether the consumer or the provider turned the call away for load. It did not run.
    pub fn is_overload(&self) -> bool {
        matches!(self, Self::Overloaded(_) | Self::Refused { status: Status::OVERLOADED, .. })
    }

    /// The exception that the method threw, if that is what happened.
    pub fn exception(&self) -> Option<&JavaException> {
        if let Self::Exception(exception) = self { Some(exception) } else { None }
    }
}

/// For an explanation: the first of many findings, on one line, whoever has worded them.
pub(crate) fn some_of(mut findings: impl Iterator<Item = String>) -> String {
    let mut text = Vec::from_iter(findings.by_ref().take(20)).join("; ");
    if let more @ 1.. = findings.count() {
        text += &format!("; and {more} more");
    }
    text.replace(char::is_control, " ")
}

/// Lets a provider's method pass on the failure of a call of its own with `?`.
impl From<CallError> for JavaException {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Exception(exception) => *exception,
            other => Self::runtime(other),
        }
    }
}
