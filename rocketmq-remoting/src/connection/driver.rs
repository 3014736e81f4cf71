//! The task that owns a connection's stream.
//!
//! It stops reading while the peer leaves too many replies unread, too many are held, or the
//! handler stalls. It never stops reading because of its own unwritten requests: if both ends did,
//! neither would move again.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{io, mem};

use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, Sleep, sleep, timeout};

use super::input::Input;
use super::{ByteQueue, Connection, Outbox, Replies, ReplyTo, Stream};
use crate::{BoxFuture, Frame, Handler, Reply, RequestCode, Responder, ResponseCode, Ticket};

/// How long a connection must be quiet before it gives its buffers back.
const SHRINK_AFTER: Duration = Duration::from_secs(1);

/// How long a closed connection still reads. Closing a socket with unread bytes resets it, which
/// can destroy replies that the peer has not read yet.
const LINGER: Duration = Duration::from_millis(100);

/// Rounds of reading and writing after which other tasks get a turn.
const ROUNDS_PER_TURN: usize = 4;

/// Runs `connection` until it ends.
pub(crate) fn drive(
    stream: impl Stream,
    connection: Connection,
    handler: impl Handler,
    ticket: Option<Ticket>,
) -> impl Future<Output = ()> + Send {
    let evicted = ticket.as_ref().map(Ticket::evicted).unwrap_or_default();
    // Built outside the future, so that the connection is marked closed even if that never runs.
    let mut driver = Driver {
        stream,
        handler,
        ticket,
        input: Input::default(),
        frame: Frame::default(),
        read_at: std::time::Instant::now(),
        stall: None,
        replies: Replies::default(),
        gate: None,
        requests: ByteQueue::default(),
        is_mid_request: false,
        needs_flush: false,
        has_moved_bytes: false,
        is_resting: false,
        is_draining: false,
        is_read_closed: false,
        connection,
    };
    async move {
        let peer = driver.connection.endpoints().peer;
        match evicted.run_until_cancelled(driver.run()).await.unwrap_or(Ok(())) {
            Ok(()) => tracing::debug!(%peer, "connection closed"),
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                tracing::warn!(%peer, %error, "closing a connection that sent no valid frame");
            }
            Err(error) => tracing::debug!(%peer, %error, "connection lost"),
        }
    }
}

struct Driver<S, H> {
    stream: S,
    handler: H,
    connection: Connection,
    ticket: Option<Ticket>,
    input: Input,
    /// The frame being handled. Its buffers serve every request.
    frame: Frame,
    /// When `input` was last filled.
    read_at: std::time::Instant,
    /// Set while the handler has put `frame` off.
    stall: Option<BoxFuture<()>>,
    replies: Replies,
    /// The wait for the oldest held reply's mark.
    gate: Option<BoxFuture<Result<u64, Reply>>>,
    /// Our own requests, taken from the outbox.
    requests: ByteQueue,
    /// Whether `requests` is partly written, so that no reply may be written before its rest.
    is_mid_request: bool,
    needs_flush: bool,
    has_moved_bytes: bool,
    /// Whether the buffers are given back and the idle time-out is running.
    is_resting: bool,
    is_draining: bool,
    is_read_closed: bool,
}

impl<S: Stream, H: Handler> Driver<S, H> {
    async fn run(&mut self) -> io::Result<()> {
        let closing = self.connection.0.closing.clone();
        let mut closing = pin!(closing.cancelled());
        let mut timer = pin!(sleep(SHRINK_AFTER));
        poll_fn(|context| {
            if closing.as_mut().poll(context).is_ready() {
                return Poll::Ready(Ok(()));
            }
            self.turn(context)?;
            if self.is_read_closed {
                return Poll::Ready(Ok(()));
            }
            let idle = self.poll_idle(timer.as_mut(), context);
            self.report_memory();
            idle
        })
        .await?;
        self.drain().await
    }

    /// Answers or refuses every request in progress, and then closes the stream.
    async fn drain(&mut self) -> io::Result<()> {
        self.connection.close();
        self.is_draining = true;
        self.replies.interrupt(|waiting| waiting.to.is_long_poll);
        if timeout(self.connection.0.options.drain_timeout, self.finish()).await.is_err() {
            self.replies.interrupt(|_| true);
            let remark = "the server shut down before it could confirm the request";
            self.replies.replace_held(u64::MAX, Reply::new(ResponseCode::SYSTEM_ERROR, remark));
            self.gate = None;
            timeout(LINGER, self.finish()).await??;
        }
        timeout(LINGER, self.linger()).await.unwrap_or(Ok(()))
    }

    async fn finish(&mut self) -> io::Result<()> {
        poll_fn(|context| {
            self.turn(context)?;
            self.report_memory();
            let is_written = self.replies.ready.is_empty()
                && self.requests.is_empty()
                && !self.needs_flush
                && self.connection.0.outbox.lock().frames.is_empty();
            if is_written && !self.replies.is_working() {
                Poll::Ready(Ok(()))
            } else {
                Poll::Pending
            }
        })
        .await
    }

    async fn linger(&mut self) -> io::Result<()> {
        self.stream.shutdown().await?;
        while poll_fn(|context| self.input.poll_fill(&mut self.stream, context)).await? > 0 {
            self.input.discard();
        }
        Ok(())
    }

    /// Works until everything waits for a wake-up.
    fn turn(&mut self, context: &mut Context<'_>) -> io::Result<()> {
        for _ in 0..ROUNDS_PER_TURN {
            let mut progressed = self.receive(context)?;
            progressed |= self.replies.poll_waiting(self.connection.0.options.is_relay, context);
            progressed |= self.poll_gate(context);
            self.replies.take_served().for_each(|served| self.handler.served(&served));
            progressed |= self.write(context)?;
            if !progressed {
                return Ok(());
            }
        }
        context.waker().wake_by_ref();
        Ok(())
    }

    /// Handles the frames left from the last read and, if there is room, those of one more.
    fn receive(&mut self, context: &mut Context<'_>) -> io::Result<bool> {
        let mut handled = false;
        if let Some(stall) = &mut self.stall {
            if !self.is_draining && stall.as_mut().poll(context).is_pending() {
                return Ok(false);
            }
            self.dispatch(context);
            handled = true;
        }
        let mut has_read = false;
        let outcome = loop {
            if self.stall.is_some() || !self.replies.has_room() {
                break Ok(());
            }
            match self.input.next_frame(&mut self.frame) {
                Ok(true) => {
                    self.dispatch(context);
                    handled = true;
                }
                Ok(false) if has_read || self.is_read_closed => break Ok(()),
                Ok(false) => match self.input.poll_fill(&mut self.stream, context) {
                    Poll::Ready(Ok(0)) => self.is_read_closed = true,
                    Poll::Ready(Ok(_)) => {
                        self.connection.0.reads.fetch_add(1, Relaxed);
                        (has_read, self.read_at) = (true, std::time::Instant::now())
                    }
                    Poll::Ready(Err(error)) => break Err(error),
                    Poll::Pending => break Ok(()),
                },
                Err(error) => break Err(io::Error::new(io::ErrorKind::InvalidData, error)),
            }
        };
        self.has_moved_bytes |= has_read;
        if handled && let Some(ticket) = &self.ticket {
            ticket.note_progress();
        }
        outcome.map(|()| handled || has_read)
    }

    fn dispatch(&mut self, context: &mut Context<'_>) {
        if self.frame.is_reply() {
            let call = self.connection.0.outbox.lock().calls.remove(&self.frame.opaque);
            if let Some(call) = call {
                // A copy of the fields is two allocations of the right size, and keeps our buffers.
                let _ = call.send(self.frame.clone());
            }
        // The C++ client takes any error from this query for "no offset", and then skips messages.
        } else if self.is_draining
            && self.frame.request_code() != Some(RequestCode::QueryConsumerOffset)
        {
            self.stall = None;
            self.replies.turn_away(ReplyTo::new(&self.frame, self.read_at));
        } else {
            let to = ReplyTo::new(&self.frame, self.read_at);
            let (replies, waker) = (&mut self.replies, context.waker());
            let (request, buffer_bytes) = (&self.frame, self.input.allocated());
            let responder = Responder { to, request, buffer_bytes, replies, waker, wrapper: None };
            self.stall = self.handler.handle(request, responder).stall;
        }
        if self.stall.is_none() {
            // Lets the next read reuse the buffer.
            self.frame.body = Default::default();
        }
    }

    fn poll_gate(&mut self, context: &mut Context<'_>) -> bool {
        let mut progressed = false;
        while let Some(mark) = self.replies.next_mark() {
            let gate = self.gate.get_or_insert_with(|| self.handler.gate(mark));
            match gate.as_mut().poll(context) {
                Poll::Ready(Ok(position)) => self.replies.release(position.max(mark)),
                Poll::Ready(Err(error)) => self.replies.replace_held(mark, error),
                Poll::Pending => break,
            }
            self.gate = None;
            progressed = true;
        }
        if progressed && let Some(stall) = &mut self.stall {
            *stall = Box::pin(async {});
        }
        progressed
    }

    fn write(&mut self, context: &mut Context<'_>) -> io::Result<bool> {
        if self.requests.is_empty() {
            self.is_mid_request = false;
            self.take_requests(context);
        }
        let is_requests_turn = self.is_mid_request || self.replies.ready.is_empty();
        let queue = if is_requests_turn { &mut self.requests } else { &mut self.replies.ready };
        let stream = Pin::new(&mut self.stream);
        if queue.is_empty() {
            self.needs_flush = self.needs_flush && stream.poll_flush(context)?.is_pending();
            return Ok(false);
        }
        match stream.poll_write(context, queue.front())? {
            Poll::Ready(0) => Err(io::ErrorKind::WriteZero.into()),
            Poll::Ready(written) => {
                queue.advance(written);
                self.is_mid_request = is_requests_turn;
                (self.needs_flush, self.has_moved_bytes) = (true, true);
                Ok(true)
            }
            Poll::Pending => Ok(false),
        }
    }

    fn take_requests(&mut self, context: &mut Context<'_>) {
        let mut outbox = self.connection.0.outbox.lock();
        if outbox.frames.is_empty() {
            outbox.driver.get_or_insert_with(|| context.waker().clone());
        } else {
            mem::swap(&mut outbox.frames, self.requests.back());
            drop(outbox);
            self.connection.0.emptied.notify_waiters();
        }
    }

    /// Shrinks a quiet connection and ends an idle one, with no clock reading for a busy one.
    fn poll_idle(
        &mut self,
        mut timer: Pin<&mut Sleep>,
        context: &mut Context<'_>,
    ) -> Poll<io::Result<()>> {
        let idle_timeout = self.connection.0.options.idle_timeout;
        while (self.is_resting && self.has_moved_bytes) || timer.as_mut().poll(context).is_ready() {
            let was_resting = self.is_resting;
            self.is_resting = !mem::take(&mut self.has_moved_bytes);
            if self.is_resting && was_resting && !self.is_working() {
                return Poll::Ready(Err(io::Error::new(
                    io::ErrorKind::TimedOut,
                    "idle for too long",
                )));
            }
            if self.is_resting {
                self.shrink();
            }
            let delay = if self.is_resting { idle_timeout } else { SHRINK_AFTER };
            match Instant::now().checked_add(delay) {
                Some(deadline) => timer.as_mut().reset(deadline),
                None => timer.set(sleep(delay)),
            }
        }
        Poll::Pending
    }

    fn report_memory(&mut self) {
        if self.ticket.as_ref().is_some_and(Ticket::is_crowded) {
            self.shrink();
        }
        let Some(ticket) = &mut self.ticket else { return };
        let frame = self.frame.fields.text.capacity() + self.frame.body.len();
        let buffers = self.input.allocated() + self.replies.bytes() + self.requests.capacity();
        ticket.hold(frame + buffers + self.handler.held_bytes(self.replies.is_backlogged()));
    }

    /// Whether the silence is for this end to break.
    fn is_working(&self) -> bool {
        self.replies.ready.is_empty() && (self.replies.is_working() || self.stall.is_some())
    }

    fn shrink(&mut self) {
        self.input.shrink();
        self.replies.shrink();
        self.requests.shrink();
        if self.stall.is_none() {
            self.frame = Frame::default();
        }
        let mut outbox = self.connection.0.outbox.lock();
        outbox.frames.shrink_to_fit();
        outbox.calls.shrink_to_fit();
    }
}

impl<S, H> Drop for Driver<S, H> {
    fn drop(&mut self) {
        let shared = &self.connection.0;
        shared.closing.cancel();
        let unanswered = mem::replace(
            &mut *shared.outbox.lock(),
            Outbox { is_closed: true, ..Outbox::default() },
        );
        drop(unanswered);
        shared.emptied.notify_waiters();
        shared.closed.cancel();
    }
}
