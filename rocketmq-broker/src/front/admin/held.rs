//! Pending timers and open transactions. Apache's broker has no such requests.

use rocketmq_remoting::body::HeldMessage;
use rocketmq_remoting::{Frame, Reply};

use crate::Held;
use crate::front::{Outcome, Session};

/// Each takes a read of the log.
const MAX_LISTED: usize = 100;

impl Session {
    pub(in crate::front) async fn list_timers(&self, _: &Frame) -> Outcome {
        Ok(list(self.read(self.broker.next_timers(MAX_LISTED)).await?))
    }

    pub(in crate::front) async fn list_transactions(&self, _: &Frame) -> Outcome {
        Ok(list(self.read(self.broker.oldest_transactions(MAX_LISTED)).await?))
    }
}

fn list(held: Vec<Held>) -> Reply {
    let describe = |Held { topic, id, stored_at, due, producer_group, checks }| HeldMessage {
        topic,
        id,
        stored_at: stored_at.0,
        due: due.0,
        producer_group,
        checks,
    };
    Reply::ok().json(&Vec::from_iter(held.into_iter().map(describe)))
}
