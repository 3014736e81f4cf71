//! The operations of a scenario. Each tells the model what the broker has taken, and later what it
//! has confirmed. An error of the store ends the scenario.

use std::cell::{RefCell, RefMut};
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;
use rocketmq_broker::{
    Broker, Error, Flush, LiteAction, LiteSubscription, Pending, Pop, PopFrom, ResetTo, Retry,
    SendBack, SendOptions, Sent, Settings, StoreOptions, Verdict,
};
use rocketmq_common::filter::Filter;
use rocketmq_common::property::*;
use rocketmq_common::{GroupConfig, Message, MessageType, PropertiesBuf, Timestamp, TopicConfig};

use super::model::Certainty::{Maybe, Never, Sure};
use super::model::*;
use crate::lite::subscription;
use crate::rig::{MILLI, MINUTE, QUEUE, SECOND, TOPIC, pop, properties, taken};
use crate::transactions::{HALF, verdict};

/// A topic that is deleted and made again, with a new number in its flag and in its messages.
pub const DOOMED: &str = "doomed";
pub const LONGEST_LEASE: Duration = MINUTE;
pub const LONGEST_DELAY: Duration = Duration::from_mins(15);

pub type Outcome = Result<(), Error>;

pub fn settings(flush: Flush) -> Settings {
    Settings {
        store: StoreOptions {
            flush,
            segment_bytes: 48 << 10,
            segment_rows: 64,
            ..Default::default()
        },
        retention: RETENTION,
        transaction_check_interval: RETENTION / 2,
        transaction_check_max: 3,
        ..Settings::default()
    }
}

/// A running broker and its clients.
pub struct World<'a> {
    pub broker: &'a Broker,
    model: RefCell<&'a mut Model>,
    rng: RefCell<Rng>,
}

/// A message on its way.
struct Draft {
    id: Id,
    body: String,
    properties: PropertiesBuf,
}

impl Draft {
    fn message(&self) -> Message<'_> {
        Message { properties: self.properties.view(), ..Message::new(TOPIC, self.body.as_bytes()) }
    }
}

impl<'a> World<'a> {
    pub fn new(broker: &'a Broker, model: &'a mut Model, rng: Rng) -> Self {
        Self { broker, model: model.into(), rng: rng.into() }
    }

    pub fn model(&self) -> RefMut<'_, &'a mut Model> {
        self.model.borrow_mut()
    }

    fn below(&self, limit: usize) -> usize {
        self.rng.borrow_mut().usize(..limit)
    }

    fn pick<T>(&self, choices: impl IntoIterator<Item = T>) -> Option<T> {
        self.rng.borrow_mut().choice(Vec::from_iter(choices))
    }

    /// Mostly short, and sometimes up to `limit`.
    fn time_up_to(&self, limit: Duration) -> Duration {
        let limit = limit.as_millis() as usize / [1, 1, 20][self.below(3)];
        (1 + self.below(limit) as u32) * MILLI
    }

    pub fn advance(&self, time: Duration) {
        self.broker.clock().advance(time);
        self.model().now = self.broker.clock().now();
    }

    pub async fn provide(&self) -> Outcome {
        for group in Group::ALL {
            let config = GroupConfig { max_retries: MAX_RETRIES, ..GroupConfig::new(group.name()) };
            drop(self.broker.put_group(config)?);
        }
        self.broker
            .put_topic(TopicConfig::new(TOPIC, 2).of_type(MessageType::Mixed))?
            .stored()
            .await
    }

    /// Moves the clock, and races some operations against each other and the background work.
    pub async fn round(&self) -> Outcome {
        self.advance(self.time_up_to(RETENTION / 2));
        let operations = (0..12).map(async |number| {
            for _ in 0..self.below(4) {
                tokio::task::yield_now().await;
            }
            if number == 0 { self.broker.catch_up().await } else { self.operate().await }
        });
        join_all(operations).await.into_iter().collect::<Outcome>()?;
        self.observe().await
    }

    async fn operate(&self) -> Outcome {
        match self.below(32) {
            0..3 => self.send().await,
            3 => self.send_batch().await,
            4..7 => self.send_timer().await,
            7 => self.recall().await,
            8..11 => self.send_half().await,
            11..13 => self.end_transaction().await,
            13..21 => self.pop(Group::ALL[self.below(3)], 1 + self.below(4)).await.map(drop),
            21..28 => self.use_receipt().await,
            28 => self.send_back().await,
            _ => self.set_register().await,
        }
    }

    fn draft(&self, pairs: &[(&str, &str)]) -> Draft {
        let (id, mut properties) = (self.model().next_id(), properties(pairs));
        properties.push(UNIQUE_ID, id).push_str(TAGS, ["a", "a", "b"][self.below(3)]);
        match self.below(4) {
            0 => _ = properties.push(PRIORITY, self.below(2)),
            1 | 2 => _ = properties.push(MESSAGE_GROUP, self.below(2)),
            _ => {}
        }
        let lite = LITE_TOPICS.get(self.below(4));
        lite.map(|(name, _)| properties.push_str(LITE_TOPIC, name));
        self.model()
            .topics
            .insert(id, [TOPIC].into_iter().chain(lite.map(|lite| lite.1)).collect());
        // Some span several sectors, so that they can be torn.
        Draft { id, body: format!("{id}{}", " ".repeat(self.below(4).pow(6))), properties }
    }

    fn allow(&self, id: Id, not_before: Timestamp) {
        let topics = self.model().topics[&id].clone();
        topics.into_iter().for_each(|topic| self.model().allow(id, topic, not_before));
    }

    fn confirm_send(&self, id: Id, sent: &Sent) {
        let mut model = self.model();
        model.promise_all(id, Sure);
        model.promises.get_mut(&(id, TOPIC)).unwrap().place =
            Some((sent.queue_id, sent.queue_offset));
    }

    async fn send(&self) -> Outcome {
        let draft = self.draft(&[]);
        let pending = self.broker.send(&draft.message(), &SendOptions::default())?;
        self.allow(draft.id, Timestamp(0));
        self.confirm_send(draft.id, &pending.stored().await?);
        Ok(())
    }

    async fn send_batch(&self) -> Outcome {
        let drafts = [(); 3].map(|()| self.draft(&[]));
        let (ids, messages) =
            (drafts.each_ref().map(|d| d.id), drafts.each_ref().map(Draft::message));
        let pending = self.broker.send_batch(&messages, &SendOptions::default())?;
        ids.iter().for_each(|&id| self.allow(id, Timestamp(0)));
        self.model().batches.push(ids);
        ids.iter()
            .zip(pending.stored().await?)
            .for_each(|(&id, sent)| self.confirm_send(id, &sent));
        Ok(())
    }

    async fn send_timer(&self) -> Outcome {
        let due = self.broker.clock().now() + self.time_up_to(LONGEST_DELAY);
        let draft = self.draft(&[(DELIVER_AT, &due.to_string())]);
        let pending = self.broker.send(&draft.message(), &SendOptions::default())?;
        self.allow(draft.id, due);
        let handle = pending.stored().await?.recall_handle.unwrap();
        self.model().promise_all(draft.id, Sure);
        self.model().handles.push((draft.id, *handle));
        Ok(())
    }

    async fn recall(&self) -> Outcome {
        let Some((id, handle)) = self.model().handles.pop() else { return Ok(()) };
        let pending = match self.broker.recall(&handle).await {
            Err(Error::IllegalOperation(_)) if handle.due <= self.model().now => return Ok(()),
            taken => taken?,
        };
        self.model().promise_all(id, Maybe);
        pending.stored().await?;
        self.model().promise_all(id, Never);
        Ok(())
    }

    async fn send_half(&self) -> Outcome {
        let draft = self.draft(&HALF);
        let pending = self.broker.send(&draft.message(), &SendOptions::default())?;
        self.model().allow(draft.id, DISCARDS, Timestamp(0));
        let position = pending.stored().await?.position;
        self.model().halves.insert(draft.id, Half { position, may_be_rolled_back: false });
        Ok(())
    }

    async fn end_transaction(&self) -> Outcome {
        let recent = self.pick(self.model().halves.keys().rev().take(6).copied());
        let Some(id) = recent else { return Ok(()) };
        self.end(id, [Verdict::Commit, Verdict::Commit, Verdict::Rollback][self.below(3)]).await
    }

    pub async fn end(&self, id: Id, wish: Verdict) -> Outcome {
        let position = self.model().halves[&id].position;
        let stands = match (self.broker.end_transaction(&verdict(position, wish)).await, wish) {
            // Its verdict has expired too. The audit tells if it was lost instead.
            (Err(Error::NoSuchMessage(_)), _)
                if position < self.broker.status().positions.start =>
            {
                return Ok(());
            }
            (Err(Error::IllegalOperation(_)), Verdict::Commit) => Verdict::Rollback,
            (Err(Error::IllegalOperation(_)), Verdict::Rollback) => Verdict::Commit,
            (taken, _) => {
                let pending = taken?;
                match wish {
                    Verdict::Commit => self.allow(id, Timestamp(0)),
                    Verdict::Rollback => {
                        self.model().halves.get_mut(&id).unwrap().may_be_rolled_back = true
                    }
                }
                pending.stored().await.map(|()| wish)?
            }
        };
        self.model().decide(id, stands);
        Ok(())
    }

    /// Returns the messages that came.
    pub async fn pop(&self, group: Group, max_messages: usize) -> Result<Vec<Id>, Error> {
        let (invisible, filter) = (self.time_up_to(LONGEST_LEASE), Filter::tags("a").unwrap());
        let plain = Pop { group: group.name(), max_messages, invisible, ..pop() };
        let pop = match group {
            Group::Plain => plain,
            Group::Ordered => Pop { ordered: true, filter: &filter, ..plain },
            Group::Lite => {
                let lite_topics = &LITE_TOPICS.map(|(name, _)| name.to_owned());
                let all = subscription("client", LiteAction::Replace);
                let all = LiteSubscription { group: group.name(), lite_topics, ..all };
                drop(self.broker.subscribe_lite(&all).await?);
                Pop { from: PopFrom::LiteTopicsOf("client"), ..plain }
            }
        };
        let batch = taken(&pop, &self.broker.pop(&pop).await?);
        let ids = batch.iter().map(|taken| id_of(taken)).collect();
        self.model().deliver(group, batch, self.starts());
        Ok(ids)
    }

    async fn use_receipt(&self) -> Outcome {
        let open =
            self.pick(self.model().leases.iter().filter(|l| l.1.finished != Sure).map(|l| *l.0));
        let Some((group, id)) = open else { return Ok(()) };
        match self.below(5) {
            0 => self.hide(group, id).await,
            how => self.finish(group, id, how == 1).await,
        }
    }

    pub fn lease(&self, group: Group, id: Id) -> RefMut<'_, Lease> {
        RefMut::map(self.model(), |model| model.leases.get_mut(&(group, id)).unwrap())
    }

    /// Only a pop that a crash may have lost has a receipt that runs out.
    fn may_be_refused(&self, lease: &Lease) -> bool {
        lease.recorded == Never && lease.latest.receipt.deadline() <= self.model().now
    }

    pub async fn finish(&self, group: Group, id: Id, as_dead_letter: bool) -> Outcome {
        let before = self.lease(group, id).clone();
        let taken = match as_dead_letter {
            true => self.broker.dead_letter(&before.latest.claim()).await,
            false => self.broker.ack(&before.latest.claim()),
        };
        let lease = self.lease(group, id).clone();
        let is_stale = lease.deliveries > before.deliveries;
        let pending = match taken {
            Err(Error::BadReceipt(_)) if is_stale || self.may_be_refused(&lease) => return Ok(()),
            taken => taken?,
        };
        if lease.finished == Never {
            self.lease(group, id).finished = Maybe;
        }
        if as_dead_letter {
            self.model().allow(id, group.dead_letters(), Timestamp(0));
        }
        pending.stored().await?;
        self.lease(group, id).finished = Sure;
        if as_dead_letter && lease.finished == Never && lease.recorded != Never {
            self.model().promise(id, group.dead_letters(), Sure);
        }
        Ok(())
    }

    async fn hide(&self, group: Group, id: Id) -> Outcome {
        let (lease, time) = (self.lease(group, id).clone(), self.time_up_to(LONGEST_LEASE));
        let may_be_over = lease.finished != Never || lease.deliveries > MAX_RETRIES;
        let (receipt, mark) = match self.broker.change_invisible(&lease.latest.claim(), time, false)
        {
            Err(Error::BadReceipt(_)) if may_be_over || self.may_be_refused(&lease) => {
                return Ok(());
            }
            taken => taken?.into_parts(),
        };
        let until = receipt.deadline();
        self.lease(group, id).hidden_until = until;
        self.lease(group, id).surely_hidden_until = lease.surely_hidden_until.min(until);
        self.broker.progress().wait(mark).await?;
        let mut lease = self.lease(group, id);
        if lease.hidden_until == until {
            (lease.surely_hidden_until, lease.latest.receipt) = (until, receipt);
        }
        Ok(())
    }

    async fn send_back(&self) -> Outcome {
        let newest = self.model().seen[0].last().map(|m| (id_of(m), m.stamp));
        let is_new = |(id, _): &_| !self.model().promises.contains_key(&(*id, RETRIES));
        let Some((id, stamp)) = newest.filter(is_new) else { return Ok(()) };
        let (position, retry) = (stamp.position, Retry::Level(1));
        let request = SendBack { group: "pull", position, retry, max_retries: None };
        let pending = match self.broker.send_back(&request).await {
            Err(Error::NoSuchMessage(_)) if stamp.queue_offset < self.starts()[0] => return Ok(()),
            taken => taken?,
        };
        self.model().allow(id, RETRIES, self.broker.clock().now() + SECOND);
        pending.stored().await?;
        self.model().promise(id, RETRIES, Sure);
        Ok(())
    }

    async fn set_register(&self) -> Outcome {
        let (broker, number) = (self.broker, self.model().next_id());
        let (register, value, mark) = match self.below(5) {
            0 => {
                let offset = self.below(8) as u64;
                (
                    Register::CommittedOffset,
                    offset,
                    mark(broker.commit_offset("pull", QUEUE, offset)?),
                )
            }
            1 => {
                let reset = broker.reset_offsets("reset", TOPIC, Some(0), ResetTo::End).await?;
                let (offsets, mark) = reset.into_parts();
                (Register::ResetOffset, offsets[0].1, mark)
            }
            2 => {
                let config = GroupConfig { broker_id: number.into(), ..GroupConfig::new("tuned") };
                (Register::GroupSetting, number.into(), mark(broker.put_group(config)?))
            }
            3 => {
                let set =
                    broker.set_terms("pull", TOPIC, |terms| terms.pop_share = number as i32)?;
                (Register::Terms, number.into(), mark(set))
            }
            _ => (Register::Incarnation, number.into(), self.recreate_topic(number)?),
        };
        let serial = self.model().write(register, value);
        broker.progress().wait(mark).await?;
        self.model().confirm(register, serial);
        Ok(())
    }

    /// Leaves a timer and a lite topic that expires in each life of the topic.
    fn recreate_topic(&self, number: Id) -> Result<u64, Error> {
        let mut config = TopicConfig { sys_flag: number as i32, ..TopicConfig::new(DOOMED, 1) };
        config.attributes.insert("lite.topic.expiration".into(), "1".into());
        drop(self.broker.delete_topic(DOOMED)?);
        let mut last = mark(self.broker.put_topic(config)?);
        for pair in [(LITE_TOPIC, "a"), (DELAY_SECONDS, "400")] {
            let (body, properties) = (number.to_string(), properties(&[pair]));
            let message =
                Message::new(DOOMED, body.as_bytes()).with_properties(properties.view().as_str());
            last = mark(self.broker.send(&message, &SendOptions::default())?);
        }
        Ok(last)
    }
}

fn mark<T>(pending: Pending<T>) -> u64 {
    pending.into_parts().1
}
