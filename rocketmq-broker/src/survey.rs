//! Looking at the store of a broker that is not running. Nothing is written.

use std::ops::Range;
use std::sync::Arc;

use rocketmq_common::TopicConfig;
use rocketmq_store::{Disk, Findings, SegmentFacts, Survey};

use crate::StoreError;
use crate::ledger::Ledger;

/// What a broker would hold if it were started.
#[derive(Clone, Debug)]
pub struct StoreSurvey {
    /// The version of the store's format.
    pub format: u32,
    /// Oldest first.
    pub segments: Vec<SegmentFacts>,
    /// Whether the rest is known. It is not in a replica that was still catching up.
    pub is_whole: bool,
    /// In order of name, each with the offsets of its queues.
    pub topics: Vec<(Arc<TopicConfig>, Vec<Range<u64>>)>,
    /// The names of the consumer groups, in order.
    pub groups: Vec<String>,
    /// Lite topics, under all parents.
    pub lite_topics: usize,
    /// Timer messages, retries and recalls that are not yet due.
    pub pending_timers: u64,
    /// Half messages without a verdict.
    pub open_transactions: usize,
    /// Popped messages that have not been acknowledged.
    pub leases: usize,
}

impl StoreSurvey {
    /// Reads as much of `disk` as a start would. It blocks.
    pub fn of(disk: Arc<dyn Disk>) -> Result<Self, StoreError> {
        let Survey { format, segments, queues, pending_timers, state } =
            Survey::<Ledger>::of(disk)?;
        let (is_whole, ledger) = (state.is_some(), state.unwrap_or_default());
        let offsets = |queue| queues.get(&queue).cloned().unwrap_or_default();
        let topics = ledger.topics.values().map(|topic| {
            (topic.config.clone(), (0..topic.queues).map(|n| offsets(topic.id.queue(n))).collect())
        });
        let groups = ledger.groups.values().filter(|group| !group.retired);
        let (mut topics, mut groups): (Vec<_>, Vec<_>) =
            (topics.collect(), groups.map(|group| group.config.name.clone()).collect());
        topics.sort_unstable_by(|a, b| a.0.name.cmp(&b.0.name));
        groups.sort_unstable();
        Ok(Self {
            format,
            segments,
            is_whole,
            topics,
            groups,
            lite_topics: ledger.lite_topics,
            pending_timers,
            open_transactions: ledger.transactions.len(),
            leases: ledger.tracks().map(|(.., track)| track.lease_count()).sum(),
        })
    }

    /// Checks every byte of `disk`. It blocks, and tells `progress` how many segments are done, and
    /// of how many.
    pub fn verify(
        disk: Arc<dyn Disk>,
        progress: impl FnMut(usize, usize),
    ) -> Result<Findings, StoreError> {
        Survey::<Ledger>::verify(disk, progress)
    }
}
