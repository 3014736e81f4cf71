//! Pulls.

use std::ops::Range;
use std::time::Duration;

use rocketmq_common::Records;
use rocketmq_common::filter::Filter;
use rocketmq_remoting::header::{self, PullReply};
use rocketmq_remoting::{Frame, Refusal, Reply, ResponseCode};

use super::{Outcome, Session, codes, not_negative, queue, queue_name, records, wait};
use crate::clients::MessageModel;
use crate::{Error, Pull, PullStatus, Pulled, StoreError};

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
