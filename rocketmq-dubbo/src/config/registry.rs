//! Where a registry is, and how to log in to it.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use percent_encoding::percent_decode_str;

use super::{ConfigError, MAX_MILLIS, Section, check_ranges, invalid, millis};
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

    pub(super) fn set(&mut self, name: &str, value: String) -> Result<(), String> {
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
