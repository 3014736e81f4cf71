//! W3C trace context in attachments, where Java's tracing also puts it.
//!
//! No span is exported from here, so the context passes through unchanged: a new parent id would
//! name a span that no collector has seen.

use async_trait::async_trait;
use tracing::Instrument;

use crate::consumer::{self, Outbound, Reply};
use crate::provider::{self, CallContext, Inbound, Outcome};
use crate::{Attachments, CallError};

const PARENT: &str = "traceparent";
/// These mean something only beside the `traceparent` that they came with.
const COMPANIONS: [&str; 2] = ["tracestate", "baggage"];

tokio::task_local! {
    static SCOPED: TraceContext;
}

/// A place in a distributed trace: `traceparent`, with any `tracestate` and `baggage`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TraceContext {
    parent: String,
    companions: [Option<String>; 2],
}

impl TraceContext {
    /// Reads it from headers or attachments, if they have a well-formed `traceparent`.
    pub fn extract<'a>(header: impl Fn(&str) -> Option<&'a str>) -> Option<Self> {
        let parent = header(PARENT).filter(|parent| is_well_formed(parent))?.into();
        Some(Self { parent, companions: COMPANIONS.map(|name| header(name).map(Into::into)) })
    }

    /// That of the enclosing [`scope`](Self::scope), or else of the call being served.
    pub fn current() -> Option<Self> {
        SCOPED.try_with(Self::clone).ok().or_else(|| Self::of(&CallContext::current()?))
    }

    /// Makes it the current one while `future` runs, such as for the handler of an HTTP request.
    pub async fn scope<T>(self, future: impl Future<Output = T>) -> T {
        SCOPED.scope(self, future).await
    }

    /// The 32 hex digits that name the trace.
    pub fn trace_id(&self) -> &str {
        &self.parent[3..35]
    }

    fn of(call: &CallContext) -> Option<Self> {
        Self::extract(|key| call.attachments().text(key))
    }

    fn inject(self, attachments: &mut Attachments) {
        attachments.insert(PARENT, self.parent);
        for (key, value) in COMPANIONS.into_iter().zip(self.companions) {
            if let (Some(value), None) = (value, attachments.get(key)) {
                attachments.insert(key, value);
            }
        }
    }
}

/// `version-trace-parent-flags`. A later version may add fields.
fn is_well_formed(parent: &str) -> bool {
    let is_hex = |field: &str, digits| {
        field.len() == digits && field.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    };
    let is_id = |field: &str, digits| is_hex(field, digits) && field.contains(|digit| digit != '0');
    let fields: Vec<_> = parent.splitn(5, '-').collect();
    let [version, trace, span, flags, ref more @ ..] = fields[..] else { return false };
    is_hex(version, 2)
        && version != "ff"
        && is_id(trace, 32)
        && is_id(span, 16)
        && is_hex(flags, 2)
        && (more.is_empty() || version != "00")
}

/// An interceptor for either side that keeps a trace whole.
///
/// In a consumer it attaches [`TraceContext::current`] to each call that has no `traceparent` yet.
/// In a provider it runs each call in a `tracing` span with the service, method and trace id.
#[derive(Debug, Clone, Copy, Default)]
pub struct Tracing;

#[async_trait]
impl consumer::Interceptor for Tracing {
    async fn intercept(&self, mut call: Outbound<'_>) -> Result<Reply, CallError> {
        if call.attachments().get(PARENT).is_none()
            && let Some(context) = TraceContext::current()
        {
            context.inject(call.attachments());
        }
        call.proceed().await
    }
}

#[async_trait]
impl provider::Interceptor for Tracing {
    async fn intercept(&self, call: Inbound) -> Outcome {
        let span = tracing::info_span!(
            "dubbo",
            service = %call.service(),
            method = call.method().name(),
            trace_id = TraceContext::of(call.context()).as_ref().map(TraceContext::trace_id),
        );
        call.proceed().instrument(span).await
    }
}
