//! A producer's message: checked, and put in the form that brokers and remoting clients know.

use std::borrow::Cow;
use std::fmt::Display;
use std::time::Duration;

use rocketmq_common::compression::{self, InflateError};
use rocketmq_common::{MAX_DELAY, Properties, PropertiesBuf, Timestamp, property};

use super::check;
use super::outgoing::is_system_property;
use crate::proto::{self, Code, Encoding, MessageType, SystemProperties};
use crate::{ProxyError, ProxyResult};

const MAX_USER_PROPERTIES: usize = 128;
const MAX_USER_PROPERTY_BYTES: usize = 16 << 10;
const MAX_MESSAGE_GROUP_BYTES: usize = 64;
const MAX_MESSAGE_ID_BYTES: usize = 128;
const MAX_RECOVERY: Duration = Duration::from_secs(60 * 60);

/// A valid message.
pub(super) struct Incoming<'a> {
    pub id: &'a str,
    pub kind: MessageType,
    /// Never compressed: no one format is read by every client of both protocols.
    pub body: Cow<'a, [u8]>,
    pub properties: PropertiesBuf,
    pub born_at: Timestamp,
    /// Messages with the same key are ordered, so they go to the same queue.
    pub order_key: Option<&'a str>,
}

impl<'a> Incoming<'a> {
    pub fn check(
        message: &'a proto::Message,
        now: Timestamp,
        max_body: usize,
    ) -> ProxyResult<Self> {
        let system = check::required("system_properties", &message.system_properties)?;
        let kind = kind_of(system)?;
        let mut properties = PropertiesBuf::with_capacity(256);
        put_user_properties(message, &mut properties)?;
        put_labels(system, &mut properties)?;
        let order_key = match kind {
            MessageType::Fifo => Some(put_message_group(system, &mut properties)?),
            MessageType::Lite => Some(put_lite_topic(system, &mut properties)?),
            _ => None,
        };
        put_schedule(system, now, &mut properties)?;
        if kind == MessageType::Transaction {
            put_transaction(check::name_of(&message.topic), system, &mut properties)?;
        }
        if properties.view().as_str().len() > Properties::MAX_SENT_BYTES {
            let problem =
                format_args!("with tag and keys they exceed {} bytes", Properties::MAX_SENT_BYTES);
            return Err(ProxyError::field(
                Code::MessagePropertiesTooLarge,
                "user_properties",
                problem,
            ));
        }
        Ok(Self {
            id: &system.message_id,
            kind,
            body: plain_body(&message.body, system.body_encoding(), max_body)?,
            properties,
            born_at: system.born_timestamp.map_or(now, check::timestamp),
            order_key,
        })
    }
}

/// The type that the fields add up to. Clients differ in whether they also declare it.
fn kind_of(system: &SystemProperties) -> ProxyResult<MessageType> {
    let declared = system.message_type();
    let marks = [
        (
            MessageType::Transaction,
            declared == MessageType::Transaction,
            "message_type TRANSACTION",
        ),
        (MessageType::Fifo, !system.message_group().is_empty(), "message_group"),
        (MessageType::Delay, system.delivery_timestamp.is_some(), "delivery_timestamp"),
        (MessageType::Lite, !system.lite_topic().is_empty(), "lite_topic"),
        (MessageType::Priority, system.priority.is_some(), "priority"),
    ];
    let conflict = |field, problem: &dyn Display| {
        Err(ProxyError::field(Code::MessagePropertyConflictWithType, field, problem))
    };
    if let Some((.., field)) = marks.iter().find(|&&(kind, is_set, _)| kind == declared && !is_set)
    {
        return conflict(field, &format_args!("a {} message needs it", declared.as_str_name()));
    }
    let mut set = marks.into_iter().filter(|&(_, is_set, _)| is_set);
    match (set.next(), set.next()) {
        (None, _) => Ok(MessageType::Normal),
        (Some((kind, ..)), None) => Ok(kind),
        (Some((.., one)), Some((.., other))) => {
            conflict(other, &format_args!("cannot be combined with {one}"))
        }
    }
}

/// Checks text that is to be the name or value of a property.
fn text<'a>(code: Code, field: &str, text: &'a str) -> ProxyResult<&'a str> {
    if text.trim().is_empty() {
        return Err(ProxyError::field(code, field, "is blank"));
    }
    if text.bytes().any(|byte| byte.is_ascii_control()) {
        return Err(ProxyError::field(code, field, "holds a control character"));
    }
    Ok(text)
}

fn short<'a>(code: Code, field: &str, value: &'a str, limit: usize) -> ProxyResult<&'a str> {
    if value.len() > limit {
        return Err(ProxyError::field(code, field, format_args!("is longer than {limit} bytes")));
    }
    text(code, field, value)
}

fn put_user_properties(message: &proto::Message, out: &mut PropertiesBuf) -> ProxyResult<()> {
    const FIELD: &str = "user_properties";
    let user = &message.user_properties;
    let bytes: usize = user.iter().map(|(name, value)| name.len() + value.len()).sum();
    if user.len() > MAX_USER_PROPERTIES || bytes > MAX_USER_PROPERTY_BYTES {
        let problem = format_args!(
            "{} of {bytes} bytes in all; the limits are {MAX_USER_PROPERTIES} and {MAX_USER_PROPERTY_BYTES}",
            user.len()
        );
        return Err(ProxyError::field(Code::MessagePropertiesTooLarge, FIELD, problem));
    }
    for (name, value) in user {
        let illegal = |problem| {
            ProxyError::field(
                Code::IllegalMessagePropertyKey,
                FIELD,
                format_args!("{name:?} {problem}"),
            )
        };
        text(Code::IllegalMessagePropertyKey, "a name in user_properties", name)?;
        if is_system_property(name) {
            return Err(illegal("is the name of a system property"));
        }
        if !Properties::can_hold(value) {
            return Err(illegal("has a value with the byte 1 or 2, which separate properties"));
        }
        out.push_str(name, value);
    }
    Ok(())
}

/// Id, tag, keys and origin.
fn put_labels(system: &SystemProperties, out: &mut PropertiesBuf) -> ProxyResult<()> {
    let id = short(Code::IllegalMessageId, "message_id", &system.message_id, MAX_MESSAGE_ID_BYTES)?;
    out.push_str(property::UNIQUE_ID, id);
    if !system.tag().is_empty() {
        if system.tag().contains('|') {
            return Err(ProxyError::field(Code::IllegalMessageTag, "tag", "holds `|`"));
        }
        out.push_str(property::TAGS, text(Code::IllegalMessageTag, "tag", system.tag())?);
    }
    if !system.keys.is_empty() {
        system
            .keys
            .iter()
            .try_for_each(|key| text(Code::IllegalMessageKey, "keys", key).map(drop))?;
        out.push_str(property::KEYS, &system.keys.join(" "));
    }
    for (name, field, value) in [
        (property::BORN_HOST, "born_host", &*system.born_host),
        (property::TRACE_CONTEXT, "trace_context", system.trace_context()),
    ] {
        if !value.is_empty() {
            out.push_str(name, text(Code::BadRequest, field, value)?);
        }
    }
    Ok(())
}

fn put_message_group<'a>(
    system: &'a SystemProperties,
    out: &mut PropertiesBuf,
) -> ProxyResult<&'a str> {
    let group = system.message_group();
    short(Code::IllegalMessageGroup, "message_group", group, MAX_MESSAGE_GROUP_BYTES)?;
    out.push_str(property::MESSAGE_GROUP, group);
    Ok(group)
}

fn put_lite_topic<'a>(
    system: &'a SystemProperties,
    out: &mut PropertiesBuf,
) -> ProxyResult<&'a str> {
    check::lite_topic("lite_topic", system.lite_topic())?;
    out.push_str(property::LITE_TOPIC, system.lite_topic());
    Ok(system.lite_topic())
}

/// Delivery time and priority.
fn put_schedule(
    system: &SystemProperties,
    now: Timestamp,
    out: &mut PropertiesBuf,
) -> ProxyResult<()> {
    if let Some(due) = system.delivery_timestamp.map(check::timestamp) {
        if due.since(now) > MAX_DELAY {
            let problem = format_args!("is more than {} days ahead", MAX_DELAY.as_secs() / 86_400);
            return Err(ProxyError::field(
                Code::IllegalDeliveryTime,
                "delivery_timestamp",
                problem,
            ));
        }
        out.push(property::DELIVER_AT, due);
    }
    match system.priority {
        Some(..0) => return Err(check::bad_request("priority", "is negative")),
        Some(priority) => _ = out.push(property::PRIORITY, priority),
        None => {}
    }
    Ok(())
}

fn put_transaction(
    topic: &str,
    system: &SystemProperties,
    out: &mut PropertiesBuf,
) -> ProxyResult<()> {
    out.push_str(property::TRANSACTIONAL, "true").push_str(property::PRODUCER_GROUP, topic);
    if let recovery @ Some(_) = system.orphaned_transaction_recovery_duration {
        let field = "orphaned_transaction_recovery_duration";
        let recovery =
            check::duration(Code::BadRequest, field, recovery, Duration::ZERO..=MAX_RECOVERY)?;
        if recovery.as_secs() > 0 {
            out.push(property::CHECK_IMMUNITY_SECONDS, recovery.as_secs());
        }
    }
    Ok(())
}

fn plain_body(body: &[u8], encoding: Encoding, limit: usize) -> ProxyResult<Cow<'_, [u8]>> {
    let too_large = || {
        ProxyError::field(
            Code::MessageBodyTooLarge,
            "body",
            format_args!("is larger than {limit} bytes"),
        )
    };
    let body = match encoding {
        Encoding::Gzip if !body.is_empty() => match compression::inflate(body, limit) {
            Ok(plain) => Cow::Owned(plain),
            Err(InflateError::TooLarge { .. }) => return Err(too_large()),
            Err(error) => return Err(ProxyError::field(Code::MessageCorrupted, "body", error)),
        },
        _ => Cow::Borrowed(body),
    };
    match body.len() {
        0 => Err(ProxyError::field(Code::MessageBodyEmpty, "body", "is empty")),
        length if length > limit => Err(too_large()),
        _ => Ok(body),
    }
}
