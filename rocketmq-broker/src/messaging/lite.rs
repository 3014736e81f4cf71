//! Lite topics: subscribing to them, inspecting them, and letting idle ones go.
//!
//! A lite topic is a named, ordered queue that appears with its first message. That message is
//! stored once and indexed twice: in a queue of the parent topic, and in the lite topic.

use std::ops::Range;
use std::sync::Arc;

use rocketmq_common::{GroupConfig, MessageType, Timestamp, name};
use rocketmq_store::Log;

use super::attributes::{self, LITE_PARENT, LiteRules};
use super::groups::store_group;
use super::offsets::{self, Boundary, QueueRef};
use super::send::NewTopic;
use crate::error::{Error, Result};
use crate::ledger::lite::{Agenda, LiteReaders};
use crate::ledger::topic::{LiteTopic, Topic, TopicId};
use crate::ledger::{Change, GroupId, Ledger, Locked};
use crate::{Broker, Pending};

/// What a client does to its set of lite topics.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LiteAction {
    /// Adds these. In an exclusive group they are taken from whoever has them.
    Add,
    /// Removes these.
    Remove,
    /// Makes these the whole set.
    Replace,
    /// Removes all.
    Clear,
}

/// Where the group goes on in a lite topic that is being added.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LiteStart {
    /// Where it stopped, or at the start if it is new there.
    #[default]
    Resume,
    /// At the oldest message.
    First,
    /// After the newest.
    End,
    /// At this offset.
    Offset(u64),
    /// This many messages before the end.
    Tail(u64),
    /// At the first message stored at this time or later.
    Time(Timestamp),
}

/// A change to one client's lite subscriptions.
#[derive(Clone, Copy, Debug)]
pub struct LiteSubscription<'a> {
    /// The client.
    pub client_id: &'a str,
    /// Its group. One that is bound to no parent topic yet is bound to this one.
    pub group: &'a str,
    /// The parent topic.
    pub topic: &'a str,
    /// What it does.
    pub action: LiteAction,
    /// To which lite topics.
    pub lite_topics: &'a [String],
    /// For [`LiteAction::Add`].
    pub start: LiteStart,
}

/// One lite topic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LiteTopicStatus {
    /// Its name.
    pub name: String,
    /// Its readable offsets.
    pub offsets: Range<u64>,
    /// When it was last written to, within ten seconds.
    pub written_at: Timestamp,
    /// Each group that has consumed it, with its committed offset.
    pub committed: Vec<(String, u64)>,
    /// Who has subscribed to it, as group and client id.
    pub subscribers: Vec<(String, String)>,
}

/// One client's lite subscriptions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LiteClientStatus {
    /// The client.
    pub client_id: String,
    /// Its lite topics, in order. A wildcard group's clients have none of their own.
    pub lite_topics: Vec<String>,
    /// When it last popped or subscribed.
    pub seen_at: Timestamp,
}

pub(super) fn readers<'a>(
    locked: &'a mut Locked,
    group: GroupId,
    topic: TopicId,
) -> &'a mut LiteReaders {
    locked.state.topic_mut(topic).subscription(group).lite.get_or_insert_default()
}

/// Refuses a topic that has no lite topics, and a group that reads those of another.
pub(super) fn check_binding(ledger: &Ledger, group: GroupId, topic: TopicId) -> Result<()> {
    let (group, topic) = (&ledger.groups[&group].config, &ledger.topics[&topic].config);
    if !matches!(topic.message_type(), MessageType::Lite | MessageType::Mixed) {
        return Err(Error::Invalid(format!("the topic {:?} is not of type LITE", topic.name)));
    }
    match group.attributes.get(LITE_PARENT).filter(|parent| **parent != topic.name) {
        Some(other) => Err(Error::Invalid(format!(
            "the group {:?} is bound to the topic {other:?}",
            group.name
        ))),
        None => Ok(()),
    }
}

impl Broker {
    /// Changes a client's lite subscriptions. They last while it pops or repeats them.
    pub async fn subscribe_lite(&self, request: &LiteSubscription<'_>) -> Result<Pending<()>> {
        let LiteSubscription { client_id, action, lite_topics, .. } = *request;
        lite_topics.iter().try_for_each(|name| name::check_lite_topic(name))?;
        if client_id.is_empty() {
            return Err(Error::Invalid("a lite subscription needs a client id".into()));
        }
        let starts = self.lite_starts(request).await?;
        let (mut locked, now) = (self.write()?, self.now());
        let (group, topic) = self.bind(&mut locked, request)?;
        let rules = LiteRules::of(&locked.state.groups[&group].config);
        self.check_lite_change(&mut locked, request, (group, topic), &rules)?;

        let before = readers(&mut locked, group, topic).count();
        let Effects { revoked, rewound } =
            change_set(locked.state.topic_mut(topic), group, request, &rules, now);
        let after = readers(&mut locked, group, topic).count();
        locked.state.lite_subscriptions = locked.state.lite_subscriptions + after - before;

        let rewound = rewound.iter().map(|name| (name.as_str(), 0));
        let started = lite_topics
            .iter()
            .map(String::as_str)
            .zip(starts)
            .filter(|_| action == LiteAction::Add);
        for (name, offset) in rewound.chain(started) {
            if let Some(&LiteTopic { queue, .. }) = locked.state.topics[&topic].lite.get(name) {
                let Range { start, end } = locked.log.offsets(queue);
                offsets::reset(
                    &mut locked,
                    group,
                    queue,
                    Some(name),
                    offset.clamp(start, end),
                    now,
                );
            }
        }
        let pending = self.pending(locked, ());
        for (loser, lite) in revoked {
            self.clients().revoke_lite(&loser, request.group, &lite);
        }
        Ok(pending)
    }

    /// The offset at which each lite topic is to start, or none at all if they resume.
    async fn lite_starts(&self, request: &LiteSubscription<'_>) -> Result<Vec<u64>> {
        let mut starts = Vec::new();
        for lite in request.lite_topics {
            let queue = QueueRef { topic: &name::lite_queue(request.topic, lite), queue_id: 0 };
            let end = self.offsets(queue).map_or(0, |offsets| offsets.end);
            starts.push(match request.start {
                LiteStart::Resume => break,
                LiteStart::First => 0,
                LiteStart::End => end,
                LiteStart::Offset(offset) => offset,
                LiteStart::Tail(count) => end.saturating_sub(count),
                LiteStart::Time(_) if end == 0 => 0,
                LiteStart::Time(time) => self.offset_at(queue, time, Boundary::Lower).await?,
            });
        }
        Ok(starts)
    }

    /// Finds the group and the parent topic, creating and binding them if this is a first try.
    fn bind(&self, locked: &mut Locked, request: &LiteSubscription) -> Result<(GroupId, TopicId)> {
        if matches!(request.action, LiteAction::Remove | LiteAction::Clear) {
            return Ok((
                locked.state.group_id(request.group)?,
                locked.state.topic_id(request.topic)?,
            ));
        }
        if locked.state.topic_id(request.topic).is_err() {
            self.provide_group(locked, request.group)?;
            self.auto_create(locked, request.topic, NewTopic::default())?;
        }
        let (group, topic) = self.admit_consumer(locked, request.group, request.topic)?;
        check_binding(&locked.state, group, topic)?;
        let mut config = GroupConfig::clone(&locked.state.groups[&group].config);
        config.attributes.insert(LITE_PARENT.into(), request.topic.into());
        store_group(locked, config)?;
        Ok((group, topic))
    }

    fn check_lite_change(
        &self,
        locked: &mut Locked,
        request: &LiteSubscription,
        (group, topic): (GroupId, TopicId),
        rules: &LiteRules,
    ) -> Result<()> {
        let everywhere = locked.state.lite_subscriptions;
        let own = readers(locked, group, topic)
            .clients
            .get(request.client_id)
            .map(|client| &client.topics);
        let (had, names) = (own.map_or(0, |own| own.len()), request.lite_topics.iter());
        let will_have = match request.action {
            LiteAction::Add | LiteAction::Remove if rules.wildcard => {
                return Err(Error::IllegalOperation(
                    "a wildcard group reads every lite topic".into(),
                ));
            }
            LiteAction::Add => {
                had + names
                    .filter(|name| own.is_none_or(|own| !own.contains(name.as_str())))
                    .count()
            }
            LiteAction::Replace if !rules.wildcard => names.len(),
            _ => 0,
        };
        let limit = self.settings().max_lite_subscriptions;
        if will_have > had.max(rules.client_quota) {
            Err(Error::LiteSubscriptionQuota { holder: "client", limit: rules.client_quota })
        } else if will_have > had && everywhere + will_have - had > limit {
            Err(Error::LiteSubscriptionQuota { holder: "broker", limit })
        } else {
            Ok(())
        }
    }

    /// One lite topic.
    pub fn lite_topic(&self, parent: &str, lite_topic: &str) -> Result<LiteTopicStatus> {
        let locked = self.lock();
        let topic = locked.state.topic(parent)?;
        let lite = topic.lite.get(lite_topic);
        let lite =
            lite.ok_or_else(|| Error::TopicNotFound(name::lite_queue(parent, lite_topic)))?;
        Ok(describe(&locked.state, &locked.log, topic, lite_topic, lite))
    }

    /// Up to `limit` of a parent's lite topics, in order of name, from the one after `after` on.
    pub fn lite_topics(
        &self,
        parent: &str,
        after: &str,
        limit: usize,
    ) -> Result<Vec<LiteTopicStatus>> {
        use std::ops::Bound::{Excluded, Unbounded};
        let locked = self.lock();
        let topic = locked.state.topic(parent)?;
        let page = topic.lite.range::<str, _>((Excluded(after), Unbounded)).take(limit);
        Ok(page
            .map(|(name, lite)| describe(&locked.state, &locked.log, topic, name, lite))
            .collect())
    }

    /// How many lite topics a parent has.
    pub fn lite_topic_count(&self, parent: &str) -> Result<usize> {
        Ok(self.lock().state.topic(parent)?.lite.len())
    }

    /// The clients of `group` that have subscribed under `parent`, in order of id.
    pub fn lite_clients(&self, group: &str, parent: &str) -> Result<Vec<LiteClientStatus>> {
        let ledger = &self.lock().state;
        let subscription = ledger.subscription(ledger.group_id(group)?, ledger.topic_id(parent)?);
        let clients =
            subscription.and_then(|group| group.lite.as_ref()).into_iter().flat_map(|r| &r.clients);
        let mut clients: Vec<_> = clients
            .map(|(id, client)| {
                let mut lite_topics: Vec<_> =
                    client.topics.iter().map(|name| name.to_string()).collect();
                lite_topics.sort_unstable();
                LiteClientStatus { client_id: id.to_string(), lite_topics, seen_at: client.seen_at }
            })
            .collect();
        clients.sort_unstable_by(|a, b| a.client_id.cmp(&b.client_id));
        Ok(clients)
    }

    /// Has the clients of `group`, or one of them, look at all their lite topics again.
    pub fn redispatch_lite(
        &self,
        group: &str,
        parent: &str,
        client_id: Option<&str>,
    ) -> Result<()> {
        let (mut locked, now) = (self.lock(), self.now());
        let (group, topic) = (locked.state.group_id(group)?, locked.state.topic_id(parent)?);
        let Topic { lite, subscriptions, .. } = locked.state.topic_mut(topic);
        let Some(readers) = subscriptions.get_mut(&group).and_then(|group| group.lite.as_mut())
        else {
            return Ok(());
        };
        readers
            .everything
            .iter_mut()
            .for_each(|agenda| lite.keys().for_each(|name| agenda.stir(name, now)));
        for (_, client) in
            readers.clients.iter_mut().filter(|(id, _)| client_id.is_none_or(|only| only == &***id))
        {
            client.topics.iter().for_each(|name| client.agenda.stir(name, now));
        }
        Ok(())
    }

    /// Forgets silent clients, and deletes the lite topics that have been idle for too long.
    pub(crate) fn expire_lite(&self) -> Result<()> {
        let (mut locked, now) = (self.write()?, self.now());
        let (mut idle, mut subscriptions) = (Vec::new(), 0);
        for topic in locked.state.topics.values_mut() {
            for readers in topic.subscriptions.values_mut().filter_map(|group| group.lite.as_mut())
            {
                readers.expire(now);
                subscriptions += readers.count();
            }
            let Some(life) = attributes::lite_expiration(&topic.config) else { continue };
            let is_idle =
                |lite: &LiteTopic| lite.written_at + LiteTopic::WRITE_PRECISION + life <= now;
            let expired = topic.lite.iter().filter(|(_, lite)| is_idle(lite));
            idle.extend(expired.map(|(name, lite)| (name.clone(), lite.queue)));
        }
        locked.state.lite_subscriptions = subscriptions;
        for (name, queue) in idle {
            locked.log.drop_queue(queue);
            locked.change(Change::LiteTopicDeleted { topic: TopicId::of(queue), name });
        }
        Ok(())
    }
}

/// What follows from a change of subscriptions.
#[derive(Default)]
struct Effects {
    /// Clients that must be told that they have lost a lite topic.
    revoked: Vec<(Arc<str>, String)>,
    /// Lite topics in which the group starts over.
    rewound: Vec<String>,
}

fn change_set(
    topic: &mut Topic,
    group: GroupId,
    request: &LiteSubscription,
    rules: &LiteRules,
    now: Timestamp,
) -> Effects {
    let LiteSubscription { client_id, action, lite_topics, .. } = *request;
    let readers = topic.subscriptions.entry(group).or_default().lite.get_or_insert_default();
    let mut effects = Effects::default();
    match action {
        LiteAction::Clear => readers.forget(client_id),
        LiteAction::Remove => {
            let removed = lite_topics.iter().filter(|name| readers.remove(client_id, name));
            effects.rewound = removed.filter(|_| rules.rewind_on_leaving).cloned().collect();
        }
        LiteAction::Replace if rules.wildcard => {
            readers.meet(client_id, now);
            readers.everything.get_or_insert_with(|| {
                let mut agenda = Agenda::default();
                topic.lite.keys().for_each(|name| agenda.stir(name, now));
                agenda
            });
        }
        LiteAction::Add | LiteAction::Replace => {
            readers.everything = None;
            let wanted: foldhash::HashSet<_> = lite_topics.iter().map(String::as_str).collect();
            let client = readers.meet(client_id, now);
            let mut lost = Default::default();
            if action == LiteAction::Replace {
                client.lost.retain(|name| wanted.contains(&**name));
                lost = client.lost.clone();
                let left: Vec<_> = client
                    .topics
                    .iter()
                    .filter(|name| !wanted.contains(&***name))
                    .cloned()
                    .collect();
                left.iter().for_each(|name| _ = readers.remove(client_id, name));
            }
            for name in lite_topics {
                if lost.contains(name.as_str()) {
                    effects.revoked.push((client_id.into(), name.clone()));
                    continue;
                }
                let others = readers
                    .readers(name)
                    .iter()
                    .filter(|other| rules.exclusive && &***other != client_id);
                for loser in others.cloned().collect::<Vec<_>>() {
                    readers.remove(&loser, name);
                    readers
                        .clients
                        .entry(loser.clone())
                        .or_default()
                        .lost
                        .insert(name.as_str().into());
                    effects.revoked.push((loser, name.clone()));
                    effects.rewound.extend(rules.rewind_on_takeover.then(|| name.clone()));
                }
                readers.add(client_id, name, now);
            }
        }
    }
    effects
}

fn describe(
    ledger: &Ledger,
    log: &Log,
    topic: &Topic,
    name: &str,
    lite: &LiteTopic,
) -> LiteTopicStatus {
    let (mut committed, mut subscribers) = (Vec::new(), Vec::new());
    for (group, subscription) in &topic.subscriptions {
        let Some(group) = ledger.groups.get(group).map(|group| &group.config.name) else {
            continue;
        };
        committed.extend(
            subscription.tracks.get(&lite.queue).map(|track| (group.clone(), track.committed())),
        );
        let Some(readers) = &subscription.lite else { continue };
        let wildcards = readers.clients.keys().filter(|_| readers.everything.is_some());
        let clients = readers.readers(name).iter().chain(wildcards);
        subscribers.extend(clients.map(|client| (group.clone(), client.to_string())));
    }
    committed.sort_unstable();
    subscribers.sort_unstable();
    let (offsets, written_at) = (log.offsets(lite.queue), lite.written_at);
    LiteTopicStatus { name: name.to_owned(), offsets, written_at, committed, subscribers }
}
