//! A fuzz target for every parser of ours.
//!
//! `fuzz/run` runs them under libFuzzer. The tests run each on its seeds and on seeded mutations of
//! those, which needs only stable Rust.

mod config;
mod hessian;
mod image;
mod import;
mod messages;
mod recovery;
mod remoting;
mod replication;

use std::time::Duration;

use rocketmq_dubbo::{fuzzing as dubbo, registry::fuzzing as registry};

/// A parser, with what must hold of it.
pub struct Target {
    /// What `fuzz/run` calls it.
    pub name: &'static str,
    /// Panics if the parser does, or if it breaks a rule on this input.
    pub run: fn(&[u8]),
    /// Sound inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// The most heap that an input of up to [`INPUT_BYTES`] may take.
    pub heap_bytes: usize,
}

/// The longest input that is tried.
pub const INPUT_BYTES: usize = 16 << 10;

const fn target(
    name: &'static str,
    run: fn(&[u8]),
    seeds: fn() -> Vec<Vec<u8>>,
    heap_mebibytes: usize,
) -> Target {
    Target { name, run, seeds, heap_bytes: heap_mebibytes << 20 }
}

/// Hessian's references may stand for a million values, and a target holds a few copies.
const EXPANDED: usize = 256;

/// Every target.
pub const TARGETS: &[Target] = &[
    target("frames", remoting::frames, remoting::frame_seeds, 2),
    target("headers", remoting::headers, remoting::header_seeds, 2),
    target("bodies", remoting::bodies, remoting::body_seeds, 8),
    target("registrations", remoting::registrations, remoting::registration_seeds, EXPANDED),
    target("proxy-header", remoting::proxy_header, remoting::proxy_header_seeds, 1),
    target("records", messages::records, messages::record_seeds, 2),
    target("compression", messages::compression, messages::compression_seeds, 32),
    target("handles", messages::handles, messages::handle_seeds, 1),
    target("filters", messages::filters, messages::filter_seeds, 8),
    target("segments", recovery::segments, recovery::segment_seeds, 16),
    target("indexes", recovery::indexes, recovery::index_seeds, 16),
    target("checkpoints", recovery::checkpoints, recovery::checkpoint_seeds, 16),
    target("ledger", recovery::ledger, recovery::ledger_seeds, 64),
    target("replication", replication::exchange, replication::seeds, 16),
    target("import", import::import, import::seeds, 64),
    target("hessian", hessian::values, hessian::value_seeds, EXPANDED),
    target("hessian-json", hessian::arguments, hessian::argument_seeds, 16),
    target("dubbo-frames", dubbo::frames, dubbo::frame_seeds, EXPANDED),
    target("triple", dubbo::triple, dubbo::triple_seeds, EXPANDED),
    target("registry", registry::records, registry::seeds, EXPANDED),
    target("config-syntax", config::syntax, config::seeds, 16),
    target("config", config::settings, config::seeds, 16),
    target("proxy-config", config::proxy, config::proxy_seeds, 16),
    target("acl", config::acl, config::acl_seeds, EXPANDED),
];

/// Runs `work` on a clock that skips ahead, so that a wait without an end is a panic at once.
fn block_on<T>(work: impl Future<Output = T>) -> T {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    let limited = async { tokio::time::timeout(Duration::from_mins(1), work).await };
    runtime.block_on(limited).expect("it waits for ever")
}

fn texts<const N: usize>(texts: [&str; N]) -> Vec<Vec<u8>> {
    texts.map(Vec::from).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mutate(input: &mut Vec<u8>, random: &mut fastrand::Rng) {
        let at = random.usize(..input.len());
        let end = input.len().min(at + random.usize(1..9));
        match random.u8(..5) {
            0 => input[at] ^= 1 << random.u8(..8),
            1 => input[at] = input[random.usize(..input.len())],
            2 => input[at..end].fill([0, 0xFF, b'9'][random.usize(..3)]),
            3 => drop(input.drain(at..end)),
            _ => drop(input.splice(at..at, Vec::from(&input[at..end]))),
        }
    }

    #[test]
    fn every_target_holds_on_its_seeds_and_on_mutations_of_them() {
        for Target { name, run, seeds, .. } in TARGETS {
            let (seeds, random) = (seeds(), &mut fastrand::Rng::with_seed(1));
            println!("{name}");
            for seed in &seeds {
                assert!(seed.len() <= INPUT_BYTES);
                run(seed);
            }
            for _ in 0..40 {
                let mut input = seeds[random.usize(..seeds.len())].clone();
                mutate(&mut input, random);
                run(&input);
            }
        }
    }
}
