//! Each bad request gets its status code, and a message that names the field.

use std::time::Duration;

use rocketmq_common::compression::Codec;
use rocketmq_common::{Permission, TopicConfig};
use rocketmq_proxy::proto::*;

use crate::world::*;

#[track_caller]
fn assert_refused(status: Option<Status>, code: Code, field: &str) {
    let status = status.unwrap();
    assert!(
        status.code() == code && status.message.contains(field),
        "expected {code:?} for {field}, got {status:?}"
    );
}

fn with_properties(properties: impl IntoIterator<Item = (String, String)>) -> Message {
    Message { user_properties: properties.into_iter().collect(), ..message("x") }
}

#[tokio::test]
async fn a_bad_message_is_refused_with_its_whole_batch() {
    use Code::*;
    let world = World::local().await;
    let mut client = world.client("c").await;
    let edited = |edit: fn(&mut SystemProperties)| message_with("x", edit);
    let gzip = |body: Vec<u8>| message_with(body, |it| it.set_body_encoding(Encoding::Gzip));
    let bomb = Codec::Gzip.compress(&vec![0; (4 << 20) + 1]);
    let far_ahead = Some(prost_types::Timestamp { seconds: i64::MAX, nanos: 0 });

    for (bad, code, field) in [
        (Message { topic: named("other"), ..message("x") }, BadRequest, "topic"),
        (Message { system_properties: None, ..message("x") }, BadRequest, "system_properties"),
        (message(""), MessageBodyEmpty, "body"),
        (message(vec![1; (4 << 20) + 1]), MessageBodyTooLarge, "body"),
        (gzip(bomb), MessageBodyTooLarge, "body"),
        (gzip(b"not gzip".into()), MessageCorrupted, "body"),
        (edited(|it| it.message_id.clear()), IllegalMessageId, "message_id"),
        (edited(|it| it.tag = Some("a|b".into())), IllegalMessageTag, "tag"),
        (edited(|it| it.tag = Some("a\u{2}DELAY\u{1}3".into())), IllegalMessageTag, "tag"),
        (edited(|it| it.keys = vec![" ".into()]), IllegalMessageKey, "keys"),
        (edited(|it| it.born_host = "a\u{2}b".into()), BadRequest, "born_host"),
        (
            edited(|it| it.message_group = Some("g".repeat(65))),
            IllegalMessageGroup,
            "message_group",
        ),
        (edited(|it| it.lite_topic = Some("a b".into())), IllegalLiteTopic, "lite_topic"),
        (edited(|it| it.priority = Some(-1)), BadRequest, "priority"),
        (
            edited(|it| it.set_message_type(MessageType::Fifo)),
            MessagePropertyConflictWithType,
            "message_group",
        ),
        (
            edited(|it| (it.priority, it.message_group) = (Some(1), Some("g".into()))),
            MessagePropertyConflictWithType,
            "priority",
        ),
        (
            message_with("x", |it| it.delivery_timestamp = far_ahead),
            IllegalDeliveryTime,
            "delivery_timestamp",
        ),
        (with_properties([("TAGS".into(), "v".into())]), IllegalMessagePropertyKey, "\"TAGS\""),
        (
            with_properties([("k".into(), "v\u{2}TAGS\u{1}t".into())]),
            IllegalMessagePropertyKey,
            "\"k\"",
        ),
        (
            with_properties([("k".into(), "v".repeat(16 << 10))]),
            MessagePropertiesTooLarge,
            "user_properties",
        ),
        (
            with_properties((0..129).map(|n| (n.to_string(), "v".into()))),
            MessagePropertiesTooLarge,
            "user_properties",
        ),
        (edited(|it| it.keys = vec!["k".repeat(31_000)]), MessagePropertiesTooLarge, "keys"),
    ] {
        assert_refused(client.try_send(vec![message("good"), bad]).await.status, code, field);
    }
    assert_refused(client.try_send(vec![]).await.status, BadRequest, "messages");
    assert!(world.brokers[0].topic(TOPIC).is_err());
}

#[tokio::test]
async fn a_bad_receive_is_refused_at_once() {
    use Code::*;
    let world = World::local().await;
    let mut client = world.client("c").await;
    let filter =
        Some(FilterExpression { r#type: FilterType::Sql.into(), expression: "price >".into() });
    let negative = Some(prost_types::Duration { seconds: -1, nanos: 0 });
    let (good, hours) = (|| receiving(PATIENCE), Duration::from_secs(13 * 3600));

    for (bad, code, field) in [
        (ReceiveMessageRequest { group: None, ..good() }, IllegalConsumerGroup, "group"),
        (ReceiveMessageRequest { message_queue: None, ..good() }, BadRequest, "message_queue"),
        (
            ReceiveMessageRequest { message_queue: queue("a b", "", 0), ..good() },
            IllegalTopic,
            "message_queue.topic",
        ),
        (ReceiveMessageRequest { batch_size: 0, ..good() }, BadRequest, "batch_size"),
        (
            ReceiveMessageRequest { filter_expression: filter, ..good() },
            IllegalFilterExpression,
            "filter_expression",
        ),
        (
            ReceiveMessageRequest { invisible_duration: None, ..good() },
            IllegalInvisibleTime,
            "invisible_duration",
        ),
        (
            ReceiveMessageRequest { invisible_duration: span(hours), ..good() },
            IllegalInvisibleTime,
            "invisible_duration",
        ),
        (
            ReceiveMessageRequest { long_polling_timeout: negative, ..good() },
            IllegalPollingTime,
            "long_polling_timeout",
        ),
    ] {
        assert_refused(client.try_receive(bad).await.0, code, field);
    }
    assert_refused(
        world.client("").await.try_receive(good()).await.0,
        ClientIdRequired,
        "x-mq-client-id",
    );
}

#[tokio::test]
async fn bad_names_addresses_and_handles_are_refused() {
    let world = World::local().await;
    let mut client = world.client("c").await;
    for topic in ["", "a b", &"t".repeat(128), "SCHEDULE_TOPIC_XXXX"] {
        assert_refused(client.route(topic).await.status, Code::IllegalTopic, "topic");
    }

    let endpoints =
        Some(Endpoints { scheme: 0, addresses: vec![Address { host: "h".into(), port: 70_000 }] });
    let route = client.0.query_route(QueryRouteRequest { topic: named(TOPIC), endpoints }).await;
    assert_refused(route.unwrap().into_inner().status, Code::IllegalAccessPoint, "endpoints");

    let beat = client.0.heartbeat(HeartbeatRequest { group: None, client_type: 99 }).await;
    assert_refused(beat.unwrap().into_inner().status, Code::UnrecognizedClientType, "client_type");

    let end = client
        .0
        .end_transaction(EndTransactionRequest { topic: named(TOPIC), ..Default::default() })
        .await;
    assert_refused(end.unwrap().into_inner().status, Code::InvalidTransactionId, "transaction_id");

    let recall = client
        .0
        .recall_message(RecallMessageRequest { topic: named(TOPIC), recall_handle: "?".into() })
        .await;
    assert_refused(recall.unwrap().into_inner().status, Code::BadRequest, "recall_handle");

    let update = UpdateOffsetRequest {
        group: named(GROUP),
        message_queue: queue(TOPIC, "broker-a", 0),
        offset: -1,
    };
    assert_refused(
        client.0.update_offset(update).await.unwrap().into_inner().status,
        Code::IllegalOffset,
        "offset",
    );

    let lite_topic_set = vec!["l".repeat(65)];
    let sync = SyncLiteSubscriptionRequest {
        topic: named(TOPIC),
        group: named(GROUP),
        lite_topic_set,
        ..Default::default()
    };
    let sync = client.0.sync_lite_subscription(sync).await;
    assert_refused(sync.unwrap().into_inner().status, Code::IllegalLiteTopic, "lite_topic_set");
}

#[tokio::test]
async fn bad_settings_end_the_stream_with_their_cause() {
    let world = World::local().await;
    let client_properties = [("1st".into(), "v".into())].into();
    let mut telemetry =
        world.client("c").await.open(Settings { client_properties, ..producer_settings() }).await;

    let error = telemetry.incoming.message().await.unwrap_err();
    assert_eq!(error.code(), tonic::Code::InvalidArgument);
    assert!(error.message().starts_with("INVALID_CLIENT_PROPERTIES: client_properties"), "{error}");
    assert!(world.proxy.sessions().all().await.is_empty());
}

in_both_modes! {
    async fn a_topic_refuses_other_types_and_what_its_permission_forbids(world) {
        world.create(TopicConfig { permission: Permission::READ, ..TopicConfig::new(TOPIC, 1) }).await;
        let mut client = world.client("c").await;

        let fifo = message_with("x", |it| it.message_group = Some("g".into()));
        assert_refused(client.try_send(vec![fifo]).await.status, Code::MessagePropertyConflictWithType, "message_type");
        assert_refused(client.try_send(vec![message("x")]).await.status, Code::Forbidden, "topic");
    }

    async fn without_creation_on_demand_an_unknown_topic_or_group_is_not_found(world) {
        world.create(TopicConfig::new(TOPIC, 1)).await;
        for broker in &world.brokers {
            let mut settings = broker.settings().clone();
            (settings.auto_create_topics, settings.auto_create_groups) = (false, false);
            broker.reconfigure(settings).unwrap().stored().await.unwrap();
        }
        let mut client = world.client("c").await;

        eventually(async || code(&client.route("typo").await.status) != Code::Ok).await;
        assert_refused(client.route("typo").await.status, Code::TopicNotFound, "topic");
        assert_refused(client.try_receive(receiving(PATIENCE)).await.0, Code::ConsumerGroupNotFound, "group");
    }
}
