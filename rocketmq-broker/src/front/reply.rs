//! Request and reply: a consumer's answer goes to the producer that waits for it.

use rocketmq_common::property;
use rocketmq_remoting::header::{PushReply, SendMessage};
use rocketmq_remoting::{Frame, Reply};

use super::send::{options, reply_header};
use super::{Outcome, Session, codes, link};

impl Session {
    /// Stores a reply message, and hands it to the client that waits for it.
    pub(super) async fn send_reply(&self, request: &Frame) -> Outcome {
        let header: SendMessage = request.header()?;
        let (message, now) = (self.message(&header, request), self.broker.now());
        let requester = message.properties.get(property::REPLY_TO_CLIENT);
        let requester =
            requester.ok_or_else(|| codes::failed("the reply has no REPLY_TO_CLIENT"))?;
        let (sent, mark) = self.broker.send(&message, &options(&header, request))?.into_parts();
        let gone = || codes::failed(format!("the requester {requester:?} is not connected"));
        let requester = self.broker.clients().find(requester).ok_or_else(gone)?;

        let mut properties = message.properties.without(&[property::PUSH_REPLY_TIME]);
        let push = PushReply {
            producer_group: header.producer_group,
            topic: header.topic,
            default_topic: header.default_topic,
            default_topic_queues: header.default_topic_queues,
            queue_id: sent.queue_id as i32,
            sys_flag: header.sys_flag,
            born_timestamp: header.born_timestamp,
            flag: header.flag,
            properties: properties.push(property::PUSH_REPLY_TIME, now).view().as_str(),
            reconsume_times: header.reconsume_times,
            unit_mode: false,
            born_host: &self.peer.to_string(),
            store_host: &self.address.to_string(),
            store_timestamp: now.0 as i64,
        };
        let answer = link::ask(&requester, &push, message.body).await?.success();
        answer.map_err(|refusal| {
            codes::failed(format!("{requester} refused the reply: {refusal}"))
        })?;
        Ok(Reply::ok().header(&reply_header(&[sent], self.address, &mut String::new())).after(mark))
    }
}
