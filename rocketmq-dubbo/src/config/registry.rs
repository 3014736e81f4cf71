//! Where a registry is, and what a provider tells it.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use percent_encoding::percent_decode_str;

use super::{ConfigError, LoadBalance, MAX_MILLIS, Section, check_ranges, choose, invalid, millis};
use crate::consumer::Endpoint;

/// Which server a registry is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum RegistryKind {
    /// Apache ZooKeeper, with the feature `zookeeper`.
    ZooKeeper,
    /// Nacos 2 or later, with the feature `nacos`.
    Nacos,
}

impl RegistryKind {
    /// The scheme of its address, which is also the name of its feature.
    fn scheme(self) -> &'static str {
        match self {
            Self::ZooKeeper => "zookeeper",
            Self::Nacos => "nacos",
        }
    }

    pub(super) fn is_built(self) -> bool {
        (self == Self::ZooKeeper && cfg!(feature = "zookeeper"))
            || (self == Self::Nacos && cfg!(feature = "nacos"))
    }
}

/// A registry. It parses from an address as Java writes it, and displays without its secrets.
///
/// ```
/// # use rocketmq_dubbo::config::RegistryConfig;
/// let registry: RegistryConfig = "nacos://ada:secret@a,b:8849?namespace=test".parse()?;
/// assert_eq!(registry.to_string(), "nacos://a:8848,b:8849");
/// # Ok::<(), String>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct RegistryConfig {
    /// The scheme.
    pub kind: RegistryKind,
    /// Each server's `host:port`, with those of `backup`.
    pub servers: Vec<String>,
    /// `group`: in ZooKeeper the node in place of both `/dubbo` and `/services`, in Nacos the group
    /// in place of `DEFAULT_GROUP`.
    pub group: Option<String>,
    /// `namespace`, in Nacos.
    pub namespace: Option<String>,
    /// `user:password@`, or `username` and `password`.
    pub credentials: Option<Credentials>,
    /// `timeout`: how long connecting, or one request, may take.
    pub timeout: Duration,
    /// `session`: how long ZooKeeper keeps the entries of a silent process. Also how long a
    /// consumer that has reconnected gives its providers to register again.
    pub session_timeout: Duration,
}

/// An account in a registry.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Credentials {
    /// Its name.
    pub user: String,
    /// Its password, which `Debug` leaves out.
    pub password: String,
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("user", &self.user).finish_non_exhaustive()
    }
}

impl fmt::Display for RegistryConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.kind.scheme(), self.servers.join(","))
    }
}

/// An error repeats no part of the text, which may hold a password.
impl FromStr for RegistryConfig {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, rest) = [RegistryKind::ZooKeeper, RegistryKind::Nacos]
            .into_iter()
            .find_map(|kind| Some((kind, text.strip_prefix(kind.scheme())?.strip_prefix("://")?)))
            .ok_or("expected zookeeper://HOST:PORT or nacos://HOST:PORT")?;
        let (authority, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (account, servers) = authority.rsplit_once('@').unwrap_or(("", authority));
        let mut registry = Self {
            kind,
            servers: Vec::new(),
            group: None,
            namespace: None,
            credentials: (!account.is_empty()).then(|| {
                let (user, password) = account.split_once(':').unwrap_or((account, ""));
                Credentials { user: decode(user), password: decode(password) }
            }),
            timeout: Duration::from_secs(3),
            session_timeout: Duration::from_secs(30),
        };
        registry.add_servers(servers.trim_end_matches('/'))?;
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
            registry.set(name, decode(value))?;
        }
        Ok(registry)
    }
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

impl RegistryConfig {
    fn add_servers(&mut self, list: &str) -> Result<(), String> {
        let port = if self.kind == RegistryKind::Nacos { 8848 } else { 2181 };
        for server in list.split(',').map(str::trim) {
            let endpoint = (server.parse().or_else(|_| format!("{server}:{port}").parse()))
                .map_err(|_| "expected servers as HOST:PORT,HOST:PORT")?;
            let Endpoint { address, .. } = endpoint;
            self.servers.push(address.to_string());
        }
        Ok(())
    }

    fn set(&mut self, name: &str, value: String) -> Result<(), String> {
        let time = || match value.parse() {
            Ok(millis) => Ok(Duration::from_millis(millis)),
            Err(_) => Err(format!("expected `{name}` in milliseconds")),
        };
        let given = Some(value.clone()).filter(|value| !value.is_empty());
        match name {
            "backup" => self.add_servers(&value)?,
            "group" => self.group = given,
            "namespace" if self.kind == RegistryKind::Nacos => self.namespace = given,
            "username" => self.credentials.get_or_insert_default().user = value,
            "password" => self.credentials.get_or_insert_default().password = value,
            "timeout" => self.timeout = time()?,
            "session" => self.session_timeout = time()?,
            _ => {
                return Err("the parameters are backup, group, username, password, timeout, \
                            session and, for Nacos, namespace"
                    .into());
            }
        }
        Ok(())
    }

    /// The address under the key `name`.
    pub(super) fn read(
        keys: &mut Section<'_>,
        name: &str,
        default: Option<&str>,
    ) -> Result<Option<Self>, ConfigError> {
        let text: Option<String> = keys.get(name, str::parse)?.or(default.map(Into::into));
        // That is how Java says that there is none.
        let parsed = text.filter(|text| text != "N/A").map(|text| text.parse()).transpose();
        parsed.map_err(|reason| invalid(format!("{}{name}", keys.prefix), "...", reason))
    }

    /// An error names one of these keys.
    pub(super) fn validate(
        &self,
        prefix: &str,
        [address, timeout, session]: [&str; 3],
    ) -> Result<(), ConfigError> {
        let refuse = |reason: &str| Err(invalid(format!("{prefix}{address}"), self, reason));
        if !self.kind.is_built() {
            return refuse(&format!("this build lacks the feature `{}`", self.kind.scheme()));
        }
        if self.servers.is_empty() {
            return refuse("expected a server");
        }
        check_ranges(
            prefix,
            [
                (timeout, millis(self.timeout), 1..=MAX_MILLIS),
                (session, millis(self.session_timeout), 1..=MAX_MILLIS),
            ],
        )
    }
}

/// How a provider is registered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RegisterMode {
    /// Both ways. Java 3 ignores the other kind once it has found one instance of an application.
    All,
    /// A URL for each service, which is what Java 2 looks for.
    Interface,
    /// One entry for the application, which consumers ask about its services.
    Instance,
}

/// What a provider's consumers must show. They find it in the registry.
#[derive(Clone, PartialEq, Eq)]
pub enum Token {
    /// A new one at each start.
    Random,
    /// This one.
    Fixed(String),
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Random { "Random" } else { "Fixed(..)" })
    }
}

/// What a provider registers, and where. Each field names its key under `dubbo.`.
#[derive(Debug, Clone)]
pub struct RegistrationConfig {
    /// `registry.address`, with `registry.group`, `.username`, `.password`, `.timeout`, `.session`.
    pub registry: RegistryConfig,
    /// `application.name`.
    pub application: String,
    /// `application.register-mode`.
    pub mode: RegisterMode,
    /// `registry.check`: whether the provider fails to start if it cannot register.
    pub check: bool,
    /// `ip-to-registry`: the host that consumers dial, if it is not the one that is listened on.
    pub host: Option<String>,
    /// `port-to-registry`: the same for `protocol.port`.
    pub port: Option<u16>,
    /// `provider.weight`: its share of the calls. Others have 100 unless they say otherwise.
    pub weight: Option<u32>,
    /// `provider.warmup`: how long that share takes to grow from nothing.
    pub warmup: Duration,
    /// `provider.tag`: keeps it for the calls that carry this tag.
    pub tag: Option<String>,
    /// `provider.token`: `true`, or the token.
    pub token: Option<Token>,
    /// `provider.timeout`, for consumers that set none.
    pub timeout: Option<Duration>,
    /// `provider.retries`, likewise. If unset, it is 0 for a service with a method that is not
    /// idempotent, since Java would repeat any call twice.
    pub retries: Option<u32>,
    /// `provider.loadbalance`, likewise.
    pub load_balance: Option<LoadBalance>,
}

impl RegistrationConfig {
    /// Registers an application both ways.
    pub fn new(registry: RegistryConfig, application: impl Into<String>) -> Self {
        Self {
            registry,
            application: application.into(),
            mode: RegisterMode::All,
            check: true,
            host: None,
            port: None,
            weight: None,
            warmup: Duration::ZERO,
            tag: None,
            token: None,
            timeout: None,
            retries: None,
            load_balance: None,
        }
    }

    /// `base`, overridden by the keys.
    pub(super) fn read(
        base: Option<Self>,
        keys: &mut Section<'_>,
    ) -> Result<Option<Self>, ConfigError> {
        let base = match (RegistryConfig::read(keys, "registry.address", None)?, base) {
            (Some(registry), Some(base)) => Self { registry, ..base },
            (Some(registry), None) => Self::new(registry, ""),
            (None, Some(base)) => base,
            (None, None) => {
                return keys.refuse_without("registry.address", Self::KEYS).map(|()| None);
            }
        };
        base.overridden_by(keys).map(Some)
    }

    const KEYS: &[&str] = &[
        "application.name",
        "application.register-mode",
        "registry.check",
        "registry.group",
        "registry.username",
        "registry.password",
        "registry.timeout",
        "registry.session",
        "provider.weight",
        "provider.warmup",
        "provider.tag",
        "provider.token",
        "provider.timeout",
        "provider.retries",
        "provider.loadbalance",
    ];

    fn overridden_by(mut self, keys: &mut Section<'_>) -> Result<Self, ConfigError> {
        for name in ["group", "username", "password", "timeout", "session"] {
            keys.get(&format!("registry.{name}"), |value| self.registry.set(name, value.into()))?;
        }
        let modes = [
            ("all", RegisterMode::All),
            ("interface", RegisterMode::Interface),
            ("instance", RegisterMode::Instance),
        ];
        let token = keys.get("provider.token", str::parse::<String>)?.map(|text| {
            match choose(&text, &[("true", true), ("default", true), ("false", false)]) {
                Ok(wanted) => wanted.then_some(Token::Random),
                Err(_) => Some(Token::Fixed(text)),
            }
        });
        Ok(Self {
            registry: self.registry,
            application: keys.get("application.name", str::parse)?.unwrap_or(self.application),
            mode: keys.choice("application.register-mode", &modes)?.unwrap_or(self.mode),
            check: keys.flag("registry.check")?.unwrap_or(self.check),
            host: keys.get("ip-to-registry", str::parse)?.or(self.host),
            port: keys.number("port-to-registry")?.or(self.port),
            weight: keys.number("provider.weight")?.or(self.weight),
            warmup: keys.millis("provider.warmup")?.unwrap_or(self.warmup),
            tag: keys.get("provider.tag", str::parse)?.or(self.tag),
            token: token.unwrap_or(self.token),
            timeout: keys.millis("provider.timeout")?.or(self.timeout),
            retries: keys.number("provider.retries")?.or(self.retries),
            load_balance: keys
                .choice("provider.loadbalance", LoadBalance::NAMES)?
                .or(self.load_balance),
        })
    }

    pub(super) fn validate(&self) -> Result<(), ConfigError> {
        self.registry.validate("dubbo.registry.", ["address", "timeout", "session"])?;
        check_name("dubbo.application.name", &self.application)?;
        self.tag.iter().try_for_each(|tag| check_name("dubbo.provider.tag", tag))?;
        if let Some(Token::Fixed(token)) = &self.token {
            check_token("dubbo.provider.token", token)?;
        }
        let most = i32::MAX as usize;
        check_ranges(
            "dubbo.",
            [
                ("port-to-registry", self.port.map_or(1, usize::from), 1..=65_535),
                ("provider.weight", self.weight.unwrap_or(0) as usize, 0..=most),
                ("provider.warmup", millis(self.warmup), 0..=MAX_MILLIS),
                ("provider.timeout", self.timeout.map_or(1, millis), 1..=MAX_MILLIS),
                ("provider.retries", self.retries.unwrap_or(0) as usize, 0..=100),
            ],
        )
    }
}

const NAME_RULE: &str = "a registry needs this, made of letters, digits, `-`, `.` and `_`";

/// Java's rule for what goes into a registered URL, which has no way to escape anything.
pub(crate) fn check_name(key: &str, name: &str) -> Result<(), ConfigError> {
    let allowed = |letter: char| letter.is_ascii_alphanumeric() || "-._".contains(letter);
    if !name.is_empty() && name.chars().all(allowed) {
        return Ok(());
    }
    Err(invalid(key, name, NAME_RULE))
}

pub(crate) fn check_token(key: &str, token: &str) -> Result<(), ConfigError> {
    check_name(key, token).map_err(|_| invalid(key, "...", NAME_RULE))
}
