//! Keeping a copy of another store's log. The copy has the same segments, frames and positions, and
//! applies the same changes, so it can take over as it is.
//!
//! There is no network here. The replica sends its [`History`]; the master says how much of that
//! they [share](Store::shared_with); the replica [cuts](Store::cut) the rest, and then feeds the
//! master's [`Piece`]s to a [`Copier`]. The owner decides how far the log counts as
//! [confirmed](Store::confirm), and nothing beyond that is acknowledged, shown or checkpointed.

mod copier;
mod identity;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use rocketmq_common::Clock;
use serde::{Deserialize, Serialize};

pub use self::copier::Copier;
pub use self::identity::identity;
use crate::catalog::Segment;
use crate::derived::{self, checkpoint};
use crate::disk::{Access, Disk, FileName, Folder};
use crate::error::{Error, Result};
use crate::files::{Files, Wait};
use crate::format::Salt;
use crate::format::segment::{self, Extent, Header, SegmentFile, Term};
use crate::format::thinned::put_placed;
use crate::options::Options;
use crate::progress::Progress;
use crate::recovery::Role;
use crate::store::{Core, State, Store};

/// The most bytes in one piece.
const PIECE_BYTES: u64 = 1 << 20;

/// Who wrote each part of a log, and how far.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct History {
    salt: Salt,
    has_records: bool,
    is_whole: bool,
    /// About how many bytes the segments take.
    size: u64,
    is_full: bool,
    /// The last segment of each term, and its end.
    terms: Vec<(Header, u64)>,
}

impl History {
    /// The same, of a replica whose disk takes no more, and that would rather start afresh than
    /// stay behind.
    #[must_use]
    pub fn of_full_disk(self) -> Self {
        Self { is_full: true, ..self }
    }

    /// The highest epoch in which the log was written.
    pub fn epoch(&self) -> u64 {
        self.terms.last().map_or(0, |(header, _)| header.term.epoch)
    }

    /// The positions that were written in each epoch.
    pub fn epochs(&self) -> Vec<(u64, std::ops::Range<u64>)> {
        let mut start = 0;
        let epochs =
            self.terms.chunk_by(|a, b| a.0.term.epoch == b.0.term.epoch).flat_map(<[_]>::last);
        epochs
            .map(|(last, end)| (last.term.epoch, std::mem::replace(&mut start, *end)..*end))
            .collect()
    }

    /// The position at which the log ends.
    pub fn end(&self) -> u64 {
        self.terms.last().map_or(0, |(_, end)| *end)
    }
}

/// Consecutive bytes of one segment, or records of a thinned one. Serde leaves the bytes out, for the caller to send as they are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Piece {
    segment: Header,
    position: u64,
    /// How far a thinned segment goes, and how far this piece of it.
    thinned: Option<(Extent, u64)>,
    /// The bytes.
    #[serde(skip)]
    pub bytes: Bytes,
}

impl Piece {
    /// The position after its last byte, which is where to ask for the next piece.
    pub fn end(&self) -> u64 {
        self.thinned
            .map_or(self.position.saturating_add(self.bytes.len() as u64), |(_, until)| until)
    }
}

impl<S: State> Store<S> {
    /// Opens a store that takes no appends until it is told to [lead](Self::lead).
    pub async fn open_replica(disk: Arc<dyn Disk>, options: Options, clock: Clock) -> Result<Self> {
        Self::open_as(Role::Replica, disk, options, clock).await
    }

    /// Removes the log from `position` on, with whatever was derived from that part, and all of a
    /// thinned segment that it falls into. No store may be open on `disk`, and `position` is zero,
    /// or where a frame or a segment starts.
    pub async fn cut(disk: Arc<dyn Disk>, options: &Options, mut position: u64) -> Result<()> {
        let (files, backend) = (Files::new(disk.clone()), options.backend);
        let cut = move || {
            let (derived, bases) = (derived::open(&files, backend)?, files.segments()?);
            let before = bases.iter().rfind(|&&base| base < position);
            // If it is damaged, opening the store will say so.
            let last =
                before.and_then(|&base| SegmentFile::open(&files, base, Access::Buffered).ok());
            if let Some(thinned) =
                last.as_ref().and_then(SegmentFile::as_thinned).filter(|it| it.end > position)
            {
                position = thinned.header.previous_end;
            }
            let kept =
                last.as_ref().and_then(|last| checkpoint::read::<S>(&*derived, last.header.salt));
            if kept.is_none_or(|(catalog, _)| catalog.end() > position) {
                derived.remove_checkpoint()?;
            }
            for &base in bases.iter().rev().take_while(|&&base| base >= position) {
                derived.remove_index(base)?;
                files.remove(FileName::Segment(base))?;
                files.sync_folder(Folder::Log)?;
            }
            let Some(SegmentFile { file, header, thinned: None }) = last else { return Ok(()) };
            file.truncate(file.length()?.min(position - header.base))?;
            file.sync()
        };
        Files::new(disk).spawn(cut).await
    }

    /// Makes a replica take appends, under an epoch no lower than any in its log.
    pub async fn lead(&self, epoch: u64) -> Result<()> {
        if !self.is_whole() {
            return Err(Error::Diverged("this node has not yet copied enough of the log to lead"));
        }
        self.seal().await?;
        let term = Term::new(epoch.max(self.history().epoch()));
        let log = &mut self.lock().log;
        log.check_open()?;
        log.term = Some(term);
        log.barrier();
        Ok(())
    }

    /// Lets [`Progress`] go as far as `position`, once the log is stored here that far.
    pub fn confirm(&self, position: u64) {
        self.reader.core.confirmed.fetch_max(position, Ordering::SeqCst);
        self.reader.core.publish();
    }

    /// Refuses appends for this reason, or takes them again.
    pub fn pause(&self, reason: Option<&'static str>) {
        self.lock().log.pause = reason;
    }

    /// Refuses appends for good, but goes on storing and sending those that were made.
    pub fn retire(&self) {
        self.lock().log.refusal.get_or_insert(Error::ReadOnly("it is handing over"));
    }

    /// How far the log is stored on this node, confirmed or not.
    pub fn local_progress(&self) -> &Progress {
        &self.reader.core.local
    }

    /// Whether the state is complete. That of a copy that has come to a thinned segment is not,
    /// until it has caught up.
    pub fn is_whole(&self) -> bool {
        !self.lock().log.catalog.is_broken
    }

    /// Waits until a read meets damage, and returns it.
    pub async fn damage(&self) -> Error {
        self.reader.core.damage.end().await
    }

    /// Who wrote each part of the log.
    pub fn history(&self) -> History {
        let log = &self.lock().log;
        let terms = log.catalog.segments.chunk_by(|a, b| a.header.term == b.header.term);
        let mut terms: Vec<_> =
            terms.flat_map(<[_]>::last).map(|last| (last.header, last.end)).collect();
        // A replica's end includes the frames that it has taken and not yet written.
        terms
            .last_mut()
            .into_iter()
            .filter(|_| log.term.is_none())
            .for_each(|last| last.1 = log.mark());
        History {
            salt: log.salt,
            has_records: !log.catalog.queues.is_empty(),
            is_whole: !log.catalog.is_broken,
            size: log.size(),
            is_full: false,
            terms,
        }
    }

    /// The position up to which a replica's log is the same as this one, and from which this one
    /// can continue it. Zero means that the replica must start afresh.
    pub fn shared_with(&self, replica: &History) -> Result<u64> {
        let own = self.history();
        if replica.salt != own.salt && replica.has_records {
            return Err(Error::Diverged("the replica holds the messages of another broker"));
        }
        let shared = own.terms.iter().rev().find_map(|(header, end)| {
            let same = replica.terms.iter().find(|(theirs, _)| theirs.term == header.term)?;
            Some(same.1.min(*end))
        });
        let (shared, catalog) = (shared.unwrap_or(0), &self.lock().log.catalog);
        // After so long, its disk may be full of what has expired, and it would never learn of a
        // key's deletion that has been thinned out. One that is catching up is not sent back.
        if replica.is_whole
            && catalog.within(shared..catalog.released).iter().any(|it| it.is_thinned)
        {
            return Ok(0);
        }
        // It is full of what has gone here, and has no room for the notes that would tell it so.
        if replica.is_full && own.size < replica.size && shared < self.progress().stored() {
            return Ok(0);
        }
        // A thinned segment cannot be continued, only copied.
        let thinned = catalog.segment(shared).filter(|it| it.is_thinned);
        Ok(thinned.map_or(shared, |thinned| thinned.header.previous_end))
    }

    /// Waits until there is something after `from`, and returns some of it. It is handed out while
    /// this node is still writing it. Zero asks for the start of the log.
    pub async fn piece(&self, from: u64) -> Result<Piece> {
        let core = &self.reader.core;
        let finished = core.finished.wait(from.saturating_add(1)).await?;
        let segment = {
            let segments = &core.log.lock().catalog.segments;
            segments.get(segments.partition_point(|segment| segment.end <= from)).copied()
        };
        let segment = segment.ok_or(Error::Expired(from))?;
        let position = from.max(segment.base() + segment::HEADER);
        if segment.is_thinned {
            let reading = core.clone();
            return core.files.spawn(move || reading.thinned_piece(&segment, position)).await;
        }
        let range = position..segment.end.min(finished).clamp(position, position + PIECE_BYTES);

        let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
        if !range.is_empty() && !core.cache.copy(range.clone(), &mut bytes) {
            core.local.wait(range.end).await?;
            let loading = core.clone();
            let load =
                move || loading.load(range, |part| bytes.extend_from_slice(part)).map(|()| bytes);
            bytes = core.files.spawn(load).await?;
        }
        // If it has been thinned meanwhile, these are not its frames.
        core.segment(segment.base())
            .ok()
            .filter(|now| !now.is_thinned)
            .ok_or(Error::Expired(from))?;
        Ok(Piece { segment: segment.header, position, thinned: None, bytes: bytes.into() })
    }

    /// Checks the segment that holds `position`, after a replica has found it damaged in transit.
    /// If it is damaged here too, [`damage`](Self::damage) says so.
    pub async fn scrub(&self, position: u64) -> Result<()> {
        let core = self.reader.core.clone();
        let scrub = move || {
            let segment = core.segment(position)?;
            let end = segment.end.min(core.local.stored());
            let scan = SegmentFile::open(&core.files, segment.base(), Access::Buffered);
            core.noting_damage(scan.and_then(|scan| scan.entries(Some(end), |_, _| Ok(()))))
                .map(drop)
        };
        self.reader.core.files.spawn(scrub).await
    }

    /// Starts copying from the end of the log.
    pub fn copier(&self) -> Copier<'_, S> {
        Copier { store: self, partial: Vec::new() }
    }

    /// Seals the open segment, if there is one.
    async fn seal(&self) -> Result<()> {
        self.lock().log.request_seal();
        let writer = self.writer.clone();
        self.reader.core.files.spawn(move || writer.write_all()).await
    }
}

impl Core {
    fn thinned_piece(&self, segment: &Segment, position: u64) -> Result<Piece> {
        let file = self.file(segment, Access::Buffered, Wait::AsNeeded)?;
        let (map, mut bytes) = (file.thinned.as_ref().ok_or(Error::Expired(position))?, Vec::new());
        let until = self.noting_damage(map.scan(position, |position, entry| {
            put_placed(&mut bytes, position, entry);
            Ok(())
        }))?;
        let thinned = Some((map.outline.extent, until));
        Ok(Piece { segment: file.header, position, thinned, bytes: bytes.into() })
    }
}
