//! The requests of `mqadmin`, the dashboard and the exporter.

mod clients;
mod groups;
mod latency;
mod pages;
mod progress;
mod runtime;
mod statistics;
mod topics;

pub(super) use pages::Pages;
use rocketmq_remoting::Reply;
pub(super) use runtime::disk_space;
pub(super) use statistics::Statistics;

use super::{Outcome, Session, codes};
use crate::{Broker, QueueRef};

impl Session {
    /// Builds a reply that may list very many things on a thread of its own, so that no send waits.
    async fn listing(&self, build: impl FnOnce(&Broker) -> Reply + Send + 'static) -> Outcome {
        let broker = self.broker.clone();
        tokio::task::spawn_blocking(move || build(&broker)).await.map_err(codes::failed)
    }

    /// When the message before `offset` was stored, or 0 if there is none.
    pub(super) async fn time_before(&self, queue: QueueRef<'_>, offset: u64) -> Outcome<u64> {
        let Some(previous) = offset.checked_sub(1) else { return Ok(0) };
        Ok(self.broker.stored_at(queue, previous).await?.unwrap_or_default().0)
    }
}
