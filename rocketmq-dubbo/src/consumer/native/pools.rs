//! The pools of one kind: made at a provider's first call, and dropped once they are empty.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::RwLock;

use super::Resources;
use super::peer::Peer;
use crate::consumer::{CallError, Metric};

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// The connections to one provider.
pub trait Pool: Send + Sync + 'static {
    const GAUGE: Metric;

    fn new(peer: Arc<Peer>) -> Self;
    fn peer(&self) -> &Peer;
    /// Lets go of connections that are no longer wanted, and says whether any is left.
    fn sweep(&self) -> bool;
    /// Closes what aborting the runtime's tasks does not.
    fn close(&self) {}
}

/// A pool for each provider that is in use.
pub struct Pools<P> {
    pub resources: Arc<Resources>,
    /// `None` once closed.
    pools: RwLock<Option<HashMap<Arc<str>, Arc<P>>>>,
}

impl<P: Pool> Pools<P> {
    pub fn start(resources: &Arc<Resources>) -> Arc<Self> {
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

    pub fn pool(&self, address: &Arc<str>) -> Result<Arc<P>, CallError> {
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

    pub fn peer_avoided_until(&self, address: &str) -> Option<Instant> {
        self.pools.read().as_ref()?.get(address)?.peer().avoided_until()
    }

    pub fn close_all(&self) {
        let pools = self.pools.write().take();
        pools.iter().flat_map(HashMap::values).for_each(|pool| pool.close());
        self.resources.metrics.set(P::GAUGE, 0);
    }
}
