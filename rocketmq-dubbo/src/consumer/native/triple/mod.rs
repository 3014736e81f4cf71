//! The `tri://` transport: each call is a stream on a shared HTTP/2 connection.

mod exchange;
mod link;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{mpsc, oneshot};

use self::exchange::{Failure, Outgoing, Received};
use self::link::Queued;
use super::Resources;
use super::peer::Peer;
use super::pools::{Pool, Pools};
use crate::consumer::{Endpoint, Invocation, Metric, Reply};
use crate::{CallError, DubboTransport, Protocol};

/// A transport that carries calls to Triple providers, and leaves the rest to `others`.
pub(super) fn beside(
    others: Arc<dyn DubboTransport>,
    resources: &Arc<Resources>,
) -> Arc<dyn DubboTransport> {
    Arc::new(Triple { pools: Pools::start(resources), others })
}

struct Triple {
    pools: Arc<Pools<TriplePool>>,
    others: Arc<dyn DubboTransport>,
}

fn is_triple(provider: &Endpoint) -> bool {
    provider.protocol == Protocol::Triple.scheme()
}

#[async_trait]
impl DubboTransport for Triple {
    async fn call(
        &self,
        provider: &Endpoint,
        invocation: &Invocation<'_>,
    ) -> Result<Reply, CallError> {
        if !is_triple(provider) {
            return self.others.call(provider, invocation).await;
        }
        let pool = self.pools.pool(&provider.address)?;
        let request = || Outgoing::new(provider, invocation).map(Some).map_err(CallError::Encode);
        match pool.send(request).await? {
            Some(received) => {
                received.into_reply(provider, invocation, &self.pools.resources.config)
            }
            None => Ok(Reply::nothing()),
        }
    }

    async fn connect(&self, provider: &Endpoint, deadline: Instant) -> Result<(), CallError> {
        if !is_triple(provider) {
            return self.others.connect(provider, deadline).await;
        }
        self.pools.pool(&provider.address)?.send(|| Ok(None)).await.map(drop)
    }

    fn avoided_until(&self, provider: &Endpoint) -> Option<Instant> {
        if !is_triple(provider) {
            return self.others.avoided_until(provider);
        }
        self.pools.peer_avoided_until(&provider.address)
    }

    fn close(&self) {
        self.pools.close_all();
        self.others.close();
    }
}

struct TriplePool {
    peer: Arc<Peer>,
    /// The queue of each connection, which is closed when that takes no more calls.
    lanes: Box<[Mutex<Option<mpsc::Sender<Queued>>>]>,
    turn: AtomicUsize,
}

impl Pool for TriplePool {
    const GAUGE: Metric = Metric::TripleEndpointPools;

    fn new(peer: Arc<Peer>) -> Self {
        let lanes = std::iter::repeat_with(Mutex::default);
        let lanes = lanes.take(peer.resources.config.connections_per_endpoint).collect();
        Self { peer, lanes, turn: AtomicUsize::new(0) }
    }

    fn peer(&self) -> &Peer {
        &self.peer
    }

    fn sweep(&self) -> bool {
        self.lanes.iter().any(|lane| lane.lock().as_ref().is_some_and(|queue| !queue.is_closed()))
    }
}

impl TriplePool {
    /// Sends what `request` makes. If a closing connection turns it away, the next one gets it.
    async fn send(
        &self,
        request: impl Fn() -> Result<Option<Outgoing>, CallError>,
    ) -> Result<Option<Received>, CallError> {
        let lane = self.turn.fetch_add(1, Relaxed) % self.lanes.len();
        let mut is_first = true;
        loop {
            let (done, outcome) = oneshot::channel();
            self.enqueue(lane, Queued { request: request()?, done })?;
            return match outcome.await.map_err(|_| CallError::Closed)? {
                Ok(received) => Ok(received),
                Err(Failure::TurnedAway(_)) if std::mem::take(&mut is_first) => {
                    self.peer.count(Metric::StaleConnectionRetries);
                    continue;
                }
                Err(Failure::TurnedAway(cause)) => Err(self.peer.unreachable(cause)),
                Err(Failure::Final(error)) => Err(error),
            };
        }
    }

    fn enqueue(&self, index: usize, mut call: Queued) -> Result<(), CallError> {
        let mut lane = self.lanes[index].lock();
        if let Some(queue) = &*lane {
            call = match queue.try_send(call) {
                Ok(()) => return Ok(()),
                Err(TrySendError::Closed(call)) => call,
                Err(TrySendError::Full(_)) => {
                    return Err(CallError::Overloaded("native-async-queue-capacity"));
                }
            };
        }
        let resources = &self.peer.resources;
        let (queue, calls) = mpsc::channel(resources.config.async_queue_capacity);
        _ = lane.insert(queue).try_send(call);
        resources.runtime.spawn(link::run(self.peer.clone(), calls, self.peer.idle_ttl(index)));
        Ok(())
    }
}
