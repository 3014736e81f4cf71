//! The remoting ingress: one port that is name server and every broker to a remoting client.
//!
//! Routes name the proxy for each broker. Other requests are relayed on connections that belong to
//! that one client, so a broker sees each client come and go, and calls it back, as if they were
//! connected directly. Membership, locks and check-backs therefore work across any number of proxies.

mod client;
mod operations;
mod upstream;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use parking_lot::Mutex;
use rocketmq_remoting::{
    Answered, Connection, Endpoints, Frame, Handler, Options, Reply, RequestCode, Responder,
    ResponseCode, Server,
};

use self::client::Client;
use self::operations::Operation;
use crate::gate::Area;
use crate::proto::Code;
use crate::runtime::Core;
use crate::{Call, Envelope, Outcome, ProxyError, ProxyResult};

/// How the remoting ingress reaches brokers.
#[async_trait]
pub trait RemotingBackend: Send + Sync + 'static {
    /// The names of the brokers that every client's heartbeat goes to, in a fixed order.
    async fn brokers(&self) -> ProxyResult<Vec<String>>;

    /// Where the broker of this name is now.
    async fn locate(&self, broker: &str) -> ProxyResult<String>;

    /// Connects to `address` on behalf of `client`. `handler` takes the broker's own requests.
    async fn connect(
        &self,
        address: &str,
        client: Endpoints,
        handler: Box<dyn Handler>,
    ) -> std::io::Result<Connection>;
}

/// What the connections of one ingress share.
struct Ingress {
    core: Arc<Core>,
    backend: Arc<dyn RemotingBackend>,
    /// By connection id.
    clients: Mutex<HashMap<u64, Weak<Client>>>,
}

pub(crate) fn server(core: Arc<Core>, backend: Arc<dyn RemotingBackend>) -> Server {
    let max_buffered_bytes = core.processor.config.buffer_limit();
    let options = Options { max_buffered_bytes, is_relay: true, ..Options::default() };
    let ingress = Arc::new(Ingress { core, backend, clients: Mutex::default() });
    Server::new(options, move |connection| {
        let client = Arc::new(Client::new(ingress.clone(), connection));
        ingress.clients.lock().insert(client.connection.id(), Arc::downgrade(&client));
        ProxyRemotingDispatcher { client, heartbeat_bytes: 0 }
    })
}

/// Answers the requests of one client.
struct ProxyRemotingDispatcher {
    client: Arc<Client>,
    /// The size of the last heartbeat, which `client` keeps.
    heartbeat_bytes: usize,
}

impl Handler for ProxyRemotingDispatcher {
    fn handle(&mut self, request: &Frame, responder: Responder<'_>) -> Answered {
        let operation = match Operation::of(request) {
            Ok(operation) => operation,
            Err(refusal) => return responder.send(refusal),
        };
        if operation.code == RequestCode::Heartbeat {
            self.heartbeat_bytes = request.body.len();
        }
        let (client, request) = (self.client.clone(), request.clone());
        let answer = async move { gated(&client, operation, &request).await };
        match operation.area {
            Area::LongPoll => responder.long_poll(answer),
            _ => responder.later(answer),
        }
    }

    fn held_bytes(&self, _: bool) -> usize {
        // As it came, and parsed.
        2 * self.heartbeat_bytes
    }
}

impl Drop for ProxyRemotingDispatcher {
    fn drop(&mut self) {
        self.client.ingress.clients.lock().remove(&self.client.connection.id());
    }
}

async fn gated(client: &Client, operation: Operation, request: &Frame) -> Reply {
    let topic = operations::topic_of(request);
    let call = Call {
        operation: operation.name,
        peer: client.connection.endpoints().peer,
        topics: topic.as_slice(),
        group: operations::group_of(request),
        envelope: Envelope::Remoting(request),
    };
    let mut passage = client.ingress.core.gate.begin(&call, || operations::traceparent_of(request));
    let reply: Reply = match passage.admit(operation.area).await {
        Ok(()) if operation.area == Area::LongPoll => {
            let served = Box::pin(client.serve(operation, request));
            client.ingress.core.gate.unless_revoked(&call, served).await.map(Reply::from).into()
        }
        Ok(()) => client.serve(operation, request).await.into(),
        Err(refusal) => refusal.into(),
    };
    passage.outcome = match reply.status() {
        ResponseCode::SUCCESS
        | ResponseCode::PULL_NOT_FOUND
        | ResponseCode::PULL_RETRY_IMMEDIATELY
        | ResponseCode::POLLING_TIMEOUT => Outcome::Succeeded,
        ResponseCode(code) => Outcome::Failed(code),
    };
    reply
}

impl From<ProxyError> for Reply {
    fn from(error: ProxyError) -> Self {
        let code = match error.code() {
            Code::Unauthorized | Code::Forbidden => ResponseCode::NO_PERMISSION,
            Code::TopicNotFound => ResponseCode::TOPIC_NOT_EXIST,
            Code::TooManyRequests => ResponseCode::SYSTEM_BUSY,
            // A producer takes this one as its cue to try another broker.
            code if code >= Code::InternalError => ResponseCode::SERVICE_NOT_AVAILABLE,
            _ => ResponseCode::INVALID_PARAMETER,
        };
        Self::new(code, error)
    }
}
