//! Picks the provider for an attempt: by tag, then by health, then by balance.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use smallvec::SmallVec;

use super::DubboTransport;
use super::error::some_of;
use super::providers::{Candidate, Roster};
use crate::config::LoadBalance;
use crate::hessian::Encode;
use crate::{Attachments, Value};

/// 2^64 divided by the golden ratio. Its multiples cover any range evenly from the start.
const GOLDEN_STEP: u64 = 0x9E37_79B9_7F4A_7C15;

/// Never empty.
pub(super) type Candidates<'a> = SmallVec<[&'a Candidate; 8]>;

pub(super) struct Router {
    load_balance: Option<LoadBalance>,
    tag: Option<String>,
    force_tag: bool,
    turn: AtomicU64,
}

impl Router {
    pub fn new(load_balance: Option<LoadBalance>, tag: Option<String>, force_tag: bool) -> Self {
        Self { load_balance, tag, force_tag, turn: AtomicU64::new(0) }
    }

    /// The providers with the call's tag or else, unless that is forced, those with none.
    pub fn eligible<'a>(
        &self,
        roster: &'a Roster,
        attachments: &Attachments,
    ) -> Result<Candidates<'a>, String> {
        if roster.candidates.is_empty() {
            return Err(roster.why_empty());
        }
        let tagged = |tag: Option<&str>| -> Candidates<'a> {
            let all = roster.candidates.iter();
            all.filter(|candidate| candidate.published.tag.as_deref() == tag).collect()
        };
        let tag =
            attachments.text("dubbo.tag").or(self.tag.as_deref()).filter(|tag| !tag.is_empty());
        let mut eligible = tagged(tag);
        if eligible.is_empty() && !self.is_forced(attachments) {
            eligible = tagged(None);
        }
        if !eligible.is_empty() {
            return Ok(eligible);
        }
        let has = |tag: Option<&str>| tag.map_or("no tag".into(), |tag| format!("the tag {tag:?}"));
        let others = roster.candidates.iter().map(|Candidate { endpoint, published, .. }| {
            format!("{} has {}", endpoint.address, has(published.tag.as_deref()))
        });
        Err(format!("the call has {}, but {}", has(tag), some_of(others)))
    }

    fn is_forced(&self, attachments: &Attachments) -> bool {
        attachments.get("dubbo.force.tag").map_or(self.force_tag, |forced| {
            *forced == Value::Bool(true) || forced.as_str() == Some("true")
        })
    }

    /// Balances over the candidates that are left by [`prefer`].
    pub fn balance<'a>(
        &self,
        roster: &'a Roster,
        mut candidates: Candidates<'a>,
        method: &str,
        arguments: &[Box<dyn Encode>],
    ) -> &'a Candidate {
        let first = candidates[0];
        if candidates.len() == 1 {
            return first;
        }
        let published = first.published.advice(method).load_balance;
        let load_balance = self.load_balance.or(published).unwrap_or(LoadBalance::Random);
        if load_balance == LoadBalance::ConsistentHash {
            let is_left =
                |owner: &&Candidate| candidates.iter().any(|it| std::ptr::eq(*it, *owner));
            let ring = roster.ring(method);
            let mut owners = ring.walk(arguments).map(|position| &roster.candidates[position]);
            return owners.find(is_left).unwrap_or(first);
        }

        let now = SystemTime::now();
        let weight = |candidate: &Candidate| candidate.published.weight(method, now);
        keep_least(&mut candidates, |candidate| weight(candidate) == 0);
        if load_balance == LoadBalance::LeastActive {
            keep_least(&mut candidates, Candidate::active);
        }
        let weights: SmallVec<[u64; 8]> = candidates.iter().map(|it| weight(it).max(1)).collect();
        let mut fraction = fastrand::u64(..);
        if load_balance == LoadBalance::RoundRobin {
            let turn = self.turn.fetch_add(1, Relaxed);
            if weights.iter().all(|&weight| weight == weights[0]) {
                return candidates[turn as usize % candidates.len()];
            }
            fraction = turn.wrapping_mul(GOLDEN_STEP);
        }
        candidates[share_at(&weights, fraction)]
    }
}

/// Keeps those that have not been tried, and of them those in good health. If there are none, the
/// one whose trouble is the first to be forgotten is better than failing the call.
pub(super) fn prefer(
    candidates: &mut Candidates<'_>,
    tried: &[Arc<str>],
    transport: &dyn DubboTransport,
) {
    keep_least(candidates, |Candidate { endpoint, .. }| {
        (tried.contains(&endpoint.address), transport.avoided_until(endpoint))
    });
}

/// Asks for each rank once, since it may change meanwhile.
fn keep_least<R: Ord + Copy>(candidates: &mut Candidates<'_>, rank: impl Fn(&Candidate) -> R) {
    if candidates.len() > 1 {
        let ranks: SmallVec<[R; 8]> = candidates.iter().map(|candidate| rank(candidate)).collect();
        let (least, mut ranks) = (ranks.iter().min(), ranks.iter());
        candidates.retain(|_| ranks.next() == least);
    }
}

/// With the weights laid end to end, which one is `fraction` / 2^64 of the way along.
fn share_at(weights: &[u64], fraction: u64) -> usize {
    let point = (u128::from(weights.iter().sum::<u64>()) * u128::from(fraction)) >> 64;
    let mut end = 0;
    let is_passed = |&&weight: &&u64| {
        end += u128::from(weight);
        end <= point
    };
    weights.iter().take_while(is_passed).count()
}
