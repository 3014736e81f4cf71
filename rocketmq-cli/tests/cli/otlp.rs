//! What the real process sends to a collector.

use std::fs::{self, File};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use rocketmq_stack::auth::{Action, Credentials, Entry, User};
use rocketmq_stack::client::Client;
use rocketmq_stack::common::{Records, property};
use rocketmq_stack::proxy::proto::{self, Code};
use rocketmq_stack::proxy::{Channel, ProxyConfig, ProxyMode, ProxyRuntime};
use rocketmq_stack::remoting::header::{GetRoute, Pop, Pull, SendMessage};
use rocketmq_stack::remoting::{
    Frame, NoRequests, Options, Pool, Request, RequestCode, ResponseCode, Tcp,
};
use rocketmq_stack::runtime::config::Bounded;
use rocketmq_stack::runtime::observe::Exporter;
use rustix::process::Signal;
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpSocket};
use tokio::process::Command;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;

use crate::collector::{Collector, only};
use crate::server::{PATIENCE, SERVE, Server, rocketmq};

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const PRODUCER: &str = "b7ad6b7169203331";
const EVERY_SPAN: &str = "[observability.traces]\nsampleRatio = 1\n";
/// Exports metrics only at the end, and waits a day for any answer.
const PATIENT: &str = "[observability.metrics]\nexportIntervalMillis = 86400000\n\
    exportTimeoutMillis = 86400000\n[observability.otlp]\ntimeoutMillis = 86400000\n";

/// `rocketmq` with `settings`, exporting all three signals to `endpoint`.
fn exporting(directory: &TempDir, arguments: &str, settings: &str, endpoint: &str) -> Command {
    fs::write(directory.path().join("settings.toml"), settings).unwrap();
    let mut command = rocketmq(directory.path(), &format!("{arguments} -c settings.toml"));
    command
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
        .env("RUST_LOG", "info")
        .stderr(File::create(directory.path().join("stderr")).unwrap());
    command
}

/// `rocketmq serve` with `settings` and a collector. A loaded machine makes it lose no export.
async fn observed(settings: &str) -> (TempDir, Collector, Server) {
    let (directory, collector) = (TempDir::new().unwrap(), Collector::start(None).await);
    let settings = format!("{settings}\n{PATIENT}");
    let server =
        Server::start(&mut exporting(&directory, SERVE, &settings, &collector.endpoint)).await;
    (directory, collector, server)
}

/// Stopping exports what is left.
async fn stop(server: Server) {
    server.signal(Signal::TERM);
    assert!(server.wait().await.success());
}

async fn call(address: &str, request: &impl Request, body: &[u8]) -> Frame {
    Pool::default().call(address, request, body, PATIENCE).await.unwrap()
}

async fn send(server: &Server, topic: &str, properties: &str, body: &str) -> ResponseCode {
    let request = SendMessage {
        producer_group: "p",
        topic,
        default_topic: "TBW102",
        default_topic_queues: 1,
        properties,
        ..Default::default()
    };
    call(server.broker(), &request, body.as_bytes()).await.status()
}

/// The `traceparent` of each message of the topic `t`, as the group `pulling` is given them.
async fn pull_contexts(server: &Server) -> Vec<Option<String>> {
    let (consumer_group, sys_flag) = ("pulling", Pull::HAS_SUBSCRIPTION);
    let pull =
        Pull { consumer_group, topic: "t", max_messages: 32, sys_flag, ..Default::default() };
    let records = call(server.broker(), &pull, &[]).await.body;
    let records = Records(&records).map(Result::unwrap);
    records.map(|it| it.properties().get(property::TRACEPARENT).map(String::from)).collect()
}

/// Sends a message of the producer's trace to the topic `t`, over gRPC.
async fn send_over_grpc(address: &str) {
    let system = proto::SystemProperties {
        message_id: "01AB".into(),
        trace_context: Some(context("01")),
        ..Default::default()
    };
    let message = proto::Message {
        topic: Some(proto::Resource::named("t")),
        system_properties: Some(system),
        body: "grpc".into(),
        ..Default::default()
    };
    let mut client = Channel::connect(address, "c").await.unwrap();
    let reply = client.send_message(proto::SendMessageRequest { messages: vec![message] }).await;
    assert_eq!(reply.unwrap().into_inner().status.unwrap().code(), Code::Ok);
}

fn context(flags: &str) -> String {
    format!("00-{TRACE}-{PRODUCER}-{flags}")
}

fn in_trace(flags: &str) -> String {
    format!("traceparent\u{1}{}\u{2}", context(flags))
}

#[tokio::test]
async fn metrics_and_logs_match_the_traffic_and_say_whose_they_are() {
    let resource = "[observability]\nenvironment = 'test'\nserviceInstanceId = 'one'\n\
        resourceAttributes = { zone = 'a' }";
    let (_directory, collector, server) = observed(resource).await;
    for body in ["a", "bb", "ccc"] {
        assert_eq!(send(&server, "t", "", body).await, ResponseCode::SUCCESS);
    }
    pull_contexts(&server).await;
    send_over_grpc(server.address("gRPC")).await;
    call(server.address("name server"), &GetRoute { topic: "absent" }, &[]).await;
    stop(server).await;

    let points = collector.points();
    for (query, kind, value) in [
        ("messages_in_total node_type=broker topic=t message_type=normal", "counter", "4"),
        ("messages_out_total topic=t consumer_group=pulling", "counter", "3"),
        ("message_size topic=t", "histogram", "4"),
        (
            "rpc_latency unit=milliseconds node_type=broker request_code=send_message_v2",
            "histogram",
            "3",
        ),
        (
            "rpc_latency node_type=proxy protocol_type=grpc request_code=sendmessage",
            "histogram",
            "1",
        ),
        ("rpc_latency node_type=nameserver response_code=topic_not_exist", "histogram", "1"),
        ("proxy_up", "gauge", "1"),
        ("telemetry_lost_total signal=logs", "counter", "0"),
    ] {
        let point = only(&points, &format!("name=rocketmq_{query}"));
        assert_eq!([&point["kind"], &point["value"]], [kind, value], "{query}");
    }
    let bytes = &only(&points, "name=rocketmq_throughput_in_total")["value"];
    assert_eq!(&only(&points, "name=rocketmq_message_size")["sum"], bytes);

    let logs = collector.logs();
    only(&logs, "level=INFO body=registered");
    let whose = "service.name=rocketmq-broker service.instance.id=one zone=a \
        deployment.environment.name=test";
    assert!(points.iter().chain(&logs).all(|item| item.is(whose)));
}

#[tokio::test]
async fn the_series_of_many_topics_come_in_several_requests_and_none_is_missing() {
    let (_directory, collector, server) = observed("").await;
    let topics: Vec<_> = (0..400).map(|number| format!("t{number}")).collect();
    for some in topics.chunks(50) {
        join_all(some.iter().map(|topic| send(&server, topic, "", "x"))).await;
    }
    stop(server).await;

    let points = collector.points();
    for name in ["messages_in_total value=1", "throughput_in_total", "message_size value=1"] {
        assert_eq!(points.iter().filter(|it| it.is(&format!("name=rocketmq_{name}"))).count(), 400);
    }
    assert!(collector.exports.lock().iter().filter(|it| it.path.contains("metrics")).count() > 1);
}

#[tokio::test]
async fn a_trace_runs_from_a_send_to_each_of_its_deliveries() {
    let (_directory, collector, server) = observed(EVERY_SPAN).await;
    send(&server, "t", &in_trace("01"), "1").await;
    send(&server, "t", &in_trace("00"), "22").await;
    send(&server, "t", "KEYS\u{1}k\u{2}", "333").await;
    send(&server, "no good", "", "4444").await;
    let contexts = pull_contexts(&server).await;
    let pop = Pop {
        consumer_group: "popping",
        topic: "t",
        queue_id: -1,
        max_messages: 32,
        invisible_time: 30_000,
        ..Default::default()
    };
    call(server.broker(), &pop, &[]).await.success().unwrap();
    stop(server).await;

    let spans = collector.spans();
    let [continued, unsampled, begun] =
        [1, 2, 3].map(|size| format!("messaging.message.body.size={size}"));
    only(&spans, &format!("name=store_t {continued} trace={TRACE} parent={PRODUCER} error="));
    let root = only(&spans, &format!("name=store_t {begun} parent="));
    let (trace, id) = (&root["trace"], &root["id"]);
    for group in ["pulling", "popping"] {
        let deliver = format!("name=deliver_t messaging.consumer.group.name={group}");
        only(&spans, &format!("{deliver} {continued} trace={TRACE} parent={PRODUCER}"));
        only(&spans, &format!("{deliver} {begun} trace={trace} parent={id}"));
    }
    assert_eq!(contexts, [context("01"), context("00"), format!("00-{trace}-{id}-01")].map(Some));
    assert!(!spans.iter().any(|span| span.is(&unsampled)));
    assert!(!root.keys().any(|key| key.ends_with("message.id") || key.ends_with("keys")));
    assert!(only(&spans, "name=store_no_good")["error"].contains("topic"));
}

#[tokio::test]
async fn the_keys_of_traces_choose_what_spans_and_messages_carry() {
    let choices = "propagateContext = false\nrecordMessageId = true\nrecordMessageKeys = true\n\
        recordBodySize = false";
    let (_directory, collector, server) = observed(&format!("{EVERY_SPAN}{choices}")).await;
    send(&server, "t", &format!("{}UNIQ_KEY\u{1}A1\u{2}KEYS\u{1}k\u{2}", in_trace("01")), "x")
        .await;
    send(&server, "t", "", "x").await;
    assert_eq!(pull_contexts(&server).await, [Some(context("01")), None]);
    stop(server).await;

    let (spans, message) =
        (collector.spans(), "messaging.message.id=A1 messaging.rocketmq.message.keys=k");
    for name in ["store_t", "deliver_t"] {
        let span = only(&spans, &format!("name={name} {message} parent="));
        assert!(span["trace"] != TRACE && !span.contains_key("messaging.message.body.size"));
    }
}

#[tokio::test]
async fn a_proxy_before_a_cluster_exports_for_itself_and_joins_the_producers_trace() {
    let (_directory, collector, server) = observed("[observability.traces]\nsampleRatio = 0").await;
    send(&server, "t", "", "makes the topic").await;
    let mut config = ProxyConfig { mode: ProxyMode::Cluster, ..ProxyConfig::default() };
    config.grpc.listen_addr = "127.0.0.1:0".parse().unwrap();
    config.cluster.namesrv_addr = Some(server.address("name server").into());
    let settings = &mut config.observability;
    (settings.metrics, settings.traces) = (Exporter::OtlpGrpc, Exporter::OtlpGrpc);
    settings.otlp_timeout = Bounded::new(60_000).unwrap();
    settings.export_timeout = settings.otlp_timeout;
    settings.endpoint = Some(collector.endpoint.clone());
    let proxy = ProxyRuntime::builder(config).build().start().await.unwrap();
    send_over_grpc(&proxy.grpc_addr().to_string()).await;
    pull_contexts(&server).await;
    proxy.shutdown().await.unwrap();
    stop(server).await;

    let spans = collector.spans();
    for (service, name) in
        [("proxy", "proxy_SendMessage"), ("broker", "store_t"), ("broker", "deliver_t")]
    {
        let place = format!("trace={TRACE} parent={PRODUCER} messaging.destination.name=t");
        only(&spans, &format!("service.name=rocketmq-{service} name={name} {place} error="));
    }
    assert_eq!(spans.len(), 3);
    only(
        &collector.points(),
        "service.name=rocketmq-proxy name=rocketmq_proxy_up proxy_mode=cluster",
    );
}

#[tokio::test]
async fn a_name_server_exports_over_tls_with_its_headers_and_at_its_interval() {
    let (directory, made) = (
        TempDir::new().unwrap(),
        rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap(),
    );
    fs::write(directory.path().join("cert.pem"), made.cert.pem()).unwrap();
    let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    #[allow(deprecated, reason = "the other provider needs a C++ toolchain")]
    let tls = ServerConfig::builder_with_provider(ring::default_provider().into());
    let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let mut tls = tls.with_single_cert(vec![made.cert.der().clone()], key).unwrap();
    tls.alpn_protocols = vec![b"h2".into()];
    let collector = Collector::start(Some(Arc::new(tls).into())).await;
    let settings =
        format!("{EVERY_SPAN}{PATIENT}headers.x-token = 'a b'").replacen("86400000", "50", 1);
    let mut command = exporting(&directory, "namesrv --port 0", &settings, &collector.endpoint);
    let server = Server::start(command.env("SSL_CERT_FILE", "cert.pem")).await;

    call(server.address("ready"), &GetRoute { topic: "t" }, &[]).await;
    let exported_twice = async {
        while collector.points().iter().filter(|it| it.is("name=rocketmq_namesrv_up")).count() < 2 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, exported_twice).await.unwrap();
    stop(server).await;

    let span = "name=nameserver_get_routeinfo_by_topic rocketmq.response_code=topic_not_exist";
    only(&collector.spans(), &format!("service.name=rocketmq-namesrv {span}"));
    assert!(!collector.logs().is_empty());
    assert!(collector.exports.lock().iter().all(|export| export.headers["x-token"] == "a b"));
}

#[tokio::test]
async fn a_collector_that_refuses_or_never_answers_holds_up_no_request_and_no_shutdown() {
    let (refusing, hanging) =
        (TcpSocket::new_v4().unwrap(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    refusing.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    // An export may wait for a day, so whatever waited for one would never end.
    let settings = format!("{EVERY_SPAN}{PATIENT}").replacen("86400000", "10", 1);
    let run = async |address| {
        let directory = TempDir::new().unwrap();
        let mut command = exporting(&directory, SERVE, &settings, &format!("http://{address}"));
        let server = Server::start(command.env("ROCKETMQ_SHUTDOWN_TIMEOUT_SECONDS", "10")).await;
        for _ in 0..32 {
            assert_eq!(send(&server, "t", "", "x").await, ResponseCode::SUCCESS);
        }
        // More spans than their queue holds.
        for _ in 0..300 {
            assert_eq!(pull_contexts(&server).await.len(), 32);
        }
        stop(server).await;
        fs::read_to_string(directory.path().join("stderr")).unwrap()
    };
    let (log, _) =
        tokio::join!(run(refusing.local_addr().unwrap()), run(hanging.local_addr().unwrap()));
    assert_eq!(log.matches("cannot export metrics").count(), 1, "{log}");
}

#[tokio::test]
async fn the_exporter_log_needs_no_collector() {
    let directory = TempDir::new().unwrap();
    let settings =
        format!("{EVERY_SPAN}exporter = 'log'\n[observability.logs]\nexporter = 'log'\n{PATIENT}");
    let mut command = exporting(&directory, SERVE, &settings, "");
    let stdout = File::create(directory.path().join("stdout")).unwrap();
    let child = command.env("ROCKETMQ_METRICS_EXPORTER", "log").stdout(stdout).spawn().unwrap();
    let read = |name| fs::read_to_string(directory.path().join(name)).unwrap();
    let ready = async {
        loop {
            match read("stdout")
                .split_inclusive('\n')
                .find(|it| it.starts_with("RocketMQ") && it.ends_with('\n'))
            {
                Some(line) => return line.to_owned(),
                None => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    };
    let server = Server { child, ready_line: tokio::time::timeout(PATIENCE, ready).await.unwrap() };
    send(&server, "t", &in_trace("01"), "x").await;
    stop(server).await;

    let log = read("stderr");
    assert!(log.contains(&format!("span store t context=00-{TRACE}-")), "{log}");
    assert!(log.contains("rocketmq_telemetry: rocketmq_messages_in_total{"), "{log}");
    let is_registration = |event: serde_json::Value| event["message"] == "registered";
    assert!(read("stdout").lines().flat_map(serde_json::from_str).any(is_registration));
}

#[tokio::test]
async fn no_secret_is_exported_even_after_a_super_user_has_turned_up_the_log() {
    let settings = r#"
        [broker]
        authenticationEnabled = true
        authorizationEnabled = true
        authConfigPath = 'auth'
        initAuthenticationUser = '{"username": "admin", "password": "hunter2-admin"}'
        [logging]
        reload.enabled = true
        [observability.otlp.headers]
        authorization = 'hunter2-token'
    "#;
    let (directory, collector, server) = observed(&format!("{settings}{EVERY_SPAN}")).await;
    let credentials = |user: &str| Credentials::new(user, format!("hunter2-{user}"));
    let client = |user| {
        let builder = Client::builder(server.address("name server")).timeout(PATIENCE);
        builder.credentials(credentials(user)).build().unwrap()
    };
    let ask = async |user, code: RequestCode, body: &str| {
        let pool =
            Pool::new(credentials(user).sign(Arc::new(Tcp)), Options::default(), |_| NoRequests);
        pool.call(server.broker(), &code, body.as_bytes(), PATIENCE).await.unwrap()
    };
    let change = async |user, keys| ask(user, RequestCode::UpdateBrokerConfig, keys).await.status();

    let admin = client("admin").admin();
    admin.create_user(&User::new("clerk", "hunter2-clerk")).await.unwrap();
    admin.grant("clerk", [Entry::allow("Cluster:*", &[Action::Update]).unwrap()]).await.unwrap();
    for (user, keys, expected) in [
        ("clerk", "logFilter=info,rocketmq_store=debug", ResponseCode::SUCCESS),
        ("clerk", "logFilter=trace", ResponseCode::NO_PERMISSION),
        ("clerk", "logFilterRestore=true", ResponseCode::SUCCESS),
        ("admin", "logFilter=trace\nlogFilterTtlSeconds=59", ResponseCode::INVALID_PARAMETER),
        ("admin", "logFilter=trace\nbrokerPermission=4", ResponseCode::INVALID_PARAMETER),
        ("admin", "logFilterReason=none", ResponseCode::INVALID_PARAMETER),
        ("admin", "logFilter=trace\nlogFilterReason=a test", ResponseCode::SUCCESS),
    ] {
        assert_eq!(change(user, keys).await, expected, "{user}: {keys}");
    }
    admin.create_user(&User::new("shop", "hunter2-shop")).await.unwrap();
    let message = rocketmq_stack::client::Message::new("t", "hunter2-body").keys(["hunter2-key"]);
    client("admin").producer().send(&message).await.unwrap();
    client("shop").producer().send(&message).await.unwrap_err();
    let properties = ask("admin", RequestCode::GetBrokerConfig, "").await.success().unwrap().body;
    stop(server).await;

    let log = fs::read_to_string(directory.path().join("stderr")).unwrap();
    assert!(log.contains("TRACE"), "{log}");
    let audit = r#"sets the log filter to `trace` for 1800 s; reason Some("a test")"#;
    assert!(
        collector.logs().iter().any(|it| it.0["body"].starts_with(audit) && it.is("user=admin"))
    );
    only(&collector.spans(), "name=store_t");
    let exports = collector.exports.lock();
    assert!(exports.iter().all(|export| export.headers["authorization"] == "hunter2-token"));
    let all = exports.iter().map(|export| &*export.message).chain([log.as_bytes(), &properties]);
    for bytes in all {
        assert!(!String::from_utf8_lossy(bytes).contains("hunter2"));
    }
}
