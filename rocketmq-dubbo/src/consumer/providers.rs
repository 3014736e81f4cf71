//! Where providers are.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::str::FromStr;
use std::sync::Arc;

use parking_lot::RwLock;

use crate::Protocol;

/// One provider of a service.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Endpoint {
    /// `host:port`. A name is resolved anew for each connection.
    pub address: Arc<str>,
    /// The scheme of its URL.
    pub protocol: String,
    /// The name under which it exports the service, if that is not the interface's.
    pub path: Option<String>,
    /// What it published about itself, for routing and for transports.
    pub parameters: BTreeMap<String, String>,
}

impl Endpoint {
    fn at(address: &str) -> Self {
        Self {
            address: address.into(),
            protocol: "dubbo".into(),
            path: None,
            parameters: BTreeMap::new(),
        }
    }

    /// Parses `host:port,host:port`.
    pub fn parse_list(list: &str) -> Result<Vec<Self>, String> {
        list.split([',', ';'])
            .map(str::trim)
            .filter(|item| !item.is_empty())
            .map(str::parse)
            .collect()
    }
}

impl From<SocketAddr> for Endpoint {
    fn from(address: SocketAddr) -> Self {
        Self::at(&address.to_string())
    }
}

/// Parses `host:port`, with or without `dubbo://`, or `tri://host:port`.
impl FromStr for Endpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (scheme, address) = text.split_once("://").unwrap_or(("dubbo", text));
        let protocol = Protocol::from_scheme(scheme).map_err(|why| format!("`{text}`: {why}"))?;
        let is_name = |host: &str| {
            !host.is_empty()
                && host
                    .chars()
                    .all(|letter| letter.is_ascii_alphanumeric() || "-._".contains(letter))
        };
        match address.rsplit_once(':') {
            Some((host, port))
                if matches!(port.parse::<u16>(), Ok(1..))
                    && (is_name(host) || address.parse::<SocketAddr>().is_ok()) =>
            {
                Ok(Self { protocol: protocol.to_string(), ..Self::at(address) })
            }
            _ => Err(format!("`{text}` is not host:port")),
        }
    }
}

/// The providers of a service, which may change while calls go on. Clones share one list.
///
/// A provider that is taken off gets no new calls, and its connections close once they are idle.
#[derive(Debug, Clone, Default)]
pub struct ProviderList(Arc<RwLock<Arc<[Endpoint]>>>);

impl ProviderList {
    /// A list that starts with these providers.
    pub fn new(providers: impl IntoIterator<Item = Endpoint>) -> Self {
        Self(Arc::new(RwLock::new(providers.into_iter().collect())))
    }

    /// Replaces the providers.
    pub fn set(&self, providers: impl IntoIterator<Item = Endpoint>) {
        *self.0.write() = providers.into_iter().collect();
    }

    /// The providers as they are now.
    pub fn get(&self) -> Arc<[Endpoint]> {
        self.0.read().clone()
    }
}
