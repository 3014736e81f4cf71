//! Limits that belong to a whole request or to the proxy. Those of single fields are in `refusals`.

use rocketmq_common::TopicConfig;
use rocketmq_proxy::ProxyConfig;
use rocketmq_proxy::proto::*;

use crate::world::*;

#[tokio::test]
async fn a_request_of_too_many_parts_is_refused_before_it_is_decoded() {
    let world = World::local().await;
    let mut client = world.client("c").await;
    let empty = |count| SendMessageRequest { messages: vec![Message::default(); count] };

    let decoded = client.0.send_message(empty(131_072)).await.unwrap().into_inner();
    assert_eq!(decoded.status.unwrap().message, "messages: expected 1 to 10000");
    let refusal = client.0.send_message(empty(131_073)).await.unwrap_err();
    assert!(refusal.message().contains("131072 strings and messages"), "{refusal}");

    let addresses = vec![Address::default(); 131_073];
    let endpoints = Some(Endpoints { addresses, ..Default::default() });
    let nested = client.0.query_route(QueryRouteRequest { topic: named(TOPIC), endpoints }).await;
    assert_eq!(nested.unwrap_err().code(), tonic::Code::ResourceExhausted);

    // A body is not looked into.
    client.send(message(b"\x0a\0".repeat(200_000))).await;
}

#[tokio::test]
async fn a_request_over_the_size_limit_is_refused_with_it_and_the_connection_goes_on() {
    let world = World::local().await;
    let mut client = world.client("c").await;
    let request = SendMessageRequest { messages: vec![message(vec![0; 8 << 20])] };
    let refusal = client.0.send_message(request).await.unwrap_err();
    assert!(refusal.message().contains("the limit is: 8388608"), "{refusal}");
    assert_eq!(client.heartbeat().await, Code::Ok);
}

#[tokio::test]
async fn a_route_that_would_not_fit_an_answer_is_refused_before_it_is_made() {
    let world = World::local().await;
    world.create(TopicConfig::new("wide", 65_536)).await;
    let addresses = vec![Address { host: "x".repeat(255), port: 1 }; 64];
    let endpoints = Some(Endpoints { addresses, ..Default::default() });
    let request = QueryRouteRequest { topic: named("wide"), endpoints };
    let answer = world.client("c").await.0.query_route(request).await.unwrap().into_inner();
    assert!(answer.status.unwrap().message.contains("grpc.maxEncodingMessageSize"));
}

#[tokio::test]
async fn sessions_keep_only_so_many_settings_between_them() {
    let world = World::local().await;
    let agent = Ua { hostname: "x".repeat((1 << 20) - 100), ..Default::default() };
    let settings = Settings { user_agent: Some(agent), ..producer_settings() };
    for number in 0..256 {
        world.client(&number.to_string()).await.introduce(settings.clone()).await;
    }
    let mut late = world.client("late").await;
    let refusal = late.open(settings.clone()).await.incoming.message().await.unwrap_err();
    assert!(refusal.message().contains("may keep 268435456 bytes"), "{refusal}");

    let goodbye = NotifyClientTerminationRequest::default();
    world.client("0").await.0.notify_client_termination(goodbye).await.unwrap();
    late.introduce(settings).await;
}

#[tokio::test]
async fn the_most_extreme_numbers_and_times_are_answered() {
    let world = World::local().await;
    let mut client = world.client("c").await;
    for (long, int) in [(i64::MIN, i32::MIN), (-1, -1), (i64::MAX, i32::MAX)] {
        let span = Some(prost_types::Duration { seconds: long, nanos: int });
        let time = Some(prost_types::Timestamp { seconds: long, nanos: int });
        let (group, message_queue) = (named(GROUP), queue(TOPIC, "broker-a", 0));
        let edits: [&dyn Fn(&mut SystemProperties); 4] = [
            &|it| it.born_timestamp = time,
            &|it| it.delivery_timestamp = time,
            &|it| it.priority = Some(int),
            &|it| {
                it.set_message_type(MessageType::Transaction);
                it.orphaned_transaction_recovery_duration = span;
            },
        ];
        for edit in edits {
            client.try_send(vec![message_with("x", edit)]).await;
        }

        let commit = UpdateOffsetRequest {
            group: named("puller"),
            message_queue: message_queue.clone(),
            offset: long,
        };
        client.0.update_offset(commit).await.unwrap();
        let query = QueryOffsetRequest {
            message_queue: message_queue.clone(),
            query_offset_policy: QueryOffsetPolicy::Timestamp.into(),
            timestamp: time,
        };
        client.0.query_offset(query).await.unwrap();
        let pull = PullMessageRequest {
            group,
            message_queue,
            offset: long,
            batch_size: int,
            long_polling_timeout: span,
            ..Default::default()
        };
        client.0.pull_message(pull).await.unwrap().into_inner().message().await.unwrap();
        let receive = ReceiveMessageRequest {
            invisible_duration: span,
            batch_size: int,
            ..receiving(std::time::Duration::ZERO)
        };
        client.0.receive_message(receive).await.unwrap().into_inner().message().await.unwrap();
    }
    assert_eq!(client.heartbeat().await, Code::Ok);
}

#[test]
fn a_configuration_file_has_up_to_one_mebibyte_and_three_levels() {
    let directory = tempfile::tempdir().unwrap();
    let problem = |text: &str| {
        let path = directory.path().join("proxy.yaml");
        std::fs::write(&path, text).unwrap();
        ProxyConfig::load(&path).err().map(|error| error.to_string()).unwrap_or_default()
    };
    assert_eq!(problem(&"#".repeat(1 << 20)), "");
    assert!(problem(&"#".repeat((1 << 20) + 1)).contains("1 MiB"));
    assert_eq!(problem("observability: {metrics: {cardinalityLimit: 5}}"), "");
    assert!(problem("a: {b: {c: {d: 5}}}").contains("`a.b.c` must be a string"));
}
