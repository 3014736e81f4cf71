//! Settings that agree with each other, with those that follow from them filled in.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use rocketmq_common::Permission;
use rocketmq_runtime::config::Value;
use rocketmq_runtime::process::Environment;
use rocketmq_runtime::{BoxError, DEFAULT_DATA_DIRECTORY, TelemetryRuntimeGuard};

use super::{
    Advertised, BrokerConfig, ConfigError, FlushDiskType, LISTENER_PREFIX, ListenerSection, Name,
    RemoteChanges,
};
use crate::replication::Mode;
use crate::settings::{Flush, Settings, StoreOptions};

/// The name of the listener that `listenPort` and `brokerIp1` describe.
pub const MAIN_LISTENER: &str = "main";

/// A port for clients, with its fast port, and how those clients come to know of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listener {
    /// [`MAIN_LISTENER`], or the name of its section.
    pub name: String,
    /// Where to listen.
    pub bind: SocketAddr,
    /// What clients are told. Without it, they are told the address that they reached.
    pub advertise: Option<Advertised>,
    /// Who tells them.
    pub name_servers: Vec<String>,
    /// The port of a name server that a standalone server starts for them.
    pub namesrv_port: Option<u16>,
}

impl Listener {
    /// Clients find the fast port this far below the port that they are given.
    pub const FAST_PORT_OFFSET: u16 = 2;

    fn new(name: &str, port: u16, section: &ListenerSection) -> Self {
        let implied = section.advertise.as_ref().map(Advertised::implied_bind);
        Self {
            name: name.to_owned(),
            bind: SocketAddr::new(
                section.bind.or(implied).unwrap_or(Ipv4Addr::LOCALHOST.into()),
                port,
            ),
            advertise: section.advertise.clone(),
            name_servers: section.name_servers.addresses().to_vec(),
            namesrv_port: section.namesrv_port,
        }
    }

    /// The key that an error about this listener points to.
    pub fn key(&self) -> String {
        match self.name.as_str() {
            MAIN_LISTENER => "broker.listenPort".to_owned(),
            name => format!("{LISTENER_PREFIX}{name}"),
        }
    }
}

/// A configuration that a broker can start from.
#[derive(Clone, Debug)]
pub struct ValidatedBrokerConfig {
    config: BrokerConfig,
    listeners: Vec<Listener>,
    replication: Option<super::ValidatedReplication>,
    store_root: PathBuf,
    commit_log: PathBuf,
    log_directory: PathBuf,
}

impl Default for ValidatedBrokerConfig {
    fn default() -> Self {
        BrokerConfig::default().validate().expect("the defaults agree with each other")
    }
}

impl BrokerConfig {
    /// Checks the settings against each other. It opens no file and no port.
    pub fn validate(mut self) -> Result<ValidatedBrokerConfig, ConfigError> {
        let listeners = self.resolve_listeners()?;
        let replication = self.resolve_replication(&listeners[0])?;
        self.check_ports(&listeners, replication.as_ref().map(|ha| ha.bind))?;
        self.check_name_servers(&listeners)?;

        let fallback = self.broker.root.clone().unwrap_or_else(|| DEFAULT_DATA_DIRECTORY.into());
        let store_root = self.store.root.get_or_insert(fallback).clone();
        let commit_log =
            self.store.commit_log.get_or_insert_with(|| store_root.join("commitlog")).clone();
        if commit_log.as_os_str().as_encoded_bytes().contains(&b',')
            && self.is_set("store.storePathCommitLog")
        {
            return Err(self.error(
                "store.storePathCommitLog",
                "the log lies in one directory, not in a list of them",
            ));
        }
        self.check_storage()?;
        self.resolve_security(&store_root)?;
        self.observability.validate().map_err(|error| self.error(error.key, error.problem))?;
        let log_directory = self.broker.root.get_or_insert_with(|| store_root.clone()).join("logs");
        self.broker.bind = Some(listeners[0].bind.ip());
        Ok(ValidatedBrokerConfig {
            config: self,
            listeners,
            replication,
            store_root,
            commit_log,
            log_directory,
        })
    }

    fn resolve_listeners(&self) -> Result<Vec<Listener>, ConfigError> {
        let main = ListenerSection {
            bind: self.broker.bind,
            advertise: self.broker.advertise.clone(),
            name_servers: self.broker.name_servers.clone(),
            ..ListenerSection::default()
        };
        let mut listeners = vec![Listener::new(MAIN_LISTENER, self.broker.port, &main)];
        for (name, section) in &self.listeners {
            let refuse = |problem| Err(self.error(&format!("{LISTENER_PREFIX}{name}"), problem));
            let is_announced =
                section.namesrv_port.is_some() || !section.name_servers.addresses().is_empty();
            match section.port {
                _ if name == MAIN_LISTENER => {
                    return refuse("this name belongs to the listener of `listenPort`");
                }
                _ if Name::new(name).is_none() => {
                    return refuse("its name must be letters, digits, `_` and `-`");
                }
                _ if !is_announced => return refuse("it needs `namesrvAddr` or `namesrvPort`"),
                None => return refuse("it needs `listenPort`"),
                Some(port) => listeners.push(Listener::new(name, port, section)),
            }
        }
        Ok(listeners)
    }

    fn check_ports(
        &self,
        listeners: &[Listener],
        ha: Option<SocketAddr>,
    ) -> Result<(), ConfigError> {
        let mut taken: Vec<(IpAddr, u16, String)> = Vec::new();
        let mut take = |ip: IpAddr, port: u16, key: String| {
            let overlaps =
                |other: IpAddr| other == ip || other.is_unspecified() || ip.is_unspecified();
            if let Some((.., owner)) =
                taken.iter().find(|used| port != 0 && used.1 == port && overlaps(used.0))
            {
                return Err(self.error(
                    &key,
                    format!("port {port} is already taken by `{owner}` or its fast port"),
                ));
            }
            taken.push((ip, port, key));
            Ok(())
        };
        for listener in listeners {
            let port = listener.bind.port();
            if (1..=Listener::FAST_PORT_OFFSET).contains(&port) {
                return Err(
                    self.error(&listener.key(), "there is no room for the fast port, two below it")
                );
            }
            let ports = [port, port.saturating_sub(Listener::FAST_PORT_OFFSET)]
                .into_iter()
                .chain(listener.namesrv_port);
            ports
                .into_iter()
                .try_for_each(|port| take(listener.bind.ip(), port, listener.key()))?;
        }
        ha.map_or(Ok(()), |ha| take(ha.ip(), ha.port(), "store.haListenPort".into()))
    }

    /// A name server holds one address for each broker, so each network needs its own.
    fn check_name_servers(&self, listeners: &[Listener]) -> Result<(), ConfigError> {
        let mut users = HashMap::new();
        for listener in listeners {
            for address in &listener.name_servers {
                if let Some(other) = users.insert(address, &listener.name) {
                    let problem =
                        format!("the name server {address} already serves the listener {other}");
                    return Err(self.error(&listener.key(), problem));
                }
            }
        }
        Ok(())
    }

    /// What the messaging core needs to know. Each key's range makes its cast exact.
    pub(super) fn settings(&self) -> Settings {
        let Self { broker, store, .. } = self;
        Settings {
            cluster_name: broker.cluster.print(),
            broker_name: broker.name.print(),
            permission: Permission(broker.permission.get() as u8),
            store: StoreOptions {
                flush: match store.flush {
                    FlushDiskType::Sync => Flush::Sync,
                    FlushDiskType::Async => {
                        Flush::Async { interval: store.flush_interval.millis() }
                    }
                },
                segment_bytes: store.segment_bytes.get(),
                cache_bytes: store.cache_bytes.get() as usize,
                free_floor: store.free_floor.map(|floor| floor.get()),
                backend: self.backend(),
                ..StoreOptions::default()
            },
            retention: store.retention_hours.seconds() * 3600,
            tier_retention: self.tier_retention(),
            compaction_period: store.compaction_period.millis(),
            auto_create_topics: broker.auto_create_topics,
            auto_create_groups: broker.auto_create_groups,
            default_queues: broker.default_queues.get() as u32,
            cluster_topic: broker.cluster_topic,
            broker_topic: broker.broker_topic,
            trace_topic: broker.trace_topic,
            max_message_bytes: store.max_message_bytes.get() as usize,
            send_wait: broker.send_wait.millis(),
            sql_filters: broker.sql_filters,
            key_index: store.key_index,
            replica_reads: broker.replica_reads,
            delay_levels: store.delay_levels.0.clone(),
            max_delay: store
                .timer_horizon_days
                .map_or(store.max_delay_seconds.seconds(), |days| days.seconds() * 86_400),
            recall: broker.recall,
            transaction_timeout: broker.transaction_timeout.millis(),
            transaction_check_interval: broker.transaction_check_interval.millis(),
            transaction_check_max: broker.transaction_check_max.get() as u32,
            max_lite_topics: store.max_lite_topics.get() as usize,
            max_lite_subscriptions: broker.max_lite_subscriptions.get() as usize,
        }
    }
}

impl ValidatedBrokerConfig {
    /// The settings, with the directories and the bind address filled in.
    pub fn sections(&self) -> &BrokerConfig {
        &self.config
    }

    /// What the messaging core needs to know.
    pub fn settings(&self) -> Settings {
        self.config.settings()
    }

    /// The main listener, and then the others.
    pub fn listeners(&self) -> &[Listener] {
        &self.listeners
    }

    /// The addresses that the broker will listen on.
    pub fn bind_addresses(&self) -> Vec<IpAddr> {
        let ha = self.replication.iter().map(|replication| replication.bind.ip());
        let metrics = self.config.observability.prometheus_address().map(|address| address.ip());
        self.listeners.iter().map(|listener| listener.bind.ip()).chain(ha).chain(metrics).collect()
    }

    /// How the broker takes part in a replica group, if it does.
    pub fn replication(&self) -> Option<&super::ValidatedReplication> {
        self.replication.as_ref()
    }

    /// Refuses a role that can change, for a host that holds on to one [`Broker`](crate::Broker).
    pub fn check_role_is_fixed(&self) -> Result<(), ConfigError> {
        let key = match self.replication.as_ref().map(|replication| &replication.node.mode) {
            None | Some(Mode::Master) => return Ok(()),
            Some(Mode::Replica { .. }) => "store.brokerRole",
            Some(Mode::Controlled(_)) => "broker.enableControllerMode",
        };
        Err(self.config.error(key, "a broker that can be a replica runs as `rocketmq-broker-rust`"))
    }

    /// The data directory.
    pub fn store_root(&self) -> &Path {
        &self.store_root
    }

    /// The directory of the log of messages.
    pub fn commit_log(&self) -> &Path {
        &self.commit_log
    }

    /// Logs to standard error and to files under the broker's root, and begins with
    /// the keys that have no effect. `flag` is the value of `--log-filter`.
    pub(crate) fn install_logging(
        &self,
        environment: &Environment,
        flag: Option<&str>,
    ) -> Result<TelemetryRuntimeGuard, BoxError> {
        let filter = environment.log_filter(flag, self.config.logging.filter.clone())?;
        let telemetry =
            TelemetryRuntimeGuard::install(filter, Some((&self.log_directory, "broker")))?;
        self.config.report().log();
        Ok(telemetry)
    }

    /// Takes up what was changed remotely before this start. It blocks.
    pub(crate) fn restore_remote_changes(&mut self) -> Result<RemoteChanges, BoxError> {
        RemoteChanges::restore(&self.store_root, &mut self.config)
    }

    /// Registers the listener called `listener`, if there is one, with a further name server.
    pub(crate) fn add_name_server(&mut self, listener: &str, address: SocketAddr) {
        let address = address.to_string();
        for listener in self.listeners.iter_mut().filter(|each| each.name == listener) {
            listener.name_servers.retain(|other| *other != address);
            listener.name_servers.insert(0, address.clone());
        }
    }
}
