//! Keeping a copy of another store's log. The copy has the same segments, frames and positions, and
//! applies the same changes, so it can take over as it is.
//!
//! There is no network here. The replica sends its [`History`]; the master says how much of that
//! they [share](Store::shared_with); the replica [cuts](Store::cut) the rest, and then feeds the
//! master's [`Piece`]s to a [`Copier`]. The owner decides how far the log counts as
//! [confirmed](Store::confirm), and nothing beyond that is acknowledged, shown or checkpointed.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::{Buf, Bytes};
use rocketmq_common::Clock;
use serde::{Deserialize, Serialize};

use crate::checkpoint;
use crate::disk::{Access, Disk, FileName, Folder};
use crate::error::{Error, Result};
use crate::files::{Files, Wait};
use crate::format::entry::Entry;
use crate::format::segment::{self, Header, Scan, Term};
use crate::format::{Salt, frame};
use crate::index::Location;
use crate::options::Options;
use crate::progress::Progress;
use crate::recovery::{self, Role};
use crate::store::{Locked, State, Store};

/// The most bytes in one piece.
const PIECE_BYTES: u64 = 1 << 20;

/// Who wrote each part of a log, and how far.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct History {
    salt: Salt,
    has_records: bool,
    /// The last segment of each term, and its end.
    terms: Vec<(Header, u64)>,
}

impl History {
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

/// Consecutive bytes of one segment. Serde leaves the bytes out, for the caller to send as they are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Piece {
    segment: Header,
    position: u64,
    /// The bytes.
    #[serde(skip)]
    pub bytes: Bytes,
}

impl Piece {
    /// The position after its last byte, which is where to ask for the next piece.
    pub fn end(&self) -> u64 {
        self.position.saturating_add(self.bytes.len() as u64)
    }
}

impl<S: State> Store<S> {
    /// Opens a store that takes no appends until it is told to [lead](Self::lead).
    pub async fn open_replica(disk: Arc<dyn Disk>, options: Options, clock: Clock) -> Result<Self> {
        Self::open_as(Role::Replica, disk, options, clock).await
    }

    /// Removes the log from `position` on, with whatever was derived from that part. No store may
    /// be open on `disk`, and `position` is zero, or where a frame or a segment starts.
    pub async fn cut(disk: Arc<dyn Disk>, position: u64) -> Result<()> {
        let files = Files::new(disk.clone());
        let cut = move || {
            let bases = files.segments()?;
            let salt = bases.first().and_then(|&first| Scan::open(&files, first).ok());
            let kept = salt.and_then(|scan| checkpoint::read::<S>(&files, scan.header.salt));
            if kept.is_none_or(|(catalog, _)| catalog.segments.iter().any(|s| s.end > position)) {
                files.remove(FileName::Checkpoint)?;
                files.sync_folder(Folder::Derived)?;
            }
            for base in bases.into_iter().rev() {
                if base < position {
                    let file = files.open(FileName::Segment(base), Access::Buffered)?;
                    file.truncate(file.length()?.min(position - base))?;
                    return file.sync();
                }
                files.remove(FileName::Index(base))?;
                files.remove(FileName::Segment(base))?;
                files.sync_folder(Folder::Log)?;
            }
            Ok(())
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

    /// Whether the state is complete. That of a copy that began after retention had run is not,
    /// until the copy has caught up.
    pub fn is_whole(&self) -> bool {
        self.lock().log.catalog.is_whole()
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
        History { salt: log.salt, has_records: !log.catalog.queues.is_empty(), terms }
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
        let first = self.lock().log.catalog.segments.first().map(|first| first.header.previous_end);
        Ok(shared.filter(|&shared| Some(shared) >= first).unwrap_or(0))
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
        let follows = |s: &crate::catalog::Segment| from == 0 || from >= s.header.previous_end;
        let segment = segment.filter(follows).ok_or(Error::Expired(from))?;
        let position = from.max(segment.base() + segment::HEADER);
        let range = position..segment.end.min(finished).clamp(position, position + PIECE_BYTES);

        let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
        if !range.is_empty() && !core.cache.copy(range.clone(), &mut bytes) {
            core.local.wait(range.end).await?;
            let loading = core.clone();
            let load =
                move || loading.load(range, |part| bytes.extend_from_slice(part)).map(|()| bytes);
            bytes = core.files.spawn(load).await?;
        }
        Ok(Piece { segment: segment.header, position, bytes: bytes.into() })
    }

    /// Checks the segment that holds `position`, after a replica has found it damaged in transit.
    /// If it is damaged here too, [`damage`](Self::damage) says so.
    pub async fn scrub(&self, position: u64) -> Result<()> {
        let core = self.reader.core.clone();
        let scrub = move || {
            let segment = core.segment(position)?;
            let end = segment.end.min(core.local.stored());
            let scan = Scan::open(&core.files, segment.base());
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

/// Appends a master's pieces to a replica's log. It may be dropped at any time.
#[derive(Debug)]
pub struct Copier<'a, S> {
    store: &'a Store<S>,
    /// The start of a frame whose end has not come yet.
    partial: Vec<u8>,
}

impl<S: State> Copier<'_, S> {
    /// Applies the frames that `piece` completes, and hands them to the writer. They are stored when
    /// the [local progress](Store::local_progress) has passed them.
    ///
    /// [`Error::Damaged`] means that the master's bytes are, and nothing here.
    pub async fn copy(&mut self, piece: &Piece) -> Result<()> {
        self.store.sweep().await?;
        self.enter(piece).await?;
        let local = self.store.local_progress();
        while let stored = local.stored()
            && !self.store.lock().log.has_room()
        {
            local.wait(stored + 1).await?;
        }

        let position = self.store.lock().log.mark();
        if position + self.partial.len() as u64 != piece.position {
            return Err(Error::Diverged("the master sent bytes for another position"));
        }
        if self.partial.is_empty() {
            let taken = self.take_frames(piece.segment, position, &piece.bytes)?;
            self.partial.extend_from_slice(&piece.bytes[taken..]);
        } else {
            self.partial.extend_from_slice(&piece.bytes);
            let taken = self.take_frames(piece.segment, position, &self.partial)?;
            self.partial.drain(..taken);
        }
        Ok(())
    }

    /// Makes the piece's segment the open one.
    async fn enter(&self, piece: &Piece) -> Result<()> {
        let (store, header) = (self.store, piece.segment);
        let core = &store.reader.core;
        let (open, last) = {
            let log = &store.lock().log;
            log.check_open()?;
            if log.term.is_some() {
                return Err(Error::Diverged("this node is a master"));
            }
            let open = log.open.as_ref().filter(|open| !open.must_seal).map(|open| open.header);
            (open, log.catalog.segments.last().map(|last| last.header))
        };
        if open == Some(header) {
            return Ok(());
        }
        store.seal().await?;
        let end = store.lock().log.mark();
        if last == Some(header) {
            let scanning = core.clone();
            let scan = move || {
                scanning.noting_damage(Scan::open(&scanning.files, header.base)?.index(end))
            };
            let index = core.files.spawn(scan).await;
            let index = index.map_err(|_| Error::Diverged("the last segment cannot be read"))?;
            store.lock().log.resume_segment(header, index);
        } else if last.is_none_or(|last| last.salt == header.salt && end == header.previous_end) {
            let log = &mut store.lock().log;
            core.salt.store(header.salt.0, Ordering::Relaxed);
            log.salt = header.salt;
            log.start_segment(header);
        } else {
            return Err(Error::Diverged("the master's segment does not follow this node's last"));
        }
        Ok(())
    }

    /// Takes the whole frames at the start of `bytes`, and says how many bytes that was.
    fn take_frames(&self, segment: Header, start: u64, bytes: &[u8]) -> Result<usize> {
        let (core, mut taken) = (&self.store.reader.core, 0);
        while let Some(head) = bytes[taken..].first_chunk() {
            let position = start + taken as u64;
            let damage =
                |_| core.files.damage(segment.base, position, "the master's copy is not sound");
            let header = frame::Header::parse(segment.salt, position, head).map_err(damage)?;
            let Some(frame) = bytes[taken..].get(..header.length as usize) else { break };
            let entries = header.verify(segment.salt, frame).map_err(damage)?;

            let Locked { mut state, mut log } = self.store.lock();
            log.check_open()?;
            let log = &mut *log;
            let index = &mut log.open.as_mut().ok_or(Error::Closed)?.index;
            for range in entries {
                let at =
                    Location { position: position + range.start as u64, size: range.len() as u32 };
                let applied = Entry::parse(&frame[range]).filter(|&entry| {
                    entry.labels().for_each(|label| index.insert(label, at));
                    recovery::apply(&mut *state, &mut log.catalog, segment.base, entry, at).is_ok()
                });
                if applied.is_none() {
                    // Part of the frame has been applied, so the state no longer matches the log.
                    let unknown =
                        Error::Diverged("the master runs a later release: upgrade this node");
                    log.refusal = Some(unknown.clone());
                    core.progress.stop(unknown.clone());
                    return Err(unknown);
                }
            }
            log.append_copy(frame, header.written_at);
            taken += frame.len();
        }
        Ok(taken)
    }
}

/// A random number that is kept beside the log, and so is lost with it. With `renew`, or if there
/// is no sound one, a new one is made.
pub async fn identity(disk: Arc<dyn Disk>, renew: bool) -> Result<u64> {
    let files = Files::new(disk.clone());
    let provide = move || {
        let mut bytes = [0; 12];
        match files.open(FileName::Identity, Access::Buffered) {
            Err(error) if error.is(std::io::ErrorKind::NotFound) => {}
            file => file?.read(&mut bytes, 0, Wait::AsNeeded)?,
        }
        if renew || !Salt(0).verifies(0, &bytes) {
            fastrand::fill(&mut bytes);
            Salt(0).sign(0, &mut bytes);
            files.replace(FileName::Identity, |draft| {
                draft.write(&bytes, 0).and_then(|()| draft.sync())
            })?;
        }
        files.sync_folder(Folder::Log)?;
        Ok((&bytes[4..]).get_u64_le())
    };
    Files::new(disk).spawn(provide).await
}
