//! What brokers have to tell gRPC clients.

use std::sync::Arc;

use bytes::Bytes;
use rocketmq_common::Record;

use crate::processor::outgoing;
use crate::proto::telemetry_command::Command;
use crate::proto::{NotifyUnsubscribeLiteCommand, RecoverOrphanedTransactionCommand};
use crate::{ClientSessionRegistry, HalfMessage};

/// Passes a broker's notices to the clients that they concern.
#[derive(Clone)]
pub struct Notices {
    pub(crate) sessions: Arc<dyn ClientSessionRegistry>,
    pub(crate) max_body_bytes: usize,
}

impl Notices {
    /// Asks for the verdict on the half message in `record`, and returns whether anyone was asked.
    ///
    /// All producers of a topic form one group, though they may be different applications. So the
    /// one that sent the message is asked if it is here, and else one that uses transactions.
    pub async fn check_transaction(&self, record: &Bytes, half: &HalfMessage) -> bool {
        let Ok(parsed) = Record::parse(record) else { return false };
        let message_id = parsed.id();
        let sessions = self.sessions.all().await;
        let producer = sessions
            .iter()
            .filter(|session| session.telemetry.is_open())
            .filter_map(|session| Some((session, session.claim_to(parsed.topic(), &message_id)?)))
            .max_by_key(|(_, claim)| (*claim, fastrand::u32(..)));
        let Some((producer, _)) = producer else { return false };

        let command = RecoverOrphanedTransactionCommand {
            message: Some(outgoing::message(record, &parsed, self.max_body_bytes)),
            transaction_id: half.to_string(),
        };
        producer.telemetry.tell(Command::RecoverOrphanedTransactionCommand(command))
    }

    /// Tells a consumer that another has taken over `lite_topic`.
    pub async fn unsubscribe_lite(&self, client_id: &str, lite_topic: &str) {
        let Some(session) = self.sessions.get(client_id).await else { return };
        session.state.lock().lite_topics.remove(lite_topic);
        let command = NotifyUnsubscribeLiteCommand { lite_topic: lite_topic.to_owned() };
        session.telemetry.tell(Command::NotifyUnsubscribeLiteCommand(command));
    }
}
