//! Both ports behind the guard.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use rocketmq_auth::{Action, Credentials, Entry, Guard, Policy, SecurityConfig, User};
use rocketmq_common::{Clock, GroupConfig, RecallHandle, Receipt, TopicConfig};
use rocketmq_namesrv::{NameServer, NamesrvConfig};
use rocketmq_proxy::proto::telemetry_command::Command;
use rocketmq_proxy::proto::*;
use rocketmq_proxy::{
    self as proxy, Proxy, ProxyError, ProxyMode, ProxyResult, ProxyRuntime, ServiceManager,
};
use rocketmq_remoting::header::{Pop, SendBack};
use rocketmq_remoting::{Connector, NoRequests, Request as RemotingRequest, ResponseCode, Tcp};
use rocketmq_runtime::ServiceContext;

use crate::world::*;

fn credentials(user: &str) -> Credentials {
    Credentials::new(user, format!("secret of {user}"))
}

fn signed<T>(user: Option<&str>, message: T) -> tonic::Request<T> {
    let (mut request, time) = (tonic::Request::new(message), "20270102T104505Z");
    if let Some(user) = user {
        request.metadata_mut().insert("x-mq-date-time", time.parse().unwrap());
        request
            .metadata_mut()
            .insert("authorization", credentials(user).grpc_authorization(time).parse().unwrap());
    }
    request
}

fn rights(actions: &[Action]) -> Vec<Entry> {
    [format!("Topic:{TOPIC}"), format!("Group:{GROUP}")]
        .map(|it| Entry::allow(&it, actions).unwrap())
        .into()
}

/// A proxy whose users are `admin`, `guest` with no rights, `shop` that sends and `billing` that reads.
async fn guarded(builder: proxy::ProxyRuntimeBuilder) -> (Proxy, Guard) {
    let security = SecurityConfig::with_administrator(&credentials("admin"))
        .open("", Clock::system())
        .unwrap();
    let guard = security.guard.clone().unwrap();
    let add_users = |roster: &mut rocketmq_auth::Roster| {
        for name in ["guest", "shop", "billing"] {
            roster.create_user(User::new(name, credentials(name).secret_key))?;
        }
        roster
            .put_policy("shop", Policy { entries: rights(&[Action::Pub]), ..Policy::default() })?;
        roster
            .put_policy("billing", Policy { entries: rights(&[Action::Sub]), ..Policy::default() })
    };
    guard.edit(add_users).unwrap();
    (builder.with_security(security).build().start().await.unwrap(), guard)
}

/// A host's service manager, which counts its calls and serves none.
#[derive(Default)]
struct Counter(AtomicUsize);

macro_rules! count_and_fail {
    ($($method:ident($($argument:ty),*) -> $output:ty;)*) => {
        #[async_trait]
        impl ServiceManager for Counter {
            $(async fn $method(&self, $(_: $argument),*) -> ProxyResult<$output> {
                self.0.fetch_add(1, Ordering::SeqCst);
                Err(ProxyError::new(Code::NotImplemented, "only counting"))
            })*

            async fn send(&self, _: &str, _: u32, _: rocketmq_common::Message<'_>) -> ProxyResult<proxy::Sent> {
                self.route("").await.map(|_| unreachable!())
            }

            async fn client_seen(&self, _: &Arc<proxy::Session>, _: &proxy::Notices) {
                self.0.fetch_add(1, Ordering::SeqCst);
            }

            async fn client_left(&self, _: &proxy::Session) {
                self.0.fetch_add(1, Ordering::SeqCst);
            }
        }
    };
}

count_and_fail! {
    route(&str) -> Arc<proxy::Route>;
    group(&str) -> Arc<GroupConfig>;
    receive(&proxy::Receive<'_>) -> Vec<proxy::Delivery>;
    ack(&proxy::Lease) -> ();
    change_invisible(&proxy::Lease, Duration, bool) -> Receipt;
    dead_letter(&proxy::Lease) -> ();
    pull(&proxy::Pull<'_>) -> proxy::Pulled;
    commit_offset(&str, &rocketmq_common::MessageQueue, u64) -> ();
    committed_offset(&str, &rocketmq_common::MessageQueue) -> Option<u64>;
    find_offset(&rocketmq_common::MessageQueue, proxy::Place) -> u64;
    end_transaction(&proxy::Verdict<'_>) -> ();
    recall(&RecallHandle) -> ();
    change_lite_subscription(&proxy::LiteChange<'_>) -> ();
}

/// Makes every RPC, and returns each one's name with whether the guard let it through.
async fn walk(proxy: &Proxy, user: Option<&str>) -> Vec<(&'static str, bool)> {
    let mut stubs = Client::connect(proxy, "c").await.0;
    let (topic, group, message_queue) = (named(TOPIC), named(GROUP), queue(TOPIC, "broker-a", 0));
    let (messages, mut outcomes) = (vec![message("text")], Vec::new());
    let mut note = |name, answer: String| {
        let is_denial = ["no credentials", "signature is wrong", " lacks "]
            .iter()
            .any(|it| answer.contains(it));
        outcomes.push((name, !is_denial));
    };
    macro_rules! ask {
        ($($name:literal $method:ident $request:ident { $($field:ident),* } $(.$next:ident())?;)*) => {$(
            let mut request = $request::default();
            $(request.$field = $field.clone();)*
            let answer = stubs.$method(signed(user, request)).await.unwrap().into_inner();
            $(let answer = { answer }.$next().await;)?
            note($name, format!("{answer:?}"));
        )*};
    }
    ask! {
        "QueryRoute" query_route QueryRouteRequest { topic };
        "SendMessage" send_message SendMessageRequest { messages };
        "EndTransaction" end_transaction EndTransactionRequest { topic };
        "RecallMessage" recall_message RecallMessageRequest { topic };
        "Heartbeat" heartbeat HeartbeatRequest { group };
        "QueryAssignment" query_assignment QueryAssignmentRequest { topic, group };
        "ReceiveMessage" receive_message ReceiveMessageRequest { message_queue, group }.next();
        "PullMessage" pull_message PullMessageRequest { message_queue, group }.next();
        "AckMessage" ack_message AckMessageRequest { topic, group };
        "ChangeInvisibleDuration" change_invisible_duration ChangeInvisibleDurationRequest { topic, group };
        "ForwardMessageToDeadLetterQueue" forward_message_to_dead_letter_queue ForwardMessageToDeadLetterQueueRequest { topic, group };
        "UpdateOffset" update_offset UpdateOffsetRequest { message_queue, group };
        "GetOffset" get_offset GetOffsetRequest { message_queue, group };
        "QueryOffset" query_offset QueryOffsetRequest { message_queue };
        "SyncLiteSubscription" sync_lite_subscription SyncLiteSubscriptionRequest { topic, group };
        "NotifyClientTermination" notify_client_termination NotifyClientTerminationRequest { group };
    }
    note("Telemetry", format!("{:?}", telemetry(proxy, user).await.next().await));
    outcomes
}

async fn telemetry(proxy: &Proxy, user: Option<&str>) -> tonic::Streaming<TelemetryCommand> {
    let command = Some(Command::Settings(consumer_settings(ClientType::SimpleConsumer)));
    let settings =
        stream::iter([TelemetryCommand { status: None, command }]).chain(stream::pending());
    Client::connect(proxy, "c")
        .await
        .0
        .telemetry(signed(user, settings))
        .await
        .unwrap()
        .into_inner()
}

async fn remoting(
    proxy: &Proxy,
    user: Option<&str>,
    request: &impl RemotingRequest,
) -> ResponseCode {
    let address = proxy.remoting_addr().unwrap().to_string();
    let connection = Tcp.connect(&address, Default::default(), Box::new(NoRequests)).await.unwrap();
    user.into_iter().for_each(|user| connection.sign_with(credentials(user).signer()));
    let reply = connection.call(request, b"text", PATIENCE).await.unwrap();
    connection.close();
    reply.status()
}

#[tokio::test]
async fn each_caller_passes_with_exactly_the_rpcs_that_its_rights_cover_and_no_other_reaches_the_host()
 {
    let (world, counter) = (World::local().await, Arc::new(Counter::default()));
    let (proxy, _) = guarded(world.builder(config()).with_service_manager(counter.clone())).await;

    for user in [None, Some("unknown"), Some("guest")] {
        assert!(walk(&proxy, user).await.iter().all(|(_, passed)| !passed), "{user:?}");
        let route = rocketmq_remoting::header::GetRoute { topic: TOPIC };
        assert_eq!(remoting(&proxy, user, &route).await, ResponseCode::NO_PERMISSION);
        assert_eq!(remoting(&proxy, user, &sending("broker-a")).await, ResponseCode::NO_PERMISSION);
    }
    assert_eq!(counter.0.load(Ordering::SeqCst), 0);

    let of_producers = ["SendMessage", "EndTransaction", "RecallMessage"];
    for (rpc, passed) in walk(&proxy, Some("shop")).await {
        assert_eq!(passed, of_producers.contains(&rpc) || rpc == "QueryRoute", "{rpc}");
    }
    for (rpc, passed) in walk(&proxy, Some("billing")).await {
        assert_eq!(passed, !of_producers.contains(&rpc), "{rpc}");
    }
    let all = walk(&proxy, Some("admin")).await;
    assert!(all.iter().all(|(_, passed)| *passed) && counter.0.load(Ordering::SeqCst) > 0);
    assert_eq!(all.len(), include_str!("../../proto/service.proto").matches("\n  rpc ").count());
}

#[tokio::test]
async fn a_revoked_user_loses_its_waiting_polls_and_its_telemetry_stream() {
    let world = World::local().await;
    world.create(TopicConfig::new(TOPIC, 1)).await;
    let (proxy, guard) = guarded(world.builder(config())).await;
    let (mut client, mut stream) =
        (Client::connect(&proxy, "c").await, telemetry(&proxy, Some("billing")).await);
    stream.next().await.unwrap().unwrap();
    let pop = Pop {
        topic: TOPIC,
        consumer_group: GROUP,
        max_messages: 1,
        invisible_time: 60_000,
        poll_time: 600_000,
        ..Pop::default()
    };

    let revoke = async {
        eventually(async || {
            proxy.metrics().snapshot().values().map(|it| it.in_flight).sum::<u64>() == 2
        })
        .await;
        guard.replace(<_>::default()).unwrap();
    };
    let receive = client.try_receive(signed(Some("billing"), receiving(PATIENCE)));
    let ((status, _), popped, ()) =
        tokio::join!(receive, remoting(&proxy, Some("billing"), &pop), revoke);

    assert_eq!((code(&status), popped), (Code::Unauthorized, ResponseCode::NO_PERMISSION));
    assert_eq!(stream.next().await.unwrap().unwrap_err().code(), tonic::Code::Unauthenticated);
}

#[tokio::test]
async fn in_cluster_mode_the_proxy_signs_its_own_calls_and_follows_the_brokers_users() {
    let mut security = SecurityConfig::with_administrator(&credentials("admin"));
    security.access.inner_credentials =
        Some(r#"{"accessKey":"inner","secretKey":"shared"}"#.into());
    let namesrv = NamesrvConfig { port: 0, security: security.clone(), ..NamesrvConfig::default() };
    let name_server =
        NameServer::start(namesrv, ServiceContext::current().child("namesrv")).unwrap();
    let (address, directory) = (name_server.address().to_string(), tempfile::tempdir().unwrap());

    // A proxy in local mode is a broker too, and its `[auth]` covers that broker.
    let mut settings = config();
    (settings.security, settings.cluster.namesrv_addr) = (security, Some(address.clone()));
    settings.cluster.metadata_cache_ttl = Duration::ZERO;
    let mut local = proxy::ProxyConfig { mode: ProxyMode::Local, ..settings.clone() };
    (local.local.store_root_dir, local.local.broker_listen_port) =
        (Some(directory.path().into()), Some(0));
    local.local.broker_name = Some("broker-a".into());
    let _broker = ProxyRuntime::builder(local).build().start().await.unwrap();
    let unsigned = ProxyRuntime::builder(settings.clone()).build().start().await.unwrap();
    settings.enable_acl_rpc_hook_for_cluster_mode = true;
    let proxy = ProxyRuntime::builder(settings).build().start().await.unwrap();

    let client = rocketmq_client::Client::builder(&address)
        .credentials(credentials("admin"))
        .timeout(PATIENCE);
    let client = client.build().unwrap();
    let admin = client.admin();
    admin.put_topic(&TopicConfig::new(TOPIC, 1)).await.unwrap();
    admin.create_user(&User::new("shop", credentials("shop").secret_key)).await.unwrap();
    admin.grant("shop", rights(&[Action::Pub, Action::Sub])).await.unwrap();
    let send = async |proxy, user| {
        let request = signed(Some(user), SendMessageRequest { messages: vec![message("text")] });
        code(
            &Client::connect(proxy, "c")
                .await
                .0
                .send_message(request)
                .await
                .unwrap()
                .into_inner()
                .status,
        )
    };
    eventually(async || send(&proxy, "shop").await == Code::Ok).await;
    assert_ne!(send(&unsigned, "admin").await, Code::Ok);
    assert_eq!(remoting(&proxy, Some("shop"), &sending("broker-a")).await, ResponseCode::SUCCESS);

    // The proxy's own rights do not let a client reach another topic's message by its position.
    let secret =
        client.producer().send(&rocketmq_client::Message::new("secrets", "text")).await.unwrap();
    let offset = i64::from_str_radix(&secret.offset_id[16..], 16).unwrap();
    for origin_topic in [None, Some(TOPIC), Some("secrets")] {
        let request = SendBack { group: GROUP, offset, origin_topic, ..SendBack::default() };
        assert_eq!(remoting(&proxy, Some("shop"), &request).await, ResponseCode::NO_PERMISSION);
    }

    admin.delete_user("shop").await.unwrap();
    eventually(async || send(&proxy, "shop").await == Code::Unauthorized).await;
}

#[tokio::test]
async fn only_its_own_user_ends_a_session() {
    let world = World::local().await;
    let (proxy, _) = guarded(world.builder(config())).await;
    let mut stubs = Client::connect(&proxy, "c").await.0;
    stubs.heartbeat(signed(Some("shop"), HeartbeatRequest::default())).await.unwrap();

    for (user, expected) in [("guest", Code::Forbidden), ("shop", Code::Ok)] {
        let goodbye = signed(Some(user), NotifyClientTerminationRequest::default());
        let answer = stubs.notify_client_termination(goodbye).await.unwrap().into_inner();
        assert_eq!(code(&answer.status), expected, "{user}");
    }
}
