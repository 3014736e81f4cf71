//! Requests at their limits, and with numbers that no client should send.

use rocketmq_common::{GroupConfig, RetryPolicy};
use rocketmq_remoting::body::BatchEntry;
use rocketmq_remoting::header::{PopReply, SendReply};
use rocketmq_remoting::{FieldSink, Fields};

use super::*;

/// Fails unless `reply` is a refusal that says `limit`.
#[track_caller]
fn assert_names(reply: Frame, limit: &str) {
    let remark = reply.success().unwrap_err().remark;
    assert!(remark.contains(limit), "{remark}");
}

#[tokio::test]
async fn the_largest_batch_gets_all_its_ids_and_one_message_more_is_refused() {
    let fixture = Fixture::start().await;
    let (peer, header) = (fixture.connect().await, SendMessage { batch: true, ..send("") });
    let mut entry = Vec::new();
    BatchEntry::default().encode(&mut entry);
    assert_names(peer.call(&header, &entry.repeat(16_385)).await, "16384 messages");
    let reply = peer.call(&header, &entry.repeat(16_384)).await;
    assert_eq!(reply.header::<SendReply>().unwrap().msg_id.split(',').count(), 16_384);
}

#[tokio::test]
async fn names_and_lists_are_taken_up_to_their_limits() {
    let fixture = Fixture::start().await;
    let peer = fixture.connect().await;
    peer.send("", "").await;
    let beat = async |id_bytes, groups| {
        let producers = vec![ProducerData::default(); groups];
        let heartbeat = Heartbeat { client_id: "x".repeat(id_bytes), producers, consumers: vec![] };
        peer.post(RequestCode::Heartbeat, &heartbeat).await
    };
    beat(1024, 100_000).await.success().unwrap();
    assert_names(beat(1025, 0).await, "1 to 1024 bytes");
    assert_names(beat(1, 100_001).await, "100000 groups and subscriptions");

    let attempt =
        async |bytes| peer.call(&Pop { attempt_id: Some(&"x".repeat(bytes)), ..pop() }, b"").await;
    assert_names(attempt(1025).await, "attempt id");
    attempt(1024).await.success().unwrap();

    let group = async |steps| {
        let retry_policy = RetryPolicy::Customized(vec![Duration::ZERO; steps]);
        peer.post(RequestCode::UpdateGroup, &GroupConfig { retry_policy, ..GroupConfig::new("g") })
            .await
    };
    group(1024).await.success().unwrap();
    assert_names(group(1025).await, "1024 delays");

    // 65,536 set bits in Base64, and one more.
    let ack = async |last| {
        let acks =
            serde_json::json!({"acks": [{"c": "g", "t": "t", "b": "/".repeat(10_922) + last}]});
        peer.post(RequestCode::BatchAck, &acks).await
    };
    assert_names(ack("8=").await, "receipt");
    assert_names(ack("8B").await, "at most 65536 messages");
}

/// The fields that every request below has, since none minds those that it does not know.
const NAMES: &str = "topic=t parentTopic=t group=g consumerGroup=g producerGroup=p clientId=c key=k \
                     srcGroup=g destGroup=h compareGroup=g defaultTopic=TBW102";

/// Each `<number>` is replaced in turn. What follows `|` is the body. A receipt has `_` for blanks.
#[rustfmt::skip]
const REQUESTS: &[(RequestCode, &str)] = {
    use RequestCode::*;
    &[
        (Send, "defaultTopicQueueNums=<1> queueId=<0> sysFlag=<0> bornTimestamp=<1> flag=<0> reconsumeTimes=<0>"),
        (Send, "topic=%RETRY%g reconsumeTimes=<1> maxReconsumeTimes=<1>"),
        (Send, "properties=DELAY\u{1}<0>\u{2}TIMER_DELIVER_MS\u{1}<1>\u{2}_SYS_MSG_PRIORITY_\u{1}<1>"),
        (Send, "properties=TIMER_DELAY_SEC\u{1}<1>"),
        (Send, "properties=TIMER_DELAY_MS\u{1}<1>"),
        (Send, "properties=TRAN_MSG\u{1}true\u{2}PGROUP\u{1}p\u{2}CHECK_IMMUNITY_TIME_IN_SECONDS\u{1}<1>"),
        (SendBack, "offset=<POSITION> delayLevel=<0> maxReconsumeTimes=<1>"),
        (EndTransaction, "commitLogOffset=<POSITION> commitOrRollback=<8>"),
        (Pull, "queueId=<0> queueOffset=<0> maxMsgNums=<1> maxMsgBytes=<1> sysFlag=<7> commitOffset=<0> suspendTimeoutMillis=<0>"),
        (UpdateConsumerOffset, "queueId=<0> commitOffset=<0>"),
        (QueryConsumerOffset, "queueId=<0>"),
        (GetMaxOffset, "queueId=<0>"),
        (GetEarliestStoreTime, "queueId=<0>"),
        (SearchOffset, "queueId=<0> timestamp=<0> boundaryType=upper"),
        (QueryMessage, "maxNum=<1> beginTimestamp=<0> endTimestamp=<1900000000000>"),
        (ViewMessage, "offset=<POSITION>"),
        (QueryConsumeQueue, "queueId=<0> index=<0> count=<1>"),
        (Pop, "consumerGroup=fresh queueId=<0> maxMsgNums=<1> invisibleTime=<0> pollTime=<0> initMode=<0>"),
        (Peek, "queueId=<0> maxMsgNums=<1>"),
        (Notification, "consumerGroup=idle queueId=<0> pollTime=<0>"),
        (PollingInfo, "queueId=<0>"),
        (ChangeInvisibleTime, "queueId=<0> offset=<0> invisibleTime=<1> extraInfo=<0>_<1700000000000>_<1>_<REVIVE>_<0>_b_0_0"),
        (Ack, "queueId=<0> offset=<0> extraInfo=<0>_<1700000000000>_<1>_<REVIVE>_<0>_b_0_0"),
        (BatchAck, r#"|{"acks":[{"c":"g","t":"t","so":<0>,"q":<0>,"rq":<REVIVE>,"pt":<1700000000000>,"it":<1>,"b":"Aw=="}]}"#),
        (ResetOffset, "queueId=<0> offset=<-1> timestamp=<0>"),
        (GetAllTopicConfig, "topicSeq=<0> maxTopicNum=<1>"),
        (GetAllGroupConfig, "groupSeq=<0> maxGroupNum=<1>"),
        (UpdateTopic, "readQueueNums=<1> writeQueueNums=<1> perm=<6> attributes=+reserve.time=<1>,+lite.topic.expiration=<1>"),
        (UpdateGroup, r#"|{"groupName":"g","retryQueueNums":<1>,"retryMaxTimes":<16>,"groupRetryPolicy":{"type":"EXPONENTIAL","exponentialRetryPolicy":{"initial":<1>,"max":<9>,"multiplier":<2>}}}"#),
        (SetRequestMode, r#"|{"topic":"t","consumerGroup":"g","mode":"POP","popShareQueueNum":<1>}"#),
        (LiteSubscriptionCtl, r#"|{"subscriptionSet":[{"action":"PARTIAL_ADD","clientId":"c","group":"l","topic":"t","liteTopicSet":["one"],"offsetOption":{"type":"TAIL_N","value":<1>}}]}"#),
        (GetLiteGroupInfo, "group=l topK=<1>"),
        (GetLiteClientInfo, "group=l maxCount=<1>"),
        (UpdateStaticTopic, r#"topic=s readQueueNums=1 writeQueueNums=1 perm=6 force=true|{"topic":"s","bname":"broker-a","totalQueues":<1>,"epoch":<1>,"hostedQueues":{"0":[{"bname":"broker-a","gen":<0>,"logicOffset":<0>,"startOffset":<0>}]}}"#),
    ]
};

/// What works with whatever the requests above have left behind.
#[rustfmt::skip]
const AFTERWARDS: &[(RequestCode, &str)] = {
    use RequestCode::*;
    &[
        (Send, ""), (Pop, "maxMsgNums=1"), (SendBack, "offset=POSITION"), (GetConsumeStats, ""), (GetBrokerConsumeStats, ""),
        (QueryConsumeTimeSpan, ""), (QueryCorrectionOffset, ""), (ListTimers, ""), (ListTransactions, ""),
        (Send, "topic=s"), (Pull, "topic=s maxMsgNums=1 sysFlag=5"), (GetMaxOffset, "topic=s"),
    ]
};

const EXTREMES: [i128; 8] = [
    i64::MIN as _,
    i32::MIN as _,
    -1,
    0,
    i32::MAX as _,
    u32::MAX as _,
    i64::MAX as _,
    u64::MAX as _,
];

/// A panic in a handler ends its connection, and in a build for tests so does an overflow.
#[tokio::test]
async fn no_number_in_any_request_makes_a_handler_panic() {
    for &(code, template) in REQUESTS {
        let pieces: Vec<_> = template.split(['<', '>']).collect();
        for place in (1..pieces.len()).step_by(2) {
            let fixture = Fixture::start().await;
            let peer = fixture.connect().await;
            peer.send("KEYS\u{1}k\u{2}__LITE_TOPIC\u{1}one", "x").await;
            let popped = peer.ok(&pop()).await;
            let position = Records(&popped.body).next().unwrap().unwrap().stamp().position;
            let revive = popped.header::<PopReply>().unwrap().revive_queue;
            let ask = async |code: RequestCode, request: &str| {
                let request = request.replace("POSITION", &position.to_string());
                let request = request.replace("REVIVE", &revive.to_string());
                let (own, body) = request.split_once('|').unwrap_or((&request, ""));
                let mut fields = Fields::default();
                for (name, value) in [NAMES, own].into_iter().flat_map(pairs) {
                    fields.remove(&[name]);
                    let is_receipt = name == "extraInfo";
                    fields.put(name, &value.replace('_', if is_receipt { " " } else { "_" }));
                }
                let reply = peer.connection.call(&(code, &fields), body.as_bytes(), PATIENCE).await;
                reply.unwrap_or_else(|error| panic!("{code:?} {request:?}: {error}"))
            };

            for extreme in EXTREMES.map(|number| number.to_string()) {
                let mut request = pieces.clone();
                request[place] = &extreme;
                ask(code, &request.concat()).await;
                for &(code, request) in AFTERWARDS {
                    ask(code, request).await;
                }
            }
            fixture.advance(Duration::from_hours(3)).await;
        }
    }
}

fn pairs(fields: &str) -> impl Iterator<Item = (&str, &str)> {
    fields.split(' ').filter_map(|pair| pair.split_once('='))
}
