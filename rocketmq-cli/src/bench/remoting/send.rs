//! Sending each kind of message, with no allocation of our own on the way.

use std::fmt::{self, Display};
use std::num::{NonZeroU16, NonZeroU32, NonZeroU64};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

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

/// The property that says when a [dated](Kind::Dated) message was due, in Unix microseconds.
const DATE: &str = "due";

/// The tags of labelled messages. Each is also the value of their property `suit`.
const SUITS: [&str; 4] = ["clubs", "diamonds", "hearts", "spades"];

/// A way to ask for a quarter of the labelled messages.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Filter {
    Tag,
    Sql,
}

impl Filter {
    /// The kind of expression, and the expression.
    pub fn subscription(this: Option<Self>) -> (&'static str, &'static str) {
        match this {
            None => ("TAG", "*"),
            Some(Self::Tag) => ("TAG", "hearts"),
            Some(Self::Sql) => ("SQL92", "suit = 'hearts' AND number >= 0"),
        }
    }
}

/// The key of the labelled message with this number.
pub fn key(number: u64) -> impl Display {
    fmt::from_fn(move |f| write!(f, "key-{number}"))
}

/// When a timer message is due.
pub fn timer_due(properties: Properties<'_>) -> Option<SystemTime> {
    let millis = properties.get(property::DELIVER_AT)?.parse().ok()?;
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(millis))
}

/// When the send of a [dated](Kind::Dated) message was due.
pub fn date(properties: Properties<'_>) -> Option<SystemTime> {
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_micros(properties.get(DATE)?.parse().ok()?))
}

#[derive(Clone, Copy)]
pub enum Kind {
    Plain {
        batch: NonZeroU16,
        labelled: bool,
        topics: NonZeroU32,
    },
    /// With the time at which its send was due.
    Dated,
    Fifo,
    Timer {
        delay: Duration,
        spread: Duration,
    },
    Transaction,
    Lite {
        lite_topics: NonZeroU64,
    },
}

/// Sends on one connection.
struct Sender {
    site: Arc<Site>,
    meter: Arc<Meter>,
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
    /// One plain message to a request, on one topic.
    pub fn single(labelled: bool) -> Self {
        Self::Plain { batch: NonZeroU16::MIN, labelled, topics: NonZeroU32::MIN }
    }

    pub fn message_type(self) -> MessageType {
        match self {
            Self::Plain { .. } | Self::Dated => MessageType::Normal,
            Self::Fifo => MessageType::Fifo,
            Self::Timer { .. } => MessageType::Delay,
            Self::Transaction => MessageType::Transaction,
            Self::Lite { .. } => MessageType::Lite,
        }
    }

    fn messages_per_request(self) -> u64 {
        match self {
            Self::Plain { batch, .. } => batch.get().into(),
            _ => 1,
        }
    }
}

pub async fn run(site: &Arc<Site>, meter: Arc<Meter>, kind: Kind) -> Result<()> {
    let senders = (0..site.links.len()).map(|link| {
        let scratch =
            Scratch { body: site.ledger.blank(), turn: link as u64, ..Scratch::default() };
        let (site, meter) = (site.clone(), meter.clone());
        Arc::new(Sender { site, meter, link, kind, scratch: scratch.into() })
    });
    meter.clone().drive(senders, Sender::send).await
}

impl Sender {
    async fn send(self: Arc<Self>, request: u64) -> Result<u64> {
        let numbers = self.site.ledger.issue(self.kind.messages_per_request());
        let mut reply = self.start(request, numbers.clone())?.await?;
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

    fn start(&self, request: u64, numbers: Range<u64>) -> Result<Call> {
        let Scratch { body, properties, batch, turn } = &mut *self.scratch.lock();
        let (link, born, is_batch) = (self.link(), now(), self.kind.messages_per_request() > 1);
        *turn += 1;
        let others = self.site.other_topics.get().map_or(&[][..], Vec::as_slice);
        let (topic, queue) = match others.get(request as usize % (others.len() + 1)) {
            Some(other) => (other, 0),
            None => (&self.site.topic, *turn % link.queues),
        };
        batch.clear();
        for number in numbers {
            Ledger::stamp(body, number);
            self.describe(request, number, queue, born, properties);
            if is_batch {
                BatchEntry { flag: 0, body, properties: properties.view() }.encode(batch);
            }
        }
        let is_half = matches!(self.kind, Kind::Transaction);
        let header = SendMessage {
            producer_group: PRODUCER_GROUP,
            topic,
            default_topic: name::AUTO_CREATE_TOPIC,
            default_topic_queues: 4,
            queue_id: queue as i32,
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
    fn describe(
        &self,
        request: u64,
        number: u64,
        queue: u64,
        born: Timestamp,
        properties: &mut PropertiesBuf,
    ) {
        // With its top bit set, a number has all its digits and needs no slow padding.
        let id = 1 << 127 | u128::from(self.site.mark) << 64 | u128::from(number);
        properties.reset_to(Properties::default());
        properties
            .push(property::UNIQUE_ID, format_args!("{id:X}"))
            .push_str(property::WAIT, "true");
        match self.kind {
            Kind::Plain { labelled: false, .. } => properties,
            Kind::Plain { labelled: true, .. } => {
                let suit = SUITS[fastrand::usize(..SUITS.len())];
                properties
                    .push_str(property::TAGS, suit)
                    .push(property::KEYS, key(number))
                    .push_str("suit", suit)
                    .push("number", number)
            }
            Kind::Dated => {
                let late = Instant::now() - self.meter.due(request);
                let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
                properties.push(DATE, now.saturating_sub(late).as_micros())
            }
            Kind::Fifo => properties.push(property::MESSAGE_GROUP, format_args!("group-{queue}")),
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
