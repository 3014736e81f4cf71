//! Which user each client id belongs to.
//!
//! Replies, queue locks, lite subscriptions and gRPC sessions all go by an id that the client has
//! chosen. So an id is the first user's to use it, for as long as that user goes on using it.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use foldhash::HashMap;
use rocketmq_common::Timestamp;

use super::Denial;

/// Longer than the membership, the locks and the session of a client that has fallen silent.
const TERM: Duration = Duration::from_mins(3);
const MAX_IDS: usize = 1 << 20;
const SWEEP_PERIOD: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Owners {
    /// By the hash of the id, which may be long.
    claims: HashMap<u64, Claim>,
    hasher: RandomState,
    swept_at: Timestamp,
}

struct Claim {
    user: Box<str>,
    used_at: Timestamp,
}

impl Owners {
    /// Notes that `user` uses `id`, unless that is another's who `is_active`.
    pub fn claim(
        &mut self,
        id: &str,
        user: &str,
        now: Timestamp,
        is_active: impl FnOnce(&str) -> bool,
    ) -> Result<(), Denial> {
        if id.is_empty() || is_shared(id) {
            return Ok(());
        }
        if now.since(self.swept_at) >= SWEEP_PERIOD {
            self.swept_at = now;
            self.claims.retain(|_, claim| now.since(claim.used_at) < TERM);
        }
        let (key, is_full) = (self.hasher.hash_one(id), self.claims.len() >= MAX_IDS);
        match self.claims.get_mut(&key) {
            Some(claim) if *claim.user == *user => claim.used_at = now,
            Some(claim) if is_active(&claim.user) => {
                let id = super::excerpt(id);
                return Err(Denial::Forbidden(format!("the client id {id:?} is another user's")));
            }
            None if is_full => {
                return Err(Denial::Forbidden(format!("{MAX_IDS} client ids are in use already")));
            }
            _ => _ = self.claims.insert(key, Claim { user: user.into(), used_at: now }),
        }
        Ok(())
    }
}

/// Java's broadcasting consumers on one host all have the id `<ip>@DEFAULT`. They take no locks and
/// wait for no replies.
fn is_shared(id: &str) -> bool {
    id.split('@').nth(1) == Some("DEFAULT")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_free_again_once_its_user_has_been_silent_for_the_term_or_is_gone() {
        let (mut owners, start) = (Owners::default(), Timestamp(1_000_000));
        let mut takes = |user, minutes, is_active| {
            owners.claim("a@1", user, start + Duration::from_mins(minutes), |_| is_active).is_ok()
        };
        assert!(takes("shop", 0, true) && takes("shop", 2, true));
        assert!(!takes("guest", 4, true) && takes("guest", 5, true));
        assert!(!takes("shop", 5, true) && takes("shop", 5, false));
    }

    #[test]
    fn the_id_that_broadcasting_consumers_share_is_nobodys() {
        let mut owners = Owners::default();
        for user in ["shop", "billing"] {
            assert_eq!(owners.claim("10.0.0.1@DEFAULT", user, Timestamp(0), |_| true), Ok(()));
        }
    }
}
