//! The life of a service: starting, ready, draining, stopped. It only moves forward.
//!
//! Whoever asks for shutdown first (a signal, `/drainz`, the host, a failure) fixes the one
//! deadline that every component then shares.

use std::{
    fmt,
    future::pending,
    sync::{Arc, OnceLock},
    time::Duration,
};

use tokio::{sync::watch, time::Instant};

use crate::{BoxError, ShutdownReport};

/// How long a shutdown may take unless the host says otherwise.
pub const DEFAULT_SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(45);

/// Says whether a running service should be sent traffic at this moment.
pub type ReadinessCheck = Box<dyn Fn() -> bool + Send + Sync>;

/// Something that has started, as [`ServiceLifecycle::run`] sees it.
pub trait Service: Send {
    /// Stops everything that the service owns, recording each component in `report`.
    fn stop(self, report: &mut ShutdownReport) -> impl Future<Output = ()> + Send;

    /// Resolves if the service can no longer do its job.
    fn failed(&self) -> impl Future<Output = BoxError> + Send {
        pending()
    }

    /// What the readiness probe asks while the service runs.
    fn readiness_check(&self) -> ReadinessCheck {
        Box::new(|| true)
    }
}

/// How far a service has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// Opening its files and ports.
    Starting,
    /// Serving.
    Running,
    /// Finishing what it has accepted.
    Draining,
    /// Over, cleanly or not.
    Stopped,
}

/// Why a service did not run to a clean end.
#[derive(Debug, thiserror::Error)]
pub enum LifecycleError<E> {
    /// It did not start.
    #[error(transparent)]
    Startup(E),
    /// It failed while running, and was stopped.
    #[error("{cause}; {report}")]
    Failed {
        /// What failed.
        cause: BoxError,
        /// How the rest was stopped.
        report: ShutdownReport,
    },
    /// A component failed or was unfinished at the deadline.
    #[error("{0}")]
    Shutdown(ShutdownReport),
}

/// Runs one service and lets others watch it or ask it to stop. Clones share the same state.
#[derive(Clone)]
pub struct ServiceLifecycle(Arc<Shared>);

struct Shared {
    shutdown_timeout: Duration,
    phase: watch::Sender<Phase>,
    deadline: OnceLock<Instant>,
    readiness: OnceLock<ReadinessCheck>,
}

impl ServiceLifecycle {
    /// A lifecycle whose shutdown may take `shutdown_timeout`.
    pub fn new(shutdown_timeout: Duration) -> Self {
        let phase = watch::Sender::new(Phase::Starting);
        Self(Arc::new(Shared {
            shutdown_timeout,
            phase,
            deadline: OnceLock::new(),
            readiness: OnceLock::new(),
        }))
    }

    /// Starts a service, runs it until shutdown is requested or it fails, and stops it.
    ///
    /// A request during start-up drops `start`, which must undo its work when dropped.
    pub async fn run<S: Service, E>(
        &self,
        start: impl Future<Output = Result<S, E>>,
    ) -> Result<ShutdownReport, LifecycleError<E>> {
        let started = tokio::select! {
            biased;
            () = self.reached(Phase::Draining) => None,
            started = start => Some(started),
        };
        let result = match started {
            Some(Ok(service)) => self.supervise(service).await,
            Some(Err(error)) => Err(LifecycleError::Startup(error)),
            None => Ok(ShutdownReport::new(self.request_shutdown())),
        };
        self.advance(Phase::Stopped);
        result
    }

    async fn supervise<E>(
        &self,
        service: impl Service,
    ) -> Result<ShutdownReport, LifecycleError<E>> {
        self.0.readiness.get_or_init(|| service.readiness_check());
        self.advance(Phase::Running);
        let failure = tokio::select! {
            () = self.reached(Phase::Draining) => None,
            cause = service.failed() => Some(cause),
        };
        let mut report = ShutdownReport::new(self.request_shutdown());
        service.stop(&mut report).await;
        match failure {
            Some(cause) => Err(LifecycleError::Failed { cause, report }),
            None if report.is_healthy() => {
                tracing::info!("{report}");
                Ok(report)
            }
            None => Err(LifecycleError::Shutdown(report)),
        }
    }

    /// Asks the service to stop, and returns the deadline. Asking again does not move it.
    pub fn request_shutdown(&self) -> Instant {
        let deadline = *self.0.deadline.get_or_init(|| Instant::now() + self.0.shutdown_timeout);
        self.advance(Phase::Draining);
        deadline
    }

    /// The present phase.
    pub fn phase(&self) -> Phase {
        *self.0.phase.borrow()
    }

    /// Waits until the service is in `phase` or past it.
    pub async fn reached(&self, phase: Phase) {
        // The sender lives in `self`, so the wait cannot fail.
        let _ = self.0.phase.subscribe().wait_for(|&present| present >= phase).await;
    }

    /// Whether the service is running and passes its own readiness check.
    pub fn is_ready(&self) -> bool {
        self.phase() == Phase::Running && self.0.readiness.get().is_some_and(|check| check())
    }

    /// Whether the service is starting, running or draining.
    pub fn is_live(&self) -> bool {
        self.phase() != Phase::Stopped
    }

    fn advance(&self, to: Phase) {
        self.0.phase.send_modify(|phase| *phase = to.max(*phase));
    }
}

impl Default for ServiceLifecycle {
    fn default() -> Self {
        Self::new(DEFAULT_SHUTDOWN_TIMEOUT)
    }
}

impl fmt::Debug for ServiceLifecycle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ServiceLifecycle").field(&self.phase()).finish()
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    #[derive(Default)]
    struct Worker {
        seconds_to_stop: u64,
        broken: bool,
    }

    impl Service for Worker {
        async fn stop(self, report: &mut ShutdownReport) {
            let stop = async {
                sleep(Duration::from_secs(self.seconds_to_stop)).await;
                Ok::<_, String>(())
            };
            report.stop("worker", stop).await;
        }

        async fn failed(&self) -> BoxError {
            if self.broken { "the disk is gone".into() } else { pending().await }
        }
    }

    async fn run_and_stop(worker: Worker) -> Result<ShutdownReport, LifecycleError<BoxError>> {
        let lifecycle = ServiceLifecycle::new(Duration::from_secs(5));
        let stop = async {
            assert!(lifecycle.is_live() && !lifecycle.is_ready());
            lifecycle.reached(Phase::Running).await;
            assert!(lifecycle.is_ready());
            let deadline = lifecycle.request_shutdown();
            sleep(Duration::from_secs(1)).await;
            assert!(lifecycle.is_live() && !lifecycle.is_ready());
            assert_eq!(lifecycle.request_shutdown(), deadline);
        };
        let ((), result) = tokio::join!(biased; stop, lifecycle.run(async { Ok(worker) }));
        assert!(!lifecycle.is_live());
        result
    }

    #[tokio::test(start_paused = true)]
    async fn a_service_that_stops_in_time_ends_cleanly() {
        let report = run_and_stop(Worker { seconds_to_stop: 4, broken: false }).await.unwrap();
        assert_eq!(report.to_string(), "stopped cleanly in 4s");
    }

    #[tokio::test(start_paused = true)]
    async fn a_service_that_misses_the_deadline_is_an_error() {
        let error = run_and_stop(Worker { seconds_to_stop: 6, broken: false }).await.unwrap_err();
        assert_eq!(error.to_string(), "unclean shutdown: worker was unfinished at the deadline");
    }

    #[tokio::test(start_paused = true)]
    async fn a_service_that_fails_is_stopped_and_its_cause_returned() {
        let start = async { Ok::<_, BoxError>(Worker { broken: true, ..Worker::default() }) };
        let error = ServiceLifecycle::default().run(start).await.unwrap_err();
        assert!(error.to_string().starts_with("the disk is gone; stopped cleanly"), "{error}");
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_during_start_up_abandons_it() {
        let lifecycle = ServiceLifecycle::default();
        let start = async {
            lifecycle.request_shutdown();
            pending::<Result<Worker, BoxError>>().await
        };
        assert!(lifecycle.run(start).await.unwrap().components().is_empty());
    }
}
