//! Keeps a proxy's users and policies those of its brokers.

use std::time::Duration;

use rocketmq_auth::{Guard, Roster};
use rocketmq_remoting::{Frame, RequestCode};
use serde::de::DeserializeOwned;

use super::ClusterServiceManager;
use super::brokers::{Brokers, malformed};
use crate::ProxyResult;

/// A time to live of 0 suits a cache, but not a loop.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

impl ClusterServiceManager {
    /// Has `guard` mirror the brokers' users: once before this returns, and then each time that
    /// cached metadata expires. While no broker answers, it keeps those that it has.
    pub async fn mirror_users(&self, guard: Guard) {
        let cluster = self.cluster.clone();
        let mut was_failing = refresh(&cluster.brokers, &guard, false).await;
        self.cluster.tasks.spawn_until_stopped(async move {
            loop {
                tokio::time::sleep(cluster.brokers.config.metadata_cache_ttl.max(SHORTEST_PAUSE))
                    .await;
                was_failing = refresh(&cluster.brokers, &guard, was_failing).await;
            }
        });
    }
}

/// Says whether it failed.
async fn refresh(brokers: &Brokers, guard: &Guard, was_failing: bool) -> bool {
    let refreshed = fetch(brokers).await.map(|roster| guard.mirror(roster));
    match &refreshed {
        Ok(()) if was_failing => tracing::info!("read the brokers' users"),
        Err(error) if !was_failing => tracing::warn!(%error, "cannot read the brokers' users"),
        _ => {}
    }
    refreshed.is_err()
}

async fn fetch(brokers: &Brokers) -> ProxyResult<Roster> {
    let names = brokers.of_cluster().await?;
    let users = list(&brokers.call_any(&names, &RequestCode::ListUsers).await?)?;
    let acls = list(&brokers.call_any(&names, &RequestCode::ListAcls).await?)?;
    Roster::from_lists(users, acls).map_err(malformed)
}

/// Apache's broker sends no body for an empty list.
fn list<T: DeserializeOwned>(reply: &Frame) -> ProxyResult<Vec<T>> {
    if reply.body.is_empty() { Ok(Vec::new()) } else { reply.json().map_err(malformed) }
}
