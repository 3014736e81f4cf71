//! Consumers as endless streams.
//!
//! A stream rides out whatever [may pass](crate::Error::is_retryable), such as a broker's restart.
//! It yields the other errors, and may be polled again after one. Dropping a `next()` loses nothing.

use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use rocketmq_common::MessageQueue;
use tokio::time::{Instant, sleep_until};

use super::{Delivery, LiteConsumer, PopConsumer, PullConsumer, Pulled};
use crate::backoff::Backoff;
use crate::{Received, Result};

/// Keeps a consumer whose broker answers "nothing" at once from asking in a tight loop.
pub(super) const SHORTEST_ROUND: Duration = Duration::from_millis(50);

impl PopConsumer {
    /// The deliveries, one by one and without end, as [`receive`](Self::receive) gives them.
    pub fn into_stream(self) -> BoxStream<'static, Result<Delivery>> {
        stream::unfold(self, |mut it| async { Some((it.receive().await, it)) }).boxed()
    }
}

impl LiteConsumer {
    /// As [`PopConsumer::into_stream`]. To change subscriptions on the way, call
    /// [`receive`](Self::receive) instead.
    pub fn into_stream(self) -> BoxStream<'static, Result<Delivery>> {
        self.consumer.into_stream()
    }
}

impl PullConsumer {
    /// The messages of a queue from `offset` on, without end. It commits nothing.
    ///
    /// It waits out errors that may pass, and yields the others.
    pub fn stream(&self, queue: MessageQueue, offset: u64) -> BoxStream<'_, Result<Received>> {
        let one_by_one = |pulled: Pulled| stream::iter(pulled.messages).map(Ok);
        self.batches(queue, offset).map_ok(one_by_one).try_flatten().boxed()
    }

    pub(super) fn batches(
        &self,
        queue: MessageQueue,
        offset: u64,
    ) -> impl Stream<Item = Result<Pulled>> + Send {
        let start = (queue, offset, Backoff::default(), None);
        stream::unfold(start, move |(queue, offset, mut backoff, mut resume_at)| async move {
            loop {
                if let Some(time) = resume_at {
                    sleep_until(time).await;
                }
                let began = Instant::now();
                let error = match self.pull(&queue, offset).await {
                    Ok(pulled) => {
                        let next = pulled.next_offset;
                        let resume_at = (next == offset).then(|| began + SHORTEST_ROUND);
                        return Some((Ok(pulled), (queue, next, Backoff::default(), resume_at)));
                    }
                    Err(error) => error,
                };
                resume_at = Some(Instant::now() + backoff.after(self.group(), &error));
                if !error.is_retryable() {
                    return Some((Err(error), (queue, offset, backoff, resume_at)));
                }
            }
        })
    }
}
