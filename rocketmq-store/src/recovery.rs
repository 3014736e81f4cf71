//! Opening a store: start from the checkpoint, or from nothing, and replay the segments after it.
//!
//! | Found | Done |
//! |---|---|
//! | No sound checkpoint | Replay the whole log |
//! | A thinned segment | Take in its records, and pass over all changes until the next restatement |
//! | The mark of an empty segment that was taking the place of others | Remove those |
//! | An unfinished frame at the end of the last segment | Cut it: it was never acknowledged |
//! | Any other flaw, or a missing segment | Fail, and change nothing in the log |
//!
//! Every segment is sealed afterwards. The first append starts a new one.

use crate::catalog::{Catalog, Impossible, Note, Segment};
use crate::derived::{Derived, checkpoint};
use crate::disk::{Access, FileName, Folder};
use crate::error::{Error, Result};
use crate::files::Files;
use crate::format::Salt;
use crate::format::entry::{Entry, Kind};
use crate::format::segment::SegmentFile;
use crate::index::memory::MemoryIndex;
use crate::index::{Family, Location, QueueId, Row};
use crate::log::base_after;
use crate::store::State;

pub(crate) const UNKNOWN: &str = "the change is of no known kind";
const IMPOSSIBLE: &str = "a queue's offset goes back, or a number is out of range";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Alone,
    /// The end of the log may yet be cut, and the restatement that it needs may not have arrived.
    Replica,
    /// Nothing is written.
    Visitor,
}

pub(crate) struct Recovered<S> {
    pub salt: Salt,
    pub catalog: Catalog,
    pub state: S,
}

struct Recovery<'a> {
    files: &'a Files,
    derived: &'a dyn Derived,
    role: Role,
    /// Of the segments that have a file.
    bases: Vec<u64>,
}

pub(crate) fn recover<S: State>(
    files: &Files,
    derived: &dyn Derived,
    role: Role,
) -> Result<Recovered<S>> {
    files.check_tier(role != Role::Visitor)?;
    let mut recovery = Recovery { files, derived, role, bases: files.segments()? };
    let Some(&last) = recovery.bases.last() else {
        if derived.checkpoint().is_some() {
            let reason = "the log that it belongs to is gone; remove it to start afresh".into();
            let mut path = files.disk.path(FileName::Checkpoint);
            path.pop();
            return Err(Error::Foreign { path, reason });
        }
        let salt = Salt(fastrand::u64(..));
        return Ok(Recovered { salt, catalog: Catalog::default(), state: S::default() });
    };
    if role != Role::Visitor {
        // A killed process may have left names that are visible but not yet durable.
        files.sync_folder(Folder::Log)?;
    }
    recovery.finish_covering()?;
    let salt = recovery.open(last)?.header.salt;
    let (mut catalog, mut state) = checkpoint::read(derived, salt).unwrap_or_default();
    recovery.note_emptied(&mut catalog)?;

    let (mut from, mut has_replayed) = (recovery.first_unseen(&catalog)?, false);
    while let [base, later @ ..] = recovery.bases_from(from) {
        let file = recovery.open(*base)?;
        if file.header.salt != salt {
            return Err(files.damage(*base, *base, "the segment belongs to another store"));
        }
        recovery.replay(&file, later.first().copied(), &mut catalog, &mut state)?;
        (from, has_replayed) = (catalog.end(), true);
    }

    if catalog.is_broken && role == Role::Alone {
        return Err(missing(files, catalog.end()));
    }

    if has_replayed && role == Role::Alone {
        let written = derived.put_checkpoint(&checkpoint::encode(salt, &catalog, &state));
        written
            .unwrap_or_else(|error| tracing::warn!(%error, "the next start will replay as much"));
    }
    Ok(Recovered { salt, catalog, state })
}

/// The error for the segment that should follow one that ends at `end`.
pub(crate) fn missing(files: &Files, end: u64) -> Error {
    files.damage(base_after(end), base_after(end), "the segment is missing")
}

impl Recovery<'_> {
    fn open(&self, base: u64) -> Result<SegmentFile> {
        SegmentFile::open(self.files, base, Access::Buffered)
    }

    fn bases_from(&self, position: u64) -> &[u64] {
        &self.bases[self.bases.partition_point(|&base| base < position)..]
    }

    /// The segment at `base`, if it is an empty one.
    fn emptied(&self, base: u64) -> Result<Option<Segment>> {
        Ok(self.open(base)?.as_thinned().filter(Segment::is_empty))
    }

    fn finish_covering(&mut self) -> Result<()> {
        for mark in self.files.list()? {
            let FileName::Covering(base) = mark else { continue };
            let cover = if self.bases.contains(&base) { self.emptied(base)? } else { None };
            let range = base + 1..cover.map_or(0, |cover| cover.end);
            let covered: Vec<_> = self.bases.extract_if(.., |base| range.contains(base)).collect();
            if self.role != Role::Visitor {
                self.files.remove_covered(base, covered)?;
            }
        }
        Ok(())
    }

    /// Brings a checkpoint's list up to date where segments have been emptied since it was taken.
    fn note_emptied(&self, catalog: &mut Catalog) -> Result<()> {
        let has_file = |base: &u64| self.bases.binary_search(base).is_ok();
        let gone: Vec<_> =
            catalog.segments.iter().map(Segment::base).filter(|it| !has_file(it)).collect();
        let mut covered = 0;
        for base in gone {
            if base >= covered {
                let before = self.bases[..self.bases.partition_point(|&it| it < base)].last();
                let cover = before.map(|&before| self.emptied(before)).transpose()?.flatten();
                let cover =
                    cover.filter(|it| it.end > base).ok_or_else(|| missing(self.files, base))?;
                catalog.is_broken |= cover.end > catalog.end();
                catalog.replace(cover);
                covered = cover.end;
            }
        }
        Ok(())
    }

    /// Where the replay starts. The last segment that a checkpoint saw may have grown since: a
    /// replica goes on with it after a restart, and an empty one comes to cover others.
    fn first_unseen(&self, catalog: &Catalog) -> Result<u64> {
        let Some(seen) = catalog.segments.last() else { return Ok(0) };
        let file = self.open(seen.base())?;
        let end = file.as_thinned().map_or(seen.base() + file.file.length()?, |it| it.end);
        Ok(if end > seen.end { seen.base() } else { seen.end })
    }

    fn replay<S: State>(
        &self,
        file: &SegmentFile,
        next: Option<u64>,
        catalog: &mut Catalog,
        state: &mut S,
    ) -> Result<()> {
        let (files, header, base) = (self.files, file.header, file.header.base);
        let seen = catalog.segments.pop_if(|seen| seen.base() == base);
        if seen.is_none() && header.previous_end != catalog.end() {
            return Err(missing(files, catalog.end()));
        }
        let mut index = MemoryIndex::default();
        if let Some(thinned) = file.as_thinned() {
            index = file.index(thinned.end)?;
            let unseen = |(_, row): &(u64, Row)| seen.is_none_or(|it| row.at.position >= it.end);
            let added = catalog.add_thinned(thinned, index.sorted().filter(unseen));
            added.map_err(|Impossible| files.damage(base, base, IMPOSSIBLE))?;
        } else {
            let seen = seen.unwrap_or(Segment::new(header));
            catalog.segments.push(seen);
            let end = next.map(|next| self.open(next)).transpose()?;
            let extent = file.entries(end.map(|next| next.header.previous_end), |entry, at| {
                index.insert(entry.labels(), at);
                if at.position < seen.end {
                    return Ok(());
                }
                apply(state, catalog, entry, at).map_err(|why| files.damage(base, at.position, why))
            })?;
            if extent.end < seen.end {
                return Err(files.damage(base, extent.end, "data that was synced is missing"));
            }
            if next.is_none() && self.role != Role::Visitor {
                // What a killed process wrote is about to be shown to consumers, so it must last.
                file.file.truncate(extent.end - base)?;
                file.file.sync()?;
            }
            let segment = catalog.segments.last_mut().expect("it was just listed");
            (segment.end, segment.last_written) = (extent.end, extent.last_written);
        }
        let segment =
            catalog.segments.last().filter(|it| !it.is_empty() && self.role != Role::Visitor);
        if let Some(Err(error)) = segment.map(|segment| self.derived.put_index(segment, &index)) {
            tracing::warn!(%error, "an index will be made when it is needed");
        }
        Ok(())
    }
}

/// Has the effect on state and catalog that appending `entry` to the last segment had.
pub(crate) fn apply<S: State>(
    state: &mut S,
    catalog: &mut Catalog,
    entry: Entry,
    at: Location,
) -> Result<(), &'static str> {
    match entry.kind {
        Kind::Record => {
            catalog.add(at.size, entry.labels()).map_err(|Impossible| IMPOSSIBLE)?;
            let queues = entry.labels().filter(|label| Family::of(label.key) == Family::Queue);
            queues.for_each(|label| state.arrived(QueueId(label.key)));
        }
        Kind::Change if catalog.is_broken => {}
        Kind::Change => {
            let change = postcard::from_bytes(entry.payload).or(Err(UNKNOWN))?;
            state.admits(&change).then(|| state.apply(change)).ok_or(IMPOSSIBLE)?;
        }
        Kind::Note => {
            let note: Note = postcard::from_bytes(entry.payload).or(Err(UNKNOWN))?;
            if !note.is_possible() {
                return Err(IMPOSSIBLE);
            }
            if matches!(note, Note::Restating { .. }) {
                *state = S::default();
            }
            catalog.apply(note, at.position);
        }
    }
    Ok(())
}
