//! PullMessage, UpdateOffset, GetOffset and QueryOffset.

use rocketmq_common::Record;

use super::receive::Parts;
use super::{Caller, MessagingProcessor, check, outgoing};
use crate::proto::pull_message_response::Content;
use crate::proto::{self, Code, QueryOffsetPolicy, Status};
use crate::{Place, ProxyError, ProxyResult, Pull, Pulled};

impl MessagingProcessor {
    pub async fn pull_message(
        &self,
        caller: Caller<'_>,
        request: &proto::PullMessageRequest,
    ) -> ProxyResult<Parts<Content>> {
        let pull = Pull {
            group: check::group(&request.group)?,
            queue: check::queue(&request.message_queue)?,
            offset: check::offset(request.offset)?,
            filter: check::filter(&request.filter_expression)?,
            max_messages: check::batch_size(request.batch_size)?,
            wait: self.polling_time(caller, request.long_polling_timeout)?,
        };
        let pulled =
            self.stopping.run_until_cancelled(self.services.pull(&pull)).await.transpose()?;
        let pulled = pulled.unwrap_or(Pulled { next_offset: pull.offset, ..Pulled::default() });
        let status = if pulled.out_of_range {
            let problem = format_args!("lies outside the queue; go on at {}", pulled.next_offset);
            ProxyError::field(Code::IllegalOffset, "offset", problem).into()
        } else if pulled.records.is_empty() {
            ProxyError::new(Code::MessageNotFound, "no new message").into()
        } else {
            Status::ok()
        };
        let max_body = self.notices.max_body_bytes;
        let bytes = pulled.records.iter().map(|record| record.len()).sum();
        let messages = pulled.records.into_iter().filter_map(move |bytes| {
            Some(Content::Message(outgoing::message(
                &bytes,
                &Record::parse(&bytes).ok()?,
                max_body,
            )))
        });
        let next_offset = Content::NextOffset(pulled.next_offset as i64);
        Ok(Parts::new(
            bytes,
            [Content::Status(status)].into_iter().chain(messages).chain([next_offset]),
        ))
    }

    pub async fn update_offset(
        &self,
        _: Caller<'_>,
        request: &proto::UpdateOffsetRequest,
    ) -> ProxyResult<proto::UpdateOffsetResponse> {
        let (group, queue) = (check::group(&request.group)?, check::queue(&request.message_queue)?);
        self.services.commit_offset(group, &queue, check::offset(request.offset)?).await?;
        Ok(proto::UpdateOffsetResponse { status: Some(Status::ok()) })
    }

    pub async fn get_offset(
        &self,
        _: Caller<'_>,
        request: &proto::GetOffsetRequest,
    ) -> ProxyResult<proto::GetOffsetResponse> {
        let (group, queue) = (check::group(&request.group)?, check::queue(&request.message_queue)?);
        let offset = self.services.committed_offset(group, &queue).await?.ok_or_else(|| {
            ProxyError::field(
                Code::OffsetNotFound,
                "group",
                "it has committed no offset in this queue",
            )
        })?;
        Ok(proto::GetOffsetResponse { status: Some(Status::ok()), offset: offset as i64 })
    }

    pub async fn query_offset(
        &self,
        _: Caller<'_>,
        request: &proto::QueryOffsetRequest,
    ) -> ProxyResult<proto::QueryOffsetResponse> {
        let queue = check::queue(&request.message_queue)?;
        let place = match QueryOffsetPolicy::try_from(request.query_offset_policy) {
            Ok(QueryOffsetPolicy::Beginning) => Place::Beginning,
            Ok(QueryOffsetPolicy::End) => Place::End,
            Ok(QueryOffsetPolicy::Timestamp) => {
                Place::Time(check::timestamp(*check::required("timestamp", &request.timestamp)?))
            }
            Err(error) => return Err(check::bad_request("query_offset_policy", error)),
        };
        let offset = self.services.find_offset(&queue, place).await? as i64;
        Ok(proto::QueryOffsetResponse { status: Some(Status::ok()), offset })
    }
}
