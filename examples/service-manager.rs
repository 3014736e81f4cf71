//! A `ServiceManager` of one's own: a gRPC proxy that masks digits before a message is stored,
//! and leaves all else to the manager behind it.
//!
//! Run it with `cargo run -p rocketmq-examples --example service-manager`.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rocketmq_stack::common::{GroupConfig, Message, MessageQueue, RecallHandle, Receipt, sys_flag};
use rocketmq_stack::proxy::proto::{self, Code};
use rocketmq_stack::proxy::{
    Channel, Delivery, Lease, LiteChange, LocalServiceManager, Notices, Place, ProxyConfig,
    ProxyError, ProxyResult, ProxyRuntime, Pull, Pulled, Receive, Route, Sent, ServiceManager,
    Session, Verdict,
};
use rocketmq_stack::runtime::BoxError;
use rocketmq_stack::testing::TestBroker;

/// For a cluster, `M` would be a `ClusterServiceManager`.
struct Masking<M>(M);

#[async_trait]
impl<M: ServiceManager> ServiceManager for Masking<M> {
    async fn send(&self, broker: &str, queue_id: u32, message: Message<'_>) -> ProxyResult<Sent> {
        if message.sys_flag & sys_flag::COMPRESSED != 0 {
            return Err(ProxyError::new(Code::BadRequest, "a compressed body cannot be masked"));
        }
        let mask = |&byte: &u8| if byte.is_ascii_digit() { b'*' } else { byte };
        let body: Vec<u8> = message.body.iter().map(mask).collect();
        self.0.send(broker, queue_id, Message { body: &body, ..message }).await
    }

    async fn route(&self, topic: &str) -> ProxyResult<Arc<Route>> {
        self.0.route(topic).await
    }

    async fn group(&self, group: &str) -> ProxyResult<Arc<GroupConfig>> {
        self.0.group(group).await
    }

    async fn receive(&self, request: &Receive<'_>) -> ProxyResult<Vec<Delivery>> {
        self.0.receive(request).await
    }

    async fn ack(&self, lease: &Lease) -> ProxyResult<()> {
        self.0.ack(lease).await
    }

    async fn change_invisible(
        &self,
        lease: &Lease,
        invisible: Duration,
        suspend: bool,
    ) -> ProxyResult<Receipt> {
        self.0.change_invisible(lease, invisible, suspend).await
    }

    async fn dead_letter(&self, lease: &Lease) -> ProxyResult<()> {
        self.0.dead_letter(lease).await
    }

    async fn pull(&self, request: &Pull<'_>) -> ProxyResult<Pulled> {
        self.0.pull(request).await
    }

    async fn commit_offset(&self, group: &str, queue: &MessageQueue, to: u64) -> ProxyResult<()> {
        self.0.commit_offset(group, queue, to).await
    }

    async fn committed_offset(
        &self,
        group: &str,
        queue: &MessageQueue,
    ) -> ProxyResult<Option<u64>> {
        self.0.committed_offset(group, queue).await
    }

    async fn find_offset(&self, queue: &MessageQueue, place: Place) -> ProxyResult<u64> {
        self.0.find_offset(queue, place).await
    }

    async fn end_transaction(&self, verdict: &Verdict<'_>) -> ProxyResult<()> {
        self.0.end_transaction(verdict).await
    }

    async fn recall(&self, handle: &RecallHandle) -> ProxyResult<()> {
        self.0.recall(handle).await
    }

    async fn change_lite_subscription(&self, change: &LiteChange<'_>) -> ProxyResult<()> {
        self.0.change_lite_subscription(change).await
    }

    async fn client_seen(&self, session: &Arc<Session>, notices: &Notices) {
        self.0.client_seen(session, notices).await;
    }

    async fn client_left(&self, session: &Session) {
        self.0.client_left(session).await;
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let mq = TestBroker::start().await;
    let mut config = ProxyConfig::default();
    config.grpc.listen_addr.set_port(0);
    let services = Masking(LocalServiceManager::new(mq.broker(), "127.0.0.1:0".parse()?));
    let builder = ProxyRuntime::builder(config).with_service_manager(Arc::new(services));
    let proxy = builder.build().start().await?;

    // Any gRPC client of RocketMQ 5 would do. These are the generated stubs.
    let mut client = Channel::connect(&proxy.grpc_addr().to_string(), "till").await?;
    let system = proto::SystemProperties { message_id: "01".into(), ..Default::default() };
    let message = proto::Message {
        topic: Some(proto::Resource { name: "payments".into(), ..Default::default() }),
        system_properties: Some(system),
        body: "card 4111 1111".into(),
        ..Default::default()
    };
    client.send_message(proto::SendMessageRequest { messages: vec![message] }).await?;

    let stored = mq.await_messages("payments", 1).await[0].text()?;
    println!("the broker has: {stored}");
    assert_eq!(stored, "card **** ****");
    Ok(proxy.shutdown().await?)
}

#[test]
fn it_runs() -> Result<(), BoxError> {
    main()
}
