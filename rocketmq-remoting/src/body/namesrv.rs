//! Bodies of routes and registrations.

use std::collections::{BTreeMap, BTreeSet};

use rocketmq_common::mapping::QueueMapping;
use rocketmq_common::{Permission, TopicConfig};

use super::bodies;

bodies! {
    /// Where a topic's queues are.
    Route {
        /// A fixed order of queues: `broker:count`, joined by `;`.
        #[serde(skip_serializing_if = "Option::is_none")]
        order_topic_conf: Option<String> = "orderTopicConf",
        queues: Vec<QueueData> = "queueDatas",
        brokers: Vec<BrokerData> = "brokerDatas",
        /// Always empty.
        filter_servers: BTreeMap<String, Vec<String>> = "filterServerTable",
    }

    /// A topic's queues on one broker.
    QueueData {
        broker_name: String = "brokerName",
        read_queues: u32 = "readQueueNums",
        write_queues: u32 = "writeQueueNums",
        permission: Permission = "perm",
        sys_flag: i32 = "topicSysFlag",
    }

    /// A broker and its replicas.
    BrokerData {
        cluster: String = "cluster",
        broker_name: String = "brokerName",
        /// By broker id, of which 0 is the master's.
        addresses: BTreeMap<u64, String> = "brokerAddrs",
        #[serde(skip_serializing_if = "Option::is_none")]
        zone: Option<String> = "zoneName",
        enable_acting_master: bool = "enableActingMaster",
    }

    /// Every broker and cluster that a name server knows.
    ClusterInfo {
        brokers: BTreeMap<String, BrokerData> = "brokerAddrTable",
        /// The broker names of each cluster.
        clusters: BTreeMap<String, BTreeSet<String>> = "clusterAddrTable",
    }

    /// The replicas of one broker.
    BrokerMemberGroup {
        group: BrokerData = "brokerMemberGroup",
    }

    /// What a broker tells a name server.
    Registration {
        topics: TopicTable = "topicConfigSerializeWrapper",
        /// Always empty.
        filter_servers: Vec<String> = "filterServerList",
    }

    /// A broker's topics.
    TopicTable {
        topics: BTreeMap<String, TopicConfig> = "topicConfigTable",
        version: DataVersion = "dataVersion",
        /// In a registration, those of its static topics.
        #[serde(skip_serializing_if = "BTreeMap::is_empty")]
        mappings: BTreeMap<String, QueueMapping> = "topicQueueMappingInfoMap",
    }

    /// Changes whenever a table does.
    #[derive(Copy, Eq)]
    DataVersion {
        state_version: i64 = "stateVersion",
        timestamp: i64 = "timestamp",
        /// Go reads it into 32 bits.
        counter: i64 = "counter",
    }

    /// Names of topics.
    TopicList {
        topics: BTreeSet<String> = "topicList",
        /// With code 304: a broker that can be asked for its own system topics.
        #[serde(skip_serializing_if = "Option::is_none")]
        broker_address: Option<String> = "brokerAddr",
    }

    /// Text by name.
    KvTable {
        table: BTreeMap<String, String> = "table",
    }
}

impl QueueData {
    /// The queues of `topic` on the broker called `broker_name`.
    pub fn of(broker_name: &str, topic: &TopicConfig) -> Self {
        let TopicConfig { read_queues, write_queues, permission, sys_flag, .. } = *topic;
        Self { broker_name: broker_name.into(), read_queues, write_queues, permission, sys_flag }
    }
}

impl BrokerData {
    /// The master's address, if there is a master.
    pub fn master(&self) -> Option<&str> {
        self.addresses.get(&0).map(String::as_str)
    }
}
