//! Retries and dead letters.

use rocketmq_broker::{Error, Pop, Retry, SendBack, SendOptions};
use rocketmq_common::property::*;
use rocketmq_common::{Message, MessageQueue, RetryPolicy};

use crate::rig::*;

const RETRIES: &str = "%RETRY%billing";

fn failure(position: u64) -> SendBack<'static> {
    SendBack { group: GROUP, position, retry: Retry::ByPolicy, max_retries: None }
}

impl Rig {
    async fn fail(&self, request: SendBack<'_>) {
        self.send_back(&request).await.unwrap().stored().await.unwrap();
    }

    /// Asserts that one more retry appears after exactly this many seconds, and returns it.
    async fn retry_after(&self, seconds: u32) -> Stored {
        let known = self.read(RETRIES).await.len();
        self.pass(seconds * SECOND - MILLI).await;
        assert_eq!(self.read(RETRIES).await.len(), known);
        self.pass(MILLI).await;
        self.read(RETRIES).await.remove(known)
    }
}

#[tokio::test]
async fn a_message_that_is_sent_back_returns_ever_later_and_ends_as_a_dead_letter() {
    let rig = Rig::new().await;
    rig.edit_group(|group| group.max_retries = 3).await;
    let mut position = rig.put("a", &[(UNIQUE_ID, "id")]).await.position;
    for (times, seconds) in [(1, 10), (2, 30), (3, 60)] {
        rig.fail(failure(position)).await;
        let retry = rig.retry_after(seconds).await;
        assert_eq!((retry.reconsume_times, retry.get(RETRY_TOPIC)), (times, Some(TOPIC)));
        position = retry.stamp.position;
    }
    rig.fail(failure(position)).await;
    let dead = &rig.read(DEAD_LETTERS).await[0];
    assert_eq!((dead.get(RETRY_TOPIC), dead.get(ORIGIN_MESSAGE_ID)), (Some(TOPIC), Some("id")));
    assert_eq!(rig.status().pending_timers, 0);
}

#[tokio::test]
async fn the_groups_policy_or_the_consumers_level_sets_the_delay() {
    let rig = Rig::new().await;
    let policy = RetryPolicy::Exponential { initial: 2 * SECOND, max: MINUTE, multiplier: 3 };
    rig.edit_group(|group| group.retry_policy = policy).await;
    rig.fail(failure(rig.put("a", &[]).await.position)).await;
    rig.fail(failure(rig.retry_after(2).await.stamp.position)).await;
    let again = failure(rig.retry_after(6).await.stamp.position);
    rig.fail(SendBack { retry: Retry::Level(99), ..again }).await;
    rig.retry_after(7200).await;
}

#[tokio::test]
async fn a_consumer_can_give_up_on_a_message_at_once() {
    let rig = Rig::new().await;
    let failure = failure(rig.put("a", &[]).await.position);
    rig.fail(SendBack { retry: Retry::Never, ..failure }).await;
    rig.fail(SendBack { max_retries: Some(0), ..failure }).await;
    assert_eq!(bodies(&rig.read(DEAD_LETTERS).await), ["a", "a"]);
}

#[tokio::test]
async fn only_a_message_that_a_consumer_could_read_can_be_sent_back() {
    let rig = Rig::new().await;
    let timer = rig.put("later", &[(DELAY_SECONDS, "5")]).await.position;
    for position in [timer, rig.put("a", &[]).await.position + 1, 0, u64::MAX] {
        assert_refused!(
            rig.send_back(&failure(position)).await,
            Error::NoSuchMessage(_),
            "position"
        );
    }
}

#[tokio::test]
async fn a_send_to_the_retry_topic_is_a_dead_letter_past_the_limit_or_under_a_queue_lock() {
    let rig = Rig::new().await;
    let send = async |body, reconsume_times| {
        let message = Message { reconsume_times, ..Message::new(RETRIES, body) };
        rig.send(&message, &SendOptions::default()).unwrap().stored().await.unwrap();
    };
    send(b"at the limit", 16).await;
    send(b"past it", 17).await;
    rig.clients().lock(GROUP, "client", vec![MessageQueue::default()], START);
    send(b"in order", 1).await;
    assert_eq!(bodies(&rig.read(RETRIES).await), ["at the limit"]);
    assert_eq!(bodies(&rig.read(DEAD_LETTERS).await), ["past it", "in order"]);
}

#[tokio::test]
async fn a_popped_message_is_a_dead_letter_once_it_has_had_its_retries() {
    let rig = Rig::new().await;
    rig.edit_group(|group| group.max_retries = 2).await;
    rig.put("a", &[]).await;
    for times in 0..=2 {
        assert_eq!(rig.take_one(pop()).await.reconsume_times, times);
        rig.pass(MINUTE).await;
    }
    assert_eq!(rig.drain(pop()).await, NOTHING);
    let dead = rig.take_one(Pop::new("repairs", DEAD_LETTERS)).await;
    assert_eq!((dead.reconsume_times, dead.get(RETRY_TOPIC)), (3, Some(TOPIC)));
    assert_eq!(rig.consumption(Some(GROUP), Some(TOPIC))[0].dead_letters, 1);
}

#[tokio::test]
async fn a_receipt_makes_one_dead_letter_however_often_it_is_used() {
    let rig = Rig::new().await;
    rig.put("a", &[]).await;
    let taken = rig.take_one(pop()).await;
    for _ in 0..2 {
        rig.dead_letter(&taken.claim()).await.unwrap().stored().await.unwrap();
    }
    rig.pass(MINUTE).await;
    assert_eq!(rig.drain(pop()).await, NOTHING);
    assert_eq!(bodies(&rig.read(DEAD_LETTERS).await), ["a"]);
}

#[tokio::test]
async fn groups_and_topics_whose_names_run_together_never_see_each_others_retries() {
    let rig = Rig::new().await;
    let pops = [Pop::new("a_b", "c"), Pop::new("a", "b_c")];
    for pop in pops {
        rig.try_put(pop.topic, pop.topic, &[]).await.unwrap();
        rig.take_one(pop).await;
    }
    rig.pass(MINUTE).await;
    for pop in pops {
        assert_eq!(rig.drain(pop).await, [pop.topic]);
    }
}

#[tokio::test]
async fn a_message_with_the_most_properties_can_still_be_retried_and_buried() {
    let rig = Rig::new().await;
    let (topic, id, lite) = ("t".repeat(127), "i".repeat(256), "l".repeat(64));
    rig.make_topic(&topic, 1).await;
    let room = 30_719
        - properties(&[(UNIQUE_ID, &id), (LITE_TOPIC, &lite), ("n", "")]).view().as_str().len();
    let pairs = [(UNIQUE_ID, &*id), (LITE_TOPIC, &lite), ("n", &"x".repeat(room))];
    rig.fail(failure(rig.try_put(&topic, "a", &pairs).await.unwrap().position)).await;
    let retry = rig.retry_after(10).await;
    rig.fail(SendBack { retry: Retry::Never, ..failure(retry.stamp.position) }).await;
    assert_eq!(rig.read(DEAD_LETTERS).await[0].get("n").map(str::len), Some(room));
    assert_eq!(rig.status().lite_topics, 1);
}
