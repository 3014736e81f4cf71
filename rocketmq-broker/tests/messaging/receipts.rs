//! What a receipt is good for, and for how long.

use std::time::Duration;

use rocketmq_broker::{Claim, Error, Pop};
use rocketmq_common::Receipt;

use crate::rig::*;

impl Rig {
    pub async fn hide(&self, taken: &Taken, time: Duration) -> Taken {
        let changed = self.change_invisible(&taken.claim(), time, false).unwrap();
        taken.with_receipt(changed.stored().await.unwrap())
    }

    /// Pops, and cuts the power before the leases are written.
    async fn take_and_lose_the_record(&mut self, pop: Pop<'_>) -> Vec<Taken> {
        let taken = self.take(pop).await;
        self.cut_power().await;
        assert_eq!(self.consumption(Some(GROUP), None)[0].queues[0].fetched, 0);
        taken
    }
}

#[tokio::test]
async fn a_late_ack_counts_until_the_message_is_delivered_again() {
    let rig = Rig::new().await;
    rig.put_all(&["a", "b"]).await;
    let first = rig.take(pop()).await;
    rig.pass(MINUTE).await;
    rig.finish(&first[0]).await;

    let second = rig.take_one(pop()).await;
    assert_refused!(rig.ack(&first[1].claim()), Error::BadReceipt(_), "popped again");
    rig.finish(&second).await;
    rig.finish(&second).await;
}

#[tokio::test]
async fn two_deliveries_in_one_millisecond_have_different_receipts() {
    let rig = Rig::new().await;
    rig.put("a", &[]).await;
    rig.pass(SECOND).await;
    let first = rig.hide(&rig.take_one(pop()).await, Duration::ZERO).await;
    let second = rig.take_one(pop()).await;
    assert_refused!(rig.ack(&first.claim()), Error::BadReceipt(_), "popped again");
    rig.finish(&second).await;
}

#[tokio::test]
async fn a_changed_invisible_time_holds_across_a_restart_and_both_receipts_stay_good() {
    let mut rig = Rig::new().await;
    rig.put_all(&["a", "b", "c"]).await;
    let old = rig.take(pop()).await;
    let mut new = Vec::new();
    for taken in &old {
        new.push(rig.hide(taken, 10 * MINUTE).await);
    }
    rig.cut_power_until(START + 10 * MINUTE - MILLI).await;
    assert_eq!(bodies(&rig.take(pop()).await), NOTHING);

    rig.finish(&old[0]).await;
    rig.finish(&new[1]).await;
    let finished = rig.change_invisible(&new[1].claim(), MINUTE, false);
    assert_refused!(finished, Error::BadReceipt(_), "already finished");
    rig.pass(MILLI).await;
    assert_eq!(rig.drain(pop()).await, ["c"]);
}

#[tokio::test]
async fn a_suspended_delivery_does_not_count_as_an_attempt() {
    let rig = Rig::new().await;
    rig.edit_group(|group| group.max_retries = 0).await;
    rig.put("a", &[]).await;
    drop(rig.change_invisible(&rig.take_one(pop()).await.claim(), SECOND, true).unwrap());
    rig.pass(SECOND).await;
    assert_eq!(rig.take_one(pop()).await.reconsume_times, 0);
}

#[tokio::test]
async fn a_receipt_is_good_although_a_crash_lost_its_pop() {
    let mut rig = Rig::new().await;
    rig.put_all(&["acked", "hidden", "dead", "forgotten", "repopped"]).await;
    let taken = rig.take_and_lose_the_record(pop()).await;
    rig.finish(&taken[0]).await;
    rig.hide(&taken[1], 10 * MINUTE).await;
    rig.dead_letter(&taken[2].claim()).await.unwrap().stored().await.unwrap();
    rig.cut_power().await;

    assert_eq!(bodies(&rig.take(pop()).await), ["forgotten", "repopped"]);
    rig.finish(&taken[4]).await;
    rig.pass(MINUTE).await;
    assert_eq!(rig.drain(pop()).await, ["forgotten"]);
    rig.pass(10 * MINUTE).await;
    assert_eq!(rig.drain(pop()).await, ["hidden"]);
    assert_eq!(bodies(&rig.read(DEAD_LETTERS).await), ["dead"]);
}

#[tokio::test]
async fn an_ordered_queue_waits_for_a_message_that_was_hidden_after_its_pop_was_lost() {
    let mut rig = Rig::new().await;
    rig.put_all(&["a", "b"]).await;
    let ordered = |attempt| Pop { ordered: true, attempt_id: Some(attempt), ..pop() };
    let taken = rig.take_and_lose_the_record(ordered("first")).await;
    let hidden = rig.hide(&taken[0], MINUTE).await;
    assert_eq!(bodies(&rig.take(ordered("second")).await), NOTHING);
    rig.finish(&hidden).await;
    assert_eq!(rig.drain(ordered("third")).await, ["b"]);
}

#[tokio::test]
async fn a_pop_that_follows_the_groups_very_first_gives_a_receipt_that_survives_too() {
    let mut rig = Rig::new().await;
    rig.put("a", &[]).await;
    let first = futures_util::FutureExt::now_or_never(rig.take(pop()));
    assert!(first.is_none(), "it waits for the group's place to be stored");
    let taken = rig.take_and_lose_the_record(pop()).await;
    rig.finish(&taken[0]).await;
    assert_eq!(rig.drain(pop()).await, NOTHING);
}

#[tokio::test]
async fn a_receipt_from_a_deleted_and_recreated_topic_acks_nothing() {
    let mut rig = Rig::new().await;
    rig.put("old", &[]).await;
    let stale = rig.take_one(pop()).await;
    drop(rig.delete_topic(TOPIC).unwrap());
    assert_refused!(rig.ack(&stale.claim()), Error::TopicNotFound(_), TOPIC);

    rig.make_topic(TOPIC, 1).await;
    rig.put("new", &[]).await;
    rig.take_one(pop()).await;
    assert_refused!(rig.ack(&stale.claim()), Error::BadReceipt(_), "deleted");
    rig.cut_power().await;
    assert_refused!(rig.ack(&stale.claim()), Error::BadReceipt(_), "deleted");
    rig.pass(MINUTE).await;
    assert_eq!(rig.drain(pop()).await, ["new"]);
}

#[tokio::test]
async fn a_receipt_that_no_pop_gave_is_refused_with_its_cause() {
    let rig = Rig::new().await;
    rig.put_all(&["a", "b"]).await;
    rig.pass(SECOND).await;
    let taken = rig.take_one(pop()).await;
    let ack_at = |queue_id, offset| {
        rig.ack(&taken.with_receipt(Receipt { queue_id, offset, ..taken.receipt.clone() }).claim())
    };
    assert_refused!(ack_at(0, 1), Error::BadReceipt(_), "not on lease");
    assert_refused!(ack_at(0, u64::MAX), Error::NoSuchMessage(_), "no offset");
    assert_refused!(ack_at(u32::MAX, 0), Error::Invalid(_), "no queue");

    let of_other = Claim { group: "other", ..taken.claim() };
    assert_refused!(rig.ack(&of_other), Error::GroupNotFound(_), "other");
    drop(rig.ensure_group("other"));
    assert_refused!(rig.ack(&of_other), Error::BadReceipt(_), "popped nothing");
}

#[tokio::test(start_paused = true)]
async fn a_message_that_was_hidden_after_its_pop_was_lost_outlives_retention() {
    let mut rig = Rig::new().await;
    rig.put_all(&["forgotten", "acked", "hidden"]).await;
    let taken = rig.take_and_lose_the_record(pop()).await;
    rig.finish(&taken[1]).await;
    rig.hide(&taken[2], 30 * DAY).await;
    rig.cut_power().await;
    rig.outlive_retention().await;

    assert_eq!(rig.drain(pop()).await, ["forgotten"]);
    rig.pass(30 * DAY).await;
    assert_eq!(rig.take_one(pop()).await.reconsume_times, 1);
}
