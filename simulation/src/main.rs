//! Runs three controllers and a replica group of three through seeded faults, and checks that
//! nothing acknowledged is lost or doubled and that the cluster recovers.
//!
//! `simulation FIRST COUNT` runs that many seeds. A seed fixes the faults, the work, the network and
//! the disks. Raft draws its own election time-outs, so a failure may take a few runs to recur.

mod cluster;
mod faults;
mod network;
mod oracle;
mod work;

use std::process::ExitCode;
use std::time::Duration;

use cluster::Cluster;
use oracle::Oracle;

const FAULTS_PER_RUN: usize = 4;
const RECOVERY_LIMIT: Duration = Duration::from_secs(30);

fn run(seed: u64) -> Result<Oracle, String> {
    fastrand::seed(seed);
    let mut cluster = Cluster::start(seed);
    cluster.run_until_whole(RECOVERY_LIMIT)?;
    faults::inflict(&mut cluster, FAULTS_PER_RUN)?;
    cluster.heal();
    cluster.run_until_whole(RECOVERY_LIMIT)?;
    cluster.audit(RECOVERY_LIMIT)
}

fn main() -> ExitCode {
    let numbers: Result<Vec<u64>, _> = std::env::args().skip(1).map(|word| word.parse()).collect();
    let Ok(&[first, count]) = numbers.as_deref() else {
        eprintln!("usage: simulation FIRST_SEED COUNT");
        return ExitCode::from(2);
    };
    let (mut failed, mut acknowledged, mut reigns) = (0, 0, 0);
    for seed in first..first + count {
        match run(seed) {
            Ok(oracle) => {
                (acknowledged, reigns) =
                    (acknowledged + oracle.acknowledged, reigns + oracle.epochs.len())
            }
            Err(violation) => {
                println!("seed {seed}: {violation}");
                failed += 1;
            }
        }
    }
    println!("{acknowledged} writes acknowledged under {reigns} masters");
    println!("{} passed, {failed} failed", count - failed);
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

#[test]
fn a_few_seeds_lose_nothing() {
    for seed in 0..3 {
        let oracle = run(seed).unwrap_or_else(|violation| panic!("seed {seed}: {violation}"));
        assert!(oracle.acknowledged > 0);
    }
}
