//! Sends each line of its input with Apache's Rust client, and says how that went.

use std::error::Error;
use std::{env, io};

use rocketmq::Producer;
use rocketmq::conf::{ClientOption, LoggingFormat, ProducerOption};
use rocketmq::model::message::MessageBuilder;

const TOPIC: &str = "failover";

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let (mut client, mut option) = (ClientOption::default(), ProducerOption::default());
    client.set_access_url(env::var("GRPC_ADDR")?);
    option.set_topics(vec![TOPIC]);
    option.set_logging_format(LoggingFormat::Json);
    let mut producer = Producer::new(option, client)?;
    producer.start().await?;
    for line in io::stdin().lines() {
        let message = MessageBuilder::builder().set_topic(TOPIC).set_body(line?.into()).build()?;
        match producer.send(message).await {
            Ok(_) => println!("sent"),
            Err(error) => println!("failed {error}"),
        }
    }
    Ok(())
}
