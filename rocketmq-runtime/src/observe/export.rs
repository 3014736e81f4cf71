//! The tasks that push a signal somewhere. Nothing waits for them, so a slow receiver costs only
//! the telemetry that it misses.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::queue::Queue;
use super::{Report, Sources};
use crate::{BoxError, SideThreads};

const BATCH: usize = 512;
/// How long a batch that is not full waits for more.
const LINGER: Duration = Duration::from_millis(200);

pub(super) type BoxFuture<T> = Pin<Box<dyn Future<Output = T> + Send>>;
pub(super) type Sink<T> = Arc<dyn Fn(T) -> BoxFuture<Result<(), BoxError>> + Send + Sync>;

/// `export` runs on a thread of its own, and may block.
pub(super) fn sink<T, F: Future<Output = Result<(), BoxError>> + Send + 'static>(
    export: impl Fn(T) -> F + Send + Sync + 'static,
) -> Sink<T> {
    Arc::new(move |items| Box::pin(export(items)))
}

/// One signal's way out.
pub(super) struct Outlet<T> {
    signal: &'static str,
    sink: Sink<T>,
    patience: Duration,
    thread: SideThreads,
    is_failing: bool,
}

impl<T: Send + 'static> Outlet<T> {
    pub fn new(signal: &'static str, sink: Sink<T>, patience: Duration) -> Self {
        Self { signal, sink, patience, thread: SideThreads::new(1), is_failing: false }
    }

    /// Logs when exports begin to fail, and when they cease to.
    async fn export(&mut self, items: T) {
        let (signal, sink) = (self.signal, self.sink.clone());
        let outcome = timeout(self.patience, self.thread.run(async move { sink(items).await }));
        let late = |_| Err(format!("no answer within {:?}", self.patience).into());
        let failure = outcome.await.unwrap_or_else(late).err();
        match (&failure, self.is_failing) {
            (Some(error), false) => tracing::warn!("cannot export {signal}: {error}"),
            (None, true) => tracing::info!("{signal} are exported again"),
            _ => {}
        }
        self.is_failing = failure.is_some();
    }
}

impl Outlet<Report> {
    /// Exports at the configured interval, and a last time when `stopping` is cancelled.
    pub async fn repeat(mut self, sources: Arc<Sources>, stopping: CancellationToken) {
        let (interval, mut is_last) = (sources.config.export_interval.millis(), false);
        while !is_last {
            is_last = stopping.run_until_cancelled(sleep(interval)).await.is_none();
            self.export(sources.collect().await).await;
        }
    }
}

impl<T: Send + 'static> Outlet<Vec<T>> {
    /// Exports what comes into `queue`, and what is left there when `stopping` is cancelled.
    pub async fn drain(mut self, queue: Arc<Queue<T>>, stopping: CancellationToken) {
        loop {
            let is_failing = self.is_failing;
            let due = async {
                queue.filled().await;
                if queue.len() < BATCH || is_failing {
                    sleep(LINGER).await;
                }
            };
            stopping.run_until_cancelled(due).await;
            let batch = queue.take(BATCH);
            let count = batch.len();
            if count > 0 {
                self.export(batch).await;
                queue.lose(if self.is_failing { count } else { 0 });
            }
            if stopping.is_cancelled() && (self.is_failing || queue.len() == 0) {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;

    /// Offers 1,200 numbers to a queue of 1,000, and stops. Returns what arrived and what was lost.
    async fn flush(is_up: bool) -> (Vec<usize>, u64) {
        let (queue, arrived) = (Arc::new(Queue::new(1000)), Arc::new(Mutex::new(Vec::new())));
        (0..1200).for_each(|number| queue.push_with(|| number));
        let receiver = arrived.clone();
        let sink = sink(move |batch: Vec<usize>| {
            receiver.lock().extend(batch.into_iter().filter(|_| is_up));
            async move { is_up.then_some(()).ok_or("it is down".into()) }
        });
        let stopping = CancellationToken::new();
        stopping.cancel();
        Outlet::new("numbers", sink, Duration::from_secs(60)).drain(queue.clone(), stopping).await;
        (arrived.lock().clone(), queue.lost())
    }

    #[tokio::test]
    async fn stopping_exports_what_is_left_and_the_overflow_is_counted() {
        assert_eq!(flush(true).await, (Vec::from_iter(0..1000), 200));
    }

    #[tokio::test]
    async fn stopping_tries_a_dead_receiver_only_once() {
        assert_eq!(flush(false).await, (Vec::new(), 200 + BATCH as u64));
    }
}
