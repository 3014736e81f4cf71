//! `rocketmq message`.

use rocketmq_stack::client::Received;

use super::Common;
use super::output::{Table, bytes, facts, maybe, paragraph, relative, time};
use crate::operations::{Body, Held, Result, Shown};

/// How much of a body a row shows, in characters.
const PREVIEW: usize = 60;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show the message with an id, or those with a key
    Find {
        topic: String,
        #[arg(value_name = "ID|KEY")]
        name: String,
    },
    /// List the newest messages of a topic
    Latest {
        topic: String,
        /// How many
        #[arg(short, long, default_value = "10", value_name = "N")]
        count: u16,
    },
    /// List the timer messages that are due first
    Timers,
    /// List the oldest transactions that have no verdict
    Transactions,
}

pub async fn run(Args { command, common }: Args) -> Result<()> {
    let operator = common.operator()?;
    match command {
        Command::Find { topic, name } => {
            let found = whole(&operator.find(&topic, &name).await?);
            if found.is_empty() {
                return Err(format!("no message in {topic} has the id or key {name:?}").into());
            }
            common.print(&found, |found| Vec::from_iter(found.iter().map(describe)).join("\n\n"))
        }
        Command::Latest { topic, count } => {
            print_list(&common, &operator.latest(&topic, count.into()).await?)
        }
        Command::Timers => common.print(&operator.timers().await?, |timers| {
            let mut table = Table::new(["due", "fires", "topic", "id"]);
            for Held { due, topic, id, .. } in timers {
                table.row([&time(*due), &relative(Some(*due)), topic, id]);
            }
            table.or("No timer is pending.")
        }),
        Command::Transactions => common.print(&operator.transactions().await?, |halves| {
            let mut table = Table::new(["begun", "topic", "producer group", ">checks", "id"]);
            for Held { stored_at, topic, producer_group, checks, id, .. } in halves {
                let group = maybe(producer_group.as_ref());
                table.row([&relative(Some(*stored_at)), topic, &group, checks, id]);
            }
            table.or("No transaction is open.")
        }),
    }
}

pub(super) fn print_list(common: &Common, messages: &[Received]) -> Result<()> {
    common.print(&whole(messages), |messages| {
        let mut table = Table::new(["stored", "topic", "id", "tag", "body"]);
        for message in messages {
            let preview = match &message.body {
                Body::Text(text) => match text.char_indices().nth(PREVIEW) {
                    Some((end, _)) => format!("{}…", &text[..end]),
                    None => text.clone(),
                },
                _ => format!("({}, not text)", bytes(message.size as u64)),
            };
            let tag = maybe(message.tag.as_ref());
            table.row([&time(message.stored_at), &message.topic, &message.id, &tag, &preview]);
        }
        table.or("No messages.")
    })
}

fn whole(messages: &[Received]) -> Vec<Shown> {
    messages.iter().map(Shown::whole).collect()
}

fn describe(message: &Shown) -> String {
    let Shown { broker, queue, offset, .. } = message;
    let mut table = facts();
    table
        .row([&"Id", &message.id])
        .row([&"Topic", &message.topic])
        .row([&"Place", &format!("{broker}, queue {queue}, offset {offset}")])
        .row([&"Stored", &time(message.stored_at)])
        .row([&"Sender", &message.sender])
        .row([&"Retries", &message.retries])
        .row([&"Size", &bytes(message.size as u64)]);
    for (name, value) in &message.properties {
        table.row([&"Property", &format!("{name}={value}")]);
    }
    match &message.body {
        Body::Text(text) => format!("{table}\n{}", paragraph(text)),
        Body::Binary(base64) => format!("{table}\nIn Base64: {base64}"),
        Body::Unreadable(why) => format!("{table}\nThe body is unreadable: {}", paragraph(why)),
    }
}
