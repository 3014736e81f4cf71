//! The name server's settings.

use std::net::IpAddr;
use std::path::PathBuf;

use rocketmq_auth::{INAPPLICABLE_KEYS, REFUSED_KEYS, SecurityConfig, security_keys};
use rocketmq_runtime::config::{Bounded, Foreign, Key, Schema, Treatment};
use rocketmq_runtime::observe::ObservabilityConfig;
use rocketmq_runtime::{LogFilter, config_sections, holds_observability, observability_keys};

config_sections! {
    const KEYS for NamesrvConfig;

    /// The settings of a [`NameServer`](crate::NameServer).
    pub struct NamesrvConfig {
        /// The address to listen on. `0.0.0.0` is every interface.
        "namesrv.bindAddress" => bind: IpAddr = "127.0.0.1",
        /// The port to listen on. 0 takes a free one.
        "namesrv.listenPort" => port: u16 = "9876",
        /// Seconds after which a silent connection is closed.
        "namesrv.serverChannelMaxIdleTimeSeconds" => idle_seconds: Bounded<90, 86_400> = "120",
        /// The file that keeps what `mqadmin updateKvConfig` sets. Unset, `rocketmq namesrv` uses
        /// `rocketmq-data/namesrv/kvConfig.json`, and a library keeps it in memory.
        "namesrv.kvConfigPath" => kv_path: Option<PathBuf> = "",
        /// Milliseconds between searches for brokers that have fallen silent.
        "namesrv.scanNotActiveBrokerInterval" => scan_millis: Bounded<10, 600_000> = "5000",
        /// Give out no routes just after starting, while they may be incomplete.
        "namesrv.needWaitForService" => wait_for_brokers: bool = "false",
        /// For how many seconds.
        "namesrv.waitSecondsForService" => wait_seconds: Bounded<0, 3600> = "45",
        /// Put the queue order that `mqadmin updateOrderConf` sets into routes.
        "namesrv.orderMessageEnable" => order_in_routes: bool = "false",
        /// Tell registering brokers of those orders.
        "namesrv.returnOrderTopicConfigToBroker" => order_to_brokers: bool = "true",
        /// Route reads to a replica of Apache's that offers to stand in for its lost master.
        "namesrv.supportActingMaster" => acting_masters: bool = "false",
        /// Answer requests for the list of all topics.
        "namesrv.enableAllTopicList" => list_all_topics: bool = "true",
        /// Answer requests for topics by cluster or unit.
        "namesrv.enableTopicList" => list_topics: bool = "true",
        /// Drop the topics that a registration of Apache's broker leaves out. That broker needs
        /// `enableSingleTopicRegister`.
        "namesrv.deleteTopicWithBrokerRegistration" => registrations_are_complete: bool = "false",
        /// Whether this name server is also a failover controller.
        "namesrv.enableControllerInNamesrv" => controller: bool = "false",
        /// The name that the controllers share.
        "controller.controllerDLegerGroup" => controller_group: String = "controllers",
        /// The controllers at their very first start, as `n0-host:9878;n1-host:9878`. This one
        /// listens on the port given for it.
        "controller.controllerDLegerPeers" => controller_peers: Option<String> = "",
        /// Which of those this one is.
        "controller.controllerDLegerSelfId" => controller_id: Option<String> = "",
        /// The directory of its state. Unset, it is `rocketmq-data/controller`.
        "controller.controllerStorePath" => controller_store: Option<PathBuf> = "",
        /// Wait to be added to running controllers, and never found a group of them.
        "controller.controllerJoin" => controller_joins: bool = "false",
        /// When no in-sync broker is alive, elect another and lose the messages that it lacks.
        "controller.enableElectUncleanMaster" => unclean_elections: bool = "false",
        /// What is logged. Raft would tell of every vote.
        "logging.filter" | "logFilter" => log_filter: LogFilter = "info,openraft=error",
    } with {
        /// Authentication, authorization and TLS.
        security: SecurityConfig,
        /// Metrics, traces and the export of logs.
        observability: ObservabilityConfig,
    }
}

holds_observability!(NamesrvConfig);
const ALL_KEYS: &[Key<NamesrvConfig>] = observability_keys!(KEYS);

impl NamesrvConfig {
    /// Every key of a name server's file.
    pub const SCHEMA: Schema<Self> = Schema {
        keys: &security_keys!(NamesrvConfig: ALL_KEYS, "namesrv.", "namesrv.tlsConfig."),
        foreign: &[
            Foreign {
                treatment: Treatment::Refused,
                reason: "the controller is set up by the `controllerDLeger` keys, and tells brokers itself",
                names: "controllerType=DLedger jRaft* notifyMinBrokerIdChanged=false \
                        notifyBrokerRoleChanged=true",
            },
            REFUSED_KEYS,
            INAPPLICABLE_KEYS,
            Foreign {
                treatment: Treatment::Refused,
                reason: "what may be set remotely is a fixed list",
                names: "configBlackList=configBlackList;configStorePath;kvConfigPath",
            },
            Foreign {
                treatment: Treatment::Refused,
                reason: "routes are never borrowed from another cluster",
                names: "clusterTest=false",
            },
            Foreign {
                treatment: Treatment::NotApplicable,
                reason: "They tune the JVM, its thread pools or Netty, or name Apache's own files",
                names: "*PoolNums *QueueCapacity *Threads *SemaphoreValue *WaterMark *BufSize \
                        *ByteBufAllocatorEnable serverSocketBacklog serverNettyWorkerGroupEnable \
                        useEpollNativeSelector enableShutdownGracefully shutdownWaitTimeSeconds \
                        client* connectTimeoutMillis mappedFileSize rocketmqHome configStorePath productEnvName",
            },
        ],
    };

    /// Where the `rocketmq` command keeps the keys, under its data directory.
    pub const KV_FILE: &str = "namesrv/kvConfig.json";

    /// The keys that a remote request may change. None names a path or an address.
    pub const REMOTELY_SETTABLE: [&str; 6] = [
        "orderMessageEnable",
        "returnOrderTopicConfigToBroker",
        "supportActingMaster",
        "enableAllTopicList",
        "enableTopicList",
        "deleteTopicWithBrokerRegistration",
    ];

    /// The Markdown that describes every key, in parts, each with its name.
    pub fn reference() -> [(&'static str, String); 3] {
        [
            ("name server keys", Self::SCHEMA.key_reference(&Self::default())),
            ("name server remote keys", format!("`{}`\n", Self::REMOTELY_SETTABLE.join("`, `"))),
            ("name server refused keys", Self::SCHEMA.foreign_reference(Treatment::Refused)),
        ]
    }
}
