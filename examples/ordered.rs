//! The events of each account are handled in order, though accounts run side by side and a
//! handler fails now and then.
//!
//! Run it with `cargo run -p rocketmq-examples --example ordered`.

use std::collections::HashMap;
use std::time::Duration;

use rocketmq_stack::client::{Filter, Message, Received};
use rocketmq_stack::runtime::BoxError;
use rocketmq_stack::testing::TestBroker;
use tokio::sync::mpsc;

const ACCOUNTS: [&str; 3] = ["savings", "travel", "rent"];
const EVENTS: [&str; 3] = ["opened", "charged", "closed"];

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let mq = TestBroker::start().await;
    let client = mq.client(); // For a cluster: `Client::new("namesrv:9876")?`.

    // A message group keeps to one queue. Each send is awaited, so that none overtakes another.
    let producer = client.producer();
    for event in EVENTS {
        for account in ACCOUNTS {
            producer.send(&Message::new("accounts", event).message_group(account)).await?;
        }
    }

    let (book, mut booked) = mpsc::unbounded_channel();
    let handler = move |message: Received| {
        let book = book.clone();
        async move {
            let event = message.text()?;
            if event == "charged" && message.attempt() == 1 {
                return Err("the bank did not answer".into());
            }
            Ok(book.send((message.message_group().unwrap_or_default().to_owned(), event))?)
        }
    };
    let consumer = (client.push_consumer("ledger").subscribe("accounts", Filter::default()))
        .ordered()
        .retry_pause(Duration::from_millis(10))
        .start(handler)
        .await?;

    let mut histories = HashMap::<_, Vec<_>>::new();
    for _ in 0..ACCOUNTS.len() * EVENTS.len() {
        let (account, event) = booked.recv().await.ok_or("the consumer has stopped")?;
        println!("{account}: {event}");
        histories.entry(account).or_default().push(event);
    }
    consumer.shutdown().await;
    assert!(histories.values().all(|history| *history == EVENTS));
    Ok(())
}

#[test]
fn it_runs() -> Result<(), BoxError> {
    main()
}
