//! One user's policies, arranged so that a decision takes a few binary searches.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::rules::Need;
use crate::{Action, Decision, Entry, Policy, PolicyType, Resource, ResourceKind};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<Policy>", into = "Vec<Policy>")]
pub(super) struct Rights([Table; 2]);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Table {
    /// Sorted by [`order`].
    entries: Vec<Entry>,
    /// Of the prefixes among them, longest first.
    lengths: Vec<usize>,
}

/// The length comes before the name, because it is quicker to compare.
type Order<'a> = (Option<ResourceKind>, bool, usize, &'a [u8]);

fn order(entry: &Entry) -> Order<'_> {
    let Resource { kind, is_prefix, name } = &entry.resource;
    (*kind, *is_prefix, name.len(), name.as_bytes())
}

impl Rights {
    /// Whether the most specific entry that applies allows it. With none, it is denied.
    pub fn allow(&self, need: &Need, from: IpAddr) -> bool {
        self.0.iter().find_map(|table| table.decide(need, from)) == Some(Decision::Allow)
    }

    /// Adds entries, in place of those about the same resources.
    pub fn put(&mut self, Policy { policy_type, entries }: Policy) {
        let table = &mut self.0[policy_type as usize];
        let replaced: foldhash::HashSet<_> = entries.iter().map(|entry| &entry.resource).collect();
        table.entries.retain(|entry| !replaced.contains(&entry.resource));
        table.entries.extend(entries);
        table.arrange();
    }

    /// Removes the entries about `resource`.
    pub fn remove(&mut self, policy_type: PolicyType, resource: &Resource) {
        let table = &mut self.0[policy_type as usize];
        table.entries.retain(|entry| entry.resource != *resource);
        table.arrange();
    }
}

impl Table {
    fn arrange(&mut self) {
        self.entries.sort_by(|a, b| order(a).cmp(&order(b)));
        let prefixes = self.entries.iter().map(|entry| &entry.resource).filter(|it| it.is_prefix);
        self.lengths = prefixes.map(|prefix| prefix.name.len()).collect();
        self.lengths.sort_unstable_by(|a, b| b.cmp(a));
        self.lengths.dedup();
    }

    fn decide(&self, need: &Need, from: IpAddr) -> Option<Decision> {
        let at = |key: Order| {
            let rest = &self.entries[self.entries.partition_point(|entry| order(entry) < key)..];
            let about_it = rest.iter().take_while(|entry| order(entry) == key);
            about_it
                .filter(|entry| applies(entry, need.actions, from))
                .map(|entry| entry.decision)
                .max()
        };
        let (kind, name) = (Some(need.kind), need.name.as_bytes());
        at((kind, false, name.len(), name))
            .or_else(|| self.lengths.iter().find_map(|&n| at((kind, true, n, name.get(..n)?))))
            .or_else(|| at((None, true, 0, b"")))
    }
}

fn applies(entry: &Entry, wanted: &[Action], from: IpAddr) -> bool {
    let sources = &entry.source_ips;
    entry.actions.iter().any(|action| *action == Action::All || wanted.contains(action))
        && (sources.iter().all(|list| list.is_empty())
            || sources.iter().any(|list| list.contains(from)))
}

impl From<Vec<Policy>> for Rights {
    fn from(policies: Vec<Policy>) -> Self {
        let mut rights = Self::default();
        for Policy { policy_type, entries } in policies {
            rights.0[policy_type as usize].entries.extend(entries);
        }
        rights.0.iter_mut().for_each(Table::arrange);
        rights
    }
}

impl From<Rights> for Vec<Policy> {
    fn from(Rights(tables): Rights) -> Self {
        let tables = [PolicyType::Custom, PolicyType::Default].into_iter().zip(tables);
        let policies =
            tables.map(|(policy_type, table)| Policy { policy_type, entries: table.entries });
        policies.filter(|policy| !policy.entries.is_empty()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Action::{All, Pub, Sub};

    fn rights(custom: Vec<Entry>, default: Vec<Entry>) -> Rights {
        let default = Policy { policy_type: PolicyType::Default, entries: default };
        vec![default, Policy { policy_type: PolicyType::Custom, entries: custom }].into()
    }

    fn may_send(rights: &Rights, topic: &str, from: [u8; 4]) -> bool {
        rights.allow(&Need::topic(&[Pub], topic), from.into())
    }

    #[test]
    fn a_name_beats_a_long_prefix_beats_a_short_one_beats_the_wildcards_beat_the_default() {
        let ladder = ["Topic:orders", "Topic:order*", "Topic:o*", "Topic:*", "*"];
        for rung in 0..ladder.len() {
            for (winner, loser) in
                [(Decision::Allow, Decision::Deny), (Decision::Deny, Decision::Allow)]
            {
                let entry = |resource, decision| Entry {
                    decision,
                    ..Entry::allow(resource, &[Pub]).unwrap()
                };
                let mut custom: Vec<_> =
                    ladder[rung + 1..].iter().map(|it| entry(it, loser)).collect();
                custom.push(entry(ladder[rung], winner));
                let rights = rights(custom, vec![entry("Topic:orders", loser)]);
                assert_eq!(may_send(&rights, "orders", [10, 0, 0, 1]), winner == Decision::Allow);
            }
        }
    }

    #[test]
    fn a_tie_and_silence_both_deny() {
        let tie =
            vec![Entry::allow("Topic:a", &[All]).unwrap(), Entry::deny("Topic:a", &[Pub]).unwrap()];
        let others = vec![
            Entry::allow("Group:b", &[All]).unwrap(),
            Entry::allow("Topic:b", &[Sub]).unwrap(),
        ];
        let rights = rights(tie, others);
        assert!(!may_send(&rights, "a", [10, 0, 0, 1]) && !may_send(&rights, "b", [10, 0, 0, 1]));
    }

    #[test]
    fn an_entry_for_other_addresses_does_not_apply() {
        let source_ips = vec!["10.0.0.0/24".parse().unwrap()];
        let inside = Entry { source_ips, ..Entry::allow("Topic:a", &[Pub]).unwrap() };
        let rights = rights(vec![inside], vec![]);
        assert!(may_send(&rights, "a", [10, 0, 0, 1]) && !may_send(&rights, "a", [10, 0, 1, 1]));
    }
}
