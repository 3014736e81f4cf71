//! How the records of one read lie in the log, which decides how they are best fetched.
//!
//! A call of the system costs as much as copying about 12 KiB from its cache, and a read from the
//! disk as much as several hundred.

use crate::cache::CHUNK;
use crate::files::Wait;
use crate::format::segment;
use crate::index::Location;

/// What one call of the system is worth, in bytes copied.
const CALL_BYTES: u64 = 12 << 10;
/// Records are dense when they are at least this share of what they span.
const DENSE: u64 = 32;
/// A run goes on over a smaller gap. One this large may be the start of another file.
const GAP: u64 = segment::HEADER;
/// Bounds the room that the gaps of a run take.
const RUN_BYTES: u64 = 128 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Spread {
    /// Each run of neighbours is read by itself.
    Scattered,
    /// So it is from the system's cache, but the disk is read a chunk at a time.
    Dense,
    /// So many runs that even from there whole chunks are cheaper, and other queues may share them.
    Packed,
}

fn are_neighbours(before: &Location, after: &Location) -> bool {
    after.position.checked_sub(before.end()).is_some_and(|gap| gap < GAP)
}

impl Spread {
    pub fn of(wanted: &[Location]) -> Self {
        let (Some(first), Some(last)) = (wanted.first(), wanted.last()) else {
            return Self::Scattered;
        };
        let size: u64 = wanted.iter().map(|at| u64::from(at.size)).sum();
        let is_little = wanted.len() <= 2 && size <= CHUNK as u64 / 4;
        if is_little || !wanted.is_sorted() || last.end() - first.position > size * DENSE {
            return Self::Scattered;
        }
        let calls = wanted.chunk_by(are_neighbours).count() as u64;
        let between = (last.end() - first.position).saturating_sub(size);
        if calls > 1 && between <= calls * CALL_BYTES { Self::Packed } else { Self::Dense }
    }

    pub fn is_read_by_chunks(self, wait: Wait) -> bool {
        self == Self::Packed || (self == Self::Dense && wait == Wait::AsNeeded)
    }
}

/// The first of `wanted`, and its neighbours that one read should bring along.
pub(crate) fn first_run(wanted: &[Location]) -> &[Location] {
    let goes_on = |pair: &&[Location]| {
        are_neighbours(&pair[0], &pair[1]) && pair[1].end() - wanted[0].position <= RUN_BYTES
    };
    &wanted[..=wanted.windows(2).take_while(goes_on).count()]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 32 records of 1 KiB, in runs of `run` that start `step` KiB apart.
    fn records(run: u64, step: u64) -> Vec<Location> {
        let position = |n: u64| (n / run * step + n % run) << 10;
        (0..32).map(|n| Location { position: position(n), size: 1 << 10 }).collect()
    }

    #[test]
    fn chunks_are_copied_only_where_calls_would_cost_more() {
        assert_eq!(Spread::of(&records(1, 8)), Spread::Packed);
        assert_eq!(Spread::of(&records(1, 16)), Spread::Dense);
        assert_eq!(Spread::of(&records(8, 64)), Spread::Dense);
        assert_eq!(Spread::of(&records(32, 0)), Spread::Dense);
        assert_eq!(Spread::of(&records(1, 64)), Spread::Scattered);
    }

    #[test]
    fn a_run_ends_at_a_gap_that_could_hold_a_segments_header() {
        assert_eq!(first_run(&records(8, 64)).len(), 8);
        assert_eq!(first_run(&records(1, 4)).len(), 32);
        assert_eq!(first_run(&records(1, 5)).len(), 1);
    }
}
