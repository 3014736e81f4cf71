//! A change to a user reaches connections that are already open.

use RequestCode::*;
use rocketmq_stack::auth::UserStatus;

use super::*;

async fn revoke(site: &Site, way: &str) {
    let (admin, unchanged) = (site.admin(), User { username: "billing".into(), ..User::default() });
    match way {
        "right" => admin.revoke("billing", &"Topic:orders".parse().unwrap()).await,
        "password" => admin.update_user(&User::new("billing", "another")).await,
        "status" => {
            admin.update_user(&User { user_status: Some(UserStatus::Disabled), ..unchanged }).await
        }
        _ => admin.delete_user("billing").await,
    }
    .unwrap();
}

#[tokio::test]
async fn it_ends_waiting_polls_refuses_the_next_request_and_frees_the_queues() {
    let joining = r#"{"clientID": "c", "consumerDataSet": [
        {"groupName": "billing", "subscriptionDataSet": [{"topic": "orders", "subString": "*"}]}]}"#;
    #[rustfmt::skip]
    let polling = [
        ("topic", "orders"), ("consumerGroup", "billing"), ("maxMsgNums", "1"), ("sysFlag", "2"),
        ("suspendTimeoutMillis", "600000"), ("pollTime", "600000"), ("invisibleTime", "60000"),
    ];
    for way in ["right", "password", "status", "user"] {
        let site = Site::new("").await;
        let (billing, members) = (site.line("billing").await, || {
            site.server.broker().clients().member_ids("billing").len()
        });
        assert_eq!(billing.status(Heartbeat, &[], joining).await, OK);
        let waiting = [Pull, Pop, Notification].map(|code| billing.call(code, &polling, ""));
        // Requests are screened in order, so the polls have been let in once this is answered.
        assert_eq!((billing.status(GetMaxOffset, &polling, "").await, members()), (OK, 1));

        revoke(&site, way).await;
        site.store("orders").await;
        for poll in waiting {
            assert_eq!(poll.await.status(), DENIED, "{way}");
        }
        assert_eq!(billing.status(GetMaxOffset, &polling, "").await, DENIED, "{way}");
        eventually(async || members() == 0).await;
    }
}
