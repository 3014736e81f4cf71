//! How far groups have come, and moving them.

use std::collections::BTreeMap;

use rocketmq_common::{Timestamp, name};
use rocketmq_remoting::body::{self, ConsumeStats, QueueTimeSpan};
use rocketmq_remoting::{Frame, Reply, header};

use super::statistics::Counter;
use crate::front::{Outcome, Session, codes, confirm, not_negative, timestamp};
use crate::{Consumption, QueueProgress, QueueRef, ResetTo};

impl Session {
    /// Leaves out groups that keep their offsets to themselves, as broadcasting ones do.
    pub(super) fn with_offsets(
        &self,
        group: Option<&str>,
        topic: Option<&str>,
    ) -> impl Iterator<Item = Consumption> + use<> {
        let all = self.broker.consumption(group, topic).into_iter();
        all.filter(|each| each.queues.iter().any(|queue| queue.committed.is_some()))
    }

    /// The progress of `group` in each queue of `topic`, whether or not it has begun.
    fn progress(&self, group: &str, topic: &str) -> Outcome<Vec<QueueProgress>> {
        if let Some(consumption) = self.broker.consumption(Some(group), Some(topic)).pop() {
            return Ok(consumption.queues);
        }
        let count = if name::split_lite_queue(topic).is_some() {
            1
        } else {
            self.broker.topic(topic)?.read_queues
        };
        let progress = |queue| {
            let (offsets, committed) =
                (self.broker.offsets(queue)?, self.broker.committed_offset(group, queue));
            let fetched = committed.unwrap_or(0).clamp(offsets.start, offsets.end);
            Ok(QueueProgress { lag: offsets.end - fetched, offsets, committed, fetched })
        };
        (0..count).map(|queue_id| progress(QueueRef { topic, queue_id })).collect()
    }

    async fn add_stats(
        &self,
        stats: &mut ConsumeStats,
        group: &str,
        topic: &str,
        queues: &[QueueProgress],
    ) -> Outcome<()> {
        for (queue_id, progress) in (0..).zip(queues) {
            let consumer_offset = consumed(progress);
            let last_timestamp =
                self.time_before(QueueRef { topic, queue_id }, consumer_offset).await?;
            let (broker_offset, pull_offset) =
                (progress.offsets.end, progress.fetched.max(consumer_offset));
            let progress =
                body::QueueProgress { broker_offset, consumer_offset, pull_offset, last_timestamp };
            stats.queues.0.insert(self.message_queue(topic, queue_id), progress);
        }
        let delivered = Counter::Delivered { topic: topic.into(), group: group.into() };
        stats.messages_per_second += self.statistics.rate(&delivered);
        Ok(())
    }

    pub(in crate::front) async fn consume_stats(&self, request: &Frame) -> Outcome {
        let header::GetConsumeStats { consumer_group: group, topic, topic_list } =
            request.header()?;
        let mut stats = ConsumeStats::default();
        if let Some(named) = topic_list.or(topic) {
            // Tools ask every broker of the group, and some may not have the topic.
            for topic in named.split(';') {
                self.add_stats(
                    &mut stats,
                    group,
                    topic,
                    &self.progress(group, topic).unwrap_or_default(),
                )
                .await?;
            }
        } else {
            for each in self.with_offsets(Some(group), None) {
                self.add_stats(&mut stats, group, &each.topic, &each.queues).await?;
            }
        }
        Ok(Reply::ok().json(&stats))
    }

    pub(in crate::front) async fn all_consume_stats(&self, request: &Frame) -> Outcome {
        let header::GetBrokerConsumeStats { only_ordered_topics } = request.header()?;
        let mut list = body::ConsumeStatsList {
            broker_address: self.address.to_string(),
            ..Default::default()
        };
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for each in self.with_offsets(None, None) {
            if only_ordered_topics && !self.broker.topic(&each.topic).is_ok_and(|topic| topic.order)
            {
                continue;
            }
            let mut stats = ConsumeStats::default();
            self.add_stats(&mut stats, &each.group, &each.topic, &each.queues).await?;
            for queue in stats.queues.0.values() {
                list.total_lag += queue.broker_offset - queue.consumer_offset;
                list.total_in_flight += queue.pull_offset - queue.consumer_offset;
            }
            groups.entry(each.group).or_default().push(stats);
        }
        list.groups = groups.into_iter().map(|group| [group].into()).collect();
        Ok(Reply::ok().json(&list))
    }

    pub(in crate::front) async fn consume_time_spans(&self, request: &Frame) -> Outcome {
        let header::OfGroup { group, topic } = request.header()?;
        let (topic, mut queues) = (topic.unwrap_or_default(), Vec::new());
        for (queue_id, progress) in (0..).zip(self.progress(group, topic)?) {
            let (queue, offsets) = (QueueRef { topic, queue_id }, &progress.offsets);
            let next = progress.committed.unwrap_or(0).clamp(offsets.start, offsets.end);
            let oldest = self.time_before(queue, offsets.start + 1).await?;
            let waiting_since =
                self.broker.stored_at(queue, next).await?.unwrap_or(Timestamp::NEVER);
            queues.push(QueueTimeSpan {
                queue: self.message_queue(topic, queue_id),
                oldest,
                newest: self.time_before(queue, offsets.end).await?,
                consumed: self.time_before(queue, next).await?.max(oldest),
                delay_millis: self.broker.now().since(waiting_since).as_millis() as u64,
            });
        }
        Ok(Reply::ok().json(&body::ConsumeTimeSpans { queues }))
    }

    /// Works for a group that is offline too. A consumer learns of it from its next pull.
    pub(in crate::front) async fn reset_offset(&self, request: &Frame) -> Outcome {
        let header: header::ResetOffset = request.header()?;
        let queue_id = header.queue_id.and_then(|id| id.try_into().ok());
        let to = match (queue_id, header.offset.filter(|&offset| offset != -1), header.timestamp) {
            (Some(_), Some(offset), _) => ResetTo::Offset(not_negative("offset", offset)?),
            (.., -1) => ResetTo::End,
            // Java's request for a single queue never sets the flag.
            (None, _, time) if !header.force => ResetTo::TimeIfEarlier(timestamp(time)),
            (.., time) => ResetTo::Time(timestamp(time)),
        };
        self.broker.group(header.group)?;
        let (offsets, mark) =
            self.broker.reset_offsets(header.group, header.topic, queue_id, to).await?.into_parts();
        let offsets =
            offsets.into_iter().map(|(id, offset)| (self.message_queue(header.topic, id), offset));
        Ok(Reply::ok().json(&body::ResetOffsets { offsets: offsets.collect() }).after(mark))
    }

    pub(in crate::front) fn clone_group_offset(&self, request: &Frame) -> Outcome {
        let header: header::CloneGroupOffset = request.header()?;
        let live = self.broker.clients().topics_of(header.source_group);
        let is_wanted =
            |each: &Consumption| header.offline || live.is_empty() || live.contains(&each.topic);
        let mut reply = Err(codes::failed(format!(
            "the group {:?} has no offsets to copy",
            header.source_group
        )));
        for Consumption { topic, queues, .. } in
            self.with_offsets(Some(header.source_group), header.topic).filter(is_wanted)
        {
            for (queue_id, offset) in committed(&queues) {
                let queue = QueueRef { topic: &topic, queue_id };
                reply = Ok(confirm(self.broker.commit_offset(
                    header.destination_group,
                    queue,
                    offset,
                )?));
            }
        }
        reply
    }

    /// The slowest group's offset in each queue, except where the compared group is slower still.
    pub(in crate::front) fn correction_offsets(&self, request: &Frame) -> Outcome {
        let header::QueryCorrectionOffset { topic, compare_group, filter_groups } =
            request.header()?;
        let is_left_out = |group: &str| {
            filter_groups.is_some_and(|list| list.split(',').any(|name| name == group))
        };
        let mut offsets = BTreeMap::new();
        for each in self.with_offsets(None, Some(topic)).filter(|each| !is_left_out(&each.group)) {
            for (queue_id, offset) in committed(&each.queues) {
                let lowest = offsets.entry(queue_id).or_insert(i64::MAX);
                *lowest = (offset as i64).min(*lowest);
            }
        }
        for (queue_id, own) in committed(&self.progress(compare_group, topic)?) {
            offsets.entry(queue_id).and_modify(|lowest| {
                *lowest = if *lowest > own as i64 { i64::MAX } else { *lowest }
            });
        }
        Ok(Reply::ok().json(&body::CorrectionOffsets { offsets }))
    }
}

/// The offset that tools subtract from a queue's end to get the lag. For a group that pops, it lies
/// past the committed one by the messages that were acknowledged out of order.
fn consumed(progress: &QueueProgress) -> u64 {
    progress.offsets.end.saturating_sub(progress.lag)
}

fn committed(queues: &[QueueProgress]) -> impl Iterator<Item = (u32, u64)> {
    (0..).zip(queues).filter_map(|(queue_id, progress)| Some((queue_id, progress.committed?)))
}
