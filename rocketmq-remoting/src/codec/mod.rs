//! Frames as bytes.
//!
//! A frame is four bytes for the length of the rest, one for the header's encoding, three for the
//! header's length, the header and the body. Integers are big-endian.

mod binary;
mod json;

use bytes::{Buf, BytesMut};

use crate::{Frame, WriteFields};

/// The most that a frame may hold, as in Java.
pub const MAX_FRAME_BYTES: usize = 16 << 20;

/// The longest header. Properties, its only long field, reach 192 KiB if every byte is escaped.
const MAX_HEADER_BYTES: usize = 1 << 20;

const PREFIX_BYTES: usize = 8;

/// How a header is written. A reply takes the encoding of its request, since the C++ client reads
/// only JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Encoding {
    /// A JSON object: what the official clients send unless told otherwise.
    #[default]
    Json = 0,
    /// Java's `ROCKETMQ` serialization, which is shorter and quicker to read.
    Binary = 1,
}

/// Why bytes are not a frame. The stream has no boundary to resume from, so the connection ends.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    /// The length is over [`MAX_FRAME_BYTES`].
    #[error("a frame of {0} bytes is over the limit of {MAX_FRAME_BYTES}")]
    TooLong(usize),
    /// The header is over its own limit of 1 MiB.
    #[error("a header of {0} bytes is over the limit of {MAX_HEADER_BYTES}")]
    HeaderTooLong(usize),
    /// The header's encoding is neither of the two.
    #[error("header encoding {0} is unknown")]
    UnknownEncoding(u8),
    /// The header ends early or breaks its syntax.
    #[error("the header is malformed")]
    MalformedHeader,
}

/// Everything in a header except its fields.
#[derive(Clone, Copy)]
pub(crate) struct Head<'a> {
    pub encoding: Encoding,
    pub code: i32,
    pub opaque: i32,
    pub flag: i32,
    pub remark: &'a str,
}

/// Appends a frame to `out`, or nothing if it would be too long.
pub(crate) fn encode(
    out: &mut Vec<u8>,
    head: Head<'_>,
    fields: &impl WriteFields,
    body: &[impl AsRef<[u8]>],
) -> Result<(), FrameError> {
    let start = out.len();
    out.extend_from_slice(&[0; PREFIX_BYTES]);
    match head.encoding {
        Encoding::Json => json::encode(out, head, fields),
        Encoding::Binary => binary::encode(out, head, fields),
    }
    let header_bytes = out.len() - start - PREFIX_BYTES;
    let body_bytes: usize = body.iter().map(|part| part.as_ref().len()).sum();
    let frame_bytes = PREFIX_BYTES + header_bytes + body_bytes;
    check_lengths(frame_bytes, header_bytes).inspect_err(|_| out.truncate(start))?;

    let prefix =
        (frame_bytes as u64 - 4) << 32 | (head.encoding as u64) << 24 | header_bytes as u64;
    out[start..start + PREFIX_BYTES].copy_from_slice(&prefix.to_be_bytes());
    out.reserve(body_bytes);
    body.iter().for_each(|part| out.extend_from_slice(part.as_ref()));
    Ok(())
}

/// Moves the first frame of `input` into `frame`, whose buffers it reuses. Returns false, and takes
/// nothing, if that frame is not complete yet.
pub(crate) fn decode(input: &mut BytesMut, frame: &mut Frame) -> Result<bool, FrameError> {
    let Some(length) = input.first_chunk() else { return Ok(false) };
    let frame_bytes = (u32::from_be_bytes(*length) as usize).saturating_add(4);
    check_lengths(frame_bytes, 0)?;
    let Some(&[encoding, high, middle, low]) = input[4..].first_chunk() else { return Ok(false) };
    let header_bytes = u32::from_be_bytes([0, high, middle, low]) as usize;
    check_lengths(frame_bytes, header_bytes)?;
    let encoding = match encoding {
        0 => Encoding::Json,
        1 => Encoding::Binary,
        unknown => return Err(FrameError::UnknownEncoding(unknown)),
    };
    if input.len() < frame_bytes {
        return Ok(false);
    }

    let body_start = PREFIX_BYTES + header_bytes;
    let header = &input[PREFIX_BYTES..body_start];
    frame.encoding = encoding;
    frame.remark.clear();
    frame.fields.clear();
    match encoding {
        Encoding::Json => json::decode(header, frame),
        Encoding::Binary => binary::decode(header, frame),
    }
    .ok_or(FrameError::MalformedHeader)?;
    input.advance(body_start);
    frame.body = match frame_bytes - body_start {
        0 => Default::default(),
        body_bytes => input.split_to(body_bytes).freeze(),
    };
    Ok(true)
}

impl Frame {
    /// Takes the first frame from `input`, if all of it is there.
    pub fn decode(input: &mut BytesMut) -> Result<Option<Self>, FrameError> {
        let mut frame = Self::default();
        Ok(decode(input, &mut frame)?.then_some(frame))
    }

    /// Appends this frame to `out`, with our own language and version.
    pub fn encode(&self, out: &mut Vec<u8>) -> Result<(), FrameError> {
        let Self { encoding, code, opaque, flag, ref remark, .. } = *self;
        encode(out, Head { encoding, code, opaque, flag, remark }, &self.fields, &[&self.body])
    }
}

fn check_lengths(frame_bytes: usize, header_bytes: usize) -> Result<(), FrameError> {
    if frame_bytes > MAX_FRAME_BYTES {
        Err(FrameError::TooLong(frame_bytes))
    } else if header_bytes > MAX_HEADER_BYTES {
        Err(FrameError::HeaderTooLong(header_bytes))
    } else if PREFIX_BYTES + header_bytes > frame_bytes {
        Err(FrameError::MalformedHeader)
    } else {
        Ok(())
    }
}

/// Replaces what is not UTF-8, as Java does, after the much quicker check that all of it is.
fn text(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into)
}

#[cfg(test)]
mod tests;
