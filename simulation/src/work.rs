//! The clients. Each broker has its own, which use it whenever it claims that they may, so a
//! deposed master is tempted for as long as it does not know.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rocketmq_broker::replication::{Duty, Node, Role};
use rocketmq_broker::{
    Broker, Claim, EndTransaction, Error, NewTopic, Pop, Pull, QueueRef, SendOptions, Verdict,
};
use rocketmq_common::filter::Filter;
use rocketmq_common::{Message, Record, Records};

use crate::hosts::Revoked;
use crate::oracle::Oracle;

const TOPIC: &str = "t";
const QUEUE: QueueRef = QueueRef { topic: TOPIC, queue_id: 0 };
pub const LONGEST_DELAY: Duration = Duration::from_secs(2);

fn number(record: &Record) -> u64 {
    u64::from_le_bytes(*record.body().first_chunk().expect("bodies start with a number"))
}

/// The clients of one broker.
#[derive(Clone)]
pub struct Clients {
    pub oracle: Arc<Mutex<Oracle>>,
    pub users: Arc<Revoked>,
}

impl Clients {
    pub async fn keep_working(&self, node: &Node) {
        loop {
            tokio::time::sleep(Duration::from_millis(fastrand::u64(10..150))).await;
            let (Duty { broker, role, listing }, clients) =
                (node.duty().borrow().clone(), self.clone());
            match role {
                Role::Master => {
                    self.oracle.lock().epochs.extend(listing.map(|(_, epoch)| epoch));
                    drop(tokio::spawn(async move { write(&broker, &clients).await }));
                }
                Role::Replica | Role::Forwarding(_) => {
                    drop(tokio::spawn(async move { read(&broker, &clients.oracle).await }))
                }
                Role::Changing => {}
            }
        }
    }

    /// Stores a few more writes, and returns the whole queue with every timer in it.
    pub async fn read_everything(&self, broker: &Broker) -> Result<Vec<u64>, Error> {
        revoke(broker, self).await?;
        commit(broker, &self.oracle).await?;
        broker.catch_up().await?;
        let mut queue = Vec::new();
        while (queue.len() as u64) < broker.offsets(QUEUE)?.end {
            queue.extend(pull(broker, queue.len() as u64).await?);
        }
        Ok(queue)
    }
}

async fn write(broker: &Broker, clients: &Clients) -> Result<(), Error> {
    let oracle = &*clients.oracle;
    match fastrand::u8(..9) {
        0 | 1 => {
            let (message, offset, _) = send(broker, oracle, "").await?;
            oracle.lock().see(offset, message);
            oracle.lock().owed.insert(message);
        }
        2 => {
            let delay =
                format!("TIMER_DELAY_MS\u{1}{}", fastrand::u128(1..LONGEST_DELAY.as_millis()));
            let (message, ..) = send(broker, oracle, &delay).await?;
            oracle.lock().owed.insert(message);
        }
        3 => {
            let (message, _, position) =
                send(broker, oracle, "TRAN_MSG\u{1}true\u{2}PGROUP\u{1}p").await?;
            oracle.lock().halves.push((position, message));
        }
        4 => decide(broker, oracle).await?,
        5 => commit(broker, oracle).await?,
        6 => pop(broker, oracle).await?,
        7 => revoke(broker, clients).await?,
        _ => return read(broker, oracle).await,
    }
    oracle.lock().acknowledged += 1;
    Ok(())
}

fn next_number(oracle: &Mutex<Oracle>) -> u64 {
    let mut oracle = oracle.lock();
    oracle.numbered += 1;
    oracle.numbered
}

/// Returns the message's number, offset and position once it is stored.
async fn send(
    broker: &Broker,
    oracle: &Mutex<Oracle>,
    properties: &str,
) -> Result<(u64, u64, u64), Error> {
    let number = next_number(oracle);
    let body = number.to_le_bytes().repeat(fastrand::usize(1..100));
    let options = SendOptions {
        new_topic: NewTopic { queues: 1, ..NewTopic::default() },
        ..SendOptions::default()
    };
    let sent = broker
        .send(&Message::new(TOPIC, &body).with_properties(properties), &options)?
        .stored()
        .await?;
    Ok((number, sent.queue_offset, sent.position))
}

async fn decide(broker: &Broker, oracle: &Mutex<Oracle>) -> Result<(), Error> {
    let Some(&(position, message)) =
        ({ fastrand::choice(oracle.lock().halves.iter().rev().take(3)).copied() }).as_ref()
    else {
        return Ok(());
    };
    let verdict = if fastrand::u8(..3) == 0 { Verdict::Rollback } else { Verdict::Commit };
    let end = EndTransaction {
        position,
        producer_group: "p",
        topic: None,
        unique_id: None,
        verdict,
        from_check: false,
    };
    broker.end_transaction(&end).await?.stored().await?;
    let oracle = &mut *oracle.lock();
    if verdict == Verdict::Commit { &mut oracle.owed } else { &mut oracle.withdrawn }
        .insert(message);
    Ok(())
}

/// Commits ever higher offsets. If one is stored, this master must have known the last.
async fn commit(broker: &Broker, oracle: &Mutex<Oracle>) -> Result<(), Error> {
    let (promised, known) =
        (oracle.lock().committed, broker.committed_offset("pullers", QUEUE).unwrap_or(0));
    let offset = next_number(oracle);
    broker.commit_offset("pullers", QUEUE, offset)?.stored().await?;
    let mut oracle = oracle.lock();
    oracle.require(known >= promised, || {
        format!("the committed offset went back from {promised} to {known}")
    });
    oracle.committed = oracle.committed.max(offset);
    Ok(())
}

/// As the broker's front does it: the change counts once a write that follows it is stored. If one
/// is, this master must have known of all earlier ones.
async fn revoke(broker: &Broker, Clients { oracle, users }: &Clients) -> Result<(), Error> {
    let user = next_number(oracle);
    let forgotten = oracle.lock().revoked.difference(&users.0.lock()).next().copied();
    users.0.lock().insert(user);
    send(broker, oracle, "").await?;
    let mut oracle = oracle.lock();
    oracle.require(forgotten.is_none(), || format!("the revoked user {forgotten:?} is back"));
    oracle.revoked.insert(user);
    Ok(())
}

/// A deposed master may deliver a finished message, but then it cannot store the next ack.
async fn pop(broker: &Broker, oracle: &Mutex<Oracle>) -> Result<(), Error> {
    let finished = oracle.lock().finished.clone();
    let popped = broker
        .pop(&Pop {
            max_messages: 2,
            invisible: Duration::from_secs(1),
            ..Pop::new("poppers", TOPIC)
        })
        .await?;
    for (record, receipt) in popped.messages("b") {
        let message = number(&record);
        oracle.lock().see(record.queue_offset(), message);
        broker
            .ack(&Claim { group: "poppers", topic: TOPIC, lite_topic: None, receipt: &receipt })?
            .stored()
            .await?;
        let mut oracle = oracle.lock();
        oracle.require(!finished.contains(&message), || {
            format!("message {message} came back after its ack")
        });
        oracle.finished.insert(message);
    }
    Ok(())
}

async fn read(broker: &Broker, oracle: &Mutex<Oracle>) -> Result<(), Error> {
    let from = broker.offsets(QUEUE)?.end.saturating_sub(3);
    for (offset, message) in (from..).zip(pull(broker, from).await?) {
        oracle.lock().see(offset, message);
    }
    Ok(())
}

/// The numbers of the messages from `offset` on.
async fn pull(broker: &Broker, offset: u64) -> Result<Vec<u64>, Error> {
    let (filter, wait) = (&Filter::default(), Duration::ZERO);
    let pull = Pull {
        group: "pullers",
        queue: QUEUE,
        offset,
        max_messages: 1024,
        max_bytes: usize::MAX,
        filter,
        wait,
    };
    Ok(Records(&broker.pull(&pull).await?.records)
        .flatten()
        .map(|record| number(&record))
        .collect())
}
