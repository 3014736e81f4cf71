//! The filters with which the members of one group pop one topic.
//!
//! Members ought to agree. While they do not, none may pass over what another wants, so the filters
//! are stored: the first member that is back after a restart must still know of the others.

use std::time::Duration;

use rocketmq_common::Timestamp;
use rocketmq_common::filter::Filter;

/// A member that pops is taken to be alive for this long after its poll has ended.
const POPPER_LIFE: Duration = Duration::from_secs(30);
const MAX_FILTERS: usize = 64;

/// Oldest first, each with the time until which it counts. That time is volatile, and starts anew
/// with the first pop after a restart.
#[derive(Debug, Default)]
pub(crate) struct Poppers(Vec<(Filter, Option<Timestamp>)>);

impl Poppers {
    pub fn all(&self) -> impl Iterator<Item = &Filter> {
        self.0.iter().map(|(filter, _)| filter)
    }

    pub fn live(&self, now: Timestamp) -> impl Iterator<Item = &Filter> {
        let live = self.0.iter().filter(move |(_, until)| until.is_none_or(|until| until > now));
        live.map(|(filter, _)| filter)
    }

    pub fn set(&mut self, filter: Filter, live: bool) {
        match (self.0.iter().position(|(known, _)| *known == filter), live) {
            (None, true) => self.0.push((filter, None)),
            (Some(at), false) => drop(self.0.remove(at)),
            _ => {}
        }
    }

    /// Notes that a member polls with `filter` until `poll_ends`. Returns the filters that have
    /// thereby come (`true`) or gone, which the log has yet to learn.
    pub fn meet(
        &mut self,
        filter: &Filter,
        now: Timestamp,
        poll_ends: Timestamp,
    ) -> Vec<(Filter, bool)> {
        let (mut news, until) = (Vec::new(), Some(poll_ends + POPPER_LIFE));
        match self.0.iter_mut().find(|(known, _)| known == filter) {
            Some(known) => known.1 = known.1.max(until),
            None => {
                if self.0.len() == MAX_FILTERS {
                    news.push((self.0.remove(0).0, false));
                }
                self.0.push((filter.clone(), until));
                news.push((filter.clone(), true));
            }
        }
        let gone = self.0.extract_if(.., |known| *known.1.get_or_insert(now + POPPER_LIFE) <= now);
        news.extend(gone.map(|(filter, _)| (filter, false)));
        news
    }
}
