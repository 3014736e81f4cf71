//! Pauses between attempts that keep failing.

use std::time::Duration;

use crate::Error;

const FIRST: Duration = Duration::from_millis(50);
const LONGEST: Duration = Duration::from_secs(2);

/// A pause that doubles each time. A success starts a new one.
#[derive(Default)]
pub(crate) struct Backoff(Duration);

impl Backoff {
    pub fn next(&mut self) -> Duration {
        self.0 = (self.0 * 2).clamp(FIRST, LONGEST);
        self.0
    }

    /// The pause after a failure that no caller will see. The first of a run is a warning.
    pub fn after(&mut self, group: &str, error: &Error) -> Duration {
        // A consumer that starts before its topic's first send is nothing to warn of.
        if self.0.is_zero() && !matches!(error, Error::TopicNotFound(_)) {
            tracing::warn!(group, %error, "a consumer's request failed, and will be repeated");
        } else {
            tracing::debug!(group, %error, "a consumer's request failed, and will be repeated");
        }
        self.next()
    }
}
