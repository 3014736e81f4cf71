//! Ending the real process while sends are in flight, and reading back what it acknowledged.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use rocketmq_stack::common::Records;
use rocketmq_stack::remoting::header::{GetMaxOffset, Pull, PullReply, SendMessage, SendReply};
use rocketmq_stack::remoting::{Call, Connection, Pool, ResponseCode};
use rustix::process::Signal;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::server::*;

const TOPIC: &str = "load";
const QUEUES: i32 = 4;
const IN_FLIGHT: usize = 32;

/// A queue and an offset in it.
type Place = (i32, i64);

/// What became of the sends. Each has a number, which its body repeats.
#[derive(Default)]
struct Ledger {
    sent: u64,
    acknowledged: BTreeMap<u64, Place>,
    refused: BTreeSet<u64>,
}

fn body(number: u64) -> Vec<u8> {
    number.to_be_bytes().repeat(1 + number as usize % 300)
}

fn send(queue_id: i32) -> SendMessage<'static> {
    SendMessage {
        topic: TOPIC,
        default_topic: "TBW102",
        default_topic_queues: QUEUES,
        queue_id,
        ..Default::default()
    }
}

fn pull(queue_id: i32) -> Pull<'static> {
    let (consumer_group, subscription) = ("audit", Some("*"));
    Pull {
        consumer_group,
        topic: TOPIC,
        queue_id,
        max_messages: 256,
        sys_flag: 4,
        subscription,
        ..Default::default()
    }
}

/// Keeps sends to one queue in flight until the connection ends. `acks` gains a permit for each.
async fn produce(
    connection: Connection,
    queue_id: i32,
    ledger: Arc<Mutex<Ledger>>,
    acks: Arc<Semaphore>,
) {
    let header = send(queue_id);
    let mut in_flight = VecDeque::<(u64, Call)>::new();
    loop {
        while in_flight.len() < IN_FLIGHT {
            let mut ledger = ledger.lock();
            let Ok(call) = connection.start(&header, &body(ledger.sent)) else { break };
            in_flight.push_back((ledger.sent, call));
            ledger.sent += 1;
        }
        let Some((number, call)) = in_flight.pop_front() else { return };
        match call.await {
            Ok(reply) if reply.status() == ResponseCode::SUCCESS => {
                let SendReply { queue_id, queue_offset, .. } = reply.header().unwrap();
                ledger.lock().acknowledged.insert(number, (queue_id, queue_offset));
                acks.add_permits(1);
            }
            Ok(_) => drop(ledger.lock().refused.insert(number)),
            Err(_) => {}
        }
    }
}

/// Starts the server, and signals it under load once `acks` more sends have been acknowledged.
async fn interrupt(
    directory: &Path,
    flush: &str,
    signal: Signal,
    acks: u32,
    ledger: &Arc<Mutex<Ledger>>,
) -> bool {
    let server =
        Server::start(&mut rocketmq(directory, &format!("{SERVE} -c small.conf --flush {flush}")))
            .await;
    let (mut producers, permits) = (JoinSet::new(), Arc::new(Semaphore::new(0)));
    let pools: Vec<_> = (0..QUEUES).map(|_| Pool::default()).collect();
    for (queue_id, pool) in (0..).zip(&pools) {
        let connection = pool.get(server.broker()).await.unwrap();
        producers.spawn(produce(connection, queue_id, ledger.clone(), permits.clone()));
    }
    timeout(PATIENCE, permits.acquire_many(acks)).await.unwrap().unwrap().forget();
    server.signal(signal);
    timeout(PATIENCE, producers.join_all()).await.unwrap();
    server.wait().await.success()
}

/// Every message that the directory holds, by number. None may be there twice or damaged.
async fn read_back(directory: &Path) -> BTreeMap<u64, Place> {
    let (server, pool) = (Server::start(&mut rocketmq(directory, SERVE)).await, Pool::default());
    let mut found = BTreeMap::new();
    for queue_id in 0..QUEUES {
        let mut pull = pull(queue_id);
        loop {
            let reply = pool.call(server.broker(), &pull, &[], PATIENCE).await.unwrap();
            if reply.status() == ResponseCode::PULL_NOT_FOUND {
                break;
            }
            let reply = reply.success().unwrap();
            for record in Records(&reply.body).map(Result::unwrap) {
                let number = u64::from_be_bytes(*record.body().first_chunk().unwrap());
                assert_eq!(
                    (record.body(), record.queue_offset()),
                    (&*body(number), pull.queue_offset as u64)
                );
                assert_eq!(
                    found.insert(number, (queue_id, pull.queue_offset)),
                    None,
                    "{number} is stored twice"
                );
                pull.queue_offset += 1;
            }
            assert_eq!(reply.header::<PullReply>().unwrap().next_begin_offset, pull.queue_offset);
        }
    }
    found
}

/// A directory whose segments are so small that the load keeps starting new ones.
fn directory() -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("small.conf"), "mappedFileSizeCommitLog=500000").unwrap();
    directory
}

#[tokio::test]
async fn after_each_sigkill_everything_acknowledged_is_there_once_and_where_it_was_promised() {
    let (directory, ledger) = (directory(), Arc::default());
    for (flush, acks) in [
        ("sync", 1),
        ("sync", 1500),
        ("async", 2500),
        ("sync", 700),
        ("async", 300),
        ("sync", 2000),
    ] {
        assert!(!interrupt(directory.path(), flush, Signal::KILL, acks, &ledger).await);
    }

    let found = read_back(directory.path()).await;
    let ledger = ledger.lock();
    for (number, place) in &ledger.acknowledged {
        assert_eq!(found.get(number), Some(place), "message {number}");
    }
    assert!(ledger.refused.iter().all(|number| !found.contains_key(number)));
}

/// A send that had not reached the server when it hung up has no answer, and is not stored.
#[tokio::test]
async fn after_sigterm_exactly_what_was_acknowledged_is_stored() {
    let (directory, ledger) = (directory(), Arc::default());
    for (flush, acks) in [("sync", 1000), ("async", 1000)] {
        assert!(interrupt(directory.path(), flush, Signal::TERM, acks, &ledger).await);
    }

    let found = read_back(directory.path()).await;
    assert!(found == ledger.lock().acknowledged);
}

#[tokio::test]
async fn sigterm_leaves_no_request_that_has_arrived_without_an_answer() {
    let (directory, pool) = (directory(), Pool::default());
    let server = Server::start(&mut rocketmq(directory.path(), SERVE)).await;
    let connection = pool.get(server.broker()).await.unwrap();
    connection.call(&send(0), b"first", PATIENCE).await.unwrap().success().unwrap();

    let waiting = Pull { sys_flag: 4 | 2, suspend_timeout_millis: 600_000, ..pull(1) };
    let waiting = connection.start(&waiting, &[]).unwrap();
    let sends: Vec<_> =
        (0..1000).map(|number| connection.start(&send(0), &body(number)).unwrap()).collect();
    // This is answered without waiting for the disk, and shows that all before it have arrived.
    connection.call(&GetMaxOffset { topic: TOPIC, queue_id: 0 }, &[], PATIENCE).await.unwrap();
    server.signal(Signal::TERM);

    assert!(server.wait().await.success());
    assert_ne!(waiting.await.unwrap().status(), ResponseCode::SUCCESS);
    for send in sends {
        send.await.unwrap();
    }
}
