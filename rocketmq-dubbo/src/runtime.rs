//! The Tokio runtime under a consumer or provider, the host's or our own, and our tasks on it.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Instant;
use std::{io, thread};

use parking_lot::RwLock;
use tokio::runtime::{Builder, Handle};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::workers::PATIENCE;

pub(crate) struct Runtime {
    /// `None` once stopped: even a handle keeps a runtime's file descriptors open.
    running: RwLock<Option<Running>>,
    tasks: TaskTracker,
    abort: CancellationToken,
}

struct Running {
    handle: Handle,
    own: Option<tokio::runtime::Runtime>,
}

/// Why a future was not waited for.
pub(crate) enum Interrupted {
    Deadline,
    Stopped,
}

impl Runtime {
    pub fn new(host: Option<Handle>, threads: usize, stack_bytes: usize) -> io::Result<Self> {
        let running = match host {
            Some(handle) => Running { handle, own: None },
            None => {
                let mut builder = Builder::new_multi_thread();
                builder
                    .worker_threads(threads)
                    .thread_stack_size(stack_bytes)
                    .thread_name("dubbo-io");
                let own = builder.enable_all().build()?;
                Running { handle: own.handle().clone(), own: Some(own) }
            }
        };
        Ok(Self {
            running: Some(running).into(),
            tasks: TaskTracker::new(),
            abort: CancellationToken::new(),
        })
    }

    /// Calls `action` within the runtime, which cannot stop meanwhile, unless it has stopped.
    pub fn enter<T>(&self, action: impl FnOnce() -> T) -> Option<T> {
        let running = self.running.read_recursive();
        let _entered = running.as_ref()?.handle.enter();
        Some(action())
    }

    /// Runs `task` until it ends or is [aborted](Self::abort_tasks). Box a large one: an
    /// unoptimised build copies it many times over on a small stack.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.enter(|| self.tasks.spawn(self.abort.clone().run_until_cancelled_owned(task)));
    }

    /// Waits until no task is left.
    pub async fn tasks_ended(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }

    pub fn abort_tasks(&self) {
        self.abort.cancel();
    }

    /// Like `tokio::time::timeout_at`, but for any executor, and free if `future` is ready at once.
    pub async fn until<T>(
        &self,
        deadline: Instant,
        future: impl Future<Output = T>,
    ) -> Result<T, Interrupted> {
        let (mut future, mut timer) = (pin!(future), pin!(None));
        poll_fn(|context| {
            if let Poll::Ready(output) = future.as_mut().poll(context) {
                return Poll::Ready(Ok(output));
            }
            // A timer panics if it is polled after its runtime has stopped.
            let running = self.running.read_recursive();
            let Some(Running { handle, .. }) = &*running else {
                return Poll::Ready(Err(Interrupted::Stopped));
            };
            if timer.is_none() {
                let _entered = handle.enter();
                timer.set(Some(tokio::time::sleep_until(deadline.into())));
            }
            let timer = timer.as_mut().as_pin_mut().expect("it has been set");
            timer.poll(context).map(|()| Err(Interrupted::Deadline))
        })
        .await
    }

    /// Aborts the tasks, and ends our own threads.
    pub fn stop(&self) {
        self.abort_tasks();
        let Some(Running { handle, own: Some(own) }) = self.running.write().take() else { return };
        match Handle::try_current() {
            Ok(current) if current.id() == handle.id() => own.shutdown_background(),
            // Tokio refuses to join a runtime's threads from within any other runtime.
            Ok(_) => _ = thread::spawn(|| own.shutdown_timeout(PATIENCE)).join(),
            Err(_) => own.shutdown_timeout(PATIENCE),
        }
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.stop();
    }
}
