//! Our own transports: a pool for each provider. `dubbo://` has two planes, and Triple one.

mod blocking;
mod demux;
mod peer;
#[cfg(feature = "triple")]
mod triple;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use foldhash::HashMap;
use parking_lot::RwLock;

use self::peer::Peer;
use super::{CallError, DubboTransport, Endpoint, Invocation, Metric, Metrics, Reply};
use crate::config::Plane;
use crate::runtime::Runtime;
use crate::wire::body;
use crate::wire::frame::{Frame, TooLarge};
use crate::workers::{Bounds, Workers};
use crate::{ConsumerConfig, Status};

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

pub(super) fn transport(
    config: Arc<ConsumerConfig>,
    runtime: Arc<Runtime>,
    metrics: Arc<Metrics>,
) -> Arc<dyn DubboTransport> {
    let workers = Workers::new(Bounds {
        core: config.async_workers,
        max: config.async_workers,
        queue: config.async_queue_capacity,
        idle_timeout: config.idle_connection_ttl,
        stack_bytes: config.thread_stack_bytes,
    });
    let resources =
        Arc::new(Resources { config, runtime, metrics, workers, next_id: AtomicU64::new(1) });
    let transport: Arc<dyn DubboTransport> = match resources.config.plane {
        Plane::Blocking => Pools::<blocking::BlockingPool>::start(&resources),
        Plane::TokioDemux => Pools::<demux::DemuxPool>::start(&resources),
    };
    #[cfg(feature = "triple")]
    let transport = triple::beside(transport, &resources);
    transport
}

/// What the pools of a consumer share.
struct Resources {
    config: Arc<ConsumerConfig>,
    runtime: Arc<Runtime>,
    metrics: Arc<Metrics>,
    /// Starts no thread unless the blocking plane gives it a job.
    workers: Workers,
    next_id: AtomicU64,
}

impl Resources {
    fn next_id(&self) -> u64 {
        self.next_id.fetch_add(1, Relaxed)
    }
}

/// A request on its way to a connection.
struct Outgoing {
    id: u64,
    frame: Vec<u8>,
    wants_reply: bool,
    timeout: Duration,
    deadline: Instant,
    may_block: bool,
}

/// The reply, if one was wanted.
type Outcome = Result<Option<Frame>, CallError>;

/// The connections to one provider.
trait Pool: Send + Sync + 'static {
    const GAUGE: Metric;

    fn new(peer: Arc<Peer>) -> Self;
    fn peer(&self) -> &Peer;
    /// Lets go of connections that are no longer wanted, and says whether any is left.
    fn sweep(&self) -> bool;
    /// Closes what aborting the runtime's tasks does not.
    fn close(&self) {}
}

/// A pool that carries `dubbo://` frames.
trait FramePool: Pool {
    fn send(self: Arc<Self>, request: Outgoing) -> impl Future<Output = Outcome> + Send;
}

struct Pools<P> {
    resources: Arc<Resources>,
    /// `None` once closed.
    pools: RwLock<Option<HashMap<Arc<str>, Arc<P>>>>,
}

impl<P: Pool> Pools<P> {
    fn start(resources: &Arc<Resources>) -> Arc<Self> {
        let this = Arc::new(Self {
            resources: resources.clone(),
            pools: RwLock::new(Some(HashMap::default())),
        });
        this.resources.runtime.spawn(Self::sweep(Arc::downgrade(&this)));
        this
    }

    async fn sweep(this: Weak<Self>) {
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            let Some(this) = this.upgrade() else { return };
            let Some(pools) = &mut *this.pools.write() else { return };
            pools.retain(|_, pool| {
                pool.sweep() || Arc::strong_count(pool) > 1 || pool.peer().avoided_until().is_some()
            });
            this.resources.metrics.set(P::GAUGE, pools.len());
        }
    }

    fn pool(&self, address: &Arc<str>) -> Result<Arc<P>, CallError> {
        if let Some(pool) = self.pools.read().as_ref().and_then(|pools| pools.get(address)) {
            return Ok(pool.clone());
        }
        let mut pools = self.pools.write();
        let pools = pools.as_mut().ok_or(CallError::Closed)?;
        let new = || P::new(Peer::new(address.clone(), self.resources.clone()).into()).into();
        let pool = pools.entry(address.clone()).or_insert_with(new).clone();
        self.resources.metrics.set(P::GAUGE, pools.len());
        Ok(pool)
    }

    fn peer_avoided_until(&self, address: &str) -> Option<Instant> {
        self.pools.read().as_ref()?.get(address)?.peer().avoided_until()
    }

    fn close_all(&self) {
        let pools = self.pools.write().take();
        pools.iter().flat_map(HashMap::values).for_each(|pool| pool.close());
        self.resources.metrics.set(P::GAUGE, 0);
    }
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
        let path = provider.path.as_deref().unwrap_or(invocation.service.interface());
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
