//! Copies of the ledger's counters, for metrics. No lock is held for more than one step, so a
//! broker of any size goes on taking sends while they are made.

use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use rocketmq_common::{GroupConfig, Timestamp, TopicConfig};
use rocketmq_store::QueueId;

use crate::ledger::tally::{Tally, Verdicts};
use crate::ledger::topic::{Topic, TopicId};
use crate::ledger::track::Track;
use crate::ledger::{GroupId, Locked};
use crate::{Broker, QueueProgress, Traffic};

/// The lite topics that one step looks at.
const STEP: usize = 2048;
/// The queues of one group and topic in which the oldest message is looked for.
const MAX_HEADS: usize = 2048;

pub(crate) struct TopicFigures {
    pub config: Arc<TopicConfig>,
    pub tally: Tally,
    pub verdicts: Verdicts,
    pub open_transactions: u64,
    pub groups: Vec<GroupFigures>,
}

pub(crate) struct GroupFigures {
    pub config: Arc<GroupConfig>,
    /// With the `redelivered`.
    pub delivered: Traffic,
    pub redelivered: Traffic,
    pub dead_letters: u64,
    /// Absent for a group that keeps its offsets to itself.
    pub backlog: Option<Backlog>,
}

#[derive(Default)]
pub(crate) struct Backlog {
    pub unfinished: Waiting,
    pub unfetched: Waiting,
}

/// Some messages, and the first of them in each queue.
#[derive(Default)]
pub(crate) struct Waiting {
    pub count: u64,
    heads: Vec<(QueueId, u64)>,
}

impl Waiting {
    fn add(&mut self, queue: QueueId, first: u64, count: u64) {
        self.count += count;
        if count > 0 && self.heads.len() < MAX_HEADS {
            self.heads.push((queue, first));
        }
    }
}

impl Backlog {
    fn add(&mut self, locked: &Locked, queue: QueueId, track: Option<&Track>) {
        let QueueProgress { offsets, committed, fetched, lag } =
            QueueProgress::of(locked, queue, track);
        self.unfinished.add(queue, committed.unwrap_or(0).max(offsets.start), lag);
        self.unfetched.add(queue, fetched, offsets.end - fetched);
    }
}

impl Broker {
    /// Each topic, oldest first, so that a limit on their number keeps the same ones.
    pub(crate) fn figures(&self) -> impl Iterator<Item = TopicFigures> {
        self.select(None).into_iter().filter_map(|id| self.topic_figures(id))
    }

    /// When the oldest of these messages was stored, unless none can be read.
    pub(crate) async fn oldest_of(&self, waiting: &Waiting) -> Option<Timestamp> {
        let mut oldest = None;
        for &(queue, offset) in &waiting.heads {
            let rows = self.reader().queue(queue, offset, 1).await.ok()?;
            let head = rows.first().map(|row| (row.at.position, queue, offset));
            oldest = oldest.into_iter().chain(head).min();
            tokio::task::coop::consume_budget().await;
        }
        let (_, queue, offset) = oldest?;
        self.stored_in(queue, offset).await.ok()?
    }

    fn topic_figures(&self, id: TopicId) -> Option<TopicFigures> {
        let groups = self
            .groups_of(id)
            .into_iter()
            .filter_map(|group| self.group_figures(id, group))
            .collect();
        let topics = &self.lock().state.topics;
        let Topic { config, tally, verdicts, open_transactions, .. } = topics.get(&id)?;
        Some(TopicFigures {
            config: config.clone(),
            tally: tally.clone(),
            verdicts: *verdicts,
            open_transactions: *open_transactions,
            groups,
        })
    }

    fn group_figures(&self, id: TopicId, group: GroupId) -> Option<GroupFigures> {
        let locked = self.lock();
        let (topic, subscription) =
            (locked.state.topics.get(&id)?, locked.state.subscription(group, id)?);
        let config = locked.state.groups.get(&group).filter(|group| !group.retired)?.config.clone();
        let is_lite = config.lite_parent() == Some(&topic.config.name);
        let mut figures = GroupFigures {
            config,
            delivered: subscription.delivered,
            redelivered: subscription.redelivered,
            dead_letters: subscription.dead_letters,
            backlog: None,
        };
        if is_lite {
            drop(locked);
            figures.backlog = self.lite_backlog(id, group);
        } else if !subscription.tracks.is_empty() {
            let backlog = figures.backlog.insert(Backlog::default());
            for queue in (0..topic.config.read_queues).map(|number| id.queue(number)) {
                backlog.add(&locked, queue, subscription.tracks.get(&queue));
            }
        }
        Some(figures)
    }

    /// Counts the lite topics that the group has read, or that one of its members has asked for.
    fn lite_backlog(&self, id: TopicId, group: GroupId) -> Option<Backlog> {
        let (mut backlog, mut after) = (Backlog::default(), Box::<str>::default());
        loop {
            let locked = self.lock();
            let (topic, subscription) =
                (locked.state.topics.get(&id)?, locked.state.subscription(group, id)?);
            let mut last = None;
            for (name, lite) in
                topic.lite.range::<str, _>((Excluded(&*after), Unbounded)).take(STEP)
            {
                let track = subscription.tracks.get(&lite.queue);
                if track.is_some()
                    || subscription.lite.as_ref().is_some_and(|it| !it.readers(name).is_empty())
                {
                    backlog.add(&locked, lite.queue, track);
                }
                last = Some(name);
            }
            let Some(last) = last else { return Some(backlog) };
            after = last.clone();
        }
    }
}
