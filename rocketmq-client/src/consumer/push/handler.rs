//! Calling the handler, and what becomes of a message that it fails on.

use std::error::Error;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use rocketmq_remoting::BoxFuture;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{Rules, Shared};
use crate::Received;

type BoxError = Box<dyn Error + Send + Sync>;

pub(super) type Handler = Box<dyn Fn(Received) -> BoxFuture<Result<(), Failure>> + Send + Sync>;

/// Why a push consumer's handler did not deal with a message.
///
/// `?` makes one of any error: the message is then retried, and becomes a dead letter when its
/// retries are used up.
#[derive(Debug)]
pub struct Failure {
    cause: BoxError,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Passing,
    Permanent,
    Postponed,
}

impl Failure {
    /// No retry can help: the message becomes a dead letter at once.
    pub fn permanent(cause: impl Into<BoxError>) -> Self {
        Self { cause: cause.into(), kind: Kind::Permanent }
    }

    /// The message is not at fault, as when a database is down: it is retried in place, and that
    /// uses up none of its retries.
    pub fn postponed(cause: impl Into<BoxError>) -> Self {
        Self { cause: cause.into(), kind: Kind::Postponed }
    }
}

impl<E: Into<BoxError>> From<E> for Failure {
    fn from(cause: E) -> Self {
        Self { cause: cause.into(), kind: Kind::Passing }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}

impl Shared {
    /// Returns the message's offset once it is handled or handed back, unless `ending` comes first.
    pub async fn settle(
        self: Arc<Self>,
        mut message: Received,
        ending: CancellationToken,
    ) -> Option<u64> {
        let mut was_postponed = false;
        loop {
            let turn = ending.run_until_cancelled(self.turns.acquire()).await;
            let turn = turn.filter(|_| !ending.is_cancelled())?;
            let call = AssertUnwindSafe(async { (self.handler)(message.clone()).await });
            let outcome = call.catch_unwind().await;
            drop(turn);
            let Err(failure) = outcome.unwrap_or_else(|_| Err("the handler panicked".into()))
            else {
                break;
            };
            let is_postponed = failure.kind == Kind::Postponed;
            // An outage is reported once for each message, and not once a second.
            if !(is_postponed && was_postponed) {
                let (group, id, attempt) = (self.pull.group(), message.id(), message.attempt());
                tracing::warn!(group, id, attempt, %failure, kind = ?failure.kind, "a handler failed");
            }
            was_postponed = is_postponed;
            if !is_postponed {
                if self.hand_back(&message, failure.kind).await {
                    break;
                }
                message.retries = message.retries.saturating_add(1);
            }
            ending.run_until_cancelled(sleep(self.rules.retry_pause)).await?;
        }
        Some(message.queue_offset())
    }

    /// Says whether this member is rid of the message. If not, it is retried in place.
    async fn hand_back(&self, message: &Received, kind: Kind) -> bool {
        let Rules { is_ordered, is_broadcast, max_retries, .. } = self.rules;
        let is_spent =
            kind == Kind::Permanent || max_retries.is_some_and(|most| message.retries >= most);
        let group = self.pull.group();
        let handed = match is_spent {
            true if is_broadcast => {
                tracing::error!(group, id = message.id(), "a broadcast message is given up");
                Ok(())
            }
            true => self.pull.dead_letter(message).await,
            false if is_ordered || is_broadcast => return false,
            false => self.pull.hand_back(message, 0, max_retries).await,
        };
        handed.inspect_err(|error| tracing::warn!(group, %error, "a message stays here")).is_ok()
    }
}
