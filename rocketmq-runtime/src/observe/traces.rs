//! Spans, and the W3C context that joins them across processes.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::runtime::Handle;

use super::queue::Queue;
use super::{LOG_TARGET, ObservabilityConfig, RequestLabels};

/// The name under which a request carries its [`SpanContext`].
pub const TRACEPARENT: &str = "traceparent";

/// A client's text may be of any length.
const MAX_TEXT_BYTES: usize = 256;

/// A span's place in its trace. It reads and prints as a W3C `traceparent`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SpanContext {
    /// The trace.
    pub trace_id: u128,
    /// The span.
    pub span_id: u64,
    /// Whether the trace is being recorded.
    pub sampled: bool,
}

impl SpanContext {
    /// The context that `traceparent` names, unless it is malformed.
    pub fn parse(traceparent: &str) -> Option<Self> {
        let mut parts = traceparent.split('-');
        let mut field = |digits| {
            let part = parts.next().filter(|part| part.len() == digits && !part.starts_with('+'));
            u128::from_str_radix(part?, 16).ok()
        };
        let (version, trace_id, span_id, flags) = (field(2)?, field(32)?, field(16)?, field(2)?);
        // Later versions may add fields.
        let is_whole = version > 0 || parts.next().is_none();
        (is_whole && version != 0xff && trace_id != 0 && span_id != 0).then_some(Self {
            trace_id,
            span_id: span_id as u64,
            sampled: flags & 1 == 1,
        })
    }
}

impl fmt::Display for SpanContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "00-{:032x}-{:016x}-{:02x}", self.trace_id, self.span_id, u8::from(self.sampled))
    }
}

/// The value of a span's attribute.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Attribute {
    /// Text, of which the first 256 bytes are kept.
    Text(String),
    /// A whole number.
    Number(u64),
}

impl From<&str> for Attribute {
    fn from(text: &str) -> Self {
        Self::Text(shortened(text))
    }
}

impl From<u64> for Attribute {
    fn from(number: u64) -> Self {
        Self::Number(number)
    }
}

fn shortened(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned()
}

/// A piece of a server's work, in progress. It is recorded only if it is [finished](Tracer::finish).
#[derive(Debug)]
#[must_use]
pub struct Span {
    /// Its own place.
    pub context: SpanContext,
    /// The span that led to it.
    pub parent: Option<u64>,
    /// When it began.
    pub start: SystemTime,
    pub(super) name: String,
    pub(super) attributes: Vec<(&'static str, Attribute)>,
}

impl Span {
    /// Adds an attribute.
    pub fn set(&mut self, name: &'static str, value: impl Into<Attribute>) {
        self.attributes.push((name, value.into()));
    }
}

/// A span that has ended.
#[derive(Debug)]
pub(super) struct Recorded {
    pub span: Span,
    pub end: SystemTime,
    pub error: Option<String>,
}

impl Recorded {
    pub fn log(self) {
        let Self { span: Span { context, parent, start, name, attributes }, end, error } = self;
        let took = end.duration_since(start).unwrap_or_default();
        let parent = parent.map(|id| format!("{id:016x}"));
        tracing::info!(target: LOG_TARGET, %context, parent, ?took, ?attributes, error, "span {name}");
    }
}

/// Decides what is traced, and queues the spans. It never waits for their export.
#[derive(Clone, Debug)]
pub struct Tracer {
    pub(super) config: Arc<ObservabilityConfig>,
    pub(super) queue: Arc<Queue<Recorded>>,
    pub(super) runtime: Handle,
}

impl Tracer {
    /// What spans may carry.
    pub fn config(&self) -> &ObservabilityConfig {
        &self.config
    }

    /// The first well-formed context among a client's `traceparents`, unless those are ignored.
    pub fn parent<'a>(
        &self,
        traceparents: impl IntoIterator<Item = &'a str>,
    ) -> Option<SpanContext> {
        self.config.propagate_context.then_some(())?;
        traceparents.into_iter().find_map(SpanContext::parse)
    }

    /// Begins a span if `parent` is sampled or, without one, by chance.
    pub fn begin(
        &self,
        parent: Option<SpanContext>,
        name: impl FnOnce() -> String,
    ) -> Option<Span> {
        let by_chance = || fastrand::f64() < self.config.traces_ratio.get();
        parent.map_or_else(by_chance, |parent| parent.sampled).then(|| {
            let trace_id = parent.map_or_else(|| fastrand::u128(1..), |parent| parent.trace_id);
            Span {
                context: SpanContext { trace_id, span_id: fastrand::u64(1..), sampled: true },
                parent: parent.map(|parent| parent.span_id),
                start: SystemTime::now(),
                name: shortened(&name()),
                attributes: Vec::new(),
            }
        })
    }

    /// As [`begin`](Self::begin), for a request that a `node_type` has just answered.
    pub fn request(
        &self,
        node_type: &str,
        parent: Option<SpanContext>,
        [protocol, request, response, ..]: RequestLabels,
        took: Duration,
    ) -> Option<Span> {
        let mut span = self.begin(parent, || format!("{node_type} {request}"))?;
        span.start -= took;
        span.set("rpc.system", protocol);
        span.set("rpc.method", request);
        span.set("rocketmq.response_code", &*response.to_ascii_lowercase());
        Some(span)
    }

    /// Ends `span` now, as failed if there is an `error`.
    pub fn finish(&self, span: Span, error: Option<&str>) {
        let (end, error) = (SystemTime::now(), error.map(shortened));
        self.queue.push_with(|| Recorded { span, end, error });
    }

    /// Ends `spans` once their `outcome` is known.
    pub fn finish_after<E: fmt::Display>(
        &self,
        spans: Vec<Span>,
        outcome: impl Future<Output = Result<(), E>> + Send + 'static,
    ) {
        let tracer = self.clone();
        self.runtime.spawn(async move {
            let error = outcome.await.err().map(|error| error.to_string());
            spans.into_iter().for_each(|span| tracer.finish(span, error.as_deref()));
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLED: &str = "00-000000000000000000000000000000ab-00000000000000cd-01";

    #[test]
    fn a_traceparent_prints_as_it_was_read_and_a_malformed_one_is_none() {
        assert_eq!(SpanContext::parse(SAMPLED).unwrap().to_string(), SAMPLED);
        for (good, bad) in
            [("ab", "00"), ("cd", "00"), ("cd", "c"), ("ab", "é"), ("-01", "-+1"), ("-01", "-01-x")]
        {
            assert_eq!(SpanContext::parse(&SAMPLED.replace(good, bad)), None, "{bad}");
        }
    }

    fn tracer(ratio: f64) -> Tracer {
        let traces_ratio = crate::observe::Ratio::new(ratio).unwrap();
        let config = ObservabilityConfig { traces_ratio, ..Default::default() }.into();
        Tracer { config, queue: Queue::new(1).into(), runtime: Handle::current() }
    }

    #[tokio::test]
    async fn a_parent_outranks_the_ratio() {
        let unsampled = SpanContext::parse(&SAMPLED.replace("-01", "-00"));
        assert!(tracer(1.0).begin(unsampled, String::new).is_none());
        let span = tracer(0.0).begin(SpanContext::parse(SAMPLED), String::new).unwrap();
        assert_eq!((span.context.trace_id, span.parent), (0xab, Some(0xcd)));
    }

    #[tokio::test]
    async fn without_a_parent_the_ratio_is_the_share_that_is_traced() {
        fastrand::seed(7);
        for (ratio, expected) in [(0.0, 0..=0), (0.1, 850..=1150), (1.0, 10_000..=10_000)] {
            let tracer = tracer(ratio);
            let traced = (0..10_000).filter_map(|_| tracer.begin(None, String::new)).count();
            assert!(expected.contains(&traced), "{traced} at {ratio}");
        }
    }
}
