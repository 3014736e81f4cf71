//! What the controller needs of Raft beyond its storage. Failover is tested in `simulation`.

use std::collections::BTreeMap;
use std::io;

use async_trait::async_trait;
use rocketmq_remoting::header::SetControllers;
use rocketmq_remoting::{Answered, Frame, Reply, Responder, Server};

use super::*;

/// Servers in memory, by address.
#[derive(Default)]
struct Network {
    servers: Mutex<BTreeMap<String, Server>>,
    dialled: Mutex<usize>,
}

#[async_trait]
impl Connector for Network {
    async fn connect(
        &self,
        address: &str,
        options: Options,
        handler: Box<dyn Handler>,
    ) -> io::Result<Connection> {
        *self.dialled.lock() += 1;
        let server = self.servers.lock().get(address).map(Server::in_process);
        server.ok_or(io::ErrorKind::ConnectionRefused)?.connect(address, options, handler).await
    }
}

impl Network {
    /// Starts the controller `id`, at `<id>:1`.
    async fn start(self: &Arc<Self>, id: &str, peers: &str, file: &MemoryFile) -> Controller {
        let settings = ControllerSettings {
            group: "g".into(),
            id: id.into(),
            peers: peers.parse().unwrap(),
            join: peers.is_empty(),
            unclean_elections: false,
        };
        let controller = Controller::open(settings, Arc::new(file.clone()), self.clone());
        let controller = controller.await.unwrap();
        let serving = controller.clone();
        let server = Server::new(Options::default(), move |line| serving.handler(&line));
        self.servers.lock().insert(format!("{id}:1"), server);
        sleep(Duration::from_secs(5)).await;
        controller
    }

    async fn stop(&self, controller: Controller) {
        self.servers.lock().remove(&format!("{}:1", controller.0.settings.id));
        controller.shutdown().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_controller_whose_address_was_mistyped_can_be_added_again() {
    let network = Arc::<Network>::default();
    let first = network.start("a", "a-a:1", &MemoryFile::default()).await;
    let second = network.start("b", "", &MemoryFile::default()).await;

    assert!(first.set_controllers(SetControllers { peers: "a-a:1;b-typo:1" }).await.is_err());
    drop(first.set_controllers(SetControllers { peers: "a-a:1;b-b:1" }).await.unwrap());
    assert_eq!(second.address_of("b").unwrap(), "b:1");
}

struct Silent;

impl Handler for Silent {
    fn handle(&mut self, _: &Frame, responder: Responder<'_>) -> Answered {
        responder.long_poll(std::future::pending::<Reply>())
    }
}

#[tokio::test(start_paused = true)]
async fn a_connection_on_which_no_vote_is_answered_is_replaced() {
    let network = Arc::<Network>::default();
    network.servers.lock().insert("b:1".into(), Server::new(Options::default(), |_| Silent));
    network.start("a", "a-a:1;b-b:1", &MemoryFile::default()).await;
    sleep(Duration::from_secs(20)).await;
    assert!(*network.dialled.lock() > 1);
}

#[tokio::test(start_paused = true)]
async fn a_controller_that_restarts_knows_at_once_all_that_it_had_applied() {
    let (network, file) = (Arc::<Network>::default(), MemoryFile::default());
    let first = network.start("a", "a-a:1", &file).await;
    let second = network.start("b", "", &MemoryFile::default()).await;
    drop(first.set_controllers(SetControllers { peers: "a-a:1;b-b:1" }).await.unwrap());
    first.propose(join("g")).await.unwrap();
    tokio::join!(first.shutdown(), second.shutdown());

    let alone = network.start("a", "a-a:1", &file).await;
    assert!(alone.0.groups.borrow().0.contains_key("g"));
}

const THREE: &str = "a-a:1;b-b:1;c-c:1";

fn join(group: &str) -> Command {
    Command::Join { group: group.into(), cluster: "c".into(), member: <_>::default() }
}

#[tokio::test(start_paused = true)]
async fn a_controller_that_has_lost_its_file_cannot_elect_one_that_lacks_an_entry() {
    let network = Arc::<Network>::default();
    let mut all = Vec::new();
    // The last starts late, which is no loss of a file.
    for id in ["a", "b", "c"] {
        let file = MemoryFile::default();
        all.push((network.start(id, THREE, &file).await, id, file));
    }
    all.sort_by_key(|(controller, ..)| !controller.is_leader());
    let [(leader, leader_id, leader_file), (wiped, wiped_id, _), (behind, behind_id, behind_file)] =
        all.try_into().unwrap();
    network.stop(behind).await;
    leader.propose(join("kept")).await.unwrap();
    tokio::join!(network.stop(leader), network.stop(wiped));

    let wiped = network.start(wiped_id, THREE, &MemoryFile::default()).await;
    let behind = network.start(behind_id, THREE, &behind_file).await;
    assert!(!wiped.is_leader() && !behind.is_leader());
    assert!(wiped.0.last_refusal.lock().contains("has lost its file"));

    let leader = network.start(leader_id, THREE, &leader_file).await;
    assert!(behind.0.groups.borrow().0.contains_key("kept"));
    let replacement = network.start("d", "", &MemoryFile::default()).await;
    let peers = &THREE.replace(&format!("{wiped_id}-{wiped_id}"), "d-d");
    drop(leader.set_controllers(SetControllers { peers }).await.unwrap());
    assert!(replacement.0.groups.borrow().0.contains_key("kept"));
}
