//! Runs three controllers and a replica group through seeded faults, and checks that nothing
//! acknowledged is lost or doubled and that the cluster recovers.
//!
//! A seed fixes the faults, the work, the network, the disks and Raft's timers. On Linux it fixes
//! Tokio's choices too, and so replays exactly.

mod cluster;
mod entropy;
mod faults;
mod hosts;
mod network;
mod oracle;
mod work;

use std::collections::BTreeMap;
use std::ops::Range;
use std::process::{Command, ExitCode};
use std::{env, fmt, iter, panic, process, thread};

use cluster::Cluster;
use faults::Fault;
use oracle::Oracle;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::prelude::*;

const USAGE: &str = "usage: simulation FIRST COUNT    runs that many seeds
       simulation SEED           runs one, with the servers' logs";
const FAULTS_PER_RUN: usize = 4;
/// Makes a run of one seed print only its outcome.
const QUIET: &str = "SIMULATION_QUIET";

/// What seeds have come to.
#[derive(Default, Serialize, Deserialize)]
struct Tally {
    passed: u64,
    failed: u64,
    acknowledged: u64,
    reigns: usize,
    faults: BTreeMap<Fault, u64>,
    digest: u64,
}

fn run(seed: u64) -> Result<Tally, String> {
    fastrand::seed(seed);
    let mut cluster = Cluster::start(seed);
    cluster.recover()?;
    let mut faults = BTreeMap::new();
    for fault in faults::inflict(&mut cluster, FAULTS_PER_RUN)? {
        *faults.entry(fault).or_default() += 1;
    }
    cluster.recover()?;
    let Oracle { acknowledged, epochs, digest, .. } = cluster.audit()?;
    Ok(Tally { passed: 1, failed: 0, acknowledged, reigns: epochs.len(), faults, digest })
}

/// Tokio numbers tasks throughout a process, and ends those of a crashed host in an order that
/// follows from their numbers. So a seed replays exactly only in a process of its own.
fn run_apart(seed: u64) -> Tally {
    let own = env::current_exe().expect("this program has a path");
    let child = Command::new(own).arg(seed.to_string()).env(QUIET, "").output();
    let output = child.expect("this program can be run");
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| {
        println!("seed {seed}: {}", String::from_utf8_lossy(&output.stderr).trim());
        Tally { failed: 1, ..Tally::default() }
    })
}

fn run_on_every_core(seeds: Range<u64>) -> Tally {
    let (seeds, total) = (Mutex::new(seeds), Mutex::new(Tally::default()));
    let next = || seeds.lock().next();
    let work = || iter::from_fn(next).map(run_apart).for_each(|tally| total.lock().add(tally));
    let cores = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| (0..cores).for_each(|_| drop(scope.spawn(work))));
    total.into_inner()
}

impl Tally {
    fn add(&mut self, other: Self) {
        self.passed += other.passed;
        self.failed += other.failed;
        self.acknowledged += other.acknowledged;
        self.reigns += other.reigns;
        self.digest ^= other.digest;
        for (fault, count) in other.faults {
            *self.faults.entry(fault).or_default() += count;
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { passed, failed, acknowledged, reigns, faults, digest } = self;
        writeln!(f, "faults: {faults:?}")?;
        writeln!(f, "{acknowledged} writes acknowledged under {reigns} masters")?;
        write!(f, "{passed} passed, {failed} failed; digest {digest:016x}")
    }
}

fn show_logs() {
    let time: fn(&mut Writer<'_>) -> fmt::Result = |line| {
        turmoil::sim_elapsed().map_or(Ok(()), |now| write!(line, "{:7.3}", now.as_secs_f64()))
    };
    let wanted = Targets::new().with_default(Level::INFO).with_target("openraft", None);
    let lines = tracing_subscriber::fmt::layer().with_timer(time).with_target(false);
    tracing_subscriber::registry().with(lines).with(wanted).init();
}

fn main() -> ExitCode {
    // Tokio would swallow the panic of a task.
    panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        process::exit(1)
    }));
    let numbers: Result<Vec<u32>, _> = env::args().skip(1).map(|word| word.parse()).collect();
    let outcome = match numbers.as_deref() {
        Ok(&[first, count]) => {
            let tally = run_on_every_core(first.into()..u64::from(first) + u64::from(count));
            if tally.failed == 0 { Ok(tally.to_string()) } else { Err(tally.to_string()) }
        }
        Ok(&[seed]) if env::var_os(QUIET).is_some() => {
            run(seed.into()).map(|tally| serde_json::to_string(&tally).expect("it is plain data"))
        }
        Ok(&[seed]) => {
            show_logs();
            run(seed.into()).map(|tally| tally.to_string())
        }
        _ => Err(USAGE.into()),
    };
    match &outcome {
        Ok(report) => println!("{report}"),
        Err(failure) => eprintln!("{failure}"),
    }
    u8::from(outcome.is_err()).into()
}

#[test]
fn a_few_seeds_lose_nothing() {
    for seed in 0..3 {
        let tally = run(seed).unwrap_or_else(|violation| panic!("seed {seed}: {violation}"));
        assert!(tally.acknowledged > 0);
    }
}
