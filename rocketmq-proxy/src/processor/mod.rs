//! The rules of each RPC: what is valid, what it asks of the [`ServiceManager`], and what it
//! answers. Nothing here knows of sockets, or whether the broker is in this process.

pub(crate) mod check;
mod clients;
mod incoming;
mod leases;
mod offsets;
pub(crate) mod outgoing;
mod producer;
mod receive;
mod routes;
mod settings;

use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use rocketmq_common::Clock;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

pub(crate) use self::receive::Parts;
use crate::proto::{Code, Status};
use crate::{
    ClientSessionRegistry, Notices, ProxyConfig, ProxyError, ProxyResult, ServiceManager, Session,
};

/// How many messages or leases of one request or session are worked on at once.
const FAN_OUT: usize = 64;
const MAX_CLIENT_ID_BYTES: usize = 512;
/// Of all sessions together.
const MAX_KEPT_SETTINGS_BYTES: usize = 256 << 20;

pub(crate) struct MessagingProcessor {
    pub config: ProxyConfig,
    pub services: Arc<dyn ServiceManager>,
    pub notices: Notices,
    clock: Clock,
    /// Cancelled when the proxy stops, which ends long polls and telemetry streams.
    pub stopping: CancellationToken,
    /// Spreads unordered messages over the queues.
    turn: AtomicU64,
    /// A permit for each byte of settings that sessions may still keep.
    settings_room: Arc<Semaphore>,
}

/// Who makes a request, and how long they will wait.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Caller<'a> {
    pub client_id: &'a str,
    pub peer: SocketAddr,
    /// The address that the client's connection reached.
    pub local: SocketAddr,
    pub timeout: Option<Duration>,
}

impl MessagingProcessor {
    pub fn new(
        config: ProxyConfig,
        services: Arc<dyn ServiceManager>,
        sessions: Arc<dyn ClientSessionRegistry>,
        clock: Clock,
        stopping: CancellationToken,
    ) -> Self {
        let notices = Notices { sessions, max_body_bytes: config.grpc.max_delivered_body() };
        let (turn, settings_room) =
            (AtomicU64::new(0), Semaphore::new(MAX_KEPT_SETTINGS_BYTES).into());
        Self { config, services, notices, clock, stopping, turn, settings_room }
    }

    fn sessions(&self) -> &dyn ClientSessionRegistry {
        &*self.notices.sessions
    }

    /// The caller's session, which this request keeps alive.
    pub async fn session(&self, caller: Caller<'_>) -> ProxyResult<Arc<Session>> {
        let now = self.clock.now();
        let session = self.sessions().open(caller.required_id()?, now).await?;
        session.touch(now, caller.peer);
        Ok(session)
    }
}

impl<'a> Caller<'a> {
    fn required_id(&self) -> ProxyResult<&'a str> {
        if (1..=MAX_CLIENT_ID_BYTES).contains(&self.client_id.len()) {
            return Ok(self.client_id);
        }
        let problem =
            format_args!("this header is required, with {MAX_CLIENT_ID_BYTES} bytes at most");
        Err(ProxyError::field(Code::ClientIdRequired, "x-mq-client-id", problem))
    }
}

/// The results of `work` on each of `count` entries. Boxed, so that a request with one entry does
/// not carry its size.
fn fan_out<F: Future>(
    count: usize,
    work: impl Fn(usize) -> F,
) -> Pin<Box<impl Future<Output = Vec<F::Output>>>> {
    Box::pin(stream::iter(0..count).map(work).buffered(FAN_OUT).collect())
}

/// The status of a request with entries: theirs if they agree.
fn overall<'a>(entries: impl Iterator<Item = &'a Option<Status>>) -> Option<Status> {
    let mut statuses = entries.flatten();
    let first = statuses.next()?;
    Some(match statuses.all(|status| status.code == first.code) {
        true => first.clone(),
        false => ProxyError::new(Code::MultipleResults, "see the status of each entry").into(),
    })
}

fn status_of(result: ProxyResult<()>) -> Option<Status> {
    Some(result.map_or_else(Status::from, |()| Status::ok()))
}
