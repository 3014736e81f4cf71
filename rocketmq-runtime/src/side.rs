//! Long work, kept off the threads that serve requests.

use std::panic::resume_unwind;
use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::{Semaphore, oneshot};

/// A few threads for work that grows with the size of a server, such as listing all its topics.
/// The runtime may have a single thread, and every request would wait for such work there.
///
/// Clones share the threads, which are borrowed from the runtime's blocking pool when needed.
#[derive(Clone, Debug)]
pub struct SideThreads(Arc<Semaphore>);

impl SideThreads {
    /// At most `count` pieces of work run at a time, and the others wait their turn.
    pub fn new(count: usize) -> Self {
        Self(Arc::new(Semaphore::new(count)))
    }

    /// Runs `work` on one of them. If this future is dropped, so is `work` at its next wait.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> T {
        let turn = self.0.clone().acquire_owned().await;
        let (runtime, (_waiting, abandoned)) = (Handle::current(), oneshot::channel::<()>());
        let work = async move {
            // In this order, since a timer of a runtime that has ended panics when it is polled.
            tokio::select! {
                biased;
                _ = abandoned => None,
                outcome = work => Some(outcome),
            }
        };
        let thread = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            runtime.block_on(work)
        });
        match thread.await {
            Ok(Some(outcome)) => outcome,
            Err(error) if error.is_panic() => resume_unwind(error.into_panic()),
            // The runtime is ending, and will not poll this again.
            _ => std::future::pending().await,
        }
    }

    /// The same if it `is_long`. Otherwise it runs in place, which costs no thread.
    pub async fn run_if<T: Send + 'static>(
        &self,
        is_long: bool,
        work: impl Future<Output = T> + Send + 'static,
    ) -> T {
        if is_long { self.run(work).await } else { work.await }
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    #[tokio::test]
    async fn a_runtime_of_one_thread_goes_on_while_work_blocks() {
        let (side, (ring, bell)) = (SideThreads::new(1), std::sync::mpsc::channel());
        let (heard, _) =
            tokio::join!(side.run(async move { bell.recv() }), async move { ring.send(7) });
        assert_eq!(heard, Ok(7));
    }

    #[tokio::test]
    async fn work_that_nobody_waits_for_gives_up_its_thread() {
        let (side, (begin, begun)) = (SideThreads::new(1), oneshot::channel());
        let endless = async move {
            let _ = begin.send(());
            pending::<()>().await;
        };
        tokio::select! {
            () = side.run(endless) => unreachable!(),
            _ = begun => {}
        }
        assert_eq!(side.run(async { 7 }).await, 7);
    }
}
