//! The `reactor.dubbo.*` keys.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;

use super::registration::check_name;
use super::{
    ConfigError, MAX_MILLIS, Properties, RegistryConfig, RegistryKind, Section, check_ranges,
    invalid, millis,
};
use crate::Protocol;
use crate::consumer::{Endpoint, Interceptor};

const PREFIX: &str = "reactor.dubbo.";

/// How calls travel. A consumer uses one plane, and allocates nothing for the other.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Plane {
    /// Each call has a pooled connection to itself. Async calls run on worker threads.
    Blocking,
    /// Calls share connections, and replies are matched by their request ids.
    TokioDemux,
}

/// Which failures a call that is safe to repeat is repeated after.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cluster {
    /// Only a lost connection.
    Failfast,
    /// Also a timeout, or a provider's refusal.
    Failover,
}

/// How a provider is picked. All but the last go by the weights that providers publish.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum LoadBalance {
    /// At random.
    Random,
    /// Each in turn.
    RoundRobin,
    /// At random among those with the fewest of our calls in flight.
    LeastActive,
    /// By the first argument, so that equal ones reach the same provider.
    ConsistentHash,
}

impl LoadBalance {
    pub(crate) const NAMES: &[(&str, Self)] = &[
        ("random", Self::Random),
        ("roundrobin", Self::RoundRobin),
        ("leastactive", Self::LeastActive),
        ("consistenthash", Self::ConsistentHash),
    ];

    /// Its name in settings and in URLs.
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        super::choose(name, Self::NAMES).ok()
    }
}

/// A consumer's settings. Each field names its key under `reactor.dubbo.`.
#[derive(Debug, Clone)]
pub struct ConsumerConfig {
    /// `enabled`: if false, nothing is started and every call fails.
    pub enabled: bool,
    /// `application-name`: how providers see this consumer.
    pub application_name: String,
    /// `providers`.
    pub providers: Vec<Endpoint>,
    /// `registry-address`, with `registry-root`, `registry-timeout-ms` and
    /// `registry-session-timeout-ms`: where providers are found if `providers` is empty.
    pub registry: Option<RegistryConfig>,
    /// `registry-check`: whether making a reference fails if the registry cannot be read.
    pub registry_check: bool,
    /// `register`: whether each reference is listed in the registry as a consumer.
    pub register: bool,
    /// `refer-thread-num`: how many references read the registry at once.
    pub refreshes_at_once: usize,
    /// `protocol`: the only one to take from the registry. Any if unset.
    pub protocol: Option<Protocol>,
    /// `tag`: the providers to prefer, for a call with no attachment `dubbo.tag`.
    pub tag: Option<String>,
    /// `force-tag`: whether a tagged call fails rather than go to a provider with no tag.
    pub force_tag: bool,
    /// `timeout-ms`: how long one attempt may take. If unset, the provider's, or one second.
    pub timeout: Option<Duration>,
    /// `retries`: further attempts for a call that is safe to repeat, which always gets one.
    /// If unset, the provider's.
    pub retries: Option<u32>,
    /// `check`: whether making a reference fails if no provider can be reached.
    pub check: bool,
    /// `lazy`: whether to connect at the first call, rather than when a reference is made.
    pub lazy: bool,
    /// `cluster`.
    pub cluster: Cluster,
    /// `loadbalance`. If unset, the providers', or at random.
    pub load_balance: Option<LoadBalance>,
    /// `max-inflight`: calls at once on one reference. One more fails at once.
    pub max_inflight: usize,
    /// `max-response-bytes`.
    pub max_response_bytes: usize,
    /// `heartbeat-ms`: the silence after which a connection is probed. Three close it.
    pub heartbeat: Duration,
    /// `native-async-transport`.
    pub plane: Plane,
    /// `native-connections-per-endpoint`.
    pub connections_per_endpoint: usize,
    /// `native-max-idle-connections-per-endpoint`.
    pub max_idle_connections_per_endpoint: usize,
    /// `native-idle-connection-ttl-ms`.
    pub idle_connection_ttl: Duration,
    /// `native-async-workers`: the blocking plane's workers, or the threads of our own runtime.
    pub async_workers: usize,
    /// `native-async-queue-capacity`: calls that wait for a worker, or for a shared connection.
    pub async_queue_capacity: usize,
    /// `native-thread-stack-bytes`. With a registry, the threads of our own runtime get 512 KiB more.
    pub thread_stack_bytes: usize,
    /// The host's runtime, with I/O and time enabled. Without one, the consumer builds its own.
    pub runtime: Option<Handle>,
    /// What every call passes through, the outermost first.
    pub interceptors: Vec<Arc<dyn Interceptor>>,
    /// Where a service's `retry_property` is looked up.
    pub properties: Properties,
}

/// The `micro-dubbo` profile: the least memory.
impl Default for ConsumerConfig {
    fn default() -> Self {
        Self {
            enabled: true,
            application_name: "rust-java-rest-dubbo-consumer".into(),
            providers: Vec::new(),
            registry: None,
            registry_check: false,
            register: true,
            refreshes_at_once: 1,
            protocol: None,
            tag: None,
            force_tag: false,
            timeout: None,
            retries: None,
            check: false,
            lazy: false,
            cluster: Cluster::Failfast,
            load_balance: None,
            max_inflight: 32,
            max_response_bytes: 8 << 20,
            heartbeat: Duration::from_secs(10),
            plane: Plane::Blocking,
            connections_per_endpoint: 1,
            max_idle_connections_per_endpoint: 1,
            idle_connection_ttl: Duration::from_secs(30),
            async_workers: 1,
            async_queue_capacity: 32,
            thread_stack_bytes: 256 << 10,
            runtime: None,
            interceptors: Vec::new(),
            properties: Properties::default(),
        }
    }
}

impl ConsumerConfig {
    /// The timeout when none is set.
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(1);

    /// The `balanced-dubbo` profile: more calls at once.
    pub fn balanced() -> Self {
        Self {
            timeout: Some(Duration::from_millis(1200)),
            max_inflight: 512,
            connections_per_endpoint: 16,
            max_idle_connections_per_endpoint: 16,
            async_workers: 8,
            async_queue_capacity: 1024,
            ..Self::default()
        }
    }

    /// The defaults, with providers given as `host:port,host:port`.
    pub fn for_providers(providers: impl Display) -> Result<Self, ConfigError> {
        let providers = providers.to_string();
        let parsed = Endpoint::parse_list(&providers)
            .map_err(|reason| invalid("providers", &providers, reason))?;
        Ok(Self { providers: parsed, ..Self::default() })
    }

    /// The defaults, with a registry such as `zookeeper://host:2181`.
    pub fn for_registry(address: &str) -> Result<Self, ConfigError> {
        let parsed = address.parse().map_err(|reason| invalid("registry", "...", reason))?;
        Ok(Self { registry: Some(parsed), ..Self::default() })
    }

    /// Reads the `reactor.dubbo.*` keys, over the profile that `runtime-profile` names.
    pub fn from_properties(properties: &Properties) -> Result<Self, ConfigError> {
        let mut keys = Section::new(properties, PREFIX);
        refuse_what_is_not_here(&mut keys)?;
        let balanced =
            keys.choice("runtime-profile", &[("micro-dubbo", false), ("balanced-dubbo", true)])?;
        let profile = if balanced == Some(true) { Self::balanced() } else { Self::default() };
        let clusters = [("failfast", Cluster::Failfast), ("failover", Cluster::Failover)];
        let planes = [("blocking", Plane::Blocking), ("tokio-demux", Plane::TokioDemux)];
        let providers = keys.get("providers", Endpoint::parse_list)?.unwrap_or_default();
        let connections_per_endpoint = keys
            .number("native-connections-per-endpoint")?
            .unwrap_or(profile.connections_per_endpoint);
        let config = Self {
            enabled: keys.flag("enabled")?.unwrap_or(profile.enabled),
            application_name: keys
                .get("application-name", str::parse)?
                .unwrap_or(profile.application_name),
            registry: read_registry(&mut keys, providers.is_empty())?,
            providers,
            registry_check: keys.flag("registry-check")?.unwrap_or(profile.registry_check),
            register: keys.flag("register")?.unwrap_or(profile.register),
            refreshes_at_once: keys
                .number("refer-thread-num")?
                .unwrap_or(profile.refreshes_at_once),
            protocol: keys.get("protocol", Protocol::from_scheme)?,
            tag: keys.get("tag", str::parse)?,
            force_tag: keys.flag("force-tag")?.unwrap_or(profile.force_tag),
            timeout: keys.millis("timeout-ms")?.or(profile.timeout),
            retries: keys.number("retries")?,
            check: keys.flag("check")?.unwrap_or(profile.check),
            lazy: keys.flag("lazy")?.unwrap_or(profile.lazy),
            cluster: keys.choice("cluster", &clusters)?.unwrap_or(profile.cluster),
            load_balance: keys.choice("loadbalance", LoadBalance::NAMES)?,
            max_inflight: keys.number("max-inflight")?.unwrap_or(profile.max_inflight),
            max_response_bytes: keys
                .number("max-response-bytes")?
                .unwrap_or(profile.max_response_bytes),
            heartbeat: keys.millis("heartbeat-ms")?.unwrap_or(profile.heartbeat),
            plane: keys.choice("native-async-transport", &planes)?.unwrap_or(profile.plane),
            connections_per_endpoint,
            max_idle_connections_per_endpoint: keys
                .number("native-max-idle-connections-per-endpoint")?
                .unwrap_or(profile.max_idle_connections_per_endpoint.min(connections_per_endpoint)),
            idle_connection_ttl: keys
                .millis("native-idle-connection-ttl-ms")?
                .unwrap_or(profile.idle_connection_ttl),
            async_workers: keys.number("native-async-workers")?.unwrap_or(profile.async_workers),
            async_queue_capacity: keys
                .number("native-async-queue-capacity")?
                .unwrap_or(profile.async_queue_capacity),
            thread_stack_bytes: keys
                .number("native-thread-stack-bytes")?
                .unwrap_or(profile.thread_stack_bytes),
            runtime: None,
            interceptors: Vec::new(),
            properties: properties.clone(),
        };
        keys.finish(PREFIX)?;
        config.validate().map(|()| config)
    }

    pub(crate) fn validate(&self) -> Result<(), ConfigError> {
        if let Some(registry) = &self.registry {
            let names = ["registry-address", "registry-timeout-ms", "registry-session-timeout-ms"];
            registry.validate(PREFIX, names)?;
            check_name("reactor.dubbo.application-name", &self.application_name)?;
        }
        let is_other =
            |it: &&Endpoint| self.protocol.is_some_and(|only| it.protocol != only.scheme());
        if let Some(Endpoint { protocol, address, .. }) = self.providers.iter().find(is_other) {
            let reason = "`reactor.dubbo.protocol` names another protocol";
            return Err(invalid(
                "reactor.dubbo.providers",
                format!("{protocol}://{address}"),
                reason,
            ));
        }
        check_ranges(
            PREFIX,
            [
                ("refer-thread-num", self.refreshes_at_once, 1..=4096),
                ("timeout-ms", self.timeout.map_or(1, millis), 1..=MAX_MILLIS),
                ("retries", self.retries.unwrap_or(0) as usize, 0..=100),
                ("max-inflight", self.max_inflight, 1..=1 << 24),
                ("max-response-bytes", self.max_response_bytes, 1..=i32::MAX as usize),
                ("heartbeat-ms", millis(self.heartbeat), 10..=3_600_000),
                ("native-connections-per-endpoint", self.connections_per_endpoint, 1..=10_000),
                (
                    "native-max-idle-connections-per-endpoint",
                    self.max_idle_connections_per_endpoint,
                    0..=self.connections_per_endpoint,
                ),
                (
                    "native-idle-connection-ttl-ms",
                    millis(self.idle_connection_ttl),
                    1000..=3_600_000,
                ),
                ("native-async-workers", self.async_workers, 1..=4096),
                ("native-async-queue-capacity", self.async_queue_capacity, 1..=1 << 24),
                ("native-thread-stack-bytes", self.thread_stack_bytes, 128 << 10..=8 << 20),
            ],
        )
    }
}

fn refuse_what_is_not_here(keys: &mut Section<'_>) -> Result<(), ConfigError> {
    keys.get("transport", |transport| match transport {
        "native" => Ok(()),
        "official" => Err(
            "there is no Java stack here. Use `native`, which has typed arguments, generic calls, \
                           and shared connections with `native-async-transport=tokio-demux`",
        ),
        _ => Err("expected native"),
    })?;
    keys.choice("serialization", &[("hessian2", ())])?;
    keys.refuse(
        "connections",
        "only the Java stack reads this. Use `native-connections-per-endpoint`",
    )?;
    keys.refuse(
        "share-connections",
        "only the Java stack reads this. References always share a provider's connections: \
         set their number with `native-connections-per-endpoint`",
    )
}

/// With no providers and no address, it is a ZooKeeper on this machine.
fn read_registry(
    keys: &mut Section<'_>,
    is_needed: bool,
) -> Result<Option<RegistryConfig>, ConfigError> {
    let usual = "zookeeper://127.0.0.1:2181";
    let default = Some(usual).filter(|_| is_needed && RegistryKind::ZooKeeper.is_built());
    let Some(mut registry) = RegistryConfig::read(keys, "registry-address", default)? else {
        let names = [
            "registry-root",
            "registry-check",
            "registry-timeout-ms",
            "registry-session-timeout-ms",
            "register",
            "refer-thread-num",
        ];
        return keys.refuse_without("registry-address", &names).map(|()| None);
    };
    // To name the usual root must not move the applications out of `/services`, as a group does.
    let root = keys.get("registry-root", str::parse::<String>)?;
    registry.group = root.filter(|root| root.trim_matches('/') != "dubbo").or(registry.group);
    registry.timeout = keys.millis("registry-timeout-ms")?.unwrap_or(registry.timeout);
    registry.session_timeout =
        keys.millis("registry-session-timeout-ms")?.unwrap_or(registry.session_timeout);
    Ok(Some(registry))
}
