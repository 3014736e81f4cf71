//! The controller's port, and the two requests that brokers make.

use rocketmq_remoting::body::{Beat, GroupView, SyncSetChange};
use rocketmq_remoting::{
    Answered, Frame, Handler, Refusal, Reply, RequestCode, Responder, ResponseCode,
};
use tokio::time::{Instant, timeout_at};

use super::Controller;
use super::groups::Command;
use super::network::Envelope;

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
        if let Ok(true) =
            self.controller.with_presence(|presence| presence.hang_up(self.connection))
        {
            self.controller.0.news.notify_one();
        }
    }
}

impl Controller {
    async fn answer(&self, request: &Frame, connection: u64) -> Result<Reply, Refusal> {
        match request.request_code() {
            Some(RequestCode::Raft) => {
                let (Envelope { to, message }, own) = (request.json()?, &self.0.settings);
                if (&to.0, &to.1) != (&own.group, &own.id) {
                    let remark = format!("this is the controller {} of {}", own.id, own.group);
                    return Err(Refusal::new(ResponseCode::INVALID_PARAMETER, remark));
                }
                Ok(message.deliver(&self.0.raft).await)
            }
            Some(RequestCode::Beat) => {
                Ok(Reply::ok().json(&self.beat(request.json()?, connection).await?))
            }
            Some(RequestCode::ChangeSyncSet) => self.change_sync_set(request.json()?).await,
            Some(RequestCode::GetControllerMetadata) => Ok(self.metadata()),
            Some(RequestCode::GetSyncStateSets) => self.sync_state_sets(request.json()?).await,
            Some(RequestCode::ElectMaster) => self.hand_over(request.header()?).await,
            Some(RequestCode::ForgetBrokers) => self.forget(request.header()?).await,
            Some(RequestCode::SetControllers) => self.set_controllers(request.header()?).await,
            _ => Ok(Reply::not_supported(request)),
        }
    }

    async fn beat(&self, beat: Beat, connection: u64) -> Result<GroupView, Refusal> {
        let deadline = Instant::now() + beat.hold.min(beat.patience / 2).min(MAX_HOLD);
        let beat = Beat { patience: beat.patience.min(MAX_PATIENCE), ..beat };
        self.with_presence(|presence| presence.hear(&beat, connection, Instant::now()))?;
        self.confirm_lead().await?;
        let is_known = {
            let groups = self.0.groups.borrow();
            let group = groups.0.get(&beat.group);
            if let Some(other) =
                group.map(|group| &group.cluster).filter(|&cluster| *cluster != beat.cluster)
            {
                let remark =
                    format!("the broker name {:?} belongs to the cluster {other:?}", beat.group);
                return Err(Refusal::new(ResponseCode::INVALID_PARAMETER, remark));
            }
            group.is_some_and(|group| group.members.values().any(|member| *member == beat.member))
        };
        if !is_known {
            let Beat { group, cluster, member, .. } = beat.clone();
            self.propose(Command::Join { group, cluster, member }).await?;
        }
        self.0.news.notify_one();

        let mut changes = self.0.groups.subscribe();
        loop {
            let view = self.with_presence(|presence| {
                let groups = changes.borrow_and_update();
                let group = groups.0.get(&beat.group)?;
                let handover_wanted = presence.successor(&beat.group, group).is_some();
                Some(GroupView {
                    handover_wanted,
                    ..group.view(group.id_of(beat.member.identity)?)
                })
            })?;
            let view = view.ok_or_else(|| {
                Refusal::new(ResponseCode::SYSTEM_BUSY, "another broker has this address")
            })?;
            if beat.seen.as_ref() != Some(&view)
                || timeout_at(deadline, changes.changed()).await.is_err()
            {
                return Ok(view);
            }
        }
    }

    /// The master learns the outcome from its next view.
    async fn change_sync_set(&self, change: SyncSetChange) -> Result<Reply, Refusal> {
        if self.propose(Command::Change(change.clone())).await? {
            tracing::info!(change.group, ?change.sync_set, "changed a sync-state set");
        }
        Ok(Reply::ok())
    }
}

const MAX_HOLD: std::time::Duration = std::time::Duration::from_secs(10);
const MAX_PATIENCE: std::time::Duration = std::time::Duration::from_hours(24);
