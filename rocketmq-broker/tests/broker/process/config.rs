//! Reading, refusing and validating configuration files.

use std::path::Path;
use std::time::Duration;

use rocketmq_broker::config::{BrokerConfig, Format, Source, ValidatedBrokerConfig};
use rocketmq_broker::{Flush, Settings};
use serde_json::json;

/// What a team that runs Apache's broker typically has.
const JAVA: &str = "\
# Production, rack 7
brokerClusterName = Shop
brokerName = shop-1
brokerId = 0
brokerIP1 = 10.1.2.3
namesrvAddr = ns1:9876;ns2:9876
storePathRootDir = /data/mq
deleteWhen = 04
fileReservedTime = 48
brokerRole = ASYNC_MASTER
flushDiskType = ASYNC_FLUSH
messageDelayLevel = 1s 90s 2m 1d
sendMessageThreadPoolNums = 32
aclEnable = false
storeType = default
";

const TOML: &str = r#"
[broker]
brokerIp1 = "10.1.2.3"
namesrvAddr = "ns1:9876;ns2:9876"
brokerIdentity = { brokerClusterName = "Shop", brokerName = "shop-1" }
[store]
storePathRootDir = "/data/mq"
fileReservedTime = 0x30
flushDiskType = "ASYNC_FLUSH"
messageDelayLevel = "1s 90s 2m 1d"
"#;

fn load(name: &str, bytes: impl AsRef<[u8]>) -> Result<ValidatedBrokerConfig, String> {
    let source = Source::parse(name, Format::of(name.as_ref()).unwrap(), bytes.as_ref());
    source
        .and_then(BrokerConfig::from_source)
        .and_then(BrokerConfig::validate)
        .map_err(|error| error.to_string())
}

fn values(name: &str, bytes: impl AsRef<[u8]>) -> Vec<(String, String)> {
    load(name, bytes).unwrap().sections().values()
}

#[test]
fn the_defaults_are_those_of_the_core_and_stay_on_loopback() {
    let config = ValidatedBrokerConfig::default();
    assert_eq!(config.settings(), Settings::default());
    assert_eq!(config.listeners()[0].bind.to_string(), "127.0.0.1:10911");
}

#[test]
fn a_file_of_apaches_means_the_same_as_its_toml() {
    let config = load("b.conf", JAVA).unwrap();
    let settings = config.settings();
    assert_eq!((&*settings.cluster_name, &*settings.broker_name), ("Shop", "shop-1"));
    assert_eq!(settings.retention, Duration::from_secs(48 * 3600));
    assert_eq!(settings.store.flush, Flush::Async { interval: Duration::from_millis(500) });
    assert_eq!(settings.delay_levels, [1, 90, 120, 86_400].map(Duration::from_secs));
    assert_eq!(config.commit_log().to_str(), Some("/data/mq/commitlog"));
    assert_eq!(config.listeners()[0].bind.to_string(), "0.0.0.0:10911");
    assert_eq!(values("b.conf", JAVA), values("b.toml", TOML));
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    for (name, text) in [("b.conf", JAVA), ("b.toml", TOML)] {
        let windows = format!("\u{feff}{}", text.replace('\n', " \t\r\n"));
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let gbk_comment = [b"# \xc5\xe4\xd6\xc3\n", text.as_bytes()].concat();
        for saved in
            [windows.into_bytes(), utf16, gbk_comment, text.replace('\n', "\r").into_bytes()]
        {
            assert_eq!(values(name, saved), values(name, text));
        }
    }
}

#[test]
fn the_report_accounts_for_every_key_and_quotes_no_value() {
    let config = load("b.conf", JAVA).unwrap();
    let report = serde_json::to_value(config.sections().report()).unwrap();
    let entries = report["entries"].as_array().unwrap();
    let entry = |key: &str| {
        let entry = entries.iter().find(|entry| entry["originalKey"] == key).unwrap();
        json!([entry["status"], entry["canonicalKey"], entry["owner"]])
    };

    assert_eq!(entries.len(), JAVA.lines().count() - 1);
    assert_eq!(entry("flushDiskType"), json!(["mapped", "store.flushDiskType", "store"]));
    assert_eq!(entry("brokerIP1"), json!(["renamed", "broker.brokerIp1", "broker.network"]));
    let roots = "broker.storePathRootDir+store.storePathRootDir";
    assert_eq!(entry("storePathRootDir"), json!(["alternative-equivalent", roots, "broker+store"]));
    assert_eq!(entry("sendMessageThreadPoolNums"), json!(["not-applicable", null, null]));
    assert_eq!(entry("deleteWhen"), json!(["unsupported", null, null]));
    assert_eq!(
        report["warnings"],
        json!([{"key": "deleteWhen", "action": "data is deleted when it expires, at any hour"}])
    );
    assert!(!report.to_string().contains("/data/mq"));
}

#[test]
fn a_mistake_is_reported_with_its_file_and_line_and_the_way_out() {
    let nearest =
        |key: &str, valid: &str| format!("unknown key `{key}`; the nearest valid key is `{valid}`");
    for (name, line, problem) in [
        ("b.conf", "flushDisktype=SYNC_FLUSH", nearest("flushDisktype", "flushDiskType")),
        ("b.conf", "aclEnabled=true", nearest("aclEnabled", "aclEnable")),
        ("b.toml", "listenPort = 1", nearest("listenPort", "broker.listenPort")),
        (
            "b.toml",
            "broker.brokerName = 'a'",
            nearest("broker.brokerName", "broker.brokerIdentity.brokerName"),
        ),
        (
            "b.toml",
            "broker.metricsExporterType = 'PROM'",
            nearest("broker.metricsExporterType", "observability.metrics.exporter"),
        ),
        (
            "b.toml",
            "broker.compactionScheduleInternal = 1",
            nearest("broker.compactionScheduleInternal", "store.compactionScheduleInternal"),
        ),
        ("b.toml", "broker.listeners.out.listenPrt = 1", nearest("listenPrt", "listenPort")),
        (
            "b.conf",
            "listenPort=70000",
            r#"`listenPort`: expected a port, 0 to 65535, found "70000""#.into(),
        ),
        ("b.conf", "fileReservedTime=0", "`fileReservedTime`: expected 1 to 1000000".into()),
        (
            "b.conf",
            "storePathRootDir=/data # big disk",
            "`storePathRootDir`: expected a path, without".into(),
        ),
        ("b.conf", "brokerId=1", "`broker.brokerIdentity.brokerId`: a master's id is 0".into()),
        (
            "b.conf",
            "haListenPort=10909",
            "`store.haListenPort`: port 10909 is already taken".into(),
        ),
        (
            "b.conf",
            "listenPort=2",
            "`broker.listenPort`: there is no room for the fast port".into(),
        ),
        (
            "b.toml",
            "broker.listenPort = [1]",
            "`broker.listenPort` must be a string, a number".into(),
        ),
        ("b.toml", "broker.listenPort = ", String::new()),
    ] {
        let error = load(name, format!("# first\n{line}\n")).unwrap_err();
        assert!(error.starts_with(&format!("{name}:2: {problem}")), "{error}");
    }
}

#[test]
fn keys_that_depend_on_each_other_are_checked_together() {
    let controlled = "enableControllerMode=true\ncontrollerAddr=c:1";
    for (lines, problem) in [
        ("brokerRole=SLAVE\nhaMasterAddress=m", "a replica's id is 1 or more"),
        ("brokerRole=SLAVE\nbrokerId=1", "a replica needs `namesrvAddr` or `haMasterAddress`"),
        ("brokerRole=SYNC_MASTER\nbrokerId=1", "a master's id is 0"),
        ("haListenPort=10911", "port 10911 is already taken"),
        ("enableControllerMode=true", "it needs `controllerAddr`"),
        (&format!("{controlled}\nbrokerHeartbeatInterval=1001"), "at least twice"),
        ("authenticationEnabled=true\nauthConfigPath=", "authentication needs a directory"),
        ("storeType=RocksDB\ntieredStoreFilePath=t", "a tier needs `storeType` to be `LocalFile`"),
        ("maintenanceEnabled=true", "it needs `authenticationEnabled`"),
    ] {
        let error = load("b.conf", lines).unwrap_err();
        assert!(error.contains(problem), "{lines}: {error}");
    }
    load("b.conf", format!("{controlled}\nbrokerId=7\nbrokerHeartbeatInterval=1000")).unwrap();
}

#[test]
fn the_log_may_lie_apart_from_the_store_and_replicas_on_an_address_of_their_own() {
    let text = "[store]\nstorePathRootDir = 'data'\nstorePathCommitLog = 'fast'
        haListenAddress = '127.0.0.2'\nhaListenPort = 7";
    let config = load("b.toml", text).unwrap();

    assert_eq!([config.store_root(), config.commit_log()], ["data", "fast"].map(Path::new));
    assert_eq!(config.replication().unwrap().bind.to_string(), "127.0.0.2:7");
}

#[test]
fn a_key_that_is_set_twice_is_refused_under_either_spelling() {
    assert_eq!(
        load("b.conf", "brokerId=0\nbrokerId=0").unwrap_err(),
        "b.conf:2: `brokerId` is already set on line 1"
    );
    let error = load("b.conf", "brokerIP1=a\nbrokerIp1=b").unwrap_err();
    assert_eq!(
        error,
        "b.conf:2: `brokerIp1` sets `broker.brokerIp1`, which line 1 has already set"
    );
}

#[test]
fn a_store_that_this_build_lacks_is_refused_with_the_name_of_its_feature() {
    for (line, feature, is_built) in [
        ("storeType=defaultRocksDB", "`rocksdb_store`", cfg!(feature = "rocksdb_store")),
        ("tieredStoreFilePath=tier", "`tieredstore`", cfg!(feature = "tieredstore")),
    ] {
        let refusal = load("b.conf", line).err();
        assert_eq!(refusal.map(|it| it.contains(feature)), (!is_built).then_some(true), "{line}");
    }
    let off = load(
        "b.conf",
        "tieredStoreFilePath=tier\ntieredStorageLevel=DISABLE\ntimerStoreMode=extended_timeline",
    );
    assert_eq!(off.unwrap().settings().tier_retention, None);
}

#[cfg(feature = "tieredstore")]
#[test]
fn a_tier_must_be_named_once_and_its_secret_is_never_shown() {
    for (lines, problem) in [
        ("tieredStorageLevel=FORCE", "a tier needs this directory"),
        ("tieredStoreFilePath=a\nobjectStoreBucket=b", "not in both"),
        ("tieredStoreFilePath=a\nobjectStoreRegion=r", "this tier is a directory"),
        ("objectStoreBucket=b\nobjectStoreEndpoint=host:9000", "must begin with"),
        ("objectStoreBucket=b\nobjectStoreSecretKey=hunter2", "or neither"),
    ] {
        let error = load("b.conf", lines).unwrap_err();
        assert!(error.contains(problem) && !error.contains("hunter2"), "{error}");
    }
    let config =
        load("b.conf", "objectStoreBucket=b\nobjectStoreAccessKey=a\nobjectStoreSecretKey=hunter2")
            .unwrap();
    assert!(!format!("{config:?} {:?}", config.sections().values()).contains("hunter2"));
}

#[test]
fn a_promise_that_would_not_be_kept_stops_start_up_without_quoting_a_secret() {
    for (name, line) in [
        ("b.conf", "authorizationEnabled=TRUE"),
        ("b.conf", r#"initAuthenticationUser={"password":"hunter2"}"#),
        ("b.conf", "enableDLegerCommitLog=true"),
        ("b.conf", "dLedgerPeers=n0-host:1"),
        ("b.conf", "coldDataFlowControlEnable=true"),
        ("b.conf", "enableSlaveActingMaster=true"),
        ("b.conf", "tls.server.keyPassword=hunter2"),
        ("b.toml", "broker.brokerServerConfig.listenPort=10911"),
        ("b.toml", "store.enableControllerMode=false"),
        ("b.toml", "store.duplicationEnable=false"),
        ("b.toml", "store.storePathDledgerCommitLog='raft'"),
    ] {
        let (error, key) = (load(name, line).unwrap_err(), line.split('=').next().unwrap());
        assert!(
            error.starts_with(&format!("{name}:1: `{key}`")) && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[test]
fn the_newer_spelling_of_the_log_filter_outranks_the_older() {
    let filter = |text| load("b.toml", text).unwrap().sections().logging.filter.to_string();
    assert_eq!(filter("logFilter = 'debug'"), "debug");
    assert_eq!(filter("logFilter = 'debug'\nlogging.filter = 'info'"), "info");
}

#[test]
fn a_further_listener_needs_ports_and_name_servers_of_its_own() {
    let with = |keys: &str| {
        load("b.toml", format!("broker.namesrvAddr = 'ns:1'\n[broker.listeners.out]\n{keys}"))
    };
    for (keys, problem) in [
        ("listenPort = 20911", "it needs `namesrvAddr` or `namesrvPort`"),
        ("namesrvPort = 1", "it needs `listenPort`"),
        ("listenPort = 10913\nnamesrvPort = 1", "port 10911 is already taken"),
        (
            "listenPort = 20911\nnamesrvAddr = 'ns:1'",
            "the name server ns:1 already serves the listener main",
        ),
    ] {
        let error = with(keys).unwrap_err();
        assert!(
            error.starts_with(&format!("b.toml:3: `broker.listeners.out`: {problem}")),
            "{error}"
        );
    }
}

#[test]
fn the_sample_files_agree_and_give_no_warning() {
    let [toml, java] = ["toml", "conf"].map(|extension| {
        let path = format!("{}/../conf/broker.{extension}", env!("CARGO_MANIFEST_DIR"));
        let config = BrokerConfig::load(path, None).unwrap();
        assert_eq!(config.report().warnings, []);
        config.validate().unwrap().sections().values()
    });
    assert_eq!(toml, java);
}
