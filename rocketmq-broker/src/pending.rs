//! The result of a write that is not yet stored.

use std::sync::Arc;

use rocketmq_store::Progress;

use crate::error::Result;

/// A write that has been made in memory and will be stored whether or not anybody waits.
///
/// It must not be confirmed to a client before it is [`stored`](Self::stored). A front that has
/// many in flight takes them [apart](Self::into_parts) and waits once, on
/// [`Broker::progress`](crate::Broker::progress).
#[derive(Debug)]
#[must_use = "a write may be confirmed only once it is stored"]
pub struct Pending<T> {
    pub(crate) value: T,
    pub(crate) mark: u64,
    pub(crate) progress: Arc<Progress>,
}

impl<T> Pending<T> {
    /// Waits until the write is stored.
    pub async fn stored(self) -> Result<T> {
        self.progress.wait(self.mark).await?;
        Ok(self.value)
    }

    pub(crate) fn map<U>(self, change: impl FnOnce(T) -> U) -> Pending<U> {
        Pending { value: change(self.value), mark: self.mark, progress: self.progress }
    }

    /// The result, and the position that the log's progress must reach before it is true.
    pub fn into_parts(self) -> (T, u64) {
        (self.value, self.mark)
    }
}
