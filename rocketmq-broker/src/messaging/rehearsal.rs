//! What only a test does to a broker: making sends fail, and skipping time.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::{Broker, StoreError};

/// A way for a send to fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendFault {
    /// Nothing is stored, and the producer is told to try again.
    Unavailable,
    /// Nothing is stored, and the producer is told that trying again cannot help.
    Rejected,
    /// The message is stored, but the producer gets an error. If it tries again, there are two.
    InDoubt,
}

/// For each topic, how its next sends fail and how many of them.
#[derive(Default)]
pub(crate) struct Faults {
    /// Spares every send the lock, unless a test has asked for faults.
    is_armed: AtomicBool,
    by_topic: Mutex<HashMap<String, (SendFault, usize)>>,
}

impl Faults {
    pub fn before_storing(&self, topic: &str) -> Result<()> {
        self.strike(topic, |fault| fault != SendFault::InDoubt)
    }

    pub fn after_storing(&self, topic: &str) -> Result<()> {
        self.strike(topic, |fault| fault == SendFault::InDoubt)
    }

    fn strike(&self, topic: &str, is_due: fn(SendFault) -> bool) -> Result<()> {
        const WHY: &str = "a test has made this send fail";
        if self.is_armed.load(Relaxed)
            && let Some((fault, left @ 1..)) = self.by_topic.lock().get_mut(topic)
            && is_due(*fault)
        {
            *left -= 1;
            return Err(match fault {
                SendFault::Unavailable => StoreError::ReadOnly(WHY).into(),
                SendFault::Rejected => Error::IllegalMessage(WHY.into()),
                SendFault::InDoubt => {
                    let cause = Arc::new(io::Error::other(WHY));
                    StoreError::Io { action: "sync", path: "the log".into(), cause }.into()
                }
            });
        }
        Ok(())
    }
}

impl Broker {
    /// Makes the next `count` sends to `topic` fail, whichever protocol they come by. This replaces
    /// what was asked for that topic before.
    pub fn fail_sends(&self, topic: &str, count: usize, fault: SendFault) {
        self.0.faults.by_topic.lock().insert(topic.to_owned(), (fault, count));
        self.0.faults.is_armed.store(true, Relaxed);
    }

    /// Moves the clock on, and does the work that is due then. Clients had no chance to send
    /// heartbeats meanwhile, so they keep their memberships, locks and lite subscriptions.
    pub async fn skip(&self, time: Duration) -> Result<()> {
        {
            let ledger = &mut *self.lock().state;
            let groups = ledger.topics.values_mut().flat_map(|it| it.subscriptions.values_mut());
            groups.filter_map(|group| group.lite.as_mut()).for_each(|readers| readers.excuse(time));
            self.clients().excuse(time);
            self.clock().advance(time);
        }
        self.catch_up().await
    }
}
