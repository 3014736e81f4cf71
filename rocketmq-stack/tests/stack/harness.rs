//! The test harness, used as its users use it.

use std::time::Duration;

use futures_util::future::join_all;
use rocketmq_stack::client::{
    Client, Filter, LiteStart, Message, MessageType, Received, TopicConfig, Verdict,
};
use rocketmq_stack::proxy::{Channel, proto};
use rocketmq_stack::testing::{SendFault, TestBroker};

const MONTH: Duration = Duration::from_secs(30 * 86_400);

fn order(body: impl ToString) -> Message {
    Message::new("orders", body.to_string())
}

pub fn texts(messages: &[Received]) -> Vec<String> {
    messages.iter().map(|message| message.text().unwrap()).collect()
}

/// A client of each kind.
fn clients(mq: &TestBroker) -> [Client; 2] {
    let over_tcp = Client::builder(&mq.namesrv_address().to_string());
    [mq.client(), over_tcp.timeout(Duration::from_secs(60)).build().unwrap()]
}

#[tokio::test]
async fn a_hundred_run_side_by_side_and_share_nothing() {
    let brokers = join_all((0..100).map(|_| TestBroker::start())).await;
    let tests = brokers.iter().enumerate().map(async |(number, mq)| {
        mq.client().producer().send(&order(number)).await.unwrap();
        mq.crash().await;
        mq.restart().await;
        assert_eq!(texts(&mq.messages("orders").await), [number.to_string()]);
    });
    join_all(tests).await;
}

#[tokio::test]
async fn a_timer_of_a_month_fires_at_its_time_and_older_messages_stay() {
    let mq = TestBroker::start().await;
    let (producer, began) = (mq.client().producer(), mq.now());
    producer.send(&order("later").delay(MONTH)).await.unwrap();
    producer.send(&order("now")).await.unwrap();
    mq.restart().await;

    mq.advance(MONTH - Duration::from_secs(3600)).await;
    assert_eq!(texts(&mq.messages("orders").await), ["now"]);
    mq.advance(Duration::from_secs(3600)).await;
    assert_eq!(texts(&mq.messages("orders").await), ["now", "later"]);
    assert!(mq.now().since(began) >= MONTH);
}

#[tokio::test]
async fn clients_keep_their_places_when_time_is_skipped() {
    let mq = TestBroker::start().await;
    let client = mq.client();
    client
        .admin()
        .put_topic(&TopicConfig::new("chats", 1).of_type(MessageType::Lite))
        .await
        .unwrap();
    let checker = async |_| Verdict::Commit;
    let producer = client.producer().transactional("shop", &["orders"], checker).await.unwrap();
    let mut lite = client.pop_consumer("chat", "chats").start_lite().await.unwrap();
    lite.subscribe("ada", LiteStart::Resume).await.unwrap();
    drop(producer.prepare(&order("undecided")).await.unwrap());

    mq.advance(MONTH).await;
    assert_eq!(mq.broker().status().lite_subscriptions, 1);
    assert_eq!(texts(&mq.await_messages("orders", 1).await), ["undecided"]);
    client.producer().send(&Message::new("chats", "hello").lite_topic("ada")).await.unwrap();
    assert_eq!(lite.receive().await.unwrap().message().text().unwrap(), "hello");
}

#[tokio::test]
async fn a_crash_under_load_keeps_all_that_was_acknowledged() {
    let mq = TestBroker::start().await;
    let send_until_it_fails = async |(name, client): (usize, Client)| {
        let (producer, mut acknowledged) = (client.producer().attempts(1), Vec::new());
        loop {
            match producer.send(&order(name)).await {
                Ok(sent) => acknowledged.push(sent.id),
                Err(error) if error.is_retryable() => return acknowledged,
                Err(error) => panic!("{error}"),
            }
        }
    };
    let crash = async {
        mq.await_messages("orders", 50).await;
        mq.crash().await;
    };
    let senders = join_all(clients(&mq).into_iter().enumerate().map(send_until_it_fails));
    let (acknowledged, ()) = tokio::join!(senders, crash);
    mq.restart().await;

    let kept: Vec<String> = mq.messages("orders").await.iter().map(Received::id).collect();
    assert!(acknowledged.concat().iter().all(|id| kept.contains(id)));
    assert!(acknowledged.concat().len() >= 48);
}

#[tokio::test]
async fn clients_of_both_kinds_carry_on_after_a_crash_and_after_a_clean_restart() {
    let mq = TestBroker::start().await;
    for (client, topic) in clients(&mq).into_iter().zip(["near", "far"]) {
        let builder = client.push_consumer(format!("push-{topic}")).ordered();
        let builder = builder.subscribe(topic, Filter::default());
        let _pushed = builder.start(async |_| Ok(())).await.unwrap();
        let mut popped = client.pop_consumer("pop", topic).start().await.unwrap();
        for body in ["first", "crashed", "restarted"] {
            client.producer().attempts(10).send(&Message::new(topic, body)).await.unwrap();
            let delivery = popped.receive().await.unwrap();
            assert_eq!(delivery.message().text().unwrap(), body);
            assert_eq!(mq.lag("pop", topic), 1);
            delivery.ack().await.unwrap();
            mq.await_consumed(&format!("push-{topic}"), topic).await;
            if body == "first" {
                mq.crash().await;
            }
            mq.restart().await;
        }
    }
}

#[tokio::test]
async fn each_injected_fault_reaches_both_kinds_of_client_as_what_it_is() {
    let mq = TestBroker::start().await;
    for (client, topic) in clients(&mq).into_iter().zip(["near", "far"]) {
        let (once, message) = (client.producer().attempts(1), Message::new(topic, "x"));
        once.send(&message).await.unwrap();
        for (fault, is_retryable, has_run) in [
            (SendFault::Unavailable, true, false),
            (SendFault::Rejected, false, false),
            (SendFault::InDoubt, true, true),
        ] {
            let before = mq.messages(topic).await.len();
            mq.fail_sends(topic, 1, fault);
            once.send(&order("another topic")).await.unwrap();
            let error = once.send(&message).await.unwrap_err();
            assert_eq!((error.is_retryable(), error.may_have_run()), (is_retryable, has_run));
            once.send(&message).await.unwrap();
            assert_eq!(mq.messages(topic).await.len(), before + 1 + usize::from(has_run));
        }
        mq.fail_sends(topic, 2, SendFault::Unavailable);
        client.producer().send(&message).await.expect("the third attempt succeeds");
    }
}

#[tokio::test]
async fn grpc_clients_are_told_the_address_that_outlives_a_restart() {
    let mq = TestBroker::start().await;
    mq.restart().await;
    let address = mq.grpc_address();
    let mut stubs = Channel::connect(&address.to_string(), "tester").await.unwrap();
    let dialled = proto::Address { host: address.ip().to_string(), port: address.port().into() };
    let endpoints = proto::Endpoints {
        scheme: proto::AddressScheme::IPv4.into(),
        addresses: vec![dialled.clone()],
    };
    let topic = proto::Resource { name: "orders".into(), ..Default::default() };
    let query = proto::QueryRouteRequest { topic: Some(topic), endpoints: Some(endpoints) };

    let queue = stubs.query_route(query).await.unwrap().into_inner().message_queues.remove(0);
    assert_eq!(queue.broker.unwrap().endpoints.unwrap().addresses, [dialled]);
}

#[tokio::test]
async fn a_test_can_change_the_servers_settings() {
    let mq = TestBroker::start_with(|config| config.broker.auto_create_topics = false).await;
    assert!(mq.client().producer().attempts(1).send(&order("x")).await.is_err());
    assert!(mq.messages("orders").await.is_empty());
}
