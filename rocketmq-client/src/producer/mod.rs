//! Sending messages.

mod request;
mod transaction;

use std::borrow::Cow;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use rocketmq_common::compression::Codec;
use rocketmq_common::{MessageQueue, PropertiesBuf, RecallHandle, name};
use rocketmq_remoting::body::BatchEntry;
use rocketmq_remoting::header::{Recall, SendMessage, SendReply};
use rocketmq_remoting::{BoxFuture, CallError, Frame, Refusal, RequestCode, ResponseCode};
pub use transaction::{Transaction, TransactionProducer, Verdict};

use crate::backoff::Backoff;
use crate::membership::{Member, Membership};
use crate::{Client, Error, Message, Result, Route, Stored, now};

/// How many queues a topic gets when a send creates it, as with the other clients.
const NEW_TOPIC_QUEUES: u32 = 4;

/// Sends messages. Share one, or its clones, among tasks: concurrent sends are written together.
///
/// A send that fails for a passing reason is tried again, on another broker where the message
/// allows. If the first attempt was stored after all, consumers see its id twice.
#[derive(Clone)]
pub struct Producer {
    client: Client,
    group: Arc<str>,
    attempts: u32,
    compression: Option<(Codec, usize)>,
    turn: Arc<AtomicU64>,
    /// Started by the first request message, so that brokers know where to push replies.
    requester: Arc<OnceLock<Membership>>,
}

/// Where a message was stored.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sent {
    /// The id that consumers see.
    pub id: String,
    /// The id that names the broker and the position in its log.
    pub offset_id: String,
    /// The queue.
    pub queue: MessageQueue,
    /// The place in that queue. It means nothing for a message that is not visible yet.
    pub queue_offset: u64,
    /// For a timer message, what [`Producer::recall`] needs.
    pub recall_handle: Option<String>,
}

/// One request's worth of messages, ready for any queue.
struct Parcel<'a> {
    code: RequestCode,
    topic: &'a str,
    target: Target<'a>,
    id: String,
    properties: PropertiesBuf,
    flag: i32,
    sys_flag: i32,
    body: Cow<'a, [u8]>,
    /// Who the broker must know before it takes the message, because it will call back.
    sender: Option<&'a Member>,
}

#[derive(Clone, Copy)]
enum Target<'a> {
    Anywhere,
    ByKey(&'a str),
    Queue(&'a str, i32),
}

impl Client {
    /// A producer with default settings.
    pub fn producer(&self) -> Producer {
        Producer {
            client: self.clone(),
            group: "rust-producer".into(),
            attempts: 3,
            compression: None,
            turn: Arc::new(fastrand::u64(..1 << 32).into()),
            requester: Arc::default(),
        }
    }
}

impl Producer {
    /// Sets how often a send is tried in all. 3 by default; with 1, nothing is ever stored twice.
    #[must_use]
    pub fn attempts(self, attempts: u32) -> Self {
        Self { attempts, ..self }
    }

    /// Compresses bodies of at least `min_bytes`, except in batches. Off by default.
    ///
    /// The Go and C++ remoting clients read only [`Codec::Zlib`], and none reads [`Codec::Gzip`].
    #[must_use]
    pub fn compress(self, codec: Codec, min_bytes: usize) -> Self {
        Self { compression: Some((codec, min_bytes)), ..self }
    }

    /// Sends a message, and returns once a broker has stored it.
    ///
    /// Queues take turns, except that a message group or a lite topic always has the same one.
    pub async fn send(&self, message: &Message) -> Result<Sent> {
        self.deliver(&self.pack(message, &[])?).await
    }

    /// Sends a message to one queue of its topic.
    pub async fn send_to(&self, message: &Message, queue: &MessageQueue) -> Result<Sent> {
        if queue.topic != message.topic {
            return Err(Error::invalid("the queue belongs to another topic than the message"));
        }
        let target = Target::Queue(&queue.broker_name, queue.queue_id);
        self.deliver(&Parcel { target, ..self.pack(message, &[])? }).await
    }

    /// Queues a message and expects no answer, so it may be lost without notice. Before the program
    /// ends, [`Client::close`] writes out what is still queued.
    pub async fn send_one_way(&self, message: &Message) -> Result<()> {
        let parcel = self.pack(message, &[])?;
        let route = self.route(parcel.topic).await?;
        let (broker, queue_id) = self.choose(&route, &parcel)?;
        // The same way as other sends, so that none of them overtakes it.
        if self.send_locally(&parcel, broker, queue_id).is_some() {
            tokio::task::coop::consume_budget().await;
            return Ok(());
        }
        let connection = self.client.broker_connection(broker).await?;
        // A broker that reads nothing for this long shows as a backlog in the next line.
        let _ = tokio::time::timeout(self.client.timeout(), connection.ready()).await;
        let header = self.header(&parcel, broker, queue_id);
        connection.one_way(&header, &parcel.body).map_err(Error::calling(broker))
    }

    /// Stores messages next to each other in one queue, with one request. They share a topic and a
    /// message group, and none has a delay.
    pub async fn send_batch(&self, messages: &[Message]) -> Result<Vec<Sent>> {
        let Some(first) = messages.first() else { return Ok(Vec::new()) };
        let (mut body, mut ids) = (Vec::new(), Vec::with_capacity(messages.len()));
        for message in messages {
            if message.topic != first.topic || message.sharding_key() != first.sharding_key() {
                return Err(Error::invalid("a batch has one topic and one message group"));
            }
            if message.is_timed() {
                return Err(Error::invalid("a message with a delay cannot be part of a batch"));
            }
            let id = self.client.0.unique_ids.next();
            let properties = message.properties_with(&id, &[])?;
            let (flag, properties) = (message.flag, properties.view());
            BatchEntry { flag, body: &message.body, properties }.encode(&mut body);
            ids.push(id);
        }
        let parcel = Parcel {
            code: RequestCode::SendBatch,
            body: body.into(),
            ..Parcel::new(first, ids[0].clone(), PropertiesBuf::default())
        };
        let whole = self.deliver(&parcel).await?;
        let mut offset_ids = whole.offset_id.split(',');
        let part = |(id, queue_offset)| {
            let offset_id = offset_ids.next().unwrap_or_default().to_owned();
            Sent { id, offset_id, queue: whole.queue.clone(), queue_offset, recall_handle: None }
        };
        Ok(ids.into_iter().zip(whole.queue_offset..).map(part).collect())
    }

    /// Withdraws a timer message that is not due yet, by its [`Sent::recall_handle`].
    pub async fn recall(&self, recall_handle: &str) -> Result<()> {
        let RecallHandle { topic, broker_name, .. } =
            recall_handle.parse().map_err(Error::invalid)?;
        let request = Recall { producer_group: Some(&self.group), topic: &topic, recall_handle };
        self.client.ask(&broker_name, &request, &[]).await.map(drop)
    }

    fn pack<'a>(&self, message: &'a Message, extra: &[(&str, &str)]) -> Result<Parcel<'a>> {
        let id = self.client.0.unique_ids.next();
        let properties = message.properties_with(&id, extra)?;
        let mut parcel = Parcel::new(message, id, properties);
        if let Some((codec, min_bytes)) = self.compression {
            let unmarkable = || Error::Invalid(format!("remoting cannot mark a body as {codec}"));
            let flag = codec.sys_flag().ok_or_else(unmarkable)?;
            let packed = (message.body.len() >= min_bytes).then(|| codec.compress(&message.body));
            if let Some(packed) = packed.filter(|packed| packed.len() < message.body.len()) {
                (parcel.body, parcel.sys_flag) = (packed.into(), flag);
            }
        }
        Ok(parcel)
    }

    async fn deliver(&self, parcel: &Parcel<'_>) -> Result<Sent> {
        let (mut attempt, mut backoff) = (1, Backoff::default());
        loop {
            let error = match self.attempt(parcel).await {
                Ok(sent) => return Ok(sent),
                Err(error) => error,
            };
            // A broker whose write permission was just withdrawn refuses like one that denies us.
            let is_misrouted = matches!(error, Error::NoQueue(_))
                || matches!(
                    error.code(),
                    Some(ResponseCode::TOPIC_NOT_EXIST | ResponseCode::NO_PERMISSION)
                );
            if is_misrouted {
                self.client.0.routing.forget(parcel.topic);
            }
            let is_stored = matches!(error, Error::Unconfirmed { .. });
            if attempt >= self.attempts || is_stored || !(is_misrouted || error.is_retryable()) {
                return Err(error);
            }
            tracing::debug!(topic = parcel.topic, %error, attempt, "sending again");
            tokio::time::sleep(backoff.next()).await;
            attempt += 1;
        }
    }

    async fn attempt(&self, parcel: &Parcel<'_>) -> Result<Sent> {
        let route = self.route(parcel.topic).await?;
        let (broker, queue_id) = self.choose(&route, parcel)?;
        if let Some(sender) = parcel.sender {
            sender.follow(parcel.topic);
            sender.be_known_to(broker).await?;
        }
        let timeout = self.client.timeout();
        if let Some(storing) = self.send_locally(parcel, broker, queue_id) {
            let too_slow = |_| Error::calling(broker)(CallError::TimedOut(timeout));
            let stored = tokio::time::timeout(timeout, storing).await.map_err(too_slow)?;
            let Stored { offset_id, queue_id, queue_offset, recall_handle } =
                stored.inspect_err(|refusal| self.client.note_health(broker, Ok(refusal.code)))?;
            let (id, queue) = (parcel.id.clone(), parcel.queue(broker, queue_id as i32));
            return Ok(Sent {
                id,
                offset_id: offset_id.to_string(),
                queue,
                queue_offset,
                recall_handle,
            });
        }
        let request = (parcel.code, &self.header(parcel, broker, queue_id));
        parcel.receipt(
            broker,
            self.client.call_broker(broker, &request, &parcel.body, timeout).await?,
        )
    }

    fn send_locally(
        &self,
        parcel: &Parcel<'_>,
        broker: &str,
        queue_id: i32,
    ) -> Option<BoxFuture<Result<Stored, Refusal>>> {
        let local = self.client.0.local.as_ref().filter(|_| parcel.code == RequestCode::SendV2)?;
        let message = rocketmq_common::Message {
            properties: parcel.properties.view(),
            flag: parcel.flag,
            sys_flag: parcel.sys_flag,
            born_at: now(),
            ..rocketmq_common::Message::new(parcel.topic, &parcel.body)
        };
        local.send(broker, queue_id.try_into().ok()?, message)
    }

    /// The topic's route, or the one that it will have once this send has created it.
    async fn route(&self, topic: &str) -> Result<Arc<Route>> {
        match self.client.route(topic).await {
            Err(missing @ Error::TopicNotFound(_)) => {
                let template = self.client.route(name::AUTO_CREATE_TOPIC).await.or(Err(missing))?;
                Ok(Arc::new(template.borrowed_by(topic, NEW_TOPIC_QUEUES)))
            }
            found => found,
        }
    }

    fn choose<'a>(&self, route: &'a Route, parcel: &Parcel<'a>) -> Result<(&'a str, i32)> {
        let queue = match parcel.target {
            Target::Queue(broker, queue_id) => return Ok((broker, queue_id)),
            Target::ByKey(key) => route.queue_for_key(key),
            Target::Anywhere => {
                self.client.0.routing.queue_in_turn(route, self.turn.fetch_add(1, Relaxed))
            }
        };
        let (broker, queue_id) = queue.ok_or_else(|| Error::NoQueue(parcel.topic.to_owned()))?;
        Ok((broker, queue_id as i32))
    }

    fn header<'a>(
        &'a self,
        parcel: &'a Parcel<'_>,
        broker: &'a str,
        queue_id: i32,
    ) -> SendMessage<'a> {
        SendMessage {
            producer_group: &self.group,
            topic: parcel.topic,
            default_topic: name::AUTO_CREATE_TOPIC,
            default_topic_queues: NEW_TOPIC_QUEUES as i32,
            queue_id,
            sys_flag: parcel.sys_flag,
            born_timestamp: now().0 as i64,
            flag: parcel.flag,
            properties: parcel.properties.view().as_str(),
            batch: parcel.code == RequestCode::SendBatch,
            broker_name: Some(broker),
            ..SendMessage::default()
        }
    }
}

impl<'a> Parcel<'a> {
    fn new(message: &'a Message, id: String, properties: PropertiesBuf) -> Self {
        Self {
            code: RequestCode::SendV2,
            topic: &message.topic,
            target: message.sharding_key().map_or(Target::Anywhere, Target::ByKey),
            id,
            properties,
            flag: message.flag,
            sys_flag: 0,
            body: Cow::Borrowed(&message.body),
            sender: None,
        }
    }

    fn queue(&self, broker: &str, queue_id: i32) -> MessageQueue {
        MessageQueue { topic: self.topic.to_owned(), broker_name: broker.to_owned(), queue_id }
    }

    fn receipt(&self, broker: &str, reply: Frame) -> Result<Sent> {
        let code = reply.status();
        let is_unconfirmed = matches!(
            code,
            ResponseCode::FLUSH_DISK_TIMEOUT
                | ResponseCode::SLAVE_NOT_AVAILABLE
                | ResponseCode::FLUSH_SLAVE_TIMEOUT
        );
        let reply = if is_unconfirmed { reply } else { reply.success()? };
        let SendReply { msg_id, queue_id, queue_offset, recall_handle, .. } = reply.header()?;
        let sent = Sent {
            id: self.id.clone(),
            offset_id: msg_id.to_owned(),
            queue: self.queue(broker, queue_id),
            queue_offset: queue_offset.max(0) as u64,
            recall_handle: recall_handle.map(str::to_owned),
        };
        if is_unconfirmed { Err(Error::Unconfirmed { sent: sent.into(), code }) } else { Ok(sent) }
    }
}
