//! Looking at a store that is not running. Nothing is written.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use rocketmq_common::Timestamp;

use crate::catalog::{Note, Segment};
use crate::derived::{Derived, DerivedFiles};
use crate::disk::{Access, Disk, FileName};
use crate::error::{Error, Result};
use crate::files::{Files, Wait};
use crate::format::VERSION;
use crate::format::entry::Kind;
use crate::format::segment::SegmentFile;
use crate::index::QueueId;
use crate::index::memory::MemoryIndex;
use crate::recovery::{self, Recovered, Role};
use crate::store::State;

/// What a store would hold if it were opened.
#[derive(Debug)]
pub struct Survey<S> {
    /// The version of its format.
    pub format: u32,
    /// Oldest first.
    pub segments: Vec<SegmentFacts>,
    /// The offsets of each queue.
    pub queues: BTreeMap<QueueId, Range<u64>>,
    /// How many timers are pending.
    pub pending_timers: u64,
    /// The owner's state. There is none in a replica that has not caught up.
    pub state: Option<S>,
}

/// One segment of a [`Survey`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SegmentFacts {
    /// The positions that it spans.
    pub positions: Range<u64>,
    /// What is left of it.
    pub form: Form,
    /// The size of its file.
    pub bytes: u64,
    /// The epoch of the master that wrote it.
    pub epoch: u64,
    /// When that last did so.
    pub last_written: Timestamp,
}

/// What is left of a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// All that was written.
    Whole,
    /// Some of its records.
    Thinned,
    /// Its header.
    Empty,
}

/// The outcome of reading every byte of a store.
#[derive(Debug, Default)]
pub struct Findings {
    /// How many segments were sound.
    pub segments: usize,
    /// How many records they hold.
    pub records: u64,
    /// How many of them lack a sound index file. That is made again when it is needed.
    pub unindexed: usize,
    /// All that is wrong.
    pub faults: Vec<Error>,
}

impl<S: State> Survey<S> {
    /// Reads the checkpoint and the log after it. It blocks.
    pub fn of(disk: Arc<dyn Disk>) -> Result<Self> {
        let files = Files::new(disk);
        let Recovered { catalog, state, .. } =
            recovery::recover(&files, &DerivedFiles(files.clone()), Role::Visitor)?;
        let describe = |segment: &Segment| {
            let file = SegmentFile::open(&files, segment.base(), Access::Scattered)?;
            let form = |it: Segment| if it.is_empty() { Form::Empty } else { Form::Thinned };
            Ok(SegmentFacts {
                positions: segment.base()..segment.end,
                form: file.as_thinned().map_or(Form::Whole, form),
                bytes: file.file.length()?,
                epoch: segment.header.term.epoch,
                last_written: segment.last_written,
            })
        };
        Ok(Self {
            format: VERSION,
            segments: catalog.segments.iter().map(describe).collect::<Result<_>>()?,
            queues: catalog.queues.iter().map(|(id, queue)| (*id, queue.offsets.clone())).collect(),
            pending_timers: catalog.shelves.values().map(|shelf| shelf.pending).sum(),
            state: (!catalog.is_broken).then_some(state),
        })
    }

    /// Checks every checksum, every change and every index file, and that the store would open. It
    /// blocks, and tells `progress` how many segments are done, and of how many.
    pub fn verify(disk: Arc<dyn Disk>, mut progress: impl FnMut(usize, usize)) -> Result<Findings> {
        let files = Files::new(disk);
        files.check_tier(false)?;
        let (bases, mut findings, mut covered) = (files.segments()?, Findings::default(), 0);
        for (place, &base) in bases.iter().enumerate() {
            if base >= covered {
                match findings.check::<S>(&files, base, bases.get(place + 1).copied()) {
                    Ok(end) => covered = end,
                    Err(fault) => findings.faults.push(fault),
                }
            }
            progress(place + 1, bases.len());
        }
        if findings.faults.is_empty() {
            let recovered =
                recovery::recover::<S>(&files, &DerivedFiles(files.clone()), Role::Visitor);
            findings.faults.extend(recovered.err());
        }
        Ok(findings)
    }
}

impl Findings {
    /// Checks one segment, and returns its end.
    fn check<S: State>(&mut self, files: &Arc<Files>, base: u64, next: Option<u64>) -> Result<u64> {
        let file = SegmentFile::open(files, base, Access::Buffered)?;
        // What is wrong with the next one is told when its turn comes.
        let next = next.and_then(|next| SegmentFile::open(files, next, Access::Scattered).ok());
        let (mut index, mut records) = (MemoryIndex::default(), 0);
        let extent = file.entries(next.map(|next| next.header.previous_end), |entry, at| {
            index.insert(entry.labels(), at);
            records += u64::from(entry.kind == Kind::Record);
            let decoded = match entry.kind {
                Kind::Record => Ok(()),
                Kind::Change => postcard::from_bytes::<S::Change>(entry.payload).map(drop),
                Kind::Note => postcard::from_bytes::<Note>(entry.payload).map(drop),
            };
            decoded.map_err(|_| files.damage(base, at.position, "the change is of no known kind"))
        })?;

        let segment =
            file.as_thinned().unwrap_or(Segment { end: extent.end, ..Segment::new(file.header) });
        let (mut rows, mut agrees) = (index.sorted(), true);
        let mut compare = |key, row| {
            agrees &= rows.next() == Some((key, row));
            agrees
        };
        match DerivedFiles(files.clone()).walk(&segment, (0, (0, 0)), Wait::AsNeeded, &mut compare)
        {
            Err(_) => self.unindexed += usize::from(!segment.is_empty()),
            Ok(()) if agrees && rows.next().is_none() => {}
            Ok(()) => {
                let reason = "the index does not match its segment; remove it".into();
                return Err(Error::Foreign {
                    path: files.disk.path(FileName::Index(base)),
                    reason,
                });
            }
        }
        (self.segments, self.records) = (self.segments + 1, self.records + records);
        Ok(extent.end)
    }
}
