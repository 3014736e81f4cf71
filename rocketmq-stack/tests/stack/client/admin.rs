use rocketmq_stack::client::{Error, Position, Timestamp};

use super::*;

#[tokio::test]
async fn a_topic_is_created_described_and_deleted() {
    let scene = Scene::of_type(3, MessageType::Fifo).await;
    let (admin, topic) = (scene.client.admin(), &scene.topic);
    assert!(admin.topics().await.unwrap().contains(topic));
    let (_, config) = admin.topic(topic).await.unwrap().pop_first().unwrap();
    assert_eq!((config.read_queues, config.message_type()), (3, MessageType::Fifo));
    assert_eq!(admin.queues(topic).await.unwrap().len(), 3);

    admin.delete_topic(topic).await.unwrap();
    let is_gone =
        async || matches!(scene.client.fetch_route(topic).await, Err(Error::TopicNotFound(_)));
    // A registration that Apache's broker began earlier can bring the route back.
    eventually(async || {
        (is_gone().await || admin.delete_topic(topic).await.is_err()).then_some(())
    })
    .await;
    assert!(is_gone().await);
}

#[tokio::test]
async fn a_group_is_changed_listed_with_its_members_and_deleted() {
    let scene = Scene::new(1).await;
    let (admin, group) = (scene.client.admin(), &scene.group);
    admin.put_group(&GroupConfig { max_retries: 2, ..GroupConfig::new(group) }).await.unwrap();
    assert_eq!(admin.groups().await.unwrap()[group].max_retries, 2);
    assert!(admin.members(group).await.unwrap().is_empty());

    let member = scene.puller(Filter::tags("a || b").unwrap()).await;
    let (_, online) = admin.members(group).await.unwrap().pop_first().unwrap();
    assert_eq!(online.clients[0].client_id, member.id());
    assert_eq!(online.subscriptions[&scene.topic].expression, "a || b");

    drop(member);
    eventually(async || admin.members(group).await.unwrap().is_empty().then_some(())).await;
    admin.delete_group(group).await.unwrap();
    assert!(!admin.groups().await.unwrap().contains_key(group));
}

#[tokio::test]
async fn a_cluster_with_no_broker_is_an_error_and_not_an_empty_success() {
    let scene = Scene::bare().await;
    let outcome = scene.client.admin().cluster("typo").put_group(&GroupConfig::new("g")).await;
    assert_eq!(
        outcome.unwrap_err().to_string(),
        "the name server knows no broker in the cluster typo"
    );
}

#[tokio::test]
async fn messages_are_found_by_key_and_by_either_id() {
    let scene = Scene::new(2).await;
    let (admin, producer, topic) = (scene.client.admin(), scene.client.producer(), &scene.topic);
    let sent = producer.send(&scene.message("one").keys(["shared", "own"])).await.unwrap();
    producer.send(&scene.message("two").keys(["shared"])).await.unwrap();

    let found = eventually(async || {
        Some(admin.find_by_key(topic, "shared").await.unwrap()).filter(|found| found.len() > 1)
    });
    assert_eq!(texts(&found.await), ["one", "two"]);
    assert!(admin.find_by_key(topic, "absent").await.unwrap().is_empty());
    for id in [&sent.id, &sent.offset_id] {
        assert_eq!(
            admin.find_by_id(topic, id).await.unwrap().as_ref().map(text).as_deref(),
            Some("one")
        );
    }
    assert!(admin.find_by_id(topic, "absent").await.unwrap().is_none());
}

#[tokio::test]
async fn a_reset_moves_a_groups_offsets_both_ways() {
    let scene = Scene::new(1).await;
    let (admin, queue) = (scene.client.admin(), &scene.queues(&scene.topic).await[0]);
    scene.send(&["a", "b", "c"]).await;
    scene.read(&scene.topic, 3).await;
    scene.puller(Filter::default()).await.commit(queue, 1).await.unwrap();
    let progress = &admin.progress(&scene.group, &scene.topic).await.unwrap()[queue];
    assert_eq!((progress.consumer_offset, progress.broker_offset), (1, 3));

    for (position, offset) in
        [(Position::End, 3), (Position::Start, 0), (Position::Time(Timestamp(1)), 0)]
    {
        assert_eq!(admin.offset(queue, position).await.unwrap(), offset);
        assert_eq!(
            admin.reset_offsets(&scene.group, &scene.topic, position).await.unwrap()[queue],
            offset
        );
    }
}
