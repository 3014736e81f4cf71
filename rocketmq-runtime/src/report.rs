//! What happened to each part of a service when it was stopped.

use std::{fmt, time::Duration};

use tokio::time::{Instant, timeout_at};

use crate::{ChildServiceContext, DEFAULT_SHUTDOWN_TIMEOUT};

/// How a component ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It finished its work.
    Stopped,
    /// It reported this error.
    Failed(String),
    /// It was unfinished at the deadline, and was abandoned.
    TimedOut,
}

/// One line of a [`ShutdownReport`].
#[derive(Clone, Debug)]
pub struct ComponentReport {
    /// The component, such as `broker/remoting`.
    pub name: String,
    /// How it ended.
    pub outcome: Outcome,
    /// How long that took.
    pub elapsed: Duration,
}

/// Stops components in turn under one deadline, and records how each ended.
#[derive(Clone, Debug)]
pub struct ShutdownReport {
    deadline: Instant,
    components: Vec<ComponentReport>,
}

impl ShutdownReport {
    /// An empty report for a shutdown that must be over by `deadline`.
    pub fn new(deadline: Instant) -> Self {
        Self { deadline, components: Vec::new() }
    }

    pub(crate) fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    /// Waits for `stop` until the deadline, and records the result under `name`.
    pub async fn stop<E: fmt::Display>(
        &mut self,
        name: &str,
        stop: impl Future<Output = Result<(), E>>,
    ) {
        let started = Instant::now();
        let outcome = match timeout_at(self.deadline, stop).await {
            Ok(Ok(())) => Outcome::Stopped,
            Ok(Err(error)) => Outcome::Failed(error.to_string()),
            Err(_) => Outcome::TimedOut,
        };
        self.components.push(ComponentReport {
            name: name.to_owned(),
            outcome,
            elapsed: started.elapsed(),
        });
    }

    /// The same, for a component that can be late but cannot fail.
    pub async fn finish(&mut self, name: &str, stop: impl Future<Output = ()>) {
        let stop = async {
            stop.await;
            Ok::<_, std::convert::Infallible>(())
        };
        self.stop(name, stop).await;
    }

    /// Stops the tasks of `context`. Those still running at the deadline are aborted.
    pub async fn stop_tasks(&mut self, context: &ChildServiceContext) {
        self.finish(context.name(), context.stop()).await;
    }

    /// The components, in the order in which they were stopped.
    pub fn components(&self) -> &[ComponentReport] {
        &self.components
    }

    /// Whether every component finished its work in time.
    pub fn is_healthy(&self) -> bool {
        self.components.iter().all(|component| component.outcome == Outcome::Stopped)
    }
}

/// An empty report for a shutdown that begins now and has the default time.
impl Default for ShutdownReport {
    fn default() -> Self {
        Self::new(Instant::now() + DEFAULT_SHUTDOWN_TIMEOUT)
    }
}

impl fmt::Display for ShutdownReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_healthy() {
            let elapsed: Duration = self.components.iter().map(|component| component.elapsed).sum();
            return write!(f, "stopped cleanly in {elapsed:.0?}");
        }
        let faults = self.components.iter().filter_map(
            |ComponentReport { name, outcome, .. }| match outcome {
                Outcome::Stopped => None,
                Outcome::Failed(error) => Some(format!("{name} failed: {error}")),
                Outcome::TimedOut => Some(format!("{name} was unfinished at the deadline")),
            },
        );
        write!(f, "unclean shutdown: {}", faults.collect::<Vec<_>>().join("; "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn stops_after(seconds: u64) -> Result<(), &'static str> {
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        Ok(())
    }

    #[tokio::test(start_paused = true)]
    async fn components_share_one_deadline_and_the_report_names_those_at_fault() {
        let started = Instant::now();
        let mut report = ShutdownReport::new(started + Duration::from_secs(10));

        report.stop("first", stops_after(6)).await;
        report.stop("disk", async { Err("no space") }).await;
        report.stop("second", stops_after(6)).await;

        assert_eq!(started.elapsed(), Duration::from_secs(10));
        assert_eq!(
            report.to_string(),
            "unclean shutdown: disk failed: no space; second was unfinished at the deadline"
        );
    }
}
