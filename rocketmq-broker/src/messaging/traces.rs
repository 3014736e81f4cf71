//! A span for each sampled message as it is stored, and one for each of its deliveries.
//!
//! The trace travels in the message. A producer's own context is left as it is, and both spans are
//! its children. A sampled message that has none is given that of the first span.

use std::borrow::Cow;
use std::time::SystemTime;

use rocketmq_common::{Message, Properties, PropertiesBuf, Records, property};
use rocketmq_runtime::observe::{Span, SpanContext, Tracer};

use crate::error::{Error, Result};
use crate::{Broker, Pending, Sent};

/// A send of which some message is sampled.
pub(super) struct SendTrace<'a> {
    tracer: &'a Tracer,
    /// Each with the index of its message.
    spans: Vec<(usize, Span)>,
}

/// A read that has begun.
pub(super) struct DeliveryTrace<'a> {
    tracer: &'a Tracer,
    start: SystemTime,
}

impl Broker {
    /// Records sends and deliveries with `tracer` from now on. Only the first call counts.
    pub fn trace_with(&self, tracer: &Tracer) {
        self.0.tracer.get_or_init(|| tracer.clone());
    }

    #[inline]
    pub(super) fn trace_send(&self, messages: &[Message]) -> Option<SendTrace<'_>> {
        SendTrace::begin(self.0.tracer.get()?, messages)
    }

    pub(super) fn trace_delivery(&self) -> Option<DeliveryTrace<'_>> {
        Some(DeliveryTrace { tracer: self.0.tracer.get()?, start: SystemTime::now() })
    }
}

impl<'a> SendTrace<'a> {
    fn begin(tracer: &'a Tracer, messages: &[Message]) -> Option<Self> {
        let sample = |(index, message): (usize, &Message)| {
            let parent = tracer.parent(message.properties.trace_contexts());
            Some((index, begin(tracer, parent, "store", message)?))
        };
        let spans: Vec<_> = messages.iter().enumerate().filter_map(sample).collect();
        (!spans.is_empty()).then_some(Self { tracer, spans })
    }

    /// Has `send` take `messages`, with a context added to those that begin a trace. The spans end
    /// when the messages are stored or refused.
    pub fn around(
        self,
        messages: &[Message],
        send: impl for<'m> FnOnce(&[Message<'m>]) -> Result<Pending<Vec<Sent<'m>>>>,
    ) -> Result<Pending<Vec<Sent<'static>>>> {
        let Self { tracer, spans } = self;
        let with_context = |(index, span): &(usize, Span)| {
            Some((*index, with_context(tracer, messages[*index].properties, span)?))
        };
        let amended: Vec<_> = spans.iter().filter_map(with_context).collect();
        let mut messages = messages.to_vec();
        for (index, properties) in &amended {
            messages[*index].properties = properties.view();
        }

        let Pending { value: sent, mark, progress } = match send(&messages) {
            Ok(pending) => pending,
            // The front offers it again.
            Err(Error::Busy) => return Err(Error::Busy),
            Err(error) => {
                let text = error.to_string();
                spans.into_iter().for_each(|(_, span)| tracer.finish(span, Some(&text)));
                return Err(error);
            }
        };
        let located = spans.into_iter().map(|(index, mut span)| {
            locate(tracer, &mut span, sent[index].queue_id, || sent[index].unique_id.to_string());
            span
        });
        let watched = progress.clone();
        tracer.finish_after(located.collect(), async move { watched.wait(mark).await.map(drop) });
        Ok(Pending { value: sent.into_iter().map(owned).collect(), mark, progress })
    }
}

impl DeliveryTrace<'_> {
    /// Notes that `group` is given `records`.
    pub fn finish(self, group: &str, records: &[u8]) {
        let Self { tracer, start } = self;
        for record in Records(records).flatten() {
            let parent = tracer.parent(record.properties().trace_contexts());
            // A message without a context has had its chance, when it was sent.
            if (parent.is_some() || !tracer.config().propagate_context)
                && let Some(mut span) = begin(tracer, parent, "deliver", record.message())
            {
                span.start = start;
                span.set("messaging.consumer.group.name", group);
                span.set("rocketmq.reconsume_times", u64::from(record.message().reconsume_times));
                locate(tracer, &mut span, record.stamp().queue_id, || record.id());
                tracer.finish(span, None);
            }
        }
    }
}

/// Being sampled must neither replace a producer's property nor make its message too large.
fn with_context(tracer: &Tracer, properties: Properties, span: &Span) -> Option<PropertiesBuf> {
    let is_root = span.parent.is_none() && properties.get(property::TRACEPARENT).is_none();
    (is_root && tracer.config().propagate_context).then_some(())?;
    let mut amended = PropertiesBuf::from(properties);
    amended.push(property::TRACEPARENT, span.context);
    (amended.view().as_str().len() <= Properties::MAX_SENT_BYTES).then_some(amended)
}

fn begin(
    tracer: &Tracer,
    parent: Option<SpanContext>,
    operation: &str,
    message: &Message,
) -> Option<Span> {
    let mut span = tracer.begin(parent, || format!("{operation} {}", message.topic))?;
    span.set("messaging.system", "rocketmq");
    span.set("messaging.operation.name", operation);
    span.set("messaging.destination.name", message.topic);
    if tracer.config().record_body_size {
        span.set("messaging.message.body.size", message.body.len() as u64);
    }
    if tracer.config().record_message_keys
        && let Some(keys) = message.properties.get(property::KEYS)
    {
        span.set("messaging.rocketmq.message.keys", keys);
    }
    Some(span)
}

fn locate(tracer: &Tracer, span: &mut Span, queue_id: u32, id: impl FnOnce() -> String) {
    span.set("messaging.destination.partition.id", &*queue_id.to_string());
    if tracer.config().record_message_id {
        span.set("messaging.message.id", &*id());
    }
}

fn owned(sent: Sent<'_>) -> Sent<'static> {
    let Sent { queue_id, queue_offset, position, unique_id, recall_handle, created_topic } = sent;
    let unique_id = Cow::Owned(unique_id.into_owned());
    Sent { queue_id, queue_offset, position, unique_id, recall_handle, created_topic }
}
