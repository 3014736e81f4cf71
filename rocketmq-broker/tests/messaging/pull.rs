//! Pulls, offsets and resets.

use rocketmq_broker::{Boundary, Error, Pull, PullStatus, QueueRef, ResetTo};
use rocketmq_common::Permission;
use rocketmq_common::property::TAGS;

use crate::rig::*;

impl Rig {
    async fn outcome(&self, pull: Pull<'_>) -> (PullStatus, u64, String) {
        let pulled = self.pull(&pull).await.unwrap();
        (pulled.status, pulled.next_offset, bodies(&stored(&pulled.records)).join(" "))
    }

    pub async fn commit(&self, offset: u64) {
        self.commit_offset(GROUP, QUEUE, offset).unwrap().stored().await.unwrap();
    }

    pub async fn reset(&self, to: ResetTo) -> u64 {
        let reset = self.reset_offsets(GROUP, TOPIC, None, to).await.unwrap();
        reset.stored().await.unwrap()[0].1
    }
}

fn found(next_offset: u64, bodies: &str) -> (PullStatus, u64, String) {
    (PullStatus::Found, next_offset, bodies.into())
}

fn empty(status: PullStatus, next_offset: u64) -> (PullStatus, u64, String) {
    (status, next_offset, String::new())
}

#[tokio::test]
async fn a_pull_stops_at_its_count_or_its_bytes_but_always_returns_one() {
    let rig = Rig::new().await;
    rig.put_all(&["a", "b", "c"]).await;
    let size = rig.pull(&pull(2)).await.unwrap().records.len();
    assert_eq!(rig.outcome(pull(1)).await, found(3, "b c"));
    assert_eq!(rig.outcome(Pull { max_messages: 2, ..pull(0) }).await, found(2, "a b"));
    assert_eq!(rig.outcome(Pull { max_bytes: 2 * size - 1, ..pull(0) }).await, found(1, "a"));
    assert_eq!(rig.outcome(Pull { max_bytes: 0, ..pull(0) }).await, found(1, "a"));
}

#[tokio::test(start_paused = true)]
async fn an_offset_outside_the_queue_is_corrected() {
    let rig = Rig::new().await;
    assert_eq!(rig.outcome(pull(0)).await, empty(PullStatus::NothingNew, 0));
    rig.put_all(&["a", "b"]).await;
    assert_eq!(rig.outcome(pull(3)).await, empty(PullStatus::OffsetMoved, 2));
    rig.outlive_retention().await;
    assert_eq!(rig.outcome(pull(0)).await, empty(PullStatus::OffsetMoved, 2));
    assert_eq!(rig.put("c", &[]).await.queue_offset, 2);
}

#[tokio::test]
async fn a_filter_passes_over_what_it_does_not_match_and_no_more() {
    let rig = Rig::new().await;
    rig.put_each(&["a1", "b1", "a2", "a3", "b2"], TAGS).await;
    for filter in [tags("a"), sql("TAGS = 'a'")] {
        let two = |offset| Pull { filter, max_messages: 2, ..pull(offset) };
        assert_eq!(rig.outcome(two(0)).await, found(3, "a1 a2"));
        assert_eq!(rig.outcome(two(3)).await, found(5, "a3"));
        assert_eq!(rig.outcome(two(4)).await, empty(PullStatus::NoMatch, 5));
    }
}

#[tokio::test]
async fn a_bad_pull_is_refused_with_its_cause() {
    let rig = Rig::with(|settings| settings.sql_filters = false).await;
    let try_pull = async |pull| rig.pull(&pull).await;
    let of = |topic, queue_id| Pull { queue: QueueRef { topic, queue_id }, ..pull(0) };
    assert_refused!(try_pull(of("typo", 0)).await, Error::TopicNotFound(_), "typo");
    assert_refused!(try_pull(of(TOPIC, 1)).await, Error::Invalid(_), "no queue 1");
    assert_refused!(try_pull(Pull { group: "", ..pull(0) }).await, Error::Name(_), "empty");
    assert_refused!(try_pull(Pull { max_messages: 0, ..pull(0) }).await, Error::Invalid(_), "one");
    let filtered = Pull { filter: sql("a > 1"), ..pull(0) };
    assert_refused!(try_pull(filtered).await, Error::FilterDisabled, "enablePropertyFilter");

    drop(rig.set_terms(GROUP, TOPIC, |terms| terms.barred = true));
    assert_refused!(try_pull(pull(0)).await, Error::Forbidden(_), "barred");
    rig.edit_topic(|topic| topic.permission = Permission::WRITE).await;
    assert_refused!(try_pull(pull(0)).await, Error::Forbidden(_), "not readable");
    rig.edit_group(|group| group.consume_enable = false).await;
    assert_refused!(try_pull(pull(0)).await, Error::Forbidden(_), "may not consume");
}

#[tokio::test]
async fn a_committed_offset_survives_a_power_cut_and_an_unchanged_one_writes_nothing() {
    let mut rig = Rig::new().await;
    rig.put_all(&["a", "b"]).await;
    assert_eq!(rig.committed_offset(GROUP, QUEUE), None);
    rig.commit(1).await;
    rig.cut_power().await;
    assert_eq!(rig.committed_offset(GROUP, QUEUE), Some(1));

    let steps = rig.disk.steps();
    rig.commit(1).await;
    assert_eq!(rig.disk.steps(), steps);
}

#[tokio::test(start_paused = true)]
async fn a_new_group_starts_a_young_queue_at_zero_and_chooses_in_an_old_one() {
    let rig = Rig::new().await;
    rig.put("a", &[]).await;
    assert_eq!(rig.starting_offset(GROUP, QUEUE), Some(0));
    rig.outlive_retention().await;
    assert_eq!(rig.starting_offset(GROUP, QUEUE), None);
}

#[tokio::test]
async fn a_queues_extent_follows_each_send_and_expiry() {
    let rig = Rig::new().await;
    let extent = async || {
        let first = rig.extent(QUEUE).await.unwrap();
        assert_eq!(rig.extent(QUEUE).await.unwrap(), first);
        first
    };
    assert_eq!(extent().await, (0..0, None));
    for end in 1..3 {
        rig.pass(SECOND).await;
        rig.put("a", &[]).await;
        assert_eq!(extent().await, (0..end, Some(rig.now())));
    }
    rig.outlive_retention().await;
    assert_eq!(extent().await, (2..2, None));
}

#[tokio::test]
async fn a_time_finds_the_offset_on_either_side_of_it() {
    let rig = Rig::new().await;
    for bodies in [&["a"][..], &["b", "c"], &["d"]] {
        rig.pass(2 * SECOND).await;
        rig.put_all(bodies).await;
    }
    for (second, lower, upper) in [(0, 0, 0), (2, 0, 0), (3, 1, 0), (4, 1, 2), (6, 3, 3), (7, 4, 3)]
    {
        let at = async |boundary| rig.offset_at(QUEUE, START + second * SECOND, boundary).await;
        assert_eq!(at(Boundary::Lower).await.unwrap(), lower, "second {second}");
        assert_eq!(at(Boundary::Upper).await.unwrap(), upper, "second {second}");
    }
}

#[tokio::test]
async fn a_reset_outlasts_stale_commits_and_a_restart_until_a_consumer_is_told() {
    let mut rig = Rig::new().await;
    rig.put_all(&["a", "b", "c"]).await;
    rig.commit(3).await;
    rig.reset(ResetTo::Offset(1)).await;
    rig.cut_power().await;
    rig.commit(3).await;
    assert_eq!(rig.committed_offset(GROUP, QUEUE), Some(1));

    assert_eq!(rig.outcome(pull(3)).await, empty(PullStatus::OffsetMoved, 1));
    assert_eq!(rig.outcome(pull(1)).await, found(3, "b c"));
    rig.commit(3).await;
    assert_eq!(rig.committed_offset(GROUP, QUEUE), Some(3));
}

#[tokio::test]
async fn a_reset_goes_to_a_time_an_offset_or_the_end() {
    let rig = Rig::new().await;
    rig.put("a", &[]).await;
    rig.pass(SECOND).await;
    rig.put("b", &[]).await;
    assert_eq!(rig.reset(ResetTo::End).await, 2);
    assert_eq!(rig.reset(ResetTo::TimeIfEarlier(rig.now())).await, 1);
    assert_eq!(rig.reset(ResetTo::Time(START)).await, 0);
    assert_eq!(rig.reset(ResetTo::TimeIfEarlier(rig.now())).await, 0);
    let beyond = rig.reset_offsets(GROUP, TOPIC, None, ResetTo::Offset(3)).await;
    assert_refused!(beyond, Error::Invalid(_), "outside the queue's 0 to 2");
}

#[tokio::test]
async fn a_reset_of_a_group_that_pops_ends_its_leases_and_its_receipts() {
    let rig = Rig::new().await;
    rig.put_all(&["a", "b"]).await;
    let before = rig.take(pop()).await;
    rig.finish(&before[0]).await;
    rig.pass(SECOND).await;
    rig.reset(ResetTo::Offset(0)).await;

    assert_refused!(rig.ack(&before[1].claim()), Error::BadReceipt(_), "not on lease");
    assert_eq!(rig.drain(pop()).await, ["a", "b"]);
    rig.commit(1).await;
    assert_eq!(rig.drain(pop()).await, ["b"]);
}
