//! One remoting client's own connections to the brokers, and the requests that come back on them.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use rocketmq_common::Record;
use rocketmq_remoting::body;
use rocketmq_remoting::{
    Answered, Connection, Connector, Endpoints, Frame, Handler, Options, Pool, Reply, RequestCode,
    Responder, ResponseCode,
};

use super::{Ingress, RemotingBackend};
use crate::runtime::Core;
use crate::{Call, Envelope, ProxyResult};

/// How long a client may take over a broker's request, such as that for its running state.
const CALL_BACK_TIMEOUT: Duration = Duration::from_secs(30);

/// Opens a client's connections to brokers.
pub(super) struct Upstream {
    backend: Arc<dyn RemotingBackend>,
    endpoints: Endpoints,
    /// Repeated on each new connection, so that a restarted broker knows the client at once.
    pub heartbeat: Mutex<Option<(Frame, body::Heartbeat)>>,
}

impl Upstream {
    /// The connections to brokers of the client on `connection`, and what they have in common.
    pub fn pool(ingress: &Ingress, connection: &Connection) -> (Pool, Arc<Self>) {
        let (backend, endpoints) = (ingress.backend.clone(), connection.endpoints());
        let upstream = Arc::new(Self { backend, endpoints, heartbeat: Mutex::default() });
        let (client, core, shared) = (connection.clone(), ingress.core.clone(), upstream.clone());
        let call_back = move |_: &str| CallBack {
            client: client.clone(),
            core: core.clone(),
            upstream: shared.clone(),
        };
        (Pool::new(upstream.clone(), Options::default(), call_back), upstream)
    }
}

#[async_trait]
impl Connector for Upstream {
    async fn connect(
        &self,
        address: &str,
        _: Options,
        handler: Box<dyn Handler>,
    ) -> io::Result<Connection> {
        let connection = self.backend.connect(address, self.endpoints, handler).await?;
        let heartbeat = self.heartbeat.lock().as_ref().map(|(frame, _)| frame.clone());
        if let Some(Frame { fields, body, .. }) = heartbeat {
            let call = connection.start(&(RequestCode::Heartbeat, &fields), &body);
            call.map_err(io::Error::other)?.await.map_err(io::Error::other)?;
        }
        Ok(connection)
    }
}

/// Passes a broker's requests to the client.
struct CallBack {
    client: Connection,
    core: Arc<Core>,
    upstream: Arc<Upstream>,
}

impl CallBack {
    /// Behind a proxy that signs for its clients, a broker cannot tell who may see a half message.
    fn check_back(&self, request: Frame) -> impl Future<Output = ProxyResult<Reply>> + use<> {
        let (client, core) = (self.client.clone(), self.core.clone());
        let heartbeat = self.upstream.heartbeat.lock().as_ref().map(|(frame, _)| frame.clone());
        async move {
            let half = Record::parse(&request.body);
            let call = Call {
                operation: Call::CHECK_BACK,
                peer: client.endpoints().peer,
                topics: &[half.map_or("", |half| half.topic())],
                group: None,
                envelope: Envelope::Remoting(&heartbeat.unwrap_or_default()),
            };
            core.gate.authorize(&call).await?;
            _ = client.one_way(&(RequestCode::CheckTransaction, &request.fields), &request.body);
            Ok(Reply::ok())
        }
    }
}

impl Handler for CallBack {
    fn handle(&mut self, request: &Frame, responder: Responder<'_>) -> Answered {
        let Some(code) = request.request_code() else {
            return responder.send(Reply::not_supported(request));
        };
        if code == RequestCode::CheckTransaction {
            return responder.later(self.check_back(request.clone()));
        }
        if request.is_one_way() {
            _ = self.client.one_way(&(code, &request.fields), &request.body);
            return responder.send(Reply::ok());
        }
        let (client, request) = (self.client.clone(), request.clone());
        responder.later(async move {
            let answer =
                client.call(&(code, &request.fields), &request.body, CALL_BACK_TIMEOUT).await;
            answer.map_or_else(|error| Reply::new(ResponseCode::SYSTEM_ERROR, error), Reply::from)
        })
    }
}
