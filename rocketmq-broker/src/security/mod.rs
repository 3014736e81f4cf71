//! What a broker adds to the guard of `rocketmq-auth`: the checks that need its messages or its
//! clients, and maintenance.

mod checkpoint;
mod maintenance;
mod replicas;

use std::net::SocketAddr;
use std::ops::ControlFlow;
use std::sync::Arc;

use bytes::Bytes;
use maintenance::Maintenance;
pub(crate) use replicas::{HaPort, changes_users};
use rocketmq_auth::{Action, Attempt, Gatekeeper, Guard, Security};
use rocketmq_common::{OffsetId, Record, name};
use rocketmq_remoting::header::{ConsumeDirectly, EndTransaction, SendBack, ViewMessage};
use rocketmq_remoting::{Answered, Frame, Reply, RequestCode, Responder, ResponseCode};
use rocketmq_runtime::BoxError;
use tokio::sync::watch;

use crate::Broker;
use crate::clients::Link;
use crate::config::ValidatedBrokerConfig;

/// What all connections of a broker with authentication share.
#[derive(Clone, Debug)]
pub(crate) struct Protection {
    pub guard: Guard,
    maintenance: Option<Arc<Maintenance>>,
    is_replicated: bool,
}

impl Protection {
    /// None without authentication. It blocks.
    pub fn open(
        config: &ValidatedBrokerConfig,
        security: &Security,
    ) -> Result<Option<Self>, BoxError> {
        let Some(guard) = security.guard.clone() else { return Ok(None) };
        let maintenance = config.open_maintenance()?;
        let maintenance = maintenance
            .map(|(policy, root)| Arc::new(Maintenance::new(guard.clone(), policy, root)));
        Ok(Some(Self { guard, maintenance, is_replicated: config.replication().is_some() }))
    }
}

/// The last heartbeat of a connection. Its signer is the one who hears what the broker pushes.
#[derive(Clone)]
pub(crate) struct Membership {
    guard: Guard,
    peer: SocketAddr,
    heartbeat: watch::Sender<Option<Frame>>,
}

impl Membership {
    pub fn new(guard: Guard, peer: SocketAddr) -> Self {
        Self { guard, peer, heartbeat: watch::Sender::new(None) }
    }

    /// Any user may join any producer group, but a check-back shows a message.
    pub fn may_check(&self, topic: &str) -> bool {
        let Some(heartbeat) = self.heartbeat.borrow().clone() else { return false };
        self.guard
            .check_topic(Attempt::remoting(&heartbeat, self.peer), &[Action::Pub], topic)
            .is_ok()
    }

    /// Calls `evict` whenever the heartbeat would no longer be accepted.
    async fn enforce(&self, evict: impl Fn()) {
        let mut heartbeats = self.heartbeat.subscribe();
        loop {
            let heartbeat = heartbeats.borrow_and_update().clone();
            let revoked = async {
                if let Some(heartbeat) = &heartbeat {
                    self.guard.revoked(Attempt::remoting(heartbeat, self.peer)).await;
                    evict();
                }
                std::future::pending().await
            };
            tokio::select! {
                () = revoked => {}
                _ = heartbeats.changed() => {}
            }
        }
    }
}

/// Stands before the requests of one connection.
pub(crate) struct Screen {
    gatekeeper: Gatekeeper,
    broker: Broker,
    protection: Protection,
    membership: Membership,
}

impl Screen {
    /// Also takes `link` out of its groups once its user loses the right to them, so that its
    /// queues go to the members that can read them.
    pub fn new(
        broker: Broker,
        protection: Protection,
        membership: Membership,
        link: Arc<dyn Link>,
    ) -> Self {
        if let Some(connection) = link.connection().cloned() {
            let (broker, membership) = (broker.clone(), membership.clone());
            tokio::spawn(async move {
                tokio::select! {
                    () = connection.closed() => {}
                    () = membership.enforce(|| broker.clients().disconnect_link(&link)) => {}
                }
            });
        }
        let gatekeeper = Gatekeeper::new(protection.guard.clone(), membership.peer);
        Self { gatekeeper, broker, protection, membership }
    }

    /// Answers `request`, or hands `responder` back for the front to.
    pub fn screen<'r>(
        &mut self,
        request: &Frame,
        mut responder: Responder<'r>,
    ) -> ControlFlow<Answered, Responder<'r>> {
        use RequestCode as Code;

        if self.protection.is_replicated && request.request_code().is_some_and(changes_users) {
            responder = replicas::once_replicated(self.broker.clone(), responder);
        }
        let responder = self.gatekeeper.screen_for_broker(request, responder)?;
        let (guard, peer) = (&self.protection.guard, self.membership.peer);
        match request.request_code() {
            Some(Code::Heartbeat) => {
                // The copy lets go of the connection's read buffer.
                let kept = Frame { body: Bytes::copy_from_slice(&request.body), ..request.clone() };
                self.membership.heartbeat.send_replace(Some(kept));
            }
            Some(
                code @ (Code::ViewMessage
                | Code::SendBack
                | Code::EndTransaction
                | Code::ConsumeDirectly),
            ) => {
                let (broker, guard, request) =
                    (self.broker.clone(), guard.clone(), request.clone());
                return ControlFlow::Continue(responder.wrapped(move |answer| async move {
                    match check_position(&broker, &guard, code, &request, peer).await {
                        Ok(()) => answer.await,
                        Err(refusal) => refusal,
                    }
                }));
            }
            Some(code) if Maintenance::serves(code) => {
                return ControlFlow::Break(match &self.protection.maintenance {
                    Some(maintenance) => responder.later(maintenance.clone().answer(
                        self.broker.clone(),
                        code,
                        request.clone(),
                        peer,
                    )),
                    None => responder.send(Reply::new(
                        ResponseCode::NOT_SUPPORTED,
                        "`maintenanceEnabled` is off",
                    )),
                });
            }
            _ => {}
        }
        ControlFlow::Continue(responder)
    }
}

/// A request that names a message by its position is about that message's topic, whatever it says.
async fn check_position(
    broker: &Broker,
    guard: &Guard,
    code: RequestCode,
    request: &Frame,
    peer: SocketAddr,
) -> Result<(), Reply> {
    let failed = |error: crate::Error| Reply::from(error);
    let check =
        |actions, topic: &str| guard.check_topic(Attempt::remoting(request, peer), actions, topic);
    let topic_in = |bytes: &[u8]| {
        Record::parse(bytes).map(|it| it.topic().to_owned()).map_err(|it| failed(it.into()))
    };
    let topic_at = async |position| topic_in(&broker.message_at(position).await.map_err(failed)?);
    match code {
        RequestCode::EndTransaction => {
            let end: EndTransaction = request.header()?;
            // The broker holds a verdict to the topic that it names, and a closed one does nothing.
            if end.topic.is_none()
                && let Some(half) = broker
                    .read_half(end.commit_log_offset as u64)
                    .await
                    .map_err(|it| failed(it.into()))?
            {
                check(&[Action::Pub], &topic_in(&half)?)?;
            }
        }
        RequestCode::SendBack => {
            let back: SendBack = request.header()?;
            let topic = topic_at(back.offset as u64).await?;
            // A proxy signs for its clients, having checked the topic that they name.
            let is_retry = topic.strip_prefix(name::RETRY_PREFIX) == Some(back.group);
            if !is_retry && back.origin_topic.is_some_and(|named| named != topic) {
                return Err(Reply::new(
                    ResponseCode::NO_PERMISSION,
                    "the message is not of `originTopic`",
                ));
            }
            check(&[Action::Sub], &topic)?;
        }
        _ => {
            let position = match code {
                RequestCode::ViewMessage => request.header::<ViewMessage>()?.offset as u64,
                _ => {
                    let id = request.header::<ConsumeDirectly>()?.msg_id.parse::<OffsetId>();
                    id.map_err(|error| Reply::new(ResponseCode::INVALID_PARAMETER, error))?.position
                }
            };
            check(&[Action::Sub, Action::Get], &topic_at(position).await?)?;
        }
    }
    Ok(())
}
