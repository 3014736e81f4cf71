//! How far the log is stored.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::Notify;

use crate::error::{Error, Result};

/// The position before which everything is stored as the [`Flush`](crate::Flush) mode promises,
/// and visible to readers. It only grows.
#[derive(Debug, Default)]
pub struct Progress {
    stored: AtomicU64,
    ended: OnceLock<Error>,
    changed: Notify,
    has_ended: Notify,
}

impl Progress {
    /// The position now.
    pub fn stored(&self) -> u64 {
        self.stored.load(Ordering::SeqCst)
    }

    /// Waits until the position has reached `mark`, and returns it. An error means that it never
    /// will; what was appended may or may not be found after a restart.
    pub async fn wait(&self, mark: u64) -> Result<u64> {
        loop {
            let changed = self.changed.notified();
            // Read first, because the last advance comes before the end.
            let ended = self.ended.get();
            match (self.stored(), ended) {
                (stored, _) if stored >= mark => return Ok(stored),
                (_, Some(error)) => return Err(error.clone()),
                (_, None) => changed.await,
            }
        }
    }

    /// Waits until the store is closed or has failed, and says which.
    pub async fn end(&self) -> Error {
        loop {
            let has_ended = self.has_ended.notified();
            match self.ended.get() {
                Some(why) => return why.clone(),
                None => has_ended.await,
            }
        }
    }

    /// Why the position will grow no more, if it will not.
    pub fn ended(&self) -> Option<&Error> {
        self.ended.get()
    }

    pub(crate) fn advance(&self, stored: u64) {
        if self.stored.fetch_max(stored, Ordering::SeqCst) < stored {
            self.changed.notify_waiters();
        }
    }

    pub(crate) fn stop(&self, why: Error) {
        self.ended.get_or_init(|| why);
        self.has_ended.notify_waiters();
        self.changed.notify_waiters();
    }
}
