//! Ownership of tasks: each belongs to a named context, and none outlives its context's stop.

use std::ops::Deref;
use std::sync::Arc;

use tokio::{runtime::Handle, task::JoinHandle};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// The runtime that a host lends to its services.
#[derive(Clone, Debug)]
pub struct ServiceContext {
    runtime: Handle,
}

impl ServiceContext {
    /// Runs services on `runtime`.
    pub fn new(runtime: Handle) -> Self {
        Self { runtime }
    }

    /// Runs services on the runtime of the calling task.
    ///
    /// # Panics
    /// Outside a Tokio runtime.
    pub fn current() -> Self {
        Self::new(Handle::current())
    }

    /// A context for the service called `name`.
    pub fn child(&self, name: &str) -> ChildServiceContext {
        ChildServiceContext {
            name: name.into(),
            runtime: self.runtime.clone(),
            stopping: CancellationToken::new(),
            aborted: CancellationToken::new(),
            tasks: TaskTracker::new(),
            ancestors: Vec::new(),
        }
    }
}

/// The tasks of one service or of a part of it. Clones are handles to the same tasks.
#[derive(Clone, Debug)]
pub struct ChildServiceContext {
    name: Arc<str>,
    runtime: Handle,
    stopping: CancellationToken,
    aborted: CancellationToken,
    tasks: TaskTracker,
    ancestors: Vec<TaskTracker>,
}

impl ChildServiceContext {
    /// A part of this context. It can be stopped alone, and stops when this one does.
    pub fn child(&self, name: &str) -> Self {
        Self { name: format!("{}/{name}", self.name).into(), ..self.scope() }
    }

    /// A child of the same name, for a service that stops its own tasks and not those of its host.
    pub fn scope(&self) -> Self {
        Self {
            name: self.name.clone(),
            runtime: self.runtime.clone(),
            stopping: self.stopping.child_token(),
            aborted: self.aborted.child_token(),
            tasks: TaskTracker::new(),
            ancestors: self.ancestors.iter().chain([&self.tasks]).cloned().collect(),
        }
    }

    /// The path of this context, such as `broker/remoting`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The runtime that the tasks run on.
    pub fn runtime(&self) -> &Handle {
        &self.runtime
    }

    /// A token that is cancelled when the tasks should finish.
    pub fn stopping(&self) -> CancellationToken {
        self.stopping.child_token()
    }

    /// Starts a task that watches [`stopping`](Self::stopping) and finishes its own work.
    /// Its handle yields `None` if it was aborted instead.
    pub fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<Option<T>> {
        let counted: Vec<_> = self.ancestors.iter().map(TaskTracker::token).collect();
        let task = self.aborted.clone().run_until_cancelled_owned(task);
        let task = async move {
            let _counted = counted;
            task.await
        };
        self.tasks.spawn_on(task, &self.runtime)
    }

    /// Starts a task that has nothing to finish, and is dropped as soon as the context stops.
    pub fn spawn_until_stopped(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.spawn(self.stopping().run_until_cancelled_owned(task));
    }

    /// How many tasks are running, those of child contexts included.
    pub fn task_count(&self) -> usize {
        self.tasks.len()
    }

    /// Tells the tasks to finish, and waits for them. Giving up the wait aborts them.
    pub async fn stop(&self) {
        let _abort = self.guard();
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// A handle that aborts the tasks when it is dropped, for an owner that may never be stopped.
    pub fn guard(&self) -> TaskGuard {
        TaskGuard(self.clone())
    }
}

/// A [`ChildServiceContext`] whose tasks are aborted when this is dropped.
#[derive(Debug)]
pub struct TaskGuard(ChildServiceContext);

impl Deref for TaskGuard {
    type Target = ChildServiceContext;

    fn deref(&self) -> &ChildServiceContext {
        &self.0
    }
}

impl Drop for TaskGuard {
    fn drop(&mut self) {
        self.stopping.cancel();
        self.aborted.cancel();
    }
}

#[cfg(test)]
mod tests {
    use std::{future::pending, time::Duration};

    use tokio::time::{sleep, timeout};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn stopping_a_context_lets_the_tasks_of_its_children_finish() {
        let parent = ServiceContext::current().child("parent");
        let child = parent.child("child");
        let stopping = child.stopping();
        let task = child.spawn(async move {
            stopping.cancelled().await;
            sleep(Duration::from_secs(3)).await;
            "flushed"
        });

        parent.stop().await;

        assert_eq!((parent.task_count(), child.name()), (0, "parent/child"));
        assert_eq!(task.await.unwrap(), Some("flushed"));
    }

    #[tokio::test(start_paused = true)]
    async fn a_task_that_outlasts_the_wait_is_aborted_and_its_siblings_are_not() {
        let parent = ServiceContext::current().child("parent");
        let (stuck, sibling) = (parent.child("stuck"), parent.child("sibling"));
        let task = stuck.spawn(pending::<()>());
        sibling.spawn_until_stopped(pending());

        timeout(Duration::from_secs(1), stuck.stop()).await.unwrap_err();

        assert_eq!(task.await.unwrap(), None);
        assert_eq!(parent.task_count(), 1);
    }
}
