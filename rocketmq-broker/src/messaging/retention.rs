//! Letting old messages go, each topic's at its own age, and winning back their room.
//!
//! What somebody still waits for stays whatever its age: pending timers, half messages, and popped
//! messages that have not been acknowledged. While the disk has room these are carried forward, so
//! that they do not keep old segments.

use std::time::Duration;

use rocketmq_common::Timestamp;
use rocketmq_store::{Location, Need, QueueId, Retention};

use super::attributes;
use super::compaction::Compactor;
use crate::Broker;
use crate::error::{Error, Result};
use crate::ledger::track::Lease;
use crate::ledger::transactions::Half;
use crate::ledger::{Change, GroupId, Locked};

/// How often old segments are looked for, and how often while the disk is below its floor.
const PERIOD: Duration = Duration::from_secs(10);
pub(crate) const PERIOD_WHEN_FULL: Duration = Duration::from_secs(1);

/// What one round of retention leaves for the next.
#[derive(Debug, Default)]
pub(crate) struct Keeper {
    /// With the version of the topics that it was made from.
    retention: Option<(u64, Retention)>,
    compactor: Compactor,
    was_full: bool,
}

/// What keeps a record alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Holder {
    Half(u64),
    Lease(GroupId, QueueId, u64),
}

impl Broker {
    /// Does one round, and says when the next is due. A replica only tidies: its master decides
    /// what expires.
    pub(crate) async fn apply_retention(&self) -> Result<Timestamp> {
        let (keeper, store) = (&mut *self.0.keeper.lock().await, self.store());
        store.measure_room().await?;
        keeper.report_room(self);
        // Whatever one step fails at, the others may free room.
        let expired = self.expire(keeper).await;
        let recounted = self.discount_stray_timers().await;
        let superseded = keeper.compactor.find_superseded(self).await;
        let tidied = store.tidy(superseded.as_deref().unwrap_or_default()).await;
        keeper.report_room(self);
        for outcome in [expired, recounted, superseded.map(drop), tidied.map_err(Error::from)] {
            outcome.or_else(|error| if error.will_pass() { Ok(()) } else { Err(error) })?;
        }
        Ok(self.now() + if keeper.was_full { PERIOD_WHEN_FULL } else { PERIOD })
    }

    /// Copies sealed segments to the tier, and says when to do so next.
    pub(crate) async fn offload(&self) -> Result<Timestamp> {
        let (_turn, stay) = (self.0.tier_turn.lock().await, self.settings().retention);
        let failure = match self.store().offload(self.now(), stay).await {
            Err(closed @ rocketmq_store::Error::Closed) => return Err(closed.into()),
            offloaded => offloaded.err().map(|error| error.to_string()),
        };
        match (std::mem::replace(&mut *self.0.tier_failure.lock(), failure.clone()), failure) {
            (None, Some(error)) => {
                tracing::error!(error, "segments stay on the local disk until the tier is back")
            }
            (Some(_), None) => tracing::info!("the tier is back"),
            _ => {}
        }
        Ok(if self.store().has_tier() { self.now() + PERIOD } else { Timestamp::NEVER })
    }

    async fn expire(&self, keeper: &mut Keeper) -> Result<()> {
        self.lock().log.check_for(Need::Relief)?;
        self.restore_lost_leases().await?;
        let version = *self.0.topic_version.borrow();
        keeper.retention.take_if(|(made_from, _)| *made_from != version);
        let (_, retention) = keeper.retention.get_or_insert_with(|| (version, self.retention()));
        self.store().expire(self.now(), retention).await?;

        let cut = {
            let log = &self.write_records()?.log;
            log.has_leftovers().then(|| log.released())
        };
        let Some(cut) = cut else { return Ok(()) };
        self.carry_timers_forward(cut).await?;
        for (holder, at) in self.held_before(cut) {
            self.room().await;
            let record = match self.reader().record(at).await {
                Err(rocketmq_store::Error::Expired(_)) => None,
                record => unless_damaged(record)?,
            };
            holder.carry_forward(&mut self.write_records()?, at, record.as_deref());
        }
        Ok(())
    }

    fn retention(&self) -> Retention {
        let (log, in_tier) = {
            let settings = self.settings();
            (settings.retention, settings.tier_retention.filter(|_| self.store().has_tier()))
        };
        let ledger = &self.lock().state;
        let own = ledger
            .topics
            .values()
            .filter_map(|it| Some((it.id.queues(), attributes::retention(&it.config)?)));
        let mut exceptions: Vec<_> = own.collect();
        exceptions.sort_unstable_by_key(|(queues, _)| queues.start);
        Retention { log, queues: log.max(in_tier.unwrap_or_default()), exceptions }
    }

    /// The holds on records before `cut` that no queue would keep.
    fn held_before(&self, cut: u64) -> Vec<(Holder, Location)> {
        let Locked { state, log } = &self.lock();
        let halves = state.transactions.iter().map(|(id, half)| (Holder::Half(id), half.at));
        let leases = state.tracks().flat_map(|(group, queue, track)| {
            let expired =
                track.leases().take_while(move |(offset, _)| *offset < log.offsets(queue).start);
            expired.map(move |(offset, lease)| (Holder::Lease(group, queue, offset), lease.at))
        });
        let mut held: Vec<_> = halves.chain(leases).filter(|(_, at)| at.position < cut).collect();
        held.sort_unstable_by_key(|&(holder, at)| (at, holder));
        held
    }
}

impl Keeper {
    fn report_room(&mut self, broker: &Broker) {
        let (is_full, (space, floor)) = {
            let log = &broker.lock().log;
            (log.is_short_of_room(), log.space())
        };
        match (std::mem::replace(&mut self.was_full, is_full), is_full) {
            (false, true) => tracing::warn!(
                space.free,
                floor,
                "the disk is nearly full: sends are refused, and timers wait"
            ),
            (true, false) => {
                tracing::info!(space.free, floor, "the disk has room again");
                broker.0.timer_alarm.notify_one();
            }
            _ => {}
        }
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
