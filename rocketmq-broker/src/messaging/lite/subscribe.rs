//! Changing the set of lite topics that a client reads.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashSet;
use rocketmq_common::{GroupConfig, Timestamp, name};

use super::{check_binding, check_parent, readers};
use crate::error::{Error, Result};
use crate::ledger::lite::{Agenda, LiteReaders};
use crate::ledger::topic::{LiteTopic, Topic, TopicId};
use crate::ledger::{GroupId, Locked};
use crate::messaging::attributes::LiteRules;
use crate::messaging::groups::store_group;
use crate::messaging::offsets::{self, Boundary, QueueRef};
use crate::messaging::send::NewTopic;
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

/// What follows from a change of subscriptions.
#[derive(Default)]
struct Effects<'a> {
    /// Clients that must be told that they have lost a lite topic.
    revoked: Vec<(Arc<str>, &'a str)>,
    /// Lite topics in which the group starts over.
    rewound: Vec<&'a str>,
}

impl Broker {
    /// Changes a client's lite subscriptions. They last while it pops or repeats them.
    pub async fn subscribe_lite(&self, request: &LiteSubscription<'_>) -> Result<Pending<()>> {
        request.lite_topics.iter().try_for_each(|name| name::check_lite_topic(name))?;
        if request.client_id.is_empty() {
            return Err(Error::Invalid("a lite subscription needs a client id".into()));
        }
        let starts = self.lite_starts(request).await?;
        let (mut locked, now) = (self.write()?, self.now());
        let (group, topic) = self.bind(&mut locked, request)?;
        let rules = LiteRules::of(&locked.state.groups[&group].config);
        let everywhere = locked.state.lite_subscriptions;
        let before = readers(&mut locked, group, topic);
        self.check_lite_change(before, everywhere, request, &rules)?;

        let elsewhere = everywhere - before.count();
        let effects = change_set(locked.state.topic_mut(topic), group, request, &rules, now);
        locked.state.lite_subscriptions = elsewhere + readers(&mut locked, group, topic).count();

        for (name, offset) in effects.rewound.into_iter().map(|name| (name, 0)).chain(starts) {
            if let Some(&LiteTopic { queue, .. }) = locked.state.topics[&topic].lite.get(name) {
                let Range { start, end } = locked.log.offsets(queue);
                let offset = offset.clamp(start, end);
                offsets::reset(&mut locked, group, queue, Some(name), offset, now);
            }
        }
        let pending = self.pending(locked, ());
        for (loser, name) in effects.revoked {
            self.clients().revoke_lite(&loser, request.group, name);
        }
        Ok(pending)
    }

    /// The lite topics in which the group is to be moved, each with its new offset.
    async fn lite_starts<'a>(&self, request: &LiteSubscription<'a>) -> Result<Vec<(&'a str, u64)>> {
        let mut starts = Vec::new();
        for lite in request.lite_topics.iter().filter(|_| request.action == LiteAction::Add) {
            let queue = QueueRef { topic: &name::lite_queue(request.topic, lite), queue_id: 0 };
            let Ok(Range { end, .. }) = self.offsets(queue) else { continue };
            let offset = match request.start {
                LiteStart::Resume => break,
                LiteStart::First => 0,
                LiteStart::End => end,
                LiteStart::Offset(offset) => offset,
                LiteStart::Tail(count) => end.saturating_sub(count),
                LiteStart::Time(time) => self.offset_at(queue, time, Boundary::Lower).await?,
            };
            starts.push((lite.as_str(), offset));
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
            let group = self.provide_group(locked, request.group)?;
            check_parent(&locked.state.groups[&group].config, request.topic)?;
            self.auto_create(locked, request.topic, NewTopic::default())?;
        }
        let (group, topic) = self.admit_consumer(locked, request.group, request.topic)?;
        check_binding(&locked.state, group, topic)?;
        let mut config = GroupConfig::clone(&locked.state.groups[&group].config);
        config.attributes.insert(GroupConfig::LITE_PARENT.into(), request.topic.into());
        store_group(locked, config)?;
        Ok((group, topic))
    }

    /// `everywhere` is the number of subscriptions on the whole broker.
    fn check_lite_change(
        &self,
        readers: &LiteReaders,
        everywhere: usize,
        request: &LiteSubscription,
        rules: &LiteRules,
    ) -> Result<()> {
        let own = readers.clients.get(request.client_id).map(|client| &client.topics);
        let has = own.map_or(0, |own| own.len());
        let is_new = |name: &&str| own.is_none_or(|own| !own.contains(*name));
        let will_have = match request.action {
            LiteAction::Add | LiteAction::Remove if rules.wildcard => {
                let reason = "a wildcard group reads every lite topic";
                return Err(Error::IllegalOperation(reason.into()));
            }
            LiteAction::Add => has + named(request).into_iter().filter(is_new).count(),
            LiteAction::Replace if !rules.wildcard => named(request).len(),
            _ => 0,
        };
        let limit = self.settings().max_lite_subscriptions;
        if will_have > has.max(rules.client_quota) {
            Err(Error::LiteSubscriptionQuota { holder: "client", limit: rules.client_quota })
        } else if will_have > has && everywhere + will_have - has > limit {
            Err(Error::LiteSubscriptionQuota { holder: "broker", limit })
        } else {
            Ok(())
        }
    }
}

fn named<'a>(request: &LiteSubscription<'a>) -> HashSet<&'a str> {
    request.lite_topics.iter().map(String::as_str).collect()
}

fn change_set<'a>(
    topic: &mut Topic,
    group: GroupId,
    request: &LiteSubscription<'a>,
    rules: &LiteRules,
    now: Timestamp,
) -> Effects<'a> {
    let (client, names) = (request.client_id, request.lite_topics.iter().map(String::as_str));
    let readers = topic.subscriptions.entry(group).or_default().lite.get_or_insert_default();
    let mut effects = Effects::default();
    match request.action {
        LiteAction::Clear => readers.forget(client),
        LiteAction::Remove => {
            let removed = names.filter(|name| readers.remove(client, name));
            effects.rewound.extend(removed.filter(|_| rules.rewind_on_leaving));
        }
        LiteAction::Replace if rules.wildcard => {
            readers.meet(client, now);
            if readers.everything.is_none() {
                // Pops that wait on their client's own agenda must move to the shared one.
                readers.wake_all();
                let agenda = readers.everything.insert(Agenda::default());
                topic.lite.keys().for_each(|name| agenda.stir(name, now));
            }
        }
        LiteAction::Add | LiteAction::Replace => {
            readers.everything = None;
            let is_repeat = request.action == LiteAction::Replace;
            if is_repeat {
                readers.narrow(client, &named(request), now);
            }
            for name in names {
                if is_repeat && readers.clients[client].lost.contains(name) {
                    effects.revoked.push((client.into(), name));
                    continue;
                }
                if rules.exclusive {
                    let losers = readers.evict(name, client);
                    let starts_over = rules.rewind_on_takeover && !losers.is_empty();
                    effects.rewound.extend(starts_over.then_some(name));
                    effects.revoked.extend(losers.into_iter().map(|loser| (loser, name)));
                }
                readers.add(client, name, now);
            }
        }
    }
    effects
}
