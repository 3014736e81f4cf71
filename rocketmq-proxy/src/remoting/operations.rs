//! The requests that the ingress takes: those of producers and consumers, and no administration.

use std::ops::RangeInclusive;

use rocketmq_common::Properties;
use rocketmq_remoting::{Frame, Reply, RequestCode, ResponseCode};

use crate::gate::Area;

/// The requests that manage users and policies.
const AUTH_ADMINISTRATION: RangeInclusive<i32> = 3001..=3010;

#[derive(Clone, Copy)]
pub(super) struct Operation {
    pub code: RequestCode,
    pub name: &'static str,
    pub area: Area,
}

macro_rules! operations {
    ($code:expr; $($area:ident: $($name:ident)+;)+) => {
        match $code {
            $($(code @ RequestCode::$name => {
                Some(Operation { code, name: stringify!($name), area: Area::$area })
            })+)+
            _ => None,
        }
    };
}

impl Operation {
    pub fn of(request: &Frame) -> Result<Self, Reply> {
        if AUTH_ADMINISTRATION.contains(&request.code) {
            let remark =
                "the proxy does not manage users or policies; send this request to a broker";
            return Err(Reply::new(ResponseCode::NOT_SUPPORTED, remark));
        }
        let known = request.request_code().and_then(|code| {
            operations! { code;
                Route: GetRoute QueryAssignment GetBrokerLiteInfo GetParentTopicInfo GetLiteTopicInfo
                    GetLiteClientInfo GetLiteGroupInfo;
                Producer: Send SendV2 SendBatch SendReply SendReplyV2 EndTransaction Recall;
                Consumer: UpdateConsumerOffset QueryConsumerOffset GetMaxOffset GetMinOffset SearchOffset
                    GetEarliestStoreTime SendBack Ack AckLite BatchAck ChangeInvisibleTime;
                LongPoll: Pull LitePull Pop PopLite Notification;
                ClientManager: Heartbeat UnregisterClient CheckClientConfig GetConsumerList LockQueues
                    UnlockQueues LiteSubscriptionCtl NotifyConsumersChanged NotifyUnsubscribeLite;
            }
        });
        known.ok_or_else(|| Reply::not_supported(request))
    }
}

/// The topic in a request's header, under whichever name its kind uses.
pub(super) fn topic_of(request: &Frame) -> Option<&str> {
    use RequestCode::*;
    let names: &[_] = match request.request_code()? {
        Send | SendV2 | SendBatch | SendReply | SendReplyV2 => &["topic", "b"],
        GetLiteTopicInfo | GetLiteClientInfo => &["parentTopic"],
        _ => &["topic"],
    };
    field(request, names)
}

/// The same for its consumer group.
pub(super) fn group_of(request: &Frame) -> Option<&str> {
    use RequestCode::*;
    let is_short =
        matches!(request.request_code()?, SendBack | GetLiteClientInfo | GetLiteGroupInfo);
    field(request, &[if is_short { "group" } else { "consumerGroup" }])
}

/// The broker that a request is meant for. Clients before 5.0 do not say.
pub(super) fn broker_of(request: &Frame) -> Option<&str> {
    field(request, &["bname", "n"])
}

/// The trace context of the message that a request sends.
pub(super) fn traceparent_of(request: &Frame) -> Option<&str> {
    Properties::new(field(request, &["properties", "i"])?).trace_contexts().next()
}

/// The last of these fields, as in a typed header. Authorization must see what the broker will.
fn field<'a>(request: &'a Frame, names: &[&str]) -> Option<&'a str> {
    let found =
        request.fields.iter().filter(|(name, value)| names.contains(name) && !value.is_empty());
    found.last().map(|(_, value)| value)
}
