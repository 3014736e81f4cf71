//! The offsets of queues, and those that groups have reached.

use rocketmq_remoting::header::{self, OffsetReply, TimestampReply};
use rocketmq_remoting::{Frame, Refusal, Reply, ResponseCode};

use super::{Outcome, Session, confirm, not_negative, queue, queue_name, timestamp};
use crate::Boundary;

impl Session {
    /// Never fails for a passing reason: C++ takes any error for "no offset", and skips messages.
    pub(super) fn query_consumer_offset(&self, request: &Frame) -> Outcome {
        let header: header::QueryConsumerOffset = request.header()?;
        let (group, queue) = (header.consumer_group, queue(header.topic, header.queue_id)?);
        let offset = match header.set_zero_if_not_found {
            Some(false) => self.broker.committed_offset(group, queue),
            Some(true) | None => self.broker.starting_offset(group, queue),
        };
        let missing =
            || Refusal::new(ResponseCode::QUERY_NOT_FOUND, "the group has no offset in this queue");
        offset.map(offset_reply).ok_or_else(missing)
    }

    pub(super) fn update_consumer_offset(&self, request: &Frame) -> Outcome {
        let header: header::UpdateConsumerOffset = request.header()?;
        let (queue, offset) =
            (queue(header.topic, header.queue_id)?, not_negative("offset", header.commit_offset)?);
        Ok(confirm(self.broker.commit_offset(header.consumer_group, queue, offset)?))
    }

    pub(super) fn min_offset(&self, request: &Frame) -> Outcome {
        let header: header::GetMinOffset = request.header()?;
        Ok(offset_reply(self.broker.offsets(queue(header.topic, header.queue_id)?)?.start))
    }

    pub(super) fn max_offset(&self, request: &Frame) -> Outcome {
        let header: header::GetMaxOffset = request.header()?;
        Ok(offset_reply(self.broker.offsets(queue(header.topic, header.queue_id)?)?.end))
    }

    pub(super) async fn search_offset(&self, request: &Frame) -> Outcome {
        let header: header::SearchOffset = request.header()?;
        let topic = queue_name(header.topic, header.lite_topic);
        let is_upper = header.boundary_type.is_some_and(|name| name.eq_ignore_ascii_case("upper"));
        let boundary = if is_upper { Boundary::Upper } else { Boundary::Lower };
        let (queue, time) = (queue(&topic, header.queue_id)?, timestamp(header.timestamp));
        Ok(offset_reply(self.broker.offset_at(queue, time, boundary).await?))
    }

    pub(super) async fn earliest_store_time(&self, request: &Frame) -> Outcome {
        let header: header::GetEarliestStoreTime = request.header()?;
        let queue = queue(header.topic, header.queue_id)?;
        let time = self.broker.stored_at(queue, self.broker.offsets(queue)?.start).await?;
        Ok(Reply::ok().header(&TimestampReply { timestamp: time.map_or(-1, |time| time.0 as i64) }))
    }
}

pub(super) fn offset_reply(offset: u64) -> Reply {
    Reply::ok().header(&OffsetReply { offset: offset as i64 })
}
