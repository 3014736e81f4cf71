//! Apache's Rust client with right credentials, wrong ones and none.

use std::time::Duration;
use std::{env, process};

use rocketmq::conf::{ClientOption, LoggingFormat, ProducerOption, SimpleConsumerOption};
use rocketmq::error::ClientError;
use rocketmq::model::common::{FilterExpression, FilterType};
use rocketmq::model::message::MessageBuilder;
use rocketmq::{Producer, SimpleConsumer};

const NAME: &str = "shop-rust";

fn client_option(secret: Option<&str>) -> ClientOption {
    let mut option = ClientOption::default();
    option.set_access_url(env::var("GRPC_ADDR").expect("GRPC_ADDR"));
    option.set_timeout(Duration::from_secs(20));
    if let Some(secret) = secret {
        option.set_access_key("shop");
        option.set_secret_key(secret);
    }
    option
}

async fn send(secret: Option<&str>, topic: &str) -> Result<(), ClientError> {
    let mut option = ProducerOption::default();
    option.set_topics(vec![topic]);
    option.set_logging_format(LoggingFormat::Json);
    let mut producer = Producer::new(option, client_option(secret))?;
    producer.start().await?;
    let message = MessageBuilder::builder().set_topic(topic).set_body("text".into()).build()?;
    producer.send(message).await.map(drop)
}

async fn round_trip() -> Result<Vec<u8>, ClientError> {
    let mut option = SimpleConsumerOption::default();
    option.set_topics(vec![NAME]);
    option.set_consumer_group(NAME);
    option.set_logging_format(LoggingFormat::Json);
    let mut consumer = SimpleConsumer::new(option, client_option(Some("of-shop")))?;
    consumer.start().await?;
    send(Some("of-shop"), NAME).await?;
    let messages = consumer.receive(NAME, &FilterExpression::new(FilterType::Tag, "*")).await?;
    let Some(message) = messages.first() else { return Ok(Vec::new()) };
    consumer.ack(message).await?;
    Ok(message.body().into())
}

// Each refused client spins for ever on its closed telemetry stream, and so takes up a thread.
#[tokio::main(worker_threads = 8)]
async fn main() {
    let (label, mut status) = (env::var("LABEL").expect("LABEL"), 0);
    let mut report = |title: &str, outcome: String, words: &str| {
        if outcome.contains(words) {
            println!("PASS rust, {label}: {title}");
        } else {
            println!("FAIL rust, {label}: {title}\n    expected {words} but got {outcome:?}");
            status = 1;
        }
    };
    let text = round_trip().await.map(String::from_utf8);
    report("it works with the right secret", format!("{text:?}"), r#"Ok(Ok("text"))"#);
    for (title, secret, topic, words) in [
        ("it is refused with no secret", None, NAME, "no credentials"),
        ("it is refused with a wrong secret", Some("guessed"), NAME, "signature is wrong"),
        ("it is refused without the right", Some("of-shop"), "secrets", "lacks Pub"),
    ] {
        report(title, format!("{:?}", send(secret, topic).await), words);
    }
    process::exit(status)
}
