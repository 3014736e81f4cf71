//! Long work, kept off the threads that serve requests.

use std::panic::resume_unwind;

use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};

/// A few threads for work that grows with the size of a server, such as listing all its topics.
/// The runtime may have a single thread, and every request would wait for such work there.
///
/// Clones share the threads, which are borrowed from the runtime's blocking pool when needed.
#[derive(Clone, Debug)]
pub struct SideThreads {
    free: watch::Sender<usize>,
}

/// The right to one of the threads.
struct Turn(watch::Sender<usize>);

impl Drop for Turn {
    fn drop(&mut self) {
        self.0.send_modify(|free| *free += 1);
    }
}

impl SideThreads {
    /// At most `count` pieces of work run at a time, and the others wait their turn.
    pub fn new(count: usize) -> Self {
        Self { free: watch::Sender::new(count) }
    }

    /// A semaphore would hand its permit to the next in line, even one that is no longer polled
    /// because its client has stopped reading. That client would then hold up everybody.
    async fn turn(&self) -> Turn {
        let mut changes = self.free.subscribe();
        let take = |free: &mut usize| free.checked_sub(1).map(|fewer| *free = fewer).is_some();
        while !self.free.send_if_modified(take) {
            let _ = changes.changed().await;
        }
        Turn(self.free.clone())
    }

    /// Runs `work` on one of them. If this future is dropped, so is `work` at its next wait.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> T {
        let turn = self.turn().await;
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
    async fn work_that_is_no_longer_polled_holds_up_no_other() {
        let side = SideThreads::new(1);
        let (turn, mut neglected) = (side.turn().await, Box::pin(side.run(async {})));
        let mut context = std::task::Context::from_waker(std::task::Waker::noop());
        assert!(neglected.as_mut().poll(&mut context).is_pending());
        drop(turn);
        assert_eq!(side.run(async { 7 }).await, 7);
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
