//! Spans or log events between whoever records them and their exporter.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::Notify;

/// A bounded queue that never makes its writers wait. What finds it full is lost, and counted.
#[derive(Debug)]
pub(super) struct Queue<T> {
    items: Mutex<VecDeque<T>>,
    limit: usize,
    arrival: Notify,
    lost: AtomicU64,
}

impl<T> Queue<T> {
    pub fn new(limit: usize) -> Self {
        Self { items: Mutex::default(), limit, arrival: Notify::new(), lost: AtomicU64::new(0) }
    }

    /// Calls `make` only if there is room.
    pub fn push_with(&self, make: impl FnOnce() -> T) {
        if self.len() >= self.limit {
            return self.lose(1);
        }
        let item = make();
        self.items.lock().push_back(item);
        self.arrival.notify_one();
    }

    /// Takes the oldest items, up to `count`.
    pub fn take(&self, count: usize) -> Vec<T> {
        let mut items = self.items.lock();
        let count = count.min(items.len());
        items.drain(..count).collect()
    }

    pub fn len(&self) -> usize {
        self.items.lock().len()
    }

    /// Waits until it holds something. Only one task may.
    pub async fn filled(&self) {
        while self.len() == 0 {
            self.arrival.notified().await;
        }
    }

    pub fn lose(&self, count: usize) {
        self.lost.fetch_add(count as u64, Relaxed);
    }

    pub fn lost(&self) -> u64 {
        self.lost.load(Relaxed)
    }
}
