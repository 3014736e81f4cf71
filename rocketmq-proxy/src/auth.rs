//! The built-in [`ProxyAuthRuntime`]: the guard of `rocketmq-auth`, with the users of the brokers.

use async_trait::async_trait;
use rocketmq_auth::{Action, Attempt, Denial, GrpcCall, Guard};

use crate::proto::Code;
use crate::{Call, Envelope, ProxyAuthRuntime, ProxyError, ProxyResult};

#[async_trait]
impl ProxyAuthRuntime for Guard {
    async fn authorize(&self, call: &Call<'_>) -> ProxyResult<()> {
        Ok(match (call.operation, call.topics) {
            (Call::CHECK_BACK, [topic]) => self.check_topic(attempt(call), &[Action::Pub], topic),
            _ => self.check(attempt(call)),
        }?)
    }

    async fn revoked(&self, call: &Call<'_>) -> ProxyError {
        Guard::revoked(self, attempt(call)).await.into()
    }
}

fn attempt<'a>(call: &Call<'a>) -> Attempt<'a> {
    let envelope = match call.envelope {
        Envelope::Remoting(request) => rocketmq_auth::Envelope::Remoting(request),
        Envelope::Grpc(metadata) => {
            let header =
                |name| metadata.get(name).and_then(|it| str::from_utf8(it.as_encoded_bytes()).ok());
            rocketmq_auth::Envelope::Grpc(GrpcCall {
                rpc: call.operation,
                authorization: header("authorization").unwrap_or_default(),
                date_time: header("x-mq-date-time").unwrap_or_default(),
                client_id: header("x-mq-client-id").unwrap_or_default(),
                topics: call.topics,
                group: call.group,
            })
        }
    };
    Attempt { peer: call.peer, envelope }
}

impl From<Denial> for ProxyError {
    fn from(denial: Denial) -> Self {
        match denial {
            Denial::Unauthenticated(_) => Self::new(Code::Unauthorized, denial),
            Denial::Forbidden(_) => Self::new(Code::Forbidden, denial),
        }
    }
}
