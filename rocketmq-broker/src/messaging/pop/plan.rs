//! The first step of a pop: where there is something to look at, and if nowhere, what to wait for.

use std::ops::Range;

use rocketmq_common::filter::Filter;
use rocketmq_common::{Timestamp, name};
use rocketmq_store::{Log, QueueId, Row};

use super::{Pop, PopFrom, Start};
use crate::Broker;
use crate::error::Result;
use crate::ledger::topic::TopicId;
use crate::ledger::track::{Lease, MAX_LEASES, Track};
use crate::ledger::waiters::{Party, Seat};
use crate::ledger::{Change, GroupId, Locked};
use crate::messaging::pull::{MAX_WAIT, SCANNED_ROWS};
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
        let mut rivals = match pop.filter.is_all() {
            true => Vec::new(),
            false => self.clients().filters(pop.group, pop.topic),
        };
        let (mut locked, now) = (self.write()?, self.now());
        let (group, topic) = self.admit_consumer(&mut locked, pop.group, pop.topic)?;
        let is_lite = matches!(pop.from, PopFrom::LiteTopicsOf(_));
        let ordered =
            pop.ordered || is_lite || locked.state.groups[&group].config.consume_message_orderly;
        if purpose == Purpose::Take {
            let subscription = locked.state.topic_mut(topic).subscription(group);
            subscription.pops = subscription.pops.wrapping_add(1);
            rivals.extend(subscription.meet(pop.filter, now, now + pop.wait.min(MAX_WAIT)));
        }
        rivals.retain(|rival| rival != pop.filter && !pop.filter.is_all());

        let mut plan = Plan {
            group,
            topic,
            ordered,
            rivals,
            sources: Vec::new(),
            remaining: 0,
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
        Ok(plan)
    }
}

impl Plan {
    pub fn anyone_may_want(&self, pop: &Pop, tag: u32) -> bool {
        pop.filter.may_match(tag) || self.rivals.iter().any(|rival| rival.may_match(tag))
    }

    fn add_queues(&mut self, locked: &mut Locked, pop: &Pop, only: Option<u32>) -> Result<Seat> {
        let topic = &locked.state.topics[&self.topic];
        let count = topic.config.read_queues;
        let turn = topic.subscriptions.get(&self.group).map_or(0, |subscription| subscription.pops);
        let factor = attributes::priority_factor(&locked.state.groups[&self.group].config);
        let by_priority =
            topic.prioritized && !self.ordered && turn.wrapping_mul(61) % 100 < factor;
        let queues: Vec<_> = match only {
            Some(number) => vec![topic.queue(number, count)?],
            None if by_priority => {
                (0..count).rev().map(|number| self.topic.queue(number)).collect()
            }
            None => {
                (0..count).map(|step| self.topic.queue((turn % count + step) % count)).collect()
            }
        };
        let start = if name::owning_group(pop.topic).is_some() { Start::First } else { pop.start };
        for queue in queues {
            let due = self.add(locked, pop, queue, start).unwrap_or(Timestamp::NEVER);
            self.wake_at = self.wake_at.min(due);
        }
        let party = match self.purpose {
            Purpose::Look => Party::Readers,
            Purpose::Take if self.rivals.is_empty() => Party::Equals(self.group),
            Purpose::Take => Party::Rivals(self.group),
        };
        Ok(locked.state.topic_mut(self.topic).waiters.seat(only, party))
    }

    fn add_lite_topics(&mut self, locked: &mut Locked, pop: &Pop, client: &str) -> Result<Seat> {
        let (group, topic, now) = (self.group, self.topic, self.now);
        lite::check_binding(&locked.state, group, topic)?;
        let readers = lite::readers(locked, group, topic);
        readers.clients.get_mut(client).into_iter().for_each(|client| client.seen_at = now);
        let Some(agenda) = readers.agenda(client) else { return Ok(Seat::at(&readers.newcomer)) };
        let due = agenda.entries().take_while(|(at, _)| *at <= now).take(LITE_TOPICS_PER_ROUND);
        let names: Vec<_> = due.map(|(_, name)| name.clone()).collect();

        for name in &names {
            let (known, lite) = (self.sources.len(), locked.state.topics[&topic].lite.get(&**name));
            let due = match lite.map(|lite| lite.queue) {
                Some(queue) => self.add(locked, pop, queue, Start::First),
                None => Some(Timestamp::NEVER),
            };
            if let Some(due) = due.filter(|_| self.sources.len() == known) {
                let agenda = lite::readers(locked, group, topic).agenda(client);
                agenda.into_iter().for_each(|agenda| agenda.put_off(name, due));
            }
            let offered =
                self.sources.iter().map(|s| s.held.len() as u64 + (s.fresh.end - s.fresh.start));
            if offered.sum::<u64>() >= pop.max_messages as u64 {
                break;
            }
        }
        self.again |= names.len() == LITE_TOPICS_PER_ROUND && self.sources.is_empty();
        let agenda = lite::readers(locked, group, topic).agenda(client).expect("it was just seen");
        let later = agenda.entries().take(LITE_TOPICS_PER_ROUND + 1).find(|(at, _)| *at > now);
        self.wake_at = later.map_or(Timestamp::NEVER, |(at, _)| *at);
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
        let (group, offsets) = (self.group, locked.log.offsets(queue));
        let mut unknown = Track::default();
        let track = match locked.state.track(group, queue) {
            Some(track) => track,
            None => {
                let from_start = start == Start::First || offsets::is_young(&locked.log, queue);
                let offset =
                    if from_start { 0 } else { offsets.end.saturating_sub(1) }.max(offsets.start);
                if self.purpose == Purpose::Take {
                    // Stored before the first lease, so that a receipt always finds its track.
                    locked.change(Change::Committed { group, queue, offset });
                    self.unstored = Some(locked.log.mark());
                    return None;
                }
                unknown.commit(offset);
                &unknown
            }
        };

        let row = |(order, lease): (u64, Lease)| Row { order, at: lease.at, tag: lease.tag };
        let mut deadlines = track.deadlines(self.now);
        let (mut held, takes_fresh, due): (Vec<_>, _, _) = if self.ordered {
            let blocked_until = deadlines.next_back().filter(|_| !track.is_attempt(pop.attempt_id));
            let free = if blocked_until.is_some() { 0 } else { pop.max_messages };
            (track.leases().take(free).map(row).collect(), track.lease_count() == 0, blocked_until)
        } else {
            let is_mine =
                |row: &Row| pop.filter.may_match(row.tag) || !self.anyone_may_want(pop, row.tag);
            let due = track.due(self.now).take(SCANNED_ROWS).map(row).filter(is_mine);
            let most = if self.rivals.is_empty() { pop.max_messages } else { pop.max_messages * 4 };
            (due.take(most).collect(), track.lease_count() < MAX_LEASES, deadlines.next())
        };
        held.sort_unstable();

        let next = next_offset(&locked.log, queue, track);
        let fresh = next..if takes_fresh { offsets.end.max(next) } else { next };
        self.remaining += offsets.end.saturating_sub(next);
        if !held.is_empty() || !fresh.is_empty() {
            self.sources.push(Source { queue, held, fresh });
        } else if takes_fresh && locked.log.next_offset(queue) > next {
            self.unstored = Some(locked.log.mark());
            return None;
        }
        Some(due.unwrap_or(Timestamp::NEVER))
    }
}
