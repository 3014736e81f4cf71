//! What a provider registers: its address, a URL for each service, and its application's instance.

use std::collections::{BTreeMap, BTreeSet};
use std::future::ready;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::{Arc, OnceLock};

use md5::{Digest, Md5};
use serde_json::json;

use super::metadata::{self, MetadataInfo, ServiceInfo};
use super::records::{self, Entry, Instance, PROVIDERS, Parameters, Urls, parameters};
use super::session::local_address;
use crate::config::{
    ConfigError, RegisterMode, RegistrationConfig, Token, check_name, check_token, invalid,
};
use crate::consumer::Endpoint;
use crate::provider::{Service, StartError, Work};
use crate::{Method, Protocol, ServiceKey};

/// Made before the provider listens, and finished once its ports are known.
pub(crate) struct Announcement {
    config: RegistrationConfig,
    /// The address to listen on.
    pub bind: IpAddr,
    /// The host that consumers are told.
    host: String,
    services: Vec<(ServiceKey, Parameters)>,
    metadata: Arc<OnceLock<MetadataInfo>>,
}

impl Announcement {
    /// Gives `services` their token, and adds the metadata service to them.
    pub fn new(
        config: RegistrationConfig,
        bind: Option<IpAddr>,
        services: &mut Vec<Service>,
    ) -> Result<Self, StartError> {
        let (bind, host) = addresses(&config, bind)?;
        let token = config.token.as_ref().map(|token| match token {
            Token::Random => uuid::Uuid::new_v4().to_string(),
            Token::Fixed(token) => token.clone(),
        });
        for service in services.iter_mut().filter(|service| service.token().is_none()) {
            *service = token.iter().fold(service.clone(), Service::with_token);
        }
        let described = services.iter().map(|it| Ok((it.key().clone(), describe(it, &config)?)));
        let this = Self {
            services: described.collect::<Result<_, ConfigError>>()?,
            config,
            bind,
            host,
            metadata: Arc::default(),
        };
        if this.config.mode != RegisterMode::Interface {
            services.push(this.metadata_service());
        }
        Ok(this)
    }

    /// It answers only for its own revision, which a caller can know only from the registry: the
    /// answer holds the token.
    fn metadata_service(&self) -> Service {
        let (key, known) =
            (metadata::metadata_service(&self.config.application), self.metadata.clone());
        let mut service = Service::new(key);
        service.is_internal = true;
        service.method(metadata::get_metadata_info(), move |arguments| {
            let revision: Option<String> = arguments.read()?;
            let answer = known.get().filter(|metadata| metadata.revision == revision);
            Ok(Work::future(ready(answer.cloned())))
        })
    }

    /// `listeners` begins with the one on `protocol.port`.
    pub fn entries(self, listeners: &[(Protocol, SocketAddr)]) -> Vec<Entry> {
        let mut listeners: Vec<_> =
            listeners.iter().map(|(protocol, at)| (protocol.scheme(), at.port())).collect();
        listeners[0].1 = self.config.port.unwrap_or(listeners[0].1);
        let mut entries = Vec::new();
        if self.config.mode != RegisterMode::Instance {
            entries.extend(self.urls(&listeners).map(Entry::Urls));
        }
        if self.config.mode != RegisterMode::Interface {
            entries.push(Entry::Instance(self.instance(&listeners)));
            entries.extend(self.services.iter().map(|(service, _)| Entry::Mapping {
                interface: service.interface().into(),
                application: self.config.application.clone(),
            }));
        }
        entries
    }

    fn urls(&self, listeners: &[(&str, u16)]) -> impl Iterator<Item = Urls> {
        self.services.iter().map(move |(service, parameters)| {
            let url = |&(protocol, port): &(&str, u16)| Endpoint {
                address: records::address(&self.host, port).into(),
                protocol: protocol.into(),
                path: Some(service.interface().into()),
                parameters: parameters.clone().into_iter().chain(records::incarnation()).collect(),
            };
            let urls = listeners.iter().map(url).collect();
            Urls { category: PROVIDERS, service: service.clone(), urls }
        })
    }

    fn instance(&self, listeners: &[(&str, u16)]) -> Instance {
        let mut services = BTreeMap::new();
        for (service, parameters) in &self.services {
            for &(protocol, port) in listeners {
                let info = ServiceInfo {
                    name: service.interface().into(),
                    group: service.group().map(Into::into),
                    version: service.version().map(Into::into),
                    protocol: protocol.into(),
                    port: port.into(),
                    path: Some(service.interface().into()),
                    params: parameters.clone(),
                };
                services.insert(format!("{service}:{protocol}"), info);
            }
        }
        // Consumers cache by the revision alone, so it must cover everything.
        let application = self.config.application.clone();
        let digest = Md5::digest(format!("{application} {services:?}"));
        let revision = Some(format!("{:032x}", u128::from_be_bytes(digest.into())));
        let (app, (protocol, port)) = (Some(application.clone()), listeners[0]);
        _ = self.metadata.set(MetadataInfo { app, revision: revision.clone(), services });

        let endpoints =
            listeners.iter().map(|(protocol, port)| json!({"protocol": protocol, "port": port}));
        let service_url = json!({
            "protocol": protocol, "port": port.to_string(), "version": "1.0.0", "dubbo": "2.0.2",
            "serialization": "hessian2", "prefer.serialization": "hessian2",
        });
        let metadata = parameters([
            (metadata::REVISION, revision),
            (metadata::STORAGE, Some("local".into())),
            (metadata::ENDPOINTS, Some(serde_json::Value::from_iter(endpoints).to_string())),
            (metadata::SERVICE_URL, Some(service_url.to_string())),
            ("meta-v", Some("1.0.0".into())),
            ("timestamp", Some(records::now_millis().to_string())),
        ]);
        Instance { application, host: self.host.clone(), port, metadata }
    }
}

fn describe(service: &Service, config: &RegistrationConfig) -> Result<Parameters, ConfigError> {
    let key = service.key();
    for (part, name) in [("group", key.group()), ("version", key.version())] {
        name.map_or(Ok(()), |name| check_name(&format!("{} {part}", key.interface()), name))?;
    }
    service.token().map_or(Ok(()), |token| check_token(&format!("{key} token"), token))?;
    let methods = BTreeSet::from_iter(service.methods().map(Method::name));
    let retries = config.retries.or((!service.methods().all(Method::is_idempotent)).then_some(0));
    let mut described = records::identity(key, &config.application, "provider");
    described.extend(parameters([
        ("methods", Some(Vec::from_iter(methods).join(","))),
        ("serialization", Some("hessian2".into())),
        ("prefer.serialization", Some("hessian2".into())),
        ("weight", config.weight.map(|weight| weight.to_string())),
        ("warmup", Some(config.warmup.as_millis().to_string())),
        ("dubbo.tag", config.tag.clone()),
        ("token", service.token().map(Into::into)),
        ("timeout", config.timeout.map(|timeout| timeout.as_millis().to_string())),
        ("retries", retries.map(|retries| retries.to_string())),
        ("loadbalance", config.load_balance.map(|balance| balance.name().into())),
    ]));
    Ok(described)
}

/// The address to listen on, and the host to register.
fn addresses(
    config: &RegistrationConfig,
    bind: Option<IpAddr>,
) -> Result<(IpAddr, String), StartError> {
    let registry = &config.registry;
    let route = || {
        local_address(registry).map_err(|cause| StartError::Registry {
            registry: registry.to_string(),
            cause: cause.to_string(),
        })
    };
    let bind = bind.map_or_else(route, Ok)?;
    let (key, host) = match &config.host {
        Some(host) => ("dubbo.ip-to-registry", host.clone()),
        None if bind.is_unspecified() => ("dubbo.protocol.host", route()?.to_string()),
        None => ("dubbo.protocol.host", bind.to_string()),
    };
    let address = records::address(&host, 1);
    address.parse::<Endpoint>().map_err(|_| invalid(key, &host, "expected a host"))?;
    let is_local =
        |at: SocketAddr| at.ip().to_canonical().is_loopback() || at.ip().is_unspecified();
    if address.to_socket_addrs().is_ok_and(|mut addresses| addresses.all(is_local)) {
        if !route()?.is_loopback() {
            let reason = format!("those who read {registry} would dial their own machines");
            return Err(invalid(key, host, reason).into());
        }
        tracing::warn!(
            "registering {host}, which other machines and Java consumers cannot reach. \
             For them, set dubbo.protocol.host to this machine's network address"
        );
    }
    Ok((bind, host))
}
