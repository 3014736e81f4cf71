//! Triple's own headers, and attachments as headers.
//!
//! A header's name is lower case, so `tri-header-convert` lists the keys that were not. A value is
//! Latin-1, as Java reads it, or base64 under a name that ends in `-bin`.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode, utf8_percent_encode};

use super::MAX_HEADER_BYTES;
use crate::hessian::{self, Error, excerpt};
use crate::{Attachments, Value};

pub const APPLICATION: HeaderName = HeaderName::from_static("tri-consumer-appname");
pub const GROUP: HeaderName = HeaderName::from_static("tri-service-group");
pub const VERSION: HeaderName = HeaderName::from_static("tri-service-version");
pub const TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");
pub const ENCODING: HeaderName = HeaderName::from_static("grpc-encoding");
/// Anything but 0 says that the reply's message is an exception.
pub const EXCEPTION: HeaderName = HeaderName::from_static("tri-exception-code");
const KEY_CASES: HeaderName = HeaderName::from_static("tri-header-convert");

const BINARY: &str = "-bin";

/// What HTTP/2 counts for a header besides its name and value.
const HEADER_OVERHEAD: usize = 32;
/// Java may close the connection over larger headers. This leaves room for those of the protocol.
const MAX_ATTACHMENT_BYTES: usize = MAX_HEADER_BYTES as usize - (4 << 10);

/// Headers that begin with the content type, and have room for `count` in all.
pub fn grpc(count: usize) -> HeaderMap {
    let mut headers = HeaderMap::with_capacity(count);
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc+proto"));
    headers
}

pub fn is_grpc(headers: &HeaderMap) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"))
}

/// gRPC allows eight digits and a unit.
pub fn write_timeout(timeout: Duration) -> HeaderValue {
    let text = match timeout.as_millis() {
        millis @ ..100_000_000 => format!("{millis}m"),
        _ => format!("{}S", timeout.as_secs().min(99_999_999)),
    };
    text.try_into().expect("it is visible ASCII")
}

pub fn read_timeout(headers: &HeaderMap) -> Option<Duration> {
    let (unit, digits) = headers.get(TIMEOUT)?.as_bytes().split_last()?;
    let unit = match unit {
        b'n' => Duration::from_nanos(1),
        b'u' => Duration::from_micros(1),
        b'm' => Duration::from_millis(1),
        b'S' => Duration::from_secs(1),
        b'M' => Duration::from_mins(1),
        b'H' => Duration::from_hours(1),
        _ => return None,
    };
    Some(unit * str::from_utf8(digits).ok()?.parse().ok()?)
}

pub fn write_text(what: &str, text: &str) -> hessian::Result<HeaderValue> {
    let value = if text.is_ascii() {
        HeaderValue::from_str(text).ok()
    } else {
        let latin1: Option<Vec<u8>> = text.chars().map(|letter| letter.try_into().ok()).collect();
        latin1.and_then(|bytes| bytes.try_into().ok())
    };
    value.ok_or_else(|| unsendable(what, "a header holds only printable Latin-1"))
}

pub fn read_text(value: &HeaderValue) -> String {
    encoding_rs::mem::decode_latin1(value.as_bytes()).into_owned()
}

fn unsendable(key: &str, reason: &str) -> Error {
    Error::mismatch(format!("Triple cannot send `{}`: {reason}", excerpt(key)))
}

/// Whether `dubbo://` says in an attachment with this key what Triple says in its own way.
fn is_routing(name: &str) -> bool {
    matches!(name, "path" | "interface" | "group" | "version" | "remote.application")
}

/// Whether HTTP/2, gRPC or Triple has a meaning for a header with this name.
fn is_reserved(name: &str) -> bool {
    name.starts_with("grpc-")
        || name.starts_with("tri-service-")
        || matches!(name, "tri-consumer-appname" | "tri-exception-code" | "tri-header-convert")
        || matches!(name, "content-type" | "content-length" | "te" | "host" | "upgrade")
        || matches!(name, "connection" | "proxy-connection" | "keep-alive" | "transfer-encoding")
}

pub fn write_attachments(
    attachments: &Attachments,
    headers: &mut HeaderMap,
) -> hessian::Result<()> {
    let (mut cases, mut bytes) = (BTreeMap::new(), 0);
    let mut insert = |key: &str, name: HeaderName, value: HeaderValue| {
        bytes += name.as_str().len() + value.len() + HEADER_OVERHEAD;
        if bytes > MAX_ATTACHMENT_BYTES {
            let reason = format!("the attachments are over {MAX_ATTACHMENT_BYTES} bytes");
            return Err(unsendable(key, &reason));
        }
        headers.insert(name, value);
        Ok(())
    };
    for (key, value) in attachments.iter() {
        let lower = key.to_ascii_lowercase();
        if is_routing(&lower) {
            continue;
        }
        let (suffix, value) = match value {
            Value::Null => continue,
            Value::String(text) => ("", write_text(key, text)?),
            Value::Bool(flag) => ("", write_text(key, &flag.to_string())?),
            Value::Int(number) => ("", (*number).into()),
            Value::Long(number) => ("", (*number).into()),
            Value::Double(number) => ("", write_text(key, &format!("{number:?}"))?),
            Value::Binary(bytes) => (BINARY, write_text(key, &STANDARD_NO_PAD.encode(bytes))?),
            _ => return Err(unsendable(key, "it is not text, a number, a boolean or bytes")),
        };
        if is_reserved(&lower) || (suffix.is_empty() && lower.ends_with(BINARY)) {
            return Err(unsendable(key, "the protocol has a meaning for that name"));
        }
        let name = HeaderName::try_from([&lower, suffix].concat());
        insert(key, name.map_err(|_| unsendable(key, "no header can have that name"))?, value)?;
        if lower != key {
            cases.insert(lower, key);
        }
    }
    if let Some(&key) = cases.values().next() {
        let json = serde_json::to_string(&cases).expect("a map of strings is JSON");
        let escaped = utf8_percent_encode(&json, NON_ALPHANUMERIC).to_string();
        insert(key, KEY_CASES, write_text(key, &escaped)?)?;
    }
    Ok(())
}

/// The attachments among `headers`, under the keys that `dubbo://` would give them.
pub fn read_attachments(headers: &HeaderMap) -> Attachments {
    let cases: Option<BTreeMap<String, String>> = headers.get(KEY_CASES).and_then(|escaped| {
        serde_json::from_slice(&percent_decode(escaped.as_bytes()).collect::<Vec<_>>()).ok()
    });
    let mut attachments = Attachments::default();
    for (name, value) in headers {
        let (key, value) = match name.as_str() {
            "tri-consumer-appname" => ("remote.application", read_text(value).into()),
            "tri-service-group" => ("group", read_text(value).into()),
            "tri-service-version" => ("version", read_text(value).into()),
            name if is_reserved(name) => continue,
            name => {
                let binary =
                    name.strip_suffix(BINARY).and_then(|key| Some((key, read_base64(value)?)));
                let (name, value) = binary.unwrap_or_else(|| (name, read_text(value).into()));
                if is_routing(name) {
                    continue;
                }
                let cased = cases.as_ref().and_then(|cases| cases.get(name));
                let key = cased.filter(|key| key.eq_ignore_ascii_case(name));
                (key.map_or(name, String::as_str), value)
            }
        };
        attachments.push(key, value);
    }
    attachments
}

fn read_base64(value: &HeaderValue) -> Option<Value> {
    let digits = value.to_str().ok()?.trim_end_matches('=');
    Some(Value::Binary(STANDARD_NO_PAD.decode(digits).ok()?.into()))
}
