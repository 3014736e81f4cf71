//! Finding the popped messages that were never acknowledged, and leasing them.
//!
//! Apache's broker moves a group's offset when it delivers, and writes a *checkpoint* for each pop
//! and a note for each ack, as timers. When a checkpoint falls due it copies what has had no ack to
//! `%RETRY%<group>_<topic>`. We deliver again from the message's own queue, so all of that becomes
//! leases there, and those retry topics go.

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashMap;
use rocketmq_common::filter::tag_hash;
use rocketmq_common::{Message, Record, Stamp, Timestamp, name, property};
use rocketmq_store::{Location, QueueId};
use serde::Deserialize;

use super::apache::{Config, Identity};
use super::error::{ImportError, Obstacles, Result};
use crate::ledger::topic::TopicId;
use crate::ledger::track::Lease;
use crate::ledger::{Change, GroupId, Ledger};
use crate::messaging::publish::Keyed;
use crate::{Broker, Error, QueueRef};

/// The group under which the broker notes the last checkpoint that it has dealt with.
const REVIVER: &str = "CID_RMQ_SYS_REVIVE_GROUP";

/// Names one pop of one queue.
#[derive(Debug, PartialEq, Eq, Hash, Deserialize)]
struct PopId {
    #[serde(rename = "t")]
    topic: Box<str>,
    #[serde(rename = "c")]
    group: Box<str>,
    #[serde(rename = "q")]
    queue_id: u32,
    #[serde(rename = "so")]
    start_offset: u64,
    #[serde(rename = "pt")]
    time: u64,
}

/// The rest of a checkpoint, of an ack, or of a batch of acks.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Word {
    #[serde(rename = "n")]
    count: u8,
    /// How far each message lies from the start offset, unless they follow each other.
    #[serde(rename = "d")]
    distances: Vec<u32>,
    /// A bit for each message that was acknowledged before this was written.
    #[serde(rename = "bm")]
    done: i32,
    #[serde(rename = "it")]
    invisible_millis: u64,
    #[serde(rename = "sp")]
    excused: bool,
    #[serde(rename = "ao")]
    acked: u64,
    #[serde(rename = "aol")]
    all_acked: Vec<u64>,
}

/// An ack may come before its checkpoint, because each is read wherever it was waiting.
#[derive(Debug, Default)]
struct Outcome {
    popped: Vec<u64>,
    acked: Vec<u64>,
    invisible: Duration,
    excused: bool,
}

#[derive(Debug, Default)]
pub(super) struct Pops(HashMap<PopId, Outcome>);

/// For each group and queue, by offset.
type Leases = BTreeMap<(GroupId, QueueId), BTreeMap<u64, Lease>>;

impl Pops {
    pub fn note_unless_handled(&mut self, record: &Record, config: &Config) -> Result<()> {
        let handled = config.offset(record.topic(), REVIVER, record.stamp().queue_id);
        if handled >= Some(record.queue_offset()) { Ok(()) } else { self.note(record) }
    }

    pub fn note(&mut self, record: &Record) -> Result<()> {
        let unreadable = |cause| {
            let position = record.stamp().position;
            ImportError::Invalid(format!(
                "the pop or ack at position {position} is unreadable: {cause}"
            ))
        };
        let id: PopId = serde_json::from_slice(record.body()).map_err(unreadable)?;
        let word: Word = serde_json::from_slice(record.body()).map_err(unreadable)?;
        let start = id.start_offset;
        let outcome = self.0.entry(id).or_default();
        match record.properties().get(property::TAGS) {
            Some("ack") => outcome.acked.push(word.acked),
            Some("bAck") => outcome.acked.extend(word.all_acked),
            _ => {
                let open = (0..word.count.min(32)).filter(|&at| word.done >> at & 1 == 0);
                let distance =
                    |at: u8| word.distances.get(usize::from(at)).map_or(at.into(), |&it| it);
                outcome.popped.extend(open.map(|at| start.saturating_add(distance(at).into())));
                outcome.invisible = Duration::from_millis(word.invisible_millis);
                outcome.excused = word.excused;
            }
        }
        Ok(())
    }

    /// Leases what is unacknowledged, once the groups have their offsets, and counts it.
    pub async fn lease(
        self,
        broker: &Broker,
        config: &Config,
        obstacles: &mut Obstacles<'_>,
    ) -> Result<u64> {
        let mark = broker.lock().log.mark();
        broker.progress().wait(mark).await?;
        let mut leases = self.unacknowledged(&broker.lock().state);
        let retry_topics = retry_topics(&broker.lock().state, config);
        for retries in &retry_topics {
            retries.take_back(broker, &mut leases, obstacles).await?;
        }
        for Retries { name, .. } in retry_topics {
            // A group that pulls may have this very topic for its own retries.
            if !name::owning_group(name).is_some_and(|group| config.groups.contains_key(group)) {
                broker.remove_topic(&mut broker.write()?, name);
            }
        }
        for ((group, queue), leases) in leases {
            grant(broker, group, queue, leases).await?;
        }
        Ok(broker.lock().state.tracks().map(|(.., track)| track.lease_count() as u64).sum())
    }

    /// The leases do not yet say where their messages are.
    fn unacknowledged(self, ledger: &Ledger) -> Leases {
        let mut leases = Leases::new();
        for (PopId { topic, group, queue_id, time, .. }, outcome) in self.0 {
            let queue = ledger.queue(QueueRef { topic: &topic, queue_id });
            let (Ok(group), Ok(queue)) = (ledger.group_id(&group), queue) else { continue };
            let (delivered_at, excused) = (Timestamp(time), outcome.excused);
            let due = delivered_at + outcome.invisible;
            let lease = Lease { deliveries: 1, excused, delivered_at, due, ..Lease::default() };
            for offset in outcome.popped.iter().filter(|offset| !outcome.acked.contains(offset)) {
                keep_latest(leases.entry((group, queue)).or_default(), *offset, lease);
            }
        }
        leases
    }
}

fn keep_latest(leases: &mut BTreeMap<u64, Lease>, offset: u64, lease: Lease) {
    let kept = leases.entry(offset).or_insert(lease);
    if (lease.deliveries, lease.delivered_at) > (kept.deliveries, kept.delivered_at) {
        *kept = lease;
    }
}

async fn locate(broker: &Broker, queue: QueueId, offset: u64) -> Result<Option<Location>> {
    let row = broker.reader().queue(queue, offset, 1).await?.pop();
    Ok(row.filter(|row| row.order == offset).map(|row| row.at))
}

/// Stores those of `leases` that the group's offset has passed. The others are yet to be popped.
async fn grant(
    broker: &Broker,
    group: GroupId,
    queue: QueueId,
    leases: BTreeMap<u64, Lease>,
) -> Result<()> {
    let next = broker.lock().state.track(group, queue).map(|track| track.next);
    let Some(next) = next.or(leases.keys().next().copied()) else { return Ok(()) };
    let mut granted = Vec::new();
    for (&offset, &(mut lease)) in leases.range(..next) {
        if lease.at.size == 0 {
            let Some(at) = locate(broker, queue, offset).await? else { continue };
            lease.at = at;
        }
        let bytes = broker.reader().record(lease.at).await?;
        let properties = Record::parse(&bytes).map_err(Error::from)?.properties();
        lease.tag = properties.get(property::TAGS).map_or(0, tag_hash);
        lease.line = properties.message_group().map(Lease::line_of);
        granted.push((offset, lease));
    }
    broker.write()?.change(Change::Leased { group, queue, next, leases: granted });
    Ok(())
}

/// A topic to which Apache's broker has copied what `group` popped from `origin` and did not ack.
struct Retries<'a> {
    name: &'a str,
    group: GroupId,
    origin: (&'a str, TopicId),
}

fn retry_topics<'a>(ledger: &Ledger, config: &'a Config) -> Vec<Retries<'a>> {
    let mut found = Vec::new();
    for name in config.topics.keys() {
        let Some(both) = name.strip_prefix(name::RETRY_PREFIX) else { continue };
        for (at, _) in both.match_indices(['_', '+']) {
            let (group, origin) = (&both[..at], &both[at + 1..]);
            let pops = !config.groups.contains_key(both) || config.offset(name, group, 0).is_some();
            if let (Ok(group), Ok(id), true) =
                (ledger.group_id(group), ledger.topic_id(origin), pops)
            {
                found.push(Retries { name, group, origin: (origin, id) });
            }
        }
    }
    found
}

impl Retries<'_> {
    /// Moves what the group has not finished here to leases on the messages that these copy.
    async fn take_back(
        &self,
        broker: &Broker,
        leases: &mut Leases,
        obstacles: &mut Obstacles<'_>,
    ) -> Result<()> {
        let (id, count) =
            broker.lock().state.topic(self.name).map(|topic| (topic.id, topic.queues))?;
        let mut orphans = Vec::new();
        for queue in (0..count).map(|number| id.queue(number)) {
            let out = leases.remove(&(self.group, queue)).unwrap_or_default();
            let (next, all) = {
                let locked = broker.lock();
                (
                    locked.state.track(self.group, queue).map_or(0, |track| track.next),
                    locked.log.offsets(queue),
                )
            };
            for offset in
                out.range(..next).map(|(&offset, _)| offset).chain(next.max(all.start)..all.end)
            {
                let Some(at) = locate(broker, queue, offset).await? else { continue };
                let bytes = broker.reader().record(at).await?;
                let copy = Record::parse(&bytes).map_err(Error::from)?;
                let lease = out.get(&offset).copied().unwrap_or_default();
                let deliveries = lease.deliveries.saturating_add(copy.message().reconsume_times);
                let lease = Lease { deliveries, ..lease };
                match self.original(broker, &copy).await? {
                    Some(Stamp { queue_id, queue_offset, .. }) => {
                        let queue = self.origin.1.queue(queue_id);
                        keep_latest(
                            leases.entry((self.group, queue)).or_default(),
                            queue_offset,
                            lease,
                        );
                    }
                    None => orphans.push(Lease { at, ..lease }),
                }
            }
        }
        if !self.adopt(broker, orphans, leases).await? {
            obstacles.meet(self.name, "retries of more messages than their group has popped");
        }
        Ok(())
    }

    async fn original(&self, broker: &Broker, copy: &Record<'_>) -> Result<Option<Stamp>> {
        let (key, identity) = (Keyed::Message.key(self.origin.1, &copy.id()), Identity::of(copy));
        let is_original = |record: &Record| Identity::of(record) == identity;
        Ok(broker.find_record(key, Timestamp(0), is_original).await?)
    }

    /// A copy whose original has expired takes an offset that the group is done with. Says whether
    /// there were enough of those.
    async fn adopt(
        &self,
        broker: &Broker,
        mut orphans: Vec<Lease>,
        leases: &mut Leases,
    ) -> Result<bool> {
        let (topic, id) = self.origin;
        let count = broker.lock().state.topics[&id].config.read_queues;
        for queue_id in 0..count {
            let queue = id.queue(queue_id);
            let next = broker.lock().state.track(self.group, queue).map_or(0, |track| track.next);
            for queue_offset in (0..next).rev() {
                let taken = leases.entry((self.group, queue)).or_default();
                if taken.contains_key(&queue_offset) {
                    continue;
                }
                let Some(orphan) = orphans.pop() else { return Ok(true) };
                let bytes = broker.reader().record(orphan.at).await?;
                let copy = Record::parse(&bytes).map_err(Error::from)?;
                let message = Message { topic, reconsume_times: 0, ..*copy.message() };
                broker.room().await;
                let at = broker.write()?.log.append(&[], |position, out| {
                    message
                        .encode(&Stamp { queue_id, queue_offset, position, ..*copy.stamp() }, out);
                });
                taken.insert(queue_offset, Lease { at, ..orphan });
            }
        }
        Ok(orphans.is_empty())
    }
}
