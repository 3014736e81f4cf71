//! The queue locks of consumers that pull in order.

use std::time::Duration;

use foldhash::HashMap;
use rocketmq_common::{MessageQueue, Timestamp};

/// Clients renew every 20 s, and stop trusting a lock after 30 s.
const TERM: Duration = Duration::from_secs(60);

struct Lock {
    client_id: String,
    until: Timestamp,
}

/// At most one member of a group holds a queue at a time.
#[derive(Default)]
pub(super) struct QueueLocks(HashMap<String, HashMap<MessageQueue, Lock>>);

impl QueueLocks {
    pub fn take(
        &mut self,
        group: &str,
        client_id: &str,
        queue: &MessageQueue,
        now: Timestamp,
    ) -> bool {
        let locks = self.0.entry(group.to_owned()).or_default();
        let is_free =
            locks.get(queue).is_none_or(|lock| lock.client_id == client_id || lock.until <= now);
        if is_free {
            locks
                .insert(queue.clone(), Lock { client_id: client_id.to_owned(), until: now + TERM });
        }
        is_free
    }

    pub fn release(&mut self, group: &str, client_id: &str, queue: &MessageQueue) {
        if let Some(locks) = self.0.get_mut(group)
            && locks.get(queue).is_some_and(|lock| lock.client_id == client_id)
        {
            locks.remove(queue);
        }
    }

    pub fn any_held(&self, group: &str, now: Timestamp) -> bool {
        self.0.get(group).is_some_and(|locks| locks.values().any(|lock| now < lock.until))
    }

    pub fn extend(&mut self, time: Duration) {
        let locks = self.0.values_mut().flat_map(HashMap::values_mut);
        locks.for_each(|lock| lock.until = lock.until + time);
    }

    pub fn expire(&mut self, now: Timestamp) {
        self.0.retain(|_, locks| {
            locks.retain(|_, lock| now < lock.until);
            !locks.is_empty()
        });
    }
}
