//! `rocketmq store`: looking at the data directory of a broker that is not running.

use std::io::{IsTerminal, stderr};
use std::path::PathBuf;
use std::sync::Arc;

use rocketmq_stack::broker::config::BrokerConfig;
use rocketmq_stack::broker::{Disk, Findings, Form, StoreSurvey};
use serde_json::{Value, json};

use super::output::{self, Table};
use crate::operations::Result;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// Print JSON, for scripts
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Check every byte of the log and its indexes; fails if anything is wrong
    Verify(Place),
    /// Show the segments, topics and groups, and what is pending
    Inspect(Place),
}

#[derive(clap::Args)]
struct Place {
    /// The data directory [default: the one of --config, or rocketmq-data]
    directory: Option<PathBuf>,
    /// The broker's settings, for a store with a tier or a log directory of its own
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Place {
    fn visit(self) -> Result<Arc<dyn Disk>> {
        let config = self.config.map(|path| BrokerConfig::load(path, None)).transpose()?;
        let mut config = config.unwrap_or_default();
        self.directory.into_iter().for_each(|directory| config.set_data_directory(directory));
        Ok(config.validate()?.visit_disk()?)
    }
}

pub async fn run(Args { command, json }: Args) -> Result<()> {
    let print = move |value: Value, text: String| {
        let text = if json { output::json(&value)? } else { text };
        output::write(format!("{}\n", text.trim_end()).as_bytes()).map(drop)
    };
    let work = move || match command {
        Command::Inspect(place) => {
            let survey = StoreSurvey::of(place.visit()?)?;
            print(survey_as_json(&survey), describe(&survey))
        }
        Command::Verify(place) => {
            let Findings { segments, records, unindexed, faults } =
                StoreSurvey::verify(place.visit()?, show_progress)?;
            let faults =
                Vec::from_iter(faults.iter().map(|fault| output::line(&fault.to_string())));
            let mut facts = output::facts();
            facts.row([&"Sound segments", &segments]).row([&"Records", &records]);
            facts.row([&"Without an index file", &unindexed]).row([&"Faults", &faults.len()]);
            let value = json!({ "segments": segments, "records": records, "unindexed": unindexed, "faults": faults });
            print(value, format!("{facts}{}", faults.join("\n")))?;
            if faults.is_empty() { Ok(()) } else { Err("the store is not sound".into()) }
        }
    };
    tokio::task::spawn_blocking(work).await?
}

fn show_progress(done: usize, all: usize) {
    if stderr().is_terminal() {
        eprint!("\rsegment {done} of {all}{}", if done == all { "\n" } else { "" });
    }
}

fn name_of(form: Form) -> &'static str {
    match form {
        Form::Whole => "whole",
        Form::Thinned => "thinned",
        Form::Empty => "empty",
    }
}

fn describe(survey: &StoreSurvey) -> String {
    let mut segments = Table::new([">position", ">end", "form", ">size", ">epoch", "last write"]);
    for it in &survey.segments {
        let (size, time) = (output::bytes(it.bytes), output::time(it.last_written.0));
        segments.row([
            &it.positions.start,
            &it.positions.end,
            &name_of(it.form),
            &size,
            &it.epoch,
            &time,
        ]);
    }
    let segments = segments.or("The log is empty.");
    if !survey.is_whole {
        return format!("{segments}\nThis replica had not caught up, so its topics are not known.");
    }
    let mut topics = Table::new(["topic", ">queues", ">messages"]);
    for (topic, queues) in &survey.topics {
        topics.row([
            &topic.name,
            &queues.len(),
            &queues.iter().map(|it| it.end - it.start).sum::<u64>(),
        ]);
    }
    let mut facts = output::facts();
    facts
        .row([&"Format", &survey.format])
        .row([&"Groups", &survey.groups.len()])
        .row([&"Lite topics", &survey.lite_topics])
        .row([&"Pending timers", &survey.pending_timers])
        .row([&"Open transactions", &survey.open_transactions])
        .row([&"Unacknowledged pops", &survey.leases]);
    format!("{segments}\n{}\n{facts}", topics.or("There are no topics."))
}

fn survey_as_json(survey: &StoreSurvey) -> Value {
    let segments = survey.segments.iter().map(|it| {
        json!({
            "positions": it.positions, "form": name_of(it.form), "bytes": it.bytes, "epoch": it.epoch,
            "lastWritten": it.last_written,
        })
    });
    let topics =
        survey.topics.iter().map(|(topic, queues)| json!({ "name": topic.name, "queues": queues }));
    json!({
        "format": survey.format, "isWhole": survey.is_whole, "segments": Value::from_iter(segments),
        "topics": Value::from_iter(topics), "groups": survey.groups, "liteTopics": survey.lite_topics,
        "pendingTimers": survey.pending_timers, "openTransactions": survey.open_transactions,
        "unacknowledgedPops": survey.leases,
    })
}
