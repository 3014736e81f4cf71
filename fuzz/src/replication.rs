//! What a master and a replica say to each other.

#[path = "../../rocketmq-broker/src/replication/protocol.rs"]
#[allow(dead_code, reason = "no reply is sent")]
mod protocol;

use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use rocketmq_remoting::{Frame, body};
use rocketmq_store::{MemoryDisk, Piece, Store};

use self::protocol::{Fetch, Fetched, Follow, VERSION};
use crate::recovery::{Count, SOUND, clock, open, options, read_all};
use crate::{block_on, image};

/// Ends each body in an input.
const END: &[u8; 4] = b"\n--\n";

/// A request to a master, or the replies to a replica's fetches.
pub fn exchange(input: &[u8]) {
    if let Ok(Follow { history: Some(history), suspect, .. }) = body::decode(input) {
        drop((history.epoch(), history.epochs(), history.end()));
        as_master(async |master| {
            drop((master.shared_with(&history), master.scrub(suspect.unwrap_or(0)).await));
        });
    } else if let Ok(Fetch { from, .. }) = body::decode(input) {
        // A fetch from the end waits for more.
        as_master(async |master| {
            drop(tokio::time::timeout(Duration::from_secs(1), master.piece(from)).await);
        });
    } else {
        block_on(copy(input));
    }
}

fn as_master<T>(work: impl AsyncFnOnce(Store<Count>) -> T) -> T {
    let disk = SOUND.after_kill();
    block_on(async { work(open(&disk).await.unwrap()).await })
}

/// Says how far the replica has come.
async fn copy(mut input: &[u8]) -> u64 {
    let disk = MemoryDisk::default();
    let open = async || Store::open_replica(Arc::new(disk.clone()), options(), clock()).await;
    let replica: Store<Count> = open().await.unwrap();
    let mut copier = replica.copier();
    while let Some(end) = input.array_windows().position(|bytes| bytes == END) {
        let reply = Frame { body: Bytes::copy_from_slice(&input[..end]), ..Frame::default() };
        input.advance(end + END.len());
        let Ok(Fetched { piece: Some(piece), .. }) = Fetched::from_reply(&reply) else { break };
        if copier.copy(&signed(piece)).await.is_err() {
            break;
        }
    }
    let end = replica.lock().log.mark();
    replica.confirm(end);
    tokio::task::yield_now().await;
    if replica.progress().stored() == end {
        read_all(&replica).await;
    }
    drop(replica.close().await);
    drop(open().await);
    end
}

fn signed(mut piece: Piece) -> Piece {
    let (facts, mut bytes) = (serde_json::to_value(&piece).unwrap(), piece.bytes.to_vec());
    let salt = facts["segment"]["salt"].as_u64().unwrap();
    match facts["thinned"].is_null() {
        true => image::sign_frames(salt, facts["position"].as_u64().unwrap(), &mut bytes),
        false => image::sign_placed(salt, &mut bytes),
    }
    piece.bytes = bytes.into();
    piece
}

pub fn seeds() -> Vec<Vec<u8>> {
    as_master(async |master| {
        let (history, mut from, mut replies) = (master.history(), 0, Vec::new());
        let mut seeds = Vec::new();
        while from < history.end() {
            seeds.push(body::encode(&Fetch { from, confirmed: 0, secrets: None }));
            let piece = master.piece(from).await.unwrap();
            let bytes = piece.bytes.clone();
            from = piece.end();
            let fetched =
                Fetched { piece: Some(piece), confirmed: from, serving: true, secrets: None };
            replies.extend([&body::encode(&fetched)[..], b"\n", &bytes, END].concat());
            seeds.push(replies.clone());
        }
        assert_eq!(copy(&replies).await, from);

        let (cluster, group, history) = ("main".into(), "a".into(), Some(history));
        let follow =
            Follow { version: VERSION, cluster, group, id: 1, epoch: 0, history, suspect: Some(9) };
        seeds.push(body::encode(&follow));
        seeds
    })
}
