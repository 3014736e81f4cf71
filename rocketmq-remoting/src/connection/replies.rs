//! What a connection owes its peer: replies that are ready, held for the gate, or still futures.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Instant;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::ByteQueue;
use crate::codec::{self, Head};
use crate::frame::REPLY_FLAG;
use crate::{BoxFuture, Encoding, Frame, Reply, RequestCode, ResponseCode, Served, WriteFields};

/// Unwritten replies past which a connection takes no more requests. One reply may overshoot it.
const MAX_READY_BYTES: usize = 256 << 10;

/// Held replies past which a connection takes no more requests: those of about 16,000 sends.
const MAX_HELD_BYTES: usize = 4 << 20;

/// Futures past which a request is answered busy. A proxy parks all its clients' polls on one
/// connection, and ceasing to read would cut off their acks.
const MAX_WAITING: usize = 16_384;

/// Clients after this version (5.3.1) understand [`ResponseCode::GO_AWAY`].
const LAST_VERSION_WITHOUT_GO_AWAY: i32 = 475;

/// What a reply needs to know of its request.
#[derive(Clone, Copy)]
pub(crate) struct ReplyTo {
    opaque: i32,
    encoding: Encoding,
    is_one_way: bool,
    knows_go_away: bool,
    /// Set once it has been parked as one.
    pub is_long_poll: bool,
    code: i32,
    read_at: Instant,
}

impl ReplyTo {
    pub fn new(request: &Frame, read_at: Instant) -> Self {
        Self {
            is_long_poll: false,
            code: request.code,
            read_at,
            opaque: request.opaque,
            encoding: request.encoding,
            is_one_way: request.is_one_way(),
            knows_go_away: request.version > LAST_VERSION_WITHOUT_GO_AWAY,
        }
    }
}

/// A reply that is still a future.
pub(crate) struct Waiting {
    pub to: ReplyTo,
    pub future: BoxFuture<Reply>,
    /// What it keeps of its request.
    pub bytes: usize,
}

impl Future for Waiting {
    type Output = (ReplyTo, usize, Reply);

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.future.as_mut().poll(context).map(|reply| (self.to, self.bytes, reply))
    }
}

struct Held {
    to: ReplyTo,
    response: ResponseCode,
    mark: u64,
    bytes: usize,
}

#[derive(Default)]
pub(crate) struct Replies {
    pub(super) ready: ByteQueue,
    held: VecDeque<Held>,
    /// The frames of `held`, end to end.
    held_frames: ByteQueue,
    waiting: FuturesUnordered<Waiting>,
    waiting_bytes: usize,
    /// Runs of like requests that the handler has yet to hear of, each with its length.
    answered: Vec<(ReplyTo, ResponseCode, u64)>,
}

impl Replies {
    pub fn push(&mut self, to: ReplyTo, reply: &Reply) {
        self.push_with(to, reply, &reply.fields);
    }

    pub fn push_with(&mut self, to: ReplyTo, reply: &Reply, fields: &impl WriteFields) {
        if to.is_one_way {
            return self.note(to, reply.code);
        }
        let ReplyTo { encoding, opaque, .. } = to;
        let head =
            Head { encoding, code: reply.code.0, opaque, flag: REPLY_FLAG, remark: &reply.remark };
        let out = if reply.mark == 0 { self.ready.back() } else { self.held_frames.back() };
        let start = out.len();
        match codec::encode(out, head, fields, &reply.body) {
            Ok(()) if reply.mark == 0 => self.note(to, reply.code),
            Ok(()) => {
                let bytes = out.len() - start;
                self.held.push_back(Held { to, response: reply.code, mark: reply.mark, bytes });
            }
            Err(error) => {
                let remark = format!("the reply cannot be sent: {error}");
                self.push(to, &Reply::new(ResponseCode::SYSTEM_ERROR, remark));
            }
        }
    }

    fn note(&mut self, to: ReplyTo, response: ResponseCode) {
        let kind = |to: &ReplyTo| (to.code, to.read_at, to.is_one_way, to.is_long_poll);
        match self.answered.last_mut() {
            Some((first, code, count)) if *code == response && kind(first) == kind(&to) => {
                *count += 1
            }
            _ => self.answered.push((to, response, 1)),
        }
    }

    /// The requests answered since the last call. However many, they cost one look at the clock.
    pub fn take_served(&mut self) -> impl Iterator<Item = Served> {
        let mut now = None;
        self.answered.drain(..).map(move |(to, response, count)| Served {
            request: RequestCode::from_number(to.code),
            response,
            is_one_way: to.is_one_way,
            is_long_poll: to.is_long_poll,
            took: *now.get_or_insert_with(Instant::now) - to.read_at,
            count,
        })
    }

    /// Tells the client to take its request elsewhere.
    pub fn turn_away(&mut self, to: ReplyTo) {
        let code = if to.knows_go_away {
            ResponseCode::GO_AWAY
        } else {
            ResponseCode::SERVICE_NOT_AVAILABLE
        };
        self.push(to, &Reply::new(code, "the server is shutting down"));
    }

    /// The mark that the oldest held reply waits for.
    pub fn next_mark(&self) -> Option<u64> {
        self.held.front().map(|held| held.mark)
    }

    /// Makes ready the replies held for `position` or less.
    pub fn release(&mut self, position: u64) {
        let mut bytes = 0;
        while let Some(held) = self.held.pop_front_if(|held| held.mark <= position) {
            bytes += held.bytes;
            self.note(held.to, held.response);
        }
        self.ready.back().extend_from_slice(&self.held_frames.front()[..bytes]);
        self.held_frames.advance(bytes);
    }

    /// Sends `error` in place of the replies held for `position` or less.
    pub fn replace_held(&mut self, position: u64, error: Reply) {
        let error = error.after(0);
        while let Some(held) = self.held.pop_front_if(|held| held.mark <= position) {
            self.held_frames.advance(held.bytes);
            self.push(held.to, &error);
        }
    }

    pub fn refuse_to_wait(&self) -> Option<Reply> {
        (self.waiting.len() >= MAX_WAITING).then(|| {
            let remark =
                format!("[OVERLOAD] {MAX_WAITING} requests already wait on this connection");
            Reply::new(ResponseCode::SYSTEM_BUSY, remark)
        })
    }

    pub fn wait(&mut self, waiting: Waiting) {
        self.waiting_bytes += waiting.bytes;
        self.waiting.push(waiting);
    }

    /// Encodes the futures that are done: `all`, or while there is room. Returns whether it did any.
    pub fn poll_waiting(&mut self, all: bool, context: &mut Context<'_>) -> bool {
        let mut progressed = false;
        while !self.waiting.is_empty()
            && (all || self.has_room())
            && let Poll::Ready(Some((to, bytes, reply))) = self.waiting.poll_next_unpin(context)
        {
            self.waiting_bytes -= bytes;
            self.push(to, &reply);
            progressed = true;
        }
        progressed
    }

    /// Drops the futures that `which` picks, and turns their requests away.
    pub fn interrupt(&mut self, which: impl Fn(&Waiting) -> bool) {
        self.waiting_bytes = 0;
        for waiting in std::mem::take(&mut self.waiting) {
            if which(&waiting) { self.turn_away(waiting.to) } else { self.wait(waiting) }
        }
    }

    pub fn has_room(&self) -> bool {
        !self.is_backlogged() && self.held_frames.len() < MAX_HELD_BYTES
    }

    /// Whether so much waits for the peer to read it that no further request is taken.
    pub fn is_backlogged(&self) -> bool {
        self.ready.len() >= MAX_READY_BYTES
    }

    /// The memory that it takes, roughly.
    pub fn bytes(&self) -> usize {
        self.ready.capacity() + self.held_frames.capacity() + self.waiting_bytes
    }

    pub fn is_congested(&self) -> bool {
        self.held_frames.len() >= MAX_HELD_BYTES / 2
    }

    /// Whether some request still waits for this end, rather than for the peer to read.
    pub fn is_working(&self) -> bool {
        !self.held.is_empty() || !self.waiting.is_empty()
    }

    pub fn shrink(&mut self) {
        self.ready.shrink();
        self.held_frames.shrink();
        self.held.shrink_to_fit();
        self.answered.shrink_to_fit();
    }
}
