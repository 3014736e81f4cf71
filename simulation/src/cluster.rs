//! The simulated machines, and what runs on each.

use std::cell::{Cell, RefCell};
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use parking_lot::Mutex;
use rocketmq_broker::replication::{Controlled, Mode, Node, Replication, Role};
use rocketmq_broker::{MemoryDisk, Settings, StoreOptions};
use rocketmq_common::{Clock, Timestamp};
use rocketmq_namesrv::controller::{Controller, ControllerSettings, MemoryFile, Peers};
use rocketmq_remoting::{Options, Server};
use tokio::time::sleep;
use turmoil::Sim;

use crate::network::{Simulated, address, serve};
use crate::oracle::Oracle;
use crate::work;

pub const CONTROLLERS: [&str; 3] = ["c0", "c1", "c2"];
pub const BROKERS: [&str; 3] = ["b0", "b1", "b2"];
const TICK: Duration = Duration::from_millis(10);
const CLOCK_STEP: Duration = Duration::from_millis(100);

/// A broker's machine, which outlasts its process.
pub struct Machine {
    pub disk: RefCell<MemoryDisk>,
    pub clock: RefCell<Clock>,
    pub node: RefCell<Option<Node>>,
    pub paused: Cell<bool>,
    pub leaving: Cell<bool>,
    /// Its clients are to stop, and if it is the master it is to read everything back.
    auditing: Cell<bool>,
    queue: RefCell<Option<Vec<u64>>>,
}

pub struct Cluster {
    pub sim: Sim<'static>,
    pub machines: [Rc<Machine>; 3],
    pub controllers: [Rc<RefCell<Option<Controller>>>; 3],
    /// Hosts that are down, or should be restarted.
    pub down: Vec<&'static str>,
    pub story: Vec<String>,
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
            let (file, slot) = (MemoryFile::default(), Rc::<RefCell<_>>::default());
            let shared = slot.clone();
            sim.host(name, move || run_controller(name, file.clone(), shared.clone()));
            slot
        });
        let machines = BROKERS.map(|name| {
            let machine = Rc::new(Machine {
                disk: RefCell::default(),
                clock: Clock::manual(Timestamp(1_000_000 + fastrand::u64(..5000))).into(),
                node: RefCell::default(),
                paused: Cell::default(),
                leaving: Cell::default(),
                auditing: Cell::default(),
                queue: RefCell::default(),
            });
            let (shared, oracle) = (machine.clone(), oracle.clone());
            sim.host(name, move || run_broker(name, shared.clone(), oracle.clone()));
            machine
        });
        Self { sim, machines, controllers, down: Vec::new(), story: Vec::new(), oracle }
    }

    /// Runs until `is_done`, and says whether that came within `limit`.
    pub fn run(
        &mut self,
        limit: Duration,
        is_done: impl Fn(&Self) -> bool,
    ) -> Result<bool, String> {
        let deadline = self.sim.elapsed() + limit;
        while self.sim.elapsed() < deadline && !is_done(self) {
            for _ in 0..CLOCK_STEP.as_millis() / TICK.as_millis() {
                self.sim.step().map_err(|error| self.tell(error))?;
            }
            self.machines.iter().for_each(|machine| machine.clock.borrow().advance(CLOCK_STEP));
            self.oracle
                .lock()
                .violation
                .clone()
                .map_or(Ok(()), |violation| Err(self.tell(violation)))?;
        }
        Ok(is_done(self))
    }

    fn tell(&self, what: impl std::fmt::Display) -> String {
        format!("{what}, after {:?}", self.story)
    }

    /// The broker that is the master of the highest epoch.
    pub fn master(&self) -> Option<usize> {
        let epoch = |machine: &Machine| {
            let duty = machine.node.borrow().as_ref()?.duty().borrow().clone();
            duty.listing.filter(|_| duty.role == Role::Master).map(|(_, epoch)| epoch)
        };
        (0..)
            .zip(&self.machines)
            .filter_map(|(at, m)| Some((epoch(m)?, at)))
            .max()
            .map(|(_, at)| at)
    }

    /// Whether a master has both replicas in sync, and both serve.
    pub fn is_whole(&self) -> bool {
        let statuses: Vec<_> =
            self.machines.iter().filter_map(|m| Some(m.node.borrow().as_ref()?.status())).collect();
        let replicas = statuses.iter().filter(|status| status.role == Role::Replica);
        let in_sync =
            |id| statuses.iter().flat_map(|s| &s.replicas).any(|r| r.id == id && r.in_sync);
        self.master().is_some() && replicas.filter(|replica| in_sync(replica.id)).count() == 2
    }

    pub fn run_until_whole(&mut self, limit: Duration) -> Result<(), String> {
        self.run(limit, Self::is_whole)?.then_some(()).ok_or_else(|| self.stuck())
    }

    fn stuck(&self) -> String {
        let statuses = self.machines.each_ref().map(|m| m.node.borrow().as_ref().map(Node::status));
        self.tell(format_args!("the cluster does not recover: {statuses:?}"))
    }

    /// Ends every fault.
    pub fn heal(&mut self) {
        let hosts = [CONTROLLERS, BROKERS].concat();
        for (a, b) in
            hosts.iter().flat_map(|a| hosts.iter().map(move |b| (*a, *b))).filter(|(a, b)| a < b)
        {
            self.sim.release(a, b);
            self.sim.repair(a, b);
        }
        self.machines.iter().for_each(|machine| machine.paused.set(false));
        std::mem::take(&mut self.down).into_iter().for_each(|host| self.sim.bounce(host));
    }

    pub fn audit(mut self, limit: Duration) -> Result<Oracle, String> {
        for machine in &self.machines {
            machine.auditing.set(true);
            // Past every timer, whichever clock it was set by.
            machine.clock.borrow().advance(Duration::from_mins(5) + work::LONGEST_DELAY);
        }
        let read = |cluster: &Self| cluster.machines.iter().find_map(|m| m.queue.borrow().clone());
        self.run(limit, |cluster| read(cluster).is_some())?;
        let queue = read(&self).ok_or_else(|| self.stuck())?;
        let mut oracle = std::mem::take(&mut *self.oracle.lock());
        oracle.audit(&queue);
        oracle.violation.take().map_or(Ok(oracle), |violation| Err(self.tell(violation)))
    }
}

async fn run_controller(
    name: &str,
    file: MemoryFile,
    slot: Rc<RefCell<Option<Controller>>>,
) -> turmoil::Result {
    let peers = Peers(CONTROLLERS.iter().map(|id| (id.to_string(), address(id))).collect());
    let settings = ControllerSettings {
        group: "g".into(),
        id: name.into(),
        peers,
        join: false,
        unclean_elections: false,
    };
    let controller = Controller::open(settings, Arc::new(file), Arc::new(Simulated))
        .await
        .map_err(|e| e.to_string())?;
    slot.replace(Some(controller.clone()));
    let serving = controller.clone();
    tokio::select! {
        biased;
        failed = serve(Server::new(Options::default(), move |peer| serving.handler(&peer))) => failed,
        failure = controller.run() => Err(failure.to_string().into()),
    }
}

async fn run_broker(
    name: &str,
    machine: Rc<Machine>,
    oracle: Arc<Mutex<Oracle>>,
) -> turmoil::Result {
    let controlled = Controlled {
        controllers: CONTROLLERS.map(address).into(),
        interval: Duration::from_millis(500),
        timeout: Duration::from_secs(2),
        priority: 0,
    };
    let (patience, forwarding) = (Duration::from_secs(2), Duration::from_millis(500));
    let replication = Replication {
        mode: Mode::Controlled(controlled),
        waits: true,
        min_copies: 1,
        patience,
        forwarding,
    };
    let store = StoreOptions { segment_bytes: 48 << 10, ..StoreOptions::default() };
    let settings = Settings { store, ..Settings::default() };
    let (disk, clock) = (machine.disk.borrow().clone(), machine.clock.borrow().clone());
    let node =
        Node::open(replication, settings, Arc::new(disk.clone()), clock, Arc::new(Simulated), None)
            .await?;
    machine.node.replace(Some(node.clone()));

    let clients = async {
        let ended = async {
            while !machine.auditing.get() {
                sleep(CLOCK_STEP).await
            }
        };
        tokio::select! { biased; () = work::keep_working(node.clone(), oracle.clone()) => {}, () = ended => {} }
        loop {
            sleep(3 * CLOCK_STEP).await;
            if node.status().role == Role::Master {
                machine.queue.replace(work::read_everything(&node.broker(), &oracle).await.ok());
            }
        }
    };
    let operator = async {
        while !machine.leaving.take() {
            sleep(CLOCK_STEP).await;
        }
        node.leave().await;
        pending().await
    };
    let mut running = pin!(node.run([address(name), address(name)]));
    let running =
        poll_fn(
            |context| {
                if machine.paused.get() { Poll::Pending } else { running.as_mut().poll(context) }
            },
        );
    let serving = node.clone();
    tokio::select! {
        biased;
        failed = serve(Server::new(Options::default(), move |peer| serving.handler(&peer))) => failed,
        // A halted disk is the start of a power cut, and not a fault of the broker's.
        failure = running => if disk.has_halted() { pending().await } else { Err(failure.into()) },
        never = clients => never,
        never = operator => never,
    }
}
