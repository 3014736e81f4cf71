//! Every request code, by every kind of caller.

use RequestCode::*;
use rocketmq_stack::auth::UserType;

use super::*;

/// Names `orders` and `billing` in every way that a header or a body can.
const FIELDS: &[(&str, &str)] = &[
    ("topic", "orders"),
    ("parentTopic", "orders"),
    ("consumerGroup", "billing"),
    ("group", "billing"),
    ("groupName", "billing"),
    ("username", "admin"),
    ("subject", "User:shop"),
    ("offset", "1"),
];
const BODY: &str = r#"{
    "topic": "orders", "group": "billing", "consumerGroup": "billing", "groupName": "billing",
    "subscriptionData": {"topic": "orders"}, "consumerDataSet": [{"groupName": "billing"}],
    "acks": [{"t": "orders", "c": "billing"}], "subscriptionSet": [{"topic": "orders", "group": "billing"}],
    "topicList": ["orders"], "topicConfigList": [{"topicName": "orders"}],
    "groupNameList": ["billing"], "groupConfigList": [{"groupName": "billing"}]
}"#;

const OF_PRODUCERS: &[RequestCode] =
    &[Send, SendV2, SendBatch, SendReply, SendReplyV2, EndTransaction, Recall, GetRoute];
#[rustfmt::skip]
const OF_CONSUMERS: &[RequestCode] = &[
    Pull, LitePull, Pop, PopLite, Peek, Notification, PollingInfo, Ack, AckLite, BatchAck,
    ChangeInvisibleTime, SendBack, QueryConsumerOffset, UpdateConsumerOffset, GetMinOffset,
    GetMaxOffset, SearchOffset, GetEarliestStoreTime, QueryMessage, ViewMessage, Heartbeat,
    UnregisterClient, GetConsumerList, CheckClientConfig, LockQueues, UnlockQueues, QueryAssignment,
    LiteSubscriptionCtl, NotifyConsumersChanged, NotifyUnsubscribeLite, ConsumeDirectly, GetRoute,
];
const OF_SERVERS: &[RequestCode] = &[Beat, Raft, Follow, FetchLog, ConfirmLog];
/// They pass to the maintenance policy, which has its own tests.
const MAINTENANCE: &[RequestCode] =
    &[GetMaintenanceCapabilities, CreateCheckpoint, VerifyCheckpoint, VerifyCheckpointRestore];
#[rustfmt::skip]
const LOOK_UPS: &[RequestCode] = &[
    GetRoute, GetClusterInfo, GetBrokerMemberGroup, GetAllTopics, GetTopicsByCluster, GetKv, GetKvList,
    GetSystemTopicsFromNamesrv, GetUnitTopics, GetUnitSubTopics, GetUnitSubNonUnitTopics,
];

/// The codes that pass the guard. Whatever the server answers, only a super user sees a password.
async fn passing(line: &Line, is_super: bool) -> Vec<RequestCode> {
    let mut passed = Vec::new();
    for &code in RequestCode::ALL {
        // As these name the administrator, they are made for somebody else.
        let spared = [("username", "nobody")];
        let spared = if matches!(code, UpdateUser | DeleteUser) { &spared[..] } else { &[] };
        let reply = line.call(code, &[FIELDS, spared].concat(), BODY).await;
        let told = format!("{reply:?}{}", String::from_utf8_lossy(&reply.body));
        assert_eq!(
            told.contains(MARKER),
            is_super && matches!(code, GetUser | ListUsers),
            "{code:?}"
        );
        let is_denial = [
            "no credentials",
            "signature is wrong",
            "wrong signatures",
            " lacks ",
            "for a server",
            "not the JSON",
        ];
        if !(reply.status() == DENIED && is_denial.iter().any(|words| reply.remark.contains(words)))
        {
            passed.push(code);
        }
    }
    passed
}

fn in_order(is_wanted: impl Fn(&RequestCode) -> bool) -> Vec<RequestCode> {
    RequestCode::ALL.iter().copied().filter(is_wanted).collect()
}

#[tokio::test]
async fn each_caller_passes_with_exactly_the_requests_that_its_rights_cover() {
    let site = Site::new("").await;
    site.add_user("operator", [allow("*", &[Action::All])]).await;
    let only = |granted: &[RequestCode]| {
        in_order(|code| granted.contains(code) || MAINTENANCE.contains(code))
    };

    for (user, expected) in [
        (None, vec![]),
        (Some("guest"), only(&[])),
        (Some("shop"), only(OF_PRODUCERS)),
        (Some("billing"), only(OF_CONSUMERS)),
        (Some("operator"), in_order(|code| !OF_SERVERS.contains(code))),
        (Some("admin"), in_order(|_| true)),
        // Last, since its wrong signatures may hold back users that have not signed yet.
        (Some("unknown"), vec![]),
    ] {
        let broker = Line::open(site.server.broker_address(), user).await;
        assert_eq!(
            passing(&broker, user == Some("admin")).await,
            expected,
            "{user:?} on the broker"
        );
        let name_server = Line::open(site.server.namesrv_address(), user).await;
        let expected = in_order(|code| expected.contains(code) || LOOK_UPS.contains(code));
        assert_eq!(passing(&name_server, false).await, expected, "{user:?} on the name server");
    }
    let printed = format!(
        "{:?}{:?}{:?}",
        site.server.bootstrap(),
        site.client("admin"),
        credentials("admin")
    );
    assert!(printed.contains("<redacted>") && !printed.contains(MARKER));
}

#[tokio::test]
async fn the_fast_port_and_the_way_through_memory_are_guarded_too() {
    let site = Site::new("").await;
    let fast = Line::open(site.server.bootstrap().listeners()[0].fast_address, None).await;
    let (ear, heard) = mpsc::unbounded_channel();
    let connector = site.server.bootstrap().facade().connector();
    let near =
        Line(connector.connect("", Default::default(), Box::new(Ear(ear))).await.unwrap(), heard);
    for line in [fast, near] {
        assert_eq!(line.status(SendV2, &[("b", "orders")], "text").await, DENIED);
    }
}

#[tokio::test]
async fn only_a_super_user_manages_super_users_or_sees_passwords() {
    let site = Site::new("").await;
    site.add_user("operator", [allow("Cluster:DefaultCluster", &[Action::All])]).await;
    let operator = site.client("operator").admin();
    let promoted = User { user_type: Some(UserType::Super), ..User::new("operator", "new") };

    operator.create_user(&User::new("clerk", "its secret")).await.unwrap();
    assert!(operator.update_user(&promoted).await.is_err());
    assert!(operator.create_user(&User { username: "root".into(), ..promoted }).await.is_err());
    assert!(operator.update_user(&User::new("admin", "taken over")).await.is_err());
    assert!(operator.delete_user("admin").await.is_err());

    let users = operator.users().await.unwrap();
    let names: Vec<_> = users.iter().map(|user| &*user.username).collect();
    assert_eq!(names, ["admin", "billing", "clerk", "guest", "operator", "shop"]);
    assert!(users.iter().all(|user| user.password.is_none()));
    assert_eq!(site.admin().users().await.unwrap()[2].password, Some("its secret".into()));
}

#[tokio::test]
async fn not_even_a_super_user_can_set_a_path_or_a_security_key_remotely() {
    let site = Site::new("").await;
    let name_server = Line::open(site.server.namesrv_address(), Some("admin")).await;
    for (line, read, update) in [
        (site.line("admin").await, GetBrokerConfig, UpdateBrokerConfig),
        (name_server, GetNamesrvConfig, UpdateNamesrvConfig),
    ] {
        let settings = String::from_utf8(line.call(read, &[], "").await.body.into()).unwrap();
        let is_guarded = |key: &&str| {
            ["path", "dir", "root", "acl", "auth", "tls"]
                .iter()
                .any(|part| key.to_lowercase().contains(part))
        };
        let keys: Vec<_> =
            settings.lines().filter_map(|line| line.split('=').next()).filter(is_guarded).collect();
        assert!(keys.len() > 20, "{keys:?}");
        for key in keys {
            assert_eq!(line.status(update, &[], &format!("{key}=false")).await, DENIED, "{key}");
        }
    }
}
