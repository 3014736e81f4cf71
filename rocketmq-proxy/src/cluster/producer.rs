//! Sends, verdicts and recalls, on a cluster's brokers.

use rocketmq_common::{Message, OffsetId, RecallHandle, sys_flag};
use rocketmq_remoting::{ResponseCode, header};

use super::Cluster;
use super::brokers::malformed;
use crate::{ProxyResult, Sent, Verdict};

impl Cluster {
    pub async fn send(
        &self,
        broker: &str,
        queue_id: u32,
        message: Message<'_>,
    ) -> ProxyResult<Sent> {
        self.create_if_missing(message.topic).await?;
        let config = &self.brokers.config;
        let producer_group = match message.sys_flag & sys_flag::TRANSACTION_MASK {
            0 => &format!("{}_{}", config.producer_group_prefix, config.instance_name),
            _ => message.topic,
        };
        let request = header::SendMessage {
            producer_group,
            topic: message.topic,
            // Naming no model keeps the broker from creating the topic in a shape of its own.
            default_topic: message.topic,
            default_topic_queues: 0,
            queue_id: queue_id as i32,
            sys_flag: message.sys_flag,
            born_timestamp: message.born_at.0 as i64,
            flag: message.flag,
            properties: message.properties.as_str(),
            broker_name: Some(broker),
            ..Default::default()
        };
        let reply = self
            .brokers
            .exchange(broker, &request, message.body, config.send_message_timeout)
            .await?;
        if reply.status() == ResponseCode::TOPIC_NOT_EXIST {
            self.routes.expire(message.topic);
        }
        let reply = reply.success()?;
        let stored: header::SendReply = reply.header().map_err(malformed)?;
        Ok(Sent {
            queue_offset: stored.queue_offset as u64,
            position: stored.msg_id.parse::<OffsetId>().map_err(malformed)?.position,
            recall_handle: stored.recall_handle.map(Into::into),
        })
    }

    pub async fn end_transaction(&self, verdict: &Verdict<'_>) -> ProxyResult<()> {
        let request = header::EndTransaction {
            topic: Some(verdict.topic),
            producer_group: verdict.topic,
            tran_state_table_offset: verdict.half.queue_offset as i64,
            commit_log_offset: verdict.half.position as i64,
            commit_or_rollback: match verdict.commit {
                true => sys_flag::TRANSACTION_COMMIT,
                false => sys_flag::TRANSACTION_ROLLBACK,
            },
            from_transaction_check: verdict.checked,
            msg_id: verdict.message_id,
            transaction_id: Some(verdict.message_id),
        };
        self.brokers.call(&verdict.half.broker, &request, &[]).await.map(drop)
    }

    pub async fn recall(&self, handle: &RecallHandle) -> ProxyResult<()> {
        let topic = &*handle.topic;
        let request = header::Recall {
            producer_group: Some(topic),
            topic,
            recall_handle: &handle.to_string(),
        };
        self.brokers.call(&handle.broker_name, &request, &[]).await.map(drop)
    }
}
