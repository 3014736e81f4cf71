//! One queue, for as long as it is this member's: its lock, its pulls and its commits.

use std::collections::VecDeque;
use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use rocketmq_common::MessageQueue;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use super::Shared;
use super::window::Window;
use crate::backoff::Backoff;
use crate::consumer::BATCH;
use crate::{Received, Result};

/// The least time between two commits, and so about how much is repeated after a crash.
const COMMIT_PAUSE: Duration = Duration::from_millis(100);

const LOCK_RENEWAL: Duration = Duration::from_secs(10);

/// How long a lock is relied on: half its term at the broker, which leaves a handler time to end.
const LOCK_TRUST: Duration = Duration::from_secs(30);

pub(super) struct Tenure<'a> {
    pub shared: &'a Arc<Shared>,
    pub queue: &'a MessageQueue,
    /// From then on no call of the handler begins.
    pub ending: CancellationToken,
}

impl Tenure<'_> {
    pub async fn run(&self) {
        let Shared { pull, rules, .. } = &**self.shared;
        if rules.is_broadcast {
            let progress = watch::Sender::new(self.first_offset());
            self.consume(&progress).await;
            self.shared.starts.lock().insert(self.queue.clone(), *progress.borrow());
        } else if rules.is_ordered {
            if let Some(locked_at) = self.ending.run_until_cancelled(self.lock()).await {
                let guard = async {
                    self.keep_lock(locked_at).await;
                    tracing::warn!(group = pull.group(), queue = ?self.queue, "lost a queue's lock");
                    self.ending.cancel();
                    pending().await
                };
                tokio::select! {
                    biased;
                    () = guard => {}
                    () = self.consume_and_commit() => {}
                }
            }
            // Also after a request for the lock that was cut short. Failing this, the lock lapses.
            _ = pull.unlock(self.queue).await;
        } else {
            self.consume_and_commit().await;
        }
    }

    async fn consume_and_commit(&self) {
        let (pull, queue) = (&self.shared.pull, self.queue);
        let asking = self.ending.run_until_cancelled(self.insist(|| pull.committed(queue)));
        let Some(mut committed) = asking.await else { return };
        let (progress, mut due) = watch::channel(committed.unwrap_or_else(|| self.first_offset()));
        let commits = async {
            loop {
                let is_new = |offset: &u64| Some(*offset) != committed;
                let Ok(offset) = due.wait_for(is_new).await.map(|offset| *offset) else { return };
                // Unknown until it is confirmed.
                committed = None;
                self.insist(|| pull.commit(queue, offset)).await;
                committed = Some(offset);
                sleep(COMMIT_PAUSE).await;
            }
        };
        tokio::select! {
            () = self.consume(&progress) => {}
            () = commits => {}
        }
        let last = *progress.borrow();
        if committed != Some(last)
            && let Err(error) = pull.commit(queue, last).await
        {
            tracing::warn!(group = pull.group(), ?queue, %error, "some messages will come again");
        }
    }

    /// Reads from the offset in `progress`, and keeps that at the first message not yet settled.
    async fn consume(&self, progress: &watch::Sender<u64>) {
        let Shared { pull, rules, .. } = &**self.shared;
        let (start, width) =
            (*progress.borrow(), if rules.is_ordered { 1 } else { rules.concurrency });
        let mut batches = pin!(pull.batches(self.queue.clone(), start));
        let (mut window, mut running) = (Window::new(start), JoinSet::new());
        let mut waiting = VecDeque::<Received>::new();
        let mut is_ending = false;
        while !(is_ending && running.is_empty()) {
            while running.len() < width
                && let Some(message) = waiting.pop_front()
            {
                running.spawn(self.shared.clone().settle(message, self.ending.clone()));
            }
            let has_room = !is_ending && waiting.len() < BATCH.into() && window.may_grow();
            tokio::select! {
                biased;
                () = self.ending.cancelled(), if !is_ending => {
                    is_ending = true;
                    waiting.clear();
                }
                Some(outcome) = running.join_next() => {
                    if let Ok(Some(offset)) = outcome {
                        window.settle(offset);
                    }
                }
                // The stream has logged an error, and pauses before it asks again.
                batch = batches.next(), if has_room => if let Some(Ok(pulled)) = batch {
                    window.extend(pulled.messages.iter().map(Received::queue_offset), pulled.next_offset);
                    waiting.extend(pulled.messages);
                },
            }
            progress.send_replace(window.committable());
        }
    }

    fn first_offset(&self) -> u64 {
        self.shared.starts.lock().get(self.queue).copied().unwrap_or(0)
    }

    /// Waits until the queue's last reader has let go, and returns when the lock was asked for.
    async fn lock(&self) -> Instant {
        let mut backoff = Backoff::default();
        loop {
            match self.insist(|| self.try_lock()).await {
                Some(asked_at) => return asked_at,
                None => sleep(backoff.next()).await,
            }
        }
    }

    /// Returns when the lock can no longer be relied on.
    async fn keep_lock(&self, mut locked_at: Instant) {
        let renew = || async {
            sleep(LOCK_RENEWAL).await;
            self.insist(|| self.try_lock()).await
        };
        while let Ok(Some(renewed_at)) = timeout_at(locked_at + LOCK_TRUST, renew()).await {
            locked_at = renewed_at;
        }
    }

    async fn try_lock(&self) -> Result<Option<Instant>> {
        let asked_at = Instant::now();
        Ok(self.shared.pull.lock(self.queue).await?.then_some(asked_at))
    }

    /// Repeats a request until it is answered.
    async fn insist<T, F: Future<Output = Result<T>>>(&self, request: impl Fn() -> F) -> T {
        let mut backoff = Backoff::default();
        loop {
            match request().await {
                Ok(answer) => return answer,
                Err(error) => sleep(backoff.after(self.shared.pull.group(), &error)).await,
            }
        }
    }
}
