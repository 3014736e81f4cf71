//! The simulated machines, and what runs on each.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::future::pending;
use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use rocketmq_broker::replication::{Controlled, Mode, Node, Replication, Role, Secrets};
use rocketmq_broker::{MemoryDisk, Settings, StoreOptions};
use rocketmq_common::{Clock, Timestamp};
use rocketmq_namesrv::controller::{Controller, ControllerSettings, MemoryFile, Peers, StateFile};
use rocketmq_remoting::{Options, Server};
use rocketmq_runtime::BoxError;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::network::{Simulated, address, serve};
use crate::oracle::Oracle;
use crate::work::Clients;

pub const CONTROLLERS: [&str; 3] = ["c0", "c1", "c2"];

/// A controller's machine, which outlasts its process.
#[derive(Default)]
pub struct ControllerMachine {
    file: SlowFile,
    pub controller: RefCell<Option<Controller>>,
}

/// A broker's machine, likewise.
pub struct Machine {
    pub name: &'static str,
    pub disk: RefCell<MemoryDisk>,
    pub users: RefCell<Arc<Revoked>>,
    pub clock: RefCell<Clock>,
    pub node: RefCell<Option<Node>>,
    pub orders: watch::Sender<Orders>,
    /// The whole queue, once it has been read as the master.
    pub queue: Cell<Option<Vec<u64>>>,
}

#[derive(Default)]
pub struct Orders {
    pub paused: bool,
    pub leaving: bool,
    /// Its clients are to stop, and if it is the master it is to read everything back.
    pub auditing: bool,
}

/// Takes its time, so that a crash can fall on either side of a write.
#[derive(Clone, Debug, Default)]
struct SlowFile(MemoryFile);

#[async_trait]
impl StateFile for SlowFile {
    async fn load(&self) -> io::Result<Option<Vec<u8>>> {
        self.0.load().await
    }

    async fn store(&self, contents: Vec<u8>) -> io::Result<()> {
        sleep(Duration::from_millis(fastrand::u64(..10))).await;
        self.0.store(contents).await
    }
}

/// The users that have been revoked, by number.
#[derive(Default)]
pub struct Revoked(pub Mutex<BTreeSet<u64>>);

#[async_trait]
impl Secrets for Revoked {
    fn version(&self) -> u64 {
        self.0.lock().iter().fold(0, |hash, &user| crate::oracle::mix(hash, user))
    }

    fn export(&self) -> String {
        self.0.lock().iter().map(|user| format!("{user} ")).collect()
    }

    async fn import(&self, exported: &str) -> Result<(), BoxError> {
        let users = exported.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
        sleep(Duration::from_millis(fastrand::u64(..30))).await;
        *self.0.lock() = users;
        Ok(())
    }
}

impl ControllerMachine {
    pub async fn run(self: Rc<Self>, name: &str) -> turmoil::Result {
        let peers = Peers(CONTROLLERS.iter().map(|id| (id.to_string(), address(id))).collect());
        let settings = ControllerSettings {
            group: "g".into(),
            id: name.into(),
            peers,
            join: false,
            unclean_elections: false,
        };
        let opened = Controller::open(settings, Arc::new(self.file.clone()), Arc::new(Simulated));
        let controller = opened.await.map_err(|error| error.to_string())?;
        self.controller.replace(Some(controller.clone()));
        let serving = controller.clone();
        tokio::select! {
            biased;
            failed = serve(Server::new(Options::default(), move |peer| serving.handler(&peer))) => failed,
            failure = controller.run() => Err(failure.to_string().into()),
        }
    }
}

impl Machine {
    pub fn new(name: &'static str) -> Self {
        Self {
            name,
            disk: RefCell::default(),
            users: RefCell::default(),
            clock: Clock::manual(Timestamp(1_000_000 + fastrand::u64(..5000))).into(),
            node: RefCell::default(),
            orders: watch::Sender::default(),
            queue: Cell::default(),
        }
    }

    async fn open(&self) -> Result<Node, rocketmq_broker::Error> {
        // Now and then the list lacks a controller, as it does after a change of members.
        let listed = if fastrand::u8(..8) == 0 { 2 } else { 3 };
        let controlled = Controlled {
            controllers: CONTROLLERS[..listed].iter().map(|name| address(name)).collect(),
            interval: Duration::from_millis(500),
            timeout: Duration::from_secs(2),
            priority: 0,
        };
        let replication = Replication {
            mode: Mode::Controlled(controlled),
            waits: true,
            min_copies: 1,
            patience: Duration::from_secs(2),
            forwarding: Duration::from_millis(500),
        };
        let store = StoreOptions { segment_bytes: 48 << 10, ..StoreOptions::default() };
        let settings = Settings { store, ..Settings::default() };
        let (disk, clock) = (self.disk.borrow().clone(), self.clock.borrow().clone());
        let users = self.users.borrow().clone();
        Node::open(replication, settings, Arc::new(disk), clock, Arc::new(Simulated), Some(users))
            .await
    }

    pub async fn run(self: Rc<Self>, oracle: Arc<Mutex<Oracle>>) -> turmoil::Result {
        let ended = self.serve(oracle).await;
        // A halted disk is the start of a power cut, and not a fault of the broker's.
        if self.disk.borrow().has_halted() { pending().await } else { ended }
    }

    async fn serve(self: &Rc<Self>, oracle: Arc<Mutex<Oracle>>) -> turmoil::Result {
        let node = self.open().await?;
        self.node.replace(Some(node.clone()));
        let clients = Clients { oracle, users: self.users.borrow().clone() };
        tokio::task::spawn_local(self.clone().use_and_audit(node.clone(), clients));

        let operator = async {
            self.until(|orders| orders.leaving).await;
            node.leave().await;
            pending().await
        };
        let mut running = pin!(node.run([address(self.name), address(self.name)]));
        let running = async {
            loop {
                self.until(|orders| !orders.paused).await;
                tokio::select! {
                    biased;
                    () = self.until(|orders| orders.paused) => {}
                    failure = &mut running => return failure,
                }
            }
        };
        let serving = node.clone();
        tokio::select! {
            biased;
            failed = serve(Server::new(Options::default(), move |peer| serving.handler(&peer))) => failed,
            failure = running => Err(failure.into()),
            never = operator => never,
        }
    }

    async fn until(&self, holds: impl FnMut(&Orders) -> bool) {
        drop(self.orders.subscribe().wait_for(holds).await);
    }

    async fn use_and_audit(self: Rc<Self>, node: Node, clients: Clients) {
        tokio::select! {
            biased;
            () = self.until(|orders| orders.auditing) => {}
            () = clients.keep_working(&node) => {}
        }
        loop {
            sleep(Duration::from_millis(100)).await;
            if node.status().role == Role::Master {
                self.queue.set(clients.read_everything(&node.broker()).await.ok());
            }
        }
    }
}
