//! Picks the provider for an attempt.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use smallvec::SmallVec;

use super::{DubboTransport, Endpoint};
use crate::config::LoadBalance;

pub(super) struct Router {
    load_balance: LoadBalance,
    turn: AtomicUsize,
}

impl Router {
    pub fn new(load_balance: LoadBalance) -> Self {
        Self { load_balance, turn: AtomicUsize::new(0) }
    }

    /// Balances over the candidates in good health. If there are none, the one whose trouble is
    /// the first to be forgotten is better than failing the call.
    pub fn pick<'a>(
        &self,
        candidates: impl Iterator<Item = &'a Endpoint>,
        transport: &dyn DubboTransport,
    ) -> Option<&'a Endpoint> {
        let mut candidates: SmallVec<[_; 8]> =
            candidates.map(|endpoint| (endpoint, None)).collect();
        if candidates.len() < 2 {
            return candidates.pop().map(|(endpoint, _)| endpoint);
        }
        for (endpoint, avoided_until) in &mut candidates {
            *avoided_until = transport.avoided_until(endpoint);
        }
        let best = candidates.iter().map(|(_, avoided_until)| *avoided_until).min()?;
        candidates.retain(|(_, avoided_until)| *avoided_until == best);
        let index = match self.load_balance {
            LoadBalance::Random => fastrand::usize(..candidates.len()),
            LoadBalance::RoundRobin => self.turn.fetch_add(1, Relaxed) % candidates.len(),
        };
        Some(candidates[index].0)
    }
}
