//! The `tokio-demux` plane: calls share connections, and replies find them by request id.
//!
//! A call is queued until the connection's task takes it to be written. If the connection ends,
//! a call that is still queued was never sent; any other may have been.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::sync::{Notify, oneshot};
use tokio::time::sleep;

use super::framed::{FramePool, Outcome, Outgoing};
use super::peer::Peer;
use super::pools::Pool;
use crate::CallError;
use crate::consumer::Metric;
use crate::wire::BATCH_BYTES;
use crate::wire::body::{self, Event};
use crate::wire::frame::{Frames, REQUEST};

pub struct DemuxPool {
    peer: Arc<Peer>,
    lanes: Box<[Mutex<Option<Arc<Link>>>]>,
    turn: AtomicUsize,
}

impl Pool for DemuxPool {
    const GAUGE: Metric = Metric::AsyncEndpointPools;

    fn new(peer: Arc<Peer>) -> Self {
        let lanes =
            (0..peer.resources.config.connections_per_endpoint).map(|_| Mutex::default()).collect();
        Self { peer, lanes, turn: AtomicUsize::new(0) }
    }

    fn peer(&self) -> &Peer {
        &self.peer
    }

    fn sweep(&self) -> bool {
        self.lanes
            .iter()
            .filter_map(|lane| lane.lock().clone())
            .any(|link| !link.calls.lock().retired)
    }
}

impl FramePool for DemuxPool {
    async fn send(self: Arc<Self>, request: Outgoing) -> Outcome {
        let (done, outcome) = oneshot::channel();
        let mut waiting = Waiting { id: request.id, link: Some(self.enqueue(request, done)?) };
        let outcome = outcome.await;
        waiting.link = None;
        outcome.unwrap_or(Err(CallError::Closed))
    }
}

impl DemuxPool {
    fn enqueue(
        &self,
        request: Outgoing,
        done: oneshot::Sender<Outcome>,
    ) -> Result<Arc<Link>, CallError> {
        let config = &self.peer.resources.config;
        let index = self.turn.fetch_add(1, Relaxed) % self.lanes.len();
        let mut lane = self.lanes[index].lock();
        if let Some(link) = &*lane {
            let mut calls = link.calls.lock();
            if !calls.retired {
                if calls.queued.len() >= config.async_queue_capacity {
                    return Err(CallError::Overloaded("native-async-queue-capacity"));
                }
                calls.queued.push_back((request, done));
                if calls.queued.len() == 1 {
                    link.writable.notify_one();
                }
                return Ok(link.clone());
            }
        }
        let calls = Calls { queued: [(request, done)].into(), ..Calls::default() };
        let link = lane
            .insert(Arc::new(Link {
                peer: self.peer.clone(),
                calls: calls.into(),
                writable: Notify::new(),
            }))
            .clone();
        let ttl = self.peer.idle_ttl(index);
        self.peer.resources.runtime.spawn(Driver { link: link.clone(), failure: None }.run(ttl));
        Ok(link)
    }
}

/// One connection, as callers and its task share it.
struct Link {
    peer: Arc<Peer>,
    calls: Mutex<Calls>,
    writable: Notify,
}

#[derive(Default)]
struct Calls {
    queued: VecDeque<(Outgoing, oneshot::Sender<Outcome>)>,
    sent: HashMap<u64, oneshot::Sender<Outcome>>,
    /// Heartbeats, and answers to them, that wait to be written.
    events: Vec<u8>,
    /// It takes no more calls, and closes when those it has are over.
    retired: bool,
    /// Several callers have just been answered, and are likely to call again.
    crowded: bool,
    /// Whether a call was sent, and whether anything was read, since the watch last looked.
    used: bool,
    heard: bool,
}

impl Calls {
    fn is_idle(&self) -> bool {
        self.queued.is_empty() && self.sent.is_empty()
    }
}

/// Withdraws a call whose caller has stopped waiting.
struct Waiting {
    id: u64,
    link: Option<Arc<Link>>,
}

impl Drop for Waiting {
    fn drop(&mut self) {
        if let Some(link) = &self.link {
            let mut calls = link.calls.lock();
            if calls.sent.remove(&self.id).is_none() {
                calls.queued.retain(|(request, _)| request.id != self.id);
            }
        }
    }
}

/// The connection's task. However it ends, even by being dropped, it leaves no call waiting.
struct Driver {
    link: Arc<Link>,
    failure: Option<Arc<io::Error>>,
}

impl Driver {
    async fn run(mut self, ttl: Duration) {
        self.failure = self.link.serve(ttl).await.err().map(Arc::new);
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        let calls = std::mem::replace(
            &mut *self.link.calls.lock(),
            Calls { retired: true, ..Calls::default() },
        );
        let (peer, Some(cause)) = (&self.link.peer, &self.failure) else { return };
        calls
            .queued
            .into_iter()
            .for_each(|(_, done)| _ = done.send(Err(peer.unreachable(cause.clone()))));
        calls.sent.into_values().for_each(|done| _ = done.send(Err(peer.lost(cause.clone()))));
    }
}

impl Link {
    async fn serve(&self, ttl: Duration) -> io::Result<()> {
        let mut socket = self.peer.dial().await?;
        let (reader, writer) = socket.split();
        tokio::select! {
            biased; // Reading first learns of a closed connection before more is written to it.
            ended = self.read(reader) => ended,
            ended = self.write(writer) => ended,
            ended = self.watch(ttl) => ended,
        }
    }

    async fn read(&self, mut socket: ReadHalf<'_>) -> io::Result<()> {
        let mut frames = Frames::new(self.peer.resources.config.max_response_bytes);
        loop {
            frames.fill(&mut socket).await?;
            let mut calls = self.calls.lock();
            let waiting = calls.sent.len();
            while let Some(frame) = frames.next()? {
                if let Some(event) = Event::of(&frame) {
                    if calls.events.len() > BATCH_BYTES {
                        return Err(io::Error::other(
                            "the provider sends heartbeats, but reads nothing",
                        ));
                    }
                    calls.retired |= self.peer.handle(event, &mut calls.events);
                    self.writable.notify_one();
                } else if !frame.header.has(REQUEST)
                    && let Some(done) = calls.sent.remove(&frame.header.id)
                {
                    _ = done.send(Ok(Some(frame)));
                }
            }
            (calls.heard, calls.crowded) = (true, waiting > 1);
            if calls.retired && calls.is_idle() {
                return Ok(());
            }
        }
    }

    async fn write(&self, mut socket: WriteHalf<'_>) -> io::Result<()> {
        let (mut batch, mut one_way) = (Vec::new(), Vec::new());
        loop {
            self.gather(&mut batch, &mut one_way);
            if batch.is_empty() && one_way.is_empty() {
                self.writable.notified().await;
                if self.calls.lock().crowded {
                    tokio::task::yield_now().await; // The others then share this write.
                }
                continue;
            }
            socket.write_all(&batch).await?;
            batch.clear();
            batch.shrink_to(2 * BATCH_BYTES);
            let mut calls = self.calls.lock();
            one_way
                .drain(..)
                .filter_map(|id| calls.sent.remove(&id))
                .for_each(|done| _ = done.send(Ok(None)));
        }
    }

    /// Moves queued calls into `batch`. From here on they count as sent.
    fn gather(&self, batch: &mut Vec<u8>, one_way: &mut Vec<u64>) {
        let mut calls = self.calls.lock();
        batch.append(&mut calls.events);
        while batch.len() < BATCH_BYTES
            && let Some((request, done)) = calls.queued.pop_front()
        {
            if batch.is_empty() && request.frame.len() > BATCH_BYTES {
                *batch = request.frame;
            } else {
                batch.extend_from_slice(&request.frame);
            }
            one_way.extend((!request.wants_reply).then_some(request.id));
            calls.sent.insert(request.id, done);
            calls.used = true;
        }
    }

    /// Probes a silent provider, gives up on a dead one, and ends a connection that nobody needs.
    async fn watch(&self, ttl: Duration) -> io::Result<()> {
        let heartbeat = self.peer.resources.config.heartbeat;
        let tick = heartbeat.min(ttl / 4).min(Duration::from_secs(1));
        let (mut idle, mut silent) = (Duration::ZERO, Duration::ZERO);
        loop {
            sleep(tick).await;
            let mut calls = self.calls.lock();
            idle = if std::mem::take(&mut calls.used) || !calls.is_idle() {
                Duration::ZERO
            } else {
                idle + tick
            };
            silent = if std::mem::take(&mut calls.heard) { Duration::ZERO } else { silent + tick };
            if idle >= ttl {
                self.peer.count(Metric::IdleConnectionsExpired);
                calls.retired = true;
            }
            if calls.retired && calls.is_idle() {
                return Ok(());
            }
            if silent >= 3 * heartbeat {
                return Err(io::Error::new(
                    ErrorKind::TimedOut,
                    "the provider answers no heartbeat",
                ));
            }
            if silent >= heartbeat && calls.events.is_empty() {
                body::write_heartbeat(self.peer.resources.next_id(), &mut calls.events);
                self.writable.notify_one();
            }
        }
    }
}
