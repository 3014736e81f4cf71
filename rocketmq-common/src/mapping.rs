//! Static topics, whose queues keep their numbers and offsets when they move between brokers. Serde
//! gives the field names that RocketMQ's JSON bodies use.
//!
//! Clients know a *logical* queue. Its history is a list of [stretches](Stretch), each an ordinary
//! queue on some broker, and the broker of the last *leads* it. `mqadmin` plans every move.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What one broker knows of a static topic.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct QueueMapping {
    /// The topic.
    pub topic: String,
    /// Names the set of brokers over which the queues are numbered.
    pub scope: String,
    /// How many logical queues there are, on all brokers.
    pub total_queues: u32,
    /// The broker.
    #[serde(rename = "bname")]
    pub broker_name: String,
    /// Grows with each plan.
    pub epoch: i64,
    /// In a [route](Self::as_routed): the number here of each logical queue that the broker leads.
    #[serde(rename = "currIdMap")]
    pub routed: BTreeMap<u32, u32>,
    /// The stretches of each logical queue that the broker leads or has led, oldest first.
    #[serde(rename = "hostedQueues", skip_serializing_if = "BTreeMap::is_empty")]
    pub queues: BTreeMap<u32, Vec<Stretch>>,
}

/// The part of a logical queue that was written between two moves.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Stretch {
    /// How many stretches came before it.
    #[serde(rename = "gen")]
    pub generation: u32,
    /// The broker that holds it.
    #[serde(rename = "bname")]
    pub broker_name: String,
    /// The queue's number there.
    pub queue_id: u32,
    /// The logical offset at which it starts, or -1 while the stretch before is being closed.
    pub logic_offset: i64,
    /// The offset in that queue at which it starts.
    pub start_offset: u64,
    /// Where it ends, or -1. Tools read it, and no plan sets it.
    pub end_offset: i64,
    /// For tools.
    pub time_of_start: i64,
    /// For tools.
    pub time_of_end: i64,
}

impl Default for QueueMapping {
    fn default() -> Self {
        Self {
            topic: String::new(),
            scope: "__global__".into(),
            total_queues: 0,
            broker_name: String::new(),
            epoch: 0,
            routed: BTreeMap::new(),
            queues: BTreeMap::new(),
        }
    }
}

impl QueueMapping {
    /// The stretches of a logical queue, if the broker leads it.
    pub fn led(&self, queue_id: u32) -> Option<&[Stretch]> {
        let stretches = self.queues.get(&queue_id)?;
        (stretches.last()?.broker_name == self.broker_name).then_some(stretches)
    }

    /// Each logical queue that the broker leads, with the stretch that is being written.
    pub fn leading(&self) -> impl Iterator<Item = (u32, &Stretch)> + Clone {
        let last = self.queues.iter().filter_map(|(&id, stretches)| Some((id, stretches.last()?)));
        last.filter(|(_, last)| last.broker_name == self.broker_name)
    }

    /// What name servers are told.
    pub fn as_routed(&self) -> Self {
        let routed = self.leading().map(|(id, stretch)| (id, stretch.queue_id)).collect();
        Self { routed, queues: BTreeMap::new(), ..self.clone() }
    }

    /// The broker name under which clients know the logical queues.
    pub fn logical_broker_name(&self) -> String {
        let scope = if self.scope == "__global__" { "global__" } else { &self.scope };
        format!("__syslo__{scope}")
    }

    /// Says what is wrong with it, for a broker that has so many queues of the topic.
    pub fn check(&self, queues: u32) -> Result<(), String> {
        let mut used = BTreeMap::new();
        for (&id, stretches) in &self.queues {
            let follows = |pair: &[Stretch]| {
                let starts_later = pair[1].logic_offset > pair[0].logic_offset;
                pair[0].generation < pair[1].generation
                    && pair[0].is_placed()
                    && (starts_later || !pair[1].is_placed())
            };
            if id >= self.total_queues {
                return Err(format!("it has queue {id}, of {} in all", self.total_queues));
            }
            if !stretches.first().is_some_and(Stretch::is_placed)
                || !stretches.windows(2).all(follows)
            {
                return Err(format!("the stretches of queue {id} do not follow each other"));
            }
            for own in stretches.iter().filter(|stretch| stretch.broker_name == self.broker_name) {
                if own.queue_id >= queues || used.insert(own.queue_id, id).is_some() {
                    return Err(format!(
                        "the broker's queue {} is missing, or in use",
                        own.queue_id
                    ));
                }
            }
        }
        Ok(())
    }

    /// This mapping as the successor of `old`, with the queues that it leaves out. Unless it is
    /// `forced`, it may not be older, nor change what has been decided.
    pub fn succeed(mut self, old: &Self, forced: bool) -> Result<Self, String> {
        if !forced && self.epoch < old.epoch {
            return Err(format!("its epoch {} is before {}", self.epoch, old.epoch));
        }
        if !forced && self.scope != old.scope {
            return Err(format!("its scope is {:?}, not {:?}", self.scope, old.scope));
        }
        let generation = |stretches: &[Stretch]| stretches.last().map(|last| last.generation);
        for (&id, before) in &old.queues {
            let after = self.queues.entry(id).or_insert_with(|| before.clone());
            if forced {
                continue;
            }
            // `mqadmin` passes on what a queue's earlier leaders last heard of it.
            if generation(after) < generation(before) {
                after.clone_from(before);
            }
            let contradicts = |was: &Stretch| after.iter().any(|is| was.is_contradicted_by(is));
            if before.iter().any(contradicts) {
                return Err(format!("it changes the history of queue {id}"));
            }
            if self.epoch == old.epoch && generation(after) != generation(before) {
                return Err(format!("it moves queue {id} without a new epoch"));
            }
        }
        Ok(self)
    }
}

impl Stretch {
    /// Whether its logical offsets have been decided.
    pub fn is_placed(&self) -> bool {
        self.logic_offset >= 0
    }

    /// The logical offset that goes with one of its queue's.
    pub fn logical(&self, offset: u64) -> u64 {
        let distance = offset.saturating_sub(self.start_offset);
        distance.saturating_add_signed(self.logic_offset.max(0))
    }

    /// The offset in its queue that goes with a logical one.
    pub fn physical(&self, offset: u64) -> u64 {
        let distance = offset.saturating_sub(self.logical(self.start_offset));
        self.start_offset.saturating_add(distance)
    }

    fn is_contradicted_by(&self, other: &Self) -> bool {
        let place = |it: &Self| (it.queue_id, it.start_offset);
        self.generation == other.generation
            && (self.broker_name != other.broker_name
                || place(self) != place(other)
                || (self.is_placed() && self.logic_offset != other.logic_offset))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Queue 0 as broker `a` knows it: on each of these brokers in turn, from that logical offset.
    fn mapping(epoch: i64, history: &[(&str, i64)]) -> QueueMapping {
        let stretch = |(generation, &(name, logic_offset)): (u32, &(&str, i64))| Stretch {
            generation,
            broker_name: name.into(),
            queue_id: generation,
            logic_offset,
            ..Stretch::default()
        };
        let queues = [(0, (0..).zip(history).map(stretch).collect())].into();
        QueueMapping {
            broker_name: "a".into(),
            total_queues: 1,
            epoch,
            queues,
            ..Default::default()
        }
    }

    #[test]
    fn a_plan_may_add_to_history_and_place_its_end_but_not_rewrite_it() {
        let old = mapping(5, &[("b", 0), ("a", -1)]);
        let refusal = |new: QueueMapping| new.succeed(&old, false).unwrap_err();
        assert!(mapping(5, &[("b", 0), ("a", 10_000)]).succeed(&old, false).is_ok());
        assert!(refusal(mapping(4, &[("b", 0), ("a", -1)])).contains("epoch 4 is before 5"));
        assert!(refusal(mapping(6, &[("b", 7), ("a", -1)])).contains("changes the history"));
        assert!(
            refusal(mapping(5, &[("b", 0), ("a", 9), ("b", -1)])).contains("without a new epoch")
        );
        assert!(mapping(4, &[("c", 7)]).succeed(&old, true).is_ok());
    }

    #[test]
    fn stale_word_of_a_queue_does_not_take_its_lead_back() {
        let old = mapping(5, &[("b", 0), ("a", 10), ("c", -1)]);
        let new = mapping(6, &[("b", 0), ("a", 10)]).succeed(&old, false).unwrap();
        assert_eq!((new.epoch, new.led(0)), (6, None));
    }

    #[test]
    fn stretches_must_follow_each_other_in_queues_that_exist() {
        assert_eq!(mapping(1, &[("b", 0), ("a", -1)]).check(2), Ok(()));
        assert!(mapping(1, &[("b", 0), ("a", -1)]).check(1).is_err());
        for history in
            [&[("a", -1)][..], &[("b", 5), ("a", 5)], &[("b", 0), ("a", -1), ("b", 9)], &[]]
        {
            assert!(mapping(1, history).check(3).is_err());
        }
    }
}
