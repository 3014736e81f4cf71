//! Sending, receiving, leases, transactions, timers, lite topics and offsets.

use std::time::Duration;

use rocketmq_common::compression::Codec;
use rocketmq_common::{GroupConfig, TopicConfig};
use rocketmq_proxy::proto::telemetry_command::Command;
use rocketmq_proxy::proto::*;

use crate::world::*;

fn half(text: &'static str) -> Message {
    message_with(text, |it| it.set_message_type(MessageType::Transaction))
}

async fn end(
    client: &mut Client,
    message_id: &str,
    transaction_id: &str,
    resolution: TransactionResolution,
) -> Code {
    let (message_id, transaction_id) = (message_id.into(), transaction_id.into());
    let request = EndTransactionRequest {
        topic: named(TOPIC),
        message_id,
        transaction_id,
        resolution: resolution.into(),
        ..Default::default()
    };
    code(&client.0.end_transaction(request).await.unwrap().into_inner().status)
}

async fn subscribe(client: &mut Client, lite_topic: &str) {
    let request = SyncLiteSubscriptionRequest {
        topic: named(TOPIC),
        group: named(GROUP),
        lite_topic_set: vec![lite_topic.into()],
        ..Default::default()
    };
    let response = client.0.sync_lite_subscription(request).await.unwrap().into_inner();
    assert_eq!(response.status, Some(Status::ok()));
}

async fn pull(client: &mut Client, offset: i64) -> (Code, Vec<Message>, i64) {
    let request = PullMessageRequest {
        group: named(GROUP),
        message_queue: queue(TOPIC, "broker-a", 0),
        offset,
        batch_size: 32,
        long_polling_timeout: span(Duration::ZERO),
        ..Default::default()
    };
    let mut parts = client.0.pull_message(request).await.unwrap().into_inner();
    let mut pulled = (Code::Unspecified, Vec::new(), -1);
    while let Some(part) = parts.message().await.unwrap() {
        match part.content.unwrap() {
            pull_message_response::Content::Status(status) => pulled.0 = status.code(),
            pull_message_response::Content::Message(message) => pulled.1.push(message),
            pull_message_response::Content::NextOffset(offset) => pulled.2 = offset,
        }
    }
    pulled
}

in_both_modes! {
    async fn a_message_comes_back_whole_with_the_digest_that_all_clients_accept(world) {
        let mut client = world.client("c").await;
        let mut sent = message_with("hello", |it| {
            (it.tag, it.keys) = (Some("paid".into()), vec!["k1".into(), "k2".into()]);
            (it.born_host, it.trace_context) = ("till-3".into(), Some("00-ab-01".into()));
        });
        sent.user_properties.insert("城市".into(), "杭州".into());
        assert_eq!(client.send(sent.clone()).await.message_id, system(&sent).message_id);

        let read = client.receive_one().await;
        let labels = |it: &SystemProperties| {
            (it.message_id.clone(), it.tag.clone(), it.keys.clone(), it.born_host.clone(), it.trace_context.clone())
        };
        assert_eq!(labels(system(&read)), labels(system(&sent)));
        assert_eq!((&read.topic, &read.body, &read.user_properties), (&sent.topic, &sent.body, &sent.user_properties));
        let digest = Digest { r#type: DigestType::Md5.into(), checksum: "5D41402ABC4B2A76B9719D911017C592".into() };
        assert_eq!(system(&read).body_digest, Some(digest));
        assert_eq!((system(&read).body_encoding(), system(&read).delivery_attempt), (Encoding::Identity, Some(1)));
    }

    async fn a_body_marked_gzip_is_delivered_plain_whichever_format_it_had(world) {
        let mut client = world.client("c").await;
        for codec in [Codec::Gzip, Codec::Zlib] {
            client.send(message_with(codec.compress(b"plain"), |it| it.set_body_encoding(Encoding::Gzip))).await;
        }

        assert_eq!(texts(&client.receive(2).await), ["plain", "plain"]);
    }

    async fn a_look_up_creates_nothing_and_the_first_send_creates_the_same_route(world) {
        let mut client = world.client("c").await;
        let provisional = client.route(TOPIC).await;
        assert_eq!(provisional.message_queues.len(), 8 * world.brokers.len());
        assert_eq!(provisional.message_queues[0].accept_message_types.len(), 6);
        client.expect_nothing().await;
        assert!(world.brokers.iter().all(|broker| broker.topic(TOPIC).is_err()));

        client.send(message("first")).await;
        assert!(world.brokers.iter().all(|broker| broker.topic(TOPIC).is_ok()));
        assert_eq!(client.route(TOPIC).await, provisional);
    }

    async fn a_receive_that_began_before_its_topic_gets_the_first_message(world) {
        let mut consumer = world.client("consumer").await;
        let waiting = tokio::spawn(async move { consumer.receive(1).await });
        world.await_in_flight("ReceiveMessage", 1).await;

        world.client("producer").await.send(message("first")).await;
        assert_eq!(texts(&waiting.await.unwrap()), ["first"]);
    }

    async fn a_waiting_receive_is_woken_by_every_queue_of_every_broker(world) {
        world.create(TopicConfig::new(TOPIC, 2)).await;
        let mut client = world.client("c").await;
        for _ in 0..2 * world.brokers.len() {
            let mut consumer = client.clone();
            let waiting = tokio::spawn(async move { consumer.receive(1).await });
            world.await_in_flight("ReceiveMessage", 1).await;
            client.send(message("next")).await;
            assert_eq!(texts(&waiting.await.unwrap()), ["next"]);
        }
    }

    async fn an_abandoned_receive_hides_no_message(world) {
        world.create(TopicConfig::new(TOPIC, 1)).await;
        let mut client = world.client("c").await;
        let mut quitter = client.clone();
        let request = ReceiveMessageRequest { auto_renew: true, ..receiving(PATIENCE) };
        let waiting = tokio::spawn(async move { quitter.try_receive(request).await });
        eventually(async || world.brokers[0].waiting_pops(GROUP, TOPIC, None).unwrap() == 1).await;
        waiting.abort();
        world.await_in_flight("ReceiveMessage", 0).await;

        client.send(message("kept")).await;
        assert_eq!(system(&client.receive_one().await).delivery_attempt, Some(1));
    }

    async fn a_new_group_gets_one_message_of_a_message_group_at_a_time(world) {
        let mut client = world.client("c").await;
        let in_group = |text| message_with(text, |it| it.message_group = Some("order-1".into()));
        assert_eq!(code(&client.try_send(["1", "2", "3"].map(in_group).into()).await.status), Code::Ok);

        for expected in ["1", "2", "3"] {
            let read = client.receive(1).await;
            assert_eq!(texts(&read), [expected]);
            client.expect_nothing().await;
            assert_eq!(client.ack(&read[0]).await, Code::Ok);
        }
    }

    async fn each_entry_of_an_ack_has_its_own_status(world) {
        let mut client = world.client("c").await;
        client.send(message("once")).await;
        let read = client.receive_one().await;

        let response = client.ack_handles(&[system(&read).receipt_handle(), "nonsense"]).await;
        let codes: Vec<_> = response.entries.iter().map(|entry| code(&entry.status)).collect();
        assert_eq!((code(&response.status), codes), (Code::MultipleResults, vec![Code::Ok, Code::InvalidReceiptHandle]));
        world.advance(LEASE).await;
        client.expect_nothing().await;
    }

    async fn a_message_made_visible_comes_again_and_its_old_handle_is_refused(world) {
        let mut client = world.client("c").await;
        client.send(message("again")).await;
        let first = client.receive_one().await;
        world.advance(Duration::from_secs(1)).await;
        assert_eq!(code(&client.hide(&first, Duration::ZERO).await.status), Code::Ok);
        world.advance(Duration::from_secs(1)).await;

        let second = client.receive_one().await;
        assert_eq!(system(&second).delivery_attempt, Some(2));
        assert_eq!(client.ack(&first).await, Code::InvalidReceiptHandle);
        assert_eq!(client.ack(&second).await, Code::Ok);
    }

    async fn a_forwarded_message_is_a_dead_letter_that_names_its_origin(world) {
        let mut client = world.client("c").await;
        let message_id = client.send(message("poison")).await.message_id;
        let receipt_handle = system(&client.receive_one().await).receipt_handle().into();
        let request = ForwardMessageToDeadLetterQueueRequest {
            group: named(GROUP), topic: named(TOPIC), receipt_handle, ..Default::default()
        };
        let response = client.0.forward_message_to_dead_letter_queue(request).await.unwrap().into_inner();
        assert_eq!(response.status, Some(Status::ok()));

        let request = ReceiveMessageRequest {
            group: named("undertakers"), message_queue: queue("%DLQ%baristas", "", 0), ..receiving(PATIENCE)
        };
        let dead = client.receive_with(request, 1).await;
        assert_eq!(system(&dead[0]).dead_letter_queue, Some(DeadLetterQueue { topic: TOPIC.into(), message_id }));
        world.advance(LEASE).await;
        client.expect_nothing().await;
    }

    async fn a_timer_message_waits_for_its_time_unless_it_is_recalled(world) {
        let mut client = world.client("c").await;
        let due = Some(prost_types::Timestamp { seconds: (world.clock.now() + LEASE).0 as i64 / 1000, nanos: 0 });
        let recalled = client.send(message_with("recalled", |it| it.delivery_timestamp = due)).await;
        client.send(message_with("delayed", |it| it.delivery_timestamp = due)).await;
        let request = RecallMessageRequest { topic: named(TOPIC), recall_handle: recalled.recall_handle };
        assert_eq!(client.0.recall_message(request).await.unwrap().into_inner().message_id, recalled.message_id);
        client.expect_nothing().await;

        world.advance(LEASE).await;
        let read = client.receive(1).await;
        assert_eq!((texts(&read), system(&read[0]).delivery_timestamp), (vec!["delayed"], due));
        client.expect_nothing().await;
    }

    async fn only_a_committed_half_message_is_delivered(world) {
        use TransactionResolution::*;
        let mut client = world.client("c").await;
        for (text, resolution) in [("unknown", Unspecified), ("rolled back", Rollback), ("committed", Commit)] {
            let sent = client.send(half(text)).await;
            client.expect_nothing().await;
            assert_eq!(end(&mut client, &sent.message_id, &sent.transaction_id, resolution).await, Code::Ok);
        }

        assert_eq!(texts(&client.receive(1).await), ["committed"]);
        client.expect_nothing().await;
        assert_eq!(world.proxy.sessions().get("c").await.unwrap().prepared_transactions().len(), 1);
    }

    async fn a_check_back_goes_to_the_producer_that_sent_the_half_message(world) {
        let (mut sender, mut bystander) = (world.client("sender").await, world.client("bystander").await);
        let (mut telemetry, _) = sender.introduce(producer_settings()).await;
        let _unasked = bystander.introduce(producer_settings()).await;
        for _ in 0..8 {
            sender.send(half("in doubt")).await;
        }
        eventually(async || world.brokers.iter().all(|it| !it.clients().producers(TOPIC).is_empty())).await;
        world.advance(Duration::from_secs(10)).await;

        for _ in 0..8 {
            let Command::RecoverOrphanedTransactionCommand(check) = telemetry.hear().await else { panic!() };
            let id = &system(check.message.as_ref().unwrap()).message_id;
            assert_eq!(end(&mut sender, id, &check.transaction_id, TransactionResolution::Commit).await, Code::Ok);
        }
        sender.receive(8).await;
    }

    async fn an_exclusive_lite_topic_goes_to_its_newest_subscriber_and_the_other_is_told(world) {
        let attributes = [("lite.sub.model".into(), "Exclusive".into())].into();
        world.create_group(GroupConfig { attributes, ..GroupConfig::new(GROUP) }).await;
        let (mut former, mut latter) = (world.client("former").await, world.client("latter").await);
        let (mut telemetry, _) = former.introduce(consumer_settings(ClientType::LiteSimpleConsumer)).await;
        subscribe(&mut former, "room").await;
        subscribe(&mut latter, "room").await;
        let notice = NotifyUnsubscribeLiteCommand { lite_topic: "room".into() };
        assert_eq!(telemetry.hear().await, Command::NotifyUnsubscribeLiteCommand(notice));

        for lite in ["hall", "room"] {
            former.send(message_with(lite, |it| it.lite_topic = Some(lite.into()))).await;
        }
        former.expect_nothing().await;
        let read = latter.receive(1).await;
        assert_eq!((texts(&read), latter.ack(&read[0]).await), (vec!["room"], Code::Ok));
        world.advance(Duration::from_secs(1)).await;
        latter.expect_nothing().await;
    }

    async fn a_queue_is_pulled_by_offset_and_a_groups_offset_is_kept(world) {
        world.create(TopicConfig::new(TOPIC, 1)).await;
        world.store(&rocketmq_common::Message::new(TOPIC, b"early")).await;
        world.advance(Duration::from_secs(10)).await;
        let between = prost_types::Timestamp { seconds: world.clock.now().0 as i64 / 1000 - 1, nanos: 0 };
        world.store(&rocketmq_common::Message::new(TOPIC, b"late")).await;
        let (mut client, message_queue) = (world.client("c").await, queue(TOPIC, "broker-a", 0));

        let (status, messages, next) = pull(&mut client, 1).await;
        assert_eq!((status, texts(&messages), next), (Code::Ok, vec!["late"], 2));
        assert_eq!(pull(&mut client, 2).await, (Code::MessageNotFound, vec![], 2));
        assert_eq!(pull(&mut client, 9).await, (Code::IllegalOffset, vec![], 2));

        use QueryOffsetPolicy::*;
        for (policy, offset) in [(Beginning, 0), (End, 2), (Timestamp, 1)] {
            let request = QueryOffsetRequest {
                message_queue: message_queue.clone(), query_offset_policy: policy.into(), timestamp: Some(between)
            };
            assert_eq!(client.0.query_offset(request).await.unwrap().into_inner().offset, offset);
        }

        let get = GetOffsetRequest { group: named(GROUP), message_queue: message_queue.clone() };
        assert_eq!(code(&client.0.get_offset(get.clone()).await.unwrap().get_ref().status), Code::OffsetNotFound);
        client.0.update_offset(UpdateOffsetRequest { group: named(GROUP), message_queue, offset: 1 }).await.unwrap();
        let kept = GetOffsetResponse { status: Some(Status::ok()), offset: 1 };
        assert_eq!(client.0.get_offset(get).await.unwrap().into_inner(), kept);
    }

    async fn an_orderly_group_is_assigned_each_queue_and_another_each_broker(world) {
        world.create(TopicConfig::new(TOPIC, 2)).await;
        world.create_group(GroupConfig { consume_message_orderly: true, ..GroupConfig::new("orderly") }).await;
        let mut client = world.client("c").await;

        for (group, ids) in [("orderly", &[0, 1][..]), (GROUP, &[-1])] {
            let request = QueryAssignmentRequest { topic: named(TOPIC), group: named(group), endpoints: None };
            let assignments = client.0.query_assignment(request).await.unwrap().into_inner().assignments;
            let assigned: Vec<_> = assignments.into_iter().map(|it| it.message_queue.unwrap().id).collect();
            assert_eq!(assigned, ids.repeat(world.brokers.len()));
        }
    }

    async fn a_body_that_cannot_be_inflated_is_marked_corrupted_and_spares_its_batch(world) {
        let plain = rocketmq_common::Message::new(TOPIC, b"plain");
        world.create(TopicConfig::new(TOPIC, 1)).await;
        world.store(&rocketmq_common::Message { sys_flag: rocketmq_common::sys_flag::COMPRESSED, ..plain }).await;
        world.store(&plain).await;

        let read = world.client("c").await.receive(2).await;
        assert_eq!(system(&read[0]).body_digest.as_ref().unwrap().checksum, "CORRUPTED");
        assert_eq!(texts(&read), ["", "plain"]);
    }
}
