//! Pulls, offsets and look-ups.

use std::borrow::Cow;
use std::ops::Range;
use std::time::Duration;

use rocketmq_common::filter::Filter;
use rocketmq_common::{Records, name};
use rocketmq_remoting::header::{self, OffsetReply, PullReply, QueryMessageReply, TimestampReply};
use rocketmq_remoting::{Frame, Refusal, Reply, ResponseCode};

use super::{Outcome, Session, codes, confirm, not_negative, queue, records, timestamp, wait};
use crate::clients::MessageModel;
use crate::{Boundary, Error, KeyKind, KeyQuery, Pull, PullStatus, Pulled, StoreError};

/// The id of a master in routes.
const MASTER: u64 = 0;
/// A consumer asks again at once, and its master may be down.
const REFERRAL_PAUSE: Duration = Duration::from_secs(1);

impl Session {
    pub(super) async fn pull(&self, request: &Frame) -> Outcome {
        let header: header::Pull = request.header()?;
        let topic = queue_name(header.topic, header.lite_topic);
        let (group, queue) = (header.consumer_group, queue(&topic, header.queue_id)?);
        let filter = &self.pull_filter(&header)?;
        let Ok(offset) = header.queue_offset.try_into() else {
            let offsets = self.broker.offsets(queue)?;
            return Ok(pull_reply(PullStatus::OffsetMoved, offsets.start, offsets, MASTER));
        };
        if header.has(header::Pull::COMMIT)
            && let Ok(consumed) = header.commit_offset.try_into()
        {
            // Nothing confirms this commit, and the pull itself reports whatever stops it.
            drop(self.broker.commit_offset(group, queue, consumed));
        }
        let pull = Pull {
            group,
            queue,
            offset,
            max_messages: not_negative("message count", header.max_messages)?,
            max_bytes: header
                .max_bytes
                .filter(|&bytes| bytes > 0)
                .map_or(usize::MAX, |bytes| bytes as usize),
            filter,
            wait: wait(if header.has(header::Pull::SUSPEND) {
                header.suspend_timeout_millis
            } else {
                0
            }),
        };
        let at_once = self.read(self.broker.pull(&Pull { wait: Duration::ZERO, ..pull })).await;
        // Only a master can create a group or tell of a reset, and an error would not lead there.
        if matches!(at_once, Err(Error::Store(StoreError::ReadOnly(_)))) {
            tokio::time::sleep(REFERRAL_PAUSE).await;
            let offsets = self.broker.offsets(queue)?;
            return Ok(pull_reply(PullStatus::NothingNew, offset, offsets, MASTER));
        }
        let Pulled { status, next_offset, offsets, records } =
            match at_once.map_err(codes::of_consumer)? {
                // Waiting takes no turn: what ends it is new, and so is read from memory at once.
                Pulled { status: PullStatus::NothingNew, .. } if !pull.wait.is_zero() => {
                    self.broker.pull(&pull).await?
                }
                pulled => pulled,
            };
        self.statistics.count_read(status == PullStatus::Found);
        let next_broker = self.next_broker(group, &records)?;
        Ok(pull_reply(status, next_offset, offsets, next_broker)
            .body(records::readable_by(request.language, records).await?))
    }

    /// The id of the broker that `group` should pull from after `records`.
    fn next_broker(&self, group: &str, records: &[u8]) -> Outcome<u64> {
        if !self.broker.settings().replica_reads {
            return Ok(MASTER);
        }
        let (group, cached) = (self.broker.group(group)?, self.broker.settings().store.cache_bytes);
        let in_memory = self.broker.progress().stored().saturating_sub(cached as u64);
        let last = Records(records).flatten().last();
        let is_slow = last.is_some_and(|record| record.offset_id().position < in_memory);
        Ok(if is_slow { group.which_broker_when_consume_slowly } else { group.broker_id })
    }

    /// The filter in the request, or else the one in the consumer's heartbeats.
    pub(super) fn pull_filter(&self, header: &header::Pull) -> Outcome<Filter> {
        let (group, topic) = (header.consumer_group, header.topic);
        let announced = self.broker.clients().subscription(group, topic, Some(&self.link));
        if matches!(announced, Some((_, MessageModel::Broadcasting)))
            && !self.broker.group(group)?.consume_broadcast_enable
        {
            return Err(Error::Forbidden(format!(
                "the group {group:?} may not consume by broadcast"
            ))
            .into());
        }
        if header.has(header::Pull::HAS_SUBSCRIPTION) {
            return codes::filter(header.expression_type, header.subscription);
        }
        match announced {
            Some((subscription, _)) if subscription.version >= header.sub_version => {
                Ok(subscription.filter)
            }
            Some(_) => {
                let remark = "the pull's subscription is newer than the last heartbeat's";
                Err(Refusal::new(ResponseCode::SUBSCRIPTION_NOT_LATEST, remark))
            }
            None => {
                drop(self.broker.ensure_group(group).map_err(codes::of_consumer)?);
                let remark =
                    format!("no heartbeat of {group:?} has had a valid subscription to {topic:?}");
                Err(Refusal::new(ResponseCode::SUBSCRIPTION_NOT_EXIST, remark))
            }
        }
    }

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

    pub(super) async fn query_message(&self, request: &Frame) -> Outcome {
        let header: header::QueryMessage = request.header()?;
        let kind = match header.index_type {
            Some("T") => {
                return Err(codes::invalid(
                    "messages are indexed by key and unique id, not by tag",
                ));
            }
            Some("U") => KeyKind::UniqueId,
            _ if header.is_unique_id => KeyKind::UniqueId,
            _ => KeyKind::Any,
        };
        let stored = timestamp(header.begin_timestamp)..=timestamp(header.end_timestamp);
        let max_messages = not_negative("message count", header.max_messages)?;
        let query = KeyQuery { topic: header.topic, key: header.key, kind, stored, max_messages };
        let found = self.read(self.broker.find_messages(&query)).await?;
        let reply = match found.is_empty() {
            true => Reply::new(
                ResponseCode::QUERY_NOT_FOUND,
                "no message has this key in this span of time",
            ),
            false => Reply::ok().body(records::readable_by(request.language, found).await?),
        };
        // The index is written with the log, so it is never behind.
        Ok(reply.header(&QueryMessageReply {
            index_last_update_timestamp: self.broker.now().0 as i64,
            index_last_update_position: self.broker.progress().stored() as i64,
        }))
    }

    pub(super) async fn view_message(&self, request: &Frame) -> Outcome {
        let header: header::ViewMessage = request.header()?;
        let record =
            self.read(self.broker.message_at(not_negative("offset", header.offset)?)).await?;
        Ok(Reply::ok().body(records::readable_by(request.language, record).await?))
    }
}

fn queue_name<'a>(topic: &'a str, lite_topic: Option<&str>) -> Cow<'a, str> {
    lite_topic.map_or(topic.into(), |lite| name::lite_queue(topic, lite).into())
}

pub(super) fn offset_reply(offset: u64) -> Reply {
    Reply::ok().header(&OffsetReply { offset: offset as i64 })
}

fn pull_reply(
    status: PullStatus,
    next_offset: u64,
    offsets: Range<u64>,
    next_broker: u64,
) -> Reply {
    let code = match status {
        PullStatus::Found => ResponseCode::SUCCESS,
        PullStatus::NothingNew => ResponseCode::PULL_NOT_FOUND,
        PullStatus::NoMatch => ResponseCode::PULL_RETRY_IMMEDIATELY,
        PullStatus::OffsetMoved => ResponseCode::PULL_OFFSET_MOVED,
    };
    Reply::new(code, "").header(&PullReply {
        next_begin_offset: next_offset as i64,
        min_offset: offsets.start as i64,
        max_offset: offsets.end as i64,
        suggest_broker_id: next_broker as i64,
        offset_delta: None,
    })
}
