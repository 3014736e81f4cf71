//! The consume queues: for each offset of a queue, where its message is in the commit log.
//!
//! The log alone does not say which of its messages belong to a topic that has since been deleted
//! and made again, nor where a queue goes on whose messages have all expired.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Buf;

use super::files::{Files, children};
use crate::messaging::import::error::Result;

const ENTRY: u64 = 20;

#[derive(Clone, Copy, Debug)]
pub(in crate::messaging::import) struct Entry {
    pub position: u64,
    size: u32,
    /// The hash of the tag; for a message with a delay level, when it is due.
    pub tag: i64,
}

/// What one queue holds of the log.
#[derive(Clone, Copy, Debug)]
pub(in crate::messaging::import) struct Bounds {
    /// The first offset that has not expired.
    pub first_offset: u64,
    /// The position of that message, unless the queue is empty.
    pub first_position: Option<u64>,
    /// The position after its last message.
    pub end_position: u64,
}

/// The bounds of every queue, by topic and number.
pub(in crate::messaging::import) type Queues = BTreeMap<String, BTreeMap<u32, Bounds>>;

#[derive(Debug)]
pub(in crate::messaging::import) struct ConsumeQueue(Files);

impl ConsumeQueue {
    pub(super) fn open(directory: PathBuf) -> Result<Self> {
        Files::list(&[directory]).map(Self)
    }

    pub fn entry(&mut self, offset: u64) -> Result<Option<Entry>> {
        let mut bytes = [0; ENTRY as usize];
        self.0.read(offset.saturating_mul(ENTRY), &mut bytes)?;
        let mut bytes = &bytes[..];
        let entry =
            Entry { position: bytes.get_u64(), size: bytes.get_u32(), tag: bytes.get_i64() };
        Ok((entry.size > 0).then_some(entry))
    }

    fn bounds(&mut self, log_start: u64) -> Result<Bounds> {
        let Range { start, end } = self.0.positions();
        let end = self.first_that(start / ENTRY..end / ENTRY, |entry| entry.is_none())?;
        // A queue that begins in the middle of a file is preceded by entries of the largest size.
        let is_live = |entry: Entry| entry.position >= log_start && entry.size != i32::MAX as u32;
        let first_offset =
            self.first_that(start / ENTRY..end, |entry| entry.is_some_and(is_live))?;
        let first = self.entry(first_offset)?.filter(|_| first_offset < end);
        let last = self.entry(end.saturating_sub(1))?.filter(|_| first.is_some());
        Ok(Bounds {
            first_offset,
            first_position: first.map(|first| first.position),
            end_position: last.map_or(0, |last| last.position.saturating_add(last.size.into())),
        })
    }

    fn first_that(
        &mut self,
        mut open: Range<u64>,
        test: impl Fn(Option<Entry>) -> bool,
    ) -> Result<u64> {
        while !open.is_empty() {
            let middle = open.start.midpoint(open.end - 1);
            match test(self.entry(middle)?) {
                true => open.end = middle,
                false => open.start = middle + 1,
            }
        }
        Ok(open.start)
    }
}

pub(super) fn read_all(directory: &Path, log_start: u64) -> Result<Queues> {
    let mut topics = Queues::new();
    for (topic, path) in children(directory)?.into_iter().filter(|(_, path)| path.is_dir()) {
        let queues = topics.entry(topic).or_default();
        for (number, path) in children(&path)? {
            if let Ok(number) = number.parse() {
                queues.insert(number, ConsumeQueue::open(path)?.bounds(log_start)?);
            }
        }
    }
    Ok(topics)
}
