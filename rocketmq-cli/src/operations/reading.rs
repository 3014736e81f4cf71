//! Reading a topic as a whole, without joining a group or moving an offset.

use std::collections::{BTreeSet, VecDeque};
use std::ops::{ControlFlow, Range};
use std::time::{Duration, SystemTime};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use rocketmq_stack::client::{self, Filter, Look, MessageQueue, Position, Received, Timestamp};
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::{Operator, Result, each};

/// The messages that a reader holds, shared among the queues.
const READ_AHEAD: usize = 4096;
const MAX_BATCH: usize = 256;
const LONG_POLL: Duration = Duration::from_secs(15);
/// How often a follower looks for new queues, or tries a broker again.
const PAUSE: Duration = Duration::from_millis(500);

pub struct Reading<'a> {
    pub topic: &'a str,
    pub from: Position,
    pub filter: Filter,
    /// Whether to wait for new messages, and for the topic if there is none yet.
    pub follows: bool,
}

/// Orders the messages of different queues. Within one it never falls, whatever the clock did.
type Rank = (Timestamp, u64);

/// A reader's place in one queue.
struct Cursor {
    queue: MessageQueue,
    unread: Range<u64>,
    held: VecDeque<(Rank, Received)>,
    latest: Timestamp,
}

impl Operator {
    /// Hands `visit` what the topic holds in the order in which it was stored, and then, for a
    /// follower, what arrives. It ends early if `visit` says so.
    pub async fn read(
        &self,
        reading: &Reading<'_>,
        mut visit: impl FnMut(Vec<Received>) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let queues = match self.client.fetch_route(reading.topic).await {
            Err(client::Error::TopicNotFound(_)) if reading.follows => Vec::new(),
            route => match route?.readable_queues() {
                none if none.is_empty() => Err(client::Error::NoQueue(reading.topic.into()))?,
                queues => queues,
            },
        };
        let mut cursors = each(&queues, |queue| self.cursor(queue, reading.from)).await?;
        let batch = (READ_AHEAD / cursors.len().max(1)).clamp(1, MAX_BATCH);
        while cursors.iter().any(|cursor| !cursor.unread.is_empty()) {
            for cursor in &mut cursors {
                while cursor.held.is_empty() && !cursor.unread.is_empty() {
                    let found =
                        self.advance(&cursor.queue, &mut cursor.unread, batch, &reading.filter);
                    let found = found.await?;
                    cursor.hold(found);
                }
            }
            if visit(take_settled(&mut cursors))?.is_break() {
                return Ok(());
            }
        }
        if reading.follows { self.follow(reading, cursors, visit).await } else { Ok(()) }
    }

    /// The newest messages of a topic, newest first.
    pub async fn latest(&self, topic: &str, count: usize) -> Result<Vec<Received>> {
        let mut queues = Vec::from_iter(self.admin.queues(topic).await?);
        queues.sort_by_key(|(_, stats)| std::cmp::Reverse(stats.last_update));
        let mut newest: Vec<Received> = Vec::new();
        for (queue, stats) in queues {
            if newest.len() == count
                && newest.last().is_none_or(|it| rank(it).0.0 > stats.last_update)
            {
                break;
            }
            let first = stats.max_offset.saturating_sub(count as u64).max(stats.min_offset);
            newest.extend(self.first_of(&queue, first..stats.max_offset, count).await?);
            newest.sort_by_key(|message| std::cmp::Reverse(rank(message)));
            newest.truncate(count);
        }
        Ok(newest)
    }

    /// The first `count` messages at these offsets.
    pub(super) async fn first_of(
        &self,
        queue: &MessageQueue,
        mut unread: Range<u64>,
        count: usize,
    ) -> Result<Vec<Received>> {
        let (mut messages, all) = (Vec::new(), Filter::default());
        while messages.len() < count && !unread.is_empty() {
            messages.extend(self.advance(queue, &mut unread, count - messages.len(), &all).await?);
        }
        Ok(messages)
    }

    /// Reads once from the start of `unread`, which shrinks.
    async fn advance(
        &self,
        queue: &MessageQueue,
        unread: &mut Range<u64>,
        count: usize,
        filter: &Filter,
    ) -> Result<Vec<Received>> {
        let (offset, count) = (unread.start, count.min(MAX_BATCH) as u16);
        let look = Look { queue, offset, count, filter, wait: Duration::ZERO };
        let (mut messages, next) = self.admin.look(look).await?;
        messages.retain(|message| message.queue_offset() < unread.end);
        // A queue that has become shorter belongs to a topic that was made anew.
        unread.start = if next > offset { next.min(unread.end) } else { unread.end };
        Ok(messages)
    }

    async fn cursor(&self, queue: &MessageQueue, from: Position) -> Result<Cursor> {
        let start = self.admin.offset(queue, from).await?;
        let unread = start..self.admin.offset(queue, Position::End).await?;
        Ok(Cursor { queue: queue.clone(), unread, held: VecDeque::new(), latest: Timestamp(0) })
    }

    /// Outlasts a broker's restart or failover.
    async fn follow(
        &self,
        Reading { topic, filter, .. }: &Reading<'_>,
        cursors: Vec<Cursor>,
        mut visit: impl FnMut(Vec<Received>) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let mut known: BTreeSet<_> = cursors.iter().map(|cursor| cursor.queue.clone()).collect();
        let mut polls = FuturesUnordered::new();
        for Cursor { queue, unread, .. } in cursors {
            polls.push(self.poll(queue, unread.end, filter));
        }
        let mut ticks = interval(PAUSE);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                Some(polled) = polls.next() => {
                    let (queue, messages, next) = polled?;
                    if visit(messages)?.is_break() {
                        return Ok(());
                    }
                    polls.push(self.poll(queue, next, filter));
                }
                _ = ticks.tick() => {
                    let Ok(route) = self.client.route(topic).await else { continue };
                    for queue in route.readable_queues() {
                        if known.insert(queue.clone()) {
                            polls.push(self.poll(queue, 0, filter));
                        }
                    }
                }
            }
        }
    }

    async fn poll(
        &self,
        queue: MessageQueue,
        offset: u64,
        filter: &Filter,
    ) -> Result<(MessageQueue, Vec<Received>, u64)> {
        let look = Look { queue: &queue, offset, count: MAX_BATCH as u16, filter, wait: LONG_POLL };
        let (messages, next) = loop {
            match self.admin.look(look).await {
                Err(error) if error.is_retryable() => sleep(PAUSE).await,
                found => break found?,
            }
        };
        Ok((queue, messages, next))
    }
}

impl Cursor {
    fn hold(&mut self, messages: Vec<Received>) {
        for message in messages {
            let (stored_at, position) = rank(&message);
            self.latest = self.latest.max(stored_at);
            self.held.push_back(((self.latest, position), message));
        }
    }
}

/// Takes, in order, the held messages that no unread one can come before.
fn take_settled(cursors: &mut [Cursor]) -> Vec<Received> {
    let unfinished = cursors.iter().filter(|cursor| !cursor.unread.is_empty());
    let horizon = unfinished.filter_map(|cursor| Some(cursor.held.back()?.0)).min();
    let mut settled = Vec::new();
    for Cursor { held, .. } in cursors {
        let count = held.partition_point(|(rank, _)| horizon.is_none_or(|last| *rank <= last));
        settled.extend(held.drain(..count));
    }
    settled.sort_by_key(|(rank, _)| *rank);
    settled.into_iter().map(|(_, message)| message).collect()
}

fn rank(message: &Received) -> Rank {
    let stamp = *message.record().stamp();
    (stamp.stored_at, stamp.position)
}

/// Reads `start`, `end`, an age such as `15m`, or a time with its zone.
pub fn parse_position(text: &str) -> Result<Position> {
    let time = match (text, humantime::parse_duration(text)) {
        ("start", _) => return Ok(Position::Start),
        ("end", _) => return Ok(Position::End),
        (_, Ok(age)) => Timestamp::from(SystemTime::now()) - age,
        (_, Err(_)) => {
            let time = chrono::DateTime::parse_from_rfc3339(text).map_err(|_| {
                format!(
                    "expected start, end, an age such as 15m, or a time with its zone such as \
                     2027-01-31T09:00:00+01:00, and found {text:?}"
                )
            })?;
            Timestamp(time.timestamp_millis().max(0) as u64)
        }
    };
    Ok(Position::Time(time))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_needs_its_zone() {
        let midnight = Position::Time(Timestamp(86_400_000));
        assert_eq!(parse_position("1970-01-02T01:00:00+01:00").unwrap(), midnight);
        assert_eq!(parse_position("1970-01-02 00:00:00Z").unwrap(), midnight);
        assert_eq!(parse_position("9999y").unwrap(), Position::Time(Timestamp(0)));
        assert!(parse_position("1970-01-02T00:00:00").is_err() && parse_position("17").is_err());
    }
}
