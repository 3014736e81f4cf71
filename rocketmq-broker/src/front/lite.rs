//! Lite subscriptions, and the requests that inspect lite topics.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rocketmq_common::{MessageType, TopicConfig, name};
use rocketmq_remoting::body::{
    self, LiteLag, LiteSubscriber, OffsetKind, OffsetOption, QueueProgress,
};
use rocketmq_remoting::{Frame, Reply, header};

use super::{Outcome, Session, codes, confirm, not_negative};
use crate::{LiteAction, LiteStart, LiteSubscription, LiteTopicStatus, QueueRef};

/// How many lite topics are looked at under one lock.
const PAGE: usize = 1024;
/// The longest ranking of lite topics by lag, and the one given unasked.
const MAX_TOP: usize = 1000;
const DEFAULT_TOP: usize = 10;

impl Session {
    pub(super) async fn change_lite_subscriptions(&self, request: &Frame) -> Outcome {
        let mut reply = Err(codes::invalid("the request changes no subscription"));
        for change in request.json::<body::LiteSubscriptionCtl>()?.changes {
            let client = self.client(request, &change.client_id)?;
            let subscription = LiteSubscription {
                client_id: &change.client_id,
                group: &change.group,
                topic: &change.topic,
                action: match change.action {
                    body::LiteAction::Add => LiteAction::Add,
                    body::LiteAction::Remove => LiteAction::Remove,
                    body::LiteAction::Replace => LiteAction::Replace,
                    body::LiteAction::Clear => LiteAction::Clear,
                },
                lite_topics: &change.lite_topics,
                start: change.start.as_ref().map_or(Ok(LiteStart::Resume), lite_start)?,
            };
            name::check_group(&change.group).map_err(codes::invalid)?;
            self.broker.clients().join_lite_readers(&client, &change.group, self.broker.now())?;
            reply = Ok(confirm(self.broker.subscribe_lite(&subscription).await?));
        }
        reply
    }

    pub(super) fn trigger_lite_dispatch(&self, request: &Frame) -> Outcome {
        let header::OfGroup { group, .. } = request.header()?;
        self.broker.redispatch_lite(
            group,
            &self.parent_topic(group)?,
            request.fields.get("clientId"),
        )?;
        Ok(Reply::ok())
    }

    pub(super) fn broker_lite_info(&self, _: &Frame) -> Outcome {
        let (status, groups, topics) =
            (self.broker.status(), self.groups_by_parent(), self.broker.topics());
        let parents = topics.iter().filter(|topic| {
            topic.message_type() == MessageType::Lite || groups.contains_key(&topic.name)
        });
        let max_lite_topics = self.broker.settings().max_lite_topics;
        Ok(Reply::ok().json(&body::BrokerLiteInfo {
            store_type: "default".into(),
            max_lite_topics,
            lite_topics: status.lite_topics,
            subscriptions: status.lite_subscriptions,
            parents: parents.map(|topic| (topic.name.clone(), expiry_minutes(topic))).collect(),
            groups,
        }))
    }

    pub(super) fn parent_topic_info(&self, request: &Frame) -> Outcome {
        let header::OfTopic { topic } = request.header()?;
        Ok(Reply::ok().json(&body::ParentTopicInfo {
            topic: topic.into(),
            expiry_minutes: expiry_minutes(&*self.broker.topic(topic)?),
            groups: self.groups_by_parent().remove(topic).unwrap_or_default(),
            broker_lite_topics: self.broker.status().lite_topics,
            lite_topics: self.broker.lite_topic_count(topic)?,
        }))
    }

    pub(super) async fn lite_topic_info(&self, request: &Frame) -> Outcome {
        let header::GetLiteTopicInfo { parent_topic, lite_topic } = request.header()?;
        let subscribers = self.broker.lite_topic(parent_topic, lite_topic)?.subscribers.into_iter();
        let queue = QueueRef { topic: &name::lite_queue(parent_topic, lite_topic), queue_id: 0 };
        Ok(Reply::ok().json(&body::LiteTopicInfo {
            parent_topic: parent_topic.into(),
            lite_topic: lite_topic.into(),
            subscribers: subscribers
                .map(|(group, client_id)| LiteSubscriber { client_id, group })
                .collect(),
            offsets: self.queue_stats(queue).await?,
            is_on_this_broker: true,
        }))
    }

    pub(super) fn lite_client_info(&self, request: &Frame) -> Outcome {
        let header::GetLiteClientInfo { parent_topic, group, client_id, max_count } =
            request.header()?;
        let client = self
            .broker
            .lite_clients(group, parent_topic)?
            .into_iter()
            .find(|client| client.client_id == client_id);
        let (last_access_time, lite_topics) =
            client.map(|client| (client.seen_at.0, client.lite_topics)).unwrap_or_default();
        let shown = not_negative("count", max_count.unwrap_or(1000))?;
        Ok(Reply::ok().json(&body::LiteClientInfo {
            parent_topic: parent_topic.into(),
            group: group.into(),
            client_id: client_id.into(),
            last_access_time,
            lite_topic_count: lite_topics.len(),
            lite_topics: lite_topics
                .iter()
                .take(shown)
                .map(|lite| name::lite_queue(parent_topic, lite))
                .collect(),
        }))
    }

    pub(super) async fn lite_group_info(&self, request: &Frame) -> Outcome {
        let header::GetLiteGroupInfo { group, lite_topic, top } = request.header()?;
        let parent = self.parent_topic(group)?;
        let mut info = body::LiteGroupInfo {
            group: group.into(),
            parent_topic: parent.clone(),
            ..Default::default()
        };
        if let Some(name) = lite_topic {
            let status = self.broker.lite_topic(&parent, name)?;
            let lag = self.lite_lag(group, &parent, &status).await?;
            let (broker_offset, consumer_offset) =
                (status.offsets.end, status.offsets.end - lag.lag);
            let queue = QueueRef { topic: &name::lite_queue(&parent, name), queue_id: 0 };
            let last_timestamp = self.time_before(queue, consumer_offset).await?;
            info.progress = Some(QueueProgress {
                broker_offset,
                consumer_offset,
                pull_offset: consumer_offset,
                last_timestamp,
            });
            (info.lite_topic, info.total_lag, info.earliest_unconsumed) =
                (Some(name.into()), lag.lag, lag.earliest_unconsumed);
        } else {
            let top = if top > 0 { MAX_TOP.min(top as usize) } else { DEFAULT_TOP };
            self.rank_lite_topics(&mut info, top).await?;
        }
        Ok(Reply::ok().json(&info))
    }

    /// Fills in the lag over all the lite topics that the group has read or subscribed to.
    async fn rank_lite_topics(&self, info: &mut body::LiteGroupInfo, top: usize) -> Outcome<()> {
        let (group, parent, mut after) = (&info.group, &info.parent_topic, String::new());
        while let page @ [.., last] = &self.broker.lite_topics(parent, &after, PAGE)?[..] {
            for status in page {
                let readers = status
                    .committed
                    .iter()
                    .map(|each| &each.0)
                    .chain(status.subscribers.iter().map(|each| &each.0));
                if readers.into_iter().any(|reader| reader == group)
                    && let lag @ LiteLag { lag: 1.., .. } =
                        self.lite_lag(group, parent, status).await?
                {
                    info.total_lag += lag.lag;
                    info.most_behind.push(lag.clone());
                    info.longest_behind.push(lag);
                }
            }
            info.most_behind.sort_by_key(|lag| Reverse(lag.lag));
            info.most_behind.truncate(top);
            info.longest_behind.sort_by_key(|lag| lag.earliest_unconsumed);
            info.longest_behind.truncate(top);
            after.clone_from(&last.name);
            tokio::task::yield_now().await;
        }
        info.earliest_unconsumed =
            info.longest_behind.first().map_or(-1, |lag| lag.earliest_unconsumed);
        Ok(())
    }

    async fn lite_lag(
        &self,
        group: &str,
        parent: &str,
        status: &LiteTopicStatus,
    ) -> Outcome<LiteLag> {
        let committed =
            status.committed.iter().find(|each| each.0 == group).map_or(0, |each| each.1);
        let next = committed.clamp(status.offsets.start, status.offsets.end);
        let queue = QueueRef { topic: &name::lite_queue(parent, &status.name), queue_id: 0 };
        let earliest_unconsumed =
            self.broker.stored_at(queue, next).await?.map_or(-1, |time| time.0 as i64);
        Ok(LiteLag {
            lite_topic: status.name.clone(),
            lag: status.offsets.end - next,
            earliest_unconsumed,
        })
    }

    fn parent_topic(&self, group: &str) -> Outcome<String> {
        let parent = self.broker.group(group)?.lite_parent().map(str::to_owned);
        parent.ok_or_else(|| codes::invalid(format!("the group {group:?} reads no lite topics")))
    }

    fn groups_by_parent(&self) -> BTreeMap<String, BTreeSet<String>> {
        let mut bound = BTreeMap::<_, BTreeSet<_>>::new();
        for group in self.broker.groups() {
            if let Some(parent) = group.lite_parent() {
                bound.entry(parent.to_owned()).or_default().insert(group.name.clone());
            }
        }
        bound
    }
}

fn expiry_minutes(topic: &TopicConfig) -> i64 {
    topic
        .attributes
        .get("lite.topic.expiration")
        .and_then(|minutes| minutes.parse().ok())
        .unwrap_or(-1)
}

fn lite_start(option: &OffsetOption) -> Outcome<LiteStart> {
    Ok(match (option.kind, not_negative("offset option", option.value)?) {
        (OffsetKind::Policy, 0) => LiteStart::Resume,
        (OffsetKind::Policy, 1) => LiteStart::First,
        (OffsetKind::Policy, 2) => LiteStart::End,
        (OffsetKind::Policy, other) => {
            return Err(codes::invalid(format!("the offset policy is 0, 1 or 2, not {other}")));
        }
        (OffsetKind::Offset, offset) => LiteStart::Offset(offset),
        (OffsetKind::Tail, count) => LiteStart::Tail(count),
        (OffsetKind::Timestamp, time) => LiteStart::Time(rocketmq_common::Timestamp(time)),
    })
}
