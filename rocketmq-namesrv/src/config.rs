//! The name server's settings.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;

use rocketmq_runtime::config::{Bounded, Foreign, Schema, Treatment};
use rocketmq_runtime::{LogFilter, config_key};

/// The settings of a [`NameServer`](crate::NameServer).
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "`SCHEMA` describes each field")]
pub struct NamesrvConfig {
    pub bind: IpAddr,
    pub port: u16,
    pub idle_seconds: Bounded<90, 86_400>,
    pub kv_path: Option<PathBuf>,
    pub scan_millis: Bounded<10, 600_000>,
    pub wait_for_brokers: bool,
    pub wait_seconds: Bounded<0, 3600>,
    pub order_in_routes: bool,
    pub order_to_brokers: bool,
    pub acting_masters: bool,
    pub list_all_topics: bool,
    pub list_topics: bool,
    pub registrations_are_complete: bool,
    pub log_filter: LogFilter,
}

impl Default for NamesrvConfig {
    fn default() -> Self {
        Self {
            bind: Ipv4Addr::LOCALHOST.into(),
            port: 9876,
            idle_seconds: Bounded::of::<120>(),
            kv_path: None,
            scan_millis: Bounded::of::<5000>(),
            wait_for_brokers: false,
            wait_seconds: Bounded::of::<45>(),
            order_in_routes: false,
            order_to_brokers: true,
            acting_masters: false,
            list_all_topics: true,
            list_topics: true,
            registrations_are_complete: false,
            log_filter: LogFilter::default(),
        }
    }
}

impl NamesrvConfig {
    /// Every key of a name server's file.
    #[rustfmt::skip]
    pub const SCHEMA: Schema<Self> = Schema {
        keys: &[
            config_key!("namesrv.bindAddress", bind,
                "The address to listen on. `0.0.0.0` is every interface."),
            config_key!("namesrv.listenPort", port,
                "The port to listen on. 0 takes a free one."),
            config_key!("namesrv.serverChannelMaxIdleTimeSeconds", idle_seconds,
                "Seconds after which a silent connection is closed."),
            config_key!("namesrv.kvConfigPath", kv_path,
                "The file that keeps what `mqadmin updateKvConfig` sets. Unset, `rocketmq namesrv` \
                 uses `rocketmq-data/namesrv/kvConfig.json`, and a library keeps it in memory."),
            config_key!("namesrv.scanNotActiveBrokerInterval", scan_millis,
                "Milliseconds between searches for brokers that have fallen silent."),
            config_key!("namesrv.needWaitForService", wait_for_brokers,
                "Give out no routes just after starting, while they may be incomplete."),
            config_key!("namesrv.waitSecondsForService", wait_seconds,
                "For how many seconds."),
            config_key!("namesrv.orderMessageEnable", order_in_routes,
                "Put the queue order that `mqadmin updateOrderConf` sets into routes."),
            config_key!("namesrv.returnOrderTopicConfigToBroker", order_to_brokers,
                "Tell registering brokers of those orders."),
            config_key!("namesrv.supportActingMaster", acting_masters,
                "Route reads to a replica of Apache's that offers to stand in for its lost master."),
            config_key!("namesrv.enableAllTopicList", list_all_topics,
                "Answer requests for the list of all topics."),
            config_key!("namesrv.enableTopicList", list_topics,
                "Answer requests for topics by cluster or unit."),
            config_key!("namesrv.deleteTopicWithBrokerRegistration", registrations_are_complete,
                "Drop the topics that a registration of Apache's broker leaves out. That broker \
                 needs `enableSingleTopicRegister`."),
            config_key!("logging.filter" | "logFilter", log_filter,
                "What is logged."),
        ],
        foreign: &[
            Foreign {
                treatment: Treatment::Refused,
                reason: "this version has no failover controller",
                names: "enableControllerInNamesrv=false notifyMinBrokerIdChanged=false controller* \
                        jRaft* enableElectUncleanMaster=false",
            },
            Foreign {
                treatment: Treatment::Refused,
                reason: "this version has no authentication, authorization or TLS",
                names: "authenticationEnabled=false authorizationEnabled=false useTLS=false tls* \
                        configBlackList=configBlackList;configStorePath;kvConfigPath",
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
                        client* connectTimeoutMillis rocketmqHome configStorePath productEnvName",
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
}
