//! A bounded pool of threads for work that blocks. It grows before it queues.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::oneshot;

/// How long closing waits for a thread that is stuck, as in a name look-up, before leaving it.
pub(crate) const PATIENCE: Duration = Duration::from_secs(3);

pub(crate) struct Bounds {
    /// Threads that stay when idle.
    pub core: usize,
    pub max: usize,
    /// Jobs that may wait once every thread is busy.
    pub queue: usize,
    pub idle_timeout: Duration,
    pub stack_bytes: usize,
}

pub(crate) struct Workers(Arc<Shared>);

struct Shared {
    bounds: Bounds,
    state: Mutex<State>,
    job_queued: Condvar,
    job_done: Condvar,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Box<dyn FnOnce() + Send>>,
    busy: usize,
    threads: Vec<JoinHandle<()>>,
    closed: bool,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Rejected {
    #[error("every worker is busy and the queue is full")]
    Full,
    #[error("the workers have stopped")]
    Closed,
    #[error("cannot start a worker thread: {0}")]
    NoThread(io::Error),
}

impl Workers {
    pub fn new(bounds: Bounds) -> Self {
        Self(Arc::new(Shared {
            bounds,
            state: Mutex::default(),
            job_queued: Condvar::new(),
            job_done: Condvar::new(),
        }))
    }

    /// Runs `job`, which must not panic, on a worker. If the future is dropped first, it never runs.
    pub async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Rejected> {
        let (done, result) = oneshot::channel();
        self.submit(Box::new(move || {
            if !done.is_closed() {
                _ = done.send(job());
            }
        }))?;
        result.await.map_err(|_| Rejected::Closed)
    }

    fn submit(&self, job: Box<dyn FnOnce() + Send>) -> Result<(), Rejected> {
        let bounds = &self.0.bounds;
        let mut state = self.0.state.lock();
        let load = state.busy + state.jobs.len();
        if state.closed {
            return Err(Rejected::Closed);
        }
        if load >= bounds.max.saturating_add(bounds.queue) {
            return Err(Rejected::Full);
        }
        if load >= state.threads.len() && state.threads.len() < bounds.max {
            let shared = self.0.clone();
            let builder =
                thread::Builder::new().name("dubbo-worker".into()).stack_size(bounds.stack_bytes);
            state.threads.push(builder.spawn(move || shared.work()).map_err(Rejected::NoThread)?);
        }
        state.jobs.push_back(job);
        drop(state);
        self.0.job_queued.notify_one();
        Ok(())
    }

    /// Drops the waiting jobs, and joins the threads once the running ones have ended.
    pub fn close(&self) {
        let mut state = self.0.state.lock();
        state.closed = true;
        let (waiting, threads) =
            (std::mem::take(&mut state.jobs), std::mem::take(&mut state.threads));
        self.0.job_queued.notify_all();
        MutexGuard::unlocked(&mut state, || drop(waiting));
        if !threads.is_empty()
            && !self
                .0
                .job_done
                .wait_while_for(&mut state, |state| state.busy > 0, PATIENCE)
                .timed_out()
        {
            drop(state);
            threads.into_iter().for_each(|thread| _ = thread.join());
        }
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.close();
    }
}

impl Shared {
    fn work(&self) {
        let mut state = self.state.lock();
        while !state.closed {
            if let Some(job) = state.jobs.pop_front() {
                state.busy += 1;
                MutexGuard::unlocked(&mut state, job);
                state.busy -= 1;
                self.job_done.notify_all();
            } else if self.job_queued.wait_for(&mut state, self.bounds.idle_timeout).timed_out()
                && state.jobs.is_empty()
                && state.threads.len() > self.bounds.core
            {
                return state.threads.retain(|other| other.thread().id() != thread::current().id());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_worker_has_the_stack_that_it_was_given() {
        let idle_timeout = Duration::ZERO;
        let workers =
            Workers::new(Bounds { core: 0, max: 1, queue: 0, idle_timeout, stack_bytes: 8 << 20 });
        // More than a thread has by default.
        let job = workers.run(|| std::hint::black_box(&mut [0_u8; 3 << 20]).len());

        assert_eq!(crate::block_on(job).unwrap(), 3 << 20);
    }

    #[test]
    fn the_pool_grows_then_queues_then_refuses_and_later_shrinks_to_its_core() {
        let idle_timeout = Duration::from_millis(1);
        let workers =
            Workers::new(Bounds { core: 1, max: 2, queue: 1, idle_timeout, stack_bytes: 1 << 17 });
        let gate = Arc::new(Barrier::new(3));
        let mut jobs = [true, true, false].map(|waits| {
            let gate = gate.clone();
            Box::pin(workers.run(move || waits.then(|| gate.wait()).is_some()))
        });

        assert!(jobs.iter_mut().all(|job| job.now_or_never().is_none()));
        assert!(matches!(workers.run(|| ()).now_or_never(), Some(Err(Rejected::Full))));
        gate.wait();
        assert_eq!(jobs.map(|job| crate::block_on(job).unwrap()), [true, true, false]);
        while workers.0.state.lock().threads.len() > 1 {
            thread::sleep(idle_timeout);
        }
        assert_eq!(crate::block_on(workers.run(|| 7)).unwrap(), 7);
    }
}
