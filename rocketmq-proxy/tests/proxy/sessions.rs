//! Settings, renewal, termination, expiry, restarts and the server's commands.

use std::time::Duration;

use rocketmq_proxy::proto::retry_policy::Strategy;
use rocketmq_proxy::proto::settings::PubSub;
use rocketmq_proxy::proto::telemetry_command::Command;
use rocketmq_proxy::proto::*;

use crate::world::*;

/// Receives as a push consumer that is assigned every broker.
async fn push_one(client: &mut Client) -> Message {
    let request = ReceiveMessageRequest {
        auto_renew: true,
        message_queue: queue(TOPIC, "", -1),
        ..receiving(PATIENCE)
    };
    client.receive_with(request, 1).await.remove(0)
}

in_both_modes! {
    async fn a_consumer_is_told_its_groups_retries_and_limits_that_are_not_zero(world) {
        world.create_group(rocketmq_common::GroupConfig { max_retries: 2, ..rocketmq_common::GroupConfig::new(GROUP) }).await;
        let (_, told) = world.client("c").await.introduce(consumer_settings(ClientType::PushConsumer)).await;

        let (Some(PubSub::Subscription(it)), Some(backoff)) = (told.pub_sub, told.backoff_policy) else { panic!() };
        assert_eq!((it.fifo, it.receive_batch_size, it.group), (Some(false), Some(32), named(GROUP)));
        assert_eq!((it.lite_subscription_quota, it.max_lite_topic_size), (Some(2000), Some(64)));
        assert_eq!(backoff.max_attempts, 3);
        assert!(matches!(backoff.strategy, Some(Strategy::CustomizedBackoff(steps)) if steps.next.len() == 18));
    }

    async fn a_group_with_no_lite_quota_has_its_consumers_told_so(world) {
        let attributes = [("lite.sub.client.quota".into(), "-1".into())].into();
        world.create_group(rocketmq_common::GroupConfig { attributes, ..rocketmq_common::GroupConfig::new(GROUP) }).await;
        let (_, told) = world.client("c").await.introduce(consumer_settings(ClientType::LitePushConsumer)).await;

        let Some(PubSub::Subscription(it)) = told.pub_sub else { panic!() };
        assert_eq!(it.lite_subscription_quota, Some(i32::MAX));
    }

    async fn a_consumer_that_says_goodbye_hands_its_messages_on_at_no_cost_to_them(world) {
        let (mut leaving, mut staying) = (world.client("leaving").await, world.client("staying").await);
        leaving.send(message("handed on")).await;
        push_one(&mut leaving).await;

        leaving.0.notify_client_termination(NotifyClientTerminationRequest::default()).await.unwrap();
        assert!(world.proxy.sessions().get("leaving").await.is_none());
        world.advance(Duration::from_secs(2)).await;
        assert_eq!(system(&staying.receive_one().await).delivery_attempt, Some(1));
    }

    async fn handles_and_transaction_ids_outlive_the_proxy_that_gave_them(world) {
        let mut client = world.client("c").await;
        client.send(message("leased")).await;
        let leased = push_one(&mut client).await;
        let half = client.send(message_with("half", |it| it.set_message_type(MessageType::Transaction))).await;

        world.restart_proxy().await;
        let mut client = world.client("c").await;
        assert_eq!(client.ack(&leased).await, Code::Ok);
        let commit = EndTransactionRequest {
            topic: named(TOPIC),
            message_id: half.message_id,
            transaction_id: half.transaction_id,
            resolution: TransactionResolution::Commit.into(),
            ..Default::default()
        };
        assert_eq!(client.0.end_transaction(commit).await.unwrap().into_inner().status, Some(Status::ok()));
        world.advance(LEASE).await;
        assert_eq!(texts(&client.receive(1).await), ["half"]);
        client.expect_nothing().await;
    }

    async fn a_proxy_that_stops_answers_its_waiting_receives_and_ends_its_streams(world) {
        let mut client = world.client("c").await;
        let (mut telemetry, _) = client.introduce(producer_settings()).await;
        let waiting = tokio::spawn(async move { client.try_receive(receiving(PATIENCE)).await });
        world.await_in_flight("ReceiveMessage", 1).await;

        world.restart_proxy().await;
        assert_eq!(code(&waiting.await.unwrap().0), Code::MessageNotFound);
        assert_eq!(telemetry.incoming.message().await.unwrap(), None);
    }
}

#[tokio::test]
async fn a_push_consumers_lease_is_renewed_and_its_first_handle_stays_good() {
    let world = World::local().await;
    let (mut slow, mut other) = (world.client("slow").await, world.client("other").await);
    slow.send(message("slow")).await;
    let read = push_one(&mut slow).await;

    for _ in 0..4 {
        assert_eq!(slow.heartbeat().await, Code::Ok);
        let stored = world.brokers[0].progress().stored();
        world.clock.advance(Duration::from_secs(50));
        eventually(async || world.brokers[0].progress().stored() > stored).await;
        other.expect_nothing().await;
    }
    assert_eq!(slow.ack(&read).await, Code::Ok);
    assert_eq!(world.proxy.sessions().get("slow").await.unwrap().renewed_leases(), 0);
}

#[tokio::test]
async fn a_silent_client_loses_its_session_and_its_messages_count_as_tried() {
    let world = World::local().await;
    let mut silent = world.client("silent").await;
    let (mut telemetry, _) = silent.introduce(consumer_settings(ClientType::PushConsumer)).await;
    silent.send(message("dropped")).await;
    push_one(&mut silent).await;
    assert_eq!(world.brokers[0].clients().member_ids(GROUP), ["silent".into()]);

    world.advance(Duration::from_secs(60)).await;
    assert_eq!(telemetry.incoming.message().await.unwrap(), None);
    eventually(async || world.brokers[0].clients().member_ids(GROUP).is_empty()).await;
    assert!(world.proxy.sessions().all().await.is_empty());
    let mut heir = world.client("heir").await;
    eventually(async || {
        world.advance(Duration::from_secs(1)).await;
        let (_, messages) = heir.try_receive(receiving(Duration::ZERO)).await;
        messages.first().inspect(|it| assert_eq!(system(it).delivery_attempt, Some(2))).is_some()
    })
    .await;
}

#[tokio::test]
async fn a_producer_is_told_the_body_limit_and_a_curve_and_its_topics_are_echoed() {
    let world = World::local().await;
    let topics = vec![Resource { resource_namespace: "tenant".into(), name: TOPIC.into() }];
    let pub_sub =
        Some(PubSub::Publishing(Publishing { topics: topics.clone(), ..Default::default() }));
    let (_, told) =
        world.client("c").await.introduce(Settings { pub_sub, ..producer_settings() }).await;

    let expected = Publishing { topics, max_body_size: 4 << 20, validate_message_type: true };
    assert_eq!(told.pub_sub, Some(PubSub::Publishing(expected)));
    assert!(matches!(told.backoff_policy.unwrap().strategy, Some(Strategy::ExponentialBackoff(_))));
}

#[tokio::test]
async fn the_heartbeat_with_which_gos_client_recovers_is_accepted_though_it_says_nothing() {
    let world = World::local().await;
    let mut client = world.client("go").await;
    assert_eq!(client.heartbeat().await, Code::Ok);

    client.introduce(consumer_settings(ClientType::SimpleConsumer)).await;
    assert_eq!(client.heartbeat().await, Code::Ok);
    let session = world.proxy.sessions().get("go").await.unwrap();
    assert_eq!(
        (session.client_type(), session.group()),
        (ClientType::SimpleConsumer, Some(GROUP.into()))
    );
}

#[tokio::test]
async fn an_empty_answer_comes_before_a_deadline_that_is_shorter_than_the_polling_time() {
    let world = World::local().await;
    let mut request = tonic::Request::new(receiving(Duration::from_secs(3600)));
    request.set_timeout(Duration::from_millis(100));

    let mut client = world.client("c").await;
    let answer = tokio::time::timeout(PATIENCE / 2, client.try_receive(request)).await;
    assert_eq!(code(&answer.unwrap().0), Code::MessageNotFound);
}

#[tokio::test]
async fn a_host_can_question_a_client_and_tell_it_to_reconnect() {
    let world = World::local().await;
    let (mut telemetry, _) =
        world.client("c").await.introduce(consumer_settings(ClientType::PushConsumer)).await;
    let session = world.proxy.sessions().get("c").await.unwrap();
    let client = async {
        let Command::PrintThreadStackTraceCommand(asked) = telemetry.hear().await else { panic!() };
        let thread_stack_trace = Some("at main".into());
        telemetry.say(Command::ThreadStackTrace(ThreadStackTrace {
            nonce: asked.nonce,
            thread_stack_trace,
        }));
        let Command::VerifyMessageCommand(asked) = telemetry.hear().await else { panic!() };
        assert_eq!(asked.message.unwrap().body, "trial");
        telemetry.say(Command::VerifyMessageResult(VerifyMessageResult { nonce: asked.nonce }));
        assert!(matches!(telemetry.hear().await, Command::ReconnectEndpointsCommand(_)));
    };
    let host = async {
        assert_eq!(session.stack_trace().await.unwrap(), "at main");
        assert_eq!(session.verify_message(message("trial")).await.unwrap(), Status::ok());
        session.reconnect().unwrap();
    };
    tokio::join!(client, host);
}
