//! Checks of the fields that several requests share. Each error names its field.

use std::ops::RangeInclusive;
use std::time::Duration;

use rocketmq_common::filter::Filter;
use rocketmq_common::{MessageQueue, Timestamp, name};

use crate::proto::{self, Code, FilterType, Resource};
use crate::{ProxyError, ProxyResult};

/// The most that Apache's brokers hand out at once.
pub(super) const MAX_BATCH: u32 = 32;

/// The name in `resource`. As in Apache's proxy, its namespace selects nothing.
pub(crate) fn name_of(resource: &Option<Resource>) -> &str {
    resource.as_ref().map_or("", |resource| &resource.name)
}

pub(super) fn topic<'a>(field: &str, resource: &'a Option<Resource>) -> ProxyResult<&'a str> {
    topic_name(field, name_of(resource))
}

pub(super) fn topic_name<'a>(field: &str, topic: &'a str) -> ProxyResult<&'a str> {
    let illegal =
        |problem: &dyn std::fmt::Display| ProxyError::field(Code::IllegalTopic, field, problem);
    name::check_topic(topic).map_err(|error| illegal(&error))?;
    // Whoever looks after discarded transactions has to read them.
    let is_internal = name::is_reserved_topic(topic) && topic != name::DISCARDED_TRANSACTIONS_TOPIC;
    if is_internal || topic.starts_with("rmq_sys_") {
        return Err(illegal(&format_args!("{topic} is reserved for the broker's own use")));
    }
    Ok(topic)
}

pub(super) fn group(resource: &Option<Resource>) -> ProxyResult<&str> {
    let group = name_of(resource);
    name::check_group(group)
        .map(|()| group)
        .map_err(|error| ProxyError::field(Code::IllegalConsumerGroup, "group", error))
}

pub(super) fn lite_topic(field: &str, lite_topic: &str) -> ProxyResult<()> {
    name::check_lite_topic(lite_topic)
        .map_err(|error| ProxyError::field(Code::IllegalLiteTopic, field, error))
}

pub(super) fn required<'a, T>(field: &str, value: &'a Option<T>) -> ProxyResult<&'a T> {
    value.as_ref().ok_or_else(|| bad_request(field, "this field is required"))
}

pub(super) fn bad_request(field: &str, problem: impl std::fmt::Display) -> ProxyError {
    ProxyError::field(Code::BadRequest, field, problem)
}

/// One particular queue.
pub(super) fn queue(queue: &Option<proto::MessageQueue>) -> ProxyResult<MessageQueue> {
    let queue = required("message_queue", queue)?;
    let topic = topic("message_queue.topic", &queue.topic)?.to_owned();
    let broker_name = required("message_queue.broker", &queue.broker)?.name.clone();
    if queue.id < 0 {
        return Err(bad_request("message_queue.id", "this request needs one particular queue"));
    }
    Ok(MessageQueue { topic, broker_name, queue_id: queue.id })
}

pub(crate) fn filter(filter: &Option<proto::FilterExpression>) -> ProxyResult<Filter> {
    let Some(filter) = filter else { return Ok(Filter::default()) };
    let illegal = |problem: &dyn std::fmt::Display| {
        ProxyError::field(Code::IllegalFilterExpression, "filter_expression", problem)
    };
    match FilterType::try_from(filter.r#type) {
        Ok(FilterType::Sql) => Filter::sql(&filter.expression),
        Ok(FilterType::Tag | FilterType::Unspecified) => Filter::tags(&filter.expression),
        Err(error) => return Err(illegal(&error)),
    }
    .map_err(|error| illegal(&error))
}

pub(super) fn batch_size(size: i32) -> ProxyResult<u32> {
    match u32::try_from(size) {
        Ok(size @ 1..) => Ok(size.min(MAX_BATCH)),
        _ => Err(bad_request("batch_size", "must be at least 1")),
    }
}

pub(super) fn offset(offset: i64) -> ProxyResult<u64> {
    offset.try_into().map_err(|_| ProxyError::field(Code::IllegalOffset, "offset", "is negative"))
}

pub(super) fn duration(
    code: Code,
    field: &str,
    value: Option<prost_types::Duration>,
    range: RangeInclusive<Duration>,
) -> ProxyResult<Duration> {
    let value = value.and_then(not_negative);
    value.filter(|value| range.contains(value)).ok_or_else(|| {
        let (least, most) = (range.start().as_secs(), range.end().as_secs());
        ProxyError::field(code, field, format_args!("must be from {least} to {most} seconds"))
    })
}

/// prost's own conversion negates a negative duration, which overflows for the least of them.
pub(super) fn not_negative(value: prost_types::Duration) -> Option<Duration> {
    (value.seconds >= 0).then(|| value.try_into().ok())?
}

pub(super) fn timestamp(time: prost_types::Timestamp) -> Timestamp {
    let millis = time.seconds.saturating_mul(1000).saturating_add((time.nanos / 1_000_000).into());
    Timestamp(millis.try_into().unwrap_or(0))
}
