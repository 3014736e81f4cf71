//! Opening a store: start from the checkpoint, or from nothing, and replay the segments after it.
//!
//! | Found | Done |
//! |---|---|
//! | No sound checkpoint | Replay the whole log |
//! | An unfinished frame at the end of the last segment | Cut it: it was never acknowledged |
//! | Any other flaw, or a missing segment | Fail, and change nothing in the log |
//!
//! Every segment is sealed afterwards. The first append starts a new one.

use crate::catalog::{Catalog, Note, Segment};
use crate::checkpoint;
use crate::disk::{Access, FileName, Folder};
use crate::error::{Error, Result};
use crate::files::Files;
use crate::format::Salt;
use crate::format::entry::{Entry, Kind};
use crate::format::segment::Scan;
use crate::index::file::IndexFile;
use crate::index::memory::MemoryIndex;
use crate::index::{Family, Location, QueueId};
use crate::store::State;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Alone,
    /// The end of the log may yet be cut, and its start may not have arrived.
    Replica,
}

pub(crate) struct Recovered<S> {
    pub salt: Salt,
    pub catalog: Catalog,
    pub state: S,
}

pub(crate) fn recover<S: State>(files: &Files, role: Role) -> Result<Recovered<S>> {
    let bases = files.segments()?;
    let Some(&last) = bases.last() else {
        if files.open(FileName::Checkpoint, Access::Buffered).is_ok() {
            let reason = "the log that it belongs to is gone; remove it to start afresh".into();
            return Err(Error::Foreign { path: files.disk.path(FileName::Checkpoint), reason });
        }
        let salt = Salt(fastrand::u64(..));
        return Ok(Recovered { salt, catalog: Catalog::default(), state: S::default() });
    };
    // A killed process may have left names that are visible but not yet durable.
    files.sync_folder(Folder::Log)?;
    let salt = Scan::open(files, last)?.header.salt;

    // A replica goes on with a segment after a restart, so the last one seen may have grown.
    let unseen = |catalog: &Catalog| {
        let Some(seen) = catalog.segments.last() else { return &bases[..] };
        let length =
            files.open(FileName::Segment(seen.base()), Access::Buffered).and_then(|f| f.length());
        let from =
            if length.is_ok_and(|n| seen.base() + n > seen.end) { seen.base() } else { seen.end };
        &bases[bases.partition_point(|&base| base < from)..]
    };
    // Retention may have removed the segments that follow an old checkpoint.
    let joins_the_log =
        |(catalog, _): &(Catalog, S)| match (catalog.segments.last(), unseen(catalog)) {
            (Some(seen), [next, ..]) => Scan::open(files, *next).is_ok_and(|next| {
                next.header == seen.header || next.header.previous_end == seen.end
            }),
            _ => true,
        };
    let (catalog, state) = checkpoint::read(files, salt).filter(joins_the_log).unwrap_or_default();
    let unseen = unseen(&catalog);
    let mut recovered = Recovered { salt, catalog, state };
    for (at, &base) in unseen.iter().enumerate() {
        recovered.replay(files, base, unseen.get(at + 1).copied())?;
    }

    let Recovered { catalog, state, .. } = &recovered;
    let mut expected = catalog
        .segments
        .iter()
        .map(Segment::base)
        .chain((role == Role::Alone).then_some(catalog.start));
    if let Some(missing) = expected.find(|base| bases.binary_search(base).is_err()) {
        return Err(files.damage(missing, missing, "the segment is missing"));
    }
    if !unseen.is_empty() && role == Role::Alone {
        checkpoint::write(files, &checkpoint::encode(salt, catalog, state))?;
    }
    Ok(recovered)
}

impl<S: State> Recovered<S> {
    fn replay(&mut self, files: &Files, base: u64, next: Option<u64>) -> Result<()> {
        let scan = Scan::open(files, base)?;
        if scan.header.salt != self.salt {
            return Err(files.damage(base, base, "the segment belongs to another store"));
        }
        let end = next.map(|next| Scan::open(files, next)).transpose()?;
        let seen =
            self.catalog.segments.pop_if(|seen| seen.base() == base).map_or(0, |seen| seen.end);
        let mut index = MemoryIndex::default();
        let extent = scan.entries(end.map(|next| next.header.previous_end), |entry, at| {
            entry.labels().for_each(|label| index.insert(label, at));
            if at.position >= seen
                && apply(&mut self.state, &mut self.catalog, base, entry, at).is_err()
            {
                return Err(files.damage(base, at.position, "the change is of no known kind"));
            }
            Ok(())
        })?;
        if extent.end < seen {
            return Err(files.damage(base, extent.end, "data that was synced is missing"));
        }
        if next.is_none() {
            // What a killed process wrote is about to be shown to consumers, so it must last.
            scan.file.truncate(extent.end - base)?;
            scan.file.sync()?;
        }
        let segment =
            Segment { header: scan.header, end: extent.end, last_written: extent.last_written };
        self.catalog.segments.push(segment);
        IndexFile::of(files, &segment).write(&index)
    }
}

/// Has the effect on state and catalog that appending `entry` had.
pub(crate) fn apply<S: State>(
    state: &mut S,
    catalog: &mut Catalog,
    segment: u64,
    entry: Entry,
    at: Location,
) -> postcard::Result<()> {
    match entry.kind {
        Kind::Record => {}
        Kind::Change => state.apply(postcard::from_bytes(entry.payload)?),
        Kind::Note => {
            let note = postcard::from_bytes(entry.payload)?;
            if matches!(note, Note::Restating) {
                *state = S::default();
            }
            catalog.apply(&note, at.position);
        }
    }
    for label in entry.labels() {
        catalog.add(segment, label);
        if Family::of(label.key) == Family::Queue {
            state.arrived(QueueId(label.key));
        }
    }
    Ok(())
}
