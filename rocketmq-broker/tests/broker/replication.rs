//! Masters and replicas whose roles are fixed. Failover is tested in the `simulation` package.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rocketmq_broker::replication::{Mode, Node, Replication, Role};
use rocketmq_broker::{
    Disk, Error, MemoryDisk, NewTopic, Pull, QueueRef, SendOptions, Settings, StoreError,
    StoreOptions,
};
use rocketmq_common::filter::Filter;
use rocketmq_common::{Clock, Message, Records, Timestamp};
use rocketmq_remoting::{Connector, NoRequests, Options, RequestCode, Server, Tcp};
use rocketmq_store::{Access, Draft, File, FileName, Folder, Space};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

const QUEUE: QueueRef = QueueRef { topic: "t", queue_id: 0 };
const DAY: Duration = Duration::from_hours(24);

struct Member {
    node: Node,
    server: Server,
    running: JoinHandle<Error>,
}

impl Member {
    async fn start(
        mode: Mode,
        waits: bool,
        disk: &(impl Disk + Clone),
        connector: Arc<dyn Connector>,
    ) -> Self {
        let (patience, forwarding) = (Duration::from_secs(60), Duration::ZERO);
        let replication = Replication { mode, waits, min_copies: 2, patience, forwarding };
        let store = StoreOptions { segment_bytes: 16 << 10, ..StoreOptions::default() };
        let (settings, clock) =
            (Settings { store, ..Settings::default() }, Clock::manual(Timestamp(1)));
        let node =
            Node::open(replication, settings, Arc::new(disk.clone()), clock, connector, None)
                .await
                .unwrap();
        node.follow("the master");
        let (serving, playing) = (node.clone(), node.clone());
        let server =
            Server::new(Options::default(), move |connection| serving.handler(&connection));
        Self {
            node,
            server,
            running: tokio::spawn(async move { playing.run(Default::default()).await }),
        }
    }

    async fn master(waits: bool) -> Self {
        Self::start(Mode::Master, waits, &MemoryDisk::default(), Arc::new(Tcp)).await
    }

    async fn replica(&self, disk: &MemoryDisk) -> Self {
        Self::start(Mode::Replica { id: 1 }, false, disk, self.server.in_process()).await
    }

    async fn send(&self, bodies: impl IntoIterator<Item = u8>) -> Result<(), Error> {
        let options = SendOptions {
            new_topic: NewTopic { queues: 1, ..NewTopic::default() },
            ..SendOptions::default()
        };
        for body in bodies {
            self.node.broker().send(&Message::new("t", &[body]), &options)?.stored().await?;
        }
        self.node.broker().ensure_group("g")?.stored().await.map(drop)
    }

    async fn read(&self, offset: u64, wait: Duration) -> Result<Vec<u8>, Error> {
        let filter = &Filter::default();
        let pull = Pull {
            group: "g",
            queue: QUEUE,
            offset,
            max_messages: 99,
            max_bytes: usize::MAX,
            filter,
            wait,
        };
        Ok(Records(&self.node.broker().pull(&pull).await?.records)
            .flatten()
            .map(|r| r.body()[0])
            .collect())
    }

    async fn catch_up_with(&self, master: &Self) {
        let is_level = || self.node.status().confirmed == master.node.status().end;
        until(|| is_level() && self.node.status().role == Role::Replica).await;
    }

    async fn stop(self) {
        self.running.abort();
        self.node.close().await.unwrap();
    }
}

/// Time is paused in these tests, so this only lets the nodes' own timers run.
async fn until(is_done: impl Fn() -> bool) {
    let wait = async {
        while !is_done() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), wait).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_replica_serves_reads_and_offsets_and_refuses_writes() {
    let master = Member::master(false).await;
    master.send(0..3).await.unwrap();
    master.node.broker().commit_offset("g", QUEUE, 2).unwrap().stored().await.unwrap();
    let replica = master.replica(&MemoryDisk::default()).await;
    replica.catch_up_with(&master).await;

    assert_eq!(replica.read(0, Duration::ZERO).await.unwrap(), [0, 1, 2]);
    assert_eq!(replica.node.broker().committed_offset("g", QUEUE), Some(2));
    assert!(matches!(replica.send([9]).await, Err(Error::Store(StoreError::ReadOnly(_)))));
    let (waited_for, sent) =
        tokio::join!(replica.read(3, Duration::from_secs(9)), master.send([3]));
    assert_eq!((waited_for.unwrap(), sent.unwrap()), (vec![3], ()));
}

#[tokio::test(start_paused = true)]
async fn a_replica_lets_a_consumer_that_is_ahead_of_it_wait_and_does_not_send_it_back() {
    let master = Member::master(false).await;
    master.send(0..3).await.unwrap();
    let replica = master.replica(&MemoryDisk::default()).await;
    replica.catch_up_with(&master).await;

    let (waited_for, sent) =
        tokio::join!(replica.read(5, Duration::from_secs(9)), master.send(3..6));
    assert_eq!((waited_for.unwrap(), sent.unwrap()), (vec![5], ()));
}

#[tokio::test(start_paused = true)]
async fn a_sync_master_takes_writes_only_while_a_replica_stores_them() {
    let (master, disk) = (Member::master(true).await, MemoryDisk::default());
    let takes_writes = || master.node.broker().ensure_group("g").is_ok();
    until(|| !takes_writes()).await;
    let refusal = master.send([0]).await.unwrap_err().to_string();
    assert!(refusal.contains("too few replicas are in sync"), "{refusal}");

    let replica = master.replica(&disk).await;
    until(takes_writes).await;
    master.send(0..9).await.unwrap();
    let survivor = disk.after_power_cut(1);
    replica.stop().await;
    until(|| !takes_writes()).await;

    let alone = Member::start(Mode::Master, false, &survivor, Arc::new(Tcp)).await;
    assert_eq!(alone.read(0, Duration::ZERO).await.unwrap(), Vec::from_iter(0..9));
}

#[tokio::test(start_paused = true)]
async fn new_and_long_absent_replicas_catch_up_after_the_start_of_the_log_has_expired() {
    let (master, absent) = (Member::master(false).await, MemoryDisk::default());
    master.send(0..5).await.unwrap();
    let replica = master.replica(&absent).await;
    replica.catch_up_with(&master).await;
    replica.stop().await;

    master.send(5..20).await.unwrap();
    master.node.broker().clock().advance(4 * DAY);
    master.node.broker().catch_up().await.unwrap();
    master.send(20..23).await.unwrap();
    let offsets = master.node.broker().offsets(QUEUE).unwrap();
    assert!(offsets.start > 10);

    for disk in [absent, MemoryDisk::default()] {
        let replica = master.replica(&disk).await;
        replica.catch_up_with(&master).await;
        assert_eq!(replica.node.broker().offsets(QUEUE).unwrap(), offsets);
        assert_eq!(replica.node.broker().topics(), master.node.broker().topics());
        assert_eq!(replica.read(20, Duration::ZERO).await.unwrap(), [20, 21, 22]);
        replica.stop().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_replica_mends_damage_that_it_finds_at_start_up_or_in_a_read() {
    for keeps_checkpoint in [false, true] {
        let (master, disk) = (Member::master(false).await, MemoryDisk::default());
        master.send(0..9).await.unwrap();
        let replica = master.replica(&disk).await;
        replica.catch_up_with(&master).await;
        replica.stop().await;
        let flip = |file: &mut Vec<u8>| {
            file.iter_mut().skip(8192 + 300).step_by(64).for_each(|byte| *byte ^= 1)
        };
        disk.tamper(FileName::Segment(0), flip).unwrap();
        if !keeps_checkpoint {
            disk.remove(FileName::Checkpoint).unwrap();
        }

        let replica = master.replica(&disk).await;
        let first = replica.node.broker();
        assert!(replica.read(0, Duration::ZERO).await.is_err());
        until(|| first.progress().ended().is_some()).await;
        replica.catch_up_with(&master).await;
        assert_eq!(replica.read(0, Duration::ZERO).await.unwrap(), Vec::from_iter(0..9));
    }
}

#[tokio::test(start_paused = true)]
async fn a_master_that_has_lost_its_disk_does_not_wipe_its_replica() {
    let (master, disk) = (Member::master(false).await, MemoryDisk::default());
    master.send(0..3).await.unwrap();
    let replica = master.replica(&disk).await;
    replica.catch_up_with(&master).await;
    replica.stop().await;
    let files = disk.files(Folder::Log);

    let stranger = Member::master(false).await;
    let replica = stranger.replica(&disk).await;
    tokio::time::sleep(Duration::from_secs(5)).await;
    assert_eq!((disk.files(Folder::Log), stranger.node.status().replicas), (files, vec![]));
    assert_eq!(replica.read(0, Duration::ZERO).await.unwrap(), [0, 1, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_replica_whose_disk_is_full_goes_on_once_its_master_has_less_or_there_is_more_room() {
    for is_given_room in [false, true] {
        let (master, disk) = (Member::master(false).await, MemoryDisk::default());
        disk.resize(1 << 20);
        for _ in 0..2 {
            master.send(0..200).await.unwrap();
        }
        let replica = master.replica(&disk).await;
        until(|| disk.space().unwrap().free < 32 << 10).await;
        replica.stop().await;
        let replica = master.replica(&disk).await;
        tokio::time::sleep(Duration::from_secs(5)).await;
        assert!((1..master.node.status().end).contains(&replica.node.status().end));

        if is_given_room {
            disk.resize(8 << 20);
        } else {
            master.node.broker().purge_topic("t").unwrap().stored().await.unwrap();
            tokio::time::sleep(Duration::from_secs(1)).await;
            master.node.broker().catch_up().await.unwrap();
        }
        master.send([7]).await.unwrap();
        replica.catch_up_with(&master).await;
        assert_eq!(replica.read(400, Duration::ZERO).await.unwrap(), [7]);
    }
}

/// A disk on which opening a segment to read it takes a while.
#[derive(Clone, Debug, Default)]
struct SlowDisk(MemoryDisk);

impl Disk for SlowDisk {
    fn open(&self, name: FileName, access: Access) -> io::Result<Box<dyn File>> {
        if matches!((name, access), (FileName::Segment(_), Access::Buffered)) {
            std::thread::sleep(Duration::from_millis(20));
        }
        self.0.open(name, access)
    }

    fn blocks(&self) -> bool {
        true
    }

    fn path(&self, name: FileName) -> PathBuf {
        self.0.path(name)
    }

    fn list(&self) -> io::Result<Vec<FileName>> {
        self.0.list()
    }

    fn space(&self) -> io::Result<Space> {
        self.0.space()
    }

    fn rename(&self, draft: Draft, name: FileName) -> io::Result<()> {
        self.0.rename(draft, name)
    }

    fn remove(&self, name: FileName) -> io::Result<()> {
        self.0.remove(name)
    }

    fn sync_folder(&self, folder: Folder) -> io::Result<()> {
        self.0.sync_folder(folder)
    }

    fn release(&self) {
        self.0.release();
    }
}

#[tokio::test]
async fn a_master_that_has_news_still_finishes_a_slow_read_for_a_replica_that_is_behind() {
    let disk = SlowDisk::default();
    let master = Member::start(Mode::Master, false, &disk, Arc::new(Tcp)).await;
    master.send(0..9).await.unwrap();
    master.stop().await;
    let master = Member::start(Mode::Master, false, &disk, Arc::new(Tcp)).await;

    let connector = master.server.in_process();
    let line = connector.connect("", Options::default(), Box::new(NoRequests)).await.unwrap();
    let ask = async |code, body: Value| {
        line.call(&code, body.to_string().as_bytes(), DAY).await.unwrap().success().unwrap().body
    };
    let Settings { cluster_name, broker_name, .. } = Settings::default();
    let history = json!({
        "salt": 0, "has_records": false, "is_whole": true, "size": 0, "is_full": false, "terms": [],
    });
    let follow = json!({
        "version": 1, "cluster": cluster_name, "group": broker_name, "id": 1, "epoch": 0,
        "history": history,
    });
    ask(RequestCode::Follow, follow).await;
    let fetched = ask(RequestCode::FetchLog, json!({"from": 0, "confirmed": 0})).await;
    assert!(fetched.starts_with(br#"{"piece":{"#), "{fetched:?}");
}
