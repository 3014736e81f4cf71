//! Configuration files, and the binary's options.

use std::process::Command;
use std::time::Duration;

use rocketmq_proxy::{ProxyConfig, ProxyMode};

const TOML: &str = r#"
mode = "local"
[grpc]
listenAddr = "0.0.0.0:9081"
useEndpointPortFromRequest = false
[local]
brokerName = "007"
[session]
clientTtlMs = 90000
[auth]
authenticationEnabled = false
aclFile = ""
"#;

const YAML: &str = "
mode: LOCAL
grpc:
  listenAddr: 0.0.0.0:9081   # every interface
  useEndpointPortFromRequest: false
remoting:
local:
  brokerName: 007
session:
  clientTtlMs: 90000
";

const JSON: &str =
    "\u{feff}{\r\n\t\"mode\": \"local\",\r\n\t\"grpc\": {\"listenAddr\": \"0.0.0.0:9081\",
    \"useEndpointPortFromRequest\": false}, \"local\": {\"brokerName\": \"007\"},
    \"cluster\": {\"namesrvAddr\": null}, \"session\": {\"clientTtlMs\": 90000}}";

fn load(name: &str, text: &str) -> Result<(ProxyConfig, Vec<String>), String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, text).unwrap();
    let loaded =
        ProxyConfig::load(&path).map_err(|error| format!("{:?} {}", error.line, error.problem))?;
    Ok((loaded.config, loaded.report.warnings.into_iter().map(|warning| warning.key).collect()))
}

fn run(arguments: &[&str]) -> (Option<i32>, String, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_rocketmq-proxy-rust"))
        .args(arguments)
        .env_clear()
        .output()
        .unwrap();
    (
        output.status.code(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[test]
fn the_three_formats_and_the_printed_form_say_the_same() {
    let mut expected = ProxyConfig { mode: ProxyMode::Local, ..ProxyConfig::default() };
    expected.grpc.listen_addr = "0.0.0.0:9081".parse().unwrap();
    expected.grpc.use_endpoint_port_from_request = false;
    expected.local.broker_name = Some("007".into());
    expected.session.client_ttl = Duration::from_secs(90);

    for (name, text) in
        [("p.toml", TOML), ("p.YML", YAML), ("p.json", JSON), ("p.toml", &expected.to_toml())]
    {
        assert_eq!(load(name, text), Ok((expected.clone(), vec![])), "{name}");
        let tabbed = text.replace(": ", ":\t").replace("{\r\n", "{\r\n\t// 配置\r\n");
        assert_eq!(load(name, &tabbed), Ok((expected.clone(), vec![])), "{name}");
    }
}

#[test]
fn the_file_of_apaches_proxy_loads_and_warns_of_what_is_not_done() {
    let text = r#"{"rocketMQClusterName": "east", "proxyMode": "LOCAL", "grpcServerPort": 9081,
        "maxMessageSize": 16777216, "grpcThreadPoolNums": 64, "traceOn": true}"#;
    let (config, warnings) = load("rmq-proxy.json", text).unwrap();

    assert_eq!((config.mode, &*config.cluster.broker_cluster_name), (ProxyMode::Local, "east"));
    assert_eq!(
        (config.grpc.listen_addr.to_string(), config.remoting.enabled),
        ("127.0.0.1:9081".into(), true)
    );
    assert!(
        config.grpc.max_body_size == 16 << 20 && config.grpc.max_encoding_message_size > 16 << 20
    );
    assert_eq!(warnings, ["traceOn"]);
}

#[test]
fn a_fault_in_a_file_is_named_with_its_line() {
    for (name, text, expected) in [
        (
            "p.yaml",
            "grpc:\n  listenAdr: x",
            "Some(2) unknown key `grpc.listenAdr`; the nearest valid key is `grpc.listenAddr`",
        ),
        ("p.yaml", "mode: local\nmode: local", "Some(2) `mode` is already set on line 1"),
        (
            "p.yaml",
            "cluster:\n  namesrvAddr: [a, b]",
            "Some(2) `cluster.namesrvAddr` must be a string",
        ),
        ("p.toml", "[runtime]\nroutePermits = 0", "Some(2) `runtime.routePermits`: expected 1 to"),
        (
            "p.toml",
            "[auth]\nauthenticationEnabled = 1",
            "Some(2) `auth.authenticationEnabled`: expected",
        ),
        (
            "p.json",
            "{\"authenticationProvider\": \"Mine\"}",
            "Some(1) `authenticationProvider` is refused",
        ),
        ("p.json", "{\"mode\": \"local\"", "Some("),
        ("p.ini", "", "None the name must end in .toml, .yaml, .yml or .json"),
    ] {
        let error = load(name, text).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn options_override_the_file_in_what_is_printed() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("proxy.toml");
    std::fs::write(&path, TOML).unwrap();
    let options = "--mode cluster --namesrvAddr 127.0.0.1:1 --grpcListenAddr localhost:2 --enableRemoting \
        --remotingListenAddr [::1]:3 --printConfig -c";
    let (status, printed, _) =
        run(&[options.split_whitespace().collect(), vec![path.to_str().unwrap()]].concat());

    let (config, _) = load("printed.toml", &printed).unwrap();
    assert_eq!((status, config.mode, config.remoting.enabled), (Some(0), ProxyMode::Cluster, true));
    assert_eq!(
        format!("{} {}", config.grpc.listen_addr, config.remoting.listen_addr),
        "127.0.0.1:2 [::1]:3"
    );
    assert_eq!(config.cluster.namesrv_addr.as_deref(), Some("127.0.0.1:1"));
    assert_eq!(config.session.client_ttl, Duration::from_secs(90));
}

#[test]
fn every_key_of_a_section_is_read_and_printed_back() {
    let text = "grpc.maxDecodingMessageSize = 200001\ngrpc.maxEncodingMessageSize = 200002
        grpc.concurrencyLimitPerConnection = 3\ncluster.instanceName = 'i'
        cluster.mqClientApiTimeoutMs = 4\ncluster.queryAssignmentStrategyName = 'AVG_BY_CIRCLE'
        cluster.producerGroupPrefix = 'P'\ncluster.sendMessageTimeoutMs = 5
        cluster.routeCacheTtlMs = 6\ncluster.metadataCacheTtlMs = 7
        local.brokerClusterName = 'c'\nlocal.brokerIp = '127.0.0.2'\nlocal.brokerListenPort = 8
        local.storeRootDir = 'd'\nruntime.routePermits = 9\nruntime.producerPermits = 10
        runtime.consumerPermits = 11\nruntime.clientManagerPermits = 12
        session.receiptHandleTtlMs = 60013\nsession.autoRenewEnabled = false
        session.minLongPollingTimeoutMs = 14\nsession.maxLongPollingTimeoutMs = 15";
    let printed = load("p.toml", text).unwrap().0.to_toml().replace('"', "'");

    for (section, assignment) in text.lines().map(|line| line.trim().split_once('.').unwrap()) {
        let (_, table) = printed.split_once(&format!("[{section}]")).unwrap();
        let mut lines = table.lines().take_while(|line| !line.starts_with('['));
        assert!(lines.any(|line| line == assignment), "{section}.{assignment}");
    }
}

#[test]
fn credentials_are_neither_printed_nor_debugged() {
    let text = r#"[auth]
        authenticationEnabled = true
        initAuthenticationUser = '{"username":"admin","password":"hunter2"}'
        innerClientAuthenticationCredentials = '{"accessKey":"proxy","secretKey":"hunter2"}'"#;
    let (config, _) = load("p.toml", text).unwrap();

    assert!(!format!("{config:?} {}", config.to_toml()).contains("hunter2"));
}

#[test]
fn cluster_mode_without_name_servers_says_what_to_give() {
    let (status, _, error) = run(&["--grpcListenAddr", "127.0.0.1:0"]);

    assert_eq!(status, Some(70));
    assert!(error.contains("--namesrvAddr"), "{error}");
}

#[test]
fn the_manual_lists_every_key_with_its_default() {
    let reference = ProxyConfig::key_reference();

    assert!(
        include_str!("../../../docs/proxy.md").contains(&reference),
        "docs/proxy.md should hold:\n{reference}"
    );
}
