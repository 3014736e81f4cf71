//! Asking producers about transactions that have no verdict, and giving up on them in the end.

use std::time::Duration;

use rocketmq_common::name::DISCARDED_TRANSACTIONS_TOPIC;
use rocketmq_common::{Message, PropertiesBuf, Record, Timestamp, property, sys_flag};

use super::{Verdict, close};
use crate::Broker;
use crate::error::Result;
use crate::ledger::transactions::Half;
use crate::ledger::{Change, Locked};
use crate::messaging::publish::Target;
use crate::messaging::retention::unless_damaged;

impl Broker {
    /// Deals with the transaction whose turn it is, and says when the next is due.
    pub(crate) async fn check_transactions(&self) -> Result<Timestamp> {
        let due = self.lock().state.transactions.next_check().filter(|(at, _)| *at <= self.now());
        if let Some((_, id)) = due {
            self.room().await;
            match unless_damaged(self.read_half(id).await)? {
                Some(Some(bytes)) => self.check_back(id, &Record::parse(&bytes)?)?,
                Some(None) => {}
                None => self.write()?.change(Change::HalfDecided(id)),
            }
        }
        let transactions = &mut self.lock().state.transactions;
        transactions.wake_at = transactions.next_check().map_or(Timestamp::NEVER, |(at, _)| at);
        Ok(transactions.wake_at)
    }

    fn check_back(&self, id: u64, record: &Record) -> Result<()> {
        let (mut locked, now) = (self.write()?, self.now());
        let due = locked.state.transactions.get(id).filter(|half| half.check_at <= now);
        let Some(half) = due.cloned() else { return Ok(()) };
        if half.checks >= self.settings().transaction_check_max {
            self.discard(&mut locked, record, half.checks, now)?;
            close(
                &mut locked,
                (id, half.topic),
                Verdict::Rollback,
                now.since(record.stamp().stored_at),
            );
            drop(locked);
            let (topic, id) = (record.topic(), record.id());
            tracing::warn!(topic, id, "no verdict came; moved to {DISCARDED_TRANSACTIONS_TOPIC}");
            return Ok(());
        }
        let interval = self.settings().transaction_check_interval.max(Duration::from_millis(1));
        let (checks, check_at) = (half.checks + 1, now + interval);
        locked.change(Change::Half { id, half: Half { checks, check_at, ..half } });
        drop(locked);

        let (properties, mut bytes) = (counted(record, checks), Vec::new());
        let message = Message { properties: properties.view(), ..*record.message() };
        message.encode(record.stamp(), &mut bytes);
        let group = record.properties().get(property::PRODUCER_GROUP).unwrap_or_default();
        self.clients().check_transaction(group, &Record::parse(&bytes)?);
        Ok(())
    }

    fn discard(
        &self,
        locked: &mut Locked,
        half: &Record,
        checks: u32,
        now: Timestamp,
    ) -> Result<()> {
        let topic = DISCARDED_TRANSACTIONS_TOPIC;
        let target = Target::new(self.provide_topic(locked, topic, 1)?, 0, now);
        let mut properties = counted(half, checks);
        properties.push_str(property::REAL_TOPIC, half.topic());
        let sys_flag = half.message().sys_flag & !sys_flag::TRANSACTION_MASK;
        let message = Message { topic, properties: properties.view(), sys_flag, ..*half.message() };
        self.republish(locked, target, &message);
        Ok(())
    }
}

/// The properties of a half message whose producer has been asked `checks` times.
fn counted(half: &Record, checks: u32) -> PropertiesBuf {
    let mut properties = half.properties().without(&[property::TRANSACTION_CHECK_TIMES]);
    properties.push(property::TRANSACTION_CHECK_TIMES, checks);
    properties
}
