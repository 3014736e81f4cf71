//! The keys of the proxy's own files.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use rocketmq_auth::{INAPPLICABLE_KEYS, REFUSED_KEYS, security_keys};
use rocketmq_runtime::config::{Bounded, Key, Schema, Value};
use rocketmq_runtime::config_key;

use super::{ProxyConfig, ProxyMode};

const DAY_MS: u64 = 24 * 60 * 60 * 1000;

/// Defines a key for a plain field, whose text is read and written by the codec `$as`.
macro_rules! key {
    ($path:literal, $($field:ident).+ as $as:ty, $about:literal) => {
        Key {
            path: $path,
            java: None,
            about: $about,
            get: |config| (<$as>::show(&config.$($field).+), <$as>::expected()),
            set: |config, text| <$as>::read(text).map(|value| config.$($field).+ = value),
        }
    };
}
pub(super) use key;

pub(super) struct Number<const MIN: u64, const MAX: u64>;
pub(super) type Size = Number<{ 128 << 10 }, { 1 << 30 }>;
type Buffered = Number<{ 64 << 20 }, { 1 << 40 }>;
pub(super) type Count = Number<1, { i32::MAX as u64 }>;

impl<const MIN: u64, const MAX: u64> Number<MIN, MAX> {
    pub fn expected() -> String {
        Bounded::<MIN, MAX>::expected()
    }

    pub fn read<T: TryFrom<u64>>(text: &str) -> Option<T> {
        Bounded::<MIN, MAX>::parse(text)?.get().try_into().ok()
    }

    pub fn show(number: &impl ToString) -> String {
        number.to_string()
    }
}

pub(super) struct Millis<const MIN: u64>;

impl<const MIN: u64> Millis<MIN> {
    pub fn expected() -> String {
        Bounded::<MIN, DAY_MS>::expected()
    }

    pub fn read(text: &str) -> Option<Duration> {
        Some(Bounded::<MIN, DAY_MS>::parse(text)?.millis())
    }

    pub fn show(duration: &Duration) -> String {
        duration.as_millis().to_string()
    }
}

struct Listen;

impl Listen {
    fn expected() -> String {
        "an IP address and a port".into()
    }

    fn read(text: &str) -> Option<SocketAddr> {
        parse_listen_addr(text)
    }

    fn show(address: &SocketAddr) -> String {
        address.to_string()
    }
}

/// Reads `ip:port`, where `localhost` stands for the IPv4 loopback address.
pub fn parse_listen_addr(text: &str) -> Option<SocketAddr> {
    let (host, port) = text.rsplit_once(':')?;
    let named =
        || Some(SocketAddr::new(IpAddr::parse(host).filter(IpAddr::is_ipv4)?, port.parse().ok()?));
    text.parse().ok().or_else(named)
}

macro_rules! choices {
    ($type:ident: $($variant:ident = $name:literal),+) => {
        impl Value for $type {
            fn expected() -> String {
                [$(concat!("`", $name, "`")),+].join(" or ")
            }

            fn parse(text: &str) -> Option<Self> {
                [$(Self::$variant),+].into_iter().find(|each| each.print().eq_ignore_ascii_case(text))
            }

            fn print(&self) -> String {
                match self { $(Self::$variant => $name),+ }.into()
            }
        }
    };
}

choices!(ProxyMode: Cluster = "cluster", Local = "local");

#[rustfmt::skip]
const KEYS: &[Key<ProxyConfig>] = &[
    config_key!("mode", mode, "Whether the messages are on a cluster's brokers or in an embedded one."),
    config_key!("enableAclRpcHookForClusterMode", enable_acl_rpc_hook_for_cluster_mode,
        "Sign calls to brokers with `auth.innerClientAuthenticationCredentials`."),
    key!("grpc.listenAddr", grpc.listen_addr as Listen, "Where gRPC is served."),
    key!("grpc.maxDecodingMessageSize", grpc.max_decoding_message_size as Size, "The largest request, in bytes."),
    key!("grpc.maxEncodingMessageSize", grpc.max_encoding_message_size as Size,
        "The largest delivered message, in bytes."),
    key!("grpc.maxBodySize", grpc.max_body_size as Count,
        "The largest body that a producer may send, and at most 64 KiB less than the two above."),
    key!("grpc.concurrencyLimitPerConnection", grpc.concurrency_limit_per_connection as Count,
        "Calls open on one connection. A client holds further ones back."),
    config_key!("grpc.useEndpointPortFromRequest", grpc.use_endpoint_port_from_request,
        "Routes repeat the port that the client dialled. If `false` they name the port that is bound."),
    config_key!("remoting.enabled", remoting.enabled, "Open the remoting ingress."),
    key!("remoting.listenAddr", remoting.listen_addr as Listen, "Where it is served."),
    config_key!("remoting.advertisedAddr", remoting.advertised_addr,
        "The `host` or `host:port` that its routes name. By default, the address that the client reached."),
    config_key!("cluster.namesrvAddr", cluster.namesrv_addr,
        "Name servers, separated by `;`. In local mode the embedded broker registers with them."),
    config_key!("cluster.brokerClusterName", cluster.broker_cluster_name,
        "The cluster that holds consumer groups and takes new topics."),
    config_key!("cluster.instanceName", cluster.instance_name, "Part of the client id that brokers see."),
    key!("cluster.mqClientApiTimeoutMs", cluster.mq_client_api_timeout as Millis<1>,
        "How long a call to a name server or broker may take."),
    config_key!("cluster.queryAssignmentStrategyName", cluster.query_assignment_strategy_name,
        "How queues are shared out for a remoting consumer that names no strategy."),
    config_key!("cluster.producerGroupPrefix", cluster.producer_group_prefix,
        "Begins the producer group of sends outside transactions."),
    key!("cluster.sendMessageTimeoutMs", cluster.send_message_timeout as Millis<1>, "How long a send may take."),
    key!("cluster.routeCacheTtlMs", cluster.route_cache_ttl as Millis<0>,
        "How long a route is used before it is looked up again."),
    key!("cluster.metadataCacheTtlMs", cluster.metadata_cache_ttl as Millis<0>,
        "The same for the settings of topics and groups."),
    config_key!("local.brokerConfigPath", local.broker_config_path,
        "A broker's TOML or properties file. The keys below override it."),
    config_key!("local.brokerClusterName", local.broker_cluster_name, "Without a file, `DefaultCluster`."),
    config_key!("local.brokerName", local.broker_name, "Without a file, `rocketmq-proxy-local`."),
    config_key!("local.brokerIp", local.broker_ip, "The broker's advertised address. Without a file, loopback."),
    config_key!("local.brokerListenPort", local.broker_listen_port,
        "The broker's own remoting port. Without a file, 10911."),
    config_key!("local.storeRootDir", local.store_root_dir, "Without a file, `store/proxy/local-broker`."),
    key!("runtime.routePermits", runtime.route_permits as Count, "Route and assignment requests at once."),
    key!("runtime.producerPermits", runtime.producer_permits as Count, "Sends, verdicts and recalls at once."),
    key!("runtime.consumerPermits", runtime.consumer_permits as Count,
        "Consumers' requests at once, not counting those that wait for messages."),
    key!("runtime.clientManagerPermits", runtime.client_manager_permits as Count,
        "Heartbeats, settings and subscription changes at once."),
    key!("runtime.maxBufferedBytes", runtime.max_buffered_bytes as Buffered,
        "What the connections of each port may hold of unfinished requests and unread replies."),
    key!("session.clientTtlMs", session.client_ttl as Millis<1000>, "How long a silent client keeps its session."),
    key!("session.receiptHandleTtlMs", session.receipt_handle_ttl as Millis<60_000>,
        "How long a push consumer's receipt handle is remembered after its last renewal."),
    config_key!("session.autoRenewEnabled", session.auto_renew_enabled,
        "Renew the leases of push consumers. If `false` they have 60 s for a message."),
    key!("session.minLongPollingTimeoutMs", session.min_long_polling_timeout as Millis<0>,
        "The shortest that a receive waits, unless its deadline comes first."),
    key!("session.maxLongPollingTimeoutMs", session.max_long_polling_timeout as Millis<1>, "The longest."),
];

const ALL_KEYS: &[Key<ProxyConfig>] = rocketmq_runtime::observability_keys!(KEYS);

pub(super) const SCHEMA: Schema<ProxyConfig> = Schema {
    keys: &security_keys!(ProxyConfig: ALL_KEYS, "auth.", "tls."),
    foreign: &[
        REFUSED_KEYS,
        INAPPLICABLE_KEYS,
        rocketmq_runtime::observe::ObservabilityConfig::FOREIGN_KEYS,
    ],
};
