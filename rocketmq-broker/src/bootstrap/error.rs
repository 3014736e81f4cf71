//! Why a broker did not start.

use std::fmt;

use rocketmq_runtime::{BoxError, ShutdownReport};

/// The steps of start-up that can fail, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StartupStep {
    /// Locking the data directory, reading users and certificates, and recovering the store.
    Storage,
    /// Opening the ports.
    Listeners,
    /// Registering with the name servers.
    Registration,
}

/// A step of start-up failed, and those before it were undone.
#[derive(Debug, thiserror::Error)]
pub struct BrokerStartupError {
    /// The step that failed.
    pub step: StartupStep,
    /// Why.
    #[source]
    pub cause: BoxError,
    /// How the steps before it were undone.
    pub rollback: ShutdownReport,
}

impl BrokerStartupError {
    pub(super) fn new(
        step: StartupStep,
        cause: impl Into<BoxError>,
        rollback: ShutdownReport,
    ) -> Self {
        Self { step, cause: cause.into(), rollback }
    }
}

impl fmt::Display for BrokerStartupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.rollback.is_healthy() {
            true => self.cause.fmt(f),
            false => write!(f, "{}; {}", self.cause, self.rollback),
        }
    }
}
