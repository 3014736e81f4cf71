//! What only several brokers can show.

use rocketmq_common::TopicConfig;
use rocketmq_common::sharding::queue_for_key;
use rocketmq_proxy::proto::Code;
use rocketmq_remoting::ResponseCode;
use rocketmq_remoting::header::SendMessage;

use crate::world::*;

#[tokio::test]
async fn with_one_broker_down_plain_messages_go_to_the_other_and_ordered_ones_do_not_move() {
    let world = World::cluster().await;
    world.create(TopicConfig::new(TOPIC, 1).of_type(rocketmq_common::MessageType::Mixed)).await;
    let mut client = world.client("c").await;
    client.route(TOPIC).await;
    world.brokers[1].close().await.unwrap();

    for _ in 0..4 {
        client.send(message("plain")).await;
    }
    client.receive(4).await;
    let mut codes = Vec::new();
    for queue in [0, 1] {
        let key = (0..).map(|n| format!("order-{n}")).find(|key| queue_for_key(key, 2) == queue);
        let ordered = message_with("ordered", |it| it.message_group = key);
        codes.push(code(&client.try_send(vec![ordered]).await.status));
    }
    assert_eq!(codes, [Code::Ok, Code::InternalServerError]);
}

#[tokio::test]
async fn a_remoting_request_that_names_no_broker_is_refused_when_it_could_mean_two() {
    let world = World::cluster().await;
    world.create(TopicConfig::new(TOPIC, 1)).await;

    let reply = Remote::connect(&world.proxy)
        .await
        .call(&SendMessage { broker_name: None, ..sending("") }, b"x")
        .await;
    assert!(reply.status() == ResponseCode::INVALID_PARAMETER && reply.remark.contains("bname"));
}
