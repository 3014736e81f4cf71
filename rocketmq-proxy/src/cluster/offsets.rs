//! Pulls and offsets, on a cluster's brokers.

use rocketmq_client::Position;
use rocketmq_common::{MessageQueue, Records};
use rocketmq_remoting::{ResponseCode, header};

use super::Cluster;
use super::brokers::malformed;
use crate::{Place, ProxyResult, Pull, Pulled};

impl Cluster {
    pub async fn pull(&self, pull: &Pull<'_>) -> ProxyResult<Pulled> {
        let request = header::Pull {
            consumer_group: pull.group,
            topic: &pull.queue.topic,
            queue_id: pull.queue.queue_id,
            queue_offset: pull.offset as i64,
            max_messages: pull.max_messages as i32,
            sys_flag: header::Pull::SUSPEND | header::Pull::HAS_SUBSCRIPTION,
            suspend_timeout_millis: pull.wait.as_millis() as i64,
            subscription: Some(pull.filter.expression()),
            expression_type: Some(pull.filter.kind()),
            ..Default::default()
        };
        let timeout = pull.wait + self.brokers.config.mq_client_api_timeout;
        let mut reply =
            self.brokers.exchange(&pull.queue.broker_name, &request, &[], timeout).await?;
        let out_of_range = reply.status() == ResponseCode::PULL_OFFSET_MOVED;
        if !out_of_range
            && !matches!(
                reply.status(),
                ResponseCode::PULL_NOT_FOUND | ResponseCode::PULL_RETRY_IMMEDIATELY
            )
        {
            reply = reply.success()?;
        }
        let mut records = Vec::new();
        for record in Records(&reply.body) {
            let record = record.map_err(malformed)?;
            if pull.filter.is_sql() || pull.filter.matches(record.properties()) {
                records.push(reply.body.slice_ref(record.as_bytes()));
            }
        }
        let next_offset =
            reply.header::<header::PullReply>().map_err(malformed)?.next_begin_offset as u64;
        Ok(Pulled { records, next_offset, out_of_range })
    }

    pub async fn commit_offset(
        &self,
        group: &str,
        queue: &MessageQueue,
        offset: u64,
    ) -> ProxyResult<()> {
        Ok(self.brokers.client.admin().commit(group, queue, offset).await?)
    }

    pub async fn committed_offset(
        &self,
        group: &str,
        queue: &MessageQueue,
    ) -> ProxyResult<Option<u64>> {
        let request = header::QueryConsumerOffset {
            consumer_group: group,
            topic: &queue.topic,
            queue_id: queue.queue_id,
            set_zero_if_not_found: Some(false),
        };
        let timeout = self.brokers.config.mq_client_api_timeout;
        let reply = self.brokers.exchange(&queue.broker_name, &request, &[], timeout).await?;
        match reply.status() {
            ResponseCode::QUERY_NOT_FOUND => Ok(None),
            _ => {
                let found: header::OffsetReply = reply.success()?.header().map_err(malformed)?;
                found.offset.try_into().map(Some).map_err(malformed)
            }
        }
    }

    pub async fn find_offset(&self, queue: &MessageQueue, place: Place) -> ProxyResult<u64> {
        let position = match place {
            Place::Beginning => Position::Start,
            Place::End => Position::End,
            Place::Time(time) => Position::Time(time),
        };
        Ok(self.brokers.client.admin().offset(queue, position).await?)
    }
}
