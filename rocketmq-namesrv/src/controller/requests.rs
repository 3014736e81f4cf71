//! The controller's port, and the one request that brokers make.

use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use rocketmq_remoting::body::{Beat, BeatAnswer, GroupView};
use rocketmq_remoting::{
    Answered, Frame, Handler, Refusal, Reply, RequestCode, Responder, ResponseCode,
};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::Controller;
use super::groups::Command;
use super::presence::MAX_BROKERS;

const MAX_HOLD: Duration = Duration::from_secs(10);
const MAX_PATIENCE: Duration = Duration::from_hours(24);

pub struct Session {
    pub controller: Controller,
    pub connection: u64,
}

impl Handler for Session {
    fn handle(&mut self, request: &Frame, responder: Responder<'_>) -> Answered {
        let (controller, request, connection) =
            (self.controller.clone(), request.clone(), self.connection);
        responder.long_poll(async move { controller.answer(&request, connection).await })
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.controller.presence().hang_up(self.connection, Instant::now()) {
            self.controller.0.news.notify_one();
        }
    }
}

impl Controller {
    async fn answer(&self, request: &Frame, connection: u64) -> Result<Reply, Refusal> {
        match request.request_code() {
            Some(RequestCode::Raft) => self.deliver(request.json()?).await,
            Some(RequestCode::Beat) => {
                Ok(Reply::ok().json(&self.beat(request.json()?, connection).await?))
            }
            Some(RequestCode::GetControllerMetadata) => Ok(self.metadata()),
            Some(RequestCode::GetSyncStateSets) => self.sync_state_sets(request.json()?).await,
            Some(RequestCode::ElectMaster) => self.hand_over(request.header()?).await,
            Some(RequestCode::ForgetBrokers) => self.forget(request.header()?).await,
            Some(RequestCode::SetControllers) => self.set_controllers(request.header()?).await,
            _ => Ok(Reply::not_supported(request)),
        }
    }

    async fn beat(&self, beat: Beat, connection: u64) -> Result<BeatAnswer, Refusal> {
        let deadline = Instant::now() + beat.hold.min(beat.patience / 2).min(MAX_HOLD);
        let beat = Beat { patience: beat.patience.min(MAX_PATIENCE), ..beat };
        let checked = self.presence().check(&beat);
        checked.map_err(|why| Refusal::new(ResponseCode::INVALID_PARAMETER, why))?;
        self.presence().hear(&beat, connection, Instant::now());
        let mut view = None;
        if timeout_at(deadline, self.until_leading()).await.is_ok() {
            match self.take_in(&beat).await {
                Ok(()) => view = Some(self.next_view(&beat, deadline).await?),
                Err(lost) if lost.code == ResponseCode::NOT_LEADER => sleep_until(deadline).await,
                Err(refusal) => return Err(refusal),
            }
        }
        let own = &self.0.settings;
        let from = own.peers.0.get(&own.id).cloned();
        let from = self.address_of(&own.id).or(from).unwrap_or_default();
        Ok(BeatAnswer { from, leader: self.leader().map(|(_, address)| address), view })
    }

    async fn until_leading(&self) {
        let mut metrics = self.0.raft.server_metrics();
        while !self.is_leader() && metrics.changed().await.is_ok() {}
    }

    /// Adds the broker to its group if need be, and makes the change that it proposes.
    async fn take_in(&self, beat: &Beat) -> Result<(), Refusal> {
        self.confirm_lead().await?;
        let (is_known, change) = {
            let groups = self.0.groups.borrow();
            let group = groups.0.get(&beat.group);
            if let Some(other) =
                group.map(|group| &group.cluster).filter(|&cluster| *cluster != beat.cluster)
            {
                let remark =
                    format!("the broker name {:?} belongs to the cluster {other:?}", beat.group);
                return Err(Refusal::new(ResponseCode::INVALID_PARAMETER, remark));
            }
            if group.and_then(|group| group.id_of(beat.member.identity)).is_none()
                && groups.0.values().map(|group| group.members.len()).sum::<usize>() >= MAX_BROKERS
            {
                let remark = format!("the controller cannot hold more than {MAX_BROKERS} brokers");
                return Err(Refusal::new(ResponseCode::INVALID_PARAMETER, remark));
            }
            (
                group.is_some_and(|group| group.members.values().any(|it| *it == beat.member)),
                beat.proposal.as_ref().filter(|it| group.is_some_and(|group| group.is_current(it))),
            )
        };
        if !is_known {
            let Beat { group, cluster, member, .. } = beat.clone();
            self.propose(Command::Join { group, cluster, member }).await?;
        }
        if let Some(change) = change
            && self.propose(Command::Change(change.clone())).await?
        {
            tracing::info!(change.group, ?change.sync_set, "changed a sync-state set");
        }
        self.0.news.notify_one();
        Ok(())
    }

    /// The broker's view, once it is not the one that it has seen, or at `deadline`.
    async fn next_view(&self, beat: &Beat, deadline: Instant) -> Result<GroupView, Refusal> {
        let mut changes = self.0.groups.subscribe();
        loop {
            let view = changes.borrow_and_update().0.get(&beat.group).and_then(|group| {
                let handover_wanted = self.presence().successor(&beat.group, group).is_some();
                let id = group.id_of(beat.member.identity)?;
                Some(GroupView { handover_wanted, ..group.view(id) })
            });
            let view = view.ok_or_else(|| {
                Refusal::new(ResponseCode::SYSTEM_BUSY, "another broker has this address")
            })?;
            if view != beat.seen || timeout_at(deadline, changes.changed()).await.is_err() {
                return Ok(view);
            }
        }
    }
}
