//! Listings that a client fetches a page at a time.
//!
//! A client starts over when the version changes between two pages, so on a broker whose topics
//! keep changing it would never finish. Its connection therefore keeps the list that its first
//! page came from, until it has fetched the last.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use rocketmq_remoting::body::{self, DataVersion};

type Snapshot<T> = Arc<(DataVersion, Vec<Arc<T>>)>;

pub(in crate::front) struct Pages<T>(Mutex<Option<Snapshot<T>>>);

/// What a client asks for. One that asks for nothing gets the whole list.
pub(super) struct Wanted {
    first: usize,
    limit: usize,
    version: Option<DataVersion>,
}

pub(super) struct Page<T> {
    snapshot: Snapshot<T>,
    range: Range<usize>,
}

impl Wanted {
    pub fn new(first: Option<u32>, limit: Option<u32>, version: Option<&str>) -> Self {
        Self {
            first: first.unwrap_or(0) as usize,
            limit: limit.unwrap_or(u32::MAX).max(1) as usize,
            version: version.and_then(|json| body::decode(json.as_bytes()).ok()),
        }
    }
}

impl<T> Pages<T> {
    /// The page that is `wanted`, of the kept list or else of the one that `list` makes.
    pub(super) fn page(
        &self,
        wanted: Wanted,
        list: impl FnOnce() -> (DataVersion, Vec<Arc<T>>),
    ) -> Page<T> {
        let kept =
            self.0.lock().take().filter(|kept| wanted.first > 0 && Some(kept.0) == wanted.version);
        let snapshot = kept.unwrap_or_else(|| list().into());
        let (total, end) = (snapshot.1.len(), wanted.first.saturating_add(wanted.limit));
        // Apache's client stops when it lacks only one, so the last is never alone on a page.
        let end = if end >= total.saturating_sub(1) { total } else { end };
        if end < total {
            *self.0.lock() = Some(snapshot.clone());
        }
        Page { snapshot, range: wanted.first.min(end)..end }
    }
}

impl<T> Page<T> {
    pub fn items(&self) -> impl Iterator<Item = &T> {
        self.snapshot.1[self.range.clone()].iter().map(|item| &**item)
    }

    pub fn version(&self) -> DataVersion {
        self.snapshot.0
    }

    /// How long the whole list is.
    pub fn total(&self) -> u32 {
        self.snapshot.1.len() as u32
    }
}

impl<T> Default for Pages<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}
