//! The commands that talk to a running cluster. Each parses its options, asks an
//! [`Operator`] and prints the answer.

pub mod cluster;
pub mod consume;
pub mod dlq;
pub mod doctor;
pub mod group;
pub mod message;
pub mod output;
pub mod send;
pub mod store;
pub mod topic;
pub mod user;

use std::io::{IsTerminal, stdin};

use serde::Serialize;

use crate::access::Servers;
use crate::operations::{Operator, Result};

/// The options that all of them have.
#[derive(clap::Args)]
struct Common {
    /// Print JSON, for scripts
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    servers: Servers,
}

impl Common {
    fn operator(&self) -> Result<Operator> {
        Ok(Operator::new(self.servers.client()?.build()?))
    }

    /// Prints `value` as one line of JSON, or else what `describe` makes of it.
    fn print<T: Serialize>(&self, value: &T, describe: impl FnOnce(&T) -> String) -> Result<()> {
        let text = if self.json { output::json(value)? } else { describe(value) };
        output::write(format!("{}\n", text.trim_end()).as_bytes()).map(drop)
    }

    /// Reports a change that has no result.
    fn done(&self, what: &str) -> Result<()> {
        self.print(&serde_json::json!({ "done": what }), |_| output::line(what))
    }
}

/// Stands before what cannot be undone.
#[derive(clap::Args)]
struct Consent {
    /// Do not ask first. Nor does it if standard input is not a terminal
    #[arg(short, long)]
    yes: bool,
}

impl Consent {
    fn ask(&self, question: &str) -> Result<()> {
        if self.yes || !stdin().is_terminal() {
            return Ok(());
        }
        eprint!("{}? [y/N] ", output::line(question));
        let answer = stdin().lines().next().transpose()?.unwrap_or_default().to_lowercase();
        if matches!(answer.trim(), "y" | "yes") {
            Ok(())
        } else {
            Err("nothing was changed".into())
        }
    }
}
