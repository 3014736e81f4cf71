//! The keys of Apache's `rmq-proxy.json`.

use std::net::{IpAddr, Ipv4Addr};

use rocketmq_auth::{INAPPLICABLE_KEYS, REFUSED_KEYS, security_keys};
use rocketmq_runtime::config::{Foreign, Key, Schema, Treatment, Value};
use rocketmq_runtime::config_key;

use super::ProxyConfig;
use super::keys::{Count, Millis, Size, key};

/// Apache's proxy always opens its remoting port.
pub(super) fn defaults() -> ProxyConfig {
    let mut config = ProxyConfig::default();
    config.remoting.enabled = true;
    config
}

/// A key that sets something other than one field.
const fn special(
    path: &'static str,
    get: fn(&ProxyConfig) -> (String, String),
    set: fn(&mut ProxyConfig, &str) -> Option<()>,
) -> Key<ProxyConfig> {
    Key { path, java: None, about: "", get, set }
}

/// Naming an address for others to reach asks for more than loopback.
fn advertise(config: &mut ProxyConfig, host: &str) -> Option<()> {
    config.remoting.advertised_addr = Value::parse(host)?;
    if !host.is_empty() && !IpAddr::parse(host).is_some_and(|ip| ip.is_loopback()) {
        config.remoting.listen_addr.set_ip(Ipv4Addr::UNSPECIFIED.into());
    }
    Some(())
}

#[rustfmt::skip]
const KEYS: &[Key<ProxyConfig>] = &[
    config_key!("proxyMode", mode, ""),
    config_key!("rocketMQClusterName", cluster.broker_cluster_name, ""),
    config_key!("proxyName", cluster.instance_name, ""),
    config_key!("namesrvAddr", cluster.namesrv_addr, ""),
    config_key!("brokerConfigPath", local.broker_config_path, ""),
    config_key!("enableAclRpcHookForClusterMode", enable_acl_rpc_hook_for_cluster_mode, ""),
    config_key!("useEndpointPortFromRequest", grpc.use_endpoint_port_from_request, ""),
    config_key!("tlsCertPath", security.tls.certificate, ""),
    config_key!("tlsKeyPath", security.tls.key, ""),
    config_key!("tlsTestModeEnable", security.tls.test_mode, ""),
    config_key!("enableACL", security.access.legacy_acl, ""),
    config_key!("enableProxyAutoRenew", session.auto_renew_enabled, ""),
    key!("grpcMaxInboundMessageSize", grpc.max_decoding_message_size as Size, ""),
    key!("grpcMaxConcurrentCallsPerConnection", grpc.concurrency_limit_per_connection as Count, ""),
    key!("grpcClientConsumerMinLongPollingTimeoutMillis", session.min_long_polling_timeout as Millis<0>, ""),
    key!("grpcClientConsumerMaxLongPollingTimeoutMillis", session.max_long_polling_timeout as Millis<1>, ""),
    key!("channelExpiredTimeout", session.client_ttl as Millis<1000>, ""),
    special("maxMessageSize", |config| (Count::show(&config.grpc.max_body_size), Count::expected()),
        |config, text| Count::read(text).map(|bytes| config.grpc.allow_bodies_of(bytes))),
    special("grpcServerPort", |config| (config.grpc.listen_addr.port().print(), u16::expected()),
        |config, text| u16::parse(text).map(|port| config.grpc.listen_addr.set_port(port))),
    special("remotingListenPort", |config| (config.remoting.listen_addr.port().print(), u16::expected()),
        |config, text| u16::parse(text).map(|port| config.remoting.listen_addr.set_port(port))),
    special("remotingAccessAddr", |config| (config.remoting.advertised_addr.print(), String::expected()), advertise),
];

const ALL_KEYS: &[Key<ProxyConfig>] = rocketmq_runtime::observability_keys!(KEYS);

pub(super) const SCHEMA: Schema<ProxyConfig> = Schema {
    keys: &security_keys!(ProxyConfig: ALL_KEYS, "", "tls."),
    foreign: &[
        REFUSED_KEYS,
        INAPPLICABLE_KEYS,
        Foreign {
            treatment: Treatment::Refused,
            reason: "the private key must not be encrypted",
            names: "tlsKeyPassword",
        },
        Foreign {
            treatment: Treatment::Refused,
            reason: "name servers are not looked up over HTTP; set `namesrvAddr`",
            names: "namesrvDomain namesrvDomainSubgroup",
        },
        Foreign {
            treatment: Treatment::Unsupported,
            reason: "a renewed certificate is used from the next connection on",
            names: "tlsCertWatchIntervalMs",
        },
        Foreign {
            treatment: Treatment::Unsupported,
            reason: "metrics and spans go only where the `observability` keys say",
            names: "metricCollectorMode=off metric* traceOn=false regionId",
        },
        Foreign {
            treatment: Treatment::Unsupported,
            reason: "the value that docs/proxy.md gives is fixed",
            names: "enableMessageBodyEmptyCheck=true maxUserPropertySize=16384 userPropertyMaxNum=128 \
                maxMessageGroupSize=64 maxLiteTopicSize=64 defaultInvisibleTimeMills=60000 \
                minInvisibleTimeMillsForRecv=10000 maxInvisibleTimeMills=43200000 maxDelayTimeMills \
                maxTransactionRecoverySecond=3600 enableTopicMessageTypeCheck=true grpcClientProducer* \
                grpcClientConsumerLongPollingBatchSize=32 invisibleTimeMillisWhenClear=1000 \
                renewMaxTimeMillis=10800000 useDelayLevel=false messageDelayLevel \
                enableRemotingLocalProxyGrpc=false maxLiteRenewNumPerChannel maxSyncLiteSubscriptionRate",
        },
        Foreign {
            treatment: Treatment::NotApplicable,
            reason: "it tunes machinery that only Apache's proxy has",
            names: "*ThreadPoolNums *QueueCapacity *LoopNum *CacheExpiredSeconds *CacheRefreshSeconds *CacheMaxNum \
                heartbeatSyncer* transactionHeartbeat* transactionData* remotingWaitTimeMills* print* renew* \
                grpcServerPermitKeepAlive* proxyClusterName localServeAddr enablePrintJstack enableGrpcEpoll \
                grpcShutdownTimeSeconds grpcClientIdleTimeMills channelExpiredInSeconds contextExpiredInSeconds \
                rocketmqMQClientNum grpcProxyRelayRequestTimeoutInSeconds longPollingReserveTimeInMillis \
                maxRenewRetryTimes lockTimeoutMsInHandleGroup localProxyConnectTimeoutMs sendLatencyEnable \
                startDetectorEnable detectTimeout detectInterval enableBatchAck",
        },
    ],
};
