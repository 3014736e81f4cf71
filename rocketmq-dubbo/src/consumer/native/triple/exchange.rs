//! One call as HTTP/2 sees it: the request that is sent, and the response that is received.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use h2::client::ResponseFuture;
use http::header::TE;
use http::{HeaderMap, HeaderName, HeaderValue, Request, StatusCode, Uri};

use crate::consumer::{Endpoint, Invocation, Reply};
use crate::hessian::{self, Error, excerpt};
use crate::triple::headers;
use crate::triple::message::{self, Unreadable};
use crate::triple::status::{self, Code};
use crate::triple::wrapper::{self, Wrapper};
use crate::{CallError, ConsumerConfig, Status};

/// The attachment in which Java repeats the timeout, for the method and its filters to see.
const TIMEOUT_ATTACHMENT: HeaderName = HeaderName::from_static("timeout");

/// The response, if one was wanted.
pub type Outcome = Result<Option<Received>, Failure>;

pub enum Failure {
    /// The connection is closing, and the provider has not seen the call.
    TurnedAway(Arc<io::Error>),
    Final(CallError),
}

pub struct Outgoing {
    pub head: Request<()>,
    pub frame: Bytes,
    /// For a one-way call, how long its stream is kept open for the provider's sake.
    pub one_way_until: Option<Instant>,
}

impl Outgoing {
    pub fn new(provider: &Endpoint, call: &Invocation<'_>) -> hessian::Result<Self> {
        let Invocation { service, method, timeout, .. } = *call;
        let mut fields = headers::grpc(8);
        fields.insert(TE, HeaderValue::from_static("trailers"));
        headers::write_attachments(call.attachments, &mut fields)?;
        fields.insert(headers::TIMEOUT, headers::write_timeout(timeout));
        fields.insert(TIMEOUT_ATTACHMENT, call.timeout_millis().into());
        for (name, text) in [
            (headers::APPLICATION, Some(call.application)),
            (headers::GROUP, service.group()),
            (headers::VERSION, service.version()),
        ] {
            if let Some(text) = text {
                fields.insert(name, headers::write_text(text, text)?);
            }
        }

        let path = call.path_at(provider);
        let uri = ["http://", &provider.address, "/", path, "/", method.name()].concat();
        let mut head = Request::new(());
        *head.method_mut() = http::Method::POST;
        *head.headers_mut() = fields;
        *head.uri_mut() = Uri::try_from(uri).map_err(|_| {
            Error::mismatch(format!("`{path}/{}` cannot be a Triple path", method.name()))
        })?;
        let frame = wrapper::write_request(method, call.arguments)?;
        Ok(Self { head, frame, one_way_until: method.is_one_way().then_some(call.deadline) })
    }
}

/// A whole response. The caller makes sense of it, so that the connection's task need not.
pub struct Received {
    status: StatusCode,
    headers: HeaderMap,
    frame: Bytes,
    /// A response with no message has its trailers among its headers.
    trailers: Option<HeaderMap>,
}

impl Received {
    pub async fn read(response: ResponseFuture, limit: usize) -> Result<Self, Unreadable> {
        let (head, mut body) = response.await?.into_parts();
        let (mut frame, mut trailers) = (Bytes::new(), None);
        if headers::is_grpc(&head.headers) && status::code(&head.headers).is_none() {
            frame = message::receive(&mut body, limit, |_| true).await?;
            trailers = body.trailers().await?;
        }
        Ok(Self { status: head.status, headers: head.headers, frame, trailers })
    }

    pub fn into_reply(
        self,
        provider: &Endpoint,
        call: &Invocation<'_>,
        config: &ConsumerConfig,
    ) -> Result<Reply, CallError> {
        let address = || provider.address.clone();
        let refused = |status, message| CallError::Refused { address: address(), status, message };
        let trailers = self.trailers.as_ref().unwrap_or(&self.headers);
        match status::code(trailers) {
            Some(Code::OK) => {}
            Some(Code::DEADLINE_EXCEEDED) => {
                return Err(CallError::Timeout { address: address(), after: call.timeout });
            }
            Some(code) => return Err(refused(code.status(), status::message(code, trailers))),
            None if self.status == StatusCode::OK => {
                return Err(refused(Status::SERVER_ERROR, "the reply has no gRPC status".into()));
            }
            None => {
                return Err(refused(status::of_http(self.status), format!("HTTP {}", self.status)));
            }
        }
        let stream = unwrap(self.frame, &self.headers, config.max_response_bytes)
            .map_err(CallError::Decode)?;
        let threw = self.headers.get(headers::EXCEPTION).is_some_and(|code| code != "0");
        let reply = if threw { Reply::exception(stream) } else { Reply::value(stream) };
        Ok(reply.with_attachments(headers::read_attachments(trailers)))
    }
}

/// The Hessian stream in a reply's frame.
fn unwrap(frame: Bytes, headers: &HeaderMap, limit: usize) -> hessian::Result<Bytes> {
    let message = message::open(frame, headers, limit).map_err(Error::mismatch)?;
    let wrapper = Wrapper::read(&message)?;
    match wrapper.values[..] {
        [value] if wrapper.is_hessian() => Ok(message.slice_ref(value)),
        [_] => Err(Error::mismatch(format!(
            "the reply uses serialization {}",
            excerpt(wrapper.serialization)
        ))),
        _ => Err(Error::mismatch("the reply does not have one value")),
    }
}
