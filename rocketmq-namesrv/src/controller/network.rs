//! Raft's messages between controllers, as JSON in remoting frames.

use std::sync::Arc;
use std::time::Duration;

use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, SnapshotResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, VoteOf};
use openraft::{BasicNode, RaftNetworkFactory, RaftNetworkV2};
use rocketmq_remoting::{Pool, Reply, RequestCode, ResponseCode, body};
use rocketmq_runtime::BoxError;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::groups::Groups;
use super::{Id, Raft, Types};

/// A connection that has been silent this long is replaced, since it may never notice a cut.
const TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug, Serialize, Deserialize)]
pub struct Envelope {
    /// The controllers' group and the recipient's id, so that a wrong address is not a wrong vote.
    pub to: (String, String),
    pub message: Message,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    Append(AppendEntriesRequest<Types>),
    Vote(VoteRequest<Types>),
    PreVote(VoteRequest<Types>),
    Snapshot(VoteOf<Types>, SnapshotMetaOf<Types>, Groups),
}

/// An [`AppendResult`] that serde can carry. Logs are too short to need a hint with a conflict.
#[derive(Debug, Serialize, Deserialize)]
enum Appended {
    Matching(Option<LogIdOf<Types>>),
    Conflict(LogIdOf<Types>),
    HigherVote(VoteOf<Types>),
}

impl Message {
    pub async fn deliver(self, raft: &Raft) -> Reply {
        fn reply(result: Result<impl Serialize, impl ToString>) -> Reply {
            result.map_or_else(
                |error| Reply::new(ResponseCode::SYSTEM_ERROR, error),
                |ok| Reply::ok().json(&ok),
            )
        }
        match self {
            Self::Append(request) => {
                reply(raft.append_entries(request).await.map(|result| match result {
                    Ok(matching) => Appended::Matching(matching),
                    Err(AppendError::Conflict { log_id, .. }) => Appended::Conflict(log_id),
                    Err(AppendError::HigherVote(vote)) => Appended::HigherVote(vote),
                }))
            }
            Self::Vote(request) => reply(raft.vote(request).await),
            Self::PreVote(request) => reply(raft.pre_vote(request).await),
            Self::Snapshot(vote, meta, snapshot) => {
                reply(raft.install_full_snapshot(vote, openraft::Snapshot { meta, snapshot }).await)
            }
        }
    }
}

pub struct Network {
    pub pool: Arc<Pool>,
    pub group: String,
}

pub struct Peer {
    pool: Arc<Pool>,
    to: (String, String),
    address: String,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Peer;

    async fn new_client(&mut self, Id(id): Id, node: &BasicNode) -> Peer {
        Peer { pool: self.pool.clone(), to: (self.group.clone(), id), address: node.addr.clone() }
    }
}

impl Peer {
    async fn send<T: DeserializeOwned>(&self, message: Message) -> Result<T, Unreachable<Types>> {
        let body = body::encode(&Envelope { to: self.to.clone(), message });
        let (pool, address) = (self.pool.clone(), self.address.clone());
        // In a task, since Raft drops heartbeats and votes before the time-out could be reached.
        let call = tokio::spawn(async move {
            let connection = tokio::time::timeout(TIMEOUT, pool.get(&address)).await??;
            let reply = connection.call(&RequestCode::Raft, &body, TIMEOUT).await;
            Ok::<_, BoxError>(reply.inspect_err(|_| connection.close())?)
        });
        let exchange = async { Ok::<T, BoxError>(call.await??.success()?.json()?) };
        exchange.await.map_err(|error| Unreachable::new(&std::io::Error::other(error)))
    }
}

impl RaftNetworkV2<Types> for Peer {
    type SnapshotData = Groups;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        Ok(match self.send(Message::Append(request)).await? {
            Appended::Matching(matching) => Ok(matching),
            Appended::Conflict(log_id) => Err(AppendError::Conflict { log_id, hint: None }),
            Appended::HigherVote(vote) => Err(AppendError::HigherVote(vote)),
        })
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        Ok(self.send(Message::Vote(request)).await?)
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        Ok(self.send(Message::PreVote(request)).await?)
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: SnapshotOf<Types, Groups>,
        _cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        Ok(self.send(Message::Snapshot(vote, snapshot.meta, snapshot.snapshot)).await?)
    }
}
