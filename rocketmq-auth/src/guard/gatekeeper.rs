//! A guard at one remoting connection.

use std::net::SocketAddr;
use std::ops::ControlFlow;
use std::sync::Arc;

use rocketmq_remoting::{
    Answered, BoxFuture, Connection, Frame, Handler, Reply, Responder, Served,
};
use tokio::sync::watch;

use super::judge::View;
use super::{Attempt, Guard, admin, rules};

/// Screens the requests of one connection. While users and policies stay as they are, it takes
/// no lock.
pub struct Gatekeeper {
    guard: Guard,
    peer: SocketAddr,
    changes: watch::Receiver<Arc<View>>,
    view: Arc<View>,
}

impl Gatekeeper {
    /// For the connection of `peer`.
    pub fn new(guard: Guard, peer: SocketAddr) -> Self {
        let mut changes = guard.0.view.subscribe();
        let view = changes.borrow_and_update().clone();
        Self { guard, peer, changes, view }
    }

    /// Refuses `request`, or hands `responder` back for a broker to answer with. It also answers the
    /// requests that manage users, and ends a long poll once the right to it is gone.
    pub fn screen_for_broker<'r>(
        &mut self,
        request: &Frame,
        responder: Responder<'r>,
    ) -> ControlFlow<Answered, Responder<'r>> {
        let responder = self.screen(request, responder)?;
        let owned = || (self.guard.clone(), request.clone(), self.peer);
        match request.request_code() {
            Some(code) if admin::serves(code) => {
                let (guard, request, peer) = owned();
                ControlFlow::Break(responder.later(admin::answer(guard, code, request, peer)))
            }
            Some(code) if code.is_long_poll() => {
                let (guard, request, peer) = owned();
                ControlFlow::Continue(responder.wrapped(move |poll| async move {
                    tokio::select! {
                        biased;
                        denial = guard.revoked(Attempt::remoting(&request, peer)) => denial.into(),
                        reply = poll => reply,
                    }
                }))
            }
            _ => ControlFlow::Continue(responder),
        }
    }

    fn screen<'r>(
        &mut self,
        request: &Frame,
        responder: Responder<'r>,
    ) -> ControlFlow<Answered, Responder<'r>> {
        if self.changes.has_changed().unwrap_or(true) {
            self.view = self.changes.borrow_and_update().clone();
        }
        match self.guard.check_in(&self.view, Attempt::remoting(request, self.peer)) {
            Ok(()) => ControlFlow::Continue(responder),
            Err(denial) => ControlFlow::Break(responder.send(denial)),
        }
    }
}

/// The handler of a name server or a controller, behind a guard if there is one. Look-ups are open.
pub struct Guarded<H> {
    gatekeeper: Option<Gatekeeper>,
    handler: H,
}

impl<H> Guarded<H> {
    /// Screens what `connection` asks of `handler`.
    pub fn new(guard: Option<Guard>, connection: &Connection, handler: H) -> Self {
        Self {
            gatekeeper: guard.map(|it| Gatekeeper::new(it, connection.endpoints().peer)),
            handler,
        }
    }
}

impl<H: Handler> Handler for Guarded<H> {
    fn handle(&mut self, request: &Frame, responder: Responder<'_>) -> Answered {
        let screened = match &mut self.gatekeeper {
            Some(gatekeeper) if !request.request_code().is_some_and(rules::is_look_up) => {
                gatekeeper.screen(request, responder)
            }
            _ => ControlFlow::Continue(responder),
        };
        match screened {
            ControlFlow::Continue(responder) => self.handler.handle(request, responder),
            ControlFlow::Break(answered) => answered,
        }
    }

    fn gate(&mut self, mark: u64) -> BoxFuture<Result<u64, Reply>> {
        self.handler.gate(mark)
    }

    fn served(&mut self, served: &Served) {
        self.handler.served(served);
    }
}
