//! Requests that reach a message without naming its topic.

use RequestCode::*;
use rocketmq_stack::client::Position;

use super::*;

#[tokio::test]
async fn a_position_is_authorized_against_the_topic_of_its_message() {
    let site = Site::new("").await;
    let billing = site.line("billing").await;
    for (topic, is_allowed) in [("orders", true), ("secrets", false)] {
        let (id, position) = site.store(topic).await;
        let claimed = [
            ("offset", &*position),
            ("msgId", &id),
            ("group", "billing"),
            ("consumerGroup", "billing"),
        ];
        for (code, claim) in [
            (ViewMessage, "topic"),
            (SendBack, "originTopic"),
            (SendBack, "other"),
            (ConsumeDirectly, "topic"),
        ] {
            let status =
                billing.status(code, &[&claimed[..], &[(claim, "orders")]].concat(), "").await;
            assert_eq!(status != DENIED, is_allowed, "{code:?} of {topic}");
        }
    }
}

#[tokio::test]
async fn an_account_that_may_only_subscribe_retries_and_dead_letters() {
    let site = Site::new("").await;
    let (billing, (_, position)) = (site.line("billing").await, site.store("orders").await);
    let failed = [("offset", &*position), ("group", "billing"), ("originTopic", "orders")];

    assert_eq!(billing.status(SendBack, &failed, "").await, OK);
    assert_eq!(billing.status(SendV2, &[("b", "%RETRY%billing")], "text").await, OK);
    assert_eq!(
        billing.status(SendBack, &[&failed[..], &[("delayLevel", "-1")]].concat(), "").await,
        OK
    );
    assert_eq!(billing.status(SendV2, &[("b", "%RETRY%others")], "text").await, DENIED);

    let dead = site.client("admin").fetch_route("%DLQ%billing").await.unwrap().readable_queues();
    assert_eq!(site.admin().offset(&dead[0], Position::End).await.unwrap(), 1);
}

#[tokio::test]
async fn a_half_message_is_shown_to_and_decided_by_those_who_may_send_to_its_topic() {
    let site = Site::new("").await;
    let (mut guest, mut shop) = (site.line("guest").await, site.line("shop").await);
    let half = [
        ("a", "tills"),
        ("b", "orders"),
        ("f", "4"),
        ("i", "TRAN_MSG\u{1}true\u{2}PGROUP\u{1}tills"),
    ];
    let position = position_in(shop.call(SendV2, &half, "text").await.fields.get("msgId").unwrap());
    let joining =
        |id| format!(r#"{{"clientID": "{id}", "producerDataSet": [{{"groupName": "tills"}}]}}"#);
    let check_back = async || {
        site.server.broker().clock().advance(Duration::from_secs(31));
        site.server.broker().catch_up().await.unwrap();
    };

    assert_eq!(guest.status(Heartbeat, &[], &joining("guest")).await, OK);
    check_back().await;
    assert_eq!(shop.status(Heartbeat, &[], &joining("shop")).await, OK);
    check_back().await;
    assert_eq!(shop.1.recv().await, Some(CheckTransaction as i32));

    let commit =
        [("producerGroup", "tills"), ("commitLogOffset", &position), ("commitOrRollback", "8")];
    assert_eq!(guest.status(EndTransaction, &commit, "").await, DENIED);
    assert_eq!(shop.status(EndTransaction, &commit, "").await, OK);
    assert!(guest.1.try_recv().is_err());
}

#[tokio::test]
async fn an_in_process_client_has_the_rights_of_its_user_and_no_more() {
    let site = Site::new("").await;
    let shop = site.server.client_builder().credentials(credentials("shop")).build().unwrap();
    let send = async |client: &Client, topic| {
        client
            .producer()
            .attempts(1)
            .send(&Message::new(topic, "text"))
            .await
            .map_err(|it| it.code())
    };

    assert!(send(&shop, "orders").await.is_ok());
    assert_eq!(send(&shop, "secrets").await, Err(Some(DENIED)));
    assert_eq!(send(&site.server.client(), "orders").await, Err(Some(DENIED)));
}

#[tokio::test]
async fn a_client_id_is_its_users_so_no_other_takes_its_replies_or_its_locks() {
    let site = Site::new("").await;
    site.add_user("rival", ["Topic:orders", "Group:billing"].map(|it| allow(it, &[Action::Sub])))
        .await;
    let joining = r#"{"clientID": "c", "producerDataSet": [{"groupName": "tills"}]}"#;
    let locking = r#"{"clientId": "c", "consumerGroup": "billing", "mqSet": []}"#;
    let reading = [("clientId", "c"), ("consumerGroup", "billing"), ("topic", "orders")];
    assert_eq!(site.line("billing").await.status(Heartbeat, &[], joining).await, OK);

    let (rival, own) = (site.line("rival").await, site.line("billing").await);
    for (code, body) in
        [(Heartbeat, joining), (LockQueues, locking), (UnlockQueues, locking), (PopLite, "")]
    {
        let refusal = rival.call(code, &reading, body).await.success().unwrap_err().to_string();
        assert!(refusal.contains("is another user's"), "{code:?}: {refusal}");
        assert_ne!(own.status(code, &reading, body).await, DENIED, "{code:?}");
    }
    site.admin().delete_user("billing").await.unwrap();
    assert_eq!(rival.status(Heartbeat, &[], joining).await, OK);
}
