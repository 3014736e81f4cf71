//! What is registered, whichever server holds it.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::ServiceKey;
use crate::consumer::Endpoint;

pub(super) type Parameters = BTreeMap<String, String>;

pub(super) const PROVIDERS: &str = "providers";
pub(super) const CONSUMERS: &str = "consumers";

/// Something that this process wants the registry to hold.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Entry {
    Urls(Urls),
    Instance(Instance),
    Mapping { interface: String, application: String },
}

/// This process's interface-level URLs for one service: one for each protocol.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Urls {
    /// [`PROVIDERS`] or [`CONSUMERS`].
    pub category: &'static str,
    pub service: ServiceKey,
    pub urls: Vec<Endpoint>,
}

/// One process of an application.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Instance {
    pub application: String,
    pub host: String,
    pub port: u16,
    pub metadata: Parameters,
}

impl Instance {
    pub fn address(&self) -> String {
        address(&self.host, self.port)
    }
}

pub(super) fn address(host: &str, port: u16) -> String {
    let is_bare_ipv6 = host.contains(':') && !host.starts_with('[');
    if is_bare_ipv6 { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

pub(super) fn host_and_port(address: &str) -> (&str, u16) {
    let (host, port) = address.rsplit_once(':').unwrap_or((address, ""));
    (host, port.parse().unwrap_or(0))
}

/// A provider, if its address can be dialled.
pub(super) fn endpoint(
    protocol: &str,
    address: &str,
    path: Option<&str>,
    parameters: Parameters,
) -> Result<Endpoint, String> {
    let path = path.filter(|path| !path.is_empty()).map(Into::into);
    Ok(Endpoint { protocol: protocol.into(), path, parameters, ..address.parse()? })
}

pub(super) fn parameters<const N: usize>(entries: [(&str, Option<String>); N]) -> Parameters {
    entries.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect()
}

/// What the URLs of providers and of consumers both say.
pub(super) fn identity(service: &ServiceKey, application: &str, side: &str) -> Parameters {
    parameters([
        ("interface", Some(service.interface().into())),
        ("group", service.group().map(Into::into)),
        ("version", service.version().map(Into::into)),
        ("application", Some(application.into())),
        ("side", Some(side.into())),
        ("dubbo", Some("2.0.2".into())),
    ])
}

/// What tells this run of this process from others.
pub(super) fn incarnation() -> Parameters {
    parameters([
        ("pid", Some(std::process::id().to_string())),
        ("timestamp", Some(now_millis().to_string())),
    ])
}

pub(super) fn now_millis() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}

/// The items of a list with commas, such as the applications in a mapping.
pub(super) fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// The mapping with `application` in it, unless it is there already.
pub(super) fn extended(mapping: &str, application: &str) -> Option<String> {
    let is_new = items(mapping).all(|other| other != application);
    is_new.then(|| Vec::from_iter(items(mapping).chain([application])).join(","))
}
