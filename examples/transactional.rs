//! A message is published if and only if a local write succeeded, even if the program dies
//! between the two.
//!
//! Run it with `cargo run -p rocketmq-examples --example transactional`.

use std::collections::HashSet;
use std::future::ready;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rocketmq_stack::client::{Message, Received, Verdict};
use rocketmq_stack::runtime::BoxError;
use rocketmq_stack::testing::TestBroker;

/// Stands for a table of orders, each stored with the id of its message.
#[derive(Clone, Default)]
struct Orders(Arc<Mutex<HashSet<String>>>);

impl Orders {
    fn store(&self, message_id: &str) {
        self.0.lock().unwrap().insert(message_id.to_owned());
    }

    fn verdict(&self, half: &Received) -> Verdict {
        if self.0.lock().unwrap().contains(&half.id()) {
            Verdict::Commit
        } else {
            Verdict::Rollback
        }
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let mq = TestBroker::start().await;
    let client = mq.client(); // For a cluster: `Client::new("namesrv:9876")?`.
    let orders = Orders::default();
    let table = orders.clone();
    let checker = move |half| ready(table.verdict(&half));
    let producer = client.producer().transactional("checkout", &["orders"], checker).await?;

    let paid = producer.prepare(&Message::new("orders", "paid")).await?;
    orders.store(paid.id());
    paid.commit().await?;

    producer.prepare(&Message::new("orders", "card declined")).await?.rollback().await?;

    // No verdict is sent for these two. The broker asks the checker, which looks in the table.
    drop(producer.prepare(&Message::new("orders", "died before the write")).await?);
    orders.store(producer.prepare(&Message::new("orders", "died after the write")).await?.id());
    mq.advance(Duration::from_secs(60)).await;

    let published = mq.await_messages("orders", 2).await;
    let published = published.iter().map(Received::text).collect::<Result<Vec<_>, _>>()?;
    println!("consumers see {published:?}");
    assert_eq!(published, ["paid", "died after the write"]);
    Ok(())
}

#[test]
fn it_runs() -> Result<(), BoxError> {
    main()
}
