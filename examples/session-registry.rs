//! A `ClientSessionRegistry` of one's own: a gRPC proxy that seats only so many clients.
//!
//! Run it with `cargo run -p rocketmq-examples --example session-registry`.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use rocketmq_stack::common::Timestamp;
use rocketmq_stack::proxy::proto::{Code, HeartbeatRequest, NotifyClientTerminationRequest};
use rocketmq_stack::proxy::{
    Channel, ClientSessionRegistry, ProxyConfig, ProxyError, ProxyMode, ProxyResult, ProxyRuntime,
    Session, Stubs,
};
use rocketmq_stack::runtime::BoxError;
use tokio::sync::Mutex;

struct Seats {
    limit: usize,
    taken: Mutex<HashMap<String, Arc<Session>>>,
}

#[async_trait]
impl ClientSessionRegistry for Seats {
    async fn open(&self, client_id: &str, now: Timestamp) -> ProxyResult<Arc<Session>> {
        let mut taken = self.taken.lock().await;
        if taken.len() >= self.limit && !taken.contains_key(client_id) {
            return Err(ProxyError::new(Code::TooManyRequests, "every seat is taken"));
        }
        let arrival = || Arc::new(Session::new(client_id, now));
        Ok(taken.entry(client_id.to_owned()).or_insert_with(arrival).clone())
    }

    async fn get(&self, client_id: &str) -> Option<Arc<Session>> {
        self.taken.lock().await.get(client_id).cloned()
    }

    async fn remove(&self, client_id: &str) -> Option<Arc<Session>> {
        println!("{client_id} has left");
        self.taken.lock().await.remove(client_id)
    }

    async fn all(&self) -> Vec<Arc<Session>> {
        self.taken.lock().await.values().cloned().collect()
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let data = tempfile::tempdir()?;
    let mut config = ProxyConfig { mode: ProxyMode::Local, ..ProxyConfig::default() };
    config.grpc.listen_addr.set_port(0);
    config.local.broker_listen_port = Some(0);
    config.local.store_root_dir = Some(data.path().into());
    let seats = Arc::new(Seats { limit: 1, taken: Mutex::default() });
    let proxy = ProxyRuntime::builder(config).with_session_registry(seats).build().start().await?;

    let address = proxy.grpc_addr().to_string();
    let mut early = Channel::connect(&address, "early").await?;
    let mut late = Channel::connect(&address, "late").await?;
    assert_eq!(heartbeat(&mut early).await?, Code::Ok);
    assert_eq!(heartbeat(&mut late).await?, Code::TooManyRequests);
    early.notify_client_termination(NotifyClientTerminationRequest::default()).await?;
    assert_eq!(heartbeat(&mut late).await?, Code::Ok);
    Ok(proxy.shutdown().await?)
}

async fn heartbeat(client: &mut Stubs) -> Result<Code, BoxError> {
    let response = client.heartbeat(HeartbeatRequest::default()).await?.into_inner();
    Ok(response.status.unwrap_or_default().code())
}

#[test]
fn it_runs() -> Result<(), BoxError> {
    main()
}
