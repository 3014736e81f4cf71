//! What a replica and its master say on the HA port, as JSON in remoting frames.
//!
//! The replica opens with [`Follow`]. From then on it keeps one [`Fetch`] waiting, and says in
//! one-way requests how far it has stored what came.

use bytes::Bytes;
use rocketmq_remoting::{Frame, Refusal, Reply, ResponseCode, body};
use rocketmq_store::{History, Piece};
use serde::{Deserialize, Serialize};

/// Both ends must have the same.
pub(super) const VERSION: u32 = 1;

/// The answer is the position up to which the two logs are the same. Unless that is where the
/// replica's ends, it cuts its log and starts again.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Follow {
    pub version: u32,
    pub cluster: String,
    pub group: String,
    pub id: u64,
    /// The epoch in which the master is believed to reign.
    pub epoch: u64,
    /// None from a node with a damaged log, which only wants to know that there is a master.
    pub history: Option<History>,
    /// Where the master's bytes failed their checksum last time.
    pub suspect: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Fetch {
    pub from: u64,
    /// What the replica has been told so far.
    pub confirmed: u64,
    pub secrets: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Fetched {
    pub piece: Option<Piece>,
    pub confirmed: u64,
    /// Whether the master has begun to serve clients.
    pub serving: bool,
    /// The users and policies, if the replica's are not the master's.
    pub secrets: Option<String>,
}

impl Fetched {
    /// A line of JSON, and then the bytes of the piece.
    pub fn into_reply(self) -> Reply {
        let bytes = self.piece.as_ref().map(|piece| piece.bytes.clone());
        Reply::ok().json(&self).body(Bytes::from_static(b"\n")).parts(bytes)
    }

    pub fn from_reply(reply: &Frame) -> Result<Self, Refusal> {
        let end = reply.body.iter().position(|&byte| byte == b'\n');
        let end =
            end.ok_or_else(|| Refusal::new(ResponseCode::SYSTEM_ERROR, "a fetch has no header"))?;
        let mut fetched: Self = body::decode(&reply.body[..end])?;
        fetched.piece.iter_mut().for_each(|piece| piece.bytes = reply.body.slice(end + 1..));
        Ok(fetched)
    }
}
