//! Handing sealed segments to the disk's [`Tier`](crate::Tier).

use std::sync::atomic::Ordering;
use std::time::Duration;

use rocketmq_common::Timestamp;

use crate::catalog::{Catalog, Segment};
use crate::disk::FileName;
use crate::error::{Error, Result};
use crate::store::{State, Store};

impl<S: State> Store<S> {
    /// Copies sealed segments to the tier, if there is one, and removes the local files of those
    /// that are older than `stay`. It can take long, and nothing else waits for it.
    pub async fn offload(&self, now: Timestamp, stay: Duration) -> Result<()> {
        let core = self.reader.core.clone();
        if core.files.disk.tier().is_none() {
            return Ok(());
        }
        let segments: Vec<_> = {
            let log = &self.lock().log;
            // A start must not depend on the tier.
            let replayed_from = core.checkpointed.load(Ordering::Relaxed);
            // A replica may yet add to its last segment.
            let last = log.catalog.segments.last().map(Segment::base);
            let settled = log.filed().iter().filter(|it| !it.is_empty() && Some(it.base()) != last);
            let stays = |it: &Segment| {
                now.since(it.last_written) < stay
                    || it.end > replayed_from
                    || is_needed(&log.catalog, it)
            };
            settled.map(|it| (it.base(), stays(it))).collect()
        };
        let offload = move || {
            let (files, failed) = (&core.files, |action, name, cause| {
                Error::io(action, core.files.disk.path(name), cause)
            });
            let Some(tier) = files.disk.tier() else { return Ok(()) };
            for (base, stays) in segments {
                core.check_running()?;
                let name = FileName::Segment(base);
                if tier.offload(base, stays).map_err(|cause| failed("offload", name, cause))? {
                    files.forget(name);
                }
            }
            tier.sweep()
                .map_err(|cause| failed("remove old copies for", FileName::TierFolder, cause))
        };
        self.reader.core.files.spawn(offload).await
    }

    /// Whether the disk has a tier.
    pub fn has_tier(&self) -> bool {
        self.reader.core.files.disk.tier().is_some()
    }
}

/// Whether it may still hold timers or half messages, which must not depend on a tier. A replica
/// that is catching up cannot know, but its master has seen to that.
fn is_needed(catalog: &Catalog, segment: &Segment) -> bool {
    !catalog.is_broken && (segment.end > catalog.released || segment.doubts > 0)
}
