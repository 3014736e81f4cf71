//! `rocketmq topic`.

use super::group::lag_table;
use super::output::{Table, facts, maybe, rate, relative, word};
use super::{Common, Consent};
use crate::operations::{Result, Selection, Topic, TopicChange, TopicDetail};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the topics. This is the default
    List(Selection),
    /// Show a topic's settings, queues and groups
    Show { topic: String },
    /// Create a topic on every broker
    Create {
        topic: String,
        #[command(flatten)]
        change: TopicChange,
    },
    /// Change a topic's settings
    #[command(mut_group("TopicChange", |group| group.required(true)))]
    Update {
        topic: String,
        #[command(flatten)]
        change: TopicChange,
    },
    /// Remove a topic's messages, and keep its settings and groups
    Purge {
        topic: String,
        #[command(flatten)]
        consent: Consent,
    },
    /// Delete a topic with its messages
    Delete {
        topic: String,
        #[command(flatten)]
        consent: Consent,
    },
}

pub async fn run(Args { command, common }: Args) -> Result<()> {
    let operator = common.operator()?;
    match command.unwrap_or(Command::List(Selection::default())) {
        Command::List(selection) => {
            common.print(&operator.topics(&selection).await?.rows, |it| list(it))
        }
        Command::Show { topic } => common.print(&operator.topic(&topic).await?, describe),
        Command::Create { topic, change } => {
            operator.create_topic(&topic, &change).await?;
            common.done(&format!("created the topic {topic}"))
        }
        Command::Update { topic, change } => {
            operator.update_topic(&topic, &change).await?;
            common.done(&format!("changed the topic {topic}"))
        }
        Command::Purge { topic, consent } => {
            consent.ask(&format!("Remove every message of {topic}"))?;
            operator.admin.purge_topic(&topic).await?;
            common.done(&format!("purged the topic {topic}"))
        }
        Command::Delete { topic, consent } => {
            consent.ask(&format!("Delete {topic} and its messages"))?;
            operator.delete_topic(&topic).await?;
            common.done(&format!("deleted the topic {topic}"))
        }
    }
}

fn list(topics: &[Topic]) -> String {
    let mut table =
        Table::new(["topic", "type", ">queues", ">messages", ">sends/s", "last message"]);
    for topic in topics {
        table.row([
            &topic.name,
            &topic.kind.to_lowercase(),
            &maybe(topic.queue_count),
            &maybe(topic.messages),
            &rate(topic.sends_per_second),
            &relative(topic.last_message_at),
        ]);
    }
    table.or("No topics.")
}

fn describe(TopicDetail { topic, queues, groups }: &TopicDetail) -> String {
    let otherwise = if topic.is_compacted { "the newest of each key" } else { "the broker's" };
    let retention = topic.retention_hours.map_or(otherwise.into(), |hours| format!("{hours}h"));
    let mut settings = facts();
    settings
        .row([&"Topic", &topic.name])
        .row([&"Type", &topic.kind.to_lowercase()])
        .row([&"Permission", &word(topic.permission)])
        .row([&"Retention", &retention])
        .row([&"Messages", &maybe(topic.messages)])
        .row([&"Sends/s", &rate(topic.sends_per_second)]);
    for (name, value) in &topic.attributes {
        settings.row([&"Attribute", &format!("{name}={value}")]);
    }
    let mut table = Table::new(["broker", ">queue", ">start", ">end", "last message"]);
    for it in queues {
        table.row([&it.broker, &it.queue, &it.start, &it.end, &relative(it.last_message_at)]);
    }
    format!("{settings}\n{table}\n{}", lag_table(groups))
}
