//! A whole server inside a program, and a client that reaches it with no socket.
//!
//! Run it with `cargo run -p rocketmq-examples --example embedded`.

use futures_util::{StreamExt, TryStreamExt};
use rocketmq_stack::client::Message;
use rocketmq_stack::runtime::BoxError;
use rocketmq_stack::{Standalone, StandaloneConfig};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let data = tempfile::tempdir()?;
    let server = Standalone::start(StandaloneConfig::new(data.path()).on_free_ports()).await?;
    println!("other programs can connect too: {server}");

    let client = server.client();
    let producer = client.producer();
    for drink in ["espresso", "cortado", "flat white"] {
        let sent = producer.send(&Message::new("orders", drink)).await?;
        println!("{drink} is on disk as {}", sent.id);
    }

    let mut orders = client.pop_consumer("baristas", "orders").start().await?.into_stream().take(3);
    while let Some(delivery) = orders.try_next().await? {
        println!("making one {}", delivery.message().text()?);
        delivery.ack().await?;
    }

    assert!(server.shutdown().await.is_healthy());
    Ok(())
}

#[test]
fn it_runs() -> Result<(), BoxError> {
    main()
}
