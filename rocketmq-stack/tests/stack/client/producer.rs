use std::time::SystemTime;

use rocketmq_stack::client::{Codec, Error, ResponseCode, Verdict};

use super::*;

#[tokio::test]
async fn a_first_send_creates_its_topic_and_arrives_whole() {
    let scene = Scene::bare().await;
    let message = scene
        .message("café")
        .tag("paid")
        .keys(["k1", "k2"])
        .property("note", "\"a\"\n订单")
        .flag(7);
    let sent = scene.client.producer().send(&message).await.unwrap();

    let [read] = &scene.read(&scene.topic, 1).await[..] else { panic!("more than one message") };
    assert_eq!(
        (read.id(), read.queue(), read.queue_offset()),
        (sent.id, sent.queue, sent.queue_offset)
    );
    assert_eq!((text(read).as_str(), read.tag()), ("café", Some("paid")));
    assert_eq!(read.keys().collect::<Vec<_>>(), ["k1", "k2"]);
    assert_eq!((read.property("note"), read.record().message().flag), (Some("\"a\"\n订单"), 7));
}

#[tokio::test]
async fn queues_take_turns_but_a_message_group_stays_in_one() {
    let scene = Scene::new(4).await;
    let producer = scene.client.producer();
    let queues_of = async |message: Message| {
        let mut ids = std::collections::BTreeSet::new();
        for _ in 0..4 {
            ids.insert(producer.send(&message).await.unwrap().queue.queue_id);
        }
        ids.len()
    };
    assert_eq!(queues_of(scene.message("any")).await, 4);
    assert_eq!(queues_of(scene.message("ordered").message_group("order-17")).await, 1);

    let last = scene.queues(&scene.topic).await.pop().unwrap();
    assert_eq!(producer.send_to(&scene.message("chosen"), &last).await.unwrap().queue, last);
}

#[tokio::test]
async fn a_batch_is_stored_in_order_with_an_id_for_each_message() {
    let scene = Scene::new(2).await;
    let producer = scene.client.producer();
    let sent = producer.send_batch(&["a", "b", "c"].map(|body| scene.message(body))).await.unwrap();

    let read = scene.read(&scene.topic, 3).await;
    assert_eq!(texts(&read), ["a", "b", "c"]);
    for (sent, read) in sent.iter().zip(&read) {
        assert_eq!((&sent.id, sent.queue_offset), (&read.id(), read.queue_offset()));
        assert_eq!(sent.offset_id, read.record().offset_id().to_string());
    }
    let mixed = [scene.message("a"), scene.message("b").delay_level(1)];
    assert!(matches!(producer.send_batch(&mixed).await, Err(Error::Invalid(_))));
}

#[tokio::test]
async fn closing_the_client_writes_out_one_way_sends() {
    let scene = Scene::new(1).await;
    let client = connect(&scene.namesrv);
    client.producer().send_one_way(&scene.message("bye")).await.unwrap();
    client.close().await;

    assert_eq!(texts(&scene.read(&scene.topic, 1).await), ["bye"]);
}

#[tokio::test]
async fn compressed_bodies_are_stored_small_and_read_whole() {
    let scene = Scene::new(1).await;
    let body = "rocket ".repeat(1000);
    for codec in [Codec::Zlib, Codec::Lz4, Codec::Zstd] {
        scene.client.producer().compress(codec, 4096).send(&scene.message(&body)).await.unwrap();
    }
    for message in scene.read(&scene.topic, 3).await {
        assert!(message.record().body().len() < 700);
        assert_eq!(text(&message), body);
    }
}

#[tokio::test]
async fn a_message_over_the_brokers_limit_is_refused_for_good() {
    let scene = Scene::new(1).await;
    let error =
        scene.client.producer().send(&scene.message(&"x".repeat(5 << 20))).await.unwrap_err();

    assert_eq!(error.code(), Some(ResponseCode::MESSAGE_ILLEGAL));
    assert!(!error.is_retryable() && !error.may_have_run());
}

#[tokio::test]
async fn a_timer_arrives_at_its_time_unless_it_is_recalled() {
    let scene = Scene::of_type(1, MessageType::Delay).await;
    // Our clock is moved, so the delay can outlast any stall of the machine.
    let delay = if scene.server.is_some() { PATIENCE * 10 } else { Duration::from_secs(8) };
    let (producer, due) = (scene.client.producer(), SystemTime::now() + delay);
    let recalled = producer.send(&scene.message("recalled").deliver_at(due)).await.unwrap();
    producer.send(&scene.message("kept").delay(delay + Duration::from_secs(2))).await.unwrap();
    producer.recall(&recalled.recall_handle.unwrap()).await.unwrap();
    scene.skip(delay * 2).await;

    let read = scene.read(&scene.topic, 1).await;
    assert_eq!(texts(&read), ["kept"]);
    assert!(read[0].record().stamp().stored_at >= due.into());
    assert!(matches!(producer.recall("nonsense").await, Err(Error::Invalid(_))));
}

#[tokio::test]
async fn only_committed_transactions_are_published_and_a_successor_settles_the_open_ones() {
    let scene = Scene::of_type(1, MessageType::Transaction).await;
    let join = async |decide: fn(&Received) -> Verdict| {
        let checker = move |half| std::future::ready(decide(&half));
        connect(&scene.namesrv)
            .producer()
            .transactional(&scene.group, &[&scene.topic], checker)
            .await
            .unwrap()
    };
    let first = join(|_| Verdict::Unknown).await;
    first.prepare(&scene.message("rolled back")).await.unwrap().rollback().await.unwrap();
    first.prepare(&scene.message("committed")).await.unwrap().commit().await.unwrap();
    drop(first.prepare(&scene.message("failed")).await.unwrap());
    drop(first.prepare(&scene.message("done")).await.unwrap());
    drop(first);

    let _second =
        join(|half| if text(half) == "done" { Verdict::Commit } else { Verdict::Rollback }).await;
    scene.skip(Duration::from_secs(60)).await;
    assert_eq!(texts(&scene.read(&scene.topic, 2).await), ["committed", "done"]);
}

#[tokio::test]
async fn a_request_gets_its_reply_or_says_that_none_came() {
    let scene = Scene::new(1).await;
    let requester = connect(&scene.namesrv).producer();
    let respond = async {
        let request = scene.read(&scene.topic, 1).await.remove(0);
        scene.client.producer().reply(&request, text(&request).to_uppercase()).await.unwrap();
    };
    let ping = scene.message("ping");
    let (reply, ()) = tokio::join!(requester.request(&ping, PATIENCE), respond);

    assert_eq!(text(&reply.unwrap()), "PING");
    assert!(matches!(requester.request(&ping, BRIEF).await, Err(Error::NoReply(BRIEF))));
}
