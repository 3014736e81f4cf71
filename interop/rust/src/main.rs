//! Apache's Rust client with its default options. Only the group of the retry case exists beforehand.

use std::env;
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use rocketmq::conf::{ClientOption, LoggingFormat, ProducerOption, SimpleConsumerOption};
use rocketmq::model::common::{FilterExpression, FilterType};
use rocketmq::model::message::{MessageBuilder, MessageView};
use rocketmq::model::transaction::{Transaction, TransactionResolution};
use rocketmq::{Producer, SimpleConsumer};

const PATIENCE: Duration = Duration::from_secs(150);
const SHORTEST_LEASE: Duration = Duration::from_secs(10);

fn client_option() -> ClientOption {
    let mut option = ClientOption::default();
    option.set_access_url(env::var("GRPC_ADDR").expect("GRPC_ADDR"));
    option
}

/// A producer that answers a check-back by committing only the text "checked".
async fn producer(topic: &str) -> Producer {
    let mut option = ProducerOption::default();
    option.set_topics(vec![topic]);
    option.set_logging_format(LoggingFormat::Json);
    let checker = Box::new(|_, half: MessageView| match half.body() {
        b"checked" => TransactionResolution::COMMIT,
        _ => TransactionResolution::ROLLBACK,
    });
    let mut producer =
        Producer::new_transaction_producer(option, client_option(), checker).unwrap();
    producer.start().await.unwrap();
    producer
}

struct Consumer {
    client: SimpleConsumer,
    topic: String,
}

impl Consumer {
    async fn start(topic: &str, group: &str) -> Self {
        let mut option = SimpleConsumerOption::default();
        option.set_topics(vec![topic]);
        option.set_consumer_group(group);
        option.set_logging_format(LoggingFormat::Json);
        let mut client = SimpleConsumer::new(option, client_option()).unwrap();
        client.start().await.unwrap();
        Self { client, topic: topic.into() }
    }

    async fn poll(&self) -> Option<MessageView> {
        let all = FilterExpression::new(FilterType::Tag, "*");
        self.client.receive_with(&self.topic, &all, 1, SHORTEST_LEASE).await.unwrap().pop()
    }

    async fn next(&self) -> MessageView {
        loop {
            if let Some(message) = self.poll().await {
                return message;
            }
        }
    }

    async fn expect(&self, text: &str) -> MessageView {
        let message = self.next().await;
        assert_eq!(String::from_utf8_lossy(message.body()), text);
        self.client.ack(&message).await.unwrap();
        message
    }
}

fn message(topic: &str, text: &str) -> MessageBuilder {
    MessageBuilder::builder().set_topic(topic).set_body(text.into())
}

fn unix_seconds() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64
}

async fn a_message_arrives_with_its_id_tag_keys_and_properties(name: &str) {
    let consumer = Consumer::start(name, name).await;
    let sent = message(name, "两杯咖啡").set_tag("paid").set_keys(vec!["k1"]);
    let sent = sent.set_properties([("colour", "青")].into()).build().unwrap();
    let receipt = producer(name).await.send(sent).await.unwrap();

    let read = consumer.expect("两杯咖啡").await;
    assert_eq!((read.message_id(), read.tag()), (receipt.message_id(), Some("paid")));
    assert_eq!((&*read.keys()[0], &*read.properties()["colour"]), ("k1", "青"));
    // The client's deadline equals its polling time, and the empty answer must still beat it.
    assert!(consumer.poll().await.is_none());
}

async fn a_new_group_consumes_a_batch_of_one_message_group_in_order(name: &str) {
    let numbers: Vec<_> = (0..20).map(|number| number.to_string()).collect();
    let batch = numbers
        .iter()
        .map(|text| message(name, text).set_message_group("order-1").build().unwrap());
    producer(name).await.batch_send(batch.collect()).await.unwrap();

    let consumer = Consumer::start(name, name).await;
    for number in &numbers {
        consumer.expect(number).await;
    }
}

async fn a_delayed_message_waits_for_its_time(name: &str) {
    let due = unix_seconds() + 5;
    let delayed = message(name, "delayed").set_delivery_timestamp(due).build().unwrap();
    producer(name).await.send(delayed).await.unwrap();

    let read = Consumer::start(name, name).await.expect("delayed").await;
    assert_eq!(read.delivery_timestamp(), Some(due));
    assert!(unix_seconds() >= due, "it came early");
}

async fn transactions_are_committed_rolled_back_and_checked(name: &str) {
    let (consumer, producer) = (Consumer::start(name, name).await, producer(name).await);
    let begin = |text| {
        producer.send_transaction_message(message(name, text).enable_transaction().build().unwrap())
    };
    begin("rolled back").await.unwrap().rollback().await.unwrap();
    begin("committed").await.unwrap().commit().await.unwrap();
    consumer.expect("committed").await;
    begin("checked").await.unwrap();
    consumer.expect("checked").await;
}

async fn an_unacked_message_comes_back_and_ends_as_a_dead_letter(name: &str) {
    let consumer = Consumer::start(name, "rust-simple-retries").await;
    producer(name).await.send(message(name, "unwanted").build().unwrap()).await.unwrap();
    for attempt in 1..=3 {
        assert_eq!(consumer.next().await.delivery_attempt(), attempt);
    }
    // It is the group's next receive that finds the message spent.
    assert!(consumer.poll().await.is_none());
    Consumer::start("%DLQ%rust-simple-retries", name).await.expect("unwanted").await;
}

/// Starts each case, giving it its own name to use for a topic and for a group.
macro_rules! start {
    ($($case:ident),* $(,)?) => {
        [$((stringify!($case), tokio::spawn(tokio::time::timeout(PATIENCE, $case(stringify!($case)))))),*]
    };
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let cases = start![
        a_message_arrives_with_its_id_tag_keys_and_properties,
        a_new_group_consumes_a_batch_of_one_message_group_in_order,
        a_delayed_message_waits_for_its_time,
        transactions_are_committed_rolled_back_and_checked,
        an_unacked_message_comes_back_and_ends_as_a_dead_letter,
    ];
    let mut outcome = ExitCode::SUCCESS;
    for (name, case) in cases {
        let title = name.replace('_', " ");
        match case.await {
            Ok(Ok(())) => println!("PASS rust: {title}"),
            failure => {
                println!("FAIL rust: {title}\n    {failure:?}");
                outcome = ExitCode::FAILURE;
            }
        }
    }
    outcome
}
