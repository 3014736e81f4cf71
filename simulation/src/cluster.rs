//! The machines together: running them, healing them and judging them.

use std::fmt::Display;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rocketmq_broker::replication::{Node, Role};
use turmoil::Sim;

use crate::hosts::{CONTROLLERS, ControllerMachine, Machine};
use crate::oracle::Oracle;
use crate::work;

const BROKERS: [&str; 3] = ["b0", "b1", "b2"];
const TICK: Duration = Duration::from_millis(10);
/// How often the brokers' clocks move, and the oracle is asked.
const TICKS_PER_LOOK: u32 = 5;
const RECOVERY_LIMIT: Duration = Duration::from_secs(30);

pub struct Cluster {
    pub sim: Sim<'static>,
    pub machines: Vec<Rc<Machine>>,
    pub controllers: [Rc<ControllerMachine>; 3],
    /// Hosts that are to be restarted.
    pub down: Vec<&'static str>,
    story: Vec<String>,
    oracle: Arc<Mutex<Oracle>>,
}

impl Cluster {
    pub fn start(seed: u64) -> Self {
        let mut sim = turmoil::Builder::new()
            .rng_seed(seed)
            .tick_duration(TICK)
            .min_message_latency(Duration::ZERO)
            .max_message_latency(Duration::from_millis(40))
            .simulation_duration(Duration::from_hours(1))
            .tcp_capacity(4096)
            .enable_random_order()
            .build();
        let oracle = Arc::<Mutex<Oracle>>::default();
        let controllers = CONTROLLERS.map(|name| {
            let machine = Rc::<ControllerMachine>::default();
            let shared = machine.clone();
            sim.host(name, move || shared.clone().run(name));
            machine
        });
        // A group of two goes on with one copy, and a group of three never does.
        let size = if fastrand::u8(..3) == 0 { 2 } else { 3 };
        let machines = BROKERS[..size].iter().map(|&name| {
            let machine = Rc::new(Machine::new(name));
            let (shared, oracle) = (machine.clone(), oracle.clone());
            sim.host(name, move || shared.clone().run(oracle.clone()));
            machine
        });
        let (machines, story) = (machines.collect(), vec![format!("{size} brokers")]);
        Self { sim, machines, controllers, down: Vec::new(), story, oracle }
    }

    pub fn hosts(&self) -> Vec<&'static str> {
        CONTROLLERS.into_iter().chain(self.machines.iter().map(|machine| machine.name)).collect()
    }

    /// Adds to what a failure is explained with.
    pub fn note(&mut self, event: impl Display) {
        let line = format!("{:?} {event}", self.sim.elapsed());
        tracing::info!("--- {line}");
        self.story.push(line);
    }

    fn tell(&self, what: impl Display) -> String {
        format!("{what}, after: {}", self.story.join("; "))
    }

    fn advance(&mut self) -> Result<(), String> {
        for _ in 0..TICKS_PER_LOOK {
            self.sim.step().map_err(|error| self.tell(error))?;
        }
        self.machines.iter().for_each(|it| it.clock.borrow().advance(TICK * TICKS_PER_LOOK));
        self.check()
    }

    fn check(&self) -> Result<(), String> {
        self.oracle.lock().violation.as_ref().map_or(Ok(()), |violation| Err(self.tell(violation)))
    }

    pub fn run_for(&mut self, millis: u64) -> Result<(), String> {
        let deadline = self.sim.elapsed() + Duration::from_millis(millis);
        while self.sim.elapsed() < deadline {
            self.advance()?;
        }
        Ok(())
    }

    /// Runs until `outcome` has one, which a cluster without faults must soon come to.
    fn run_until<T>(&mut self, outcome: impl Fn(&Self) -> Option<T>) -> Result<T, String> {
        let deadline = self.sim.elapsed() + RECOVERY_LIMIT;
        while self.sim.elapsed() < deadline {
            self.advance()?;
            if let Some(outcome) = outcome(self) {
                return Ok(outcome);
            }
        }
        let statuses: Vec<_> =
            self.machines.iter().map(|it| it.node.borrow().as_ref().map(Node::status)).collect();
        Err(self.tell(format_args!("the cluster does not recover: {statuses:?}")))
    }

    /// The broker that is the master of the highest epoch.
    pub fn master(&self) -> Option<usize> {
        let epoch = |machine: &Machine| {
            let duty = machine.node.borrow().as_ref()?.duty().borrow().clone();
            duty.listing.filter(|_| duty.role == Role::Master).map(|(_, epoch)| epoch)
        };
        let reigns = (0..).zip(&self.machines).filter_map(|(at, it)| Some((epoch(it)?, at)));
        reigns.max().map(|(_, at)| at)
    }

    /// Whether a master has all the others in sync, and they serve.
    fn is_whole(&self) -> bool {
        let status = |machine: &Rc<Machine>| machine.node.borrow().as_ref().map(Node::status);
        let Some(master) = self.master().and_then(|at| status(&self.machines[at])) else {
            return false;
        };
        let in_sync = |id| master.replicas.iter().any(|it| it.id == id && it.in_sync);
        let replicas = self.machines.iter().filter_map(status);
        replicas.filter(|it| it.role == Role::Replica && in_sync(it.id)).count()
            == self.machines.len() - 1
    }

    /// Ends every fault.
    pub fn heal(&mut self) {
        let hosts = self.hosts();
        for (at, &a) in hosts.iter().enumerate() {
            hosts[..at].iter().for_each(|&b| self.sim.release(a, b));
        }
        self.machines.iter().for_each(|it| it.orders.send_modify(|orders| orders.paused = false));
        std::mem::take(&mut self.down).into_iter().for_each(|host| self.sim.bounce(host));
        self.note("healed");
    }

    /// Heals, and runs until the group is whole and has confirmed a write that was made since.
    pub fn recover(&mut self) -> Result<(), String> {
        self.heal();
        let before = self.oracle.lock().numbered;
        self.run_until(|cluster| {
            (cluster.oracle.lock().owed.last() > Some(&before) && cluster.is_whole()).then_some(())
        })
    }

    pub fn audit(mut self) -> Result<Oracle, String> {
        for machine in &self.machines {
            machine.orders.send_modify(|orders| orders.auditing = true);
            // Past every timer, whichever clock it was set by.
            machine.clock.borrow().advance(Duration::from_mins(5) + work::LONGEST_DELAY);
        }
        let queue = self.run_until(|all| all.machines.iter().find_map(|it| it.queue.take()))?;
        self.oracle.lock().audit(&queue);
        self.check()?;
        Ok(std::mem::take(&mut *self.oracle.lock()))
    }
}
