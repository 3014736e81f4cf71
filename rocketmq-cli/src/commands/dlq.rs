//! `rocketmq dlq`.

use serde_json::json;

use super::output::Table;
use super::{Common, Consent, message};
use crate::operations::{RedriveOptions, Result};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the groups that have dead letters, or those of one group. This is the default
    List {
        group: Option<String>,
        /// Only the oldest N
        #[arg(short, long, default_value = "100", value_name = "N", requires = "group")]
        count: u16,
    },
    /// Deliver a group's dead letters to it again
    Redrive {
        group: String,
        #[command(flatten)]
        redrive: RedriveOptions,
    },
    /// Give a group's dead letters up
    Discard {
        group: String,
        /// Only the oldest N
        #[arg(short, long, value_name = "N")]
        count: Option<u64>,
        #[command(flatten)]
        consent: Consent,
    },
}

pub async fn run(Args { command, common }: Args) -> Result<()> {
    let operator = common.operator()?;
    let report =
        |what: &str, count| common.print(&json!({ what: count }), |_| format!("{what} {count}"));
    match command {
        None | Some(Command::List { group: None, .. }) => {
            common.print(&operator.dead_letter_queues().await?, |queues| {
                let mut table = Table::new(["group", ">waiting"]);
                for queue in queues {
                    table.row([&queue.group, &queue.waiting]);
                }
                table.or("No dead letters.")
            })
        }
        Some(Command::List { group: Some(group), count }) => {
            message::print_list(&common, &operator.dead_letters(&group, count.into()).await?)
        }
        Some(Command::Redrive { group, redrive }) => {
            report("redriven", operator.redrive(&group, &redrive).await?)
        }
        Some(Command::Discard { group, count, consent }) => {
            consent.ask(&format!("Give up dead letters of {group}"))?;
            report("discarded", operator.discard(&group, count).await?)
        }
    }
}
