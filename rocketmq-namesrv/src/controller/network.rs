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
use rocketmq_remoting::{Pool, Refusal, Reply, RequestCode, ResponseCode, body};
use rocketmq_runtime::BoxError;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::groups::Groups;
use super::roster::Roster;
use super::storage::Storage;
use super::{Controller, ControllerSettings, Id, Types};
use crate::requests::failure;

/// A connection that has been silent this long is replaced, since it may never notice a cut.
const TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug, Serialize, Deserialize)]
pub struct Envelope {
    /// The controllers' group and the recipient's id, so that a wrong address is not a wrong vote.
    to: (String, String),
    from: String,
    roster: Roster,
    message: Message,
}

#[derive(Debug, Serialize, Deserialize)]
enum Message {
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

fn reply(own: Roster, answer: Result<impl Serialize, impl ToString>) -> Result<Reply, Refusal> {
    Ok(Reply::ok().json(&(own, answer.map_err(failure)?)))
}

impl Controller {
    /// Hands a message to Raft. The reply is this controller's roster, and Raft's answer.
    pub(super) async fn deliver(&self, envelope: Envelope) -> Result<Reply, Refusal> {
        let Envelope { to, from, roster, message } = envelope;
        let (own, raft) = (self.0.storage.roster().await, &self.0.raft);
        let ControllerSettings { group, id, .. } = &self.0.settings;
        if (&to.0, &to.1) != (group, id) {
            return Err(self.turn_away(format!(
                "this is the controller {id} of {group}, not {} of {}",
                to.1, to.0
            )));
        }
        own.check(&roster, [id, &from]).map_err(|why| self.turn_away(why))?;
        self.0.storage.learn(roster).await.map_err(failure)?;
        match message {
            Message::Append(request) => {
                let appended = raft.append_entries(request).await.map(|result| match result {
                    Ok(matching) => Appended::Matching(matching),
                    Err(AppendError::Conflict { log_id, .. }) => Appended::Conflict(log_id),
                    Err(AppendError::HigherVote(vote)) => Appended::HigherVote(vote),
                });
                reply(own, appended)
            }
            Message::Vote(request) => reply(own, raft.vote(request).await),
            Message::PreVote(request) => reply(own, raft.pre_vote(request).await),
            Message::Snapshot(vote, meta, snapshot) => {
                let snapshot = openraft::Snapshot { meta, snapshot };
                reply(own, raft.install_full_snapshot(vote, snapshot).await)
            }
        }
    }

    fn turn_away(&self, why: String) -> Refusal {
        if std::mem::replace(&mut *self.0.last_refusal.lock(), why.clone()) != why {
            tracing::error!(why, "refusing another controller's messages");
        }
        Refusal::new(ResponseCode::INVALID_PARAMETER, why)
    }
}

/// This controller's end of the lines to the others.
#[derive(Clone)]
pub struct Network {
    pub pool: Arc<Pool>,
    pub group: String,
    pub id: String,
    pub storage: Storage,
}

pub struct Peer {
    network: Network,
    id: String,
    address: String,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Peer;

    async fn new_client(&mut self, Id(id): Id, node: &BasicNode) -> Peer {
        Peer { network: self.clone(), id, address: node.addr.clone() }
    }
}

impl Peer {
    async fn send<T: DeserializeOwned>(&self, message: Message) -> Result<T, Unreachable<Types>> {
        let Network { pool, group, id: from, storage } = self.network.clone();
        let (to, roster) = ((group, self.id.clone()), storage.roster().await);
        let body = body::encode(&Envelope { to, from, roster, message });
        let address = self.address.clone();
        // In a task, since Raft drops heartbeats and votes before the time-out could be reached.
        let call = tokio::spawn(async move {
            let connection = tokio::time::timeout(TIMEOUT, pool.get(&address)).await??;
            let reply = connection.call(&RequestCode::Raft, &body, TIMEOUT).await;
            Ok::<_, BoxError>(reply.inspect_err(|_| connection.close())?)
        });
        let exchange = async {
            let (roster, answer) = call.await??.success()?.json()?;
            storage.learn(roster).await?;
            Ok::<T, BoxError>(answer)
        };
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
