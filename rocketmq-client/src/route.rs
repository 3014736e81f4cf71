//! Where a topic's queues are, and which of them a message goes to.

use rocketmq_common::{MessageQueue, Permission, sharding};
use rocketmq_remoting::body::{self, QueueData};

/// The most queues of a topic on one broker. A route could claim more than memory can list.
const MAX_QUEUES: u32 = 1 << 16;

/// The queues of a topic, as a name server described them.
#[derive(Debug, Clone, PartialEq)]
pub struct Route {
    topic: String,
    /// Its queues are sorted by broker, so that every client numbers them alike.
    data: body::Route,
    /// The brokers that take sends, and how many queues each offers.
    writable: Vec<(String, u32)>,
}

impl Route {
    pub(crate) fn new(topic: &str, mut data: body::Route) -> Self {
        data.queues.sort_by(|a, b| a.broker_name.cmp(&b.broker_name));
        for QueueData { read_queues, write_queues, .. } in &mut data.queues {
            *read_queues = MAX_QUEUES.min(*read_queues);
            *write_queues = MAX_QUEUES.min(*write_queues);
        }
        let has_master = |queues: &&QueueData| {
            let mut brokers = data.brokers.iter();
            brokers.any(|each| each.broker_name == queues.broker_name && each.master().is_some())
        };
        let writable = (data.queues.iter().filter(has_master))
            .filter(|queues| queues.permission.allows(Permission::WRITE) && queues.write_queues > 0)
            .map(|queues| (queues.broker_name.clone(), queues.write_queues))
            .collect();
        Self { topic: topic.to_owned(), data, writable }
    }

    /// The route that `topic` will have once a send has created it after this one, the template.
    ///
    /// It lies on a single broker, the same for every producer, so that a message group keeps its
    /// queue when the real route replaces this one.
    pub(crate) fn borrowed_by(&self, topic: &str, queues: u32) -> Self {
        let chosen = sharding::queue_for_key(topic, self.writable.len() as u64) as usize;
        let writable =
            self.writable.get(chosen).map(|(name, most)| (name.clone(), queues.min(*most)));
        Self {
            topic: topic.to_owned(),
            data: Default::default(),
            writable: Vec::from_iter(writable),
        }
    }

    /// The name server's answer.
    pub fn data(&self) -> &body::Route {
        &self.data
    }

    /// The names of the brokers that hold the topic, in order.
    pub fn brokers(&self) -> impl Iterator<Item = &str> {
        self.data.queues.iter().map(|queues| queues.broker_name.as_str())
    }

    /// The queues that consumers may read, in order.
    pub fn readable_queues(&self) -> Vec<MessageQueue> {
        self.list(self.readable())
    }

    /// The queues that producers may write, in order.
    pub fn writable_queues(&self) -> Vec<MessageQueue> {
        self.list(self.writable())
    }

    /// The brokers that consumers may read, and how many queues each offers.
    pub(crate) fn readable(&self) -> impl Iterator<Item = (&str, u32)> {
        (self.data.queues.iter())
            .filter(|queues| queues.permission.allows(Permission::READ) && queues.read_queues > 0)
            .map(|queues| (queues.broker_name.as_str(), queues.read_queues))
    }

    fn writable(&self) -> impl Iterator<Item = (&str, u32)> + Clone {
        self.writable.iter().map(|(broker, queues)| (broker.as_str(), *queues))
    }

    fn list<'a>(&self, brokers: impl Iterator<Item = (&'a str, u32)>) -> Vec<MessageQueue> {
        let queue = |broker: &str, id: u32| MessageQueue {
            topic: self.topic.clone(),
            broker_name: broker.to_owned(),
            queue_id: id as i32,
        };
        brokers.flat_map(|(broker, count)| (0..count).map(move |id| queue(broker, id))).collect()
    }

    /// The writable queue for the messages that share `key`. It never depends on a broker's health:
    /// moving a group would let its later messages overtake the earlier ones.
    pub(crate) fn queue_for_key(&self, key: &str) -> Option<(&str, u32)> {
        pick(self.writable(), |count| sharding::queue_for_key(key, count))
    }

    /// The writable queue whose turn it is, passing over the `shunned` brokers if there are others.
    pub(crate) fn queue_in_turn(
        &self,
        turn: u64,
        shunned: impl Fn(&str) -> bool,
    ) -> Option<(&str, u32)> {
        let healthy = self.writable().filter(|(broker, _)| !shunned(broker));
        pick(healthy, |count| turn % count).or_else(|| pick(self.writable(), |count| turn % count))
    }
}

/// Numbers the queues of `brokers` from 0, and lets `choose` take one, given their count.
fn pick<'a>(
    mut brokers: impl Iterator<Item = (&'a str, u32)> + Clone,
    choose: impl FnOnce(u64) -> u64,
) -> Option<(&'a str, u32)> {
    let count: u64 = brokers.clone().map(|(_, queues)| u64::from(queues)).sum();
    let mut index = (count > 0).then(|| choose(count))?;
    brokers.find_map(|(broker, queues)| match index.checked_sub(queues.into()) {
        Some(rest) => {
            index = rest;
            None
        }
        None => Some((broker, index as u32)),
    })
}

#[cfg(test)]
mod tests {
    use rocketmq_remoting::body::BrokerData;

    use super::*;

    /// Brokers with two queues each, given by name, permission and the id of their one member.
    fn route(brokers: &[(&str, Permission, u64)]) -> Route {
        let mut data = body::Route::default();
        for &(name, permission, id) in brokers {
            let (broker_name, addresses) = (name.to_owned(), [(id, format!("{name}:1"))].into());
            data.brokers.push(BrokerData { broker_name, addresses, ..Default::default() });
            let broker_name = name.to_owned();
            let (read_queues, write_queues) = (2, 2);
            data.queues.push(QueueData {
                broker_name,
                read_queues,
                write_queues,
                permission,
                sys_flag: 0,
            });
        }
        Route::new("orders", data)
    }

    const OPEN: Permission = Permission::READ_WRITE;

    #[test]
    fn a_route_that_claims_billions_of_queues_is_cut_to_what_a_broker_can_have() {
        let queues = QueueData {
            broker_name: "a".into(),
            read_queues: u32::MAX,
            write_queues: 0,
            permission: Permission::READ,
            sys_flag: 0,
        };
        let route =
            Route::new("orders", body::Route { queues: vec![queues], ..Default::default() });
        assert_eq!(route.readable_queues().len(), 65_536);
    }

    #[test]
    fn turns_skip_brokers_that_are_read_only_or_have_no_master() {
        let route =
            route(&[("d", OPEN, 0), ("b", Permission::READ, 0), ("c", OPEN, 1), ("a", OPEN, 0)]);
        let queues = [0, 1, 2, 3, 4].map(|turn| route.queue_in_turn(turn, |_| false).unwrap());

        assert_eq!(queues, [("a", 0), ("a", 1), ("d", 0), ("d", 1), ("a", 0)]);
        assert_eq!(route.readable_queues().len(), 8);
    }

    #[test]
    fn a_shunned_broker_is_used_only_when_there_is_no_other() {
        let route = route(&[("a", OPEN, 0), ("b", OPEN, 0)]);

        assert_eq!(route.queue_in_turn(0, |broker| broker == "a"), Some(("b", 0)));
        assert_eq!(route.queue_in_turn(0, |_| true), Some(("a", 0)));
    }

    #[test]
    fn a_topic_with_no_writable_queue_takes_no_send() {
        let route = route(&[("a", Permission::READ, 0)]);

        assert_eq!(route.queue_in_turn(0, |_| false), None);
        assert_eq!(route.queue_for_key("key"), None);
        assert_eq!(route.borrowed_by("new", 4).queue_for_key("key"), None);
    }

    #[test]
    fn a_message_group_keeps_its_queue_when_its_topic_is_created() {
        let borrowed = route(&[("a", OPEN, 0), ("b", OPEN, 0)]).borrowed_by("orders", 4);
        for key in ["k1", "k2", "k3", "k4", "k5"] {
            let (broker, queue) = borrowed.queue_for_key(key).unwrap();
            assert_eq!(route(&[(broker, OPEN, 0)]).queue_for_key(key), Some((broker, queue)));
        }
    }
}
