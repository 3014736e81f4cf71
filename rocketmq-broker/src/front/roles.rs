//! The front of a [`Node`], whose broker and role can change under an open connection.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rocketmq_auth::{Attempt, Guard};
use rocketmq_remoting::{
    Answered, BoxFuture, Connection, Frame, Handler, Pool, Reply, RequestCode, Responder,
    ResponseCode, Served,
};
use rocketmq_runtime::observe::Report;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::Front;
use super::admin::{epochs, ha_status};
use crate::Broker;
use crate::replication::{Duty, Node, Role};
use crate::security::changes_users;

/// How long requests are held while the role changes. Clients give up after three seconds.
const HOLD: Duration = Duration::from_secs(2);
/// Longer than any poll.
const FORWARD_TIMEOUT: Duration = Duration::from_secs(70);

/// Makes the handlers of a node's client connections. Clones share it.
#[derive(Clone)]
pub struct NodeFront(Arc<Shared>);

struct Shared {
    node: Node,
    make_front: Box<dyn Fn(Broker) -> Front + Send + Sync>,
    front: Mutex<Front>,
    /// To the new master, after a handover.
    pool: Pool,
}

impl NodeFront {
    /// Starts with `front`, and calls `make_front` for each further broker that the node opens.
    pub fn new(
        node: Node,
        front: Front,
        pool: Pool,
        make_front: impl Fn(Broker) -> Front + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(Shared { node, make_front: Box::new(make_front), front: front.into(), pool }))
    }

    /// As [`Front::handler`].
    pub fn handler(&self, connection: Connection, address: SocketAddr) -> impl Handler + use<> {
        let mut duties = self.0.node.duty();
        let duty = duties.borrow_and_update().clone();
        let local = Box::new(self.front(&duty.broker).handler(connection.clone(), address));
        RoleHandler {
            front: self.clone(),
            connection,
            address,
            duties,
            bound_to: duty.broker.clone(),
            duty,
            local,
            held_since: None,
            guard: self.0.front.lock().protection.as_ref().map(|it| it.guard.clone()),
        }
    }

    /// As [`Front::run`].
    pub async fn run(&self) {
        let mut duties = self.0.node.duty();
        loop {
            let front = self.front(&self.0.node.broker());
            tokio::select! {
                () = front.run() => return,
                _ = async { duties.wait_for(|duty| !duty.broker.is(&front.broker)).await.is_ok() } => {}
            }
        }
    }

    /// As [`Front::report`]. Counters start again when the node opens another broker.
    pub async fn report(self, report: Report) -> Report {
        self.front(&self.0.node.broker()).report(report, Some(self.0.node.status())).await
    }

    fn front(&self, broker: &Broker) -> Front {
        let mut front = self.0.front.lock();
        if !front.broker.is(broker) {
            *front = (self.0.make_front)(broker.clone());
        }
        front.clone()
    }
}

struct RoleHandler {
    front: NodeFront,
    connection: Connection,
    address: SocketAddr,
    duties: watch::Receiver<Duty>,
    duty: Duty,
    local: Box<dyn Handler>,
    /// The broker behind `local`. The replies that this connection holds back wait on its log.
    bound_to: Broker,
    held_since: Option<Instant>,
    /// For the requests that `local` does not see.
    guard: Option<Guard>,
}

impl Handler for RoleHandler {
    fn handle(&mut self, request: &Frame, responder: Responder<'_>) -> Answered {
        use RequestCode::*;

        if self.duties.has_changed().unwrap_or(false) {
            self.duty = self.duties.borrow_and_update().clone();
        }
        let code = request.request_code();
        let is_user_change = code.is_some_and(changes_users);
        let leaves_the_front = matches!(code, Some(GetHaStatus | GetBrokerEpochs))
            || matches!(self.duty.role, Role::Forwarding(_))
            || is_user_change && self.duty.role == Role::Replica;
        if let Some(guard) = self.guard.as_ref().filter(|_| leaves_the_front)
            && let Err(denial) =
                guard.check(Attempt::remoting(request, self.connection.endpoints().peer))
        {
            return responder.send(denial);
        }
        match (&self.duty.role, code) {
            (_, Some(GetHaStatus)) => {
                return responder.send(ha_status(&self.front.0.node.status()));
            }
            (_, Some(GetBrokerEpochs)) => return responder.send(epochs(&self.front.0.node)),
            // Clients and tools send these to every member of a group, and mean that member.
            (
                _,
                Some(
                    Heartbeat | UnregisterClient | GetBrokerConfig | UpdateBrokerConfig
                    | GetBrokerRuntimeInfo,
                ),
            ) => {}
            (Role::Changing, _) => return self.hold(responder),
            (Role::Forwarding(master), Some(code)) => {
                return self.forward(master.clone(), code, request, responder);
            }
            // `mqadmin` tells every member, and the master's users would overwrite a replica's.
            (Role::Replica, Some(code)) if is_user_change && self.guard.is_some() => {
                return match self.front.0.node.status().master {
                    Some(ha_address) => self.forward(ha_address, code, request, responder),
                    None => responder.send(unavailable("it has no master")),
                };
            }
            _ => self.held_since = None,
        }
        if !self.bound_to.is(&self.duty.broker) {
            // A reply that waits for a write which was lost must not be released by another log.
            if self.bound_to.progress().stored() < self.bound_to.lock().log.mark() {
                self.connection.close();
                return responder.send(unavailable("it has lost its role; connect again"));
            }
            self.bound_to = self.duty.broker.clone();
            self.local = Box::new(
                self.front.front(&self.bound_to).handler(self.connection.clone(), self.address),
            );
        }
        self.local.handle(request, responder)
    }

    fn gate(&mut self, mark: u64) -> BoxFuture<Result<u64, Reply>> {
        self.local.gate(mark)
    }

    fn served(&mut self, served: &Served) {
        self.local.served(served);
    }

    fn held_bytes(&self, is_backlogged: bool) -> usize {
        self.local.held_bytes(is_backlogged)
    }
}

impl RoleHandler {
    fn hold(&mut self, responder: Responder<'_>) -> Answered {
        let deadline = *self.held_since.get_or_insert_with(Instant::now) + HOLD;
        if Instant::now() >= deadline {
            return responder.send(unavailable("it has no role in its replica group yet"));
        }
        let mut duties = self.duties.clone();
        responder.stall(async move { drop(timeout_at(deadline, duties.changed()).await) })
    }

    fn forward(
        &mut self,
        master: String,
        code: RequestCode,
        request: &Frame,
        responder: Responder<'_>,
    ) -> Answered {
        self.held_since = None;
        let (front, request) = (self.front.clone(), request.clone());
        let relay = async move {
            let reply = front
                .0
                .pool
                .call(&master, &(code, &request.fields), &request.body, FORWARD_TIMEOUT)
                .await;
            reply.map_or_else(
                |error| Reply::new(ResponseCode::SYSTEM_ERROR, format!("the new master: {error}")),
                Reply::from,
            )
        };
        if code.is_long_poll() { responder.long_poll(relay) } else { responder.later(relay) }
    }
}

fn unavailable(why: &str) -> Reply {
    Reply::new(ResponseCode::SERVICE_NOT_AVAILABLE, format!("this broker cannot serve: {why}"))
}
