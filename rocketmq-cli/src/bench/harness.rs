//! `rocketmq bench harness`: how long a test waits for its broker.

use std::io::{Write, stdout};
use std::num::NonZeroU32;
use std::time::Instant;

use rocketmq_stack::client::Message;
use rocketmq_stack::testing::TestBroker;
use serde_json::json;

use super::Result;
use super::report::Spread;

#[derive(clap::Args)]
pub struct Args {
    /// Brokers to start, one after another; all keep running
    #[arg(long, default_value = "100")]
    count: NonZeroU32,
    /// Print the result as one line of JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args) -> Result<()> {
    let (mut starts, mut sends, mut running) = (Spread::default(), Spread::default(), Vec::new());
    for _ in 0..args.count.get() {
        let began = Instant::now();
        let broker = TestBroker::start().await;
        starts.record(began.elapsed());
        broker.client().producer().send(&Message::new("orders", "first")).await?;
        sends.record(began.elapsed());
        running.push(broker);
    }
    let (start, send) = (starts.percentiles(), sends.percentiles());
    if args.json {
        let report = json!({"brokers": running.len(), "start_ms": start, "first_send_ms": send});
        return Ok(writeln!(stdout(), "{report}")?);
    }
    Ok(writeln!(stdout(), "start       {start}\nfirst send  {send}")?)
}
