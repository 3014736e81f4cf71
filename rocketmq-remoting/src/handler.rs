//! How requests are answered.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::FutureExt;

use crate::connection::{Replies, ReplyTo, Waiting};
use crate::{Frame, Reply, Served, WriteFields};

/// What a waiting reply is taken to cost, besides its request.
const FUTURE_BYTES: usize = 1 << 10;

/// A boxed future that owns what it uses.
pub type BoxFuture<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// Answers the requests of one connection, and is dropped when that connection ends.
///
/// It runs in the connection's task, so it must not block.
pub trait Handler: Send + 'static {
    /// Answers one request. The answer to a one-way request is discarded.
    fn handle(&mut self, request: &Frame, responder: Responder<'_>) -> Answered;

    /// Waits for a position that only grows, such as a log's durable end, to reach `mark`, and
    /// returns that position. An error is sent in place of the replies held for `mark`.
    fn gate(&mut self, mark: u64) -> BoxFuture<Result<u64, Reply>> {
        Box::pin(std::future::ready(Ok(mark)))
    }

    /// Learns how long some requests took, in whichever way they were answered.
    fn served(&mut self, _served: &Served) {}

    /// The memory that it holds for this connection, which counts towards
    /// [`Options::max_buffered_bytes`](crate::Options::max_buffered_bytes). While the connection
    /// `is_backlogged`, its futures are not polled and keep whatever they have fetched.
    fn held_bytes(&self, _is_backlogged: bool) -> usize {
        0
    }
}

impl Handler for Box<dyn Handler> {
    fn handle(&mut self, request: &Frame, responder: Responder<'_>) -> Answered {
        (**self).handle(request, responder)
    }

    fn gate(&mut self, mark: u64) -> BoxFuture<Result<u64, Reply>> {
        (**self).gate(mark)
    }

    fn served(&mut self, served: &Served) {
        (**self).served(served);
    }

    fn held_bytes(&self, is_backlogged: bool) -> usize {
        (**self).held_bytes(is_backlogged)
    }
}

/// The handler of a client that expects no requests from the server.
#[derive(Clone, Copy, Debug, Default)]
pub struct NoRequests;

impl Handler for NoRequests {
    fn handle(&mut self, request: &Frame, responder: Responder<'_>) -> Answered {
        responder.send(Reply::not_supported(request))
    }
}

/// Proof that a [`Responder`] was used, so that no request is forgotten.
#[must_use]
pub struct Answered {
    /// What to wait for before the request is offered again.
    pub(crate) stall: Option<BoxFuture<()>>,
}

const DONE: Answered = Answered { stall: None };

/// Takes the one answer to a request.
pub struct Responder<'a> {
    pub(crate) to: ReplyTo,
    pub(crate) request: &'a Frame,
    /// The size of the buffer that the request's body is a slice of.
    pub(crate) buffer_bytes: usize,
    pub(crate) replies: &'a mut Replies,
    pub(crate) waker: &'a std::task::Waker,
    pub(crate) wrapper: Option<Wrapper>,
}

type Wrapper = Box<dyn FnOnce(BoxFuture<Reply>) -> BoxFuture<Reply>>;

impl Responder<'_> {
    /// If the answer turns out to be a future, runs what `wrap` makes of it instead. That can put
    /// a check before the work, or cut a wait short.
    pub fn wrapped<F: Future<Output = Reply> + Send + 'static>(
        self,
        wrap: impl FnOnce(BoxFuture<Reply>) -> F + 'static,
    ) -> Self {
        let earlier = self.wrapper;
        let wrapper = move |answer| -> BoxFuture<Reply> {
            let answer = Box::pin(wrap(answer));
            match earlier {
                Some(earlier) => earlier(answer),
                None => answer,
            }
        };
        Self { wrapper: Some(Box::new(wrapper)), ..self }
    }

    /// Answers now, or once the gate opens if the reply has a [mark](Reply::after).
    pub fn send(self, reply: impl Into<Reply>) -> Answered {
        self.replies.push(self.to, &reply.into());
        DONE
    }

    /// Answers with success and `header` once the gate reaches `mark`, at once if that is 0.
    /// Unlike a [`Reply`] with fields, this allocates nothing.
    pub fn succeed_after(self, mark: u64, header: &impl WriteFields) -> Answered {
        self.replies.push_with(self.to, &Reply::ok().after(mark), header);
        DONE
    }

    /// Answers with what `future` returns. It is polled at once and dropped if the connection
    /// ends. A server that is stopping waits for it. If too many wait already, it is dropped unpolled
    /// and the answer is "busy".
    pub fn later<R: Into<Reply>>(
        self,
        future: impl Future<Output = R> + Send + 'static,
    ) -> Answered {
        self.wait(false, Box::pin(async { future.await.into() }))
    }

    /// As [`later`](Self::later), except that a server that is stopping drops `future` and tells
    /// the client to ask again.
    pub fn long_poll<R: Into<Reply>>(
        self,
        future: impl Future<Output = R> + Send + 'static,
    ) -> Answered {
        self.wait(true, Box::pin(async { future.await.into() }))
    }

    /// Sends `reply` once `ready` is done. This is for work that has been run already, so unlike
    /// [`later`](Self::later) it is never answered busy.
    pub fn send_when(
        self,
        ready: impl Future<Output = ()> + Send + 'static,
        reply: Reply,
    ) -> Answered {
        let future = Box::pin(ready.map(|()| reply));
        self.replies.wait(Waiting { to: self.to, future, bytes: FUTURE_BYTES });
        DONE
    }

    /// Pushes back on the client: reads nothing more, and offers the same request again when
    /// `until` is done or a held reply is released.
    pub fn stall(self, until: impl Future<Output = ()> + Send + 'static) -> Answered {
        Answered { stall: Some(Box::pin(until)) }
    }

    /// Whether the held replies fill half their room. When they fill all of it the connection stops
    /// reading, so a handler that must keep hearing heartbeats sheds other work from here on.
    pub fn is_congested(&self) -> bool {
        self.replies.is_congested()
    }

    fn wait(mut self, is_long_poll: bool, mut future: BoxFuture<Reply>) -> Answered {
        if let Some(busy) = self.replies.refuse_to_wait() {
            return self.send(busy);
        }
        if let Some(wrap) = self.wrapper.take() {
            future = wrap(future);
        }
        match future.as_mut().poll(&mut Context::from_waker(self.waker)) {
            Poll::Ready(reply) => self.send(reply),
            Poll::Pending => {
                self.to.is_long_poll = is_long_poll;
                // Requests that soon end share their buffer. One that lasts may be the last in it.
                let Frame { fields, remark, body, .. } = self.request;
                let body =
                    if is_long_poll && !body.is_empty() { self.buffer_bytes } else { body.len() };
                let bytes = FUTURE_BYTES + fields.text.len() + remark.len() + body;
                self.replies.wait(Waiting { to: self.to, future, bytes });
                DONE
            }
        }
    }
}
