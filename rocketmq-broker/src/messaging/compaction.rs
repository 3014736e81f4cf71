//! Compacted topics, whose queues need keep only the newest message of each key.
//!
//! Each node reads such a queue through, and tells its store which messages are superseded. A
//! message without a body deletes its key: it goes once it is the last of that key, and older than
//! the broker's retention, so that consumers have had the time to see it.

use std::ops::Range;

use foldhash::HashMap;
use rocketmq_common::{Record, Timestamp, property};
use rocketmq_store::QueueId;
use xxhash_rust::xxh3::xxh3_128;

use super::budget::Budget;
use crate::Broker;
use crate::error::Result;

/// A queue with more keys than this is read several times, each time for a share of them.
const MOST_KEYS: usize = 1 << 19;
/// One round gives up about this many messages, the oldest first, and leaves the rest to the next.
const MOST_SUPERSEDED: usize = 1 << 21;
const STEP_MESSAGES: usize = 256;
/// A queue that has grown little is read again after this share of the retention.
const PASSES_PER_RETENTION: u32 = 8;

#[derive(Debug, Default)]
pub(super) struct Compactor {
    next_round: Timestamp,
    passes: HashMap<QueueId, Pass>,
}

/// The last reading of a queue.
#[derive(Clone, Copy, Debug, Default)]
struct Pass {
    at: Timestamp,
    end: u64,
    keys: u64,
    /// It met messages that can go some day.
    found_waste: bool,
}

#[derive(Clone, Copy, Debug)]
struct Newest {
    position: u64,
    deletes: bool,
    has_elders: bool,
}

/// The positions of messages that can go.
#[derive(Debug, Default)]
struct Superseded {
    positions: Vec<u64>,
    has_overflowed: bool,
}

impl Superseded {
    fn push(&mut self, position: u64) {
        if self.positions.len() == 2 * MOST_SUPERSEDED {
            self.positions.select_nth_unstable(MOST_SUPERSEDED);
            self.positions.truncate(MOST_SUPERSEDED);
            self.has_overflowed = true;
        }
        self.positions.push(position);
    }
}

impl Compactor {
    /// The positions, in order, of what can go from the topics that are worth reading now.
    pub async fn find_superseded(&mut self, broker: &Broker) -> Result<Vec<u64>> {
        let (now, period, patience) = {
            let settings = broker.settings();
            (broker.now(), settings.compaction_period, settings.retention / PASSES_PER_RETENTION)
        };
        if now < self.next_round {
            return Ok(Vec::new());
        }
        self.next_round = now + period;
        let topics = broker.compacted_topics();
        let is_due = |(queue, offsets): &(QueueId, Range<u64>)| {
            let pass = self.passes.get(queue).copied().unwrap_or_default();
            let growth = offsets.end - pass.end;
            growth > pass.keys / 4
                || ((growth > 0 || pass.found_waste) && now >= pass.at + patience)
        };
        // A topic's queues share their segments, so only together do they make a rewrite pay.
        let (due, resting): (Vec<_>, Vec<_>) =
            topics.into_iter().partition(|it| it.iter().any(is_due));
        let known = |(queue, _): (QueueId, _)| Some((queue, *self.passes.get(&queue)?));
        let mut passes: HashMap<_, _> = resting.into_iter().flatten().filter_map(known).collect();

        let mut superseded = Superseded::default();
        for (queue, offsets) in due.into_iter().flatten() {
            let pass = Pass { at: now, end: offsets.end, ..Pass::default() };
            passes.insert(queue, broker.read_through(queue, offsets, pass, &mut superseded).await?);
        }
        self.passes = if superseded.has_overflowed { HashMap::default() } else { passes };
        superseded.positions.sort_unstable();
        Ok(superseded.positions)
    }
}

impl Broker {
    /// The queues of each, with their offsets.
    fn compacted_topics(&self) -> Vec<Vec<(QueueId, Range<u64>)>> {
        let locked = self.lock();
        let topics = locked.state.topics.values().filter(|it| it.config.is_compacted());
        let with_offsets = |queue| (queue, locked.log.offsets(queue));
        topics
            .map(|it| (0..it.queues).map(|n| it.id.queue(n)).map(with_offsets).collect())
            .collect()
    }

    async fn read_through(
        &self,
        queue: QueueId,
        offsets: Range<u64>,
        mut pass: Pass,
        superseded: &mut Superseded,
    ) -> Result<Pass> {
        let (released, mut next_share) = (self.lock().log.released(), Some(0));
        while let Some(least) = next_share {
            let (mut newest, mut most) = (HashMap::<u128, Newest>::default(), u128::MAX);
            let (mut offset, mut last_position) = (offsets.start, 0);
            while offset < offsets.end {
                let mut rows = self.reader().queue(queue, offset, STEP_MESSAGES).await?;
                Budget::of(STEP_MESSAGES).trim(&mut rows);
                // The queue has been purged meanwhile, so what was seen of it proves nothing more.
                let Some(last) = rows.last() else { return Ok(Pass::default()) };
                (offset, last_position) = (last.order + 1, last.at.position);
                let records =
                    self.reader().records(rows.iter().map(|row| row.at).collect()).await?;
                for (row, bytes) in rows.iter().zip(records.iter()) {
                    let record = Record::parse(bytes)?;
                    let hash =
                        record.properties().get(property::KEYS).map(|it| xxh3_128(it.as_bytes()));
                    let Some(hash) = hash.filter(|hash| (least..=most).contains(hash)) else {
                        continue;
                    };
                    let (position, deletes) = (row.at.position, record.message().body.is_empty());
                    let elder = newest.get(&hash).map(|elder| elder.position);
                    newest.insert(hash, Newest { position, deletes, has_elders: elder.is_some() });
                    elder.into_iter().for_each(|elder| superseded.push(elder));
                    pass.found_waste |= deletes || elder.is_some();
                }
                if newest.len() > MOST_KEYS {
                    most = least.midpoint(most);
                    newest.retain(|hash, _| *hash <= most);
                }
                tokio::task::yield_now().await;
            }
            // A queue keeps its last message, so that no consumer is left before a gap at its end.
            let is_spent = |it: &&Newest| {
                it.deletes && !it.has_elders && it.position < released.min(last_position)
            };
            newest.values().filter(is_spent).for_each(|it| superseded.push(it.position));
            (pass.keys, next_share) = (pass.keys + newest.len() as u64, most.checked_add(1));
        }
        Ok(pass)
    }
}
