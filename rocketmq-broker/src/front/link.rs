//! Requests from the broker to a remoting client.

use std::time::Duration;

use rocketmq_remoting::header::{CheckTransaction, NotifyConsumersChanged, NotifyUnsubscribeLite};
use rocketmq_remoting::{CallError, Connection, Frame, Refusal, Request, ResponseCode};

use super::{Outcome, codes};
use crate::clients::{Client, Link, Notice};
use crate::security::Membership;

/// How long a client has to answer, as in Java.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Remote {
    pub connection: Connection,
    pub broker_name: String,
    /// With authentication.
    pub membership: Option<Membership>,
}

impl Link for Remote {
    fn notify(&self, notice: Notice<'_>) -> bool {
        let queued = match notice {
            Notice::Rebalance { group } => {
                self.connection.one_way(&NotifyConsumersChanged { consumer_group: group }, &[])
            }
            Notice::RevokeLite { client_id, group: consumer_group, lite_topic } => self
                .connection
                .one_way(&NotifyUnsubscribeLite { client_id, consumer_group, lite_topic }, &[]),
            Notice::CheckTransaction { half, .. } => {
                if self.membership.as_ref().is_some_and(|member| !member.may_check(half.topic())) {
                    return false;
                }
                let id = half.id();
                let header = CheckTransaction {
                    topic: half.topic(),
                    tran_state_table_offset: half.queue_offset() as i64,
                    commit_log_offset: half.stamp().position as i64,
                    msg_id: &id,
                    transaction_id: &id,
                    offset_msg_id: &half.offset_id().to_string(),
                    broker_name: Some(&self.broker_name),
                };
                self.connection.one_way(&header, half.as_bytes())
            }
        };
        queued.is_ok()
    }

    fn connection(&self) -> Option<&Connection> {
        Some(&self.connection)
    }
}

/// Sends `client` a request, and waits for its answer.
pub(super) async fn ask(client: &Client, request: &impl Request, body: &[u8]) -> Outcome<Frame> {
    let connection = client.link.connection();
    let connection =
        connection.ok_or_else(|| codes::failed(format!("{client} is not a remoting client")))?;
    connection.call(request, body, PATIENCE).await.map_err(|error| {
        let timed_out = matches!(error, CallError::TimedOut(_));
        let code =
            if timed_out { ResponseCode::CONSUME_TIMEOUT } else { ResponseCode::SYSTEM_ERROR };
        Refusal::new(code, format!("cannot ask {client}: {error}"))
    })
}
