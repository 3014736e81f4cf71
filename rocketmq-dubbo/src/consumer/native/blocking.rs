//! The `blocking` plane: a call has a connection to itself, and a thread that waits on it.
//!
//! Nobody reads an idle connection, so one that has rested is checked before it is used again.

use std::io::{self, ErrorKind, Write};
use std::net::{Shutdown, TcpStream, ToSocketAddrs};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::framed::{FramePool, Outcome, Outgoing};
use super::peer::{CONNECT_TIMEOUT, Peer, dial_order, no_address};
use super::pools::Pool;
use crate::CallError;
use crate::consumer::Metric;
use crate::wire::body::{self, Event};
use crate::wire::frame::{Frame, Frames, REQUEST};
use crate::workers::Rejected;

const VALIDATE_AFTER: Duration = Duration::from_millis(100);

pub struct BlockingPool {
    peer: Arc<Peer>,
    state: Mutex<State>,
    returned: Condvar,
}

#[derive(Default)]
struct State {
    /// The most recently used comes last.
    idle: Vec<Connection>,
    leases: usize,
    /// Every socket, so that closing can interrupt the threads that wait on them.
    sockets: Vec<Weak<TcpStream>>,
    closed: bool,
}

impl Pool for BlockingPool {
    const GAUGE: Metric = Metric::BlockingEndpointPools;

    fn new(peer: Arc<Peer>) -> Self {
        Self { peer, state: Mutex::default(), returned: Condvar::new() }
    }

    fn peer(&self) -> &Peer {
        &self.peer
    }

    fn sweep(&self) -> bool {
        let mut state = self.state.lock();
        state
            .idle
            .retain_mut(|connection| !self.expires(connection) && self.keeps_alive(connection));
        !state.idle.is_empty()
    }

    fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        state.idle.clear();
        state
            .sockets
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|socket| _ = socket.shutdown(Shutdown::Both));
        self.returned.notify_all();
    }
}

impl FramePool for BlockingPool {
    async fn send(self: Arc<Self>, request: Outgoing) -> Outcome {
        if request.may_block {
            return self.exchange(&request);
        }
        let pool = self.clone();
        match self.peer.resources.workers.run(move || pool.exchange(&request)).await {
            Ok(outcome) => outcome,
            Err(Rejected::Full) => Err(CallError::Overloaded("native-async-queue-capacity")),
            Err(Rejected::Closed) => Err(CallError::Closed),
            Err(Rejected::NoThread(cause)) => Err(self.peer.unreachable(cause)),
        }
    }
}

impl BlockingPool {
    fn exchange(&self, request: &Outgoing) -> Outcome {
        self.wait_for_lease(request)?;
        let (outcome, connection) = match self.start(request) {
            Ok((mut connection, written)) => {
                let reply = connection.finish(&self.peer, request, written);
                let reusable = reply.is_ok().then_some(connection);
                (reply.map_err(|cause| self.failure(cause, request)), reusable)
            }
            Err(error) => (Err(error), None),
        };

        let mut state = self.state.lock();
        state.leases -= 1;
        self.returned.notify_one();
        if state.closed {
            return outcome.map_err(|_| CallError::Closed);
        }
        match connection {
            Some(connection) if !connection.retired => {
                if state.idle.len() < self.peer.resources.config.max_idle_connections_per_endpoint {
                    state.idle.push(Connection { idle_since: Instant::now(), ..connection });
                }
            }
            // What ended this connection may be waiting on the others too.
            _ => state.idle.iter_mut().for_each(|connection| connection.suspect = true),
        }
        outcome
    }

    fn wait_for_lease(&self, request: &Outgoing) -> Result<(), CallError> {
        let limit = self.peer.resources.config.connections_per_endpoint;
        let mut state = self.state.lock();
        self.returned.wait_while_until(
            &mut state,
            |state| state.leases == limit && !state.closed,
            request.deadline,
        );
        if state.closed {
            return Err(CallError::Closed);
        }
        if state.leases == limit || Instant::now() >= request.deadline {
            self.returned.notify_one(); // In case this thread was woken for a lease it will not use.
            return Err(self.failure(ErrorKind::TimedOut.into(), request));
        }
        state.leases += 1;
        Ok(())
    }

    /// Finds a connection that takes the first bytes of the request, and says how many it took.
    fn start(&self, request: &Outgoing) -> Result<(Connection, usize), CallError> {
        let next_idle = || self.state.lock().idle.pop();
        while let Some(mut connection) = next_idle() {
            if self.expires(&connection) {
                continue;
            }
            if self.validates(&mut connection)
                && let Ok(written) = connection.write(&request.frame, request.deadline)
            {
                return Ok((connection, written));
            }
            self.peer.count(Metric::StaleConnectionRetries);
        }
        let started = Instant::now();
        let connection = self.dial(request.deadline);
        self.peer.dialled(started, &connection);
        let begun = connection.and_then(|connection| {
            connection.write(&request.frame, request.deadline).map(|written| (connection, written))
        });
        begun.map_err(|cause| self.peer.unreachable(cause))
    }

    fn expires(&self, connection: &Connection) -> bool {
        let expired =
            connection.idle_since.elapsed() >= self.peer.resources.config.idle_connection_ttl;
        if expired {
            self.peer.count(Metric::IdleConnectionsExpired);
        }
        expired
    }

    fn validates(&self, connection: &mut Connection) -> bool {
        if !connection.suspect && connection.idle_since.elapsed() < VALIDATE_AFTER {
            return true;
        }
        self.peer.count(Metric::IdleConnectionValidations);
        let valid = connection.catch_up(&self.peer).is_ok() && !connection.retired;
        if !valid {
            self.peer.count(Metric::StaleIdleConnectionsDiscarded);
        }
        valid
    }

    /// Sends an idle connection a heartbeat when one is due, and says whether it is still alive.
    fn keeps_alive(&self, connection: &mut Connection) -> bool {
        let heartbeat = self.peer.resources.config.heartbeat;
        if connection.idle_since.max(connection.probed).elapsed() < heartbeat {
            return true;
        }
        let mut probe = Vec::new();
        body::write_heartbeat(self.peer.resources.next_id(), &mut probe);
        let alive = self.validates(connection) && connection.unanswered_probes < 2;
        (connection.probed, connection.unanswered_probes) =
            (Instant::now(), connection.unanswered_probes + 1);
        alive
            && connection
                .write(&probe, Instant::now() + VALIDATE_AFTER)
                .is_ok_and(|written| written == probe.len())
    }

    fn dial(&self, deadline: Instant) -> io::Result<Connection> {
        let mut socket = Err(no_address());
        for (address, share) in dial_order(
            self.peer.address.to_socket_addrs()?,
            time_left(deadline)?.min(CONNECT_TIMEOUT),
        ) {
            socket = socket
                .or_else(|_| TcpStream::connect_timeout(&address, share.min(time_left(deadline)?)));
        }
        let socket = Arc::new(socket?);
        socket.set_nodelay(true)?;

        let mut state = self.state.lock();
        if state.closed {
            return Err(ErrorKind::NotConnected.into());
        }
        state.sockets.retain(|socket| socket.strong_count() > 0);
        state.sockets.push(Arc::downgrade(&socket));
        let frames = Frames::new(self.peer.resources.config.max_response_bytes);
        let now = Instant::now();
        Ok(Connection {
            socket,
            frames,
            idle_since: now,
            probed: now,
            unanswered_probes: 0,
            suspect: false,
            retired: false,
        })
    }

    fn failure(&self, cause: io::Error, request: &Outgoing) -> CallError {
        match cause.kind() {
            ErrorKind::TimedOut | ErrorKind::WouldBlock => {
                CallError::Timeout { address: self.peer.address.clone(), after: request.timeout }
            }
            _ => self.peer.lost(cause),
        }
    }
}

struct Connection {
    socket: Arc<TcpStream>,
    frames: Frames,
    idle_since: Instant,
    probed: Instant,
    unanswered_probes: u8,
    /// Whether to check it before its next use, however short its rest.
    suspect: bool,
    retired: bool,
}

impl Connection {
    /// Writes what is left of the request, and reads its reply.
    fn finish(
        &mut self,
        peer: &Peer,
        request: &Outgoing,
        mut written: usize,
    ) -> io::Result<Option<Frame>> {
        while written < request.frame.len() {
            written += self.write(&request.frame[written..], request.deadline)?;
        }
        // With no reply to read, nothing would notice that the provider has gone.
        self.suspect = !request.wants_reply;
        if !request.wants_reply {
            return Ok(None);
        }
        loop {
            while let Some(frame) = self.next_reply(peer)? {
                if frame.header.id == request.id {
                    self.retired |= frame.body.is_err(); // Cheaper than reading what nobody wants.
                    while self.next_reply(peer).is_ok_and(|stray| stray.is_some()) {}
                    return Ok(Some(frame));
                }
            }
            self.socket.set_read_timeout(Some(time_left(request.deadline)?))?;
            self.frames.fill_blocking(&*self.socket).or_else(unless(ErrorKind::Interrupted, ()))?;
        }
    }

    fn write(&self, bytes: &[u8], deadline: Instant) -> io::Result<usize> {
        self.socket.set_write_timeout(Some(time_left(deadline)?))?;
        (&*self.socket).write(bytes).or_else(unless(ErrorKind::Interrupted, 0))
    }

    /// Handles what arrived while the connection was idle. It fails if the provider has closed it.
    fn catch_up(&mut self, peer: &Peer) -> io::Result<()> {
        self.socket.set_nonblocking(true)?;
        let started = Instant::now();
        while self
            .frames
            .fill_blocking(&*self.socket)
            .map(|()| true)
            .or_else(unless(ErrorKind::WouldBlock, false))?
        {
            while self.next_reply(peer)?.is_some() {}
            time_left(started + VALIDATE_AFTER)?;
        }
        self.socket.set_nonblocking(false)
    }

    /// The next reply that has arrived whole, after any events before it.
    fn next_reply(&mut self, peer: &Peer) -> io::Result<Option<Frame>> {
        while let Some(frame) = self.frames.next()? {
            self.unanswered_probes = 0;
            if let Some(event) = Event::of(&frame) {
                let mut answer = Vec::new();
                self.retired |= peer.handle(event, &mut answer);
                (&*self.socket).write_all(&answer)?;
            } else if !frame.header.has(REQUEST) {
                return Ok(Some(frame));
            }
        }
        Ok(None)
    }
}

fn time_left(deadline: Instant) -> io::Result<Duration> {
    deadline
        .checked_duration_since(Instant::now())
        .filter(|left| !left.is_zero())
        .ok_or(ErrorKind::TimedOut.into())
}

/// Turns one kind of error into `value`.
fn unless<T>(kind: ErrorKind, value: T) -> impl FnOnce(io::Error) -> io::Result<T> {
    move |error| if error.kind() == kind { Ok(value) } else { Err(error) }
}
