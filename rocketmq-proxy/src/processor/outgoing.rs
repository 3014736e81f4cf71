//! A stored record, in the form that gRPC clients know.

use std::collections::BTreeMap;

use bytes::Bytes;
use md5::{Digest as _, Md5};
use rocketmq_common::{Record, Timestamp, compression, name, property, sys_flag};

use crate::proto::{self, Digest, DigestType, Encoding, MessageType, Resource, SystemProperties};

/// Whether brokers or clients give `name` a meaning, so that it is not the user's to set or see.
#[rustfmt::skip]
pub(super) fn is_system_property(name: &str) -> bool {
    use property::*;
    matches!(name,
        TAGS | KEYS | UNIQUE_ID | CLUSTER | WAIT | MESSAGE_GROUP | MESSAGE_GROUP_GO | DELAY_LEVEL
        | DELAY_SECONDS | DELAY_MILLIS | DELIVER_AT | TRANSACTIONAL | PRODUCER_GROUP | REAL_TOPIC
        | CHECK_IMMUNITY_SECONDS | TRANSACTION_CHECK_TIMES | RETRY_TOPIC | ORIGIN_MESSAGE_ID
        | RECONSUME_TIMES | MAX_RECONSUME_TIMES | POP_RECEIPT | FIRST_POP_TIME | PRIORITY | LITE_TOPIC
        | LITE_QUEUE | LITE_OFFSET | CORRELATION_ID | REPLY_TO_CLIENT | TTL | MESSAGE_KIND
        | PUSH_REPLY_TIME | BORN_HOST | TRACE_CONTEXT
        // Those that only Apache's brokers and clients use.
        | "ARRIVE_TIME" | "BORN_TIMESTAMP" | "BUYER_ID" | "CONSUME_START_TIME" | "CORRECTION_FLAG"
        | "DLQ_ORIGIN_MESSAGE_ID" | "DLQ_ORIGIN_TOPIC" | "DUP_INFO" | "EXTEND_UNIQ_INFO" | "INSTANCE_ID"
        | "MAX_OFFSET" | "MIN_OFFSET" | "MQ2_FLAG" | "MSG_REGION" | "ORIGIN_GROUP" | "POP_CK_OFFSET"
        | "REAL_QID" | "TIMER_DELAY_LEVEL" | "TIMER_DEL_UNIQKEY" | "TIMER_DEQUEUE_MS" | "TIMER_ENQUEUE_MS"
        | "TIMER_OUT_MS" | "TIMER_ROLL_TIMES" | "TRACE_ON" | "TRANSFER_FLAG" | "TRAN_PREPARED_QUEUE_OFFSET"
        | "__CRC32#" | "__transactionId__")
}

/// The message in `record`, which is a view of `bytes`. A compressed body is inflated, because no
/// compression is understood by all clients.
pub(crate) fn message(bytes: &Bytes, record: &Record<'_>, max_body: usize) -> proto::Message {
    let (stored, stamp) = (record.message(), record.stamp());
    let (body, checksum) = match plain_body(bytes, record, max_body) {
        Ok(body) => (body.clone(), checksum(&body)),
        Err(problem) => {
            // One bad message must not cost its batch. The digest tells the client not to use it.
            tracing::warn!(
                topic = record.topic(),
                id = record.id(),
                problem,
                "delivered as corrupted"
            );
            (Bytes::new(), "CORRUPTED".into())
        }
    };
    let mut system = SystemProperties {
        body_digest: Some(Digest { r#type: DigestType::Md5.into(), checksum }),
        body_encoding: Encoding::Identity.into(),
        message_type: MessageType::Normal.into(),
        born_timestamp: Some(timestamp(stored.born_at)),
        store_timestamp: Some(timestamp(stamp.stored_at)),
        store_host: stored.store_host.to_string(),
        queue_id: stamp.queue_id as i32,
        queue_offset: Some(stamp.queue_offset as i64),
        delivery_attempt: Some(attempt(stored.reconsume_times)),
        ..SystemProperties::default()
    };
    let mut user_properties = BTreeMap::new();
    for (name, value) in record.properties().iter() {
        if is_system_property(name) {
            read_system_property(name, value, &mut system);
        } else {
            user_properties.insert(name.to_owned(), value.to_owned());
        }
    }
    if system.message_id.is_empty() {
        system.message_id = record.id();
    }
    if system.born_host.is_empty() {
        system.born_host = stored.born_host.ip().to_string();
    }
    if record.topic().starts_with(name::DEAD_LETTER_PREFIX) {
        let origin = record.properties().get(property::RETRY_TOPIC);
        system.dead_letter_queue = origin.map(|topic| proto::DeadLetterQueue {
            topic: topic.to_owned(),
            message_id: system.message_id.clone(),
        });
    }
    let topic = Some(Resource::named(record.topic()));
    proto::Message { topic, user_properties, system_properties: Some(system), body }
}

/// The number of the delivery that follows `retries` others.
pub(super) fn attempt(retries: u32) -> i32 {
    retries.saturating_add(1).try_into().unwrap_or(i32::MAX)
}

pub(super) fn timestamp(Timestamp(millis): Timestamp) -> prost_types::Timestamp {
    // Clients throw on a time past the year 9999, and a producer can claim any birth date.
    let seconds = (millis / 1000).min(253_402_300_799) as i64;
    prost_types::Timestamp { seconds, nanos: (millis % 1000) as i32 * 1_000_000 }
}

fn plain_body(bytes: &Bytes, record: &Record<'_>, limit: usize) -> Result<Bytes, String> {
    if record.message().sys_flag & sys_flag::COMPRESSED != 0 {
        compression::inflate(record.body(), limit)
            .map(Bytes::from)
            .map_err(|error| error.to_string())
    } else if record.body().len() > limit {
        Err("the body does not fit in grpc.maxEncodingMessageSize".into())
    } else {
        Ok(bytes.slice_ref(record.body()))
    }
}

/// MD5 in upper case, the one digest that all official clients spell alike.
fn checksum(body: &[u8]) -> String {
    format!("{:032X}", u128::from_be_bytes(Md5::digest(body).into()))
}

fn read_system_property(name: &str, value: &str, system: &mut SystemProperties) {
    match name {
        property::UNIQUE_ID => system.message_id = value.into(),
        property::TAGS => system.tag = Some(value.into()),
        property::KEYS => {
            system.keys = value.split(' ').filter(|key| !key.is_empty()).map(Into::into).collect();
        }
        property::BORN_HOST => system.born_host = value.into(),
        property::TRACE_CONTEXT => system.trace_context = Some(value.into()),
        property::MESSAGE_GROUP | property::MESSAGE_GROUP_GO => {
            system.message_group = Some(value.into());
            system.set_message_type(MessageType::Fifo);
        }
        property::DELIVER_AT => {
            system.delivery_timestamp = value.parse().ok().map(|due| timestamp(Timestamp(due)));
            system.set_message_type(MessageType::Delay);
        }
        property::DELAY_SECONDS | property::DELAY_MILLIS => {
            system.set_message_type(MessageType::Delay)
        }
        property::LITE_TOPIC => {
            system.lite_topic = Some(value.into());
            system.set_message_type(MessageType::Lite);
        }
        property::PRIORITY => {
            system.priority = value.parse().ok();
            system.set_message_type(MessageType::Priority);
        }
        property::PRODUCER_GROUP => system.set_message_type(MessageType::Transaction),
        _ => {}
    }
}
