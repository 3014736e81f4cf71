//! The first step of a pop: where there is something to look at, and if nowhere, what to wait for.

use std::ops::Range;

use rocketmq_common::filter::Filter;
use rocketmq_common::{Timestamp, name};
use rocketmq_store::{Log, QueueId, Row};

use super::{Pop, PopFrom, Start};
use crate::Broker;
use crate::error::Result;
use crate::ledger::topic::TopicId;
use crate::ledger::track::{Lease, MAX_LEASES, Reset, Track};
use crate::ledger::waiters::{Party, Seat};
use crate::ledger::{Change, GroupId, Locked};
use crate::messaging::budget::{OVERREAD, SCANNED_ROWS};
use crate::messaging::pull::MAX_WAIT;
use crate::messaging::{attributes, lite, offsets};

/// How many lite topics one round looks at.
const LITE_TOPICS_PER_ROUND: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    Take,
    /// The group's place must not change.
    Look,
}

#[derive(Debug)]
pub(super) struct Plan {
    pub group: GroupId,
    pub topic: TopicId,
    pub ordered: bool,
    /// The different filters of the group's other live members.
    pub rivals: Vec<Filter>,
    pub sources: Vec<Source>,
    pub remaining: u64,
    /// Nothing may be leased before the log has reached this mark.
    pub tracks_mark: u64,
    /// Another round could get further at once.
    pub again: bool,
    /// Another round could get further once the log has reached this mark.
    pub unstored: Option<u64>,
    /// Another round could get further at this time.
    pub wake_at: Timestamp,
    now: Timestamp,
    purpose: Purpose,
}

/// A queue that has something.
#[derive(Debug)]
pub(super) struct Source {
    pub queue: QueueId,
    /// Leased messages that can be delivered, by offset.
    pub held: Vec<Row>,
    /// Offsets that the group has not reached, and may take now.
    pub fresh: Range<u64>,
}

/// Where the group goes on, allowing for retention and for a commit past the end.
pub(super) fn next_offset(log: &Log, queue: QueueId, track: &Track) -> u64 {
    track.next.clamp(log.offsets(queue).start, log.next_offset(queue))
}

impl Broker {
    /// Also takes a `seat`, so that nothing that happens from now on is missed.
    pub(super) fn plan(
        &self,
        pop: &Pop,
        purpose: Purpose,
        seat: &mut Option<Seat>,
    ) -> Result<Plan> {
        self.check_filter(pop.filter)?;
        // A pop that wants everything passes over nothing, and so has no rivals.
        let mut rivals =
            (!pop.filter.is_all()).then(|| self.clients().filters(pop.group, pop.topic));
        let (mut locked, now) = (self.write()?, self.now());
        let (group, topic) = self.admit_consumer(&mut locked, pop.group, pop.topic)?;
        if purpose == Purpose::Take {
            let subscription = locked.state.topic_mut(topic).subscription(group);
            subscription.pops = subscription.pops.wrapping_add(1);
            let poll_ends = now + pop.wait.min(MAX_WAIT);
            for (filter, live) in subscription.poppers.meet(pop.filter, now, poll_ends) {
                locked.change(Change::popper(group, topic, &filter, live));
            }
        }
        if let Some(rivals) = &mut rivals {
            let known = locked.state.subscription(group, topic);
            rivals.extend(known.into_iter().flat_map(|known| known.poppers.live(now)).cloned());
            rivals.retain(|rival| rival != pop.filter);
        }

        let is_orderly = locked.state.groups[&group].config.consume_message_orderly;
        let mut plan = Plan {
            group,
            topic,
            ordered: pop.ordered || is_orderly || matches!(pop.from, PopFrom::LiteTopicsOf(_)),
            rivals: rivals.unwrap_or_default(),
            sources: Vec::new(),
            remaining: 0,
            tracks_mark: 0,
            again: false,
            unstored: None,
            wake_at: Timestamp::NEVER,
            now,
            purpose,
        };
        // The old seat goes first, so that a wake-up which it swallowed is not passed to the new.
        *seat = None;
        *seat = Some(match pop.from {
            PopFrom::AllQueues => plan.add_queues(&mut locked, pop, None)?,
            PopFrom::Queue(number) => plan.add_queues(&mut locked, pop, Some(number))?,
            PopFrom::LiteTopicsOf(client) => plan.add_lite_topics(&mut locked, pop, client)?,
        });
        plan.tracks_mark = locked.state.subscription(group, topic).map_or(0, |s| s.tracks_mark);
        Ok(plan)
    }
}

impl Plan {
    /// How many messages a round reads to fill the pop.
    pub fn candidates(&self, pop: &Pop) -> usize {
        let is_sure = !pop.filter.is_sql() && self.rivals.is_empty();
        pop.max_messages * if is_sure { 1 } else { OVERREAD }
    }

    pub fn anyone_may_want(&self, pop: &Pop, tag: u32) -> bool {
        pop.filter.may_match(tag) || self.rivals.iter().any(|rival| rival.may_match(tag))
    }

    fn add_queues(&mut self, locked: &mut Locked, pop: &Pop, only: Option<u32>) -> Result<Seat> {
        let topic = &locked.state.topics[&self.topic];
        let count = topic.config.read_queues;
        only.map(|number| topic.queue(number, count)).transpose()?;
        let turn = topic.subscriptions.get(&self.group).map_or(0, |subscription| subscription.pops);
        let factor = || attributes::priority_factor(&locked.state.groups[&self.group].config);
        // Any hundred turns in a row give each remainder once, well mixed.
        let by_priority = topic.prioritized && !self.ordered && turn % 100 * 61 % 100 < factor();

        for number in (count..topic.queues).filter(|_| count > 0) {
            if only.is_none_or(|heir| heir == number % count) {
                self.add_removed(locked, pop, self.topic.queue(number));
            }
        }
        let start = if name::owning_group(pop.topic).is_some() { Start::First } else { pop.start };
        for step in 0..only.map_or(count, |_| 1) {
            let number = match only {
                Some(number) => number,
                None if by_priority => count - 1 - step,
                None => (turn % count + step) % count,
            };
            let later = self.add(locked, pop, self.topic.queue(number), start);
            self.wake_at = self.wake_at.min(later.unwrap_or(Timestamp::NEVER));
        }
        let party = match self.purpose {
            Purpose::Look => Party::Readers,
            Purpose::Take if self.rivals.is_empty() => Party::Equals(self.group),
            Purpose::Take => Party::Rivals(self.group),
        };
        Ok(locked.state.topic_mut(self.topic).waiters.seat(only, party))
    }

    /// A queue that the topic no longer has gives nothing new, but what is on lease there comes
    /// back, through the queue that takes its place.
    fn add_removed(&mut self, locked: &Locked, pop: &Pop, queue: QueueId) {
        let Some(track) = locked.state.track(self.group, queue) else { return };
        self.wake_at = track.deadlines(self.now).take(1).fold(self.wake_at, Timestamp::min);
        let (held, next) = (self.deliverable(pop, track), next_offset(&locked.log, queue, track));
        if !held.is_empty() {
            self.sources.push(Source { queue, held, fresh: next..next });
        }
    }

    fn add_lite_topics(&mut self, locked: &mut Locked, pop: &Pop, client: &str) -> Result<Seat> {
        let (group, topic, now) = (self.group, self.topic, self.now);
        lite::check_binding(&locked.state, group, topic)?;
        let readers = lite::readers(locked, group, topic);
        let Some(agenda) = readers.visit(client, now) else {
            return Ok(Seat::at(&readers.newcomer));
        };
        let names: Vec<_> = agenda.due(now).take(LITE_TOPICS_PER_ROUND).collect();

        let (mut visited, mut offered) = (Vec::new(), 0);
        for name in &names {
            let known = self.sources.len();
            let later = match locked.state.topics[&topic].lite.get(&**name) {
                Some(lite) => self.add(locked, pop, { *lite }.queue, Start::First),
                None => Some(Timestamp::NEVER),
            };
            let found = self.sources.get(known);
            // One that has more to give goes to the back, or a busy one would starve the others.
            visited.push((name, later.filter(|_| found.is_none()).unwrap_or(now)));
            offered += found.map_or(0, |s| s.held.len() + (s.fresh.end - s.fresh.start) as usize);
            if offered >= pop.max_messages {
                break;
            }
        }
        self.again = names.len() == LITE_TOPICS_PER_ROUND && self.sources.is_empty();
        let agenda = lite::readers(locked, group, topic).visit(client, now);
        let agenda = agenda.expect("the client was found under this lock");
        visited.into_iter().for_each(|(name, until)| agenda.put_off(name, until));
        self.wake_at = agenda.next_after(now);
        Ok(Seat::at(&agenda.bell))
    }

    /// Adds `queue` to the sources if it has something. Returns when its next lease falls due,
    /// unless the queue must be looked at again as soon as the log has caught up.
    fn add(
        &mut self,
        locked: &mut Locked,
        pop: &Pop,
        queue: QueueId,
        start: Start,
    ) -> Option<Timestamp> {
        let mut unknown = Track::default();
        if locked.state.track(self.group, queue).is_none() {
            unknown.commit(first_offset(&locked.log, queue, start));
            if self.purpose == Purpose::Take {
                self.begin_track(locked, queue, unknown.next);
            }
        }
        let track = locked.state.track(self.group, queue).unwrap_or(&unknown);
        let (next, end) = (next_offset(&locked.log, queue, track), locked.log.offsets(queue).end);
        self.remaining += end.saturating_sub(next);

        let due = track.deadlines(self.now).next();
        let takes_fresh = track.lease_count() < if self.ordered { 1 } else { MAX_LEASES };
        let held = self.deliverable(pop, track);
        let fresh = next..if takes_fresh { end.max(next) } else { next };
        if !held.is_empty() || !fresh.is_empty() {
            self.sources.push(Source { queue, held, fresh });
        } else if takes_fresh && locked.log.next_offset(queue) > next {
            self.unstored = Some(locked.log.mark());
            return None;
        }
        Some(due.unwrap_or(Timestamp::NEVER))
    }

    /// A track is stored before its first lease, so that a receipt finds it after any crash. It
    /// begins with a reset, which bars receipts of an earlier group or lite topic of that name.
    fn begin_track(&self, locked: &mut Locked, queue: QueueId, offset: u64) {
        let (group, reset) = (self.group, Reset { at: self.now, untold: false });
        locked.change(Change::Committed { group, queue, offset });
        locked.change(Change::Reset { group, queue, reset });
        locked.state.topic_mut(self.topic).subscription(group).tracks_mark = locked.log.mark();
    }

    /// The leased messages that this pop could be given, by offset.
    fn deliverable(&self, pop: &Pop, track: &Track) -> Vec<Row> {
        let row = |(order, lease): (u64, Lease)| Row { order, at: lease.at, tag: lease.tag };
        if self.ordered {
            let is_blocked = track.blocks_ordered_pop(pop.attempt_id, self.now);
            return track
                .leases()
                .take(if is_blocked { 0 } else { pop.max_messages })
                .map(row)
                .collect();
        }
        let is_mine =
            |row: &Row| pop.filter.may_match(row.tag) || !self.anyone_may_want(pop, row.tag);
        let due = track.due(self.now).take(SCANNED_ROWS).map(row).filter(is_mine);
        let mut rows: Vec<_> = due.take(self.candidates(pop)).collect();
        rows.sort_unstable();
        rows
    }
}

/// Where a group starts in a queue that it has never consumed.
fn first_offset(log: &Log, queue: QueueId, start: Start) -> u64 {
    let all = log.offsets(queue);
    match start == Start::First || offsets::is_young(log, queue) {
        true => all.start,
        false => all.end.saturating_sub(1).max(all.start),
    }
}
