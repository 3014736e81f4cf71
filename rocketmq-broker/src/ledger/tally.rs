//! What has happened in a topic, counted for operators under the lock that is held anyway.

use std::time::Duration;

use rocketmq_common::MessageType;
use rocketmq_runtime::observe::Histogram;
use serde::{Deserialize, Serialize};

/// In bytes. These and the following are Apache's.
pub(crate) const SIZE_BOUNDS: &[f64] =
    &[1024.0, 4096.0, 524_288.0, 1_048_576.0, 2_097_152.0, 4_194_304.0];
/// In seconds.
pub(crate) const VERDICT_BOUNDS: &[f64] = &[5.0, 60.0, 600.0, 3600.0, 43_200.0, 86_400.0];
pub(crate) const DELAY_BOUNDS: &[f64] = &[60.0, 600.0, 3600.0, 43_200.0, 86_400.0, 259_200.0];

/// Volatile.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tally {
    /// The sizes of the records that producers have sent, for each type that there has been.
    pub received: Vec<(MessageType, Histogram)>,
    /// How long transactions were open.
    pub verdict_waits: Histogram,
    pub timers: TimerCounts,
    /// For how long timers were set.
    pub delays: Histogram,
}

impl Tally {
    pub fn receive(&mut self, kind: MessageType, bytes: usize) {
        let index =
            self.received.iter().position(|(known, _)| *known == kind).unwrap_or_else(|| {
                self.received.reserve_exact(1);
                self.received.push((kind, Histogram::default()));
                self.received.len() - 1
            });
        self.received[index].1.record(SIZE_BOUNDS, bytes as f64, 1);
    }

    pub fn set_timer(&mut self, delay: Duration) {
        self.timers.set += 1;
        self.delays.record(DELAY_BOUNDS, delay.as_secs() as f64, 1);
    }

    pub fn decide(&mut self, waited: Duration) {
        self.verdict_waits.record(VERDICT_BOUNDS, waited.as_secs_f64(), 1);
    }
}

/// Timer messages and retries since the broker started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TimerCounts {
    /// Those that were held back.
    pub set: u64,
    /// Those that were published.
    pub fired: u64,
}

/// The transactions that have ended in the whole life of a topic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Verdicts {
    pub committed: u64,
    /// With those that were discarded for want of a verdict.
    pub rolled_back: u64,
}
