//! gRPC's status codes, and what they stand for in Dubbo.

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode, utf8_percent_encode};

use crate::Status;

const CODE: HeaderName = HeaderName::from_static("grpc-status");
const MESSAGE: HeaderName = HeaderName::from_static("grpc-message");

/// Java decodes a message as it would a query, where `+` is a space.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b'+').add(b' ');
const MAX_MESSAGE_BYTES: usize = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Code(u16);

impl Code {
    pub const OK: Self = Self(0);
    pub const DEADLINE_EXCEEDED: Self = Self(4);
    const UNKNOWN: Self = Self(2);

    /// The first row for a status is the code that we send for it.
    const TABLE: [(Self, Status); 8] = [
        (Self::UNKNOWN, Status::SERVICE_ERROR),
        (Self(3), Status::BAD_REQUEST),        // INVALID_ARGUMENT
        (Self(7), Status::SERVICE_ERROR),      // PERMISSION_DENIED
        (Self(8), Status::OVERLOADED),         // RESOURCE_EXHAUSTED
        (Self(11), Status::BAD_RESPONSE),      // OUT_OF_RANGE
        (Self(12), Status::SERVICE_NOT_FOUND), // UNIMPLEMENTED
        (Self(13), Status::SERVER_ERROR),      // INTERNAL
        (Self(16), Status::SERVICE_ERROR),     // UNAUTHENTICATED
    ];

    pub fn of(status: Status) -> Self {
        Self::TABLE.iter().find(|row| row.1 == status).map_or(Self::UNKNOWN, |row| row.0)
    }

    pub fn status(self) -> Status {
        Self::TABLE.iter().find(|row| row.0 == self).map_or(Status::SERVER_ERROR, |row| row.1)
    }
}

pub fn write_ok(trailers: &mut HeaderMap) {
    trailers.insert(CODE, HeaderValue::from_static("0"));
}

pub fn write(code: Code, message: &str, trailers: &mut HeaderMap) {
    let message = &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)];
    let escaped = utf8_percent_encode(message, ESCAPED).to_string();
    trailers.insert(CODE, code.0.into());
    trailers.insert(MESSAGE, escaped.try_into().expect("it is visible ASCII"));
}

pub fn code(trailers: &HeaderMap) -> Option<Code> {
    trailers.get(CODE)?.to_str().ok()?.parse().ok().map(Code)
}

pub fn message(Code(code): Code, trailers: &HeaderMap) -> String {
    match trailers.get(MESSAGE) {
        Some(message) => percent_decode(message.as_bytes()).decode_utf8_lossy().into(),
        None => format!("gRPC status {code}"),
    }
}

/// What a reply that is not gRPC stands for. It may be a gateway's.
pub fn of_http(status: StatusCode) -> Status {
    match status {
        StatusCode::NOT_FOUND => Status::SERVICE_NOT_FOUND,
        StatusCode::TOO_MANY_REQUESTS => Status::OVERLOADED,
        _ if status.is_client_error() => Status::BAD_REQUEST,
        _ => Status::SERVER_ERROR,
    }
}
