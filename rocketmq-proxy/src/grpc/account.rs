//! The memory that the calls of one connection hold.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The sum of a connection's charges. Clones share it.
#[derive(Clone)]
pub(super) struct Account {
    total: Arc<AtomicUsize>,
    limit: usize,
}

/// Bytes that count towards an [`Account`] until this is dropped.
pub(super) struct Charge {
    total: Arc<AtomicUsize>,
    bytes: AtomicUsize,
}

impl Account {
    /// `limit` is that of the whole port.
    pub fn new(limit: usize) -> Self {
        Self { total: Arc::default(), limit }
    }

    pub fn bytes(&self) -> usize {
        self.total.load(Relaxed)
    }

    /// Whether the connection is bound to be closed, so that no call should fetch more.
    pub fn is_overdrawn(&self) -> bool {
        self.bytes() > self.limit
    }

    pub fn charge(&self, bytes: usize) -> Charge {
        self.total.fetch_add(bytes, Relaxed);
        Charge { total: self.total.clone(), bytes: bytes.into() }
    }
}

impl Charge {
    pub fn raise_to(&self, bytes: usize) {
        let more = bytes.saturating_sub(self.bytes.load(Relaxed));
        if more > 0 {
            self.bytes.store(bytes, Relaxed);
            self.total.fetch_add(more, Relaxed);
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.total.fetch_sub(*self.bytes.get_mut(), Relaxed);
    }
}
