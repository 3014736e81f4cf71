//! The fuzz targets for parsers that are private. `fuzz/` lists and runs them.

use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::consumer::Invocation;
use crate::hessian::{self, Encode};
use crate::provider::Answer;
use crate::triple::wrapper::{self, Wrapper};
use crate::triple::{headers, message, status};
use crate::wire::body::{self, Event};
use crate::wire::frame::{Frame, Frames, REQUEST};
use crate::{Attachments, JavaException, Method, ServiceKey, Status, TraceContext, Value};

const LIMIT: usize = 64 << 10;

/// A stream of `dubbo://` frames, which must not depend on how it is cut up.
pub fn frames(input: &[u8]) {
    let (whole, in_pieces) = (split(input, 4096), split(input, 7));
    let facts = |frame: &Frame| (frame.header.id, frame.header.flags, frame.body.clone().ok());
    assert!(whole.iter().map(facts).eq(in_pieces.iter().map(facts)));

    for frame in &whole {
        Event::of(frame);
        let Ok(bytes) = &frame.body else { continue };
        body::read_text(frame.header, bytes);
        if frame.header.has(REQUEST) {
            if let Ok(call) = body::read_call(bytes) {
                TraceContext::extract(|name| call.attachments.text(name));
            }
        } else if let Ok(reply) = body::read_reply(frame.header, bytes) {
            drop((reply.decode::<Value>(), reply.attachments()));
        }
    }
}

fn split(input: &[u8], piece: usize) -> Vec<Frame> {
    let (mut frames, mut found) = (Frames::new(1024), Vec::new());
    for bytes in input.chunks(piece) {
        frames.fill_blocking(bytes).expect("a slice can be read");
        loop {
            match frames.next() {
                Ok(Some(frame)) => found.push(frame),
                Ok(None) => break,
                Err(_) => return found,
            }
        }
    }
    found
}

pub fn frame_seeds() -> Vec<Vec<u8>> {
    let (method, arguments, attachments) = sample_call();
    let call = Invocation {
        service: &ServiceKey::new("a.Shop").with_group("eu"),
        method: &method,
        arguments: &arguments,
        attachments: &attachments,
        application: "till",
        timeout: Duration::from_secs(1),
        deadline: Instant::now(),
        may_block: false,
    };
    let mut seeds = Vec::from_iter(body::write_call(1, "a.Shop", &call));
    let failure = JavaException::runtime("no").with_cause(JavaException::illegal_argument("id"));
    for outcome in [Ok(Box::new(7) as Box<dyn Encode>), Ok(Box::new(())), Err(failure)] {
        let (answer, mut out) = (Answer { outcome, attachments: attachments.clone() }, Vec::new());
        seeds.extend(body::write_answer(1, &answer, true, &mut out).map(|()| out));
    }
    let mut events = Vec::new();
    body::write_heartbeat(2, &mut events);
    body::write_read_only(&mut events);
    body::write_refusal(3, Status::BAD_REQUEST, "no", &mut events);
    let fastjson2 = b"\xDA\xBB\x17\x46\0\0\0\0\0\0\0\x04\0\0\0\x08\0\0\0\x04\x7C\x02\x2D\x4E";
    seeds.extend([events, fastjson2.into()]);
    seeds
}

/// Triple's headers as lines of `name: value`, an empty line, and its message.
pub fn triple(input: &[u8]) {
    let (mut fields, mut rest) = (HeaderMap::new(), input);
    while let Some(end) = rest.iter().position(|&byte| byte == b'\n') {
        let line = &rest[..end];
        rest = &rest[end + 1..];
        let Some(colon) = line.iter().position(|&byte| byte == b':') else { break };
        let value = HeaderValue::from_bytes(line[colon + 1..].trim_ascii());
        if let (Ok(name), Ok(value)) = (HeaderName::from_bytes(&line[..colon]), value) {
            fields.append(name, value);
        }
    }
    headers::read_timeout(&fields);
    status::code(&fields).map(|code| status::message(code, &fields));

    let (attachments, mut written) = (headers::read_attachments(&fields), HeaderMap::new());
    if headers::write_attachments(&attachments, &mut written).is_ok() {
        for (key, value) in headers::read_attachments(&written).iter() {
            let is_same = |(name, it): (&str, _)| name.eq_ignore_ascii_case(key) && it == value;
            assert!(attachments.iter().any(is_same), "{key} has changed");
        }
    }
    if let Ok(message) = message::open(Bytes::copy_from_slice(rest), &fields, LIMIT) {
        assert!(message.len() <= LIMIT.max(rest.len()));
        for value in Wrapper::read(&message).unwrap_or_default().values {
            drop(hessian::from_slice::<Value>(value));
        }
    }
}

pub fn triple_seeds() -> Vec<Vec<u8>> {
    let ((method, arguments, attachments), mut fields) = (sample_call(), headers::grpc(8));
    headers::write_attachments(&attachments, &mut fields).expect("headers can hold them");
    status::write(status::Code::DEADLINE_EXCEEDED, "too late: 100%", &mut fields);
    fields.insert(headers::TIMEOUT, headers::write_timeout(Duration::from_secs(1)));
    let lines =
        fields.iter().map(|(name, value)| format!("{name}: {}\n", headers::read_text(value)));
    let (head, plain) = (String::from_iter(lines), wrapper::write_request(&method, &arguments));
    let plain = plain.expect("they can be encoded");

    let message = &plain[message::PREFIX_BYTES..];
    let packed = |encoding: &str, encoder: &mut dyn std::io::Read| {
        let mut bytes = Vec::new();
        encoder.read_to_end(&mut bytes).expect("a slice can be read");
        let head = format!("grpc-encoding: {encoding}\n\n\x01");
        [head.as_bytes(), &(bytes.len() as u32).to_be_bytes(), &bytes].concat()
    };
    let snappy = snap::raw::Encoder::new().compress_vec(message).expect("it is short");
    vec![
        [head.as_bytes(), b"\n", &plain].concat(),
        packed("gzip", &mut flate2::bufread::GzEncoder::new(message, Default::default())),
        packed("bzip2", &mut bzip2::bufread::BzEncoder::new(message, bzip2::Compression::fast())),
        packed("snappy", &mut &snappy[..]),
    ]
}

fn sample_call() -> (Method, Vec<Box<dyn Encode>>, Attachments) {
    let method = Method::new("buy").parameter("java.lang.String").parameter("long[]");
    let mut attachments = Attachments::default();
    attachments.insert("traceparent", format!("00-{}-{}-01", "ab".repeat(16), "cd".repeat(8)));
    attachments.insert("userId", Bytes::from_static(b"\x01\xFF"));
    (method, vec![Box::new("tea".to_owned()), Box::new(vec![1_i64, 2])], attachments)
}
