//! What operators ask: how full the broker is, and how far behind each group.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use rocketmq_common::filter::Filter;
use rocketmq_common::{GroupConfig, TopicConfig};
use rocketmq_store::{QueueId, Space};

use crate::ledger::topic::{TopicId, Traffic};
use crate::ledger::track::Track;
use crate::ledger::{GroupId, Locked};
use crate::{Broker, TimerCounts};

/// The broker as a whole.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    /// The positions that the log spans.
    pub positions: Range<u64>,
    /// About how many bytes it takes, here or in a tier.
    pub log_bytes: u64,
    /// Its file system as the store last measured it, unless that has no size.
    pub disk: Option<Space>,
    /// The free bytes below which sends are refused.
    pub disk_floor: u64,
    /// Why segments are not reaching the tier, if they are not.
    pub tier_failure: Option<String>,
    /// How many bytes have been appended and not yet stored.
    pub unstored_bytes: u64,
    /// Timer messages, retries and recalls that are not yet due.
    pub pending_timers: u64,
    /// How long the earliest of them is overdue. Zero while the log is read-only, as a replica's is.
    pub timers_overdue: Duration,
    /// How many there have been.
    pub timers: TimerCounts,
    /// Topics, the broker's own included.
    pub topics: usize,
    /// Half messages without a verdict.
    pub open_transactions: usize,
    /// Lite topics, under all parents.
    pub lite_topics: usize,
    /// Lite subscriptions, of all clients.
    pub lite_subscriptions: usize,
}

/// One topic's counters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicTraffic {
    /// The topic.
    pub topic: Arc<TopicConfig>,
    /// What has been published in it.
    pub published: Traffic,
    /// Each group, with what it has been given and how many of those it has sent back.
    pub groups: Vec<(Arc<GroupConfig>, Traffic, u64)>,
}

/// One group on one topic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Consumption {
    /// The group.
    pub group: String,
    /// The topic.
    pub topic: String,
    /// The topic's readable queues, in order.
    pub queues: Vec<QueueProgress>,
    /// What the group has been given since the broker started.
    pub delivered: Traffic,
    /// How many of those it has sent back.
    pub sent_back: u64,
    /// How many have become dead letters.
    pub dead_letters: u64,
    /// The filters with which its members have popped lately. More than one is a mistake.
    pub pop_filters: Vec<Filter>,
}

/// One group in one queue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueueProgress {
    /// The queue's readable offsets.
    pub offsets: Range<u64>,
    /// Everything before this offset is consumed, if the group has an offset here.
    pub committed: Option<u64>,
    /// The offset up to which the group has pulled or popped.
    pub fetched: u64,
    /// How many messages it has yet to finish, fetched or not.
    pub lag: u64,
}

impl QueueProgress {
    pub(super) fn of(locked: &Locked, queue: QueueId, track: Option<&Track>) -> Self {
        let offsets = locked.log.offsets(queue);
        let within = |offset: u64| offset.clamp(offsets.start, offsets.end);
        let (next, leases) = track.map_or((0, 0), |track| (track.next, track.lease_count()));
        Self {
            committed: track.map(Track::committed),
            fetched: within(next.max(track.map_or(0, |track| track.pulled))),
            lag: offsets.end - within(next) + leases as u64,
            offsets,
        }
    }
}

impl Broker {
    /// The broker as a whole.
    pub fn status(&self) -> Status {
        let locked = self.lock();
        let (space, disk_floor) = locked.log.space();
        Status {
            positions: locked.log.positions(),
            log_bytes: locked.log.size(),
            disk: (space != Space::UNLIMITED).then_some(space),
            disk_floor,
            tier_failure: self.0.tier_failure.lock().clone(),
            unstored_bytes: locked.log.mark().saturating_sub(self.progress().stored()),
            pending_timers: locked.log.pending_timers(),
            timers_overdue: match locked.log.check_writable() {
                Ok(()) => self.now().since(super::timers::next_due(&locked)),
                Err(_) => Duration::ZERO,
            },
            timers: locked.state.timers,
            topics: locked.state.topics.len(),
            open_transactions: locked.state.transactions.len(),
            lite_topics: locked.state.lite_topics,
            lite_subscriptions: locked.state.lite_subscriptions,
        }
    }

    /// What has gone into and out of `topic`, or each topic, since the broker started. Topics and
    /// groups without any traffic are left out.
    pub fn traffic(&self, topic: Option<&str>) -> Vec<TopicTraffic> {
        let describe = |id| {
            let ledger = &self.lock().state;
            let topic = ledger.topics.get(&id)?;
            let served = topic.subscriptions.iter().filter(|(_, each)| each.delivered.messages > 0);
            let groups = served.filter_map(|(id, each)| {
                Some((ledger.groups.get(id)?.config.clone(), each.delivered, each.sent_back))
            });
            let (published, groups) = (topic.traffic, Vec::from_iter(groups));
            (published.messages > 0 || !groups.is_empty()).then(|| TopicTraffic {
                topic: topic.config.clone(),
                published,
                groups,
            })
        };
        self.select(topic).into_iter().filter_map(describe).collect()
    }

    /// How groups are getting on with the topics that they have consumed: all of them, or those of
    /// one group, one topic or both. In order of group, and then topic.
    pub fn consumption(&self, group: Option<&str>, topic: Option<&str>) -> Vec<Consumption> {
        let Ok(wanted) = group.map(|name| self.lock().state.group_id(name)).transpose() else {
            return Vec::new();
        };
        let mut all = Vec::new();
        for id in self.select(topic) {
            let groups = wanted.map(|group| vec![group]).unwrap_or_else(|| self.groups_of(id));
            all.extend(groups.into_iter().filter_map(|group| self.consumption_of(group, id)));
        }
        all.sort_unstable_by(|a, b| (&a.group, &a.topic).cmp(&(&b.group, &b.topic)));
        all
    }

    fn consumption_of(&self, group: GroupId, id: TopicId) -> Option<Consumption> {
        let locked = self.lock();
        let (topic, subscription) =
            (locked.state.topics.get(&id)?, locked.state.subscription(group, id)?);
        (!subscription.tracks.is_empty() || subscription.delivered.messages > 0).then_some(())?;
        let queues = (0..topic.config.read_queues).map(|number| id.queue(number));
        Some(Consumption {
            group: locked.state.groups.get(&group)?.config.name.clone(),
            topic: topic.config.name.clone(),
            queues: queues
                .map(|queue| QueueProgress::of(&locked, queue, subscription.tracks.get(&queue)))
                .collect(),
            delivered: subscription.delivered,
            sent_back: subscription.sent_back,
            dead_letters: subscription.dead_letters,
            pop_filters: subscription.poppers.live(self.now()).cloned().collect(),
        })
    }

    /// The topic of this name, or else all of them, oldest first. Whoever looks at many takes the
    /// lock anew for each, so that no send waits for the lot.
    pub(super) fn select(&self, name: Option<&str>) -> Vec<TopicId> {
        let mut ids: Vec<_> = match name {
            Some(name) => self.lock().state.topic_id(name).into_iter().collect(),
            None => self.lock().state.topics.keys().copied().collect(),
        };
        ids.sort_unstable();
        ids
    }

    /// Oldest first.
    pub(super) fn groups_of(&self, id: TopicId) -> Vec<GroupId> {
        let topics = &self.lock().state.topics;
        let mut groups: Vec<_> =
            topics.get(&id).into_iter().flat_map(|it| it.subscriptions.keys().copied()).collect();
        groups.sort_unstable();
        groups
    }
}
