//! Tells a controller that has lost its file from one that starts for the first time.
//!
//! Raft is safe only while every member remembers its votes and entries. So each file has a random
//! number, and every message and reply carries all the numbers that its sender has heard of.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The number of the file with which each controller was first heard of, by its id.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Roster(BTreeMap<String, u64>);

impl Roster {
    /// That of the controller `id`, if its file is new.
    pub fn draw(id: &str) -> Self {
        Self([(id.to_owned(), fastrand::u64(..))].into())
    }

    /// Fails if one of the two `parties` is known to the other with another file.
    pub fn check(&self, other: &Self, parties: [&str; 2]) -> Result<(), String> {
        let differs =
            |id: &&str| self.0.get(*id).zip(other.0.get(*id)).is_some_and(|(a, b)| a != b);
        parties.into_iter().find(differs).map_or(Ok(()), |id| {
            Err(format!(
                "the controller {id:?} has lost its file, or another had its id: \
                 start it under a new id with controllerJoin=true, and add it"
            ))
        })
    }

    pub fn has_all_of(&self, other: &Self) -> bool {
        other.0.keys().all(|id| self.0.contains_key(id))
    }

    /// Adds the controllers that are news.
    pub fn learn(&mut self, other: Self) {
        let known = std::mem::replace(&mut self.0, other.0);
        self.0.extend(known);
    }
}
