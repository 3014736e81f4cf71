use rocketmq_common::{OffsetId, Properties, Record, sys_flag};
use rocketmq_remoting::body::BatchEntry;
use rocketmq_remoting::header::{
    CheckTransaction, EndTransaction, PushReply, Recall, ResumeCheckHalfMessage, SendReply,
    ViewMessage,
};

use super::*;

fn offset_id(reply: &Frame) -> OffsetId {
    reply.header::<SendReply>().unwrap().msg_id.parse().unwrap()
}

#[tokio::test]
async fn an_id_holds_the_ip_that_was_dialled_the_advertised_port_and_a_position_that_resolves() {
    let fixture = Fixture::start().await;
    let peer = fixture.connect().await;
    let sent = peer.send("UNIQ_KEY\u{1}mine", "hello").await;
    assert_eq!(sent.header::<SendReply>().unwrap().transaction_id, Some("mine"));
    assert_eq!(sent.fields.get("TRACE_ON"), Some("true"));

    let id = offset_id(&sent);
    assert_eq!(id.broker, (Ipv4Addr::LOCALHOST, ADVERTISED_PORT).into());
    let viewed = peer.ok(&ViewMessage { offset: id.position as i64, topic: None }).await;
    let record = Record::parse(&viewed.body).unwrap();
    assert_eq!(
        (record.offset_id(), record.message().born_host),
        (id, peer.connection.endpoints().local)
    );
}

#[tokio::test]
async fn a_batch_is_known_by_its_field_and_is_stored_whole_or_not_at_all() {
    let fixture = Fixture::start().await;
    let peer = fixture.connect().await;
    let mut batch = Vec::new();
    [b"a", b"b"]
        .into_iter()
        .for_each(|body| BatchEntry { body, ..Default::default() }.encode(&mut batch));
    let header = SendMessage { batch: true, ..send("") };

    let cut_short = peer.call(&header, &batch[..batch.len() - 1]).await;
    assert_eq!(
        (cut_short.status(), &*cut_short.remark),
        (ResponseCode::MESSAGE_ILLEGAL, "message 2 of the batch is malformed")
    );
    let sent = peer.call(&header, &batch).await;
    assert_eq!(sent.header::<SendReply>().unwrap().msg_id.split(',').count(), 2);
    assert_eq!(bodies(&peer.ok(&pull(0)).await), ["a", "b"]);
}

#[tokio::test]
async fn a_send_whose_sync_fails_is_not_acknowledged() {
    let disk = Arc::<MemoryDisk>::default();
    let fixture = Fixture::serve(open(Settings::default(), disk.clone()).await).await;
    let peer = fixture.connect().await;
    peer.send("", "stored").await;
    disk.fail_next_sync();
    assert_eq!(peer.code(&send("")).await, ResponseCode::SYSTEM_ERROR);
}

#[test]
fn with_the_disk_stuck_sends_are_shed_unrun_and_a_heartbeat_behind_them_gets_through() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    // The log's writer is a task of the first runtime, so it is stuck while only the second runs.
    let (writer, network) = (runtime(), runtime());
    let settings = Settings { send_wait: Duration::from_millis(50), ..Settings::default() };
    let broker = writer.block_on(open(settings, Arc::default()));
    let (fixture, calls) = network.block_on(async {
        let fixture = Fixture::serve(broker.clone()).await;
        let (peer, mut calls) = (fixture.connect().await, Vec::new());
        for _ in 0..64 {
            peer.connection.ready().await;
            calls.push(peer.connection.start(&send(""), &[0; 1 << 19]).unwrap());
        }
        peer.join("c", "*").await;
        (fixture, calls)
    });

    writer.block_on(broker.catch_up()).unwrap();
    let codes = network.block_on(futures_util::future::try_join_all(calls)).unwrap();
    let count = |code| codes.iter().filter(|reply| reply.status() == code).count();
    let (stored, shed) = (count(ResponseCode::SUCCESS), count(ResponseCode::SYSTEM_BUSY));
    assert!(stored > 0 && shed > 0 && stored + shed == 64, "{stored} stored, {shed} shed");
    assert_eq!(fixture.broker.traffic(Some("t"))[0].published.messages, stored as u64);
}

#[tokio::test]
async fn a_producer_is_asked_about_its_half_message_and_the_first_verdict_stands() {
    let fixture = Fixture::start().await;
    let mut peer = fixture.connect().await;
    peer.join("c", "*").await;
    let sent = peer.send("TRAN_MSG\u{1}true\u{2}PGROUP\u{1}p", "half").await;
    assert_eq!(peer.code(&pull(0)).await, ResponseCode::PULL_NOT_FOUND);

    fixture.advance(Duration::from_secs(6)).await;
    let asked = peer.hear(RequestCode::CheckTransaction).await;
    let check: CheckTransaction = asked.header().unwrap();
    assert_eq!(
        (check.commit_log_offset as u64, bodies(&asked)),
        (offset_id(&sent).position, vec!["half"])
    );

    let verdict = |commit_or_rollback| EndTransaction {
        producer_group: "p",
        commit_log_offset: check.commit_log_offset,
        msg_id: check.msg_id,
        commit_or_rollback,
        ..Default::default()
    };
    peer.ok(&verdict(sys_flag::TRANSACTION_COMMIT)).await;
    assert_eq!(
        peer.code(&verdict(sys_flag::TRANSACTION_ROLLBACK)).await,
        ResponseCode::ILLEGAL_OPERATION
    );
    assert_eq!(bodies(&peer.ok(&pull(0)).await), ["half"]);
}

#[tokio::test]
async fn a_discarded_half_message_can_be_checked_again() {
    let settings = Settings { transaction_check_max: 1, ..Settings::default() };
    let fixture = Fixture::serve(open(settings, Arc::default()).await).await;
    let mut peer = fixture.connect().await;
    peer.join("c", "*").await;
    peer.send("TRAN_MSG\u{1}true\u{2}PGROUP\u{1}p", "half").await;
    fixture.advance(Duration::from_secs(6)).await;
    peer.hear(RequestCode::CheckTransaction).await;
    fixture.advance(Duration::from_secs(30)).await;

    let discarded = peer.ok(&Pull { topic: name::DISCARDED_TRANSACTIONS_TOPIC, ..pull(0) }).await;
    let id = Record::parse(&discarded.body).unwrap().offset_id().to_string();
    peer.ok(&ResumeCheckHalfMessage { msg_id: &id }).await;
    fixture.advance(Duration::from_secs(6)).await;
    assert_eq!(
        peer.hear(RequestCode::CheckTransaction).await.header::<CheckTransaction>().unwrap().topic,
        "t"
    );
}

#[tokio::test]
async fn a_timer_is_recalled_by_the_handle_in_its_reply() {
    let fixture = Fixture::start().await;
    let peer = fixture.connect().await;
    let sent = peer.send("TIMER_DELAY_SEC\u{1}60", "recalled").await;
    peer.send("TIMER_DELAY_SEC\u{1}60", "kept").await;
    let recall_handle = sent.header::<SendReply>().unwrap().recall_handle.unwrap();

    let recall = |topic| Recall { topic, recall_handle, producer_group: None };
    assert_eq!(peer.code(&recall("other")).await, ResponseCode::ILLEGAL_OPERATION);
    peer.ok(&recall("t")).await;
    fixture.advance(Duration::from_secs(60)).await;
    assert_eq!(bodies(&peer.ok(&pull(0)).await), ["kept"]);
}

#[tokio::test]
async fn a_reply_reaches_its_requester_or_says_that_it_is_gone() {
    let fixture = Fixture::start().await;
    let (mut requester, replier) = (fixture.connect().await, fixture.connect().await);
    let header = send("REPLY_TO_CLIENT\u{1}asker");
    let reply = header.with_code(RequestCode::SendReplyV2);
    assert_eq!(
        replier.call(&header.with_code(RequestCode::SendReply), b"42").await.remark,
        r#"the requester "asker" is not connected"#
    );

    requester.join("asker", "*").await;
    replier.call(&reply, b"42").await.success().unwrap();
    let pushed = requester.hear(RequestCode::PushReply).await;
    let properties = Properties::new(pushed.header::<PushReply>().unwrap().properties);
    assert_eq!(
        (&pushed.body[..], properties.get("PUSH_REPLY_TIME")),
        (&b"42"[..], Some(&*START.to_string()))
    );
}

#[tokio::test]
async fn no_request_panics_on_missing_or_extreme_fields() {
    use rocketmq_remoting::{FieldSink, Fields};

    let names = "topic parentTopic group consumerGroup srcGroup destGroup compareGroup clientId";
    let numbers = "queueId queueOffset offset index count maxMsgNums maxMsgNum maxNum maxCount topK timestamp \
        beginTimestamp endTimestamp invisibleTime commitOffset commitLogOffset delayLevel reconsumeTimes bornTimestamp";
    let fixture = Fixture::start().await;
    let peer = fixture.connect().await;
    for number in ["", "-1", "0", "2147483647", "-2147483648", "9223372036854775807"] {
        for &code in RequestCode::ALL {
            peer.send("", "there is a topic").await;
            let mut fields = Fields::default();
            names.split(' ').filter(|_| !number.is_empty()).for_each(|name| fields.put(name, "t"));
            numbers.split_whitespace().for_each(|name| fields.put(name, number));
            // A panic would end the connection, and so fail the call.
            peer.call(&(code, &fields), b"{}").await;
            peer.ok(&rocketmq_remoting::header::OfTopic { topic: "t" }
                .with_code(RequestCode::DeleteTopicInBroker))
                .await;
        }
    }
}
