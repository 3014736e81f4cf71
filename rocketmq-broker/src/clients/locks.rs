//! The queue locks of consumers that pull in order.

use std::time::Duration;

use foldhash::HashMap;
use rocketmq_common::{MessageQueue, Timestamp};

/// Clients renew every 20 s, and stop trusting a lock after 30 s.
const TERM: Duration = Duration::from_secs(60);

pub(super) const MAX_LOCKS: usize = 1_000_000;

struct Lock {
    client_id: String,
    until: Timestamp,
}

/// At most one member of a group holds a queue at a time.
#[derive(Default)]
pub(super) struct QueueLocks {
    groups: HashMap<String, HashMap<MessageQueue, Lock>>,
    count: usize,
}

impl QueueLocks {
    pub fn is_full(&self) -> bool {
        self.count >= MAX_LOCKS
    }

    pub fn take(
        &mut self,
        group: &str,
        client_id: &str,
        queue: &MessageQueue,
        now: Timestamp,
    ) -> bool {
        let is_free = match self.groups.get(group).and_then(|locks| locks.get(queue)) {
            Some(lock) => lock.client_id == client_id || lock.until <= now,
            None => !self.is_full(),
        };
        if is_free {
            let locks = self.groups.entry(group.to_owned()).or_default();
            let lock = Lock { client_id: client_id.to_owned(), until: now + TERM };
            self.count += usize::from(locks.insert(queue.clone(), lock).is_none());
        }
        is_free
    }

    pub fn release(&mut self, group: &str, client_id: &str, queue: &MessageQueue) {
        if let Some(locks) = self.groups.get_mut(group)
            && locks.get(queue).is_some_and(|lock| lock.client_id == client_id)
        {
            locks.remove(queue);
            self.count -= 1;
            if locks.is_empty() {
                self.groups.remove(group);
            }
        }
    }

    pub fn any_held(&self, group: &str, now: Timestamp) -> bool {
        self.groups.get(group).is_some_and(|locks| locks.values().any(|lock| now < lock.until))
    }

    pub fn extend(&mut self, time: Duration) {
        let locks = self.groups.values_mut().flat_map(HashMap::values_mut);
        locks.for_each(|lock| lock.until = lock.until + time);
    }

    pub fn expire(&mut self, now: Timestamp) {
        self.groups.retain(|_, locks| {
            locks.retain(|_, lock| now < lock.until);
            !locks.is_empty()
        });
        self.count = self.groups.values().map(HashMap::len).sum();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn at_the_limit_a_lock_is_renewed_and_no_further_one_given() {
        let mut locks = QueueLocks { count: MAX_LOCKS - 1, ..QueueLocks::default() };
        let (queue, now) = (MessageQueue::default(), Timestamp(0));
        assert_eq!(["g", "h", "g"].map(|it| locks.take(it, "a", &queue, now)), [true, false, true]);
        locks.release("g", "a", &queue);
        assert!(locks.take("h", "a", &queue, now));
    }
}
