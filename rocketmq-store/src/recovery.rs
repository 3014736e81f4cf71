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
use crate::disk::{Access, FileName};
use crate::error::{Error, Result};
use crate::files::Files;
use crate::format::Salt;
use crate::format::entry::Kind;
use crate::format::segment::Scan;
use crate::index::file::IndexFile;
use crate::index::memory::MemoryIndex;
use crate::store::State;
use crate::{checkpoint, retention};

pub(crate) struct Recovered<S> {
    pub salt: Salt,
    pub catalog: Catalog,
    pub state: S,
}

pub(crate) fn recover<S: State>(files: &Files) -> Result<Recovered<S>> {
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
    files.sync_log_folder()?;
    let salt = Scan::open(files, last)?.header.salt;

    let after = |catalog: &Catalog| {
        let end = catalog.segments.last().map_or(0, |segment| segment.end);
        (end, &bases[bases.partition_point(|&base| base < end)..])
    };
    // Retention may have removed the segments that follow an old checkpoint.
    let joins_the_log = |(catalog, _): &(Catalog, S)| match after(catalog) {
        (end, [next, ..]) => Scan::open(files, *next).is_ok_and(|s| s.header.previous_end == end),
        (_, []) => true,
    };
    let (catalog, state) = checkpoint::read(files, salt).filter(joins_the_log).unwrap_or_default();
    let (_, unseen) = after(&catalog);
    let mut recovered = Recovered { salt, catalog, state };
    for (at, &base) in unseen.iter().enumerate() {
        recovered.replay(files, base, unseen.get(at + 1).copied())?;
    }

    let Recovered { catalog, state, .. } = &recovered;
    let expected = catalog.segments.iter().map(|segment| segment.base).chain([catalog.start]);
    if let Some(missing) = expected.into_iter().find(|base| bases.binary_search(base).is_err()) {
        return Err(files.damage(missing, missing, "the segment is missing"));
    }
    retention::remove_segments(files, catalog.start)?;
    if !unseen.is_empty() {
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
        let mut index = MemoryIndex::default();
        let extent = scan.entries(end.map(|next| next.header.previous_end), |entry, at| {
            let unknown = |_| files.damage(base, at.position, "the change is of no known kind");
            match entry.kind {
                Kind::Record => {}
                Kind::Change => {
                    self.state.apply(postcard::from_bytes(entry.payload).map_err(unknown)?)
                }
                Kind::Note => {
                    let note = postcard::from_bytes(entry.payload).map_err(unknown)?;
                    if matches!(note, Note::Restating) {
                        self.state = S::default();
                    }
                    self.catalog.apply(&note, at.position);
                }
            }
            for label in entry.labels() {
                self.catalog.add(base, label);
                index.insert(label, at);
            }
            Ok(())
        })?;
        if next.is_none() {
            // What a killed process wrote is about to be shown to consumers, so it must last.
            scan.file.truncate(extent.end - base)?;
            scan.file.sync()?;
        }
        let (end, last_written) = (extent.end, extent.last_written);
        self.catalog.segments.push(Segment { base, end, last_written });
        IndexFile { files, salt: self.salt, segment: base }.write(&index)
    }
}
