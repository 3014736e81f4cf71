//! Where a topic's queues are, and which of them a message goes to.

use rocketmq_common::{MessageType, Permission, sharding};

/// The queues of one topic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    /// The brokers that hold it, sorted by name so that every proxy picks the same queue.
    pub brokers: Vec<BrokerQueues>,
    /// The messages that it takes.
    pub message_type: MessageType,
    /// Whether the topic is yet to be created, by its first send.
    pub provisional: bool,
}

/// One broker's share of a topic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BrokerQueues {
    /// The broker's name.
    pub broker: String,
    /// Consumers may read the queues below this id.
    pub readable: u32,
    /// Producers may write the queues below this id.
    pub writable: u32,
}

impl BrokerQueues {
    /// Those of a topic's queues that `permission` leaves open.
    pub fn new(broker: &str, read_queues: u32, write_queues: u32, permission: Permission) -> Self {
        let open = |queues, wanted| if permission.allows(wanted) { queues } else { 0 };
        Self {
            broker: broker.to_owned(),
            readable: open(read_queues, Permission::READ),
            writable: open(write_queues, Permission::WRITE),
        }
    }
}

impl Route {
    /// The writable queue whose turn it is.
    pub(crate) fn queue_in_turn(&self, turn: u64) -> Option<(&str, u32)> {
        self.writable_queue(turn.checked_rem(self.writable_queues())?)
    }

    /// The writable queue for the messages that share `key`. Apache's proxy picks the same one.
    pub(crate) fn queue_for_key(&self, key: &str) -> Option<(&str, u32)> {
        self.writable_queue(sharding::queue_for_key(key, self.writable_queues()))
    }

    /// A writable queue on any broker but `failed`.
    pub(crate) fn queue_elsewhere(&self, failed: &str, turn: u64) -> Option<(&str, u32)> {
        let others = self.brokers.iter().filter(|each| each.broker != failed && each.writable > 0);
        let other = others.max_by_key(|_| fastrand::u32(..))?;
        Some((&other.broker, (turn % u64::from(other.writable)) as u32))
    }

    fn writable_queues(&self) -> u64 {
        self.brokers.iter().map(|queues| u64::from(queues.writable)).sum()
    }

    fn writable_queue(&self, mut index: u64) -> Option<(&str, u32)> {
        for queues in &self.brokers {
            match index.checked_sub(queues.writable.into()) {
                Some(rest) => index = rest,
                None => return Some((&queues.broker, index as u32)),
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(writable: &[u32]) -> Route {
        let brokers = writable.iter().zip(["a", "b", "c"]).map(|(&writable, broker)| {
            BrokerQueues { broker: broker.into(), readable: 8, writable }
        });
        Route { brokers: brokers.collect(), message_type: MessageType::Mixed, provisional: false }
    }

    #[test]
    fn turns_visit_every_writable_queue_and_no_other() {
        let route = route(&[2, 0, 1]);
        let queues = [0, 1, 2, 3].map(|turn| route.queue_in_turn(turn).unwrap());

        assert_eq!(queues, [("a", 0), ("a", 1), ("c", 0), ("a", 0)]);
    }

    #[test]
    fn a_read_only_topic_has_no_queue_to_send_to() {
        assert_eq!(route(&[0]).queue_in_turn(0), None);
        assert_eq!(route(&[0]).queue_for_key("key"), None);
    }

    #[test]
    fn a_key_goes_where_guavas_consistent_hash_puts_it() {
        let route = route(&[16]);
        let queues = ["order-1", "order-2", "订单", "a-long-message-group", "x"]
            .map(|key| route.queue_for_key(key).unwrap().1);

        assert_eq!(queues, [3, 11, 7, 6, 12]);
    }
}
