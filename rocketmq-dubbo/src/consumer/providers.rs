//! Where providers are.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};

use super::published::Published;
use super::ring::Ring;
use crate::{Protocol, ServiceKey};

/// One provider of a service.
#[derive(Clone, PartialEq, Eq, Hash)]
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

    /// The service that its path and parameters name.
    pub(crate) fn service(&self) -> ServiceKey {
        let text = |name| self.parameters.get(name).map(String::as_str);
        ServiceKey::new(text("interface").or(self.path.as_deref()).unwrap_or_default())
            .with_group(text("group").unwrap_or_default())
            .with_version(text("version").unwrap_or_default())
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

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parameters = self.parameters.clone();
        parameters.entry("token".into()).and_modify(|token| *token = "..".into());
        f.debug_struct("Endpoint")
            .field("address", &self.address)
            .field("protocol", &self.protocol)
            .field("path", &self.path)
            .field("parameters", &parameters)
            .finish()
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
#[derive(Clone, Default)]
pub struct ProviderList(Arc<RwLock<Arc<Roster>>>);

impl fmt::Debug for ProviderList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.get()).finish()
    }
}

impl ProviderList {
    /// A list that starts with these providers.
    pub fn new(providers: impl IntoIterator<Item = Endpoint>) -> Self {
        let list = Self::default();
        list.set(providers);
        list
    }

    /// Replaces the providers.
    pub fn set(&self, providers: impl IntoIterator<Item = Endpoint>) {
        self.set_or_explain(providers.into_iter().collect(), || EMPTY.into());
    }

    /// The providers as they are now.
    pub fn get(&self) -> Vec<Endpoint> {
        self.roster().candidates.iter().map(|candidate| candidate.endpoint.clone()).collect()
    }

    /// If there are no providers, calls fail with what `why_empty` says.
    pub(crate) fn set_or_explain(
        &self,
        providers: Vec<Endpoint>,
        why_empty: impl FnOnce() -> String,
    ) {
        let before = self.roster();
        let counters: HashMap<_, _> =
            before.candidates.iter().map(|it| (&it.endpoint.address, &it.active)).collect();
        let candidate = |endpoint: Endpoint| Candidate {
            published: Published::new(&endpoint.parameters),
            active: counters.get(&endpoint.address).map_or_else(Arc::default, |&it| it.clone()),
            endpoint,
        };
        let roster = Roster {
            why_empty: providers.is_empty().then(why_empty),
            candidates: providers.into_iter().map(candidate).collect(),
            rings: Mutex::default(),
        };
        *self.0.write() = roster.into();
    }

    pub(super) fn roster(&self) -> Arc<Roster> {
        self.0.read().clone()
    }
}

const EMPTY: &str = "its provider list is empty";

/// The list at one moment, ready for routing.
#[derive(Debug, Default)]
pub(super) struct Roster {
    pub candidates: Vec<Candidate>,
    why_empty: Option<String>,
    /// By method. Each is built at its first call.
    rings: Mutex<HashMap<String, Arc<Ring>>>,
}

impl Roster {
    pub fn why_empty(&self) -> String {
        self.why_empty.as_deref().unwrap_or(EMPTY).into()
    }

    pub fn ring(&self, method: &str) -> Arc<Ring> {
        let mut rings = self.rings.lock();
        if let Some(ring) = rings.get(method) {
            return ring.clone();
        }
        let endpoints = Vec::from_iter(self.candidates.iter().map(|it| &it.endpoint));
        rings.entry(method.into()).or_insert(Ring::new(&endpoints, method).into()).clone()
    }
}

#[derive(Debug)]
pub(super) struct Candidate {
    pub endpoint: Endpoint,
    pub published: Published,
    /// Calls in flight. The count outlives a change of the list.
    active: Arc<AtomicUsize>,
}

impl Candidate {
    pub fn active(&self) -> usize {
        self.active.load(Relaxed)
    }

    /// Counts a call until the guard is dropped.
    pub fn begin_call(&self) -> Active<'_> {
        self.active.fetch_add(1, Relaxed);
        Active(&self.active)
    }
}

pub(super) struct Active<'a>(&'a AtomicUsize);

impl Drop for Active<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn debug_output_shows_no_token() {
        let parameters = [("token".into(), "hunter2".into())].into();
        let shown =
            format!("{:?}", ProviderList::new([Endpoint { parameters, ..Endpoint::at("a:1") }]));
        assert!(shown.contains("a:1") && !shown.contains("hunter2"), "{shown}");
    }
}
