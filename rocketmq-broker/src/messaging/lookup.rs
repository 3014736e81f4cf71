//! Finding a message by its position, a key or its unique id.

use std::ops::{ControlFlow, RangeInclusive};

use rocketmq_common::{Record, Timestamp};

use super::publish::Keyed;
use super::traits::Traits;
use crate::Broker;
use crate::error::{Error, Result};

/// A reply stops growing at this size, so that it fits a frame with one more message.
const MAX_BYTES: usize = 8 << 20;
const MAX_MESSAGES: usize = 1024;

/// Which of a message's names is looked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyKind {
    /// One of its keys, or its unique id.
    Any,
    /// Its unique id alone.
    UniqueId,
}

/// A search of one topic.
#[derive(Clone, Debug)]
pub struct KeyQuery<'a> {
    /// The topic.
    pub topic: &'a str,
    /// What is looked for.
    pub key: &'a str,
    /// What kind of name that is.
    pub kind: KeyKind,
    /// When the messages were stored.
    pub stored: RangeInclusive<Timestamp>,
    /// The most that are wanted. The newest come first.
    pub max_messages: usize,
}

impl Broker {
    /// The record that starts at `position`, provided that a consumer could read it.
    pub async fn message_at(&self, position: u64) -> Result<Vec<u8>> {
        match self.reader().queued_at(position).await {
            Ok(Some((_, record))) => Ok(record),
            Ok(None) | Err(rocketmq_store::Error::Expired(_)) => {
                Err(Error::NoSuchMessage(format!("no message starts at position {position}")))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// The records that match, end to end.
    pub async fn find_messages(&self, query: &KeyQuery<'_>) -> Result<Vec<u8>> {
        if !self.settings().key_index {
            return Err(Error::Forbidden(
                "look-up by key is turned off (messageIndexEnable)".into(),
            ));
        }
        let key = Keyed::Message.key(self.lock().state.topic_id(query.topic)?, query.key);
        let matches = |record: Record| {
            let Traits { keys, unique_id, .. } = Traits::of(record.properties());
            let keys = keys.filter(|_| query.kind == KeyKind::Any).unwrap_or_default();
            let is_named = keys.split(' ').chain(unique_id).any(|name| name == query.key);
            is_named
                && record.topic() == query.topic
                && query.stored.contains(&record.stamp().stored_at)
        };
        let (mut records, mut wanted) = (Vec::new(), query.max_messages.min(MAX_MESSAGES));
        let collect = |bytes: &[u8]| {
            if wanted > 0 && Record::parse(bytes).is_ok_and(matches) {
                records.extend_from_slice(bytes);
                wanted -= 1;
            }
            if wanted == 0 || records.len() >= MAX_BYTES {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        // Imported messages were written here long after they were stored.
        let until = self.lock().state.imported_at.unwrap_or_default().max(*query.stored.end());
        self.reader().find(key, 0, *query.stored.start()..until, collect).await?;
        Ok(records)
    }
}
