//! Membership: heartbeats, queue locks and assignments.

use std::collections::BTreeMap;

use rocketmq_common::filter::Filter;
use rocketmq_common::{MessageQueue, Permission};
use rocketmq_remoting::body::{
    self, Assignment, Assignments, ConsumerData, ConsumerList, LockedQueues, QueueLocks,
    RequestMode,
};
use rocketmq_remoting::{Frame, Refusal, Reply, ResponseCode, header};

use super::{Outcome, Session, codes, queue, short_name};
use crate::clients::{Client, Consumer, MessageModel, Sharing, Strategy, Subscription};

/// Each may create a group or write a line of the log.
const MAX_ENTRIES: usize = 100_000;

impl Session {
    /// Succeeds even if a consumer is refused, because the client's other groups share the
    /// heartbeat. That consumer learns the reason from its pulls.
    pub(super) async fn heartbeat(&self, request: &Frame) -> Outcome {
        let heartbeat: body::Heartbeat = request.json()?;
        let client = self.client(request, &heartbeat.client_id)?;
        let subscriptions: usize =
            heartbeat.consumers.iter().map(|it| it.subscriptions.len()).sum();
        if heartbeat.producers.len() + heartbeat.consumers.len() + subscriptions > MAX_ENTRIES {
            let limit = format!("a heartbeat may name {MAX_ENTRIES} groups and subscriptions");
            return Err(codes::invalid(limit));
        }
        for producer in heartbeat.producers.iter().filter(|producer| !producer.group.is_empty()) {
            let group = short_name("producer group", &producer.group)?;
            self.broker.clients().join_producers(&client, group, self.broker.now())?;
        }
        let mut created_topic = false;
        for consumer in &heartbeat.consumers {
            match self.join(&client, consumer) {
                Ok(is_new) => created_topic |= is_new,
                Err(error) => {
                    tracing::warn!(%client, group = consumer.group, %error, "consumer refused")
                }
            }
        }
        if created_topic {
            self.announcer.caught_up().await;
        }
        Ok(Reply::ok())
    }

    /// Returns whether the group's retry topic is new. Nothing waits for the disk: a crash loses
    /// only what the next heartbeat makes again.
    fn join(&self, client: &Client, data: &ConsumerData) -> Outcome<bool> {
        let created_topic = match self.broker.ensure_retry_topic(&data.group) {
            // A replica must know the consumers that will come to it after a failover.
            Err(crate::Error::Store(crate::StoreError::ReadOnly(_))) => false,
            ensured => ensured?.into_parts().0,
        };
        let config = self.broker.group(&data.group).unwrap_or_default();
        let mut subscriptions = BTreeMap::new();
        for wanted in &data.subscriptions {
            match self.announced_filter(wanted) {
                Ok(filter) => drop(subscriptions.insert(
                    wanted.topic.clone(),
                    Subscription { filter, version: wanted.version.0 },
                )),
                Err(error) => {
                    tracing::warn!(%client, group = data.group, topic = wanted.topic, %error, "subscription refused")
                }
            }
        }
        let consumer = Consumer {
            consume_type: data.consume_type,
            model: data.model,
            consume_from: data.consume_from,
            subscriptions,
            wants_rebalance_notices: config.notify_consumer_ids_changed_enable,
        };
        self.broker.clients().join_consumers(client, &data.group, consumer, self.broker.now())?;
        Ok(created_topic)
    }

    fn announced_filter(&self, subscription: &body::Subscription) -> Outcome<Filter> {
        let filter =
            codes::filter(Some(&subscription.expression_type), Some(&subscription.expression))?;
        self.broker.check_filter(&filter)?;
        Ok(filter)
    }

    pub(super) fn check_client_config(&self, request: &Frame) -> Outcome {
        self.announced_filter(&request.json::<body::CheckClientConfig>()?.subscription)
            .map(|_| Reply::ok())
    }

    pub(super) fn unregister_client(&self, request: &Frame) -> Outcome {
        let header: header::UnregisterClient = request.header()?;
        let (client, clients) = (self.client(request, header.client_id)?, self.broker.clients());
        header.producer_group.into_iter().for_each(|group| clients.leave_producers(&client, group));
        header.consumer_group.into_iter().for_each(|group| clients.leave_consumers(&client, group));
        Ok(Reply::ok())
    }

    pub(super) fn consumer_list(&self, request: &Frame) -> Outcome {
        let header::GetConsumerList { consumer_group } = request.header()?;
        let client_ids: Vec<_> = self
            .broker
            .clients()
            .member_ids(consumer_group)
            .iter()
            .map(|id| id.to_string())
            .collect();
        // On an error a client keeps its queues; on an empty list it would drop them.
        match client_ids.is_empty() {
            true => Err(codes::failed(format!("the group {consumer_group:?} has no members"))),
            false => Ok(Reply::ok().json(&ConsumerList { client_ids })),
        }
    }

    pub(super) fn lock_queues(&self, request: &Frame) -> Outcome {
        let QueueLocks { consumer_group, client_id, mut queues } = request.json()?;
        let (group, client_id) =
            (short_name("group", &consumer_group)?, short_name("client id", &client_id)?);
        queues.retain(|wanted| {
            let exists = queue(&wanted.topic, wanted.queue_id)
                .is_ok_and(|queue| self.broker.offsets(queue).is_ok());
            (exists && wanted.broker_name == self.broker_name) || self.leads(wanted)
        });
        let queues = self.broker.clients().lock(group, client_id, queues, self.broker.now());
        Ok(Reply::ok().json(&LockedQueues { queues }))
    }

    pub(super) fn unlock_queues(&self, request: &Frame) -> Outcome {
        let QueueLocks { consumer_group, client_id, queues } = request.json()?;
        self.broker.clients().unlock(&consumer_group, &client_id, &queues);
        Ok(Reply::ok())
    }

    /// An error makes Java's client balance by itself from then on. That suits a strategy that we
    /// lack; "not yet" is said with a body that has no list.
    pub(super) async fn query_assignment(&self, request: &Frame) -> Outcome {
        let body::QueryAssignment { topic, consumer_group: group, client_id, strategy, model } =
            request.json()?;
        let strategy = Strategy::from_name(&strategy).ok_or_else(|| {
            Refusal::new(ResponseCode::NOT_SUPPORTED, "the broker assigns by AVG or AVG_BY_CIRCLE")
        })?;
        let terms = self.broker.terms(&group, &topic);
        let (mode, sharing) = match terms.pop {
            true => (RequestMode::Pop, Sharing::Pop(strategy, terms.pop_share.max(0) as usize)),
            false => (RequestMode::Pull, Sharing::Pull(strategy)),
        };
        // A pop names a queue of the broker's own, even in a static topic.
        let queues = match self.logical_queues(&topic).filter(|_| !terms.pop) {
            None => self.readable_queues(&topic).await,
            logical => logical,
        };
        let share = queues.and_then(|queues| match model {
            MessageModel::Broadcasting => Some(queues),
            _ => self.broker.clients().assign(&group, &client_id, queues, sharing),
        });
        let Some(share) = share else { return Ok(Reply::ok().body("{}")) };
        let assignments = share.into_iter().map(|queue| Assignment { queue, mode }).collect();
        Ok(Reply::ok().json(&Assignments { assignments }))
    }

    /// The topic's queues on every broker.
    async fn readable_queues(&self, topic: &str) -> Option<Vec<MessageQueue>> {
        let brokers = self.announcer.route(topic).await?.queues;
        let readable = brokers.iter().filter(|broker| broker.permission.allows(Permission::READ));
        let queues = readable.flat_map(|broker| {
            let (topic, broker_name) = (topic.to_owned(), broker.broker_name.clone());
            let first = MessageQueue { topic, broker_name, queue_id: 0 };
            (0..broker.read_queues.min(u16::MAX.into()) as i32)
                .map(move |queue_id| MessageQueue { queue_id, ..first.clone() })
        });
        Some(queues.collect())
    }
}
