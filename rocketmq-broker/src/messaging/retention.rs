//! Letting old messages go, after carrying forward those that somebody still waits for: pending
//! timers, half messages, and popped messages that have not been acknowledged.

use rocketmq_store::{Location, QueueId};

use crate::Broker;
use crate::error::Result;
use crate::ledger::track::Lease;
use crate::ledger::transactions::Half;
use crate::ledger::{Change, GroupId, Locked};

/// What keeps a record alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Holder {
    Half(u64),
    Lease(GroupId, QueueId, u64),
}

impl Broker {
    pub(crate) async fn apply_retention(&self) -> Result<()> {
        let _turn = self.0.retention_turn.lock().await;
        let (store, now, retention) = (&self.0.store, self.now(), self.settings().retention);
        while let Some(cut) = store.expire(now, retention).await? {
            self.carry_timers_forward(cut).await?;
            for (holder, at) in self.held_before(cut) {
                self.room().await;
                let record = unless_damaged(self.reader().record(at).await)?;
                holder.carry_forward(&mut self.write()?, at, record.as_deref());
            }
            store.remove_expired(cut).await?;
        }
        Ok(())
    }

    fn held_before(&self, cut: u64) -> Vec<(Holder, Location)> {
        let ledger = &self.lock().state;
        let halves = ledger.transactions.iter().map(|(id, half)| (Holder::Half(id), half.at));
        let leases = ledger.tracks().flat_map(|(group, queue, track)| {
            track
                .leases()
                .map(move |(offset, lease)| (Holder::Lease(group, queue, offset), lease.at))
        });
        let mut held: Vec<_> = halves.chain(leases).filter(|(_, at)| at.position < cut).collect();
        held.sort_unstable_by_key(|&(holder, at)| (at, holder));
        held
    }
}

impl Holder {
    /// Moves the hold from `old` to a copy of `record`, if it still stands. Without one, ends it.
    fn carry_forward(self, locked: &mut Locked, old: Location, record: Option<&[u8]>) {
        let Locked { state, log } = locked;
        let mut copy = || record.map(|record| log.append(&[], |_, out| out.extend(record)));
        let change = match self {
            Self::Half(id) => {
                let Some(half) = state.transactions.get(id).cloned() else { return };
                copy().map_or(Change::HalfDecided(id), |at| Change::Half {
                    id,
                    half: Half { at, ..half },
                })
            }
            Self::Lease(group, queue, offset) => {
                let Some(track) = state.track(group, queue) else { return };
                let Some(lease) = track.get(offset).filter(|lease| lease.at == old) else { return };
                copy().map_or(Change::Settled { group, queue, offset }, |at| {
                    let leases = vec![(offset, Lease { at, ..lease })];
                    Change::Leased { group, queue, next: track.next, leases }
                })
            }
        };
        locked.change(change);
    }
}

/// For background work, which has no client to report to and must get past a damaged record.
pub(super) fn unless_damaged<T>(read: Result<T, rocketmq_store::Error>) -> Result<Option<T>> {
    match read {
        Err(error @ rocketmq_store::Error::Damaged { .. }) => {
            tracing::error!(%error, "a pending message cannot be read, and is given up");
            Ok(None)
        }
        read => Ok(Some(read?)),
    }
}

/// For a request that reads a pending message, which retention may just have carried forward. The
/// caller then looks up its new place.
pub(super) async fn unless_moved<T>(
    read: Result<T, rocketmq_store::Error>,
) -> Result<Option<T>, rocketmq_store::Error> {
    if let Err(rocketmq_store::Error::Expired(_)) = read {
        tokio::task::yield_now().await;
        return Ok(None);
    }
    read.map(Some)
}
