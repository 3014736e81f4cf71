//! Wall-clock time, behind a seam that tests can move.

use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime};
use std::{fmt, future};

use serde::{Deserialize, Serialize};
use tokio::sync::watch;

/// Milliseconds since the Unix epoch. Arithmetic saturates, because clients choose many of these.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Timestamp(pub u64);

impl Timestamp {
    /// Later than every real time.
    pub const NEVER: Self = Self(u64::MAX);

    /// How long after `earlier` this is; zero if it is not.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self(millis(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()))
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(millis(duration)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(millis(duration)))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Tells the time. Clones share it, so a test keeps one and moves it under a running broker.
#[derive(Clone, Debug)]
pub struct Clock {
    ticking: bool,
    /// Added to the system's time if ticking, and otherwise the time itself.
    shift: watch::Sender<Duration>,
}

/// The system's clock can be set while we sleep, and a monotonic timer would not notice.
const LONGEST_NAP: Duration = Duration::from_secs(10);

impl Clock {
    /// The system's time, plus whatever it has been [advanced](Self::advance) by.
    pub fn system() -> Self {
        Self { ticking: true, shift: watch::Sender::new(Duration::ZERO) }
    }

    /// A clock that stands at `start` until it is [advanced](Self::advance).
    pub fn manual(start: Timestamp) -> Self {
        Self { ticking: false, shift: watch::Sender::new(Duration::from_millis(start.0)) }
    }

    /// The time now.
    pub fn now(&self) -> Timestamp {
        let base = match self.ticking {
            true => SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
            false => Duration::ZERO,
        };
        Timestamp(millis(base.saturating_add(*self.shift.borrow())))
    }

    /// Jumps forward, and wakes the sleepers whose time has come.
    pub fn advance(&self, by: Duration) {
        self.shift.send_modify(|shift| *shift = shift.saturating_add(by));
    }

    /// Returns once [`now`](Self::now) has reached `deadline`.
    pub async fn sleep_until(&self, deadline: Timestamp) {
        let mut jumps = self.shift.subscribe();
        while self.now() < deadline {
            let nap = async {
                if self.ticking && deadline != Timestamp::NEVER {
                    tokio::time::sleep(deadline.since(self.now()).min(LONGEST_NAP)).await;
                } else {
                    future::pending().await
                }
            };
            tokio::select! {
                () = nap => {}
                _ = jumps.changed() => {}
            }
        }
    }
}

impl Default for Clock {
    fn default() -> Self {
        Self::system()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_jump_wakes_a_sleeper_on_either_kind_of_clock() {
        let month = Duration::from_secs(30 * 86_400);
        for clock in [Clock::system(), Clock::manual(Timestamp(5))] {
            let deadline = clock.now() + month;
            tokio::join!(clock.sleep_until(deadline), async { clock.advance(month) });
            assert!(clock.now() >= deadline);
        }
    }
}
