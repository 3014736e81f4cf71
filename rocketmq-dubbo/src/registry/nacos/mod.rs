//! Dubbo's entries in Nacos.
//!
//! ```text
//! service providers:<interface>:<version>:<group>   an instance for each URL; likewise consumers
//! service <application>                             an instance for each process
//! config <interface>, in the group `mapping`        the applications
//! config <application>, in the group <revision>     its metadata
//! ```
//!
//! It does not use `nacos-sdk`, which loads `.env` into the process's environment, logs passwords
//! and tokens, writes under the home directory, and cannot be closed.

mod connection;
#[cfg(test)]
mod fake;
mod login;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::{try_join, try_join_all, try_join4};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use self::connection::{Connection, is_refusal};
use super::matching::covers;
use super::records::{self, CONSUMERS, Instance, PROVIDERS, Parameters, Urls};
use super::session::{Found, Opened, Presence, Result, Session, within};
use super::watched::{Reader, Watched};
use crate::ServiceKey;
use crate::config::RegistryConfig;
use crate::consumer::Endpoint;

const MAPPING: &str = "mapping";
const NO_SUCH_CONFIG: u64 = 300;
const HEARTBEAT: Duration = Duration::from_secs(5);
/// A push can be lost, and there is none for a new service. So everything is read again this often.
const BEATS_PER_READING: usize = 6;
/// An account that lacks a right is refused whatever its token, and must not log in without end.
const PAUSE_BETWEEN_DENIALS: Duration = Duration::from_secs(60);

/// An instance of a Nacos service.
#[derive(Deserialize)]
struct Host {
    ip: String,
    port: u16,
    enabled: bool,
    healthy: bool,
    metadata: Option<Parameters>,
}

impl Host {
    fn parameters(&self) -> Parameters {
        let mut parameters = self.metadata.clone().unwrap_or_default();
        if !(self.enabled && self.healthy) {
            parameters.insert("enabled".into(), "false".into());
        }
        parameters
    }
}

type Hosts = Arc<[Result<Host, String>]>;

fn hosts_of(service: &Value) -> Hosts {
    let parse = |host| Host::deserialize(host).map_err(|cause| format!("a bad instance: {cause}"));
    service["hosts"].as_array().into_iter().flatten().map(parse).collect()
}

fn time_of(service: &Value) -> u64 {
    service["lastRefTime"].as_u64().unwrap_or(0)
}

/// The service that a push is about, and its instances. A push with no list does not empty it.
fn pushed_hosts(body: &Value) -> Option<(&str, Hosts)> {
    let service = &body["serviceInfo"];
    Some((service["name"].as_str()?, service["hosts"].is_array().then(|| hosts_of(service))?))
}

struct Nacos {
    config: RegistryConfig,
    server: String,
    naming: Connection,
    configs: Connection,
    /// With the server's time for each list.
    hosts: Watched<(u64, Hosts)>,
    mappings: Watched<String>,
    names: Watched<Arc<[String]>>,
}

pub(super) async fn open(config: &RegistryConfig) -> Result<Opened> {
    let (mut servers, mut outcome) = (config.servers.clone(), Err("it has no server".into()));
    fastrand::shuffle(&mut servers);
    for server in servers {
        outcome = within(config.timeout, open_at(config, server)).await;
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

async fn open_at(config: &RegistryConfig, server: String) -> Result<Opened> {
    let ((naming, naming_pushes), (configs, config_pushes)) = try_join(
        Connection::open(&server, "naming", tenant(config)),
        Connection::open(&server, "config", tenant(config)),
    )
    .await?;
    let (config, (hosts, mappings, names)) = (config.clone(), Default::default());
    let session = Arc::new(Nacos { config, server, naming, configs, hosts, mappings, names });
    let renewal = session.log_in().await?;

    let this = session.clone();
    let life = async move {
        let handle = |name: &str, body| this.handle_push(name, &body);
        let Err(cause) = try_join4(
            this.naming.serve(naming_pushes, handle),
            this.configs.serve(config_pushes, handle),
            this.beat(),
            this.stay_logged_in(renewal),
        )
        .await;
        cause
    };
    Ok(Opened { session, life: Box::pin(life) })
}

/// The default namespace is `public` for services, but has no name for configs.
fn tenant(config: &RegistryConfig) -> &str {
    config.namespace.as_deref().filter(|&name| name != "public").unwrap_or_default()
}

fn service_name(category: &str, service: &ServiceKey) -> String {
    let [version, group] = [service.version(), service.group()].map(Option::unwrap_or_default);
    format!("{category}:{}:{version}:{group}", service.interface())
}

fn provided_service(name: &str) -> Option<ServiceKey> {
    let [PROVIDERS, interface, version, group] = Vec::from_iter(name.split(':'))[..] else {
        return None;
    };
    Some(ServiceKey::new(interface).with_group(group).with_version(version))
}

impl Nacos {
    /// Says how soon to do it again.
    async fn log_in(&self) -> Result<Duration> {
        let Some(credentials) = &self.config.credentials else { return Ok(Duration::MAX) };
        let grant = login::log_in(&self.server, credentials).await?;
        for connection in [&self.naming, &self.configs] {
            *connection.access_token.write() = Some(grant.access_token.clone());
        }
        Ok(grant.renewal())
    }

    async fn stay_logged_in(&self, mut renewal: Duration) -> Result<Infallible> {
        let mut pause = Duration::ZERO;
        loop {
            let denial = async {
                sleep(pause).await;
                tokio::select! {
                    () = self.naming.denied.notified() => {}
                    () = self.configs.denied.notified() => {}
                }
            };
            pause =
                timeout(renewal, denial).await.map_or(Duration::ZERO, |()| PAUSE_BETWEEN_DENIALS);
            match within(self.config.timeout, self.log_in()).await {
                Ok(next) => renewal = next,
                Err(cause) => tracing::warn!(%cause, "cannot renew the login to Nacos"),
            }
        }
    }

    async fn beat(&self) -> Result<Infallible> {
        loop {
            for _ in 0..BEATS_PER_READING {
                sleep(HEARTBEAT).await;
                let checks = try_join(self.naming.check_health(), self.configs.check_health());
                within(3 * self.config.timeout, checks).await?;
            }
            self.hosts.forget_all();
            self.mappings.forget_all();
            self.names.forget_all();
        }
    }

    fn handle_push(&self, name: &str, body: &Value) {
        match (name, pushed_hosts(body), body["dataId"].as_str()) {
            ("NotifySubscriber", Some((service, hosts)), _) => {
                // The server pushes from several threads, so an older list can come last.
                let time = time_of(&body["serviceInfo"]);
                self.hosts.replace(service, (time, hosts), |(known, _)| *known > time);
            }
            ("ConfigChangeNotify", _, Some(interface)) => self.mappings.forget(interface),
            _ => {}
        }
    }

    async fn ask_naming(
        &self,
        kind: &'static str,
        service: &str,
        mut body: Value,
    ) -> Result<Value> {
        body["namespace"] = self.config.namespace.as_deref().unwrap_or("public").into();
        body["groupName"] = self.config.group.as_deref().unwrap_or("DEFAULT_GROUP").into();
        body["serviceName"] = service.into();
        self.naming.request(kind, body).await
    }

    async fn hosts(&self, service: &str, reader: &Reader) -> Result<Hosts> {
        let subscribe = async {
            let body = json!({"subscribe": true, "clusters": ""});
            let reply = self.ask_naming("SubscribeServiceRequest", service, body).await?;
            Ok((time_of(&reply["serviceInfo"]), hosts_of(&reply["serviceInfo"])))
        };
        Ok(self.hosts.read(service, reader, subscribe).await?.1)
    }

    async fn names(&self, reader: &Reader) -> Result<Arc<[String]>> {
        let list = async {
            // All at once: the server cuts each page from a new hash set, so pages do not add up.
            let body = json!({"pageNo": 1, "pageSize": i32::MAX});
            let reply = self.ask_naming("ServiceListRequest", "", body).await?;
            let names = reply["serviceNames"].as_array().into_iter().flatten();
            Ok(names.filter_map(Value::as_str).map(String::from).collect())
        };
        self.names.read("", reader, list).await
    }

    async fn set_hosts(&self, service: &str, hosts: Vec<Value>, presence: Presence) -> Result<()> {
        // A connection has one registration for each service, so several must come as a batch.
        if presence == Presence::Present && hosts.len() > 1 {
            let body = json!({"type": "batchRegisterInstance", "instances": hosts});
            return self.ask_naming("BatchInstanceRequest", service, body).await.map(drop);
        }
        let action = match presence {
            Presence::Present => "registerInstance",
            Presence::Absent => "deregisterInstance",
        };
        for host in hosts {
            let body = json!({"type": action, "instance": host});
            self.ask_naming("InstanceRequest", service, body).await?;
        }
        Ok(())
    }

    fn config_key(&self, id: &str, group: &str) -> Value {
        json!({"dataId": id, "group": group, "tenant": tenant(&self.config)})
    }

    /// The content and its MD5.
    async fn query(&self, id: &str, group: &str) -> Result<Option<[String; 2]>> {
        let reply = self.configs.request("ConfigQueryRequest", self.config_key(id, group)).await;
        if is_refusal(&reply, NO_SUCH_CONFIG) {
            return Ok(None);
        }
        let reply = reply?;
        Ok(Some(["content", "md5"].map(|name| reply[name].as_str().unwrap_or_default().into())))
    }
}

fn host(ip: &str, port: u16, metadata: &Parameters) -> Value {
    json!({
        "ip": ip, "port": port, "metadata": metadata, "clusterName": "DEFAULT",
        "weight": 1.0, "healthy": true, "enabled": true, "ephemeral": true,
    })
}

#[async_trait]
impl Session for Nacos {
    async fn providers(&self, wanted: &ServiceKey, reader: &Reader) -> Result<Found<Endpoint>> {
        let mut names = vec![service_name(PROVIDERS, wanted)];
        if wanted.is_pattern() {
            names = self.names(reader).await?.to_vec();
            names.retain(|name| provided_service(name).is_some_and(|it| covers(wanted, &it)));
        }
        let hosts = try_join_all(names.iter().map(|name| self.hosts(name, reader))).await?;
        let url = |host: &Result<Host, String>| {
            let host = host.as_ref().map_err(String::clone)?;
            let mut parameters = host.parameters();
            let [protocol, path] = ["protocol", "path"].map(|name| parameters.remove(name));
            let (protocol, at) =
                (protocol.unwrap_or_default(), records::address(&host.ip, host.port));
            records::endpoint(&protocol, &at, path.as_deref(), parameters)
        };
        Ok(hosts.iter().flat_map(|hosts| hosts.iter()).map(url).collect())
    }

    async fn mapping(&self, interface: &str, reader: &Reader) -> Result<String> {
        let listen_and_query = async {
            let mut key = self.config_key(interface, MAPPING);
            key["md5"] = "".into();
            let body = json!({"listen": true, "configListenContexts": [key]});
            self.configs.request("ConfigBatchListenRequest", body).await?;
            let [mapping, _] = self.query(interface, MAPPING).await?.unwrap_or_default();
            Ok(mapping)
        };
        self.mappings.read(interface, reader, listen_and_query).await
    }

    async fn applications(&self, reader: &Reader) -> Result<Vec<String>> {
        let mut names = self.names(reader).await?.to_vec();
        names.retain(|name| !matches!(name.split_once(':'), Some((PROVIDERS | CONSUMERS, _))));
        Ok(names)
    }

    async fn instances(&self, application: &str, reader: &Reader) -> Result<Found<Instance>> {
        let instance = |host: &Host| Instance {
            application: application.into(),
            host: host.ip.clone(),
            port: host.port,
            metadata: host.parameters(),
        };
        let hosts = self.hosts(application, reader).await?;
        Ok(hosts.iter().map(|host| host.as_ref().map(instance).map_err(String::clone)).collect())
    }

    async fn stored_metadata(&self, application: &str, revision: &str) -> Result<Option<String>> {
        Ok(self.query(application, revision).await?.map(|[json, _]| json))
    }

    fn keys(&self, wanted: &ServiceKey) -> [String; 2] {
        let namespace = self.config.namespace.as_deref().unwrap_or("public");
        let group = self.config.group.as_deref().unwrap_or("DEFAULT_GROUP");
        [
            format!("the service {} ({namespace}, {group})", service_name(PROVIDERS, wanted)),
            format!("the config {} ({namespace}, {MAPPING})", wanted.interface()),
        ]
    }

    async fn set_urls(&self, urls: &Urls, presence: Presence) -> Result<()> {
        let as_host = |Endpoint { address, protocol, path, parameters }: &Endpoint| {
            let mut metadata = parameters.clone();
            metadata.extend(records::parameters([
                ("category", Some(urls.category.into())),
                ("protocol", Some(protocol.clone())),
                ("path", path.clone()),
            ]));
            let (ip, port) = records::host_and_port(address);
            host(ip, port, &metadata)
        };
        let hosts = urls.urls.iter().map(as_host).collect();
        self.set_hosts(&service_name(urls.category, &urls.service), hosts, presence).await
    }

    async fn set_instance(&self, instance: &Instance, presence: Presence) -> Result<()> {
        let hosts = vec![host(&instance.host, instance.port, &instance.metadata)];
        self.set_hosts(&instance.application, hosts, presence).await
    }

    async fn extend_mapping(&self, interface: &str, application: &str) -> Result<()> {
        // No content has that MD5, so the write fails if the config has appeared meanwhile.
        let absent = [String::new(), "0".into()];
        let [mapping, md5] = self.query(interface, MAPPING).await?.unwrap_or(absent);
        let Some(mapping) = records::extended(&mapping, application) else { return Ok(()) };
        let mut body = self.config_key(interface, MAPPING);
        body["content"] = mapping.into();
        body["casMd5"] = md5.into();
        self.configs.request("ConfigPublishRequest", body).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_push_with_a_list_replaces_a_service_s_instances() {
        let listed = |service: Value| {
            let body = json!({"serviceInfo": service});
            pushed_hosts(&body).map(|(_, hosts)| hosts.iter().flatten().count())
        };
        let one = host("10.0.0.1", 20880, &Parameters::new());

        assert_eq!(listed(json!({"name": "shop", "hosts": [one, "malformed"]})), Some(1));
        assert_eq!(listed(json!({"name": "shop", "hosts": []})), Some(0));
        assert_eq!(listed(json!({"name": "shop", "hosts": null})), None);
        assert_eq!(listed(json!({"name": "shop"})), None);
    }

    #[tokio::test]
    async fn every_service_is_listed_although_the_server_keeps_them_in_no_order() {
        let (_server, session) = fake::start(1).await;
        let names = session.applications(&Reader::default()).await.unwrap();
        assert_eq!(std::collections::BTreeSet::from_iter(names).len(), fake::SERVICES);
    }

    #[tokio::test]
    async fn a_token_that_is_refused_is_replaced_without_waiting_for_its_end() {
        let ((_server, session), reader) = (fake::start(2).await, Reader::default());
        assert!(session.applications(&reader).await.is_err());
        let accepted = async {
            while session.applications(&reader).await.is_err() {
                sleep(Duration::from_millis(10)).await;
            }
        };
        timeout(Duration::from_secs(50), accepted).await.unwrap();
    }

    #[tokio::test]
    async fn a_push_that_comes_late_does_not_undo_a_newer_one() {
        let ((server, session), reader) = (fake::start(1).await, Reader::default());
        assert!(session.instances("shop", &reader).await.unwrap().is_empty());
        let one = host("10.0.0.1", 20880, &Parameters::new());
        for (time, hosts) in [(2, json!([one])), (1, json!([]))] {
            server.push(json!({"name": "shop", "lastRefTime": time, "hosts": hosts})).await;
        }
        assert_eq!(session.instances("shop", &reader).await.unwrap().len(), 1);
    }
}
