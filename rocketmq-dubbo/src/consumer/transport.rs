//! The seam between deciding on a call and carrying it.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;

use super::{CallError, Endpoint};
use crate::hessian::{Encode, Hessian, Reader};
use crate::{Attachments, Method, ServiceKey};

/// Carries one attempt of a call to one provider.
///
/// Routing, retries, the bulkhead and the timeout are the reference's job: it drops a future that
/// takes too long. The futures may be polled by any executor, or by none but a blocked thread.
#[async_trait]
pub trait DubboTransport: Send + Sync + 'static {
    /// Sends the call, and waits for its reply unless it is one-way.
    ///
    /// [`CallError::Unreachable`] promises that nothing was sent, and the call goes elsewhere.
    async fn call(
        &self,
        provider: &Endpoint,
        invocation: &Invocation<'_>,
    ) -> Result<Reply, CallError>;

    /// Makes sure that there is a connection to `provider`.
    async fn connect(&self, provider: &Endpoint, deadline: Instant) -> Result<(), CallError>;

    /// If `provider` is unreachable or shutting down, until when others should be preferred.
    fn avoided_until(&self, _provider: &Endpoint) -> Option<Instant> {
        None
    }

    /// Releases connections and threads. Calls fail with [`CallError::Closed`] from then on.
    fn close(&self) {}
}

/// One attempt of a call.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Invocation<'a> {
    /// The service.
    pub service: &'a ServiceKey,
    /// The method.
    pub method: &'a Method,
    /// One value for each parameter.
    pub arguments: &'a [Box<dyn Encode>],
    /// What the caller attached.
    pub attachments: &'a Attachments,
    /// The consumer's name.
    pub application: &'a str,
    /// The timeout, which the provider is told.
    pub timeout: Duration,
    /// When it runs out.
    pub deadline: Instant,
    /// Whether the caller is synchronous, so that the transport may block its thread.
    pub may_block: bool,
}

impl Invocation<'_> {
    /// The name under which `provider` exports the service.
    pub(crate) fn path_at<'a>(&'a self, provider: &'a Endpoint) -> &'a str {
        provider.path.as_deref().unwrap_or(self.service.interface())
    }

    /// The timeout as the attachment `timeout` has it, which Java reads as an `int`.
    pub(crate) fn timeout_millis(&self) -> i32 {
        self.timeout.as_millis().try_into().unwrap_or(i32::MAX)
    }
}

/// What a method returned or threw, still encoded.
#[derive(Debug, Clone)]
pub struct Reply {
    stream: Bytes,
    threw: bool,
    attachments: ReplyAttachments,
}

#[derive(Debug, Clone)]
enum ReplyAttachments {
    Apart(Attachments),
    /// In the stream, after the value. Few callers want them, so they are read on demand.
    Trailing,
}

impl Reply {
    /// A result, as a Hessian stream.
    pub fn value(stream: Bytes) -> Self {
        Self { stream, threw: false, attachments: ReplyAttachments::Apart(Attachments::default()) }
    }

    /// An exception, as a Hessian stream.
    pub fn exception(stream: Bytes) -> Self {
        Self { threw: true, ..Self::value(stream) }
    }

    /// Null, which is also the outcome of a void or one-way method.
    pub fn nothing() -> Self {
        Self::value(Bytes::from_static(b"N"))
    }

    /// Sets the attachments.
    #[must_use]
    pub fn with_attachments(self, attachments: Attachments) -> Self {
        Self { attachments: ReplyAttachments::Apart(attachments), ..self }
    }

    pub(crate) fn with_trailing_attachments(self, trailing: bool) -> Self {
        if trailing { Self { attachments: ReplyAttachments::Trailing, ..self } } else { self }
    }

    /// The result, or the exception as an error.
    pub fn decode<T: Hessian>(&self) -> Result<T, CallError> {
        let mut reader = Reader::new(&self.stream);
        if self.threw {
            return Err(reader.read().map_or_else(CallError::Decode, CallError::Exception));
        }
        reader.read().map_err(CallError::Decode)
    }

    /// What the provider attached.
    pub fn attachments(&self) -> Result<Attachments, CallError> {
        if let ReplyAttachments::Apart(attachments) = &self.attachments {
            return Ok(attachments.clone());
        }
        let mut reader = Reader::new(&self.stream);
        reader.skip().and_then(|()| reader.read()).map_err(CallError::Decode)
    }
}
