//! Finding brokers by name, calling them, and reading their refusals.

use std::time::Duration;

use rocketmq_client::{Client, Error};
use rocketmq_remoting::{CallError, Frame, Language, Refusal, Request, ResponseCode};

use super::cache::Cache;
use crate::config::ClusterConfig;
use crate::proto::Code;
use crate::{ProxyError, ProxyResult};

pub(super) struct Brokers {
    pub config: ClusterConfig,
    pub client: Client,
    pub by_cluster: Cache<Vec<String>>,
}

impl Brokers {
    /// The brokers of the configured cluster that have a master, sorted. Never none.
    pub async fn of_cluster(&self) -> ProxyResult<Vec<String>> {
        let cluster = &self.config.broker_cluster_name;
        let load = || async {
            let brokers = self.client.cluster_info().await?.brokers.into_values();
            let members = brokers.filter(|it| it.cluster == *cluster && it.master().is_some());
            let names: Vec<_> = members.map(|it| it.broker_name).collect();
            if names.is_empty() {
                let message = format_args!(
                    "cluster.brokerClusterName: no broker of {cluster:?} is registered"
                );
                return Err(ProxyError::new(Code::InternalServerError, message));
            }
            Ok((names, self.config.route_cache_ttl))
        };
        self.by_cluster.get(cluster, load).await
    }

    /// A broker's reply, whatever it reports.
    pub async fn exchange(
        &self,
        broker: &str,
        request: &(impl Request + Sync),
        body: &[u8],
        timeout: Duration,
    ) -> ProxyResult<Frame> {
        Ok(self.client.call_broker(broker, request, body, timeout).await?)
    }

    /// A broker's reply, if it reports success.
    pub async fn call(
        &self,
        broker: &str,
        request: &(impl Request + Sync),
        body: &[u8],
    ) -> ProxyResult<Frame> {
        Ok(self
            .exchange(broker, request, body, self.config.mq_client_api_timeout)
            .await?
            .success()?)
    }

    /// The answer of the first of `brokers` that is able to give one.
    pub async fn call_any(
        &self,
        brokers: &[String],
        request: &(impl Request + Sync),
    ) -> ProxyResult<Frame> {
        let mut answer = Err(ProxyError::new(Code::InternalServerError, "no broker has a master"));
        for broker in brokers {
            answer = self.call(broker, request, &[]).await;
            if !answer.as_ref().is_err_and(ProxyError::is_transient) {
                break;
            }
        }
        answer
    }
}

impl From<Error> for ProxyError {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::Refused(refusal) => return refusal.into(),
            Error::TopicNotFound(_) => Code::TopicNotFound,
            Error::NoBroker(_) => Code::HaNotAvailable,
            Error::Call { cause: CallError::TimedOut(_), .. } => Code::ProxyTimeout,
            Error::Call { cause: CallError::Backlogged, .. } => Code::TooManyRequests,
            Error::Call { cause: CallError::TooLong(_), .. } => Code::PayloadTooLarge,
            _ => Code::InternalServerError,
        };
        Self::new(code, error)
    }
}

/// Whether a reply is from one of Apache's brokers.
pub(super) fn is_apaches(reply: &Frame) -> bool {
    reply.language == Language::Java
}

pub(super) fn malformed(error: impl std::fmt::Display) -> ProxyError {
    ProxyError::new(
        Code::InternalServerError,
        format_args!("a broker's reply is malformed: {error}"),
    )
}

impl From<Refusal> for ProxyError {
    fn from(Refusal { code, remark }: Refusal) -> Self {
        use ResponseCode as R;
        let (status, field) = match code {
            R::TOPIC_NOT_EXIST => (Code::TopicNotFound, "topic"),
            R::GROUP_NOT_EXIST => (Code::ConsumerGroupNotFound, "group"),
            R::SUBSCRIPTION_PARSE_FAILED => (Code::IllegalFilterExpression, "filter_expression"),
            R::NO_MESSAGE => (Code::InvalidReceiptHandle, "receipt_handle"),
            R::LITE_TOPIC_QUOTA_EXCEEDED => (Code::LiteTopicQuotaExceeded, "lite_topic"),
            R::LITE_SUBSCRIPTION_QUOTA_EXCEEDED => {
                (Code::LiteSubscriptionQuotaExceeded, "lite_topic_set")
            }
            _ => {
                let status = match code {
                    R::SYSTEM_BUSY | R::POLLING_FULL | R::FLOW_CONTROL => Code::TooManyRequests,
                    R::NO_PERMISSION => Code::Forbidden,
                    R::MESSAGE_ILLEGAL | R::INVALID_PARAMETER | R::ILLEGAL_OPERATION => {
                        Code::BadRequest
                    }
                    R::NOT_SUPPORTED => Code::NotImplemented,
                    R::FLUSH_DISK_TIMEOUT => Code::MasterPersistenceTimeout,
                    R::FLUSH_SLAVE_TIMEOUT => Code::SlavePersistenceTimeout,
                    R::SLAVE_NOT_AVAILABLE => Code::HaNotAvailable,
                    _ => Code::InternalServerError,
                };
                return Self::new(status, Refusal { code, remark });
            }
        };
        Self::field(status, field, remark)
    }
}
