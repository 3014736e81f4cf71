//! Pulls and offsets in the logical queues of static topics.
//!
//! The leader answers for the whole queue. It turns each request into the same one for a
//! [stretch](Stretch), has that answered here or by the broker that holds it, and turns the offsets
//! back. A group's offset is kept with the stretch that it lies in, as Apache's brokers keep it.

mod peers;

use std::sync::Arc;
use std::time::Duration;

pub(super) use peers::Peers;
use rocketmq_common::mapping::Stretch;
use rocketmq_common::{MessageQueue, TopicConfig};
use rocketmq_remoting::header::{self, OffsetReply, PullReply, TimestampReply};
use rocketmq_remoting::{
    Fields, Frame, ReadFields, Refusal, Reply, Request, RequestCode, ResponseCode,
};

use super::offsets::offset_reply;
use super::{Outcome, Session, not_negative};
use crate::Error;

/// The field in which a broker says `false`, to name a queue of its peer's own.
const IS_LOGICAL: &str = "lo";
/// How long a consumer is kept from asking again while a move is under way.
const MOVE_PAUSE: Duration = Duration::from_millis(200);

/// A request for a logical queue that this broker leads.
struct Logical<'a> {
    session: &'a Session,
    request: &'a Frame,
    topic: &'a Arc<TopicConfig>,
    /// The stretches whose offsets are decided. There is at least one.
    placed: &'a [Stretch],
    /// A further one is being added.
    is_moving: bool,
}

impl Session {
    /// The topic of `request`, if that names one of its logical queues.
    pub(super) fn static_topic_of(&self, request: &Frame) -> Option<Arc<TopicConfig>> {
        let topic = self.broker.static_topic(request.fields.get("topic")?)?;
        let is_own = request.fields.get(IS_LOGICAL) == Some("false");
        (!is_own && request.fields.get("liteTopic").is_none_or(str::is_empty)).then_some(topic)
    }

    pub(super) async fn serve_logical(&self, topic: &Arc<TopicConfig>, request: &Frame) -> Outcome {
        let queue_id =
            not_negative("queue id", request.header::<header::GetMinOffset>()?.queue_id)?;
        let stretches = topic.mapping.as_ref().and_then(|mapping| mapping.led(queue_id));
        let stretches =
            stretches.ok_or_else(|| Error::NotLeader { topic: topic.name.clone(), queue_id })?;
        let (placed, unplaced) = stretches.split_at(stretches.partition_point(Stretch::is_placed));
        let logical =
            Logical { session: self, request, topic, placed, is_moving: !unplaced.is_empty() };
        let (first, last) = (&placed[0], &placed[placed.len() - 1]);
        match request.request_code() {
            Some(RequestCode::GetMinOffset) => Ok(offset_reply(logical.min(first).await?)),
            Some(RequestCode::GetMaxOffset) => Ok(offset_reply(logical.max(last).await?)),
            Some(RequestCode::SearchOffset) => logical.search().await.map(offset_reply),
            Some(RequestCode::GetEarliestStoreTime) => logical.earliest_store_time().await,
            Some(RequestCode::QueryConsumerOffset) => {
                logical.consumer_offset().await.map(offset_reply)
            }
            Some(RequestCode::UpdateConsumerOffset) => logical.commit().await,
            _ => logical.pull().await,
        }
    }

    /// Whether `queue` is a logical one that this broker leads.
    pub(super) fn leads(&self, queue: &MessageQueue) -> bool {
        let topic = self.broker.static_topic(&queue.topic);
        topic.iter().flat_map(|topic| &topic.mapping).any(|mapping| {
            let is_led = queue.queue_id.try_into().is_ok_and(|id| mapping.led(id).is_some());
            is_led && queue.broker_name == mapping.logical_broker_name()
        })
    }

    /// All the queues of `topic`, if it is static.
    pub(super) fn logical_queues(&self, topic: &str) -> Option<Vec<MessageQueue>> {
        let config = self.broker.static_topic(topic)?;
        let mapping = config.mapping.as_ref()?;
        let first = MessageQueue {
            topic: topic.into(),
            broker_name: mapping.logical_broker_name(),
            queue_id: 0,
        };
        let numbers = 0..mapping.total_queues.min(u16::MAX.into()) as i32;
        Some(numbers.map(|queue_id| MessageQueue { queue_id, ..first.clone() }).collect())
    }
}

impl Logical<'_> {
    /// Has the holder of `stretch` answer a request for its own queue.
    async fn ask(&self, stretch: &Stretch, header: &impl Request) -> Outcome {
        let session = self.session;
        if stretch.broker_name != session.broker_name {
            return session.peers.call(&self.topic.name, stretch, header).await.map(Reply::from);
        }
        let mut fields = Fields::default();
        header.write_fields(&mut fields);
        let request = &Frame { fields, ..self.request.clone() };
        match header.code() {
            RequestCode::GetMinOffset => session.min_offset(request),
            RequestCode::GetMaxOffset => session.max_offset(request),
            RequestCode::SearchOffset => session.search_offset(request).await,
            RequestCode::GetEarliestStoreTime => session.earliest_store_time(request).await,
            RequestCode::QueryConsumerOffset => session.query_consumer_offset(request),
            RequestCode::UpdateConsumerOffset => session.update_consumer_offset(request),
            _ => session.pull(request).await,
        }
    }

    /// The same, for an answer that is an offset, which is made logical.
    async fn ask_offset(&self, stretch: &Stretch, header: &impl Request) -> Outcome<u64> {
        let reply = self.ask(stretch, header).await?.success()?;
        Ok(logical(stretch, OffsetReply::read_fields(reply.fields())?.offset))
    }

    /// The number of the stretch in which a logical offset lies.
    fn find(&self, offset: u64) -> usize {
        self.placed[1..].partition_point(|stretch| stretch.logical(0) <= offset)
    }

    async fn min(&self, stretch: &Stretch) -> Outcome<u64> {
        let (topic, queue_id) = (&*self.topic.name, stretch.queue_id as i32);
        self.ask_offset(stretch, &header::GetMinOffset { topic, queue_id }).await
    }

    async fn max(&self, stretch: &Stretch) -> Outcome<u64> {
        let (topic, queue_id) = (&*self.topic.name, stretch.queue_id as i32);
        self.ask_offset(stretch, &header::GetMaxOffset { topic, queue_id }).await
    }

    async fn search(&self) -> Outcome<u64> {
        let header: header::SearchOffset = self.request.header()?;
        let first_from = async |stretch: &Stretch, timestamp| {
            let queue_id = stretch.queue_id as i32;
            let header =
                header::SearchOffset { queue_id, timestamp, boundary_type: None, ..header };
            self.ask_offset(stretch, &header).await
        };
        let mut found = 0;
        if header.boundary_type.is_some_and(|name| name.eq_ignore_ascii_case("upper")) {
            for stretch in self.placed.iter().rev() {
                found = first_from(stretch, header.timestamp.saturating_add(1)).await?;
                if found > self.min(stretch).await? {
                    return Ok(found - 1);
                }
            }
        } else {
            for stretch in self.placed {
                found = first_from(stretch, header.timestamp).await?;
                if found < self.max(stretch).await? {
                    break;
                }
            }
        }
        Ok(found)
    }

    async fn earliest_store_time(&self) -> Outcome {
        let mut earliest = TimestampReply { timestamp: -1 };
        for stretch in self.placed {
            let (topic, queue_id) = (&*self.topic.name, stretch.queue_id as i32);
            let reply =
                self.ask(stretch, &header::GetEarliestStoreTime { topic, queue_id }).await?;
            earliest = TimestampReply::read_fields(reply.success()?.fields())?;
            if earliest.timestamp >= 0 {
                break;
            }
        }
        Ok(Reply::ok().header(&earliest))
    }

    /// The newest stretch in which the group has an offset counts. Only the oldest may make one up.
    async fn consumer_offset(&self) -> Outcome<u64> {
        let header: header::QueryConsumerOffset = self.request.header()?;
        let of = |stretch: &Stretch| header::QueryConsumerOffset {
            queue_id: stretch.queue_id as i32,
            ..header
        };
        for stretch in self.placed[1..].iter().rev() {
            let query =
                header::QueryConsumerOffset { set_zero_if_not_found: Some(false), ..of(stretch) };
            match self.ask_offset(stretch, &query).await {
                Err(Refusal { code: ResponseCode::QUERY_NOT_FOUND, .. }) => {}
                answer => return answer,
            }
        }
        self.ask_offset(&self.placed[0], &of(&self.placed[0])).await
    }

    async fn commit(&self) -> Outcome {
        let header: header::UpdateConsumerOffset = self.request.header()?;
        let offset = not_negative("offset", header.commit_offset)?;
        let stretch = &self.placed[self.find(offset)];
        let (queue_id, commit_offset) = (stretch.queue_id as i32, stretch.physical(offset) as i64);
        self.ask(stretch, &header::UpdateConsumerOffset { queue_id, commit_offset, ..header }).await
    }

    async fn pull(&self) -> Outcome {
        let header: header::Pull = self.request.header()?;
        let (offset, filter) =
            (header.queue_offset.max(0) as u64, self.session.pull_filter(&header)?);
        let at = self.find(offset);
        let (stretch, next) = (&self.placed[at], self.placed.get(at + 1));
        let is_open = next.is_none() && !self.is_moving;
        let consumed = u64::try_from(header.commit_offset).ok().filter(|&it| self.find(it) == at);
        let kept = [(header::Pull::SUSPEND, is_open), (header::Pull::COMMIT, consumed.is_some())];
        let kept: i32 = kept.iter().filter(|(_, holds)| *holds).map(|(flag, _)| flag).sum();
        let own = header::Pull {
            queue_id: stretch.queue_id as i32,
            queue_offset: stretch.physical(offset) as i64,
            commit_offset: stretch.physical(consumed.unwrap_or(0)) as i64,
            // Another broker may not have had the consumer's heartbeats.
            sys_flag: header.sys_flag & kept | header::Pull::HAS_SUBSCRIPTION,
            subscription: Some(filter.expression()),
            expression_type: Some(filter.kind()),
            ..header
        };
        let reply = tokio::select! {
            biased;
            reply = self.ask(stretch, &own) => reply?,
            () = self.remapped(), if is_open => {
                let unmoved = PullReply { next_begin_offset: offset as i64, max_offset: offset as i64, ..Default::default() };
                return Ok(Reply::new(ResponseCode::PULL_RETRY_IMMEDIATELY, "").header(&unmoved));
            }
        };
        let found = PullReply::read_fields(reply.fields())?;
        let is_at_end = match reply.status() {
            ResponseCode::SUCCESS | ResponseCode::PULL_RETRY_IMMEDIATELY => false,
            ResponseCode::PULL_NOT_FOUND | ResponseCode::PULL_OFFSET_MOVED => {
                found.next_begin_offset >= found.max_offset
            }
            _ => return Ok(reply),
        };
        let (mut code, mut next_offset) =
            (reply.status(), logical(stretch, found.next_begin_offset));
        if let Some(next) = next.filter(|_| is_at_end) {
            (code, next_offset) = (ResponseCode::PULL_RETRY_IMMEDIATELY, next.logical(0));
        } else if is_at_end && self.is_moving {
            tokio::time::sleep(MOVE_PAUSE).await;
        }
        let last_start = self.placed.last().map_or(0, |last| last.logical(0));
        let header = PullReply {
            next_begin_offset: next_offset as i64,
            min_offset: logical(stretch, found.min_offset) as i64,
            max_offset: logical(stretch, found.max_offset).max(last_start) as i64,
            offset_delta: Some(stretch.logic_offset.wrapping_sub_unsigned(stretch.start_offset)),
            // An earlier stretch's broker speaks of its own replicas.
            suggest_broker_id: if is_open { found.suggest_broker_id } else { 0 },
        };
        Ok(reply.restated(code, &header))
    }

    /// Returns once the topic has changed, so that no consumer waits on a queue that has left.
    async fn remapped(&self) {
        let mut changes = self.session.broker.watch_topics();
        let is_same = |now: Arc<TopicConfig>| Arc::ptr_eq(&now, self.topic);
        while self.session.broker.static_topic(&self.topic.name).is_some_and(is_same)
            && changes.changed().await.is_ok()
        {}
    }
}

fn logical(stretch: &Stretch, offset: i64) -> u64 {
    stretch.logical(offset.max(0) as u64)
}
