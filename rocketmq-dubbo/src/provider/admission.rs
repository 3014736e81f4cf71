//! How many connections a provider takes, and how much memory they may hold between them.
//!
//! Each reports what it holds, and when the sum is too large those that have been stuck the longest
//! are closed. Refusing the next call instead would let a few stalled peers keep everybody else out.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

const MAX_CONNECTIONS: usize = 50_000;

/// Memory is reported in steps of this size, so that most calls report nothing.
const STEP_BYTES: usize = 16 << 10;

pub(super) struct Admission {
    max_bytes: usize,
    seats: Mutex<Seats>,
    /// Counts reports. It tells who has been stuck the longest without a look at the clock.
    reports: AtomicU64,
}

#[derive(Default)]
struct Seats {
    /// By number, each with the bytes that it holds.
    taken: HashMap<u64, (Arc<Seat>, usize)>,
    given: u64,
    bytes: usize,
    /// So that a run of refusals is logged once.
    is_refusing: bool,
}

struct Seat {
    caller: SocketAddr,
    /// The count of reports when it last finished a call, or began to hold memory.
    stuck_since: AtomicU64,
    evicted: CancellationToken,
}

/// One connection's place. Dropping it gives that up.
pub(super) struct Ticket {
    admission: Arc<Admission>,
    seat: Arc<Seat>,
    number: u64,
    reported: usize,
}

impl Admission {
    pub fn new(max_bytes: usize) -> Arc<Self> {
        Arc::new(Self { max_bytes, seats: Mutex::default(), reports: AtomicU64::new(0) })
    }

    pub fn admit(self: &Arc<Self>, caller: SocketAddr) -> Option<Ticket> {
        let mut seats = self.seats.lock();
        let is_full = seats.taken.len() >= MAX_CONNECTIONS;
        if !std::mem::replace(&mut seats.is_refusing, is_full) && is_full {
            tracing::warn!(%caller, "refusing connections: the limit is {MAX_CONNECTIONS} connections");
        }
        (!is_full).then(|| {
            let (stuck_since, evicted) = Default::default();
            let (seat, number) = (Arc::new(Seat { caller, stuck_since, evicted }), seats.given);
            seats.given += 1;
            seats.taken.insert(number, (seat.clone(), 0));
            Ticket { admission: self.clone(), seat, number, reported: 0 }
        })
    }
}

impl Ticket {
    /// Cancelled when the connection must be dropped, for the memory that it holds.
    pub fn evicted(&self) -> CancellationToken {
        self.seat.evicted.clone()
    }

    /// Notes that the connection has finished a call, and so is not stuck.
    pub fn note_progress(&self) {
        self.seat.stuck_since.store(self.admission.reports.load(Relaxed), Relaxed);
    }

    /// Says how many bytes the connection holds now. That may evict it, or others.
    pub fn hold(&mut self, bytes: usize) {
        let bytes = bytes - bytes % STEP_BYTES;
        if bytes != self.reported {
            self.report(bytes);
        }
    }

    fn report(&mut self, bytes: usize) {
        let Admission { max_bytes, seats, reports } = &*self.admission;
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
                caller = %seat.caller,
                held,
                "closing a connection: the limit is {max_bytes} buffered bytes \
                 (dubbo.protocol.max-buffered-bytes)"
            );
            seat.evicted.cancel();
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.admission.seats.lock().vacate(self.number);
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

    fn admit(admission: &Arc<Admission>) -> Option<Ticket> {
        admission.admit(([10, 0, 0, 1], 1).into())
    }

    #[test]
    fn one_connection_more_than_the_limit_is_refused_until_another_ends() {
        let admission = Admission::new(0);
        let mut tickets: Vec<_> = std::iter::from_fn(|| admit(&admission)).collect();
        assert_eq!(tickets.len(), 50_000);
        tickets.pop();
        assert!(admit(&admission).is_some());
    }

    #[test]
    fn past_the_limit_a_stuck_connection_goes_and_not_a_light_a_busy_or_a_new_one() {
        let admission = Admission::new(100 * STEP_BYTES);
        let mut tickets = [1, 30, 30, 30].map(|steps| {
            let mut ticket = admit(&admission).unwrap();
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
