//! A limit on how fast one address may guess a password.
//!
//! An address that has signed as a user is never held back for that user, so a client with a stale
//! password does not shut out its neighbours. Both tables have a fixed size and take no lock. A
//! collision can only make an address that has not yet proved itself wait.

use std::hash::BuildHasher;
use std::net::IpAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::quality::RandomState;
use rocketmq_common::Clock;

const MAX_WRONG_A_MINUTE: u64 = 100;
const SLOTS: usize = 1 << 13;
/// An address counts its users in this many slots. With one each, made-up names would fill all.
const SLOTS_OF_AN_ADDRESS: u64 = 16;
/// Below the minute, in a slot of `wrong`.
const COUNT_BITS: u32 = 16;

pub(crate) struct Guesses {
    hasher: RandomState,
    /// Hashes of an address and a user that it has signed as.
    proven: Box<[AtomicU64]>,
    /// A minute, and the wrong signatures in it.
    wrong: Box<[AtomicU64]>,
}

impl Default for Guesses {
    fn default() -> Self {
        let slots = || (0..SLOTS).map(|_| AtomicU64::new(0)).collect();
        Self { hasher: RandomState::default(), proven: slots(), wrong: slots() }
    }
}

impl Guesses {
    /// Whether a signature `is_right`, unless `from` has had all its guesses at `user` for now.
    pub fn check(
        &self,
        from: IpAddr,
        user: &str,
        clock: &Clock,
        is_right: impl FnOnce() -> bool,
    ) -> Option<bool> {
        let pair = self.hasher.hash_one((from, user));
        let proven = &self.proven[pair as usize % SLOTS];
        if proven.load(Relaxed) == pair {
            return Some(is_right());
        }
        let source = (network(from), self.hasher.hash_one(user) % SLOTS_OF_AN_ADDRESS);
        let wrong = &self.wrong[self.hasher.hash_one(source) as usize % SLOTS];
        let minute = clock.now().0 / 60_000;
        let count =
            |slot: u64| if slot >> COUNT_BITS == minute { slot % (1 << COUNT_BITS) } else { 0 };
        if count(wrong.load(Relaxed)) >= MAX_WRONG_A_MINUTE {
            return None;
        }
        let is_right = is_right();
        if is_right {
            proven.store(pair, Relaxed);
        } else {
            wrong.update(Relaxed, Relaxed, |slot| minute << COUNT_BITS | (count(slot) + 1));
        }
        Some(is_right)
    }
}

/// One host can use every address of its IPv6 network.
fn network(address: IpAddr) -> u64 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => (address.to_bits() >> 64) as u64,
    }
}
