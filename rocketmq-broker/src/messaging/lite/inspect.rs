//! What operators ask about lite topics and their readers.

use std::ops::Bound::{Excluded, Unbounded};
use std::ops::Range;

use rocketmq_common::{Timestamp, name};

use crate::Broker;
use crate::error::{Error, Result};
use crate::ledger::Locked;
use crate::ledger::lite::LiteClient;
use crate::ledger::topic::{LiteTopic, Topic};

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

impl Broker {
    /// One lite topic.
    pub fn lite_topic(&self, parent: &str, lite_topic: &str) -> Result<LiteTopicStatus> {
        let locked = self.lock();
        let topic = locked.state.topic(parent)?;
        let lite = topic.lite.get(lite_topic);
        let lite =
            lite.ok_or_else(|| Error::TopicNotFound(name::lite_queue(parent, lite_topic)))?;
        Ok(describe(&locked, topic, lite_topic, lite))
    }

    /// Up to `limit` of a parent's lite topics, in order of name, from the one after `after` on.
    pub fn lite_topics(
        &self,
        parent: &str,
        after: &str,
        limit: usize,
    ) -> Result<Vec<LiteTopicStatus>> {
        let locked = self.lock();
        let topic = locked.state.topic(parent)?;
        let page = topic.lite.range::<str, _>((Excluded(after), Unbounded)).take(limit);
        Ok(page.map(|(name, lite)| describe(&locked, topic, name, lite)).collect())
    }

    /// How many lite topics a parent has.
    pub fn lite_topic_count(&self, parent: &str) -> Result<usize> {
        Ok(self.lock().state.topic(parent)?.lite.len())
    }

    /// The clients of `group` that have subscribed under `parent`, in order of id.
    pub fn lite_clients(&self, group: &str, parent: &str) -> Result<Vec<LiteClientStatus>> {
        let ledger = &self.lock().state;
        let subscription = ledger.subscription(ledger.group_id(group)?, ledger.topic_id(parent)?);
        let readers = subscription.and_then(|group| group.lite.as_ref());
        let clients = readers.into_iter().flat_map(|readers| &readers.clients);
        let mut clients: Vec<_> = clients.map(|(id, client)| describe_client(id, client)).collect();
        clients.sort_unstable_by(|a, b| a.client_id.cmp(&b.client_id));
        Ok(clients)
    }
}

fn describe_client(id: &str, client: &LiteClient) -> LiteClientStatus {
    let mut lite_topics: Vec<_> = client.topics.iter().map(|name| name.to_string()).collect();
    lite_topics.sort_unstable();
    LiteClientStatus { client_id: id.to_owned(), lite_topics, seen_at: client.seen_at }
}

fn describe(locked: &Locked, topic: &Topic, name: &str, lite: &LiteTopic) -> LiteTopicStatus {
    let (mut committed, mut subscribers) = (Vec::new(), Vec::new());
    for (group, subscription) in &topic.subscriptions {
        let Some(group) = locked.state.groups.get(group).map(|group| &group.config.name) else {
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
    let (offsets, written_at) = (locked.log.offsets(lite.queue), lite.written_at);
    LiteTopicStatus { name: name.to_owned(), offsets, written_at, committed, subscribers }
}
