//! Users in a replica group: they travel beside the log, over an HA port that only super users
//! may use.

use std::ops::ControlFlow;

use async_trait::async_trait;
use rocketmq_auth::{Gatekeeper, Guard};
use rocketmq_remoting::{
    Answered, Connection, Frame, Handler, Reply, RequestCode, Responder, ResponseCode,
};
use rocketmq_runtime::BoxError;

use crate::Broker;
use crate::replication::{Node, Secrets};

#[async_trait]
impl Secrets for Guard {
    fn version(&self) -> u64 {
        self.fingerprint()
    }

    fn export(&self) -> String {
        serde_json::to_string(&self.roster()).expect("a roster has only text for keys")
    }

    async fn import(&self, exported: &str) -> Result<(), BoxError> {
        let roster = serde_json::from_str(exported)
            .map_err(|_| "the master's users are of another format")?;
        let guard = self.clone();
        Ok(tokio::task::spawn_blocking(move || guard.replace(roster)).await??)
    }
}

pub(crate) fn changes_users(code: RequestCode) -> bool {
    use RequestCode::*;
    matches!(code, CreateUser | UpdateUser | DeleteUser | CreateAcl | UpdateAcl | DeleteAcl)
}

/// Lets only a master change users, and answers once a write that follows the change is confirmed.
/// A replica stores the users before it stores that write, so a failover cannot undo the change.
pub(super) fn once_replicated(broker: Broker, responder: Responder<'_>) -> Responder<'_> {
    responder.wrapped(move |change| async move {
        let replicated = async {
            drop(broker.write()?);
            let reply = change.await;
            if reply.status() == ResponseCode::SUCCESS {
                let mark = broker.write().map(|mut locked| {
                    locked.log.barrier();
                    locked.log.mark()
                })?;
                broker.progress().wait(mark).await?;
            }
            Ok::<_, crate::Error>(reply)
        };
        Reply::from(replicated.await)
    })
}

/// One connection of the HA port. Replicas also pass on the changes to users that they are sent.
pub(crate) struct HaPort<H> {
    node: Node,
    gatekeeper: Option<Gatekeeper>,
    replication: H,
}

impl HaPort<()> {
    pub fn handler(
        node: &Node,
        guard: Option<Guard>,
        connection: &Connection,
    ) -> impl Handler + use<> {
        let gatekeeper = guard.map(|guard| Gatekeeper::new(guard, connection.endpoints().peer));
        HaPort { node: node.clone(), gatekeeper, replication: node.handler(connection) }
    }
}

impl<H: Handler> Handler for HaPort<H> {
    fn handle(&mut self, request: &Frame, mut responder: Responder<'_>) -> Answered {
        let Some(gatekeeper) = &mut self.gatekeeper else {
            return self.replication.handle(request, responder);
        };
        if request.request_code().is_some_and(changes_users) {
            responder = once_replicated(self.node.broker(), responder);
        }
        match gatekeeper.screen_for_broker(request, responder) {
            ControlFlow::Continue(responder) => self.replication.handle(request, responder),
            ControlFlow::Break(answered) => answered,
        }
    }
}
