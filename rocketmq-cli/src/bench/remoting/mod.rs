//! The workloads that speak the remoting protocol as the Java client does.

mod ask;
mod client;
mod read;
mod send;
mod site;

use std::num::{NonZeroU16, NonZeroU32, NonZeroU64};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rocketmq_stack::client::{MessageType, Position, Timestamp};
use send::{Filter, Kind};
pub use site::Site;

use super::meter::Meter;
use super::report::Report;
use super::{Load, Result};
use crate::access::Servers;

#[derive(clap::Subcommand)]
pub enum Workload {
    /// Send messages, then check that each is read back once
    Send {
        /// Messages in one request
        #[arg(short, long, default_value = "1")]
        batch: NonZeroU16,
        /// Give each a tag, a key and a property, for a later pull or look-up with --existing
        #[arg(long)]
        labelled: bool,
        /// Send to this many topics in turn. All but the first have one queue
        #[arg(long, default_value = "1", requires = "no_verify")]
        topics: NonZeroU32,
        #[command(flatten)]
        setup: Setup,
    },
    /// Send messages to waiting consumers, and measure how long they take to arrive
    Deliver(Setup),
    /// Send messages that belong to message groups, one for each queue
    Fifo(Setup),
    /// Send single messages through the Rust client's producer, one client for each connection
    Client(client::Args),
    /// Pull a backlog again and again, with one request at a time on each queue
    Pull {
        /// Ask for one message in four, by this kind of filter
        #[arg(long)]
        filter: Option<Filter>,
        /// Consumer groups, which each pull every queue
        #[arg(long, default_value = "1")]
        groups: NonZeroU16,
        #[command(flatten)]
        backlog: Backlog,
    },
    /// Pop a backlog and acknowledge each message singly; a run ends early if all are done
    Pop {
        /// Pop in order, which holds each queue until its messages are acknowledged
        #[arg(long)]
        fifo: bool,
        #[command(flatten)]
        backlog: Backlog,
    },
    /// Look up the messages of a backlog by their keys, at random
    Find(Backlog),
    /// Ask for a route or a listing
    Ask {
        /// What to ask for
        question: ask::Question,
        #[command(flatten)]
        setup: Setup,
    },
    /// Send timer messages, and measure how late they arrive
    Timer {
        /// How far ahead each is due. With --no-verify nobody waits for them
        #[arg(long, default_value = "2s", value_parser = humantime::parse_duration)]
        delay: Duration,
        /// Add a random time of up to this to each delay
        #[arg(long, default_value = "0s", value_parser = humantime::parse_duration)]
        spread: Duration,
        #[command(flatten)]
        setup: Setup,
    },
    /// Send half messages and commit each
    Transaction(Setup),
    /// Send to many lite topics in turn
    Lite {
        /// How many lite topics
        #[arg(long, default_value = "1000")]
        lite_topics: NonZeroU64,
        #[command(flatten)]
        setup: Setup,
    },
}

#[derive(clap::Args)]
pub struct Setup {
    #[command(flatten)]
    servers: Servers,
    /// Use this topic, creating it if need be, and keep it [default: a new one, deleted afterwards]
    #[arg(short, long)]
    topic: Option<String>,
    /// Queues on each broker, for a topic that is created
    #[arg(short, long, default_value = "8")]
    queues: NonZeroU16,
    /// Write headers in the binary encoding, not as JSON
    #[arg(long)]
    binary: bool,
    /// Put the load on the remoting port of this proxy, not on the brokers themselves
    #[arg(long, value_name = "HOST:PORT")]
    ingress: Option<String>,
    /// Do not check that the messages can be read back
    #[arg(long)]
    pub no_verify: bool,
    #[command(flatten)]
    pub load: Load,
}

#[derive(clap::Args)]
#[command(mut_arg("in_flight", |arg| arg.help("Sends in flight on each connection, while the backlog is made")))]
pub struct Backlog {
    /// Messages to send first
    #[arg(long, default_value = "200000")]
    backlog: NonZeroU64,
    /// Send nothing, and read what the topic already holds
    #[arg(long, requires_all = ["topic", "no_verify"], conflicts_with = "backlog")]
    existing: bool,
    /// Messages to ask for in one request
    #[arg(short, long, default_value = "32")]
    batch: NonZeroU16,
    #[command(flatten)]
    setup: Setup,
}

pub async fn run(workload: Workload) -> Result<()> {
    match workload {
        Workload::Send { batch, labelled, topics, setup } => {
            send(&setup, "send", Kind::Plain { batch, labelled, topics }).await
        }
        Workload::Deliver(setup) => send(&setup, "deliver", Kind::Dated).await,
        Workload::Fifo(setup) => send(&setup, "fifo", Kind::Fifo).await,
        Workload::Client(args) => client::run(args).await,
        Workload::Transaction(setup) => send(&setup, "transaction", Kind::Transaction).await,
        Workload::Lite { lite_topics, setup } => {
            send(&setup, "lite", Kind::Lite { lite_topics }).await
        }
        Workload::Timer { delay, spread, setup } => {
            send(&setup, "timer", Kind::Timer { delay, spread }).await
        }
        Workload::Pull { filter, groups, backlog } => {
            let pull = async |site: &Arc<Site>| read::pull(site, &backlog, filter, groups).await;
            backlog.consume(Kind::single(filter.is_some()), pull).await
        }
        Workload::Pop { fifo, backlog } => {
            let kind = if fifo { Kind::Fifo } else { Kind::single(false) };
            backlog.consume(kind, async |site| read::pop(site, &backlog, fifo).await).await
        }
        Workload::Find(backlog) => {
            let find = async |site: &Arc<Site>| ask::find(site, &backlog.setup.load).await;
            backlog.consume(Kind::single(true), find).await
        }
        Workload::Ask { question, setup } => {
            let ask = async |site: &Arc<Site>| ask::run(site, &setup, question).await;
            setup.on_site(MessageType::Normal, Position::End, ask).await
        }
    }
}

async fn send(setup: &Setup, name: &'static str, kind: Kind) -> Result<()> {
    setup
        .on_site(kind.message_type(), Position::End, async |site| {
            if let Kind::Plain { topics, .. } = kind {
                site.add_topics(topics.get() - 1).await?;
            }
            let sends = setup.load.measure(name, async |meter| send::run(site, meter, kind).await);
            match kind {
                _ if setup.no_verify => sends.await,
                Kind::Timer { delay, spread } => {
                    let longest = delay.saturating_add(spread);
                    read::await_arrivals(site, longest, send::timer_due, sends).await
                }
                Kind::Dated => read::await_arrivals(site, Duration::ZERO, send::date, sends).await,
                _ => {
                    let mut report = sends.await?;
                    report.check = Some(read::read_back(site).await?);
                    Ok(report)
                }
            }
        })
        .await
}

impl Setup {
    /// Prepares the topic, runs `work` on it, tidies up whatever the outcome, and reports. Its
    /// queues are read `from` there.
    pub async fn on_site(
        &self,
        kind: MessageType,
        from: Position,
        work: impl AsyncFnOnce(&Arc<Site>) -> Result<Report>,
    ) -> Result<()> {
        let site = Site::prepare(self, kind, from).await?;
        let report = tokio::select! {
            report = work(&site) => report,
            _ = tokio::signal::ctrl_c() => Err("interrupted".into()),
        };
        let tidied = site.tidy().await;
        report?.conclude(&self.load).and(tidied)
    }
}

impl Backlog {
    async fn consume(
        &self,
        kind: Kind,
        read: impl AsyncFnOnce(&Arc<Site>) -> Result<Report>,
    ) -> Result<()> {
        let work = async |site: &Arc<Site>| {
            if !self.existing {
                let fill = async |meter| send::run(site, meter, kind).await;
                Meter::watch(&self.setup.load.flat_out(self.backlog), "filling", fill).await?;
            }
            read(site).await
        };
        let from = if self.existing { Position::Start } else { Position::End };
        self.setup.on_site(kind.message_type(), from, work).await
    }
}

fn now() -> Timestamp {
    SystemTime::now().into()
}
