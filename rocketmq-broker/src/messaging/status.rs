//! What operators ask: how full the broker is, and how far behind each group.

use std::ops::Range;
use std::sync::Arc;

use rocketmq_common::filter::Filter;
use rocketmq_common::{GroupConfig, TopicConfig};

use crate::Broker;
use crate::ledger::GroupId;
use crate::ledger::topic::{Subscription, Topic, Traffic};

/// The broker as a whole.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    /// The positions that the log spans.
    pub positions: Range<u64>,
    /// How many bytes have been appended and not yet stored.
    pub unstored_bytes: u64,
    /// Timer messages, retries and recalls that are not yet due.
    pub pending_timers: u64,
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

impl Broker {
    /// The broker as a whole.
    pub fn status(&self) -> Status {
        let locked = self.lock();
        Status {
            positions: locked.log.positions(),
            unstored_bytes: locked.log.mark().saturating_sub(self.progress().stored()),
            pending_timers: locked.log.pending_timers(),
            open_transactions: locked.state.transactions.len(),
            lite_topics: locked.state.lite_topics,
            lite_subscriptions: locked.state.lite_subscriptions,
        }
    }

    /// What has gone into and out of `topic`, or each topic, since the broker started. Topics and
    /// groups without any traffic are left out.
    pub fn traffic(&self, topic: Option<&str>) -> Vec<TopicTraffic> {
        let ledger = &self.lock().state;
        let describe = |topic: &Topic| {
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
        match topic {
            Some(name) => ledger.topic(name).ok().and_then(describe).into_iter().collect(),
            None => ledger.topics.values().filter_map(describe).collect(),
        }
    }

    /// How groups are getting on with the topics that they have consumed: all of them, or those of
    /// one group, one topic or both. In order of group, and then topic.
    pub fn consumption(&self, group: Option<&str>, topic: Option<&str>) -> Vec<Consumption> {
        let locked = self.lock();
        let ledger = &locked.state;
        let describe = |topic: &Topic, id: &GroupId, subscription: &Subscription| {
            let config = &ledger.groups.get(id)?.config;
            let has_consumed =
                !subscription.tracks.is_empty() || subscription.delivered.messages > 0;
            (has_consumed && group.is_none_or(|name| name == config.name)).then_some(())?;
            let progress = |number| {
                let queue = topic.id.queue(number);
                let (offsets, track) = (locked.log.offsets(queue), subscription.tracks.get(&queue));
                let within = |offset: u64| offset.clamp(offsets.start, offsets.end);
                let (next, leases) =
                    track.map_or((0, 0), |track| (track.next, track.lease_count()));
                QueueProgress {
                    committed: track.map(|track| track.committed()),
                    fetched: within(next.max(track.map_or(0, |track| track.pulled))),
                    lag: offsets.end - within(next) + leases as u64,
                    offsets,
                }
            };
            Some(Consumption {
                group: config.name.clone(),
                topic: topic.config.name.clone(),
                queues: (0..topic.config.read_queues).map(progress).collect(),
                delivered: subscription.delivered,
                sent_back: subscription.sent_back,
                dead_letters: subscription.dead_letters,
                pop_filters: subscription.poppers.live(self.now()).cloned().collect(),
            })
        };
        let topics: Vec<_> = match topic {
            Some(name) => ledger.topic(name).into_iter().collect(),
            None => ledger.topics.values().collect(),
        };
        let pairs =
            topics.into_iter().flat_map(|t| t.subscriptions.iter().map(move |(g, s)| (t, g, s)));
        let mut all: Vec<_> = pairs.filter_map(|(t, g, s)| describe(t, g, s)).collect();
        drop(locked);
        all.sort_unstable_by(|a, b| (&a.group, &a.topic).cmp(&(&b.group, &b.topic)));
        all
    }
}
