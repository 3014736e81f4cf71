//! Which changes a broker can make. Applying any other would overflow a count, or leave a name that
//! leads nowhere.

use super::topic::{MAX_QUEUES, TopicId};
use super::{Change, Json, Ledger};

/// More than a broker can ever make of anything that it numbers with 64 bits.
const MOST: u64 = 1 << 62;

impl Ledger {
    pub(super) fn could_have_made(&self, change: &Change) -> bool {
        match change {
            Change::Made { topics, groups } => *topics <= TopicId::LIMIT && *groups <= MOST,
            Change::Topic { id, config: Json(config) } => {
                id.0 < TopicId::LIMIT
                    && config.read_queues.max(config.write_queues) <= MAX_QUEUES
                    && self.topics.get(id).is_none_or(|old| old.config.name == config.name)
            }
            Change::TopicPast { queues, lite_made, .. } => {
                *queues <= MAX_QUEUES && *lite_made < MOST
            }
            Change::Group { id, config: Json(config), .. } => {
                id.0 < MOST && self.groups.get(id).is_none_or(|old| old.config.name == config.name)
            }
            Change::Half { id, half } => {
                self.transactions.get(*id).is_none_or(|old| old.topic == half.topic)
            }
            _ => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use rocketmq_common::{GroupConfig, TopicConfig};
    use rocketmq_store::State;

    use super::*;
    use crate::ledger::GroupId;

    #[test]
    fn ids_and_counts_out_of_range_and_new_names_for_old_ids_are_not_admitted() {
        let topic = |id, name, queues| Change::Topic {
            id: TopicId(id),
            config: TopicConfig::new(name, queues).into(),
        };
        let group = |id, name| Change::Group {
            id: GroupId(id),
            config: GroupConfig::new(name).into(),
            retired: false,
        };
        let mut ledger = Ledger::default();
        for sound in [topic(1, "a", 1), topic(1, "a", MAX_QUEUES), group(1, "a")] {
            assert!(ledger.admits(&sound));
            ledger.apply(sound);
        }
        for impossible in [
            topic(u32::MAX, "b", 1),
            topic(2, "b", MAX_QUEUES + 1),
            topic(1, "b", 1),
            group(u64::MAX, "b"),
            group(1, "b"),
            Change::TopicPast {
                id: TopicId(1),
                queues: u32::MAX,
                lite_made: 0,
                prioritized: false,
            },
        ] {
            assert!(!ledger.admits(&impossible), "{impossible:?}");
        }
    }
}
