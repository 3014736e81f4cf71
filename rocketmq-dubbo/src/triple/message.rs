//! gRPC's framing of the one message of a unary call: a flag, a length, and the bytes.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use h2::RecvStream;
use http::HeaderMap;

use super::headers::ENCODING;
use crate::hessian::{self, excerpt};
use crate::wire::frame::TooLarge;

pub const PREFIX_BYTES: usize = 5;

/// Frames, uncompressed, what `write` appends.
pub fn frame(write: impl FnOnce(&mut Vec<u8>) -> hessian::Result<()>) -> hessian::Result<Bytes> {
    let mut out = Vec::with_capacity(2048);
    out.extend([0; PREFIX_BYTES]);
    write(&mut out)?;
    let length = i32::try_from(out.len() - PREFIX_BYTES)
        .map_err(|_| hessian::Error::mismatch("the message is over 2 GiB"))?;
    out[1..PREFIX_BYTES].copy_from_slice(&length.to_be_bytes());
    Ok(out.into())
}

/// Why a stream gave no message.
pub enum Unreadable {
    Stream(h2::Error),
    TooLarge(TooLarge),
    /// The reader had no room for it.
    Crowded,
    Malformed(String),
}

impl From<h2::Error> for Unreadable {
    fn from(cause: h2::Error) -> Self {
        Self::Stream(cause)
    }
}

/// Reads a stream's data to its end. `has_room` is asked for each piece, so memory grows with what
/// arrives and not with what is claimed.
pub async fn receive(
    body: &mut RecvStream,
    limit: usize,
    mut has_room: impl FnMut(usize) -> bool,
) -> Result<Bytes, Unreadable> {
    // Most messages come in one piece, which is not copied.
    let (mut first, mut joined) = (Bytes::new(), Vec::new());
    while let Some(piece) = body.data().await.transpose()? {
        if piece.is_empty() {
            continue;
        }
        body.flow_control().release_capacity(piece.len())?;
        if !has_room(piece.len()) {
            return Err(Unreadable::Crowded);
        }
        if first.is_empty() && joined.is_empty() {
            first = piece;
        } else {
            joined.extend_from_slice(&std::mem::take(&mut first));
            joined.extend_from_slice(&piece);
        }
        match split(if joined.is_empty() { &first } else { &joined }) {
            Some((bytes, _)) if bytes > limit => {
                return Err(Unreadable::TooLarge(TooLarge { bytes, limit }));
            }
            Some((length, message)) if message.len() > length => {
                return Err(Unreadable::Malformed("only unary calls are supported".into()));
            }
            _ => {}
        }
    }
    Ok(if joined.is_empty() { first } else { joined.into() })
}

/// The length that a frame claims, and as much of its message as there is.
fn split(frame: &[u8]) -> Option<(usize, &[u8])> {
    let (prefix, message) = frame.split_at_checked(PREFIX_BYTES)?;
    Some(((&prefix[1..]).get_u32() as usize, message))
}

/// The message in a received frame, expanded as the stream's `headers` say.
pub fn open(mut frame: Bytes, headers: &HeaderMap, limit: usize) -> Result<Bytes, String> {
    if split(&frame).is_none_or(|(length, message)| length != message.len()) {
        return Err("the stream ended before its message did".into());
    }
    let is_compressed = frame[0] != 0;
    frame.advance(PREFIX_BYTES);
    if !is_compressed {
        return Ok(frame);
    }
    let encoding = headers.get(ENCODING).and_then(|name| name.to_str().ok()).unwrap_or_default();
    expand(&frame, encoding, limit)
        .map(Bytes::from)
        .map_err(|cause| format!("cannot expand `{}`: {cause}", excerpt(encoding)))
}

fn expand(packed: &[u8], encoding: &str, limit: usize) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::other(format!("it is over the limit of {limit} bytes"));
    let read = |decoder: &mut dyn Read| {
        let mut message = Vec::new();
        decoder.take(limit as u64 + 1).read_to_end(&mut message)?;
        if message.len() > limit { Err(too_large()) } else { Ok(message) }
    };
    match encoding {
        "gzip" => read(&mut flate2::bufread::GzDecoder::new(packed)),
        "bzip2" => read(&mut bzip2::bufread::BzDecoder::new(packed)),
        "snappy" if snap::raw::decompress_len(packed)? > limit => Err(too_large()),
        "snappy" => Ok(snap::raw::Decoder::new().decompress_vec(packed)?),
        _ => Err(io::Error::other("use gzip, bzip2 or snappy")),
    }
}
