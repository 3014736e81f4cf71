//! The `dubbo://` transport: a call becomes a frame for either plane, and a frame its reply.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;

use super::pools::{Pool, Pools};
use crate::Status;
use crate::consumer::{CallError, DubboTransport, Endpoint, Invocation, Reply};
use crate::wire::body;
use crate::wire::frame::{Frame, TooLarge};

/// A request on its way to a connection.
pub struct Outgoing {
    pub id: u64,
    pub frame: Vec<u8>,
    pub wants_reply: bool,
    pub timeout: Duration,
    pub deadline: Instant,
    pub may_block: bool,
}

/// The reply, if one was wanted.
pub type Outcome = Result<Option<Frame>, CallError>;

/// A pool that carries `dubbo://` frames.
pub trait FramePool: Pool {
    fn send(self: Arc<Self>, request: Outgoing) -> impl Future<Output = Outcome> + Send;
}

#[async_trait]
impl<P: FramePool> DubboTransport for Pools<P> {
    async fn call(
        &self,
        provider: &Endpoint,
        invocation: &Invocation<'_>,
    ) -> Result<Reply, CallError> {
        let Invocation { timeout, deadline, may_block, .. } = *invocation;
        let id = self.resources.next_id();
        let path = invocation.path_at(provider);
        let frame = body::write_call(id, path, invocation).map_err(CallError::Encode)?;
        let request = Outgoing {
            id,
            frame,
            wants_reply: !invocation.method.is_one_way(),
            timeout,
            deadline,
            may_block,
        };

        let Some(Frame { header, body }) = self.pool(&provider.address)?.send(request).await?
        else {
            return Ok(Reply::nothing());
        };
        let body =
            body.map_err(|TooLarge { bytes, limit }| CallError::ResponseTooLarge { bytes, limit })?;
        if header.status != Status::OK {
            let message =
                body::read_text(header, &body).unwrap_or_else(|| "no readable reason".into());
            return Err(CallError::Refused {
                address: provider.address.clone(),
                status: header.status,
                message,
            });
        }
        body::read_reply(header, &body).map_err(CallError::Decode)
    }

    async fn connect(&self, provider: &Endpoint, deadline: Instant) -> Result<(), CallError> {
        let (id, timeout) =
            (self.resources.next_id(), deadline.saturating_duration_since(Instant::now()));
        let nothing = Outgoing {
            id,
            frame: Vec::new(),
            wants_reply: false,
            timeout,
            deadline,
            may_block: false,
        };
        self.pool(&provider.address)?.send(nothing).await.map(drop)
    }

    fn avoided_until(&self, provider: &Endpoint) -> Option<Instant> {
        self.peer_avoided_until(&provider.address)
    }

    fn close(&self) {
        self.close_all();
        self.resources.workers.close();
    }
}
