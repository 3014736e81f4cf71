//! Where sessions are kept.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::RwLock;
use rocketmq_common::Timestamp;

use crate::proto::Code;
use crate::{ProxyError, ProxyResult, Session};

const MAX_SESSIONS: usize = 100_000;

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
        let mut sessions = self.0.write();
        if sessions.len() >= MAX_SESSIONS {
            let limit = format_args!("the proxy has its limit of {MAX_SESSIONS} sessions");
            return Err(ProxyError::new(Code::TooManyRequests, limit));
        }
        let new = || Arc::new(Session::new(client_id, now));
        Ok(sessions.entry(client_id.to_owned()).or_insert_with(new).clone())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn one_session_more_than_the_limit_is_refused_and_the_others_go_on() {
        let (registry, now) = (InMemorySessionRegistry::default(), Timestamp(0));
        for number in 0..MAX_SESSIONS {
            registry.open(&number.to_string(), now).await.unwrap();
        }
        let refusal = registry.open("more", now).await.unwrap_err().to_string();
        assert!(refusal.contains("limit of 100000 sessions"), "{refusal}");
        registry.open("0", now).await.unwrap();
        registry.remove("0").await;
        registry.open("more", now).await.unwrap();
    }
}
