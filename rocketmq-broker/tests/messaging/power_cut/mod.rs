//! Random operations over every feature, cut short by a crash at every write and sync.
//!
//! A seed makes a scenario: rounds of [operations](play), several in flight at once, on a broker
//! with tiny segments and a short retention. It is played once for each step that the disk takes,
//! and stops at that step. The broker that recovers must agree with the [model] of what its
//! clients were told, go on working, and in the end [deliver all that it owes](audit).
//!
//! `POWER_CUT_SEEDS=100..200` plays other scenarios than the usual one.

mod audit;
mod model;
mod play;

use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use rocketmq_broker::{Broker, Disk, Error, Flush, MemoryDisk};
use rocketmq_common::Clock;
use rocketmq_store::Folder;

use self::model::{Model, QUEUES};
use self::play::{World, settings};
use crate::rig::{SECOND, START};

const ROUNDS: usize = 24;
const USUAL_SEED: u64 = 1;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("POWER_CUT_SEEDS") else { return USUAL_SEED..USUAL_SEED + 1 };
    let parse = |(from, to): (&str, &str)| Some(from.parse().ok()?..to.parse().ok()?);
    text.split_once("..").and_then(parse).expect("POWER_CUT_SEEDS looks like 100..200")
}

/// What stops a scenario.
#[derive(Clone, Copy, Debug)]
enum Fault {
    None,
    HaltAtStep(u64),
    FailSyncInRound(usize),
}

/// A scenario that has stopped.
struct Wreck {
    seed: u64,
    fault: Fault,
    flush: Flush,
    disk: MemoryDisk,
    model: Model,
    rng: Rng,
}

/// Says how to repeat a run that fails.
impl Drop for Wreck {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("seed {}, {:?}, {:?}", self.seed, self.fault, self.flush);
        }
    }
}

impl Wreck {
    async fn of(seed: u64, flush: Flush, fault: Fault) -> Self {
        // The store salts its checksums from this.
        fastrand::seed(seed);
        let (disk, model, rng) = (MemoryDisk::default(), Model::new(START), Rng::with_seed(seed));
        let mut wreck = Self { seed, fault, flush, disk, model, rng };
        if let Fault::HaltAtStep(step) = fault {
            wreck.disk.halt_at(step);
        }
        match (wreck.play().await, fault) {
            (Ok(()), _) | (Err(Error::Store(_)), Fault::FailSyncInRound(_)) => {}
            (Err(error), _) => assert!(wreck.disk.has_halted(), "{error}"),
        }
        // Each crash of one scenario has luck of its own.
        wreck.rng.seed(seed << 32 | wreck.disk.steps());
        wreck
    }

    async fn play(&mut self) -> Result<(), Error> {
        let mut broker = self.open().await?;
        for round in 0..ROUNDS {
            if matches!(self.fault, Fault::FailSyncInRound(failing) if failing == round) {
                self.disk.fail_next_sync();
            }
            self.world(&broker).round().await?;
            if round % 10 == 9 {
                if self.rng.bool() {
                    broker.close().await?;
                }
                drop(broker);
                broker = self.open().await?;
            }
        }
        broker.close().await
    }

    fn world<'a>(&'a mut self, broker: &'a Broker) -> World<'a> {
        World::new(broker, &mut self.model, self.rng.fork())
    }

    async fn open_unchecked(&self, disk: &MemoryDisk) -> Result<Broker, Error> {
        let clock = Clock::manual(self.model.now);
        Broker::open(settings(self.flush), Arc::new(disk.clone()), clock).await
    }

    /// Starts a broker on the disk as it is, and checks what that has recovered.
    async fn open(&mut self) -> Result<Broker, Error> {
        self.model.restart(SECOND);
        let broker = self.open_unchecked(&self.disk).await?;
        let world = self.world(&broker);
        world.check_recovery().await?;
        world.provide().await?;
        Ok(broker)
    }

    fn cut_power(&mut self) {
        self.disk = self.disk.after_power_cut(self.rng.u64(..));
    }

    fn kill(&mut self) {
        self.disk = self.disk.after_kill();
    }

    /// Recovers, works on, and collects every debt.
    async fn survive(&mut self) {
        let broker = self.open().await.unwrap();
        let world = self.world(&broker);
        world.round().await.unwrap();
        world.collect_debts().await.unwrap();
    }

    async fn kill_then_cut_power(&mut self) {
        self.kill();
        self.open().await.unwrap();
        self.cut_power();
    }

    async fn cut_power_again_in_recovery(&mut self) {
        self.cut_power();
        let trial = self.disk.after_kill();
        self.open_unchecked(&trial).await.unwrap();
        self.disk.halt_at(self.rng.u64(..trial.steps().max(1)));
        drop(self.open_unchecked(&self.disk).await);
        self.cut_power();
    }

    async fn cut_power_and_ruin_derived_files(&mut self) {
        self.cut_power();
        let sound = self.disk.after_kill();
        for name in self.disk.files(Folder::Derived) {
            let (place, bit) = (self.rng.usize(..), 1 << self.rng.u8(..8));
            let ruin =
                |bytes: &mut Vec<u8>| match (place % bytes.len().max(1), place.is_multiple_of(3)) {
                    (at, false) if at < bytes.len() => bytes[at] ^= bit,
                    (at, _) => bytes.truncate(at),
                };
            match self.rng.bool() {
                true => self.disk.tamper(name, ruin).unwrap(),
                false => self.disk.remove(name).unwrap(),
            }
        }
        let mut states = Vec::new();
        for disk in [sound, self.disk.after_kill()] {
            states.push(audit::state(&self.open_unchecked(&disk).await.unwrap()).await);
        }
        assert_eq!(states[0], states[1]);
    }
}

/// Stops each scenario at each step. To save time, the usual one stops only at every `stride`th.
async fn crashes(flush: Flush, stride: usize, crash: impl AsyncFn(&mut Wreck)) {
    for seed in seeds() {
        let steps = Wreck::of(seed, flush, Fault::None).await.disk.steps();
        for step in (0..steps).step_by(if seed == USUAL_SEED { stride } else { 1 }) {
            let mut wreck = Wreck::of(seed, flush, Fault::HaltAtStep(step)).await;
            assert!(wreck.disk.has_halted());
            crash(&mut wreck).await;
            wreck.survive().await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn every_promise_holds_after_a_power_cut_at_every_write_and_sync() {
    crashes(Flush::Sync, 1, async |wreck| wreck.cut_power()).await;
}

#[tokio::test(start_paused = true)]
async fn what_recovery_shows_after_a_kill_outlasts_a_power_cut() {
    crashes(Flush::Sync, 7, Wreck::kill_then_cut_power).await;
}

#[tokio::test(start_paused = true)]
async fn the_power_may_go_again_during_recovery() {
    crashes(Flush::Sync, 11, Wreck::cut_power_again_in_recovery).await;
}

#[tokio::test(start_paused = true)]
async fn the_same_state_comes_back_with_every_derived_file_damaged_or_deleted() {
    crashes(Flush::Sync, 13, Wreck::cut_power_and_ruin_derived_files).await;
}

#[tokio::test(start_paused = true)]
async fn a_kill_loses_nothing_even_if_syncs_are_not_waited_for() {
    crashes(Flush::Async { interval: SECOND }, 17, async |wreck| wreck.kill()).await;
}

#[tokio::test(start_paused = true)]
async fn nothing_rests_on_a_sync_that_failed() {
    for seed in seeds() {
        for round in 0..ROUNDS {
            let mut wreck = Wreck::of(seed, Flush::Sync, Fault::FailSyncInRound(round)).await;
            wreck.cut_power();
            wreck.survive().await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_usual_scenario_follows_from_its_seed_and_reaches_every_queue_and_retention() {
    let play = || Wreck::of(USUAL_SEED, Flush::Sync, Fault::None);
    let (mut first, second) = (play().await, play().await);
    assert_eq!(first.disk.steps(), second.disk.steps());
    assert_eq!(format!("{:?}", first.model), format!("{:?}", second.model));

    let broker = first.open().await.unwrap();
    let offsets = QUEUES.map(|queue| (queue.topic, broker.offsets(queue).unwrap_or(0..0)));
    assert!(offsets.iter().all(|(_, offsets)| offsets.end > 0), "{offsets:?}");
    assert!(offsets.iter().any(|(_, offsets)| offsets.start > 0), "{offsets:?}");
}
