//! Headers of the name server's requests.

use crate::fields::headers;

headers! {
    /// Finds a topic's [`Route`](crate::body::Route).
    GetRoute<'a> for GetRoute {
        topic: &'a str = "topic",
    }

    /// Announces a broker. The body is a [`Registration`](crate::body::Registration).
    RegisterBroker<'a> for RegisterBroker {
        cluster: &'a str = "clusterName",
        broker_name: &'a str = "brokerName",
        /// 0 for the master.
        broker_id: u64 = "brokerId",
        address: &'a str = "brokerAddr",
        ha_address: &'a str = "haServerAddr",
        heartbeat_timeout_millis: Option<i64> = "heartbeatTimeoutMillis",
        enable_acting_master: Option<bool> = "enableActingMaster",
        compressed: bool = "compressed",
        /// The body's CRC-32 with the top bit cleared, or 0 for no check.
        body_crc: i32 = "bodyCrc32",
        /// Ours alone: the broker has no topics but these.
        all_topics: bool = "allTopics",
        /// Ours alone: any address of the broker's host leads to it.
        every_interface: bool = "everyInterface",
    }

    /// Tells a replica where its master is.
    RegisterBrokerReply<'a> {
        master_address: Option<&'a str> = "masterAddr",
        ha_address: Option<&'a str> = "haServerAddr",
    }

    /// Withdraws a broker. Codes 322, 901 and 904 name their broker with the same fields.
    UnregisterBroker<'a> for UnregisterBroker {
        cluster: &'a str = "clusterName",
        broker_name: &'a str = "brokerName",
        broker_id: u64 = "brokerId",
        address: &'a str = "brokerAddr",
    }

    /// Whether the name server holds another version of a broker's topics.
    QueryDataVersionReply {
        changed: bool = "changed",
    }

    /// Deletes a topic's route, in one cluster or in all.
    DeleteTopicInNamesrv<'a> for DeleteTopicInNamesrv {
        topic: &'a str = "topic",
        cluster: Option<&'a str> = "clusterName",
    }

    /// Lists a cluster's topics.
    GetTopicsByCluster<'a> for GetTopicsByCluster {
        cluster: &'a str = "cluster",
    }

    /// Sets a key. Codes 101, 102 and 219 use those of its fields that they need.
    PutKv<'a> for PutKv {
        namespace: &'a str = "namespace",
        key: &'a str = "key",
        value: &'a str = "value",
    }

    /// A key's value.
    GetKvReply<'a> {
        value: &'a str = "value",
    }

    /// Takes a broker out of producers' routes. Code 327 puts it back.
    WipeWritePerm<'a> for WipeWritePerm {
        broker_name: &'a str = "brokerName",
    }

    /// How many topics codes 205 and 327 changed; each fills its own field.
    WritePermReply {
        wiped: Option<i32> = "wipeTopicCount",
        added: Option<i32> = "addTopicCount",
    }
}

impl RegisterBroker<'_> {
    /// The [`body_crc`](Self::body_crc) of `body`.
    pub fn checksum(body: &[u8]) -> i32 {
        crc32fast::hash(body).cast_signed() & i32::MAX
    }
}
