//! An application's metadata: the services behind a revision, and how to come by them.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use prost::Message;
use serde::Deserialize;

use super::link::Link;
use super::records::{Instance, Parameters, address, endpoint};
use super::session::{Backoff, Result, within};
use super::watched::{Reader, Readers};
use super::{Level, Listing};
use crate::config::Plane;
use crate::consumer::Endpoint;
use crate::runtime::Runtime;
use crate::{Consumer, ConsumerConfig, Hessian, Method, Protocol, ServiceKey};

// The keys of an instance's metadata.
pub(super) const REVISION: &str = "dubbo.metadata.revision";
pub(super) const STORAGE: &str = "dubbo.metadata.storage-type";
pub(super) const ENDPOINTS: &str = "dubbo.endpoints";
pub(super) const SERVICE_URL: &str = "dubbo.metadata-service.url-params";

/// It comes as Hessian or protobuf from an instance, and as JSON from a registry.
#[derive(Hessian, Message, Deserialize, Clone)]
#[hessian(class = "org.apache.dubbo.metadata.MetadataInfo")]
pub(super) struct MetadataInfo {
    #[prost(string, optional)]
    pub app: Option<String>,
    #[prost(string, optional)]
    pub revision: Option<String>,
    /// By `group/interface:version:protocol`.
    #[hessian(default)]
    #[prost(btree_map = "string, message")]
    #[serde(default)]
    pub services: BTreeMap<String, ServiceInfo>,
}

/// The order of the fields gives their numbers in protobuf.
#[derive(Hessian, Message, Deserialize, Clone, PartialEq)]
#[hessian(class = "org.apache.dubbo.metadata.MetadataInfo$ServiceInfo")]
pub(super) struct ServiceInfo {
    #[prost(string)]
    pub name: String,
    #[prost(string, optional)]
    pub group: Option<String>,
    #[prost(string, optional)]
    pub version: Option<String>,
    #[prost(string)]
    pub protocol: String,
    #[hessian(default)]
    #[prost(int32)]
    #[serde(default)]
    pub port: i32,
    #[prost(string, optional)]
    pub path: Option<String>,
    #[hessian(default)]
    #[prost(btree_map = "string, string")]
    #[serde(default)]
    pub params: Parameters,
}

/// The service that each instance of `application` answers [`get_metadata_info`] on.
pub(super) fn metadata_service(application: &str) -> ServiceKey {
    ServiceKey::new("org.apache.dubbo.metadata.MetadataService")
        .with_group(application)
        .with_version("1.0.0")
}

pub(super) fn get_metadata_info() -> Method {
    Method::new("getMetadataInfo").parameter(String::JAVA_TYPE)
}

#[derive(Deserialize)]
struct Listener {
    protocol: String,
    port: u16,
}

impl Instance {
    /// An instance with none has exported nothing yet, or is not Dubbo's.
    pub(super) fn revision(&self) -> Option<&str> {
        self.metadata.get(REVISION).map(String::as_str).filter(|text| !matches!(*text, "" | "0"))
    }

    fn json<T: for<'a> Deserialize<'a>>(&self, key: &str) -> Option<T> {
        serde_json::from_str(self.metadata.get(key)?).ok()
    }

    fn listeners(&self) -> Vec<Listener> {
        self.json(ENDPOINTS).unwrap_or_default()
    }

    /// Where the metadata service may be: where the instance says, then on each other port.
    pub(super) fn metadata_endpoints(&self) -> Vec<Endpoint> {
        let at = |protocol: &str, port, parameters| {
            Protocol::from_scheme(protocol).ok()?;
            endpoint(protocol, &address(&self.host, port), None, parameters).ok()
        };
        let named = self.json(SERVICE_URL).and_then(|url: Parameters| {
            at(url.get("protocol")?, url.get("port")?.parse().ok()?, url.clone())
        });
        let mut listeners = self.listeners();
        if listeners.is_empty() {
            listeners.push(Listener { protocol: "dubbo".into(), port: self.port });
        }
        let mut endpoints = Vec::from_iter(named);
        for other in listeners.iter().filter_map(|it| at(&it.protocol, it.port, [].into())) {
            if endpoints
                .iter()
                .all(|it| (&it.address, &it.protocol) != (&other.address, &other.protocol))
            {
                endpoints.push(other);
            }
        }
        endpoints
    }

    pub(super) fn listing(&self, service: &ServiceInfo) -> Result<Listing, String> {
        let port = u16::try_from(service.port).ok().filter(|&port| port > 0).unwrap_or_else(|| {
            let listener = self.listeners().into_iter().find(|it| it.protocol == service.protocol);
            listener.map_or(self.port, |listener| listener.port)
        });
        let key = ServiceKey::new(&service.name)
            .with_group(service.group.as_deref().unwrap_or_default())
            .with_version(service.version.as_deref().unwrap_or_default());
        // An operator changes a weight or a tag on the instance, so that comes last.
        let mut parameters = service.params.clone();
        parameters.extend(self.metadata.clone());
        for name in [REVISION, STORAGE, ENDPOINTS, SERVICE_URL, "group", "version"] {
            parameters.remove(name);
        }
        parameters.extend(super::records::identity(&key, &self.application, "provider"));
        let (at, path) = (address(&self.host, port), service.path.as_deref());
        Ok(Listing {
            service: key,
            endpoint: endpoint(&service.protocol, &at, path, parameters)?,
            level: Level::Application,
            process: self.address(),
        })
    }
}

/// The revisions that some search needs, each fetched once.
#[derive(Default)]
pub(super) struct Revisions(Mutex<HashMap<(String, String), Weak<Revision>>>);

/// The metadata of one revision. It is asked for again and again until it is known or unwanted.
#[derive(Default)]
pub(super) struct Revision(Mutex<Progress>);

#[derive(Default)]
struct Progress {
    outcome: Option<Result<Arc<MetadataInfo>, String>>,
    instances: Vec<Instance>,
    readers: Readers,
}

impl Revisions {
    /// The revision that `instances` share. `reader` is woken after each attempt to fetch it.
    pub fn get(
        &self,
        (application, name): (&str, &str),
        instances: &[&Instance],
        reader: &Reader,
        (link, runtime): (&Arc<Link>, &Runtime),
    ) -> Arc<Revision> {
        let mut revisions = self.0.lock();
        let key = (application.to_owned(), name.to_owned());
        let known = revisions.get(&key).and_then(Weak::upgrade);
        let revision = known.clone().unwrap_or_default();
        let mut progress = revision.0.lock();
        if !matches!(progress.outcome, Some(Ok(_))) {
            progress.instances = instances.iter().copied().cloned().collect();
            progress.readers.add(reader);
        }
        drop(progress);
        if known.is_none() {
            revisions.retain(|_, revision| revision.strong_count() > 0);
            revisions.insert(key, Arc::downgrade(&revision));
            runtime.spawn(Box::pin(fetch_until_known(Arc::downgrade(&revision), link.clone())));
        }
        revision
    }
}

impl Revision {
    /// `None` during the first attempt.
    pub fn outcome(&self) -> Option<Result<Arc<MetadataInfo>, String>> {
        self.0.lock().outcome.clone()
    }
}

async fn fetch_until_known(revision: Weak<Revision>, link: Arc<Link>) {
    let mut backoff = Backoff::default();
    for turn in fastrand::usize(..1 << 16).. {
        let Some(wanted) = revision.upgrade() else { return };
        let instance = {
            let instances = &wanted.0.lock().instances;
            instances[turn % instances.len()].clone()
        };
        let outcome = fetch(&instance, &link).await.map(Arc::new).map_err(|it| it.to_string());
        {
            let mut progress = wanted.0.lock();
            if let (Err(cause), None) = (&outcome, &progress.outcome) {
                let application = &instance.application;
                tracing::warn!(?application, ?cause, "cannot get an application's metadata yet");
            }
            progress.readers.wake();
            if progress.outcome.insert(outcome).is_ok() {
                progress.instances = Vec::new();
                return;
            }
        }
        drop(wanted);
        tokio::time::sleep(backoff.next_pause()).await;
    }
}

async fn fetch(instance: &Instance, link: &Link) -> Result<MetadataInfo> {
    let (revision, limit) = (instance.revision().unwrap_or_default(), link.config.timeout);
    if instance.metadata.get(STORAGE).is_some_and(|storage| storage == "remote") {
        let session = link.connected().await?.session;
        let stored =
            within(limit, session.stored_metadata(&instance.application, revision)).await?;
        if let Some(json) = stored {
            return Ok(serde_json::from_str(&json)?);
        }
    }
    let mut first_failure = None;
    for endpoint in instance.metadata_endpoints() {
        match ask(endpoint, &instance.application, revision, limit).await {
            Ok(metadata) => return Ok(metadata),
            Err(cause) => _ = first_failure.get_or_insert(cause),
        }
    }
    Err(first_failure.unwrap_or_else(|| "it offers it over no protocol of this build".into()))
}

/// On a consumer of its own: an instance that hangs must not hold up the program's calls, and the
/// connection is of no use afterwards.
async fn ask(
    endpoint: Endpoint,
    application: &str,
    revision: &str,
    timeout: Duration,
) -> Result<MetadataInfo> {
    #[cfg(feature = "triple")]
    if endpoint.parameters.get("version").is_some_and(|it| it == super::protobuf::VERSION) {
        return within(timeout, super::protobuf::ask(&endpoint, application, revision)).await;
    }
    let consumer = Consumer::new(ConsumerConfig {
        providers: vec![endpoint],
        plane: Plane::TokioDemux,
        lazy: true,
        timeout: Some(timeout),
        runtime: Some(tokio::runtime::Handle::current()),
        ..ConsumerConfig::default()
    })?;
    let service = consumer.reference(metadata_service(application)).await?;
    let call = service.method(get_metadata_info()).call::<Option<MetadataInfo>>();
    Ok(call.argument(revision.to_owned()).await?.ok_or("it does not know its own revision")?)
}
