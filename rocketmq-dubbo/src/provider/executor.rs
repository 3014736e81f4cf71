//! Bounds the calls that run and that wait.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use futures_util::FutureExt;
use tokio::sync::Semaphore;

use super::context::CURRENT;
use super::service::Job;
use super::{CallContext, Metric, Metrics, Outcome, STACK_BYTES, Work};
use crate::JavaException;
use crate::config::{ExecutorConfig, ThreadPool};
use crate::workers::{Bounds, Workers};

pub(super) struct Executor {
    pub capacity: usize,
    /// Its `InFlight` is also what admission goes by.
    pub metrics: Arc<Metrics>,
    running: Semaphore,
    pub workers: Workers,
}

/// A place among the calls that run or wait.
pub(super) struct Admission(Arc<Executor>);

impl Executor {
    pub fn new(config: &ExecutorConfig) -> Self {
        let workers = Workers::new(Bounds {
            core: if config.thread_pool == ThreadPool::Eager {
                config.core_threads
            } else {
                config.max_threads
            },
            max: config.max_threads,
            queue: usize::MAX, // `running` lets no more through than there are threads.
            idle_timeout: config.idle_timeout,
            stack_bytes: STACK_BYTES,
        });
        let capacity = config.max_threads + config.queue_capacity;
        Self {
            capacity,
            metrics: Arc::default(),
            running: Semaphore::new(config.max_threads),
            workers,
        }
    }

    pub fn admit(self: &Arc<Self>) -> Option<Admission> {
        let one_more = |count| (count < self.capacity as u64).then_some(count + 1);
        let admitted = self.metrics.cell(Metric::InFlight).fetch_update(Relaxed, Relaxed, one_more);
        let admitted = admitted.inspect_err(|_| self.metrics.count(Metric::Rejected));
        admitted.ok().map(|_| Admission(self.clone()))
    }

    /// Runs `work` now. A panic becomes an exception.
    pub async fn perform(&self, work: Work, context: CallContext) -> Outcome {
        match work.0 {
            Job::Future(call) => CURRENT
                .scope(context, AssertUnwindSafe(call).catch_unwind())
                .await
                .unwrap_or_else(panicked),
            Job::Blocking(call) => {
                let span = tracing::Span::current();
                let call = move || {
                    let _entered = span.enter();
                    CURRENT.sync_scope(context, || {
                        catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(panicked)
                    })
                };
                self.workers
                    .run(call)
                    .await
                    .unwrap_or_else(|rejected| Err(JavaException::runtime(rejected)))
            }
        }
    }
}

impl Admission {
    /// Waits for its turn, then runs `work`.
    pub async fn run(self, work: Work, context: CallContext) -> Outcome {
        let (began, metrics) = (Instant::now(), &self.0.metrics);
        let _turn = self.0.running.acquire().await;
        let outcome = self.0.perform(work, context).await;
        metrics.count(Metric::Completed);
        metrics.cell(Metric::CallMicros).fetch_add(began.elapsed().as_micros() as u64, Relaxed);
        outcome.inspect_err(|_| metrics.count(Metric::Exceptions))
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.0.metrics.cell(Metric::InFlight).fetch_sub(1, Relaxed);
    }
}

/// The panic's message has gone to the panic hook. It was not written for callers.
fn panicked(_: Box<dyn Any + Send>) -> Outcome {
    Err(JavaException::runtime("the provider's method panicked"))
}
