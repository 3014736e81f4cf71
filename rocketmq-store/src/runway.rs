//! The room that is made ready after the end of the open segment.
//!
//! A sync that changes no metadata takes half the time, so small frames are written over zeros that
//! were written ahead. For large ones writing twice costs more than it saves, and their room is only
//! reserved. Either grows in step with what the segment holds, so a small store stays small.

use std::ops::Range;

/// Where the two ways cost the same on a disk that takes 300 MB a second.
const SMALL_FRAME: u64 = 64 << 10;
const MOST_ZEROS: u64 = 1 << 20;
const MOST_RESERVED: u64 = 32 << 20;

/// Offsets are in the segment's file.
#[derive(Debug, Default)]
pub(crate) struct Runway {
    zeroed: u64,
    reserved: u64,
    /// A moving mean, since one load makes frames of many lengths.
    usual_length: u64,
}

/// What to do along with the write of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Preparation {
    Nothing,
    /// Write this many zeros after it.
    Zeros(u64),
    /// Reserve this many bytes after it, and its own.
    Reserve(u64),
}

impl Runway {
    /// No more than `spare` bytes are made ready after `frame`.
    pub fn prepare(&mut self, frame: Range<u64>, spare: u64) -> Preparation {
        self.usual_length = (7 * self.usual_length + frame.end - frame.start) / 8;
        let ahead = |most: u64| most.min(frame.end).min(spare);
        if frame.end <= self.zeroed {
            Preparation::Nothing
        } else if self.usual_length < SMALL_FRAME {
            self.zeroed = frame.end + ahead(MOST_ZEROS);
            Preparation::Zeros(ahead(MOST_ZEROS))
        } else if frame.end > self.reserved {
            self.reserved = frame.end + ahead(MOST_RESERVED);
            Preparation::Reserve(ahead(MOST_RESERVED))
        } else {
            Preparation::Nothing
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Frames of these many KiB, in a segment that holds 100 MiB. Lists what was prepared for them.
    fn prepared(frames: impl IntoIterator<Item = u64>, spare: u64) -> Vec<Preparation> {
        let (mut runway, mut end) = (Runway::default(), 100 << 20);
        let all = frames.into_iter().map(|kib| {
            end += kib << 10;
            runway.prepare(end - (kib << 10)..end, spare)
        });
        all.filter(|it| *it != Preparation::Nothing).collect()
    }

    const ZEROS: Preparation = Preparation::Zeros(MOST_ZEROS);
    const RESERVE: Preparation = Preparation::Reserve(MOST_RESERVED);

    #[test]
    fn small_frames_get_zeros_again_soon_after_a_burst() {
        let frames = [1024; 4].into_iter().chain([4; 20]);
        assert_eq!(prepared(frames, u64::MAX), [RESERVE, ZEROS]);
    }

    #[test]
    fn a_stray_frame_of_the_other_size_changes_nothing() {
        assert_eq!(prepared([4, 4, 4, 128].repeat(20), u64::MAX), [ZEROS; 3]);
        assert_eq!(prepared([512, 512, 512, 4].repeat(20), u64::MAX), [RESERVE]);
    }

    #[test]
    fn neither_a_small_store_nor_a_full_disk_gets_more_than_it_can_spare() {
        assert_eq!(Runway::default().prepare(4096..8192, u64::MAX), Preparation::Zeros(8192));
        assert_eq!(prepared([4], 4096), [Preparation::Zeros(4096)]);
        assert_eq!(prepared([1024], 0), [Preparation::Reserve(0)]);
    }
}
