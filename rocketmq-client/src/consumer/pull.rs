//! The pull consumer: it reads queues by offset, and commits how far its group has come.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rocketmq_common::filter::Filter;
use rocketmq_common::{MessageQueue, name};
use rocketmq_remoting::body::{
    self, ConsumeFrom, ConsumeType, ConsumerData, ConsumerList, LockedQueues, MessageModel,
    QueueLocks,
};
use rocketmq_remoting::header::{
    GetConsumerList, OffsetReply, Pull, PullReply, QueryConsumerOffset, SendBack,
    UpdateConsumerOffset,
};
use rocketmq_remoting::{Frame, Refusal, Request, RequestCode, ResponseCode};
use tokio::sync::Notify;

use super::{BATCH, WAIT};
use crate::inbound::Subject;
use crate::membership::{Membership, subscription};
use crate::{Client, Error, Received, Result, millis};

/// The settings of a [`PullConsumer`].
#[must_use]
pub struct PullBuilder {
    pub(super) client: Client,
    pub(super) group: String,
    pub(super) filters: BTreeMap<String, Filter>,
    batch: u16,
    wait: Duration,
}

/// A member of a consumer group that chooses its own queues and offsets.
///
/// Its methods take `&self`, so that one task for each queue can share it.
pub struct PullConsumer {
    settings: PullBuilder,
    membership: Membership,
    members_changed: Arc<Notify>,
}

/// What a pull found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pulled {
    /// The messages that match the subscription, if any.
    pub messages: Vec<Received>,
    /// Where to pull next, and what to commit once the messages are done with.
    pub next_offset: u64,
    /// Whether the offset asked for was outside the queue, or the group's offset was reset.
    pub has_moved: bool,
    /// The offsets that the queue holds.
    pub queue_range: std::ops::Range<u64>,
}

impl Client {
    /// Starts building a pull consumer in `group`.
    pub fn pull_consumer(&self, group: impl Into<String>) -> PullBuilder {
        let (client, group) = (self.clone(), group.into());
        PullBuilder { client, group, filters: BTreeMap::new(), batch: BATCH, wait: WAIT }
    }

    pub(crate) async fn pull(
        &self,
        broker: &str,
        request: &Pull<'_>,
        filter: &Filter,
    ) -> Result<Pulled> {
        let wait = Duration::from_millis(request.suspend_timeout_millis as u64);
        // Apache's broker looks for pulls whose time is up only every 5 s.
        let timeout = wait.saturating_add(self.timeout()).saturating_add(Duration::from_secs(5));
        let reply = self.call_broker(broker, request, &[], timeout).await?;
        let has_moved = reply.status() == ResponseCode::PULL_OFFSET_MOVED;
        let is_empty = matches!(
            reply.status(),
            ResponseCode::PULL_NOT_FOUND | ResponseCode::PULL_RETRY_IMMEDIATELY
        );
        let reply = if has_moved || is_empty { reply } else { reply.success()? };

        let mut messages = Received::split(&reply.body, broker)?;
        // Apache's broker compares only the hashes of tags.
        if !filter.is_all() && !filter.is_sql() {
            messages.retain(|message| filter.matches(message.record().properties()));
        }
        let PullReply { next_begin_offset, min_offset, max_offset, .. } = reply.header()?;
        let queue_range = min_offset as u64..max_offset as u64;
        Ok(Pulled { messages, next_offset: next_begin_offset as u64, has_moved, queue_range })
    }
}

impl PullBuilder {
    /// Subscribes to the messages of `topic` that match `filter`.
    pub fn subscribe(mut self, topic: impl Into<String>, filter: Filter) -> Self {
        self.filters.insert(topic.into(), filter);
        self
    }

    /// The most messages that one pull asks for. 32 by default; a broker may give fewer.
    pub fn batch(self, batch: u16) -> Self {
        Self { batch, ..self }
    }

    /// How long a pull waits at the end of a queue. 15 s by default.
    pub fn wait(self, wait: Duration) -> Self {
        Self { wait, ..self }
    }

    /// Joins the group. The topics need not exist yet.
    pub async fn start(self) -> Result<PullConsumer> {
        self.join(ConsumeType::Pull, MessageModel::Clustering, ConsumeFrom::First).await
    }

    pub(super) async fn join(
        self,
        consume_type: ConsumeType,
        model: MessageModel,
        consume_from: ConsumeFrom,
    ) -> Result<PullConsumer> {
        name::check_group(&self.group)?;
        self.filters.keys().try_for_each(|topic| name::check_topic(topic))?;
        if self.filters.is_empty() || self.batch == 0 {
            return Err(Error::invalid(
                "a pull consumer needs a subscription and a batch of at least 1",
            ));
        }
        let members_changed = Arc::new(Notify::new());
        let changed = members_changed.clone();
        let subject = Subject::ConsumerGroup(self.group.clone());
        let listening = self.client.0.listeners.listen(subject, move |_, _| {
            changed.notify_one();
            Ok(())
        })?;
        let consumer = ConsumerData {
            group: self.group.clone(),
            consume_type,
            model,
            consume_from,
            subscriptions: self
                .filters
                .iter()
                .map(|(topic, filter)| subscription(topic, filter))
                .collect(),
        };
        let membership = Membership::of_consumer(&self.client, consumer, None, listening);
        membership.member.join().await?;
        Ok(PullConsumer { settings: self, membership, members_changed })
    }
}

impl PullConsumer {
    /// The id that the group knows this member by.
    pub fn id(&self) -> &str {
        &self.membership.member.id
    }

    /// The topic in which messages that were [sent back](Self::send_back) come again. It is read
    /// like any other, and needs no subscription.
    pub fn retry_topic(&self) -> String {
        name::retry_topic(&self.settings.group)
    }

    /// This member's share of a topic's queues, divided as the Java and Go clients do by default.
    /// Ask again after [`members_changed`](Self::members_changed), and now and then for new queues.
    pub async fn assigned_queues(&self, topic: &str) -> Result<Vec<MessageQueue>> {
        let route = self.settings.client.route(topic).await?;
        let (queues, mut outcome) = (route.readable_queues(), Ok(Vec::new()));
        for (broker, _) in route.readable() {
            match self.place_at(broker).await {
                Ok((place, members)) => {
                    return Ok(queues[share(queues.len(), members, place)].into());
                }
                Err(error) => outcome = Err(error),
            }
        }
        outcome
    }

    /// This member's place among those that `broker` knows, and their number.
    async fn place_at(&self, broker: &str) -> Result<(usize, usize)> {
        let request = GetConsumerList { consumer_group: self.group() };
        let place = async {
            let reply = self.ask(broker, &request, &[]).await?;
            let members = reply.json::<ConsumerList>()?.client_ids;
            if !members.iter().any(|member| member == self.id()) {
                let remark = format!("{broker} does not list this member of {}", self.group());
                return Err(Refusal::new(ResponseCode::SYSTEM_ERROR, remark).into());
            }
            Ok((members.iter().filter(|member| member.as_str() < self.id()).count(), members.len()))
        };
        // A broker drops a member that has fallen silent, and does not say so.
        place.await.inspect_err(|_| self.membership.member.doubt(broker))
    }

    /// Waits until a broker says that a member has joined or left since this last returned.
    pub async fn members_changed(&self) {
        self.members_changed.notified().await;
    }

    /// Reads from `offset` on, and waits for a message if that is the end of the queue.
    pub async fn pull(&self, queue: &MessageQueue, offset: u64) -> Result<Pulled> {
        let PullBuilder { client, group, filters, batch, wait } = &self.settings;
        let everything = Filter::default();
        let filter = match filters.get(&queue.topic) {
            Some(filter) => filter,
            None if name::owning_group(&queue.topic) == Some(group) => &everything,
            None => {
                return Err(Error::Invalid(format!(
                    "the consumer does not subscribe to {}",
                    queue.topic
                )));
            }
        };
        let request = Pull {
            consumer_group: group,
            topic: &queue.topic,
            queue_id: queue.queue_id,
            queue_offset: offset as i64,
            max_messages: (*batch).into(),
            sys_flag: Pull::HAS_SUBSCRIPTION | if wait.is_zero() { 0 } else { Pull::SUSPEND },
            suspend_timeout_millis: millis(*wait),
            subscription: Some(filter.expression()),
            expression_type: Some(filter.kind()),
            ..Pull::default()
        };
        self.membership.member.be_known_to(&queue.broker_name).await?;
        client.pull(&queue.broker_name, &request, filter).await
    }

    /// The group's offset in a queue, if it has ever committed one.
    pub async fn committed(&self, queue: &MessageQueue) -> Result<Option<u64>> {
        let request = QueryConsumerOffset {
            consumer_group: &self.settings.group,
            topic: &queue.topic,
            queue_id: queue.queue_id,
            set_zero_if_not_found: Some(false),
        };
        match self.ask(&queue.broker_name, &request, &[]).await {
            Err(error) if error.code() == Some(ResponseCode::QUERY_NOT_FOUND) => Ok(None),
            reply => Ok(Some(reply?.header::<OffsetReply>()?.offset as u64)),
        }
    }

    /// Records that the group is done with everything before `offset`.
    pub async fn commit(&self, queue: &MessageQueue, offset: u64) -> Result<()> {
        let request = UpdateConsumerOffset {
            consumer_group: &self.settings.group,
            topic: &queue.topic,
            queue_id: queue.queue_id,
            commit_offset: offset as i64,
        };
        self.ask(&queue.broker_name, &request, &[]).await.map(drop)
    }

    /// Has a message come again in the [retry topic](Self::retry_topic), after a delay that grows
    /// each time. When the group's retries are used up it becomes a dead letter instead.
    pub async fn send_back(&self, message: &Received) -> Result<()> {
        self.hand_back(message, 0, None).await
    }

    /// Copies a message to the group's dead letters at once.
    pub async fn dead_letter(&self, message: &Received) -> Result<()> {
        self.hand_back(message, -1, None).await
    }

    /// Takes or renews this member's lock on a queue, and says whether it holds it. A lock lapses
    /// after 60 s, so renew it every 20 s while consuming in order.
    pub async fn lock(&self, queue: &MessageQueue) -> Result<bool> {
        let reply =
            self.ask(&queue.broker_name, &RequestCode::LockQueues, &self.locks(queue)).await?;
        Ok(reply.json::<LockedQueues>()?.queues.contains(queue))
    }

    /// Gives up this member's lock on a queue.
    pub async fn unlock(&self, queue: &MessageQueue) -> Result<()> {
        self.ask(&queue.broker_name, &RequestCode::UnlockQueues, &self.locks(queue)).await.map(drop)
    }

    fn locks(&self, queue: &MessageQueue) -> Vec<u8> {
        let (consumer_group, client_id) = (self.settings.group.clone(), self.id().to_owned());
        body::encode(&QueueLocks { consumer_group, client_id, queues: vec![queue.clone()] })
    }

    pub(super) fn client(&self) -> &Client {
        &self.settings.client
    }

    pub(super) fn group(&self) -> &str {
        &self.settings.group
    }

    pub(super) fn topics(&self) -> impl Iterator<Item = &str> {
        self.settings.filters.keys().map(String::as_str)
    }

    /// `max_retries` replaces the group's limit.
    pub(super) async fn hand_back(
        &self,
        message: &Received,
        delay_level: i32,
        max_retries: Option<u32>,
    ) -> Result<()> {
        let request = SendBack {
            group: &self.settings.group,
            offset: message.record().stamp().position as i64,
            delay_level,
            origin_msg_id: Some(&message.id()),
            origin_topic: Some(message.topic()),
            max_reconsume_times: max_retries.map(|most| most.try_into().unwrap_or(i32::MAX)),
        };
        self.ask(message.broker(), &request, &[]).await.map(drop)
    }

    async fn ask(&self, broker: &str, request: &impl Request, body: &[u8]) -> Result<Frame> {
        self.membership.member.be_known_to(broker).await?;
        self.settings.client.ask(broker, request, body).await
    }
}

/// The run of queues for the member at `place`. The first members take the remainder.
fn share(queues: usize, members: usize, place: usize) -> std::ops::Range<usize> {
    let start = |place: usize| place * (queues / members) + place.min(queues % members);
    start(place)..start(place + 1)
}

#[cfg(test)]
mod tests {
    use super::share;

    #[test]
    fn queues_are_divided_as_javas_default_strategy_does() {
        assert_eq!([0, 1, 2].map(|place| share(8, 3, place)), [0..3, 3..6, 6..8]);
        assert_eq!([0, 1, 2].map(|place| share(2, 3, place)), [0..1, 1..2, 2..2]);
    }
}
