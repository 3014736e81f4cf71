//! Everything that a registry has on one interface, at both levels.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use futures_util::future::{join, try_join_all};

use super::link::Link;
use super::metadata::{MetadataInfo, Revision, Revisions};
use super::records::{Instance, host_and_port, items};
use super::session::{ANY, Found, Result, Session, within};
use super::watched::Reader;
use super::{Level, Listing, Survey};
use crate::ServiceKey;
use crate::consumer::Endpoint;
use crate::runtime::Runtime;

pub(super) struct Search {
    pub wanted: ServiceKey,
    /// In place of the mapping, unless it is empty.
    provided_by: Vec<String>,
    pub reader: Reader,
    /// Each level as it was last read in this session.
    urls: Option<Found<Endpoint>>,
    instances: Option<(Vec<String>, Found<Instance>)>,
    keys: [String; 2],
    /// Why the last reading failed, at either level.
    pub failure: Option<String>,
    revisions: Vec<Arc<Revision>>,
    /// By application and address. It stands in while an instance's next revision is unknown.
    last_metadata: HashMap<(String, String), Arc<MetadataInfo>>,
}

impl Search {
    pub fn new(wanted: ServiceKey, provided_by: Vec<String>) -> Self {
        Self {
            wanted,
            provided_by,
            reader: Reader::default(),
            urls: None,
            instances: None,
            keys: Default::default(),
            failure: None,
            revisions: Vec::new(),
            last_metadata: HashMap::default(),
        }
    }

    /// Forgets what an earlier session has said.
    pub fn restart(&mut self) {
        (self.urls, self.instances) = (None, None);
    }

    pub fn has_read(&self) -> bool {
        self.urls.is_some() || self.instances.is_some()
    }

    /// Reads both levels. One that fails stays as it was.
    pub async fn read(&mut self, session: &dyn Session, link: &Link) {
        let (urls, instances) = join(
            within(link.config.timeout, session.providers(&self.wanted, &self.reader)),
            within(link.config.timeout, self.read_instances(session)),
        )
        .await;
        let urls = urls.map(|urls| self.urls = Some(urls));
        let instances = instances.map(|instances| self.instances = Some(instances));
        self.failure = urls.and(instances).err().map(|cause| cause.to_string());
        self.keys = session.keys(&self.wanted);
    }

    async fn read_instances(
        &self,
        session: &dyn Session,
    ) -> Result<(Vec<String>, Found<Instance>)> {
        let applications = match self.wanted.interface() {
            _ if !self.provided_by.is_empty() => self.provided_by.clone(),
            ANY => session.applications(&self.reader).await?,
            interface => {
                items(&session.mapping(interface, &self.reader).await?).map(Into::into).collect()
            }
        };
        let reads = applications.iter().map(|name| session.instances(name, &self.reader));
        let instances = try_join_all(reads).await?.concat();
        Ok((applications, instances))
    }

    /// What has been found, and whether every instance has been asked about it once.
    pub fn survey(
        &mut self,
        revisions: &Revisions,
        fetching: (&Arc<Link>, &Runtime),
    ) -> (Survey, bool) {
        let mut found: Found<Listing> =
            self.urls.iter().flatten().map(|url| url.clone().map(interface_level)).collect();

        let mut by_revision = BTreeMap::<_, Vec<_>>::new();
        for instance in self.instances.iter().flat_map(|(_, instances)| instances) {
            match instance.as_ref().map(|instance| (instance, instance.revision())) {
                Ok((it, Some(name))) => {
                    by_revision.entry((&*it.application, name)).or_default().push(it);
                }
                Ok((_, None)) if self.wanted.interface() == ANY => {}
                Ok((it, None)) => found.push(Err(about(it, "has exported nothing yet"))),
                Err(problem) => found.push(Err(problem.clone())),
            }
        }
        self.revisions = (by_revision.iter())
            .map(|(&key, instances)| revisions.get(key, instances, &self.reader, fetching))
            .collect();

        let outcomes: Vec<_> = self.revisions.iter().map(|revision| revision.outcome()).collect();
        let mut earlier = std::mem::take(&mut self.last_metadata);
        for (instances, outcome) in by_revision.values().zip(&outcomes) {
            for instance in instances {
                let key = (instance.application.clone(), instance.address());
                let metadata = match (outcome.clone(), earlier.remove(&key)) {
                    (Some(Ok(metadata)), _) | (_, Some(metadata)) => metadata,
                    (unknown, None) => {
                        let cause = unknown.and_then(Result::err).unwrap_or("no answer yet".into());
                        found.push(Err(about(instance, &format!("gave no metadata: {cause}"))));
                        continue;
                    }
                };
                found.extend(application_level(instance, &metadata, self.wanted.interface()));
                self.last_metadata.insert(key, metadata);
            }
        }

        let mut survey = Survey::default();
        for item in found {
            match item {
                Ok(listing) => survey.listings.push(listing),
                Err(problem) => survey.problems.push(problem),
            }
        }
        (survey, outcomes.iter().all(Option::is_some))
    }

    /// For people: where it has looked.
    pub fn places(&self) -> String {
        let [providers, mapping] = &self.keys;
        let names = self.instances.as_ref().map(|(names, _)| names.join(", "));
        match names.as_deref() {
            Some(names) if !self.provided_by.is_empty() => {
                format!("{providers} and the instances of {names}")
            }
            Some("") => format!("{providers} and {mapping}, which names no application"),
            Some(names) => format!("{providers} and {mapping}, then the instances of {names}"),
            None => format!("{providers} and {mapping}"),
        }
    }
}

fn about(instance: &Instance, problem: &str) -> String {
    format!("{} of {} {problem}", instance.address(), instance.application)
}

fn interface_level(endpoint: Endpoint) -> Listing {
    let [application, pid] = ["application", "pid"].map(|name| endpoint.parameters.get(name));
    Listing {
        service: endpoint.service(),
        level: Level::Interface,
        process: format!("{} {application:?} {pid:?}", host_and_port(&endpoint.address).0),
        endpoint,
    }
}

fn application_level(
    instance: &Instance,
    metadata: &MetadataInfo,
    interface: &str,
) -> Found<Listing> {
    let services = metadata.services.values().filter(|it| [ANY, &it.name].contains(&interface));
    let mut found: Found<_> = services.map(|service| instance.listing(service)).collect();
    if found.is_empty() && interface != ANY {
        found.push(Err(about(instance, "does not export the interface")));
    }
    found
}
