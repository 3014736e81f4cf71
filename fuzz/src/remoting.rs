//! Remoting: frames, typed headers, bodies, and what may come before the first frame.

#[path = "../../rocketmq-remoting/src/transport/proxy_header.rs"]
mod proxy_header;
#[path = "../../rocketmq-namesrv/src/registration.rs"]
mod registration;

use std::fmt::Debug;

use bytes::{BufMut, BytesMut};
use rocketmq_common::compression::Codec;
use rocketmq_common::mapping::{QueueMapping, Stretch};
use rocketmq_common::{DELAY_LEVELS, GroupConfig, MessageQueue, TopicConfig};
use rocketmq_remoting::{
    Encoding, FieldSink, Fields, Frame, ReadFields, WriteFields, body, header,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{block_on, texts};

pub fn frames(input: &[u8]) {
    let mut rest = BytesMut::from(input);
    while let (start, Ok(Some(frame))) = (input.len() - rest.len(), Frame::decode(&mut rest)) {
        let bytes = &input[start..input.len() - rest.len()];
        assert!(matches!(Frame::decode(&mut bytes[..bytes.len() - 1].into()), Ok(None)));
        agrees_with_serde(&frame, &bytes[8..bytes.len() - frame.body.len()]);

        for encoding in [Encoding::Json, frame.encoding] {
            let mut written = Vec::new();
            Frame { encoding, ..frame.clone() }.encode(&mut written).unwrap();
            let again = Frame::decode(&mut written[..].into()).unwrap().unwrap();
            let facts =
                |it: &Frame| (it.code, it.opaque, it.flag, it.remark.clone(), it.body.clone());
            assert_eq!(facts(&again), facts(&frame));
            assert!(again.fields.iter().eq(frame.fields.iter()));
        }
    }
}

/// Our reader of JSON headers is lenient, but sound JSON must mean to it what it means to others.
fn agrees_with_serde(frame: &Frame, header: &[u8]) {
    let Ok(json) = serde_json::from_slice::<Value>(header) else { return };
    for (name, value) in json["extFields"].as_object().into_iter().flatten() {
        if let Some(text) = value.as_str() {
            assert_eq!(frame.fields.get(name), Some(text));
        }
    }
    json["remark"].as_str().inspect(|remark| assert_eq!(frame.remark, *remark));
    json["code"].as_i64().inspect(|&code| assert_eq!(i64::from(frame.code), code));
}

pub fn frame_seeds() -> Vec<Vec<u8>> {
    let mut frame =
        Frame { code: 310, remark: "é\"🚀".into(), body: "b".into(), ..Frame::default() };
    frame.fields.put("i", "TAGS\u{1}a\u{2}");
    let written = [Encoding::Json, Encoding::Binary].map(|encoding| {
        let mut bytes = Vec::new();
        Frame { encoding, ..frame.clone() }.encode(&mut bytes).map(|()| bytes).unwrap()
    });
    let loose =
        br#"{"x":[1,{"a":"]"}], "code":1,"extFields":{"e":-1,"f":null,"g":"\ud83d\ude80"}}"#;
    let length = loose.len() as u32;
    let loose = [&(length + 4).to_be_bytes()[..], &length.to_be_bytes(), loose].concat();
    vec![written.concat(), written[1].clone(), loose]
}

macro_rules! headers {
    ($($header:ident)*) => {
        /// Lines of `name=value`, read as every header.
        pub fn headers(input: &[u8]) {
            let (text, mut fields) = (String::from_utf8_lossy(input), Fields::default());
            for (name, value) in text.lines().filter_map(|line| line.split_once('=')) {
                fields.put(name, value);
            }
            $(if let Ok(read) = header::$header::read_fields(&fields) {
                assert!(header::$header::read_fields(&written(&read)) == Ok(read));
            })*
        }

        pub fn header_seeds() -> Vec<Vec<u8>> {
            let lines = |fields: Fields| {
                String::from_iter(fields.iter().map(|(name, value)| format!("{name}={value}\n")))
            };
            let all = [$(lines(written(&header::$header::default()))),*];
            all.into_iter().filter(|lines| !lines.is_empty()).map(Vec::from).collect()
        }
    };
}

headers! {
    UpdateTopic OfTopic OfGroup DeleteGroup GetConsumeStats GetBrokerConsumeStats ResetOffset
    CloneGroupOffset QueryCorrectionOffset UpdateGroupForbidden ViewBrokerStats
    QueryConsumeQueue ResumeCheckHalfMessage GetAllTopicConfig GetAllGroupConfig PageReply
    ConfigReply UnregisterClient GetConsumerList NotifyConsumersChanged
    GetConsumerConnections GetProducerConnections GetConsumerRunningInfo ConsumeDirectly
    GetConsumerStatus ElectMaster ElectMasterReply ControllerMetadata ForgetBrokers
    SetControllers GetRoute RegisterBroker RegisterBrokerReply UnregisterBroker
    QueryDataVersionReply DeleteTopicInNamesrv GetTopicsByCluster PutKv GetKvReply
    WipeWritePerm WritePermReply Pop PopReply Ack ChangeInvisibleTime
    ChangeInvisibleTimeReply Peek Notification NotificationReply PollingInfo PollingInfoReply
    PopLite NotifyUnsubscribeLite GetLiteTopicInfo GetLiteClientInfo GetLiteGroupInfo Pull
    PullReply QueryConsumerOffset UpdateConsumerOffset GetMaxOffset GetMinOffset SearchOffset
    OffsetReply GetEarliestStoreTime TimestampReply QueryMessage QueryMessageReply
    ViewMessage SendMessage SendReply SendBack EndTransaction CheckTransaction PushReply
    Recall RecallReply
}

fn written(header: &impl WriteFields) -> Fields {
    let mut fields = Fields::default();
    header.write_fields(&mut fields);
    fields
}

struct Body {
    name: &'static str,
    check: fn(&[u8]),
    blank: fn() -> Vec<u8>,
}

macro_rules! bodies {
    ($($body:ident)*) => {
        const BODIES: &[Body] = &[$(Body {
            name: stringify!($body),
            check: |json| _ = read_body::<body::$body>(json),
            blank: || body::encode(&body::$body::default()),
        }),*];
    };
}

// The others are parts of these.
bodies! {
    Heartbeat CheckClientConfig ConsumerList QueueLocks LockedQueues QueryAssignment Assignments
    SetRequestMode BatchAck ConsumerConnections ProducerConnections AllProducers Route ClusterInfo
    BrokerMemberGroup Registration TopicList KvTable LiteSubscriptionCtl BrokerLiteInfo
    ParentTopicInfo LiteTopicInfo LiteClientInfo LiteGroupInfo TopicConfigList GroupConfigList
    DeleteGroupList GroupTable GroupList GroupForbidden TopicStats ConsumeStatsList ResetOffsets
    ConsumerStatus CorrectionOffsets ConsumeTimeSpans GroupSubscription QueueEntries BrokerStats
    Beat GroupView QueueAcks
}

/// The name of a body's type, a blank, and its JSON.
pub fn bodies(input: &[u8]) {
    let Some(blank) = input.iter().position(|&byte| byte == b' ') else { return };
    let (name, json) = (&input[..blank], &input[blank..]);
    if let Some(body) = BODIES.iter().find(|body| body.name.as_bytes() == name) {
        return (body.check)(json);
    }
    if let Some(group) = read_body::<GroupConfig>(json) {
        for retries in [0, 1, 70, u32::MAX] {
            group.retry_policy.delay(retries, &DELAY_LEVELS);
        }
    }
    read_body::<TopicConfig>(json).map(|topic| topic.message_type());
    if let Some(mapping) = read_body::<QueueMapping>(json).filter(|it| it.check(8).is_ok()) {
        mapping.leading().for_each(|(_, stretch)| _ = stretch.physical(stretch.logical(u64::MAX)));
        assert_eq!(mapping.clone().succeed(&mapping, false), Ok(mapping));
    }
    drop(body::decode::<Value>(json));
}

fn read_body<T: Serialize + DeserializeOwned + Debug + PartialEq>(json: &[u8]) -> Option<T> {
    let value: T = body::decode(json).ok()?;
    let written = body::encode(&value);
    let again: T = body::decode(&written).unwrap();
    // A fraction may come back a digit off.
    assert!(again == value || written.windows(3).any(|it| matches!(it, b"Tps" | b"tps")));
    Some(value)
}

pub fn body_seeds() -> Vec<Vec<u8>> {
    fn seed(name: &str, json: Vec<u8>) -> Vec<u8> {
        [name.as_bytes(), b" ", &json].concat()
    }
    let subscriptions = vec![body::Subscription::default()];
    let consumers = vec![body::ConsumerData { subscriptions, ..Default::default() }];
    let queue: MessageQueue =
        body::decode(br#"{"topic":"orders","brokerName":"a","queueId":1}"#).unwrap();
    let queues = [(queue, body::QueueStats::default())].into_iter().collect();
    let mut acks = body::QueueAcks::default();
    acks.acked.insert(9);
    let stretches = [0, 1].map(|n| Stretch {
        generation: n,
        queue_id: n,
        logic_offset: n.into(),
        ..Stretch::default()
    });
    let mapping = QueueMapping {
        total_queues: 1,
        queues: [(0, stretches.into())].into(),
        ..Default::default()
    };

    let mut seeds = vec![
        seed("Heartbeat", body::encode(&body::Heartbeat { consumers, ..Default::default() })),
        seed("TopicStats", body::encode(&body::TopicStats { queues, ..Default::default() })),
        seed("QueueAcks", body::encode(&acks)),
        seed("", body::encode(&mapping)),
        seed("", body::encode(&TopicConfig::new("orders", 4))),
        seed("", body::encode(&GroupConfig::new("billing"))),
    ];
    seeds.extend(texts([
        r#"Route {"brokerDatas":[{"brokerAddrs":{0:"a:1",1:"b:1"}}],"queueDatas":[{"perm":6}]}"#,
        r#" {"groupRetryPolicy":{"type":"EXPONENTIAL","exponentialRetryPolicy":{"multiplier":3}}}"#,
        r#" {"groupRetryPolicy":{"type":"CUSTOMIZED","customizedRetryPolicy":{"next":[1,2]}}}"#,
    ]));
    seeds.extend(BODIES.iter().map(|body| seed(body.name, (body.blank)())));
    seeds
}

/// A broker's registration as it is, and as the contents of a compressed one.
pub fn registrations(input: &[u8]) {
    for body in [input, &Codec::Zlib.compress(input)] {
        if let Ok(topics) = registration::Topics::decode(&Default::default(), body) {
            drop((topics.version, topics.configs, topics.mappings));
        }
    }
}

pub fn registration_seeds() -> Vec<Vec<u8>> {
    let mut packed = Vec::new();
    let version = body::encode(&body::DataVersion::default());
    let parts: [&[u8]; 4] = [&version, b"orders 4 4 6 SINGLE_TAG", b"[]", br#"{"topic":"orders"}"#];
    for (place, part) in parts.into_iter().enumerate() {
        if place % 2 == 1 {
            packed.put_u32(1);
        }
        packed.put_u32(part.len() as u32);
        packed.put_slice(part);
    }
    vec![packed, body::encode(&body::Registration::default())]
}

/// A load balancer's header, which must end where it says: the client's bytes follow.
pub fn proxy_header(input: &[u8]) {
    block_on(async {
        let mut rest = input;
        if let Ok(client) = proxy_header::read(&mut rest).await {
            let mut header = &input[..input.len() - rest.len()];
            assert_eq!(proxy_header::read(&mut header).await.unwrap(), client);
        }
    });
}

pub fn proxy_header_seeds() -> Vec<Vec<u8>> {
    texts([
        "PROXY TCP4 10.0.0.1 10.0.0.2 5 6\r\nx",
        "PROXY TCP6 ::1 ::2 5 6\r\n",
        "PROXY UNKNOWN\r\n",
        "\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0Caaaabbbbccddx",
    ])
}
