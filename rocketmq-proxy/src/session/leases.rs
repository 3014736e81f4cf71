//! The leases that the proxy keeps alive for a push consumer, which never renews its own.
//!
//! The consumer only ever knows the handle that it was given first, so that is the key.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rocketmq_common::Timestamp;

use crate::Lease;

/// A lease is renewed when this much of it is left.
const RENEW_AHEAD: Duration = Duration::from_secs(15);
/// A consumer that has had a message for this long is taken to be stuck.
const LONGEST_HOLD: Duration = Duration::from_secs(3 * 60 * 60);

/// A lease with its latest receipt. Whoever uses the receipt holds the lock, since using it may
/// replace it. Empty once the consumer has dealt with the message.
pub(crate) type Held = Arc<tokio::sync::Mutex<Option<Lease>>>;

#[derive(Debug, Default)]
pub(crate) struct HeldLeases(Mutex<HashMap<String, Entry>>);

#[derive(Debug)]
struct Entry {
    lease: Held,
    granted: Timestamp,
    /// By our clock: the receipt's own times are by the broker's.
    renewed: Timestamp,
}

impl HeldLeases {
    /// How long a lease lasts from each renewal.
    pub const TERM: Duration = Duration::from_secs(60);

    pub fn len(&self) -> usize {
        self.0.lock().len()
    }

    pub fn hold(&self, now: Timestamp, handle: String, lease: Lease) {
        let entry = Entry { lease: Arc::new(Some(lease).into()), granted: now, renewed: now };
        self.0.lock().insert(handle, entry);
    }

    pub fn get(&self, handle: &str) -> Option<Held> {
        self.0.lock().get(handle).map(|entry| entry.lease.clone())
    }

    pub fn forget(&self, handle: &str) {
        self.0.lock().remove(handle);
    }

    pub fn forget_granted_since(&self, since: Timestamp) {
        self.0.lock().retain(|_, entry| entry.granted < since);
    }

    pub fn mark_renewed(&self, now: Timestamp, handle: &str) {
        if let Some(entry) = self.0.lock().get_mut(handle) {
            entry.renewed = now;
        }
    }

    /// The leases to renew now. Those that have gone unrenewed for `ttl` are forgotten.
    pub fn due(&self, now: Timestamp, ttl: Duration) -> Vec<(String, Held)> {
        let mut entries = self.0.lock();
        entries.retain(|_, entry| now.since(entry.renewed) < ttl);
        let due = entries.iter().filter(|(_, entry)| {
            now.since(entry.renewed) + RENEW_AHEAD >= Self::TERM
                && now.since(entry.granted) < LONGEST_HOLD
        });
        due.map(|(handle, entry)| (handle.clone(), entry.lease.clone())).collect()
    }

    pub fn drain(&self) -> Vec<Held> {
        self.0.lock().drain().map(|(_, entry)| entry.lease).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TTL: Duration = Duration::from_secs(300);

    fn second(count: u64) -> Timestamp {
        Timestamp(count * 1000)
    }

    fn one_lease() -> HeldLeases {
        let leases = HeldLeases::default();
        let lease = Lease { topic: "t".into(), group: "g".into(), handle: Default::default() };
        leases.hold(second(0), "handle".into(), lease);
        leases
    }

    #[test]
    fn a_lease_falls_due_before_it_ends_and_again_after_each_renewal() {
        let leases = one_lease();
        assert!(leases.due(second(44), TTL).is_empty());
        assert_eq!(leases.due(second(45), TTL).len(), 1);

        leases.mark_renewed(second(45), "handle");
        assert!(leases.due(second(89), TTL).is_empty());
        assert_eq!(leases.due(second(90), TTL).len(), 1);
    }

    #[test]
    fn a_lease_that_cannot_be_renewed_is_forgotten_after_the_ttl() {
        let leases = one_lease();
        assert_eq!(leases.due(second(299), TTL).len(), 1);
        assert!(leases.due(second(300), TTL).is_empty());
        assert_eq!(leases.len(), 0);
    }

    #[test]
    fn renewal_ends_after_three_hours_but_the_last_receipt_stays_usable() {
        let leases = one_lease();
        leases.mark_renewed(second(3 * 3600 - 45), "handle");

        assert!(leases.due(second(3 * 3600), TTL).is_empty());
        assert!(leases.get("handle").is_some());
    }
}
