//! What frames carry. Each body is one Hessian stream.

use std::borrow::Cow;

use bytes::Bytes;

use super::fastjson2;
use super::frame::{EVENT, Frame, HESSIAN2, Header, REQUEST, TWO_WAY};
use crate::consumer::{Invocation, Reply};
use crate::hessian::{self, Encode, Error, Reader, Token, Writer};
use crate::provider::Answer;
use crate::{Attachments, Status};

const PROTOCOL_VERSION: &str = "2.0.2";

// The int that opens a reply.
const EXCEPTION: i32 = 0;
const VALUE: i32 = 1;
const NOTHING: i32 = 2;
/// Added to the above.
const WITH_ATTACHMENTS: i32 = 3;

pub fn write_call(id: u64, path: &str, call: &Invocation<'_>) -> hessian::Result<Vec<u8>> {
    let (service, method) = (call.service, call.method);
    let version = service.version().unwrap_or("0.0.0");
    let mut digits = itoa::Buffer::new();
    let own = [
        ("path", path),
        ("interface", service.interface()),
        ("version", version),
        ("timeout", digits.format(call.timeout_millis())),
        ("remote.application", call.application),
        ("group", service.group().unwrap_or_default()),
    ];
    let own = &own[..own.len() - usize::from(service.group().is_none())];

    let mut out = Vec::with_capacity(512);
    Header::request(id, if method.is_one_way() { 0 } else { TWO_WAY }).write(&mut out, |out| {
        let mut writer = Writer::new(out);
        for text in
            [PROTOCOL_VERSION, service.interface(), version, method.name(), method.descriptor()]
        {
            writer.string(text);
        }
        call.arguments.iter().try_for_each(|argument| argument.encode(&mut writer))?;
        call.attachments.write_after(own, &mut writer)
    })?;
    Ok(out)
}

/// A call as it arrived, with its arguments still encoded.
pub struct IncomingCall<'a> {
    pub takes_attachments: bool,
    pub service: Cow<'a, str>,
    pub version: Cow<'a, str>,
    pub method: Cow<'a, str>,
    pub descriptor: Cow<'a, str>,
    pub arguments: &'a [u8],
    pub attachments: Attachments,
}

/// The group comes last, in the attachments, so the arguments are passed over for now.
pub fn read_call(body: &[u8]) -> hessian::Result<IncomingCall<'_>> {
    let mut reader = Reader::new(body);
    let patch = reader.text()?.strip_prefix("2.0.").and_then(|patch| patch.parse::<u8>().ok());
    let mut call = IncomingCall {
        takes_attachments: matches!(patch, Some(2..=99)),
        service: reader.text()?,
        version: reader.read_with(|token, _| {
            if let Token::Null = token { Ok("".into()) } else { token.into_text() }
        })?,
        method: reader.text()?,
        descriptor: reader.text()?,
        arguments: reader.rest(),
        attachments: Attachments::default(),
    };
    (0..hessian::parameter_count(&call.descriptor)?).try_for_each(|_| reader.skip())?;
    call.attachments = reader.read::<Option<_>>()?.unwrap_or_default();
    Ok(call)
}

pub fn write_answer(
    id: u64,
    answer: &Answer,
    with_attachments: bool,
    out: &mut Vec<u8>,
) -> hessian::Result<()> {
    let offset = if with_attachments { WITH_ATTACHMENTS } else { 0 };
    let (kind, value) = match &answer.outcome {
        Ok(value) => (VALUE, &**value),
        Err(exception) => (EXCEPTION, exception as &dyn Encode),
    };
    Header::response(id, Status::OK).write(out, |out| {
        let start = out.len();
        let mut writer = Writer::new(out);
        writer.int(kind + offset);
        value.encode(&mut writer)?;
        if writer.buffer()[start + 1..] == *b"N" {
            writer.buffer().truncate(start);
            writer.int(NOTHING + offset);
        }
        if with_attachments {
            answer.attachments.write_after(&[("dubbo", PROTOCOL_VERSION)], &mut writer)
        } else {
            Ok(())
        }
    })
}

pub fn write_refusal(id: u64, status: Status, message: &str, out: &mut Vec<u8>) {
    Header::response(id, status).write(out, |out| Writer::new(out).string(message));
}

/// Reads the body of a reply whose status is `OK`.
pub fn read_reply(header: Header, body: &Bytes) -> hessian::Result<Reply> {
    if header.serialization() != HESSIAN2 {
        return Err(Error::mismatch(format!(
            "the reply uses serialization {}",
            header.serialization()
        )));
    }
    let mut reader = Reader::new(body);
    let kind: i32 = reader.read()?;
    if !(EXCEPTION..=NOTHING + WITH_ATTACHMENTS).contains(&kind) {
        return Err(Error::malformed(format!("a reply of kind {kind}")));
    }
    let stream = body.slice_ref(reader.rest());
    let reply = match kind % WITH_ATTACHMENTS {
        EXCEPTION => Reply::exception(stream),
        VALUE => Reply::value(stream),
        _ => Reply::value([b"N", &stream[..]].concat().into()),
    };
    Ok(reply.with_trailing_attachments(kind >= WITH_ATTACHMENTS))
}

/// Reads a body that is one string: the reason for a refusal, or the name of an event.
pub fn read_text(header: Header, body: &[u8]) -> Option<String> {
    match header.serialization() {
        HESSIAN2 => hessian::from_slice(body).ok(),
        fastjson2::ID => fastjson2::string(body),
        _ => None,
    }
}

/// What a peer says about the connection itself.
pub enum Event {
    /// It asks for a sign of life, with this request id.
    Heartbeat(u64),
    /// It is shutting down, and wants no new calls.
    ReadOnly,
    /// It takes calls again.
    Writable,
    /// The answer to a heartbeat, or something that we do not know.
    Other,
}

impl Event {
    pub fn of(Frame { header, body }: &Frame) -> Option<Self> {
        if !header.has(EVENT) {
            return None;
        }
        let name = body.as_ref().ok().and_then(|body| read_text(*header, body));
        Some(match name.as_deref() {
            Some("R") => Self::ReadOnly,
            Some("W") => Self::Writable,
            _ if header.has(REQUEST) && header.has(TWO_WAY) => Self::Heartbeat(header.id),
            _ => Self::Other,
        })
    }
}

pub fn write_heartbeat(id: u64, out: &mut Vec<u8>) {
    Header::request(id, EVENT | TWO_WAY).write(out, |out| Writer::new(out).null());
}

pub fn write_heartbeat_reply(id: u64, out: &mut Vec<u8>) {
    Header { flags: EVENT | HESSIAN2, status: Status::OK, id }
        .write(out, |out| Writer::new(out).null());
}

pub fn write_read_only(out: &mut Vec<u8>) {
    Header::request(0, EVENT).write(out, |out| Writer::new(out).string("R"));
}
