//! The body of a request, handed to tonic in whole messages.
//!
//! tonic allocates as much as a message's five-byte prefix announces, and prost turns two bytes of
//! a repeated field into a struct of hundreds. Neither sees a message until it has been checked.

use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use h2::RecvStream;
use hyper::Request;
use hyper::body::{Body, Frame};
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use rocketmq_runtime::BoxError;

use super::account::Charge;

const PREFIX_BYTES: usize = 5;

/// The most strings and nested messages in a request. An ack of 10,000 messages has 40,000.
const MAX_PARTS: usize = 1 << 17;

/// No repeated field of a request lies deeper.
const DEEPEST: u32 = 4;

/// gRPC clients send no trailers, so this is only data.
pub(super) struct RequestBody {
    stream: RecvStream,
    /// The start of a message.
    gathered: Vec<u8>,
    max_message_bytes: usize,
    /// How far down parts are counted.
    depth: u32,
    charge: Arc<Charge>,
}

impl RequestBody {
    pub fn of(
        request: Request<RecvStream>,
        max_message_bytes: usize,
        charge: Arc<Charge>,
    ) -> Request<Self> {
        // A message's body can look like any number of parts.
        let depth = if request.uri().path().ends_with("/SendMessage") { 0 } else { DEEPEST };
        request.map(|stream| Self {
            stream,
            gathered: Vec::new(),
            max_message_bytes,
            depth,
            charge,
        })
    }

    /// How much of `data` is whole messages. tonic refuses one that is too long by its prefix.
    fn whole_bytes(&self, data: &[u8]) -> Result<usize, tonic::Status> {
        let mut rest = data;
        while let Some(([_, length @ ..], after)) = rest.split_first_chunk::<PREFIX_BYTES>() {
            let length = u32::from_be_bytes(*length) as usize;
            if length > self.max_message_bytes {
                return Ok(data.len());
            }
            let Some((message, after)) = after.split_at_checked(length) else { break };
            if length > 2 * MAX_PARTS && parts(message, self.depth) > MAX_PARTS {
                let limit = format!("a request may have {MAX_PARTS} strings and messages in it");
                return Err(tonic::Status::resource_exhausted(limit));
            }
            rest = after;
        }
        Ok(data.len() - rest.len())
    }
}

/// The fields with a length in `message`, up to the first that is malformed.
fn parts(mut message: &[u8], depth: u32) -> usize {
    let rest = &mut message;
    let next = || match decode_key(rest).ok()? {
        (_, WireType::LengthDelimited) => {
            let length = decode_varint(rest).ok()?.try_into().ok()?;
            let part = rest.split_off(..length)?;
            Some(1 + depth.checked_sub(1).map_or(0, |depth| parts(part, depth)))
        }
        (tag, other) => skip_field(other, tag, rest, DecodeContext::default()).ok().map(|()| 0),
    };
    std::iter::from_fn(next).sum()
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        while let Some(piece) = ready!(self.stream.poll_data(context)).transpose()? {
            self.stream.flow_control().release_capacity(piece.len())?;
            self.charge.raise_to(self.gathered.len() + piece.len());
            // Most messages come in one piece, which is not copied.
            if self.gathered.is_empty() && self.whole_bytes(&piece)? == piece.len() {
                return Poll::Ready(Some(Ok(Frame::data(piece))));
            }
            self.gathered.extend_from_slice(&piece);
            if let whole @ 1.. = self.whole_bytes(&self.gathered)? {
                let rest = self.gathered.split_off(whole);
                let messages = mem::replace(&mut self.gathered, rest);
                return Poll::Ready(Some(Ok(Frame::data(messages.into()))));
            }
        }
        let cut = || tonic::Status::internal("the request ends in the middle of a message");
        Poll::Ready((!self.gathered.is_empty()).then(|| Err(cut().into())))
    }
}
