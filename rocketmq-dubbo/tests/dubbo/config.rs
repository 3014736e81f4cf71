//! Properties, and the settings read from them.

use std::time::Duration;

use rocketmq_dubbo::config::{Cluster, LoadBalance, Plane, ThreadPool};
use rocketmq_dubbo::*;

fn consumer(text: &str) -> Result<ConsumerConfig, String> {
    let text: String =
        text.lines().map(|line| format!("reactor.dubbo.{}\n", line.trim())).collect();
    ConsumerConfig::from_properties(&Properties::parse(&text).unwrap())
        .map_err(|error| error.to_string())
}

fn with_variable(name: &str, value: &str) -> Properties {
    Properties::from_iter([("reactor.dubbo.timeout-ms", 800)])
        .with_variables([(name.into(), value.into())])
}

#[test]
fn the_two_profiles_have_their_documented_limits_and_a_key_overrides_them() {
    let limits = |text| {
        let config = consumer(text).unwrap();
        (
            config.max_inflight,
            config.connections_per_endpoint,
            config.async_workers,
            config.async_queue_capacity,
        )
    };

    assert_eq!(limits(""), (32, 1, 1, 32));
    assert_eq!(limits("runtime-profile=micro-dubbo"), (32, 1, 1, 32));
    assert_eq!(limits("runtime-profile=balanced-dubbo"), (512, 16, 8, 1024));
    assert_eq!(limits("runtime-profile=balanced-dubbo\nmax-inflight=7"), (7, 16, 8, 1024));
}

#[test]
fn a_profile_keeps_its_own_number_of_idle_connections_if_the_pool_has_as_many() {
    let idle = |text| consumer(text).unwrap().max_idle_connections_per_endpoint;

    assert_eq!(idle("native-connections-per-endpoint=4"), 1);
    assert_eq!(idle("runtime-profile=balanced-dubbo"), 16);
    assert_eq!(idle("runtime-profile=balanced-dubbo\nnative-connections-per-endpoint=4"), 4);
}

#[test]
fn the_other_defaults_of_a_consumer_are_the_documented_ones() {
    let config = consumer("").unwrap();
    let registry = config.registry.unwrap();

    assert_eq!(config.application_name, "rust-java-rest-dubbo-consumer");
    assert_eq!([config.check, config.lazy, config.registry_check, !config.enabled], [false; 4]);
    assert_eq!((config.cluster, config.plane), (Cluster::Failfast, Plane::Blocking));
    assert_eq!(
        [config.max_response_bytes, config.thread_stack_bytes, config.refreshes_at_once],
        [8_388_608, 262_144, 1]
    );
    assert_eq!(
        [
            config.timeout.unwrap_or(ConsumerConfig::DEFAULT_TIMEOUT),
            consumer("runtime-profile=balanced-dubbo").unwrap().timeout.unwrap(),
            config.idle_connection_ttl,
            registry.timeout,
            registry.session_timeout,
        ],
        [1000, 1200, 30_000, 3000, 30_000].map(Duration::from_millis)
    );
}

#[test]
fn every_consumer_key_reaches_its_field() {
    let config = consumer(
        "enabled=false
         application-name=orders-api
         transport=native
         protocol=dubbo
         serialization=hessian2
         providers=catalog-provider:20880, [::1]:20881
         timeout-ms=1
         retries=2
         check=true
         lazy=TRUE
         cluster=failover
         loadbalance=roundrobin
         max-inflight=3
         max-response-bytes=4
         heartbeat-ms=50
         native-async-transport=tokio-demux
         native-connections-per-endpoint=6
         native-max-idle-connections-per-endpoint=5
         native-idle-connection-ttl-ms=3600000
         native-async-workers=7
         native-async-queue-capacity=8
         native-thread-stack-bytes=131072",
    )
    .unwrap();

    assert_eq!(
        (config.enabled, config.check, config.lazy, &*config.application_name),
        (false, true, true, "orders-api")
    );
    assert_eq!(
        Vec::from_iter(config.providers.iter().map(|provider| &*provider.address)),
        ["catalog-provider:20880", "[::1]:20881"]
    );
    assert_eq!(
        (config.cluster, config.load_balance, config.plane),
        (Cluster::Failover, Some(LoadBalance::RoundRobin), Plane::TokioDemux)
    );
    assert_eq!(
        [config.timeout.unwrap(), config.heartbeat, config.idle_connection_ttl],
        [1, 50, 3_600_000].map(Duration::from_millis)
    );
    assert_eq!((config.retries, config.max_inflight, config.max_response_bytes), (Some(2), 3, 4));
    assert_eq!((config.max_idle_connections_per_endpoint, config.connections_per_endpoint), (5, 6));
    assert_eq!(
        (config.async_workers, config.async_queue_capacity, config.thread_stack_bytes),
        (7, 8, 131_072)
    );
}

#[test]
fn a_setting_that_cannot_take_effect_is_refused_with_the_way_forward() {
    for (line, advice) in [
        ("transport=official", "Use `native`"),
        ("connections=2", "native-connections-per-endpoint"),
        ("share-connections=2", "native-connections-per-endpoint"),
        ("serialization=kryo", "expected hessian2"),
        ("timeout-ms=1s", "whole number"),
        ("timeout-ms=0", "expected 1 to"),
        ("native-idle-connection-ttl-ms=999", "expected 1000 to 3600000"),
        ("native-thread-stack-bytes=8388609", "expected 131072 to 8388608"),
        ("native-max-idle-connections-per-endpoint=2", "expected 0 to 1"),
        ("providers=catalog", "not host:port"),
        ("timeout=5", "not a known setting"),
    ] {
        let error = consumer(line).unwrap_err();
        let key = line.split('=').next().unwrap();
        assert!(
            error.starts_with(&format!("reactor.dubbo.{key}")) && error.contains(advice),
            "{error}"
        );
    }
}

#[test]
fn the_environment_overrides_a_property_and_its_typos_are_caught() {
    let timeout = |name| {
        ConsumerConfig::from_properties(&with_variable(name, "1500"))
            .map(|config| config.timeout.unwrap().as_millis())
    };

    assert_eq!(timeout("REACTOR_DUBBO_TIMEOUT_MS").unwrap(), 1500);
    assert_eq!(timeout("UNRELATED").unwrap(), 800);
    assert_eq!(
        timeout("REACTOR_DUBBO_TIMEOUT").unwrap_err().to_string(),
        "REACTOR_DUBBO_TIMEOUT is not a known setting"
    );
    assert!(
        ProviderConfig::from_properties(&with_variable(
            "DUBBO_PROVIDER_PORT",
            "tcp://10.0.0.1:20880"
        ))
        .is_ok()
    );
    assert!(!format!("{:?}", with_variable("PASSWORD", "hunter2")).contains("hunter2"));
}

#[test]
fn a_provider_is_bounded_and_on_loopback_unless_told_otherwise() {
    let provider = |text: &str| {
        ProviderConfig::from_properties(&Properties::parse(text).unwrap())
            .map_err(|error| error.to_string())
    };
    let ProviderConfig { host, port, executor, .. } = provider("").unwrap();

    assert!(host.is_none() && port == 20880);
    assert_eq!(
        (
            executor.thread_pool,
            executor.core_threads,
            executor.max_threads,
            executor.queue_capacity
        ),
        (ThreadPool::Eager, 1, 8, 16)
    );
    assert_eq!((executor.idle_timeout, executor.io_threads), (Duration::from_secs(30), 1));
    let keys = "thread-pool=fixed core-threads=2 max-threads=3 queue-capacity=4 io-threads=5 \
        idle-timeout-ms=6000";
    let text: String =
        keys.split(' ').map(|key| format!("dubbo.provider.executor.{key}\n")).collect();
    let set = provider(&text).unwrap().executor;
    assert_eq!(
        [set.core_threads, set.max_threads, set.queue_capacity, set.io_threads],
        [2, 3, 4, 5]
    );
    assert_eq!((set.thread_pool, set.idle_timeout), (ThreadPool::Fixed, Duration::from_secs(6)));
    assert!(
        provider("dubbo.provider.executor.thread-pool=cached").unwrap_err().contains("no bound")
    );
    assert!(
        provider("dubbo.provider.executor.core-threads=9").unwrap_err().contains("expected 0 to 8")
    );
}

#[test]
fn properties_are_read_as_java_reads_them() {
    let text = "\u{FEFF}a=1\r\n# no\\\r\n ! no\r\n\r\n  b : two  \rc three\nlong=x,\\\n    y\nd\\=e=\\u4E2D\\uD83D\\uDE00\\\\\nf=";
    let properties = Properties::parse(text).unwrap();

    assert_eq!(
        ["a", "b", "c", "long", "d=e"].map(|key| properties.get(key).unwrap()),
        ["1", "two", "three", "x,y", "中😀\\"]
    );
    assert_eq!(properties.get("f"), None);
    assert!(Properties::parse("path=C:\\users").is_err());
}

#[test]
fn a_file_may_be_in_utf_16_or_have_comments_in_any_encoding() {
    let load = |bytes: &[u8]| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        Properties::load(&file).map(|properties| properties.get("a").unwrap().to_owned())
    };

    assert_eq!(load(b"\xFF\xFEa\0=\0\xE9\0").unwrap(), "é");
    assert_eq!(load(b"# caf\xE9\na=1").unwrap(), "1");
    assert_eq!(load(b"b=0\n\xEF\xBB\xBFa=1").unwrap(), "1");
    for garbled in [&b"a=caf\xE9"[..], b"\xA0a=1", b"a\0=\0b\0"] {
        assert!(load(garbled).unwrap_err().to_string().ends_with("as UTF-8"));
    }
}
