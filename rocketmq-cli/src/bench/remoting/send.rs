//! Sending each kind of message, with no allocation of our own on the way.

use std::num::{NonZeroU16, NonZeroU64};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rocketmq_stack::client::{Error, MessageType, Timestamp};
use rocketmq_stack::common::{OffsetId, Properties, PropertiesBuf, name, property, sys_flag};
use rocketmq_stack::remoting::body::BatchEntry;
use rocketmq_stack::remoting::header::{EndTransaction, SendMessage, SendReply};
use rocketmq_stack::remoting::{Call, Frame, RequestCode, ResponseCode};

use super::site::{Link, Site};
use super::{Result, now};
use crate::bench::ledger::Ledger;
use crate::bench::meter::Meter;

const PRODUCER_GROUP: &str = "bench";

/// How long a sender rests after the server has said that it is busy.
const BACKOFF: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub enum Kind {
    Plain { batch: NonZeroU16 },
    Timer { delay: Duration, spread: Duration },
    Transaction,
    Lite { lite_topics: NonZeroU64 },
}

/// Sends on one connection.
struct Sender {
    site: Arc<Site>,
    link: usize,
    kind: Kind,
    scratch: Mutex<Scratch>,
}

#[derive(Default)]
struct Scratch {
    body: Vec<u8>,
    properties: PropertiesBuf,
    batch: Vec<u8>,
    turn: u64,
}

impl Kind {
    pub fn message_type(self) -> MessageType {
        match self {
            Self::Plain { .. } => MessageType::Normal,
            Self::Timer { .. } => MessageType::Delay,
            Self::Transaction => MessageType::Transaction,
            Self::Lite { .. } => MessageType::Lite,
        }
    }

    fn messages_per_request(self) -> u64 {
        match self {
            Self::Plain { batch } => batch.get().into(),
            _ => 1,
        }
    }
}

pub async fn run(site: &Arc<Site>, meter: Arc<Meter>, kind: Kind) -> Result<()> {
    let senders = (0..site.links.len()).map(|link| {
        let scratch =
            Scratch { body: site.ledger.blank(), turn: link as u64, ..Scratch::default() };
        Arc::new(Sender { site: site.clone(), link, kind, scratch: scratch.into() })
    });
    meter.drive(senders, |sender, _| sender.send()).await
}

impl Sender {
    async fn send(self: Arc<Self>) -> Result<u64> {
        let numbers = self.site.ledger.issue(self.kind.messages_per_request());
        let mut reply = self.start(numbers.clone())?.await?;
        if matches!(self.kind, Kind::Transaction) && reply.status() == ResponseCode::SUCCESS {
            reply = self.commit(&reply)?.await?;
        }
        match reply.success() {
            Ok(_) => Ok(numbers.end - numbers.start),
            Err(refusal)
                if matches!(
                    refusal.code,
                    ResponseCode::SYSTEM_BUSY | ResponseCode::FLOW_CONTROL
                ) =>
            {
                self.site.ledger.refuse(numbers);
                Box::pin(tokio::time::sleep(BACKOFF)).await;
                Ok(0)
            }
            Err(refusal) => Err(Error::from(refusal).into()),
        }
    }

    fn link(&self) -> &Link {
        &self.site.links[self.link]
    }

    fn start(&self, numbers: Range<u64>) -> Result<Call> {
        let Scratch { body, properties, batch, turn } = &mut *self.scratch.lock();
        let (link, born, is_batch) = (self.link(), now(), self.kind.messages_per_request() > 1);
        batch.clear();
        for number in numbers {
            Ledger::stamp(body, number);
            self.describe(number, born, properties);
            if is_batch {
                BatchEntry { flag: 0, body, properties: properties.view() }.encode(batch);
            }
        }
        *turn += 1;
        let is_half = matches!(self.kind, Kind::Transaction);
        let header = SendMessage {
            producer_group: PRODUCER_GROUP,
            topic: &self.site.topic,
            default_topic: name::AUTO_CREATE_TOPIC,
            default_topic_queues: 4,
            queue_id: (*turn % link.queues) as i32,
            sys_flag: if is_half { sys_flag::TRANSACTION_PREPARED } else { 0 },
            born_timestamp: born.0 as i64,
            properties: if is_batch { "" } else { properties.view().as_str() },
            batch: is_batch,
            broker_name: Some(&link.broker),
            ..SendMessage::default()
        };
        let (code, body) =
            if is_batch { (RequestCode::SendBatch, batch) } else { (RequestCode::SendV2, body) };
        Ok(link.connection.start(&(code, &header), body)?)
    }

    /// The properties that the Java client would send.
    fn describe(&self, number: u64, born: Timestamp, properties: &mut PropertiesBuf) {
        // With its top bit set, a number has all its digits and needs no slow padding.
        let id = 1 << 127 | u128::from(self.site.mark) << 64 | u128::from(number);
        properties.reset_to(Properties::default());
        properties
            .push(property::UNIQUE_ID, format_args!("{id:X}"))
            .push_str(property::WAIT, "true");
        match self.kind {
            Kind::Plain { .. } => properties,
            Kind::Timer { delay, spread } => properties
                .push(property::DELIVER_AT, born + delay + spread.mul_f64(fastrand::f64())),
            Kind::Transaction => properties
                .push_str(property::TRANSACTIONAL, "true")
                .push_str(property::PRODUCER_GROUP, PRODUCER_GROUP),
            Kind::Lite { lite_topics } => {
                properties.push(property::LITE_TOPIC, format_args!("lite-{}", number % lite_topics))
            }
        };
    }

    fn commit(&self, stored: &Frame) -> Result<Call> {
        let SendReply { msg_id, queue_offset, transaction_id, .. } = stored.header()?;
        let request = EndTransaction {
            topic: Some(&self.site.topic),
            producer_group: PRODUCER_GROUP,
            tran_state_table_offset: queue_offset,
            commit_log_offset: msg_id.parse::<OffsetId>()?.position as i64,
            commit_or_rollback: sys_flag::TRANSACTION_COMMIT,
            from_transaction_check: false,
            msg_id: transaction_id.unwrap_or(msg_id),
            transaction_id,
        };
        Ok(self.link().connection.start(&request, &[])?)
    }
}
