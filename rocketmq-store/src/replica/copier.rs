//! A replica's side of the stream: taking pieces in.

use std::sync::atomic::Ordering;

use super::Piece;
use crate::catalog::Segment;
use crate::disk::Access;
use crate::error::{Error, Result};
use crate::format::entry::{Entry, Kind};
use crate::format::frame;
use crate::format::segment::{self, Extent, Header, SegmentFile};
use crate::format::thinned::{Thinner, take_placed};
use crate::index::Location;
use crate::log::Log;
use crate::recovery::{self, UNKNOWN};
use crate::space::Need;
use crate::store::{Core, Locked, State, Store};

const IMPOSSIBLE: Error = Error::Diverged("the master sent what no log can hold");

/// Appends a master's pieces to a replica's log. It may be dropped at any time.
#[derive(Debug)]
pub struct Copier<'a, S> {
    pub(super) store: &'a Store<S>,
    /// The start of a frame whose end has not come yet.
    pub(super) partial: Vec<u8>,
}

impl<S: State> Copier<'_, S> {
    /// Applies the frames that `piece` completes, and hands them to the writer. They are stored when
    /// the [local progress](Store::local_progress) has passed them.
    ///
    /// [`Error::Damaged`] means that the master's bytes are, and nothing here.
    pub async fn copy(&mut self, piece: &Piece) -> Result<()> {
        {
            let log = &self.store.lock().log;
            log.check_open()?;
            if log.term.is_some() {
                return Err(Error::Diverged("this node is a master"));
            }
            // Its master's notes may be what frees room here.
            log.check_room(Need::Relief, piece.bytes.len() as u64)?;
        }
        if !piece.is_possible() {
            return Err(IMPOSSIBLE);
        }
        if let Some((extent, until)) = piece.thinned {
            self.store.seal().await?;
            let (core, piece) = (self.store.reader.core.clone(), piece.clone());
            let copy = move || core.copy_thinned(&piece, extent, until);
            return self.store.reader.core.files.spawn(copy).await;
        }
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
            let open = log.open.as_ref().filter(|open| !open.must_seal).map(|open| open.header);
            (open, log.catalog.segments.last().filter(|it| !it.is_thinned).map(|last| last.header))
        };
        if open == Some(header) {
            return Ok(());
        }
        store.seal().await?;
        let end = store.lock().log.mark();
        if last == Some(header) {
            let scanning = core.clone();
            let scan = move || {
                let file = SegmentFile::open(&scanning.files, header.base, Access::Buffered)?;
                scanning.noting_damage(file.index(end))
            };
            let index = core.files.spawn(scan).await;
            let index = index.map_err(|_| Error::Diverged("the last segment cannot be read"))?;
            store.lock().log.resume_segment(header, index);
        } else {
            let log = &mut store.lock().log;
            core.follow_with(log, header)?;
            log.start_segment(header);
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
                let applied = Entry::parse(&frame[range]).ok_or(UNKNOWN).and_then(|entry| {
                    index.insert(entry.labels(), at);
                    recovery::apply(&mut *state, &mut log.catalog, entry, at)
                });
                if let Err(why) = applied {
                    // Part of the frame has been applied, so the state no longer matches the log.
                    let later =
                        Error::Diverged("the master runs a later release: upgrade this node");
                    let refusal = if why == UNKNOWN { later } else { IMPOSSIBLE };
                    log.refusal = Some(refusal.clone());
                    core.progress.stop(refusal.clone());
                    return Err(refusal);
                }
            }
            log.append_copy(frame, header.written_at);
            taken += frame.len();
        }
        Ok(taken)
    }
}

impl Piece {
    fn is_possible(&self) -> bool {
        self.thinned.map_or(self.segment.is_possible(), |(Extent { end, .. }, until)| {
            Segment { header: self.segment, end, ..Segment::default() }.is_possible()
                && (self.position..=end).contains(&until)
        })
    }
}

impl Core {
    /// Checks that the segment of `header` comes next. An empty log takes its salt.
    fn follow_with(&self, log: &mut Log, header: Header) -> Result<()> {
        let is_kin = log.salt == header.salt || log.catalog.segments.is_empty();
        if !is_kin || log.open.is_some() || log.term.is_some() || log.mark() != header.previous_end
        {
            return Err(Error::Diverged("the master's segment does not follow this node's last"));
        }
        self.salt.store(header.salt.0, Ordering::Relaxed);
        log.salt = header.salt;
        Ok(())
    }

    /// Adds the records of a thinned segment up to the position `until` to its draft, and the draft
    /// to the log once it is complete.
    fn copy_thinned(&self, piece: &Piece, extent: Extent, until: u64) -> Result<()> {
        let (header, mut thinning) = (piece.segment, self.thinning.lock());
        self.check_running()?;
        self.follow_with(&mut self.log.lock(), header)?;
        let mut thinner = match thinning.take() {
            _ if piece.position == header.base + segment::HEADER => {
                Thinner::start(&self.files, header, extent)?
            }
            Some(thinner) if (thinner.header, thinner.reached) == (header, piece.position) => {
                thinner
            }
            _ => return Err(Error::Diverged("the master sent bytes for another position")),
        };
        let mut rest = &piece.bytes[..];
        while !rest.is_empty() {
            let is_sound = |&(position, bytes): &(u64, &[u8])| {
                (thinner.reached..=until.saturating_sub(bytes.len() as u64)).contains(&position)
                    && header.salt.verifies(position, bytes)
            };
            let placed = take_placed(&mut rest).filter(is_sound);
            let record =
                placed.and_then(|(position, bytes)| Some((position, Entry::parse(bytes)?)));
            let unsound = || {
                self.files.damage(header.base, thinner.reached, "the master's copy is not sound")
            };
            let (position, entry) =
                record.filter(|it| it.1.kind == Kind::Record).ok_or_else(unsound)?;
            thinner.add(entry, position)?;
        }
        if until < extent.end {
            thinner.reached = until;
            *thinning = Some(thinner);
            return self.measure_room();
        }

        let (thinned, index) = thinner.finish()?;
        let _deriving = self.files.deriving.lock();
        self.check_running()?;
        self.derived.remove_index(header.base)?;
        self.adopt(&thinned, &index)?;
        let added = {
            let mut log = self.log.lock();
            log.skip_to(thinned.end);
            log.catalog.add_thinned(thinned, index.sorted())
        };
        added.or(Err(IMPOSSIBLE)).inspect_err(|why| self.stop(why.clone()))?;
        self.finished.advance(thinned.end);
        self.local.advance(thinned.end);
        self.publish();
        self.measure_room()
    }
}
