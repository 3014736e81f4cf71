//! What every pool knows about a provider: its address, and whether to stay away from it.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

use super::Resources;
use crate::CallError;
use crate::consumer::Metric;
use crate::wire::body::{self, Event};

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// How long Java goes on listening after it has announced its shutdown.
const SHUTDOWN_WAIT: Duration = Duration::from_secs(10);

/// How long a connection beyond `native-max-idle-connections-per-endpoint` may be idle.
const SURPLUS_TTL: Duration = Duration::from_secs(1);

pub struct Peer {
    pub address: Arc<str>,
    pub resources: Arc<Resources>,
    health: Mutex<Health>,
}

#[derive(Default)]
struct Health {
    unreachable_until: Option<Instant>,
    read_only_until: Option<Instant>,
}

impl Peer {
    pub fn new(address: Arc<str>, resources: Arc<Resources>) -> Self {
        Self { address, resources, health: Mutex::default() }
    }

    pub fn avoided_until(&self) -> Option<Instant> {
        let health = self.health.lock();
        health.unreachable_until.max(health.read_only_until).filter(|&until| until > Instant::now())
    }

    /// How long the shared connection with this index may be idle.
    pub fn idle_ttl(&self, index: usize) -> Duration {
        let config = &self.resources.config;
        if index < config.max_idle_connections_per_endpoint {
            config.idle_connection_ttl
        } else {
            SURPLUS_TTL
        }
    }

    pub async fn dial(&self) -> io::Result<TcpStream> {
        let started = Instant::now();
        let socket = timeout(CONNECT_TIMEOUT, self.try_each_address())
            .await
            .unwrap_or_else(|elapsed| Err(elapsed.into()));
        self.dialled(started, &socket);
        let socket = socket?;
        socket.set_nodelay(true).map(|()| socket)
    }

    async fn try_each_address(&self) -> io::Result<TcpStream> {
        let mut failure = no_address();
        for (address, share) in dial_order(lookup_host(&*self.address).await?, CONNECT_TIMEOUT) {
            match timeout(share, TcpStream::connect(address)).await {
                Ok(Ok(socket)) => return Ok(socket),
                Ok(Err(cause)) => failure = cause,
                Err(elapsed) => failure = elapsed.into(),
            }
        }
        Err(failure)
    }

    /// Records how a dial that began at `started` ended.
    pub fn dialled<T>(&self, started: Instant, outcome: &io::Result<T>) {
        // A provider that is slow to fail gets no more than a tenth of the time.
        let pause = (10 * started.elapsed()).max(Duration::from_secs(1));
        self.health.lock().unreachable_until = outcome.is_err().then(|| Instant::now() + pause);
        if outcome.is_ok() {
            self.count(Metric::ConnectionsOpened);
        }
    }

    /// Acts on an event, with any answer appended to `out`. Returns whether the connection it came
    /// on should take no more calls. Behind a virtual address, the next one may reach another host.
    pub fn handle(&self, event: Event, out: &mut Vec<u8>) -> bool {
        match event {
            Event::Heartbeat(id) => body::write_heartbeat_reply(id, out),
            Event::ReadOnly => self.shuts_down(),
            Event::Writable => self.health.lock().read_only_until = None,
            Event::Other => {}
        }
        matches!(event, Event::ReadOnly)
    }

    pub fn shuts_down(&self) {
        self.health.lock().read_only_until = Some(Instant::now() + SHUTDOWN_WAIT);
    }

    pub fn count(&self, metric: Metric) {
        self.resources.metrics.count(metric);
    }

    pub fn unreachable(&self, cause: impl Into<Arc<io::Error>>) -> CallError {
        CallError::Unreachable { address: self.address.clone(), cause: cause.into() }
    }

    pub fn lost(&self, cause: impl Into<Arc<io::Error>>) -> CallError {
        CallError::ConnectionLost { address: self.address.clone(), cause: cause.into() }
    }
}

/// The order in which to try a name's addresses, each with its share of the time. It is random, so
/// that connections spread over the hosts behind one name.
pub fn dial_order(
    addresses: impl Iterator<Item = SocketAddr>,
    time: Duration,
) -> Vec<(SocketAddr, Duration)> {
    let mut addresses: Vec<_> = addresses.collect();
    fastrand::shuffle(&mut addresses);
    let share = time / addresses.len().clamp(1, 3) as u32;
    addresses.into_iter().map(|address| (address, share)).collect()
}

pub fn no_address() -> io::Error {
    io::Error::new(io::ErrorKind::NotFound, "the name has no address")
}
