//! The index of a sealed segment: checksummed pages of sorted rows, then pages that list the first
//! row of each of those, and so on up to a root, which is the last page.
//!
//! The file is never synced. Whatever a crash does to it fails a checksum, and it is made again.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::{Buf, BufMut};
use foldhash::HashMap;
use parking_lot::Mutex;

use super::Place;
use crate::buffer::BLOCK;
use crate::catalog::Segment;
use crate::disk::{Draft, FileName};
use crate::error::{Error, Result};
use crate::files::{Files, Handle, Wait};
use crate::format::Salt;
use crate::index::memory::MemoryIndex;
use crate::index::{Location, Row};

/// A key (8 bytes), order (8), position (8), size (4) and tag (4). Above the leaves, the tag is
/// the number of a page. A page's header takes the room of one row.
const ROW: usize = 32;
const ROWS_PER_PAGE: usize = BLOCK / ROW - 1;
const WRITE_BYTES: usize = 64 * BLOCK;

#[derive(Clone, Copy, Debug)]
pub(crate) struct IndexFile<'a> {
    files: &'a Files,
    salt: Salt,
    segment: u64,
    end: u64,
}

/// A file that readers share. It keeps the pages above the leaves, which are one in 128, so that
/// most walks read one page, and the last few leaves, since a consumer's next pull wants the same.
#[derive(Debug)]
pub(crate) struct OpenIndex {
    file: Handle,
    root: u64,
    kept: Mutex<Kept>,
}

#[derive(Debug, Default)]
struct Kept {
    pages: HashMap<u64, Arc<Page>>,
    /// The numbers of the leaves among them, oldest first.
    leaves: VecDeque<u64>,
}

impl Kept {
    const LEAVES: usize = 16;

    fn insert(&mut self, number: u64, page: &Arc<Page>) {
        if self.pages.insert(number, page.clone()).is_none() && page.level() == 0 {
            self.leaves.push_back(number);
        }
        if self.leaves.len() > Self::LEAVES {
            self.leaves.pop_front().and_then(|oldest| self.pages.remove(&oldest));
        }
    }
}

impl OpenIndex {
    pub fn new(file: Handle) -> Result<Self> {
        let root = (file.length()? / BLOCK as u64).saturating_sub(1);
        Ok(Self { file, root, kept: Mutex::default() })
    }
}

#[derive(Debug)]
struct Page([u8; BLOCK]);

impl Page {
    fn level(&self) -> u8 {
        self.0[4]
    }

    fn is_root(&self) -> bool {
        self.0[5] != 0
    }

    fn rows(&self) -> &[[u8; ROW]] {
        &self.0.as_chunks().0[1..][..usize::from(self.0[6])]
    }
}

fn decode(bytes: &[u8; ROW]) -> (u64, Row) {
    let bytes = &mut &bytes[..];
    let (key, order) = (bytes.get_u64_le(), bytes.get_u64_le());
    let at = Location { position: bytes.get_u64_le(), size: bytes.get_u32_le() };
    (key, Row { order, at, tag: bytes.get_u32_le() })
}

impl<'a> IndexFile<'a> {
    pub fn of(files: &'a Files, segment: &Segment) -> Self {
        Self { files, salt: Salt(segment.seal()), segment: segment.base(), end: segment.end }
    }

    fn name(&self) -> FileName {
        FileName::Index(self.segment)
    }

    pub fn write(&self, index: &MemoryIndex) -> Result<()> {
        let draft = &self.files.draft(Draft::Derived)?;
        let mut pages = Pages { draft, salt: self.salt, bytes: Vec::new(), count: 0 };
        let (mut firsts, mut level) = (pages.level(0, index.sorted())?, 0);
        while firsts.len() > 1 {
            level += 1;
            firsts = pages.level(level, firsts.into_iter())?;
        }
        pages.flush()?;
        self.files.rename(Draft::Derived, self.name())
    }

    /// Visits the rows from this key, order and position on, for as long as `visit` wants more.
    pub fn walk(
        &self,
        start: Place,
        wait: Wait,
        mut visit: impl FnMut(u64, Row) -> bool,
    ) -> Result<()> {
        let index = self.files.shared_index(self.segment, wait)?;
        let rows_before = |page: &Page| {
            page.rows().partition_point(|bytes| {
                let (key, row) = decode(bytes);
                (key, (row.order, row.at.position)) < start
            })
        };
        let mut number = index.root;
        let mut page = self.read(&index, number, wait)?;
        if !page.is_root() {
            return Err(self.damage(number));
        }
        while page.level() > 0 {
            let child = page.rows().get(rows_before(&page).saturating_sub(1));
            let child = child.map(|bytes| decode(bytes).1.tag.into());
            // A page comes after those that it lists, so the way down ends.
            number = child.filter(|&child| child < number).ok_or_else(|| self.damage(number))?;
            page = self.read(&index, number, wait)?;
        }
        while page.level() == 0 {
            for (key, row @ Row { order, at, .. }) in
                page.rows()[rows_before(&page)..].iter().map(decode)
            {
                let places = self.segment..=self.end.saturating_sub(at.size.into());
                if !places.contains(&at.position) || (key, (order, at.position)) < start {
                    return Err(self.damage(number));
                }
                if !visit(key, row) {
                    return Ok(());
                }
            }
            if page.is_root() {
                break;
            }
            number += 1;
            page = self.read(&index, number, wait)?;
        }
        Ok(())
    }

    fn read(&self, index: &OpenIndex, number: u64, wait: Wait) -> Result<Arc<Page>> {
        if let Some(page) = index.kept.lock().pages.get(&number) {
            return Ok(page.clone());
        }
        let mut page = Page([0; BLOCK]);
        index.file.read(&mut page.0, number * BLOCK as u64, wait)?;
        if !self.salt.verifies(number, &page.0) || usize::from(page.0[6]) > ROWS_PER_PAGE {
            return Err(self.damage(number));
        }
        let page = Arc::new(page);
        index.kept.lock().insert(number, &page);
        Ok(page)
    }

    fn damage(&self, page: u64) -> Error {
        let (path, byte) = (self.files.disk.path(self.name()), page * BLOCK as u64);
        Error::Damaged { path, position: self.segment, byte, what: "an index page is not sound" }
    }
}

struct Pages<'a> {
    draft: &'a Handle,
    salt: Salt,
    bytes: Vec<u8>,
    count: u32,
}

impl Pages<'_> {
    /// Writes one level of the tree, and returns the rows of the level above it.
    fn level(
        &mut self,
        level: u8,
        rows: impl Iterator<Item = (u64, Row)>,
    ) -> Result<Vec<(u64, Row)>> {
        let (mut rows, mut firsts) = (rows.peekable(), Vec::new());
        while firsts.is_empty() || rows.peek().is_some() {
            let (key, first) = rows.peek().copied().unwrap_or_default();
            firsts.push((key, Row { tag: self.count, ..first }));
            let mut page = [0; BLOCK];
            let (mut free, mut count) = (&mut page[ROW..], 0);
            for (key, row) in rows.by_ref().take(ROWS_PER_PAGE) {
                [key, row.order, row.at.position].into_iter().for_each(|n| free.put_u64_le(n));
                [row.at.size, row.tag].into_iter().for_each(|n| free.put_u32_le(n));
                count += 1;
            }
            let is_root = firsts.len() == 1 && rows.peek().is_none();
            page[4..7].copy_from_slice(&[level, is_root.into(), count]);
            self.salt.sign(self.count.into(), &mut page);
            self.bytes.extend_from_slice(&page);
            self.count += 1;
            if self.bytes.len() >= WRITE_BYTES {
                self.flush()?;
            }
        }
        Ok(firsts)
    }

    fn flush(&mut self) -> Result<()> {
        let end = u64::from(self.count) * BLOCK as u64;
        self.draft.write(&self.bytes, end - self.bytes.len() as u64)?;
        self.bytes.clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::index::Query;
    use crate::{Key, Label, MemoryDisk, QueueId};

    #[test]
    fn a_file_answers_as_the_memory_it_was_written_from() {
        for entries in [0, 1, 42, 43, 6_000] {
            let (mut rng, mut index) = (fastrand::Rng::with_seed(entries), MemoryIndex::default());
            let mut labels = vec![Label::queue(QueueId(9), 0, 0)];
            for n in 0..entries {
                let new = [
                    Label::queue(QueueId(n % 3), 10 + n / 3 * 2, rng.u32(..)),
                    Label::timer(rng.u64(..50), 1),
                    Label::key(Key::new(0, &[rng.u8(..)])),
                ];
                index.insert(new.into_iter(), Location { position: n, size: 7 });
                labels.extend(new);
            }
            let files = Files::new(Arc::new(MemoryDisk::default()));
            let file = IndexFile { files: &files, salt: Salt(1), segment: 0, end: u64::MAX };
            file.write(&index).unwrap();
            for _ in 0..300 {
                let label = labels[rng.usize(..labels.len())];
                let query =
                    Query { key: label.key, from: (label.order, 0), limit: rng.usize(1..300) };
                let mut rows = Vec::new();
                let gather = |key, row| query.gather(&mut rows, key, row);
                file.walk((query.key, query.from), Wait::AsNeeded, gather).unwrap();
                assert_eq!(rows, index.query(query));
            }
        }
    }
}
