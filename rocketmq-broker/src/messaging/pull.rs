//! Reading a queue from an offset that the consumer keeps.

use std::ops::Range;
use std::time::Duration;

use rocketmq_common::Record;
use rocketmq_common::filter::Filter;
use rocketmq_store::{QueueId, Row};
use tokio::time::{Instant, timeout_at};

use super::budget::{Budget, MAX_BYTES, OVERREAD, SCANNED_ROWS};
use super::offsets::QueueRef;
use crate::Broker;
use crate::error::{Error, Result};
use crate::ledger::topic::TopicId;
use crate::ledger::track::Reset;
use crate::ledger::waiters::{Party, Seat};
use crate::ledger::{Change, GroupId};

/// No poll waits longer, whatever it asks for.
pub(super) const MAX_WAIT: Duration = Duration::from_secs(60);
const MAX_MESSAGES: usize = 1024;

/// A request for the messages of a queue from an offset on.
#[derive(Clone, Copy, Debug)]
pub struct Pull<'a> {
    /// The consumer's group.
    pub group: &'a str,
    /// The queue.
    pub queue: QueueRef<'a>,
    /// The first offset wanted.
    pub offset: u64,
    /// The most messages wanted.
    pub max_messages: usize,
    /// The most bytes wanted. One message is returned whatever its size.
    pub max_bytes: usize,
    /// Which messages are wanted.
    pub filter: &'a Filter,
    /// How long to wait if there are none.
    pub wait: Duration,
}

/// How a pull came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PullStatus {
    /// There are messages.
    Found,
    /// The queue has nothing new.
    NothingNew,
    /// The filter passed over all that was looked at.
    NoMatch,
    /// The offset is outside the queue, or the group has been reset.
    OffsetMoved,
}

/// The answer to a [`Pull`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pulled {
    /// How it came out.
    pub status: PullStatus,
    /// Where the next pull starts.
    pub next_offset: u64,
    /// The offsets that the queue has.
    pub offsets: Range<u64>,
    /// The [records](rocketmq_common::Records), end to end.
    pub records: Vec<u8>,
}

enum Step {
    Read(GroupId, QueueId),
    Moved(u64),
    /// The next message has been appended; it is stored when the log reaches this mark.
    Stored(u64),
    Wait(Seat),
}

impl Broker {
    /// Reads messages, and waits for some if there are none. Dropping the future has no effect.
    pub async fn pull(&self, pull: &Pull<'_>) -> Result<Pulled> {
        self.check_filter(pull.filter)?;
        if pull.max_messages == 0 {
            return Err(Error::Invalid("a pull must ask for at least one message".into()));
        }
        let (mut next_offset, mut deadline) = (pull.offset, None);
        loop {
            let (step, offsets) = self.plan_pull(pull, next_offset)?;
            let answer =
                |status, next_offset, records| Ok(Pulled { status, next_offset, offsets, records });
            match step {
                Step::Moved(offset) => return answer(PullStatus::OffsetMoved, offset, Vec::new()),
                Step::Stored(mark) => drop(self.progress().wait(mark).await?),
                Step::Read(group, queue) => {
                    let trace = self.trace_delivery();
                    let records;
                    (records, next_offset) = match self.read(pull, group, queue, next_offset).await
                    {
                        Err(Error::Store(rocketmq_store::Error::Expired(_))) => continue,
                        read => read?,
                    };
                    if !records.is_empty() {
                        trace.into_iter().for_each(|trace| trace.finish(pull.group, &records));
                        return answer(PullStatus::Found, next_offset, records);
                    }
                    // A poll that has begun to wait is not woken for messages that it does not want.
                    if deadline.is_none_or(|deadline| deadline <= Instant::now()) {
                        return answer(PullStatus::NoMatch, next_offset, records);
                    }
                    tokio::task::yield_now().await;
                }
                Step::Wait(mut seat) => {
                    let until = *deadline.get_or_insert(Instant::now() + pull.wait.min(MAX_WAIT));
                    if pull.wait.is_zero() || timeout_at(until, seat.woken()).await.is_err() {
                        let passed = next_offset > pull.offset;
                        let status =
                            if passed { PullStatus::NoMatch } else { PullStatus::NothingNew };
                        return answer(status, next_offset, Vec::new());
                    }
                }
            }
        }
    }

    fn plan_pull(&self, pull: &Pull, offset: u64) -> Result<(Step, Range<u64>)> {
        let mut locked = self.lock();
        let (group, topic) = self.admit_consumer(&mut locked, pull.group, pull.queue.split().0)?;
        let queue = locked.state.queue(pull.queue)?;
        let offsets = locked.log.offsets(queue);
        if let Some(track) = locked.state.track(group, queue).filter(|track| track.reset.untold) {
            let (target, reset) = (track.committed(), Reset { untold: false, ..track.reset });
            locked.log.check_writable()?;
            locked.change(Change::Reset { group, queue, reset });
            if target != offset {
                return Ok((Step::Moved(target), offsets));
            }
        }
        // A replica may be behind the consumer, which it must not send back.
        let may_lag = locked.log.check_writable().is_err();
        let step = if offsets.contains(&offset) {
            Step::Read(group, queue)
        } else if offset < offsets.start || (offset > offsets.end && !may_lag) {
            Step::Moved(offset.clamp(offsets.start, offsets.end))
        } else if locked.log.next_offset(queue) > offset {
            Step::Stored(locked.log.mark())
        } else {
            locked.log.check_open()?;
            let number = pull.queue.split().1.is_none().then_some(pull.queue.queue_id);
            Step::Wait(locked.state.topic_mut(topic).waiters.seat(number, Party::Readers))
        };
        Ok((step, offsets))
    }

    /// The wanted records from `offset` on, and the offset after the last that was looked at.
    async fn read(
        &self,
        pull: &Pull<'_>,
        group: GroupId,
        queue: QueueId,
        offset: u64,
    ) -> Result<(Vec<u8>, u64)> {
        let (filter, wanted) = (pull.filter, pull.max_messages.min(MAX_MESSAGES));
        let messages = if filter.is_sql() { wanted * OVERREAD } else { wanted };
        // Most filters find enough in a first look, which spares most of the index's pages.
        let is_by_tag = !filter.is_all() && !filter.is_sql();
        let first_look = SCANNED_ROWS.min(if is_by_tag { 6 * wanted } else { messages });
        let (mut rows, mut next) = (Vec::<Row>::new(), offset);
        for look in [first_look, SCANNED_ROWS - first_look] {
            let found = self.reader().queue(queue, next, look).await?;
            next = found.last().map_or(next, |last| last.order + 1);
            rows.extend(found.iter().filter(|row| filter.may_match(row.tag)));
            if rows.len() >= messages || found.len() < look {
                break;
            }
        }
        let mut budget = Budget { messages, bytes: pull.max_bytes.clamp(1, MAX_BYTES) };
        next = budget.trim(&mut rows).unwrap_or(next);

        let fetched = self.reader().records(rows.iter().map(|row| row.at).collect()).await?;
        let (mut records, mut count) = (Vec::new(), 0);
        if filter.is_all() {
            (records, count) = (fetched.into_bytes(), rows.len());
        } else {
            for (row, bytes) in rows.iter().zip(fetched.iter()) {
                if count == wanted {
                    next = row.order;
                    break;
                }
                if filter.matches(Record::parse(bytes)?.properties()) {
                    records.extend_from_slice(bytes);
                    count += 1;
                }
            }
        }

        let ledger = &mut *self.lock().state;
        let topic = ledger.topics.get_mut(&TopicId::of(queue));
        if let Some(topic) = topic.filter(|_| ledger.groups.contains_key(&group)) {
            let subscription = topic.subscription(group);
            subscription.delivered.add(count, records.len());
            subscription.tracks.entry(queue).and_modify(|track| track.pulled = next);
        }
        Ok((records, next))
    }
}
