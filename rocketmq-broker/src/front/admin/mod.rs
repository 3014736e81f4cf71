//! The requests of `mqadmin`, the dashboard and the exporter.

mod clients;
mod groups;
mod held;
mod latency;
mod logging;
mod pages;
mod progress;
mod replication;
mod runtime;
mod statistics;
mod topics;

pub(crate) use logging::LogControl;
pub(super) use pages::Pages;
pub(super) use replication::{epochs, ha_status};
pub(super) use statistics::Statistics;

use super::{Outcome, Session};
use crate::QueueRef;

impl Session {
    /// When the message before `offset` was stored, or 0 if there is none.
    pub(super) async fn time_before(&self, queue: QueueRef<'_>, offset: u64) -> Outcome<u64> {
        let Some(previous) = offset.checked_sub(1) else { return Ok(0) };
        Ok(self.broker.stored_at(queue, previous).await?.unwrap_or_default().0)
    }
}
