//! Our own transports: a pool for each provider. `dubbo://` has two planes, and Triple one.

mod blocking;
mod demux;
mod framed;
mod peer;
mod pools;
#[cfg(feature = "triple")]
mod triple;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use self::pools::Pools;
use super::{DubboTransport, Metrics};
use crate::ConsumerConfig;
use crate::config::Plane;
use crate::runtime::Runtime;
use crate::workers::{Bounds, Workers};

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
