//! Every key of the broker. The comments are also the text of `docs/configuration.md`.

use std::net::IpAddr;
use std::path::PathBuf;

use rocketmq_auth::Secret;
use rocketmq_runtime::{LogFilter, config_sections};

use super::{
    Advertised, Bounded, BrokerConfig, BrokerRole, DelayLevels, FlushDiskType, Name, NameServers,
    StorageLevel, StorePlugIn, StoreType, TierProvider,
};

type Millis = Bounded<1, 86_400_000>;
type Count = Bounded<0, 1_000_000_000>;

config_sections! {
    pub(super) const KEYS for BrokerConfig;

    /// The `[broker]` section, with `[broker.brokerIdentity]` and `[broker.brokerServerConfig]`.
    pub struct BrokerSection in broker {
        /// The cluster that the broker belongs to.
        "broker.brokerIdentity.brokerClusterName" => cluster: Name = "DefaultCluster",
        /// The broker's name, which no other broker may share. Unset, `rocketmq-broker-rust` takes
        /// the host's name.
        "broker.brokerIdentity.brokerName" => name: Name = "broker-a",
        /// 0 for a master, and 1 or more for a replica. In controller mode the controller decides.
        "broker.brokerIdentity.brokerId" => id: i64 = "0",

        /// The name servers to register with.
        "broker.namesrvAddr" => name_servers: NameServers = "",
        /// The address that clients are given. Unset, it is the address that they reached.
        "broker.brokerIp1" | "brokerIP1" => advertise: Option<Advertised> = "",
        /// The port for clients. The fast port is two below it. 0 takes a free pair.
        "broker.listenPort" => port: u16 = "10911",
        /// The address to listen on. Unset, it is loopback, or every interface if `brokerIp1` names
        /// another host.
        "broker.brokerServerConfig.bindAddress" => bind: Option<IpAddr> = "",
        /// Seconds after which a silent connection is closed.
        "broker.brokerServerConfig.serverChannelMaxIdleTimeSeconds"
            => idle_seconds: Bounded<1, 86_400> = "120",
        /// What the connections of a listener may hold of unfinished requests and unread replies.
        "broker.maxBufferedBytes" => max_buffered_bytes: Bounded<{ 64 << 20 }, { 1 << 40 }> = "1073741824",
        /// Milliseconds between full registrations. Changes are sent at once.
        "broker.registerNameServerPeriod" => register_period: Bounded<100, 60_000> = "30000",
        /// Milliseconds that a name server may take to answer.
        "broker.registerBrokerTimeoutMills" => register_timeout: Millis = "10000",
        /// Log files go in its `logs` directory. Unset, it is the store's root.
        "broker.storePathRootDir" => root: Option<PathBuf> = "",

        /// Whether the controller decides which broker of this name is the master.
        "broker.enableControllerMode" => controlled: bool = "false",
        /// The controllers.
        "broker.controllerAddr" => controllers: NameServers = "",
        /// Milliseconds between signs of life to the controller.
        "broker.brokerHeartbeatInterval" => heartbeat_interval: Bounded<10, 10_000> = "500",
        /// Milliseconds of silence after which the controller takes this broker for dead.
        "broker.controllerHeartBeatTimeoutMills" | "controllerHeartbeatTimeoutMills"
            => heartbeat_timeout: Bounded<100, 86_400_000> = "2000",
        /// Among equal logs, the broker with the lowest is elected.
        "broker.brokerElectionPriority" => election_priority: Bounded<0, 2_147_483_647> = "2147483647",
        /// Whether consumers that are far behind are sent to a replica. Either way they read from
        /// one while there is no master.
        "broker.slaveReadEnable" => replica_reads: bool = "false",
        /// Milliseconds for which a former master passes requests on. Clients ask for
        /// routes every 30 seconds.
        "broker.handoverForwardMillis" => forwarding: Bounded<0, 600_000> = "35000",
        /// The host at which replicas reach this broker. Unset, it is the one that clients are given.
        "broker.brokerIp2" | "brokerIP2" => ha_advertise: Option<Advertised> = "",

        /// 6 serves producers and consumers, 4 consumers only, 2 producers only.
        "broker.brokerPermission" => permission: Bounded<0, 7> = "6",
        /// Whether a first send creates its topic.
        "broker.autoCreateTopicEnable" => auto_create_topics: bool = "true",
        /// Whether a first consumer creates its group.
        "broker.autoCreateSubscriptionGroup" => auto_create_groups: bool = "true",
        /// The most queues that a topic gets when a send creates it.
        "broker.defaultTopicQueueNums" => default_queues: Bounded<1, 1024> = "8",
        /// Whether to create a topic named after the cluster, through which tools find its brokers.
        "broker.clusterTopicEnable" => cluster_topic: bool = "true",
        /// Whether to create a topic named after the broker.
        "broker.brokerTopicEnable" => broker_topic: bool = "true",
        /// Whether to create the topic for clients' message traces.
        "broker.traceTopicEnable" => trace_topic: bool = "true",
        /// Whether consumers may use SQL92 filters.
        "broker.enablePropertyFilter" => sql_filters: bool = "true",
        /// Whether producers may recall timer messages.
        "broker.recallMessageEnable" => recall: bool = "true",
        /// Milliseconds that a send may wait for a slow disk before it is answered busy.
        "broker.waitTimeMillsInSendQueue" => send_wait: Millis = "2000",
        /// Milliseconds until a producer is first asked about an open transaction.
        "broker.transactionTimeOut" => transaction_timeout: Bounded<0, 86_400_000> = "6000",
        /// Milliseconds until it is asked again.
        "broker.transactionCheckInterval" => transaction_check_interval: Millis = "30000",
        /// How often it is asked before the message is discarded.
        "broker.transactionCheckMax" => transaction_check_max: Count = "15",
        /// The most lite subscriptions, over all clients.
        "broker.maxLiteSubscriptionCount" => max_lite_subscriptions: Count = "100000",
    }

    /// The keys of `[broker]` that allow checkpoints on request.
    pub struct MaintenanceSection in maintenance {
        /// Whether maintenance requests are served.
        "broker.maintenanceEnabled" => enabled: bool = "false",
        /// The file that says who may make them.
        "broker.maintenancePolicyPath" => policy: Option<PathBuf> = "",
        /// The `policy_version` that it must have.
        "broker.maintenancePolicyVersion" => policy_version: Bounded<0, { i64::MAX as u64 }> = "0",
        /// The SHA-256 that it must have, in lower-case hex.
        "broker.maintenancePolicySha256" => policy_sha256: String = "",
        /// Where checkpoints go, apart from the data directory.
        "broker.maintenanceCheckpointRoot" => root: Option<PathBuf> = "",
    }

    /// The `[store]` section.
    pub struct StoreSection in store {
        /// The data directory. Unset, it is the broker's root, or else `rocketmq-data`.
        "store.storePathRootDir" => root: Option<PathBuf> = "",
        /// The directory of the log itself. Unset, it is `commitlog` in the data directory.
        "store.storePathCommitLog" => commit_log: Option<PathBuf> = "",
        /// Where indexes and the checkpoint are kept. A change makes them again from the log.
        "store.storeType" => kind: StoreType = "LocalFile",
        /// The broker's part in replication.
        "store.brokerRole" => role: BrokerRole = "ASYNC_MASTER",
        /// `SYNC_FLUSH` acknowledges a message once it is on disk. `ASYNC_FLUSH` does once the
        /// operating system has it, which survives a crash but not a power cut.
        "store.flushDiskType" => flush: FlushDiskType = "SYNC_FLUSH",
        /// Milliseconds between syncs under `ASYNC_FLUSH`.
        "store.flushIntervalCommitLog" => flush_interval: Millis = "500",
        /// Hours for which messages are kept on the local disk. A topic's `reserve.time` outranks it.
        "store.fileReservedTime" => retention_hours: Bounded<1, 1_000_000> = "72",
        /// Free bytes below which sends are refused. Unset, it is 512 MiB or two segments, whichever
        /// is more, but at most an eighth of the disk.
        "store.diskFreeFloor" => free_floor: Option<Bounded<1_048_576, { i64::MAX as u64 }>> = "",
        /// Milliseconds between looks at compacted topics.
        "store.compactionScheduleInternal" => compaction_period: Millis = "900000",
        /// Bytes in a segment of the log: the unit of deletion, and about what a crash replays.
        "store.mappedFileSizeCommitLog" => segment_bytes: Bounded<65_536, 2_147_483_647> = "268435456",
        /// Bytes of memory for recently written or read parts of the log.
        "store.cacheSize" => cache_bytes: Bounded<1_048_576, 1_099_511_627_776> = "12582912",
        /// Bytes in the largest body or batch.
        "store.maxMessageSize" => max_message_bytes: Bounded<1, 16_000_000> = "4194304",
        /// Whether messages can be looked up by key and by unique id.
        "store.messageIndexEnable" => key_index: bool = "true",
        /// The delay of each level, from level 1 on.
        "store.messageDelayLevel"
            => delay_levels: DelayLevels = "1s 5s 10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h",
        /// Seconds in the longest delay. The default is 400 days.
        "store.timerMaxDelaySec" => max_delay_seconds: Bounded<1, 34_560_000> = "34560000",
        /// The same limit in days, to be set instead.
        "store.timerExtendedAdmissionHorizonDays" => timer_horizon_days: Option<Bounded<3, 400>> = "",
        /// The most lite topics.
        "store.maxLmqConsumeQueueNum" => max_lite_topics: Count = "2000000",
        /// The address on which replicas are served. Unset, it is the one for clients.
        "store.haListenAddress" => ha_address: Option<IpAddr> = "",
        /// The port for replicas. Unset, it is one above `listenPort`; but an `ASYNC_MASTER` has it
        /// only in `rocketmq-broker-rust`.
        "store.haListenPort" => ha_port: Option<u16> = "",
        /// The HA address of a replica's master. Unset, the name server is asked.
        "store.haMasterAddress" => ha_master: Option<Advertised> = "",
        /// Milliseconds for which a replica may be silent or behind before writes go on without it.
        "store.haMaxTimeSlaveNotCatchup" => replica_patience: Bounded<600, 600_000> = "2000",
        /// The fewest brokers, the master included, that store a write. For a `SYNC_MASTER`, and
        /// in a controlled group of three or more, it is never below 2.
        "store.inSyncReplicas" => in_sync_replicas: Bounded<1, 64> = "1",
        /// The same, and all that a `SYNC_MASTER` insists on under `enableAutoInSyncReplicas`.
        "store.minInSyncReplicas" => min_in_sync_replicas: Bounded<1, 64> = "1",
        /// Whether a `SYNC_MASTER` goes on with as few as `minInSyncReplicas`.
        "store.enableAutoInSyncReplicas" => degrades: bool = "false",
        /// In controller mode, whether a write waits for the sync-state set. If it does not, a
        /// failover loses acknowledged messages.
        "store.allAckInSyncStateSet" => all_ack: bool = "true",
    }

    /// The `[store.tieredStoreConfig]` section. There is a tier if it names a directory or a bucket.
    pub struct TierSection in tier {
        /// Which reads go to the tier. Unset, it is `notInDisk`.
        "store.tieredStoreConfig.storageLevel" | "tieredStorageLevel" => level: Option<StorageLevel> = "",
        /// Hours for which messages are kept in all, if that is longer than on the local disk.
        "store.tieredStoreConfig.fileReservedTime" | "tieredStoreFileReservedTime"
            => retention_hours: Bounded<1, 1_000_000> = "72",
        /// The kind of tier. Unset, it follows from the other keys.
        "store.tieredStoreConfig.backendProvider" | "tieredBackendServiceProvider"
            => provider: Option<TierProvider> = "",
        /// The directory of a `posix` tier.
        "store.tieredStoreConfig.storePathRootDir" | "tieredStoreFilePath" => directory: Option<PathBuf> = "",
        /// The bucket of an `s3` tier.
        "store.tieredStoreConfig.objectStoreBucket" => bucket: Option<String> = "",
        /// The URL of its server, if that is not Amazon's.
        "store.tieredStoreConfig.objectStoreEndpoint" => endpoint: Option<String> = "",
        /// Its region.
        "store.tieredStoreConfig.objectStoreRegion" => region: Option<String> = "",
        /// Its access key. Unset, credentials are found as Amazon's tools find them.
        "store.tieredStoreConfig.objectStoreAccessKey" => access_key: Option<String> = "",
        /// Its secret key.
        "store.tieredStoreConfig.objectStoreSecretKey" => secret_key: Option<Secret> = "",
        /// How Apache's files ask for a tier. If it is set, the tier must be named.
        "store.messageStorePlugIn" => plug_in: Option<StorePlugIn> = "",
    }

    /// The `[logging]` section.
    pub struct LoggingSection in logging {
        /// What is logged, unless `--log-filter` or `RUST_LOG` says otherwise.
        "logging.filter" | "logging.filter" => filter: LogFilter = "info",
        /// The older name of `logging.filter`, which outranks it.
        "logFilter" => older_filter: Option<LogFilter> = "",
        /// Whether a change of the filter in the file takes effect without a restart.
        "logging.reload.enabled" | "logging.reload.enabled" => reload: bool = "false",
    }
}

config_sections! {
    pub(super) const LISTENER_KEYS for ListenerSection;

    /// A `[broker.listeners.NAME]` section: a further port, for the clients of another network.
    pub struct ListenerSection {
        /// The port for these clients. Its fast port is two below it. 0 takes a free pair.
        "listenPort" => port: Option<u16> = "",
        /// The address to listen on. Unset, it follows from `advertise` as for the main listener.
        "bindAddress" => bind: Option<IpAddr> = "",
        /// The address that these clients are given.
        "advertise" => advertise: Option<Advertised> = "",
        /// The name servers that these clients ask. No other listener may use them.
        "namesrvAddr" => name_servers: NameServers = "",
        /// Under `rocketmq serve`, the port of a name server to start for these clients.
        "namesrvPort" => namesrv_port: Option<u16> = "",
    }
}
