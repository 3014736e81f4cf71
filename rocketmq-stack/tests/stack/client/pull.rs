use rocketmq_stack::client::Error;
use rocketmq_stack::common::name;

use super::*;

#[tokio::test]
async fn a_group_resumes_from_what_it_committed() {
    let scene = Scene::new(1).await;
    let queue = &scene.queues(&scene.topic).await[0];
    scene.send(&["a", "b"]).await;
    scene.read(&scene.topic, 2).await;
    let consumer = scene.puller(Filter::default()).await;
    assert_eq!(consumer.committed(queue).await.unwrap(), None);

    let pulled = consumer.pull(queue, 1).await.unwrap();
    assert_eq!(
        (texts(&pulled.messages), pulled.next_offset, pulled.queue_range),
        (vec!["b".into()], 2, 0..2)
    );
    consumer.commit(queue, 2).await.unwrap();
    assert_eq!(scene.puller(Filter::default()).await.committed(queue).await.unwrap(), Some(2));

    let (at_end, beyond) =
        (consumer.pull(queue, 2).await.unwrap(), consumer.pull(queue, 9).await.unwrap());
    assert!(at_end.messages.is_empty() && !at_end.has_moved);
    assert!(beyond.has_moved && beyond.next_offset <= 2);
}

#[tokio::test]
async fn a_waiting_pull_returns_with_the_next_message() {
    let scene = Scene::new(1).await;
    let queue = &scene.queues(&scene.topic).await[0];
    let builder =
        scene.client.pull_consumer(&scene.group).subscribe(&scene.topic, Filter::default());
    let consumer = builder.wait(PATIENCE).start().await.unwrap();
    assert!(tokio::time::timeout(BRIEF, consumer.pull(queue, 0)).await.is_err());

    let (pulled, ()) = tokio::join!(consumer.pull(queue, 0), scene.send(&["news"]));
    assert_eq!(texts(&pulled.unwrap().messages), ["news"]);
}

#[tokio::test]
async fn filters_select_by_tag_and_by_property() {
    let scene = Scene::new(1).await;
    let queue = &scene.queues(&scene.topic).await[0];
    // Java hashes the first two tags alike.
    for (tag, amount) in [("Aa", "5"), ("BB", "50"), ("C", "500")] {
        scene
            .client
            .producer()
            .send(&scene.message(tag).tag(tag).property("amount", amount))
            .await
            .unwrap();
    }
    scene.read(&scene.topic, 3).await;
    for (filter, expected) in [
        (Filter::tags("Aa || C"), ["Aa", "C"]),
        (Filter::sql("amount > 10 AND TAGS IS NOT NULL"), ["BB", "C"]),
    ] {
        let pulled = scene.puller(filter.unwrap()).await.pull(queue, 0).await.unwrap();
        assert_eq!(texts(&pulled.messages), expected);
    }
}

#[tokio::test]
async fn members_share_the_queues_and_hear_when_one_leaves() {
    let scene = Scene::new(5).await;
    let (stays, leaves) =
        (scene.puller(Filter::default()).await, scene.puller(Filter::default()).await);
    let share = async |member: &PullConsumer| member.assigned_queues(&scene.topic).await.unwrap();
    let mut all = [share(&stays).await, share(&leaves).await].concat();
    all.sort();
    assert_eq!(all, scene.queues(&scene.topic).await);

    drop(leaves);
    while share(&stays).await != all {
        tokio::time::timeout(PATIENCE, stays.members_changed()).await.unwrap();
    }
}

#[tokio::test]
async fn a_client_is_in_a_group_only_once() {
    let scene = Scene::new(1).await;
    let first = scene.popper().start().await.unwrap();
    assert!(matches!(scene.popper().start().await, Err(Error::Invalid(_))));
    drop(first);
    scene.popper().start().await.unwrap();
}

#[tokio::test]
async fn a_queue_has_one_lock_holder_at_a_time() {
    let scene = Scene::new(1).await;
    let queue = &scene.queues(&scene.topic).await[0];
    let (one, other) =
        (scene.puller(Filter::default()).await, scene.puller(Filter::default()).await);

    assert!(one.lock(queue).await.unwrap() && one.lock(queue).await.unwrap());
    assert!(!other.lock(queue).await.unwrap());
    one.unlock(queue).await.unwrap();
    assert!(other.lock(queue).await.unwrap());
}

#[tokio::test]
async fn a_message_sent_back_comes_again_and_can_be_made_a_dead_letter() {
    let scene = Scene::new(1).await;
    scene.send(&["poison"]).await;
    let consumer = scene.puller(Filter::default()).await;
    let first = scene.read(&scene.topic, 1).await.remove(0);
    consumer.send_back(&first).await.unwrap();
    scene.skip(Duration::from_secs(11)).await;

    let retries = &scene.queues(&consumer.retry_topic()).await[0];
    let again = eventually(async || consumer.pull(retries, 0).await.unwrap().messages.pop()).await;
    assert_eq!((again.id(), again.topic()), (first.id(), first.topic()));
    assert_eq!(again.record().message().reconsume_times, 1);

    consumer.dead_letter(&again).await.unwrap();
    assert_eq!(texts(&scene.read(&name::dead_letter_topic(&scene.group), 1).await), ["poison"]);
}
