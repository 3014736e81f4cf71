//! Request and reply: a consumer's answer is pushed to the producer that waits for it.

use std::time::Duration;

use bytes::Bytes;
use rocketmq_common::{Properties, Stamp, Timestamp, name, property};
use rocketmq_remoting::header::PushReply;
use rocketmq_remoting::{Frame, RequestCode};
use tokio::sync::mpsc;

use super::{Parcel, Producer, Target};
use crate::inbound::Subject;
use crate::membership::Membership;
use crate::{Error, Message, Received, Result, millis};

impl Producer {
    /// Sends a message, and waits up to `timeout` after it is stored for a consumer's
    /// [`reply`](Self::reply).
    pub async fn request(&self, message: &Message, timeout: Duration) -> Result<Received> {
        let shared = &self.client.0;
        // A group of its own, so that its leaving disturbs no other producer on the connection.
        let join = || {
            Membership::of_producer(
                &self.client,
                &format!("requests-{}", shared.unique_ids.next()),
                None,
            )
        };
        let member = &*self.requester.get_or_init(join).member;

        let correlation_id = shared.unique_ids.next();
        let (sender, mut replies) = mpsc::channel(1);
        let subject = Subject::Reply(correlation_id.clone());
        let _listening = shared.listeners.listen(subject, move |_, reply| {
            // Only the first reply counts.
            let _ = sender.try_send(as_record(reply)?);
            Ok(())
        })?;

        let extra = [
            (property::CORRELATION_ID, correlation_id.as_str()),
            (property::REPLY_TO_CLIENT, &member.id),
            (property::TTL, &millis(timeout).to_string()),
        ];
        let sent =
            self.deliver(&Parcel { sender: Some(member), ..self.pack(message, &extra)? }).await?;
        let reply = tokio::time::timeout(timeout, replies.recv()).await.ok().flatten();
        Received::first(&reply.ok_or(Error::NoReply(timeout))?, &sent.queue.broker_name)
    }

    /// Answers a message that was sent by [`request`](Self::request), in any client.
    pub async fn reply(&self, request: &Received, body: impl Into<Bytes>) -> Result<()> {
        let needed = |name| {
            let missing = || Error::Invalid(format!("the message is no request: it has no {name}"));
            request.property(name).ok_or_else(missing)
        };
        let extra = [
            (property::MESSAGE_KIND, "reply"),
            (property::CORRELATION_ID, needed(property::CORRELATION_ID)?),
            (property::REPLY_TO_CLIENT, needed(property::REPLY_TO_CLIENT)?),
            (property::TTL, needed(property::TTL)?),
        ];
        let message = Message::new(name::reply_topic(needed(property::CLUSTER)?), body);
        let parcel = Parcel {
            code: RequestCode::SendReplyV2,
            // The requester is sure to be connected to the broker that took its request.
            target: Target::Queue(request.broker(), 0),
            ..self.pack(&message, &extra)?
        };
        self.deliver(&parcel).await.map(drop)
    }
}

/// A pushed reply has its fields in the header. As a record it reads like any other message.
fn as_record(reply: &Frame) -> Result<Bytes> {
    let header: PushReply = reply.header()?;
    name::check_topic(header.topic)?;
    if header.properties.len() > Properties::MAX_BYTES {
        return Err(Error::malformed("the reply's properties are too long"));
    }
    let bare = rocketmq_common::Message::new(header.topic, &reply.body);
    let message = rocketmq_common::Message {
        flag: header.flag,
        sys_flag: header.sys_flag,
        born_at: Timestamp(header.born_timestamp as u64),
        born_host: header.born_host.parse().unwrap_or(bare.born_host),
        store_host: header.store_host.parse().unwrap_or(bare.store_host),
        ..bare.with_properties(header.properties)
    };
    let stamp = Stamp { stored_at: Timestamp(header.store_timestamp as u64), ..Stamp::default() };
    let mut record = Vec::new();
    message.encode(&stamp, &mut record);
    Ok(record.into())
}
