use rocketmq_stack::client::{Error, LiteStart};

use super::*;

const LEASE: Duration = Duration::from_secs(5);

impl Scene {
    /// Waits until the group has nothing unacknowledged.
    async fn await_no_lag(&self) {
        eventually(async || {
            let progress = self.client.admin().progress(&self.group, &self.topic).await.unwrap();
            progress
                .values()
                .all(|queue| queue.consumer_offset == queue.broker_offset)
                .then_some(())
        })
        .await;
    }
}

#[tokio::test]
async fn only_the_message_that_was_not_acknowledged_comes_back() {
    let scene = Scene::new(2).await;
    scene.send(&["a", "b", "c", "d", "e"]).await;
    let lease = if scene.server.is_some() { PATIENCE } else { LEASE };
    let mut consumer = scene.popper().invisible(lease).start().await.unwrap();
    let mut first = pop(&mut consumer, 5).await;
    first.sort_by_key(|delivery| text(delivery.message()));
    assert!(first.iter().all(|delivery| delivery.attempt() == 1));

    first[0].ack().await.unwrap();
    Delivery::ack_all(&first[2..]).await.unwrap();
    scene.skip(lease * 2).await;

    let second = pop(&mut consumer, 1).await;
    assert_eq!((delivered(&second), second[0].attempt()), (vec!["b".into()], 2));
    assert_eq!(second[0].message().topic(), scene.topic);
    Delivery::ack_all(&second).await.unwrap();
    scene.await_no_lag().await;
}

#[tokio::test]
async fn a_lease_can_be_cut_short_and_a_changed_one_acknowledged() {
    let scene = Scene::new(1).await;
    scene.send(&["kept", "returned"]).await;
    let mut consumer = scene.popper().invisible(PATIENCE * 10).start().await.unwrap();
    let mut deliveries = pop(&mut consumer, 2).await;
    let soon = if scene.server.is_some() { PATIENCE } else { LEASE };
    for delivery in &mut deliveries {
        delivery.change_invisible(soon).await.unwrap();
    }
    deliveries[0].ack().await.unwrap();
    scene.skip(soon * 2).await;

    assert_eq!(delivered(&pop(&mut consumer, 1).await), ["returned"]);
}

#[tokio::test]
async fn what_arrives_for_a_cancelled_pop_goes_to_the_next() {
    let scene = Scene::new(4).await;
    let mut consumer =
        scene.popper().wait(PATIENCE).invisible(PATIENCE * 10).start().await.unwrap();
    assert!(tokio::time::timeout(BRIEF, consumer.pop()).await.is_err());
    scene.send(&["late"]).await;

    let deliveries = pop(&mut consumer, 1).await;
    assert_eq!((delivered(&deliveries), deliveries[0].attempt()), (vec!["late".into()], 1));
}

#[tokio::test]
async fn a_consumer_may_start_before_its_topic_exists() {
    let scene = Scene::bare().await;
    let mut consumer = scene.popper().start().await.unwrap();
    assert!(matches!(consumer.pop().await, Err(Error::TopicNotFound(_))));
    scene.send(&["first"]).await;
    scene.queues(&scene.topic).await;

    assert_eq!(delivered(&pop(&mut consumer, 1).await), ["first"]);
}

#[tokio::test]
async fn an_ordered_pop_waits_for_the_ack_of_the_one_before() {
    let scene = Scene::of_type(1, MessageType::Fifo).await;
    for body in ["first", "second"] {
        scene.client.producer().send(&scene.message(body).message_group("g")).await.unwrap();
    }
    let mut consumer =
        scene.popper().ordered().batch(1).invisible(PATIENCE * 10).start().await.unwrap();
    let first = pop(&mut consumer, 1).await;
    assert_eq!(delivered(&first), ["first"]);
    assert!(consumer.pop().await.unwrap().is_empty());

    first[0].ack().await.unwrap();
    assert_eq!(delivered(&pop(&mut consumer, 1).await), ["second"]);
}

#[tokio::test]
async fn a_peek_leases_nothing_and_a_pop_obeys_its_filter() {
    let scene = Scene::new(1).await;
    for tag in ["BB", "Aa"] {
        scene.client.producer().send(&scene.message(tag).tag(tag)).await.unwrap();
    }
    scene.read(&scene.topic, 2).await;
    let mut consumer = scene.popper().filter(Filter::tags("Aa").unwrap()).start().await.unwrap();

    assert_eq!(texts(&consumer.peek().await.unwrap()), ["BB", "Aa"]);
    assert_eq!(delivered(&pop(&mut consumer, 1).await), ["Aa"]);
}

#[tokio::test]
async fn higher_priorities_are_popped_first() {
    let scene = Scene::of_type(4, MessageType::Priority).await;
    for priority in [1, 3, 0] {
        scene
            .client
            .producer()
            .send(&scene.message(&priority.to_string()).priority(priority))
            .await
            .unwrap();
    }
    scene.read(&scene.topic, 3).await;
    let mut consumer = scene.popper().batch(1).start().await.unwrap();

    assert_eq!(delivered(&pop(&mut consumer, 3).await), ["3", "1", "0"]);
}

#[tokio::test]
async fn a_lite_consumer_gets_its_own_lite_topics_in_order() {
    let scene = Scene::of_type(2, MessageType::Lite).await;
    let send = async |lite_topic, body| {
        scene.client.producer().send(&scene.message(body).lite_topic(lite_topic)).await.unwrap();
    };
    let mut consumer = scene.popper().batch(1).invisible(PATIENCE * 10).start_lite().await.unwrap();
    send("theirs", "other").await;
    send("mine", "one").await;
    consumer.subscribe("mine", LiteStart::Oldest).await.unwrap();
    send("mine", "two").await;

    for expected in ["one", "two"] {
        let delivery = eventually(async || consumer.pop().await.unwrap().pop()).await;
        assert_eq!(
            (text(delivery.message()).as_str(), delivery.message().lite_topic()),
            (expected, Some("mine"))
        );
        Delivery::ack_all(&[delivery]).await.unwrap();
    }
    assert!(consumer.pop().await.unwrap().is_empty());
    consumer.unsubscribe("mine").await.unwrap();
    send("mine", "three").await;
    assert!(consumer.subscriptions().is_empty() && consumer.pop().await.unwrap().is_empty());
}
