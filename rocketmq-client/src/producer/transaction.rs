//! Transactions: a half message is stored first, and published only by a commit.

use std::sync::Arc;

use rocketmq_common::{OffsetId, name, property, sys_flag};
use rocketmq_remoting::Frame;
use rocketmq_remoting::header::{CheckTransaction, EndTransaction};

use super::{Parcel, Producer, Sent};
use crate::inbound::Subject;
use crate::membership::Membership;
use crate::{Client, Error, Message, Received, Result};

/// What became of the local work behind a half message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It is done: publish the message.
    Commit,
    /// It failed: discard the message.
    Rollback,
    /// It is not known yet: ask again later.
    Unknown,
}

/// Sends half messages, and answers brokers that ask about those left open. Clones share it.
#[derive(Clone)]
pub struct TransactionProducer {
    producer: Producer,
    membership: Arc<Membership>,
}

/// A stored half message. If it is dropped, or its verdict fails, the broker asks the checker.
#[must_use = "commit it or roll it back"]
pub struct Transaction {
    producer: Producer,
    sent: Sent,
}

impl Producer {
    /// Joins a producer group in order to send transactions.
    ///
    /// Brokers ask any member's `checker` about the group's half messages that have no verdict. It
    /// is connected to the brokers of `topics` from the start, so that it also settles what an
    /// earlier process left open.
    pub async fn transactional<F>(
        self,
        group: &str,
        topics: &[&str],
        checker: impl Fn(Received) -> F + Send + Sync + 'static,
    ) -> Result<TransactionProducer>
    where
        F: Future<Output = Verdict> + Send + 'static,
    {
        name::check_group(group)?;
        let client = self.client.clone();
        let on_check = move |address: &str, request: &Frame| {
            let header: CheckTransaction = request.header()?;
            let half = Received::first(&request.body, header.broker_name.unwrap_or_default())?;
            let verdict = checker(half.clone());
            let (client, address, request) = (client.clone(), address.to_owned(), request.clone());
            tokio::spawn(async move {
                if let Err(error) = answer(&client, &address, &request, &half, verdict.await).await
                {
                    tracing::warn!(id = half.id(), %error, "could not answer a transaction check");
                }
            });
            Ok(())
        };
        let listening =
            self.client.0.listeners.listen(Subject::ProducerGroup(group.into()), on_check)?;
        let membership = Membership::of_producer(&self.client, group, Some(listening));
        topics.iter().for_each(|topic| membership.member.follow(topic));
        membership.member.join().await?;
        let producer = Self { group: group.into(), ..self };
        Ok(TransactionProducer { producer, membership: Arc::new(membership) })
    }
}

impl TransactionProducer {
    /// Stores a half message, which no consumer sees yet. Do the local work next, and then decide.
    pub async fn prepare(&self, message: &Message) -> Result<Transaction> {
        if message.is_timed() {
            return Err(Error::invalid("a message with a delay cannot be part of a transaction"));
        }
        let producer = &self.producer;
        let extra =
            [(property::TRANSACTIONAL, "true"), (property::PRODUCER_GROUP, &*producer.group)];
        let mut parcel =
            Parcel { sender: Some(&self.membership.member), ..producer.pack(message, &extra)? };
        parcel.sys_flag |= sys_flag::TRANSACTION_PREPARED;
        Ok(Transaction { sent: producer.deliver(&parcel).await?, producer: producer.clone() })
    }
}

impl Transaction {
    /// The message's id, which the checker and consumers will see.
    pub fn id(&self) -> &str {
        &self.sent.id
    }

    /// Publishes the message.
    pub async fn commit(self) -> Result<()> {
        self.end(Verdict::Commit).await
    }

    /// Discards the message.
    pub async fn rollback(self) -> Result<()> {
        self.end(Verdict::Rollback).await
    }

    /// Tried once: Apache's broker publishes a message again for each commit that reaches it.
    async fn end(self, verdict: Verdict) -> Result<()> {
        let Self { producer, sent } = self;
        let OffsetId { position, .. } = sent.offset_id.parse().map_err(Error::malformed)?;
        let request = EndTransaction {
            topic: Some(&sent.queue.topic),
            producer_group: &producer.group,
            tran_state_table_offset: sent.queue_offset as i64,
            commit_log_offset: position as i64,
            commit_or_rollback: verdict.flag(),
            from_transaction_check: false,
            msg_id: &sent.id,
            transaction_id: Some(&sent.id),
        };
        producer.client.ask(&sent.queue.broker_name, &request, &[]).await.map(drop)
    }
}

impl Verdict {
    fn flag(self) -> i32 {
        match self {
            Self::Commit => sys_flag::TRANSACTION_COMMIT,
            Self::Rollback => sys_flag::TRANSACTION_ROLLBACK,
            Self::Unknown => 0,
        }
    }
}

async fn answer(
    client: &Client,
    address: &str,
    check: &Frame,
    half: &Received,
    verdict: Verdict,
) -> Result<()> {
    let check: CheckTransaction = check.header()?;
    let request = EndTransaction {
        topic: Some(half.topic()),
        producer_group: half.property(property::PRODUCER_GROUP).unwrap_or_default(),
        tran_state_table_offset: check.tran_state_table_offset,
        commit_log_offset: check.commit_log_offset,
        commit_or_rollback: verdict.flag(),
        from_transaction_check: true,
        msg_id: check.msg_id,
        transaction_id: Some(check.transaction_id),
    };
    // One-way, since Apache's broker never answers an unknown verdict.
    client.connection(address).await?.one_way(&request, &[]).map_err(Error::calling(address))
}
