//! Which sealed segments cannot have a key. Without this a look-up reads a page of every index.
//!
//! A filter costs a read of all its segment's keys, so it is made only once look-ups have cost
//! about as much. A store in which nobody searches spends nothing here.

use std::collections::BTreeMap;
use std::ops::Range;

/// How many searches of a segment earn it a filter.
const SEARCHES: u32 = 256;
/// Only the newest segments have one, which bounds their memory to 8 MiB.
const SEGMENTS: usize = 32;
/// About twelve bits for each key of a full segment. More keys only make it less sharp.
const WORDS: usize = 32 << 10;

/// A Bloom filter that keeps each key's bits in one word, so that asking costs one cache miss.
#[derive(Debug)]
pub(crate) struct KeyFilter(Box<[u64]>);

impl Default for KeyFilter {
    fn default() -> Self {
        Self(vec![0; WORDS].into())
    }
}

impl KeyFilter {
    /// A key is a hash already.
    fn place(key: u64) -> (usize, u64) {
        let bits = [16, 22, 28, 34].into_iter().fold(0, |bits, at| bits | 1 << (key >> at & 63));
        (key as usize % WORDS, bits)
    }

    pub fn add(&mut self, key: u64) {
        let (word, bits) = Self::place(key);
        self.0[word] |= bits;
    }

    fn may_have(&self, key: u64) -> bool {
        let (word, bits) = Self::place(key);
        self.0[word] & bits == bits
    }
}

/// The searches and the filter of each segment, by its end: one that has grown is another.
#[derive(Debug, Default)]
pub(crate) struct KeyFilters(BTreeMap<u64, (u32, Option<KeyFilter>)>);

impl KeyFilters {
    /// Drops the `segments` that cannot have `key`. Those that end by `filed` count as searched, and
    /// if one has thereby earned a filter, it is returned.
    pub fn narrow(
        &mut self,
        key: u64,
        segments: &mut Vec<Range<u64>>,
        filed: u64,
    ) -> Option<Range<u64>> {
        let mut earned = None;
        for segment in segments.iter().rev().filter(|it| it.end <= filed).take(SEGMENTS) {
            let (searches, filter) = self.0.entry(segment.end).or_default();
            *searches = searches.saturating_add(1);
            if filter.is_none() && *searches >= SEARCHES && earned.is_none() {
                (*searches, earned) = (0, Some(segment.clone()));
            }
        }
        while self.0.len() > SEGMENTS {
            self.0.pop_first();
        }
        let filter = |segment: &Range<u64>| self.0.get(&segment.end)?.1.as_ref();
        segments.retain(|segment| filter(segment).is_none_or(|filter| filter.may_have(key)));
        earned
    }

    pub fn insert(&mut self, segment: &Range<u64>, filter: KeyFilter) {
        self.0.entry(segment.end).and_modify(|kept| kept.1 = Some(filter));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_filter_passes_all_its_keys_and_few_others() {
        let keys = |seed| {
            let mut rng = fastrand::Rng::with_seed(seed);
            (0..170_000).map(move |_| rng.u64(..))
        };
        let mut filter = KeyFilter::default();
        keys(1).for_each(|key| filter.add(key));

        assert!(keys(1).all(|key| filter.may_have(key)));
        assert!(keys(2).filter(|&key| filter.may_have(key)).count() < 170_000 / 50);
    }

    #[test]
    fn a_filed_segment_earns_one_filter_and_the_open_one_none() {
        let (mut filters, mut earned) = (KeyFilters::default(), Vec::new());
        let mut left = Vec::new();
        for _ in 0..3 * SEARCHES {
            left = vec![0..10, 10..20, 20..25];
            if let Some(segment) = filters.narrow(7, &mut left, 20) {
                filters.insert(&segment, KeyFilter::default());
                earned.push(segment.end);
            }
        }
        assert_eq!((earned, left.pop(), left.len()), (vec![20, 10], Some(20..25), 0));
    }
}
