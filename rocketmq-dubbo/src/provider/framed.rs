//! The `dubbo://` front: frames in, requests to the dispatcher, frames out.
//!
//! A call is first polled right here. Most end at once, and their replies leave in one write. Only
//! a call that has to wait gets a task. A consumer that does not read its replies is not read from.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::task::unconstrained;
use tokio::time::{Instant, sleep, timeout};

use super::admission::Ticket;
use super::listener::DRAIN_QUIET;
use super::{Answer, Refusal, Request, Server};
use crate::wire::BATCH_BYTES;
use crate::wire::body::{self, Event};
use crate::wire::frame::{Frame, Frames, HEADER_BYTES, HESSIAN2, REQUEST, TWO_WAY, TooLarge};

/// How to reply to a call, if its caller wants a reply.
#[derive(Clone, Copy)]
struct ReplyTo {
    id: Option<u64>,
    with_attachments: bool,
}

struct Connection {
    server: Arc<Server>,
    socket: TcpStream,
    caller: SocketAddr,
    ticket: Ticket,
    frames: Frames,
    out: Vec<u8>,
    /// Calls that have a task, and where those send their answers.
    in_flight: usize,
    finished: mpsc::UnboundedSender<(ReplyTo, Answer)>,
    answers: mpsc::UnboundedReceiver<(ReplyTo, Answer)>,
}

pub(super) async fn serve(
    server: Arc<Server>,
    socket: TcpStream,
    caller: SocketAddr,
    ticket: Ticket,
) -> io::Result<()> {
    let (finished, answers) = mpsc::unbounded_channel();
    let (frames, out) = (Frames::new(server.config.payload_bytes), Vec::new());
    Connection { server, socket, caller, ticket, frames, out, in_flight: 0, finished, answers }
        .serve()
        .await
}

impl Connection {
    async fn serve(mut self) -> io::Result<()> {
        self.socket.set_nodelay(true)?;
        let mut drain = pin!(self.server.draining.clone().cancelled_owned().fuse());
        let mut quiet_limit = self.silence_limit();
        let (mut quiet, mut last_active) = (pin!(sleep(quiet_limit)), Instant::now());
        loop {
            tokio::select! {
                biased;
                Some((reply_to, answer)) = self.answers.recv(), if self.in_flight > 0 => {
                    self.in_flight -= 1;
                    self.answer(reply_to, &answer);
                    if !self.answers.is_empty() && self.out.len() < BATCH_BYTES {
                        continue;
                    }
                }
                () = &mut drain => {
                    body::write_read_only(&mut self.out);
                    quiet_limit = DRAIN_QUIET;
                    quiet.as_mut().reset(Instant::now() + quiet_limit);
                }
                filled = self.frames.fill(&mut self.socket) => {
                    filled?;
                    let handled = self.handle_all().await;
                    self.flush().await.and(handled)?;
                }
                () = &mut quiet, if self.in_flight == 0 => {
                    if last_active.elapsed() >= quiet_limit {
                        return Ok(());
                    }
                    quiet.as_mut().reset(last_active + quiet_limit);
                    continue;
                }
            }
            self.flush().await?;
            last_active = Instant::now();
        }
    }

    fn silence_limit(&self) -> Duration {
        3 * self.server.config.heartbeat
    }

    async fn handle_all(&mut self) -> io::Result<()> {
        while let Some(frame) = self.frames.next()? {
            self.ticket.note_progress();
            match Event::of(&frame) {
                Some(Event::Heartbeat(id)) => body::write_heartbeat_reply(id, &mut self.out),
                None if frame.header.has(REQUEST) => {
                    let id = frame.header.has(TWO_WAY).then_some(frame.header.id);
                    self.call(id, &frame).unwrap_or_else(|refusal| self.refuse(id, &refusal));
                }
                _ => {}
            }
            if self.out.len() >= BATCH_BYTES {
                self.flush().await?;
            }
        }
        Ok(())
    }

    fn call(&mut self, id: Option<u64>, Frame { header, body }: &Frame) -> Result<(), Refusal> {
        let body = body.as_ref().map_err(|&size| Refusal::request_too_large(size))?;
        if header.serialization() != HESSIAN2 {
            return Err(Refusal::serialization(header.serialization()));
        }
        let call = body::read_call(body)?;
        let reply_to = ReplyTo { id, with_attachments: call.takes_attachments };
        let mut running = Box::pin(self.server.dispatcher.dispatch(Request {
            service: &call.service,
            version: &call.version,
            method: &call.method,
            descriptor: Some(&call.descriptor),
            arguments: &[call.arguments],
            attachments: call.attachments,
            caller: self.caller,
        })?);
        // Unconstrained, or Tokio would make the later calls of a batch wait, to be fair to others.
        if let Some(answer) = unconstrained(&mut running).now_or_never() {
            self.answer(reply_to, &answer);
        } else {
            self.in_flight += 1;
            let finished = self.finished.clone();
            self.server.runtime.spawn(async move { _ = finished.send((reply_to, running.await)) });
        }
        Ok(())
    }

    fn answer(&mut self, reply_to: ReplyTo, answer: &Answer) {
        let Some(id) = reply_to.id else {
            if let Err(exception) = &answer.outcome {
                tracing::warn!(caller = %self.caller, exception = ?exception.to_string(), "a one-way call failed");
            }
            return;
        };
        let (start, limit) = (self.out.len(), self.server.config.payload_bytes);
        let written = body::write_answer(id, answer, reply_to.with_attachments, &mut self.out);
        let bytes = self.out.len() - start - HEADER_BYTES;
        let refusal = match written {
            Ok(()) if bytes <= limit => return,
            Ok(()) => Refusal::reply_too_large(TooLarge { bytes, limit }),
            Err(cause) => Refusal::unfit_reply(&cause),
        };
        self.out.truncate(start);
        self.refuse(Some(id), &refusal);
    }

    fn refuse(&mut self, id: Option<u64>, Refusal { status, message }: &Refusal) {
        match id {
            Some(id) => body::write_refusal(id, *status, message, &mut self.out),
            None => {
                tracing::warn!(caller = %self.caller, reason = ?message, "a one-way call was refused")
            }
        }
    }

    async fn flush(&mut self) -> io::Result<()> {
        if !self.out.is_empty() {
            timeout(self.silence_limit(), self.write_out()).await??;
            self.out.clear();
            self.out.shrink_to(2 * BATCH_BYTES);
        }
        self.ticket.hold(self.frames.buffered());
        Ok(())
    }

    /// Answers that come while the consumer is not reading are encoded too, so that they count.
    async fn write_out(&mut self) -> io::Result<()> {
        let mut written = 0;
        while written < self.out.len() {
            match self.socket.try_write(&self.out[written..]) {
                Ok(count) => written += count,
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
                    self.ticket.hold(self.frames.buffered() + self.out.len());
                    tokio::select! {
                        biased;
                        writable = self.socket.writable() => writable?,
                        Some((reply_to, answer)) = self.answers.recv(), if self.in_flight > 0 => {
                            self.in_flight -= 1;
                            self.answer(reply_to, &answer);
                        }
                    }
                }
                Err(cause) => return Err(cause),
            }
        }
        Ok(())
    }
}
