//! `rocketmq group`.

use rocketmq_stack::client::Position;

use super::output::{Table, facts, line, maybe, rate, relative};
use super::{Common, Consent};
use crate::operations::{
    Group, GroupChange, QueueLag, Result, Selection, TopicLag, parse_position,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the consumer groups. This is the default
    List(Selection),
    /// Show a group's settings, clients, conflicts and lag
    Show { group: String },
    /// Show how far behind every group is in each topic, or one group in each queue
    Lag { group: Option<String> },
    /// Move a group in a topic, whether or not its consumers run
    Reset {
        group: String,
        topic: String,
        /// Where it goes on: an age such as `15m`, or a time such as `2027-01-31T09:00:00Z`
        #[arg(long, value_name = "start|end|TIME", value_parser = parse_position)]
        to: Position,
        #[command(flatten)]
        consent: Consent,
    },
    /// Create a group on every broker
    Create {
        group: String,
        #[command(flatten)]
        change: GroupChange,
    },
    /// Change a group's settings
    #[command(mut_group("GroupChange", |group| group.required(true)))]
    Update {
        group: String,
        #[command(flatten)]
        change: GroupChange,
    },
    /// Delete a group and its offsets
    Delete {
        group: String,
        #[command(flatten)]
        consent: Consent,
    },
}

pub async fn run(Args { command, common }: Args) -> Result<()> {
    let operator = common.operator()?;
    match command.unwrap_or(Command::List(Selection::default())) {
        Command::List(selection) => {
            common.print(&operator.groups(&selection).await?.rows, |it| list(it))
        }
        Command::Show { group } => common.print(&operator.group(&group).await?, describe),
        Command::Lag { group: None } => {
            let groups = operator.groups(&Selection::default()).await?.rows;
            let lags: Vec<_> = groups.into_iter().flat_map(|group| group.topics).collect();
            common.print(&lags, |lags| lag_table(lags))
        }
        Command::Lag { group: Some(group) } => {
            common.print(&operator.group(&group).await?.topics, |lags| queue_table(lags))
        }
        Command::Reset { group, topic, to, consent } => {
            consent
                .ask(&format!("Move {group} in {topic}, so that it skips or repeats messages"))?;
            match operator.reset(&group, &topic, to).await? {
                Some(lag) => common.print(&[lag], |lags| queue_table(lags)),
                None => common.done(&format!("moved {group} in {topic}")),
            }
        }
        Command::Create { group, change } => {
            operator.create_group(&group, &change).await?;
            common.done(&format!("created the group {group}"))
        }
        Command::Update { group, change } => {
            operator.update_group(&group, &change).await?;
            common.done(&format!("changed the group {group}"))
        }
        Command::Delete { group, consent } => {
            consent.ask(&format!("Delete {group} and its offsets"))?;
            operator.delete_group(&group).await?;
            common.done(&format!("deleted the group {group}"))
        }
    }
}

fn list(groups: &[Group]) -> String {
    let mut table =
        Table::new(["group", ">clients", ">lag", ">deliveries/s", ">dead letters", ">conflicts"]);
    for group in groups {
        table.row([
            &group.name,
            &maybe(group.lag.map(|_| group.clients.len())),
            &maybe(group.lag),
            &rate(group.deliveries_per_second),
            &maybe(group.dead_letters),
            &maybe(group.lag.map(|_| group.conflicts.len())),
        ]);
    }
    table.or("No groups.")
}

fn describe(group: &Group) -> String {
    let mut settings = facts();
    settings
        .row([&"Group", &group.name])
        .row([&"Max retries", &maybe(group.max_retries)])
        .row([&"Ordered", &maybe(group.is_ordered)])
        .row([&"Deliveries/s", &rate(group.deliveries_per_second)])
        .row([&"Dead letters", &maybe(group.dead_letters)]);
    for (topic, filter) in &group.subscriptions {
        settings.row([&"Subscribes to", &format!("{topic} ({filter})")]);
    }
    let mut clients = Table::new(["client", "address", "language", "mode"]);
    for client in &group.clients {
        clients.row([&client.id, &client.address, &client.language.to_lowercase(), &client.mode]);
    }
    let conflicts: String =
        group.conflicts.iter().map(|it| format!("Conflict: {}\n", line(it))).collect();
    let clients = clients.or("No client is connected.");
    format!("{settings}\n{clients}\n{}\n{conflicts}", lag_table(&group.topics))
}

pub(super) fn lag_table(lags: &[TopicLag]) -> String {
    let mut table = Table::new(["group", "topic", ">lag", ">in flight", "has reached"]);
    for it in lags {
        table.row([&it.group, &it.topic, &it.lag, &it.in_flight, &relative(it.reached)]);
    }
    table.or("Nothing has been consumed.")
}

fn queue_table(lags: &[TopicLag]) -> String {
    let mut table = Table::new(["topic", "broker", ">queue", ">offset", ">end", ">lag"]);
    for TopicLag { topic, queues, .. } in lags {
        for QueueLag { broker, queue, offset, end, lag } in queues {
            table.row([topic, broker, queue, offset, end, lag]);
        }
    }
    table.or("Nothing has been consumed.")
}
