//! The proxy's settings. `docs/proxy.md` lists the keys that set them from a file.

mod java;
mod keys;
mod yaml;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rocketmq_auth::SecurityConfig;
use rocketmq_runtime::config::{ConfigError, Format, Loaded, Source};
use rocketmq_runtime::observe::ObservabilityConfig;

pub use self::keys::parse_listen_addr;
use crate::{ProxyError, ProxyResult};

/// Everything that can be set. The defaults serve gRPC on loopback, in cluster mode.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProxyConfig {
    /// Where the messages are.
    pub mode: ProxyMode,
    /// Whether calls to brokers are signed with the proxy's own credentials, if it has any.
    pub enable_acl_rpc_hook_for_cluster_mode: bool,
    /// The port for 5.x clients.
    pub grpc: GrpcConfig,
    /// The port for remoting clients.
    pub remoting: RemotingConfig,
    /// Cluster mode.
    pub cluster: ClusterConfig,
    /// Local mode.
    pub local: LocalConfig,
    /// How many requests run at once.
    pub runtime: RuntimeConfig,
    /// What is kept for each client.
    pub session: SessionConfig,
    /// The sections `[auth]` and `[tls]`. In local mode they also cover the broker.
    pub security: SecurityConfig,
    /// Metrics. In local mode they also cover the broker.
    pub observability: ObservabilityConfig,
}

rocketmq_runtime::holds_observability!(ProxyConfig);

/// Where a proxy finds the messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ProxyMode {
    /// On the brokers that name servers know.
    #[default]
    Cluster,
    /// In a broker inside the proxy.
    Local,
}

/// The gRPC port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GrpcConfig {
    /// Where to listen.
    pub listen_addr: SocketAddr,
    /// The largest request, in bytes.
    pub max_decoding_message_size: usize,
    /// The largest part of a response, in bytes.
    pub max_encoding_message_size: usize,
    /// The largest message body that a producer may send, in bytes.
    pub max_body_size: usize,
    /// How many calls one connection may have open.
    pub concurrency_limit_per_connection: u32,
    /// Whether routes repeat the port that the client dialled, rather than name the one bound.
    pub use_endpoint_port_from_request: bool,
}

/// The remoting port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RemotingConfig {
    /// Whether to open it.
    pub enabled: bool,
    /// Where to listen.
    pub listen_addr: SocketAddr,
    /// The `host` or `host:port` that routes name, instead of the address that the client reached.
    pub advertised_addr: Option<String>,
}

/// How a proxy in cluster mode reaches the brokers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterConfig {
    /// The name servers, as `host:port` separated by `;`.
    pub namesrv_addr: Option<String>,
    /// The cluster that holds consumer groups and takes new topics.
    pub broker_cluster_name: String,
    /// What brokers call this proxy.
    pub instance_name: String,
    /// How long a call other than a send may take.
    pub mq_client_api_timeout: Duration,
    /// How queues are shared out for a remoting consumer that names no strategy.
    pub query_assignment_strategy_name: String,
    /// Begins the producer group of sends outside transactions.
    pub producer_group_prefix: String,
    /// How long a send may take.
    pub send_message_timeout: Duration,
    /// How long a route is used before it is looked up again.
    pub route_cache_ttl: Duration,
    /// The same for the settings of topics and groups.
    pub metadata_cache_ttl: Duration,
}

/// The broker of a proxy in local mode. What is `None` comes from the broker's file, if there is
/// one, and otherwise has the default that `docs/proxy.md` lists.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LocalConfig {
    /// A broker's configuration file.
    pub broker_config_path: Option<PathBuf>,
    /// Its cluster.
    pub broker_cluster_name: Option<String>,
    /// Its name.
    pub broker_name: Option<String>,
    /// The address that it advertises.
    pub broker_ip: Option<String>,
    /// Its own remoting port, which `mqadmin` uses.
    pub broker_listen_port: Option<u16>,
    /// Its data directory.
    pub store_root_dir: Option<PathBuf>,
}

/// How many requests of each area run at once. A long poll takes no permit while it waits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuntimeConfig {
    /// Routes and assignments.
    pub route_permits: usize,
    /// Sends, verdicts and recalls.
    pub producer_permits: usize,
    /// Receives, acks, pulls and offsets.
    pub consumer_permits: usize,
    /// Heartbeats, settings and subscriptions.
    pub client_manager_permits: usize,
    /// What the connections of each port may hold of unfinished requests and unread replies.
    pub max_buffered_bytes: usize,
}

/// What is kept for each gRPC client, and for how long.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SessionConfig {
    /// How long a silent client keeps its session.
    pub client_ttl: Duration,
    /// How long a receipt handle is remembered after its last renewal.
    pub receipt_handle_ttl: Duration,
    /// Whether the leases of push consumers are renewed.
    pub auto_renew_enabled: bool,
    /// The shortest that a receive waits, unless its deadline comes first.
    pub min_long_polling_timeout: Duration,
    /// The longest.
    pub max_long_polling_timeout: Duration,
}

impl Default for GrpcConfig {
    fn default() -> Self {
        Self {
            listen_addr: (Ipv4Addr::LOCALHOST, 8081).into(),
            max_decoding_message_size: 8 << 20,
            max_encoding_message_size: 8 << 20,
            max_body_size: 4 << 20,
            concurrency_limit_per_connection: 256,
            use_endpoint_port_from_request: true,
        }
    }
}

impl Default for RemotingConfig {
    fn default() -> Self {
        Self {
            enabled: false,
            listen_addr: (Ipv4Addr::LOCALHOST, 8080).into(),
            advertised_addr: None,
        }
    }
}

impl Default for ClusterConfig {
    fn default() -> Self {
        Self {
            namesrv_addr: None,
            broker_cluster_name: "DefaultCluster".into(),
            instance_name: "rocketmq-proxy-cluster".into(),
            mq_client_api_timeout: Duration::from_secs(3),
            query_assignment_strategy_name: "AVG".into(),
            producer_group_prefix: "PROXY_SEND".into(),
            send_message_timeout: Duration::from_secs(3),
            route_cache_ttl: Duration::from_secs(5),
            metadata_cache_ttl: Duration::from_secs(5),
        }
    }
}

impl Default for RuntimeConfig {
    fn default() -> Self {
        Self {
            route_permits: 512,
            producer_permits: 1024,
            consumer_permits: 1024,
            client_manager_permits: 512,
            max_buffered_bytes: 1 << 30,
        }
    }
}

impl Default for SessionConfig {
    fn default() -> Self {
        Self {
            client_ttl: Duration::from_secs(60),
            receipt_handle_ttl: Duration::from_secs(300),
            auto_renew_enabled: true,
            min_long_polling_timeout: Duration::from_secs(5),
            max_long_polling_timeout: Duration::from_secs(20),
        }
    }
}

impl GrpcConfig {
    /// What a message takes besides its body: properties, names and framing.
    const ENVELOPE_BYTES: usize = 64 << 10;

    /// Sets the body limit, and widens requests and responses to hold such a body.
    pub fn allow_bodies_of(&mut self, bytes: usize) {
        self.max_body_size = bytes;
        for limit in [&mut self.max_decoding_message_size, &mut self.max_encoding_message_size] {
            *limit = bytes.saturating_add(Self::ENVELOPE_BYTES).max(*limit);
        }
    }

    /// The largest body that a response has room for.
    pub(crate) fn max_delivered_body(&self) -> usize {
        self.max_encoding_message_size.saturating_sub(Self::ENVELOPE_BYTES)
    }

    /// The body limit that producers are told, which a request and a response must have room for.
    pub(crate) fn max_accepted_body(&self) -> usize {
        let in_request = self.max_decoding_message_size.saturating_sub(Self::ENVELOPE_BYTES);
        self.max_body_size.min(in_request).min(self.max_delivered_body())
    }
}

impl ProxyConfig {
    /// What the connections of a port may hold. There is always room for a few large requests.
    pub(crate) fn buffer_limit(&self) -> usize {
        self.runtime.max_buffered_bytes.max(self.grpc.max_decoding_message_size.saturating_mul(4))
    }

    /// Reads a TOML, YAML or JSON file, or the `rmq-proxy.json` of Apache's proxy. The report holds
    /// a warning for each key that asks for something that this proxy does not do.
    pub fn load(path: &Path) -> Result<Loaded<Self>, ConfigError> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let mut source = match extension.to_str() {
            Some("toml") => Source::read(path, Some(Format::Toml))?,
            Some("yaml" | "yml" | "json") => Source::read_with(path, yaml::parse)?,
            _ => {
                let error = ConfigError::new("the name must end in .toml, .yaml, .yml or .json");
                return Err(ConfigError { file: Some(path.into()), ..error });
            }
        };
        // Ours has sections or says `mode`; Apache's has neither.
        let is_ours = |key: &str| key == "mode" || key.contains('.');
        if extension == "json" && !source.assignments.iter().any(|each| is_ours(&each.key)) {
            source.format = Format::Properties;
            return java::SCHEMA.load(&source, java::defaults());
        }
        keys::SCHEMA.load(&source, Self::default())
    }

    /// Every setting as TOML that [`load`](Self::load) reads back.
    pub fn to_toml(&self) -> String {
        let mut text = String::new();
        let mut current = "";
        for (path, value) in keys::SCHEMA.keys.iter().map(|key| (key.path, key.value(self))) {
            let (section, key) = path.split_once('.').unwrap_or(("", path));
            if section != std::mem::replace(&mut current, section) {
                text += &format!("\n[{section}]\n");
            }
            let is_number = value.parse::<u32>().is_ok_and(|number| number.to_string() == value);
            let is_bare = is_number || value.parse::<bool>().is_ok();
            // A JSON string is also a TOML string.
            let value = if is_bare { value } else { serde_json::Value::from(value).to_string() };
            text += &format!("{key} = {value}\n");
        }
        text
    }

    /// A Markdown table of the keys and their defaults.
    pub fn key_reference() -> String {
        keys::SCHEMA.key_reference(&Self::default())
    }

    /// Checks what no single key can.
    pub fn validate(&self) -> ProxyResult<()> {
        self.security.validate().map_err(ProxyError::config)?;
        self.observability.validate().map_err(ProxyError::config)?;
        let Self { grpc, remoting, session, .. } = self;
        let shared_port = remoting.enabled && remoting.listen_addr == grpc.listen_addr;
        let problem = if session.min_long_polling_timeout > session.max_long_polling_timeout {
            "session.minLongPollingTimeoutMs is above session.maxLongPollingTimeoutMs"
        } else if shared_port && grpc.listen_addr.port() != 0 {
            "grpc.listenAddr and remoting.listenAddr are the same"
        } else {
            return Ok(());
        };
        Err(ProxyError::Config(problem.into()))
    }
}
