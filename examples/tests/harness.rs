//! Testing a program against a real broker: a month passes, the power fails, sends are refused.
//!
//! Run it with `cargo test -p rocketmq-examples --test harness`.

use std::time::Duration;

use rocketmq_stack::client::{Client, Message, Result};
use rocketmq_stack::testing::{SendFault, TestBroker};

const TRIAL: Duration = Duration::from_secs(30 * 86_400);

/// The code under test.
async fn start_trial(client: &Client, customer: &str) -> Result<()> {
    let producer = client.producer();
    producer.send(&Message::new("trials-ended", customer.to_owned()).delay(TRIAL)).await?;
    producer.send(&Message::new("welcomes", customer.to_owned())).await.map(drop)
}

#[tokio::test]
async fn a_trial_ends_after_thirty_days_even_if_the_broker_crashes() -> Result<()> {
    let mq = TestBroker::start().await;
    start_trial(&mq.client(), "ada").await?;
    assert!(mq.messages("trials-ended").await.is_empty());

    mq.crash().await;
    mq.restart().await;
    mq.advance(TRIAL).await;

    assert_eq!(mq.await_messages("trials-ended", 1).await[0].text()?, "ada");
    Ok(())
}

#[tokio::test]
async fn nobody_is_welcomed_to_a_trial_that_would_never_end() {
    let mq = TestBroker::start().await;
    mq.fail_sends("trials-ended", usize::MAX, SendFault::Unavailable);

    assert!(start_trial(&mq.client(), "ada").await.unwrap_err().is_retryable());
    assert!(mq.messages("welcomes").await.is_empty());
}
