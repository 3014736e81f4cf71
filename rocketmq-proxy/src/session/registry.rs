//! Where sessions are kept.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::RwLock;
use rocketmq_common::Timestamp;

use crate::{ProxyResult, Session};

/// The sessions of one proxy, by client id. A host supplies its own to watch or limit them.
#[async_trait]
pub trait ClientSessionRegistry: Send + Sync + 'static {
    /// The session of `client_id`, made if there is none. An error refuses the client's request.
    async fn open(&self, client_id: &str, now: Timestamp) -> ProxyResult<Arc<Session>>;

    /// The session of `client_id`, if it has one.
    async fn get(&self, client_id: &str) -> Option<Arc<Session>>;

    /// Forgets a client that has said goodbye or fallen silent.
    async fn remove(&self, client_id: &str) -> Option<Arc<Session>>;

    /// Every session.
    async fn all(&self) -> Vec<Arc<Session>>;
}

/// The registry that a proxy has unless it is given another.
#[derive(Debug, Default)]
pub struct InMemorySessionRegistry(RwLock<HashMap<String, Arc<Session>>>);

#[async_trait]
impl ClientSessionRegistry for InMemorySessionRegistry {
    async fn open(&self, client_id: &str, now: Timestamp) -> ProxyResult<Arc<Session>> {
        if let Some(session) = self.0.read().get(client_id) {
            return Ok(session.clone());
        }
        let new = || Arc::new(Session::new(client_id, now));
        Ok(self.0.write().entry(client_id.to_owned()).or_insert_with(new).clone())
    }

    async fn get(&self, client_id: &str) -> Option<Arc<Session>> {
        self.0.read().get(client_id).cloned()
    }

    async fn remove(&self, client_id: &str) -> Option<Arc<Session>> {
        self.0.write().remove(client_id)
    }

    async fn all(&self) -> Vec<Arc<Session>> {
        self.0.read().values().cloned().collect()
    }
}
