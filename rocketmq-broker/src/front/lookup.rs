//! Finding a message by its position, a key or its unique id.

use rocketmq_remoting::header::{self, QueryMessageReply};
use rocketmq_remoting::{Frame, Reply, ResponseCode};

use super::{Outcome, Session, codes, not_negative, records, timestamp};
use crate::{KeyKind, KeyQuery};

impl Session {
    pub(super) async fn query_message(&self, request: &Frame) -> Outcome {
        let header: header::QueryMessage = request.header()?;
        let kind = match header.index_type {
            Some("T") => {
                return Err(codes::invalid(
                    "messages are indexed by key and unique id, not by tag",
                ));
            }
            Some("U") => KeyKind::UniqueId,
            _ if header.is_unique_id => KeyKind::UniqueId,
            _ => KeyKind::Any,
        };
        let stored = timestamp(header.begin_timestamp)..=timestamp(header.end_timestamp);
        let max_messages = not_negative("message count", header.max_messages)?;
        let query = KeyQuery { topic: header.topic, key: header.key, kind, stored, max_messages };
        let found = self.read(self.broker.find_messages(&query)).await?;
        let reply = match found.is_empty() {
            true => Reply::new(
                ResponseCode::QUERY_NOT_FOUND,
                "no message has this key in this span of time",
            ),
            false => Reply::ok().body(records::readable_by(request.language, found).await?),
        };
        // The index is written with the log, so it is never behind.
        Ok(reply.header(&QueryMessageReply {
            index_last_update_timestamp: self.broker.now().0 as i64,
            index_last_update_position: self.broker.progress().stored() as i64,
        }))
    }

    pub(super) async fn view_message(&self, request: &Frame) -> Outcome {
        let header: header::ViewMessage = request.header()?;
        let record =
            self.read(self.broker.message_at(not_negative("offset", header.offset)?)).await?;
        Ok(Reply::ok().body(records::readable_by(request.language, record).await?))
    }
}
