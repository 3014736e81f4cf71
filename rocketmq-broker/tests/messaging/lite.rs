//! Lite topics: many small ordered queues under one parent, read by whoever subscribes.

use rocketmq_broker::LiteAction::{self, Add, Clear, Remove, Replace};
use rocketmq_broker::{Error, LiteStart, LiteSubscription, Pop, PopFrom};
use rocketmq_common::property::*;
use rocketmq_common::{MessageType, TopicConfig};

use crate::rig::*;

const WILDCARD: (&str, &str) = ("lite.sub.wildcard", "true");
const EXCLUSIVE: (&str, &str) = ("lite.sub.model", "Exclusive");

pub fn subscription<'a>(client_id: &'a str, action: LiteAction) -> LiteSubscription<'a> {
    let start = LiteStart::Resume;
    LiteSubscription { client_id, group: GROUP, topic: TOPIC, action, lite_topics: &[], start }
}

fn of(client: &'static str) -> Pop<'static> {
    Pop { from: PopFrom::LiteTopicsOf(client), ..pop() }
}

impl Rig {
    async fn try_follow(&self, request: LiteSubscription<'_>, names: &[&str]) -> Result<(), Error> {
        let request = LiteSubscription { lite_topics: &bodies(names), ..request };
        self.subscribe_lite(&request).await?.stored().await
    }

    async fn follow(&self, client: &str, action: LiteAction, names: &[&str]) {
        self.try_follow(subscription(client, action), names).await.unwrap();
    }

    /// Sends each to the lite topic that its first letter names.
    async fn put_lite(&self, bodies: &[&str]) {
        self.put_each(bodies, LITE_TOPIC).await;
    }

    fn followed(&self) -> Vec<String> {
        let clients = self.lite_clients(GROUP, TOPIC).unwrap();
        clients.iter().map(|c| format!("{}: {}", c.client_id, c.lite_topics.join(" "))).collect()
    }
}

#[tokio::test]
async fn a_lite_message_is_in_its_parent_and_at_an_offset_of_its_own_in_its_lite_topic() {
    let rig = Rig::new().await;
    rig.put_lite(&["a1", "b1", "a2"]).await;
    assert_eq!(bodies(&rig.read(TOPIC).await), ["a1", "b1", "a2"]);
    let lite = rig.read("%LMQ%$orders$a").await;
    assert_eq!((bodies(&lite).join(" "), lite[1].get(LITE_OFFSET)), ("a1 a2".into(), Some("1")));
    let page = rig.lite_topics(TOPIC, "a", 10).unwrap();
    assert_eq!((page.len(), &*page[0].name, &page[0].offsets), (1, "b", &(0..1)));
}

#[tokio::test]
async fn a_client_gets_the_lite_topics_that_it_follows_each_in_order() {
    let rig = Rig::new().await;
    rig.put_lite(&["a1", "b1", "c1", "a2"]).await;
    assert_eq!(rig.drain(of("x")).await, NOTHING);
    rig.follow("x", Add, &["a", "b"]).await;
    let first = rig.take_one(of("x")).await;
    assert_eq!(rig.drain(of("x")).await, ["b1"]);
    rig.finish(&first).await;
    assert_eq!(rig.drain(of("x")).await, ["a2"]);

    let status = rig.lite_topic(TOPIC, "a").unwrap();
    assert_eq!(status.committed, [(GROUP.into(), 2)]);
    assert_eq!(status.subscribers, [(GROUP.into(), "x".into())]);
}

#[tokio::test]
async fn a_timer_or_a_commit_reaches_its_lite_topic_when_it_is_published() {
    use crate::transactions::{HALF, verdict};
    let rig = Rig::new().await;
    rig.follow("x", Add, &["a"]).await;
    rig.put("timer", &[(LITE_TOPIC, "a"), (DELAY_SECONDS, "1")]).await;
    let half = rig.put("half", &[(LITE_TOPIC, "a"), HALF[0], HALF[1]]).await.position;
    assert_eq!(rig.drain(of("x")).await, NOTHING);
    drop(rig.end_transaction(&verdict(half, rocketmq_broker::Verdict::Commit)).await.unwrap());
    rig.pass(SECOND).await;
    assert_eq!(rig.drain(of("x")).await, ["half", "timer"]);
}

#[tokio::test]
async fn a_busy_lite_topic_starves_no_other() {
    let rig = Rig::new().await;
    rig.follow("x", Add, &["a", "b"]).await;
    rig.put_lite(&["a1", "a2", "a3", "b1", "b2"]).await;
    let one_by_one = Pop { max_messages: 1, ..of("x") };
    assert_eq!(rig.drain(one_by_one).await, ["a1", "b1", "a2", "b2", "a3"]);
}

#[tokio::test]
async fn a_pop_finds_one_message_among_many_empty_lite_topics() {
    let rig = Rig::new().await;
    let names: Vec<_> = (0..500).map(|number| format!("n{number}")).chain(["z".into()]).collect();
    rig.put_lite(&["z"]).await;
    rig.follow("x", Replace, &Vec::from_iter(names.iter().map(String::as_str))).await;
    assert_eq!(bodies(&rig.take(Pop { wait: MINUTE, ..of("x") }).await), ["z"]);
}

#[tokio::test]
async fn each_action_edits_the_clients_set_and_silence_ends_it() {
    let rig = Rig::new().await;
    let steps: [(_, &[_], _); 4] = [
        (Add, &["a", "b"], "x: a b"),
        (Remove, &["a", "z"], "x: b"),
        (Replace, &["c", "d", "d"], "x: c d"),
        (Add, &["e"], "x: c d e"),
    ];
    for (action, names, expected) in steps {
        rig.follow("x", action, names).await;
        assert_eq!(rig.followed(), [expected]);
    }
    rig.follow("cleared", Add, &["a"]).await;
    rig.follow("silent", Add, &["a"]).await;
    rig.follow("cleared", Clear, &[]).await;
    assert_eq!(rig.status().lite_subscriptions, 4);

    for _ in 0..3 {
        rig.take(of("x")).await;
        rig.pass(MINUTE).await;
    }
    assert_eq!((rig.followed(), rig.status().lite_subscriptions), (vec!["x: c d e".into()], 3));
}

#[tokio::test]
async fn a_subscription_can_say_where_to_start() {
    let rig = Rig::new().await;
    for body in ["a0", "a1", "a2"] {
        rig.put_lite(&[body]).await;
        rig.pass(SECOND).await;
    }
    let starts = [
        (LiteStart::End, ""),
        (LiteStart::Tail(1), "a2"),
        (LiteStart::Resume, ""),
        (LiteStart::First, "a0 a1 a2"),
        (LiteStart::Offset(2), "a2"),
        (LiteStart::Offset(9), ""),
        (LiteStart::Time(START + SECOND), "a1 a2"),
    ];
    for (start, expected) in starts {
        rig.try_follow(LiteSubscription { start, ..subscription("x", Add) }, &["new", "a"])
            .await
            .unwrap();
        assert_eq!(rig.drain(of("x")).await.join(" "), expected, "{start:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn clients_that_share_a_lite_topic_take_turns_and_wake_each_other() {
    let rig = Rig::new().await;
    rig.put_lite(&["a1", "a2"]).await;
    for client in ["x", "y"] {
        rig.follow(client, Add, &["a"]).await;
    }
    let (first, y) = (rig.take_one(of("x")).await, rig.park(of("y")).await);
    rig.finish(&first).await;
    assert_eq!(bodies(&y.woken().await), ["a2"]);

    let x = rig.park(of("x")).await;
    rig.pass(30 * SECOND).await;
    assert_eq!(x.woken().await[0].reconsume_times, 1);
}

#[tokio::test(start_paused = true)]
async fn a_pop_may_wait_before_its_client_subscribes_and_before_its_lite_topic_exists() {
    let rig = Rig::new().await;
    let parked = rig.park(of("x")).await;
    rig.follow("x", Add, &["a"]).await;
    rig.put_lite(&["b"]).await;
    assert!(parked.still_waits().await);
    rig.put_lite(&["a"]).await;
    assert_eq!(bodies(&parked.woken().await), ["a"]);
}

#[tokio::test]
async fn in_an_exclusive_group_the_newest_subscriber_wins_and_the_loser_is_told() {
    let rig = Rig::new().await;
    rig.set_group_attributes(&[EXCLUSIVE]).await;
    let (client, loser) = Inbox::of("x");
    rig.clients().join_lite_readers(&client, GROUP, START).unwrap();
    rig.follow("x", Add, &["a", "b"]).await;
    rig.follow("y", Add, &["a"]).await;
    assert_eq!(*loser.revoked.lock(), ["a"]);

    // The loser's periodic repeat may cross the notice.
    rig.follow("x", Replace, &["a", "b"]).await;
    rig.put_lite(&["a"]).await;
    assert_eq!(rig.drain(of("x")).await, NOTHING);
    assert_eq!(rig.drain(of("y")).await, ["a"]);
    rig.follow("x", Add, &["a"]).await;
    assert_eq!(rig.followed(), ["x: a b", "y: "]);
}

#[tokio::test]
async fn a_group_can_start_over_on_a_takeover_or_on_leaving() {
    let cases = [("exclusive", "y", Add), ("unsubscribe", "x", Remove)];
    for (occasion, client, action) in cases {
        let rig = Rig::new().await;
        let rewinds = format!("lite.sub.reset.offset.{occasion}");
        rig.set_group_attributes(&[EXCLUSIVE, (&rewinds, "true")]).await;
        rig.put_lite(&["a"]).await;
        rig.follow("x", Add, &["a"]).await;
        assert_eq!(rig.drain(of("x")).await, ["a"]);
        rig.follow(client, action, &["a"]).await;
        rig.follow(client, Add, &["a"]).await;
        assert_eq!(rig.drain(of(client)).await, ["a"], "{occasion}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_wildcard_group_shares_every_lite_topic_old_and_new() {
    let rig = Rig::new().await;
    rig.set_group_attributes(&[WILDCARD]).await;
    rig.put_lite(&["a"]).await;
    for client in ["leaving", "staying"] {
        rig.follow(client, Replace, &[]).await;
    }
    assert_eq!(rig.drain(of("leaving")).await, ["a"]);
    let partial = rig.try_follow(subscription("staying", Add), &["a"]).await;
    assert_refused!(partial, Error::IllegalOperation(_), "wildcard");

    let (leaving, staying) = (rig.park(of("leaving")).await, rig.park(of("staying")).await);
    rig.follow("leaving", Clear, &[]).await;
    rig.put_lite(&["b"]).await;
    assert_eq!(bodies(&staying.woken().await), ["b"]);
    assert!(leaving.still_waits().await);
}

#[tokio::test]
async fn after_a_restart_receipts_are_good_and_a_repeated_subscription_resumes() {
    let mut rig = Rig::new().await;
    rig.put_lite(&["a1", "a2"]).await;
    rig.follow("x", Add, &["a"]).await;
    let first = rig.take_one(of("x")).await;
    rig.cut_power().await;
    rig.finish(&first).await;
    rig.follow("x", Replace, &["a"]).await;
    assert_eq!(rig.drain(of("x")).await, ["a2"]);
}

#[tokio::test]
async fn an_idle_lite_topic_expires_and_its_receipts_cannot_touch_its_successor() {
    let mut rig = Rig::new().await;
    rig.edit_topic(|topic| _ = topic.attributes.insert("lite.topic.expiration".into(), "1".into()))
        .await;
    rig.follow("x", Add, &["a"]).await;
    rig.put_lite(&["a1", "b1"]).await;
    let stale = rig.take_one(Pop { invisible: DAY, ..of("x") }).await;
    rig.pass(MINUTE - MILLI).await;
    rig.put_lite(&["b2"]).await;
    assert_eq!(rig.lite_topic_count(TOPIC).unwrap(), 2);
    rig.pass(11 * SECOND).await;
    assert_refused!(rig.lite_topic(TOPIC, "a"), Error::TopicNotFound(_), "%LMQ%$orders$a");
    assert_eq!(rig.status().lite_topics, 1);
    assert_refused!(rig.ack(&stale.claim()), Error::BadReceipt(_), "gone");

    rig.put_lite(&["a2"]).await;
    assert_eq!(rig.take_one(of("x")).await.receipt.offset, 0);
    rig.cut_power().await;
    assert_refused!(rig.ack(&stale.claim()), Error::BadReceipt(_), "receipt");
}

#[tokio::test]
async fn quotas_refuse_only_what_would_grow_past_them() {
    let rig = Rig::with(|s| (s.max_lite_topics, s.max_lite_subscriptions) = (2, 3)).await;
    rig.put_lite(&["a", "b", "a"]).await;
    let third = rig.try_put(TOPIC, "", &[(LITE_TOPIC, "c")]).await;
    assert_refused!(third, Error::LiteTopicQuota(2), "maxLmqConsumeQueueNum");

    rig.set_group_attributes(&[("lite.sub.client.quota", "2")]).await;
    let add = async |client, names| rig.try_follow(subscription(client, Add), names).await;
    add("x", &["a", "b", "b"]).await.unwrap();
    assert_refused!(
        add("x", &["c"]).await,
        Error::LiteSubscriptionQuota { .. },
        "client may have at most 2"
    );
    assert_refused!(
        add("y", &["c", "d"]).await,
        Error::LiteSubscriptionQuota { .. },
        "broker may have at most 3"
    );
    add("y", &["c"]).await.unwrap();
    rig.follow("x", Replace, &["c", "d"]).await;
}

#[tokio::test]
async fn a_bad_subscription_is_refused_with_its_cause() {
    let rig = Rig::new().await;
    let under = async |topic| {
        rig.try_follow(LiteSubscription { topic, ..subscription("x", Add) }, &["a"]).await
    };
    drop(rig.put_topic(TopicConfig::new("plain", 1).of_type(MessageType::Normal)));
    rig.make_topic("other", 1).await;
    assert_refused!(under("plain").await, Error::Invalid(_), "not of type LITE");
    under(TOPIC).await.unwrap();
    assert_refused!(under("other").await, Error::Invalid(_), "bound to the topic \"orders\"");
    assert_refused!(under("typo").await, Error::Invalid(_), "bound to the topic \"orders\"");
    assert_refused!(rig.topic("typo"), Error::TopicNotFound(_), "typo");
    assert_refused!(
        rig.try_follow(subscription("x", Add), &["a b"]).await,
        Error::Name(_),
        "lite topic"
    );
    assert_refused!(
        rig.try_follow(subscription("", Add), &[]).await,
        Error::Invalid(_),
        "client id"
    );
}
