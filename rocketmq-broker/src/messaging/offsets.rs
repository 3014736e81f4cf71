//! The offsets of queues, and those that groups have reached.

use std::ops::Range;

use rocketmq_common::{Record, Timestamp, name};
use rocketmq_store::{Log, QueueId};

use crate::error::{Error, Result};
use crate::ledger::topic::TopicId;
use crate::ledger::track::Reset;
use crate::ledger::{Change, GroupId, Ledger, Locked};
use crate::{Broker, Pending};

/// A queue whose very first message lies within this much of the log's end is young.
const YOUNG_BYTES: u64 = 8 << 30;

/// Names a queue. A lite topic is queue 0 of [its queue name](name::lite_queue).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QueueRef<'a> {
    /// The topic.
    pub topic: &'a str,
    /// The queue's number.
    pub queue_id: u32,
}

/// Which of the messages around a time is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Boundary {
    /// The first that was stored at that time or later; the queue's end if there is none.
    Lower,
    /// The last that was stored at that time or earlier; the queue's start if there is none.
    Upper,
}

/// Where a group is to go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResetTo {
    /// At the first message stored at this time or later.
    Time(Timestamp),
    /// The same, unless the group has not come that far.
    TimeIfEarlier(Timestamp),
    /// At this offset, which the queue must have.
    Offset(u64),
    /// After the last message.
    End,
}

impl<'a> QueueRef<'a> {
    /// The topic that holds the queue, and the lite topic if it is one.
    pub(super) fn split(&self) -> (&'a str, Option<&'a str>) {
        name::split_lite_queue(self.topic)
            .map_or((self.topic, None), |(topic, lite)| (topic, Some(lite)))
    }
}

impl Ledger {
    pub(super) fn queue(&self, queue: QueueRef) -> Result<QueueId> {
        let (name, lite) = queue.split();
        let topic = self.topic(name)?;
        match lite.map(|lite| topic.lite.get(lite)) {
            None => topic.queue(queue.queue_id, topic.queues),
            Some(Some(lite)) => Ok(lite.queue),
            Some(None) => Err(Error::TopicNotFound(queue.topic.to_owned())),
        }
    }

    /// Lite topics, of which there may be millions, have no such place.
    fn last_stored(&mut self, queue: QueueId) -> Option<&mut Option<(u64, Timestamp)>> {
        let topic = self.topics.get_mut(&TopicId::of(queue))?;
        topic.last_stored.resize(topic.queues as usize, None);
        topic.last_stored.get_mut((queue.0 - topic.id.queue(0).0) as usize)
    }
}

/// As in Java, a new group reads a young queue from its start even if it asked for the end: else
/// a consumer would miss what was sent while it was starting.
pub(super) fn is_young(log: &Log, queue: QueueId) -> bool {
    log.offsets(queue).start == 0 && log.bytes_since_first(queue) < YOUNG_BYTES
}

impl Broker {
    /// The offsets that can be read: clients' minimum and maximum.
    pub fn offsets(&self, queue: QueueRef) -> Result<Range<u64>> {
        let locked = self.lock();
        Ok(locked.log.offsets(locked.state.queue(queue)?))
    }

    /// When the message at `offset` was stored, if it can be read.
    pub async fn stored_at(&self, queue: QueueRef<'_>, offset: u64) -> Result<Option<Timestamp>> {
        let queue = self.lock().state.queue(queue)?;
        self.stored_in(queue, offset).await
    }

    /// A queue's readable offsets, and when its last message was stored. Dashboards ask this of
    /// every queue again and again, so the time is kept, and a quiet queue costs no read.
    pub async fn extent(&self, name: QueueRef<'_>) -> Result<(Range<u64>, Option<Timestamp>)> {
        let (queue, offsets, last) = {
            let mut locked = self.lock();
            let queue = locked.state.queue(name)?;
            let offsets = locked.log.offsets(queue);
            match (offsets.clone().next_back(), locked.state.last_stored(queue).and_then(|it| *it))
            {
                (None, _) => return Ok((offsets, None)),
                (Some(last), Some((at, time))) if at == last => return Ok((offsets, Some(time))),
                (Some(last), _) => (queue, offsets, last),
            }
        };
        let time = self.stored_in(queue, last).await?;
        if let Some(kept) = self.lock().state.last_stored(queue) {
            *kept = time.map(|time| (last, time));
        }
        Ok((offsets, time))
    }

    pub(super) async fn stored_in(&self, queue: QueueId, offset: u64) -> Result<Option<Timestamp>> {
        let read = async {
            let Some(row) = self.reader().queue(queue, offset, 1).await?.pop() else {
                return Ok(None);
            };
            self.reader().record(row.at).await.map(Some)
        };
        match read.await {
            Ok(None) | Err(rocketmq_store::Error::Expired(_)) => Ok(None),
            Ok(Some(bytes)) => Ok(Some(Record::parse(&bytes)?.stamp().stored_at)),
            Err(error) => Err(error.into()),
        }
    }

    /// The offset that goes with a time.
    pub async fn offset_at(
        &self,
        queue: QueueRef<'_>,
        time: Timestamp,
        boundary: Boundary,
    ) -> Result<u64> {
        let all = self.offsets(queue)?;
        let mut open = all.clone();
        while !open.is_empty() {
            let middle = open.start.midpoint(open.end - 1);
            let is_before = |at| at < time || (at == time && boundary == Boundary::Upper);
            match self.stored_at(queue, middle).await?.is_none_or(is_before) {
                true => open.start = middle + 1,
                false => open.end = middle,
            }
        }
        Ok(open.start.saturating_sub((boundary == Boundary::Upper).into()).max(all.start))
    }

    /// The offset before which `group` has consumed everything, if it has one.
    pub fn committed_offset(&self, group: &str, queue: QueueRef) -> Option<u64> {
        let ledger = &self.lock().state;
        Some(ledger.track(ledger.group_id(group).ok()?, ledger.queue(queue).ok()?)?.committed())
    }

    /// Where `group` is to start: at its committed offset, or at 0 in a young queue. Otherwise that
    /// is for the consumer to choose.
    pub fn starting_offset(&self, group: &str, queue: QueueRef) -> Option<u64> {
        self.committed_offset(group, queue).or_else(|| {
            let locked = self.lock();
            locked
                .state
                .queue(queue)
                .map_or(true, |queue| is_young(&locked.log, queue))
                .then_some(0)
        })
    }

    /// Records that `group` has consumed everything before `offset`. After a reset, commits count
    /// again once a consumer has been told of it.
    pub fn commit_offset(&self, group: &str, queue: QueueRef, offset: u64) -> Result<Pending<()>> {
        let mut locked = self.write()?;
        let queue = locked.state.queue(queue)?;
        let group = self.provide_group(&mut locked, group)?;
        locked.state.check_room_for_offsets(group, TopicId::of(queue))?;
        let track = locked.state.track(group, queue);
        if track.is_none_or(|track| track.committed() != offset && !track.reset.untold) {
            locked.change(Change::Committed { group, queue, offset });
        }
        Ok(self.pending(locked, ()))
    }

    /// Moves `group` in one queue of `topic`, or in all, whether or not it is online. Its leases
    /// there end. Returns each queue's number and new offset.
    pub async fn reset_offsets(
        &self,
        group: &str,
        topic: &str,
        queue_id: Option<u32>,
        to: ResetTo,
    ) -> Result<Pending<Vec<(u32, u64)>>> {
        let mapping = self.static_topic(topic).and_then(|topic| topic.mapping.clone());
        if mapping.is_some_and(|it| it.queues.values().any(|stretches| stretches.len() > 1)) {
            let why = "its queues have moved, and each broker could reset only its own part";
            return Err(Error::IllegalOperation(format!("cannot reset in {topic:?}: {why}")));
        }
        let whole = QueueRef { topic, queue_id: 0 };
        let numbers = match (queue_id, whole.split()) {
            (Some(number), _) => number..number.saturating_add(1),
            (None, (_, Some(_lite))) => 0..1,
            (None, (topic, None)) => 0..self.topic(topic)?.read_queues,
        };
        let mut targets = Vec::new();
        for queue_id in numbers {
            let queue = QueueRef { topic, queue_id };
            let Range { start, end } = self.offsets(queue)?;
            targets.push((
                queue_id,
                match to {
                    ResetTo::Time(time) => self.offset_at(queue, time, Boundary::Lower).await?,
                    ResetTo::TimeIfEarlier(time) => {
                        let offset = self.offset_at(queue, time, Boundary::Lower).await?;
                        offset.min(self.committed_offset(group, queue).unwrap_or(offset))
                    }
                    ResetTo::Offset(offset) if (start..=end).contains(&offset) => offset,
                    ResetTo::Offset(offset) => {
                        let reason =
                            format!("the offset {offset} is outside the queue's {start} to {end}");
                        return Err(Error::Invalid(reason));
                    }
                    ResetTo::End => end,
                },
            ));
        }

        let mut locked = self.write()?;
        let resolve =
            |&(queue_id, _): &(u32, u64)| locked.state.queue(QueueRef { topic, queue_id });
        let queues = targets.iter().map(resolve).collect::<Result<Vec<_>>>()?;
        let group = self.provide_group(&mut locked, group)?;
        let topic = locked.state.topic_id(whole.split().0)?;
        locked.state.check_room_for_offsets(group, topic)?;
        for (queue, &(_, offset)) in queues.into_iter().zip(&targets) {
            reset(&mut locked, group, queue, whole.split().1, offset, self.now());
        }
        Ok(self.pending(locked, targets))
    }
}

pub(super) fn reset(
    locked: &mut Locked,
    group: GroupId,
    queue: QueueId,
    lite: Option<&str>,
    offset: u64,
    now: Timestamp,
) {
    locked.change(Change::Committed { group, queue, offset });
    locked.change(Change::Reset { group, queue, reset: Reset { at: now, untold: true } });
    locked.state.topic_mut(TopicId::of(queue)).stir(group, queue, lite, now);
}
