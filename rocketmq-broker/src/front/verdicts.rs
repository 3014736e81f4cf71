//! Word on a message that is stored already: a transaction's verdict, a recall, a send-back.

use rocketmq_common::{RecallHandle, sys_flag};
use rocketmq_remoting::header::{self, RecallReply};
use rocketmq_remoting::{Frame, Refusal, Reply, ResponseCode};

use super::send::retry_limit;
use super::{Outcome, Session, codes, confirm, not_negative};
use crate::{EndTransaction, Retry, SendBack, Verdict};

impl Session {
    pub(super) async fn end_transaction(&self, request: &Frame) -> Outcome {
        let header: header::EndTransaction = request.header()?;
        let verdict = match header.commit_or_rollback {
            0 => return Ok(Reply::ok()),
            sys_flag::TRANSACTION_COMMIT => Verdict::Commit,
            sys_flag::TRANSACTION_ROLLBACK => Verdict::Rollback,
            other => {
                return Err(codes::invalid(format!("commitOrRollback is 0, 8 or 12, not {other}")));
            }
        };
        let end = EndTransaction {
            position: not_negative("commit log offset", header.commit_log_offset)?,
            producer_group: header.producer_group,
            topic: header.topic,
            unique_id: Some(header.msg_id).filter(|id| !id.is_empty()),
            verdict,
            from_check: header.from_transaction_check,
        };
        // Clients send this one way, so only the log can tell of a refusal.
        let ended = self.broker.end_transaction(&end).await.inspect_err(|error| {
            tracing::warn!(peer = %self.peer, group = end.producer_group, %error, "verdict refused");
        });
        Ok(confirm(ended?))
    }

    pub(super) async fn recall(&self, request: &Frame) -> Outcome {
        let header: header::Recall = request.header()?;
        let illegal =
            |why: &dyn ToString| Refusal::new(ResponseCode::ILLEGAL_OPERATION, why.to_string());
        let handle: RecallHandle = header.recall_handle.parse().map_err(|error| illegal(&error))?;
        if handle.topic != header.topic {
            return Err(illegal(&"the recall handle is for another topic"));
        }
        Ok(confirm(self.broker.recall(&handle).await?)
            .header(&RecallReply { msg_id: &handle.unique_id }))
    }

    pub(super) async fn send_back(&self, request: &Frame) -> Outcome {
        let header: header::SendBack = request.header()?;
        let retry = match header.delay_level {
            ..0 => Retry::Never,
            0 => Retry::ByPolicy,
            level => Retry::Level(level as u32),
        };
        let position = not_negative("offset", header.offset)?;
        let max_retries = retry_limit(header.max_reconsume_times, request);
        let send_back = SendBack { group: header.group, position, retry, max_retries };
        let (created_topic, mark) = self.broker.send_back(&send_back).await?.into_parts();
        if created_topic {
            self.announcer.caught_up().await;
        }
        Ok(Reply::ok().after(mark))
    }
}
