//! Dubbo's nodes in ZooKeeper.
//!
//! ```text
//! /dubbo/<interface>/providers/<URL>      ephemeral, and likewise consumers
//! /dubbo/mapping/<interface>              the applications
//! /dubbo/metadata/<application>/<revision>
//! /services/<application>/<host>:<port>   ephemeral, in Curator's JSON
//! ```

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::future::try_join_all;
use futures_util::stream::FuturesUnordered;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::mpsc;
use zookeeper_client::{Acls, Client, CreateMode, Error, OneshotWatcher, Stat};

use super::records::{self, Instance, PROVIDERS, Parameters, Urls};
use super::session::{ANY, Found, Opened, Presence, Result, Session};
use super::watched::{Reader, Watched};
use crate::ServiceKey;
use crate::config::{Credentials, RegistryConfig};
use crate::consumer::Endpoint;
use crate::hessian::excerpt;

/// The children of the root that are not interfaces.
const RESERVED: [&str; 3] = ["config", "mapping", "metadata"];

struct ZooKeeper {
    client: Client,
    root: String,
    services: String,
    acls: Acls<'static>,
    children: Watched<Arc<[String]>>,
    data: Watched<Option<Arc<str>>>,
    watchers: mpsc::UnboundedSender<OneshotWatcher>,
}

pub(super) async fn open(config: &RegistryConfig) -> Result<Opened> {
    let mut connector = Client::connector()
        .with_session_timeout(config.session_timeout)
        .with_connection_timeout(config.timeout)
        .with_server_version(3, 4, 0)
        .with_fail_eagerly();
    let mut acls = Acls::anyone_all();
    if let Some(Credentials { user, password }) = &config.credentials {
        connector = connector.with_auth("digest", format!("{user}:{password}").as_bytes());
        acls = Acls::creator_all();
    }
    let client = connector.connect(&config.servers.join(",")).await?;

    let mut states = client.state_watcher();
    let (watchers, mut new_watchers) = mpsc::unbounded_channel::<OneshotWatcher>();
    let node = |default| match config.group.as_deref().unwrap_or(default).trim_matches('/') {
        "" => String::new(),
        name => format!("/{name}"),
    };
    let (root, services) = (node("dubbo"), node("services"));
    let (children, data) = Default::default();
    let session = Arc::new(ZooKeeper { client, root, services, acls, children, data, watchers });

    // The client reconnects and restores its watches by itself, until the session has expired.
    let this = session.clone();
    let life = async move {
        let mut events = FuturesUnordered::new();
        while !states.state().is_terminated() {
            tokio::select! {
                Some(watcher) = new_watchers.recv() => events.push(watcher.changed()),
                Some(event) = events.next() => {
                    this.children.forget(&event.path);
                    this.data.forget(&event.path);
                }
                _ = states.changed() => {}
            }
        }
        format!("the session has ended as {}", states.state()).into()
    };
    Ok(Opened { session, life: Box::pin(life) })
}

impl ZooKeeper {
    fn directory(&self, interface: &str, category: &str) -> String {
        format!("{}/{}/{category}", self.root, encode(interface))
    }

    fn mapping_node(&self, interface: &str) -> String {
        format!("{}/mapping/{interface}", self.root)
    }

    /// Reads a node and watches it, or watches for it to appear: a consumer creates no directory.
    async fn watch<T: Default, F>(&self, path: &str, read: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<(T, OneshotWatcher), Error>>,
    {
        loop {
            let (value, watcher) = match read().await {
                Ok((value, watcher)) => (Some(value), watcher),
                Err(Error::NoNode) => {
                    let (stat, watcher) = self.client.check_and_watch_stat(path).await?;
                    (stat.is_none().then(T::default), watcher)
                }
                Err(cause) => return Err(format!("{path}: {cause}").into()),
            };
            _ = self.watchers.send(watcher);
            if let Some(value) = value {
                return Ok(value);
            }
        }
    }

    async fn children(&self, path: &str, reader: &Reader) -> Result<Arc<[String]>> {
        let path = if path.is_empty() { "/" } else { path };
        let read = || async {
            let (names, watcher) = self.client.list_and_watch_children(path).await?;
            Ok((names.into(), watcher))
        };
        self.children.read(path, reader, self.watch(path, read)).await
    }

    async fn data(&self, path: &str, reader: &Reader) -> Result<Option<Arc<str>>> {
        let read = || async {
            let (bytes, _, watcher) = self.client.get_and_watch_data(path).await?;
            Ok((Some(String::from_utf8_lossy(&bytes).into()), watcher))
        };
        self.data.read(path, reader, self.watch(path, read)).await
    }

    async fn fresh_data(&self, path: &str) -> Result<Option<(String, Stat)>, Error> {
        match self.client.get_data(path).await {
            Ok((bytes, stat)) => Ok(Some((String::from_utf8_lossy(&bytes).into(), stat))),
            Err(Error::NoNode) => Ok(None),
            Err(cause) => Err(cause),
        }
    }

    async fn create(&self, path: &str, data: &str, mode: CreateMode) -> Result<(), Error> {
        if let Some((parent, _)) = path.rsplit_once('/')
            && self.client.check_stat(parent).await?.is_none()
        {
            self.client.mkdir(parent, &CreateMode::Persistent.with_acls(self.acls)).await?;
        }
        self.client.create(path, data.as_bytes(), &mode.with_acls(self.acls)).await.map(drop)
    }

    async fn set_ephemeral(&self, path: &str, data: &str, presence: Presence) -> Result<()> {
        let outcome = async {
            let owner = self.client.check_stat(path).await?.map(|stat| stat.ephemeral_owner);
            match (presence, owner.map(|owner| owner == self.client.session_id().0)) {
                (Presence::Present, None) => self.create(path, data, CreateMode::Ephemeral).await,
                // It would go with the session that made it, an earlier one of ours.
                (Presence::Present, Some(false)) => {
                    let options = CreateMode::Ephemeral.with_acls(self.acls);
                    let mut replacement = self.client.new_multi_writer();
                    replacement.add_delete(path, None)?;
                    replacement.add_create(path, data.as_bytes(), &options)?;
                    replacement.commit().await.map(drop).map_err(Error::from)
                }
                (Presence::Absent, Some(true)) => self.client.delete(path, None).await,
                _ => Ok(()),
            }
        };
        // The node's own name may hold a token.
        let directory = path.rsplit_once('/').unwrap_or_default().0;
        outcome.await.map_err(|cause| format!("{directory}: {cause}").into())
    }
}

#[async_trait]
impl Session for ZooKeeper {
    async fn providers(&self, wanted: &ServiceKey, reader: &Reader) -> Result<Found<Endpoint>> {
        let directories = match wanted.interface() {
            ANY => (self.children(&self.root, reader).await?.iter())
                .filter(|name| !RESERVED.contains(&name.as_str()))
                .map(|name| format!("{}/{name}/{PROVIDERS}", self.root))
                .collect(),
            interface => vec![self.directory(interface, PROVIDERS)],
        };
        let names =
            try_join_all(directories.iter().map(|path| self.children(path, reader))).await?;
        Ok(names.iter().flat_map(|names| names.iter()).map(|name| parse_url(name)).collect())
    }

    async fn mapping(&self, interface: &str, reader: &Reader) -> Result<String> {
        let data = self.data(&self.mapping_node(interface), reader).await?;
        Ok(data.as_deref().unwrap_or_default().into())
    }

    async fn applications(&self, reader: &Reader) -> Result<Vec<String>> {
        let mut names = self.children(&self.services, reader).await?.to_vec();
        // Under a group, they share their parent with the interfaces.
        names.retain(|name| self.services != self.root || !RESERVED.contains(&name.as_str()));
        Ok(names)
    }

    async fn instances(&self, application: &str, reader: &Reader) -> Result<Found<Instance>> {
        let directory = format!("{}/{application}", self.services);
        let names = self.children(&directory, reader).await?;
        let paths: Vec<_> = (names.iter().filter(|name| name.contains(':')))
            .map(|name| format!("{directory}/{name}"))
            .collect();
        let nodes = try_join_all(paths.iter().map(|path| self.data(path, reader))).await?;
        let parse = |(path, json): (&String, Option<Arc<str>>)| {
            let parsed = parse_instance(application, &json?);
            Some(parsed.map_err(|cause| format!("{path} is not an instance: {cause}")))
        };
        Ok(paths.iter().zip(nodes).filter_map(parse).collect())
    }

    async fn stored_metadata(&self, application: &str, revision: &str) -> Result<Option<String>> {
        let path = format!("{}/metadata/{application}/{revision}", self.root);
        Ok(self.fresh_data(&path).await?.map(|(json, _)| json))
    }

    fn keys(&self, wanted: &ServiceKey) -> [String; 2] {
        [self.directory(wanted.interface(), PROVIDERS), self.mapping_node(wanted.interface())]
    }

    async fn set_urls(&self, urls: &Urls, presence: Presence) -> Result<()> {
        let directory = self.directory(urls.service.interface(), urls.category);
        for url in &urls.urls {
            self.set_ephemeral(&format!("{directory}/{}", node_name(url)), "", presence).await?;
        }
        Ok(())
    }

    async fn set_instance(&self, instance: &Instance, presence: Presence) -> Result<()> {
        let (Instance { application, host, port, metadata }, id) = (instance, instance.address());
        // Jackson wants the class of the payload first, which is where `@` sorts.
        let json = json!({
            "name": application, "id": id, "address": host, "port": port, "sslPort": null,
            "registrationTimeUTC": records::now_millis(), "serviceType": "DYNAMIC", "uriSpec": null,
            "payload": {
                "@class": "org.apache.dubbo.registry.zookeeper.ZookeeperInstance",
                "id": id, "name": application, "metadata": metadata,
            },
        });
        let path = format!("{}/{application}/{id}", self.services);
        self.set_ephemeral(&path, &json.to_string(), presence).await
    }

    async fn extend_mapping(&self, interface: &str, application: &str) -> Result<()> {
        let path = self.mapping_node(interface);
        let outcome = async {
            let Some((mapping, stat)) = self.fresh_data(&path).await? else {
                return self.create(&path, application, CreateMode::Persistent).await;
            };
            let Some(mapping) = records::extended(&mapping, application) else { return Ok(()) };
            self.client.set_data(&path, mapping.as_bytes(), Some(stat.version)).await.map(drop)
        };
        outcome.await.map_err(|cause| format!("{path}: {cause}").into())
    }
}

/// As Java's `URLEncoder` does it.
fn encode(text: &str) -> String {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'*').remove(b' ');
    utf8_percent_encode(text, ESCAPED).to_string().replace(' ', "+")
}

pub(super) fn node_name(Endpoint { protocol, address, path, parameters }: &Endpoint) -> String {
    let query: Vec<_> = parameters.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let (address, path) = (address.trim_end_matches(":0"), path.as_deref().unwrap_or_default());
    encode(&format!("{protocol}://{address}/{path}?{}", query.join("&")))
}

pub(super) fn parse_url(node: &str) -> Result<Endpoint, String> {
    let node = node.replace('+', " ");
    let url = percent_decode_str(&node).decode_utf8_lossy();
    let (location, query) = url.split_once('?').unwrap_or((&url, ""));
    let (protocol, rest) = (location.split_once("://"))
        .ok_or_else(|| format!("the node `{}` is not a URL", excerpt(location)))?;
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
    let parameters = pairs.map(|(name, value)| (name.into(), value.into())).collect();
    records::endpoint(protocol, authority.rsplit('@').next().unwrap_or(""), Some(path), parameters)
}

pub(super) fn parse_instance(application: &str, json: &str) -> serde_json::Result<Instance> {
    #[derive(Deserialize)]
    struct Node {
        address: String,
        port: u16,
        payload: Payload,
    }

    #[derive(Deserialize)]
    struct Payload {
        #[serde(default)]
        metadata: Parameters,
    }

    let Node { address, port, payload } = serde_json::from_str(json)?;
    Ok(Instance {
        application: application.into(),
        host: address,
        port,
        metadata: payload.metadata,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_s_name_is_a_url_as_java_encodes_it() {
        let name =
            "dubbo%3A%2F%2F10.0.0.1%3A20880%2Fa.Outer%24Shop%3Fmethods%3Da%2Cb%26owner%3DA+%C3%A9";
        let url = parse_url(name).unwrap();

        assert_eq!((&*url.address, url.path.as_deref()), ("10.0.0.1:20880", Some("a.Outer$Shop")));
        assert_eq!(url.parameters["owner"], "A é");
        assert_eq!(node_name(&url), name);
    }

    #[test]
    fn a_node_that_cannot_be_dialled_is_named_without_its_parameters() {
        for (name, problem) in [
            ("lock%3Ftoken%3Dsecret", "the node `lock` is not a URL"),
            ("dubbo%3A%2F%2Fhost%2Fa.Shop%3Ftoken%3Dsecret", "`host` is not host:port"),
        ] {
            assert_eq!(parse_url(name).unwrap_err(), problem);
        }
    }
}
