//! Half messages: hidden until a commit, and the first verdict stands.

use std::sync::Arc;

use rocketmq_broker::Verdict::{self, Commit, Rollback};
use rocketmq_broker::{EndTransaction, Error};
use rocketmq_common::name::DISCARDED_TRANSACTIONS_TOPIC;
use rocketmq_common::property::*;

use crate::rig::*;

pub const HALF: [(&str, &str); 2] = [(TRANSACTIONAL, "true"), (PRODUCER_GROUP, "shop")];

pub fn verdict(position: u64, verdict: Verdict) -> EndTransaction<'static> {
    let (topic, unique_id) = (None, None);
    EndTransaction {
        position,
        producer_group: "shop",
        topic,
        unique_id,
        verdict,
        from_check: false,
    }
}

impl Rig {
    async fn end(&self, end: EndTransaction<'_>) -> Result<(), Error> {
        self.end_transaction(&end).await?.stored().await
    }

    fn producer(&self) -> Arc<Inbox> {
        let (client, inbox) = Inbox::of("producer");
        self.clients().join_producers(&client, "shop", self.now()).unwrap();
        inbox
    }
}

#[tokio::test]
async fn a_half_message_is_hidden_until_it_is_committed() {
    let rig = Rig::new().await;
    let (kept, dropped) = (rig.put("kept", &HALF).await, rig.put("dropped", &HALF).await);
    assert_eq!((rig.offsets(QUEUE).unwrap(), rig.status().open_transactions), (0..0, 2));
    assert_refused!(rig.message_at(kept.position).await, Error::NoSuchMessage(_), "no message");

    rig.end(verdict(dropped.position, Rollback)).await.unwrap();
    rig.end(verdict(kept.position, Commit)).await.unwrap();
    let read = rig.read(TOPIC).await;
    assert_eq!((bodies(&read).concat(), rig.status().open_transactions), ("kept".into(), 0));
    assert_eq!(
        (read[0].get(UNIQUE_ID), read[0].get(TRANSACTIONAL)),
        (Some(&*kept.unique_id), None)
    );
    assert_eq!(read[0].stamp.prepared_position, kept.position);
}

#[tokio::test]
async fn the_first_verdict_stands_against_a_rival_a_check_back_and_a_restart() {
    for (first, other, published) in [(Commit, Rollback, 1), (Rollback, Commit, 0)] {
        let mut rig = Rig::new().await;
        let id = rig.put("a", &HALF).await.position;
        let ends = [first, other, first].map(|each| rig.end(verdict(id, each)));
        let ended = futures_util::future::join_all(ends).await;
        assert_eq!(Vec::from_iter(ended.iter().map(Result::is_ok)), [true, false, true]);

        rig.cut_power().await;
        rig.end(verdict(id, first)).await.unwrap();
        let answer = EndTransaction { from_check: true, ..verdict(id, other) };
        assert_refused!(rig.end(answer).await, Error::IllegalOperation(_), "other verdict");
        assert_eq!(rig.read(TOPIC).await.len(), published);
    }
}

#[tokio::test]
async fn a_silent_producer_is_asked_on_schedule_and_its_message_is_discarded_in_the_end() {
    let rig = Rig::with(|settings| settings.transaction_check_max = 2).await;
    let (producer, id) = (rig.producer(), rig.put("a", &HALF).await.position);
    for (seconds, times) in [(6, "1"), (30, "2")] {
        rig.pass(seconds * SECOND - MILLI).await;
        assert_eq!(producer.checks.lock().len(), 0);
        rig.pass(MILLI).await;
        let asked = producer.checks.lock().pop().unwrap();
        assert_eq!((&*asked.topic, asked.stamp.position), (TOPIC, id));
        assert_eq!(asked.get(TRANSACTION_CHECK_TIMES), Some(times));
    }
    rig.pass(30 * SECOND).await;
    assert_eq!(producer.checks.lock().len(), 0);
    assert_eq!(rig.read(DISCARDED_TRANSACTIONS_TOPIC).await[0].get(REAL_TOPIC), Some(TOPIC));
    assert_refused!(
        rig.end(verdict(id, Commit)).await,
        Error::IllegalOperation(_),
        "other verdict"
    );
}

#[tokio::test(start_paused = true)]
async fn a_running_broker_asks_about_an_open_transaction_and_not_about_a_closed_one() {
    let rig = Rig::new().await;
    let (broker, producer) = (rig.broker.clone(), rig.producer());
    let _running = Parked::new(async move { broker.run().await }).await;
    rig.end(verdict(rig.put("closed", &HALF).await.position, Commit)).await.unwrap();
    rig.put("open", &HALF).await;
    rig.clock().advance(6 * SECOND);
    settle().await;
    assert_eq!(bodies(&producer.checks.lock()), ["open"]);
}

#[tokio::test]
async fn after_its_own_immunity_time_a_transaction_ends_only_by_a_check_back() {
    let rig = Rig::new().await;
    let pairs = [HALF[0], HALF[1], (CHECK_IMMUNITY_SECONDS, "60")];
    let (producer, id) = (rig.producer(), rig.put("a", &pairs).await.position);
    rig.pass(MINUTE - MILLI).await;
    assert_eq!(producer.checks.lock().len(), 0);
    rig.pass(SECOND).await;
    assert_eq!(producer.checks.lock().len(), 1);
    assert_refused!(rig.end(verdict(id, Commit)).await, Error::IllegalOperation(_), "immunity");
    rig.end(EndTransaction { from_check: true, ..verdict(id, Commit) }).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_open_transaction_keeps_its_id_through_retention() {
    let mut rig = Rig::new().await;
    let id = rig.put("a", &HALF).await.position;
    rig.outlive_retention().await;
    rig.cut_power().await;
    let producer = rig.producer();
    rig.pass(MINUTE).await;
    assert_eq!(producer.checks.lock()[0].stamp.position, id);
    rig.end(verdict(id, Commit)).await.unwrap();
    assert_eq!(bodies(&rig.read(TOPIC).await), ["a"]);
}

#[tokio::test]
async fn a_verdict_that_does_not_fit_is_refused_with_its_cause() {
    let rig = Rig::new().await;
    let commit = verdict(rig.put("a", &HALF).await.position, Commit);
    let misfits = [
        (EndTransaction { producer_group: "other", ..commit }, "another producer group"),
        (EndTransaction { topic: Some("other"), ..commit }, "another message"),
        (EndTransaction { unique_id: Some("other"), ..commit }, "another message"),
    ];
    for (misfit, words) in misfits {
        assert_refused!(rig.end(misfit).await, Error::IllegalOperation(_), words);
    }
    for position in [0, rig.put("plain", &[]).await.position, u64::MAX] {
        assert_refused!(
            rig.end(verdict(position, Commit)).await,
            Error::NoSuchMessage(_),
            "no trans"
        );
    }
    let delayed = rig.try_put(TOPIC, "", &[HALF[0], HALF[1], (DELAY_LEVEL, "1")]).await;
    assert_refused!(delayed, Error::IllegalMessage(_), "cannot be delayed");

    drop(rig.delete_topic(TOPIC));
    rig.make_topic(TOPIC, 1).await;
    assert_refused!(rig.end(commit).await, Error::NoSuchMessage(_), "no transaction");
}
