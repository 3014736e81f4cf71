//! Half messages and their verdicts.
//!
//! A half message is in the log but in no queue. Its verdict closes it and, for a commit,
//! publishes a copy in the same atomic append, so only the first verdict can have an effect.

mod check_back;

use std::ops::ControlFlow;
use std::time::Duration;

use rocketmq_common::{Message, Record, Stamp, Timestamp, property, sys_flag};
use rocketmq_store::{Key, Label};

use super::publish::Target;
use super::retention::unless_moved;
use crate::error::{Error, Result};
use crate::ledger::topic::{Topic, TopicId};
use crate::ledger::transactions::Half;
use crate::ledger::{Change, Locked};
use crate::{Broker, Pending};

/// How a transaction ends. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Publish the message.
    Commit = 1,
    /// Drop it.
    Rollback = 2,
}

/// A producer's verdict on a half message.
#[derive(Clone, Copy, Debug)]
pub struct EndTransaction<'a> {
    /// The position that the send returned.
    pub position: u64,
    /// The producer group, which must be the message's.
    pub producer_group: &'a str,
    /// The topic, which must be the message's if it is given.
    pub topic: Option<&'a str>,
    /// The message's unique id, likewise.
    pub unique_id: Option<&'a str>,
    /// The verdict.
    pub verdict: Verdict,
    /// Whether it answers a check-back.
    pub from_check: bool,
}

pub(super) fn check_half(message: &Message, delayed: bool) -> Result<()> {
    let illegal = |why: &str| Err(Error::IllegalMessage(format!("a transactional message {why}")));
    match message.properties.get(property::PRODUCER_GROUP) {
        None => illegal("must name its producer group in PGROUP"),
        Some(_) if delayed => illegal("cannot be delayed"),
        Some(_) => Ok(()),
    }
}

/// How long the producer asked to be left alone.
pub(super) fn immunity(message: &Message) -> Option<Duration> {
    message.properties.get(property::CHECK_IMMUNITY_SECONDS)?.parse().ok().map(Duration::from_secs)
}

/// Finds the verdict of a closed transaction. Topics' scopes are all below this one.
fn verdict_key(id: u64) -> Key {
    Key::new(u64::MAX, &id.to_le_bytes())
}

impl Broker {
    /// Gives a transaction its verdict. Repeating that verdict succeeds and does nothing; the
    /// other one is refused.
    pub async fn end_transaction(&self, end: &EndTransaction<'_>) -> Result<Pending<()>> {
        let id = end.position;
        if let Some(bytes) = self.read_half(id).await? {
            let half = Record::parse(&bytes)?;
            self.check_verdict(end, &half)?;
            let mut locked = self.write()?;
            if let Some(&Half { topic, .. }) = locked.state.transactions.get(id) {
                if end.verdict == Verdict::Commit {
                    let target = Target::new(topic, half.stamp().queue_id, self.now());
                    self.commit(&mut locked, Target { prepared_position: id, ..target }, &half);
                }
                close(
                    &mut locked,
                    (id, topic),
                    end.verdict,
                    self.now().since(half.stamp().stored_at),
                );
                return Ok(self.pending(locked, ()));
            }
        }
        match self.verdict_of(id).await? {
            Some(first) if first == end.verdict as u8 => Ok(self.pending(self.lock(), ())),
            Some(_) => {
                Err(Error::IllegalOperation("the transaction has had the other verdict".into()))
            }
            None => Err(Error::NoSuchMessage(format!("there is no transaction at position {id}"))),
        }
    }

    fn commit(&self, locked: &mut Locked, target: Target, half: &Record) {
        let properties = half.properties().without(&[property::TRANSACTIONAL]);
        let sys_flag =
            half.message().sys_flag & !sys_flag::TRANSACTION_MASK | sys_flag::TRANSACTION_COMMIT;
        let message = Message { properties: properties.view(), sys_flag, ..*half.message() };
        self.republish(locked, target, &message);
    }

    /// The number of a closed transaction's verdict, until that expires.
    async fn verdict_of(&self, id: u64) -> Result<Option<u8>> {
        self.pending(self.lock(), ()).stored().await?;
        let is_verdict = |bytes: &[u8]| match bytes.split_first() {
            Some((&verdict, of)) if of == id.to_le_bytes() => ControlFlow::Break(verdict),
            _ => ControlFlow::Continue(()),
        };
        let ever = Timestamp(0)..Timestamp::NEVER;
        Ok(self.reader().find(verdict_key(id), id, ever, is_verdict).await?)
    }

    fn check_verdict(&self, end: &EndTransaction, half: &Record) -> Result<()> {
        let refuse = |why: &str| Err(Error::IllegalOperation(format!("the verdict {why}")));
        let differs =
            |given: Option<&str>, name| given.is_some() && given != half.properties().get(name);
        if differs(Some(end.producer_group), property::PRODUCER_GROUP) {
            return refuse("comes from another producer group");
        }
        if end.topic.is_some_and(|topic| topic != half.topic())
            || differs(end.unique_id, property::UNIQUE_ID)
        {
            return refuse("is for another message");
        }
        let patience =
            immunity(half.message()).map(|own| own.max(self.settings().transaction_timeout));
        if !end.from_check
            && patience.is_some_and(|limit| self.now() > half.stamp().stored_at + limit)
        {
            return refuse("comes after the message's immunity time; a check-back will ask for it");
        }
        Ok(())
    }

    /// Stores a half message, and returns its position.
    pub(super) fn prepare(&self, locked: &mut Locked, target: Target, message: &Message) -> u64 {
        let Target { topic, queue_id, now, .. } = target;
        let queue_offset = locked.log.next_offset(topic.queue(queue_id));
        let half =
            Message { sys_flag: message.sys_flag | sys_flag::TRANSACTION_PREPARED, ..*message };
        let at = locked.log.append(&[], |position, out| {
            let stamp =
                Stamp { queue_id, queue_offset, position, stored_at: now, prepared_position: 0 };
            half.encode(&stamp, out);
        });
        let check_at = now + immunity(message).unwrap_or(self.settings().transaction_timeout);
        locked.change(Change::Half {
            id: at.position,
            half: Half { at, topic, checks: 0, check_at },
        });
        if check_at < locked.state.transactions.wake_at {
            locked.state.transactions.wake_at = check_at;
            self.0.check_alarm.notify_one();
        }
        at.position
    }

    /// The record of a transaction, if it is open.
    pub(crate) async fn read_half(
        &self,
        id: u64,
    ) -> Result<Option<Vec<u8>>, rocketmq_store::Error> {
        loop {
            let Some(at) = self.lock().state.transactions.get(id).map(|half| half.at) else {
                return Ok(None);
            };
            if let Some(bytes) = unless_moved(self.reader().record(at).await).await? {
                return Ok(Some(bytes));
            }
        }
    }
}

fn close(locked: &mut Locked, (id, topic): (u64, TopicId), verdict: Verdict, waited: Duration) {
    locked.log.append(&[Label::key(verdict_key(id))], |_, out| {
        out.push(verdict as u8);
        out.extend(id.to_le_bytes());
    });
    locked.change(Change::HalfDecided(id));
    let Topic { tally, verdicts, .. } = locked.state.topic_mut(topic);
    tally.decide(waited);
    let mut verdicts = *verdicts;
    match verdict {
        Verdict::Commit => verdicts.committed += 1,
        Verdict::Rollback => verdicts.rolled_back += 1,
    }
    locked.change(Change::Verdicts { topic, verdicts });
}
