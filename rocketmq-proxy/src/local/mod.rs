//! Local mode: requests are calls of a broker's typed API in this process.

mod backend;
mod embedded;
mod errors;
mod members;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use rocketmq_broker::{
    Boundary, Broker, Claim, EndTransaction, Error, LiteAction, LiteStart, LiteSubscription, Pop,
    PopFrom, PullStatus, QueueRef, SendOptions, Start,
};
use rocketmq_common::{
    GroupConfig, Message, MessageQueue, Permission, RecallHandle, Receipt, Records, Timestamp,
};
use tokio::time::{Instant, timeout_at};

pub use self::backend::LocalRemotingBackend;
pub(crate) use self::embedded::{Embedded, start_broker};
use self::errors::blame;
use self::members::Members;
use crate::proto::offset_option::{OffsetType, Policy};
use crate::proto::{Code, LiteSubscriptionAction};
use crate::{
    BrokerQueues, Delivery, Lease, LeaseHandle, LiteChange, Notices, Place, ProxyError,
    ProxyResult, Pull, Pulled, Receive, Route, Sent, ServiceManager, Session, Verdict,
};

const MAX_PULL_BYTES: usize = 4 << 20;

/// The [`ServiceManager`] of local mode.
pub struct LocalServiceManager {
    broker: Broker,
    name: String,
    address: SocketAddr,
    members: Members,
}

impl LocalServiceManager {
    /// Serves from `broker`, which the caller runs and closes.
    ///
    /// `address` is where the broker serves remoting, which becomes part of each message's offset
    /// id. An unspecified IP address stands for the one that the producer reached.
    pub fn new(broker: Broker, address: SocketAddr) -> Self {
        let name = broker.settings().broker_name.clone();
        Self { broker, name, address, members: Members::default() }
    }

    fn check_broker(&self, broker: &str, code: Code, field: &str) -> ProxyResult<()> {
        if broker != self.name {
            return Err(ProxyError::field(
                code,
                field,
                format_args!("there is no broker {broker:?} here"),
            ));
        }
        Ok(())
    }

    fn queue<'a>(&self, queue: &'a MessageQueue) -> ProxyResult<QueueRef<'a>> {
        self.check_broker(&queue.broker_name, Code::BadRequest, "message_queue.broker")?;
        Ok(QueueRef { topic: &queue.topic, queue_id: queue.queue_id as u32 })
    }

    fn claim<'a>(&self, Lease { topic, group, handle }: &'a Lease) -> ProxyResult<Claim<'a>> {
        self.check_broker(
            &handle.receipt.broker_name,
            Code::InvalidReceiptHandle,
            "receipt_handle",
        )?;
        Ok(Claim {
            group,
            topic,
            lite_topic: handle.lite_topic.as_deref(),
            receipt: &handle.receipt,
        })
    }

    /// Waits until `topic` exists, and says whether it did before `deadline`.
    async fn created(&self, topic: &str, deadline: Instant) -> ProxyResult<bool> {
        let mut changes = self.broker.watch_topics();
        while self.route(topic).await?.provisional {
            if !matches!(timeout_at(deadline, changes.changed()).await, Ok(Ok(()))) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn bad_receipt(error: Error) -> ProxyError {
    blame(Code::InvalidReceiptHandle, "receipt_handle")(error)
}

fn bad_queue(error: Error) -> ProxyError {
    blame(Code::BadRequest, "message_queue")(error)
}

#[async_trait]
impl ServiceManager for LocalServiceManager {
    async fn route(&self, topic: &str) -> ProxyResult<Arc<Route>> {
        let (config, provisional) = match self.broker.topic(topic) {
            Ok(config) => (config, false),
            Err(_) => (Arc::new(self.broker.topic_to_be(topic)?), true),
        };
        let permission = Permission(config.permission.0 & self.broker.settings().permission.0);
        let queues =
            BrokerQueues::new(&self.name, config.read_queues, config.write_queues, permission);
        Ok(Arc::new(Route {
            brokers: vec![queues],
            message_type: config.message_type(),
            provisional,
        }))
    }

    async fn group(&self, group: &str) -> ProxyResult<Arc<GroupConfig>> {
        match self.broker.group(group) {
            Ok(config) => Ok(config),
            Err(_) => Ok(self.broker.ensure_group(group)?.stored().await?),
        }
    }

    async fn send(&self, _: &str, queue_id: u32, mut message: Message<'_>) -> ProxyResult<Sent> {
        message.store_host.set_port(self.address.port());
        if !self.address.ip().is_unspecified() {
            message.store_host = self.address;
        }
        let options = SendOptions { queue_id: Some(queue_id), ..SendOptions::default() };
        let mut deadline = None;
        let pending = loop {
            match self.broker.send(&message, &options) {
                Err(Error::Busy) => {
                    let deadline = *deadline
                        .get_or_insert_with(|| Instant::now() + self.broker.settings().send_wait);
                    Box::pin(timeout_at(deadline, self.broker.room()))
                        .await
                        .map_err(|_| Error::Busy)?;
                }
                taken => break taken?,
            }
        };
        let sent = pending.stored().await?;
        let recall_handle = sent.recall_handle.map(|handle| handle.to_string());
        Ok(Sent { queue_offset: sent.queue_offset, position: sent.position, recall_handle })
    }

    async fn receive(&self, request: &Receive<'_>) -> ProxyResult<Vec<Delivery>> {
        self.members.note_filter(&self.broker, request);
        let deadline = Instant::now() + request.wait;
        let mut pop = Pop {
            from: if request.lite {
                PopFrom::LiteTopicsOf(request.client_id)
            } else {
                PopFrom::AllQueues
            },
            max_messages: request.max_messages as usize,
            invisible: request.invisible,
            wait: request.wait,
            start: Start::Last,
            filter: &request.filter,
            attempt_id: request.attempt_id,
            ..Pop::new(&request.group.name, request.topic)
        };
        let mut popped = loop {
            match self.broker.pop(&pop).await {
                Err(Error::TopicNotFound(_)) if self.created(request.topic, deadline).await? => {
                    (pop.start, pop.wait) = (Start::First, deadline - Instant::now());
                }
                Err(Error::TopicNotFound(_)) => return Ok(Vec::new()),
                popped => break popped?,
            }
        };

        let bytes = Bytes::from(std::mem::take(&mut popped.records));
        let deliveries =
            Records(&bytes).flatten().zip(popped.receipts(&self.name)).map(|(record, receipt)| {
                Delivery {
                    record: bytes.slice_ref(record.as_bytes()),
                    handle: LeaseHandle::of(&record, receipt, request.lite),
                    retries: record.message().reconsume_times,
                }
            });
        Ok(deliveries.collect())
    }

    async fn ack(&self, lease: &Lease) -> ProxyResult<()> {
        Ok(self.broker.ack(&self.claim(lease)?).map_err(bad_receipt)?.stored().await?)
    }

    async fn change_invisible(
        &self,
        lease: &Lease,
        invisible: Duration,
        suspend: bool,
    ) -> ProxyResult<Receipt> {
        let pending = self.broker.change_invisible(&self.claim(lease)?, invisible, suspend);
        Ok(pending.map_err(bad_receipt)?.stored().await?)
    }

    async fn dead_letter(&self, lease: &Lease) -> ProxyResult<()> {
        Ok(self
            .broker
            .dead_letter(&self.claim(lease)?)
            .await
            .map_err(bad_receipt)?
            .stored()
            .await?)
    }

    async fn pull(&self, request: &Pull<'_>) -> ProxyResult<Pulled> {
        let pull = rocketmq_broker::Pull {
            group: request.group,
            queue: self.queue(&request.queue)?,
            offset: request.offset,
            max_messages: request.max_messages as usize,
            max_bytes: MAX_PULL_BYTES,
            filter: &request.filter,
            wait: request.wait,
        };
        let pulled = self.broker.pull(&pull).await.map_err(bad_queue)?;
        let bytes = Bytes::from(pulled.records);
        let records =
            Records(&bytes).flatten().map(|record| bytes.slice_ref(record.as_bytes())).collect();
        Ok(Pulled {
            records,
            next_offset: pulled.next_offset,
            out_of_range: pulled.status == PullStatus::OffsetMoved,
        })
    }

    async fn commit_offset(
        &self,
        group: &str,
        queue: &MessageQueue,
        offset: u64,
    ) -> ProxyResult<()> {
        Ok(self
            .broker
            .commit_offset(group, self.queue(queue)?, offset)
            .map_err(bad_queue)?
            .stored()
            .await?)
    }

    async fn committed_offset(
        &self,
        group: &str,
        queue: &MessageQueue,
    ) -> ProxyResult<Option<u64>> {
        Ok(self.broker.committed_offset(group, self.queue(queue)?))
    }

    async fn find_offset(&self, queue: &MessageQueue, place: Place) -> ProxyResult<u64> {
        let queue = self.queue(queue)?;
        match place {
            Place::Beginning => self.broker.offsets(queue).map(|offsets| offsets.start),
            Place::End => self.broker.offsets(queue).map(|offsets| offsets.end),
            Place::Time(time) => self.broker.offset_at(queue, time, Boundary::Lower).await,
        }
        .map_err(bad_queue)
    }

    async fn end_transaction(&self, verdict: &Verdict<'_>) -> ProxyResult<()> {
        use rocketmq_broker::Verdict::{Commit, Rollback};
        self.check_broker(&verdict.half.broker, Code::InvalidTransactionId, "transaction_id")?;
        let end = EndTransaction {
            position: verdict.half.position,
            producer_group: verdict.topic,
            topic: Some(verdict.topic),
            unique_id: Some(verdict.message_id),
            verdict: if verdict.commit { Commit } else { Rollback },
            from_check: verdict.checked,
        };
        let pending = self.broker.end_transaction(&end).await;
        Ok(pending.map_err(blame(Code::InvalidTransactionId, "transaction_id"))?.stored().await?)
    }

    async fn recall(&self, handle: &RecallHandle) -> ProxyResult<()> {
        let pending = self.broker.recall(handle).await;
        Ok(pending.map_err(blame(Code::BadRequest, "recall_handle"))?.stored().await?)
    }

    async fn change_lite_subscription(&self, change: &LiteChange<'_>) -> ProxyResult<()> {
        let &LiteChange { client_id, group, topic, lite_topics, .. } = change;
        let action = match change.action {
            LiteSubscriptionAction::PartialAdd => LiteAction::Add,
            LiteSubscriptionAction::PartialRemove => LiteAction::Remove,
            LiteSubscriptionAction::CompleteAdd => LiteAction::Replace,
            LiteSubscriptionAction::CompleteRemove => LiteAction::Clear,
        };
        let start = match change.start.and_then(|start| start.offset_type) {
            Some(OffsetType::Policy(policy)) if policy == Policy::Min as i32 => LiteStart::First,
            Some(OffsetType::Policy(policy)) if policy == Policy::Max as i32 => LiteStart::End,
            Some(OffsetType::Policy(_)) | None => LiteStart::Resume,
            Some(OffsetType::Offset(offset)) => LiteStart::Offset(offset as u64),
            Some(OffsetType::TailN(count)) => LiteStart::Tail(count as u64),
            Some(OffsetType::Timestamp(millis)) => LiteStart::Time(Timestamp(millis as u64)),
        };
        let subscription = LiteSubscription { client_id, group, topic, action, lite_topics, start };
        Ok(self.broker.subscribe_lite(&subscription).await?.stored().await?)
    }

    async fn client_seen(&self, session: &Arc<Session>, notices: &Notices) {
        self.members.join(&self.broker, session, notices);
    }

    async fn client_left(&self, session: &Session) {
        self.members.leave(&self.broker, session.client_id());
    }
}
