//! `rocketmq consume`.

use std::io::{IsTerminal, stdout};
use std::num::NonZeroUsize;
use std::ops::ControlFlow;

use rocketmq_stack::client::{Filter, Position, Received};

use super::{Common, output};
use crate::operations::{Reading, Result, Shown, parse_position};

#[derive(clap::Args)]
pub struct Args {
    /// The topic
    topic: String,
    /// Where to begin: an age such as `15m`, or a time such as `2027-01-31T09:00:00Z`. `end` implies
    /// --follow
    #[arg(long, default_value = "start", value_name = "start|end|TIME", value_parser = parse_position)]
    from: Position,
    /// Stop after N messages
    #[arg(short, long, value_name = "N")]
    count: Option<NonZeroUsize>,
    /// Wait for new messages, and for the topic if there is none yet
    #[arg(short, long)]
    follow: bool,
    /// Only messages with one of these tags, such as `paid || shipped`
    #[arg(short, long, value_name = "TAGS", value_parser = Filter::tags)]
    tag: Option<Filter>,
    /// Only messages whose properties match, such as `region = 'eu' AND total > 100`
    #[arg(long, value_name = "SQL92", conflicts_with = "tag", value_parser = Filter::sql)]
    r#where: Option<Filter>,
    /// What follows each body [default: a line feed]
    #[arg(
        short,
        long,
        default_value = "\n",
        hide_default_value = true,
        value_name = "TEXT",
        conflicts_with = "json"
    )]
    delimiter: String,
    #[command(flatten)]
    common: Common,
}

pub async fn run(args: Args) -> Result<()> {
    let reading = Reading {
        topic: &args.topic,
        from: args.from,
        filter: args.tag.clone().or(args.r#where.clone()).unwrap_or_default(),
        follows: args.follow || args.from == Position::End,
    };
    let mut wanted = args.count.map_or(usize::MAX, NonZeroUsize::get);
    let is_terminal = stdout().is_terminal();
    let print = |messages: Vec<Received>| {
        for message in messages {
            wanted -= 1;
            if output::write(&args.render(&message, is_terminal)?)?.is_break() || wanted == 0 {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    };
    args.common.operator()?.read(&reading, print).await
}

impl Args {
    /// A file or a pipe gets the body byte for byte.
    fn render(&self, message: &Received, is_terminal: bool) -> Result<Vec<u8>> {
        if self.common.json {
            return Ok((output::json(&Shown::whole(message))? + "\n").into());
        }
        let body = message.body().map_err(|error| {
            format!("message {}: {error}; --json reads past such a message", message.id())
        })?;
        let mut bytes = match is_terminal {
            true => output::paragraph(&String::from_utf8_lossy(&body)).into_bytes(),
            false => body.to_vec(),
        };
        bytes.extend(self.delimiter.as_bytes());
        Ok(bytes)
    }
}
