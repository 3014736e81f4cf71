//! A look at the messages that are in the log and in no queue yet: timers and half messages.

use rocketmq_common::{Record, Timestamp, property};
use rocketmq_store::Location;

use super::retention::unless_moved;
use super::timers::{Kind, from_order};
use crate::Broker;
use crate::error::Result;
use crate::ledger::topic::TopicId;

/// A message that waits for its time or its verdict.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Held {
    /// Where it is to be published.
    pub topic: String,
    /// Its unique id.
    pub id: String,
    /// When the broker took it.
    pub stored_at: Timestamp,
    /// When a timer fires, or a transaction's producer is next asked.
    pub due: Timestamp,
    /// For a transaction: who is asked.
    pub producer_group: Option<String>,
    /// For a transaction: how often it has been asked.
    pub checks: u32,
}

impl Held {
    fn of(record: Record, due: Timestamp) -> Self {
        let (topic, id, stored_at) = (record.topic().into(), record.id(), record.stamp().stored_at);
        Self { topic, id, stored_at, due, producer_group: None, checks: 0 }
    }
}

impl Broker {
    /// The messages of the next `limit` timers, except those that will not be published because they
    /// were recalled or their topic was deleted.
    pub async fn next_timers(&self, limit: usize) -> Result<Vec<Held>> {
        let (mut held, mut recalls) = (Vec::new(), Vec::new());
        for row in self.reader().peek_timers(limit).await? {
            let (topic, (due, kind)) = (TopicId(row.tag), from_order(row.order));
            let Some(bytes) = self.read_held(row.at).await? else { continue };
            if kind == Kind::Recall {
                recalls.push((due, topic, String::from_utf8_lossy(&bytes).into_owned()));
                continue;
            }
            let timer = Held::of(Record::parse(&bytes)?, due);
            if !recalls.contains(&(due, topic, timer.id.clone()))
                && self.lock().state.topics.contains_key(&topic)
            {
                held.push(timer);
            }
        }
        Ok(held)
    }

    /// The oldest `limit` transactions that have no verdict.
    pub async fn oldest_transactions(&self, limit: usize) -> Result<Vec<Held>> {
        let halves: Vec<_> =
            self.lock().state.transactions.iter().take(limit).map(|(_, it)| it.clone()).collect();
        let mut held = Vec::new();
        for half in halves {
            let Some(bytes) = self.read_held(half.at).await? else { continue };
            let record = Record::parse(&bytes)?;
            let producer_group = record.properties().get(property::PRODUCER_GROUP).map(Into::into);
            held.push(Held {
                producer_group,
                checks: half.checks,
                ..Held::of(record, half.check_at)
            });
        }
        Ok(held)
    }

    /// One that retention has just carried forward is left for the next look.
    async fn read_held(&self, at: Location) -> Result<Option<Vec<u8>>> {
        Ok(unless_moved(self.reader().record(at).await).await?)
    }
}
