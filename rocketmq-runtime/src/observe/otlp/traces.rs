//! Spans to a collector.

use opentelemetry::trace::{SpanContext, SpanKind, Status, TraceFlags, TraceState};
use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_sdk::trace::{SpanData, SpanExporter};

use crate::BoxError;
use crate::observe::export::{Sink, sink};
use crate::observe::traces::Recorded;
use crate::observe::{Attribute, ObservabilityConfig, Span};

pub fn exporter(config: &ObservabilityConfig) -> Result<Sink<Vec<Recorded>>, BoxError> {
    let exporter = super::build!(opentelemetry_otlp::SpanExporter, config);
    Ok(sink(move |spans: Vec<Recorded>| {
        let exporter = exporter.clone();
        async move { Ok(exporter.export(spans.into_iter().map(convert).collect()).await?) }
    }))
}

fn convert(Recorded { span, end, error }: Recorded) -> SpanData {
    let Span { name, context, parent, start, attributes } = span;
    let attribute = |(key, value)| match value {
        Attribute::Text(text) => KeyValue::new::<&'static str, _>(key, text),
        Attribute::Number(number) => KeyValue::new(key, number as i64),
    };
    let (trace_id, span_id) = (context.trace_id.into(), context.span_id.into());
    SpanData {
        span_context: SpanContext::new(
            trace_id,
            span_id,
            TraceFlags::SAMPLED,
            false,
            TraceState::NONE,
        ),
        parent_span_id: parent.unwrap_or(0).into(),
        parent_span_is_remote: parent.is_some(),
        span_kind: SpanKind::Server,
        name: name.into(),
        start_time: start,
        end_time: end,
        attributes: attributes.into_iter().map(attribute).collect(),
        dropped_attributes_count: 0,
        events: Default::default(),
        links: Default::default(),
        status: error.map_or(Status::Unset, Status::error),
        instrumentation_scope: InstrumentationScope::builder(super::SCOPE).build(),
    }
}
