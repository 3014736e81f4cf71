//! How many connections a server takes, and how much memory they may hold between them.
//!
//! A limit on each connection bounds nothing while there can be thousands. So each reports what it
//! holds, and when the sum is too large those that have been stuck the longest are closed. Refusing
//! the next request instead would let a few stalled peers keep everybody else out.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

const MAX_CONNECTIONS: usize = 50_000;

/// Memory is reported in steps of this size, so that most requests report nothing.
const STEP_BYTES: usize = 16 << 10;

/// The pause after a failed accept. Trying again at once would spin.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// The limits that the connections of one server share. Clones share them too.
#[derive(Clone)]
pub struct Admission(Arc<Shared>);

struct Shared {
    max_bytes: usize,
    seats: Mutex<Seats>,
    /// Counts reports. It tells who has been stuck the longest without a look at the clock.
    reports: AtomicU64,
    is_crowded: AtomicBool,
    /// So that a run of refusals is logged once.
    is_refusing: AtomicBool,
}

#[derive(Default)]
struct Seats {
    /// By number, each with the bytes that it holds.
    taken: HashMap<u64, (Arc<Seat>, usize)>,
    given: u64,
    bytes: usize,
}

struct Seat {
    peer: SocketAddr,
    /// The count of reports when it last finished a request, or began to hold memory.
    stuck_since: AtomicU64,
    evicted: CancellationToken,
}

/// One connection's place in an [`Admission`]. Dropping it gives that up.
pub struct Ticket {
    shared: Arc<Shared>,
    seat: Arc<Seat>,
    number: u64,
    reported: usize,
}

impl Admission {
    /// For connections that may hold `max_bytes` between them.
    pub fn new(max_bytes: usize) -> Self {
        Self(Arc::new(Shared {
            max_bytes,
            seats: Mutex::default(),
            reports: AtomicU64::new(0),
            is_crowded: AtomicBool::new(false),
            is_refusing: AtomicBool::new(false),
        }))
    }

    /// The next connection for which there is room. Others are closed at once.
    pub async fn accept(&self, listener: &TcpListener) -> (TcpStream, Ticket) {
        loop {
            match listener.accept().await {
                Ok((socket, peer)) => match exceeded_file_limit(&socket) {
                    None if let Some(ticket) = self.admit(peer) => return (socket, ticket),
                    None => {}
                    Some(limit) => self.refuse(peer, "open files (ulimit -n)", limit),
                },
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(ACCEPT_RETRY).await;
                }
            }
        }
    }

    pub(crate) fn admit(&self, peer: SocketAddr) -> Option<Ticket> {
        let mut seats = self.0.seats.lock();
        if seats.taken.len() >= MAX_CONNECTIONS {
            self.refuse(peer, "connections", MAX_CONNECTIONS as u64);
            return None;
        }
        self.0.is_refusing.store(false, Relaxed);
        let (stuck_since, evicted) = Default::default();
        let (seat, number) = (Arc::new(Seat { peer, stuck_since, evicted }), seats.given);
        seats.given += 1;
        seats.taken.insert(number, (seat.clone(), 0));
        Some(Ticket { shared: self.0.clone(), seat, number, reported: 0 })
    }

    fn refuse(&self, peer: SocketAddr, things: &str, limit: u64) {
        if !self.0.is_refusing.swap(true, Relaxed) {
            tracing::warn!(%peer, "refusing connections: the limit is {limit} {things}");
        }
    }
}

/// The process's limit on open files, if `socket` is among the last of them. Those are kept for the
/// store, which must be able to open its next segment however many clients there are.
#[cfg(unix)]
fn exceeded_file_limit(socket: &TcpStream) -> Option<u64> {
    use std::os::fd::AsRawFd;

    use rustix::process::{Resource, getrlimit};

    // A new descriptor has the lowest free number, so all below it are in use.
    let in_use = u64::from(socket.as_raw_fd().unsigned_abs());
    getrlimit(Resource::Nofile).current.filter(|limit| in_use >= limit - (limit / 4).min(1024))
}

#[cfg(not(unix))]
fn exceeded_file_limit(_: &TcpStream) -> Option<u64> {
    None
}

impl Ticket {
    /// Cancelled when the connection must be dropped, for the memory that it holds.
    pub fn evicted(&self) -> CancellationToken {
        self.seat.evicted.clone()
    }

    /// Notes that the connection has finished a request, and so is not stuck.
    pub fn note_progress(&self) {
        self.seat.stuck_since.store(self.shared.reports.load(Relaxed), Relaxed);
    }

    /// Whether so much is held that connections should keep no spare buffers.
    pub(crate) fn is_crowded(&self) -> bool {
        self.shared.is_crowded.load(Relaxed)
    }

    /// Says how many bytes the connection holds now. That may evict it, or others.
    pub fn hold(&mut self, bytes: usize) {
        let bytes = bytes - bytes % STEP_BYTES;
        if bytes != self.reported {
            self.report(bytes);
        }
    }

    fn report(&mut self, bytes: usize) {
        let Shared { max_bytes, seats, reports, is_crowded, .. } = &*self.shared;
        let seats = &mut *seats.lock();
        reports.fetch_add(1, Relaxed);
        if std::mem::replace(&mut self.reported, bytes) == 0 {
            self.note_progress();
        }
        let Some((_, held)) = seats.taken.get_mut(&self.number) else { return };
        seats.bytes = seats.bytes - std::mem::replace(held, bytes) + bytes;
        while seats.bytes > *max_bytes
            && let Some((seat, held)) = seats.most_stuck().and_then(|number| seats.vacate(number))
        {
            tracing::warn!(
                peer = %seat.peer,
                held,
                "closing a connection: the limit is {max_bytes} buffered bytes (maxBufferedBytes)"
            );
            seat.evicted.cancel();
        }
        is_crowded.store(seats.bytes > max_bytes / 2, Relaxed);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut seats = self.shared.seats.lock();
        seats.vacate(self.number);
        self.shared.is_crowded.store(seats.bytes > self.shared.max_bytes / 2, Relaxed);
    }
}

impl Seats {
    /// Of those that hold a quarter of the average or more. Closing a lesser one would gain little.
    fn most_stuck(&self) -> Option<u64> {
        let holders = self.taken.iter().filter(|(_, (_, held))| *held > 0);
        let average = self.bytes.checked_div(holders.clone().count())?;
        let heavy = holders.filter(|(_, (_, held))| *held >= average / 4);
        heavy.map(|(&number, (seat, _))| (seat.stuck_since.load(Relaxed), number)).min().unzip().1
    }

    fn vacate(&mut self, number: u64) -> Option<(Arc<Seat>, usize)> {
        self.taken.remove(&number).inspect(|(_, held)| self.bytes -= held)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PEER: SocketAddr = crate::Endpoints::IN_PROCESS.peer;

    #[test]
    fn one_connection_more_than_the_limit_is_refused_until_another_ends() {
        let admission = Admission::new(0);
        let mut tickets: Vec<_> = std::iter::from_fn(|| admission.admit(PEER)).collect();
        assert_eq!(tickets.len(), 50_000);
        tickets.pop();
        assert!(admission.admit(PEER).is_some());
    }

    #[test]
    fn past_the_limit_a_stuck_connection_goes_and_not_a_light_a_busy_or_a_new_one() {
        let admission = Admission::new(100 * STEP_BYTES);
        let mut tickets = [1, 30, 30, 30].map(|steps| {
            let mut ticket = admission.admit(PEER).unwrap();
            ticket.hold(steps * STEP_BYTES);
            ticket
        });
        let evicted =
            |tickets: &[Ticket; 4]| tickets.each_ref().map(|it| it.evicted().is_cancelled());
        assert_eq!(evicted(&tickets), [false; 4]);

        tickets[1].note_progress();
        tickets[3].hold(40 * STEP_BYTES);
        assert_eq!(evicted(&tickets), [false, false, true, false]);
    }
}
