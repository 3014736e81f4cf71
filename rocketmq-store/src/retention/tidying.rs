//! Winning back the room of records that are no longer live.

use std::ops::Range;

use crate::catalog::Segment;
use crate::disk::{Access, Draft, FileName, Folder};
use crate::error::{Error, Result};
use crate::files::Wait;
use crate::format::entry::Kind;
use crate::format::segment::{Extent, Header, SegmentFile};
use crate::format::thinned::Thinner;
use crate::index::memory::MemoryIndex;
use crate::index::{Family, Location};
use crate::log::Log;
use crate::space::Need;
use crate::store::{Core, Locked, State, Store};

/// A census holds the log's lock for this many rows, which takes some microseconds.
const ROWS_PER_LOCK: usize = 1024;

/// Whether a rewrite frees an eighth or more, which bounds how often a byte is written.
fn pays(kept: u64, size: u64) -> bool {
    kept * 8 <= size * 7
}

/// Which records of one segment are live.
#[derive(Debug)]
struct Census {
    /// Those that are in a queue, timers or held, by position.
    known: Vec<(Location, Fate)>,
    is_released: bool,
    is_only_in_tier: bool,
}

/// The first that applies counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Queued,
    /// The owner can append it again, and so end the need for it.
    Awaited,
    Dead,
}

impl Census {
    fn keeps(&self, position: u64) -> bool {
        let place = self.known.binary_search_by_key(&position, |(at, _)| at.position);
        place.map_or(!self.is_released, |place| self.known[place].1 != Fate::Dead)
    }

    fn bytes(&self, fate: Fate) -> u64 {
        self.known.iter().filter(|it| it.1 == fate).map(|it| u64::from(it.0.size)).sum()
    }

    fn kept_bytes(&self, segment: &Segment) -> u64 {
        match self.is_released {
            true => self.bytes(Fate::Queued) + self.bytes(Fate::Awaited),
            false => segment.record_bytes.saturating_sub(self.bytes(Fate::Dead)),
        }
    }
}

impl<S: State> Store<S> {
    /// Rewrites the segments in which that pays. `superseded` are the positions, in order, of
    /// records that may go although their queues still have them.
    ///
    /// While the disk is below its floor, padding and old changes are reason enough.
    pub async fn tidy(&self, superseded: &[u64]) -> Result<()> {
        let Ok(_no_backup) = self.reader.core.layout.try_lock() else { return Ok(()) };
        let (mut from, mut outcome) = (0, Ok(()));
        while let Some(segment) = { self.lock().log.next_to_review(from, superseded) } {
            from = segment.end;
            match self.review(segment, within(superseded, segment.base()..segment.end)).await {
                Ok(()) => {}
                Err(error @ Error::Damaged { .. }) => {
                    tracing::error!(%error, "a segment cannot be rewritten, and stays as it is");
                    self.lock().log.settle_doubts(&segment);
                }
                // One segment that cannot be reached, or has no room, must not keep the others.
                Err(error) => outcome = self.reader.core.check_running().map(|()| Err(error))?,
            }
        }
        outcome
    }

    async fn review(&self, segment: Segment, superseded: &[u64]) -> Result<()> {
        let census = self.census(segment, superseded).await?;
        let (kept, is_short) = (census.kept_bytes(&segment), self.lock().log.is_short_of_room());
        let has_cause = census.is_released || is_short || census.bytes(Fate::Dead) > 0;
        let has_leftovers = census.is_released && census.bytes(Fate::Awaited) > 0;
        if has_cause && pays(kept, segment.size()) {
            let mark = self.prepare_rewrite(&segment, kept, census.is_only_in_tier)?;
            self.progress().wait(mark).await?;
            let (writer, core) = (self.writer.clone(), self.reader.core.clone());
            let rewrite = move || {
                writer.sync()?;
                let mut copying = core.thinning.lock();
                // Its draft is about to be written over. The master will be asked for it again.
                copying.take();
                core.check_running()?;
                // A rewrite goes on when its caller is dropped, and may have come first.
                let now = core.segment(segment.base())?;
                match (now.end, now.record_bytes) == (segment.end, segment.record_bytes) {
                    true if kept == 0 => core.empty(segment),
                    true => core.thin(segment, &census),
                    false => Ok(()),
                }
            };
            let rewritten = self.reader.core.files.spawn(rewrite).await;
            self.measure_room().await?;
            rewritten?;
        }
        if !has_leftovers {
            self.lock().log.settle_doubts(&segment);
        }
        Ok(())
    }

    /// What is dead stays dead, so this needs no one moment. The holds are asked for last, since a
    /// record can be newly held only while it is in its queue.
    async fn census(&self, segment: Segment, superseded: &[u64]) -> Result<Census> {
        let (core, base) = (self.reader.core.clone(), segment.base());
        let (is_released, superseded) =
            (segment.end <= self.lock().log.released(), superseded.to_vec());
        let walk = move || {
            let gather = |rows: &mut Vec<_>, key, row| {
                rows.extend((Family::of(key) != Family::Hash).then_some((key, row)));
                Family::of(key) != Family::Hash
            };
            let rows = core.walk(base, (0, (0, 0)), Wait::AsNeeded, gather)?;
            let (mut known, mut timers) = (Vec::new(), Vec::new());
            for rows in rows.chunks(ROWS_PER_LOCK) {
                let catalog = &core.log.lock().catalog;
                for &(key, row) in rows {
                    let is_superseded = superseded.binary_search(&row.at.position).is_ok();
                    match Family::of(key) {
                        _ if is_superseded || !catalog.needs(base, key, &row) => {
                            known.push((row.at, Fate::Dead))
                        }
                        Family::Timer => timers.push(row),
                        _ => known.push((row.at, Fate::Queued)),
                    }
                }
            }
            Ok((known, timers))
        };
        let (mut known, timers) = self.reader.core.files.spawn(walk).await?;
        {
            let state = &self.lock().state;
            let fate = |tag| if state.wants_timer(tag) { Fate::Awaited } else { Fate::Dead };
            known.extend(timers.into_iter().map(|row| (row.at, fate(row.tag))));
            state.held(&mut |at| {
                known.extend(
                    (base..segment.end).contains(&at.position).then_some((at, Fate::Awaited)),
                );
            });
        }
        let disk = self.reader.core.files.disk.clone();
        let sort = move || {
            known.sort_unstable();
            known.dedup_by_key(|(at, _)| at.position);
            let is_only_in_tier = disk.tier().is_some_and(|tier| tier.has_only_copy(base));
            Ok(Census { known, is_released, is_only_in_tier })
        };
        self.reader.core.files.spawn(sort).await
    }

    /// Makes sure of room, and of a restatement. Returns how far the log must be stored first.
    fn prepare_rewrite(&self, segment: &Segment, kept: u64, is_only_in_tier: bool) -> Result<u64> {
        let mut locked = self.lock();
        match is_only_in_tier && kept > 0 {
            // That frees nothing here, and takes room until it is back in the tier.
            true => locked.log.check_room(Need::Records, kept + locked.log.space().1)?,
            false => locked.log.check_room(Need::Relief, kept)?,
        }
        if locked.log.catalog.is_broken {
            return Err(Error::ReadOnly("this node is catching up"));
        }
        if locked.log.catalog.restated_at < segment.end {
            // A replica fails here, and waits for its master to do this.
            locked.log.check_for(Need::Relief)?;
            locked.restate();
        }
        Ok(locked.log.mark())
    }
}

fn within(positions: &[u64], range: Range<u64>) -> &[u64] {
    let place = |position| positions.partition_point(|&other| other < position);
    &positions[place(range.start)..place(range.end)]
}

impl Log {
    /// The first segment from the position `from` on that may be worth rewriting.
    fn next_to_review(&mut self, from: u64, superseded: &[u64]) -> Option<Segment> {
        self.seal_if_short_of_room();
        let (catalog, filed, is_short) = (&self.catalog, self.filed(), self.is_short_of_room());
        // To restate for the sake of the last restatement would never end.
        let has_news = self.term.is_some()
            && (catalog.restated_at == 0
                || filed.last().is_some_and(|it| it.base() > catalog.restated_at));
        let is_news = |it: &Segment| has_news || it.end <= catalog.restated_at;
        let is_suspect = |it: &&Segment| {
            it.doubts > 0
                || !within(superseded, it.base()..it.end).is_empty()
                || (is_short && !it.is_thinned && pays(it.record_bytes, it.size()) && is_news(it))
        };
        let unseen = &filed[filed.partition_point(|it| it.base() < from)..];
        unseen.iter().take_while(|_| !catalog.is_broken).find(is_suspect).copied()
    }

    /// Clears the doubts that a review began with, unless there are new ones.
    fn settle_doubts(&mut self, reviewed: &Segment) {
        let segment = self.catalog.segment_mut(reviewed.base());
        segment.filter(|it| it.doubts == reviewed.doubts).into_iter().for_each(|it| it.doubts = 0);
    }
}

impl Core {
    fn thin(&self, segment: Segment, census: &Census) -> Result<()> {
        let extent = Extent { end: segment.end, last_written: segment.last_written };
        let mut thinner = Thinner::start(&self.files, segment.header, extent)?;
        let copied =
            SegmentFile::open(&self.files, segment.base(), Access::Buffered).and_then(|old| {
                old.entries(Some(segment.end), |entry, at| {
                    self.check_running()?;
                    let is_kept = entry.kind == Kind::Record && census.keeps(at.position);
                    if is_kept { thinner.add(entry, at.position) } else { Ok(()) }
                })
            });
        match self.noting_damage(copied).and_then(|_| thinner.finish()) {
            Ok((thinned, index)) => self.install(thinned, &index),
            Err(error) => self.files.remove(FileName::Draft(Draft::Thinned)).and(Err(error)),
        }
    }

    /// Puts one header in the place of `segment` and of its empty neighbours.
    fn empty(&self, segment: Segment) -> Result<()> {
        let (first, last) = {
            let catalog = &self.log.lock().catalog;
            let before = catalog.within(0..segment.base()).iter().rev();
            let after = catalog.within(segment.end..u64::MAX).iter();
            let is_empty = |it: &&Segment| it.is_empty();
            let ends = (before.take_while(is_empty).last(), after.take_while(is_empty).last());
            (*ends.0.unwrap_or(&segment), *ends.1.unwrap_or(&segment))
        };
        // Only of the last term is it true that it wrote up to this end.
        let header = Header { term: last.header.term, ..first.header };
        let extent = Extent { end: last.end, last_written: last.last_written };
        let (emptied, index) = Thinner::start(&self.files, header, extent)?.finish()?;
        self.install(emptied, &index)
    }

    /// Gives the finished draft the place of the segments that it covers.
    fn install(&self, thinned: Segment, index: &MemoryIndex) -> Result<()> {
        let _deriving = self.files.deriving.lock();
        self.check_running()?;
        let covered = self.log.lock().catalog.within(thinned.base()..thinned.end).to_vec();
        for old in covered.iter().filter(|old| !old.is_empty()) {
            self.derived.remove_index(old.base())?;
        }
        let (base, others) = (thinned.base(), &covered[1..]);
        if !others.is_empty() {
            self.files.open(FileName::Covering(base), Access::Create)?;
            self.files.sync_folder(Folder::Log)?;
        }
        self.adopt(&thinned, index)?;
        {
            let catalog = &mut self.log.lock().catalog;
            let old = catalog.segment(base).filter(|_| !thinned.is_empty());
            let Segment { aged, doubts, .. } = old.unwrap_or_default();
            catalog.replace(Segment { aged, doubts, ..thinned });
        }
        if others.is_empty() {
            Ok(())
        } else {
            self.files.remove_covered(base, others.iter().map(Segment::base))
        }
    }

    /// Makes the finished draft the file of `thinned`. The caller holds the lock for deriving.
    pub(crate) fn adopt(&self, thinned: &Segment, index: &MemoryIndex) -> Result<()> {
        self.files.rename(Draft::Thinned, FileName::Segment(thinned.base()))?;
        self.files.sync_folder(Folder::Log)?;
        if !thinned.is_empty()
            && let Err(error) = self.derived.put_index(thinned, index)
        {
            tracing::warn!(%error, "an index will be made when it is needed");
        }
        Ok(())
    }
}

impl<S: State> Locked<'_, S> {
    /// Appends all that a replay from here would not otherwise learn.
    fn restate(&mut self) {
        let Self { state, log } = self;
        let restatement = log.catalog.restatement();
        log.note(restatement);
        state.restate(&mut |change| _ = log.append_value(Kind::Change, &change));
    }
}
