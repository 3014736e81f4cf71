//! The remoting port.

use rocketmq_common::{MessageQueue, Records, TopicConfig};
use rocketmq_proxy::proto::Encoding;
use rocketmq_remoting::header::{
    GetConsumerList, GetRoute, NotifyConsumersChanged, NotifyUnsubscribeLite, Pull,
};
use rocketmq_remoting::{FieldSink, Fields, RequestCode, ResponseCode, body};

use crate::world::*;

async fn join(world: &World, client_id: &str) -> Remote {
    let remote = Remote::connect(&world.proxy).await;
    let consumers = vec![body::ConsumerData { group: GROUP.into(), ..Default::default() }];
    let heartbeat = body::Heartbeat { client_id: client_id.into(), consumers, producers: vec![] };
    remote.call(&RequestCode::Heartbeat, &body::encode(&heartbeat)).await.success().unwrap();
    remote
}

async fn members(remote: &Remote) -> Vec<String> {
    let reply = remote.call(&GetConsumerList { consumer_group: GROUP }, &[]).await;
    reply.json::<body::ConsumerList>().unwrap().client_ids
}

fn fields(pairs: &[(&str, &str)]) -> Fields {
    let mut fields = Fields::default();
    pairs.iter().for_each(|(name, value)| fields.put(name, value));
    fields
}

in_both_modes! {
    async fn a_route_names_the_proxy_for_every_broker_and_a_missing_topic_has_none(world) {
        let remote = Remote::connect(&world.proxy).await;
        assert_eq!(remote.call(&GetRoute { topic: "typo" }, &[]).await.status(), ResponseCode::TOPIC_NOT_EXIST);

        world.create(TopicConfig::new(TOPIC, 2)).await;
        let route: body::Route = remote.call(&GetRoute { topic: TOPIC }, &[]).await.json().unwrap();
        let proxy = world.proxy.remoting_addr().unwrap().to_string();
        let masters: Vec<_> = route.brokers.iter().map(|broker| broker.master()).collect();
        assert_eq!(masters, vec![Some(&*proxy); world.brokers.len()]);
    }

    async fn members_hear_of_each_other_and_one_that_disconnects_is_gone_from_every_broker(world) {
        let mut first = join(world, "first").await;
        let second = join(world, "second").await;
        assert_eq!(members(&first).await, ["first", "second"]);
        assert_eq!(first.hear().await, RequestCode::NotifyConsumersChanged);

        drop(second);
        eventually(async || world.brokers.iter().all(|it| it.clients().member_ids(GROUP) == ["first".into()])).await;
    }

    async fn a_queue_lock_is_held_at_its_broker_against_other_clients(world) {
        world.create(TopicConfig::new(TOPIC, 1)).await;
        let broker_name = world.brokers.last().unwrap().settings().broker_name.clone();
        let queues = vec![MessageQueue { topic: TOPIC.into(), broker_name, queue_id: 0 }];
        let remote = Remote::connect(&world.proxy).await;
        let call = async |code: RequestCode, client_id: &str| {
            let locks = body::QueueLocks { consumer_group: GROUP.into(), client_id: client_id.into(), queues: queues.clone() };
            remote.call(&code, &body::encode(&locks)).await.success().unwrap()
        };
        let lock = async |client_id| call(RequestCode::LockQueues, client_id).await.json::<body::LockedQueues>().unwrap().queues;

        assert_eq!((lock("first").await, lock("second").await), (queues.clone(), vec![]));
        call(RequestCode::UnlockQueues, "first").await;
        assert_eq!(lock("second").await, queues);
    }

    async fn a_compressed_body_is_read_intact_on_the_other_protocol(world) {
        use rocketmq_common::compression::Codec;
        world.create(TopicConfig::new(TOPIC, 1)).await;
        let (remote, mut client) = (Remote::connect(&world.proxy).await, world.client("c").await);
        for codec in [Codec::Zlib, Codec::Lz4, Codec::Zstd] {
            let header = rocketmq_remoting::header::SendMessage { sys_flag: codec.sys_flag().unwrap(), ..sending("broker-a") };
            remote.call(&header, &codec.compress(b"packed")).await.success().unwrap();
        }
        assert_eq!(texts(&client.receive(3).await), ["packed"; 3]);

        client.send(message_with(Codec::Gzip.compress(b"zipped"), |it| it.set_body_encoding(Encoding::Gzip))).await;
        let pull = Pull {
            consumer_group: "pullers", topic: TOPIC, queue_offset: 3, max_messages: 1,
            sys_flag: Pull::HAS_SUBSCRIPTION, subscription: Some("*"), ..Default::default()
        };
        let mut header = fields(&[("bname", "broker-a")]);
        rocketmq_remoting::WriteFields::write_fields(&pull, &mut header);
        let reply = remote.call(&(RequestCode::Pull, &header), &[]).await.success().unwrap();
        let record = Records(&reply.body).next().unwrap().unwrap();
        assert_eq!((record.body(), record.message().sys_flag), (&b"zipped"[..], 0));
    }

    async fn every_other_request_of_a_client_gets_the_brokers_answer(world) {
        use RequestCode::*;
        world.create(TopicConfig::new(TOPIC, 1).of_type(rocketmq_common::MessageType::Mixed)).await;
        let mut lite = rocketmq_common::GroupConfig::new("lite");
        lite.attributes.insert("lite.bind.topic".into(), TOPIC.into());
        world.create_group(lite).await;
        world.store(&rocketmq_common::Message::new(TOPIC, b"x").with_properties("__LITE_TOPIC\u{1}room")).await;
        let remote = join(world, "c").await;
        let header = fields(&[
            ("bname", "broker-a"), ("topic", TOPIC), ("parentTopic", TOPIC), ("liteTopic", "room"), ("group", "lite"),
            ("consumerGroup", GROUP), ("clientID", "c"), ("topK", "1"),
        ]);
        let pull = fields(&[
            ("bname", "broker-a"), ("topic", TOPIC), ("consumerGroup", GROUP), ("maxMsgNums", "1"), ("sysFlag", "4"),
            ("subscription", "*"),
        ]);
        let assignment = format!(r#"{{"topic":"{TOPIC}","consumerGroup":"{GROUP}","clientId":"c"}}"#);
        let mut batch = Vec::new();
        body::BatchEntry { flag: 0, body: b"x", properties: Default::default() }.encode(&mut batch);

        for (code, header, body) in [
            (Send, &header, &b"x"[..]),
            (SendBatch, &fields(&[("n", "broker-a"), ("b", TOPIC), ("m", "true")]), &batch),
            (LitePull, &pull, b""),
            (QueryAssignment, &fields(&[]), assignment.as_bytes()),
            (CheckClientConfig, &fields(&[]), br#"{"subscriptionData":{"subString":"a = 1","expressionType":"SQL92"}}"#),
        ] {
            assert_eq!(remote.call(&(code, header), body).await.success().err(), None, "{code:?}");
        }
        for code in [
            UpdateConsumerOffset, QueryConsumerOffset, GetMaxOffset, GetMinOffset, SearchOffset, GetBrokerLiteInfo,
            GetParentTopicInfo, GetLiteTopicInfo, GetLiteGroupInfo, UnregisterClient,
        ] {
            assert_eq!(remote.call(&(code, &header), &[]).await.success().err(), None, "{code:?}");
        }
        assert!(world.brokers.iter().all(|broker| broker.clients().member_ids(GROUP).is_empty()));
    }
}

#[tokio::test]
async fn a_notice_sent_to_the_proxy_reaches_the_clients_that_it_concerns() {
    let world = World::local().await;
    let (mut member, sender) = (join(&world, "member").await, Remote::connect(&world.proxy).await);
    let mut hears = async |code| while member.hear().await != code {};

    sender
        .call(
            &NotifyUnsubscribeLite {
                client_id: "member",
                consumer_group: GROUP,
                lite_topic: "room",
            },
            &[],
        )
        .await;
    hears(RequestCode::NotifyUnsubscribeLite).await;
    sender.call(&NotifyConsumersChanged { consumer_group: GROUP }, &[]).await;
    hears(RequestCode::NotifyConsumersChanged).await;
}

#[tokio::test]
async fn administration_is_refused_and_that_of_users_is_pointed_to_the_brokers() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    let world = World::local().await;
    let reply =
        Remote::connect(&world.proxy).await.call(&RequestCode::DeleteTopicInBroker, &[]).await;
    assert_eq!(reply.status(), ResponseCode::NOT_SUPPORTED);

    let mut socket =
        tokio::net::TcpStream::connect(world.proxy.remoting_addr().unwrap()).await.unwrap();
    for code in 3001..=3010 {
        let header = format!(r#"{{"code":{code},"opaque":1}}"#);
        let length = header.len() as u32;
        socket
            .write_all(
                &[&(length + 4).to_be_bytes(), &length.to_be_bytes(), header.as_bytes()].concat(),
            )
            .await
            .unwrap();
        let mut reply = vec![0; socket.read_u32().await.unwrap() as usize];
        socket.read_exact(&mut reply).await.unwrap();
        assert!(String::from_utf8_lossy(&reply).contains("send this request to a broker"));
    }
}

#[tokio::test]
async fn routes_name_the_advertised_address_if_there_is_one() {
    let (world, mut config) = (World::local().await, config());
    world.create(TopicConfig::new(TOPIC, 1)).await;
    for (named, expected) in
        [("mq.example:1", "mq.example:1"), ("mq.example", "mq.example:PORT"), ("::1", "[::1]:PORT")]
    {
        config.remoting.advertised_addr = Some(named.into());
        let proxy = world.builder(config.clone()).build().start().await.unwrap();

        let route: body::Route = Remote::connect(&proxy)
            .await
            .call(&GetRoute { topic: TOPIC }, &[])
            .await
            .json()
            .unwrap();
        let port = proxy.remoting_addr().unwrap().port().to_string();
        assert_eq!(route.brokers[0].master(), Some(&*expected.replace("PORT", &port)));
    }
}
