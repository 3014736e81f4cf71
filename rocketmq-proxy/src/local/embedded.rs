//! The broker that a proxy in local mode starts for itself.

use rocketmq_broker::config::{BrokerConfig, ValidatedBrokerConfig};
use rocketmq_broker::{BrokerBootstrap, Builder, Running};
use rocketmq_common::Clock;
use rocketmq_runtime::config::Value;
use rocketmq_runtime::{ServiceContext, TelemetryRuntimeGuard};

use crate::{ProxyConfig, ProxyError, ProxyResult};

const DEFAULT_NAME: &str = "rocketmq-proxy-local";
const DEFAULT_STORE: &str = "store/proxy/local-broker";

pub(crate) type Embedded = BrokerBootstrap<Running>;

impl ProxyConfig {
    /// The settings of the broker that local mode starts.
    pub fn embedded_broker(&self) -> ProxyResult<ValidatedBrokerConfig> {
        let (local, invalid) = (&self.local, |error| ProxyError::Config(format!("{error}")));
        let mut config = match &local.broker_config_path {
            Some(path) => BrokerConfig::load(path, None).map_err(invalid)?,
            None => {
                let mut config = BrokerConfig::default();
                config.set_data_directory(DEFAULT_STORE);
                set("local.brokerName", Some(DEFAULT_NAME), &mut config.broker.name)?;
                config
            }
        };
        let broker = &mut config.broker;
        set("local.brokerClusterName", local.broker_cluster_name.as_deref(), &mut broker.cluster)?;
        set("local.brokerName", local.broker_name.as_deref(), &mut broker.name)?;
        set("local.brokerIp", local.broker_ip.as_deref(), &mut broker.advertise)?;
        set("cluster.namesrvAddr", self.cluster.namesrv_addr.as_deref(), &mut broker.name_servers)?;
        broker.port = local.broker_listen_port.unwrap_or(broker.port);
        local.store_root_dir.iter().for_each(|directory| config.set_data_directory(directory));
        config.observability = either("observability", &self.observability, config.observability)?;
        let (inner, outer) = (config.security, &self.security);
        config.security = outer.clone();
        config.security.access = either("auth", &outer.access, inner.access)?;
        config.security.tls = either("tls", &outer.tls, inner.tls)?;
        config.security.conf_directory = outer.conf_directory.clone().or(inner.conf_directory);
        let config = config.validate().map_err(invalid)?;
        config.check_role_is_fixed().map(|()| config).map_err(invalid)
    }
}

/// One set of such settings covers the proxy and its broker. Either's file may hold it.
fn either<T: Clone + Default + PartialEq>(section: &str, proxys: &T, brokers: T) -> ProxyResult<T> {
    match (*proxys == T::default(), brokers == T::default() || brokers == *proxys) {
        (true, _) => Ok(brokers),
        (false, true) => Ok(proxys.clone()),
        (false, false) => Err(ProxyError::config(format_args!(
            "`[{section}]` and the file of `local.brokerConfigPath` disagree; keep the settings in one"
        ))),
    }
}

fn set<T: Value>(key: &str, text: Option<&str>, setting: &mut T) -> ProxyResult<()> {
    if let Some(text) = text {
        let invalid =
            || ProxyError::Config(format!("`{key}`: expected {}, found {text:?}", T::expected()));
        *setting = T::parse(text).ok_or_else(invalid)?;
    }
    Ok(())
}

pub(crate) async fn start_broker(config: &ProxyConfig, clock: Clock) -> ProxyResult<Embedded> {
    let config = config.embedded_broker()?;
    config.sections().report().log();
    let builder =
        Builder::new(ServiceContext::current().child("broker"), TelemetryRuntimeGuard::inherited());
    let configured = builder.with_validated_config(config).with_clock(clock).build();
    let started = async { configured.initialize().await?.start().await };
    started.await.map_err(|error| ProxyError::Broker(error.into()))
}
