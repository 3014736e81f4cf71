//! `rocketmq import`: the store of a stopped Apache RocketMQ broker becomes one of ours.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rocketmq_stack::broker::import::{Import, Progress, Summary};
use rocketmq_stack::runtime::process::print_line;
use rocketmq_stack::runtime::{BoxError, DEFAULT_DATA_DIRECTORY};

const MIB: f64 = (1 << 20) as f64;

#[derive(clap::Args)]
pub struct Args {
    /// The stopped broker's storePathRootDir, which is only read
    #[arg(value_name = "DIR")]
    source: PathBuf,
    /// Where the new store goes: what `rocketmq serve --data` is then given
    #[arg(long, value_name = "DIR", default_value = DEFAULT_DATA_DIRECTORY)]
    data: PathBuf,
    /// The broker's storePathCommitLog, if it has set one
    #[arg(long, value_name = "DIR,...", value_delimiter = ',')]
    commitlog: Vec<PathBuf>,
    /// Do without this topic, or this thing that a refusal has named; may be repeated
    #[arg(long, value_name = "NAME")]
    leave: Vec<String>,
}

pub async fn run(args: Args) -> Result<(), BoxError> {
    let import = Import {
        commit_log: args.commitlog,
        leave: args.leave.into_iter().collect(),
        ..Import::new(args.source, args.data)
    };
    tokio::task::spawn_blocking(move || {
        let mut meter = Meter::new();
        let summary = import.run(|progress| meter.show(progress));
        meter.clear();
        print_summary(&import, &summary?, meter.began.elapsed());
        Ok(())
    })
    .await?
}

/// Shows progress on standard error: in place on a terminal, and otherwise a line now and then.
struct Meter {
    began: Instant,
    shown: Instant,
    is_terminal: bool,
}

impl Meter {
    fn new() -> Self {
        let began = Instant::now();
        Self { began, shown: began, is_terminal: io::stderr().is_terminal() }
    }

    fn show(&mut self, Progress { done, total }: Progress) {
        let (period, end) = if self.is_terminal { (200, "\x1b[K\r") } else { (5000, "\n") };
        if self.shown.elapsed() >= Duration::from_millis(period) {
            self.shown = Instant::now();
            let (percent, done, total) = (done * 100 / total.max(1), done >> 20, total >> 20);
            let rate = done as f64 / self.began.elapsed().as_secs_f64();
            let _ =
                write!(io::stderr(), "{percent:3}%  {done} of {total} MiB, {rate:.0} MiB/s{end}");
        }
    }

    fn clear(&self) {
        if self.is_terminal {
            let _ = write!(io::stderr(), "\x1b[K");
        }
    }
}

fn print_summary(import: &Import, summary: &Summary, took: Duration) {
    let (size, seconds) = (summary.bytes as f64 / MIB, took.as_secs_f64());
    let (target, rate) = (import.target.display(), size / seconds);
    print_line(format_args!(
        "Imported {size:.1} MiB into {target} in {seconds:.1} s, {rate:.0} MiB/s"
    ));
    for (what, count) in [
        ("topics", summary.topics),
        ("messages", summary.messages),
        ("consumer groups", summary.groups),
        ("consumer offsets", summary.offsets),
        ("pending timers", summary.timers),
        ("open transactions", summary.transactions),
        ("unacknowledged pops", summary.unacknowledged),
        ("messages passed over: their topic was deleted, or is left behind", summary.passed_over),
    ] {
        print_line(format_args!("{count:>12} {what}"));
    }
    for name in &import.leave {
        print_line(format_args!("Left behind: {name}"));
    }
    if summary.was_killed {
        print_line(format_args!(
            "Apache's broker had not stopped cleanly: what it delivered last may come again"
        ));
    }
}
