//! How much a ledger may hold. All of it is in memory, and clients can ask for more of each.

use super::topic::{Topic, TopicId};
use super::{GroupId, Ledger};
use crate::error::{Error, Result};

#[derive(Debug)]
pub(crate) struct Capacity {
    topics: usize,
    groups: usize,
    transactions: usize,
    tracks: usize,
}

impl Default for Capacity {
    fn default() -> Self {
        Self { topics: 1_000_000, groups: 1_000_000, transactions: 1_000_000, tracks: 20_000_000 }
    }
}

fn check(count: usize, limit: usize, things: &'static str) -> Result<()> {
    if count < limit { Ok(()) } else { Err(Error::Full { things, limit }) }
}

impl Topic {
    pub(super) fn track_count(&self) -> usize {
        self.subscriptions.values().map(|subscription| subscription.tracks.len()).sum()
    }
}

impl Ledger {
    pub fn check_room_for_topic(&self) -> Result<()> {
        check(self.topics.len(), self.capacity.topics, "topics")?;
        check(self.topics_made as usize, TopicId::LIMIT as usize, "topics in the life of its store")
    }

    pub fn check_room_for_group(&self) -> Result<()> {
        check(self.groups.len(), self.capacity.groups, "consumer groups")
    }

    pub fn check_room_for_transaction(&self) -> Result<()> {
        check(self.transactions.len(), self.capacity.transactions, "open transactions")
    }

    /// A group that has begun on a topic is never stopped.
    pub fn check_room_for_offsets(&self, group: GroupId, topic: TopicId) -> Result<()> {
        check(self.track_count, self.capacity.tracks, "offsets of groups").or_else(|full| {
            self.subscription(group, topic).filter(|it| !it.tracks.is_empty()).map(drop).ok_or(full)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rocketmq_common::{Clock, GroupConfig, Message, Properties, Timestamp, TopicConfig};

    use crate::{Broker, MemoryDisk, Pop, QueueRef, SendOptions, Settings};

    #[track_caller]
    fn assert_full<T>(outcome: Result<T, crate::Error>, limit: &str) {
        let refusal = outcome.err().unwrap().to_string();
        assert!(refusal.ends_with(limit), "{refusal}");
    }

    #[tokio::test]
    async fn at_each_limit_what_is_new_is_refused_by_name_until_something_goes() {
        let (disk, clock) = (Arc::<MemoryDisk>::default(), Clock::manual(Timestamp(1)));
        let broker = Broker::open(Settings::default(), disk, clock).await.unwrap();
        let topics = broker.topics().len() + 1;
        broker.lock().state.capacity =
            super::Capacity { topics, groups: 2, transactions: 1, tracks: 1 };

        drop(broker.put_topic(TopicConfig::new("t", 1)).unwrap());
        assert_full(broker.put_topic(TopicConfig::new("u", 1)), &format!("{topics} topics"));

        let properties = Properties::new("TRAN_MSG\u{1}true\u{2}PGROUP\u{1}p");
        let half = Message { properties, ..Message::new("t", b"") };
        drop(broker.send(&half, &SendOptions::default()).unwrap());
        assert_full(broker.send(&half, &SendOptions::default()), "1 open transactions");

        let commit = |group| broker.commit_offset(group, QueueRef { topic: "t", queue_id: 0 }, 0);
        drop([commit("g").unwrap(), commit("g").unwrap()]);
        assert_full(commit("h"), "1 offsets of groups");
        assert_full(broker.pop(&Pop::new("h", "t")).await, "1 offsets of groups");
        assert_full(broker.put_group(GroupConfig::new("i")), "2 consumer groups");

        drop(broker.delete_group("g", false).unwrap());
        drop(commit("h").unwrap());
        drop(broker.delete_topic("t").unwrap());
        assert_eq!(broker.lock().state.track_count, 0);
    }
}
